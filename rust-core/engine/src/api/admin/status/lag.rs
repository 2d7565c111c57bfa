//! Counting the changes that a log holds after an epoch.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    db::Session,
    model::{Epoch, Result},
    modes::log::{Sealed, life::observed::Observed, read::lag},
};

/// Changes that wait, and the age of the oldest.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Lag {
    pub changes: u64,
    pub seconds: u64,
}

impl Lag {
    pub(super) fn and(self, other: Self) -> Self {
        Self { changes: self.changes + other.changes, seconds: self.seconds.max(other.seconds) }
    }
}

/// Counts each stretch of a log once, however many jobs stand there.
#[derive(Default)]
pub struct Lags(BTreeMap<(String, Epoch), Lag>);

impl Lags {
    /// The changes that were unsealed when the capture was observed, or are later than the epoch.
    pub fn after(&mut self, session: &mut Session, seen: &Observed, epoch: Epoch) -> Result<Lag> {
        let Sealed { generations, last_change, .. } = seen.sealed();
        let key = (seen.capture().id.clone(), epoch.min(last_change));
        if let Some(lag) = self.0.get(&key) {
            return Ok(*lag);
        } else if generations.is_empty() || generations.iter().any(|generation| seen.of(generation).columns.is_none()) {
            return Ok(Lag::default());
        }
        let (changes, seconds) = lag::after(session, &generations, key.1)?;
        Ok(*self.0.entry(key).or_insert(Lag { changes: changes as u64, seconds: seconds.max(0) as u64 }))
    }
}
