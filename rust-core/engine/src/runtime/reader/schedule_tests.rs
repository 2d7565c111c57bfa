use std::time::Duration;

use super::schedule::{LaneSchedule, TurnNews};
use crate::{
    model::{Clock, Epoch, Lane, Position},
    modes::Outcome::{self, CaughtUp, Ended, More},
    runtime::fixtures::{lane_at, lane_in_snapshot, sealed_through},
};

const POLL: Duration = Duration::from_secs(1);

fn schedule(lanes: impl IntoIterator<Item = Lane>) -> (LaneSchedule, impl Fn(Duration)) {
    let (clock, advance) = Clock::manual();
    let mut schedule = LaneSchedule::new(POLL, clock);
    lanes.into_iter().for_each(|lane| schedule.add_lane(lane));
    (schedule, advance)
}

/// The lane whose turn it was, and what the turn changed.
fn turn(schedule: &mut LaneSchedule, outcome: Outcome, had_rows: bool) -> Option<(u32, TurnNews)> {
    let (lane, limit) = schedule.take()?;
    Some((lane.active.lane.id, schedule.put_back(lane, limit, outcome, had_rows)))
}

#[test]
fn lanes_take_turns_and_a_held_one_goes_to_no_other_worker() {
    let (mut schedule, _) = schedule([0, 1, 2].map(|id| lane_in_snapshot(id, 1)));
    let _held = schedule.take().unwrap();
    let order = [More, More, Ended, More, More].map(|outcome| turn(&mut schedule, outcome, true).unwrap().0);
    assert_eq!(order, [1, 2, 1, 2, 2]);
}

#[test]
fn a_lane_past_its_snapshot_waits_for_a_new_limit_of_its_own_table() {
    let (mut schedule, _) = schedule([lane_at(0, 1)]);
    schedule.set_limits(vec![(9, sealed_through(2))]);
    assert!(schedule.take().is_none());
    for epoch in [2, 3] {
        schedule.set_limits(vec![(0, sealed_through(epoch))]);
        assert!(turn(&mut schedule, More, true).is_some());
        assert!(turn(&mut schedule, CaughtUp, true).is_some());
        assert!(schedule.take().is_none());
    }
}

#[test]
fn a_limit_that_comes_during_a_turn_is_not_lost() {
    let (mut schedule, _) = schedule([lane_at(0, 1)]);
    schedule.set_limits(vec![(0, sealed_through(2))]);
    let (lane, limit) = schedule.take().unwrap();
    schedule.set_limits(vec![(0, sealed_through(3))]);
    schedule.put_back(lane, limit, CaughtUp, true);
    assert_eq!(schedule.take().unwrap().1, Some(sealed_through(3)));
}

#[test]
fn a_lane_is_idle_five_polls_after_its_last_row_and_says_so_once() {
    let (mut schedule, advance) = schedule([lane_at(0, 1)]);
    for epoch in [2, 3] {
        schedule.set_limits(vec![(0, sealed_through(epoch))]);
        assert!(!turn(&mut schedule, CaughtUp, true).unwrap().1.became_idle);
        advance(POLL * 4);
        assert!(schedule.take().is_none());
        advance(POLL);
        assert!(turn(&mut schedule, CaughtUp, false).unwrap().1.became_idle);
        advance(POLL * 100);
        assert!(schedule.take().is_none());
    }
}

#[test]
fn a_lane_without_any_row_is_idle_as_soon_as_it_has_caught_up() {
    let (mut schedule, _) = schedule([lane_at(0, 1)]);
    schedule.set_limits(vec![(0, sealed_through(2))]);
    let idle = [More, CaughtUp].map(|outcome| turn(&mut schedule, outcome, false).unwrap().1.became_idle);
    assert_eq!(idle, [false, true]);
}

#[test]
fn the_end_of_a_snapshot_is_told_once() {
    let (mut schedule, _) = schedule([lane_in_snapshot(0, 1)]);
    schedule.set_limits(vec![(0, sealed_through(2))]);
    assert!(!turn(&mut schedule, More, true).unwrap().1.finished_snapshot);
    let (mut lane, limit) = schedule.take().unwrap();
    lane.active.lane.position = Position::Epoch(Epoch(1));
    assert!(schedule.put_back(lane, limit, More, true).finished_snapshot);
    assert!(!turn(&mut schedule, More, true).unwrap().1.finished_snapshot);
}

#[test]
fn removed_lanes_get_no_turn() {
    let (mut schedule, _) = schedule([0, 1, 2].map(|id| lane_in_snapshot(id, 1)));
    assert_eq!(schedule.remove_lanes(|lane| lane.id != 1), [0, 2]);
    assert_eq!(
        turn(&mut schedule, Ended, false),
        Some((1, TurnNews { finished_snapshot: true, ..TurnNews::default() }))
    );
    assert!(schedule.take().is_none());
}
