//! The only maker of an observation.
//!
//! It reads the records, the catalog, and the records again, and keeps a result only if the state has stayed the same.
//! A state changes before an object is dropped, so what is missing from an observation was not removed by us.

use std::collections::BTreeMap;

use super::{
    catalog::Catalog,
    observed::{Observed, Sizes},
};
use crate::{
    db::{
        Session, access,
        catalog::{self, Size},
        server, sql,
        sql::{join, quote},
    },
    model::{Error, Name, Result, code},
    modes::log::{
        capture::{Capture, Generation, LOGS_AT_ONCE},
        stored::{
            claims::Claims,
            records::{Record, Records},
            schema::CaptureSchema,
        },
        write::{ceiling::Fill, mirror::budget},
    },
};

/// How much is read. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Depth {
    /// Enough to tell whether triggers work.
    Catalog,
    /// The sizes, and whether a log has lost rows.
    Logs,
    Claims,
}

/// `None` if the capture is gone.
pub fn one(session: &mut Session, schema: &CaptureSchema, capture: &Capture, depth: Depth) -> Result<Option<Observed>> {
    let records = Records::of(session, &[capture])?.into_list();
    Ok(all(session, schema, records, depth)?.pop())
}

/// Those of these captures that are still there, in their order.
pub fn all(
    session: &mut Session,
    schema: &CaptureSchema,
    mut records: Vec<Record>,
    depth: Depth,
) -> Result<Vec<Observed>> {
    let (order, mut confirmed) =
        (Vec::from_iter(records.iter().map(|record| record.capture.id.clone())), BTreeMap::new());
    while !records.is_empty() {
        let seen = read(session, schema, &records, depth)?;
        let mut now = Records::of(session, &Vec::from_iter(records.iter().map(|record| &record.capture)))?.records;
        records.clear();
        for seen in seen {
            let Some(record) = now.remove(&seen.record.capture.id) else { continue };
            match record.state == seen.record.state {
                true => drop(confirmed.insert(record.capture.id.clone(), Observed { record, ..seen })),
                false => records.push(record),
            }
        }
    }
    Ok(order.iter().filter_map(|id| confirmed.remove(id)).collect())
}

fn read(session: &mut Session, schema: &CaptureSchema, records: &[Record], depth: Depth) -> Result<Vec<Observed>> {
    let generations =
        Vec::from_iter(records.iter().flat_map(Record::all_generations).map(|(generation, _)| generation));
    let names = Vec::from_iter(records.iter().flat_map(|record| [record.table.clone(), record.capture.mirror()]));
    let (mut catalog, mut absent) = (Catalog::read(session, schema, &generations, &names)?, Vec::new());
    for table in records.iter().map(|record| &record.table).filter(|table| !catalog.tables.contains_key(*table)) {
        match access::probe(session, &[table]) {
            Err(error) if error.is_missing_table() => absent.push(table),
            Ok(()) | Err(Error { code: Some(code::NO_PRIVILEGE), .. }) => {}
            Err(error) => return Err(error),
        }
    }
    if records.iter().any(|record| !catalog.tables.contains_key(&record.table)) {
        // It may have gone since its triggers were read, or have come back since it was described.
        catalog = Catalog::read(session, schema, &generations, &names)?;
    }
    let hosts = match server::index_servers(session)? {
        0 if catalog.objects.values().any(|objects| objects.is_cached) => {
            Some(server::sequence_caches(session, &schema.name)?).filter(|hosts| *hosts > 1).unwrap_or(0)
        }
        hosts => hosts,
    };
    let observed = |record: &Record| Observed {
        table: catalog.tables.get(&record.table).cloned(),
        is_absent: absent.contains(&&record.table) && !catalog.tables.contains_key(&record.table),
        sees_all: false,
        objects: record.state.roles().into_keys().filter_map(|id| catalog.objects.remove_entry(id)).collect(),
        mirror: catalog.tables.remove(&record.capture.mirror()),
        hosts,
        sizes: Sizes::default(),
        claims: None,
        record: record.clone(),
    };
    let mut seen = Vec::from_iter(records.iter().map(observed));
    let lacks_something = |seen: &Observed| {
        let has_no_log = |generation: &Generation| seen.of(generation).columns.is_none();
        let has_no_trigger = seen.record.is_fed_by_triggers() && seen.of(&seen.record.current()).triggers.is_empty();
        seen.table.is_none() || has_no_trigger || seen.record.needed_generations().iter().any(has_no_log)
    };
    if seen.iter().any(lacks_something) && server::sees_everything(session, &schema.user)? {
        seen.iter_mut().for_each(|seen| seen.sees_all = true);
    }
    if depth >= Depth::Logs {
        find_emptied_logs(session, &mut seen)?;
        add_sizes(session, schema, &mut seen)?;
    }
    if depth >= Depth::Claims {
        let claims =
            Claims::of(session, &Vec::from_iter(records.iter().map(|record| (&record.capture, &record.table))))?;
        seen.iter_mut().zip(claims).for_each(|(seen, claims)| seen.claims = Some(claims));
    }
    Ok(seen)
}

/// We never truncate a log, and count every row that we seal or purge.
fn find_emptied_logs(session: &mut Session, seen: &mut [Observed]) -> Result<()> {
    let logs = |seen: &Observed| {
        Vec::from_iter(seen.record.needed_generations().into_iter().filter(|old| seen.of(old).columns.is_some()))
    };
    let generations = Vec::from_iter(seen.iter().flat_map(logs));
    let storage = catalog::storage(session, &Vec::from_iter(generations.iter().map(Generation::log)))?;
    let truncated = |seen: &Observed| {
        let is_truncated = |generation: &Generation| {
            storage.get(&generation.log()).and_then(|log| log.truncated_at)
                > seen.record.counts(generation).truncated_at
        };
        Vec::from_iter(logs(seen).into_iter().filter(is_truncated).map(|generation| generation.id))
    };
    let mut emptied = Vec::from_iter(seen.iter().flat_map(truncated));
    let is_short = |generation: &Generation| {
        sql!(
            "SELECT G.ID FROM {schema}.GENERATIONS G JOIN {schema}.CAPTURES C ON C.ID = G.CAPTURE_ID WHERE G.ID = {id} \
             AND COALESCE(G.SEALED_THROUGH, C.SEALED_ROWS) - G.GONE_ROWS > (SELECT COUNT(CDC$EPOCH) FROM {log})",
            schema = quote(&generation.capture.schema),
            id = generation.id,
            log = generation.log()
        )
    };
    for generations in generations.chunks(LOGS_AT_ONCE) {
        emptied.extend(session.column::<String>(&join(" UNION ALL ", generations.iter().map(is_short)))?);
    }
    seen.iter_mut()
        .flat_map(|seen| &mut seen.objects)
        .for_each(|(id, objects)| objects.is_emptied = emptied.contains(id));
    Ok(())
}

fn add_sizes(session: &mut Session, schema: &CaptureSchema, seen: &mut [Observed]) -> Result<()> {
    let names = seen.iter().flat_map(|Observed { record, .. }| Fill::tables(record).chain([record.capture.mirror()]));
    let (sizes, all_mirrors) =
        (catalog::sizes(session, &Vec::from_iter(names))?, budget::total(session, &schema.name)?);
    let size = |name: &Name| sizes.get(name).copied().unwrap_or_default();
    for Observed { record, sizes: own, .. } in seen {
        let logs = record.all_generations().into_iter().map(|(generation, _)| size(&generation.log()));
        let logs =
            logs.fold(Size::default(), |sum, log| Size { rows: sum.rows + log.rows, bytes: sum.bytes + log.bytes });
        let (table, mirror, fill) = (size(&record.table), size(&record.capture.mirror()), Fill::of(record, &sizes));
        *own = Sizes { table, mirror, logs, fill, all_mirrors };
    }
    Ok(())
}
