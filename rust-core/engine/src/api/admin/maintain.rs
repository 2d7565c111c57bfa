//! The upkeep that running jobs do, for captures that have none, and removing what no job will read.
//!
//! What stands in the way of one capture is reported, and keeps no other log from being purged.

use serde::Serialize;

use super::{Admin, captures, doctor};
use crate::{
    config::Config,
    db::{Session, server, sql, sql::quote},
    model::{Class, Error, Result, Ticks, refuse},
    modes::log::{
        backlog, ddl, disarm,
        health::HealthCheck,
        install,
        mirror::{
            Logging,
            pass::{Pass, Progress},
            upkeep,
        },
        objects,
        purge::Purge,
        records::{CaptureRecord, CaptureRecords, Phase, record_broken},
        row_count,
        schema::CaptureSchema,
        seal,
        slot::SlotRecord,
    },
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Done {
    /// Where the application's writes fail, and who must do what.
    pub failing_writes: Vec<String>,
    pub sealed_rows: i64,
    pub purged_rows: u64,
    pub expired_slots: Vec<String>,
    pub removed: Vec<Finding>,
    pub mended: Vec<Finding>,
    pub problems: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    pub schema: String,
    pub table: String,
    pub capture: String,
    pub reason: String,
}

fn finding(record: &CaptureRecord, reason: impl Into<String>) -> Finding {
    Finding {
        schema: record.table.schema.clone(),
        table: record.table.table.clone(),
        capture: record.capture.id.clone(),
        reason: reason.into(),
    }
}

fn missed(record: &CaptureRecord, cause: impl std::fmt::Display) -> Finding {
    finding(record, format!("changes may have been missed: {cause}"))
}

fn is_one_tables(error: &Error) -> bool {
    matches!(error.class, Class::Stop | Class::Restart)
}

struct Upkeep<'a> {
    session: Session,
    schema: &'a CaptureSchema,
    admin: &'a Admin,
    done: Done,
}

pub fn run(admin: &Admin) -> Result<Done> {
    if admin.names_tables() {
        refuse!("`maintain` looks after the whole capture schema. Name no table.");
    }
    let mut session = admin.session();
    let mut done = Done::default();
    session.retry(|session| CaptureSchema::upgrade(session, &admin.config.capture.schema))?;
    if let Some(schema) = &captures::schema(admin, &mut session)? {
        let mut upkeep = Upkeep { session, schema, admin, done };
        upkeep.run()?;
        done = upkeep.done;
    }
    Ok(done)
}

/// Only deletes the log rows that no slot needs any more, and returns how many they were.
pub fn purge(session: &mut Session, config: &Config) -> Result<u64> {
    let schema = CaptureSchema::find(session, &config.capture.schema)?;
    Purge::begin(session, &schema.name, |_| true, &config.capture)?.finish(session)
}

impl Upkeep<'_> {
    fn run(&mut self) -> Result<()> {
        let schema = self.schema;
        self.admin.doing("Looking for gaps");
        let mut records = self.records()?;
        // First of all, since a trigger that names a dropped column fails the application's writes.
        let failing = self.session.retry(|session| disarm::all(session, &records))?;
        self.done.failing_writes = failing.iter().map(ToString::to_string).collect();
        records = self.records()?;
        let now_broken = Vec::from_iter(records.iter().filter(|record| record.phase == Phase::Broken));
        self.done.problems.extend(now_broken.iter().map(|record| missed(record, &record.gap_cause)));
        records.retain(|record| record.phase == Phase::Active);
        let health =
            self.session.retry(|session| HealthCheck::read(session, &records)?.with_log_counts(session, &records))?;
        let sees_all = self.session.retry(|session| server::sees_everything(session, &schema.user))?;
        let mut sound = Vec::new();
        for record in &records {
            match self.attempt(record, |session| disarm::if_flawed(session, &health, record))? {
                Some(None) => sound.push(record),
                Some(Some(cause)) => {
                    // What this user cannot see is really gone.
                    if sees_all {
                        self.attempt(record, |session| record_broken(session, &record.current.generation, &cause))?;
                    }
                    self.done.problems.push(missed(record, cause));
                }
                None => {}
            }
        }
        for record in self.records()? {
            self.tidy(&record)?;
        }
        let mut logs = self.records()?;
        logs.retain(|record| record.phase == Phase::Active && health.tables.contains_key(&record.log()));
        for record in logs.iter().filter(|record| !record.is_suspended()) {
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
        self.mend(&sound, &health)?;
        self.admin.doing("Purging");
        let has_log = |record: &CaptureRecord| logs.iter().any(|log| log.capture == record.capture);
        let purged = self.session.retry(|session| {
            let mut purge = Purge::begin(session, &schema.name, has_log, &self.admin.config.capture)?;
            Ok((purge.finish(session)?, purge.expired_slots))
        });
        let (rows, expired) = purged.map_err(|error| schema.explain(error))?;
        self.done.purged_rows = rows;
        self.done.expired_slots = expired.iter().map(|slot| slot.label().to_owned()).collect();
        self.remove_unused()?;
        let hosts = self.session.retry(server::index_servers)?;
        for record in self.records()?.iter().filter(|record| sound.iter().any(|sound| sound.capture == record.capture))
        {
            let config = &self.admin.config;
            self.attempt(record, |session| install::improve(session, schema, config, record, hosts))?;
        }
        self.session.retry(|session| doctor::remove_leftovers(session, schema))
    }

    fn records(&mut self) -> Result<Vec<CaptureRecord>> {
        Ok(self.session.retry(|session| captures::all(session, self.schema))?.records)
    }

    /// Notes a refusal or a timeout as this capture's problem, and gives `None` for it.
    fn attempt<T>(&mut self, record: &CaptureRecord, work: impl FnMut(&mut Session) -> Result<T>) -> Result<Option<T>> {
        match self.session.retry_past_drops(work) {
            Err(error) if is_one_tables(&error) => {
                // In an outage, going on would only use up the retries for every other capture too.
                server::now(&mut self.session)?;
                self.done.problems.push(finding(record, error.message));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn seal(&mut self, record: &CaptureRecord, counts: bool) -> Result<()> {
        self.admin.doing(format!("Sealing the log of {}", record.table));
        let budget = self.admin.config.capture.seal_rows;
        self.attempt(record, |session| {
            backlog::shorten(session, &[&record.capture], budget)?;
            if record.is_fed_by_triggers() && backlog::has_unsealed(session, &record.current.generation)? {
                seal::all_visible(session, &[&record.capture])?;
            }
            if counts { row_count::check_count_now(session, &record.capture, budget) } else { Ok(()) }
        })
        .map(drop)
    }

    /// Does for each mirror what a job would: replaces dropped triggers, makes the compare that is owed, and keeps to the budget.
    fn mend(&mut self, sound: &[&CaptureRecord], health: &HealthCheck) -> Result<()> {
        let (schema, config) = (self.schema, &self.admin.config);
        let is_sound = |record: &CaptureRecord| sound.iter().any(|sound| sound.capture == record.capture);
        for record in self.records()?.iter().filter(|record| is_sound(record) && record.can_mend() && !record.is_calm())
        {
            self.admin.doing(format!("Mending {}", record.table));
            let mend = |session: &mut Session| {
                if record.logging == Logging::Dropped {
                    install::replace_dropped(session, schema, config, record)?;
                }
                Pass::run(session, config, &record.capture, false)
            };
            if self.attempt(record, mend)? == Some(Some(Progress::Done)) {
                self.done.mended.push(finding(
                    record,
                    if record.mends.is_planned { "it was resumed" } else { &record.mends.cause },
                ));
            }
        }
        let records = Vec::from_iter(self.records()?.into_iter().filter(is_sound));
        self.session.retry(|session| upkeep::drop_unwanted(session, &schema.name, config, health, &records))
    }

    /// Completes or removes what was interrupted, and removes what is broken. A table that someone is installing on is left to them.
    fn tidy(&mut self, record: &CaptureRecord) -> Result<()> {
        if record.phase != Phase::Broken && !install::is_unfinished(record) {
            return Ok(());
        }
        self.admin.doing(format!("Removing what no job will read of {}", record.table));
        let (schema, config) = (self.schema, &self.admin.config);
        let tidy = |session: &mut Session| {
            let read = |session: &mut Session| CaptureRecords::one(session, &record.capture);
            let Some(before) = read(session)? else { return Ok(None) };
            install::finish_interrupted(session, config, &before)?;
            Ok(match (before.phase, read(session)?) {
                (Phase::Installing, _) => Some("its installation was interrupted".to_owned()),
                (Phase::Removing, _) => Some("its removal was interrupted".to_owned()),
                (_, Some(now)) if now.phase == Phase::Broken => {
                    remove_broken(session, &now)?.then(|| format!("it was broken ({})", now.gap_cause))
                }
                _ => None,
            })
        };
        let reason =
            self.attempt(record, |session| ddl::exclusively_unless_busy(session, &schema.name, &record.table, tidy))?;
        self.done.removed.extend(reason.flatten().flatten().map(|reason| finding(record, reason)));
        Ok(())
    }

    fn remove_unused(&mut self) -> Result<()> {
        let (schema, timeout) = (self.schema, Ticks::from(self.admin.config.capture.slot_timeout));
        let captures = self.session.retry(|session| captures::all(session, schema))?;
        for record in captures
            .records
            .iter()
            .filter(|record| record.phase == Phase::Active && captures.now - record.used_at > timeout)
        {
            let remove = |session: &mut Session| match mark_removing_if_unused(session, record)? {
                true => install::remove(session, record).map(|()| true),
                false => Ok(false),
            };
            if self
                .attempt(record, |session| ddl::exclusively_unless_busy(session, &schema.name, &record.table, remove))?
                == Some(Some(true))
            {
                self.done
                    .removed
                    .push(finding(record, "it had no slot, and no job took it up within 'capture.slot-timeout'"));
            }
        }
        Ok(())
    }
}

/// Returns false if a slot keeps it. Its logs then go, and its record stays, to tell that job the cause.
fn remove_broken(session: &mut Session, record: &CaptureRecord) -> Result<bool> {
    if SlotRecord::all(session, &record.capture.schema)?.iter().all(|slot| slot.link(&record.capture.id).is_none()) {
        return install::remove(session, record).map(|()| true);
    }
    let mut statements =
        Vec::from_iter(record.all_generations().flat_map(|other| objects::remove_generation(&other.generation)));
    statements.push(objects::drop_table(&record.capture.mirror()));
    ddl::drop_between_writers(session, &record.table, &statements).map(|()| false)
}

/// Returns false if a slot keeps the capture, or a job has taken it up since its record was read.
fn mark_removing_if_unused(session: &mut Session, record: &CaptureRecord) -> Result<bool> {
    let changed = session.execute(&sql!(
        "UPDATE {schema}.CAPTURES SET STATE = 'REMOVING' WHERE ID = {id} AND USED_AT = {used} \
         AND NOT EXISTS (SELECT 1 FROM {schema}.SLOT_CAPTURES C JOIN {schema}.SLOTS S ON S.ID = C.SLOT_ID WHERE C.CAPTURE_ID = {id})",
        schema = quote(&record.capture.schema),
        id = record.capture.id,
        used = record.used_at
    ))?;
    Ok(changed > 0)
}
