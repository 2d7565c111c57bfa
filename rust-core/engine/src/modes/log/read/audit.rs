//! Reading a lane's range again for the audit.

use std::time::Duration;

use super::{rewind::Rewind, snapshot};
use crate::{
    db::{Flow, Session, catalog},
    model::{Cut, Epoch, Key, Lane, Result, Sums},
    modes::{
        ChunkEnds,
        log::{
            life::state::Triggers,
            stored::records::{Record, Records},
            tracking::Tracking,
        },
    },
    output::Summer,
    plan::TablePlan,
};

/// One lane's rows as HANA has them.
pub struct AuditedRange<'a> {
    pub plan: &'a TablePlan,
    pub tracking: &'a Tracking,
    pub lane: &'a Lane,
}

pub struct ChunkSums {
    pub sums: Sums,
    /// If they are the mirror's, how long ago that was last compared with the table.
    pub age: Duration,
}

impl AuditedRange<'_> {
    /// Where the chunk after this key ends, unless it is the last.
    pub fn next_end(
        &self,
        session: &mut Session,
        after: Option<&Key>,
        ends: &mut ChunkEnds,
        (lanes, chunk_rows): (usize, usize),
    ) -> Result<Option<Key>> {
        let record = Records::one(session, &self.tracking.capture)?;
        let has_mirror = record.as_ref().is_some_and(|record| record.state.mirrored().is_some());
        let rows = record.map_or(0, |record| record.table_rows);
        let plan = snapshot::plan_to_cut(self.plan, &self.tracking.capture, has_mirror);
        ends.next(session, &plan, &self.lane.cuts, after, (rows, lanes, chunk_rows))
    }

    /// The chunk's sums as of the epoch. `None` if they would say nothing, since the table was not to be read then, or
    /// has had a later lapse than this. `each` is told the size of each batch.
    pub fn read(
        &self,
        session: &mut Session,
        chunk: Cut,
        (epoch, lapse): (Epoch, i64),
        mut each: impl FnMut(usize) -> Result<()>,
    ) -> Result<Option<ChunkSums>> {
        let Self { plan, tracking, lane } = *self;
        let (capture, name, summer) = (&tracking.capture, &plan.table.name, Summer::new(plan));
        let (cuts, seals) = ([&lane.cuts[..], &[chunk]].concat(), Vec::from_iter(lane.last_seal));
        let is_readable = |Record { state, .. }: &Record| {
            matches!(state.triggers(), Triggers::On | Triggers::Off)
                && state.lapse().map_or(0, |lapse| lapse.number) == lapse
                && state.table_oid == plan.table.oid
                && state.mirrored().is_none_or(|mirrored| mirrored.unfilled.is_empty())
        };
        let read = session.transaction(|session| {
            let records = Records::with_seals(session, &[capture], &seals)?;
            let record = records.verify(name, capture, tracking.start_epoch(), epoch, &seals).ok();
            let Some(record) = record.filter(|record| is_readable(record)) else { return Ok(None) };
            let mirror = record.state.mirrored().map(|_| capture.mirror());
            let age = if mirror.is_some() { record.since_compared } else { Duration::ZERO };
            let rewind = Rewind { generations: &record.generations(), mirror, epoch };
            let (statement, mut sums) = (rewind.chunk(session, plan, &cuts, false)?, summer.zeros());
            session.stream(&statement, plan.fetch, |batch| {
                let [more] = summer.weigh(&batch.rows, [&vec![1; batch.rows.num_rows()]]);
                sums.add(&more);
                each(batch.rows.num_rows()).map(|()| Flow::Continue)
            })?;
            Ok(Some((ChunkSums { sums, age }, record.sealed().mirror)))
        })?;
        let Some((sums, mirror)) = read else { return Ok(None) };
        // No snapshot hides DDL, so another table may have had the name by the time that it was read.
        let stands =
            |now: Record| is_readable(&now) && now.sealed().mirror == mirror && now.gap_since(Epoch::END).is_none();
        let is_same = Records::one(session, capture)?.is_some_and(stands)
            && (mirror.is_some() || catalog::oid(session, name)? == Some(plan.table.oid));
        Ok(is_same.then_some(sums))
    }
}
