//! The columns that the statements about a mirror name.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{
    db::{Session, Sql, catalog, sql},
    model::{Column, Error, Result, Table, code},
    modes::log::{capture::COLUMN_PREFIX, objects::statements::names, stored::records::Record},
};

pub struct Layout {
    /// The mirror as a table, with the logged columns alone.
    pub table: Table,
    /// Those of them that hold their values in all rows.
    pub filled: Vec<Column>,
}

const MOST_CACHED_LAYOUTS: usize = 20_000;

/// By the generation's id, the mirror's id and its unfilled columns, which together fix a layout for good.
type Layouts = BTreeMap<(String, Option<i64>, BTreeSet<usize>), Arc<Layout>>;
static LAYOUTS: Mutex<Layouts> = Mutex::new(BTreeMap::new());

impl Layout {
    pub fn of(session: &mut Session, record: &Record) -> Result<Arc<Self>> {
        let unfilled = record.state.mirrored().map(|mirrored| mirrored.unfilled.clone()).unwrap_or_default();
        let id = (record.current().id, record.state.mirror().map(|mirror| mirror.id), unfilled);
        if let Some(known) = LAYOUTS.lock().get(&id) {
            return Ok(known.clone());
        }
        let (log, name) = (record.log(), record.capture.mirror());
        let mut tables = catalog::describe(session, &[log.clone(), name.clone()])?;
        let whole = tables.remove(&name).filter(|whole| !whole.key.is_empty());
        let (Some(log), Some(whole)) = (tables.remove(&log), whole) else {
            return Err(Error::server(code::NO_SUCH_TABLE, &format!("invalid table name: {name}")));
        };
        let columns = Vec::from_iter(log.columns.into_iter().filter(|column| !column.name.starts_with(COLUMN_PREFIX)));
        let key =
            whole.key_columns().filter_map(|key| columns.iter().position(|column| column.name == key.name)).collect();
        let filled = columns.iter().enumerate().filter(|(place, _)| !id.2.contains(place));
        let layout = Arc::new(Self {
            filled: filled.map(|(_, column)| column.clone()).collect(),
            table: Table { columns, key, ..whole },
        });
        let mut layouts = LAYOUTS.lock();
        if layouts.len() >= MOST_CACHED_LAYOUTS {
            layouts.clear();
        }
        layouts.insert(id, layout.clone());
        Ok(layout)
    }

    pub fn columns(&self) -> Sql {
        names(&self.table.columns)
    }

    pub fn key(&self) -> Sql {
        names(self.table.key_columns())
    }

    /// The rows whose key the query gives.
    pub fn key_in(&self, keys: Sql) -> Sql {
        sql!("({key}) IN ({keys})", key = self.key(), keys)
    }
}
