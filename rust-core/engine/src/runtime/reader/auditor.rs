//! The thread that audits a reader's lanes, one chunk at a time and on a connection of its own.
//!
//! It changes a lane only between two turns, and through the queue, so that a checkpoint has the sums and the
//! position of one instant. It never fails a job but for a difference, or for a lapse that it cannot rule on.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{ReaderState, Shared, emit_queue::Item, layouts::ReaderTable};
use crate::{
    db::{Registry, Session},
    model::{Audit, AuditPass, Cause, Class, Cut, Demands, Epoch, Lane, Millis, Position, Result, catch_panic},
    modes::{
        ChunkEnds, ReadLimit,
        log::{
            Sealed,
            read::audit::{AuditedRange, ChunkSums},
        },
        resend,
    },
    output::Summer,
    plan::TablePlan,
};

const LOOK_INTERVAL: Duration = Duration::from_millis(200);
const SHORTEST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// A connection that has been idle for this long is closed.
const IDLE_CONNECTION: Duration = Duration::from_secs(10);
/// Under a rate limit, a chunk holds the rows of this many seconds, and its cursor waits for no longer.
const CHUNK_SECONDS: usize = 30;

/// By job: when this process may take its next gentle step. It is locked during one.
static NEXT_STEPS: Registry<String, Mutex<Instant>> = Registry::new();
/// By job and operator. Its count tells how many of a source's readers are in this process.
static LOCAL_READERS: Registry<(String, String), ()> = Registry::new();

struct Auditor<'a> {
    shared: &'a Shared,
    session: Session,
    lanes: BTreeMap<u32, LaneNotes>,
    /// How long the present step has used the connection.
    busy: Duration,
    /// The rate limit allows no row before this.
    next_row_at: Instant,
}

#[derive(Default)]
struct LaneNotes {
    /// As it was last left, which the queue may not have passed on yet.
    audit: Option<Audit>,
    ends: ChunkEnds,
    /// After a step that came to nothing: when to try again, and the pause before that.
    retry: Option<(Instant, Duration)>,
}

/// In the order in which lanes are taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// It holds the log, or somebody waits for its verdict.
    FullSpeed,
    UnderWay,
    Due,
}

struct Task {
    lane: u32,
    table: Arc<ReaderTable>,
    sealed: Sealed,
}

pub fn run(shared: &Shared) {
    let (spec, session) = (&shared.spec, shared.connector.session().known_good());
    let own = || Mutex::new(Instant::now());
    let next_step = if spec.job_id.is_empty() { Arc::new(own()) } else { NEXT_STEPS.share(spec.job_id.clone(), own) };
    let local_readers = LOCAL_READERS.share((spec.job_id.clone(), spec.operator_id.clone()), || ());
    let (lanes, busy, next_row_at) = (BTreeMap::new(), Duration::ZERO, Instant::now());
    let (mut auditor, mut used_at) = (Auditor { shared, session, lanes, busy, next_row_at }, Instant::now());
    let Err(error) = catch_panic::<Infallible>(|| {
        loop {
            let gentle_turn = next_step.try_lock().filter(|at| **at <= Instant::now());
            let Some((urgency, task)) = auditor.choose(gentle_turn.is_some()) else {
                drop(gentle_turn);
                if used_at.elapsed() > IDLE_CONNECTION {
                    auditor.session.disconnect();
                }
                shared.connector.stop().sleep(LOOK_INTERVAL.min(shared.config.poll_interval))?;
                continue;
            };
            let gentle_turn = gentle_turn.filter(|_| urgency != Urgency::FullSpeed);
            auditor.try_step(&task)?;
            used_at = Instant::now();
            // The job's other processes take their share too.
            let processes = shared.readers().div_ceil(Arc::strong_count(&local_readers)) as u32;
            gentle_turn.into_iter().for_each(|mut at| *at = used_at + auditor.busy * Audit::SHARE * processes);
        }
    });
    if error.class != Class::Interrupted {
        shared.change(|state| state.failure = state.failure.take().or(Some(error)));
    }
}

/// Whether a routine pass is to begin. A source without a snapshot has nothing to prove unless it is asked to.
pub fn is_due(shared: &Shared, table: &ReaderTable, audit: &Audit) -> bool {
    let is_over = |(began, interval): (Millis, Duration)| began.0 + interval.as_millis() as i64 <= Millis::now().0;
    table.table.took_snapshot && audit.began_at.zip(shared.config.audit_interval).is_some_and(is_over)
}

impl Task {
    fn demands(&self) -> Demands {
        Demands {
            lapse: self.sealed.lapse.as_ref().map_or(0, |lapse| lapse.number),
            request: self.sealed.audit_request,
        }
    }

    /// The lapse that the lane has yet to rule on.
    fn owed_lapse(&self, audit: &Audit) -> Option<(Epoch, &Cause)> {
        let lapse = self.sealed.owed_lapse(self.table.table.tracking.log()?, audit);
        lapse.map(|lapse| (lapse.epoch, &lapse.cause))
    }

    /// The table may be half converted, or is about to be mended.
    fn is_unreadable(&self) -> bool {
        self.sealed.mended_through == Epoch::END
    }

    fn plan(&self, lane: &Lane) -> TablePlan {
        let (plan, lane) = (&self.table.output.plan, Lane { resend: None, ..lane.clone() });
        resend::plan_for(plan, &lane, true).unwrap_or_else(|| plan.clone())
    }
}

impl Auditor<'_> {
    fn choose(&mut self, may_be_gentle: bool) -> Option<(Urgency, Task)> {
        let (shared, now) = (self.shared, Instant::now());
        let state = shared.state.lock();
        self.lanes.retain(|id, _| state.queue.lanes().contains_key(id));
        let urgency = |lane: &Lane| {
            let (table, notes) = (state.tables.get(&lane.table)?, self.lanes.get(&lane.id));
            let Some(ReadLimit::Log(sealed)) = state.schedule.limit(lane.table) else { return None };
            let audit = notes.and_then(|notes| notes.audit.as_ref()).unwrap_or(&lane.audit);
            let owes_proof = sealed.owed_lapse(table.table.tracking.log()?, audit).is_some();
            let is_on = shared.config.audit_interval.is_some();
            let urgency = match &audit.pass {
                _ if state.schedule.is_stopped(lane.table)
                    || notes.and_then(|notes| notes.retry).is_some_and(|(at, _)| now < at) =>
                {
                    None
                }
                Some(pass) if pass.pending.is_some() => Some(Urgency::FullSpeed),
                _ if lane.position.is_snapshot() || sealed.is_suspended => None,
                _ if owes_proof => Some(Urgency::FullSpeed),
                _ if !is_on || sealed.mended_through == Epoch::END || now < self.next_row_at => None,
                _ if sealed.audit_request > audit.answered.request => Some(Urgency::FullSpeed),
                Some(_) => Some(Urgency::UnderWay),
                // While triggers are off, only passes can tell that the table is being written.
                None => (sealed.is_unlogged || is_due(shared, table, audit)).then_some(Urgency::Due),
            };
            let urgency = urgency.filter(|urgency| may_be_gentle || *urgency == Urgency::FullSpeed)?;
            Some(((urgency, audit.began_at), lane.id, table, sealed))
        };
        let ((urgency, _), lane, table, sealed) =
            state.queue.lanes().values().filter_map(urgency).min_by_key(|choice| choice.0)?;
        Some((urgency, Task { lane, table: table.clone(), sealed: sealed.clone() }))
    }

    /// A chunk that cannot be read ends its pass, so that no audit holds the log for long.
    fn try_step(&mut self, task: &Task) -> Result<()> {
        self.busy = Duration::ZERO;
        let (stepped, name) = (self.step(task), &task.table.table.table.name);
        let before = self.lanes.entry(task.lane).or_default().retry.take();
        let pause = before.map_or(SHORTEST_RETRY, |(_, pause)| LONGEST_RETRY.min(pause * 2));
        let pause = match stepped {
            Ok(true) => return Ok(()),
            Ok(false) => pause.min(LOOK_INTERVAL),
            Err(error) if error.class == Class::Interrupted => return Err(error),
            Err(error) => {
                // A new plan is usually on its way, and ends that.
                if pause > Duration::from_secs(5) {
                    tracing::warn!("The audit of {name} waits, after: {error}");
                }
                pause
            }
        };
        self.with_lane(task.lane, |lane| lane.audit.pass.take_if(|pass| pass.pending.is_some()))?;
        self.lanes.entry(task.lane).or_default().retry = Some((Instant::now() + pause, pause));
        Ok(())
    }

    /// Returns false if the lane is not ready, or its chunk could not be read.
    fn step(&mut self, task: &Task) -> Result<bool> {
        let Some(lane) = self.with_lane(task.lane, |lane| prepare(task, lane))? else { return Ok(false) };
        if let Some((_, cause)) =
            task.owed_lapse(&lane.audit).filter(|_| !lane.audit.is_complete && lane.resend.is_none())
        {
            self.shared.change(|state| state.stop_at_gap(lane.table, cause.clone()));
            return Ok(true);
        }
        let lane = match lane.audit.pass.as_ref().is_some_and(|pass| pass.pending.is_some()) {
            _ if task.is_unreadable() => None,
            true => Some(lane),
            false => self.begin_chunk(task, &lane)?,
        };
        let Some(lane) = lane else { return Ok(false) };
        let plan = task.plan(&lane);
        let Some(read) = self.read_chunk(task, &lane, &plan)? else { return Ok(false) };
        let busy = self.busy;
        if let Some(Err(differing)) = self.with_lane(task.lane, |lane| end_chunk(&mut lane.audit, &read, busy))? {
            let columns = Summer::new(&plan).places(&differing).into_iter().map(|at| plan.column(at).name.clone());
            let (lanes, lapse) = (&task.table.table.lanes, task.owed_lapse(&lane.audit).map(|(_, cause)| cause));
            let cause = Cause::DiffersFromEmitted {
                columns: columns.collect(),
                range: [lane.id - lanes.start + 1, lanes.len() as u32],
                after: lapse
                    .or(task.sealed.lapse.as_ref().filter(|_| task.sealed.is_unlogged).map(|lapse| &lapse.cause))
                    .cloned()
                    .map(Box::new),
            };
            self.shared.change(|state| state.stop_at_gap(lane.table, cause));
        } else if task.owed_lapse(&lane.audit).is_some() || !lane.audit.is_complete {
            self.shared.change(|state| state.schedule.wake(lane.table));
        }
        Ok(true)
    }

    /// Moves the pass to the end of its next chunk, at a whole epoch. Gives the lane as it is then.
    fn begin_chunk(&mut self, task: &Task, lane: &Lane) -> Result<Option<Lane>> {
        let earliest = task.owed_lapse(&lane.audit).map_or(Epoch(0), |(epoch, _)| epoch);
        let reached = |lane: &Lane| match lane.position {
            Position::Epoch(epoch) if epoch >= earliest => Some(epoch),
            _ => None,
        };
        let (Some(tracking), Some(_)) = (task.table.table.tracking.log(), reached(lane)) else { return Ok(None) };
        let (config, plan, began) = (&self.shared.config, task.plan(lane), Instant::now());
        let (after, ends) = (
            lane.audit.pass.as_ref().and_then(|pass| pass.through.clone()),
            &mut self.lanes.entry(lane.id).or_default().ends,
        );
        if after.is_none() {
            *ends = ChunkEnds::default();
        }
        let chunk_rows = config.chunk_rows.min(config.rate_limit.map_or(usize::MAX, |rate| rate * CHUNK_SECONDS));
        let (range, sizes) = (AuditedRange { plan: &plan, tracking, lane }, (task.table.table.lanes.len(), chunk_rows));
        let through = self.session.retry(|session| range.next_end(session, after.as_ref(), ends, sizes));
        self.busy += began.elapsed();
        let through = through?;
        let moved = self.with_lane(lane.id, |lane| {
            let (epoch, audit, now) = (reached(lane)?, &mut lane.audit, Millis::now());
            let pass = audit.pass.get_or_insert_with(|| {
                audit.began_at = Some(now);
                let read = Summer::new(&plan).zeros();
                AuditPass { read, through: None, pending: None, demands: task.demands(), as_of: now, busy_millis: 0 }
            });
            (pass.through, pass.pending) = (through, Some((after, epoch)));
            Some(lane.clone())
        })?;
        let moved = moved.flatten();
        moved.iter().for_each(|lane| self.lanes.entry(lane.id).or_default().ends.pass());
        Ok(moved)
    }

    fn read_chunk(&mut self, task: &Task, lane: &Lane, plan: &TablePlan) -> Result<Option<ChunkSums>> {
        let Some((tracking, pass)) = task.table.table.tracking.log().zip(lane.audit.pass.as_ref()) else {
            return Ok(None);
        };
        let Some((after, epoch)) = &pass.pending else { return Ok(None) };
        let (shared, chunk, began) =
            (self.shared, Cut::Key { after: after.clone(), through: pass.through.clone() }, Instant::now());
        let (rate, changes_took) =
            (shared.rows_per_second(), || Duration::from_micros(shared.rated_micros.load(Ordering::Relaxed)));
        let (mut rows, changes_before, next_row_at) = (0, changes_took(), &mut self.next_row_at);
        let mut keep_to_rate = |more: usize| {
            let Some(rate) = rate else { return Ok(()) };
            rows += more;
            *next_row_at = began + Duration::from_secs_f64(rows as f64 / rate) + (changes_took() - changes_before);
            let until = (*next_row_at).min(began + Duration::from_secs(2 * CHUNK_SECONDS as u64));
            shared.connector.stop().sleep(until.saturating_duration_since(Instant::now()))
        };
        let range = AuditedRange { plan, tracking, lane };
        let read = self
            .session
            .retry(|session| range.read(session, chunk.clone(), (*epoch, pass.demands.lapse), &mut keep_to_rate));
        self.busy += began.elapsed();
        read
    }

    /// Changes a lane once no worker holds it. `None` if it has ended.
    fn with_lane<T>(&mut self, id: u32, change: impl FnOnce(&mut Lane) -> T) -> Result<Option<T>> {
        let Shared { state, changed, connector, .. } = self.shared;
        let mut guard = state.lock();
        guard.schedule.reserved = Some(id);
        while guard.schedule.waiting_lane(id).is_none() && guard.queue.lanes().contains_key(&id) {
            connector.stop().check()?;
            changed.wait_for(&mut guard, LOOK_INTERVAL);
        }
        let ReaderState { schedule, queue, .. } = &mut *guard;
        schedule.reserved = None;
        let outcome = schedule.waiting_lane(id).map(|lane| {
            let (before, outcome) = (lane.audit.clone(), change(lane));
            if lane.audit != before {
                queue.push(Item::Moved { lane: Box::new(lane.clone()), sealed_rows: None });
            }
            self.lanes.entry(id).or_default().audit = Some(lane.audit.clone());
            outcome
        });
        drop(guard);
        self.shared.change(|_| {});
        Ok(outcome)
    }
}

/// A pass that began before a lapse or a request cannot answer it.
fn prepare(task: &Task, lane: &mut Lane) -> Lane {
    lane.audit.pass.take_if(|pass| pass.demands != task.demands());
    if !lane.position.is_snapshot() {
        let mut fitted = lane.clone();
        Summer::new(&task.plan(lane)).fit(&mut fitted);
        lane.audit.is_complete = fitted.audit.is_complete;
    }
    lane.clone()
}

/// Adds the pending chunk, and ends the pass after the last. A difference leaves it pending, so that a restore finds it again.
fn end_chunk(audit: &mut Audit, read: &ChunkSums, busy: Duration) -> std::result::Result<(), Vec<u32>> {
    let Some(mut pass) = audit.pass.clone() else { return Ok(()) };
    pass.read.add(&read.sums);
    (pass.pending, pass.busy_millis) = (None, pass.busy_millis + busy.as_millis() as i64);
    pass.as_of = pass.as_of.min(Millis(Millis::now().0 - read.age.as_millis() as i64));
    if pass.through.is_none() {
        return audit.conclude(&pass);
    }
    audit.pass = Some(pass);
    Ok(())
}
