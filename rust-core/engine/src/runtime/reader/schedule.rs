//! Which lane a worker takes next. Nothing here talks to HANA.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use crate::{
    model::{Clock, Lane},
    modes::{ActiveLane, Outcome, ReadLimit},
};

/// A lane that pauses for fewer polls than this is not idle, or its next rows would be late for the watermark.
const IDLE_POLLS: u32 = 5;

/// Each adds its cuts to the statement twice, and HANA takes 32,767 parameters.
const MOST_COMPANIONS: usize = 127;

const PAUSE: Duration = Duration::from_millis(500);

pub struct LaneSchedule {
    clock: Clock,
    idle_after: Duration,
    /// The lanes that no worker holds, in the order of their turns.
    waiting: VecDeque<ScheduledLane>,
    limits: BTreeMap<u32, ReadLimit>,
    /// The tables whose lanes must not read.
    held: BTreeSet<u32>,
    /// The same for good, after a gap.
    stopped: BTreeSet<u32>,
    /// The lane that the auditor waits for.
    pub reserved: Option<u32>,
    /// The lanes that are ahead of the job's other watermarks.
    pub ahead: BTreeSet<u32>,
    /// They read all the same while the reader's watermark is held, since that waits for them.
    pub is_aligned: bool,
    /// The source's watermark, which a lane takes on once it has caught up.
    pub watermark: Option<i64>,
}

pub struct ScheduledLane {
    pub active: ActiveLane,
    /// The limit that it has read up to.
    caught_up_with: Option<ReadLimit>,
    /// When it counts as idle, if that is yet to be said.
    idle_at: Option<Instant>,
    is_past_snapshot: bool,
    paused_until: Option<Instant>,
    /// The source's watermark when its last turn began, and the one that it has taken on.
    watermarks: [Option<i64>; 2],
}

/// What a turn has changed about a lane, for the host and the coordinator to hear of.
#[derive(Debug, Default, PartialEq)]
pub struct TurnNews {
    pub finished_snapshot: bool,
    pub became_idle: bool,
    pub watermark: Option<i64>,
}

impl ScheduledLane {
    /// Whether it has rows to read. If not, its turn only finds out whether it is idle.
    pub fn is_behind(&self, limit: Option<&ReadLimit>) -> bool {
        self.active.lane.position.is_snapshot() || limit.is_some() && limit != self.caught_up_with.as_ref()
    }
}

impl LaneSchedule {
    pub fn new(poll_interval: Duration, clock: Clock) -> Self {
        Self {
            clock,
            idle_after: poll_interval * IDLE_POLLS,
            waiting: VecDeque::new(),
            limits: BTreeMap::new(),
            held: BTreeSet::new(),
            stopped: BTreeSet::new(),
            reserved: None,
            ahead: BTreeSet::new(),
            is_aligned: false,
            watermark: None,
        }
    }

    pub fn add_lane(&mut self, lane: Lane) {
        let (active, idle_at) = (ActiveLane::new(lane), Some(self.clock.instant()));
        self.waiting.push_back(ScheduledLane {
            active,
            caught_up_with: None,
            idle_at,
            is_past_snapshot: false,
            paused_until: None,
            watermarks: [None; 2],
        });
    }

    /// Removes the waiting lanes that meet the condition, and gives their ids.
    pub fn remove_lanes(&mut self, condition: impl Fn(&Lane) -> bool) -> Vec<u32> {
        let removed = self
            .waiting
            .iter()
            .map(|lane| &lane.active.lane)
            .filter(|lane| condition(lane))
            .map(|lane| lane.id)
            .collect();
        self.waiting.retain(|lane| !condition(&lane.active.lane));
        removed
    }

    pub fn set_limits(&mut self, limits: Vec<(u32, ReadLimit)>) {
        self.limits.extend(limits);
    }

    pub fn hold(&mut self, table: u32, is_held: bool) {
        if is_held {
            self.held.insert(table)
        } else {
            self.held.remove(&table)
        };
    }

    pub fn stop(&mut self, table: u32) {
        self.stopped.insert(table);
    }

    pub fn is_stopped(&self, table: u32) -> bool {
        self.stopped.contains(&table)
    }

    pub fn waiting_lane(&mut self, id: u32) -> Option<&mut Lane> {
        self.waiting.iter_mut().map(|lane| &mut lane.active.lane).find(|lane| lane.id == id)
    }

    /// Gives the table's waiting lanes a turn, even if they have caught up or are paused.
    pub fn wake(&mut self, table: u32) {
        for lane in self.waiting.iter_mut().filter(|lane| lane.active.lane.table == table) {
            (lane.caught_up_with, lane.paused_until) = (None, None);
        }
    }

    pub fn limit(&self, table: u32) -> Option<&ReadLimit> {
        self.limits.get(&table)
    }

    /// The first lane that has something to do, and its table's limit.
    pub fn take(&mut self) -> Option<(ScheduledLane, Option<ReadLimit>)> {
        let now = self.clock.instant();
        let index = self.waiting.iter().position(|lane| {
            let limit = self.limit(lane.active.lane.table);
            !self.held.contains(&lane.active.lane.table)
                && !self.must_wait(lane)
                && lane.paused_until.is_none_or(|until| until <= now)
                && (lane.is_behind(limit)
                    || limit.is_some()
                        && (lane.idle_at.is_some_and(|at| at <= now) || lane.watermarks[1] < self.watermark))
        })?;
        let mut lane = self.waiting.remove(index)?;
        lane.watermarks[0] = self.watermark;
        let limit = self.limit(lane.active.lane.table).cloned();
        Some((lane, limit))
    }

    fn must_wait(&self, lane: &ScheduledLane) -> bool {
        let Lane { id, table, .. } = lane.active.lane;
        self.is_aligned && self.ahead.contains(&id) || self.reserved == Some(id) || self.is_stopped(table)
    }

    /// The waiting lanes that can read along with this one.
    pub fn take_companions(&mut self, lane: &ScheduledLane) -> Vec<ScheduledLane> {
        let mut room = MOST_COMPANIONS;
        let (mut companions, others): (VecDeque<_>, _) =
            std::mem::take(&mut self.waiting).into_iter().partition(|other| {
                let is_companion = room > 0 && !self.must_wait(other) && other.active.reads_along_with(&lane.active);
                room -= usize::from(is_companion);
                is_companion
            });
        self.waiting = others;
        companions.iter_mut().for_each(|other| other.watermarks[0] = lane.watermarks[0]);
        companions.into()
    }

    /// Takes a lane back after its turn under this limit, unless it has ended.
    pub fn put_back(
        &mut self,
        mut lane: ScheduledLane,
        limit: Option<ReadLimit>,
        outcome: Outcome,
        had_rows: bool,
    ) -> TurnNews {
        let now = self.clock.instant();
        if had_rows {
            lane.idle_at = Some(now + self.idle_after);
        }
        let is_past_snapshot = outcome == Outcome::Ended || !lane.active.lane.position.is_snapshot();
        let news = TurnNews {
            finished_snapshot: is_past_snapshot && !std::mem::replace(&mut lane.is_past_snapshot, true),
            became_idle: outcome == Outcome::CaughtUp && lane.idle_at.take_if(|at| *at <= now).is_some(),
            watermark: lane.watermarks[0]
                .filter(|_| outcome == Outcome::CaughtUp && lane.watermarks[0] > lane.watermarks[1]),
        };
        lane.watermarks[1] = lane.watermarks[1].max(news.watermark);
        lane.paused_until = (outcome == Outcome::Paused).then_some(now + PAUSE);
        lane.caught_up_with = limit.filter(|_| outcome == Outcome::CaughtUp);
        if outcome != Outcome::Ended {
            self.waiting.push_back(lane);
        }
        news
    }
}
