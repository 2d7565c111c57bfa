//! The sources of one job start a few at a time, so that they need no connection each.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use parking_lot::Mutex;

use crate::{model::Result, modes::Source};

const AT_ONCE: usize = 2;
const PAUSE: Duration = Duration::from_millis(10);

static STARTING: Mutex<Vec<Arc<Source>>> = Mutex::new(Vec::new());

/// The turn ends when this is dropped.
pub struct StartTurn(Arc<Source>);

/// A source that knows no job waits for nobody, and nobody waits for a source that waits for its table.
pub fn wait(source: &Arc<Source>) -> Result<StartTurn> {
    let job = &source.spec.job_id;
    let is_ahead = |other: &&Arc<Source>| other.spec.job_id == *job && !other.is_waiting.load(Ordering::Relaxed);
    source.is_waiting.store(false, Ordering::Relaxed);
    loop {
        let mut starting = STARTING.lock();
        if job.is_empty() || starting.iter().filter(is_ahead).count() < AT_ONCE {
            starting.push(source.clone());
            return Ok(StartTurn(source.clone()));
        }
        drop(starting);
        source.connector.stop().sleep(PAUSE)?;
    }
}

impl Drop for StartTurn {
    fn drop(&mut self) {
        STARTING.lock().retain(|source| !Arc::ptr_eq(source, &self.0));
    }
}
