use std::{
    collections::BTreeMap,
    time::{SystemTime, UNIX_EPOCH},
};

use serde::Serialize;

/// A reading of a reader's or coordinator's metrics. Unknown times and lags are -1.
#[derive(Debug, Default, Serialize)]
pub struct Metrics {
    pub counters: BTreeMap<&'static str, i64>,
    pub gauges: BTreeMap<&'static str, i64>,
}

pub fn now_millis() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
