//! PostgreSQL's statements for what the catalog holds.

use crate::catalog::{Column, Constraint, ConstraintKind, Table, Trigger};
use crate::sql::ast::{Fill, SequenceDef};
use crate::text::{list, quote};

pub fn column(column: &Column) -> String {
    let generated =
        column.generated.as_ref().map_or(String::new(), |sql| format!(" GENERATED ALWAYS AS ({sql}) STORED"));
    format!("{} {}{generated}{}", column.pg(), column.ty.pg(), if column.nullable { "" } else { " NOT NULL" })
}

pub fn identity(column: &Column) -> Option<String> {
    if let Fill::Identity { sequence: options, .. } = &column.fill {
        Some(sequence(column.oid, options, false))
    } else {
        None
    }
}

/// Without its constraints.
pub fn table(table: &Table) -> String {
    let create = format!("CREATE UNLOGGED TABLE {} ({})", table.pg(), list(table.columns.iter().map(column)));
    table.columns.iter().filter_map(identity).chain([create]).collect::<Vec<_>>().join("; ")
}

pub fn constraint(table: &Table, constraint: &Constraint) -> String {
    let names = |columns: &[i64]| list(columns.iter().map(|oid| format!("c{oid}")));
    let (oid, columns) = (constraint.oid, names(&constraint.columns));
    let add = format!("ALTER TABLE {} ADD CONSTRAINT k{oid}", table.pg());
    match &constraint.kind {
        // Deferrable keys are checked at the end of the statement, so `SET id = id + 1` works.
        ConstraintKind::Primary | ConstraintKind::Unique => {
            format!("{add} UNIQUE ({columns}) DEFERRABLE")
        }
        ConstraintKind::Check(condition) => format!("{add} CHECK ({condition})"),
        ConstraintKind::Index => {
            let nullable = |oid: &i64| table.columns.iter().any(|column| column.oid == *oid && column.nullable);
            let keys = constraint
                .columns
                .iter()
                .map(|oid| format!("c{oid}{}", if nullable(oid) { " NULLS FIRST" } else { "" }));
            format!("CREATE INDEX k{oid} ON {} ({})", table.pg(), list(keys))
        }
        // PostgreSQL refers only to a key that is not deferrable.
        ConstraintKind::Foreign { table: parent, columns: referenced, actions } => {
            format!(
                "CREATE UNIQUE INDEX r{oid} ON t{parent} ({0}); {add} FOREIGN KEY ({columns}) REFERENCES t{parent} ({0}){actions}",
                names(referenced)
            )
        }
    }
}

/// PostgreSQL caches per session, as HANA does per host.
pub fn sequence(oid: i64, options: &SequenceDef, per_session: bool) -> String {
    let (start, increment, min, max) = options.resolved();
    let cache = if per_session { options.cache.unwrap_or(1).max(1) } else { 1 };
    let cycle = if options.cycle { "CYCLE" } else { "" };
    format!(
        "CREATE UNLOGGED SEQUENCE s{oid} INCREMENT {increment} MINVALUE {min} MAXVALUE {max} START {start} CACHE {cache} {cycle}"
    )
}

pub fn trigger_function(trigger: &Trigger) -> String {
    let body = trigger.body.as_deref().unwrap_or("BEGIN PERFORM h_fail(465, ''); END");
    let body =
        trigger.firings.as_ref().map_or(body.into(), |name| format!("BEGIN PERFORM nextval('{name}'); {body}; END"));
    format!("CREATE OR REPLACE FUNCTION g{}() RETURNS trigger LANGUAGE plpgsql AS {}", trigger.header.oid, quote(&body))
}

pub fn trigger(trigger: &Trigger, table: &Table) -> String {
    let watched = list(table.columns.iter().filter(|column| trigger.watched.contains(&column.oid)).map(Column::pg));
    let event = |event: &&str| {
        if *event == "UPDATE" && !watched.is_empty() { format!("UPDATE OF {watched}") } else { (*event).to_owned() }
    };
    let events = trigger.definition.events.iter().map(event).collect::<Vec<_>>().join(" OR ");
    let (time, level) =
        (if trigger.early { "BEFORE" } else { "AFTER" }, if trigger.definition.each_row { "ROW" } else { "STATEMENT" });
    let (oid, table) = (trigger.header.oid, table.pg());
    format!(
        "CREATE OR REPLACE TRIGGER g{oid} {time} {events} ON {table} FOR EACH {level} EXECUTE FUNCTION g{oid}(); {}",
        trigger_switch(trigger)
    )
}

/// The same trigger, for a table whose writers stay open. They may go on without it until they end.
pub fn trigger_beside_writers(trigger: &Trigger, table: &Table) -> String {
    let definition = &trigger.definition;
    let bits = [("INSERT", 4), ("DELETE", 8), ("UPDATE", 16)].into_iter();
    let events: i32 = bits.filter(|(event, _)| definition.events.contains(event)).map(|(_, bit)| bit).sum();
    let kind = events + i32::from(definition.each_row) + 2 * i32::from(trigger.early);
    let watched = list(trigger.watched.iter().map(|oid| format!("c{oid}")));
    format!("SELECT h_add_trigger('{}', 'g{}', {kind}, '{{{watched}}}')", table.pg(), trigger.header.oid)
}

pub fn trigger_switch(trigger: &Trigger) -> String {
    format!(
        "ALTER TABLE t{} {} TRIGGER g{}",
        trigger.table,
        if trigger.enabled { "ENABLE" } else { "DISABLE" },
        trigger.header.oid
    )
}

impl SequenceDef {
    /// The start, the increment and the bounds, with HANA's defaults.
    pub fn resolved(&self) -> (i64, i64, i64, i64) {
        let increment = self.increment.unwrap_or(1);
        let limit = (1 << 62) - 1;
        let min = self.min.unwrap_or(if increment > 0 { 1 } else { -limit });
        let max = self.max.unwrap_or(if increment > 0 { limit } else { -1 });
        (self.start.unwrap_or(if increment > 0 { min } else { max }), increment, min, max)
    }
}
