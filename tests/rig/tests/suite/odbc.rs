//! `transport=odbc`, on unixODBC and psqlODBC, which reaches the stand-in through a data source.

use std::{env, fs, process::Command, sync::Arc, thread};

use hana_engine::api::{
    Block, Class, Coordinator, Event, Instruction, Reader, Stop,
    connection::{self, Fetch, Flow, Sql},
};
use hana_rig::{Db, Exactness, Hana, Job, Options, Sandbox, assert_says, is_full, wait_until};

use crate::{
    lookups,
    types::{TYPES, check_all_types},
};

const CHILD: &str = "HANA_CDC_ODBC_TEST";

/// Runs a test again in a process of its own, since unixODBC is set up through the environment.
/// Returns true in that process.
fn in_child(test: &str, broken_library: bool) -> bool {
    if env::var_os(CHILD).is_some() {
        return true;
    }
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--include-ignored", &format!("odbc::{test}")]).env(CHILD, test);
    // No data source or driver of the machine's is in sight.
    command.env("ODBCSYSINI", directory.path()).env("ODBCINI", directory.path().join("odbc.ini"));
    command.env("PGHOST", directory.path());
    if broken_library {
        fs::write(directory.path().join("libodbc.so.2"), "").unwrap();
        command.env("LD_LIBRARY_PATH", directory.path());
    }
    let output = command.output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.contains(" 1 passed"), "{out}{errors}");
    false
}

fn over_odbc(test: &str, body: impl FnOnce(&mut Sandbox, &Options)) {
    if !in_child(test, false) {
        return;
    }
    let hana = Hana::start(&["--pg-port", "0"]);
    let source = |name: &str, settings: &str| {
        let port = &hana.ready["pg-port"];
        format!("[{name}]\nDriver=psql\nServername=127.0.0.1\nPort={port}\nDatabase=HXE\n{settings}\nFetch=1000\n")
    };
    let sources = [
        source("Stand in", "UseDeclareFetch=1\nMaxVarcharSize=5000"),
        // Only without cursors does the driver send parameters as such, and not as PostgreSQL's literals.
        source("binding", "MaxVarcharSize=5000"),
        // With this, the driver calls every text a LOB, so that it is read value by value.
        source("long", "UseDeclareFetch=1\nMaxVarcharSize=1"),
        source("understating", "UseDeclareFetch=1\nTextAsLongVarchar=0\nMaxVarcharSize=3"),
    ];
    let file = env::var("ODBCINI").unwrap();
    fs::write(&file, sources.concat()).unwrap();
    fs::write(file.replace("odbc.ini", "odbcinst.ini"), "[psql]\nDriver=psqlodbcw.so\n").unwrap();
    let mut sandbox = Sandbox::on(&hana);
    let options = sandbox.options.without(&["hostname", "port"]);
    body(&mut sandbox, &options.with(&[("transport", "odbc"), ("odbc.dsn", "Stand in")]));
}

#[test]
#[ignore = "takes half a minute or more"]
fn stays_exact_under_writers_failover_and_cut_connections() {
    over_odbc("stays_exact_under_writers_failover_and_cut_connections", |sandbox, options| {
        let harm = &mut |sandbox: &mut Sandbox, random: &mut fastrand::Rng| {
            if random.u32(..8) == 0 {
                sandbox.db.run(&format!("CALL SIM.CUT('{}')", sandbox.user));
            }
        };
        Exactness { seed: 5, rounds: if is_full() { 300 } else { 20 }, harm }.run(sandbox, options);
    });
}

#[test]
fn every_type_is_exact() {
    over_odbc("every_type_is_exact", check_all_types);
}

#[test]
fn lookups_share_a_statement() {
    over_odbc("lookups_share_a_statement", |sandbox, options| {
        sandbox.simple_table("T", 40);
        let lookup = lookups::open(&options.with(&[("table-name", "T")]), &[("ID", "INT")]);
        let keys = Vec::from_iter((1..=40).map(|id| id.to_string()));
        assert_eq!(lookups::together(sandbox, &lookup, &keys), keys);
    });
}

#[test]
fn the_password_file_is_read_at_each_login() {
    over_odbc("the_password_file_is_read_at_each_login", crate::connecting::check_rotation);
}

/// Without a LOB beside it, a column is read in blocks.
#[test]
fn each_type_alone_is_read_as_the_native_transport_reads_it() {
    over_odbc("each_type_alone_is_read_as_the_native_transport_reads_it", |sandbox, options| {
        let more: &[(&str, &[(&str, &str)])] = &[
            ("TIME", &[("'24:00:00'", "")]),
            ("DATE", &[("'1500-02-29'", "")]),
            ("DECIMAL(5,2) ARRAY", &[("ARRAY(1.5, NULL)", "")]),
            ("NVARCHAR(3) ARRAY", &[("ARRAY('😀', '')", "")]),
        ];
        for (index, (name, values)) in TYPES.iter().chain(more).enumerate() {
            sandbox.db.run(&format!("CREATE COLUMN TABLE T{index} (ID INTEGER PRIMARY KEY, V {name})"));
            for (id, value) in values.iter().map(|value| value.0).chain(["NULL"]).enumerate() {
                sandbox.db.run(&format!("INSERT INTO T{index} VALUES ({id}, {value})"));
            }
            let read = |options: &Options| {
                let options = options.with(&[("table-name", &format!("T{index}"))]).bounded();
                let coordinator = Coordinator::open(options.to_spec(), &[]).unwrap();
                let reader = Reader::open(options.to_spec()).unwrap();
                coordinator.reader_joined(0);
                first_block(&coordinator, &reader)
            };
            let (ours, native) = (read(options), read(&sandbox.options));
            assert_eq!(ours.rows, native.rows, "{name}");
            // Arrow's equality skips what lies under a NULL, and the row encoder does not.
            assert_eq!(ours.rows.column(1).to_data().buffers(), native.rows.column(1).to_data().buffers(), "{name}");
        }
    });
}

fn first_block(coordinator: &Coordinator, reader: &Reader) -> Arc<Block> {
    let mut first = None;
    wait_until("there are rows", || {
        while let Some(instruction) = coordinator.next_instruction().unwrap() {
            match instruction {
                Instruction::Assign { lane, .. } => reader.add_lane(&lane).unwrap(),
                Instruction::Send { message, .. } => reader.deliver(&message).unwrap(),
                Instruction::NoMoreLanes { .. } | Instruction::Backlog(_) => {}
            }
        }
        match reader.next_event().unwrap() {
            Some(Event::Report(message)) => coordinator.report(0, &message).unwrap(),
            Some(Event::Rows(block)) => first = Some(block),
            _ => {}
        }
        first.is_some()
    });
    first.unwrap()
}

#[test]
fn every_comparable_type_can_be_a_key_to_resume_by() {
    over_odbc("every_comparable_type_can_be_a_key_to_resume_by", |sandbox, options| {
        for (index, (name, values)) in TYPES.iter().take_while(|(name, _)| *name != "NCLOB").enumerate() {
            sandbox.db.run(&format!("CREATE COLUMN TABLE K{index} (K {name}, ID INTEGER, PRIMARY KEY (K, ID))"));
            for ((sql, _), id) in values.iter().flat_map(|value| [(value, 1), (value, 2)]) {
                sandbox.db.run(&format!("INSERT INTO K{index} VALUES ({sql}, {id})"));
            }
            let mut expected = sandbox.db.rows(&format!("SELECT * FROM K{index}"));
            expected.sort();
            let options =
                options.with(&[("table-name", &format!("K{index}")), ("split.size", "1"), ("odbc.dsn", "binding")]);
            assert_eq!(Job::start(&options.bounded(), 1).finish(), expected, "{name}");
        }
    });
}

#[test]
fn a_value_arrives_whole_or_not_at_all() {
    over_odbc("a_value_arrives_whole_or_not_at_all", |sandbox, options| {
        // An odd and an even start, so that some piece ends inside a surrogate pair.
        let [odd, even] = ["x", ""].map(|start| format!("{start}{}", "😀".repeat(100_000)));
        let (widest, bytes) = ("€".repeat(5000), "C0FFEE".repeat(50_000));
        sandbox.db.run(&format!(
            "CREATE COLUMN TABLE T (ID INTEGER PRIMARY KEY, N NCLOB, B BLOB, V NVARCHAR(5000), R VARBINARY(9)); \
             INSERT INTO T VALUES (1, '{odd}', X'{bytes}', '{widest}', X'00112233'); INSERT INTO T VALUES (2, '{even}', X'', '', NULL)"
        ));
        let expected = [["1", &odd, &bytes, &widest, "00112233"], ["2", &even, "", "", "NULL"]];
        assert!(Job::start(&options.with(&[("table-name", "T")]).bounded(), 1).finish() == expected);
        let read = |source, column| {
            Db::new(&options.with(&[("odbc.dsn", source)]), Some(&sandbox.schema))
                .try_rows(&format!("SELECT {column} FROM T ORDER BY ID"))
        };
        for source in ["Stand in", "long"] {
            assert!(read(source, "V").unwrap() == [[&widest[..]], [""]], "{source}");
        }
        assert_says(&read("understating", "N").unwrap_err(), &["Column N", "longer value"]);
    });
}

#[test]
fn batches_are_bounded_and_a_cursor_can_be_left() {
    over_odbc("batches_are_bounded_and_a_cursor_can_be_left", |sandbox, options| {
        sandbox.db.run("CREATE COLUMN TABLE T (V NVARCHAR(5000)); INSERT INTO T SELECT LPAD('x', 5000, 'x') FROM SERIES_GENERATE_INTEGER(1, 0, 1500)");
        let query = Sql::verbatim(&format!("SELECT V FROM {}.T", sandbox.schema));
        for source in ["Stand in", "long"] {
            let connect = options.with(&[("odbc.dsn", source)]).config().unwrap().connect;
            let mut transport = connection::open(&connect, &Stop::default()).unwrap();
            assert_eq!(transport.query(&query, Fetch::default(), &mut |_| Ok(Flow::Break)).unwrap(), Flow::Break);
            assert_eq!(sandbox.counter("OPEN_CURSORS"), 0);
            let mut rows = 0;
            let flow = transport.query(&query, Fetch::default(), &mut |batch| {
                rows += batch.rows.num_rows();
                assert!(batch.rows.get_array_memory_size() < 2 << 20);
                Ok(Flow::Continue)
            });
            assert_eq!((flow.unwrap(), rows), (Flow::Continue, 1500));
        }
        wait_until("the sessions end", || sandbox.counter("OPEN_SESSIONS") == 0);
    });
}

#[test]
fn errors_keep_hanas_code_and_show_no_secret() {
    over_odbc("errors_keep_hanas_code_and_show_no_secret", |sandbox, options| {
        sandbox
            .db
            .run(&format!("ALTER USER {} PASSWORD \"{{Aa1}};PWD= x}}\" NO FORCE_FIRST_PASSWORD_CHANGE", sandbox.user));
        let mut db = Db::new(&options.with(&[("password", "{Aa1};PWD= x}")]), None);
        let missing = db.try_rows("SELECT * FROM NOWHERE").unwrap_err();
        assert_eq!((missing.class, missing.code), (Class::Stop, Some(259)), "{missing}");
        let misfit = db.try_rows("SELECT CAST('secret' AS INTEGER) FROM DUMMY").unwrap_err();
        assert!(misfit.code == Some(339) && !misfit.message.contains("secret"), "{misfit}");
        let refused = Job::refusal(&options.with(&[("table-name", "T")]));
        assert_eq!(refused.class, Class::Login, "{refused}");
        assert!(!refused.message.contains(&options.options["password"]));
        assert_eq!(sandbox.counter("FAILED_LOGINS"), 1);
        let by_driver = options
            .without(&["odbc.dsn"])
            .with(&[("odbc.user-store-key", "KEY"), ("odbc.driver", "/no/libodbcHDB.so")]);
        for options in [options.with(&[("odbc.dsn", "unknown")]), by_driver] {
            let error = Job::refusal(&options.with(&[("table-name", "T")]));
            assert_eq!(error.class, Class::Stop, "{error}");
            assert_says(&error, &["install SAP's HANA client", "'odbc.driver'", "'odbc.dsn'"]);
        }
    });
}

#[test]
fn a_stop_or_a_timeout_ends_a_blocked_call() {
    over_odbc("a_stop_or_a_timeout_ends_a_blocked_call", |sandbox, options| {
        let query = Sql::verbatim("SELECT 4711 FROM DUMMY");
        let blocked = |options: &Options, stop: &Stop| {
            let mut transport = connection::open(&options.config()?.connect, stop)?;
            transport.query(&query, Fetch::default(), &mut |_| Ok(Flow::Continue))
        };
        for (matching, action) in [("4711", "hold"), ("4711", "silent"), ("LOGIN", "hold")] {
            let (fault, stop) = (sandbox.fault(matching, action, 0, 1), Stop::default());
            thread::scope(|scope| {
                let call = scope.spawn(|| blocked(options, &stop));
                wait_until("the call blocks", || sandbox.has_fired(&fault));
                stop.stop();
                assert_eq!(call.join().unwrap().unwrap_err().class, Class::Interrupted);
            });
            if (matching, action) == ("4711", "hold") {
                wait_until("the server sees the cancel", || sandbox.counter("OPEN_SESSIONS") == 0);
            }
        }
        for (matching, option) in [("4711", "query.timeout"), ("LOGIN", "connect.timeout")] {
            sandbox.fault(matching, "hold", 0, 1);
            assert_says(&blocked(&options.with(&[(option, "300 ms")]), &Stop::default()).unwrap_err(), &[option]);
        }
    });
}

#[test]
fn without_unixodbc_only_that_transport_is_refused() {
    if in_child("without_unixodbc_only_that_transport_is_refused", true) {
        let options = Options::default().with(&[("transport", "odbc"), ("odbc.dsn", "HANA"), ("table-name", "T")]);
        assert_says(
            &Job::refusal(&options),
            &["libodbc.so.2", "install the package unixodbc", "'transport' = 'native'"],
        );
    }
}

#[test]
fn the_dictionary_converts_as_it_does_natively() {
    over_odbc("the_dictionary_converts_as_it_does_natively", |sandbox, options| {
        sandbox.db.run(hana_rig::ABAP_SYSTEM);
        let [native, odbc] = [&sandbox.options, options].map(|options| {
            Job::start(&options.with(&[("table-name", "VBAK"), ("sap.dictionary", "true")]).bounded(), 1).finish()
        });
        assert_eq!((odbc.len(), &odbc), (5, &native));
    });
}

#[test]
fn queries_and_parameters_read_as_they_do_natively() {
    over_odbc("queries_and_parameters_read_as_they_do_natively", |sandbox, options| {
        sandbox.simple_table("T", 3);
        let view = format!(
            "CREATE VIEW ABOVE (IN LOWEST INTEGER) AS SELECT ID, V FROM {}.T WHERE ID >= :LOWEST",
            sandbox.schema
        );
        sandbox.db.try_run(&view).unwrap();
        for what in [
            &[("table-name", "ABOVE"), ("view.parameter.LOWEST", "2")][..],
            &[("scan.query", "SELECT ID, V FROM T WHERE ID > 1")],
        ] {
            let options = options.with(&[("odbc.dsn", "binding")]).with(what);
            assert_eq!(Job::start(&options.bounded(), 1).finish(), [["2", "v2"], ["3", "v3"]]);
        }
    });
}
