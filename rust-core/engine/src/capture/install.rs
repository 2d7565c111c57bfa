//! Installing and removing capture.
//!
//! No step makes an application's write fail: a trigger is created after what it writes to and
//! dropped before it, and a lock is awaited for a second at a time. A capture counts only once its
//! record says so, and the next installation or `maintain` removes what an interruption left.

use std::time::{Duration, Instant};

use super::{
    Blueprint, Capture, Phase, Planner, Record, SlotRecord, Standing, Want,
    blueprint::is_always_copied,
    schema::{INSTALL_PRIVILEGES, Schema},
    survey::{self, Survey},
};
use crate::{
    Class, Error, Result,
    catalog::{Column, Name, Table},
    config::Mode,
    error::code,
    session::{Session, pause},
    sql::{self, Sql},
};

/// How long a table may stay too busy to lock.
const PATIENCE: Duration = Duration::from_secs(600);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const ALREADY_GONE: &[i32] = &[code::NO_SUCH_TRIGGER, code::NO_SUCH_TABLE, code::NO_SUCH_SEQUENCE];

/// A sound capture for each table, installing those that are missing.
pub fn ensure(session: &mut Session, schema: &Schema, mode: Mode, wants: &[Want<'_>]) -> Result<Vec<Capture>> {
    if wants.is_empty() {
        return Ok(Vec::new());
    } else if let Some(found) = find(session, schema, mode, wants)?.into_iter().collect() {
        return Ok(found);
    }
    exclusively(session, schema, |session| {
        sweep(session, schema)?;
        survey::disarm_broken(session, &schema.name)?;
        let found = find(session, schema, mode, wants)?;
        let mut planner = Planner::new(session, schema)?;
        let mut blueprints = Vec::new();
        let mut captures = Vec::new();
        for (want, found) in wants.iter().zip(found) {
            if found.is_none() {
                blueprints.push(planner.blueprint(session, mode, want)?);
            }
            captures.extend(found.or_else(|| blueprints.last().map(|blueprint| blueprint.capture.clone())));
        }
        for (done, blueprint) in blueprints.iter().enumerate() {
            if let Err(error) = install(session, blueprint) {
                // The next try needs the finished ones, and removing them would lock their tables twice more.
                let first = if error.is_transient() || error.class == Class::Restart { done } else { 0 };
                undo(session, schema, &blueprints[first..=done]);
                return Err(explain(
                    error,
                    schema,
                    &wants.iter().map(|want| want.table).collect::<Vec<_>>(),
                    blueprint,
                ));
            }
        }
        Ok(captures)
    })
}

/// The sound capture that already serves each table, if there is one.
pub fn find(session: &mut Session, schema: &Schema, mode: Mode, wants: &[Want<'_>]) -> Result<Vec<Option<Capture>>> {
    let mut records = Standing::all(session, &schema.name).map_err(|error| schema.explain(error))?.records;
    let is_wanted = |record: &Record| wants.iter().any(|want| want.table.name == record.table);
    records.retain(|record| record.phase == Phase::Active && record.capture.mode == mode && is_wanted(record));
    records.sort_by_key(|record| record.created_at);
    let survey = Survey::take(session, &schema.name, &records)?;
    let mut sound = Vec::new();
    for record in &records {
        if survey.judge(session, record)?.is_none() {
            sound.push(record);
        }
    }
    let serves = |want: &Want<'_>, record: &Record| {
        let plain = || want.table.columns.iter().filter(|column| is_always_copied(column)).collect();
        let is_logged = |column: &&Column| survey.logged(record).any(|logged| logged.name == column.name);
        record.table == want.table.name
            && (mode == Mode::Keys || want.columns.clone().unwrap_or_else(plain).iter().all(is_logged))
    };
    Ok(wants
        .iter()
        .map(|want| sound.iter().find(|record| serves(want, record)).map(|record| record.capture.clone()))
        .collect())
}

fn install(session: &mut Session, blueprint: &Blueprint) -> Result<()> {
    let name = &blueprint.table.name;
    let mut changed = 0;
    for statement in sql::install::install(blueprint) {
        changed = patiently(session, name, &statement)?;
    }
    if changed != 1 {
        return Err(Error::new(Class::BackOff, "Someone removed the capture while it was installed."));
    }
    tracing::info!("Installed capture {} on {name}", blueprint.capture.id);
    Ok(())
}

/// Removes what a failed installation added, unless another job has begun to use it.
fn undo(session: &mut Session, schema: &Schema, blueprints: &[Blueprint]) {
    // The session may be interrupted, and this must not hold up a cancel.
    let mut hasty = session.connector().hasty_session(CLEAN_UP_TIMEOUT);
    let mut remove_all = || {
        let slots = SlotRecord::all(&mut hasty, &schema.name)?;
        let unused =
            blueprints.iter().rev().filter(|blueprint| !slots.iter().any(|slot| slot.keeps(&blueprint.capture.id)));
        unused
            .flat_map(|blueprint| sql::install::uninstall(&blueprint.capture))
            .try_for_each(|statement| hasty.execute_unless(ALREADY_GONE, &statement))
    };
    if let Err(error) = remove_all() {
        tracing::warn!("The next installation or `hana-cdc maintain` removes what this one left: {error}");
    }
}

fn explain(error: Error, schema: &Schema, tables: &[&Table], failed: &Blueprint) -> Error {
    let name = &failed.table.name;
    if error.code != Some(code::NO_PRIVILEGE) {
        return error.during(format!("Installing capture on {name}"));
    }
    let mut grants: Vec<_> =
        tables.iter().map(|table| sql::install::grant("SELECT, TRIGGER", &table.name, &schema.user)).collect();
    let first = sql::install::grant("SELECT, TRIGGER", name, &schema.user).printable();
    grants.push(sql::install::grant_on_schema(INSTALL_PRIVILEGES, &schema.name, &schema.user));
    Error::stop(format!(
        "{} lacks a privilege to install capture on {name}. Ask the DBA to run `hana-cdc install`, or: {first};\n\
         All the grants, the last one unless the user owns that schema:\n{}{error}",
        schema.user,
        sql::script(&grants)
    ))
}

/// Runs `work` while no one else installs or removes anything in the schema. DDL commits, so the
/// lock is held by a second connection, and it ends with that connection if we die.
pub fn exclusively<T>(
    session: &mut Session,
    schema: &Schema,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    session.connector().session().transaction(|holder| {
        holder.execute(&sql::install::lock(&schema.name)).map_err(|error| schema.explain(error))?;
        work(session)
    })
}

/// Removes what interrupted installations and removals left. What cannot go yet fails no other installation.
fn sweep(session: &mut Session, schema: &Schema) -> Result<()> {
    let mut left = Standing::all(session, &schema.name)?.records;
    left.retain(|record| matches!(record.phase, Phase::Installing | Phase::Removing));
    for record in &left {
        match remove(session, record) {
            Err(error) if matches!(error.class, Class::Stop | Class::Restart) => {
                tracing::warn!("Run `hana-cdc maintain` to remove an unfinished capture of {}: {error}", record.table);
            }
            removed => removed?,
        }
    }
    Ok(())
}

/// Removes one capture with its log. Safe to repeat; needs [`exclusively`].
pub fn remove(session: &mut Session, record: &Record) -> Result<()> {
    for statement in sql::install::uninstall(&record.capture) {
        match patiently(session, &record.table, &statement) {
            Err(Error { code: Some(code), .. }) if ALREADY_GONE.contains(&code) => {}
            result => drop(result?),
        }
    }
    tracing::info!("Removed capture {} from {}", record.capture.id, record.table);
    Ok(())
}

/// Asks for the table's lock again and again, with pauses that let its writers through.
fn patiently(session: &mut Session, table: &Name, statement: &Sql) -> Result<u64> {
    let start = Instant::now();
    let mut attempt = 0;
    loop {
        match session.execute(statement) {
            Err(error) if error.class == Class::Retry && start.elapsed() > PATIENCE => {
                let message = format!(
                    "{table} has had open writers for ten minutes. Try again when its long transactions have ended. {error}"
                );
                return Err(Error::new(Class::Restart, message));
            }
            Err(error) if error.class == Class::Retry => {
                attempt += 1;
                tracing::warn!("Waiting for the open writers of {table} to end");
                session.connector().stop().sleep(pause(Duration::from_millis(500), attempt, LONGEST_PAUSE))?;
            }
            result => return result,
        }
    }
}
