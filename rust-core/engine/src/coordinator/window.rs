//! The clock of `capture.mode=timestamp`: up to which stamp every row is committed.
//!
//! A write transaction that one poll shows and the last did not has written nothing before that last
//! poll. So the window is held by transaction ids and our own readings of HANA's UTC clock. Only for
//! those open at the very first poll does it rest on their start time, read in the earlier of its
//! two possible zones. The margin covers a stamp that is taken a little before its write.

use std::{collections::BTreeMap, time::Instant};

use hana_wire::calendar::{TICKS_PER_DAY, TICKS_PER_SECOND};

use super::Shared;
use crate::{
    Result,
    capture::ticks,
    catalog::Table,
    config::{Polling, Startup},
    refuse,
    session::Session,
    sql,
    state::Hint,
};

/// No zone sets its clocks back by more than this.
const LONGEST_REPEAT: i64 = 3 * 3600 * TICKS_PER_SECOND;

pub struct Window {
    options: Polling,
    local: bool,
    /// No open transaction wrote before this UTC tick.
    pub settled: i64,
    last_poll: Option<i64>,
    /// For each open write transaction, a tick before its first write.
    writers: BTreeMap<i64, i64>,
}

impl Window {
    pub fn open(session: &mut Session, options: &Polling, settled: Option<i64>) -> Result<Self> {
        check_sight(session, options)?;
        let now = session.row(&sql::poll::clock())?.int(0);
        let seasons = [0, 1, 2].map(|third| now - third * 120 * TICKS_PER_DAY);
        let is_utc = offsets(session, seasons)? == [0; 3];
        if options.local.is_none() && !is_utc {
            refuse!(
                "HANA's local time is not UTC, so column {} could hold either. Set 'capture.timestamp-zone' to 'utc' (CURRENT_UTCTIMESTAMP, ABAP timestamps) or 'server' (CURRENT_TIMESTAMP).",
                options.column
            );
        }
        let local = options.local == Some(true);
        Ok(Self {
            options: options.clone(),
            local,
            settled: settled.unwrap_or(now),
            last_poll: settled,
            writers: BTreeMap::new(),
        })
    }

    /// The stamp from which a new table is polled. With no snapshot and nothing stored in HANA, only
    /// the source's own age lets a restart without a checkpoint find the same one.
    pub fn start(&mut self, session: &mut Session, startup: Startup, created_at: Option<i64>) -> Result<i64> {
        let (settled, _) = self.poll(session)?;
        match (startup, created_at) {
            (Startup::Latest, Some(millis)) => {
                Ok(settled.min(self.on_column_clock(session, millis * 10_000 - ticks(self.options.margin), 0)?.0))
            }
            (Startup::Timestamp(millis), _) => Ok(self.on_column_clock(session, millis * 10_000, 0)?.0),
            _ => Ok(settled),
        }
    }

    pub fn follow(mut self, shared: &Shared, session: &mut Session) -> Result<()> {
        let mut checked = Instant::now();
        loop {
            if checked.elapsed() > shared.config.heartbeat_interval {
                session.retry(|session| check_sight(session, &self.options))?;
                checked = Instant::now();
            }
            let (settled, now) = session.retry(|session| self.poll(session))?;
            shared.update(|board| {
                board.state.settled = Some(self.settled);
                board.polled_at = Some(Instant::now());
                board.announce(Hint::Window { settled, now });
            });
            shared.connector.stop().sleep(shared.config.poll_interval)?;
        }
    }

    /// The settled stamp and the present one, on the column's clock.
    fn poll(&mut self, session: &mut Session) -> Result<(i64, i64)> {
        let now = if let Some(delay) = self.options.max_delay {
            let now = session.row(&sql::poll::clock())?.int(0);
            self.settled = now - ticks(delay);
            now
        } else {
            let rows = session.rows(&sql::poll::clock_and_writers())?;
            let now = rows.first().map_or(self.settled, |row| row.int(0));
            let ahead = match self.last_poll {
                None => offsets(session, [now, now - TICKS_PER_DAY])?.into_iter().fold(0, i64::max),
                Some(_) => 0,
            };
            let bound = |id, began: i64| self.writers.get(&id).copied().or(self.last_poll).unwrap_or(began - ahead);
            self.writers = rows
                .iter()
                .filter_map(|row| row.number(1).map(|id| (id, bound(id, row.number(2).unwrap_or(now)))))
                .collect();
            self.settled = self.writers.values().copied().fold(now, i64::min);
            now
        };
        self.last_poll = Some(now);
        self.on_column_clock(session, self.settled - ticks(self.options.margin), now)
    }

    /// Stamps may be cut to seconds, so the settled one is as well.
    fn on_column_clock(&self, session: &mut Session, settled: i64, now: i64) -> Result<(i64, i64)> {
        let [then, soon, present] =
            if self.local { offsets(session, [settled, settled + LONGEST_REPEAT, now])? } else { [0; 3] };
        // Ahead of an hour that will repeat, the window already keeps to the later, lower offset.
        let settled = settled + then.min(soon);
        Ok((settled - settled.rem_euclid(TICKS_PER_SECOND), now + present))
    }
}

/// A number in another form, such as milliseconds since 1970, would never fall into a window.
pub fn check_packing(session: &mut Session, table: &Table, options: &Polling) -> Result<()> {
    let column = &table.columns[table.find(&options.column)?];
    if column.hana_type.is_temporal() {
        return Ok(());
    }
    let stamps = session.row(&sql::poll::packing(table, column))?;
    if stamps.int(0) > 0 && stamps.int(1) == 0 {
        refuse!(
            "Option 'capture.timestamp-column': no number in column {} of {} is a time as YYYYMMDDhhmmss. Choose a TIMESTAMP, a SECONDDATE or a packed timestamp.",
            column.name,
            table.name
        );
    }
    Ok(())
}

fn check_sight(session: &mut Session, options: &Polling) -> Result<()> {
    let user = session.row(&sql::catalog::user())?.text(0);
    if options.max_delay.is_none() && session.row(&sql::catalog::sees_everything(&user))?.int(0) == 0 {
        refuse!(
            "{user} cannot see other users' open transactions, so rows that commit late would be lost. Ask the DBA to run: {}; \
                 or set 'capture.max-delay' to a time that no transaction outlasts.",
            sql::install::grant_catalog_read(&user).printable()
        );
    }
    Ok(())
}

/// How far the server's local time is ahead of UTC at each tick.
fn offsets<const N: usize>(session: &mut Session, utc: [i64; N]) -> Result<[i64; N]> {
    let utc = utc.map(|ticks| ticks - ticks.rem_euclid(TICKS_PER_SECOND));
    let local = session.row(&sql::poll::local_times(&utc))?;
    Ok(std::array::from_fn(|at| local.int(at) - utc[at]))
}
