//! A lane: part of a table, and how far it has been emitted. Its size does not depend on the table's.

use hana_wire::Value;
use serde::{Deserialize, Serialize};

use super::{Audit, Epoch, SealId, Ticks};

/// The values of a key's columns. Only HANA compares them.
pub type Key = Vec<Value>;

#[derive(Clone, Debug, PartialEq)]
pub struct Lane {
    pub id: u32,
    pub table: u32,
    /// The lane holds the rows that meet all of these.
    pub cuts: Vec<Cut>,
    pub position: Position,
    /// The newest seal that the lane has read up to. During the snapshot, it is the source's start.
    pub last_seal: Option<SealId>,
    /// The one value of each key column that the declared key leaves out.
    pub omitted_key: Option<Key>,
    /// In `timestamp` mode: by how much the position has already followed HANA's clock back.
    pub clock_set_back: Ticks,
    /// The number of the last reload that it has begun.
    pub reload: i64,
    /// The number of the last backfill that it has ended.
    pub backfilled: u32,
    /// If it is reading its snapshot for another time, why.
    pub resend: Option<Resend>,
    /// How many changes of the table's columns its reader had passed on.
    pub layout: u32,
    /// No attempt of the job has read from it. Only its first assignment says so, and no checkpoint.
    pub is_fresh: bool,
    pub audit: Audit,
}

/// A lane's snapshot that is read again, in the middle of its changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Resend {
    /// The last backfill that it serves. `None` in a reload.
    pub backfill: Option<u32>,
    /// Where the lane goes on.
    pub then: Position,
    /// A reload sends the rows that meet one of these, or all rows if there is none.
    pub conditions: Vec<String>,
}

/// What `hana-cdc reload` has asked of one source for one table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reloads {
    /// The number of the last request for all rows.
    pub whole: i64,
    /// The later ones, each with its number.
    pub conditions: Vec<(i64, String)>,
}

impl Reloads {
    pub fn last(&self) -> i64 {
        self.conditions.last().map_or(self.whole, |(number, _)| *number)
    }

    /// The conditions for a lane that has begun the reloads through this number.
    pub fn conditions_after(&self, begun: i64) -> Vec<String> {
        let open = self.conditions.iter().filter(|(number, _)| self.whole <= begun && *number > begun);
        open.map(|(_, condition)| condition.clone()).collect()
    }
}

/// Columns that a table's plan has gained, and that the rows which were emitted before lack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backfill {
    /// Counts from 1 within the table.
    pub number: u32,
    pub columns: Vec<String>,
    /// The log holds the columns after this epoch. It is [`Epoch::END`] until the mode has seen to that.
    pub from: Epoch,
    pub rows: BackfillRows,
}

impl Backfill {
    /// Whether the mode has yet to say after which epoch the log holds the columns.
    pub fn awaits_epoch(&self) -> bool {
        self.from == Epoch::END
    }
}

/// The rows that a backfill sends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum BackfillRows {
    /// The source took no snapshot or was told to send none, so it owes the sink no old row.
    None,
    /// Those with a value in one of the columns.
    WithValues,
    /// The sink holds values under a column's old name.
    All,
}

/// Columns are named, since a restored job may see them in another order.
#[derive(Clone, Debug, PartialEq)]
pub enum Cut {
    /// A range of the primary key; an absent end is open.
    Key {
        after: Option<Key>,
        through: Option<Key>,
    },
    /// The range that is open below also holds NULL.
    Range {
        column: String,
        from: Option<Value>,
        below: Option<Value>,
    },
    /// Bucket 0 also holds NULL.
    Hash {
        column: String,
        bucket: u32,
        buckets: u32,
    },
    Among {
        column: String,
        values: Vec<Value>,
    },
    /// Every other value, and NULL.
    Except {
        column: String,
        values: Vec<Value>,
    },
}

/// The last thing that a lane has emitted, which is where it resumes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Position {
    /// In the snapshot, after this key.
    Snapshot(Option<Key>),
    /// Somewhere in a snapshot that has no order to resume by.
    UnorderedSnapshot,
    /// After all changes of this epoch.
    Epoch(Epoch),
    /// After this log row: the whole of its sort key.
    Change { epoch: Epoch, ord: i64, op: i64, seq: i64 },
    /// Among the keys touched after one epoch and through another, after this key.
    Keys { after: Epoch, through: Epoch, key: Key },
    /// Among the rows stamped at `from` or later, after this stamp and key.
    Stamp { from: Ticks, after: Option<Key> },
}

impl Position {
    pub fn is_snapshot(&self) -> bool {
        matches!(self, Self::Snapshot(_) | Self::UnorderedSnapshot)
    }

    /// The last epoch that is wholly behind the position.
    pub fn epoch(&self) -> Option<Epoch> {
        match self {
            Self::Epoch(epoch) | Self::Keys { after: epoch, .. } => Some(*epoch),
            Self::Change { epoch, .. } => Some(epoch.previous()),
            Self::Snapshot(_) | Self::UnorderedSnapshot | Self::Stamp { .. } => None,
        }
    }
}

impl Lane {
    /// The lane needs the log after this epoch: to read on, or to rewind its snapshot.
    pub fn needs_log_after(&self) -> Option<Epoch> {
        self.position.epoch().or(self.last_seal.map(|seal| seal.epoch))
    }

    /// The same, or earlier while its audit has a chunk to rewind.
    pub fn slot_epoch(&self) -> Option<Epoch> {
        let pending = self.audit.pass.as_ref().and_then(|pass| pass.pending.as_ref());
        Some(self.needs_log_after()?.min(pending.map_or(Epoch::END, |(_, epoch)| *epoch)))
    }
}
