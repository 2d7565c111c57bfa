//! What the coordinator and its readers tell each other. Both run the same release, and nothing here is stored.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::table::SourceTable;
use crate::{
    model::{AuditStatus, Cause, Epoch, Error, Result},
    modes::ReadLimit,
};

#[derive(Debug, Serialize, Deserialize)]
pub enum ToReader {
    /// A table of the source, or a newer version of its plan.
    Table(Box<SourceTable>),
    /// The source has the tables sent so far, and no others.
    TablesComplete { has_checkpointed: bool },
    /// The reader may pass on the table's changes of columns up to this layout.
    Permit { table: u32, layout: u32, may_read: bool },
    /// How far the lanes of these tables may read now.
    Limits(Vec<(u32, ReadLimit)>),
    /// That of all readers together. No row that has given its watermark lies past the limits that were sent before it.
    Time(SourceTime),
}

/// How far event time has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceTime {
    pub watermark: Option<i64>,
    /// No row has come for a while, and none is known to come.
    pub is_quiet: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToCoordinator {
    /// A scan's reader has room for a lane.
    WantsLane,
    /// A chunk was read, so it is time to look for gaps.
    ChunkRead,
    SnapshotDone {
        lane: u32,
    },
    /// The reader has passed on this layout of the table. Unless it is the `target`, these lanes have stopped.
    Layout {
        table: u32,
        lanes: Vec<u32>,
        layout: u32,
        target: u32,
    },
    Completed {
        checkpoint: i64,
    },
    /// For each lane, the last epoch that no restart will need.
    SlotEpochs(Vec<(u32, Epoch)>),
    /// The lanes that have moved since the last such report.
    Emitted(Vec<LaneReport>),
    Time(SourceTime),
    /// The reader is about to fail its job for good, with this message.
    Failed(String),
    /// The reader has stopped the lanes of this table.
    Gap(u32, Cause),
    /// The reader runs on after this checkpoint, so that did not stop the job.
    Resumed {
        checkpoint: i64,
    },
}

/// How far a lane that follows a log is emitted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaneReport {
    pub lane: u32,
    pub epoch: Epoch,
    pub reading: Reading,
    /// The rows that it has emitted of that snapshot, backfill or reload, since its reader started.
    pub rows: i64,
    /// The numbers of the last backfill that it has ended, and of the last reload that it has begun.
    pub backfilled: u32,
    pub reload: i64,
    pub audit: AuditStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    Snapshot,
    Backfill,
    Reload,
    Changes,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("a message has only string keys")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // Serde's message could quote a key.
    serde_json::from_slice(bytes).map_err(|_| Error::corrupt_state())
}

/// What a host sends the coordinator before it fails a reader's job for good, so that `status` can give the cause.
pub fn failure_report(message: &str) -> Vec<u8> {
    encode(&ToCoordinator::Failed(message.to_owned()))
}
