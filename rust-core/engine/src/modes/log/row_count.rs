//! Noticing rows that left a table without firing a trigger.

use super::{
    Capture,
    capture::NET_ROWS,
    mirror::{Logging, signs},
    records::{self, CaptureRecord, CaptureRecords},
    seal, view,
};
use crate::{
    db::{
        Session,
        catalog::{self, Storage},
        server, sql,
        sql::{list, quote},
    },
    model::{Cause, Name, Result, Ticks},
};

/// Those of the tables that may have lost rows, going by HANA's statistics. A row table has none but its row count.
pub fn suspects<'a>(session: &mut Session, records: &'a [CaptureRecord]) -> Result<Vec<&'a CaptureRecord>> {
    let tables = || records.iter().map(|record| record.table.clone());
    let storage = catalog::storage(session, &Vec::from_iter(tables()))?;
    let sizes =
        catalog::sizes(session, &Vec::<Name>::from_iter(tables().filter(|table| !storage.contains_key(table))))?;
    let is_suspect = |record: &&CaptureRecord| match storage.get(&record.table) {
        Some(now) => record.storage != Some(*now),
        None => sizes.get(&record.table).is_none_or(|size| size.rows != record.table_rows),
    };
    Ok(records
        .iter()
        .filter(|record| record.is_fed_by_triggers() && record.logging == Logging::On)
        .filter(is_suspect)
        .collect())
}

/// Counts the tables' rows, and records a gap or asks for a mend where the log does not explain them.
pub fn check_counts(session: &mut Session, records: &[&CaptureRecord], seal_rows: i64) -> Result<()> {
    // Read before the counts, so that whatever it shows lies before them.
    let storage = catalog::storage(session, &Vec::from_iter(records.iter().map(|record| record.table.clone())))?;
    records.iter().try_for_each(|record| check_count(session, record, storage.get(&record.table).copied(), seal_rows))
}

/// The same for one capture, by its present record.
pub fn check_count_now(session: &mut Session, capture: &Capture, seal_rows: i64) -> Result<()> {
    let record = CaptureRecords::one(session, capture)?;
    check_counts(session, &Vec::from_iter(&record), seal_rows)
}

/// The count holds no lock. No seal changes the difference that it finds, so that can be recorded later.
fn check_count(session: &mut Session, record: &CaptureRecord, storage: Option<Storage>, seal_rows: i64) -> Result<()> {
    let (capture, schema) = (&record.capture, quote(&record.capture.schema));
    let baseline = sql!(
        "PARTITION_COUNT = {partitions}, TRUNCATED_AT = {ticks}",
        partitions = storage.map(|storage| storage.partitions),
        ticks = storage.map(|storage| storage.truncated_at.unwrap_or_default().0)
    );
    if !record.is_fed_by_triggers() || record.logging != Logging::On {
        return Ok(());
    } else if record.owes_compare() {
        // The count is expected to be off. But the compare may be past rows that have left since.
        let again = record.storage.is_some().then(|| sql!(signs::ASK));
        return if storage == record.storage {
            Ok(())
        } else {
            records::update(session, capture, list([baseline].into_iter().chain(again)))
        };
    } else if record.can_mend() {
        signs::require_whole(session, record).inspect_err(|error| records::note_gap(session, record, error))?;
    }
    let unchanged = sql!(
        "GENERATION_ID = {id} AND RECOUNTS = {recounts} AND COALESCE(MIRROR_COMPLETE, 0) = {mirrored} AND COALESCE(MENDS_ASKED, 0) = {asked}",
        mirrored = i64::from(record.can_mend()),
        asked = record.mends.asked,
        id = record.current.generation.id,
        recounts = record.recounts
    );
    let count = |session: &mut Session| -> Result<Option<(i64, Option<Cause>)>> {
        let counted: Option<(i64, i64)> = session.first(&sql!(
            "SELECT X.N, X.N - C.TABLE_ROWS - COALESCE((SELECT {net} FROM {log} WHERE CDC$EPOCH IS NULL), 0) \
             FROM (SELECT COUNT(*) AS N FROM {table}) X, {schema}.CAPTURES C WHERE C.ID = {id} AND C.STATE = 'ACTIVE' AND {unchanged} \
             AND NOT EXISTS (SELECT 1 FROM {schema}.OVERFLOWS O WHERE O.GENERATION_ID = C.GENERATION_ID)",
            net = sql!(NET_ROWS),
            log = record.log(),
            table = record.table,
            schema,
            id = capture.id,
            unchanged
        ))?;
        counted
            .map(|(rows, difference)| Ok((difference, unexplained(session, record, rows, difference, storage)?)))
            .transpose()
    };
    let needs_one_snapshot = truncated_at(record.storage, storage).is_some();
    let Some((difference, cause)) = if needs_one_snapshot { session.transaction(count) } else { count(session) }?
    else {
        return Ok(());
    };
    // It was another table that we counted, and the next check says so.
    if cause.is_some() && catalog::oid(session, &record.table)?.is_some_and(|oid| oid != record.table_oid) {
        return Ok(());
    }
    let recounted =
        sql!("TABLE_ROWS = TABLE_ROWS + {difference}, RECOUNTS = RECOUNTS + 1, {baseline}", difference, baseline);
    match cause {
        // The rows stay in the count until they have left the mirror.
        Some(cause) if record.can_mend() => {
            records::update_if(session, capture, list([baseline, signs::unplanned(&cause)]), unchanged)
        }
        Some(cause) => seal::everything(session, &[capture], seal_rows, |session, seal| {
            records::update_if(session, capture, list([recounted, records::gap(seal.epoch, &cause)]), unchanged)
        }),
        None if record.recounts == 0 || storage != record.storage => {
            records::update_if(session, capture, recounted, unchanged)
        }
        None => Ok(false),
    }
    .map(drop)
}

/// The time of a TRUNCATE between two readings. A restart may clear that time, and a dropped partition take it along.
fn truncated_at(before: Option<Storage>, now: Option<Storage>) -> Option<Ticks> {
    let (before, now) = before.zip(now)?;
    let is_another = now.truncated_at != before.truncated_at && now.partitions >= before.partitions;
    now.truncated_at.filter(|_| is_another || now.truncated_at > before.truncated_at)
}

fn unexplained(
    session: &mut Session,
    record: &CaptureRecord,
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
fn rows_logged_since(session: &mut Session, record: &CaptureRecord, at: Ticks) -> Result<i64> {
    // The log's times have three digits.
    let at = at.floor(Ticks::MILLISECOND);
    let [ahead] = server::utc_offsets(session, [at])?;
    session.value(&sql!(
        "SELECT COALESCE({net}, 0) FROM {log} L WHERE CDC$TIME >= {time}",
        net = sql!(NET_ROWS),
        log = view::after(&record.generations(), record.horizon, []),
        time = at.max(at - ahead)
    ))
}
