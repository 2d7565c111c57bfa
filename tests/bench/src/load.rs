//! What capture asks of the database: a job's statements, and the triggers' share of a write.

use std::time::{Duration, Instant};

use hana_rig::{Db, Job, Sandbox};

use crate::{
    Bench,
    report::{Cost, ROUNDS, Runs, heading},
    tables::Table,
};

const WINDOW: Duration = Duration::from_secs(6);
const WRITE_INTERVAL: Duration = Duration::from_millis(10);
const TABLE_ROWS: usize = 1000;
const RETAINED_ROWS: usize = 1_000_000;

pub fn statements(bench: &mut Bench) {
    heading(
        "Load on the database, a second",
        "tables | lanes | readers | log rows retained | idle: statements | rows scanned | 100 changes: statements | rows scanned | most connections",
    );
    for (tables, lanes, readers, retained) in
        [(1, 1, 1, 0), (1, 1, 1, RETAINED_ROWS), (1, 8, 4, 0), (1, 64, 4, 0), (10, 1, 4, 0), (100, 1, 4, 0)]
    {
        let mut sandbox = Sandbox::on(&bench.hana);
        for table in 0..tables {
            sandbox.simple_table(&format!("T{table}"), TABLE_ROWS);
        }
        if retained > 0 {
            crate::install(&sandbox.table("T0"));
            (0..retained / 2 / TABLE_ROWS).for_each(|round| sandbox.db.run(&format!("UPDATE T0 SET V = 'r{round}'")));
        }
        let options = sandbox
            .options
            .without(&["poll.interval"])
            .with(&[("tables", &format!("{}.T\\.*", sandbox.schema)), ("scan.partition.num", &lanes.to_string())]);
        let mut job = Job::start(&options, readers);
        job.stream().records(tables * TABLE_ROWS);
        let mut window = |is_busy: bool| {
            let (before, start, mut writes) = (counters(&mut sandbox), Instant::now(), 0);
            job.until(|_| {
                while is_busy && WRITE_INTERVAL * writes < start.elapsed().min(WINDOW) {
                    let (table, key) = (writes as usize % tables, 1 + writes as usize * 387 % TABLE_ROWS);
                    sandbox.db.run(&format!("UPDATE T{table} SET V = 'w{writes}' WHERE ID = {key}"));
                    writes += 1;
                }
                start.elapsed() > WINDOW
            });
            let after = counters(&mut sandbox);
            let [statements, rows] = [0, 1].map(|at| (after[at] - before[at]) as f64 / start.elapsed().as_secs_f64());
            format!("{statements:.0} | {rows:.0}")
        };
        // The others take what is left of the start, and let the count of scanned rows catch up.
        let [_, _, idle, _, busy] = [false, false, false, true, true].map(&mut window);
        let connections = sandbox.counter("PEAK_SESSIONS");
        println!("| {tables} | {} | {readers} | {retained} | {idle} | {busy} | {connections} |", tables * lanes);
    }
}

/// The job's statements, and the rows scanned in the capture schema.
fn counters(sandbox: &mut Sandbox) -> [i64; 2] {
    let scanned = format!("SELECT SUM(ROWS_SCANNED) FROM SIM.SCANS WHERE SCHEMA_NAME = '{}'", sandbox.capture_schema);
    [sandbox.counter("STATEMENTS"), sandbox.db.number(&scanned)]
}

/// The median time of the statement with which a job has polled the table's log.
pub fn poll_micros(sandbox: &mut Sandbox, table: &str) -> f64 {
    let log = sandbox.capture_object(&table.to_uppercase(), "LOG");
    let log = log.split_once('.').unwrap().1;
    let statements = sandbox.db.rows("SELECT STATEMENT_STRING FROM SIM.STATEMENTS");
    let mut texts = statements.iter().map(|row| &row[0]);
    let poll = texts.find(|text| text.starts_with("SELECT -1") && text.contains(log));
    let poll = poll.expect("a job has polled");
    let time = |_| Cost::of(|| sandbox.db.rows(poll).len()).wall / 1000.0;
    Runs::from_iter((0..201).map(time)).median()
}

pub fn writes(bench: &mut Bench) {
    heading("The cost of a write on the stand-in, in µs a row", "columns | statement | no triggers | `keys` | `rows`");
    let shapes = [(Table::orders as fn(&str) -> Table, "status", 20_000), (Table::wide, "f1", 2000)];
    for (shape, column, rows) in shapes {
        let [none, keys, full] = ["none", "keys", "rows"].map(|mode| {
            let table = shape(&format!("written_{column}_{mode}")).load(&mut bench.sandbox.db, 0);
            if mode != "none" {
                crate::install(&bench.source("hana-cdc", &table.name).with(&[("capture.mode", mode)]));
            }
            table
        });
        let db = &mut bench.sandbox.db;
        let original = shape(&format!("original_{column}")).load(db, rows);
        let mut round = |_| [&none, &keys, &full].map(|table| time_writes(db, &table.name, &original.name, column));
        let rounds = Vec::from_iter((0..=ROUNDS).map(&mut round));
        for (at, statement) in ["INSERT", "UPDATE", "DELETE"].iter().enumerate() {
            let [none, keys, full] =
                [0, 1, 2].map(|mode| Runs::from_iter(rounds[1..].iter().map(|round| round[mode][at])).median());
            println!(
                "| {} | {statement} | {none:.1} | {keys:.1} (× {:.1}) | {full:.1} (× {:.1}) |",
                original.columns.len(),
                keys / none,
                full / none
            );
        }
    }
}

/// Each statement writes all rows, so that its round trip does not hide the triggers.
fn time_writes(db: &mut Db, table: &str, original: &str, column: &str) -> [f64; 3] {
    [
        format!("INSERT INTO {table} SELECT * FROM {original}"),
        format!("UPDATE {table} SET {column} = 'DONE'"),
        format!("DELETE FROM {table}"),
    ]
    .map(|statement| Cost::of(|| db.try_run(&statement).unwrap() as usize).wall / 1000.0)
}
