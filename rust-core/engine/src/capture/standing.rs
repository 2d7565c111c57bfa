//! The capture schema's records as of one snapshot, and whether a position still holds in them.

use super::{
    Capture,
    gap::{self, Cause},
};
use crate::{
    Result,
    catalog::Name,
    config::Mode,
    lane::Mark,
    session::{Row, Session},
    sql,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Installing,
    Active,
    /// It has missed changes and will go on missing them.
    Broken,
    Removing,
}

/// What changes when rows leave a table without firing a trigger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Storage {
    pub partitions: i64,
    pub truncated_at: i64,
}

/// One capture's row.
#[derive(Clone, Debug)]
pub struct Record {
    pub capture: Capture,
    pub table: Name,
    pub table_oid: i64,
    pub key_digest: String,
    pub phase: Phase,
    pub trigger_digest: Option<String>,
    /// Log rows up to this epoch may be gone.
    pub horizon: i64,
    /// Those up to this one are.
    pub purged: i64,
    pub last_epoch: i64,
    pub sealed_rows: i64,
    /// The table's rows as of the sealed log.
    pub table_rows: Option<i64>,
    pub storage: Option<Storage>,
    /// Changes before this epoch are incomplete.
    pub gap_epoch: i64,
    pub gap_cause: String,
    pub created_at: i64,
    pub used_at: i64,
}

pub struct Standing {
    pub head: Mark,
    /// HANA's clock, in UTC ticks.
    pub now: i64,
    /// In the order of their ids, which [`Standing::record`] relies on.
    pub records: Vec<Record>,
    /// The first of the given marks that this database does not know.
    unknown: Option<Mark>,
}

impl Standing {
    /// The records of `captures`, and the check of up to two marks.
    pub fn of(session: &mut Session, captures: &[&Capture], marks: [Option<Mark>; 2]) -> Result<Self> {
        let ids: Vec<_> = captures.iter().map(|capture| capture.id.as_str()).collect();
        Self::read(session, captures.first().map_or("", |capture| &capture.schema), Some(&ids), marks)
    }

    pub fn all(session: &mut Session, schema: &str) -> Result<Self> {
        Self::read(session, schema, None, [None; 2])
    }

    fn read(session: &mut Session, schema: &str, ids: Option<&[&str]>, marks: [Option<Mark>; 2]) -> Result<Self> {
        let rows =
            session.rows(&sql::records::standing(schema, ids, marks.map(|mark| mark.map_or(0, |mark| mark.epoch))))?;
        let first = rows.first().cloned().unwrap_or_default();
        let is_unknown = |(mark, at): (Option<Mark>, usize)| mark.filter(|mark| first.number(at) != Some(mark.token));
        let mut records = Vec::from_iter(rows.iter().filter_map(|row| record(schema, row)));
        records.sort_by(|one, other| one.capture.id.cmp(&other.capture.id));
        Ok(Self {
            head: Mark { epoch: first.int(0), token: first.int(1) },
            now: first.int(2),
            records,
            unknown: marks.into_iter().zip(3..).find_map(is_unknown),
        })
    }

    pub fn record(&self, capture: &Capture) -> Option<&Record> {
        self.records.binary_search_by(|record| record.capture.id.cmp(&capture.id)).ok().map(|at| &self.records[at])
    }

    /// The record, if its log is whole for a source that began after the epoch `since` and has
    /// `passed` another. Otherwise the gap.
    pub fn verify(&self, table: &Name, capture: &Capture, since: i64, passed: i64) -> Result<&Record> {
        let fail = |cause: Cause| Err(gap::error(table, cause));
        match (self.record(capture), self.unknown) {
            (_, Some(mark)) if mark.epoch > self.head.epoch => fail(Cause::RestoredBackup { epoch: mark.epoch }),
            (None | Some(Record { phase: Phase::Installing | Phase::Removing, .. }), _) => fail(Cause::Removed),
            (Some(record), _) if record.phase == Phase::Broken => Err(gap::error(table, &record.gap_cause)),
            (Some(record), _) if record.horizon > passed => {
                fail(Cause::Purged { wanted: passed, oldest: record.horizon })
            }
            (_, Some(mark)) => fail(Cause::RestoredBackup { epoch: mark.epoch }),
            (Some(record), _) if record.gap_epoch > since => Err(gap::error(table, &record.gap_cause)),
            (Some(record), _) => Ok(record),
        }
    }
}

fn record(schema: &str, row: &Row) -> Option<Record> {
    let mode = if row.text(6) == Mode::Keys.name() { Mode::Keys } else { Mode::Rows };
    Some(Record {
        capture: Capture { schema: schema.to_owned(), id: row.optional(5)?, mode },
        table: Name { schema: row.text(7), table: row.text(8) },
        table_oid: row.int(9),
        key_digest: row.text(10),
        phase: match row.text(11).as_str() {
            "ACTIVE" => Phase::Active,
            "INSTALLING" => Phase::Installing,
            "REMOVING" => Phase::Removing,
            _ => Phase::Broken,
        },
        trigger_digest: row.optional(12),
        horizon: row.int(13),
        purged: row.int(14),
        last_epoch: row.int(15),
        sealed_rows: row.int(16),
        table_rows: row.number(17),
        storage: row.number(18).map(|partitions| Storage { partitions, truncated_at: row.int(19) }),
        gap_epoch: row.int(20),
        gap_cause: row.text(21),
        created_at: row.int(22),
        used_at: row.int(23),
    })
}
