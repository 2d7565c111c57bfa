//! `status`: captures, slots, lag and log size. It only reads.

use std::time::Duration;

use hana_engine::{
    Result,
    capture::{Phase, Record, SlotRecord, schema::Schema, survey::Survey},
    session::Session,
    sql,
};
use hana_wire::calendar::TICKS_PER_SECOND;
use indicatif::{HumanBytes, HumanCount, HumanDuration};
use serde::Serialize;
use serde_json::json;

use crate::{
    captures,
    context::Context,
    progress,
    report::{self, Exit, Report},
};

#[derive(Default, Serialize)]
struct Status {
    epoch: i64,
    tables: Vec<TableStatus>,
    slots: Vec<SlotStatus>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TableStatus {
    schema: String,
    table: String,
    capture: String,
    mode: &'static str,
    state: &'static str,
    problem: Option<String>,
    log_rows: i64,
    log_bytes: i64,
    unsealed: Lag,
    /// The log is whole after this epoch.
    oldest_epoch: i64,
    slots: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SlotStatus {
    id: String,
    name: Option<String>,
    job: String,
    state: &'static str,
    epoch: i64,
    silent_seconds: u64,
    lag: Lag,
    captures: Vec<String>,
}

/// Changes that wait, and the age of the oldest.
#[derive(Clone, Copy, Default, Serialize)]
struct Lag {
    changes: u64,
    seconds: u64,
}

pub fn run(context: &Context<'_>) -> Result<Report> {
    let session = &mut context.session();
    progress::doing("Reading the capture schema");
    let status = match captures::schema(context, session)? {
        Some(schema) => session.retry(|session| read(context, session, &schema))?,
        None => Status::default(),
    };
    let wrong = status.tables.iter().any(|table| table.problem.is_some());
    Ok(Report::new(status.text(), json!(status)).exit(Exit::found_if(wrong)))
}

fn read(context: &Context<'_>, session: &mut Session, schema: &Schema) -> Result<Status> {
    let standing = captures::standing(session, schema)?;
    let records = captures::chosen(context, session, standing.records)?;
    let slots = SlotRecord::all(session, &schema.name)?;
    let survey = Survey::take(session, &schema.name, &records)?;
    let sizes = session.rows(&sql::operator::sizes(&schema.name))?;
    let mut lag = |record: &Record, epoch| -> Result<Lag> {
        if !survey.tables.contains_key(&record.capture.log()) {
            return Ok(Lag::default());
        }
        let row = session.row(&sql::operator::backlog(&record.capture, epoch))?;
        let age = row.number(1).map_or(0, |oldest| (standing.now - oldest).max(0));
        Ok(Lag { changes: row.int(0) as u64, seconds: (age / TICKS_PER_SECOND) as u64 })
    };
    let mut status = Status { epoch: standing.head.epoch, ..Status::default() };
    for record in &records {
        let keepers = || slots.iter().filter(|slot| slot.keeps(&record.capture.id));
        let (state, problem) = match (record.phase, survey.flaw(record)) {
            (Phase::Installing, _) => ("installing", None),
            (Phase::Removing, _) => ("removing", None),
            (Phase::Broken, _) => ("broken", Some(record.gap_cause.clone())),
            (Phase::Active, Some(cause)) => ("broken", Some(cause.to_string())),
            (Phase::Active, None) if keepers().any(|slot| slot.epoch < record.gap_epoch) => {
                ("gap", Some(record.gap_cause.clone()))
            }
            (Phase::Active, None) => ("active", None),
        };
        let log = record.capture.log().table;
        let size = sizes.iter().find(|row| row.text(0) == log).cloned().unwrap_or_default();
        status.tables.push(TableStatus {
            schema: record.table.schema.clone(),
            table: record.table.table.clone(),
            capture: record.capture.id.clone(),
            mode: record.capture.mode.name(),
            state,
            problem,
            log_rows: size.int(1),
            log_bytes: size.int(2).max(0),
            unsealed: lag(record, i64::MAX)?,
            oldest_epoch: record.horizon.max(record.gap_epoch),
            slots: keepers().count(),
        });
    }
    for slot in &slots {
        let kept: Vec<_> = records.iter().filter(|record| slot.keeps(&record.capture.id)).collect();
        if kept.is_empty() && context.names_tables() {
            continue;
        }
        let mut total = Lag::default();
        for record in &kept {
            let part = lag(record, slot.epoch)?;
            total = Lag { changes: total.changes + part.changes, seconds: total.seconds.max(part.seconds) };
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
            epoch: slot.epoch,
            silent_seconds: slot.silence.as_secs(),
            lag: total,
            captures: kept.iter().map(|record| record.capture.id.clone()).collect(),
        });
    }
    Ok(status)
}

fn age(seconds: u64) -> String {
    format!("{:#}", HumanDuration(Duration::from_secs(seconds)))
}

impl Lag {
    fn text(self) -> String {
        match self.changes {
            0 => "0".to_owned(),
            changes => format!("{} ({} old)", HumanCount(changes), age(self.seconds)),
        }
    }
}

impl Status {
    fn text(&self) -> String {
        let mut text = match self.tables.is_empty() {
            true => "No table has capture.\n".to_owned(),
            false => report::table(
                ["TABLE", "CAPTURE", "MODE", "STATE", "LOG ROWS", "LOG SIZE", "UNSEALED", "EPOCHS", "SLOTS"],
                self.tables.iter().map(|table| {
                    [
                        format!("{}.{}", table.schema, table.table),
                        table.capture.clone(),
                        table.mode.to_owned(),
                        table.state.to_owned(),
                        HumanCount(table.log_rows.max(0) as u64).to_string(),
                        HumanBytes(table.log_bytes as u64).to_string(),
                        table.unsealed.text(),
                        format!("{}..{}", table.oldest_epoch, self.epoch),
                        table.slots.to_string(),
                    ]
                }),
            ),
        };
        if !self.slots.is_empty() {
            text += "\n";
            text += &report::table(
                ["SLOT", "NAME", "JOB", "STATE", "HEARTBEAT", "EPOCH", "LAG", "TABLES"],
                self.slots.iter().map(|slot| {
                    [
                        slot.id.clone(),
                        slot.name.clone().unwrap_or("-".to_owned()),
                        slot.job.clone(),
                        slot.state.to_owned(),
                        format!("{} ago", age(slot.silent_seconds)),
                        slot.epoch.to_string(),
                        slot.lag.text(),
                        slot.captures.len().to_string(),
                    ]
                }),
            );
        }
        for table in &self.tables {
            if let Some(problem) = &table.problem {
                text += &format!("\nChanges of {}.{} may have been missed: {problem}.\n", table.schema, table.table);
            }
        }
        text
    }
}
