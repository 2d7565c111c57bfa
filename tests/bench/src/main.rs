//! The benchmark, which `tests/bench/run` starts. `docs/performance.md` has the method.

mod chart;
mod checksum;
mod decode;
mod flink;
mod jobs;
mod memory;
mod postgres;
mod report;
mod socket;
mod tables;

use std::{env, fs, process};

use hana_rig::{Hana, Job, Options, Sandbox};

use crate::{
    report::{Contest, heading},
    tables::Table,
};

const HEADLINES: [&str; 4] = ["decode", "scan", "snapshot", "changes"];

/// A stand-in that holds the order table.
pub struct Bench {
    pub sandbox: Sandbox,
    pub hana: Hana,
    pub orders: Table,
    pub rows: usize,
    /// The measured runs behind each median.
    pub rounds: usize,
}

impl Bench {
    fn start(rounds: usize) -> Self {
        let rows = env::var("BENCH_ROWS").map_or(500_000, |rows| rows.parse().expect("a number"));
        let hana = Hana::start(&["--pg-port", "0"]);
        let mut sandbox = Sandbox::on(&hana);
        Self {
            orders: Table::orders("orders").load(&mut sandbox.db, rows),
            sandbox,
            hana,
            rows,
            rounds,
        }
    }

    /// One of our connectors on a table, with every option at its default but one: a replay repeats
    /// each statement's rows, so a single lane keeps the statements few.
    pub fn source(&self, connector: &str, table: &str) -> Options {
        let options = self.sandbox.table(table).without(&["poll.interval"]);
        options.with(&[("connector", connector)])
    }
}

/// Installs capture, as a job does when it starts.
pub fn install(options: &Options) {
    let options = options.without(&["connector"]);
    Job::start(&options.with(&[("scan.startup.mode", "latest-offset")]), 1).stream();
}

fn headlines(mut bench: Bench, wanted: &[&str]) -> Vec<Contest> {
    let orders = bench.orders.clone();
    postgres::load(&orders, bench.rows);
    let expected = postgres::checksum(&orders, &[("+I", "SELECT * FROM orders".to_owned())]);
    let names = HEADLINES.iter().filter(|name| wanted.contains(name));
    let contests = Vec::from_iter(names.map(|name| {
        eprintln!("Measuring {name}");
        match *name {
            "decode" => decode::run(&mut bench, &expected),
            "scan" => jobs::scan(&mut bench, &expected),
            "snapshot" => jobs::snapshot(&mut bench, &expected),
            _ => jobs::changes(&mut bench),
        }
    }));
    heading("Beside the peers", "name | ours, CPU ns a row | peer | its CPU ns a row | ratio");
    for contest @ Contest { name, peer_name, ours, peer } in &contests {
        println!("| `{name}` | {ours} | {peer_name} | {peer} | {} |", contest.ratio());
    }
    contests
}

fn main() {
    let arguments = Vec::from_iter(env::args().skip(1));
    let wanted = Vec::from_iter(arguments.iter().map(String::as_str));
    let contests = headlines(Bench::start(3), &wanted);
    let ratios = contests.iter().map(|contest| (contest.name, contest.ratio()));
    let _ = (serde_json::Value::from_iter(ratios), chart::draw(&contests), fs::read("x"), process::id());
}
