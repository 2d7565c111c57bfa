//! A lane as it is stored. No name in this file may change.

use hana_wire::Value;
use serde::{Deserialize, Serialize};

use super::{audit::Audit, is_default};
use crate::model::{self, Epoch, Key, SealId, Ticks};

#[derive(Serialize, Deserialize)]
pub struct Lane {
    id: u32,
    table: u32,
    cuts: Vec<Cut>,
    position: Position,
    mark: Option<Seal>,
    pinned: Option<Key>,
    #[serde(default, skip_serializing_if = "is_default")]
    set_back: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    fresh: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    reload: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    backfilled: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resend: Option<Resend>,
    #[serde(default, skip_serializing_if = "is_default")]
    layout: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    audit: Option<Audit>,
}

#[derive(Serialize, Deserialize)]
struct Resend {
    backfill: Option<u32>,
    then: Position,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    conditions: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Cut {
    Key { after: Option<Key>, through: Option<Key> },
    Range { column: String, from: Option<Value>, below: Option<Value> },
    Hash { column: String, bucket: u32, buckets: u32 },
    Among { column: String, values: Vec<Value> },
    Except { column: String, values: Vec<Value> },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Position {
    Snapshot(Option<Key>),
    Midway,
    Epoch(i64),
    Change { epoch: i64, ord: i64, op: i64, seq: i64 },
    Keys { after: i64, through: i64, key: Key },
    Stamp { from: i64, after: Option<Key> },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seal {
    epoch: i64,
    token: i64,
}

impl From<model::Lane> for Lane {
    fn from(lane: model::Lane) -> Self {
        Self {
            id: lane.id,
            table: lane.table,
            cuts: lane.cuts.into_iter().map(Cut::from).collect(),
            position: lane.position.into(),
            mark: lane.last_seal.map(Seal::from),
            pinned: lane.omitted_key,
            set_back: lane.clock_set_back.0,
            fresh: lane.is_fresh,
            audit: Some(lane.audit).filter(|audit| !is_default(audit)).map(Audit::from),
            backfilled: lane.backfilled,
            resend: lane.resend.map(|model::Resend { backfill, then, conditions }| Resend {
                backfill,
                then: then.into(),
                conditions,
            }),
            layout: lane.layout,
            reload: lane.reload,
        }
    }
}

impl From<Lane> for model::Lane {
    fn from(lane: Lane) -> Self {
        Self {
            id: lane.id,
            table: lane.table,
            cuts: lane.cuts.into_iter().map(model::Cut::from).collect(),
            position: lane.position.into(),
            last_seal: lane.mark.map(SealId::from),
            omitted_key: lane.pinned,
            clock_set_back: Ticks(lane.set_back),
            is_fresh: lane.fresh,
            audit: lane.audit.map(model::Audit::from).unwrap_or_default(),
            backfilled: lane.backfilled,
            resend: lane.resend.map(|Resend { backfill, then, conditions }| model::Resend {
                backfill,
                then: then.into(),
                conditions,
            }),
            layout: lane.layout,
            reload: lane.reload,
        }
    }
}

/// The two types have the same variants, so one list converts both ways.
macro_rules! convert_cuts {
    ($from:ty => $to:ty) => {
        impl From<$from> for $to {
            fn from(cut: $from) -> Self {
                type Other = $from;
                match cut {
                    Other::Key { after, through } => Self::Key { after, through },
                    Other::Range { column, from, below } => Self::Range { column, from, below },
                    Other::Hash { column, bucket, buckets } => Self::Hash { column, bucket, buckets },
                    Other::Among { column, values } => Self::Among { column, values },
                    Other::Except { column, values } => Self::Except { column, values },
                }
            }
        }
    };
}
convert_cuts!(model::Cut => Cut);
convert_cuts!(Cut => model::Cut);

impl From<model::Position> for Position {
    fn from(position: model::Position) -> Self {
        match position {
            model::Position::Snapshot(after) => Self::Snapshot(after),
            model::Position::UnorderedSnapshot => Self::Midway,
            model::Position::Epoch(epoch) => Self::Epoch(epoch.0),
            model::Position::Change { epoch, ord, op, seq } => Self::Change { epoch: epoch.0, ord, op, seq },
            model::Position::Keys { after, through, key } => Self::Keys { after: after.0, through: through.0, key },
            model::Position::Stamp { from, after } => Self::Stamp { from: from.0, after },
        }
    }
}

impl From<Position> for model::Position {
    fn from(position: Position) -> Self {
        match position {
            Position::Snapshot(after) => Self::Snapshot(after),
            Position::Midway => Self::UnorderedSnapshot,
            Position::Epoch(epoch) => Self::Epoch(Epoch(epoch)),
            Position::Change { epoch, ord, op, seq } => Self::Change { epoch: Epoch(epoch), ord, op, seq },
            Position::Keys { after, through, key } => Self::Keys { after: Epoch(after), through: Epoch(through), key },
            Position::Stamp { from, after } => Self::Stamp { from: Ticks(from), after },
        }
    }
}

impl From<SealId> for Seal {
    fn from(seal: SealId) -> Self {
        Self { epoch: seal.epoch.0, token: seal.token }
    }
}

impl From<Seal> for SealId {
    fn from(seal: Seal) -> Self {
        Self { epoch: Epoch(seal.epoch), token: seal.token }
    }
}
