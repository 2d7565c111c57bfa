//! What goes into checkpoints: a format number in the first byte, and then JSON.
//!
//! It has types of its own, so that no change to the runtime's can break a savepoint. Every
//! later release must open the files in `tests/rig/tests/fixtures`.

mod audit;
mod format1;
mod lane;
mod source;
mod table;

use serde::{Serialize, de::DeserializeOwned};

use super::table::SourceTable;
use crate::{
    config::MAX_LANES,
    model::{Error, Lane, Mode, Result, refuse},
    modes::timestamp::WindowState,
};

const FORMAT: u8 = 2;

/// The coordinator's part of a checkpoint. Lanes that readers hold are in theirs.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceState {
    /// The run that first started the source.
    pub slot_id: String,
    /// The run that wrote the state, which tells a failover from a restore.
    pub run: String,
    pub mode: Mode,
    pub tables: Vec<SourceTable>,
    pub unassigned: Vec<Lane>,
    pub next_table: u32,
    pub next_lane: u32,
    pub window: WindowState,
}

impl SourceState {
    pub fn new(run: String, mode: Mode) -> Self {
        let (tables, unassigned, window) = Default::default();
        Self { slot_id: run.clone(), run, mode, tables, unassigned, next_table: 0, next_lane: 0, window }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        encode(&source::Source::from(self))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let stored: Option<source::Source> = match bytes {
            [1, ..] => format1::upgrade_source(decode(bytes)?).and_then(|source| serde_json::from_value(source).ok()),
            _ => Some(decode(bytes)?),
        };
        let state = stored.and_then(source::Source::into_state).ok_or_else(Error::corrupt_state)?;
        let is_sound = |SourceTable { table, lanes, layout, earlier_layouts, .. }: &SourceTable| {
            earlier_layouts
                .iter()
                .chain([table])
                .all(|table| table.key.iter().all(|column| *column < table.columns.len()))
                && earlier_layouts.len() <= *layout as usize
                && lanes.start <= lanes.end
                && lanes.len() <= 2 * MAX_LANES
        };
        if state.tables.iter().all(is_sound) { Ok(state) } else { Err(Error::corrupt_state()) }
    }
}

pub fn lane_to_bytes(lane: &Lane) -> Vec<u8> {
    encode(&lane::Lane::from(lane.clone()))
}

pub fn lane_from_bytes(bytes: &[u8]) -> Result<Lane> {
    decode::<lane::Lane>(bytes).map(Lane::from)
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![FORMAT];
    serde_json::to_writer(&mut bytes, value).expect("state has only string keys");
    bytes
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match bytes {
        // Serde's message could quote a key.
        [1..=FORMAT, json @ ..] => serde_json::from_slice(json).map_err(|_| Error::corrupt_state()),
        [newer, ..] if *newer > FORMAT => refuse!(
            "The source's state has format {newer}, and this release of hana-cdc reads format {FORMAT}. Use the newer release that wrote it."
        ),
        _ => Err(Error::corrupt_state()),
    }
}

/// For fields that are left out of the JSON while they have their default.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
