//! A restore gives the sink what an unbroken run would have given, or it is refused.

use hana_engine::api::Class;
use hana_rig::{Checkpoint, Hana, Job, Options, Sandbox, assert_says};
use serde_json::json;

use crate::modes::{polling, settle};

fn saved(options: &Options) -> Checkpoint {
    Job::start(options, 1).stream().checkpoint()
}

fn created_now(options: &Options) -> Options {
    options.spec("createdAt", (std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64).into())
}

/// A job whose only checkpoint came before its start, which a statement that matches has delayed.
fn checkpointed_before_its_start(sandbox: &mut Sandbox, options: &Options, matching: &str) -> (Job, Checkpoint) {
    let hold = sandbox.fault(matching, "hold", 0, 1);
    let mut job = Job::start(options, 1);
    job.until(|_| sandbox.has_fired(&hold));
    let early = job.checkpoint();
    sandbox.release(&hold);
    job.stream();
    (job, early)
}

#[test]
fn another_tables_state_is_refused() {
    let mut sandbox = Sandbox::simulated();
    let [orders, items] = ["ORDERS", "ITEMS"].map(|name| sandbox.simple_table(name, 1));
    let (_, early) = checkpointed_before_its_start(&mut sandbox, &orders, "CREATE SEQUENCE");
    let mut scan = Job::start(&orders.bounded(), 1);
    scan.finish();
    let scanned = scan.savepoint();
    for (state, other) in [
        (saved(&orders), items.clone()),
        (saved(&orders), sandbox.options.with(&[("tables", "ITEMS")])),
        (early, items.clone()),
        (scanned, items.bounded()),
    ] {
        assert_says(&Job::restore_fails(&other, &state), &["state belongs to", ".ORDERS,", ".ITEMS.", "order"]);
    }
    assert_eq!(sandbox.trigger_count(), 4, "a refusal installs nothing");
}

#[test]
fn a_table_that_is_hidden_for_one_restore_is_not_forgotten() {
    let mut sandbox = Sandbox::simulated().without_catalog_read();
    let (schema, user) = (sandbox.schema.clone(), sandbox.user.clone());
    sandbox.simple_table("P1", 1);
    sandbox.simple_table("P2", 2);
    let options = sandbox.options.with(&[("tables", "P[0-9]")]);
    let (_, early) = checkpointed_before_its_start(&mut sandbox, &options, "CREATE SEQUENCE");
    let state = saved(&options);
    sandbox
        .db
        .run(&format!("REVOKE SELECT, TRIGGER ON SCHEMA {schema} FROM {user}; GRANT SELECT, TRIGGER ON P1 TO {user}"));
    for state in [&state, &early] {
        let error = Job::restore_fails(&options, state);
        assert_says(&error, &[".P2 ", "grant", "'tables.exclude'"]);
        assert_eq!(error.class, Class::Gap);
    }
    sandbox.db.run(&format!("DELETE FROM P2 WHERE ID = 2; GRANT SELECT, TRIGGER ON P2 TO {user}"));
    assert_eq!(Job::restore(&options, 1, &state).unwrap().records(4)[3], "-D 2,v2");

    sandbox.db.run("DROP TABLE P2");
    let mut without = Job::restore(&options.with(&[("tables.exclude", "P2")]), 1, &state).unwrap();
    assert_eq!(without.stream().metric("numTablesSnapshotted"), 1);
}

#[test]
fn a_checkpoint_from_before_the_start_finds_that_start_again() {
    for (startup, expected) in
        [("initial", &["+I 1,v1", "+I 2,new", "-D 1,v1"][..]), ("latest-offset", &["+I 2,new", "-D 1,v1"])]
    {
        let mut sandbox = Sandbox::simulated();
        let options = sandbox.simple_table("T", 1).with(&[("scan.startup.mode", startup)]);
        let (job, early) = checkpointed_before_its_start(&mut sandbox, &options, "CREATE SEQUENCE");
        sandbox.db.run("INSERT INTO T VALUES (2, 'new')");
        drop(job);
        sandbox.db.run("DELETE FROM T WHERE ID = 1");
        assert_eq!(Job::restore(&options, 1, &early).unwrap().records(expected.len()), expected);
    }
}

#[test]
fn so_does_one_in_timestamp_mode() {
    let hana = Hana::start(&[]);
    let mut sandbox = Sandbox::on(&hana);
    let options = polling(&mut sandbox, "TIMESTAMP").with(&[("scan.startup.mode", "latest-offset")]);
    let (mut job, early) = checkpointed_before_its_start(&mut sandbox, &created_now(&options), "M_DATABASE");
    sandbox.db.run("INSERT INTO T VALUES (1, 'a', CURRENT_UTCTIMESTAMP)");
    settle(&mut job, &mut sandbox);
    settle(&mut job, &mut sandbox);
    drop(job);
    sandbox.db.run("INSERT INTO T VALUES (2, 'b', CURRENT_UTCTIMESTAMP)");
    let mut job = Job::restore(&created_now(&options), 1, &early).unwrap();
    job.until(|job| job.rows().iter().any(|row| row[0] == "2"));
    assert_eq!(job.records(0), ["+U 1,a", "+U 2,b"]);
}

#[test]
fn a_job_without_a_checkpoint_takes_no_new_start_when_its_slot_or_capture_is_gone() {
    for (table, cause) in [("SLOTS", "slot was dropped"), ("CAPTURES", "capture was removed")] {
        let mut sandbox = Sandbox::create();
        let mut job = Job::start(&sandbox.simple_table("T", 2).with(&[("poll.interval", "1 h")]), 1);
        job.stream();
        sandbox.db.run(&format!("DELETE FROM {}.{table}; DELETE FROM T WHERE ID = 2", sandbox.capture_schema));
        job.restart(1);
        let error = job.failure();
        assert_says(&error, &[".T ", cause]);
        assert_eq!(error.class, Class::Gap);
        // The test itself has broken the schema's rules.
        drop(job);
        sandbox.db.run(&format!("DROP SCHEMA {} CASCADE", sandbox.capture_schema));
    }
}

#[test]
fn an_older_job_that_fails_over_does_not_take_its_slot_back() {
    for has_checkpoint in [true, false] {
        let mut sandbox = Sandbox::create();
        let options = sandbox.simple_table("T", 1).with(&[("heartbeat.interval", "1 h")]);
        let mut old = Job::start(&options.spec("createdAt", 1000.into()), 1);
        old.stream().until(|job| job.metric("logRows") >= 0);
        let state = if has_checkpoint { old.checkpoint() } else { old.savepoint() };
        let mut new = Job::restore(&options.spec("createdAt", 2000.into()), 1, &state).unwrap();
        new.stream();
        old.restart(1);
        assert_says(&old.try_until(|job| job.metric("isStreamReading") == 1).unwrap_err(), &["fenced"]);
        new.restart(1);
        sandbox.db.run("UPDATE T SET V = 'new'");
        new.converge(&mut sandbox.db, "SELECT * FROM T");
    }
}

#[test]
fn a_narrower_filter_that_would_strand_rows_is_refused() {
    let mut sandbox = Sandbox::create();
    let options = sandbox.simple_table("T", 9);
    let state = saved(&options);
    let narrower = options
        .spec("filters", json!([{"test": {"column": {"name": "ID", "type": "INT"}, "op": "<", "values": ["9"]}}]));
    assert_says(&Job::restore_fails(&narrower, &state), &["WHERE condition", "never retract"]);
    sandbox.db.run("DELETE FROM T WHERE ID = 9");
    assert_says(&Job::restore_fails(&narrower, &state), &["WHERE condition", "never retract"]);
}

#[test]
fn a_restore_that_would_change_emitted_values_is_refused() {
    let mut sandbox = Sandbox::create();
    sandbox.db.run("CREATE COLUMN TABLE T (ID INTEGER PRIMARY KEY, AT TIMESTAMP, V INTEGER)");
    let options = sandbox.table("T");
    let first = [("ID", "INT"), ("AT", "TIMESTAMP_LTZ(3)")];
    let state = saved(&options.columns(&first));
    for (changed, words) in [
        (options.columns(&[("ID", "STRING")]), "column ID as a number, not as text"),
        (options.columns(&[("AT", "TIMESTAMP_LTZ(6)")]), "column AT as TIMESTAMP_LTZ(3), not as TIMESTAMP_LTZ(6)"),
        (options.columns(&first).with(&[("server-time-zone", "Asia/Tokyo")]), "'server-time-zone' Asia/Tokyo"),
    ] {
        assert_says(&Job::restore_fails(&changed, &state), &[".T ", words, "without state"]);
    }
    Job::restore(&options.columns(&[("ID", "BIGINT")]), 1, &state).unwrap().stream();
}

#[test]
fn a_restore_under_other_terms_of_timestamp_mode_or_on_another_database_is_refused() {
    let mut sandbox = Sandbox::simulated();
    let flag = [("capture.deletes", "flag"), ("capture.deletes.column", "V"), ("capture.deletes.value", "X")];
    let options = polling(&mut sandbox, "TIMESTAMP").with(&flag);
    let mut state = saved(&options);
    for (option, value) in [("capture.deletes.value", "Y"), ("capture.timestamp-zone", "server")] {
        assert_says(&Job::restore_fails(&options.with(&[(option, value)]), &state), &[option, "without state"]);
    }
    state.coordinator = String::from_utf8(state.coordinator).unwrap().replace("\"HXE\"", "\"PRD\"").into();
    assert_says(&Job::restore_fails(&options, &state), &["database PRD", "connected to HXE"]);
}
