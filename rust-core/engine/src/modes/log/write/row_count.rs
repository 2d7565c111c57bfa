//! Noticing rows that left a table without firing a trigger.

use super::{backlog, mirror::fold, seal::OpenSeal};
use crate::{
    db::{
        Session, Sql,
        catalog::{self, Storage},
        server, sql,
        sql::quote,
    },
    model::{Cause, Name, Result, Ticks},
    modes::log::{
        capture::{Capture, log_sql},
        life::{state::Triggers, store},
        read::view,
        stored::records::{Record, Records},
    },
};

fn is_counted(record: &Record) -> bool {
    record.is_fed_by_triggers() && record.state.triggers() == Triggers::On
}

/// Those of the captures whose tables may have lost rows, going by HANA's statistics. A row table has none but its row count.
pub fn suspects(session: &mut Session, records: &[&Record]) -> Result<Vec<Capture>> {
    let tables = || records.iter().map(|record| record.table.clone());
    let storage = catalog::storage(session, &Vec::from_iter(tables()))?;
    let sizes =
        catalog::sizes(session, &Vec::<Name>::from_iter(tables().filter(|table| !storage.contains_key(table))))?;
    let is_suspect = |record: &Record| match storage.get(&record.table) {
        Some(now) => record.storage != Some(*now),
        None => sizes.get(&record.table).is_none_or(|size| size.rows != record.table_rows),
    };
    Ok(records
        .iter()
        .filter(|record| is_counted(record) && is_suspect(record))
        .map(|record| record.capture.clone())
        .collect())
}

/// Counts the tables' rows, and records a gap or asks for a mend where the log does not explain them.
pub fn check(session: &mut Session, captures: &[&Capture], seal_rows: i64) -> Result<()> {
    let mut records = Records::of(session, captures)?.into_list();
    while !records.is_empty() {
        records.retain(is_counted);
        // Read before the counts, so that whatever it shows lies before them.
        let storage = catalog::storage(session, &Vec::from_iter(records.iter().map(|record| record.table.clone())))?;
        let mut stale = Vec::new();
        for record in &records {
            if !check_count(session, record, storage.get(&record.table).copied(), seal_rows)? {
                stale.push(&record.capture);
            }
        }
        records = Records::of(session, &stale)?.into_list();
    }
    Ok(())
}

/// The count holds no lock. No seal changes the difference that it finds, so that can be recorded later. Returns false
/// if the record has changed meanwhile, and the count so means nothing.
fn check_count(session: &mut Session, record: &Record, storage: Option<Storage>, seal_rows: i64) -> Result<bool> {
    let (capture, state) = (&record.capture, &record.state);
    let note = |session: &mut Session, next, difference: Option<i64>| {
        let counts = counts_update(capture, storage, difference);
        store::if_unchanged(session, record, |session, held| match held.recounts == record.recounts {
            true => held.change(session, next).and_then(|()| session.execute(&counts)).map(Some),
            false => Ok(None),
        })
        .map(|done| done.is_some())
    };
    if state.owes_compare() {
        // The count is expected to be off. But the compare may be past rows that have left since.
        let next = if record.storage.is_some() { state.asking_compare(None) } else { state.clone() };
        return Ok(storage == record.storage || note(session, next, None)?);
    } else if state.mirrored().is_some() && !fold::is_whole(session, record)? {
        return store::change(session, record, state.broken(Cause::DamagedMirror));
    }
    let count = |session: &mut Session| -> Result<Option<(i64, Option<Cause>)>> {
        let counted: Option<(i64, i64)> = session.first(&log_sql!(
            "SELECT X.N, X.N - C.TABLE_ROWS - COALESCE((SELECT {NET_ROWS} FROM {log} WHERE CDC$EPOCH IS NULL), 0) \
             FROM (SELECT COUNT(*) AS N FROM {table}) X, {schema}.CAPTURES C WHERE C.ID = {id} AND C.GENERATION_ID = {generation} \
             AND C.RECOUNTS = {recounts} AND NOT EXISTS (SELECT 1 FROM {schema}.OVERFLOWS O WHERE O.GENERATION_ID = C.GENERATION_ID)",
            log = record.log(),
            table = record.table,
            schema = quote(&capture.schema),
            id = capture.id,
            generation = record.current().id,
            recounts = record.recounts
        ))?;
        counted
            .map(|(rows, difference)| Ok((difference, unexplained(session, record, rows, difference, storage)?)))
            .transpose()
    };
    let needs_one_snapshot = truncated_at(record.storage, storage).is_some();
    let Some((difference, cause)) = if needs_one_snapshot { session.transaction(count) } else { count(session) }?
    else {
        return Ok(false);
    };
    match cause {
        // It was another table that we counted, and the next check says so.
        Some(_) if catalog::oid(session, &record.table)? != Some(state.table_oid) => Ok(true),
        // The rows stay in the count until they have left the mirror.
        Some(cause) if state.mirrored().is_some() => {
            note(session, state.asking_compare(Some((record.last_seal.epoch.next(), cause))), None)
        }
        Some(cause) => {
            backlog::shorten(session, &[capture], seal_rows)?;
            OpenSeal::run(session, &[capture], |session, seal| {
                if seal.records.first().is_none_or(|now| now.state != *state || now.recounts != record.recounts) {
                    return Ok(false);
                }
                seal.take_all(session)?;
                let epoch = seal.finish(session)?.epoch;
                seal.records[0].change(session, state.with_gap(epoch, cause))?;
                session.execute(&counts_update(capture, storage, Some(difference))).map(|_| true)
            })
        }
        None if record.recounts == 0 || storage != record.storage => note(session, state.clone(), Some(difference)),
        None => Ok(true),
    }
}

/// Notes what the statistics show now, and by how much a count has corrected the table's rows.
fn counts_update(capture: &Capture, storage: Option<Storage>, difference: Option<i64>) -> Sql {
    capture.update(sql!(
        "PARTITION_COUNT = {partitions}, TRUNCATED_AT = {ticks}, TABLE_ROWS = TABLE_ROWS + {difference}, RECOUNTS = RECOUNTS + {counts}",
        partitions = storage.map(|storage| storage.partitions),
        ticks = storage.map(|storage| storage.truncated_at.unwrap_or_default().0),
        difference = difference.unwrap_or(0),
        counts = i64::from(difference.is_some())
    ))
}

/// The time of a TRUNCATE between two readings. A restart may clear that time, and a dropped partition take it along.
fn truncated_at(before: Option<Storage>, now: Option<Storage>) -> Option<Ticks> {
    let (before, now) = before.zip(now)?;
    let is_another = now.truncated_at != before.truncated_at && now.partitions >= before.partitions;
    now.truncated_at.filter(|_| is_another || now.truncated_at > before.truncated_at)
}

fn unexplained(
    session: &mut Session,
    record: &Record,
    rows: i64,
    difference: i64,
    now: Option<Storage>,
) -> Result<Option<Cause>> {
    let has_fewer_partitions = record.storage.zip(now).is_some_and(|(before, now)| now.partitions < before.partitions);
    Ok(match truncated_at(record.storage, now) {
        _ if record.recounts == 0 => None,
        _ if difference != 0 && has_fewer_partitions => Some(Cause::DroppedPartition),
        Some(_) if difference != 0 => Some(Cause::Truncate),
        // The count may agree by chance. A TRUNCATE took nothing only if every row was logged after it.
        Some(at) => (rows_logged_since(session, record, at)? != rows).then_some(Cause::Truncate),
        None => (difference != 0).then_some(Cause::RowCount { difference }),
    })
}

/// HANA does not document the zone of a truncation's time, so it is read in the one that makes it later.
fn rows_logged_since(session: &mut Session, record: &Record, at: Ticks) -> Result<i64> {
    // The log's times have three digits.
    let at = at.floor(Ticks::MILLISECOND);
    let [ahead] = server::utc_offsets(session, [at])?;
    session.value(&log_sql!(
        "SELECT COALESCE({NET_ROWS}, 0) FROM {log} L WHERE CDC$TIME >= {time}",
        log = view::after(&record.generations(), record.horizon, []),
        time = at.max(at - ahead)
    ))
}
