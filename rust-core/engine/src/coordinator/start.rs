//! Starting a source: its tables, their lanes, and the one point that they all start from.
//!
//! Everything that can be refused is checked before anything is installed. The start point is our
//! own seal, stored in that same transaction under the run id, so a restart without a checkpoint,
//! or after a commit whose answer was lost, finds the same one.

use std::collections::BTreeMap;

use hana_wire::Value;

use super::{Shared, keeper, sealer, window::Window};
use crate::{
    Result,
    capture::{
        Capture, Slot, SlotRecord, Standing,
        gap::{self, Cause},
        install::{self, Want},
        schema::Schema,
        seal,
    },
    catalog::{self, Column, Table},
    config::{Mode, Startup},
    lane::{Lane, Mark, Position},
    layout::Layout,
    partition::{self, Plan},
    refuse,
    session::Session,
    sql,
    state::{SourceState, TableState},
};

/// A table of the source, with the columns that the job reads.
pub struct Watched {
    pub state: TableState,
    pub columns: Vec<Column>,
}

pub struct Started {
    pub watched: Vec<Watched>,
    pub slot: Option<Slot>,
    pub window: Option<Window>,
}

/// A table that the state does not know.
struct Newcomer {
    index: usize,
    plan: Plan,
    mark: Option<Mark>,
}

pub fn start(shared: &Shared, session: &mut Session) -> Result<Started> {
    let config = &shared.config;
    let saved = shared.board.lock().state.clone();
    let (mut watched, mut newcomers) = survey(shared, session, &saved)?;
    let (mut slot, mut window) = (None, None);
    if config.mode.has_log() {
        slot = Some(session.retry(|session| {
            join_capture(shared, session, &saved, &mut watched, &mut newcomers)
        })?);
    } else if let Some(polling) = &config.polling {
        let mut opened = session.retry(|session| Window::open(session, polling, saved.settled))?;
        let from = session.retry(|session| opened.start(session, config.startup))?;
        for newcomer in &newcomers {
            watched[newcomer.index].state.start = Some(Position::Stamp { from, after: None });
        }
        shared.board.lock().state.settled = Some(opened.settled);
        window = Some(opened);
    }
    let mut lanes = Vec::new();
    for Newcomer { index, plan, mark } in newcomers {
        let table = &watched[index].state;
        let snapshots = config.mode == Mode::Scan || config.startup == Startup::Initial;
        let position = table
            .start
            .clone()
            .filter(|_| !snapshots)
            .unwrap_or(Position::Snapshot(None));
        let lane = |(id, cuts)| Lane {
            id,
            table: table.id,
            cuts,
            position: position.clone(),
            mark,
            pinned: plan.pinned.clone(),
        };
        lanes.extend(table.lanes.clone().zip(plan.lanes.clone()).map(lane));
    }
    let known = lanes
        .iter()
        .filter_map(|lane| lane.mark)
        .chain(saved.mark)
        .max_by_key(|mark| mark.epoch);
    let hint = config
        .mode
        .has_log()
        .then(|| session.retry(|session| sealer::hint(session, &watched, known)))
        .transpose()?;
    tracing::info!(
        "Reading {} table(s) in {} lane(s)",
        watched.len(),
        watched
            .iter()
            .map(|table| table.state.lanes.len())
            .sum::<usize>()
    );
    shared.update(|board| {
        board.publish(
            watched.iter().map(|table| table.state.clone()).collect(),
            lanes,
        );
        hint.into_iter().for_each(|hint| board.announce(hint));
    });
    Ok(Started {
        watched,
        slot,
        window,
    })
}

/// Matches the chosen tables with the state, and plans those that are new. It only reads.
fn survey(
    shared: &Shared,
    session: &mut Session,
    saved: &SourceState,
) -> Result<(Vec<Watched>, Vec<Newcomer>)> {
    let Shared { spec, config, .. } = shared;
    let (database, tables) = session.retry(|session| {
        Ok((
            catalog::database(session)?,
            catalog::selected(session, config)?,
        ))
    })?;
    let (mut watched, mut newcomers) = (Vec::new(), Vec::new());
    let mut next_lane = saved.next_lane;
    for current in tables {
        let old = saved
            .tables
            .iter()
            .find(|old| old.table.name == current.name);
        let layout = match old {
            Some(old) => resume(shared, old, current)?,
            None => Layout::new(current, spec, config)?,
        };
        let stamp_column = layout.stamp_at.map(|at| layout.column(at).name.clone());
        let state = match old {
            Some(old) if old.stamp_column != stamp_column => {
                refuse!(
                    "The state of {} follows another 'capture.timestamp-column'. Go back to that, or start the job without state.",
                    old.table.name
                )
            }
            Some(old) => TableState {
                table: layout.table.clone(),
                ..old.clone()
            },
            None => {
                let plan = session
                    .retry(|session| partition::plan(session, &layout, config, spec.parallelism));
                let plan = plan.map_err(|error| layout.explain(error, config))?;
                let lanes = next_lane..next_lane + plan.lanes.len() as u32;
                next_lane = lanes.end;
                let (id, rows) = (saved.next_table + newcomers.len() as u32, plan.rows);
                newcomers.push(Newcomer {
                    index: watched.len(),
                    plan,
                    mark: None,
                });
                TableState {
                    rows,
                    lanes,
                    stamp_column,
                    ..TableState::new(id, database.clone(), layout.table.clone())
                }
            }
        };
        watched.push(Watched {
            state,
            columns: layout.columns().cloned().collect(),
        });
    }
    Ok((watched, newcomers))
}

/// The layout of a table that the state knows, if its positions still mean the same.
fn resume(shared: &Shared, old: &TableState, current: Table) -> Result<Layout> {
    let Shared { spec, config, .. } = shared;
    // Declared columns may be others than before; undeclared ones stay as they were.
    let before = Layout::new(old.table.clone(), spec, config);
    let used: Vec<_> = before.iter().flat_map(Layout::columns).cloned().collect();
    if let Some(cause) = gap::table_flaw(&old.table, &used, Some(&current)) {
        return Err(gap::error(&current.name, &cause.to_string()));
    }
    if spec.fields.is_some() {
        Layout::new(current, spec, config)
    } else {
        before
    }
}

/// Gives each table its capture and start, and claims the slot. Safe to repeat.
fn join_capture(
    shared: &Shared,
    session: &mut Session,
    saved: &SourceState,
    watched: &mut [Watched],
    newcomers: &mut [Newcomer],
) -> Result<Slot> {
    let Shared { spec, config, .. } = shared;
    let schema = Schema::open(session, &config.capture.schema)?;
    let slot = Slot::new(&schema.name, &saved.slot, spec, config);
    let slots = SlotRecord::all(session, &schema.name).map_err(|error| schema.explain(error))?;
    let is_fresh = saved.tables.is_empty() && saved.slot == slot.run;
    if is_fresh {
        slot.check_name(&slots)?;
    }
    if let Some(other) = saved
        .tables
        .iter()
        .filter_map(|table| table.capture.as_ref())
        .find(|capture| capture.schema != schema.name)
    {
        refuse!(
            "The state belongs to the capture schema {}. Set 'capture.schema' to it, or start the job without state.",
            other.schema
        );
    }
    let starts: BTreeMap<_, _> = slot.starts(&slots).collect();
    let records = Standing::all(session, &schema.name)?.records;
    for newcomer in newcomers.iter_mut() {
        let state = &mut watched[newcomer.index].state;
        let earlier = records.iter().find(|record| {
            record.table == state.table.name && starts.contains_key(record.capture.id.as_str())
        });
        state.capture = earlier.map(|record| record.capture.clone());
        newcomer.mark = earlier.map(|record| starts[record.capture.id.as_str()]);
        state.start = None;
    }
    keeper::inspect(
        shared,
        session,
        &watched
            .iter()
            .filter(|table| table.state.capture.is_some())
            .collect::<Vec<_>>(),
        saved.mark,
        true,
    )?;

    let unsealed: Vec<_> = newcomers
        .iter()
        .filter(|newcomer| newcomer.mark.is_none())
        .map(|newcomer| newcomer.index)
        .collect();
    let want = |index: &usize| Want {
        table: &watched[*index].state.table,
        columns: Some(watched[*index].columns.iter().collect()),
    };
    let captures = install::ensure(
        session,
        &schema,
        config.mode,
        &unsealed.iter().map(want).collect::<Vec<_>>(),
    )?;
    for (index, capture) in unsealed.iter().zip(&captures) {
        watched[*index].state.capture = Some(capture.clone());
    }
    let claim = |session: &mut Session, sealed: Option<Mark>| {
        let slots = SlotRecord::all(session, &schema.name)?;
        if is_fresh {
            slot.check_name(&slots)?;
        }
        let looks_back =
            !newcomers.is_empty() && !matches!(config.startup, Startup::Initial | Startup::Latest);
        let marks = newcomers
            .iter()
            .filter_map(|newcomer| newcomer.mark)
            .chain(sealed);
        let floor = marks
            .map(|mark| mark.epoch)
            .chain(saved.floor)
            .chain(looks_back.then_some(0))
            .min()
            .unwrap_or(0);
        let link = |(index, table): (usize, &'_ Watched)| {
            Some((
                table.state.capture.as_ref()?.id.clone(),
                sealed.filter(|_| unsealed.contains(&index)),
            ))
        };
        slot.claim(
            session,
            &slots,
            floor,
            &watched
                .iter()
                .enumerate()
                .filter_map(link)
                .collect::<Vec<_>>(),
        )?;
        captures
            .iter()
            .try_for_each(|capture| session.execute(&sql::records::note_use(capture)).map(drop))?;
        Ok(sealed)
    };
    let sealed = match captures.is_empty() {
        true => session.transaction(|session| claim(session, None)),
        false => seal::everything(
            session,
            &captures.iter().collect::<Vec<_>>(),
            config.capture.seal_rows,
            |session, mark| claim(session, Some(mark)),
        ),
    };
    let sealed = sealed.map_err(|error| schema.explain(error))?;
    for newcomer in newcomers {
        let state = &mut watched[newcomer.index].state;
        newcomer.mark = newcomer.mark.or(sealed);
        if let Some((capture, mark)) = state.capture.as_ref().zip(newcomer.mark) {
            state.start = Some(start_position(
                session,
                &state.table,
                capture,
                config.startup,
                mark.epoch,
            )?);
        }
    }
    Ok(slot)
}

fn start_position(
    session: &mut Session,
    table: &Table,
    capture: &Capture,
    startup: Startup,
    sealed: i64,
) -> Result<Position> {
    if matches!(
        startup,
        Startup::Initial | Startup::Snapshot | Startup::Latest
    ) {
        return Ok(Position::Epoch(sealed));
    }
    let standing = Standing::of(session, &[capture], [None; 2])?;
    let record = standing.verify(&table.name, capture, i64::MAX, i64::MAX)?;
    let oldest = record.horizon.max(record.gap_epoch.min(sealed));
    match startup {
        Startup::AfterEpoch(epoch) if epoch > sealed => {
            refuse!(
                "Option 'scan.startup.specific-offset.epoch' is {epoch}, but the newest epoch is {sealed}. `hana-cdc status` shows the epochs."
            )
        }
        Startup::AfterEpoch(epoch) => standing
            .verify(&table.name, capture, epoch, epoch)
            .map(|_| Position::Epoch(epoch)),
        Startup::Timestamp(millis) => {
            let wanted = millis * 10_000;
            let kept = session
                .row(&sql::records::sealed_at(&capture.schema, oldest))?
                .int(0)
                .max(record.created_at);
            if wanted > standing.now + 60 * hana_wire::calendar::TICKS_PER_SECOND {
                refuse!(
                    "Option 'scan.startup.timestamp-millis' lies in the future of HANA's clock. It counts milliseconds since 1970 in UTC."
                );
            } else if wanted < kept {
                let cause = Cause::PurgedTime {
                    wanted: Value::Timestamp(wanted).to_string(),
                    oldest: Value::Timestamp(kept).to_string(),
                };
                return Err(gap::error(&table.name, &cause.to_string()));
            }
            let first = session.row(&sql::log::first_since(capture, wanted, oldest, sealed))?;
            Ok(match first.number(0) {
                None => Position::Epoch(sealed),
                Some(epoch) if capture.mode == Mode::Keys => Position::Epoch(epoch - 1),
                Some(epoch) => Position::Change {
                    epoch,
                    ord: first.int(1),
                    op: sql::log::op::MARKER,
                    seq: 0,
                },
            })
        }
        _ => Ok(Position::Epoch(oldest)),
    }
}
