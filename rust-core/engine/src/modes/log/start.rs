//! Starting on the capture schema: a capture and a start for each new table, and the slot.
//!
//! The start is our own seal, stored with the slot in that same transaction. So a job whose state does
//! not hold the start finds the same one: after a restart without a checkpoint, a restore from a
//! checkpoint that came before it, or a commit whose answer was lost. A refusal leaves no slot.

use std::collections::BTreeMap;

use super::{
    Capture, Tracking, backfill, backlog,
    capture::op,
    columns::{CaptureRequest, Wanted},
    health::HealthCheck,
    inspect::{FollowedTable, Inspection},
    install,
    mirror::{budget::Wish, pass::Pass, upkeep},
    records::{self, CaptureRecord, CaptureRecords},
    reload, row_count,
    schema::CaptureSchema,
    seal,
    slot::{Link, Slot, SlotRecord},
    view,
};
use crate::{
    config::{Config, Startup},
    db::{Session, grants, server, sql, sql::quote},
    model::{Cause, Class, Epoch, Error, Millis, Name, Position, Result, SealId, Ticks, code, refuse},
    modes::{NewTable, Source, StartRequest},
    plan::TablePlan,
};

/// How far a start in the past may lie ahead of HANA's clock.
const CLOCK_SKEW: Ticks = Ticks::SECOND.times(60);

pub struct Started {
    pub slot: Slot,
    /// The resumed tables, and then the new ones.
    pub tables: Vec<FollowedTable>,
    /// For each new table, whether an earlier attempt chose its start.
    pub began_before: Vec<bool>,
}

/// Safe to repeat.
pub fn start(source: &Source, session: &mut Session, request: &StartRequest<'_>) -> Result<Started> {
    let config = &source.config;
    let schema = CaptureSchema::open(session, &config.capture.schema, Some(request.slot_id))?;
    if let Some(other) = saved_captures(request).find(|capture| capture.schema != schema.name) {
        refuse!(
            "The state belongs to the capture schema {}. Set 'capture.schema' to it, or start the job without state.",
            other.schema
        );
    }
    let slot = Slot::new(&schema.name, request.slot_id, source);
    let check_slot = |session: &mut Session| {
        let slots = SlotRecord::all(session, &schema.name)?;
        slot.check_owner(&slots)?;
        if request.saved_tables.is_empty() {
            slot.check_name(&slots)?;
        }
        Ok(slots.iter().any(|other| other.id == slot.id))
    };
    let slot_exists = check_slot(session).map_err(|error| schema.explain(error))?;
    let earlier = earlier_starts(session, request, &slot, slot_exists)?;

    let mut known = Vec::new();
    for table in request.resumed {
        let tracking = table.tracking.log().ok_or_else(Error::corrupt_state)?.clone();
        known.push(FollowedTable { id: table.id, plan: table.plan.clone(), tracking });
    }
    let mut unstarted = Vec::new();
    for (table, earlier) in request.new.iter().zip(&earlier) {
        match earlier {
            Some((capture, seal)) => known.push(begin(session, table, capture, request.startup, *seal)?),
            None => unstarted.push(table),
        }
    }
    check_known(source, session, &Vec::from_iter(&known))?;
    backfill::log_new_columns(session, &schema, config, &known)?;

    let captures = captures(source, session, &schema, request.startup, &unstarted)?;
    let captures = Vec::from_iter(&captures);
    // Rows that left before the start are no gap of ours, and those that leave later must show.
    let records = CaptureRecords::of(session, &captures)?.records;
    row_count::check_counts(session, &Vec::from_iter(records.values()), config.capture.seal_rows)?;
    let old = known.iter().map(|table| (&table.tracking.capture, &table.plan.table));
    let followed =
        Vec::from_iter(old.chain(captures.iter().copied().zip(unstarted.iter().map(|table| &table.plan.table))));
    if config.mode.has_triggers() {
        improve_triggers(session, &schema, config, &Vec::from_iter(followed.iter().map(|(capture, _)| *capture)))?;
    }
    upkeep::ensure(session, &schema, config, Wish::of(config), &followed)?;
    compare_if_stale(session, config, &captures)?;
    require_filled(session, &unstarted, &captures)?;
    backfill::set_epochs(session, &mut known)?;
    let link = |FollowedTable { plan, tracking, .. }: &FollowedTable| {
        Link::new(&tracking.capture.id, tracking.slot_epoch, plan.columns().map(|column| column.name.as_str()))
    };
    let claim = |session: &mut Session, seal: Option<SealId>| {
        let (mut tables, mut links) = (known.clone(), Vec::from_iter(known.iter().map(|table| (link(table), None))));
        for ((table, capture), seal) in unstarted.iter().zip(&captures).zip(seal.into_iter().cycle()) {
            let table = begin(session, table, capture, request.startup, seal)?;
            links.push((link(&table), Some(seal)));
            tables.push(table);
        }
        if !captures.is_empty() && !source.spec.records_no_use {
            records::record_use(session, &captures)?;
        }
        check_slot(session)?;
        slot.claim(session, &links)?;
        Ok(tables)
    };
    let claimed = match captures.is_empty() {
        true => session.transaction(|session| claim(session, None)),
        // Such a start lies before the backlog, which can then be read while it is being sealed.
        false if matches!(request.startup, Startup::Earliest | Startup::AfterEpoch(_)) => {
            let most = backlog::short(config.capture.seal_rows);
            seal::logs_up_to(session, &captures, most, |session, seal| claim(session, Some(seal)))
        }
        false => {
            seal::everything(session, &captures, config.capture.seal_rows, |session, seal| claim(session, Some(seal)))
        }
    };
    let mut tables = claimed.map_err(|error| schema.explain(error))?;
    let requests = reload::requests(session, &schema.name, &slot.id)?;
    for tracking in tables.iter_mut().map(|table| &mut table.tracking) {
        tracking.new_snapshot = requests.get(&tracking.capture.id).map_or(0, |requests| requests.new_snapshot);
    }
    // New tables have the higher numbers, in their order.
    tables.sort_by_key(|table| table.id);
    Ok(Started { slot, tables, began_before: earlier.iter().map(Option::is_some).collect() })
}

/// A snapshot reads the mirror, which should not show rows that are known to be mended right after it.
fn compare_if_stale(session: &mut Session, config: &Config, captures: &[&Capture]) -> Result<()> {
    let CaptureRecords { now, records, .. } = CaptureRecords::of(session, captures)?;
    for record in records.values().filter(|record| record.can_mend() && !record.is_suspended()) {
        let is_old = record.compared_at.is_none_or(|at| at < now - Ticks::SECOND);
        if record.owes_compare() || !record.capture.mode.has_triggers() && is_old {
            Pass::run(session, config, &record.capture, false)?;
        }
    }
    Ok(())
}

/// A snapshot would read NULL from a column that the mirror has not been filled with.
fn require_filled(session: &mut Session, tables: &[&NewTable], captures: &[&Capture]) -> Result<()> {
    let records = CaptureRecords::of(session, captures)?.records;
    for (NewTable { plan, .. }, capture) in tables.iter().zip(captures) {
        let mirror = records.get(&capture.id).and_then(|record| record.mirror.as_ref());
        if let Some(column) = plan.columns().find(|column| mirror.is_some_and(|mirror| mirror.lacks_values(column))) {
            let (table, name) = (&plan.table.name, &column.name);
            let message = format!(
                "The mirror of {table} does not hold column {name} yet. Run `hana-cdc resume {table}` if the table is suspended, and otherwise `hana-cdc maintain`."
            );
            return Err(Error::new(Class::Restart, message));
        }
    }
    Ok(())
}

/// Fails with the first gap among the tables that have a start.
fn check_known(source: &Source, session: &mut Session, tables: &[&FollowedTable]) -> Result<()> {
    if tables.is_empty() {
        return Ok(());
    }
    let captures = Vec::from_iter(tables.iter().map(|table| &table.tracking.capture));
    let seals = Vec::from_iter(tables.iter().map(|table| table.tracking.last_seal));
    let verify = |session: &mut Session| {
        let records = CaptureRecords::with_seals(session, &captures, &seals)?;
        tables.iter().try_for_each(|FollowedTable { plan, tracking, .. }| {
            let seal = tracking.last_seal;
            records.verify(&plan.table.name, &tracking.capture, tracking.start_epoch(), seal.epoch, &[seal]).map(drop)
        })
    };
    verify(session)?;
    let inspection = Inspection::read(session, tables)?;
    tables.iter().try_for_each(|table| inspection.check(session, table).map(drop))?;
    let records = CaptureRecords::of(session, &captures)?.records;
    let records = Vec::from_iter(records.values());
    row_count::check_counts(session, &records, source.config.capture.seal_rows)?;
    verify(session)
}

/// Gives better triggers to the captures that can have them, and tells what those cost which cannot.
fn improve_triggers(
    session: &mut Session,
    schema: &CaptureSchema,
    config: &Config,
    captures: &[&Capture],
) -> Result<()> {
    let (hosts, mut uncached) = (server::index_servers(session)?, Vec::new());
    for record in CaptureRecords::of(session, captures)?.into_list() {
        match install::improve(session, schema, config, &record, hosts) {
            Err(error) if error.code == Some(code::NO_PRIVILEGE) => tracing::warn!(
                "The triggers of {} have no ceiling or no cache until the owner of {} runs `hana-cdc maintain`",
                record.table,
                schema.name
            ),
            outcome => outcome?,
        }
        uncached.extend((record.is_uncached() && hosts != 1).then_some(record.table));
    }
    let Some(first) = uncached.first() else { return Ok(()) };
    let tables =
        if uncached.len() > 1 { format!("{first} and {} more", uncached.len() - 1) } else { first.to_string() };
    if hosts == 0 {
        tracing::warn!(
            "Every write to {tables} waits for an uncached sequence, since {} cannot see whether the system has one host. The next start gives it a cache after: {};",
            schema.user,
            grants::catalog_read(&schema.user).printable()
        );
    } else {
        tracing::warn!("Every write to {tables} waits for an uncached sequence, since the system has several hosts");
    }
    Ok(())
}

fn saved_captures<'a>(request: &StartRequest<'a>) -> impl Iterator<Item = &'a Capture> {
    request.saved_tables.iter().filter_map(|(_, tracking)| Some(&tracking.log()?.capture))
}

/// For each new table, the capture and the seal that an earlier attempt started it from, if one did.
fn earlier_starts(
    session: &mut Session,
    request: &StartRequest<'_>,
    slot: &Slot,
    slot_exists: bool,
) -> Result<Vec<Option<(Capture, SealId)>>> {
    let links = slot.starts(session)?;
    let records = CaptureRecords::all(session, &slot.schema)?.records;
    let (mut begun, mut removed) = (BTreeMap::new(), Vec::new());
    for (id, start) in &links {
        match records.get(id) {
            Some(record) => drop(begun.insert(&record.table, (&record.capture, *start))),
            None if saved_captures(request).any(|capture| capture.id == *id) => {}
            None => removed.push(id.as_str()),
        }
    }
    let saved = request.saved_tables.iter().map(|(name, _)| name);
    (request.check_departures)(session, &saved.chain(begun.keys().copied()).cloned().collect())?;
    let earlier_start = |table: &NewTable| {
        let name = &table.plan.table.name;
        match begun.get(name) {
            Some((capture, Some(seal))) if slot_exists => Ok(Some(((*capture).clone(), *seal))),
            Some(_) => Err(Error::gap(name, Cause::DroppedSlot)),
            None if removed.iter().any(|id| Capture::may_follow(id, name)) => Err(Error::gap(name, Cause::Removed)),
            None => Ok(None),
        }
    };
    request.new.iter().map(earlier_start).collect()
}

/// A start in the past needs a log that was already there.
fn captures(
    source: &Source,
    session: &mut Session,
    schema: &CaptureSchema,
    startup: Startup,
    tables: &[&NewTable],
) -> Result<Vec<Capture>> {
    let request = |table: &&'_ NewTable| CaptureRequest {
        table: table.plan.table.clone(),
        columns: Wanted::AtLeast(table.plan.columns().cloned().collect()),
    };
    let requests = Vec::from_iter(tables.iter().map(request));
    if matches!(startup, Startup::Timestamp(_) | Startup::AfterEpoch(_) | Startup::Earliest) {
        let mut captures = Vec::new();
        for (found, request) in
            install::find(session, schema, source.config.mode, &requests)?.into_iter().zip(&requests)
        {
            match found {
                Some(found) if found.serves => captures.push(found.record.capture),
                // With no log at all, the earliest offset is now.
                None if startup == Startup::Earliest => {}
                Some(found) if startup == Startup::Earliest && !found.is_sound => {}
                _ => refuse!("{}", unknown_past(&request.table.name)),
            }
        }
        if startup != Startup::Earliest {
            return Ok(captures);
        }
    }
    install::ensure(session, schema, &source.config, &requests)
}

fn unknown_past(table: &Name) -> String {
    format!(
        "{table} has no log of these columns, so its past changes are unknown. Set 'scan.startup.mode' to initial or latest-offset."
    )
}

/// A new table that starts from this seal, or from the earlier point that the options name.
fn begin(
    session: &mut Session,
    table: &NewTable,
    capture: &Capture,
    startup: Startup,
    seal: SealId,
) -> Result<FollowedTable> {
    let start = match startup {
        Startup::Initial | Startup::Snapshot | Startup::Latest => Position::Epoch(seal.epoch),
        _ => past_position(session, &table.plan, capture, startup, seal.epoch)?,
    };
    let tracking = Tracking {
        capture: capture.clone(),
        slot_epoch: start.epoch().unwrap_or(seal.epoch),
        start,
        last_seal: seal,
        new_snapshot: 0,
    };
    Ok(FollowedTable { id: table.id, plan: table.plan.clone(), tracking })
}

fn past_position(
    session: &mut Session,
    plan: &TablePlan,
    capture: &Capture,
    startup: Startup,
    sealed: Epoch,
) -> Result<Position> {
    let (table, records) = (&plan.table.name, CaptureRecords::of(session, &[capture])?);
    let record = records.verify(table, capture, Epoch::END, Epoch::END, &[])?;
    let logged_since = HealthCheck::read(session, std::slice::from_ref(record))?.logged_since(record, plan);
    let oldest = record.horizon.max(record.gap_epoch.min(sealed)).max(logged_since);
    match startup {
        _ if logged_since > sealed => refuse!("{}", unknown_past(table)),
        Startup::AfterEpoch(epoch) if epoch < logged_since => refuse!("{}", unknown_past(table)),
        Startup::AfterEpoch(epoch) if epoch > sealed => refuse!(
            "Option 'scan.startup.specific-offset.epoch' is {epoch}, which is past the newest epoch. `hana-cdc status` shows the epochs."
        ),
        Startup::AfterEpoch(epoch) => records.verify(table, capture, epoch, epoch, &[]).map(|_| Position::Epoch(epoch)),
        Startup::Timestamp(millis) if Ticks::from(millis) > records.now + CLOCK_SKEW => refuse!(
            "Option 'scan.startup.timestamp-millis' lies in the future of HANA's clock. It counts milliseconds since 1970 in UTC."
        ),
        Startup::Timestamp(millis) => {
            let schema = quote(&capture.schema);
            let sealed_at: Option<Ticks> = session.value(&sql!(
                // If that seal is forgotten, the next one errs on the safe side.
                "SELECT MAX(SEALED_AT) FROM {schema}.SEALS WHERE {oldest} > 0 AND EPOCH = (SELECT MIN(EPOCH) FROM {schema}.SEALS WHERE EPOCH >= {oldest})",
                schema,
                oldest = sql::number(oldest.0)
            ))?;
            let log_begins = sealed_at.unwrap_or_default().max(record.created_at);
            if Ticks::from(millis) < log_begins && oldest == logged_since && logged_since > Epoch(0) {
                refuse!("{}", unknown_past(table));
            } else if Ticks::from(millis) < log_begins {
                return Err(Error::gap(table, Cause::PurgedTime { wanted: millis.into(), oldest: log_begins }));
            }
            before_first_change_since(session, record, millis, oldest, sealed)
        }
        _ => Ok(Position::Epoch(oldest)),
    }
}

fn before_first_change_since(
    session: &mut Session,
    record: &CaptureRecord,
    time: Millis,
    after: Epoch,
    through: Epoch,
) -> Result<Position> {
    let first: Option<(Epoch, i64)> = session.first(&sql!(
        "SELECT CDC$EPOCH, CDC$ORD FROM {log} L WHERE CDC$EPOCH > {after} AND CDC$EPOCH <= {through} AND CDC$TIME >= {time} \
         ORDER BY CDC$EPOCH, CDC$ORD LIMIT 1",
        log = view::after(&record.generations(), after, []),
        after,
        through,
        time = Ticks::from(time)
    ))?;
    Ok(match first {
        None => Position::Epoch(through),
        Some((epoch, ord)) if record.capture.logs_rows() => Position::Change { epoch, ord, op: op::MARKER, seq: 0 },
        Some((epoch, _)) => Position::Epoch(epoch.previous()),
    })
}
