//! One table with its jobs and commands, and what must hold once they have all settled.

use std::{collections::BTreeMap, thread::JoinHandle};

use hana_engine::api::{
    Class, Error, Result, Stop,
    admin::{Admin, maintain, status, suspend},
};
use hana_rig::{Checkpoint, Hana, Job, Options, Sandbox, wait_until};

/// A job, whether it runs or not.
pub struct Member {
    pub options: Options,
    /// What its sink should equal.
    pub query: String,
    pub job: Option<Job>,
    pub saved: Checkpoint,
    pub failure: Option<Error>,
}

pub struct World {
    pub sandbox: Sandbox,
    /// For the table `T`, with no columns declared.
    pub options: Options,
    /// By their application names.
    pub jobs: BTreeMap<&'static str, Member>,
    pub commands: BTreeMap<&'static str, (Stop, JoinHandle<Result<()>>)>,
    /// Something was done that loses changes, or takes away a column that a job needs.
    pub may_stop: bool,
    /// A record may show values that changed without being logged, before the job finds that gap and stops.
    pub may_misfit: bool,
    /// This job stopped while the server held or cut its statements, so it may not have left its error there.
    pub stopped_unheard: Option<&'static str>,
    pub added_columns: usize,
    writes: usize,
}

impl World {
    pub fn new(hana: &Hana, mirror: &str) -> Self {
        let mut sandbox = Sandbox::on(hana);
        sandbox.db.run(
            "CREATE COLUMN TABLE T (ID INTEGER PRIMARY KEY, V NVARCHAR(20), W INTEGER, U INTEGER); \
             INSERT INTO T SELECT GENERATED_PERIOD_START, 'v', 1, 2 FROM SERIES_GENERATE_INTEGER(1, 1, 7)",
        );
        let options = sandbox.table("T").spec("checkpointing", true.into()).with(&[
            ("capture.mirror", mirror),
            ("capture.mirror.max-size", "64 KiB"),
            ("capture.retention", "0"),
            ("capture.audit-interval", "1 ms"),
            ("heartbeat.interval", "250 ms"),
            ("connection.max-retry-timeout", "50 ms"),
            ("scan.partition.num", "1"),
        ]);
        Self {
            sandbox,
            options,
            jobs: BTreeMap::new(),
            commands: BTreeMap::new(),
            may_stop: false,
            may_misfit: false,
            stopped_unheard: None,
            added_columns: 0,
            writes: 0,
        }
    }

    /// A job that reads the key and this column, or else follows all columns.
    pub fn add_job(&mut self, name: &'static str, options: &Options, column: Option<(&str, &str)>) {
        let options = options.with(&[("application-name", name)]);
        let (options, columns) = match column {
            Some(column) => (options.columns(&[("ID", "INT"), column]), format!("ID, {}", column.0)),
            None => (options, "*".to_owned()),
        };
        let query = format!("SELECT {columns} FROM T");
        self.jobs.insert(name, Member { options, query, job: None, saved: Checkpoint::default(), failure: None });
    }

    /// From its last checkpoint, if it has one.
    pub fn run_job(&mut self, name: &str) {
        let member = self.jobs.get_mut(name).unwrap();
        if member.job.is_none() && member.failure.is_none() {
            member.job.insert(Job::restore(&member.options, 1, &member.saved).unwrap()).lenient |= self.may_misfit;
        }
    }

    pub fn checkpoint(&mut self, name: &str) {
        let member = self.jobs.get_mut(name).unwrap();
        if let Some(job) = &mut member.job {
            member.saved = job.checkpoint();
        }
    }

    pub fn stop_job(&mut self, name: &str) {
        self.jobs.get_mut(name).unwrap().job = None;
    }

    pub fn run_command(
        &mut self,
        name: &'static str,
        options: &Options,
        command: impl FnOnce(&Admin) -> Result<()> + Send + 'static,
    ) {
        let admin = options.with(&[("application-name", name)]).admin();
        self.commands.insert(name, (admin.stop().clone(), std::thread::spawn(move || command(&admin))));
    }

    pub fn has_ended(&self, command: &str) -> bool {
        self.commands.get(command).is_none_or(|(_, thread)| thread.is_finished())
    }

    /// A command may refuse, in words of ours. It may not pass on an error of HANA's.
    pub fn finish_command(&mut self, name: &str) {
        self.until(name, |world| world.has_ended(name));
        if let Some(Err(error)) = self.commands.remove(name).map(|(_, thread)| thread.join().unwrap()) {
            let is_refusal = matches!(error.class, Class::Stop | Class::Gap | Class::Interrupted);
            assert!(is_refusal && !error.message.contains("HANA error"), "{name} failed: {error}");
        }
    }

    /// Runs the jobs until the condition holds. As in Flink, one that can restart does.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) {
        wait_until(what, || {
            for member in self.jobs.values_mut() {
                while let Some(job) = &mut member.job {
                    match job.step() {
                        Ok(true) => {}
                        Ok(false) => break,
                        Err(error) if !error.is_permanent() => job.restart(1),
                        Err(error) => (member.job, member.failure) = (None, Some(error)),
                    }
                }
            }
            done(self)
        });
    }

    /// Whether the job has stopped, or its sink equals the table.
    pub fn has_converged(&mut self, name: &str) -> bool {
        let member = &self.jobs[name];
        let Some(job) = &member.job else { return true };
        let mut rows = self.sandbox.db.try_rows(&member.query).ok();
        rows.iter_mut().for_each(|rows| rows.sort());
        job.metric("isStreamReading") == 1 && Some(job.rows()) == rows
    }

    /// Changes, deletes and inserts a row, and leaves as many as there were.
    pub fn write(&mut self) -> Result<()> {
        self.writes += 1;
        let id = 1_000_000 + self.writes;
        let statements = [
            format!("UPDATE T SET V = '{id}' WHERE ID = 1 OR ID > 1000000"),
            format!("INSERT INTO T (ID, V) VALUES ({id}, 'new')"),
            format!("DELETE FROM T WHERE ID IN (2, {id} - 1)"),
        ];
        statements.iter().try_for_each(|statement| self.sandbox.db.try_run(statement).map(drop))
    }

    /// The options for a command about the whole capture schema.
    pub fn everywhere(&self) -> Options {
        self.options.without(&["table-name"])
    }

    fn resume(&mut self) {
        self.run_command("resume", &self.options.clone(), |admin| suspend::resume(admin, false, false).map(drop));
        self.finish_command("resume");
    }

    /// Does what the manual asks of people, and checks what must then hold.
    pub fn settle_and_check(mut self) {
        for name in Vec::from_iter(self.commands.keys().copied()) {
            self.finish_command(name);
        }
        self.resume();
        let names = Vec::from_iter(self.jobs.keys().copied());
        names.iter().for_each(|name| self.run_job(name));
        if self.write().is_err() {
            self.until("writes work, or no job is left to see to that", |world| {
                world.write().is_ok() || world.jobs.values().all(|member| member.job.is_none())
            });
        }
        self.until("each sink equals the table", |world| {
            names.iter().for_each(|name| world.checkpoint(name));
            names.iter().all(|name| world.has_converged(name))
        });
        let request = if self.jobs.values().any(|member| member.job.is_some()) { self.sandbox.ask_audit() } else { 0 };
        self.until("each job has audited itself", |world| {
            let audits =
                |member: &&Member| member.job.is_some() && member.options.config().unwrap().audit_interval.is_some();
            world.sandbox.audit_answers(request).len() >= world.jobs.values().filter(audits).count()
        });
        for (name, member) in &self.jobs {
            if let Some(error) = &member.failure {
                assert!(self.may_stop && !error.message.contains("HANA error"), "job {name} stopped: {error}");
                let status = status::run(&self.everywhere().admin()).unwrap();
                let is_told = !error.is_gap() || member.saved.coordinator.is_empty() || !status.problems.is_empty();
                assert!(
                    is_told || self.stopped_unheard == Some(name),
                    "status hides: {error}\n{}",
                    serde_json::json!(status)
                );
            }
        }
        names.iter().for_each(|name| self.stop_job(name));
        let done = maintain::run(&self.everywhere().admin()).unwrap();
        assert_eq!(done.failing_writes, [""; 0]);
        self.write().expect("the application can write");
        self.sandbox.check_records();
        let modes = format!(
            "SELECT CAPTURE_MODE FROM {}.CAPTURES WHERE STATE = 'ACTIVE' AND LOGGING IS NULL",
            self.sandbox.capture_schema
        );
        let triggers = |row: &Vec<String>| {
            [("rows", 4), ("keys", 3)].iter().find(|(mode, _)| row[0] == *mode).map_or(0, |pair| pair.1)
        };
        // A start that was cut short may not even have made the schema's tables.
        let needed: i64 = self.sandbox.db.try_rows(&modes).unwrap_or_default().iter().map(triggers).sum();
        assert_eq!(self.sandbox.trigger_count(), needed, "triggers are left over, or missing");
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.sandbox.db.run("CALL SIM.CLEAR()");
        self.commands.values().for_each(|(stop, _)| stop.stop());
        self.jobs.clear();
    }
}
