//! A log row goes when every slot has passed it and its retention is over.
//!
//! The horizon is committed before any row is deleted, and every read checks it on its own
//! snapshot, so a reader that a purge overtakes stops instead of skipping.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{Phase, Record, SlotRecord, Standing, ticks};
use crate::{Result, session::Session, sql};

/// The most rows that one transaction deletes.
const STEP_ROWS: i64 = 100_000;

#[derive(Debug, Default)]
pub struct Purged {
    pub rows: u64,
    pub expired_slots: Vec<SlotRecord>,
    /// The deadline came first.
    pub unfinished: bool,
}

/// Expires slots, and purges the `chosen` captures. `retention` holds for those that have no slot.
pub fn purge(
    session: &mut Session,
    schema: &str,
    chosen: impl Fn(&Record) -> bool,
    retention: Duration,
    deadline: Option<Instant>,
) -> Result<Purged> {
    let mut purged = Purged::default();
    // Read before the slots, so that a slot claimed in between starts past this head.
    let mut standing = Standing::all(session, schema)?;
    standing
        .records
        .retain(|record| record.phase == Phase::Active);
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
    let advanced = advance_horizons(session, schema, &mut standing, &slots, &chosen, retention)?;
    if let Some(oldest) = standing
        .records
        .iter()
        .map(|record| record.horizon)
        .min()
        .filter(|_| advanced)
    {
        session.execute(&sql::records::forget_epochs(schema, oldest))?;
    }
    for record in standing
        .records
        .iter()
        .filter(|record| chosen(record) && record.purged < record.horizon.min(record.last_epoch))
    {
        while let Some(seq) = session
            .row(&sql::log::purge_step(
                &record.capture,
                record.horizon,
                STEP_ROWS,
            ))?
            .number(0)
        {
            purged.rows +=
                session.execute(&sql::log::purge(&record.capture, record.horizon, seq))?;
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Ok(Purged {
                    unfinished: true,
                    ..purged
                });
            }
        }
        session.execute(&sql::records::note_purged(&record.capture, record.horizon))?;
    }
    Ok(purged)
}

fn advance_horizons(
    session: &mut Session,
    schema: &str,
    standing: &mut Standing,
    slots: &[SlotRecord],
    chosen: impl Fn(&Record) -> bool,
    retention: Duration,
) -> Result<bool> {
    let mut aged = BTreeMap::new();
    let mut targets: BTreeMap<i64, Vec<&str>> = BTreeMap::new();
    for record in standing.records.iter_mut().filter(|record| chosen(record)) {
        let keepers = || slots.iter().filter(|slot| slot.keeps(&record.capture.id));
        let retention = keepers()
            .map(|slot| slot.retention)
            .max()
            .unwrap_or(retention);
        if !aged.contains_key(&retention) {
            let epoch = session
                .row(&sql::records::last_epoch_before(
                    schema,
                    standing.now - ticks(retention),
                ))?
                .int(0);
            aged.insert(retention, epoch.min(standing.head.epoch));
        }
        let target = keepers()
            .map(|slot| slot.epoch)
            .fold(aged[&retention], i64::min);
        if target > record.horizon {
            record.horizon = target;
            targets.entry(target).or_default().push(&record.capture.id);
        }
    }
    for (epoch, ids) in &targets {
        session.execute(&sql::records::advance_horizon(schema, ids, *epoch))?;
    }
    Ok(!targets.is_empty())
}
