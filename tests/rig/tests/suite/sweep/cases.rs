//! Where a case begins, and what its actor and its rival can do.

use hana_engine::api::{
    Result, Spec,
    admin::{
        Admin, Line,
        clean_up::CleanUp,
        install::{self, Lobs},
        maintain, reload, status, suspend, uninstall, verify,
    },
    connection::{Connector, Sql},
    host::{Host, HostState},
    random,
};
use hana_rig::{Db, Hana, wait_until};

use super::world::World;

pub const STARTS: [&str; 16] = [
    "none",
    "none-unmirrored",
    "recording",
    "building",
    "tailing",
    "plain",
    "mirrored",
    "suspended",
    "mending",
    "overflowed",
    "disabled",
    "successor",
    "successor-unmirrored",
    "job-behind",
    "suspended-unmirrored",
    "disabled-unmirrored",
];
/// They can be the actor or the rival.
pub const ACTORS: [&str; 16] = [
    "start",
    "restore",
    "replan",
    "upkeep",
    "tail",
    "install",
    "narrow",
    "maintain",
    "suspend",
    "suspend-unmirrored",
    "resume",
    "uninstall",
    "uninstall-force",
    "reload",
    "status",
    "verify",
];
/// These can only be the rival. The first lets the start's unfinished work go on. The last two befall the actor itself.
pub const HARMS: [&str; 11] = [
    "finish",
    "truncate",
    "disable",
    "outgrow",
    "widen",
    "drop-column",
    "rename-column",
    "replace-column",
    "recreate",
    "cut",
    "death",
];

/// The job that most starts have.
const MAIN: &str = "main";
/// The starts where a first job or a `tail` is held in the middle of its work, by the fault and under the name `first`.
const UNFINISHED: [&str; 3] = ["recording", "building", "tailing"];

/// The starts where a table without a mirror has no working triggers, and nothing was written since.
const LAPSED: [&str; 2] = ["suspended-unmirrored", "disabled-unmirrored"];

#[derive(Clone, Copy)]
pub struct Case {
    pub start: &'static str,
    pub actor: &'static str,
    pub rival: &'static str,
}

impl Case {
    fn has(&self, deeds: &[&str]) -> bool {
        deeds.contains(&self.actor) || deeds.contains(&self.rival)
    }

    pub fn makes_sense(&self) -> bool {
        let (has_main, needs_it_running) = (self.has_main(), self.has(&["replan", "upkeep"]));
        if self.rival == "finish" && !UNFINISHED.contains(&self.start) {
            return false;
        }
        let is_one_job_twice = self.has(&["restore"]) && (needs_it_running || self.actor == self.rival);
        let only_reads = ["status", "verify"].contains(&self.rival);
        !is_one_job_twice && !only_reads && (has_main || !needs_it_running && !self.has(&["restore", "reload"]))
    }

    /// Cases of one start, actor and shape are set up alike, and so share a clean run.
    pub fn shape(&self) -> [bool; 2] {
        [&["replan", "widen", "drop-column", "rename-column", "replace-column"][..], &["replan", "upkeep"]]
            .map(|deeds| self.has(deeds))
    }

    fn has_main(&self) -> bool {
        !self.start.starts_with("none") && !UNFINISHED.contains(&self.start)
    }

    fn keeps_mirror(&self) -> bool {
        ["mirrored", "suspended", "overflowed", "disabled", "successor", "job-behind"].contains(&self.start)
    }

    pub fn set_up(&self, hana: &Hana) -> World {
        let mut world = World::new(hana, if self.keeps_mirror() || self.start == "none" { "auto" } else { "never" });
        let is_unlogged = self.has(&["truncate", "disable", "recreate"]);
        world.may_stop = is_unlogged && !self.keeps_mirror()
            || self.has(&["uninstall-force", "drop-column", "rename-column", "replace-column"])
                && (!self.keeps_mirror() || self.has(&["start", "uninstall-force", "replace-column"]))
            || self.has(&["outgrow"]) && ["overflowed", "disabled"].contains(&self.start);
        world.may_misfit =
            !self.keeps_mirror() && (is_unlogged && self.has(&["replan", "reload"]) || self.has(&["replace-column"]));
        let has_lapse = LAPSED.contains(&self.start) || self.has(&["suspend-unmirrored"]) && !self.keeps_mirror();
        world.may_stop |= has_lapse && self.has(&["upkeep", "outgrow", "widen"]);
        if !self.has_main() {
            self.leave_unfinished(&mut world);
            return world;
        } else if self.start == "overflowed" {
            world.options = world.options.with(&[("capture.max-log-rows", "8000")]);
        }
        let ([follows_columns, is_running], options) = (self.shape(), world.options.clone());
        for name in [MAIN, "behind"].into_iter().take(if self.start == "job-behind" { 2 } else { 1 }) {
            world.add_job(name, &options, Some(("V", "STRING")).filter(|_| !follows_columns));
            world.run_job(name);
            world.until("the first job has its snapshot", |world| world.has_converged(name));
            world.until("its slot knows of its sums", |world| {
                world.sandbox.count("SLOT_CAPTURES WHERE PROGRESS = 0") == 0
            });
            world.checkpoint(name);
            world.stop_job(name);
        }
        self.leave_start_state(&mut world);
        if is_running {
            world.run_job(MAIN);
            world.until("the first job runs", |world| is_quiet(world, MAIN));
        }
        world
    }

    fn leave_unfinished(&self, world: &mut World) {
        let statement = match self.start {
            "recording" => "GENERATIONS (ID, CAPTURE_ID",
            "building" => "AFTER UPDATE ON",
            "tailing" => TAIL_ENDS,
            _ => return,
        };
        world.sandbox.db.run(&format!("CALL SIM.FAULT('first', '*/first', '{statement}', 'hold')"));
        Deed::new(if self.start == "tailing" { "tail" } else { "start" }, "first").begin(world);
        world.until("it is held", |world| world.sandbox.has_fired("first"));
    }

    fn leave_start_state(&self, world: &mut World) {
        if LAPSED.contains(&self.start) {
            world.write().unwrap();
        }
        let (admin, sandbox) = (world.options.admin(), &mut world.sandbox);
        match self.start {
            "suspended-unmirrored" => return drop(suspend::suspend_without_mirror(&admin, false).unwrap()),
            "disabled-unmirrored" => return sandbox.db.run("ALTER TABLE T DISABLE TRIGGER"),
            "suspended" | "mending" => drop(suspend::suspend(&admin, false, |_| Ok(())).unwrap()),
            "overflowed" => sandbox.db.run(&format!("UPDATE {}.CEILINGS SET LAST_NUMBER = 0", sandbox.capture_schema)),
            "disabled" => sandbox.db.run("ALTER TABLE T DISABLE TRIGGER"),
            "successor" | "successor-unmirrored" => {
                sandbox.db.run("ALTER TABLE T ADD (SPARE INTEGER)");
                let mut owner = Db::new(&sandbox.options, None);
                for line in install::script(&admin, &request(&[])).unwrap().lines {
                    if let Line::Statement(statement) = line {
                        owner.try_run(&statement).unwrap();
                    }
                }
            }
            _ => {}
        }
        world.write().unwrap();
        if self.start == "mending" {
            suspend::resume(&admin, false, false).unwrap();
        }
    }
}

fn request(columns: &[&str]) -> install::Request {
    install::Request { lobs: Lobs::Try, columns: columns.iter().map(ToString::to_string).collect(), force: false }
}

/// Whether the job has stopped, waits for a person, or has emitted everything with no mend to come.
fn is_quiet(world: &mut World, name: &str) -> bool {
    let Some(job) = &world.jobs[name].job else { return true };
    let cdc = world.sandbox.capture_schema.clone();
    let unfinished = format!(
        "SELECT 1 FROM {cdc}.CAPTURES WHERE MENDS_ASKED > COALESCE(MENDS_DONE, 0) OR MIRROR_ID IS NOT NULL AND MIRROR_LIMIT = 0 AND LOGGING IS NULL \
         UNION ALL SELECT 1 FROM {cdc}.CAPTURES C JOIN SYS.TABLES T ON T.SCHEMA_NAME = '{cdc}' AND T.TABLE_NAME = C.ID || '_MIRROR' WHERE C.MIRROR_ID IS NULL"
    );
    job.metric("numTablesSuspended") == 1
        || world.has_converged(name) && world.sandbox.db.try_rows(&unfinished).is_ok_and(|rows| rows.is_empty())
}

/// One thing that somebody does, under an application name that faults can aim at.
pub struct Deed {
    what: &'static str,
    pub application: &'static str,
}

impl Deed {
    /// `role` is `actor` or `rival`.
    pub fn new(what: &'static str, role: &'static str) -> Self {
        Self { what, application: if ["restore", "replan", "upkeep"].contains(&what) { MAIN } else { role } }
    }

    pub fn begin(&self, world: &mut World) {
        let (name, options, everywhere) = (self.application, world.options.clone(), world.everywhere());
        let sql = |world: &mut World, script: String| {
            let mut db = world.sandbox.connect_as(name);
            // A statement may meet triggers that fail writes, or a table that a rival has changed.
            world.run_command(name, &options, move |_| {
                script.split("; ").for_each(|statement| drop(db.try_run(statement)));
                Ok(())
            });
        };
        match self.what {
            "start" => {
                // A job stops if its log loses a user that it has asked for.
                let (column, user) = if name == "actor" { ("W", "app_user") } else { ("U", "db_user") };
                world.add_job(name, &options.with(&[("metadata.list", user)]), Some((column, "INT")));
                world.run_job(name);
            }
            "restore" => world.run_job(name),
            "replan" => {
                world.added_columns += 1;
                let script = format!("ALTER TABLE T ADD (N{} INTEGER DEFAULT 5)", world.added_columns);
                let (mut db, options) = (world.sandbox.connect_as("change"), options.clone());
                world.run_command("change", &options, move |_| db.try_run(&script).map(drop));
            }
            "finish" => world.sandbox.release("first"),
            "upkeep" => drop(world.write()),
            "tail" => world.run_command(name, &options, tail),
            "install" => world.run_command(name, &options, |admin| install::run(admin, &request(&[])).map(drop)),
            "narrow" => world.run_command(name, &options, |admin| install::run(admin, &request(&["V"])).map(drop)),
            "maintain" => world.run_command(name, &everywhere, |admin| maintain::run(admin).map(drop)),
            "suspend" => {
                world.run_command(name, &options, |admin| suspend::suspend(admin, false, |_| Ok(())).map(drop))
            }
            "suspend-unmirrored" => {
                world.run_command(name, &options, |admin| suspend::suspend_without_mirror(admin, false).map(drop))
            }
            "resume" => world.run_command(name, &options, |admin| suspend::resume(admin, false, false).map(drop)),
            "uninstall" | "uninstall-force" => {
                let request = uninstall::Request { all: false, capture: None, force: self.what != "uninstall" };
                world.run_command(name, &options, move |admin| uninstall::run(admin, &request).map(drop));
            }
            "reload" => world.run_command(name, &options, |admin| {
                reload::run(admin, &reload::Request { slot: None, sink_emptied: false, condition: None }).map(drop)
            }),
            "status" => world.run_command(name, &everywhere, |admin| status::run(admin).map(drop)),
            "verify" => world.run_command(name, &options, |admin| {
                verify::against_mirrors_and_jobs(admin, &verify::Request { ranges: 2, reset: false }).map(drop)
            }),
            "outgrow" => {
                let mut db = world.sandbox.connect_as(name);
                world.run_command(name, &everywhere, move |admin| {
                    db.run(
                        "INSERT INTO T (ID) SELECT GENERATED_PERIOD_START FROM SERIES_GENERATE_INTEGER(1, 100, 2600)",
                    );
                    maintain::run(admin).map(drop)
                });
            }
            "truncate" => sql(world, "TRUNCATE TABLE T".into()),
            "disable" => sql(world, "ALTER TABLE T DISABLE TRIGGER; UPDATE T SET V = 'unlogged'".into()),
            "widen" => sql(world, "ALTER TABLE T ALTER (V NVARCHAR(40)); UPDATE T SET V = LPAD('x', 30, 'x')".into()),
            "drop-column" => sql(world, "ALTER TABLE T DROP (W)".into()),
            "rename-column" => sql(world, "RENAME COLUMN T.W TO RENAMED".into()),
            "replace-column" => sql(world, "ALTER TABLE T DROP (W); ALTER TABLE T ADD (W INTEGER)".into()),
            "recreate" => {
                let extra = world.sandbox.db.try_rows("SELECT SPARE FROM T").map_or("", |_| ", SPARE INTEGER");
                let columns = format!("ID INTEGER PRIMARY KEY, V NVARCHAR(20), W INTEGER, U INTEGER{extra}");
                sql(
                    world,
                    format!(
                        "DROP TABLE T; CREATE COLUMN TABLE T ({columns}); INSERT INTO T (ID, V) VALUES (1, 'again')"
                    ),
                );
            }
            other => panic!("nobody can {other}"),
        }
    }

    pub fn has_ended(&self, world: &mut World) -> bool {
        let name = self.application;
        match self.what {
            // A job that needs a new column waits for a table whose triggers are off.
            "start" if world.jobs[name].job.as_ref().is_some_and(|job| job.metric("isStreamReading") == 0) => {
                let off = format!(
                    "SELECT 1 FROM {}.CAPTURES WHERE LOGGING IN ('OFF', 'SUSPENDED')",
                    world.sandbox.capture_schema
                );
                world.sandbox.db.try_rows(&off).is_ok_and(|rows| !rows.is_empty())
            }
            "finish" => world.has_ended("first") && (!world.jobs.contains_key("first") || is_quiet(world, "first")),
            "start" | "restore" => is_quiet(world, name),
            "replan" => {
                world.has_ended("change")
                    && (is_quiet(world, name) || world.sandbox.count("CAPTURES WHERE LOGGING = 'OFF'") > 0)
            }
            "upkeep" => {
                world.checkpoint(name);
                let is_purged = |world: &mut World| world.sandbox.count("CAPTURES WHERE HORIZON < LAST_EPOCH") == 0;
                is_quiet(world, name) && (world.jobs.len() > 1 || world.jobs[name].job.is_none() || is_purged(world))
            }
            _ => world.has_ended(name),
        }
    }

    /// For a deed whose connections are all being cut.
    pub fn kill(&self, world: &mut World) {
        if let Some((stop, thread)) = world.commands.remove(self.application) {
            stop.stop();
            // No stop ends the cleaning up after a `tail`, so that dies at its next statement.
            if self.what == "tail" {
                world.sandbox.release("point");
            }
            wait_until("the command has died", || thread.is_finished());
            drop(thread.join().unwrap());
        } else {
            world.stop_job(self.application);
        }
    }
}

const TAIL_ENDS: &str = "SELECT 1 AS TAIL_ENDS FROM DUMMY";

/// What `hana-cdc tail` does without a state, until it has started.
fn tail(admin: &Admin) -> Result<()> {
    let mut spec = Spec { bounded: false, parallelism: 1, run_id: random::token().to_string(), ..admin.scan(None) };
    let clean_up = CleanUp::prepare(admin, &mut spec)?;
    let (host, began) = (Host::open(spec, &HostState::default())?, std::time::Instant::now());
    let mut polled = Ok(());
    // A person ends one that waits for a suspended table.
    while polled.is_ok() && !host.has_started() && began.elapsed().as_secs() < 2 {
        polled = admin.stop().check().and_then(|()| host.poll(0)).map(|_| host.wait(0));
    }
    drop(host);
    let mut session = Connector::new(&admin.config.connect, "", admin.stop()).session();
    session.retry(|session| session.exists(&Sql::verbatim(TAIL_ENDS)))?;
    clean_up.run().and(polled)
}
