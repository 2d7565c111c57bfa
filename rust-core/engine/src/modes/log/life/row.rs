//! A state as the capture schema holds it: some columns of `CAPTURES`, and a role for each row of `GENERATIONS`.

use std::collections::{BTreeMap, BTreeSet};

use super::state::{Feed, Live, Mends, Mirror, Mirrored, Phase, Role, State, Successor, Triggers};
use crate::{
    db::{Sql, select_row, sql},
    model::{Cause, Epoch},
};

const TRIGGER_WORDS: [(Triggers, &str); 3] =
    [(Triggers::Off, "OFF"), (Triggers::Dropped, "DROPPED"), (Triggers::Suspended, "SUSPENDED")];

select_row! {
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct StateRow {
        phase: Option<String> = "C.STATE",
        table_oid: Option<i64> = "C.TABLE_OID",
        current: Option<String> = "C.GENERATION_ID",
        gap_epoch: Option<Epoch> = "C.GAP_EPOCH",
        gap_cause: Option<String> = "C.GAP_CAUSE",
        triggers: Option<String> = "C.LOGGING",
        mirror_id: Option<i64> = "C.MIRROR_ID",
        mirror_complete: Option<i64> = "C.MIRROR_COMPLETE",
        mirror_limit: Option<i64> = "C.MIRROR_LIMIT",
        mirror_note: Option<String> = "C.MIRROR_NOTE",
        /// A 1 for each logged column that is unfilled, and a 0 for each other one before it.
        unfilled: Option<String> = "C.UNFILLED_COLUMNS",
        column_digest: Option<String> = "C.COLUMN_DIGEST",
        mends_asked: Option<i64> = "C.MENDS_ASKED",
        mends_done: Option<i64> = "C.MENDS_DONE",
        mend_planned: Option<i64> = "C.MEND_PLANNED",
        mend_epoch: Option<Epoch> = "C.MEND_EPOCH",
        mend_cause: Option<String> = "C.MEND_CAUSE",
        lapse: Option<String> = "C.LAPSE",
    }
}

select_row! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct RoleRow {
        id: Option<String> = "G.ID",
        role: Option<String> = "G.STATE",
        through: Option<Epoch> = "G.THROUGH_EPOCH",
        trigger_digest: Option<String> = "G.TRIGGER_DIGEST",
    }
}

fn cause_text(cause: &Cause) -> String {
    serde_json::to_string(cause).expect("a cause has only text and numbers")
}

fn cause_of(text: &Option<String>) -> Option<Cause> {
    text.as_ref().map(|text| serde_json::from_str(text).unwrap_or_else(|_| Cause::Recorded(text.clone())))
}

/// One of our own words, which tells statements apart where a bound value would not.
pub fn word(word: &Option<String>) -> Sql {
    Sql::verbatim(&sql!("{word}", word).printable())
}

impl StateRow {
    pub fn of(state: &State) -> Self {
        let (live, mirror, mirrored, mends) = (state.live(), state.mirror(), state.mirrored(), &state.mends);
        let (phase, gap_cause) = match &state.phase {
            Phase::Installing => ("INSTALLING", None),
            Phase::Live(live) => ("ACTIVE", live.gap.as_ref().map(|(_, cause)| cause)),
            Phase::Broken(cause) => ("BROKEN", Some(cause)),
            Phase::Removing => ("REMOVING", None),
        };
        let flags = |places: &BTreeSet<usize>| {
            Some((0..=*places.last()?).map(|place| if places.contains(&place) { '1' } else { '0' }).collect())
        };
        let asked = Some(mends.asked).filter(|asked| *asked > 0);
        Self {
            phase: Some(phase.to_owned()),
            table_oid: Some(state.table_oid),
            current: live.map(|live| live.current.clone()),
            gap_epoch: live.and_then(|live| Some(live.gap.as_ref()?.0)),
            gap_cause: gap_cause.map(cause_text),
            triggers: TRIGGER_WORDS.iter().find(|pair| pair.0 == state.triggers()).map(|pair| pair.1.to_owned()),
            mirror_id: mirror.map(|mirror| mirror.id),
            mirror_complete: mirror.map(|_| i64::from(mirrored.is_some())),
            mirror_limit: mirror.and_then(|mirror| mirror.limit),
            mirror_note: state.no_mirror_because.clone(),
            unfilled: mirrored.and_then(|mirrored| flags(&mirrored.unfilled)),
            column_digest: mirrored.and_then(|mirrored| mirrored.column_digest.clone()),
            mends_asked: asked,
            mends_done: asked.map(|asked| asked - i64::from(state.owes_compare())),
            mend_planned: mends.is_planned.then_some(1),
            mend_epoch: Some(mends.epoch).filter(|epoch| *epoch > Epoch(0)),
            mend_cause: mends.cause.as_ref().map(cause_text),
            lapse: state.lapse().map(|lapse| serde_json::json!(lapse).to_string()),
        }
    }

    /// The assignments that turn `before` into this row.
    pub fn changes_from(&self, before: &Self) -> Vec<Sql> {
        let mut changes =
            Vec::from_iter((self.phase != before.phase).then(|| sql!("STATE = {word}", word = word(&self.phase))));
        macro_rules! compare {
            ($($field:ident $column:literal)*) => {
                $(changes.extend((self.$field != before.$field).then(|| sql!(concat!($column, " = {value}"), value = self.$field)));)*
            };
        }
        compare!(
            triggers "LOGGING" mirror_id "MIRROR_ID" mirror_complete "MIRROR_COMPLETE" mirror_limit "MIRROR_LIMIT"
            mirror_note "MIRROR_NOTE" unfilled "UNFILLED_COLUMNS" column_digest "COLUMN_DIGEST" table_oid "TABLE_OID"
            current "GENERATION_ID" gap_epoch "GAP_EPOCH" gap_cause "GAP_CAUSE" mends_asked "MENDS_ASKED"
            mends_done "MENDS_DONE" mend_planned "MEND_PLANNED" mend_epoch "MEND_EPOCH" mend_cause "MEND_CAUSE"
            lapse "LAPSE"
        );
        changes
    }

    /// Any rows give a state. A generation that has no place in it is discarded.
    pub fn to_state(&self, roles: &[RoleRow]) -> State {
        let having = |word: &'static str| roles.iter().filter(move |row| row.role.as_deref() == Some(word));
        let current = having("CURRENT").find(|row| row.id == self.current);
        let phase = match (self.phase.as_deref(), current) {
            (Some("ACTIVE"), Some(RoleRow { id: Some(id), trigger_digest, .. })) => Phase::Live(Live {
                current: id.clone(),
                trigger_digest: trigger_digest.clone(),
                ended: having("ENDED").filter_map(|row| row.id.clone().zip(row.through)).collect(),
                gap: self.gap_epoch.zip(cause_of(&self.gap_cause)),
                feed: self.feed(),
                lapse: self.lapse.as_ref().and_then(|text| serde_json::from_str(text).ok()),
            }),
            (Some("ACTIVE"), _) => Phase::Broken(Cause::DroppedLog),
            (Some("BROKEN"), _) => Phase::Broken(cause_of(&self.gap_cause).unwrap_or(Cause::DroppedLog)),
            (Some("INSTALLING"), _) if having("INSTALLING").chain(having("READY")).next().is_some() => {
                Phase::Installing
            }
            _ => Phase::Removing,
        };
        let successor = having("READY").chain(having("INSTALLING")).next().filter(|_| phase != Phase::Removing);
        let mut state = State {
            phase,
            table_oid: self.table_oid.unwrap_or(0),
            successor: successor.and_then(|row| {
                Some(Successor { id: row.id.clone()?, is_ready: row.role.as_deref() == Some("READY") })
            }),
            discarded: BTreeSet::new(),
            mends: Mends {
                asked: self.mends_asked.unwrap_or(0),
                is_planned: self.mend_planned == Some(1),
                epoch: self.mend_epoch.unwrap_or_default(),
                cause: cause_of(&self.mend_cause),
            },
            no_mirror_because: self.mirror_note.clone(),
        };
        let placed = state.roles();
        state.discarded =
            roles.iter().filter_map(|row| row.id.clone()).filter(|id| !placed.contains_key(&**id)).collect();
        state
    }

    fn feed(&self) -> Feed {
        let mirror = self.mirror_id.map(|id| Mirror { id, limit: self.mirror_limit });
        let triggers = TRIGGER_WORDS.iter().find(|pair| Some(pair.1) == self.triggers.as_deref());
        let Some(mirror) = mirror.filter(|_| self.mirror_complete == Some(1)) else {
            let unlogged = triggers.filter(|_| self.lapse.is_some()).map(|pair| Feed::Unlogged(pair.0));
            return unlogged.unwrap_or(Feed::Plain { filling: mirror });
        };
        let flags = self.unfilled.iter().flat_map(|flags| flags.match_indices('1'));
        Feed::Mirrored(Mirrored {
            mirror,
            triggers: triggers.map_or(Triggers::On, |pair| pair.0),
            unfilled: flags.map(|(place, _)| place).collect(),
            column_digest: self.column_digest.clone(),
            owes_compare: self.mends_asked.unwrap_or(0) > self.mends_done.unwrap_or(0),
        })
    }
}

impl RoleRow {
    /// By the generations' ids.
    pub fn all_of(state: &State) -> BTreeMap<String, Self> {
        let row = |(id, role): (&str, Role)| {
            let (word, through) = match role {
                Role::Building => ("INSTALLING", None),
                Role::Ready => ("READY", None),
                Role::Current => ("CURRENT", None),
                Role::Ended(through) => ("ENDED", Some(through)),
                Role::Discarded => ("REMOVING", None),
            };
            let trigger_digest =
                state.live().filter(|live| live.current == id).and_then(|live| live.trigger_digest.clone());
            (id.to_owned(), Self { id: Some(id.to_owned()), role: Some(word.to_owned()), through, trigger_digest })
        };
        state.roles().into_iter().map(row).collect()
    }
}
