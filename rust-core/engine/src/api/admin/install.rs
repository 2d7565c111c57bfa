//! Adding capture to tables, or the SQL that does.

use super::{Admin, Script, captures, tables};
use crate::{
    db::Session,
    model::{Column, Error, Mode, Name, Result, Store, Table, refuse},
    modes::log::{
        columns::{CaptureRequest, ColumnChooser, Wanted, is_loggable},
        disarm,
        health::HealthCheck,
        install::{self, Found},
        mirror::{
            budget::{Budget, Wish},
            upkeep,
        },
        objects,
        records::record_use,
        row_count,
        schema::CaptureSchema,
        seal,
        slot::SlotRecord,
    },
    plan,
};

/// Whether to log LOB, spatial, array and vector columns.
#[derive(Clone, Copy, PartialEq)]
pub enum Lobs {
    /// Those that a trigger can copy on this server.
    Try,
    Copy,
    Skip,
}

pub struct Request {
    pub lobs: Lobs,
    /// What to log beside the key, of one table. If empty, all columns.
    pub columns: Vec<String>,
    /// Even if a job reads a column that is then logged no more.
    pub force: bool,
}

pub struct Installed {
    pub table: Name,
    /// The capture's id.
    pub capture: String,
    /// If not, the table already had it, with these columns.
    pub is_new: bool,
    pub not_logged: Vec<String>,
}

fn capturable_tables(admin: &Admin, session: &mut Session) -> Result<Vec<Table>> {
    let config = &admin.config;
    admin.require_tables()?;
    if !config.mode.has_log() {
        refuse!("Only the 'capture.mode' rows, keys and compare have a log, so these options need nothing installed.");
    }
    let tables = session.retry(|session| tables::selected(admin, session))?;
    let tables = tables::with_declared_keys(admin, tables)?;
    let problem = |table: &Table| {
        format!("{} is not a plain table, so it takes no trigger. Capture the tables under it.", table.name)
    };
    let views = tables.iter().filter(|table| table.store == Store::Other && config.mode.has_triggers());
    plan::refuse_tables(views.map(|table| (table, problem(table))), config)?;
    Ok(tables)
}

impl Request {
    fn for_tables(&self, mode: Mode, tables: &[Table]) -> Result<Vec<CaptureRequest>> {
        if !self.columns.is_empty() && tables.len() > 1 {
            refuse!("--columns is for one table, and {} are chosen. Take them one at a time.", tables.len());
        } else if !self.columns.is_empty() && mode.emits_upserts() {
            refuse!("'capture.mode' = 'keys' logs the key alone. Remove --columns.");
        }
        tables.iter().map(|table| Ok(CaptureRequest { table: table.clone(), columns: self.wanted(table)? })).collect()
    }

    fn wanted(&self, table: &Table) -> Result<Wanted> {
        let is_taken =
            |column: &&Column| is_loggable(column) && (column.hana_type.is_plain() || self.lobs == Lobs::Copy);
        let found = Vec::from_iter(self.columns.iter().map(|name| table.find(name)));
        Error::all(found.iter().filter_map(|found| Some(format!("--columns: {}", found.as_ref().err()?))))?;
        Ok(match self.lobs {
            _ if !found.is_empty() => {
                Wanted::Exactly(found.into_iter().flatten().map(|at| table.columns[at].clone()).collect())
            }
            Lobs::Try => Wanted::All,
            _ => Wanted::AtLeast(table.columns.iter().filter(is_taken).cloned().collect()),
        })
    }

    /// Refuses to log no more what a job still reads.
    fn check_readers(&self, session: &mut Session, request: &CaptureRequest, found: &Found) -> Result<()> {
        let (Wanted::Exactly(kept), false, table) = (&request.columns, self.force, &request.table) else {
            return Ok(());
        };
        let goes = |name: &&String| kept.iter().chain(table.key_columns()).all(|column| column.name != **name);
        let reader = |slot: &SlotRecord| {
            let link = slot.link(&found.record.capture.id).filter(|_| !slot.expired)?;
            let read = Vec::from_iter(found.logged.iter().filter(goes).filter(|name| link.reads(name)).cloned());
            (!read.is_empty()).then(|| format!("job {} (slot {}) reads {}", slot.job, slot.label(), read.join(", ")))
        };
        let readers = Vec::from_iter(SlotRecord::all(session, &found.record.capture.schema)?.iter().filter_map(reader));
        if !readers.is_empty() {
            refuse!(
                "Columns of {} would be logged no more, but {}. Restore those jobs without these columns first, or give --force to stop them.",
                table.name,
                readers.join("; ")
            );
        }
        Ok(())
    }
}

fn left_out(mode: Mode, table: &Table, logged: &[&Column]) -> Vec<String> {
    let names = table.columns.iter().map(|column| column.name.clone());
    names.filter(|name| !mode.emits_upserts() && logged.iter().all(|column| column.name != *name)).collect()
}

pub fn run(admin: &Admin, request: &Request) -> Result<Vec<Installed>> {
    let session = &mut admin.session();
    let tables = capturable_tables(admin, session)?;
    let config = &admin.config;
    let requests = request.for_tables(config.mode, &tables)?;
    admin.doing(format!("Installing capture on {} table(s)", tables.len()));
    let schema = session.retry(|session| CaptureSchema::open(session, &config.capture.schema, None))?;
    let before = session.retry(|session| install::find(session, &schema, config.mode, &requests))?;
    for (wanted, found) in requests.iter().zip(&before) {
        found.iter().try_for_each(|found| session.retry(|session| request.check_readers(session, wanted, found)))?;
    }
    let installed = session.retry_past_drops(|session| install::ensure(session, &schema, config, &requests))?;
    let mut records = session.retry(|session| captures::all(session, &schema))?.records;
    records.retain(|record| installed.contains(&record.capture));
    let health = session.retry(|session| HealthCheck::read(session, &records))?;
    let mut results = Vec::new();
    for ((table, capture), before) in tables.iter().zip(&installed).zip(before) {
        let Some(record) = records.iter().find(|record| record.capture == *capture) else {
            refuse!("Someone removed the capture of {} just now. Run the command again.", table.name);
        };
        admin.doing(format!("Counting the rows of {}", table.name));
        session.retry_past_drops(|session| {
            if let Some(cause) = disarm::if_flawed(session, &health, record)? {
                refuse!("The new capture of {} does not work: {cause}. `hana-cdc doctor` may tell why.", table.name);
            }
            // Without a first count, a TRUNCATE before the first job would go unseen.
            row_count::check_count_now(session, capture, config.capture.seal_rows)?;
            seal::everything(session, &[capture], config.capture.seal_rows, |session, _| {
                record_use(session, &[capture])
            })
        })?;
        results.push(Installed {
            table: table.name.clone(),
            capture: capture.id.clone(),
            is_new: !before.is_some_and(|found| found.is_final()),
            not_logged: left_out(config.mode, table, &health.logged(&record.current.generation).collect::<Vec<_>>()),
        });
    }
    admin.doing("Filling mirrors");
    let followed = Vec::from_iter(installed.iter().zip(&tables));
    session.retry_past_drops(|session| upkeep::ensure(session, &schema, config, Wish::of(config), &followed))?;
    Ok(results)
}

/// Only reads, so it tries no type in a scratch table and notes no flaw.
pub fn script(admin: &Admin, request: &Request) -> Result<Script> {
    let session = &mut admin.session();
    let tables = capturable_tables(admin, session)?;
    session.retry(|session| write_script(admin, session, &tables, request))
}

fn write_script(admin: &Admin, session: &mut Session, tables: &[Table], request: &Request) -> Result<Script> {
    let mode = admin.config.mode;
    let schema = CaptureSchema::find(session, &admin.config.capture.schema)?;
    let mut script = Script::careful();
    let requests = request.for_tables(mode, tables)?;
    let mut found = Vec::from_iter(requests.iter().map(|_| None));
    if schema.missing.is_empty() {
        found = install::look_up(session, &schema, mode, &requests)?;
    } else {
        script.note("The tables that all captures share.");
        script.add(schema.missing.clone());
    }
    let mut chooser = ColumnChooser::new(session, &schema, &admin.config)?;
    chooser.untried_types = Some(request.lobs == Lobs::Copy || !request.columns.is_empty());
    let (wish, options) = (Wish::of(&admin.config), &admin.config.capture.mirror);
    let names = Vec::from_iter(tables.iter().map(|table| table.name.clone()));
    let mut budget = Budget::read(session, schema.missing.is_empty().then_some(schema.name.as_str()), options, &names)?;
    for (wanted @ CaptureRequest { table, .. }, found) in requests.iter().zip(found) {
        if let Some(found) = &found {
            if found.is_final() {
                script.note(&format!("{} already has capture {}.", table.name, found.record.capture.id));
                continue;
            }
            request.check_readers(session, wanted, found)?;
        }
        let definition = chooser.define(session, mode, wanted, found.as_ref().map(Found::as_predecessor))?;
        script.note(&format!("Capture {} on {}.", definition.generation.capture.id, table.name));
        if !definition.is_first() {
            script.note(
                "These triggers take over from the present ones when you run `hana-cdc maintain` after this script.",
            );
        }
        let left_out = left_out(mode, table, &definition.columns.iter().collect::<Vec<_>>());
        if !left_out.is_empty() && request.columns.is_empty() {
            script.note(&format!(
                "Not logged: {}. `--lobs copy` adds LOB, spatial, array and vector columns; `hana-cdc doctor` tells whether triggers copy them here.",
                left_out.join(", ")
            ));
        }
        if let Some(mirror) = found.as_ref().filter(|found| found.record.mirror.is_some()) {
            if let Some(reason) = upkeep::obstacle(&definition.columns) {
                refuse!("The mirror of {} would have to go, since {reason}. Run this without --print.", table.name);
            }
            script.add(upkeep::add_columns(session, &mirror.record.capture, &definition.columns)?);
        }
        script.add(objects::install(&definition));
        let bytes = budget.bytes(table, definition.columns.len());
        let is_wanted =
            definition.is_first() && wish != Wish::AsItIs && upkeep::obstacle(&definition.columns).is_none();
        if is_wanted && (wish == Wish::Always || budget.admit(bytes, 0, options.max_bytes).is_none()) {
            script.note("Its mirror, which the first job fills.");
            script.add(upkeep::create(
                &definition.generation.capture,
                table,
                &definition.columns,
                wish.limit(options),
                bytes,
            ));
        }
    }
    Ok(script)
}
