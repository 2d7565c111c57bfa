//! Going through a lane's snapshot one chunk a turn, which all modes do alike.

use super::{ActiveLane, Outcome, Turn, chunk_ends::within, resend};
use crate::{
    db::Flow,
    model::{Cut, Error, Key, Position, Result},
    plan::TablePlan,
};

/// The part of a lane's snapshot that one statement reads.
pub struct Chunk {
    pub cuts: Vec<Cut>,
    /// `None` if it is the lane's last.
    end: Option<Key>,
}

impl Chunk {
    /// The chunk that follows the lane's position.
    pub fn next(turn: &mut Turn<'_>, active: &mut ActiveLane) -> Result<Self> {
        Self::next_in(turn, active, &turn.table.plan)
    }

    /// The same, cut by the keys of this plan's table.
    pub fn next_in(turn: &mut Turn<'_>, active: &mut ActiveLane, plan: &TablePlan) -> Result<Self> {
        let Position::Snapshot(after) = &active.lane.position else {
            return Err(Error::corrupt_state());
        };
        let sizes = (turn.table.rows.unwrap_or(0), turn.table.lanes.len(), turn.config.chunk_rows);
        let end = active.chunk_ends.next(turn.session, plan, &active.lane.cuts, after.as_ref(), sizes)?;
        Ok(Self { cuts: within(&active.lane.cuts, after.as_ref(), end.clone()), end })
    }

    /// Moves the lane past the chunk if it was read whole. After its last chunk a lane goes to `then`, or ends.
    pub fn finish(self, turn: &Turn<'_>, active: &mut ActiveLane, flow: Flow, then: Option<Position>) -> Outcome {
        if flow == Flow::Break {
            return Outcome::More;
        } else if then.is_some() {
            turn.sink.chunk_read();
        }
        active.chunk_ends.pass();
        match self.end.map(|end| Position::Snapshot(Some(end))).or_else(|| resend::end(&mut active.lane)).or(then) {
            Some(position) => active.lane.position = position,
            None => return Outcome::Ended,
        }
        Outcome::More
    }
}
