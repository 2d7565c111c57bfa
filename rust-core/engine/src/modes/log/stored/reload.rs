//! The requests of `hana-cdc reload`, which stay on the slot. Those to send a table again are numbered, and each
//! lane knows the last one that it has begun.

use std::collections::BTreeMap;

use crate::{
    db::{Session, sql, sql::quote},
    model::{Result, random},
    modes::log::{capture::Capture, life::store::new_revision},
};

/// Asks one slot's job to send a table again.
pub fn ask(session: &mut Session, capture: &Capture, slot: &str) -> Result<()> {
    session.transaction(|session| {
        session.execute(&capture.update(sql!("RELOADS = COALESCE(RELOADS, 0) + 1, {revision}", revision = new_revision())))?;
        session.execute(&sql!(
            "UPDATE {schema}.SLOT_CAPTURES SET RELOAD = (SELECT RELOADS FROM {schema}.CAPTURES WHERE ID = {id}) WHERE SLOT_ID = {slot} AND CAPTURE_ID = {id}",
            schema = quote(&capture.schema),
            id = capture.id,
            slot
        ))
    })
    .map(drop)
}

/// Makes every state that a slot's job has of a table void, so that its next restore takes a new snapshot.
pub fn ask_new_snapshot(session: &mut Session, schema: &str, capture: &str, slot: &str) -> Result<()> {
    session.execute(&sql!(
        "UPDATE {schema}.SLOT_CAPTURES SET NEW_SNAPSHOT = {request}, EPOCH = NULL, START_EPOCH = NULL, START_TOKEN = NULL, RELOAD = NULL \
         WHERE SLOT_ID = {slot} AND CAPTURE_ID = {capture}",
        schema = quote(schema),
        request = random::token().max(1),
        slot,
        capture
    ))
    .map(drop)
}

/// What was asked of a slot.
#[derive(Clone, Copy, Default)]
pub struct Requests {
    pub reload: i64,
    pub new_snapshot: i64,
}

/// By the capture's id.
pub fn requests(session: &mut Session, schema: &str, slot: &str) -> Result<BTreeMap<String, Requests>> {
    let rows: Vec<(String, i64, i64)> = session.rows(&sql!(
        "SELECT CAPTURE_ID, COALESCE(RELOAD, 0), COALESCE(NEW_SNAPSHOT, 0) FROM {schema}.SLOT_CAPTURES WHERE SLOT_ID = {slot}",
        schema = quote(schema),
        slot
    ))?;
    Ok(rows.into_iter().map(|(capture, reload, new_snapshot)| (capture, Requests { reload, new_snapshot })).collect())
}
