//! The ways to read a table. This file is the one place that chooses among them.
//!
//! A mode has two halves. On the coordinator's side it *starts* the source's tables, and then
//! *follows* them: it says how far their lanes may read, and looks for gaps. On a reader's side it
//! takes a *turn* with a lane: one chunk of its snapshot, or one stretch of its changes.
//!
//! To add a mode, add its folder, a [`Mode`] and a [`Tracking`], and the arms that the compiler then
//! asks for here and in `runtime/stored`. Then check [`Mode`]'s own questions, which are all that
//! the other layers ask, and offer it as a value of `capture.mode` in `config`. If it emits upserts,
//! `Spec.givesUpserts` must say so in Java, which plans without this library.

mod check_schedule;
mod chunk;
mod chunk_ends;
mod lead_in;
pub mod log;
pub mod resend;
mod scan;
mod source;
pub mod timestamp;
mod turn;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

pub use self::{
    chunk_ends::ChunkEnds,
    source::{Listener, NewTable, ResumedTable, Review, Source, StartRequest, TableStart, Update},
    turn::{ActiveLane, Outcome, RowSink, Turn},
};
use crate::{
    config::Config,
    db::Session,
    model::{Backfill, Epoch, Error, Mode, Name, Position, Reloads, Result, Table},
    plan::{Filter, TablePlan},
};

/// What a mode keeps about one table, in checkpoints and for the readers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tracking {
    Scan,
    Log(log::Tracking),
    Timestamp(timestamp::Tracking),
}

/// How far a table's lanes may read. Each is true when it is sent, and a later one replaces it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReadLimit {
    Log(log::Sealed),
    Timestamp(timestamp::Settled),
}

/// A source that has started, and is ready to follow its tables.
pub enum Follower {
    Scan,
    Log(Box<log::Follower>),
    Timestamp(Box<timestamp::Follower>),
}

/// Checks the tables that a state knows, and gives each new table its start, in their order. `before` is what the last
/// follower has left. `None` if something has changed meanwhile, so that the source must be planned anew.
pub fn start(
    source: &Arc<Source>,
    session: &mut Session,
    request: &StartRequest<'_>,
    listener: &Arc<dyn Listener>,
    before: Option<&log::Following>,
) -> Result<Option<(Follower, Vec<TableStart>)>> {
    Ok(match source.config.mode {
        Mode::Scan => Some((Follower::Scan, scan::start(request))),
        Mode::Rows | Mode::Keys | Mode::Compare => log::start(source, session, request, listener, before)?
            .map(|(follower, starts)| (Follower::Log(Box::new(follower)), starts)),
        Mode::Timestamp => {
            let (follower, starts) = timestamp::Follower::start(source, session, request)?;
            Some((Follower::Timestamp(Box::new(follower)), starts))
        }
    })
}

/// Gets a table ready to join a running source. Returns false if it must wait.
pub fn prepare(source: &Source, session: &mut Session, slot_id: &str, plan: &TablePlan) -> Result<bool> {
    if source.config.mode.has_log() { log::prepare(source, session, slot_id, plan) } else { Ok(true) }
}

/// What has become of a state's tables, for those where the mode knows more than the catalog shows.
pub fn review(
    source: &Source,
    session: &mut Session,
    slot_id: &str,
    saved: &[(&Table, &Tracking)],
) -> Result<BTreeMap<Name, Review>> {
    let logs = Vec::from_iter(saved.iter().filter_map(|(table, tracking)| Some((*table, tracking.log()?))));
    if logs.is_empty() { Ok(BTreeMap::new()) } else { log::review(source, session, slot_id, &logs) }
}

/// The error that a failed start ends in, after whatever must be done first.
pub fn after_failed_start(
    source: &Source,
    session: &mut Session,
    slot_id: &str,
    is_fresh: bool,
    error: Error,
) -> Error {
    if source.config.mode.has_log() {
        log::after_failed_start(source, session, slot_id, is_fresh, error)
    } else {
        error
    }
}

impl Follower {
    /// What the source's state and its readers must know from the start.
    pub fn first_updates(&self) -> Vec<Update> {
        match self {
            Self::Scan => Vec::new(),
            Self::Log(follower) => follower.first_updates.clone(),
            Self::Timestamp(follower) => follower.first_updates(),
        }
    }

    /// A table's backfills, each with the epoch after which its changes have the new columns, if the mode decides that.
    pub fn backfills(&self, table: u32) -> Option<Vec<Backfill>> {
        if let Self::Log(follower) = self { follower.backfills(table) } else { None }
    }

    /// Runs until the source is closed, has failed or wants new plans. `before` is what the last follower has left.
    /// What this one leaves goes on with its work until the next takes over, and ends the source's slot if none does.
    pub fn follow(
        self,
        session: Session,
        listener: Arc<dyn Listener>,
        before: Option<log::Following>,
    ) -> Option<log::Following> {
        match self {
            Self::Scan => {}
            Self::Log(follower) => return follower.follow(before),
            Self::Timestamp(follower) => follower.follow(session, &*listener),
        }
        None
    }
}

impl Tracking {
    /// Reads one chunk or one stretch of changes. After a fault, it goes on from the last row queued.
    pub fn take_turn(&self, turn: &mut Turn<'_>, lane: &mut ActiveLane, limit: Option<&ReadLimit>) -> Result<Outcome> {
        let in_snapshot = lane.lane.position.is_snapshot();
        let outcome = match (self, limit) {
            (Self::Scan, _) => scan::read_chunk(turn, lane),
            (Self::Log(tracking), Some(ReadLimit::Log(sealed))) if in_snapshot => {
                log::read_chunk(turn, tracking, lane, Some(sealed))
            }
            (Self::Log(tracking), _) if in_snapshot => log::read_chunk(turn, tracking, lane, None),
            (Self::Log(tracking), Some(ReadLimit::Log(sealed))) => log::read_changes(turn, tracking, lane, sealed),
            (Self::Timestamp(tracking), _) if in_snapshot => timestamp::read_chunk(turn, tracking, lane),
            (Self::Timestamp(_), Some(ReadLimit::Timestamp(settled))) => timestamp::read_changes(turn, lane, settled),
            _ => Err(Error::corrupt_state()),
        }?;
        let (sealed, no_reloads) =
            (if let Some(ReadLimit::Log(sealed)) = limit { Some(sealed) } else { None }, Reloads::default());
        let reload = sealed.map_or(&no_reloads, |sealed| &sealed.reloads);
        // After a restore, a lane can be ahead of its limit.
        let has_caught_up = |ActiveLane { lane, .. }: &ActiveLane| {
            limit.is_some_and(|limit| limit.is_reached_at(&lane.position))
                && self.log().zip(sealed).is_none_or(|(tracking, sealed)| sealed.has_every_write(tracking, lane))
        };
        for companion in turn.companions.iter_mut().filter(|companion| has_caught_up(companion)) {
            resend::begin_if_due(companion, &turn.table.plan, reload);
        }
        let is_ready = outcome == Outcome::CaughtUp && (self.log().is_none() || has_caught_up(lane));
        Ok(if is_ready && resend::begin_if_due(lane, &turn.table.plan, reload) { Outcome::More } else { outcome })
    }

    /// Where a lane goes on after its snapshot. A scan's lanes end instead.
    pub fn start(&self) -> Option<Position> {
        match self {
            Self::Scan => None,
            Self::Log(tracking) => Some(tracking.start.clone()),
            Self::Timestamp(tracking) => Some(Position::Stamp { from: tracking.start, after: None }),
        }
    }

    /// Notes that no restart will need the table's log up to this epoch.
    pub fn move_slot(&mut self, epoch: Epoch) {
        if let Self::Log(tracking) = self {
            tracking.slot_epoch = epoch;
        }
    }

    pub fn log(&self) -> Option<&log::Tracking> {
        if let Self::Log(tracking) = self { Some(tracking) } else { None }
    }

    /// Notes how far the readers may go, so that a checkpoint is never behind its lanes.
    pub fn note_limit(&mut self, limit: &ReadLimit) {
        if let (Self::Log(tracking), ReadLimit::Log(sealed)) = (self, limit) {
            tracking.last_seal = sealed.seal;
        }
    }

    /// The gap behind a refusal of HANA's to read the table, if there is one.
    pub fn find_gap(&self, session: &mut Session, config: &Config, plan: &TablePlan) -> Option<Error> {
        let checked = match self {
            Self::Scan => Ok(()),
            Self::Log(tracking) => log::check_table(session, &config.capture, tracking, plan),
            Self::Timestamp(_) => source::check_tables(session, [plan]).map(drop),
        };
        checked.err().filter(Error::is_gap)
    }

    /// Whether a row that has since changed, and that a lane may have emitted, passed one filter and not the other.
    pub fn had_row_between(&self, session: &mut Session, plan: &TablePlan, filters: [&Filter; 2]) -> Result<bool> {
        self.log().map_or(Ok(false), |tracking| log::had_row_between(session, tracking, plan, filters))
    }
}

impl ReadLimit {
    pub fn is_suspended(&self) -> bool {
        matches!(self, Self::Log(sealed) if sealed.is_suspended)
    }

    /// Whether a lane at this position has read all of a log that is sealed so far.
    pub fn is_reached_at(&self, position: &Position) -> bool {
        matches!(self, Self::Log(sealed) if *position == Position::Epoch(sealed.seal.epoch))
    }

    /// How many log rows the table has had in all, if a log counts them and some lie after this epoch.
    pub fn sealed_rows_if_after(&self, epoch: Option<Epoch>) -> Option<i64> {
        match self {
            Self::Log(sealed) if Some(sealed.last_change) > epoch => Some(sealed.rows),
            _ => None,
        }
    }
}
