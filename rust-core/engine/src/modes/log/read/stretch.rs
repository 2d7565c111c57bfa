//! Reading a long backlog of sealed epochs in stretches, which are planned once.
//!
//! HANA sorts all that a statement could return before it sends the first row. Without stretches, each
//! read would sort the whole rest of the backlog. A stretch may end at any epoch, so a plan is only a hint.

use std::collections::VecDeque;

use super::view;
use crate::{
    db::{Session, Sql, sql},
    model::{Epoch, Result},
    modes::log::tracking::Sealed,
};

/// About the log rows of a stretch or of a purge's step. An epoch is never divided.
pub const ROWS: i64 = 100_000;

/// What a lane knows of the log ahead of it.
#[derive(Clone, Default)]
pub struct Stretches {
    ends: VecDeque<Epoch>,
    /// How many rows had been sealed at the last of those ends.
    sealed_rows: i64,
}

impl Stretches {
    /// The epoch up to which a lane at this position reads next.
    pub(super) fn next_end(&mut self, session: &mut Session, sealed: &Sealed, position: Epoch) -> Result<Epoch> {
        let Self { ends, sealed_rows } = self;
        ends.retain(|end| *end > position);
        if ends.is_empty() {
            if sealed.rows - *sealed_rows > ROWS && sealed.last_change > position {
                let log = view::after(&sealed.generations, position, []);
                match ends_within(session, log, position, sealed.seal.epoch) {
                    // The read itself finds out why.
                    Err(error) if error.is_missing_table() => {}
                    planned => *ends = planned?.into(),
                }
            }
            *sealed_rows = sealed.rows;
        }
        Ok(ends.front().map_or(sealed.seal.epoch, |end| sealed.seal.epoch.min(*end)))
    }
}

/// Divides some epochs of a log, and gives the last of each part.
pub fn ends_within(session: &mut Session, log: Sql, after: Epoch, through: Epoch) -> Result<Vec<Epoch>> {
    let mut ends = session.column(&sql!(
        "SELECT MAX(EPOCH) FROM (SELECT EPOCH, FLOOR((SUM(N) OVER (ORDER BY EPOCH) - N) / {rows}) AS STEP FROM (\
         SELECT CDC$EPOCH AS EPOCH, COUNT(*) AS N FROM {log} L WHERE CDC$EPOCH > {after} AND CDC$EPOCH <= {through} GROUP BY CDC$EPOCH) X) Y \
         GROUP BY STEP ORDER BY STEP",
        rows = sql::number(ROWS),
        log,
        after,
        through
    ))?;
    ends.pop();
    ends.push(through);
    Ok(ends)
}
