//! A capture logs what its jobs ask for, and they cross exactly from one set of triggers to the next.

use hana_engine::api::{
    Result,
    admin::{
        Admin,
        install::{self, Lobs, Request},
    },
};
use hana_rig::{Exactness, Hana, Job, Options, Sandbox, Writers, assert_says};

const COLUMNS: [(&str, &str); 5] = [("ID", "INT"), ("A", "INT"), ("B", "INT"), ("C", "INT"), ("D", "INT")];

fn wide_table(sandbox: &mut Sandbox) -> Options {
    sandbox.db.run("CREATE COLUMN TABLE T (ID INTEGER PRIMARY KEY, A INTEGER, B INTEGER, C INTEGER, D INTEGER); INSERT INTO T VALUES (1, 1, 1, 1, 1)");
    sandbox.table("T").with(&[("heartbeat.interval", "100 ms")]).spec("checkpointing", true.into())
}

fn logged(sandbox: &mut Sandbox) -> String {
    let log = sandbox.capture_object("T", "LOG");
    let columns = sandbox.db.rows(&format!(
        "SELECT COLUMN_NAME FROM SYS.TABLE_COLUMNS WHERE SCHEMA_NAME || '.\"' || TABLE_NAME || '\"' = '{log}' AND COLUMN_NAME NOT LIKE 'CDC$%' ORDER BY POSITION"
    ));
    columns.concat().join(" ")
}

fn install(options: &Options, columns: &[&str], force: bool) -> Result<()> {
    let request = Request { lobs: Lobs::Try, columns: columns.iter().map(ToString::to_string).collect(), force };
    install::run(&Admin::new(options.options.clone(), false, drop)?, &request).map(drop)
}

/// Gives the writers' table a successor with each call, by turns with and without a column that no job reads.
#[derive(Default)]
pub struct Successors(usize);

impl Successors {
    pub fn install(&mut self, sandbox: &mut Sandbox) {
        sandbox.db.await_server();
        if self.0 == 0 {
            sandbox.db.run("ALTER TABLE W ADD (SPARE INTEGER)");
        }
        self.0 += 1;
        let mut columns = Vec::from_iter(Writers::DECLARED.map(|(name, _)| name));
        columns.extend(Some("SPARE").filter(|_| self.0 % 2 == 1));
        let patient =
            [("connect.max-retries", "1000"), ("connection.max-retry-timeout", "200 ms"), ("socket.timeout", "5000")];
        install(&sandbox.table("W").with(&patient), &columns, false).unwrap();
    }
}

#[test]
fn a_column_that_no_job_reads_is_not_logged_and_may_go() {
    let mut sandbox = Sandbox::create();
    let mut job = Job::start(&wide_table(&mut sandbox).columns(&COLUMNS[1..2]), 1);
    job.stream();
    assert_eq!(logged(&mut sandbox), "ID A");
    sandbox.db.run("ALTER TABLE T DROP (B); ALTER TABLE T ALTER (C NVARCHAR(20)); UPDATE T SET A = 2");
    assert_eq!(job.records(3), ["+I 1", "-U 1", "+U 2"]);
    job.checkpoint();
    job.restart(1);
    sandbox.db.run("DELETE FROM T");
    assert_eq!(job.records(4)[3], "-D 2");
}

#[test]
fn an_update_of_unread_columns_takes_one_log_row_and_still_arrives() {
    for mirror in ["never", "always"] {
        let mut sandbox = Sandbox::create();
        let options = wide_table(&mut sandbox).columns(&COLUMNS[..2]).with(&[("capture.mirror", mirror)]);
        sandbox.db.run("INSERT INTO T (ID) VALUES (2)");
        let mut job = Job::start(&options.with(&[("scan.partition.num", "1")]), 1);
        job.stream();
        sandbox.db.run("UPDATE T SET B = 2; UPDATE T SET A = 3 WHERE ID = 2; UPDATE T SET A = NULL WHERE ID = 1; UPDATE T SET B = 3 WHERE ID = 2");
        let mut records = job.records(12).split_off(2);
        records[..4].sort_by_key(|record| record[3..].to_owned());
        let expected = ["1,1", "1,1", "2,NULL", "2,NULL", "2,NULL", "2,3", "1,1", "1,NULL", "2,3", "2,3"];
        let kinds = ["-U", "+U"].into_iter().cycle();
        assert_eq!(records, Vec::from_iter(kinds.zip(expected).map(|(kind, row)| format!("{kind} {row}"))));
        assert_eq!((sandbox.log_rows("T"), job.metric("numMends")), (7, 0));
    }
}

#[test]
fn an_update_of_unread_columns_takes_one_log_row_beside_floating_point_columns() {
    let mut sandbox = Sandbox::create();
    sandbox.db.run("CREATE COLUMN TABLE T (ID INTEGER PRIMARY KEY, R REAL, D DOUBLE, B INTEGER); INSERT INTO T VALUES (1, 0.5, 0.5, 1)");
    let options = sandbox.table("T").spec("checkpointing", true.into());
    let mut job = Job::start(&options.columns(&[("ID", "INT"), ("R", "FLOAT"), ("D", "DOUBLE")]), 1);
    job.stream();
    sandbox.db.run("UPDATE T SET B = 2; UPDATE T SET D = 1.5; UPDATE T SET R = 2.5");
    let expected = ["-U 1,0.5,0.5", "+U 1,0.5,0.5", "-U 1,0.5,0.5", "+U 1,0.5,1.5", "-U 1,0.5,1.5", "+U 1,2.5,1.5"];
    assert_eq!(job.records(7)[1..], expected);
    assert_eq!((sandbox.log_rows("T"), job.metric("numMends")), (5, 0));
}

#[test]
fn an_update_of_unread_columns_is_mended_if_its_row_was_changed_unseen() {
    let mut sandbox = Sandbox::create();
    let options = wide_table(&mut sandbox).columns(&COLUMNS[..2]);
    let saved = Job::start(&options, 1).stream().checkpoint();
    let trigger = sandbox.capture_object("T", "UPDATE");
    sandbox.db.run(&format!(
        "ALTER TABLE T DISABLE TRIGGER {trigger}; UPDATE T SET A = 2; ALTER TABLE T ENABLE TRIGGER {trigger}; UPDATE T SET B = 2"
    ));
    assert_eq!(Job::restore(&options, 1, &saved).unwrap().records(3), ["+I 1,1", "-U 1,1", "+U 1,2"]);
}

#[test]
#[ignore = "takes half a minute or more"]
fn updates_of_unread_columns_leave_snapshots_and_restores_exact() {
    for (seed, mirror) in [(1, "never"), (2, "always")] {
        let mut sandbox = Sandbox::create();
        let (options, mut is_first) = (sandbox.options.with(&[("capture.mirror", mirror)]), true);
        let mut touch = |sandbox: &mut Sandbox, random: &mut fastrand::Rng| {
            if std::mem::take(&mut is_first) {
                let mut successors = Successors::default();
                (0..2).for_each(|_| successors.install(sandbox));
            }
            // It may lose a deadlock to the writers.
            let _ = sandbox.db.try_run(&format!("UPDATE W SET SPARE = 1 WHERE MOD(ID, 9) = {}", random.u8(..9)));
        };
        Exactness { seed, rounds: 12, harm: &mut touch }.run(&mut sandbox, &options);
    }
}

#[test]
fn jobs_with_ever_more_columns_share_one_set_of_triggers() {
    let mut sandbox = Sandbox::create();
    let options = wide_table(&mut sandbox).with(&[("capture.retention", "0")]);
    let first = options.columns(&COLUMNS[..2]);
    let stopped = Job::start(&first, 1).stream().checkpoint();
    let mut jobs = Vec::new();
    for count in 2..=5 {
        jobs.push(Job::start(&options.columns(&COLUMNS[..count]), 1));
        jobs.last_mut().unwrap().stream();
        sandbox.db.run("UPDATE T SET A = A + 1, B = B + 1, C = C + 1, D = D + 1");
    }
    assert_eq!((sandbox.trigger_count(), sandbox.log_rows("T"), logged(&mut sandbox)), (4, 2, "ID A B C D".to_owned()));
    jobs.push(Job::restore(&first, 1, &stopped).unwrap());
    let updates = (1..5).flat_map(|a| [format!("-U 1,{a}"), format!("+U 1,{}", a + 1)]);
    let expected = Vec::from_iter(["+I 1,1".to_owned()].into_iter().chain(updates));
    assert_eq!([jobs[0].records(9), jobs[4].records(9)], [expected.clone(), expected]);
    jobs[3].converge(&mut sandbox.db, "SELECT * FROM T");
    assert_eq!(sandbox.count("GENERATIONS"), 4);
    hana_rig::wait_until("the old logs are gone", || {
        for job in &mut jobs {
            job.until(|_| true);
            job.checkpoint();
        }
        sandbox.count("GENERATIONS") == 1
    });
}

/// A successor's sequence starts anew, so the first retraction has the higher number here.
#[test]
fn a_chunk_is_rewound_across_a_switch() {
    let mut sandbox = Sandbox::simulated();
    let options = wide_table(&mut sandbox).without_mirror();
    let hold = sandbox.fault("CDC$EPOCH IS NULL OR", "hold", 0, 1);
    let mut job = Job::start(&options.columns(&COLUMNS[..2]), 1);
    job.until(|_| sandbox.has_fired(&hold));
    sandbox.db.run("INSERT INTO T (ID) SELECT GENERATED_PERIOD_START FROM SERIES_GENERATE_INTEGER(1, 2, 20); DELETE FROM T WHERE ID > 1; UPDATE T SET A = 2");
    install(&options, &[], false).unwrap();
    sandbox.db.run("UPDATE T SET A = 3");
    job.restart(1);
    assert_eq!(job.records(1)[0], "+I 1,1");
    job.converge(&mut sandbox.db, "SELECT ID, A FROM T");
}

#[test]
fn a_transaction_that_is_open_at_the_switch_counts_once() {
    let mut sandbox = Sandbox::simulated();
    let options = wide_table(&mut sandbox);
    let mut job = Job::start(&options.columns(&COLUMNS[..2]), 1);
    job.stream();
    let ready = sandbox.fault("SET STATE = 'READY'", "hold", 0, 1);
    std::thread::scope(|scope| {
        scope.spawn(|| install(&options, &[], false).unwrap());
        job.until(|_| sandbox.has_fired(&ready));
        sandbox.db.run("UPDATE T SET A = 2");
        let mut open = sandbox.connect();
        open.begin().unwrap();
        open.run("UPDATE T SET A = 3");
        sandbox.release(&ready);
        job.until(|_| sandbox.count("GENERATIONS WHERE STATE = 'ENDED'") == 1);
        open.end(true).unwrap();
    });
    sandbox.db.run("DELETE FROM T");
    assert_eq!(job.records(6), ["+I 1,1", "-U 1,1", "+U 1,2", "-U 1,2", "+U 1,3", "-D 1,3"]);
}

#[test]
#[ignore = "takes half a minute or more"]
fn switching_under_writers_is_exact_with_a_fault_at_each_step() {
    const STEPS: [&str; 10] = [
        "INSERT INTO \"SCRATCH",
        "CREATE SEQUENCE",
        "CREATE COLUMN TABLE",
        "AFTER UPDATE ON",
        "AFTER DELETE ON",
        "SET STATE = 'READY'",
        "SET STATE = 'ENDED'",
        "COMMIT:SET STATE = 'ENDED'",
        "DROP TRIGGER",
        ".LOCKS",
    ];
    let hana = Hana::start(&[]);
    for (mirror, action) in [("auto", "cut-before"), ("never", "cut-after")] {
        let mut sandbox = Sandbox::on(&hana);
        sandbox.options = sandbox.options.with(&[("capture.mirror", mirror)]);
        let options = sandbox.options.with(&[("capture.retention", "0"), ("heartbeat.interval", "200 ms")]);
        let (mut successors, mut steps) = (Successors::default(), STEPS.iter());
        let mut harm = |sandbox: &mut Sandbox, _: &mut fastrand::Rng| {
            let fault = sandbox.fault(steps.next().unwrap(), action, 0, 1);
            successors.install(sandbox);
            assert!(sandbox.has_fired(&fault));
        };
        Exactness { seed: 13, rounds: STEPS.len(), harm: &mut harm }.run(&mut sandbox, &options);
        hana_rig::wait_until("one set of triggers is left", || sandbox.trigger_count() == 4);
    }
}

#[test]
fn narrowing_names_the_jobs_that_read_a_column_and_needs_force() {
    let mut sandbox = Sandbox::create();
    let options = wide_table(&mut sandbox);
    let mut narrow = Job::start(&options.columns(&COLUMNS[..2]), 1);
    narrow.stream();
    let wide_options = options.columns(&COLUMNS[..3]).with(&[("slot.name", "wide")]);
    let mut wide = Job::start(&wide_options, 1);
    let saved = wide.stream().checkpoint();
    let refusal = install(&options, &["a"], false).unwrap_err();
    assert_says(&refusal, &["(slot wide) reads B", "--force"]);
    assert_eq!((refusal.message.matches("slot").count(), logged(&mut sandbox)), (1, "ID A B".to_owned()));

    install(&options, &["a"], true).unwrap();
    sandbox.db.run("UPDATE T SET A = 2");
    assert_says(&wide.failure(), &["column B is not in the log"]);
    assert_says(&Job::restore_fails(&wide_options, &saved), &["column B is not in the log", "Leave it out"]);
    sandbox.db.run("ALTER TABLE T DROP (B); UPDATE T SET A = 3");
    assert_eq!(narrow.records(5), ["+I 1,1", "-U 1,1", "+U 1,2", "-U 1,2", "+U 1,3"]);
    assert_says(&install(&options, &["A", "X", "Y"], false).unwrap_err(), &["--columns", "no column X"]);
}

#[test]
fn a_start_in_the_past_needs_its_columns_to_have_been_logged() {
    let mut sandbox = Sandbox::create();
    let options = wide_table(&mut sandbox);
    let epoch = Job::start(&options.columns(&COLUMNS[..2]), 1).stream().metric("sealedEpoch").to_string();
    sandbox.db.run("UPDATE T SET A = 2");
    let at_epoch =
        options.with(&[("scan.startup.mode", "specific-offset"), ("scan.startup.specific-offset.epoch", &epoch)]);
    let earliest = options.with(&[("scan.startup.mode", "earliest-offset")]);
    for past in [&at_epoch, &earliest] {
        assert_says(&Job::refusal(past), &["no log of these columns"]);
    }
    install(&options, &[], false).unwrap();
    sandbox.db.run("DELETE FROM T");
    assert_says(&Job::refusal(&at_epoch), &["no log of these columns"]);
    assert_eq!(Job::start(&earliest, 1).records(1), ["-D 1,2,1,1,1"]);
    assert_eq!(Job::start(&at_epoch.columns(&COLUMNS[..2]), 1).records(3), ["-U 1,1", "+U 1,2", "-D 1,2"]);
}

#[test]
fn a_longer_alphanum_fails_no_write() {
    let mut sandbox = Sandbox::create();
    sandbox.db.run("CREATE COLUMN TABLE T (ID INTEGER PRIMARY KEY, V ALPHANUM(5)); INSERT INTO T VALUES (1, '7')");
    let options = sandbox.table("T");
    let mut job = Job::start(&options, 1);
    job.stream();
    sandbox.db.run("UPDATE T SET V = '8'");
    assert_eq!(job.records(3), ["+I 1,00007", "-U 1,00007", "+U 1,00008"]);
    let saved = job.checkpoint();
    drop(job);
    sandbox.db.run("ALTER TABLE T ALTER (V ALPHANUM(10)); INSERT INTO T VALUES (2, 'abcdefghij')");
    assert_says(&Job::restore_fails(&options, &saved), &["changed column V", "ALPHANUM(10)"]);
}
