//! The coordinator's loop while it follows logs: one statement a poll while nothing happens.

use std::time::Instant;

use super::{Shared, keeper, start::Watched};
use crate::{
    Result,
    capture::{Standing, seal},
    lane::Mark,
    session::Session,
    state::{Hint, Touched},
};

pub fn follow(shared: &Shared, session: &mut Session, watched: &[Watched]) -> Result<()> {
    let captures: Vec<_> = watched.iter().filter_map(|table| table.state.capture.clone()).collect();
    loop {
        let started = Instant::now();
        let round = session.retry(|session| {
            let (head, pending) = seal::poll(session, &captures)?;
            // A rival's epochs are passed on first, since our own seal may have to wait for its turn.
            if head != shared.board.lock().state.mark {
                announce(shared, session, watched)?;
            }
            let drained = pending.is_empty() || seal::step(session, &pending, shared.config.capture.seal_rows)?;
            if !pending.is_empty() {
                announce(shared, session, watched)?;
            }
            shared.board.lock().polled_at = Some(Instant::now());
            Ok(drained)
        });
        if round.map_err(|error| keeper::diagnose(shared, session, watched, error))? {
            // Half the interval is always left free, so that a slow seal does not run back to back.
            let interval = shared.config.poll_interval;
            shared.connector.stop().sleep(interval.saturating_sub(started.elapsed()).max(interval / 2))?;
        }
    }
}

fn announce(shared: &Shared, session: &mut Session, watched: &[Watched]) -> Result<()> {
    let known = shared.board.lock().state.mark;
    let hint = hint(session, watched, known)?;
    shared.update(|board| board.announce(hint));
    Ok(())
}

/// The head and each table's last epoch, provided that the history up to `known` still stands.
pub fn hint(session: &mut Session, watched: &[Watched], known: Option<Mark>) -> Result<Hint> {
    let watched: Vec<_> = watched.iter().collect();
    let standing = verify(session, &watched, known)?;
    let touched = |table: &&Watched| {
        let record = standing.record(table.state.capture.as_ref()?)?;
        Some(Touched { table: table.state.id, epoch: record.last_epoch, sealed_rows: record.sealed_rows })
    };
    let mut tables: Vec<_> = watched.iter().filter_map(touched).collect();
    tables.sort_by_key(|touched| touched.table);
    Ok(Hint::Sealed { mark: standing.head, tables })
}

/// The tables' records, or the first gap in them. Each lane checks the horizon for itself as well.
pub fn verify(session: &mut Session, watched: &[&Watched], known: Option<Mark>) -> Result<Standing> {
    let captured = || watched.iter().filter_map(|table| Some((table, table.state.capture.as_ref()?)));
    let standing = Standing::of(session, &captured().map(|(_, capture)| capture).collect::<Vec<_>>(), [known, None])?;
    for (table, capture) in captured() {
        standing.verify(
            &table.state.table.name,
            capture,
            table.state.since(),
            known.map_or(i64::MAX, |mark| mark.epoch),
        )?;
    }
    Ok(standing)
}
