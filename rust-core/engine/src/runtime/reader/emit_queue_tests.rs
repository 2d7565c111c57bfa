use std::{ops::Range, sync::Arc, time::Duration};

use arrow_array::{ArrayRef, Int64Array, RecordBatch};

use super::{
    Event,
    emit_queue::{EmitQueue, Item},
};
use crate::{
    config::Spec,
    model::{Clock, Epoch, Position},
    output::{Block, OutputTable, RowOrder},
    plan::TablePlan,
    runtime::{
        fixtures::{self, lane_at, lane_in_snapshot},
        message::{self, ToCoordinator},
    },
};

const HOUR: Duration = Duration::from_secs(3600);

/// With lane 0 in its snapshot as of epoch 1.
fn queue(takes_checkpoints: Option<bool>) -> (EmitQueue, impl Fn(Duration)) {
    let (clock, advance) = Clock::manual();
    let mut queue = EmitQueue::new(takes_checkpoints, clock);
    queue.add_lane(lane_in_snapshot(0, 1));
    (queue, advance)
}

/// These keys of lane 0's snapshot.
fn rows(keys: Range<i64>) -> Item {
    let options = [("hostname", "localhost"), ("username", "U"), ("password", "P")];
    let options = options.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let spec = Spec { options, ..Spec::default() };
    let plan = TablePlan::new(fixtures::table(), &spec, &spec.config().unwrap()).unwrap();
    let table = Arc::new(OutputTable {
        id: 0,
        database: String::new(),
        rows: None,
        lanes: 0..1,
        plan,
        layout: 0,
        changes: Vec::new(),
    });
    let batch = RecordBatch::try_from_iter([("ID", Arc::new(Int64Array::from_iter_values(keys)) as ArrayRef)]);
    Item::Rows(Arc::new(Block { order: RowOrder::Key, ..Block::of_rows(table, batch.unwrap()) }))
}

fn moved(epoch: i64) -> Item {
    Item::Moved { lane: Box::new(lane_at(0, epoch)), sealed_rows: None }
}

fn report(event: Option<Event>) -> Option<ToCoordinator> {
    if let Event::Report(bytes) = event? { Some(message::decode(&bytes).unwrap()) } else { None }
}

/// Takes the reports that come next, and gives the slot epochs among them.
fn slot_epochs(queue: &mut EmitQueue) -> Vec<i64> {
    let reports = std::iter::from_fn(|| report(queue.next_event(false)));
    let epochs = reports.filter_map(|report| match report {
        ToCoordinator::SlotEpochs(lanes) => Some(lanes),
        _ => None,
    });
    epochs.flatten().map(|(_, Epoch(epoch))| epoch).collect()
}

#[test]
fn a_checkpoint_holds_what_the_host_has_emitted_and_nothing_that_is_queued() {
    let (mut queue, _) = queue(Some(true));
    [rows(10..13), rows(13..16), moved(5)].into_iter().for_each(|item| queue.push(item));
    let after = |key: i64| Position::Snapshot(Some(vec![key.into()]));
    assert!(matches!(queue.next_event(false), Some(Event::Rows(_))));
    let positions = [2, 0].map(|emitted| queue.checkpoint(1, emitted).remove(0).position);
    assert_eq!(positions, [after(11), Position::Snapshot(None)]);
    queue.finish_block();
    assert_eq!(queue.checkpoint(2, 0)[0].position, after(12));
}

#[test]
fn a_block_takes_up_room_until_it_is_emitted() {
    let (mut queue, _) = queue(Some(true));
    queue.push(rows(0..300_000));
    assert!(!queue.has_room());
    queue.next_event(false);
    assert!(!queue.has_room());
    queue.finish_block();
    assert!(queue.has_room());
}

#[test]
fn the_slot_moves_only_to_a_completed_checkpoint() {
    let (mut queue, advance) = queue(Some(true));
    queue.start_reporting(false);
    for id in 1..=3 {
        queue.push(moved(id * 10));
        advance(HOUR * 7);
        assert!(slot_epochs(&mut queue).is_empty());
        queue.checkpoint(id, 0);
    }
    queue.checkpoint_complete(2);
    assert_eq!(slot_epochs(&mut queue), [20]);
    queue.checkpoint_complete(1);
    assert!(slot_epochs(&mut queue).is_empty());
}

#[test]
fn slot_epochs_that_came_before_the_coordinators_start_are_reported_again() {
    let (mut queue, _) = queue(Some(true));
    for id in 1..=2 {
        queue.checkpoint(id, 0);
        queue.checkpoint_complete(id);
        assert_eq!(slot_epochs(&mut queue), [1]);
        queue.start_reporting(true);
    }
}

#[test]
fn without_checkpoints_the_slot_follows_what_is_emitted_twice_a_second() {
    let (mut queue, advance) = queue(Some(false));
    assert!(slot_epochs(&mut queue).is_empty());
    queue.start_reporting(false);
    queue.push(moved(5));
    assert_eq!(slot_epochs(&mut queue), [1]);
    advance(Duration::from_millis(499));
    assert!(slot_epochs(&mut queue).is_empty());
    advance(Duration::from_millis(1));
    assert_eq!(slot_epochs(&mut queue), [5]);
    advance(HOUR);
    assert!(slot_epochs(&mut queue).is_empty());
}

#[test]
fn a_restore_holds_the_slot_for_six_hours_and_a_completed_checkpoint_for_good() {
    for (completes, reported) in [(false, &[1][..]), (true, &[])] {
        let (mut queue, advance) = queue(None);
        queue.start_reporting(true);
        if completes {
            queue.checkpoint_complete(1);
        }
        advance(HOUR * 5);
        assert!(slot_epochs(&mut queue).is_empty());
        advance(HOUR);
        assert_eq!(slot_epochs(&mut queue), reported);
    }
}

#[test]
fn only_the_newest_resume_is_reported_and_it_passes_rows_and_a_limit() {
    let (mut queue, _) = queue(Some(true));
    queue.push(rows(0..1));
    queue.checkpoint(1, 0);
    queue.checkpoint(2, 0);
    assert_eq!(report(queue.next_event(true)), Some(ToCoordinator::Resumed { checkpoint: 2 }));
    assert!(queue.next_event(true).is_none());
    assert!(matches!(queue.next_event(false), Some(Event::Rows(_))));
}

#[test]
fn a_lane_leaves_the_checkpoints_when_the_host_hears_of_its_end() {
    let (mut queue, _) = queue(Some(true));
    queue.push(Item::Ended { table: Some(0), lane: 0 });
    assert!(queue.lanes().contains_key(&0));
    assert!(matches!(queue.next_event(false), Some(Event::Ended { lane: 0, .. })));
    assert!(queue.checkpoint(1, 0).is_empty());
}
