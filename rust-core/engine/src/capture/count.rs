//! Noticing rows that left a table without firing a trigger.

use std::collections::BTreeMap;

use super::{Record, Storage, gap::Cause, seal};
use crate::{Result, catalog::Name, session::Session, sql};

/// The storage of each column table among the records.
pub fn storage(session: &mut Session, records: &[Record]) -> Result<BTreeMap<Name, Storage>> {
    let names: Vec<_> = records.iter().map(|record| record.table.clone()).collect();
    let rows = if names.is_empty() { Vec::new() } else { session.rows(&sql::catalog::storage(&names))? };
    Ok(rows.iter().map(|row| (Name::of(row), Storage { partitions: row.int(2), truncated_at: row.int(3) })).collect())
}

/// Counts the rows of each column table whose storage has changed, and of each row table, which tells nothing.
pub fn check_storage(session: &mut Session, records: &[Record], seal_rows: i64) -> Result<()> {
    let storage = storage(session, records)?;
    for record in records {
        let now = storage.get(&record.table).copied();
        if now.is_none() || now != record.storage {
            check_count(session, record, seal_rows)?;
        }
        if let Some(now) = now.filter(|now| Some(*now) != record.storage) {
            session.execute(&sql::records::note_storage(&record.capture, now))?;
        }
    }
    Ok(())
}

/// Notes a gap in the record if the log does not account for the table's row count.
pub fn check_count(session: &mut Session, record: &Record, seal_rows: i64) -> Result<()> {
    if session.row(&sql::records::unexplained_rows(record))?.number(0) != Some(0) {
        seal::everything(session, &[&record.capture], seal_rows, |_, _| Ok(()))?;
    }
    Ok(())
}

/// Why a table has `difference` rows more than its log explains.
pub(super) fn cause(before: Option<Storage>, now: Option<Storage>, difference: i64) -> Cause {
    match before.zip(now) {
        Some((before, now)) if now.partitions < before.partitions => Cause::DroppedPartition,
        Some((before, now)) if now.truncated_at > before.truncated_at => Cause::Truncate,
        _ => Cause::RowCount { difference },
    }
}
