//! Installing and removing capture.
//!
//! No step makes an application's write fail: a trigger is created after what it writes to and
//! dropped before it, and a lock is awaited for a second at a time. A capture counts only once its
//! record says so, and whoever next takes the install lock removes what an interruption left.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    Blueprint, COLUMN_PREFIX, Capture, Phase, Record, SlotRecord, Standing,
    gap::{self, Survey},
    schema::{INSTALL_PRIVILEGES, Schema},
};
use crate::{
    Class, Error, Result,
    catalog::{Column, Name, Table},
    config::Mode,
    error::code,
    refuse,
    session::{Session, pause},
    sql::{self, Sql},
};

/// How long a table may stay too busy to lock.
const PATIENCE: Duration = Duration::from_secs(600);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(2);
const ALREADY_GONE: &[i32] = &[code::NO_SUCH_TRIGGER, code::NO_SUCH_TABLE, code::NO_SUCH_SEQUENCE];

/// A table, and what its log must hold.
pub struct Want<'a> {
    pub table: &'a Table,
    /// `None` is every column that a trigger can copy.
    pub columns: Option<Vec<&'a Column>>,
}

/// A sound capture for each table, installing those that are missing.
pub fn ensure(session: &mut Session, schema: &Schema, mode: Mode, wants: &[Want<'_>]) -> Result<Vec<Capture>> {
    if wants.is_empty() {
        return Ok(Vec::new());
    } else if let Some(found) = find(session, schema, mode, wants)?.into_iter().collect() {
        return Ok(found);
    }
    exclusively(session, schema, |session| {
        sweep(session, schema)?;
        gap::disarm_broken(session, &schema.name)?;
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
                undo(session, schema, &blueprints[..=done]);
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

fn is_always_copied(column: &Column) -> bool {
    column.hana_type.is_plain() && !column.masked && !column.name.starts_with(COLUMN_PREFIX)
}

/// Decides what each new capture logs.
pub struct Planner<'a> {
    schema: &'a Schema,
    cached: bool,
    /// Whether a trigger can copy each type that was tried.
    copies: BTreeMap<String, bool>,
    /// Whether it may try types in scratch tables; if not, it takes none of them.
    pub may_try: bool,
}

impl<'a> Planner<'a> {
    pub fn new(session: &mut Session, schema: &'a Schema) -> Result<Self> {
        let cached = session.row(&sql::catalog::index_servers())?.int(0) == 1;
        Ok(Self { schema, cached, copies: BTreeMap::new(), may_try: true })
    }

    pub fn blueprint(&mut self, session: &mut Session, mode: Mode, want: &Want<'_>) -> Result<Blueprint> {
        let table = want.table;
        if table.key.is_empty() {
            refuse!(
                "{} has no primary key, which capture needs. Add one with ALTER TABLE ... ADD PRIMARY KEY.",
                table.name
            );
        }
        let mut columns = Vec::new();
        for (index, column) in table.columns.iter().enumerate() {
            let is_key = table.key.contains(&index);
            let needed =
                is_key || mode == Mode::Rows && want.columns.as_ref().is_some_and(|wanted| wanted.contains(&column));
            // Copying a LOB costs every write dearly, so it is done only on request.
            let offered = mode == Mode::Rows && (want.columns.is_none() || is_always_copied(column));
            if !needed && !offered {
                continue;
            }
            match self.obstacle(session, column)? {
                None => columns.push(column.clone()),
                Some(obstacle) if is_key => refuse!(
                    "Key column {} of {} {obstacle}. Use 'capture.mode' = 'timestamp'.",
                    column.name,
                    table.name
                ),
                Some(obstacle) if needed => {
                    refuse!(
                        "Column {} of {} {obstacle}. Leave the column out, or use 'capture.mode' = 'keys'.",
                        column.name,
                        table.name
                    )
                }
                Some(obstacle) => {
                    tracing::warn!("Column {} of {} is not logged: it {obstacle}", column.name, table.name)
                }
            }
        }
        Ok(Blueprint {
            capture: Capture::draw(&self.schema.name, &table.name, mode),
            table: table.clone(),
            columns,
            cached: self.cached,
        })
    }

    fn obstacle(&mut self, session: &mut Session, column: &Column) -> Result<Option<String>> {
        let hana = &column.hana_type;
        Ok(if column.masked {
            Some("is masked, and the log would show it unmasked".to_owned())
        } else if column.name.starts_with(COLUMN_PREFIX) {
            Some(format!("starts with {COLUMN_PREFIX}, as the log's own columns do"))
        } else if hana.is_plain() || hana.log_type().is_some() && self.may_try && self.copies(session, column)? {
            None
        } else {
            Some(format!("is {hana}, which a trigger cannot copy here"))
        })
    }

    /// Nothing documents which of these types a trigger can copy, so a scratch table finds out.
    fn copies(&mut self, session: &mut Session, column: &Column) -> Result<bool> {
        if let Some(known) = self.copies.get(&column.hana_type.name) {
            return Ok(*known);
        }
        let scratch = ["TRIAL", "TRIAL_LOG"].map(|name| Name::new(&self.schema.name, name));
        let clear = |session: &mut Session| {
            scratch.iter().try_for_each(|table| session.execute_unless(ALREADY_GONE, &sql::install::drop_table(table)))
        };
        clear(session)?;
        let (statements, count) = sql::install::trial(&scratch[0], &scratch[1], column);
        let outcome = statements
            .iter()
            .try_for_each(|statement| session.execute(statement).map(drop))
            .and_then(|()| session.row(&count));
        clear(session)?;
        let copies = match outcome {
            Ok(row) => row.int(0) == sql::install::TRIAL_COPIES,
            Err(error) if error.class == Class::Stop && error.code != Some(code::NO_PRIVILEGE) => false,
            Err(error) => return Err(self.schema.explain(error)),
        };
        self.copies.insert(column.hana_type.name.clone(), copies);
        Ok(copies)
    }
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

/// Removes what interrupted installations and removals left. Needs [`exclusively`].
pub fn sweep(session: &mut Session, schema: &Schema) -> Result<Vec<Record>> {
    let mut left = Standing::all(session, &schema.name)?.records;
    left.retain(|record| matches!(record.phase, Phase::Installing | Phase::Removing));
    for record in &left {
        remove(session, record).map_err(|error| schema.explain(error))?;
    }
    Ok(left)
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
