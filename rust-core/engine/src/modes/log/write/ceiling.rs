//! The ceiling: the last sequence number that a generation's triggers may log. It keeps all logs of a capture
//! together within its limit, also with nobody to look after them.
//!
//! Each number stands for room in the log. That room is taken by a stored row, or by a row that is not committed yet, or
//! it is *freed*: its row was purged, or there never was one, as after a rollback. The ceiling leaves the limit, less what
//! the other logs hold, on top of what is freed. A purge frees what it deletes. Numbers without a row are freed only once
//! the transactions that may have drawn them have ended, so we note the last number and the newest open writer, and wait.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    config::LogLimit,
    db::{
        Session, Sql,
        catalog::{self, Size},
        sql,
        sql::list,
    },
    model::{Name, Result},
    modes::log::{
        capture::{Capture, LOGS_AT_ONCE},
        life::state::{Role, Triggers},
        objects::{
            ddl::{self, Writer},
            statements,
        },
        stored::records::{LogCounts, Record},
    },
};

const DEFAULT_BYTES: i64 = 4 << 30;
/// A limit by size is never so low that an ordinary batch job overflows it.
const FEWEST_ROWS: i64 = 20_000_000;
/// Half of what one table of HANA's can hold.
const MOST_ROWS: i64 = 1_000_000_000;
/// A smaller log says little about the size of its rows.
const FEWEST_MEASURED_ROWS: i64 = 100_000;
/// A ceiling is moved only by more than this part of the limit, so that an idle capture costs no write.
const SLACK: i64 = 64;
/// A user who cannot see the open writers takes them to have ended after this.
const LONGEST_UNSEEN_WRITER: Duration = Duration::from_secs(600);

/// The most rows that a log may hold, if its rows are as large as these.
pub fn most_rows(limit: LogLimit, like: Size) -> i64 {
    let by_size = || match like.bytes.checked_div(like.rows).filter(|row_bytes| *row_bytes > 0) {
        Some(row_bytes) => (limit.bytes.unwrap_or(DEFAULT_BYTES) / row_bytes).clamp(FEWEST_ROWS, MOST_ROWS),
        None => FEWEST_ROWS,
    };
    limit.rows.unwrap_or_else(by_size)
}

pub fn limit_update(capture: &Capture, limit: LogLimit, most_rows: i64) -> Sql {
    let template = "MAX_LOG_ROWS = {rows}, MAX_LOG_BYTES = {bytes}, LIMIT_ROWS = {most_rows}";
    capture.update(sql!(template, rows = limit.rows, bytes = limit.bytes, most_rows))
}

/// How full a capture's logs are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fill {
    /// Without the unsealed rows of a log that is sealed no more, which go before anything is added.
    pub rows: i64,
    pub most_rows: i64,
}

impl Fill {
    /// The tables whose sizes [`Fill::of`] needs.
    pub fn tables(record: &Record) -> impl Iterator<Item = Name> {
        record.all_generations().into_iter().map(|(generation, _)| generation.log()).chain([record.table.clone()])
    }

    /// A limit in bytes goes by the log's own rows once it has enough. But no slot may give way because an estimate has
    /// moved, so the limit falls only while the logs are far below it.
    pub fn of(record: &Record, sizes: &BTreeMap<Name, Size>) -> Self {
        let size = |name: &Name| sizes.get(name).copied().unwrap_or_default();
        let rows = record.all_generations().into_iter().map(|(generation, role)| match role {
            Role::Discarded => 0,
            Role::Current if !record.is_fed_by_triggers() => record.counts(&generation).sealed_rows,
            _ => size(&generation.log()).rows,
        });
        let (rows, log) = (rows.sum::<i64>(), Some(size(&record.log())).filter(|log| log.rows >= FEWEST_MEASURED_ROWS));
        let measured = log.map(|log| most_rows(record.log_limit, log));
        let most_rows = match (record.log_limit.rows, record.most_rows) {
            (Some(named), _) => named,
            (_, Some(known)) => measured.filter(|measured| *measured > known || rows <= measured / 4).unwrap_or(known),
            (_, None) => {
                measured.unwrap_or(most_rows(record.log_limit, size(&record.table))).max(4 * rows).min(MOST_ROWS)
            }
        };
        Self { rows, most_rows }
    }

    pub fn read(session: &mut Session, record: &Record) -> Result<Self> {
        Ok(Self::of(record, &catalog::sizes(session, &Vec::from_iter(Self::tables(record)))?))
    }

    /// While two logs are written, the new one has what room the others leave, but never none.
    pub fn for_successor(self) -> i64 {
        (self.most_rows - self.rows).max(self.most_rows / 4)
    }

    /// From here on, mends wait, and retention and then the slowest slots give way.
    pub fn is_crowded(self) -> bool {
        self.rows > self.most_rows / 2
    }
}

/// Moves each ceiling to where it leaves its capture's free room, and gives the fills by the captures' ids.
pub fn adjust(session: &mut Session, user: &str, records: &[Record]) -> Result<BTreeMap<String, Fill>> {
    let bounded = Vec::from_iter(records.iter().filter(|record| {
        let has_ceiling = record.counts(&record.current()).rows_per_number.is_some();
        record.is_fed_by_triggers() && record.state.triggers() == Triggers::On && has_ceiling
    }));
    // Drawn before the logs are measured, so that a row in between takes room twice rather than never.
    let mut numbers = Vec::new();
    for records in bounded.chunks(LOGS_AT_ONCE) {
        let next = records.iter().map(|record| sql!("{sequence}.NEXTVAL", sequence = record.current().sequence()));
        numbers.extend(session.one::<Vec<i64>>(&sql!("SELECT {next} FROM DUMMY", next = list(next)))?);
    }
    let sizes = catalog::sizes(session, &Vec::from_iter(records.iter().flat_map(Fill::tables)))?;
    let fills = BTreeMap::from_iter(records.iter().map(|record| (record.capture.id.clone(), Fill::of(record, &sizes))));
    for (record, number) in bounded.into_iter().zip(numbers) {
        let (generation, fill) = (record.current(), fills[&record.capture.id]);
        let (counts, stored) = (record.counts(&generation), sizes.get(&generation.log()).map_or(0, |size| size.rows));
        let (per_number, slack) = (counts.rows_per_number.unwrap_or(1), fill.most_rows / SLACK);
        // Mended rows have no number, so a purge of them frees too much.
        let most_freed = number * per_number - stored;
        let mut freed = counts.freed_rows.min(most_freed);
        if counts.freed_rows > most_freed + slack {
            session.execute(&generation.update(sql!("FREED_ROWS = {freed}", freed)))?;
        } else if most_freed - freed > slack {
            let writers = ddl::writers(session, user, std::slice::from_ref(&record.table))?;
            freed = free_unused(session, record, number, writers.as_deref())?.max(freed);
        }
        let wanted = (freed + fill.most_rows - (fill.rows - stored)) / per_number;
        // A limit that was lowered lowers the ceiling only once a purge has made the log fit.
        let is_off = |ceiling: i64| wanted > ceiling + slack || wanted < ceiling - slack && fill.rows <= fill.most_rows;
        if counts.ceiling.is_none_or(is_off) {
            session.execute(&statements::set_ceiling(&generation, wanted))?;
        }
    }
    Ok(fills)
}

/// The last number whose writers have all ended, if that is known of any.
fn settled_number(counts: &LogCounts, number: i64, writers: Option<&[Writer]>) -> Option<i64> {
    match writers {
        Some(writers) if writers.iter().all(|writer| writer.write_id == 0) => Some(number),
        Some(writers) => {
            let is_later = |writer: &Writer| {
                writer.write_id == 0 || counts.noted_writer.is_some_and(|noted| writer.write_id > noted)
            };
            counts.noted_number.filter(|_| writers.iter().all(is_later))
        }
        None => counts.noted_number.filter(|_| counts.noted_seconds_ago > Some(LONGEST_UNSEEN_WRITER.as_secs() as i64)),
    }
}

/// Frees the settled numbers that have no row, and notes this one for the next time. Gives what is freed in all.
fn free_unused(session: &mut Session, record: &Record, number: i64, writers: Option<&[Writer]>) -> Result<i64> {
    let generation = record.current();
    let (counts, mut freed) = (record.counts(&generation), i64::MIN);
    let settled = settled_number(&counts, number, writers);
    if let Some(settled) = settled {
        let rows: i64 = session.value(&sql!(
            "SELECT COUNT(*) FROM {log} WHERE CDC$SEQ <= {settled}",
            log = generation.log(),
            settled
        ))?;
        freed = settled * counts.rows_per_number.unwrap_or(1) - rows;
    }
    if settled.is_some() || counts.noted_number.is_none() {
        session.execute(&generation.update(sql!(
            "FREED_ROWS = GREATEST(COALESCE(FREED_ROWS, 0), CAST({freed} AS BIGINT)), NOTED_NUMBER = {number}, NOTED_WRITER = {writer}, NOTED_AT = CURRENT_UTCTIMESTAMP",
            freed,
            number,
            writer = writers.map(|writers| writers.iter().map(|writer| writer.write_id).max().unwrap_or(0))
        )))?;
    }
    Ok(freed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_the_size_of_a_row() {
        let of = |rows, bytes, table: (i64, i64)| {
            most_rows(LogLimit { rows, bytes }, Size { rows: table.0, bytes: table.1 })
        };
        assert_eq!(of(None, None, (1000, 64_000)), 1 << 26);
        assert_eq!(of(None, Some(8 << 30), (1000, 64_000)), 1 << 27);
        assert_eq!([of(None, None, (0, 0)), of(None, None, (1, 1 << 20))], [FEWEST_ROWS; 2]);
        assert_eq!(of(None, None, (1000, 1000)), MOST_ROWS);
        assert_eq!(of(Some(50), Some(1 << 40), (1, 1)), 50);
    }

    #[test]
    fn numbers_are_settled_once_the_writers_that_were_open_have_ended() {
        let noted = LogCounts {
            noted_number: Some(5),
            noted_writer: Some(70),
            noted_seconds_ago: Some(9),
            ..Default::default()
        };
        let writer = |write_id| Writer {
            schema: "S".into(),
            table: "T".into(),
            transaction: 1,
            since: Default::default(),
            write_id,
        };
        let settled = |ids: &[i64]| settled_number(&noted, 8, Some(&Vec::from_iter(ids.iter().copied().map(writer))));
        assert_eq!(
            [settled(&[]), settled(&[0]), settled(&[71, 0]), settled(&[71, 70])],
            [Some(8), Some(8), Some(5), None]
        );
        let long_ago = LogCounts { noted_seconds_ago: Some(601), ..noted };
        assert_eq!([settled_number(&noted, 8, None), settled_number(&long_ago, 8, None)], [None, Some(5)]);
    }
}
