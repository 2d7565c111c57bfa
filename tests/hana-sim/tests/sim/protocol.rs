use crate::support::{Sim, outcome, run};
use hdbconnect::{Connection, HdbValue, TypeId};
use std::sync::{Arc, Mutex};

fn login_error(sim: &Sim, user: &str, password: &str) -> Option<i32> {
    let error = Connection::new(sim.params(user).password(password).clone()).err()?;
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.find_map(|cause| cause.downcast_ref::<hdbconnect::ServerError>()).map(|error| error.code()).or(Some(0))
}

#[test]
fn six_wrong_passwords_lock_a_user() {
    let sim = Sim::shared();
    sim.new_user("LOCKED");
    assert_eq!([(); 6].map(|()| login_error(sim, "LOCKED", "wrong")), [Some(10); 6]);
    assert_eq!(login_error(sim, "LOCKED", "Manager1"), Some(416));
    run(&sim.connect("SYSTEM"), "ALTER USER LOCKED RESET CONNECT ATTEMPTS");
    assert_eq!(login_error(sim, "LOCKED", "Manager1"), None);
}

#[test]
fn logins_follow_the_switches() {
    let sim = Sim::start(&["--set", "auth=scram", "--set", "data-format=6", "--set", "version=mine"]);
    let system = sim.connect("SYSTEM");
    assert_eq!(outcome(&system, "SELECT TRUE, 1.50, VERSION FROM M_DATABASE"), "1, 1.50, mine");
    assert_eq!(login_error(&sim, "SYSTEM", "wrong"), Some(10));
    assert!(Connection::new(sim.params("SYSTEM").dbname("OTHER").clone()).is_err());
    // This client asks for no redirect of HANA Cloud's.
    for (switch, version) in [("redirect", "2.00"), ("cloud-redirect", "mine")] {
        run(
            &system,
            &format!("CALL SIM.SET('redirect', '')\nCALL SIM.SET('{switch}', '127.0.0.1:{}')", Sim::shared().port),
        );
        let redirected = Connection::new(sim.params("SYSTEM").dbname("HXE").clone()).unwrap();
        assert_eq!(outcome(&redirected, "SELECT LEFT(VERSION, 4) FROM M_DATABASE"), version);
    }
}

#[test]
fn metadata_has_the_types_of_columns_casts_and_unions() {
    let user = Sim::shared().new_user("METADATA");
    run(&user, "CREATE TABLE T (K INT PRIMARY KEY, D DECIMAL(10,2), S NVARCHAR(7))");
    let rows = user.query("SELECT K, D, S, CAST(K AS DECIMAL(20,1)), K FROM T UNION ALL SELECT K, CAST(D AS DECIMAL(38,2)), 'ten chars.', 1, NULL FROM T").unwrap();
    let found: Vec<_> = rows
        .metadata()
        .iter()
        .map(|field| (field.type_id(), field.precision(), field.scale(), field.is_nullable()))
        .collect();
    let expected = [
        (TypeId::INT, 10, 0, false),
        (TypeId::FIXED16, 38, 2, true),
        (TypeId::NVARCHAR, 10, 0, true),
        (TypeId::FIXED12, 20, 1, false),
        (TypeId::INT, 10, 0, true),
    ];
    assert_eq!(found, expected);
    assert!(user.prepare("SELECT * FROM T").unwrap().execute(&()).is_ok());
    let statement =
        user.prepare("SELECT K FROM T WHERE ? < D AND S IN (?) AND K = CAST(? AS TINYINT) LIMIT ?").unwrap();
    let params: Vec<_> = statement.parameter_descriptors().iter_in().map(|param| param.type_id()).collect();
    assert_eq!(params, [TypeId::FIXED8, TypeId::NVARCHAR, TypeId::TINYINT, TypeId::BIGINT]);
}

#[test]
fn a_system_view_finds_by_parameters_what_it_finds_by_literals() {
    let user = Sim::shared().new_user("NARROWS");
    run(&user, "CREATE TABLE A (K INT)\nCREATE TABLE B (K INT)\nCREATE TABLE C (K INT, V INT)");
    let own = "SCHEMA_NAME = 'NARROWS'";
    for (source, condition, expected) in [
        ("TABLES", "TABLE_NAME IN (?, ?)", 2),
        ("TABLES", "TABLE_NAME IN (?, ?, 'C')", 3),
        ("TABLES", "TABLE_NAME NOT IN (?, ?)", 1),
        ("TABLES", "(TABLE_NAME = ? OR TABLE_NAME = ?)", 2),
        ("TABLES", "(TABLE_NAME = ? OR TABLE_NAME > ?)", 2),
        ("TABLE_COLUMNS", "(TABLE_NAME IN (?, ?) OR COLUMN_NAME = 'V')", 3),
        ("(SELECT SCHEMA_NAME, 'A' AS TABLE_NAME FROM TABLES) X", "TABLE_NAME IN (?, ?)", 3),
    ] {
        let sql = format!("SELECT COUNT(*) FROM {source} WHERE {own} AND {condition}");
        let rows = user.prepare(&sql).unwrap().execute(&("A", "B")).unwrap().into_result_set().unwrap();
        assert_eq!(rows.try_into::<i32>().unwrap(), expected, "{sql}");
        assert_eq!(outcome(&user, &sql.replacen('?', "'A'", 1).replace('?', "'B'")), expected.to_string(), "{sql}");
    }
}

#[test]
fn a_batch_goes_on_past_a_bad_entry() {
    let user = Sim::shared().new_user("BATCHES");
    run(&user, "CREATE TABLE T (K INT PRIMARY KEY, D DECIMAL(10,2), S NVARCHAR(2), AT TIMESTAMP)");
    let mut insert = user.prepare("INSERT INTO T VALUES (?, ?, ?, ?)").unwrap();
    for key in (0..1200).chain([7, 1200]) {
        insert.add_batch(&(key, "-0.25", if key == 600 { "long" } else { "😀" }, "2020-01-02 03:04:05")).unwrap();
    }
    assert!(insert.execute_batch().is_err());
    assert_eq!(
        outcome(&user, "SELECT COUNT(*), SUM(D), MAX(S), MAX(AT) FROM T"),
        "1200, -300.00, 😀, 2020-01-02T03:04:05.0000000"
    );
}

#[test]
fn lobs_stream_both_ways_and_compress() {
    let sim = Sim::shared();
    run(&sim.new_user("LOBS"), "CREATE TABLE T (C NCLOB, B BLOB)");
    let user = sim.transaction("LOBS");
    user.set_lob_write_length(50_000).unwrap();
    user.set_lob_read_length(33_333).unwrap();
    let (text, bytes) = ("aé€😀".repeat(40_000), (0..=255u8).cycle().take(300_001).collect::<Vec<_>>());
    let stream =
        |data: &[u8]| HdbValue::SYNC_LOBSTREAM(Some(Arc::new(Mutex::new(std::io::Cursor::new(data.to_vec())))));
    user.prepare("INSERT INTO T VALUES (?, ?)")
        .unwrap()
        .execute_row(vec![stream(text.as_bytes()), stream(&bytes)])
        .unwrap();
    assert_eq!(outcome(&user, "SELECT LENGTH(C), LENGTH(B) FROM T"), "200000, 300001");
    let mut row = user.query("SELECT * FROM T").unwrap().into_single_row().unwrap();
    assert!(row.next_value().unwrap().try_into_nclob().unwrap().into_string().unwrap() == text);
    assert!(row.next_value().unwrap().try_into_blob().unwrap().into_bytes().unwrap() == bytes);
    assert_ne!(
        outcome(&sim.connect("SYSTEM"), "SELECT COMPRESSED_REPLIES FROM SIM.COUNTERS WHERE USER_NAME = 'LOBS'"),
        "0"
    );
}

#[test]
fn numbered_parameters_may_repeat_or_leave_one_out() {
    let user = Sim::shared().new_user("NUMBERED");
    let mut statement = user.prepare("SELECT COUNT(*) FROM DUMMY WHERE 1 = ? AND 2 = :3 AND 3 > :3").unwrap();
    let count: i64 = statement.execute(&(1, "unused", 2)).unwrap().into_result_set().unwrap().try_into().unwrap();
    assert_eq!(count, 1);
}

#[test]
fn a_wrapped_query_keeps_its_names_and_types() {
    let user = Sim::shared().new_user("WRAPPED");
    run(&user, "CREATE TABLE T (K INT PRIMARY KEY, D DECIMAL(10,2), S NVARCHAR(7))");
    let query =
        "SELECT A.S AS \"s\", SUM(B.D) TOTAL, COUNT(*) FROM T A JOIN T B ON A.K = B.K GROUP BY A.S ORDER BY 2 -- end";
    let rows = user.prepare_and_execute(format!("SELECT * FROM (\n{query}\n) T WHERE 1 = 0"), &()).unwrap();
    let metadata = rows.into_result_set().unwrap().metadata();
    let found = metadata.iter().map(|field| (field.displayname(), field.type_id(), field.precision(), field.scale()));
    let expected =
        [("s", TypeId::NVARCHAR, 7, 0), ("TOTAL", TypeId::FIXED8, 18, 2), ("COUNT(*)", TypeId::BIGINT, 19, 0)];
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn patterns_lists_and_limits_can_be_bound() {
    let user = Sim::shared().new_user("BOUND");
    let sql = "SELECT GREATEST(C, ?) || ? FROM (SELECT ' a\\_' C FROM DUMMY) \
               WHERE UPPER(TRIM(C)) IN (?, ?) AND C LIKE ? AND C NOT LIKE ? ESCAPE '!' LIMIT ? OFFSET ?";
    let run = |limit| user.prepare_and_execute(sql, &("b", "c", "A\\_", "longer than it", "%\\_", "!_%", limit, 0));
    let found: String = run(Some(1)).unwrap().into_result_set().unwrap().try_into().unwrap();
    assert_eq!(found, "bc");
    assert!(run(None).is_err());
}

#[test]
fn arguments_can_be_bound_wherever_a_table_stands() {
    let user = Sim::shared().new_user("ARGUMENTS");
    run(
        &user,
        "CREATE TABLE T (K INT PRIMARY KEY)
         CREATE VIEW V (IN P INT, IN UNUSED INT) AS SELECT :P AS K FROM DUMMY
         CREATE FUNCTION F (P INT) RETURNS TABLE (K INT) AS BEGIN RETURN SELECT :P + 1 AS K FROM DUMMY; END
         CREATE SIM CALCULATION VIEW C (IN P INT) AS SELECT $$P$$ + 2 AS K FROM DUMMY",
    );
    let insert = "INSERT INTO T SELECT A.K FROM V(P => ?, UNUSED => ?) A JOIN F(?) B ON A.K = B.K \
                  UNION ALL SELECT * FROM (SELECT K FROM C (PLACEHOLDER.\"$$P$$\" => ?) X)";
    let mut insert = user.prepare(insert).unwrap();
    assert_eq!(insert.parameter_descriptors().iter_in().last().unwrap().type_id(), TypeId::NVARCHAR);
    insert.execute(&(1, 0, 0, "5")).unwrap();
    let merge = "MERGE INTO T USING V(?, ?) S ON T.K = S.K WHEN NOT MATCHED THEN INSERT VALUES (S.K)";
    user.prepare_and_execute(merge, &(9, 0)).unwrap();
    assert_eq!(outcome(&user, "SELECT K FROM T ORDER BY K"), "1; 7; 9");
}
