use std::collections::BTreeMap;

use serde::Serialize;

/// A reading of a reader's or coordinator's metrics. Unknown times and lags are -1.
#[derive(Debug, Default, Serialize)]
pub struct Metrics {
    pub counters: BTreeMap<&'static str, i64>,
    pub gauges: BTreeMap<&'static str, i64>,
    /// The gauges of each table, by its name.
    pub tables: BTreeMap<String, BTreeMap<&'static str, i64>>,
}
