//! What to expect of capture on the tables that the user names. It reads statistics, and none of their rows.

use serde::Serialize;

use super::Cost;
use crate::{
    api::admin::{Admin, tables},
    config::MirrorChoice,
    db::{Session, catalog},
    model::{Mode, Result, Store, Table},
    modes::log::{
        objects::columns::{is_loggable, mirror_obstacle},
        write::{ceiling, mirror::budget},
    },
};

/// Above this, copying whole rows costs a write several times what logging its key does.
const MOST_COLUMNS_FOR_ROWS: usize = 100;

/// For a job that reads all columns.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outlook {
    pub table: String,
    /// By HANA's statistics, which a view has none of.
    pub rows: Option<i64>,
    pub columns: usize,
    pub recommended_mode: &'static str,
    pub reason: &'static str,
    /// About how large its mirror would be, or else why it gets none.
    pub mirror_bytes: Option<i64>,
    pub no_mirror_because: Option<String>,
    pub ceiling_rows: i64,
    pub write: Option<WriteCost>,
}

/// Microseconds for each updated row of a scratch table with so many columns.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WriteCost {
    pub measured_columns: usize,
    pub without_micros: f64,
    pub with_micros: f64,
}

/// Without a capture `schema`, there are no mirrors yet.
pub fn read(admin: &Admin, session: &mut Session, schema: Option<&str>) -> Result<Vec<Outlook>> {
    let (options, tables) = (&admin.config.capture, tables::selected(admin, session)?);
    let names = Vec::from_iter(tables.iter().map(|table| table.name.clone()));
    let (sizes, mut total) =
        (catalog::sizes(session, &names)?, schema.map_or(Ok(0), |schema| budget::total(session, schema))?);
    let outlook = |table: &Table| {
        let ((mode, reason), size) = (recommend(table), sizes.get(&table.name).copied());
        let logged = match mode {
            Mode::Keys => Vec::from_iter(table.key_columns()),
            _ => {
                Vec::from_iter(table.columns.iter().filter(|column| column.hana_type.is_plain() && is_loggable(column)))
            }
        };
        let bytes = budget::estimate(table, size.unwrap_or_default(), logged.len());
        let no_mirror_because = mirror_obstacle(logged).or_else(|| match options.mirror.choice {
            _ if mode == Mode::Compare => None,
            MirrorChoice::Always => None,
            MirrorChoice::Never => Some("'capture.mirror' is never".to_owned()),
            MirrorChoice::Auto => budget::excess(&options.mirror, Some(options.mirror.max_bytes), total, 0, bytes),
        });
        total += if no_mirror_because.is_none() { bytes } else { 0 };
        Outlook {
            table: table.name.to_string(),
            rows: size.map(|size| size.rows),
            columns: table.columns.len(),
            recommended_mode: mode.name(),
            reason,
            mirror_bytes: no_mirror_because.is_none().then_some(bytes),
            no_mirror_because,
            ceiling_rows: ceiling::most_rows(options.log_limit, size.unwrap_or_default()),
            write: None,
        }
    };
    Ok(tables.iter().map(outlook).collect())
}

fn recommend(table: &Table) -> (Mode, &'static str) {
    if table.store == Store::Other {
        (Mode::Compare, "it takes no trigger, and needs 'capture.key'")
    } else if table.key.is_empty() {
        (Mode::Compare, "it has no key, and needs 'capture.key'")
    } else if table.columns.iter().any(|column| !column.hana_type.is_plain() || !is_loggable(column)) {
        (Mode::Keys, "it has a LOB or another column that a log should not copy")
    } else if table.columns.len() > MOST_COLUMNS_FOR_ROWS {
        (Mode::Keys, "it is wide; rows suits a job that selects few columns or needs old values")
    } else {
        (Mode::Rows, "it gives every change with its old values")
    }
}

impl Outlook {
    /// Takes the narrowest measured table that is at least as wide.
    pub fn add_write_cost(&mut self, costs: &[Cost]) {
        let of = |capture: &str| costs.iter().find(|cost| cost.columns >= self.columns && cost.capture == capture);
        self.write = of("none").zip(of(self.recommended_mode)).map(|(without, with)| WriteCost {
            measured_columns: with.columns,
            without_micros: without.update_micros,
            with_micros: with.update_micros,
        });
    }
}
