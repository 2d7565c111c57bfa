//! `maintain` does the upkeep that running jobs do, for captures that have none, and removes what
//! no job will read. `drop-slot` gives up one job's claim.
//!
//! What stands in the way of one capture is reported, and keeps no other log from being purged.

use hana_engine::{
    Class, Error, Result,
    capture::{Phase, Record, SlotRecord, count, install, purge, schema::Schema, seal, survey::Survey, ticks},
    config::CaptureOptions,
    names, refuse,
    session::Session,
    sql,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    captures::{self, slot_name},
    context::Context,
    doctor, progress,
    report::{Exit, Report},
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Done {
    sealed_rows: i64,
    purged_rows: u64,
    expired_slots: Vec<String>,
    removed: Vec<Finding>,
    problems: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    schema: String,
    table: String,
    capture: String,
    reason: String,
}

fn finding(record: &Record, reason: impl Into<String>) -> Finding {
    Finding {
        schema: record.table.schema.clone(),
        table: record.table.table.clone(),
        capture: record.capture.id.clone(),
        reason: reason.into(),
    }
}

fn missed(record: &Record, cause: impl std::fmt::Display) -> Finding {
    finding(record, format!("changes may have been missed: {cause}"))
}

fn is_one_tables(error: &Error) -> bool {
    matches!(error.class, Class::Stop | Class::Restart)
}

struct Upkeep<'a> {
    session: Session,
    schema: &'a Schema,
    options: &'a CaptureOptions,
    done: Done,
}

pub fn run(context: &Context<'_>) -> Result<Report> {
    if context.names_tables() {
        refuse!("`maintain` looks after the whole capture schema. Name no table.");
    }
    let mut session = context.session();
    let mut done = Done::default();
    if let Some(schema) = &captures::schema(context, &mut session)? {
        let mut upkeep = Upkeep { session, schema, options: &context.config.capture, done };
        upkeep.run()?;
        done = upkeep.done;
    }
    let mut text = format!("Sealed {} log rows, and purged {}.\n", done.sealed_rows, done.purged_rows);
    for slot in &done.expired_slots {
        text += &format!("Slot {slot} has expired.\n");
    }
    for Finding { schema, table, capture, reason } in &done.removed {
        text += &format!("Removed capture {capture} from {schema}.{table}: {reason}.\n");
    }
    for Finding { schema, table, reason, .. } in &done.problems {
        text += &format!("Problem with {schema}.{table}: {}.\n", reason.trim_end_matches('.'));
    }
    Ok(Report::new(text, json!(done)).exit(Exit::found_if(!done.problems.is_empty())))
}

impl Upkeep<'_> {
    fn run(&mut self) -> Result<()> {
        let schema = self.schema;
        progress::doing("Looking for gaps");
        let mut records = self.records()?;
        records.retain(|record| record.phase == Phase::Active);
        let survey = self.session.retry(|session| Survey::take(session, &schema.name, &records))?;
        let sees_all =
            self.session.retry(|session| session.row(&sql::catalog::sees_everything(&schema.user)))?.int(0) > 0;
        let mut sound = Vec::new();
        for record in &records {
            match self.attempt(record, |session| survey.judge(session, record))? {
                Some(None) => sound.push(record),
                Some(Some(cause)) => {
                    // What this user cannot see is really gone.
                    if sees_all {
                        self.attempt(record, |session| {
                            session.execute(&sql::records::note_broken(&record.capture, &cause.to_string()))
                        })?;
                    }
                    self.done.problems.push(missed(record, cause));
                }
                None => {}
            }
        }
        // First of all, since an invalid trigger fails the application's writes.
        self.remove_if(|record, _| match record.phase {
            Phase::Broken => Some(format!("it was broken ({})", record.gap_cause)),
            Phase::Installing => Some("its installation was interrupted".to_owned()),
            Phase::Removing => Some("its removal was interrupted".to_owned()),
            Phase::Active => None,
        })?;
        let mut logs = self.records()?;
        logs.retain(|record| record.phase == Phase::Active && survey.tables.contains_key(&record.capture.log()));
        for record in &logs {
            self.seal(record, sound.iter().any(|sound| sound.capture == record.capture))?;
        }
        for now in self.records()? {
            if let Some(before) = logs.iter().find(|before| before.capture == now.capture) {
                self.done.sealed_rows += now.sealed_rows - before.sealed_rows;
                if now.gap_epoch > before.gap_epoch {
                    self.done.problems.push(missed(&now, &now.gap_cause));
                }
            }
        }
        progress::doing("Purging");
        let has_log = |record: &Record| logs.iter().any(|log| log.capture == record.capture);
        let purged = self.session.retry(|session| purge::purge(session, &schema.name, has_log, self.options, None));
        let purged = purged.map_err(|error| schema.explain(error))?;
        self.done.purged_rows = purged.rows;
        self.done.expired_slots = purged.expired_slots.iter().map(|slot| slot_name(slot).to_owned()).collect();
        let timeout = ticks(self.options.slot_timeout);
        self.remove_if(|record, now| {
            let is_old = record.phase == Phase::Active && now - record.used_at > timeout;
            is_old.then(|| "it had no slot, and no job took it up within 'capture.slot-timeout'".to_owned())
        })
    }

    fn records(&mut self) -> Result<Vec<Record>> {
        Ok(self.session.retry(|session| captures::standing(session, self.schema))?.records)
    }

    /// Notes a refusal or a timeout as this capture's problem, and gives `None` for it.
    fn attempt<T>(&mut self, record: &Record, work: impl FnMut(&mut Session) -> Result<T>) -> Result<Option<T>> {
        match self.session.retry(work) {
            Err(error) if is_one_tables(&error) => {
                // In an outage, going on would only use up the retries for every other capture too.
                self.session.row(&sql::poll::clock())?;
                self.done.problems.push(finding(record, error.message));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn seal(&mut self, record: &Record, counts: bool) -> Result<()> {
        progress::doing(format!("Sealing the log of {}", record.table));
        let budget = self.options.seal_rows;
        self.attempt(record, |session| {
            let (_, pending) = seal::poll(session, std::slice::from_ref(&record.capture))?;
            while !pending.is_empty() && !seal::step(session, &pending, budget)? {}
            if counts {
                count::check_count(session, record, budget)?;
                count::check_storage(session, std::slice::from_ref(record), budget)?;
            }
            Ok(())
        })
        .map(drop)
    }

    /// Removes the captures for which there is a reason, given HANA's time. An active one stays if a slot keeps it.
    fn remove_if(&mut self, reason: impl Fn(&Record, i64) -> Option<String>) -> Result<()> {
        let Self { session, schema, done, .. } = self;
        progress::doing("Removing what no job will read");
        let mut remove = |session: &mut Session| {
            let standing = captures::standing(session, schema)?;
            for record in &standing.records {
                let Some(reason) = reason(record, standing.now) else {
                    continue;
                };
                if record.phase == Phase::Active && session.execute(&sql::operator::abandon(record))? == 0 {
                    continue;
                }
                match install::remove(session, record) {
                    Ok(()) => done.removed.push(finding(record, reason)),
                    Err(error) if is_one_tables(&error) => {
                        done.problems.push(finding(record, format!("its capture cannot be removed: {error}")))
                    }
                    Err(error) => return Err(error),
                }
            }
            doctor::remove_scratch(session, schema)
        };
        session.retry(|session| install::exclusively(session, schema, &mut remove))
    }
}

pub fn drop_slot(context: &Context<'_>) -> Result<Report> {
    let wanted = context.value::<String>("SLOT");
    let session = &mut context.session();
    let Some(schema) = captures::schema(context, session)? else {
        refuse!("There is no slot {wanted}: the capture schema is empty.");
    };
    let slot = session.retry(|session| {
        loop {
            let slots = SlotRecord::all(session, &schema.name)?;
            let is_meant = |slot: &&SlotRecord| slot.id.eq_ignore_ascii_case(wanted.trim()) || slot.name.as_deref() == Some(wanted.trim());
            let slot = match slots.iter().filter(is_meant).collect::<Vec<_>>()[..] {
                [slot] => slot,
                [] => refuse!("There is no slot {wanted}.{} `hana-cdc status` lists them.", names::suggest(&wanted, slots.iter().map(slot_name))),
                ref several => refuse!(
                    "Several slots are named {wanted}. Give the id of one: {}.",
                    several.iter().map(|slot| slot.id.as_str()).collect::<Vec<_>>().join(", ")
                ),
            };
            if slot.in_use() && !context.args.get_flag("force") {
                refuse!("Slot {wanted} is in use by job {}. Stop that job first, or give --force; the job then restarts and claims it again. {}", slot.job, slot.wait_advice());
            }
            if slot.remove(session, &schema.name)? {
                return Ok(slot.clone());
            }
        }
    })?;
    let text = format!("Dropped slot {}. The next purge no longer keeps the log for it.\n", slot_name(&slot));
    Ok(Report::new(text, json!({"dropped": {"id": slot.id, "name": slot.name}})))
}
