//! Deciding which columns a new capture logs.

use std::collections::BTreeMap;

use super::{COLUMN_PREFIX, Capture, install::ALREADY_GONE, schema::Schema};
use crate::{
    Class, Result,
    catalog::{Column, Name, Table},
    config::Mode,
    error::code,
    refuse,
    session::Session,
    sql,
};

/// A table, and what its log must hold.
pub struct Want<'a> {
    pub table: &'a Table,
    /// `None` is every column that a trigger can copy.
    pub columns: Option<Vec<&'a Column>>,
}

/// What is to be installed.
#[derive(Clone, Debug)]
pub struct Blueprint {
    pub capture: Capture,
    pub table: Table,
    pub columns: Vec<Column>,
    /// Whether the sequence may be cached.
    pub cached: bool,
}

/// Whether a log may hold the column, if a trigger can copy it.
pub fn is_loggable(column: &Column) -> bool {
    column.hana_type.log_type().is_some() && !column.masked && !column.name.starts_with(COLUMN_PREFIX)
}

pub(super) fn is_always_copied(column: &Column) -> bool {
    column.hana_type.is_plain() && is_loggable(column)
}

pub struct Planner<'a> {
    schema: &'a Schema,
    cached: bool,
    /// Whether a trigger can copy each type that was tried.
    copies: BTreeMap<String, bool>,
    /// Whether it may try types in scratch tables; if not, it takes none of them.
    pub may_try: bool,
}

impl<'a> Planner<'a> {
    pub fn new(session: &mut Session, schema: &'a Schema) -> Result<Self> {
        let cached = session.row(&sql::catalog::index_servers())?.int(0) == 1;
        Ok(Self { schema, cached, copies: BTreeMap::new(), may_try: true })
    }

    pub fn blueprint(&mut self, session: &mut Session, mode: Mode, want: &Want<'_>) -> Result<Blueprint> {
        let table = want.table;
        if table.key.is_empty() {
            refuse!(
                "{} has no primary key, which capture needs. Add one with ALTER TABLE ... ADD PRIMARY KEY.",
                table.name
            );
        }
        let mut columns = Vec::new();
        for (index, column) in table.columns.iter().enumerate() {
            let is_key = table.key.contains(&index);
            let needed =
                is_key || mode == Mode::Rows && want.columns.as_ref().is_some_and(|wanted| wanted.contains(&column));
            // Copying a LOB costs every write dearly, so it is done only on request.
            let offered = mode == Mode::Rows && (want.columns.is_none() || is_always_copied(column));
            if !needed && !offered {
                continue;
            }
            match self.obstacle(session, column)? {
                None => columns.push(column.clone()),
                Some(obstacle) if is_key => refuse!(
                    "Key column {} of {} {obstacle}. Use 'capture.mode' = 'timestamp'.",
                    column.name,
                    table.name
                ),
                Some(obstacle) if needed => {
                    refuse!(
                        "Column {} of {} {obstacle}. Leave the column out, or use 'capture.mode' = 'keys'.",
                        column.name,
                        table.name
                    )
                }
                Some(obstacle) => {
                    tracing::warn!("Column {} of {} is not logged: it {obstacle}", column.name, table.name)
                }
            }
        }
        Ok(Blueprint {
            capture: Capture::draw(&self.schema.name, &table.name, mode),
            table: table.clone(),
            columns,
            cached: self.cached,
        })
    }

    fn obstacle(&mut self, session: &mut Session, column: &Column) -> Result<Option<String>> {
        let hana = &column.hana_type;
        Ok(if column.masked {
            Some("is masked, and the log would show it unmasked".to_owned())
        } else if column.name.starts_with(COLUMN_PREFIX) {
            Some(format!("starts with {COLUMN_PREFIX}, as the log's own columns do"))
        } else if hana.is_plain() || hana.log_type().is_some() && self.may_try && self.copies(session, column)? {
            None
        } else {
            Some(format!("is {hana}, which a trigger cannot copy here"))
        })
    }

    /// Nothing documents which of these types a trigger can copy, so a scratch table finds out.
    fn copies(&mut self, session: &mut Session, column: &Column) -> Result<bool> {
        if let Some(known) = self.copies.get(&column.hana_type.name) {
            return Ok(*known);
        }
        let scratch = ["TRIAL", "TRIAL_LOG"].map(|name| Name::new(&self.schema.name, name));
        let clear = |session: &mut Session| {
            scratch.iter().try_for_each(|table| session.execute_unless(ALREADY_GONE, &sql::install::drop_table(table)))
        };
        clear(session)?;
        let (statements, count) = sql::install::trial(&scratch[0], &scratch[1], column);
        let outcome = statements
            .iter()
            .try_for_each(|statement| session.execute(statement).map(drop))
            .and_then(|()| session.row(&count));
        clear(session)?;
        let copies = match outcome {
            Ok(row) => row.int(0) == sql::install::TRIAL_COPIES,
            Err(error) if error.class == Class::Stop && error.code != Some(code::NO_PRIVILEGE) => false,
            Err(error) => return Err(self.schema.explain(error)),
        };
        self.copies.insert(column.hana_type.name.clone(), copies);
        Ok(copies)
    }
}
