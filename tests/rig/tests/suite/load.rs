//! What jobs cost the server, in counts.

use hana_engine::api::admin::{self, Admin};
use hana_rig::{Hana, Job, Options, Sandbox, is_full, load, wait_until};

/// The values of `capture.mirror`, without and with one.
const MIRRORS: [&str; 2] = ["never", "auto"];

fn mirrored(choice: &str) -> Sandbox {
    Sandbox::simulated().with("capture.mirror", choice)
}

#[test]
#[ignore = "counts statements for minutes"]
fn thirty_sources_of_one_job_cost_little_more_than_one() {
    for (choice, most_busy) in MIRRORS.into_iter().zip([600, 900]) {
        let load = load::thirty_sources(&mut mirrored(choice));
        assert!(load.connections <= 12 && load.idle <= 20 && load.busy <= most_busy, "{choice}: {load:?}");
    }
}

#[test]
#[ignore = "installs capture on a thousand tables"]
fn a_thousand_idle_tables_cost_forty_statements_a_second() {
    // So large a catalog would slow down every test that shares it.
    let hana = Hana::start(&[]);
    let idle = load::idle_tables(&mut Sandbox::on(&hana), 1000);
    assert!(idle <= 40, "{idle} statements");
}

#[test]
fn a_commit_costs_no_more_with_many_lanes() {
    for (mode, lanes) in [("rows", 2), ("rows", 64), ("keys", 2), ("keys", 64)] {
        let sandbox = &mut Sandbox::simulated().with("capture.mode", mode);
        assert_eq!(load::one_commit(sandbox, lanes, |sandbox| sandbox.executions("SELECT %.CDC$TIME%")), [2]);
    }
}

#[test]
fn lanes_that_read_together_each_get_their_own_rows_across_restores() {
    let mut sandbox = Sandbox::create();
    let mut job =
        Job::start(&sandbox.simple_table("T", 40).with(&[("scan.partition.num", "8"), ("fetch.size", "3")]), 1);
    job.stream();
    sandbox.db.run("UPDATE T SET V = 'x'; UPDATE T SET ID = 41 - ID");
    job.stride = 3;
    while job.record_count() < 40 + 80 + 80 {
        job.records((job.record_count() + 25).min(200));
        job.checkpoint();
        job.restart(1);
    }
    job.converge(&mut sandbox.db, "SELECT * FROM T");
}

#[test]
#[ignore = "loads large tables"]
fn sealing_and_purging_scan_in_proportion_to_the_backlog() {
    let unit = if is_full() { 40_000 } else { 2000 };
    for choice in MIRRORS {
        let [small, large] =
            [unit, 10 * unit].map(|rows| load::scans_to_seal_and_purge(&mut mirrored(choice), rows, unit));
        // PostgreSQL takes two to five passes over the log, as its statistics happen to stand.
        let most = small.map(|scanned| 15 * scanned.max(5 * unit as i64));
        assert!((0..2).all(|at| small[at] > 0 && large[at] <= most[at]), "{choice}: {small:?}, then {large:?}");
    }
}

#[test]
#[ignore = "loads large tables"]
fn rewinding_scans_in_proportion_to_the_table() {
    let unit = if is_full() { 20_000 } else { 3000 };
    for choice in MIRRORS {
        let [small, large] = [unit, 10 * unit].map(|rows| load::scans_to_rewind(&mut mirrored(choice), rows));
        assert!(large <= 15 * small, "{choice}: {small}, then {large}");
    }
}

#[test]
fn a_seal_reads_only_the_touched_rows_of_a_mirror() {
    const ROWS: usize = 10_000;
    let [few, many] = [1, 20].map(|seals| {
        let mut sandbox = Sandbox::simulated();
        let mut job = Job::start(&sandbox.simple_table("T", ROWS).with(&[("scan.startup.mode", "latest-offset")]), 1);
        job.stream();
        for seal in 1..=seals {
            sandbox.db.run(&format!("UPDATE T SET V = '{seal}' WHERE ID IN (1, {ROWS})"));
            job.records(4 * seal);
        }
        drop(job);
        load::scanned(&mut sandbox, "T%MIRROR")
    });
    assert!(few > 0 && many < few + ROWS as i64, "{few}, then {many}");
}

#[test]
#[ignore = "loads large tables"]
fn mending_scans_in_proportion_to_the_table() {
    let [small, large] = [3000, 30_000].map(|rows| {
        let mut sandbox = Sandbox::simulated().with("capture.seal-size", "1000");
        let options = sandbox.simple_table("T", rows).with(&[("scan.startup.mode", "latest-offset")]);
        let saved = Job::start(&options, 1).stream().checkpoint();
        sandbox.db.run("ALTER TABLE T DISABLE TRIGGER; UPDATE T SET V = NULL WHERE MOD(ID, 100) = 0");
        Job::restore(&options, 1, &saved).unwrap().records(rows / 50);
        load::scanned(&mut sandbox, "T") + load::scanned(&mut sandbox, "T%MIRROR")
    });
    assert!(large <= 15 * small, "{small}, then {large}");
}

#[test]
fn a_long_seal_delays_no_other_table() {
    let mut sandbox = Sandbox::simulated();
    sandbox.simple_table("LARGE", 0);
    let small = sandbox.simple_table("SMALL", 0);
    let mut same_job = Job::start(&sandbox.options.with(&[("tables", "LARGE,SMALL"), ("capture.seal-size", "10")]), 1);
    let mut other_job = Job::start(&small, 1);
    same_job.stream();
    other_job.stream();
    let log = sandbox.capture_object("LARGE", "LOG").replace(&format!("{}.", sandbox.capture_schema), "");
    let hold = sandbox.fault(&format!("{log} SET CDC$EPOCH"), "hold", 0, 1);
    sandbox.fill("LARGE", 1, 100);
    same_job.until(|_| sandbox.has_fired(&hold));
    sandbox.fill("SMALL", 1, 1);
    assert_eq!([same_job.records(1), other_job.records(1)], [["+I 1,v1"]; 2]);
    Job::start(&sandbox.simple_table("NEW", 1), 1).records(1);
    sandbox.release(&hold);
    same_job.records(101);
}

#[test]
fn a_slow_installation_or_a_frozen_maintain_delays_no_other_job() {
    let mut sandbox = Sandbox::simulated();
    let mut running = Job::start(&sandbox.simple_table("T", 0), 1);
    running.stream();
    let mut ids = 1..;
    let mut others_go_on = |sandbox: &mut Sandbox| {
        let id = ids.next().unwrap();
        sandbox.fill("T", id, 1);
        running.records(id);
        Job::start(&sandbox.simple_table(&format!("NEW{id}"), 1), 1).records(1);
    };
    let maintain =
        |options: &Options| admin::maintain::run(&Admin::new(options.options.clone(), false, drop).unwrap()).unwrap();
    for (table, statement) in [("BUSY", "AFTER DELETE"), ("COUNTED", "SELECT X.N")] {
        let (options, hold) = (sandbox.simple_table(table, 1), sandbox.fault(statement, "hold", 0, 1));
        let mut slow = Job::start(&options, 1);
        slow.until(|_| sandbox.has_fired(&hold));
        others_go_on(&mut sandbox);
        assert!(maintain(&sandbox.options).removed.is_empty());
        sandbox.release(&hold);
        slow.records(1);
    }
    sandbox.db.run("UPDATE BUSY SET V = 'unsealed'");
    let (options, frozen) = (sandbox.options.clone(), sandbox.fault("SET CDC$EPOCH", "hold", 0, 1));
    std::thread::scope(|scope| {
        scope.spawn(|| maintain(&options));
        wait_until("maintain is frozen", || sandbox.has_fired(&frozen));
        others_go_on(&mut sandbox);
        sandbox.release(&frozen);
    });
}

#[test]
fn a_row_table_is_not_counted_at_each_heartbeat_and_a_count_holds_up_none() {
    let mut sandbox = Sandbox::simulated();
    sandbox.db.run("CREATE ROW TABLE T (ID INTEGER PRIMARY KEY, V NVARCHAR(20)); INSERT INTO T VALUES (1, 'a')");
    let mut job = Job::start(&sandbox.table("T").without_mirror().with(&[("heartbeat.interval", "50 ms")]), 1);
    let await_heartbeats = |job: &mut Job, sandbox: &mut Sandbox| {
        let target = sandbox.executions("%SET EPOCH = ?, HEARTBEAT_AT%") + 10;
        job.until(|_| sandbox.executions("%SET EPOCH = ?, HEARTBEAT_AT%") >= target);
    };
    await_heartbeats(job.stream(), &mut sandbox);
    assert_eq!(sandbox.executions("SELECT X.N%"), 1);
    let hold = sandbox.fault("SELECT X.N", "hold", 0, 1);
    sandbox.db.run("TRUNCATE TABLE T");
    job.until(|_| sandbox.has_fired(&hold));
    await_heartbeats(&mut job, &mut sandbox);
    sandbox.release(&hold);
    hana_rig::assert_says(&job.failure(), &["row count is off by -1"]);
}

#[test]
fn a_long_backlog_is_read_in_stretches_of_whole_epochs() {
    let mut sandbox = Sandbox::simulated();
    let options = sandbox.simple_table("T", 0).without_mirror().with(&[("scan.partition.num", "1")]);
    let saved = Job::start(&options, 1).stream().checkpoint();
    for (first, rows) in [(1, 100_000), (100_001, 5), (100_006, 5)] {
        sandbox.fill("T", first, rows);
        Job::start(&options.with(&[("scan.startup.mode", "latest-offset")]), 1).stream();
    }
    let mut job = Job::restore(&options, 1, &saved).unwrap();
    job.until(|job| job.record_count() == 100_010);
    assert_eq!(sandbox.executions("%L.CDC$ORD, L.CDC$OP, L.CDC$SEQ LIMIT%"), 2);
}
