//! A backlog from the unsealed log to the sink, with nothing replayed, and what it costs the database.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use hana_rig::{Options, load};

use crate::{
    Bench,
    backlog::Backlog,
    flink::{Flink, Source},
    jobs, memory, postgres,
    processes::{self, postgres_nanos},
    report::{Contest, Runs, heading},
    tables::{Dialect, Table},
};

/// The contest has this many times the order table's rows as changes. The other modes have as many as that table.
const SCALE: usize = 4;

/// The CPU time of a database's steps.
struct Bill {
    data: PathBuf,
    stand_in: Option<u32>,
    steps: Vec<f64>,
    translation: f64,
}

impl Bill {
    fn of_peer() -> Self {
        Self { data: crate::scratch().join("postgresql"), stand_in: None, steps: Vec::new(), translation: 0.0 }
    }

    fn of_stand_in(bench: &Bench) -> Self {
        let ready = &bench.hana.ready;
        Self { data: Path::new(&ready["dir"]).join("data"), stand_in: ready["pid"].parse().ok(), ..Self::of_peer() }
    }

    fn step(&mut self, work: impl FnOnce()) {
        let now =
            || (postgres_nanos(&self.data), self.stand_in.and_then(processes::times).map_or(0.0, |times| times.own));
        let before = now();
        work();
        let after = now();
        self.steps.push(after.0 - before.0);
        self.translation += after.1 - before.1;
    }

    fn print(self, what: &str, changes: usize) {
        let all = self.steps.iter().sum();
        let figures = self.steps.into_iter().chain([all, self.translation]);
        let cells = Vec::from_iter(figures.map(|nanos| format!("{:.1}", nanos / 1000.0 / changes as f64)));
        println!("| {what} | {changes} | {} |", cells.join(" | "));
    }
}

pub fn run() -> Contest {
    heading(
        "The database's CPU time, in µs a change",
        "capture | changes | writing | capturing | purging | in all | the stand-in's translation, apart",
    );
    let (orders, mut bench) = (Table::orders("drained"), Bench::start(&[]));
    let backlog = Backlog::new(&orders, SCALE * bench.rows);
    let expected = backlog.checksum();
    let source = |options| Source { table: &orders, options, records: expected.records };

    let (mut flink, mut bill) = (Flink::start(), Bill::of_peer());
    postgres::load(&orders, backlog.rows);
    jobs::create_slot(&orders);
    bill.step(|| postgres::run(&backlog.script(Dialect::Postgres)));
    flink.checksum(&source(jobs::from_slot(&orders))).verify(&expected, "the peer");
    let peer = source(jobs::from_slot(&orders));
    bill.step(|| _ = flink.measure(&peer));
    let peer = flink.last_job_nanos;
    drop(flink);
    bill.step(|| {
        postgres::run(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active; CHECKPOINT",
        )
    });
    bill.print(jobs::POSTGRES_CDC, backlog.changes());

    let mut flink = Flink::start();
    let (options, mut bill) = write(&mut bench, &orders, &backlog, &[]);
    // Reading the log would seal it, so the JVM warms up on the table, and the checked job comes last.
    flink.measure(&Source { table: &orders, options: bench.source("hana", &orders.name), records: backlog.rows });
    bill.step(|| _ = flink.measure(&source(options.clone())));
    let ours = flink.last_job_nanos;
    flink.checksum(&source(options.clone())).verify(&expected, "our source");
    drop(flink);
    bill.step(|| purge(&mut bench, &options));
    bill.print("`rows`", backlog.changes());
    let runs = [ours, peer].map(|nanos| Runs::from_iter([nanos / backlog.changes() as f64]));
    drop(bench);

    for (what, mode, mirror) in
        [("`rows` with a mirror", "rows", "always"), ("`keys`", "keys", "never"), ("`compare`", "compare", "auto")]
    {
        let mut bench = Bench::start(&[]);
        let backlog = Backlog::new(&orders, bench.rows);
        let (options, mut bill) =
            write(&mut bench, &orders, &backlog, &[("capture.mode", mode), ("capture.mirror", mirror)]);
        bill.step(|| _ = memory::read(&memory::spec(&options), backlog.changes(), Duration::ZERO).unwrap());
        bill.step(|| purge(&mut bench, &options));
        bill.print(what, backlog.changes());
    }
    Contest { is_wall_time: true, ..Contest::new("drain", jobs::POSTGRES_CDC, runs) }
}

/// Writes the backlog while no job runs. Gives the options that read it.
fn write(bench: &mut Bench, orders: &Table, backlog: &Backlog<'_>, capture: &[(&str, &str)]) -> (Options, Bill) {
    orders.clone().load(&mut bench.sandbox.db, backlog.rows);
    let options = bench.source("hana-cdc", &orders.name).with(capture);
    crate::install_only(&options);
    let mut bill = Bill::of_stand_in(bench);
    bill.step(|| bench.sandbox.db.run(&backlog.script(Dialect::Hana)));
    (options.with(&[("scan.startup.mode", "earliest-offset")]), bill)
}

fn purge(bench: &mut Bench, options: &Options) {
    assert!(load::purge_all(&mut bench.sandbox, &options.without(&["connector"])) > 0, "nothing was purged");
}
