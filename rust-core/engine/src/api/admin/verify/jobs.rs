//! Having a table's running jobs audit it at full speed.

use std::time::Duration;

use super::Verdict;
use crate::{
    api::admin::Admin,
    db::Session,
    model::{Progress, Proof, Result},
    modes::log::{
        life::observed::Observed,
        stored::{reload, slot::SlotRecord},
    },
};

const LOOK_INTERVAL: Duration = Duration::from_millis(200);

/// The running jobs that follow the capture, unless they are known not to audit.
pub fn auditing(seen: &Observed) -> impl Iterator<Item = &SlotRecord> {
    let audits = |slot: &&SlotRecord| {
        let may_audit = |emitted: crate::model::Emitted| emitted.audit.is_on || emitted.progress <= Progress::Starting;
        slot.in_use() && slot.links.iter().any(|link| may_audit(link.emitted))
    };
    seen.keepers().filter(|_| seen.capture().logs_rows()).filter(audits)
}

/// One verdict for each of those jobs.
pub fn audit(admin: &Admin, session: &mut Session, seen: &Observed) -> Result<Vec<Verdict>> {
    let (capture, mut waiting, mut verdicts) = (seen.capture(), Vec::new(), Vec::new());
    for slot in auditing(seen) {
        waiting.push((slot, session.retry(|session| reload::ask_audit(session, capture, &slot.id))?));
    }
    while let Some((first, _)) = waiting.first() {
        admin.doing(format!("Waiting for job {} to audit {}", first.job_label(), seen.name()));
        admin.stop().sleep(LOOK_INTERVAL)?;
        let slots = session.retry(|session| SlotRecord::all(session, &capture.schema))?;
        let is_suspended = session.retry(|session| seen.is_suspended_now(session))?;
        waiting.retain(|(asked, request)| {
            let now = slots.iter().find(|slot| slot.id == asked.id);
            let verdict = verdict(seen, (asked, now), *request, is_suspended);
            verdict.map(|verdict| verdicts.push(verdict)).is_none()
        });
    }
    Ok(verdicts)
}

/// `None` while the job is at it.
fn verdict(
    seen: &Observed,
    (asked, now): (&SlotRecord, Option<&SlotRecord>),
    request: i64,
    is_suspended: bool,
) -> Option<Verdict> {
    let (job, rows) = (asked.job_label(), seen.table_rows());
    let unknown = |why: &str| Some(Verdict::Unknown { reason: format!("job {job} {why}") });
    let Some((slot, link)) = now.and_then(|slot| Some((slot, slot.link(&seen.capture().id)?))) else {
        return unknown("follows it no more");
    };
    let audit = link.emitted.audit;
    match link.emitted.progress {
        Progress::Gap => {
            let reason = slot.failure.clone().unwrap_or("Its own error names the cause.".to_owned());
            Some(Verdict::Missed { job: job.clone(), reason })
        }
        _ if audit.answered.request >= request && audit.proof == Proof::Equal => Some(Verdict::Equal { rows }),
        _ if audit.answered.request >= request => Some(Verdict::Started { rows }),
        _ if !slot.in_use() => unknown("has stopped meanwhile"),
        _ if is_suspended => unknown("cannot audit it while it is suspended"),
        progress if progress > Progress::Starting && !audit.is_on => unknown("has 'capture.audit-interval' = '0'"),
        _ => None,
    }
}
