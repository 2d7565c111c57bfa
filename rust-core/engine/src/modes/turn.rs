//! What a mode is given on a reader's side, for one turn with a lane.

use super::{ChunkEnds, log::read::stretch::Stretches, timestamp::ReadAhead};
use crate::{
    config::Config,
    db::{Batch, Flow, Session},
    model::{Epoch, Lane, Position, Result, Ticks},
    output::{Change, OutputTable, RowOrder},
};

/// A turn ends after a chunk's worth of changes, so that other lanes get theirs, but not after fewer than this.
const SHORTEST_TURN: usize = 100_000;

pub struct Turn<'a> {
    pub session: &'a mut Session,
    pub table: &'a OutputTable,
    pub config: &'a Config,
    /// Flink drops changes that seem to change nothing, so some need a lead-in.
    pub is_normalized: bool,
    /// The source began the table with a snapshot.
    pub took_snapshot: bool,
    pub sink: &'a mut dyn RowSink,
    /// Other lanes of the table that [can read along](ActiveLane::reads_along_with).
    pub companions: Vec<&'a mut ActiveLane>,
}

impl Turn<'_> {
    /// The most changes that one statement reads.
    pub fn most_changes(&self) -> usize {
        self.config.chunk_rows.max(SHORTEST_TURN)
    }
}

/// Where a turn's rows go.
pub trait RowSink {
    /// Queues the changes, and moves the lane past as many as were queued. [`Flow::Break`] asks to
    /// close the cursor.
    fn emit(&mut self, lane: &mut Lane, batch: &Batch, changes: &[Change], order: RowOrder) -> Result<Flow>;

    /// Lets checkpoints see a change to the lane that the next rows rest on.
    fn lane_changed(&self, lane: &Lane);

    /// Tells the coordinator that this is a good time to look for gaps.
    fn chunk_read(&self);

    /// How many changes this turn has queued.
    fn queued(&self) -> usize;
}

/// A lane as far as its rows are queued, with what the modes remember between its turns. A restore
/// forgets all but the lane.
pub struct ActiveLane {
    pub lane: Lane,
    /// The ends of the snapshot's chunks that are still to come.
    pub(super) chunk_ends: ChunkEnds,
    /// An attempt whose work is lost may have emitted rows past the position.
    pub(super) is_resumed: bool,
    /// The epoch that such an attempt cannot have read past, once that is known.
    pub(super) lost_through_epoch: Option<Epoch>,
    /// The same in `timestamp` mode.
    pub(super) lost_through_stamp: Option<Ticks>,
    /// Whether HANA has confirmed the position since the lane came to this reader.
    pub(super) is_verified: bool,
    pub(super) read_ahead: ReadAhead,
    pub(super) stretches: Stretches,
}

impl ActiveLane {
    /// Whether both stand between the same two epochs of one log, so that one statement can serve them.
    pub fn reads_along_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.lane, &other.lane);
        matches!(ours.position, Position::Epoch(_))
            && (ours.table, &ours.position, ours.last_seal, ours.backfilled)
                == (theirs.table, &theirs.position, theirs.last_seal, theirs.backfilled)
            && ours.audit.answered.lapse == theirs.audit.answered.lapse
    }

    pub fn new(lane: Lane) -> Self {
        Self {
            is_resumed: !lane.is_fresh,
            lane: Lane { is_fresh: false, ..lane },
            chunk_ends: ChunkEnds::default(),
            lost_through_epoch: None,
            lost_through_stamp: None,
            is_verified: false,
            read_ahead: ReadAhead::default(),
            stretches: Stretches::default(),
        }
    }
}

/// What a turn left to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    More,
    CaughtUp,
    /// The table cannot be read just now. The lane should try again in a while.
    Paused,
    Ended,
}
