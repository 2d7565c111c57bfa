//! Having one job send a table again.

use serde::Serialize;

use super::{Admin, captures};
use crate::{
    config::Condition,
    db::{Session, abap, select_row, selection, sql, sql::quote},
    model::{Epoch, Name, Progress, Result, refuse},
    modes::log::{
        Capture,
        life::observed::Observed,
        stored::{reload, slot::SlotRecord},
    },
    plan::exact_filter,
};

const MOST_CONDITION_BYTES: usize = 2000;

pub struct Request<'a> {
    /// A slot's name or id, or its job's. It is needed only if several slots follow the table.
    pub slot: Option<&'a str>,
    /// The job's next restore takes a new snapshot of the table.
    pub sink_emptied: bool,
    /// Only the rows that meet this are sent again.
    pub condition: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Asked {
    pub schema: String,
    pub table: String,
    pub slot: String,
    pub is_running: bool,
}

select_row! {
    /// Also of a slot that has expired, or a capture that was removed.
    struct LinkRow {
        slot: String = "SLOT_ID",
        capture: String = "CAPTURE_ID",
        is_void: i64 = "CASE WHEN EPOCH IS NULL AND NEW_SNAPSHOT IS NOT NULL THEN 1 ELSE 0 END",
        start: Option<Epoch> = "START_EPOCH",
    }
}

pub fn run(admin: &Admin, request: &Request<'_>) -> Result<Vec<Asked>> {
    admin.require_tables()?;
    let session = &mut admin.session();
    let Some(site) = captures::site(admin, session)? else { refuse!("No table has capture, so no job follows one.") };
    let schema = &site.schema;
    let (known, slots, links, tables) = session.retry(|session| {
        let known = captures::all(session, &site).and_then(|all| site.observe(session, &all))?;
        let tables = selection::select_among(
            session,
            &admin.config,
            &Vec::from_iter(known.iter().map(|seen| seen.name().clone())),
        )?;
        let links: Vec<LinkRow> = session.rows(&sql!(
            "SELECT {row} FROM {schema}.SLOT_CAPTURES",
            row = LinkRow::select_list(),
            schema = quote(&schema.name)
        ))?;
        Ok((known, SlotRecord::all(session, &schema.name)?, links, tables))
    })?;
    let mut chosen = Vec::new();
    for table in &tables {
        let link = find(table, request, &known, &slots, &links)?;
        let seen = known.iter().find(|seen| seen.capture().id == link.capture);
        let slot = slots.iter().find(|slot| slot.id == link.slot);
        check(table, request, link, seen, slot)?;
        if let Some((text, seen)) = request.condition.zip(seen) {
            check_condition(admin, session, text, seen, &link.slot).map_err(|error| error.during("--where"))?;
        }
        chosen.push((table, link, seen, slot));
    }
    let ask = |(table, link, seen, slot): (&Name, &LinkRow, Option<&Observed>, Option<&SlotRecord>)| {
        session.retry(|session: &mut Session| match seen {
            Some(seen) if !request.sink_emptied => reload::ask(session, seen.capture(), &link.slot, request.condition),
            _ => reload::ask_new_snapshot(session, &schema.name, &link.capture, &link.slot),
        })?;
        let label = slot.map_or(link.slot.as_str(), SlotRecord::label).to_owned();
        Ok(Asked {
            schema: table.schema.clone(),
            table: table.table.clone(),
            slot: label,
            is_running: slot.is_some_and(SlotRecord::in_use),
        })
    };
    chosen.into_iter().map(ask).collect()
}

fn find<'a>(
    table: &Name,
    request: &Request<'_>,
    known: &[Observed],
    slots: &[SlotRecord],
    links: &'a [LinkRow],
) -> Result<&'a LinkRow> {
    let slot_of = |link: &LinkRow| slots.iter().find(|slot| slot.id == link.slot);
    let follows = |link: &&LinkRow| match known.iter().find(|seen| seen.capture().id == link.capture) {
        Some(seen) => seen.name() == table,
        None => Capture::may_follow(&link.capture, table),
    };
    let is_meant = |link: &&LinkRow| match request.slot.map(str::trim) {
        Some(wanted) => {
            link.slot.eq_ignore_ascii_case(wanted) || slot_of(link).is_some_and(|slot| slot.answers_to(wanted))
        }
        None => slot_of(link).is_some(),
    };
    let mut meant = Vec::from_iter(links.iter().filter(follows).filter(is_meant));
    // A slot keeps the link that an earlier new snapshot has left behind.
    meant.sort_by_key(|link| (&link.slot, link.is_void));
    meant.dedup_by_key(|link| &link.slot);
    let describe = |link: &LinkRow| {
        slot_of(link).map_or(link.slot.clone(), |slot| format!("{} (job {})", slot.label(), slot.job_label()))
    };
    match meant[..] {
        [link] => Ok(link),
        [] => refuse!(
            "No {} follows {table}. `hana-cdc status` lists the slots.",
            request.slot.map_or("slot".to_owned(), |slot| format!("slot {slot}"))
        ),
        _ => refuse!(
            "Several slots follow {table}. Choose one with --slot: {}.",
            Vec::from_iter(meant.into_iter().map(describe)).join(", ")
        ),
    }
}

fn check(
    table: &Name,
    request: &Request<'_>,
    link: &LinkRow,
    seen: Option<&Observed>,
    slot: Option<&SlotRecord>,
) -> Result<()> {
    let is_whole = |seen: &Observed| link.start.is_some_and(|start| seen.gap_for(start, Epoch::END).is_none());
    let is_paused =
        |slot: &SlotRecord| slot.link(&link.capture).is_none_or(|link| link.emitted.progress == Progress::Gap);
    match slot.filter(|slot| slot.in_use() && !is_paused(slot)) {
        Some(slot) if request.sink_emptied => refuse!(
            "Job {} is running with slot {}. Stop it before you empty its sink, or leave out --sink-emptied to have it send {table} again. {}",
            slot.job_label(),
            slot.label(),
            slot.wait_advice()
        ),
        _ if !request.sink_emptied && (!seen.is_some_and(is_whole) || slot.is_some_and(is_paused)) => refuse!(
            "Changes of {table} may have been missed, so its sink may hold rows that are gone. If the table flows straight into a sink, \
             empty that, and give --sink-emptied. After a join or a sum, start the job without state."
        ),
        _ => Ok(()),
    }
}

/// The job evaluates it on its log, so it must read the condition's columns.
fn check_condition(admin: &Admin, session: &mut Session, text: &str, seen: &Observed, slot: &str) -> Result<()> {
    let Some(mut table) = seen.table.clone() else { refuse!("{} cannot be seen just now.", seen.name()) };
    if text.len() > MOST_CONDITION_BYTES {
        refuse!("It is longer than {MOST_CONDITION_BYTES} bytes. Divide it among several reloads.");
    }
    session.retry(|session| abap::describe(session, &admin.config, std::slice::from_mut(&mut table)))?;
    let filter = exact_filter(&Condition::parse(text)?, &table)?;

    match filter.columns().into_iter().map(|at| &table.columns[at].name).find(|name| !seen.is_read_by(slot, name)) {
        Some(name) => refuse!("The job does not read column {name} of {}. Choose its rows by another.", table.name),
        None => Ok(()),
    }
}
