//! The captures' records as of one snapshot, and whether a position still holds in them.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Capture, Generation, Sealed,
    mirror::{Logging, Mends, MirrorRecord},
};
use crate::{
    config::LogLimit,
    db::{
        Session, Sql,
        catalog::Storage,
        select_row, sql,
        sql::{list, quote},
    },
    model::{Cause, Epoch, Error, Mode, Name, Result, SealId, Table, Ticks, digest, random},
};

/// Of `doctor`'s tables. No capture's object has a `$` in its name.
pub const SCRATCH_PREFIX: &str = "DOCTOR$";
/// Revisions stay below this, so that the sum of all fits a BIGINT.
const REVISIONS: i64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Installing,
    Active,
    /// It has missed changes, and goes on missing them until it has a successor.
    Broken,
    Removing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GenerationPhase {
    Installing,
    /// Its triggers are complete, and it waits for the switch.
    Ready,
    Current,
    /// It has a successor. Its log stays until every slot has passed the switch.
    Ended,
    Removing,
}

/// One capture's row in `CAPTURES`.
#[derive(Clone, Debug)]
pub struct CaptureRecord {
    pub capture: Capture,
    pub table: Name,
    pub table_oid: i64,
    pub key_digest: String,
    pub phase: Phase,
    /// Drawn anew with each change that a running job must hear of.
    pub revision: i64,
    pub current: GenerationRecord,
    /// Its predecessors, oldest first, and successors that are not in use yet.
    pub others: Vec<GenerationRecord>,
    pub horizon: Epoch,
    pub last_seal: SealId,
    /// The last epoch that holds a log row.
    pub last_change: Epoch,
    pub sealed_rows: i64,
    /// How often the table's row count was set by counting. Until the first time, it is not known.
    pub recounts: i64,
    /// The table's rows as of the sealed log.
    pub table_rows: i64,
    pub storage: Option<Storage>,
    /// Changes before this epoch are incomplete.
    pub gap_epoch: Epoch,
    pub gap_cause: String,
    /// What the last job or command that named a limit asked for.
    pub log_limit: LogLimit,
    pub logging: Logging,
    pub mirror: Option<MirrorRecord>,
    pub no_mirror_because: Option<String>,
    pub mends: Mends,
    /// When the last compare of the whole table ended.
    pub compared_at: Option<Ticks>,
    /// How long ago that was, when the record was read.
    pub since_compared: Duration,
    /// How often a reload was asked for, for any slot.
    pub reloads: i64,
    pub created_at: Ticks,
    pub used_at: Ticks,
}

/// One generation's row in `GENERATIONS`.
#[derive(Clone, Debug)]
pub struct GenerationRecord {
    pub generation: Generation,
    pub phase: GenerationPhase,
    pub trigger_digest: Option<String>,
    /// The most log rows for each sequence number. `None` if its triggers have no ceiling.
    pub rows_per_number: Option<i64>,
    pub ceiling: Option<i64>,
    /// A trigger has skipped a write.
    pub has_overflowed: bool,
    pub purged: Epoch,
    /// The sealed rows that its log holds.
    pub sealed_rows: i64,
}

select_row! {
    /// A capture with one of its generations. Without any, there is one row that has neither.
    struct Row {
        newest_epoch: Option<Epoch> = "N.EPOCH",
        now: Ticks = "CURRENT_UTCTIMESTAMP",
        id: Option<String> = "C.ID",
        mode: Option<String> = "C.CAPTURE_MODE",
        schema: Option<String> = "C.SCHEMA_NAME",
        table: Option<String> = "C.TABLE_NAME",
        table_oid: Option<i64> = "C.TABLE_OID",
        key_digest: Option<String> = "C.KEY_DIGEST",
        state: Option<String> = "C.STATE",
        revision: Option<i64> = "C.REVISION",
        current: Option<String> = "C.GENERATION_ID",
        horizon: Option<Epoch> = "C.HORIZON",
        seal_epoch: Option<Epoch> = "C.SEAL_EPOCH",
        seal_token: Option<i64> = "C.SEAL_TOKEN",
        last_epoch: Option<Epoch> = "C.LAST_EPOCH",
        sealed_rows: Option<i64> = "C.SEALED_ROWS",
        recounts: Option<i64> = "C.RECOUNTS",
        table_rows: Option<i64> = "C.TABLE_ROWS",
        partitions: Option<i64> = "C.PARTITION_COUNT",
        truncated_at: Option<i64> = "C.TRUNCATED_AT",
        gap_epoch: Option<Epoch> = "C.GAP_EPOCH",
        gap_cause: Option<String> = "C.GAP_CAUSE",
        max_log_rows: Option<i64> = "C.MAX_LOG_ROWS",
        max_log_bytes: Option<i64> = "C.MAX_LOG_BYTES",
        logging: Option<String> = "C.LOGGING",
        mirror_id: Option<i64> = "C.MIRROR_ID",
        mirror_complete: Option<i64> = "C.MIRROR_COMPLETE",
        mirror_limit: Option<i64> = "C.MIRROR_LIMIT",
        mirror_bytes: Option<i64> = "C.MIRROR_BYTES",
        mirror_unfilled: Option<String> = "C.MIRROR_UNFILLED",
        mirror_note: Option<String> = "C.MIRROR_NOTE",
        mends_asked: Option<i64> = "C.MENDS_ASKED",
        mends_done: Option<i64> = "C.MENDS_DONE",
        mend_planned: Option<i64> = "C.MEND_PLANNED",
        mend_epoch: Option<Epoch> = "C.MEND_EPOCH",
        mend_cause: Option<String> = "C.MEND_CAUSE",
        compared_at: Option<Ticks> = "C.COMPARED_AT",
        reloads: Option<i64> = "C.RELOADS",
        created_at: Option<Ticks> = "C.CREATED_AT",
        used_at: Option<Ticks> = "C.USED_AT",
        generation: Option<String> = "G.ID",
        generation_state: Option<String> = "G.STATE",
        through: Option<Epoch> = "G.THROUGH_EPOCH",
        trigger_digest: Option<String> = "G.TRIGGER_DIGEST",
        rows_per_number: Option<i64> = "G.ROWS_PER_NUMBER",
        purged: Option<Epoch> = "G.PURGED",
        held_rows: Option<i64> = "COALESCE(G.SEALED_THROUGH, C.SEALED_ROWS) - G.GONE_ROWS",
        ceiling: Option<i64> = "B.LAST_NUMBER",
        overflowed: Option<String> = "O.GENERATION_ID",
    }
}

#[derive(Default)]
pub struct CaptureRecords {
    /// The highest epoch in the capture schema.
    pub newest_epoch: Epoch,
    /// HANA's clock, in UTC.
    pub now: Ticks,
    /// By the capture's id.
    pub records: BTreeMap<String, CaptureRecord>,
    /// Those of the seals in question that this database does not know.
    unknown_seals: Vec<SealId>,
}

impl CaptureRecords {
    /// The records of `captures`, which share a schema.
    pub fn of(session: &mut Session, captures: &[&Capture]) -> Result<Self> {
        match captures.first() {
            Some(first) => Self::read(session, &first.schema, sql!("C.ID IN ({ids})", ids = ids(captures))),
            None => Ok(Self::default()),
        }
    }

    /// One capture's record, unless it is gone.
    pub fn one(session: &mut Session, capture: &Capture) -> Result<Option<CaptureRecord>> {
        Ok(Self::of(session, &[capture])?.into_list().pop())
    }

    /// The same, to [verify](Self::verify) positions that rest on these seals.
    pub fn with_seals(session: &mut Session, captures: &[&Capture], seals: &[SealId]) -> Result<Self> {
        // Read first: if a purge has taken a seal by then, the records show its horizon.
        let unknown_seals = unknown(session, &captures[0].schema, seals)?;
        Ok(Self { unknown_seals, ..Self::of(session, captures)? })
    }

    pub fn of_table(session: &mut Session, schema: &str, table: &Name) -> Result<Self> {
        let chosen =
            sql!("C.SCHEMA_NAME = {schema} AND C.TABLE_NAME = {table}", schema = table.schema, table = table.table);
        Self::read(session, schema, chosen)
    }

    pub fn all(session: &mut Session, schema: &str) -> Result<Self> {
        Self::read(session, schema, sql!("1 = 1"))
    }

    fn read(session: &mut Session, schema: &str, chosen: Sql) -> Result<Self> {
        let rows: Vec<Row> = session.rows(&sql!(
            "SELECT {row} FROM (SELECT MAX(EPOCH) AS EPOCH FROM {schema}.SEALS) N LEFT JOIN {schema}.CAPTURES C ON {chosen} \
             LEFT JOIN {schema}.GENERATIONS G ON G.CAPTURE_ID = C.ID LEFT JOIN {schema}.CEILINGS B ON B.GENERATION_ID = G.ID \
             LEFT JOIN (SELECT DISTINCT GENERATION_ID FROM {schema}.OVERFLOWS) O ON O.GENERATION_ID = G.ID ORDER BY C.ID, G.THROUGH_EPOCH",
            row = Row::select_list(),
            schema = quote(schema),
            chosen
        ))?;
        let records = rows.chunk_by(|one, other| one.id == other.id).filter_map(|rows| record_of(schema, rows));
        Ok(Self {
            newest_epoch: rows.first().and_then(|row| row.newest_epoch).unwrap_or_default(),
            now: rows.first().map_or(Ticks::ZERO, |row| row.now),
            records: records.map(|record| (record.capture.id.clone(), record)).collect(),
            unknown_seals: Vec::new(),
        })
    }

    pub fn into_list(self) -> Vec<CaptureRecord> {
        self.records.into_values().collect()
    }

    /// The record, if its log is whole for a source that began after `start`, has read up to
    /// `position` and has seen `seals`. Otherwise the gap.
    pub fn verify(
        &self,
        table: &Name,
        capture: &Capture,
        start: Epoch,
        position: Epoch,
        seals: &[SealId],
    ) -> Result<&CaptureRecord> {
        let record = self.records.get(&capture.id);
        let newest = record.map_or(self.newest_epoch, |record| record.last_seal.epoch);
        let cause = match (record, seals.iter().find(|seal| self.unknown_seals.contains(seal))) {
            (_, Some(seal)) if seal.epoch > newest.max(self.newest_epoch) => {
                Cause::RestoredBackup { epoch: seal.epoch }
            }
            (None | Some(CaptureRecord { phase: Phase::Installing | Phase::Removing, .. }), _) => Cause::Removed,
            (Some(record), _) if record.phase == Phase::Broken || record.gap_epoch > start => {
                Cause::Recorded(record.gap_cause.clone())
            }
            (Some(record), _) if record.current.has_overflowed && !record.can_mend() => Cause::Overflow,
            (Some(record), _) if record.horizon > position => {
                Cause::Purged { wanted: position, oldest: record.horizon }
            }
            (_, Some(seal)) => Cause::RestoredBackup { epoch: seal.epoch },
            (Some(record), None) => return Ok(record),
        };
        Err(Error::gap(table, cause))
    }
}

/// The condition that [`CaptureRecords::verify`] would find no gap, for a statement that reads sealed epochs.
/// One that reads a mirror gives its id.
pub fn holds(capture: &Capture, start: Epoch, position: Epoch, seals: &[SealId], mirror: Option<i64>) -> Sql {
    let schema = quote(&capture.schema);
    let record = sql!(
        "EXISTS (SELECT 1 FROM {schema}.CAPTURES C WHERE C.ID = {id} AND C.STATE = 'ACTIVE' AND C.HORIZON <= {position} AND COALESCE(C.GAP_EPOCH, 0) <= {start}{mirror})",
        mirror = mirror.map(|id| sql!(" AND C.MIRROR_ID = {id}", id)).unwrap_or_default(),
        schema,
        id = capture.id,
        position,
        start
    );
    let is_known = |SealId { epoch, token }: &SealId| {
        sql!(
            "EXISTS (SELECT 1 FROM {schema}.SEALS S WHERE S.EPOCH = {epoch} AND S.TOKEN = {token})",
            schema,
            epoch,
            token
        )
    };
    sql::all([record].into_iter().chain(seals.iter().map(is_known)))
}

fn unknown(session: &mut Session, schema: &str, seals: &[SealId]) -> Result<Vec<SealId>> {
    // A capture that was never sealed has no token yet.
    let mut seals = Vec::from_iter(seals.iter().copied().filter(|seal| seal.token != 0));
    seals.sort();
    seals.dedup();
    if !seals.is_empty() {
        let known: Vec<(Epoch, i64)> = session.rows(&sql!(
            "SELECT EPOCH, TOKEN FROM {schema}.SEALS WHERE EPOCH IN ({epochs})",
            schema = quote(schema),
            epochs = list(seals.iter().map(|seal| seal.epoch))
        ))?;
        seals.retain(|seal| !known.contains(&(seal.epoch, seal.token)));
    }
    Ok(seals)
}

fn record_of(schema: &str, rows: &[Row]) -> Option<CaptureRecord> {
    let row = &rows[0];
    let mode =
        [Mode::Rows, Mode::Keys, Mode::Compare].into_iter().find(|mode| Some(mode.name()) == row.mode.as_deref())?;
    let capture = Capture { schema: schema.to_owned(), id: row.id.clone()?, mode };
    let mut others = Vec::from_iter(rows.iter().filter_map(|row| generation_of(&capture, row)));
    let current = match others.iter().position(|other| Some(&other.generation.id) == row.current.as_ref()) {
        Some(index) => others.remove(index),
        // An installation or a removal is under way.
        None => GenerationRecord::absent(capture.first_generation()),
    };
    let truncated_at = row.truncated_at.filter(|ticks| *ticks != 0).map(Ticks);
    Some(CaptureRecord {
        table: Name::new(row.schema.as_ref()?, row.table.as_ref()?),
        table_oid: row.table_oid?,
        key_digest: row.key_digest.clone()?,
        phase: match row.state.as_deref()? {
            "ACTIVE" => Phase::Active,
            "INSTALLING" => Phase::Installing,
            "REMOVING" => Phase::Removing,
            _ => Phase::Broken,
        },
        revision: row.revision.unwrap_or(0),
        horizon: row.horizon.unwrap_or_default(),
        last_seal: SealId { epoch: row.seal_epoch.unwrap_or_default(), token: row.seal_token.unwrap_or(0) },
        last_change: row.last_epoch.unwrap_or_default(),
        sealed_rows: row.sealed_rows.unwrap_or(0),
        recounts: row.recounts.unwrap_or(0),
        table_rows: row.table_rows.unwrap_or(0),
        storage: row.partitions.map(|partitions| Storage { partitions, truncated_at }),
        gap_epoch: row.gap_epoch.unwrap_or_default(),
        gap_cause: row.gap_cause.clone().unwrap_or_default(),
        log_limit: LogLimit { rows: row.max_log_rows, bytes: row.max_log_bytes },
        logging: Logging::from_word(row.logging.as_deref()),
        mirror: row.mirror_id.map(|id| MirrorRecord {
            id,
            is_complete: row.mirror_complete == Some(1),
            limit: row.mirror_limit,
            bytes: row.mirror_bytes.unwrap_or(0),
            unfilled: row.mirror_unfilled.clone().unwrap_or_default(),
        }),
        no_mirror_because: row.mirror_note.clone(),
        mends: Mends {
            asked: row.mends_asked.unwrap_or(0),
            done: row.mends_done.unwrap_or(0),
            is_planned: row.mend_planned == Some(1),
            epoch: row.mend_epoch.unwrap_or_default(),
            cause: row.mend_cause.clone().unwrap_or_default(),
        },
        compared_at: row.compared_at,
        since_compared: (row.now - row.compared_at.unwrap_or(row.now)).to_duration(),
        reloads: row.reloads.unwrap_or(0),
        created_at: row.created_at?,
        used_at: row.used_at?,
        capture,
        current,
        others,
    })
}

fn generation_of(capture: &Capture, row: &Row) -> Option<GenerationRecord> {
    Some(GenerationRecord {
        generation: Generation { capture: capture.clone(), id: row.generation.clone()?, through: row.through },
        phase: match row.generation_state.as_deref()? {
            "INSTALLING" => GenerationPhase::Installing,
            "READY" => GenerationPhase::Ready,
            "CURRENT" => GenerationPhase::Current,
            "ENDED" => GenerationPhase::Ended,
            _ => GenerationPhase::Removing,
        },
        trigger_digest: row.trigger_digest.clone(),
        rows_per_number: row.rows_per_number,
        ceiling: row.ceiling,
        has_overflowed: row.overflowed.is_some(),
        purged: row.purged.unwrap_or_default(),
        sealed_rows: row.held_rows.unwrap_or(0),
    })
}

impl GenerationRecord {
    /// A generation has triggers only while it has its row. So any that show later are new, and must not be dropped.
    fn absent(generation: Generation) -> Self {
        Self {
            generation,
            phase: GenerationPhase::Installing,
            trigger_digest: None,
            rows_per_number: None,
            ceiling: None,
            has_overflowed: false,
            purged: Epoch(0),
            sealed_rows: 0,
        }
    }
}

impl CaptureRecord {
    /// Whether it is one of `doctor`'s, which breaks them on purpose.
    pub fn is_scratch(&self) -> bool {
        self.table.table.starts_with(&scratch_prefix(&self.capture.schema, &self.table.schema))
    }

    /// Whether each write waits for its sequence number.
    pub fn is_uncached(&self) -> bool {
        self.capture.mode.has_triggers() && self.current.rows_per_number > Some(1)
    }

    /// The log that its triggers write to.
    pub fn log(&self) -> Name {
        self.current.generation.log()
    }

    /// If not, its installation or its removal is under way, or was interrupted.
    pub fn is_installed(&self) -> bool {
        matches!(self.phase, Phase::Active | Phase::Broken)
    }

    pub fn is_active(&self) -> bool {
        self.phase == Phase::Active
    }

    /// Whether the unsealed rows of its log are to be sealed.
    pub fn is_logging(&self) -> bool {
        self.is_active() && !self.current.has_overflowed && matches!(self.logging, Logging::On | Logging::Off)
    }

    /// Whether triggers may add rows that are to be sealed.
    pub fn is_fed_by_triggers(&self) -> bool {
        self.is_logging() && self.capture.mode.has_triggers()
    }

    pub fn can_mend(&self) -> bool {
        self.is_active() && self.mirror.as_ref().is_some_and(|mirror| mirror.is_complete)
    }

    /// Whether its changes still reach the log, by the triggers or by mends.
    pub fn is_working(&self) -> bool {
        self.is_logging() || self.can_mend()
    }

    pub fn is_suspended(&self) -> bool {
        self.logging == Logging::Suspended
    }

    pub fn owes_compare(&self) -> bool {
        self.mends.asked > self.mends.done
    }

    /// Whether nothing suggests that the triggers miss, or have missed, a write.
    pub fn is_calm(&self) -> bool {
        self.logging == Logging::On && !self.owes_compare()
    }

    /// A compare follows the key that was declared, where the table has none.
    pub fn has_key_of(&self, table: &Table) -> bool {
        table.key_digest() == self.key_digest || table.key.is_empty() && !self.capture.mode.has_triggers()
    }

    pub fn all_generations(&self) -> impl Iterator<Item = &GenerationRecord> {
        self.others.iter().chain([&self.current])
    }

    /// The generations whose logs count, oldest first.
    pub fn history(&self) -> impl Iterator<Item = &GenerationRecord> {
        self.others.iter().filter(|other| other.phase == GenerationPhase::Ended).chain([&self.current])
    }

    pub fn generations(&self) -> Vec<Generation> {
        self.history().map(|record| record.generation.clone()).collect()
    }

    pub fn sealed(&self) -> Sealed {
        Sealed {
            seal: self.last_seal,
            last_change: self.last_change,
            rows: self.sealed_rows,
            generations: self.generations(),
            mirror: self.mirror.as_ref().filter(|mirror| mirror.is_complete).map(|mirror| mirror.id),
            is_suspended: self.is_suspended(),
            reload: 0,
        }
    }
}

/// How the names of `doctor`'s tables in a schema begin. Outside the capture schema they must be no one else's.
pub fn scratch_prefix(capture_schema: &str, schema: &str) -> String {
    match schema == capture_schema {
        true => SCRATCH_PREFIX.to_owned(),
        false => format!("{SCRATCH_PREFIX}{}$", digest([capture_schema])[..8].to_uppercase()),
    }
}

pub(super) fn ids(captures: &[&Capture]) -> Sql {
    list(captures.iter().map(|capture| &capture.id))
}

pub(super) fn new_revision() -> Sql {
    sql!("REVISION = {revision}", revision = random::token() % REVISIONS)
}

/// Changes a capture's record if the condition holds, and returns whether it did.
pub fn update_if(session: &mut Session, capture: &Capture, assignments: Sql, condition: Sql) -> Result<bool> {
    let changed = session.execute(&sql!(
        "UPDATE {schema}.CAPTURES SET {assignments}, {revision} WHERE ID = {id} AND {condition}",
        schema = quote(&capture.schema),
        assignments,
        revision = new_revision(),
        id = capture.id,
        condition
    ))?;
    Ok(changed > 0)
}

pub fn update(session: &mut Session, capture: &Capture, assignments: Sql) -> Result<()> {
    update_if(session, capture, assignments, sql!("1 = 1")).map(drop)
}

pub fn update_generation(generation: &Generation, assignments: Sql) -> Sql {
    let schema = quote(&generation.capture.schema);
    sql!("UPDATE {schema}.GENERATIONS SET {assignments} WHERE ID = {id}", schema, assignments, id = generation.id)
}

/// The assignments that stop every source that began before this epoch.
pub fn gap(epoch: Epoch, cause: &Cause) -> Sql {
    sql!("GAP_EPOCH = {epoch}, GAP_CAUSE = {cause}", epoch, cause = cause.to_string())
}

/// Stops every source of the capture, unless the generation has a successor by now.
pub fn record_broken(session: &mut Session, generation: &Generation, cause: &Cause) -> Result<()> {
    let broken = sql!("STATE = 'BROKEN', GAP_CAUSE = {cause}", cause = cause.to_string());
    update_if(
        session,
        &generation.capture,
        broken,
        sql!("STATE = 'ACTIVE' AND GENERATION_ID = {id}", id = generation.id),
    )
    .map(drop)
}

/// Records a gap that was found in a transaction which has been rolled back. If this fails, the gap is found again.
pub fn note_gap(session: &mut Session, record: &CaptureRecord, error: &Error) {
    if let Some(Err(error)) =
        error.gap.as_ref().map(|gap| record_broken(session, &record.current.generation, &gap.cause))
    {
        tracing::debug!("Could not record a gap: {error}");
    }
}

pub fn record_use(session: &mut Session, captures: &[&Capture]) -> Result<()> {
    let (schema, ids) = (quote(&captures[0].schema), ids(captures));
    session
        .execute(&sql!("UPDATE {schema}.CAPTURES SET USED_AT = CURRENT_UTCTIMESTAMP WHERE ID IN ({ids})", schema, ids))
        .map(drop)
}
