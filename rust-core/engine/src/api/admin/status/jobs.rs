//! Where each job stands with each of its tables, going by its last heartbeat and what was observed of the captures.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Advice, Facts, Status,
    lag::{Lag, Lags},
};
use crate::{
    db::Session,
    model::{Cause, Epoch, Gap, Millis, Name, Progress, Result, names::shell_word},
    modes::log::{
        Capture,
        life::{observed::Observed, state::Triggers},
        stored::slot::{Link, SlotRecord},
    },
};

/// A change that is at most this much older than a heartbeat was still on its usual way then.
const USUAL_DELAY_SECONDS: u64 = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobStatus {
    pub id: String,
    pub name: Option<String>,
    /// `running`, `stopped`, `expired`, or `replaced` by a job that has repaired its gap.
    pub state: &'static str,
    /// Since its oldest heartbeat.
    pub silent_seconds: u64,
    /// It has emitted every change that is known now.
    pub is_caught_up: bool,
    /// It had at its last heartbeat, but for the few seconds that a change takes.
    pub was_caught_up: bool,
    pub tables: Vec<JobTable>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobTable {
    /// Both are `None` if the capture was removed.
    pub schema: Option<String>,
    pub table: Option<String>,
    pub capture: String,
    pub slot: String,
    pub phase: &'static str,
    pub percent: Option<u8>,
    /// What it has yet to emit, or nothing if it kept up until its last heartbeat. `None` if the log does not tell.
    pub lag: Option<Lag>,
    /// All that it had not emitted by its last heartbeat.
    #[serde(skip)]
    unconfirmed: Option<Lag>,
    /// What a restart would emit.
    pub since_checkpoint: Option<Lag>,
    /// `None` if the job does not audit it.
    pub audit: Option<AuditShown>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditShown {
    /// How long ago the job's records were last proved equal to the table.
    pub proved_seconds_ago: Option<u64>,
    /// Of the pass that is under way.
    pub percent: Option<u8>,
    /// How long a pass should take.
    pub pass_seconds: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SlotStatus {
    pub id: String,
    pub name: Option<String>,
    pub job: String,
    pub state: &'static str,
    pub epoch: Epoch,
    pub silent_seconds: u64,
    /// Since the last checkpoint.
    pub lag: Lag,
    pub captures: Vec<String>,
}

/// One slot's hold on one capture.
pub struct Follow<'a> {
    pub slot: &'a SlotRecord,
    pub capture: &'a str,
    /// `None` while it waits for a new snapshot.
    pub link: Option<&'a Link>,
    pub seen: Option<&'a Observed>,
    pub table: Option<&'a Name>,
    /// Why its job cannot go on.
    pub gap: Option<String>,
    /// A job of the same name has started afresh since that gap.
    pub is_replaced: bool,
}

impl Follow<'_> {
    /// Whether it has a gap that nobody has repaired or given up.
    pub fn is_stuck(&self) -> bool {
        self.gap.is_some() && !self.is_replaced && !self.slot.expired
    }
}

pub(super) fn follows<'a>(facts: &'a Facts<'_>) -> Vec<Follow<'a>> {
    let by_id = BTreeMap::from_iter(facts.captures.iter().map(|seen| (seen.capture().id.as_str(), seen)));
    let mut follows: Vec<Follow<'a>> = Vec::new();
    for slot in &facts.slots {
        let voided = slot.voided.iter().filter(|_| !slot.in_use()).map(|capture| (capture, None));
        for (capture, link) in slot.links.iter().map(|link| (&link.capture, Some(link))).chain(voided) {
            let seen = by_id.get(capture.as_str()).copied();
            let of_same_table = || facts.captures.iter().find(|other| Capture::may_follow(capture, other.name()));
            let table = seen.or_else(of_same_table).map(Observed::name);
            // A slot keeps the link that an earlier new snapshot has left behind.
            let is_answered = |other: &Follow<'_>| other.slot.id == slot.id && other.table == table;
            if link.is_none() && (table.is_none() && !slot.links.is_empty() || follows.iter().any(is_answered))
                || table.is_none() && facts.admin.names_tables()
            {
                continue;
            }
            let gap = gap(slot, link, seen);
            follows.push(Follow { slot, capture, link, seen, table, gap, is_replaced: false });
        }
    }
    for index in 0..follows.len() {
        let old = &follows[index];
        follows[index].is_replaced = old.gap.is_some() && follows.iter().any(|new| replaces(new, old));
    }
    follows
}

fn gap(slot: &SlotRecord, link: Option<&Link>, seen: Option<&Observed>) -> Option<String> {
    let Some(link) = link else { return Some("a new snapshot was asked for".to_owned()) };
    // A running job may have passed the horizon since its last heartbeat.
    let position = if slot.in_use() { Epoch::END } else { link.emitted.epoch };
    let own = || {
        let cause = slot.failure.as_deref().and_then(|failure| Gap::cause_in(failure, seen?.name()));
        cause.unwrap_or("the job's own error has the cause").to_owned()
    };
    let cause = seen.map_or(Some(Cause::Removed), |seen| seen.gap_for(link.start, position));
    cause.map(|cause| cause.to_string()).or_else(|| (link.emitted.progress == Progress::Gap).then(own))
}

/// A job that is started without state gets a new slot and id, so only a name ties it to the one before.
fn replaces(new: &Follow<'_>, old: &Follow<'_>) -> bool {
    let has_same_name = match (&new.slot.name, &old.slot.name) {
        (Some(new), Some(old)) => new == old,
        _ => old.slot.job_name.is_some() && new.slot.job_name == old.slot.job_name,
    };
    let is_later =
        new.slot.job_key() != old.slot.job_key() && new.slot.silence <= old.slot.silence && !old.slot.in_use();
    has_same_name && is_later && new.gap.is_none() && new.table == old.table
}

pub(super) fn add(
    status: &mut Status,
    session: &mut Session,
    facts: &Facts<'_>,
    follows: &[Follow<'_>],
    lags: &mut Lags,
) -> Result<()> {
    let mut jobs: BTreeMap<&str, Vec<&Follow<'_>>> = BTreeMap::new();
    for follow in follows {
        jobs.entry(follow.slot.job_key()).or_default().push(follow);
    }
    for (id, mut follows) in jobs {
        follows.sort_by_key(|follow| follow.table);
        let tables = follows.iter().map(|follow| job_table(session, follow, lags)).collect::<Result<Vec<_>>>()?;
        let job = job(id, &follows, tables);
        advise(status, facts, &job, &follows);
        status.jobs.push(job);
    }
    status.jobs.sort_by_key(|job| (job.name.clone(), job.silent_seconds));
    for slot in &facts.slots {
        let own = follows.iter().filter(|follow| follow.slot.id == slot.id);
        let kept = Vec::from_iter(own.filter_map(|follow| Some((follow.seen?, follow.link?.epoch))));
        if kept.is_empty() && facts.admin.names_tables() {
            continue;
        }
        status.slots.push(SlotStatus {
            id: slot.id.clone(),
            name: slot.name.clone(),
            job: slot.job.clone(),
            state: match (slot.in_use(), slot.expired) {
                (_, true) => "expired",
                (true, _) => "in use",
                _ => "idle",
            },
            epoch: kept.iter().map(|(_, epoch)| *epoch).min().unwrap_or_default(),
            silent_seconds: slot.silence.as_secs(),
            lag: kept.iter().try_fold(Lag::default(), |sum, (seen, epoch)| {
                lags.after(session, seen, *epoch).map(|lag| sum.and(lag))
            })?,
            captures: kept.iter().map(|(seen, _)| seen.capture().id.clone()).collect(),
        });
    }
    Ok(())
}

fn job_table(session: &mut Session, follow: &Follow<'_>, lags: &mut Lags) -> Result<JobTable> {
    let mut table = JobTable {
        schema: follow.table.map(|name| name.schema.clone()),
        table: follow.table.map(|name| name.table.clone()),
        capture: follow.capture.to_owned(),
        slot: follow.slot.id.clone(),
        phase: "gap",
        percent: None,
        lag: None,
        unconfirmed: None,
        since_checkpoint: None,
        audit: None,
    };
    let (Some(seen), Some(link), None) = (follow.seen, follow.link, &follow.gap) else { return Ok(table) };
    let (progress, state) = (link.emitted.progress, seen.state());
    // Until a mend is done, the log lacks changes that the job owes its sink.
    let audit = link.emitted.audit;
    let owes_proof =
        state.is_unlogged() || state.lapse().is_some_and(|lapse| lapse.is_owed(link.start, audit.answered));
    let (is_whole, seconds) = (!state.is_mending() && !owes_proof, |millis: i64| millis.max(0) as u64 / 1000);
    table.audit = audit.is_on.then(|| AuditShown {
        proved_seconds_ago: audit.proved_at().map(|at| seconds(Millis::now().0 - at.0)),
        percent: audit.percent,
        pass_seconds: audit.pass_millis.map(seconds),
    });
    table.phase = match progress {
        _ if state.triggers() == Triggers::Suspended => "suspended",
        Progress::Snapshot(_) => "snapshot",
        Progress::Backfill(_) => "backfill",
        Progress::Reload(_) => "reload",
        _ if !follow.slot.in_use() => "stopped",
        Progress::Starting => "starting",
        _ if owes_proof => "auditing",
        _ if !is_whole || !seen.capture().mode.has_triggers() => "comparing",
        _ => "streaming",
    };
    table.percent = progress.percent().filter(|_| state.triggers() != Triggers::Suspended);
    table.unconfirmed = (is_whole && progress == Progress::Streaming)
        .then(|| lags.after(session, seen, link.emitted.epoch))
        .transpose()?;
    // Only the next heartbeat can tell of what was committed since the last. One of this very second has told.
    let silence = follow.slot.silence.as_secs();
    let kept_up = |lag: &Lag| follow.slot.in_use() && silence > 0 && lag.seconds <= silence + USUAL_DELAY_SECONDS;
    table.lag = table.unconfirmed.map(|lag| if kept_up(&lag) { Lag::default() } else { lag });
    let is_in_snapshot = matches!(progress, Progress::Snapshot(_));
    table.since_checkpoint = (!is_in_snapshot).then(|| lags.after(session, seen, link.epoch)).transpose()?;
    Ok(table)
}

fn job(id: &str, follows: &[&Follow<'_>], tables: Vec<JobTable>) -> JobStatus {
    let slots = || follows.iter().map(|follow| follow.slot);
    let silent_seconds = slots().map(|slot| slot.silence.as_secs()).max().unwrap_or(0);
    let all_lags = |test: &dyn Fn(Lag) -> bool| tables.iter().all(|table| table.unconfirmed.is_some_and(test));
    let is_replaced =
        follows.iter().any(|follow| follow.is_replaced) && !follows.iter().any(|follow| follow.is_stuck());
    JobStatus {
        id: id.to_owned(),
        name: slots().find_map(|slot| slot.job_name.clone()).or_else(|| slots().find_map(|slot| slot.name.clone())),
        state: if slots().any(SlotRecord::in_use) {
            "running"
        } else if slots().all(|slot| slot.expired) {
            "expired"
        } else if is_replaced {
            "replaced"
        } else {
            "stopped"
        },
        silent_seconds,
        is_caught_up: all_lags(&|lag| lag.changes == 0),
        was_caught_up: all_lags(&|lag| lag.seconds <= silent_seconds + USUAL_DELAY_SECONDS),
        tables,
    }
}

fn advise(status: &mut Status, facts: &Facts<'_>, job: &JobStatus, follows: &[&Follow<'_>]) {
    let (id, name) = (&job.id, job.name.as_ref().map_or(job.id.clone(), |name| format!("'{name}'")));
    let retire = format!("drop-slot {}", shell_word(id));
    for follow in follows.iter().filter(|follow| follow.is_stuck()) {
        let cause = follow.gap.as_deref().unwrap_or_default();
        let reload =
            |table: &Name| format!("reload {} --slot {} --sink-emptied", table.argument(), shell_word(&follow.slot.id));
        status.problems.push(match (follow.table, follow.link) {
            (Some(table), Some(_)) if facts.captures.iter().any(|seen| seen.name() == table && seen.table.is_none()) => Advice::new(
                format!(
                    "Job {name} cannot go on, since {table} is gone or hidden from this user. If a grant was revoked, give it back. \
                     To go on without the table, exclude it and restore the job. If the job will not return:"
                ),
                &retire,
            ),
            (Some(table), Some(link)) if follow.slot.in_use() && link.emitted.progress == Progress::Gap => Advice::new(
                format!("Changes of {table} may have been missed: {cause}. Job {name} has paused it. Empty that table's sink, and run this:"),
                reload(table),
            ),
            (Some(table), Some(_)) => Advice::new(
                format!(
                    "Changes of {table} may have been missed: {cause}. Job {name} cannot go on. If it will not return, or starts anew \
                     without state, run `hana-cdc {retire}`. Otherwise empty that table's sink, run this, and restore the job:"
                ),
                reload(table),
            ),
            (table, None) => Advice::new(
                format!(
                    "Job {name} is to take a new snapshot of {}. Restore it, or if it will not return:",
                    table.map_or(follow.capture.to_owned(), Name::to_string)
                ),
                &retire,
            ),
            (None, Some(_)) => Advice::new(
                format!("Job {name} cannot go on, since capture {} was removed. If it will not return, or starts anew without state:", follow.capture),
                &retire,
            ),
        });
    }
    let failure = follows
        .iter()
        .filter(|follow| !follow.slot.in_use() && !follow.slot.expired)
        .find_map(|follow| follow.slot.failure.as_ref());
    if let Some(failure) = failure.filter(|_| follows.iter().all(|follow| follow.gap.is_none())) {
        status.problems.push(Advice::new(
            format!("Job {name} has stopped with an error: {failure} If it will not return:"),
            &retire,
        ));
    } else if job.state == "replaced" {
        let message = format!(
            "Job {name} was started anew after a gap. Its earlier run keeps the log until it expires, or until:"
        );
        status.notes.push(Advice::new(message, &retire));
    }
}
