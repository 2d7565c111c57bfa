//! A log row goes when every slot has passed it and its retention is over.
//!
//! The horizon is committed before any row is deleted, and every read checks it on its own
//! snapshot, so a reader that a purge overtakes stops instead of skipping.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    time::Instant,
};

use super::{Phase, Record, SlotRecord, Standing, ticks};
use crate::{Result, catalog, config::CaptureOptions, session::Session, sql};

/// The most rows that one transaction deletes.
const STEP_ROWS: i64 = 100_000;

#[derive(Debug, Default)]
pub struct Purged {
    pub rows: u64,
    /// What the logs held before.
    pub log_rows: i64,
    pub expired_slots: Vec<SlotRecord>,
    /// The deadline came first.
    pub unfinished: bool,
}

/// Expires slots, and purges the `chosen` captures. The options' retention holds for those that have no slot.
pub fn purge(
    session: &mut Session,
    schema: &str,
    chosen: impl Fn(&Record) -> bool,
    options: &CaptureOptions,
    deadline: Option<Instant>,
) -> Result<Purged> {
    let mut purged = Purged::default();
    // Read before the slots, so that a slot claimed in between starts past this head.
    let standing = Standing::all(session, schema)?;
    let active = standing.records.iter().filter(|record| record.phase == Phase::Active).cloned();
    let (mut records, others): (Vec<_>, Vec<_>) = active.partition(chosen);
    let mut slots = Vec::new();
    for slot in SlotRecord::all(session, schema)? {
        if slot.expired && slot.remove(session, schema)? {
            tracing::warn!(
                "Slot '{}' has expired, and keeps the log no longer",
                slot.name.as_ref().unwrap_or(&slot.id)
            );
            purged.expired_slots.push(slot);
        } else {
            slots.push(slot);
        }
    }
    let sizes = catalog::row_estimates(session, &Vec::from_iter(records.iter().map(|record| record.capture.log())))?;
    purged.log_rows = sizes.values().sum();
    let (mut aged, mut targets) = (BTreeMap::new(), BTreeMap::<i64, Vec<&str>>::new());
    for record in &mut records {
        let keepers = || slots.iter().filter(|slot| slot.keeps(&record.capture.id));
        let retention = keepers().map(|slot| slot.retention).max().unwrap_or(options.retention);
        let aged = match aged.entry(retention) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new
                .insert(session.row(&sql::records::last_epoch_before(schema, standing.now - ticks(retention)))?.int(0)),
        };
        let mut target = keepers().map(|slot| slot.epoch).fold(aged.min(standing.head.epoch), i64::min);
        if sizes.get(&record.capture.log()).is_some_and(|rows| *rows > options.max_log_rows) {
            let needed = keepers().map(|slot| slot.epoch).chain([standing.head.epoch]);
            let needed = needed.filter(|epoch| *epoch <= standing.head.epoch).collect();
            target = make_room(session, record, target.max(record.horizon), needed, options.max_log_rows)?;
        }
        if target > record.horizon {
            record.horizon = target;
            targets.entry(target).or_default().push(&record.capture.id);
        }
    }
    for (epoch, ids) in &targets {
        session.execute(&sql::records::advance_horizon(schema, ids, *epoch))?;
    }
    if !targets.is_empty() {
        let oldest = records.iter().chain(&others).map(|record| record.horizon).min();
        session.execute(&sql::records::forget_epochs(schema, oldest.unwrap_or(0)))?;
    }
    for record in records.iter().filter(|record| has_rows_to_delete(record)) {
        while let Some(seq) = session.row(&sql::log::purge_step(&record.capture, record.horizon, STEP_ROWS))?.number(0)
        {
            purged.rows += session.execute(&sql::log::purge(&record.capture, record.horizon, seq))?;
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Ok(Purged { unfinished: true, ..purged });
            }
        }
        session.execute(&sql::records::note_purged(&record.capture, record.horizon))?;
    }
    Ok(purged)
}

/// A full log would fail the application's writes. So the purge goes on past `target` to each of
/// `stops` until the rest fits: first the retention gives way, and then the slowest slots.
fn make_room(session: &mut Session, record: &Record, mut target: i64, stops: BTreeSet<i64>, most: i64) -> Result<i64> {
    for stop in stops.range(target + 1..) {
        let left = session.row(&sql::log::count_later(&record.capture, target))?;
        // No purge takes unsealed rows, so a job that is draining them is not given up for the few that it holds.
        if left.int(0) <= most || left.int(1) <= most / 10 {
            break;
        }
        target = *stop;
        tracing::warn!(
            "The log of {} is above 'capture.max-log-rows', so it is purged through epoch {target}",
            record.table
        );
    }
    Ok(target)
}

fn has_rows_to_delete(record: &Record) -> bool {
    record.purged < record.horizon.min(record.last_epoch)
}
