//! The requests of `hana-cdc reload` and `verify`, which stay on the slot. Those to send or audit a table are numbered,
//! and each lane knows the last one that it has taken up.

use std::collections::BTreeMap;

use crate::{
    db::{Session, Sql, sql, sql::quote},
    model::{Reloads, Result, random},
    modes::log::{capture::Capture, life::store::new_revision},
};

const MOST_RELOAD_CHARS: usize = 5000;

/// Asks one slot's job to send a table again, or only the rows that meet a condition.
pub fn ask(session: &mut Session, capture: &Capture, slot: &str, condition: Option<&str>) -> Result<()> {
    let asked = numbered(session, capture, slot, |session, number| {
        let mut reloads = requests(session, &capture.schema, slot)?.remove(&capture.id).unwrap_or_default().reloads;
        match condition {
            Some(condition) => reloads.conditions.push((number, condition.to_owned())),
            None => reloads = Reloads { whole: number, conditions: Vec::new() },
        }
        // A lane that has yet to begin so old a request sends all its rows.
        while serde_json::json!(reloads.conditions).to_string().encode_utf16().count() > MOST_RELOAD_CHARS {
            reloads.whole = reloads.conditions.remove(0).0;
        }
        let conditions = serde_json::json!(reloads.conditions).to_string();
        Ok(sql!("RELOAD = {whole}, RELOAD_ROWS = {conditions}", whole = reloads.whole, conditions))
    });
    asked.map(drop)
}

/// Asks one slot's job to audit a table at full speed, and gives the request's number.
pub fn ask_audit(session: &mut Session, capture: &Capture, slot: &str) -> Result<i64> {
    numbered(session, capture, slot, |_, number| Ok(sql!("AUDIT_REQUEST = {number}", number)))
}

/// Draws a request's number, which tells the running jobs to look, and makes these assignments to the slot's link.
fn numbered(
    session: &mut Session,
    capture: &Capture,
    slot: &str,
    assignments: impl FnOnce(&mut Session, i64) -> Result<Sql>,
) -> Result<i64> {
    let (schema, id) = (quote(&capture.schema), &capture.id);
    session.transaction(|session| {
        session.execute(
            &capture.update(sql!("RELOADS = COALESCE(RELOADS, 0) + 1, {revision}", revision = new_revision())),
        )?;
        let number = session.value(&sql!(
            "SELECT COALESCE(MAX(RELOADS), 0) FROM {schema}.CAPTURES WHERE ID = {id}",
            schema,
            id
        ))?;
        let assignments = assignments(session, number)?;
        let update = "UPDATE {schema}.SLOT_CAPTURES SET {assignments} WHERE SLOT_ID = {slot} AND CAPTURE_ID = {id}";
        session.execute(&sql!(update, schema, assignments, slot, id)).map(|_| number)
    })
}

/// Makes every state that a slot's job has of a table void, so that its next restore takes a new snapshot.
pub fn ask_new_snapshot(session: &mut Session, schema: &str, capture: &str, slot: &str) -> Result<()> {
    session.execute(&sql!(
        "UPDATE {schema}.SLOT_CAPTURES SET NEW_SNAPSHOT = {request}, EPOCH = NULL, START_EPOCH = NULL, START_TOKEN = NULL, RELOAD = NULL, RELOAD_ROWS = NULL \
         WHERE SLOT_ID = {slot} AND CAPTURE_ID = {capture}",
        schema = quote(schema),
        request = random::token().max(1),
        slot,
        capture
    ))
    .map(drop)
}

/// What was asked of a slot.
#[derive(Clone, Default)]
pub struct Requests {
    pub reloads: Reloads,
    pub audit: i64,
    pub new_snapshot: i64,
}

/// By the capture's id.
pub fn requests(session: &mut Session, schema: &str, slot: &str) -> Result<BTreeMap<String, Requests>> {
    let rows: Vec<(String, i64, Option<String>, i64, i64)> = session.rows(&sql!(
        "SELECT CAPTURE_ID, COALESCE(RELOAD, 0), RELOAD_ROWS, COALESCE(AUDIT_REQUEST, 0), COALESCE(NEW_SNAPSHOT, 0) \
         FROM {schema}.SLOT_CAPTURES WHERE SLOT_ID = {slot}",
        schema = quote(schema),
        slot
    ))?;
    let requests = |(capture, whole, conditions, audit, new_snapshot): (_, _, Option<String>, _, _)| {
        let conditions = conditions.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        (capture, Requests { reloads: Reloads { whole, conditions }, audit, new_snapshot })
    };
    Ok(rows.into_iter().map(requests).collect())
}
