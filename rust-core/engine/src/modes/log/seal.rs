//! Sealing puts the log in commit order.
//!
//! A seal runs on one snapshot, so it sees whole committed transactions only, and gives their rows an
//! epoch above the capture's last. What commits later joins a later epoch, however early it drew its
//! sequence numbers, and a sealed epoch never grows. Rivals collide on the capture's own record, and the
//! loser tries again; seals of other captures go on beside it, and may have the same epoch. Repeating a
//! seal whose outcome is unknown costs at most an empty epoch.

use super::{
    Capture, backlog,
    capture::NET_ROWS,
    mirror::{
        Layout,
        mend::{Mend, Scope},
        signs, upkeep,
    },
    records::{self, CaptureRecord, CaptureRecords},
};
use crate::{
    db::{
        Session, Sql, sql,
        sql::{join, number, quote},
    },
    model::{Cause, Class, Epoch, Error, Name, Result, SealId, random},
};

/// The logs that one statement looks into.
pub(super) const LOGS_AT_ONCE: usize = 250;
/// Writing a seal to a record binds seven values, and HANA takes 32,767.
const RECORDS_AT_ONCE: usize = 4000;

/// What some log rows add up to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub rows: i64,
    /// How many rows they add to the table.
    pub net_rows: i64,
    pub moved_keys: i64,
    pub markers: i64,
}

/// A seal in its transaction. It holds the captures' records, so it must not be kept open for long.
pub(super) struct OpenSeal {
    pub id: SealId,
    pub records: Vec<CaptureRecord>,
    /// What it has taken of each record's log.
    taken: Vec<Totals>,
    /// The record whose mirror's statement has failed.
    failed_mirror: Option<usize>,
}

/// Seals all that is visible in these logs, as one epoch.
pub fn all_visible(session: &mut Session, captures: &[&Capture]) -> Result<()> {
    logs_up_to(session, captures, i64::MAX, |_, _| Ok(()))
}

/// The same, but a log with more than `most` unsealed rows keeps them, so that the seal is quick. `then` runs in its transaction.
pub fn logs_up_to<T>(
    session: &mut Session,
    captures: &[&Capture],
    most: i64,
    then: impl FnOnce(&mut Session, SealId) -> Result<T>,
) -> Result<T> {
    OpenSeal::run(session, captures, |session, seal| {
        seal.take_logs_up_to(session, most)?;
        let id = seal.finish(session)?;
        then(session, id)
    })
}

/// Works off each log's backlog, and then seals all that is visible, so that the epoch shows the
/// tables at one instant. `then` runs in that transaction.
pub fn everything<T>(
    session: &mut Session,
    captures: &[&Capture],
    budget: i64,
    then: impl FnOnce(&mut Session, SealId) -> Result<T>,
) -> Result<T> {
    backlog::shorten(session, captures, budget)?;
    logs_up_to(session, captures, i64::MAX, then)
}

impl OpenSeal {
    /// Runs `work` in a transaction that holds the records. A mirror whose statement HANA refuses for good is
    /// given up, and the caller is told to try again. But `compare` mode cannot go on without its mirror, and the
    /// fault may lie in a view's data, so there the error stands and the mirror stays.
    pub fn run<T>(
        session: &mut Session,
        captures: &[&Capture],
        work: impl FnOnce(&mut Session, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut failed = None;
        let outcome = session.transaction(|session| {
            let mut seal = Self::begin(session, captures)?;
            work(session, &mut seal)
                .inspect_err(|_| failed = seal.failed_mirror.map(|index| seal.records[index].clone()))
        });
        match (outcome, failed) {
            (Err(error), Some(record))
                if upkeep::is_refusal(&error) && (record.capture.mode.has_triggers() || !record.can_mend()) =>
            {
                upkeep::lose(session, &record, &upkeep::refusal(&error))?
            }
            (Err(error), Some(record)) if error.is_gap() => records::note_gap(session, &record, &error),
            (outcome, _) => return outcome,
        }
        Err(Error::new(Class::Retry, "A mirror was given up."))
    }

    /// Must be the first thing in its transaction, so that a busy rival cannot keep overtaking its snapshot.
    fn begin(session: &mut Session, captures: &[&Capture]) -> Result<Self> {
        session.execute(&sql!(
            "UPDATE {schema}.CAPTURES SET {revision} WHERE ID IN ({ids})",
            schema = quote(&captures[0].schema),
            revision = records::new_revision(),
            ids = records::ids(captures)
        ))?;
        let found = CaptureRecords::of(session, captures)?;
        let last = found.records.values().map(|record| record.last_seal.epoch).fold(found.newest_epoch, Epoch::max);
        let records = found.into_list();
        Ok(Self {
            id: SealId { epoch: last.next(), token: random::token() },
            taken: vec![Totals::default(); records.len()],
            failed_mirror: None,
            records,
        })
    }

    /// Takes every unsealed row. After an overflow a transaction may be logged in part, so that log gives none.
    pub fn take_all(&mut self, session: &mut Session) -> Result<()> {
        self.take_logs_up_to(session, i64::MAX)
    }

    fn take_logs_up_to(&mut self, session: &mut Session, most: i64) -> Result<()> {
        let logging = Vec::from_iter(self.records.iter().enumerate().filter(|(_, record)| record.is_fed_by_triggers()));
        let totals_of = |(index, record): &(usize, &CaptureRecord)| {
            sql!(
                "SELECT {index}, COUNT(*), {net}, COUNT(CASE WHEN CDC$OP = 5 THEN 1 END), COUNT(CASE WHEN CDC$OP = 0 THEN 1 END) \
                 FROM {log} WHERE CDC$EPOCH IS NULL HAVING COUNT(*) > 0",
                index = number(*index as i64),
                net = sql!(NET_ROWS),
                log = record.log()
            )
        };
        let mut unsealed = Vec::new();
        for records in logging.chunks(LOGS_AT_ONCE) {
            unsealed.extend(
                session.rows::<(i64, i64, i64, i64, i64)>(&join(" UNION ALL ", records.iter().map(totals_of)))?,
            );
        }
        for (index, rows, net_rows, moved_keys, markers) in unsealed.into_iter().filter(|(_, rows, ..)| *rows <= most) {
            if !self.take(session, index as usize, sql!("1 = 1"), Totals { rows, net_rows, moved_keys, markers })? {
                return Err(Error::new(
                    Class::BackOff,
                    "A seal did not see one snapshot throughout; `hana-cdc doctor` tests that.",
                ));
            }
        }
        Ok(())
    }

    /// Takes the unsealed rows of one log that meet the condition. Returns false if they are not as many
    /// as expected, and the transaction must then be rolled back.
    pub fn take(&mut self, session: &mut Session, index: usize, condition: Sql, mut totals: Totals) -> Result<bool> {
        let (record, epoch) = (&self.records[index], self.id.epoch);
        let log = record.log();
        // A statement that only names a key column leaves a marker too, and so does each entry of such a batch.
        // One without a transaction may belong to rows of a later step.
        if totals.markers > 0 && totals.moved_keys == 0 {
            let needless = sql!(
                "DELETE FROM {log} WHERE CDC$EPOCH IS NULL AND {condition} AND CDC$OP = 0 AND CDC$TX <> 0",
                log,
                condition
            );
            totals.rows -= session.execute(&needless)? as i64;
        }
        let update = sql!(
            "UPDATE {log} SET CDC$EPOCH = {epoch}, CDC$ORD = CDC$SEQ WHERE CDC$EPOCH IS NULL AND {condition}",
            log,
            epoch,
            condition
        );
        if session.execute(&update)? != totals.rows as u64 {
            return Ok(false);
        }
        // A mirror's check finds the keys that are out of order.
        if totals.moved_keys > 0
            && record.capture.logs_rows()
            && !order_moved_keys(session, &log, epoch)?
            && !record.can_mend()
        {
            records::update(session, &record.capture, records::gap(epoch, &Cause::UnmarkedMoves))?;
        }
        self.taken[index] = totals;
        if let Some((record, mirror)) = record.mirror.clone().map(|mirror| (record.clone(), mirror)) {
            let layout = Layout::of(session, &record, &mirror)?;
            let mended = self.on_mirror(index, || {
                Mend { record: &record, layout: &layout, epoch }.check_and_fold(session, mirror.is_complete)
            })?;
            self.taken[index] = mended.unwrap_or(totals);
        }
        Ok(true)
    }

    /// Logs the difference between its only capture's mirror and table. All visible rows must have been taken.
    pub fn mend(&mut self, session: &mut Session, scope: Scope<'_>) -> Result<()> {
        let (record, epoch) = (self.records[0].clone(), self.id.epoch);
        let Some(mirror) = &record.mirror else { return Ok(()) };
        let layout = Layout::of(session, &record, mirror)?;
        let mend = Mend { record: &record, layout: &layout, epoch };
        if let Some(after) = self.on_mirror(0, || mend.log_difference(session, scope))? {
            self.on_mirror(0, || mend.fold(session, after))?;
            self.taken[0] = mend.totals(session)?;
            signs::mended(session, &record, epoch, &Cause::DiffersFromMirror)?;
        }
        Ok(())
    }

    /// Runs statements about one record's mirror.
    pub fn on_mirror<T>(&mut self, index: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().inspect_err(|_| self.failed_mirror = Some(index))
    }

    /// The log rows that it has taken.
    pub fn rows(&self) -> i64 {
        self.taken.iter().map(|totals| totals.rows).sum()
    }

    /// Writes the seal to the records, in a few statements however many they are.
    pub fn finish(&self, session: &mut Session) -> Result<SealId> {
        let SealId { epoch, token } = self.id;
        let Some(schema) = self.records.first().map(|record| quote(&record.capture.schema)) else {
            return Ok(self.id);
        };
        for (records, taken) in self.records.chunks(RECORDS_AT_ONCE).zip(self.taken.chunks(RECORDS_AT_ONCE)) {
            let by_capture = |value: &dyn Fn(&CaptureRecord, &Totals) -> i64| {
                let cases = records
                    .iter()
                    .zip(taken)
                    .map(|(record, totals)| (record.capture.id.as_str(), value(record, totals)));
                sql::number_by("ID", cases)
            };
            session.execute(&sql!(
                "UPDATE {schema}.CAPTURES SET SEAL_EPOCH = {epoch}, SEAL_TOKEN = {token}, LAST_EPOCH = {last_change}, \
                 SEALED_ROWS = SEALED_ROWS + {rows}, TABLE_ROWS = TABLE_ROWS + {net_rows} WHERE ID IN ({ids})",
                schema,
                epoch,
                token,
                last_change =
                    by_capture(&|record, totals| if totals.rows > 0 { epoch.0 } else { record.last_change.0 }),
                rows = by_capture(&|_, totals| totals.rows),
                net_rows = by_capture(&|_, totals| totals.net_rows),
                ids = records::ids(&Vec::from_iter(records.iter().map(|record| &record.capture)))
            ))?;
        }
        let seal = sql!(
            "INSERT INTO {schema}.SEALS (EPOCH, TOKEN, SEALED_AT) VALUES ({epoch}, {token}, CURRENT_UTCTIMESTAMP)",
            schema,
            epoch,
            token
        );
        session.execute(&seal).map(|_| self.id)
    }
}

/// `SET id = id + 1` may log a key's arrival before its departure, so each arrival is sorted behind
/// the last key change of its statement. Markers part the statements, whether HANA writes them before
/// or after the rows. Returns false if a transaction moved several keys without a marker.
fn order_moved_keys(session: &mut Session, log: &Name, epoch: Epoch) -> Result<bool> {
    session.execute(&sql!(
        "MERGE INTO {log} L USING (SELECT CDC$SEQ, MAX(CDC$SEQ) OVER (PARTITION BY CDC$TX, MARKERS) AS LAST_SEQ FROM (\
         SELECT CDC$SEQ, CDC$TX, CDC$OP, SUM(CASE WHEN CDC$OP = 0 THEN 1 ELSE 0 END) OVER (PARTITION BY CDC$TX ORDER BY CDC$SEQ) AS MARKERS \
         FROM {log} WHERE CDC$EPOCH = {epoch} AND CDC$OP IN (0, 5)) X WHERE CDC$OP = 5) M \
         ON L.CDC$EPOCH = {epoch} AND L.CDC$OP = 5 AND L.CDC$SEQ = M.CDC$SEQ WHEN MATCHED THEN UPDATE SET CDC$ORD = M.LAST_SEQ",
        log,
        epoch
    ))?;
    let unmarked = sql!(
        "SELECT CDC$TX FROM {log} WHERE CDC$EPOCH = {epoch} AND CDC$OP IN (0, 5) GROUP BY CDC$TX HAVING MIN(CDC$OP) = 5 AND COUNT(*) > 1 LIMIT 1",
        log,
        epoch
    );
    // A marker that comes before its transaction's first write has no transaction id yet.
    let early = sql!("SELECT 1 FROM {log} WHERE CDC$OP = 0 AND CDC$TX = 0 LIMIT 1", log);
    Ok(!session.exists(&unmarked)? || session.exists(&early)?)
}
