//! What a source keeps about a table's log, and what its readers are told of it.

use serde::{Deserialize, Serialize};

use super::capture::{Capture, Generation};
use crate::model::{Audit, Epoch, Lane, Lapse, Position, Reloads, SealId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracking {
    pub capture: Capture,
    /// Where the lanes begin in the log.
    pub start: Position,
    /// The newest seal that the readers were told of.
    pub last_seal: SealId,
    /// No restart needs the log up to this epoch.
    pub slot_epoch: Epoch,
    /// The request for a new snapshot that this start answers, or 0.
    pub new_snapshot: i64,
}

impl Tracking {
    /// The epoch that the source began after.
    pub fn start_epoch(&self) -> Epoch {
        self.start.epoch().unwrap_or(Epoch::END)
    }
}

/// How far a table's log is sealed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sealed {
    pub seal: SealId,
    /// The last epoch that holds a change of the table.
    pub last_change: Epoch,
    /// The log rows sealed since capture began.
    pub rows: i64,
    /// The logs that hold those epochs, oldest first.
    pub generations: Vec<Generation>,
    /// The id of the complete mirror, if there is one.
    pub mirror: Option<i64>,
    /// The table must not be read.
    pub is_suspended: bool,
    /// The last epoch that is known to hold mended rows, or [`Epoch::END`] while a mend is to come.
    pub mended_through: Epoch,
    pub lapse: Option<Lapse>,
    /// That lapse has not ended.
    pub is_unlogged: bool,
    /// What was asked of this source.
    pub reloads: Reloads,
    pub audit_request: i64,
}

impl Sealed {
    /// The epoch at which the lane waits for its audit, if it must.
    pub fn unproved_from(&self, tracking: &Tracking, lane: &Lane) -> Option<Epoch> {
        self.owed_lapse(tracking, &lane.audit).map(|lapse| lapse.epoch)
    }

    /// Whether the lane may take the table to hold no write that the log lacks. A row that it sends again must have none.
    pub fn has_every_write(&self, tracking: &Tracking, lane: &Lane) -> bool {
        !self.is_unlogged && self.unproved_from(tracking, lane).is_none()
    }

    /// The lapse that a lane with this audit has yet to rule on.
    pub fn owed_lapse(&self, tracking: &Tracking, audit: &Audit) -> Option<&Lapse> {
        self.lapse.as_ref().filter(|lapse| lapse.is_owed(tracking.start_epoch(), audit.answered))
    }
}
