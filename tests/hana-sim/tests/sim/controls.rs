use crate::support::{Sim, outcome, run, wait_for, wait_until};
use hdbconnect::Connection;
use std::thread;
use std::time::Duration;

#[test]
fn a_cut_falls_before_or_after_the_commit() {
    let sim = Sim::shared();
    let (system, user) = (sim.connect("SYSTEM"), sim.new_user("CUTS"));
    run(&user, "CREATE TABLE T (K INT)");
    for (action, rows) in [("cut-before", "0"), ("cut-after", "1")] {
        run(&system, &format!("CALL SIM.FAULT('cuts', 'CUTS', 'COMMIT:INTO T', '{action}')"));
        let writer = sim.transaction("CUTS");
        run(&writer, "SELECT * FROM T\nCOMMIT\nINSERT INTO T VALUES (1)");
        assert_eq!(outcome(&writer, "COMMIT"), "cut");
        assert_eq!(outcome(&user, "SELECT COUNT(*) FROM T"), rows);
    }
}

#[test]
fn faults_skip_count_hold_and_stay_silent() {
    let sim = Sim::shared();
    let (system, user) = (sim.connect("SYSTEM"), sim.new_user("FAULTY"));
    run(&system, "CALL SIM.FAULT('faulty', 'FAULTY', 'DUMMY', 'error 133', 1, 2)");
    assert_eq!([(); 4].map(|()| outcome(&user, "SELECT * FROM DUMMY")), ["X", "error 133", "error 133", "X"]);
    assert_eq!(outcome(&system, "SELECT MATCHES, FIRED FROM SIM.FAULTS WHERE NAME = 'faulty'"), "4, 2");

    run(&system, "CALL SIM.FAULT('faulty', 'FAULTY', 'FETCH', 'hold')");
    thread::scope(|scope| {
        let rows = scope.spawn(|| user.query("SELECT * FROM SERIES_GENERATE_INTEGER(1, 0, 100)").unwrap().count());
        wait_for(&system, "SELECT WAITING FROM SIM.FAULTS WHERE NAME = 'faulty'", "1");
        assert_eq!(outcome(&system, "SELECT OPEN_CURSORS FROM SIM.COUNTERS WHERE USER_NAME = 'FAULTY'"), "1");
        run(&system, "CALL SIM.RELEASE('faulty')");
        assert_eq!(rows.join().unwrap(), 100);
    });
    assert_eq!(
        outcome(
            &system,
            "SELECT STATEMENTS, FETCHES, ROWS_SENT, OPEN_CURSORS FROM SIM.COUNTERS WHERE USER_NAME = 'FAULTY'"
        ),
        "5, 1, 102, 0"
    );

    run(&system, "CALL SIM.FAULT('faulty', 'FAULTY', '*', 'silent')");
    user.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert_eq!(outcome(&user, "SELECT * FROM DUMMY"), "cut");
    drop(user);
    wait_for(&system, "SELECT OPEN_SESSIONS FROM SIM.COUNTERS WHERE USER_NAME = 'FAULTY'", "0");
}

#[test]
fn every_text_is_counted_until_its_user_is_dropped() {
    let sim = Sim::shared();
    let (system, user) = (sim.connect("SYSTEM"), sim.new_user("MANY_TEXTS"));
    (0..11_000).for_each(|number| run(&user, &format!("SET 'N' = '{number}'")));
    let texts = "SELECT COUNT(*) FROM SIM.STATEMENTS WHERE USER_NAME = 'MANY_TEXTS' AND STATEMENT_STRING LIKE 'SET%'";
    assert_eq!(outcome(&system, texts), "11000");
    run(&system, "DROP USER MANY_TEXTS CASCADE");
    assert_eq!(outcome(&system, texts), "0");
}

#[test]
fn a_replay_repeats_plain_selects_only() {
    let sim = Sim::shared();
    let user = sim.new_user("REPLAYS");
    run(&user, "CREATE TABLE T AS (SELECT GENERATED_PERIOD_START AS K FROM SERIES_GENERATE_INTEGER(1, 0, 7))");
    run(&sim.connect("SYSTEM"), "CALL SIM.REPLAY('REPLAYS', 'T', 3000)");
    let keys: Vec<i32> = user.query("SELECT K FROM T ORDER BY K").unwrap().try_into().unwrap();
    assert_eq!(keys, [0, 1, 2, 3, 4, 5, 6].repeat(3000));
    assert_eq!(outcome(&user, "SELECT COUNT(*) FROM T"), "7");
}

#[test]
fn a_restart_loses_caches_and_a_restore_loses_commits() {
    let sim = Sim::start(&["--set", "statement-triggers=first"]);
    let (system, user) = (sim.connect("SYSTEM"), sim.new_user("U"));
    run(
        &user,
        "CREATE SEQUENCE S CACHE 100\nCREATE TABLE T (K INT PRIMARY KEY)\nCREATE TABLE L (N INT, BY_WHOM NVARCHAR(9))
        CREATE TRIGGER R AFTER INSERT ON T BEGIN INSERT INTO L VALUES (S.NEXTVAL, 'row'); END
        CREATE TRIGGER S AFTER INSERT ON T FOR EACH STATEMENT BEGIN INSERT INTO L VALUES (S.NEXTVAL, 'statement'); END
        INSERT INTO T VALUES (1)\nGRANT SELECT, INSERT, DROP ON SCHEMA U TO SYSTEM",
    );
    run(&system, "CALL SIM.BACKUP()\nCALL SIM.RESTART(0)");
    assert_eq!(outcome(&user, "SELECT * FROM DUMMY"), "cut");
    assert_eq!(outcome(&system, "SELECT U.S.NEXTVAL FROM DUMMY"), "101");
    run(&system, "INSERT INTO U.T VALUES (2)\nDROP TABLE U.L CASCADE\nCALL SIM.RESTORE()");
    wait_until(|| Connection::new(sim.params("U")).is_ok());
    assert_eq!(outcome(&system, "INSERT INTO U.T VALUES (1)"), "error 301");
    run(&system, "INSERT INTO U.T VALUES (2)");
    assert_eq!(outcome(&system, "SELECT * FROM U.L ORDER BY N"), "1, statement; 2, row; 4, statement; 5, row");
}

#[test]
fn it_leaves_nothing_behind_even_when_killed() {
    use rustix::process::{Pid, Signal, kill_process};
    for signal in [Signal::TERM, Signal::KILL] {
        let sim = Sim::start(&[]);
        assert!(sim.directory.exists());
        kill_process(Pid::from_child(&sim.process), signal).unwrap();
        wait_until(|| !sim.directory.exists());
    }
}

#[test]
fn switches_weaken_triggers() {
    let sim = Sim::start(&["--set", "trigger-lobs=refuse", "--set", "create-trigger=online"]);
    let (system, writer) = (sim.connect("SYSTEM"), sim.transaction("SYSTEM"));
    run(&system, "CREATE TABLE T (V NCLOB)\nCREATE TABLE L (V NCLOB)");
    let create = "CREATE TRIGGER G AFTER INSERT ON T REFERENCING NEW ROW N \
        BEGIN INSERT INTO L VALUES (:N.V); END";
    assert_eq!(outcome(&system, create), "error 7");
    run(&system, "CALL SIM.SET('trigger-lobs', 'cut')");
    run(&writer, "INSERT INTO T VALUES ('open')");
    run(&system, create);
    writer.commit().unwrap();
    run(&system, "INSERT INTO T VALUES (LPAD('x', 6000))");
    assert_eq!(outcome(&system, "SELECT MIN(LENGTH(V)) FROM L"), "5000");
}

#[test]
fn online_triggers_come_and_go_beside_an_open_writer() {
    let sim = Sim::start(&[]);
    let (system, writer) = (sim.connect("SYSTEM"), sim.transaction("SYSTEM"));
    run(&system, "CREATE TABLE T (K INT, V INT)\nCREATE TABLE L (K INT)\nSET TRANSACTION LOCK WAIT TIMEOUT 50");
    let create = |online| {
        format!("CREATE TRIGGER G AFTER UPDATE OF K ON T FOR EACH ROW {online} BEGIN INSERT INTO L VALUES (1); END")
    };
    run(&system, "INSERT INTO T VALUES (1, 1)");
    run(&writer, "INSERT INTO T VALUES (2, 2)");
    assert_eq!(outcome(&system, &create("")), "error 131");
    run(&system, &create("ONLINE"));
    run(&system, "UPDATE T SET V = 5\nUPDATE T SET K = 5");
    assert_eq!(outcome(&system, "DROP TRIGGER G"), "error 131");
    run(&system, "DROP TRIGGER G ONLINE\nUPDATE T SET K = 6");
    assert_eq!(outcome(&system, "SELECT COUNT(*) FROM L"), "1");
    run(&system, "CALL SIM.SET('online-triggers', 'refused')");
    assert_eq!(outcome(&system, &create("ONLINE")), "error 257");
}

#[test]
fn the_clock_jumps_in_open_transactions_and_triggers() {
    let sim = Sim::start(&[]);
    let (system, writer) = (sim.connect("SYSTEM"), sim.transaction("SYSTEM"));
    run(
        &system,
        "CREATE TABLE T (K INT)\nCREATE TABLE L (K INT, STAMP TIMESTAMP)
        CREATE TRIGGER G AFTER INSERT ON T REFERENCING NEW ROW N BEGIN INSERT INTO L VALUES (:N.K, CURRENT_UTCTIMESTAMP); END",
    );
    let mut insert = writer.prepare("INSERT INTO T VALUES (?)").unwrap();
    insert.execute(&1).unwrap();
    run(&system, "CALL SIM.SET('clock-shift-ms', '-36000000')");
    insert.execute(&2).unwrap();
    writer.commit().unwrap();
    let hours = |since: &str| format!("TO_INT(ROUND(SECONDS_BETWEEN({since}, CURRENT_TIMESTAMP) / 3600))");
    assert_eq!(outcome(&system, &format!("SELECT {} FROM L ORDER BY K", hours("STAMP"))), "-10; 0");
    insert.execute(&3).unwrap();
    let open = format!("SELECT {} FROM M_TRANSACTIONS WHERE UPDATE_TRANSACTION_ID > 0", hours("START_TIME"));
    assert_eq!(outcome(&system, &open), "0");
}

#[test]
fn a_switch_says_what_a_column_id_follows() {
    let sim = Sim::start(&[]);
    let system = sim.connect("SYSTEM");
    // After a rename, a change of type, and a drop and an add.
    for (reading, kept) in
        [("stable", [true, true, false]), ("position", [true, true, true]), ("renewed", [true, false, false])]
    {
        run(&system, &format!("CALL SIM.SET('column-id', '{reading}')\nCREATE TABLE T (K INT, A INT)"));
        let id = || outcome(&system, "SELECT COLUMN_ID FROM TABLE_COLUMNS WHERE TABLE_NAME = 'T' AND POSITION = 2");
        let changes = [
            "RENAME COLUMN T.A TO B",
            "ALTER TABLE T ALTER (B BIGINT)",
            "ALTER TABLE T DROP (B)\nALTER TABLE T ADD (B BIGINT)",
        ];
        let survives = |change| {
            let before = id();
            run(&system, change);
            id() == before
        };
        assert_eq!(changes.map(survives), kept, "{reading}");
        run(&system, "DROP TABLE T");
    }
}

#[test]
fn switches_change_what_the_catalog_says_of_triggers_and_indexes() {
    let sim = Sim::start(&["--set", "trigger-validity=stale", "--set", "index-constraint=underscores"]);
    let system = sim.connect("SYSTEM");
    run(
        &system,
        "CREATE TABLE T (K INT NOT NULL UNIQUE)\nCREATE TABLE L (K INT)\nCREATE TRIGGER D AFTER DELETE ON T BEGIN END
        CREATE TRIGGER I AFTER INSERT ON T REFERENCING NEW ROW N BEGIN INSERT INTO L VALUES (:N.K); END",
    );
    assert_eq!(outcome(&system, "SELECT \"CONSTRAINT\" FROM INDEXES"), "NOT_NULL_UNIQUE");
    let valid = || outcome(&system, "SELECT IS_VALID FROM TRIGGERS ORDER BY TRIGGER_NAME");
    assert_eq!(valid(), "TRUE; TRUE");
    for key in [1, 2] {
        run(&system, &format!("ALTER TABLE T ADD (V{key} INT)"));
        assert_eq!(valid(), "FALSE; FALSE");
        run(&system, &format!("INSERT INTO T (K) VALUES ({key})"));
        assert_eq!(valid(), "FALSE; TRUE");
    }
    assert_eq!(outcome(&system, "SELECT K FROM L ORDER BY K"), "1; 2");
}

#[test]
fn the_work_of_triggers_is_counted_while_asked_for() {
    let sim = Sim::shared();
    let (system, user) = (sim.connect("SYSTEM"), sim.new_user("TALLY"));
    run(
        &user,
        "CREATE TABLE T (K INT)
         CREATE TABLE LOG (K INT)
         CREATE TRIGGER R AFTER INSERT ON T REFERENCING NEW ROW N FOR EACH ROW BEGIN DECLARE X INT := 0; \
           SELECT 1 INTO X FROM DUMMY; X := :N.K; IF :X = 0 THEN X := (SELECT MAX(K) FROM LOG); END IF; END
         INSERT INTO T VALUES (0)",
    );
    let counts = || outcome(&system, "SELECT FIRINGS, STATEMENTS, ASSIGNMENTS FROM SIM.TRIGGER_COUNTS");
    run(&system, "CALL SIM.COUNT_TRIGGERS('TALLY', 'T', TRUE)");
    run(&user, "CREATE TRIGGER S AFTER INSERT ON T FOR EACH STATEMENT BEGIN INSERT INTO LOG VALUES (1); END");
    let mut insert = user.prepare("INSERT INTO T VALUES (?)").unwrap();
    (0..3).for_each(|key| insert.add_batch(&key).unwrap());
    insert.execute_batch().unwrap();
    assert_eq!(counts(), "6, 7, 3");
    run(&system, "CALL SIM.COUNT_TRIGGERS('TALLY', 'T', TRUE)");
    assert_eq!(counts(), "0, 0, 0");
    run(&system, "CALL SIM.COUNT_TRIGGERS('TALLY', 'T', FALSE)");
    assert_eq!(counts(), "");
}

#[test]
fn tables_lie_on_the_index_servers_that_there_are() {
    let sim = Sim::start(&["--set", "hosts=2"]);
    let (system, user) = (sim.connect("SYSTEM"), sim.new_user("PLACES"));
    let second = format!("hana-sim-2:{}", sim.port);
    run(
        &user,
        &format!(
            "CREATE COLUMN TABLE A (K INT)
             CREATE COLUMN TABLE B (K INT) NO AUTO MERGE AT LOCATION '{second}'
             CREATE COLUMN TABLE P (K INT) PARTITION BY HASH (K) PARTITIONS 2"
        ),
    );
    for view in ["M_TABLE_LOCATIONS", "M_CS_TABLES"] {
        let found = outcome(&user, &format!("SELECT TABLE_NAME, PART_ID, HOST FROM SYS.{view} ORDER BY 1, 2"));
        assert_eq!(found, "A, 0, hana-sim; B, 0, hana-sim-2; P, 1, hana-sim; P, 2, hana-sim-2");
    }
    assert_eq!(outcome(&user, "SELECT LOCATION FROM M_TABLE_LOCATIONS WHERE TABLE_NAME = 'B'"), second);
    let create = format!("CREATE COLUMN TABLE X (K INT) AT LOCATION ('{second}')");
    assert_eq!(outcome(&user, &format!("{create} NO AUTO MERGE")), "error 257");
    run(&system, "CALL SIM.SET('hosts', 'replica')");
    assert_eq!(outcome(&user, &create), "error 8");
}
