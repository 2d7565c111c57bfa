//! Views of what is defined.

use super::{NULL, Rows, View, Viewer, row, sys};
use crate::catalog::{Column, Key, Table};
use crate::ddl::versioning::STARTS;
use crate::error::Result;
use crate::sql::ast::{Expr, Fill, Stamp};
use crate::types::{Kind, Type};
use std::collections::{HashMap, HashSet};

macro_rules! column_facts {
    ($owner:literal) => {
        concat!("SCHEMA_NAME ", $owner, "_NAME ", $owner, "_OID:b COLUMN_NAME POSITION:i DATA_TYPE_ID:s DATA_TYPE_NAME:32 LENGTH:i SCALE:i IS_NULLABLE:5 \
            DEFAULT_VALUE:5000 COMMENTS:5000 COLUMN_ID:b GENERATED_ALWAYS_AS:1000 GENERATION_TYPE:22 IS_HIDDEN:5 IS_MASKED:5")
    };
}

pub const VIEWS: &[View] = &[
    sys("DUMMY", "DUMMY", |_| Ok(vec![row!["X"]])),
    sys("SCHEMAS", "SCHEMA_NAME SCHEMA_OWNER HAS_PRIVILEGES:5 CREATE_TIME:t", schemas),
    sys("OBJECTS", "SCHEMA_NAME OBJECT_NAME OBJECT_TYPE:32 OBJECT_OID:b", objects),
    sys(
        "TABLES",
        "SCHEMA_NAME TABLE_NAME TABLE_OID:b COMMENTS:5000 IS_COLUMN_TABLE:5 TABLE_TYPE:16 IS_TEMPORARY:5 IS_USER_DEFINED_TYPE:5 HAS_PRIMARY_KEY:5 \
        CREATE_TIME:t TEMPORAL_TYPE:8 HAS_MASKED_COLUMNS:5 HAS_RECORD_COMMIT_TIMESTAMP:5 IS_SYSTEM_TABLE:5 IS_REPLICA:5 IS_LOGGED:5",
        tables,
    ),
    sys("TABLE_COLUMNS", column_facts!("TABLE"), |viewer| {
        Ok(viewer.tables().flat_map(|(key, table)| columns(viewer, key, table.header.oid, &table.columns)).collect())
    }),
    sys("VIEW_COLUMNS", column_facts!("VIEW"), |viewer| {
        Ok(viewer.views().flat_map(|(key, view)| columns(viewer, key, view.header.oid, &view.columns)).collect())
    }),
    sys(
        "ELEMENT_TYPES",
        "SCHEMA_NAME OBJECT_NAME OBJECT_OID:b OBJECT_TYPE:8 ELEMENT_NAME DATA_TYPE_ID:s DATA_TYPE_NAME:16 LENGTH:i SCALE:i",
        elements,
    ),
    sys(
        "TRIGGERS",
        "SCHEMA_NAME TRIGGER_NAME TRIGGER_OID:b OWNER_NAME SUBJECT_TABLE_SCHEMA SUBJECT_TABLE_NAME TRIGGER_ACTION_TIME:10 TRIGGER_EVENT:20 \
        TRIGGERED_ACTION_LEVEL:9 DEFINITION:lob IS_VALID:5 IS_ENABLED:5 CREATE_TIME:t",
        triggers,
    ),
    sys(
        "SEQUENCES",
        "SCHEMA_NAME SEQUENCE_NAME SEQUENCE_OID:b START_NUMBER:d MIN_VALUE:d MAX_VALUE:d INCREMENT_BY:d IS_CYCLED:5 RESET_BY_QUERY:lob CACHE_SIZE:i CREATE_TIME:t",
        sequences,
    ),
    sys("PROCEDURES", "SCHEMA_NAME PROCEDURE_NAME", |_| Ok(Vec::new())),
    sys(
        "TEMPORAL_TABLES",
        "SCHEMA_NAME TABLE_NAME PERIOD_NAME PERIOD_START_COLUMN PERIOD_END_COLUMN HAS_TIMELINE_INDEX:5 HISTORY_SCHEMA_NAME HISTORY_TABLE_NAME",
        temporal_tables,
    ),
];

fn schemas(viewer: &Viewer) -> Result<Rows> {
    let (catalog, user) = (&viewer.catalog, &viewer.link.user);
    let rows = catalog.schemas.iter().filter_map(|(name, header)| {
        let held = catalog.holds(user, name, None, |_| true)
            || catalog
                .objects()
                .any(|(key, object, _)| key.0 == *name && catalog.holds(user, name, Some(object), |_| true));
        (held || viewer.sees_all || name == "SYS").then(|| row![name, header.owner, held, header.created])
    });
    Ok(rows.collect())
}

fn objects(viewer: &Viewer) -> Result<Rows> {
    let triggers = viewer.catalog.triggers.iter().map(|(key, trigger)| (key, &trigger.header, "TRIGGER"));
    let seen = viewer.catalog.objects().chain(triggers).filter(|(key, header, _)| viewer.sees(key, header));
    Ok(seen.map(|(key, header, kind)| row![key.0, key.1, kind, header.oid]).collect())
}

pub fn store(table: &Table) -> &'static str {
    if table.row_store { "ROW" } else { "COLUMN" }
}

fn tables(viewer: &Viewer) -> Result<Rows> {
    let histories: HashSet<_> = viewer.catalog.tables.values().filter_map(|table| table.history).collect();
    let rows = viewer.tables().map(|(key, table)| {
        let (header, keyed) = (&table.header, !table.row_store && table.primary_key().is_some());
        row![
            key.0,
            key.1,
            header.oid,
            header.comment,
            !table.row_store,
            store(table),
            false,
            false,
            keyed,
            header.created,
            table.history.map(|_| "TEMPORAL").or(histories.contains(&header.oid).then_some("HISTORY")),
            false,
            false,
            false,
            false,
            true
        ]
    });
    Ok(rows.collect())
}

fn temporal_tables(viewer: &Viewer) -> Result<Rows> {
    let rows = viewer.tables().filter_map(|(key, table)| {
        let (history, _) = viewer.catalog.table_by_oid(table.history?)?;
        let (start, end) = (table.stamped(STARTS)?, table.stamped(&[Stamp::End])?);
        Some(row![key.0, key.1, "SYSTEM_TIME", start.name, end.name, false, history.0, history.1])
    });
    Ok(rows.collect())
}

fn columns<'a>(
    viewer: &Viewer,
    key: &'a Key,
    oid: i64,
    columns: &'a [Column],
) -> impl Iterator<Item = Vec<String>> + 'a {
    let numbering = viewer.server.switch("column-id");
    columns.iter().zip(1..).map(move |(column, position): (_, i32)| {
        let ty = column.ty;
        let (id, name, length) =
            if ty.array { (2003, "ARRAY", i32::MAX as u32) } else { (ty.catalog_id(), ty.name(), ty.length) };
        let column_id = match numbering.as_str() {
            "position" => position.into(),
            "renewed" => column.type_oid,
            _ => column.oid,
        };
        let (default, formula, generation) = match &column.fill {
            // The reference has no value that tells of COMMIT.
            Fill::Null | Fill::Stamp(Stamp::Commit) => (None, None, None),
            Fill::Stamp(Stamp::Start | Stamp::StartCommit) => (None, None, Some("ALWAYS AS ROW START")),
            Fill::Stamp(Stamp::End) => (None, None, Some("ALWAYS AS ROW END")),
            Fill::Default(Expr::Literal(value, _), _) => (value.to_pg().map(|_| value.to_text()), None, None),
            Fill::Default(_, text) => (Some(text.clone()), None, None),
            Fill::Identity { always, .. } => {
                (None, None, Some(if *always { "ALWAYS AS IDENTITY" } else { "BY DEFAULT AS IDENTITY" }))
            }
            Fill::Generated(_, text) => (None, Some(text), Some("ALWAYS AS")),
        };
        row![
            key.0,
            key.1,
            oid,
            column.name,
            position,
            id,
            name,
            length,
            scale(ty),
            column.nullable,
            default,
            column.comment,
            column_id,
            formula,
            generation,
            column.hidden,
            column.masked
        ]
    })
}

pub fn scale(ty: Type) -> Option<u32> {
    (ty.is_integer() || ty.is_temporal() || ty.is_decimal() && ty.kind == Kind::Fixed).then_some(ty.scale)
}

fn elements(viewer: &Viewer) -> Result<Rows> {
    let views = viewer.views().map(|(key, view)| (key, &view.header, "VIEW", &view.columns));
    let owners = viewer.tables().map(|(key, table)| (key, &table.header, "TABLE", &table.columns)).chain(views);
    let rows = owners.flat_map(|(key, header, kind, columns)| {
        columns.iter().filter(|column| column.ty.array).map(move |column| {
            let ty = column.ty.element();
            row![key.0, key.1, header.oid, kind, column.name, ty.catalog_id(), ty.name(), ty.length, scale(ty)]
        })
    });
    Ok(rows.collect())
}

fn triggers(viewer: &Viewer) -> Result<Rows> {
    let subjects: HashMap<_, _> = viewer.catalog.tables.iter().map(|entry| (entry.1.header.oid, entry)).collect();
    let any_altered = viewer.catalog.triggers.values().any(|trigger| trigger.firings.is_some());
    let fired = if any_altered { viewer.server.sequence_values()? } else { HashMap::new() };
    let needs_metadata = viewer.server.switch("trigger-metadata") == "select-metadata" && !viewer.sees_all;
    let shows_text = viewer.read.contains(&Some("DEFINITION"));
    let rows = viewer.catalog.triggers.iter().filter(|(key, _)| viewer.asks_about(key)).filter_map(|(key, trigger)| {
        let (subject, table) = subjects.get(&trigger.table)?;
        let (header, definition) = (&trigger.header, &trigger.definition);
        let (time, level) =
            (if definition.before { "BEFORE" } else { "AFTER" }, if definition.each_row { "ROW" } else { "STATEMENT" });
        let has_metadata =
            || viewer.catalog.require(&viewer.link.user, "SELECT METADATA", &key.0, Some(header)).is_ok();
        (if needs_metadata { has_metadata() } else { viewer.sees(key, header) }
            || viewer.catalog.require(&viewer.link.user, "TRIGGER", &subject.0, Some(&table.header)).is_ok())
        .then(|| {
            row![
                key.0,
                key.1,
                header.oid,
                header.owner,
                subject.0,
                subject.1,
                time,
                definition.events.join(","),
                level,
                shows_text.then_some(&definition.text),
                trigger.body.is_some() && trigger.firings.as_ref().is_none_or(|name| fired.contains_key(name)),
                trigger.enabled,
                header.created
            ]
        })
    });
    Ok(rows.collect())
}

fn sequences(viewer: &Viewer) -> Result<Rows> {
    let rows = viewer
        .catalog
        .sequences
        .iter()
        .filter(|(key, sequence)| viewer.asks_about(key) && viewer.sees(key, &sequence.header))
        .map(|(key, sequence)| {
            let (start, increment, min, max) = sequence.options.resolved();
            row![
                key.0,
                key.1,
                sequence.header.oid,
                start,
                min,
                max,
                increment,
                sequence.options.cycle,
                NULL,
                sequence.options.cache.unwrap_or(1),
                sequence.header.created
            ]
        });
    Ok(rows.collect())
}
