//! Users with fewer grants than `hana-cdc setup` gives, and servers that take the reference at its word.

use hana_engine::api::{Class, admin};
use hana_rig::{Hana, Job, Sandbox, assert_says};

use crate::connecting::set;

fn caches(sandbox: &mut Sandbox) -> i64 {
    sandbox.db.number(&format!(
        "SELECT COUNT(*) FROM SYS.SEQUENCES WHERE SCHEMA_NAME = '{}' AND CACHE_SIZE > 1",
        sandbox.capture_schema
    ))
}

#[test]
fn a_sequence_gets_its_cache_once_the_user_sees_that_there_is_one_host() {
    let mut sandbox = Sandbox::simulated().without_catalog_read();
    let options = sandbox.simple_table("T", 2);
    let saved = Job::start(&options, 1).stream().checkpoint();
    assert_eq!(caches(&mut sandbox), 0);
    sandbox.db.run(&format!("GRANT CATALOG READ TO {}; UPDATE T SET V = 'before'", sandbox.user));
    let mut job = Job::restore(&options, 1, &saved).unwrap();
    job.stream();
    assert_eq!(caches(&mut sandbox), 1);
    sandbox.db.run("DELETE FROM T WHERE ID = 1");
    job.converge(&mut sandbox.db, "SELECT * FROM T");
}

#[test]
fn a_user_who_sees_no_hosts_still_notices_a_second_one() {
    let hana = Hana::start(&[]);
    let mut sandbox = Sandbox::on(&hana);
    let options = sandbox.simple_table("T", 1).without_mirror().with(&[("heartbeat.interval", "100 ms")]);
    let mut job = Job::start(&options, 1);
    job.stream();
    let mut sandbox = sandbox.without_catalog_read();
    sandbox.db.run("UPDATE T SET V = 'drawn'");
    job.records(3);
    set(&mut sandbox.db, "hosts", "2");
    let error = job.failure();
    assert_eq!(error.class, Class::Gap);
    assert_says(&error, &["sequence"]);
}

#[test]
fn a_user_from_whom_the_triggers_are_hidden_gets_the_grant_and_harms_no_other_job() {
    let (mut sandbox, runner) = (Sandbox::simulated(), Sandbox::simulated().without_catalog_read());
    let options = sandbox.simple_table("T", 2);
    Job::start(&options, 1).stream();
    let (user, capture_schema) = (&runner.user, sandbox.capture_schema.clone());
    sandbox.db.run(&format!(
        "GRANT SELECT ON T TO {user}; GRANT SELECT, INSERT, UPDATE, DELETE ON SCHEMA {capture_schema} TO {user}"
    ));
    let grant = format!("GRANT SELECT METADATA ON SCHEMA \"{capture_schema}\" TO {user}");
    assert_says(&Job::refusal(&options.with(&[("username", user)])), &[&grant]);
    assert_eq!(sandbox.count("CAPTURES WHERE STATE = 'ACTIVE' AND LOGGING IS NULL"), 1);
    hana_rig::Db::new(&options, None).run(&grant);
    Job::start(&options.with(&[("username", user)]), 1).converge(&mut sandbox.db, "SELECT * FROM T");
}

#[test]
fn a_mirror_fits_the_limit_on_a_keys_size_with_room_to_grow() {
    let mut sandbox = Sandbox::simulated();
    let columns = Vec::from_iter((0..16).map(|at| format!("K{at}")));
    sandbox.db.run(&format!(
        "CREATE COLUMN TABLE T ({} NVARCHAR(10), V INTEGER, PRIMARY KEY ({}))",
        columns.join(" NVARCHAR(10), "),
        columns.join(", ")
    ));
    let mut job = Job::start(&sandbox.table("T"), 1);
    job.stream();
    sandbox.db.run(&format!(
        "ALTER TABLE T ALTER (K0 NVARCHAR(200)); INSERT INTO T VALUES (RPAD('x', 200, 'x'), {}1)",
        "'k', ".repeat(15)
    ));
    job.converge(&mut sandbox.db, "SELECT * FROM T");
    assert_eq!(sandbox.count("CAPTURES WHERE MIRROR_COMPLETE = 1"), 1);
}

#[test]
fn a_reload_outlives_the_claim_of_its_slot_whatever_an_upsert_does() {
    let hana = Hana::start(&["--set", "upsert-omitted=reset"]);
    let mut sandbox = Sandbox::on(&hana);
    let options = sandbox.simple_table("T", 2);
    let saved = Job::start(&options, 1).stream().checkpoint();
    admin::reload::run(&options.admin(), &admin::reload::Request { slot: None, sink_emptied: false, condition: None })
        .unwrap();
    Job::restore(&options, 1, &saved).unwrap().records(6);
}

#[test]
fn a_lob_that_triggers_would_cut_is_refused() {
    let hana = Hana::start(&["--set", "trigger-lobs=cut"]);
    let mut sandbox = Sandbox::on(&hana);
    for lob in ["NCLOB", "BLOB"] {
        sandbox.db.run(&format!("CREATE COLUMN TABLE T_{lob} (ID INTEGER PRIMARY KEY, DOC {lob})"));
        assert_says(&Job::refusal(&sandbox.table(&format!("T_{lob}"))), &["DOC", "cannot copy", "'keys'"]);
    }
    assert_eq!(sandbox.trigger_count(), 0);
}

#[test]
fn a_statement_that_names_a_key_and_moves_none_leaves_no_marker_in_the_log() {
    let mut sandbox = Sandbox::simulated();
    let options = sandbox.simple_table("T", 5).with(&[("capture.seal-size", "4")]);
    let saved = Job::start(&options, 1).stream().checkpoint();
    (1..=5).for_each(|id| sandbox.db.run(&format!("UPDATE T SET ID = {id}, V = 'same key' WHERE ID = {id}")));
    assert_eq!(sandbox.log_rows("T"), 15);
    Job::restore(&options, 1, &saved).unwrap().converge(&mut sandbox.db, "SELECT * FROM T");
    assert_eq!(sandbox.log_rows("T"), 10);
}

#[test]
fn a_table_that_is_seen_but_may_no_longer_be_read_stops_its_job_with_the_grant() {
    revoke_and_give_back(&[("capture.mode", "compare")]);
    revoke_and_give_back(&[("capture.mirror", "never"), ("heartbeat.interval", "100 ms")]);
}

fn revoke_and_give_back(mode: &[(&str, &str)]) {
    let mut sandbox = Sandbox::simulated();
    let (schema, user) = (sandbox.schema.clone(), sandbox.user.clone());
    let options = sandbox.simple_table("T", 2).with(mode);
    let mut job = Job::start(&options, 1);
    let saved = job.stream().checkpoint();
    sandbox.db.run(&format!("REVOKE SELECT, TRIGGER ON SCHEMA {schema} FROM {user}; DELETE FROM T WHERE ID = 1"));
    let grant = format!("GRANT SELECT ON \"{schema}\".\"T\" TO {user}");
    assert_says(&job.failure(), &[&grant]);
    drop(job);
    assert_says(&Job::restore_fails(&options, &saved), &[&grant]);
    sandbox.db.run(&grant);
    assert_eq!(Job::restore(&options, 1, &saved).unwrap().records(3)[2], "-D 1,v1");
}

#[test]
fn a_new_table_joins_only_once_it_may_be_read() {
    let mut sandbox = Sandbox::simulated();
    let (schema, user) = (sandbox.schema.clone(), sandbox.user.clone());
    sandbox.simple_table("P1", 1);
    sandbox.db.run(&format!("REVOKE SELECT ON SCHEMA {schema} FROM {user}; GRANT SELECT ON P1 TO {user}"));
    let pairs = [("tables", "P[0-9]"), ("scan.newly-added-table.enabled", "true"), ("heartbeat.interval", "100 ms")];
    let mut job = Job::start(&sandbox.options.with(&pairs), 1);
    job.stream();
    // Each look that finds it closed asks who we are, for the grant.
    let looks = |sandbox: &mut Sandbox| sandbox.executions("SELECT CURRENT_USER FROM DUMMY");
    let before = looks(&mut sandbox);
    sandbox.simple_table("P2", 2);
    job.until(|_| looks(&mut sandbox) > before + 1);
    sandbox.db.run(&format!("GRANT SELECT ON P2 TO {user}"));
    assert_eq!(job.records(3).len(), 3);
}
