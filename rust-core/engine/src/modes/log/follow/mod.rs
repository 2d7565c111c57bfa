//! Following a source's logs. The sources of one job do that together, in a [`Group`], so that a
//! job with many tables costs HANA hardly more than a job with one.

mod group;
mod heartbeat;
mod housekeeper;
mod mender;
mod sealer;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;

use self::group::Group;
use super::{
    Sealed, disarm,
    inspect::FollowedTable,
    mirror::Logging,
    records::{CaptureRecord, CaptureRecords},
    reload,
    slot::{LinkNews, Slot},
    start::{self, Started},
};
use crate::{
    config::MirrorChoice,
    db::Session,
    model::{Cause, Class, Epoch, Error, Result, SealId, catch_panic},
    modes::{self, Listener, ReadLimit, Source, StartRequest, TableStart, Update},
};

const REPLAN_CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Follower {
    source: Arc<Source>,
    slot: Slot,
    tables: Vec<FollowedTable>,
    /// What the readers were last told of each table.
    announced: Mutex<BTreeMap<u32, Sealed>>,
    /// What was last seen of each table's mends and reloads.
    seen: Mutex<BTreeMap<u32, Seen>>,
    first_updates: Vec<Update>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    mends_asked: i64,
    is_mending: bool,
    is_suspended: bool,
    /// Of all slots, and the last one of ours.
    reloads: i64,
    reload: i64,
}

/// A source's place in its group, which it leaves when this is dropped.
pub struct Following(Option<(Arc<Group>, Arc<Member>)>);

impl Drop for Following {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|(group, member)| catch_panic(|| group.leave(&member))) {
            tracing::info!("The slot's name may stay taken until its heartbeat is overdue: {error}");
        }
    }
}

/// A source in its group.
struct Member {
    follower: Follower,
    listener: Arc<dyn Listener>,
}

impl Follower {
    pub fn start(
        source: &Arc<Source>,
        session: &mut Session,
        request: &StartRequest<'_>,
    ) -> Result<(Self, Vec<TableStart>)> {
        let Started { slot, tables, began_before } =
            session.retry_past_drops(|session| start::start(source, session, request))?;
        let table_start = |(table, began_before): (&FollowedTable, bool)| TableStart {
            seal: Some(table.tracking.last_seal),
            began_before,
            ..TableStart::new(modes::Tracking::Log(table.tracking.clone()))
        };
        let starts = tables[request.resumed.len()..].iter().zip(began_before).map(table_start).collect();
        let (announced, seen, first_updates) = Default::default();
        let mut follower = Self { source: source.clone(), slot, tables, announced, seen, first_updates };
        follower.first_updates = session.retry(|session| {
            let records = read_records(session, &[&follower])?;
            follower.news(session, &records)
        })?;
        Ok((follower, starts))
    }

    pub fn first_updates(&self) -> Vec<Update> {
        self.first_updates.clone()
    }

    pub fn backfill_from(&self, table: u32) -> Epoch {
        let plan = self.tables.iter().find(|followed| followed.id == table).map(|followed| &followed.plan);
        plan.and_then(|plan| plan.backfills.last()).map_or(Epoch(0), |backfill| backfill.from)
    }

    pub fn follow(self, listener: Arc<dyn Listener>, before: Option<Following>) -> Option<Following> {
        let member = Arc::new(Member { follower: self, listener });
        let group = Group::join(&member).inspect_err(|error| member.listener.fail(error.clone())).ok()?;
        if let Some((group, member)) = before.and_then(|mut before| before.0.take()) {
            group.hand_over(&member);
        }
        let following = Following(Some((group, member.clone())));
        while !member.listener.wants_replan() {
            member.follower.source.connector.stop().sleep(REPLAN_CHECK_INTERVAL).ok()?;
        }
        Some(following)
    }

    /// Each table's newest seal that the readers know of.
    fn known_seals(&self) -> Vec<SealId> {
        let announced = self.announced.lock();
        let of =
            |table: &FollowedTable| announced.get(&table.id).map_or(table.tracking.last_seal, |sealed| sealed.seal);
        self.tables.iter().map(of).collect()
    }

    /// The limits that have moved, provided that the history which the readers know still stands, and what else is new.
    fn news(&self, session: &mut Session, records: &CaptureRecords) -> Result<Vec<Update>> {
        let verify = |(FollowedTable { plan, tracking, .. }, seal): (&FollowedTable, SealId)| {
            let (table, start) = (&plan.table.name, tracking.start_epoch());
            let record = records.verify(table, &tracking.capture, start, seal.epoch, &[seal])?;
            match self.source.config.capture.mirror.choice == MirrorChoice::Never && record.mends.epoch > start {
                true => Err(Error::gap(table, Cause::Recorded(record.mends.cause.clone()))),
                false => Ok(record),
            }
        };
        let records = self.tables.iter().zip(self.known_seals()).map(verify).collect::<Result<Vec<_>>>()?;
        let mut seen = self.seen.lock();
        let has_requests = self
            .tables
            .iter()
            .zip(&records)
            .any(|(table, record)| record.reloads != seen.get(&table.id).map_or(0, |seen| seen.reloads));
        let requests = has_requests.then(|| reload::requests(session, &self.slot.schema, &self.slot.id)).transpose()?;
        let mut updates = Vec::new();
        for (FollowedTable { id, .. }, record) in self.tables.iter().zip(&records) {
            let before = seen.get(id).copied().unwrap_or(Seen { mends_asked: record.mends.done, ..Seen::default() });
            let asked = requests.as_ref().and_then(|requests| requests.get(&record.capture.id));
            let now = Seen {
                mends_asked: record.mends.asked,
                is_mending: !record.is_calm(),
                is_suspended: record.is_suspended(),
                reloads: record.reloads,
                reload: asked.map_or(before.reload, |asked| asked.reload),
            };
            updates.extend(self.tell_of_mend(record, before, now));
            seen.insert(*id, now);
            let sealed = Sealed { reload: now.reload, ..record.sealed() };
            if self.announced.lock().insert(*id, sealed.clone()).as_ref() != Some(&sealed) {
                updates.push(Update::Limit(*id, ReadLimit::Log(sealed)));
            }
        }
        let count = |states: &[Logging]| records.iter().filter(|record| states.contains(&record.logging)).count();
        updates.push(Update::Unlogged {
            suspended: count(&[Logging::Suspended]),
            compared: count(&[Logging::Off, Logging::Dropped]),
        });
        Ok(updates)
    }

    /// One line and one count for each event, however many compares it takes.
    fn tell_of_mend(&self, record: &CaptureRecord, before: Seen, now: Seen) -> Option<Update> {
        let (table, cause) = (&record.table, &record.mends.cause);
        let is_event = !before.is_mending && (now.is_mending || now.mends_asked > before.mends_asked);
        if now.is_suspended && !before.is_suspended {
            let why = if record.mends.is_planned { "it is suspended" } else { cause };
            tracing::warn!("Emitting nothing for {table} until `hana-cdc resume {table}`, since {why}");
        } else if is_event {
            tracing::warn!("Mending {table} from its mirror, since changes may have been missed: {cause}");
        }
        is_event
            .then(|| Update::Mending { is_overflow: !record.mends.is_planned && *cause == Cause::Overflow.to_string() })
    }
}

/// The records of these sources' captures, fit to verify what their readers know.
fn read_records(session: &mut Session, followers: &[&Follower]) -> Result<CaptureRecords> {
    let captures =
        Vec::from_iter(followers.iter().flat_map(|follower| &follower.tables).map(|table| &table.tracking.capture));
    CaptureRecords::with_seals(
        session,
        &captures,
        &Vec::from_iter(followers.iter().flat_map(|follower| follower.known_seals())),
    )
}

impl Member {
    fn has_ended(&self) -> bool {
        self.follower.source.connector.stop().check().is_err()
    }

    /// What its next heartbeat says.
    fn link_news(&self) -> Vec<LinkNews> {
        let (epochs, emitted) = (self.listener.slot_epochs(), self.listener.emitted());
        let of = |FollowedTable { id, tracking, .. }: &FollowedTable| {
            Some(LinkNews { capture: tracking.capture.id.clone(), epoch: *epochs.get(id)?, emitted: *emitted.get(id)? })
        };
        self.follower.tables.iter().filter_map(of).collect()
    }

    /// Ends this source over a failure that is its own, and passes on those of HANA or the connection.
    fn fail_alone(&self, session: &mut Session, error: Error) -> Result<()> {
        let is_own = error.is_gap() || error.code.is_none() && matches!(error.class, Class::Stop | Class::Restart);
        if !is_own {
            return Err(error);
        }
        self.listener.fail(disarm::before_failing(session, &self.follower.slot.schema, error));
        Ok(())
    }
}

fn tables_of(members: &[Arc<Member>]) -> Vec<&FollowedTable> {
    members.iter().flat_map(|member| &member.follower.tables).collect()
}
