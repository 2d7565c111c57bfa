//! A transport costs no new snapshot: jobs wait for a suspended or recreated table, and then get the difference.

use hana_engine::api::{
    Error,
    admin::{maintain, suspend},
};
use hana_rig::{Job, Options, Sandbox, assert_says, wait_until};

use crate::mirror::{DIFFERENCE, WRITES, mended, status, table};

/// What ABAP's dictionary does to convert a table.
const RENAME: &str = "RENAME TABLE T TO QCMT";
const CREATE: &str = "CREATE COLUMN TABLE T (ID INTEGER PRIMARY KEY, ADDED INTEGER, V NVARCHAR(40))";
const COPY: &str = "INSERT INTO T (ID, V) SELECT ID, V FROM QCMT; DROP TABLE QCMT";

fn suspend(options: &Options) {
    suspend::suspend(&options.admin(), false, |_| Ok(())).unwrap();
}

fn resume(options: &Options, force: bool) -> Option<String> {
    suspend::resume(&options.admin(), false, force).unwrap().remove(0).problem
}

/// The job runs on, and its other table shows that it is not stuck.
fn goes_on(sandbox: &mut Sandbox, job: &mut Job) {
    let count = job.record_count();
    sandbox.db.run("INSERT INTO OTHER SELECT COUNT(*) + 1, 'v' FROM OTHER");
    assert_eq!(job.records(count + 1).len(), count + 1);
}

#[test]
fn a_conversion_between_suspend_and_resume_costs_the_difference_alone() {
    for (mode, mirror) in [("rows", "auto"), ("rows", "never"), ("keys", "never"), ("compare", "auto")] {
        let mut sandbox = Sandbox::create();
        let command = table(&mut sandbox).with(&[("capture.mode", mode), ("capture.mirror", mirror)]);
        sandbox.simple_table("OTHER", 0);
        let options =
            command.without(&["table-name"]).with(&[("tables", "T,OTHER"), ("schema-change.enabled", "false")]);
        let mut job = Job::start(&options, 1);
        job.stream().checkpoint();
        let triggers = sandbox.trigger_count();
        suspend(&command);
        assert_eq!(sandbox.trigger_count(), triggers / 2);
        for step in [RENAME, CREATE, COPY, WRITES] {
            sandbox.db.run(step);
            goes_on(&mut sandbox, &mut job);
            let saved = job.checkpoint();
            job.restart(1);
            drop(job);
            job = Job::restore(&options, 1, &saved).unwrap();
            job.until(|job| job.metric("numTablesSuspended") == 1);
        }
        assert_eq!(job.record_count(), 4 + 4);
        assert_eq!((resume(&command, false), sandbox.trigger_count()), (None, triggers));
        let both = "SELECT ID, V FROM T UNION ALL SELECT * FROM OTHER";
        job.converge(&mut sandbox.db, both);
        assert!(mode == "keys" || job.record_count() == 8 + DIFFERENCE.len());
        let kept = if mirror == "auto" { 2 } else { 0 };
        job.until(|_| sandbox.count("CAPTURES WHERE MIRROR_ID IS NOT NULL") == kept);
        job.checkpoint();
        job.restart(1);
        sandbox.db.run("DELETE FROM T WHERE ID = 1");
        job.converge(&mut sandbox.db, both);
    }
}

#[test]
fn a_table_that_is_recreated_unannounced_waits_for_resume() {
    for is_running in [true, false] {
        let mut sandbox = Sandbox::create();
        let options = table(&mut sandbox).columns(&[("ID", "INT"), ("V", "STRING")]);
        let mut job = Job::start(&options, 1);
        let saved = job.stream().checkpoint();
        let job = is_running.then_some(job);
        sandbox.db.run(&format!("{RENAME}; {CREATE}"));
        let mut job = job.unwrap_or_else(|| Job::restore(&options, 1, &saved).unwrap());
        job.until(|job| job.metric("numTablesSuspended") == 1 && sandbox.trigger_count() == 0);
        assert!(status(&sandbox).problem.unwrap().contains("hana-cdc resume"));
        let mut new = Job::start(&options, 1);
        assert_eq!((new.stream().row_count(), job.record_count()), (4, 4));
        let all_columns = sandbox.table("T");
        drop(waiting(&mut sandbox, &all_columns));
        sandbox.db.run(&format!("{COPY}; {WRITES}"));
        assert_eq!(resume(&options, false), None);
        assert_eq!([mended(&mut sandbox, &mut job), mended(&mut sandbox, &mut new)], [DIFFERENCE; 2]);
    }
}

#[test]
fn a_table_that_is_only_hidden_is_a_gap_for_its_user_alone() {
    let mut sandbox = Sandbox::simulated().without_catalog_read();
    let options = table(&mut sandbox);
    let saved = Job::start(&options, 1).stream().checkpoint();
    sandbox.db.run(&format!("REVOKE SELECT, TRIGGER ON SCHEMA {} FROM {}", sandbox.schema, sandbox.user));
    assert_says(&Job::restore_fails(&options, &saved), &["recreated table"]);
    assert_eq!(sandbox.count("CAPTURES WHERE LOGGING IS NOT NULL OR STATE <> 'ACTIVE'"), 0);
}

#[test]
fn a_table_that_goes_amid_a_check_is_not_taken_for_one_without_columns_or_key() {
    for statement in ["COLUMN_ID, POSITION FROM", "IS_PRIMARY_KEY"] {
        let mut sandbox = Sandbox::simulated();
        let options = table(&mut sandbox);
        let saved = Job::start(&options, 1).stream().checkpoint();
        let (command, hold) = (sandbox.options.clone(), sandbox.fault(statement, "hold", 0, 1));
        std::thread::scope(|scope| {
            scope.spawn(|| maintain::run(&command.admin()).map(drop).unwrap());
            wait_until("the check is half done", || sandbox.has_fired(&hold));
            sandbox.db.run(&format!("REVOKE SELECT, TRIGGER ON SCHEMA {} FROM {}", sandbox.schema, sandbox.user));
            sandbox.release(&hold);
        });
        sandbox.db.run(&format!("GRANT SELECT, TRIGGER ON SCHEMA {} TO {}; {WRITES}", sandbox.schema, sandbox.user));
        Job::restore(&options, 1, &saved).unwrap().converge(&mut sandbox.db, "SELECT * FROM T");
    }
}

#[test]
fn a_table_that_is_dropped_amid_a_check_waits_for_resume() {
    let mut sandbox = Sandbox::simulated();
    let mut job = Job::start(&table(&mut sandbox), 1);
    job.stream();
    let after_the_triggers = sandbox.fault("FROM SYS.SEQUENCES", "hold", 0, -1);
    job.until(|_| sandbox.has_fired(&after_the_triggers));
    sandbox.db.run("DROP TABLE T");
    sandbox.release(&after_the_triggers);
    job.until(|job| job.metric("numTablesSuspended") == 1);
}

#[test]
fn a_new_job_never_reads_a_column_that_the_mirror_is_yet_to_be_filled_with() {
    let mut sandbox = Sandbox::simulated();
    let options = table(&mut sandbox);
    Job::start(&options.columns(&[("ID", "INT")]), 1).stream();
    let fill = sandbox.fault("USING (SELECT \"ID\", \"V\" FROM", "hold", 0, 1);
    let mut wider = Job::start(&options, 1);
    wider.until(|_| sandbox.has_fired(&fill));
    sandbox.db.run(&format!("CALL SIM.FAULT('death', '{}', 'CLAIMS WHERE CLAIMANT', 'error 258')", sandbox.user));
    drop(wider);
    sandbox.release(&fill);
    sandbox.db.run(&format!("UPDATE {}.CAPTURES SET LOGGING = 'SUSPENDED'", sandbox.capture_schema));
    let mut new = waiting(&mut sandbox, &options);
    assert_eq!(resume(&options, false), None);
    assert_eq!(new.records(4), ["+I 1,v1", "+I 2,v2", "+I 3,v3", "+I 4,v4"]);
}

/// A new job that has looked at its capture many times, and has not started.
fn waiting(sandbox: &mut Sandbox, options: &hana_rig::Options) -> Job {
    let (before, mut job) = (sandbox.executions("%CLAIMS WHERE (%"), Job::start(options, 1));
    job.until(|_| sandbox.executions("%CLAIMS WHERE (%") > before + 8);
    assert_eq!(job.metric("sealedEpoch"), -1);
    job
}

#[test]
fn suspend_tells_the_cost_first_and_a_refusal_changes_nothing() {
    let mut sandbox = Sandbox::create();
    let options = table(&mut sandbox).without_mirror();
    Job::start(&options, 1).stream();
    let declined = suspend::suspend(&options.admin(), false, |entries| {
        Err(Error::stop(format!("{:?}", entries[0].mirror_bytes.map(|bytes| bytes > 0))))
    });
    assert_eq!(declined.err().unwrap().message, "Some(true)");
    assert_eq!((sandbox.trigger_count(), status(&sandbox).mirror.state), (4, "none"));
}

#[test]
fn both_commands_are_safe_to_interrupt() {
    let mut sandbox = Sandbox::simulated();
    let options = table(&mut sandbox).without_mirror();
    let mut job = Job::start(&options, 1);
    job.stream();
    let admin = options.with(&[("connect.max-retries", "0")]).admin();
    for step in [
        "_MIRROR\" (\"ID\" BIGINT",
        "COMMIT:SET MIRROR_ID = ?",
        "COMMIT:SELECT \"ID\", \"V\" FROM",
        "COMMIT:SET MIRROR_COMPLETE = ?",
        "SET LOGGING =",
    ] {
        let fault = sandbox.fault(step, "cut-after", 0, 1);
        assert!(suspend::suspend(&admin, false, |_| Ok(())).is_err() && sandbox.has_fired(&fault), "{step}");
    }
    suspend(&options);
    sandbox.db.run(WRITES);
    for step in ["CREATE SEQUENCE", "AFTER UPDATE ON", "SET STATE = 'READY'", "COMMIT:SET STATE = 'ENDED'"] {
        let fault = sandbox.fault(step, "cut-after", 0, 1);
        assert!(suspend::resume(&admin, false, false).is_err() && sandbox.has_fired(&fault), "{step}");
    }
    assert_eq!(resume(&options, false), None);
    assert_eq!((mended(&mut sandbox, &mut job), sandbox.trigger_count()), (DIFFERENCE.map(str::to_owned).to_vec(), 4));
}

#[test]
fn a_table_that_has_changed_too_much_stays_suspended_until_forced() {
    let mut sandbox = Sandbox::create();
    let options = table(&mut sandbox);
    let mut job = Job::start(&options, 1);
    job.stream();
    suspend(&options);
    sandbox.db.run("DROP TABLE T");
    assert!(resume(&options, false).unwrap().contains("does not exist"));
    sandbox.db.run("CREATE COLUMN TABLE T (ID INTEGER, V NVARCHAR(20) PRIMARY KEY)");
    assert!(resume(&options, false).unwrap().contains("--force"));
    assert_eq!(status(&sandbox).state, "suspended");
    assert!(resume(&options, true).unwrap().contains("--sink-emptied"));
    assert_says(&job.failure(), &["changed column list", "hana-cdc reload"]);
}
