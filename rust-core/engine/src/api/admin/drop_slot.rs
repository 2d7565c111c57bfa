//! Giving up jobs' claims on the log. If one of them is refused, none is dropped.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Admin, captures};
use crate::{
    db::Session,
    model::{Result, names, refuse},
    modes::log::stored::slot::SlotRecord,
};

pub struct Request<'a> {
    /// Each is the name or id of a slot or a job, the start of one followed by `*`, or several of those with commas between.
    pub wanted: &'a [&'a str],
    /// Also slots that are in use.
    pub force: bool,
    pub dry_run: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dropped {
    pub id: String,
    pub name: Option<String>,
    pub job: String,
    pub job_name: Option<String>,
}

pub fn run(admin: &Admin, request: &Request<'_>) -> Result<Vec<Dropped>> {
    let session = &mut admin.session();
    let Some(schema) = captures::site(admin, session)?.map(|site| site.schema) else {
        refuse!("There is no slot {}: the capture schema is empty.", request.wanted.join(", "));
    };
    let slots = session.retry(|session| SlotRecord::all(session, &schema.name))?;
    let mut chosen = BTreeMap::new();
    for wanted in request.wanted.iter().map(|wanted| wanted.trim()) {
        // The name that Flink gives a job with several sinks has commas.
        let is_whole = slots.iter().any(|slot| slot.answers_to(wanted));
        for part in wanted.split(|letter| letter == ',' && !is_whole) {
            chosen.extend(find(&slots, part.trim())?.into_iter().map(|slot| (&slot.id, slot)));
        }
    }
    chosen.values().try_for_each(|slot| check_unused(slot, request))?;
    for slot in chosen.values().filter(|_| !request.dry_run) {
        session.retry(|session| remove(session, &schema.name, slot, request))?;
    }
    let dropped = |SlotRecord { id, name, job, job_name, .. }| Dropped { id, name, job, job_name };
    Ok(chosen.into_values().cloned().map(dropped).collect())
}

fn check_unused(slot: &SlotRecord, request: &Request<'_>) -> Result<()> {
    if slot.in_use() && !request.force {
        refuse!(
            "Slot {} is in use by job {}. Stop that job first, or give --force; the job then restarts and claims it again. {}",
            slot.label(),
            slot.job_label(),
            slot.wait_advice()
        );
    }
    Ok(())
}

/// A heartbeat may have come since the slot was read.
fn remove(session: &mut Session, schema: &str, slot: &SlotRecord, request: &Request<'_>) -> Result<()> {
    let mut now = Some(slot.clone());
    while let Some(slot) = now {
        check_unused(&slot, request)?;
        if slot.remove(session, schema)? {
            break;
        }
        now = SlotRecord::all(session, schema)?.into_iter().find(|other| other.id == slot.id);
    }
    Ok(())
}

fn find<'a>(slots: &'a [SlotRecord], wanted: &str) -> Result<Vec<&'a SlotRecord>> {
    let prefix = wanted.strip_suffix('*');
    if prefix.unwrap_or(wanted).is_empty() {
        refuse!("Name a job or a slot, or the start of a name as in 'orders*'. `hana-cdc status` lists them.");
    }
    let starts_with = |slot: &SlotRecord, prefix: &str| {
        slot.names().any(|name| name.starts_with(prefix))
            || slot.ids().any(|id| id.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)))
    };
    let exact = Vec::from_iter(slots.iter().filter(|slot| slot.answers_to(wanted)));
    let jobs = BTreeSet::from_iter(exact.iter().map(|slot| slot.job_key()));
    match prefix {
        _ if jobs.len() == 1 => Ok(exact),
        _ if jobs.len() > 1 => {
            refuse!(
                "Several jobs or their slots are named {wanted}. Give the id of each that you mean: {}.",
                Vec::from_iter(jobs).join(", ")
            )
        }
        Some(prefix) if slots.iter().any(|slot| starts_with(slot, prefix)) => {
            Ok(slots.iter().filter(|slot| starts_with(slot, prefix)).collect())
        }
        None if slots.iter().any(|slot| starts_with(slot, wanted)) => {
            refuse!("There is no slot or job {wanted}. For all that start so, write '{wanted}*'.")
        }
        _ => refuse!(
            "There is no slot or job {wanted}.{} `hana-cdc status` lists them.",
            names::suggest(wanted, slots.iter().flat_map(|slot| slot.names().chain(slot.ids())))
        ),
    }
}
