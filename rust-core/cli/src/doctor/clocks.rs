//! Clocks and monitoring views, which `timestamp` mode and cancelling rest on.

use std::time::Duration;

use hana_engine::{
    Class, Result,
    config::Mode,
    sql::{self, scratch},
};
use hana_wire::calendar::TICKS_PER_SECOND;

use super::{
    Check, Verdict,
    lab::{Lab, run},
};

/// Above the clock's three digits.
const TICK: Duration = Duration::from_millis(20);

pub const CHECKS: &[Check] = &[
    Check("clock", "CURRENT_UTCTIMESTAMP is the statement's time, not its transaction's", clock),
    Check("open-writers", "M_TRANSACTIONS shows a writer from its first write to its commit", open_writers),
    Check("cancel", "A user can find and cancel its own session", cancel),
];

/// Only `timestamp` mode is unsafe without it.
fn for_polling(lab: &Lab<'_>, detail: &str) -> Verdict {
    let config = &lab.context.config;
    let rests_on_it =
        config.mode == Mode::Timestamp && config.polling.as_ref().is_some_and(|polling| polling.max_delay.is_none());
    let detail = format!("{detail} 'capture.mode' = 'timestamp' is only safe with 'capture.max-delay'.");
    if rests_on_it { Verdict::fail(detail) } else { Verdict::note(detail) }
}

fn clock(lab: &mut Lab<'_>) -> Result<Verdict> {
    let stop = lab.context.connector.stop();
    let moves = lab.app.transaction(|app| {
        let first = app.row(&sql::poll::clock())?.int(0);
        stop.sleep(TICK)?;
        Ok(app.row(&sql::poll::clock())?.int(0) > first)
    })?;
    Ok(if moves { Verdict::ok("") } else { for_polling(lab, "It stands still in a transaction.") })
}

fn open_writers(lab: &mut Lab<'_>) -> Result<Verdict> {
    if lab.ours.row(&sql::catalog::sees_everything(&lab.schema.user))?.int(0) == 0 {
        return Ok(for_polling(lab, "The user has no CATALOG READ, so other users' transactions are hidden."));
    }
    let table = lab.table(scratch::CREATE)?.name;
    let mut other = lab.writer_on(&table)?;
    let Lab { ours, app, .. } = lab;
    let is_ours = |id| move |row: &&hana_engine::session::Row| row.number(1) == Some(id);
    let (id, open) = other.as_mut().unwrap_or(app).transaction(|app| {
        run(app, &table, &[scratch::INSERT])?;
        let id = app.row(&scratch::transaction())?.int(0);
        Ok((id, ours.rows(&sql::poll::clock_and_writers())?.iter().find(is_ours(id)).cloned()))
    })?;
    let lingers = ours.rows(&sql::poll::clock_and_writers())?.iter().any(|row| is_ours(id)(&row));
    let Some(open) = open.filter(|_| !lingers) else {
        return Ok(for_polling(lab, "It does not."));
    };
    let (now, began) = (open.int(0), open.int(2));
    let second = now - now.rem_euclid(TICKS_PER_SECOND);
    let ahead = ours.row(&sql::poll::local_times(&[second]))?.int(0) - second;
    let is_near = |time: i64| (now - time).abs() < 600 * TICKS_PER_SECOND;
    Ok(match (is_near(began), is_near(began - ahead)) {
        (true, true) => Verdict::ok("The server's local time is UTC."),
        (true, false) => Verdict::ok("START_TIME is in UTC."),
        (false, true) => Verdict::ok("START_TIME is in the server's local time."),
        (false, false) => for_polling(lab, "START_TIME is neither in UTC nor in the server's local time."),
    })
}

fn cancel(lab: &mut Lab<'_>) -> Result<Verdict> {
    const OTHERWISE: &str = "A statement of a cancelled job may run to its end in HANA.";
    let mut victim = lab.context.session();
    let id = victim.row(&scratch::connection())?.int(0);
    let application = &lab.context.config.connect.settings.application;
    if lab.ours.rows(&sql::session::is_ours(id, application))?.is_empty() {
        return Ok(Verdict::note(format!("M_SESSION_CONTEXT does not show it. {OTHERWISE}")));
    }
    match lab.ours.execute(&sql::session::cancel(id)) {
        Err(error) if error.class == Class::Stop => Ok(Verdict::note(format!("{OTHERWISE} {error}"))),
        cancelled => cancelled.map(|_| Verdict::ok("")),
    }
}
