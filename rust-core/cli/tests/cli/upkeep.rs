//! `status`, `maintain` and `drop-slot`.

use hana_rig::{Checkpoint, Job, Options, Sandbox, assert_says};
use serde_json::{Value, json};

use crate::support::cli;

/// Runs a job to a checkpoint, and stops it.
fn stopped_job(options: &Options) -> Checkpoint {
    let mut job = Job::start(options, 1);
    job.stream().checkpoint()
}

fn maintain(sandbox: &Sandbox, code: i32) -> Value {
    cli(&sandbox.options, &["maintain", "--json", "--capture.retention", "0", "--capture.seal-size", "2"])
        .exits(code)
        .json()
}

fn age(sandbox: &mut Sandbox, table: &str, column: &str) {
    sandbox.db.run(&format!("UPDATE {}.{table} SET {column} = ADD_DAYS({column}, -8)", sandbox.capture_schema));
}

#[test]
fn a_stopped_job_keeps_its_log_and_shows_its_lag_until_its_slot_is_dropped() {
    let mut sandbox = Sandbox::simulated();
    let options = sandbox.simple_table("T", 5).with(&[("slot.name", "ledger"), ("capture.retention", "0")]);
    let checkpoint = stopped_job(&options);
    sandbox.db.run("UPDATE T SET V = 'x' WHERE ID < 3; DELETE FROM T WHERE ID = 3; INSERT INTO T VALUES (9, 'y')");
    let log = sandbox.capture_object("T", "LOG");
    sandbox.db.run(&format!("UPDATE {log} SET CDC$TIME = ADD_SECONDS(CDC$TIME, -7200)"));
    let status = cli(&sandbox.options, &["status", "--json"]).exits(0).json();
    let (table, slot) = (&status["tables"][0], &status["slots"][0]);
    assert_eq!(
        json!([table["state"], table["logRows"], table["unsealed"]["changes"], table["slots"]]),
        json!(["active", 6, 4, 1])
    );
    assert_eq!(json!([slot["name"], slot["state"], slot["lag"]["changes"]]), json!(["ledger", "idle", 4]));
    assert!(slot["lag"]["seconds"].as_u64().unwrap() >= 7200);

    let done = maintain(&sandbox, 0);
    assert_eq!(json!([done["sealedRows"], done["purgedRows"]]), json!([6, 0]));
    cli(&options, &["status"]).exits(0).says(&["ledger", "4 (2h old)"]);
    cli(&sandbox.options, &["drop-slot", "legder"]).exits(2).says(&["Did you mean 'ledger'"]);
    cli(&sandbox.options, &["drop-slot", "ledger"]).exits(0);
    assert_eq!(maintain(&sandbox, 0)["purgedRows"], 6);
    assert_says(&Job::restore_fails(&options, &checkpoint), &["purged position"]);
}

#[test]
fn a_running_job_loses_nothing_to_maintain() {
    let mut sandbox = Sandbox::simulated();
    let options = sandbox.simple_table("T", 5).with(&[("slot.name", "ledger"), ("capture.retention", "0")]);
    let mut job = Job::start(&options, 1);
    job.stream();
    age(&mut sandbox, "CAPTURES", "USED_AT");
    sandbox.db.run("UPDATE T SET ID = ID + 1");
    assert_eq!(maintain(&sandbox, 0)["removed"], json!([]));
    cli(&sandbox.options, &["drop-slot", "ledger"]).exits(2).says(&["in use", "--force", "try again in"]);
    job.converge(&mut sandbox.db, "SELECT * FROM T");
}

#[test]
fn capture_is_removed_once_its_slot_has_expired_and_nobody_took_it_up() {
    let mut sandbox = Sandbox::simulated();
    stopped_job(&sandbox.simple_table("T", 5).with(&[("slot.name", "ledger")]));
    age(&mut sandbox, "SLOTS", "HEARTBEAT_AT");
    cli(&sandbox.options, &["status"]).says(&["expired"]);
    let done = maintain(&sandbox, 0);
    assert_eq!(json!([done["expiredSlots"], done["removed"]]), json!([["ledger"], []]));
    age(&mut sandbox, "CAPTURES", "USED_AT");
    assert_eq!(maintain(&sandbox, 0)["removed"][0]["table"], "T");
    assert_eq!(sandbox.trigger_count(), 0);
}

#[test]
fn a_truncate_right_after_install_is_found_once() {
    let mut sandbox = Sandbox::simulated();
    cli(&sandbox.simple_table("T", 5).without_mirror(), &["install"]).exits(0);
    sandbox.db.run("TRUNCATE TABLE T");
    cli(&sandbox.options, &["maintain"]).exits(1).says(&[".T: changes may have been missed: TRUNCATE"]);
    maintain(&sandbox, 0);
}

#[test]
fn broken_capture_is_removed_so_that_writes_work_again() {
    let mut sandbox = Sandbox::simulated();
    sandbox.simple_table("T", 5);
    sandbox.simple_table("OTHER", 5);
    cli(&sandbox.options, &["install", "T", "OTHER", "--capture.mirror", "never"]).exits(0);
    sandbox.db.run("RENAME COLUMN T.ID TO K; DELETE FROM OTHER");
    assert!(sandbox.db.try_run("INSERT INTO T (K) VALUES (9)").is_err());
    cli(&sandbox.options, &["status"]).exits(1).says(&["broken", "changed column ID"]);
    cli(&sandbox.options, &["status", "OTHER"]).exits(0);
    assert_eq!(sandbox.trigger_count(), 8, "status changes nothing");
    let done = maintain(&sandbox, 1);
    assert_eq!(json!([done["removed"][0]["table"], done["purgedRows"]]), json!(["T", 5]));
    sandbox.db.run("INSERT INTO T (K) VALUES (9)");
    assert_eq!(sandbox.trigger_count(), 4);
}

#[test]
fn a_table_that_is_only_hidden_keeps_its_capture_and_is_still_purged() {
    let mut sandbox = Sandbox::simulated().without_catalog_read();
    cli(&sandbox.simple_table("T", 5).without_mirror(), &["install"]).exits(0);
    sandbox
        .db
        .run(&format!("DELETE FROM T; REVOKE SELECT, TRIGGER ON SCHEMA {} FROM {}", sandbox.schema, sandbox.user));
    let done = maintain(&sandbox, 1);
    assert_eq!(json!([done["removed"], done["purgedRows"]]), json!([[], 5]));
    sandbox.db.run(&format!("DROP TABLE T; GRANT CATALOG READ TO {}", sandbox.user));
    assert_eq!(maintain(&sandbox, 1)["removed"][0]["table"], "T");
}

#[test]
fn a_timeout_on_one_table_keeps_no_log_from_being_purged() {
    let mut sandbox = Sandbox::simulated();
    sandbox.simple_table("T", 5);
    sandbox.simple_table("OTHER", 5);
    cli(&sandbox.options, &["install", "T", "OTHER"]).exits(0);
    sandbox.db.run("ALTER TABLE T DROP (V); DELETE FROM OTHER");
    sandbox.fault("DROP TRIGGER", "error 613", 0, -1);
    let done = maintain(&sandbox, 1);
    assert_eq!(json!([done["removed"], done["purgedRows"]]), json!([[], 5]));
}
