//! Noticing that changes may have been missed.
//!
//! What is found is written to the capture's record, so that every job on that log stops, also one
//! that is restored after the evidence is gone.

use std::{collections::BTreeMap, fmt};

use super::{COLUMN_PREFIX, Phase, Record, Standing, Storage, key_digest, seal};
use crate::{
    Class, Error, Result,
    catalog::{self, Column, Family, HanaType, Name, Table},
    error::code,
    session::Session,
    spec, sql,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Truncate,
    DroppedPartition,
    RowCount { difference: i64 },
    VanishedRows { count: i64 },
    DroppedTable,
    RecreatedTable,
    ChangedColumn { name: String, now: Option<String> },
    ChangedKey,
    DroppedTrigger { name: String, all: bool },
    DisabledTrigger(String),
    InvalidTrigger(String),
    ReplacedTrigger,
    DroppedLog,
    UnmarkedMoves,
    CachedSequence,
    Removed,
    Purged { wanted: i64, oldest: i64 },
    PurgedTime { wanted: String, oldest: String },
    RestoredBackup { epoch: i64 },
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncate => write!(out, "TRUNCATE removed rows without firing a trigger"),
            Self::DroppedPartition => write!(out, "a dropped partition took rows without firing a trigger"),
            Self::RowCount { difference } => {
                write!(
                    out,
                    "its row count is off by {difference}, as after TRUNCATE, a dropped partition or a disabled trigger"
                )
            }
            Self::VanishedRows { count } => {
                write!(out, "{count} or more rows vanished by DELETE or TRUNCATE, though 'capture.deletes' is 'none'")
            }
            Self::DroppedTable => write!(
                out,
                "it is a dropped table, a renamed or recreated table, or one that the user may no longer see"
            ),
            Self::RecreatedTable => write!(out, "it is a recreated table, not the one that was captured"),
            Self::ChangedColumn { name, now: None } => {
                write!(out, "changed column {name} was dropped or renamed")
            }
            Self::ChangedColumn { name, now: Some(now) } => write!(out, "changed column {name} is now {now}"),
            Self::ChangedKey => write!(out, "its primary key has a changed column list"),
            Self::DroppedTrigger { name, .. } => write!(out, "dropped trigger {name}"),
            Self::DisabledTrigger(name) => write!(out, "disabled trigger {name}"),
            Self::InvalidTrigger(name) => write!(out, "invalid trigger {name}"),
            Self::ReplacedTrigger => write!(out, "a dropped trigger was created again or replaced"),
            Self::DroppedLog => write!(out, "its log table was dropped, which leaves an invalid trigger"),
            Self::UnmarkedMoves => {
                write!(out, "keys were changed without firing the statement trigger, so their order is unknown")
            }
            Self::CachedSequence => {
                write!(out, "the system now has several hosts, where a cached sequence gives no order")
            }
            Self::Removed => write!(out, "its capture was removed, which leaves a dropped trigger and no log"),
            Self::Purged { wanted, oldest } => {
                write!(
                    out,
                    "purged position: the job wants the changes after epoch {wanted}, and the oldest kept are those after epoch {oldest}"
                )
            }
            Self::PurgedTime { wanted, oldest } => write!(
                out,
                "purged position: the job wants the changes since {wanted} UTC, and the log begins at {oldest} UTC"
            ),
            Self::RestoredBackup { epoch } => {
                write!(out, "restored backup: the database no longer has the job's epoch {epoch}")
            }
        }
    }
}

pub fn error(table: &Name, cause: &str) -> Error {
    let repair = "To repair it, empty the sink and start the job without state, with 'scan.startup.mode' = 'initial', for a new snapshot.";
    Error::new(Class::Gap, format!("Changes of {table} may have been missed: {cause}. {repair}"))
}

/// Whether HANA says that a table of ours, or its whole schema, is gone.
pub fn is_missing(error: &Error) -> bool {
    matches!(error.code, Some(code::NO_SUCH_TABLE | code::NO_SUCH_SCHEMA))
}

/// The first of `columns` that the table no longer has in a type of the same family.
fn changed_column<'a>(table: &Table, columns: impl IntoIterator<Item = &'a Column>) -> Option<Cause> {
    columns.into_iter().find_map(|old| {
        let now = table.column(&old.name).map(|column| &column.hana_type);
        // A REAL is logged as a DOUBLE, but read back as a REAL.
        let rounds = |now: &HanaType| old.hana_type.family() == Family::Real && now.family() != Family::Real;
        let same = now.is_some_and(|now| now.log_type() == old.hana_type.log_type() && !rounds(now));
        (!same).then(|| Cause::ChangedColumn { name: old.name.clone(), now: now.map(ToString::to_string) })
    })
}

/// Why positions in `old` mean nothing in the table as it is now, if they do not.
pub fn table_flaw(old: &Table, used: &[Column], current: Option<&Table>) -> Option<Cause> {
    let Some(current) = current else {
        return Some(Cause::DroppedTable);
    };
    (current.oid != old.oid)
        .then_some(Cause::RecreatedTable)
        .or_else(|| changed_column(current, used))
        .or_else(|| (key_digest(current) != key_digest(old)).then_some(Cause::ChangedKey))
}

/// The catalog's view of some captures, read in a few statements however many they are.
pub struct Survey {
    /// The captured tables and their logs.
    pub tables: BTreeMap<Name, Table>,
    /// Identity, valid and enabled.
    triggers: BTreeMap<String, (String, bool, bool)>,
    /// The cached sequences, if there are several hosts.
    unordered: Vec<String>,
}

impl Survey {
    pub fn take(session: &mut Session, schema: &str, records: &[Record]) -> Result<Self> {
        let names: Vec<_> = records.iter().flat_map(|record| [record.table.clone(), record.capture.log()]).collect();
        let triggers = session.rows(&sql::catalog::triggers(schema))?;
        let sequences = match session.row(&sql::catalog::index_servers())?.int(0) {
            ..=1 => Vec::new(),
            _ => session.rows(&sql::catalog::sequences(schema))?,
        };
        Ok(Self {
            tables: catalog::describe(session, &names)?,
            triggers: triggers
                .iter()
                .map(|row| (row.text(0), (row.text(1) + " " + &row.text(2), row.is_true(3), row.is_true(4))))
                .collect(),
            unordered: sequences.iter().filter(|row| row.int(1) > 1).map(|row| row.text(0)).collect(),
        })
    }

    /// The table's columns that the log holds.
    pub fn logged<'a>(&'a self, record: &Record) -> impl Iterator<Item = &'a Column> + use<'a> {
        let columns = self.tables.get(&record.capture.log()).into_iter().flat_map(|log| &log.columns);
        columns.filter(|column| !column.name.starts_with(COLUMN_PREFIX))
    }

    /// Why the capture no longer logs every change, if it does not.
    pub fn flaw(&self, record: &Record) -> Option<Cause> {
        let capture = &record.capture;
        let Some(table) = self.tables.get(&record.table) else {
            return Some(Cause::DroppedTable);
        };
        let names = || capture.triggers().iter().map(|kind| capture.trigger(*kind).table);
        let trigger_flaw = |name: String| match self.triggers.get(&name) {
            None => Some(Cause::DroppedTrigger { all: names().all(|name| !self.triggers.contains_key(&name)), name }),
            Some((_, false, _)) => Some(Cause::InvalidTrigger(name)),
            Some((_, _, false)) => Some(Cause::DisabledTrigger(name)),
            Some(_) => None,
        };
        let replaced = record.trigger_digest.as_ref().is_some_and(|digest| *digest != self.trigger_digest(record));
        (table.oid != record.table_oid)
            .then_some(Cause::RecreatedTable)
            .or_else(|| changed_column(table, self.logged(record)))
            .or_else(|| (key_digest(table) != record.key_digest).then_some(Cause::ChangedKey))
            .or_else(|| names().find_map(trigger_flaw))
            .or_else(|| (!self.tables.contains_key(&capture.log())).then_some(Cause::DroppedLog))
            .or_else(|| replaced.then_some(Cause::ReplacedTrigger))
            .or_else(|| self.unordered.contains(&capture.sequence().table).then_some(Cause::CachedSequence))
    }

    /// Like [`Survey::flaw`], and writes down what it finds.
    pub fn judge(&self, session: &mut Session, record: &Record) -> Result<Option<Cause>> {
        let flaw = self.flaw(record);
        match &flaw {
            _ if record.phase != Phase::Active => {}
            None if record.trigger_digest.is_none() => {
                session.execute(&sql::records::note_triggers(&record.capture, &self.trigger_digest(record)))?;
            }
            // These may only be hidden from this user, which must not stop other users' jobs.
            None | Some(Cause::DroppedTable | Cause::DroppedLog | Cause::DroppedTrigger { all: true, .. }) => {}
            Some(cause) => {
                session.execute(&sql::records::note_broken(&record.capture, &cause.to_string()))?;
                disarm_broken(session, &record.capture.schema)?;
            }
        }
        Ok(flaw)
    }

    fn trigger_digest(&self, record: &Record) -> String {
        let identity = |kind: &_| self.triggers.get(&record.capture.trigger(*kind).table).map(|found| &found.0);
        spec::digest(record.capture.triggers().iter().filter_map(identity))
    }
}

/// Drops the triggers that broken captures still have: an invalid one fails the application's
/// writes, and the others fill a log that nobody reads.
pub fn disarm_broken(session: &mut Session, schema: &str) -> Result<()> {
    let mut broken = Standing::all(session, schema)?.records;
    broken.retain(|record| record.phase == Phase::Broken);
    for record in broken {
        let dropped = sql::install::drop_triggers(&record.capture)
            .iter()
            .try_for_each(|statement| session.execute_unless(&[code::NO_SUCH_TRIGGER], statement));
        if let Err(error) = dropped {
            tracing::warn!("Run `hana-cdc uninstall` for {}, whose capture is broken: {error}", record.table);
        }
    }
    Ok(())
}

/// The storage of each column table among the records.
pub fn storage(session: &mut Session, records: &[Record]) -> Result<BTreeMap<Name, Storage>> {
    let names: Vec<_> = records.iter().map(|record| record.table.clone()).collect();
    let rows = if names.is_empty() { Vec::new() } else { session.rows(&sql::catalog::storage(&names))? };
    Ok(rows.iter().map(|row| (Name::of(row), Storage { partitions: row.int(2), truncated_at: row.int(3) })).collect())
}

/// Counts the rows of those tables that may have lost some, which is cheap to tell of a column table.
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
pub(super) fn count_cause(before: Option<Storage>, now: Option<Storage>, difference: i64) -> Cause {
    match before.zip(now) {
        Some((before, now)) if now.partitions < before.partitions => Cause::DroppedPartition,
        Some((before, now)) if now.truncated_at > before.truncated_at => Cause::Truncate,
        _ => Cause::RowCount { difference },
    }
}
