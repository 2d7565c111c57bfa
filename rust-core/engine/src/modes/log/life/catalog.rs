//! What HANA's catalog shows of some generations and their tables, in a few statements however many they are.
//!
//! It needs no record, so it also serves a capture schema that has lost its own tables.

use std::collections::{BTreeMap, BTreeSet};

use hana_wire::Value;

use crate::{
    db::{
        Session,
        catalog::{self, among, rows_about},
        select_row, server, sql,
    },
    model::{Cause, Column, Name, Result, Table, digest},
    modes::log::{
        capture::{COLUMN_PREFIX, Generation},
        stored::schema::CaptureSchema,
    },
};

/// What there is of one generation.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    /// The table's columns that its log holds, if the log is there.
    pub columns: Option<Vec<Column>>,
    pub is_cached: bool,
    /// The names of its triggers, each with whether it is enabled.
    pub triggers: BTreeMap<String, bool>,
    /// The table that they are on. They go along when it is renamed.
    pub subject: Option<Name>,
    /// Tells them from later triggers of the same names.
    pub trigger_digest: String,
    /// Why they fail that table's writes, if they do.
    pub hazard: Option<Cause>,
    /// Its log has lost rows.
    pub is_emptied: bool,
}

select_row! {
    struct TriggerRow {
        name: String = "TRIGGER_NAME",
        oid: Value = "TRIGGER_OID",
        created_at: Value = "CREATE_TIME",
        owner: String = "OWNER_NAME",
        subject_schema: String = "SUBJECT_TABLE_SCHEMA",
        subject: String = "SUBJECT_TABLE_NAME",
        is_valid: bool = "IS_VALID",
        is_enabled: bool = "IS_ENABLED",
    }
}

pub struct Catalog {
    /// By the generation's id.
    pub objects: BTreeMap<String, Objects>,
    pub tables: BTreeMap<Name, Table>,
}

impl Catalog {
    /// Also describes these `tables`.
    pub fn read(
        session: &mut Session,
        schema: &CaptureSchema,
        generations: &[Generation],
        tables: &[Name],
    ) -> Result<Self> {
        let names = Vec::from_iter(generations.iter().flat_map(Generation::trigger_names));
        let triggers: Vec<TriggerRow> = rows_about(session, &names, |names| {
            let (row, names) = (TriggerRow::select_list(), among("TRIGGER_NAME", names));
            sql!("SELECT {row} FROM SYS.TRIGGERS WHERE {names}", row, names)
        })?;
        let names = Vec::from_iter(generations.iter().map(Generation::sequence));
        let sequences = BTreeMap::<String, Option<i64>>::from_iter(rows_about(session, &names, |names| {
            let names = among("SEQUENCE_NAME", names);
            sql!("SELECT SEQUENCE_NAME, CACHE_SIZE FROM SYS.SEQUENCES WHERE {names}", names)
        })?);
        let subject = |row: &TriggerRow| Name::new(&row.subject_schema, &row.subject);
        let names = generations.iter().map(Generation::log).chain(triggers.iter().map(subject)).chain(tables.to_vec());
        let tables = catalog::describe(session, &Vec::from_iter(BTreeSet::from_iter(names)))?;
        let mut powerless = BTreeSet::new();
        for owner in BTreeSet::from_iter(triggers.iter().filter(|row| !row.is_valid).map(|row| &row.owner)) {
            powerless.extend(has_lost_grants(session, schema, owner)?.then_some(owner));
        }
        let triggers = BTreeMap::from_iter(triggers.iter().map(|row| (&row.name, row)));
        let objects = |generation: &Generation| {
            let own = Vec::from_iter(generation.trigger_names().filter_map(|name| triggers.get(&name.table).copied()));
            let is_logged = |column: &&Column| !column.name.starts_with(COLUMN_PREFIX);
            let log = tables.get(&generation.log());
            let columns = log.map(|log| Vec::from_iter(log.columns.iter().filter(is_logged).cloned()));
            let (cache, subject) = (sequences.get(&generation.sequence().table), own.first().copied().map(subject));
            // `IS_VALID` alone is no reason: it turns false with any change of the table, and nothing says when it turns back.
            let is_dead = |row: &&&TriggerRow| {
                !row.is_valid && (log.is_none() || cache.is_none() || powerless.contains(&row.owner))
            };
            let lost = subject.as_ref().and_then(|name| tables.get(name)?.lost_column(columns.iter().flatten()));
            Objects {
                hazard: lost.or_else(|| own.iter().find(is_dead).map(|row| Cause::InvalidTrigger(row.name.clone()))),
                is_cached: cache.is_some_and(|size| *size > Some(1)),
                triggers: own.iter().map(|row| (row.name.clone(), row.is_enabled)).collect(),
                trigger_digest: digest(own.iter().map(|row| format!("{} {}", row.oid, row.created_at))),
                columns,
                subject,
                is_emptied: false,
            }
        };
        let objects = generations.iter().map(|generation| (generation.id.clone(), objects(generation))).collect();
        Ok(Self { objects, tables })
    }
}

/// Whether a user who has made triggers in another's capture schema is known to be shut out of it now.
fn has_lost_grants(
    session: &mut Session,
    CaptureSchema { name, user, .. }: &CaptureSchema,
    owner: &str,
) -> Result<bool> {
    let is_guest =
        sql!("SELECT 1 FROM SYS.SCHEMAS WHERE SCHEMA_NAME = {name} AND SCHEMA_OWNER <> {owner}", name, owner);
    if !session.exists(&is_guest)? || owner != user && !server::sees_everything(session, user)? {
        return Ok(false);
    }
    let held = "SELECT COUNT(DISTINCT PRIVILEGE) FROM SYS.EFFECTIVE_PRIVILEGES WHERE USER_NAME = {owner} AND SCHEMA_NAME = {name} \
                AND PRIVILEGE IN ('SELECT', 'INSERT') AND (OBJECT_NAME IS NULL OR OBJECT_NAME = 'OVERFLOWS')";
    Ok(session.value::<i64>(&sql!(held, owner, name))? < 2)
}
