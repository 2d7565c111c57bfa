//! Clocks and monitoring views, which `timestamp` mode rests on.

use std::time::Duration;

use super::{
    Check, Verdict,
    lab::{Lab, run},
    scratch,
};
use crate::{
    db::server,
    model::{Millis, Result, Ticks},
    modes::timestamp,
};

/// Above the clock's three digits.
const TICK: Duration = Duration::from_millis(20);

const MOST_SECONDS_APART: i64 = 60;

pub const CHECKS: &[Check] = &[
    Check("clock", "CURRENT_UTCTIMESTAMP is the statement's time, not its transaction's", clock),
    Check("open-writers", "M_TRANSACTIONS shows a writer from its first write to its commit", open_writers),
];

/// Only `timestamp` mode is unsafe without it.
fn for_polling(lab: &Lab<'_>, detail: &str) -> Verdict {
    let rests_on_it = lab.admin.config.polling.as_ref().is_some_and(|polling| polling.max_delay.is_none());
    let detail = format!("{detail} 'capture.mode' = 'timestamp' is only safe with 'capture.max-delay'.");
    if rests_on_it { Verdict::fail(detail) } else { Verdict::note(detail) }
}

fn clock(lab: &mut Lab<'_>) -> Result<Verdict> {
    let stop = lab.admin.connector.stop();
    let moves = lab.app.transaction(|app| {
        let first = server::now(app)?;
        stop.sleep(TICK)?;
        Ok(server::now(app)? > first)
    })?;
    let ours = Ticks::from(Millis(jiff::Timestamp::now().as_millisecond()));
    let apart = (server::now(&mut lab.app)? - ours).0.abs() / Ticks::SECOND.0;
    Ok(match (moves, apart) {
        (false, _) => for_polling(lab, "It stands still in a transaction."),
        (true, ..MOST_SECONDS_APART) => Verdict::ok(""),
        (true, _) => Verdict::note(format!(
            "HANA's clock and this machine's are {apart} s apart. Lag metrics and a start at a time go by HANA's."
        )),
    })
}

fn open_writers(lab: &mut Lab<'_>) -> Result<Verdict> {
    if !server::sees_everything(&mut lab.ours, &lab.site.schema.user)? {
        return Ok(for_polling(lab, "The user has no CATALOG READ, so other users' transactions are hidden."));
    }
    let table = lab.table(scratch::CREATE)?.name;
    let Lab { ours, app, .. } = lab;
    let mut shown =
        |id| timestamp::open_writers(ours).map(|writers| writers.into_iter().find(|writer| writer.id == Some(id)));
    let (id, open) = app.transaction(|app| {
        run(app, &table, &[scratch::INSERT])?;
        let id = app.value(&scratch::transaction())?;
        Ok((id, shown(id)?))
    })?;
    let lingers = shown(id)?.is_some();
    let Some((now, Some(began))) = open.filter(|_| !lingers).map(|open| (open.now, open.began)) else {
        return Ok(for_polling(lab, "It does not."));
    };
    let [ahead] = server::utc_offsets(ours, [now])?;
    let is_near = |time: Ticks| (now - time).max(time - now) < Ticks::SECOND.times(600);
    Ok(match (is_near(began), is_near(began - ahead)) {
        (true, true) => Verdict::ok("The server's local time is UTC."),
        (true, false) => Verdict::ok("START_TIME is in UTC."),
        (false, true) => Verdict::ok("START_TIME is in the server's local time."),
        (false, false) => for_polling(lab, "START_TIME is neither in UTC nor in the server's local time."),
    })
}
