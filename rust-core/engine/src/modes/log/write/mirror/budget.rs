//! Which tables should have a mirror. It costs HANA memory, so by default only small ones do, within a budget.

use crate::{
    config::{MirrorChoice, MirrorOptions},
    db::{Session, catalog::Size, sql, sql::quote},
    model::{Result, Table},
};

/// A row counts at least as its key's index and a value id for each column.
const LEAST_ROW_BYTES: i64 = 24;
const LEAST_VALUE_BYTES: i64 = 4;

/// The size above which these options drop a mirror. `None` if they keep one of any size.
pub fn limit(options: &MirrorOptions) -> Option<i64> {
    match options.choice {
        MirrorChoice::Always => None,
        MirrorChoice::Auto => Some(options.max_bytes),
        MirrorChoice::Never => Some(0),
    }
}

/// About how many bytes a mirror of so many of the table's columns will take.
pub fn estimate(table: &Table, size: Size, columns: usize) -> i64 {
    measured(Size { bytes: size.bytes / table.columns.len().max(1) as i64 * columns as i64, ..size }, columns)
}

/// How many bytes a mirror of this size counts as.
pub fn measured(size: Size, columns: usize) -> i64 {
    size.bytes.max(size.rows.saturating_mul(LEAST_ROW_BYTES + LEAST_VALUE_BYTES * columns as i64))
}

/// The bytes of all mirrors in the schema that have a limit.
pub fn total(session: &mut Session, schema: &str) -> Result<i64> {
    let statement =
        "SELECT COALESCE(SUM(MIRROR_BYTES), 0) FROM {schema}.CAPTURES WHERE MIRROR_ID IS NOT NULL AND MIRROR_LIMIT > 0";
    session.value(&sql!(statement, schema = quote(schema)))
}

/// Why a mirror may not grow from `before` to `bytes`, while all together take `total`.
pub fn excess(options: &MirrorOptions, limit: Option<i64>, total: i64, before: i64, bytes: i64) -> Option<String> {
    if bytes > limit? {
        Some("the table is larger than 'capture.mirror.max-size'".to_owned())
    } else {
        (bytes > before && total - before + bytes > options.total_bytes)
            .then(|| "the capture schema's mirrors have reached 'capture.mirror.total-size'".to_owned())
    }
}
