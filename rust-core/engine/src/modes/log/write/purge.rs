//! A log row goes when every slot has passed it and its retention is over.
//!
//! The horizon is committed before any row is deleted, and every read checks it on its own
//! snapshot, so a reader that a purge overtakes stops instead of skipping.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque, btree_map::Entry},
    ops::Range,
};

use super::ceiling::{self, Fill};
use crate::{
    config::CaptureOptions,
    db::{
        Session,
        catalog::{self, Size},
        sql,
        sql::quote,
    },
    model::{Class, Epoch, Name, Result},
    modes::log::{
        capture::{Capture, Generation},
        read::{stretch, view},
        stored::{
            records::{Record, Records},
            schema::CaptureSchema,
            slot::{self, SlotRecord},
        },
    },
};

/// A purge whose horizons are committed, and whose rows go a step at a time.
#[derive(Default)]
pub struct Purge {
    captures: Vec<Capture>,
    pub expired_slots: Vec<SlotRecord>,
    steps: VecDeque<Step>,
}

enum Step {
    /// Cut a long deletion into short ones.
    Plan(Generation, Epoch),
    Delete(Generation, Epoch),
}

impl Purge {
    /// Expires slots, and moves the horizons of the `chosen` captures. The options' retention holds for those that have no slot.
    pub fn begin(
        session: &mut Session,
        schema: &str,
        chosen: impl Fn(&Capture) -> bool,
        options: &CaptureOptions,
    ) -> Result<Self> {
        // Read before the slots, so that a slot claimed in between starts past these seals.
        let Records { now, records, .. } = Records::all(session, schema)?;
        let mut records = Vec::from_iter(
            records.into_values().filter(|record| record.state.live().is_some() && chosen(&record.capture)),
        );
        let (slots, expired_slots) = slot::expire(session, schema)?;
        let sizes = catalog::sizes(session, &Vec::from_iter(records.iter().flat_map(Fill::tables)))?;
        let (mut past_retention, mut steps, mut passed) = (BTreeMap::new(), VecDeque::new(), Vec::new());
        for record in &mut records {
            let fill = note_limit(session, record, options, &sizes)?;
            let readers =
                || slots.iter().filter_map(|slot| Some((slot.retention, slot.link(&record.capture.id)?.epoch)));
            let retention = readers().map(|(retention, _)| retention).max().unwrap_or(options.retention);
            let old_enough: Option<Epoch> = match past_retention.entry(retention) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(session.value(&sql!(
                    "SELECT MAX(EPOCH) FROM {schema}.SEALS WHERE SEALED_AT <= {time}",
                    schema = quote(schema),
                    time = now - retention.into()
                ))?),
            };
            let held = BTreeSet::from_iter(readers().map(|(_, epoch)| epoch.min(record.last_seal.epoch)));
            let slowest = held.first().copied().unwrap_or(record.last_seal.epoch);
            let horizon = match fill {
                fill if fill.is_crowded() => crowded_horizon(session, record, slowest, &held, fill)?,
                _ => slowest.min(old_enough.unwrap_or_default()),
            };
            if horizon > record.horizon && unless_busy(move_horizon(session, record, horizon))?.is_some() {
                passed.extend([std::mem::replace(&mut record.horizon, horizon), horizon]);
            }
            steps.extend(steps_of(record));
        }
        if let Some((from, to)) = passed.iter().min().zip(passed.iter().max()) {
            unless_busy(forget_seals(session, schema, *from..*to))?;
        }
        Ok(Self { captures: records.into_iter().map(|record| record.capture).collect(), expired_slots, steps })
    }

    /// Takes one step, and gives the number of rows that it deleted. `None` if none is left.
    pub fn step(&mut self, session: &mut Session) -> Result<Option<u64>> {
        let outcome = match self.steps.pop_front() {
            None => return Ok(None),
            Some(Step::Plan(generation, horizon)) => {
                stretch::ends_within(session, sql!("{log}", log = generation.log()), Epoch(0), horizon).map(|ends| {
                    ends.into_iter().rev().for_each(|end| self.steps.push_front(Step::Delete(generation.clone(), end)));
                    0
                })
            }
            Some(Step::Delete(generation, through)) => delete(session, &generation, through),
        };
        match outcome {
            // A rival is at it, or has dropped the log.
            Err(error) if error.class == Class::Retry || error.is_missing_table() => Ok(Some(0)),
            outcome => outcome.map(Some),
        }
    }

    /// Raises the ceilings by what was deleted so far, and gives each capture's record with its fill.
    pub fn make_room(&self, session: &mut Session, schema: &CaptureSchema) -> Result<Vec<(Record, Fill)>> {
        let records = Records::of(session, &Vec::from_iter(&self.captures))?.into_list();
        let fills = ceiling::adjust(session, &schema.user, &records)?;
        Ok(records.into_iter().zip(fills.into_values()).collect())
    }

    /// Takes all steps, raises the ceilings, and gives the number of rows that it deleted.
    pub fn finish(&mut self, session: &mut Session, schema: &CaptureSchema) -> Result<u64> {
        let mut rows = 0;
        while let Some(deleted) = self.step(session)? {
            rows += deleted;
        }
        self.make_room(session, schema).map(|_| rows)
    }
}

/// Stores the limit that the options name, if they name one, and the rows that it comes to.
fn note_limit(
    session: &mut Session,
    record: &mut Record,
    options: &CaptureOptions,
    sizes: &BTreeMap<Name, Size>,
) -> Result<Fill> {
    let limit = options.log_limit.or(record.log_limit);
    if std::mem::replace(&mut record.log_limit, limit) != limit {
        record.most_rows = None;
    }
    let fill = Fill::of(record, sizes);
    if record.most_rows.is_none_or(|known| (known - fill.most_rows).abs() > known / 8) {
        unless_busy(session.execute(&ceiling::limit_update(&record.capture, limit, fill.most_rows)))?;
    }
    Ok(fill)
}

/// A long seal holds its capture's record, and the other captures must not wait for it.
fn unless_busy<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.class == Class::Retry => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn move_horizon(session: &mut Session, record: &Record, epoch: Epoch) -> Result<u64> {
    let (schema, id) = (quote(&record.capture.schema), &record.capture.id);
    session.execute(&sql!(
        "UPDATE {schema}.CAPTURES SET HORIZON = {epoch} WHERE HORIZON < {epoch} AND ID = {id}",
        schema,
        epoch,
        id
    ))
}

/// A capture needs the seals from its horizon to its last, since a position at the horizon still has its token checked.
/// Those below all horizons go. One that no job follows stays behind for ever, so those that horizons have just `passed` go too,
/// unless a capture needs them.
fn forget_seals(session: &mut Session, schema: &str, passed: Range<Epoch>) -> Result<()> {
    for is_unneeded in [
        "EPOCH < COALESCE((SELECT MIN(HORIZON) FROM {schema}.CAPTURES WHERE STATE <> 'BROKEN' AND HORIZON < SEAL_EPOCH), \
         (SELECT MAX(SEAL_EPOCH) FROM {schema}.CAPTURES))",
        "EPOCH >= {from} AND EPOCH < {to} AND NOT EXISTS (SELECT 1 FROM {schema}.CAPTURES C WHERE C.STATE <> 'BROKEN' \
         AND C.HORIZON < SEALS.EPOCH AND SEALS.EPOCH <= C.SEAL_EPOCH)",
    ] {
        session.execute(&sql!(
            "DELETE FROM {schema}.SEALS WHERE EPOCH NOT IN (SELECT COALESCE(HORIZON, 0) FROM {schema}.CAPTURES) AND {is_unneeded}",
            schema = quote(schema),
            is_unneeded = sql!(is_unneeded, schema = quote(schema), from = passed.start, to = passed.end)
        ))?;
    }
    Ok(())
}

fn steps_of(record: &Record) -> impl Iterator<Item = Step> {
    record.generations().into_iter().filter_map(|generation| {
        let counts = Some(record.counts(&generation))
            .filter(|counts| counts.sealed_rows > 0 && counts.purged < record.horizon)?;
        let step = if counts.sealed_rows > stretch::ROWS { Step::Plan } else { Step::Delete };
        Some(step(generation, record.horizon))
    })
}

/// Deletes the log rows up to an epoch, which the horizon must have passed.
pub fn delete(session: &mut Session, generation: &Generation, through: Epoch) -> Result<u64> {
    session.transaction(|session| {
        let rows = session.execute(&sql!(
            "DELETE FROM {log} WHERE CDC$EPOCH <= {through}",
            log = generation.log(),
            through
        ))?;
        let purged =
            "PURGED = {through}, GONE_ROWS = GONE_ROWS + {rows}, FREED_ROWS = COALESCE(FREED_ROWS, 0) + {rows}";
        session.execute(&generation.update(sql!(purged, through, rows = rows as i64))).map(|_| rows)
    })
}

/// The horizon of a crowded log, whose retention has given way. The slowest slots give way too, but only
/// for a slot that is ahead of them. The foremost never does: its log overflows instead, which a mirror can mend.
fn crowded_horizon(
    session: &mut Session,
    record: &Record,
    slowest: Epoch,
    held: &BTreeSet<Epoch>,
    fill: Fill,
) -> Result<Epoch> {
    let mut horizon = slowest.max(record.horizon);
    for stop in held.range(horizon.next()..).copied() {
        let (left, freed): (i64, i64) = session.one(&sql!(
            "SELECT COUNT(*), COUNT(CASE WHEN L.CDC$EPOCH <= {stop} THEN 1 END) FROM {log} L WHERE {later}",
            stop,
            log = view::after(&record.generations(), horizon, []),
            later = view::later_than(horizon)
        ))?;
        if !(Fill { rows: left, ..fill }).is_crowded() {
            break;
        // A slot is not given up for a few rows, such as those by which one running job trails another.
        } else if freed > fill.most_rows / 4 {
            horizon = stop;
            tracing::warn!(
                "The log of {} is above half of its limit, so it is purged through epoch {horizon}, past a slot",
                record.table
            );
        }
    }
    Ok(horizon)
}
