//! The statements of `capture.mode=timestamp`.

use hana_wire::Value;

use super::{
    Sql, all,
    predicate::{TABLE, above},
    read::{fetched, finish},
    sql,
};
use crate::{
    catalog::{Column, Table},
    lane::Lane,
    layout::Layout,
};

/// UTC now, and then the id and start of an open write transaction: a row for each, or one with NULLs.
pub fn clock_and_writers() -> Sql {
    sql!(
        "SELECT CURRENT_UTCTIMESTAMP, W.UPDATE_TRANSACTION_ID, W.START_TIME FROM DUMMY LEFT JOIN SYS.M_TRANSACTIONS W \
         ON W.UPDATE_TRANSACTION_ID > 0 AND W.TRANSACTION_STATUS <> 'INACTIVE' AND W.TRANSACTION_TYPE NOT LIKE 'VERSION GARBAGE COLLECTION%'"
    )
}

pub fn clock() -> Sql {
    sql!("SELECT CURRENT_UTCTIMESTAMP FROM DUMMY")
}

/// The server's local time at each UTC tick.
pub fn local_times(utc: &[i64]) -> Sql {
    let local = |ticks: &i64| sql!("UTCTOLOCAL(CAST({time} AS TIMESTAMP))", time = Value::Timestamp(*ticks));
    sql!("SELECT {times} FROM DUMMY", times = super::list(utc.iter().map(local)))
}

/// How many of a number column's stamps are set, and how many have the 14 digits of a packed time.
pub fn packing(table: &Table, column: &Column) -> Sql {
    sql!(
        "SELECT COUNT(*), SUM(CASE WHEN {stamp} >= 10000000000000 AND {stamp} < 100000000000000 THEN 1 ELSE 0 END) \
         FROM {table} T WHERE {stamp} > 0",
        stamp = TABLE.column(&column.name),
        table = table.name
    )
}

/// The lane's rows stamped in `[from, below)`, by stamp and key, past `after`.
pub fn window(
    layout: &Layout,
    lane: &Lane,
    stamp_at: usize,
    (from, below): (Value, Value),
    after: Option<&[Value]>,
    limit: u64,
) -> Sql {
    let stamp = TABLE.column(&layout.column(stamp_at).name);
    let order: Vec<_> = [stamp.clone()].into_iter().chain(TABLE.key(&layout.table)).collect();
    let select = sql!(
        "SELECT {columns} FROM {table} T WHERE {stamp} >= {from} AND {stamp} < {below} AND {rows}",
        columns = fetched(TABLE, layout),
        table = layout.table.name,
        stamp,
        from,
        below,
        rows = all([TABLE.rows(layout, &lane.cuts)].into_iter().chain(after.map(|after| above(&order, after))))
    );
    finish(select, &order, Some(limit), layout)
}
