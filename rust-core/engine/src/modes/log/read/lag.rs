//! Counting the changes that a log holds after an epoch.

use super::view::{self, later_than};
use crate::{
    db::Session,
    model::{Epoch, Result},
    modes::log::capture::{Generation, log_sql},
};

/// The changes that are unsealed or later than the epoch, and the age of the oldest in seconds. An update counts once.
pub fn after(session: &mut Session, generations: &[Generation], epoch: Epoch) -> Result<(i64, i64)> {
    session.one(&log_sql!(
        "SELECT COUNT(*), COALESCE(SECONDS_BETWEEN(MIN(L.CDC$TIME), CURRENT_UTCTIMESTAMP), 0) FROM {log} L WHERE {later} \
         AND L.CDC$OP NOT IN ({MARKER}, {BEFORE})",
        log = view::after(generations, epoch, []),
        later = later_than(epoch)
    ))
}
