//! Taking the triggers off for a transport, and putting them back.
//!
//! While a table is suspended, its mirror keeps what the sinks have. After `resume`, the jobs compare the
//! two, and emit the difference. Each step is safe to repeat.

use serde::Serialize;

use super::{Admin, captures};
use crate::{
    db::{Session, catalog},
    model::{Class, Error, Result, refuse},
    modes::log::{
        ddl, disarm,
        health::HealthCheck,
        install,
        mirror::{Layout, Logging, budget, signs, upkeep},
        objects,
        records::{CaptureRecord, CaptureRecords, record_broken},
        schema::CaptureSchema,
        seal,
    },
};

/// One capture that a command is about.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub schema: String,
    pub table: String,
    pub capture: String,
    /// If not, it was so already.
    pub is_changed: bool,
    /// About what a mirror takes that is made for this.
    pub mirror_bytes: Option<i64>,
    pub problem: Option<String>,
}

impl Entry {
    fn of(record: &CaptureRecord, is_changed: bool) -> Self {
        let (schema, table) = (record.table.schema.clone(), record.table.table.clone());
        Self { schema, table, capture: record.capture.id.clone(), is_changed, mirror_bytes: None, problem: None }
    }
}

fn choose(admin: &Admin, session: &mut Session, all: bool) -> Result<(CaptureSchema, Vec<CaptureRecord>)> {
    if admin.names_tables() == all {
        refuse!("Say which tables in one way: name them, or give --all.");
    } else if all && admin.options.contains_key("schema-name") {
        refuse!("--all goes over every schema, so it takes no --schema-name. Remove that, or name the tables.");
    }
    let Some(schema) = captures::schema(admin, session)? else { refuse!("No table has capture.") };
    let chosen = |session: &mut Session| {
        captures::all(session, &schema).and_then(|all| captures::chosen(admin, session, all.records))
    };
    let records = session.retry(chosen)?;
    Ok((schema, records))
}

/// `agrees` is shown the captures that need a mirror first, if any do.
pub fn suspend(admin: &Admin, all: bool, agrees: impl FnOnce(&[Entry]) -> Result<()>) -> Result<Vec<Entry>> {
    let session = &mut admin.session();
    let (schema, mut records) = choose(admin, session, all)?;
    records.retain(CaptureRecord::is_active);
    let health = session.retry(|session| HealthCheck::read(session, &records))?;
    let sizes = session
        .retry(|session| catalog::sizes(session, &Vec::from_iter(records.iter().map(|record| record.table.clone()))))?;
    let (mut entries, mut problems) = (Vec::new(), Vec::new());
    for record in &records {
        let (mut entry, name) = (Entry::of(record, !record.is_suspended()), &record.table);
        if let Some(cause) = health.flaw(record) {
            problems.push(format!("{name} cannot be suspended, since its capture is broken: {cause}."));
        } else if let Some(table) = health.tables.get(name).filter(|_| !record.can_mend()) {
            let columns = Vec::from_iter(
                health.logged(&record.current.generation).filter_map(|logged| table.column(&logged.name)),
            );
            let problem = |reason| {
                format!(
                    "{name} cannot be suspended, since it cannot have a mirror: {reason}. Stop logging that with `hana-cdc install --columns`."
                )
            };
            problems.extend(upkeep::obstacle(columns.iter().copied()).map(problem));
            entry.mirror_bytes =
                Some(budget::estimate(table, sizes.get(name).copied().unwrap_or_default(), columns.len()));
        }
        entries.push(entry);
    }
    Error::all(problems)?;
    if entries.iter().any(|entry| entry.mirror_bytes.is_some()) {
        agrees(&entries)?;
    }
    for record in &records {
        admin.doing(format!("Suspending {}", record.table));
        let suspended = session.retry_past_drops(|session| suspend_one(admin, session, &schema, record, &health));
        suspended.map_err(|error| schema.explain(error).during(format!("Suspending {}", record.table)))?;
    }
    Ok(entries)
}

fn suspend_one(
    admin: &Admin,
    session: &mut Session,
    schema: &CaptureSchema,
    record: &CaptureRecord,
    health: &HealthCheck,
) -> Result<()> {
    let (capture, config) = (&record.capture, &admin.config);
    let read = |session: &mut Session| match CaptureRecords::one(session, capture)?.filter(CaptureRecord::is_active) {
        Some(record) => Ok(record),
        None => refuse!("Its capture was removed or broke just now."),
    };
    ddl::exclusively(session, schema, &record.table, |session| {
        let before = read(session)?;
        install::finish_interrupted(session, config, &before)?;
        if let Some(mut table) = health.tables.get(&record.table).cloned() {
            if let Some(mirror) = before.mirror.as_ref().filter(|_| table.key.is_empty()) {
                table.take_key_of(&Layout::of(session, &before, mirror)?.table);
            }
            upkeep::make_for_suspend(session, config, capture, &table)?;
        }
        // Anything that the triggers have missed so far was not planned.
        let records = [read(session)?];
        let health = HealthCheck::read(session, &records)?;
        disarm::require_sound(session, &health, &records[0])?;
        seal::everything(session, &[capture], config.capture.seal_rows, |_, _| Ok(()))?;
        let now = read(session)?;
        if !now.is_suspended() && !signs::set_logging(session, &now, Logging::Suspended, None)? {
            return Err(Error::new(Class::Retry, "The capture changed while it was suspended."));
        }
        let drops = Vec::from_iter(now.all_generations().flat_map(|other| objects::drop_triggers(&other.generation)));
        ddl::drop_between_writers(session, &record.table, &drops)
    })
}

/// A table that cannot be resumed stays suspended, and the others go on. With `force`, its jobs stop with a gap instead.
pub fn resume(admin: &Admin, all: bool, force: bool) -> Result<Vec<Entry>> {
    let session = &mut admin.session();
    let (schema, records) = choose(admin, session, all)?;
    let mut entries = Vec::new();
    for record in records.iter().filter(|record| record.is_active()) {
        admin.doing(format!("Resuming {}", record.table));
        let resume = |session: &mut Session| {
            // No job may have seen yet what was done to the table.
            let records = CaptureRecords::of(session, &[&record.capture])?.into_list();
            let health = HealthCheck::read(session, &records)?;
            for record in &records {
                disarm::require_sound(session, &health, record)?;
            }
            install::renew(session, &schema, &admin.config, record, |record| record.logging != Logging::On)
        };
        entries.push(match session.retry_past_drops(resume) {
            Ok(is_changed) => Entry::of(record, is_changed),
            Err(error) if matches!(error.class, Class::Gap | Class::Stop) => {
                let problem = match &error.gap {
                    Some(gap) if force || !record.is_suspended() => {
                        session.retry(|session| record_broken(session, &record.current.generation, &gap.cause))?;
                        error.with_reload_advice(record.capture.mode, None).message
                    }
                    Some(gap) => format!(
                        "{}. Undo that and resume again, or give --force to stop its jobs with a gap.",
                        gap.cause
                    ),
                    None => schema.explain(error).message,
                };
                Entry { problem: Some(problem), ..Entry::of(record, false) }
            }
            Err(error) => return Err(error),
        });
    }
    Ok(entries)
}
