//! What the capture schema holds of a state.

use crate::{
    model::Cause,
    modes::log::life::{
        row::{RoleRow, StateRow},
        state::{Phase, State},
    },
};

/// The model check tries this on every state that it reaches.
pub fn assert_is_stored_whole(state: &State) {
    assert_eq!(StateRow::of(state).to_state(&Vec::from_iter(RoleRow::all_of(state).into_values())), *state);
}

#[test]
fn a_cause_is_read_as_it_was_stored() {
    for (stored, cause) in [
        (r#""overflow""#, Cause::Overflow),
        (r#"{"row-count":{"difference":-3}}"#, Cause::RowCount { difference: -3 }),
        (r#"{"changed-column":{"name":"V","now":null}}"#, Cause::ChangedColumn { name: "V".to_owned(), now: None }),
        (r#"{"disabled-trigger":"T_INSERT"}"#, Cause::DisabledTrigger("T_INSERT".to_owned())),
        ("words of format 2", Cause::Recorded("words of format 2".to_owned())),
    ] {
        let row =
            StateRow { phase: Some("BROKEN".to_owned()), gap_cause: Some(stored.to_owned()), ..StateRow::default() };
        assert_eq!(row.to_state(&[]).phase, Phase::Broken(cause));
    }
}
