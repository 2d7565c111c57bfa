//! What a seal does to the mirror.
//!
//! It first *checks the chain*. For each key, starting from the mirror's row, every retraction must equal
//! the image before it, and every insertion must follow an absence. A key that breaks this has had a write
//! that was not logged, and a sink would refuse its changes. Its log rows are replaced by the difference
//! between mirror and table. Then the epoch is *folded* into the mirror.

use super::{
    layout::Layout,
    mend::{Mend, Scope},
};
use crate::{
    db::{Session, Sql, sql},
    model::{Cause, Error, Result},
    modes::log::{
        capture::{log_sql, op},
        objects::statements::names,
        stored::records::Record,
    },
};

/// Whether a complete mirror has as many rows as the seals have given it.
pub fn is_whole(session: &mut Session, record: &Record) -> Result<bool> {
    let is_off = sql!(
        "SELECT 1 FROM {schema}.CAPTURES WHERE ID = {id} AND MIRROR_ID = {mirror_id} AND MIRROR_COMPLETE = 1 AND TABLE_ROWS <> (SELECT COUNT(*) FROM {mirror})",
        schema = sql::quote(&record.capture.schema),
        id = record.capture.id,
        mirror_id = record.state.mirror().map(|mirror| mirror.id),
        mirror = record.capture.mirror()
    );
    Ok(record.state.mirrored().is_none() || !session.exists(&is_off)?)
}

impl Mend<'_> {
    /// Takes the rows that were just given the epoch. Returns whether it has replaced some, since their chain was broken.
    pub fn check_and_fold(&self, session: &mut Session) -> Result<bool> {
        let (log, epoch) = (self.record.log(), self.epoch);
        let broken = if self.record.capture.logs_rows() { self.broken_chains() } else { self.impossible_counts() };
        let mark = log_sql!(
            "UPDATE {log} SET CDC$OP = {BROKEN} WHERE CDC$EPOCH = {epoch} AND {is_broken}",
            log,
            epoch,
            is_broken = self.layout.key_in(broken)
        );
        let is_broken = self.record.state.mirrored().is_some() && session.execute(&mark)? > 0;
        if is_broken {
            // The mirror itself may be what is wrong.
            if !is_whole(session, self.record)? {
                return Err(Error::gap(&self.record.table, Cause::DamagedMirror));
            }
            session.execute(&sql!(
                "DELETE FROM {log} WHERE CDC$EPOCH IS NULL AND {marked}",
                log,
                marked = self.is_marked()
            ))?;
            self.log_difference(session, Scope::BrokenChains)?;
            self.drop_marks(session, op::BROKEN)?;
        }
        self.fold(session, 0).map(|()| is_broken)
    }

    /// Each insertion is paired with the retraction after it, and the two cancel out if they are equal. An update that
    /// was logged as one row counts as a retraction and then an insertion.
    fn broken_chains(&self) -> Sql {
        let Layout { table, filled } = self.layout;
        log_sql!(
            "SELECT {key} FROM (SELECT {columns}, CDC$SIGN, SUM(CDC$SIGN) OVER ({in_order}) AS CDC$HELD, \
             SUM(CASE WHEN CDC$SIGN = 1 THEN 1 ELSE 0 END) OVER ({in_order}) AS CDC$PAIR FROM (\
             SELECT {columns}, CASE WHEN CDC$OP IN ({BEFORE}, {DELETE}, {UNCHANGED}) THEN -1 ELSE 1 END AS CDC$SIGN, CDC$ORD, CDC$OP, CDC$SEQ FROM {log} WHERE CDC$EPOCH = {epoch} AND CDC$OP > {MARKER} \
             UNION ALL SELECT {columns}, 1, CDC$ORD, {UNCHANGED_AFTER}, CDC$SEQ FROM {log} WHERE CDC$EPOCH = {epoch} AND CDC$OP = {UNCHANGED} \
             UNION ALL SELECT {columns}, 1, -1, {MARKER}, 0 FROM {mirror} WHERE {touched}) X) Y \
             GROUP BY {columns}, CDC$PAIR HAVING SUM(CDC$SIGN) < 0 OR MAX(CDC$HELD) > 1",
            key = self.layout.key(),
            columns = names(filled),
            in_order = sql!("PARTITION BY {key} ORDER BY CDC$ORD, CDC$OP, CDC$SEQ", key = self.layout.key()),
            log = self.record.log(),
            epoch = self.epoch,
            mirror = table.name,
            touched = self.is_touched(0)
        )
    }

    /// A log of keys has no order within a statement, so only the count is checked: a key ends up there once or not
    /// at all, and is not updated while it is absent.
    fn impossible_counts(&self) -> Sql {
        log_sql!(
            "SELECT {key} FROM (SELECT {key}, CDC$OP FROM {log} WHERE CDC$EPOCH = {epoch} UNION ALL SELECT {key}, {INSERT} FROM {mirror} WHERE {touched}) X \
             GROUP BY {key} HAVING {NET_ROWS} NOT IN (0, 1) OR COUNT(CASE WHEN CDC$OP IN ({INSERT}, {ARRIVAL}) THEN 1 END) = 0",
            key = self.layout.key(),
            log = self.record.log(),
            epoch = self.epoch,
            mirror = self.layout.table.name,
            touched = self.is_touched(0),
        )
    }

    /// The mirror's rows whose keys the epoch touches above this number.
    fn is_touched(&self, after: i64) -> Sql {
        let (key, log) = (self.layout.key(), self.record.log());
        self.layout.key_in(sql!("SELECT {key} FROM {log} WHERE {rows}", key, log, rows = self.rows_after(after)))
    }

    fn rows_after(&self, number: i64) -> Sql {
        log_sql!("CDC$EPOCH = {epoch} AND CDC$SEQ > {number} AND CDC$OP > {MARKER}", epoch = self.epoch, number)
    }

    /// Applies the epoch's rows above this number.
    pub fn fold(&self, session: &mut Session, after: i64) -> Result<()> {
        let (log, mirror, rows) = (self.record.log(), &self.layout.table.name, self.rows_after(after));
        let (key, columns) = (self.layout.key(), self.layout.columns());
        let (gone, new) = match self.record.capture.logs_rows() {
            true => (
                self.is_touched(after),
                log_sql!(
                    "SELECT {columns} FROM (SELECT {columns}, CDC$OP, ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY CDC$ORD DESC, CDC$OP DESC, CDC$SEQ DESC) AS CDC$AGE \
                     FROM {log} WHERE {rows}) X WHERE CDC$AGE = 1 AND CDC$OP IN ({INSERT}, {AFTER}, {ARRIVAL}, {UNCHANGED})",
                    columns,
                    key,
                    log,
                    rows
                ),
            ),
            // A mirror that is being filled may have a key that arrives, so that is taken out first.
            false => {
                let with_net = |test: &'static str| {
                    log_sql!(
                        "SELECT {key} FROM {log} WHERE {rows} GROUP BY {key} HAVING {NET_ROWS} {test} 0",
                        key,
                        log,
                        rows,
                        test = sql!(test)
                    )
                };
                (self.layout.key_in(with_net("<>")), with_net(">"))
            }
        };
        session.execute(&sql!("DELETE FROM {mirror} WHERE {gone}", mirror, gone))?;
        session.execute(&sql!("INSERT INTO {mirror} ({columns}) {new}", mirror, columns, new)).map(drop)
    }

    /// The epoch's log rows, and how many rows they add to the table.
    pub fn totals(&self, session: &mut Session) -> Result<(i64, i64)> {
        session.one(&log_sql!(
            "SELECT COUNT(*), COALESCE({NET_ROWS}, 0) FROM {log} WHERE CDC$EPOCH = {epoch}",
            log = self.record.log(),
            epoch = self.epoch
        ))
    }
}
