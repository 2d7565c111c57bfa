//! Cutting a table into lanes. Every row is in exactly one, whatever the data: bounds and lists only
//! place the cuts.

mod bounds;

use hana_wire::Value;

use crate::{
    Config, Result,
    catalog::{Column, Table},
    config::{MAX_LANES, Mode, Partition},
    lane::{Cut, Key},
    layout::{Layout, bindable},
    literal, refuse,
    session::Session,
    sql,
};

/// A table below this many rows a lane gains nothing from another.
const SMALL_LANE_ROWS: usize = 50_000;
const MAX_DISCRETE_VALUES: usize = 2000;

pub struct Plan {
    pub rows: Option<i64>,
    pub lanes: Vec<Vec<Cut>>,
    pub pinned: Option<Key>,
}

pub fn plan(session: &mut Session, layout: &Layout, config: &Config, parallelism: usize) -> Result<Plan> {
    let (table, options) = (&layout.table, &config.partition);
    // A scan hands its lanes out on request, so more of them even out the work.
    let usual = (parallelism.max(1) * if config.mode == Mode::Scan { 4 } else { 2 }).min(MAX_LANES);
    let by_column = options.column.as_ref().map(|column| by_column(table, column, options, usual)).transpose()?;
    if by_column.is_none() && table.key.is_empty() && options.lanes > Some(1) {
        refuse!("{} has no primary key to cut by, so 'scan.partition.num' needs 'scan.partition.column'.", table.name);
    }
    if table.key.is_empty() || layout.limit.is_some() {
        return Ok(Plan { rows: None, lanes: by_column.unwrap_or(vec![Vec::new()]), pinned: None });
    }
    let rows = session.row(&sql::read::count_wanted(layout))?.int(0);
    let pinned = pin(session, layout)?;
    let lanes = match by_column {
        Some(lanes) => lanes,
        // Only a single lane can agree with itself on a value that is yet to come.
        None if pinned.is_none() && !layout.omitted_at.is_empty() => vec![Vec::new()],
        None => {
            let by_size = (rows as usize).div_ceil(config.chunk_rows.min(SMALL_LANE_ROWS)).clamp(1, usual);
            by_key(session, layout, rows, options.lanes.unwrap_or(by_size))?
        }
    };
    Ok(Plan { rows: Some(rows), lanes, pinned })
}

/// Every `step`th key within the cuts.
pub fn boundaries(session: &mut Session, layout: &Layout, cuts: &[Cut], step: i64, most: u64) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    let all: Vec<_> = (0..layout.key_at.len()).collect();
    session.stream(&sql::read::boundaries(layout, cuts, step, most), layout.fetch, |mut batch| {
        batch.replaced.iter_mut().for_each(|at| *at = layout.key_at[*at]);
        layout.check_keys(&batch)?;
        keys.extend((0..batch.rows.num_rows()).map(|row| Layout::key(&batch.rows, &all, row)));
        Ok(crate::transport::Flow::Continue)
    })?;
    Ok(keys)
}

fn by_key(session: &mut Session, layout: &Layout, rows: i64, lanes: usize) -> Result<Vec<Vec<Cut>>> {
    let lanes = (lanes as i64).min(rows);
    if lanes <= 1 {
        return Ok(vec![Vec::new()]);
    }
    let keys = boundaries(session, layout, &[], rows / lanes, lanes as u64 - 1)?;
    Ok(between(keys).map(|(after, through)| vec![Cut::Key { after, through }]).collect())
}

/// The ranges that some points leave, with both outer ends open.
fn between<T: Clone>(points: Vec<T>) -> impl Iterator<Item = (Option<T>, Option<T>)> {
    let lower = [None].into_iter().chain(points.clone().into_iter().map(Some));
    lower.zip(points.into_iter().map(Some).chain([None]))
}

fn pin(session: &mut Session, layout: &Layout) -> Result<Option<Key>> {
    if layout.omitted_at.is_empty() {
        return Ok(None);
    }
    let rows = session.rows(&sql::read::omitted_values(layout))?;
    if let [one, other] = &rows[..] {
        let differing = one.0.iter().zip(&other.0).position(|(one, other)| one != other);
        return Err(layout.second_value(layout.omitted_at[differing.unwrap_or(0)]));
    }
    Ok(rows.into_iter().next().map(|row| row.0.into_iter().map(bindable).collect()))
}

fn by_column(table: &Table, wanted: &str, options: &Partition, usual: usize) -> Result<Vec<Vec<Cut>>> {
    let column = &table.columns[table.find_plain(wanted, "scan.partition.column")?];
    let name = || column.name.clone();
    let count = options.lanes.unwrap_or(usual);
    let first: Vec<_> = if let Some(list) = &options.values {
        let values = discrete_values(table, column, list)?;
        let together = values.len().div_ceil(options.lanes.unwrap_or(values.len()));
        let listed = values.chunks(together).map(|values| Cut::Among { column: name(), values: values.to_vec() });
        listed.chain([Cut::Except { column: name(), values: values.clone() }]).collect()
    } else if let Some((lower, upper)) = &options.bounds {
        between(bounds::points(table, column, [lower, upper], count)?)
            .map(|(from, below)| Cut::Range { column: name(), from, below })
            .collect()
    } else {
        hashed(column, count).collect()
    };
    let Some((additional, buckets)) = &options.additional else {
        return Ok(first.into_iter().map(|cut| vec![cut]).collect());
    };
    let additional = &table.columns[table.find_plain(additional, "scan.partition.additional-column")?];
    if first.len() * buckets > MAX_LANES {
        refuse!(
            "The 'scan.partition' options make {} lanes, and the limit is {MAX_LANES}. Lower 'scan.partition.num' or 'scan.partition.additional-num'.",
            first.len() * buckets
        );
    }
    Ok(first.iter().flat_map(|cut| hashed(additional, *buckets).map(|inner| vec![cut.clone(), inner])).collect())
}

fn hashed(column: &Column, buckets: usize) -> impl Iterator<Item = Cut> {
    (0..buckets as u32).map(move |bucket| Cut::Hash { column: column.name.clone(), bucket, buckets: buckets as u32 })
}

fn discrete_values(table: &Table, column: &Column, list: &str) -> Result<Vec<Value>> {
    const OPTION: &str = "Option 'scan.partition.discrete-values'";
    let mut quoted = false;
    let separates = |character| {
        quoted ^= character == '\'';
        !quoted && matches!(character, ',' | '\n')
    };
    let mut values = Vec::new();
    for (index, text) in list.split(separates).filter(|text| !text.trim().is_empty()).enumerate() {
        let Some(value) = literal::parse(&literal::unquote(text).replace("''", "'"), &column.hana_type) else {
            refuse!(
                "{OPTION}: entry {} is no value of column {} of {}, which is {}. Separate the values with commas.",
                index + 1,
                column.name,
                table.name,
                column.hana_type
            );
        };
        if index >= MAX_DISCRETE_VALUES {
            refuse!("{OPTION} takes {MAX_DISCRETE_VALUES} values at most. Leave it out to cut by hash.");
        } else if !values.contains(&value) {
            values.push(value);
        }
    }
    if values.is_empty() {
        refuse!("{OPTION} lists no value. List some, or leave it out to cut by hash.");
    }
    Ok(values)
}
