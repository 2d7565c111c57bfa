//! The one policy on what is tried again, and how often.
//!
//! | Failure | Tried again |
//! |---|---|
//! | Somebody else is in the way | For as long as it takes, with a line in the log twice a minute |
//! | The connection or the server is unwell | `connect.max-retries` times, after growing pauses |
//! | A table, column or sequence is missing | Three times. Others may drop one between our look and its use, and the next try looks again |
//! | Anything else | Never |

use std::time::{Duration, Instant};

use crate::{
    config::Connect,
    model::{Class, Error, Result, random},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const RETRIES: u32 = 12;
/// Before the first login, a wrong address is likelier than an outage.
const RETRIES_AT_FIRST: u32 = 3;
const RETRIES_PAST_DROPS: u32 = 3;
const PAUSE_PAST_DROP: Duration = Duration::from_millis(20);
const LONGEST_CONFLICT_PAUSE: Duration = Duration::from_secs(2);
pub const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// The failures of one piece of work so far.
pub struct Retries {
    conflicts: u32,
    outages: u32,
    drops: u32,
    warned: Instant,
}

impl Retries {
    pub fn new() -> Self {
        Self { conflicts: 0, outages: 0, drops: 0, warned: Instant::now() }
    }

    /// The pause before the next try, or else the error that the work ends in.
    pub fn after(&mut self, error: Error, connect: &Connect, has_connected: bool) -> Result<Duration> {
        let retries = connect.max_retries.unwrap_or(if has_connected { RETRIES } else { RETRIES_AT_FIRST });
        match error.class {
            // A wrong name and a tenant that is down look alike. Only a job's host can wait for the second.
            _ if error.is_unknown_tenant() && !has_connected => Err(Error { class: Class::Restart, ..error }),
            Class::Retry => {
                self.conflicts += 1;
                if self.warned.elapsed() > WARNING_INTERVAL {
                    self.warned = Instant::now();
                    tracing::warn!("Still waiting: {error}");
                }
                // The winner of a conflict has just committed, so the moment after it is our best chance.
                Ok(pause(Duration::from_millis(2), self.conflicts / 8, LONGEST_CONFLICT_PAUSE))
            }
            Class::BackOff if self.outages < retries => {
                self.outages += 1;
                tracing::warn!("Reconnecting, attempt {} of {retries}, after: {error}", self.outages);
                Ok(pause(FIRST_PAUSE, self.outages, connect.max_pause))
            }
            Class::BackOff => Err(Error { class: Class::Restart, ..error }),
            _ if error.is_missing_object() && !error.was_retried && self.drops < RETRIES_PAST_DROPS => {
                self.drops += 1;
                Ok(PAUSE_PAST_DROP * self.drops)
            }
            _ => Err(Error { was_retried: true, ..error }),
        }
    }
}

/// The pause in a wait that has lasted so long. Where each try `holds_up_writers` for a moment, tries soon become rare.
pub fn pause_in_wait(lasted: Duration, holds_up_writers: bool) -> Duration {
    match holds_up_writers {
        true => pause(lasted.max(Duration::from_millis(100)), 1, Duration::from_secs(10)),
        false => (lasted / 4).clamp(Duration::from_millis(20), Duration::from_secs(1)),
    }
}

/// Doubles with each attempt, and is spread so that many readers do not return at once.
fn pause(first: Duration, attempt: u32, longest: Duration) -> Duration {
    let full = first.saturating_mul(1 << attempt.saturating_sub(1).min(20)).min(longest);
    full.mul_f64(0.5 + (random::token() % 1000) as f64 / 2000.0)
}
