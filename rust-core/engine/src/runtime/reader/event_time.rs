//! When a reader's watermark may move. Nothing here talks to HANA.
//!
//! A snapshot, a backfill, a reload and a mend come in key order, so the reader holds its watermark until their last row
//! is out. It does so from its start, since it cannot know its lanes before the coordinator has sent a limit.
//!
//! A host that can see its watermarks shares them. A lane that has caught up then takes on the highest of the source, as if
//! all rows came in one stream, so no lane needs to be idle for another's sake. That matters since Flink's windows keep
//! rows next to the source until that subtask's own watermark ends the window. Readers are idle only all together, and the
//! first to wake holds its watermark until the others have.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::{
    model::{Epoch, Lane},
    modes::ReadLimit,
    runtime::message::SourceTime,
};

/// How long the others are given to wake.
const WAKING_TIME: Duration = Duration::from_secs(1);
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// What the host is to do with the watermark. The numbers are those of a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pace {
    #[default]
    Held = 0,
    Flowing = 1,
    Idle = 2,
}

#[derive(Default)]
pub struct EventTime {
    pub is_shared: bool,
    /// The highest watermark that this reader's rows have given.
    pub own: Option<i64>,
    /// As the coordinator has last told it.
    pub source: SourceTime,
    pub pace: Pace,
    /// By table: the last epoch that may hold mended rows, and the last that holds any row.
    tables: BTreeMap<u32, (Epoch, Option<Epoch>)>,
    /// The lanes that have not been idle since their last row.
    busy: BTreeSet<u32>,
    waking_until: Option<Instant>,
    reported: Option<(SourceTime, Instant)>,
}

impl EventTime {
    pub fn note_limit(&mut self, table: u32, limit: &ReadLimit, now: Instant) {
        let (before, last_change) = self.tables.get(&table).copied().unwrap_or_default();
        let ReadLimit::Log(sealed) = limit else {
            self.tables.entry(table).or_default();
            return;
        };
        // A mend that has ended did so with this seal at the latest.
        let ended = if before == Epoch::END { sealed.seal.epoch } else { before };
        self.tables.insert(table, (sealed.mended_through.max(ended), Some(sealed.last_change)));
        if last_change.is_some_and(|known| known < sealed.last_change) {
            self.wake(now);
        }
    }

    /// The lane is new, or is about to emit rows.
    pub fn note_work(&mut self, lane: u32, now: Instant) {
        self.busy.insert(lane);
        self.wake(now);
    }

    /// The lane is idle, or has ended.
    pub fn note_rest(&mut self, lane: u32) {
        self.busy.remove(&lane);
    }

    fn wake(&mut self, now: Instant) {
        if self.source.is_quiet {
            (self.source.is_quiet, self.waking_until, self.reported) = (false, Some(now + WAKING_TIME), None);
        }
    }

    /// The pace for the lanes as far as they are emitted, if it is another than the last.
    pub fn change_pace(&mut self, lanes: &BTreeMap<u32, Lane>, now: Instant) -> Option<Pace> {
        let is_unordered = |lane: &Lane| match self.tables.get(&lane.table) {
            Some((mended, _)) => {
                lane.position.is_snapshot() || lane.position.epoch().is_some_and(|epoch| epoch < *mended)
            }
            None => true,
        };
        self.waking_until.take_if(|until| *until <= now);
        let pace = if self.tables.is_empty() || lanes.values().any(is_unordered) {
            Pace::Held
        } else if lanes.is_empty() || self.source.is_quiet && self.busy.is_empty() {
            Pace::Idle
        } else if self.waking_until.is_some() {
            Pace::Held
        } else {
            Pace::Flowing
        };
        (std::mem::replace(&mut self.pace, pace) != pace).then_some(pace)
    }

    /// What the coordinator has yet to hear.
    pub fn report(&mut self, now: Instant) -> Option<SourceTime> {
        let is_quiet = self.pace != Pace::Held && self.busy.is_empty() && self.own <= self.source.watermark;
        let time = SourceTime { watermark: self.own, is_quiet };
        let is_due =
            self.is_shared && self.reported.is_none_or(|(last, at)| last != time && at + REPORT_INTERVAL <= now);
        is_due.then(|| self.reported.insert((time, now)).0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Position,
        runtime::fixtures::{lane_at, sealed_through as limit},
    };

    fn pace(time: &mut EventTime, position: Position, now: Instant) -> Pace {
        time.change_pace(&[(0, Lane { position, ..lane_at(0, 1) })].into(), now);
        time.pace
    }

    #[test]
    fn the_watermark_waits_for_the_lanes_their_snapshot_and_a_mend() {
        let (mut time, now, at) = (EventTime::default(), Instant::now(), |epoch| Position::Epoch(Epoch(epoch)));
        assert_eq!(time.change_pace(&BTreeMap::new(), now), None);
        time.note_limit(0, &limit(1), now);
        assert_eq!(
            [Position::Snapshot(None), at(1)].map(|position| pace(&mut time, position, now)),
            [Pace::Held, Pace::Flowing]
        );
        let ReadLimit::Log(sealed) = limit(2) else { unreachable!() };
        time.note_limit(0, &ReadLimit::Log(crate::modes::log::Sealed { mended_through: Epoch::END, ..sealed }), now);
        assert_eq!(pace(&mut time, at(2), now), Pace::Held);
        time.note_limit(0, &limit(4), now);
        assert_eq!([3, 4].map(|epoch| pace(&mut time, at(epoch), now)), [Pace::Held, Pace::Flowing]);
        assert_eq!(time.change_pace(&BTreeMap::new(), now), Some(Pace::Idle));
    }

    #[test]
    fn the_first_reader_to_wake_waits_for_the_others() {
        let (mut time, now, at) =
            (EventTime { is_shared: true, ..Default::default() }, Instant::now(), Position::Epoch(Epoch(1)));
        time.note_limit(0, &limit(1), now);
        time.source.is_quiet = true;
        assert_eq!(pace(&mut time, at.clone(), now), Pace::Idle);
        time.note_work(0, now);
        assert_eq!(
            (pace(&mut time, at.clone(), now), time.report(now).map(|time| time.is_quiet)),
            (Pace::Held, Some(false))
        );
        assert_eq!(pace(&mut time, at, now + WAKING_TIME), Pace::Flowing);
    }
}
