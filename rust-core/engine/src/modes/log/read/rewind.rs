//! Rewinding: a chunk of the table as it was at an epoch, read at any later time.
//!
//! One statement sees the table and the log on one snapshot. A trigger's log row commits with its
//! write, so on that snapshot the log rows that are unsealed or later than the epoch are exactly the
//! changes since the epoch. That parts the chunk's keys in two:
//!
//! - A key without such a log row has not changed. Its row in the table is its row at the epoch.
//! - For any other key, each insertion since then (an insert, a new image, an arrival) added one row,
//!   and each retraction (a delete, an old image) took one away. So the key was there at the epoch
//!   if `present now - insertions + retractions` is 1. If it was, its first change must have
//!   retracted that row, so its first retraction holds the image that we want.
//!
//! Counting needs no order among a key's changes, which matters because unsealed rows are not yet
//! sorted: `SET id = id + 1` can log a key's arrival before its departure. Retractions are in order by
//! epoch, with the unsealed ones last, and then by sequence number, since each holds the row's lock when
//! it draws one. The number alone would not do: a successor's sequence starts anew.
//!
//! The result does not depend on when it is read. So a chunk can be read again after a failure, all
//! chunks show one instant, and the log goes on from that epoch with no overlap.

use super::view::{self, later_than};
use crate::{
    db::{Session, Sql, sql, sql::list},
    model::{Cut, Epoch, Name, Result},
    modes::log::capture::{Generation, log_sql},
    plan::{Alias, LOG, MIRROR, TABLE, TablePlan, select},
};

/// The keys that some log rows have touched.
pub(super) const TOUCHED: Alias = Alias("U");
const RESULT: Alias = Alias("R");

/// A log row's epoch and sequence number as one number. HANA reckons it as a floating decimal, so it must fit 34 digits.
const PLACE: &str = "CAST(COALESCE(L.CDC$EPOCH, 99999999999999) AS DECIMAL(38,0)) * 10000000000000000000 + L.CDC$SEQ";

/// What a chunk is rewound from, and to which epoch.
pub struct Rewind<'a> {
    pub generations: &'a [Generation],
    /// If there is a mirror, it is read in the table's place, since the table may hold writes that the log lacks.
    /// It has had the sealed changes only, so only those are undone.
    pub mirror: Option<Name>,
    pub epoch: Epoch,
}

impl Rewind<'_> {
    /// The statement for a chunk: a plain `SELECT` if nothing in it has changed. Both must run on one snapshot.
    pub(super) fn chunk(&self, session: &mut Session, plan: &TablePlan, cuts: &[Cut], is_sorted: bool) -> Result<Sql> {
        let log = view::after(self.generations, self.epoch, plan.read_columns());
        let changed = sql!("SELECT 1 FROM {log} L WHERE {later} LIMIT 1", log, later = self.later(plan, cuts));
        let (rows, alias) = match session.exists(&changed)? {
            true => (self.rewound_rows(plan, cuts), RESULT),
            false => (self.present(plan, cuts), self.source(plan).0),
        };
        Ok(select::finish(rows, &if is_sorted { alias.key(&plan.table) } else { Vec::new() }, None))
    }

    fn source<'a>(&'a self, plan: &'a TablePlan) -> (Alias, &'a Name) {
        self.mirror.as_ref().map_or((TABLE, &plan.table.name), |mirror| (MIRROR, mirror))
    }

    fn present(&self, plan: &TablePlan, cuts: &[Cut]) -> Sql {
        let (alias, name) = self.source(plan);
        sql!(
            "SELECT {columns} FROM {name} {alias} WHERE {rows}",
            columns = select::fetched(alias, plan),
            name,
            rows = alias.rows(plan, cuts),
            alias = sql!(alias.0)
        )
    }

    /// The chunk's log rows that are to be undone. An update that changed no logged column needs no undoing.
    fn later(&self, plan: &TablePlan, cuts: &[Cut]) -> Sql {
        let later = if self.mirror.is_some() {
            sql!("L.CDC$EPOCH > {epoch}", epoch = self.epoch)
        } else {
            later_than(self.epoch)
        };
        log_sql!(
            "{later} AND L.CDC$OP BETWEEN {INSERT} AND {ARRIVAL} AND {within}",
            later,
            within = LOG.within(&plan.table, cuts)
        )
    }

    /// The fetched columns of the chunk as of the epoch, in key order. Every table in it has the chunk's range.
    pub fn rewound(&self, plan: &TablePlan, cuts: &[Cut]) -> Sql {
        select::finish(self.rewound_rows(plan, cuts), &RESULT.key(&plan.table), None)
    }

    fn rewound_rows(&self, plan: &TablePlan, cuts: &[Cut]) -> Sql {
        let (table, log) = (&plan.table, view::after(self.generations, self.epoch, plan.read_columns()));
        let ((alias, name), later) = (self.source(plan), self.later(plan, cuts));
        let unchanged = sql!(
            "{present} AND NOT EXISTS (SELECT 1 FROM {log} L WHERE {later} AND {same_key})",
            present = self.present(plan, cuts),
            log,
            later,
            same_key = LOG.same_key(alias, table)
        );
        // For each changed key: its first retraction, and its retractions less its insertions.
        let touched = log_sql!(
            "SELECT {key}, MIN(CASE WHEN L.CDC$OP IN ({BEFORE}, {DELETE}) THEN {place} END) AS CDC$FIRST, \
         SUM(CASE WHEN L.CDC$OP IN ({BEFORE}, {DELETE}) THEN 1 ELSE -1 END) AS CDC$UNDONE \
         FROM {log} L WHERE {later} GROUP BY {key}",
            key = list(LOG.key(table)),
            place = sql!(PLACE),
            log,
            later
        );
        let first_retractions = log_sql!(
            "SELECT {columns} FROM {log} L JOIN ({touched}) U ON {same_key} AND {place} = U.CDC$FIRST LEFT JOIN {name} {alias} ON {present_now} AND {within} \
         WHERE {later} AND L.CDC$OP IN ({BEFORE}, {DELETE}) AND U.CDC$UNDONE + CASE WHEN {first_key} IS NULL THEN 0 ELSE 1 END = 1 AND {rows}",
            columns = select::fetched(LOG, plan),
            log,
            touched,
            same_key = LOG.same_key(TOUCHED, table),
            place = sql!(PLACE),
            name,
            alias = sql!(alias.0),
            present_now = alias.same_key(TOUCHED, table),
            within = alias.within(table, cuts),
            later,
            first_key = alias.key(table)[0],
            rows = LOG.rows(plan, &[])
        );
        let columns = list(plan.columns().map(|column| RESULT.column(&column.name)));
        sql!(
            "SELECT {columns} FROM ({unchanged} UNION ALL {first_retractions}) R",
            columns,
            unchanged,
            first_retractions
        )
    }
}
