//! Reading a lane's snapshot again in the middle of its changes: to backfill new columns, or for `hana-cdc reload`.
//!
//! The lane first catches up. With a log of rows it then reads the table as of the epoch that it has reached, so each
//! row equals what it has emitted, but for the new columns. Those it has emitted as NULL, even where the log had them.
//! Each row is thus an update that fits: from NULL to the value in a backfill, and to itself in a reload. The other
//! modes read the rows as they are, and emit upserts. Then the lane goes on where it was.

use arrow_array::UInt32Array;

use super::{ActiveLane, lead_in::with_lead_ins};
use crate::{
    config::{Condition, Test},
    db::Batch,
    model::{Backfill, BackfillRows, Epoch, Lane, Position, Reloads, Resend},
    output::{Change, Op},
    plan::{Filter, TablePlan, Unfilled, exact_filter},
};

/// The plan for a lane's next turn, if that is not the table's.
pub fn plan_for(plan: &TablePlan, lane: &Lane, has_old_values: bool) -> Option<TablePlan> {
    let is_open = |backfill: &&Backfill| match backfill.rows {
        BackfillRows::None => lane.needs_log_after().is_some_and(|epoch| epoch < backfill.from),
        _ => backfill.number > lane.backfilled,
    };
    let running = lane.resend.as_ref().and_then(|resend| resend.backfill);
    let (running, waiting): (Vec<_>, Vec<_>) =
        plan.backfills.iter().filter(is_open).partition(|backfill| Some(backfill.number) <= running);
    if running.is_empty() && (waiting.is_empty() || !has_old_values) {
        let (rows, mut own) = (chosen_rows(plan, lane.resend.as_ref()?)?, plan.clone());
        own.narrow(rows);
        return Some(own);
    }
    let places = |backfills: &[&Backfill]| {
        let is_named = |at: &usize| backfills.iter().any(|backfill| backfill.columns.contains(&plan.column(*at).name));
        Vec::from_iter((0..plan.fetched.len()).filter(is_named))
    };
    let (mut own, hidden) = (plan.clone(), if has_old_values { places(&waiting) } else { Vec::new() });
    // A column that was dropped and added again waits for its later backfill.
    let filling = Vec::from_iter(places(&running).into_iter().filter(|at| !hidden.contains(at)));
    if !running.is_empty() && running.iter().all(|backfill| backfill.rows == BackfillRows::WithValues) {
        let has_value = |at: &usize| Filter::Test { column: plan.fetched[*at], op: Test::NotNull, values: Vec::new() };
        let no_row = Filter::Test { column: plan.table.key[0], op: Test::Null, values: Vec::new() };
        own.narrow(if filling.is_empty() { no_row } else { Filter::Or(filling.iter().map(has_value).collect()) });
    }
    if has_old_values {
        let through =
            waiting.iter().filter(|backfill| backfill.rows == BackfillRows::None).map(|backfill| backfill.from).min();
        own.unfilled = Unfilled { in_all_images: hidden, in_old_images: filling, through };
    }
    Some(own)
}

/// The rows that a reload sends. If the plan no longer has a condition's column, it sends them all.
fn chosen_rows(plan: &TablePlan, resend: &Resend) -> Option<Filter> {
    let filter = |text: &String| exact_filter(&Condition::parse(text).ok()?, &plan.table).ok();
    let filter = Filter::Or(resend.conditions.iter().map(filter).collect::<Option<_>>()?);
    let is_fetched = filter.columns().iter().all(|column| plan.fetched.contains(column));
    (is_fetched && !resend.conditions.is_empty()).then_some(filter)
}

/// Begins what is due, for a lane that has caught up.
pub fn begin_if_due(active: &mut ActiveLane, plan: &TablePlan, reloads: &Reloads) -> bool {
    let lane = &mut active.lane;
    let reached = lane.position.epoch().unwrap_or(Epoch::END);
    let open = plan
        .backfills
        .iter()
        .filter(|backfill| backfill.number > lane.backfilled && backfill.rows != BackfillRows::None);
    let backfill = open.take_while(|backfill| backfill.from <= reached).map(|backfill| backfill.number).last();
    let conditions = match backfill {
        Some(_) => Vec::new(),
        None if reloads.last() <= lane.reload => return false,
        None => reloads.conditions_after(std::mem::replace(&mut lane.reload, reloads.last())),
    };
    let then = std::mem::replace(&mut lane.position, Position::Snapshot(None));
    (lane.resend, active.chunk_ends) = (Some(Resend { backfill, then, conditions }), Default::default());
    true
}

/// Gives where the lane goes on, if its snapshot was one that it has read again.
pub fn end(lane: &mut Lane) -> Option<Position> {
    let Resend { backfill, then, .. } = lane.resend.take()?;
    lane.backfilled = backfill.unwrap_or(lane.backfilled);
    Some(then)
}

/// Rows that were sent before, as changes. Flink's normalizer would drop an upsert that changes nothing.
pub fn as_changes(
    mut batch: Batch,
    resend: &Resend,
    has_old_values: bool,
    is_normalized: bool,
) -> (Vec<Change>, Batch) {
    if !has_old_values {
        return (
            with_lead_ins(Change::each(&batch.rows, |_| Op::Upsert), |_| is_normalized && resend.backfill.is_none()),
            batch,
        );
    }
    let rows = batch.rows.num_rows();
    let twice = UInt32Array::from_iter_values((0..2 * rows as u32).map(|index| index / 2));
    batch.rows = arrow_select::take::take_record_batch(&batch.rows, &twice).expect("the indexes are the batch's own");
    ((0..rows).map(|row| Change::new(Op::Update, 2 * row + 1)).collect(), batch)
}
