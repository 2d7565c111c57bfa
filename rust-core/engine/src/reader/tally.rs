//! A reader's metrics.

use std::{collections::BTreeMap, time::Instant};

use super::{Block, Op, desk::Desk};
use crate::{Metrics, lane::Lane, metrics::now_millis};

#[derive(Default)]
pub struct Tally {
    pub snapshot_rows: i64,
    pub replaced_values: i64,
    /// Inserts, updates and deletes.
    changes: [i64; 3],
    /// Of the last change: until it was fetched, and until it was handed over.
    lags: Option<(i64, i64)>,
    /// The first and the latest moment of the snapshot.
    snapshot_span: Option<(Instant, Instant)>,
    lanes: BTreeMap<u32, LaneTally>,
}

#[derive(Clone, Copy, Default)]
struct LaneTally {
    /// The log's size when the lane last caught up.
    base: Option<i64>,
    /// The rows emitted since then.
    rows: i64,
    in_log: bool,
}

impl Tally {
    pub fn count(&mut self, block: &Block) {
        self.lanes.entry(block.lane).or_default().rows += block.rows.num_rows() as i64;
        if block.is_snapshot() {
            self.snapshot_rows += block.changes.len() as i64;
            return self.in_snapshot();
        }
        for change in &block.changes {
            self.changes[match change.op {
                Op::Read | Op::Insert => 0,
                Op::Update | Op::Upsert => 1,
                Op::Delete | Op::DeleteKey => 2,
            }] += 1;
        }
        // HANA's clock may be ahead of ours.
        let written = block.changes.last().map(|change| block.millis(*change));
        self.lags = written.map(|written| ((block.read_at - written).max(0), (now_millis() - written).max(0)));
    }

    pub fn in_snapshot(&mut self) {
        let now = Instant::now();
        self.snapshot_span = Some((self.snapshot_span.map_or(now, |span| span.0), now));
    }

    pub fn moved(&mut self, lane: &Lane, caught_up: Option<i64>) {
        let tally = self.lanes.entry(lane.id).or_default();
        if caught_up.is_some() || !tally.in_log && !lane.position.is_snapshot() {
            *tally = LaneTally { base: caught_up, rows: 0, in_log: true };
        }
    }

    pub fn ended(&mut self, lane: u32) {
        self.lanes.remove(&lane);
    }
}

/// An estimate of a lane's rows still to come, from its share of the table or of the log.
fn pending(desk: &Desk, lane: &Lane) -> Option<i64> {
    let table = &desk.tables.get(&lane.table)?.state;
    let tally = desk.tally.lanes.get(&lane.id).copied().unwrap_or_default();
    let total = match lane.position.passed() {
        None => table.rows.filter(|_| lane.position.is_snapshot())?,
        Some(passed) => {
            let touched = desk.hint.as_ref()?.touched(table.id).filter(|touched| touched.epoch > passed)?;
            tally.base.map_or(0, |base| touched.sealed_rows - base)
        }
    };
    Some((total / table.lanes.len().max(1) as i64 - tally.rows).max(1))
}

pub fn metrics(desk: &Desk, reconnects: u64) -> Metrics {
    let tally = &desk.tally;
    let pending_of = |snapshot| -> i64 {
        desk.emitted
            .values()
            .filter(|lane| lane.position.is_snapshot() == snapshot)
            .filter_map(|lane| pending(desk, lane))
            .sum()
    };
    let (snapshot_left, changes_left) = (pending_of(true), pending_of(false));
    let progress = if snapshot_left == 0 {
        100 * i64::from(desk.ready)
    } else {
        100 * tally.snapshot_rows / (tally.snapshot_rows + snapshot_left)
    };
    let (fetch_lag, emit_lag) = tally.lags.unwrap_or((-1, -1));
    let counters = [
        ("numSnapshotRecords", tally.snapshot_rows),
        ("numInsertDMLRecords", tally.changes[0]),
        ("numUpdateDMLRecords", tally.changes[1]),
        ("numDeleteDMLRecords", tally.changes[2]),
        ("numReplacedTextValues", tally.replaced_values),
        ("numReconnects", reconnects as i64),
    ];
    let gauges = [
        ("pendingRecords", snapshot_left + changes_left),
        ("currentFetchEventTimeLag", fetch_lag),
        ("currentEventTimeLag", emit_lag),
        ("change-event-latency", emit_lag),
        ("snapshotProgress", progress),
        ("snapshot-read-duration", tally.snapshot_span.map_or(0, |(first, last)| (last - first).as_millis() as i64)),
    ];
    Metrics { counters: counters.into(), gauges: gauges.into() }
}
