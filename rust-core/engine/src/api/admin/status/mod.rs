//! Where each job and each table stands, and what somebody must do. It only reads.

mod jobs;
mod lag;
mod tables;

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use serde::Serialize;

use self::lag::Lags;
pub use self::{
    jobs::{AuditShown, JobStatus, JobTable, SlotStatus},
    lag::Lag,
    tables::{MirrorStatus, TableStatus},
};
use super::{Admin, captures};
use crate::{
    db::Session,
    model::{Epoch, Name, Result},
    modes::log::{
        life::{harm::Obstacle, observed::Observed, reconcile::Site},
        stored::slot::SlotRecord,
    },
};

/// A watch keeps HANA busy for at most one part in this many of the time.
const WATCH_SHARE: u32 = 5;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Where the application's writes fail, and who must do what.
    pub failing_writes: Vec<String>,
    /// All that somebody must act on, failing writes first.
    pub problems: Vec<Advice>,
    /// What may be left as it is.
    pub notes: Vec<Advice>,
    pub epoch: Epoch,
    pub jobs: Vec<JobStatus>,
    pub tables: Vec<TableStatus>,
    pub slots: Vec<SlotStatus>,
}

impl Status {
    /// Makes a problem of each job that may return and is further behind than this, or whose lag is not known.
    pub fn require_lag_within(&mut self, most: Duration) {
        for job in self.jobs.iter().filter(|job| matches!(job.state, "running" | "stopped")) {
            let Some(table) = job.tables.iter().find(|table| table.lag.is_none_or(|lag| lag.seconds > most.as_secs()))
            else {
                continue;
            };
            let name = table.schema.as_ref().zip(table.table.as_ref()).map(|(schema, table)| Name::new(schema, table));
            let message = format!(
                "Job {} is further behind than --max-lag with {}, or in a phase that has no lag yet. To follow it:",
                job.name.as_ref().unwrap_or(&job.id),
                name.as_ref().map_or(table.capture.clone(), Name::to_string)
            );
            let argument = name.map(|name| name.argument() + " ").unwrap_or_default();
            self.problems.push(Advice::new(message, format_args!("status {argument}--watch")));
        }
    }
}

#[derive(Serialize)]
pub struct Advice {
    pub message: String,
    /// The command that ends it.
    pub command: String,
}

impl Advice {
    fn new(message: String, arguments: impl std::fmt::Display) -> Self {
        Self { message, command: format!("hana-cdc {arguments}") }
    }
}

/// What was read of the capture schema.
struct Facts<'a> {
    admin: &'a Admin,
    site: &'a Site,
    /// Of the chosen tables.
    captures: Vec<Observed>,
    slots: Vec<SlotRecord>,
}

pub fn run(admin: &Admin) -> Result<Status> {
    admin.doing("Reading the capture schema");
    look(admin, &mut admin.session())
}

/// Shows the status again and again, over one connection, until `show` breaks off or the command is interrupted.
pub fn watch(
    admin: &Admin,
    interval: Duration,
    mut show: impl FnMut(&Status) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let session = &mut admin.session();
    loop {
        let began = Instant::now();
        let status = look(admin, session)?;
        let pause = interval.max(began.elapsed() * (WATCH_SHARE - 1));
        if show(&status)?.is_break() {
            return Ok(());
        }
        admin.stop().sleep(pause)?;
    }
}

fn look(admin: &Admin, session: &mut Session) -> Result<Status> {
    session.retry(|session| {
        let site = Site::find(session, &admin.config.capture)?;
        match site.schema.damage() {
            Some(damage) => {
                let mut status = with_failing_writes(session, &site, &[])?;
                status.problems.push(Advice::new(format!("{damage} No job can run until its owner runs:"), "maintain"));
                Ok(status)
            }
            None => captures::usable(site, session)?.map_or(Ok(Status::default()), |site| read(admin, session, &site)),
        }
    })
}

fn with_failing_writes(session: &mut Session, site: &Site, captures: &[Observed]) -> Result<Status> {
    let failing = captures.iter().filter_map(|seen| Some(site.failing(seen.failing_table()?, Obstacle::NotTried)));
    let failing_writes =
        Vec::from_iter(failing.chain(site.failing_strays(session)?).map(|failing| failing.to_string()));
    let problems = failing_writes.iter().map(|failing| Advice::new(failing.clone(), "maintain")).collect();
    Ok(Status { failing_writes, problems, ..Status::default() })
}

fn read(admin: &Admin, session: &mut Session, site: &Site) -> Result<Status> {
    // Slots come first, so that a job which starts meanwhile does not seem to follow a capture that is gone.
    let slots = SlotRecord::all(session, &site.schema.name).map_err(|error| site.schema.explain(error))?;
    let (epoch, facts) =
        (site.list(session)?.0, Facts { admin, site, captures: captures::chosen(admin, session, site)?, slots });
    let (mut status, mut lags) =
        (Status { epoch, ..with_failing_writes(session, site, &facts.captures)? }, Lags::default());
    let follows = jobs::follows(&facts);
    tables::add(&mut status, session, &facts, &follows, &mut lags)?;
    jobs::add(&mut status, session, &facts, &follows, &mut lags)?;
    Ok(status)
}
