//! How far each table is emitted, from what the readers report of its lanes.

use std::collections::BTreeMap;

use super::assigner::LaneAssigner;
use crate::{
    model::{AuditStatus, BackfillRows, Emitted, Epoch, Progress},
    runtime::{
        message::{LaneReport, Reading},
        table::SourceTable,
    },
};

/// For each table with a log.
pub fn read(assigner: &LaneAssigner) -> BTreeMap<u32, Emitted> {
    let gap = assigner.failure.as_ref().and_then(|failure| failure.gap.as_ref());
    let emitted = |table: &SourceTable| {
        let slot_epoch = table.tracking.log()?.slot_epoch;
        let lanes: Option<Vec<_>> = table.lanes.clone().map(|lane| assigner.emitted.get(&lane)).collect();
        let progress = match &lanes {
            _ if table.gap.is_some() || gap.is_some_and(|gap| gap.table == table.table.name) => Progress::Gap,
            Some(lanes) => progress(table, lanes),
            None => Progress::Starting,
        };
        let epoch = lanes.iter().flatten().map(|lane| lane.epoch).min().unwrap_or(Epoch(0));
        let audit = AuditStatus::of_lanes(&Vec::from_iter(lanes.iter().flatten().map(|lane| lane.audit)));
        Some((table.id, Emitted { progress, epoch: epoch.max(slot_epoch), audit }))
    };
    assigner.state.tables.iter().filter_map(emitted).collect()
}

fn progress(table: &SourceTable, lanes: &[&LaneReport]) -> Progress {
    let backfill = table.backfills.iter().rfind(|backfill| backfill.rows != BackfillRows::None);
    let (backfill, reload) =
        (backfill.map_or(0, |backfill| backfill.number), lanes.iter().map(|lane| lane.reload).max());
    let percent = |reading, is_due: &dyn Fn(&LaneReport) -> bool| percent(lanes, table.rows, reading, is_due);
    percent(Reading::Snapshot, &|_| false)
        .map(Progress::Snapshot)
        .or_else(|| percent(Reading::Backfill, &|lane| lane.backfilled < backfill).map(Progress::Backfill))
        .or_else(|| percent(Reading::Reload, &|lane| Some(lane.reload) < reload).map(Progress::Reload))
        .unwrap_or(Progress::Streaming)
}

/// An estimate from each lane's even share of the rows. It is `None` if no lane is reading that, or has yet to.
fn percent(
    lanes: &[&LaneReport],
    rows: Option<i64>,
    reading: Reading,
    is_due: &dyn Fn(&LaneReport) -> bool,
) -> Option<u8> {
    let done = |lane: &&LaneReport| match rows.filter(|rows| *rows > 0) {
        Some(rows) if lane.reading == reading => (100 * lane.rows * lanes.len() as i64 / rows).min(99),
        _ if lane.reading == reading || is_due(lane) => 0,
        _ => 100,
    };
    let percent = lanes.iter().map(done).sum::<i64>().checked_div(lanes.len() as i64)?;
    (percent < 100).then_some(percent as u8)
}
