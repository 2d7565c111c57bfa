//! Starting a source: its tables, their lanes, and the one point that they all start from.
//!
//! Whatever can be refused is checked here, by reading alone, before anything is installed.

use super::{Shared, join, sealer, window::Window};
use crate::{
    Result,
    capture::{
        Slot,
        gap::{self, Cause},
        survey,
    },
    catalog::{self, Column, Table},
    config::{Mode, Startup},
    declared::Root,
    lane::{Lane, Mark, Position},
    layout::Layout,
    partition::{self, Plan},
    refuse,
    session::Session,
    state::{SourceState, TableState, Terms},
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
pub struct Newcomer {
    pub index: usize,
    pub mark: Option<Mark>,
    plan: Plan,
}

pub fn start(shared: &Shared, session: &mut Session) -> Result<Started> {
    let Shared { spec, config, .. } = shared;
    let saved = shared.board.lock().state.clone();
    // A point in the past was meant for the tables of that day, not for one that joins on a restore.
    let startup =
        if saved.tables.is_empty() || config.startup == Startup::Latest { config.startup } else { Startup::Initial };
    let (mut watched, mut newcomers) = match_tables(shared, session, &saved)?;
    let (mut slot, mut window) = (None, None);
    if config.mode.has_log() {
        slot =
            Some(session.retry(|session| join::join(shared, session, &saved, startup, &mut watched, &mut newcomers))?);
    } else if let Some(polling) = &config.polling {
        let mut opened = session.retry(|session| Window::open(session, polling, saved.settled))?;
        let from = session.retry(|session| opened.start(session, startup, spec.created_at))?;
        for newcomer in &newcomers {
            watched[newcomer.index].state.start = Some(Position::Stamp { from, after: None });
        }
        shared.board.lock().state.settled = Some(opened.settled);
        window = Some(opened);
    }
    let snapshots = config.mode == Mode::Scan || startup == Startup::Initial;
    let lanes: Vec<_> =
        newcomers.iter().flat_map(|newcomer| newcomer.lanes(&watched[newcomer.index].state, snapshots)).collect();
    let known = newcomers.iter().filter_map(|newcomer| newcomer.mark).chain(saved.mark).max_by_key(|mark| mark.epoch);
    let hint =
        config.mode.has_log().then(|| session.retry(|session| sealer::hint(session, &watched, known))).transpose()?;
    let tables: Vec<_> = watched.iter().map(|table| table.state.clone()).collect();
    tracing::info!(
        "Reading {} table(s) in {} lane(s)",
        tables.len(),
        tables.iter().map(|table| table.lanes.len()).sum::<usize>()
    );
    shared.update(|board| {
        board.state.run = spec.run();
        board.publish(tables, lanes);
        hint.into_iter().for_each(|hint| board.announce(hint));
    });
    Ok(Started { watched, slot, window })
}

impl Newcomer {
    fn lanes(&self, table: &TableState, snapshots: bool) -> Vec<Lane> {
        let position = table.start.clone().filter(|_| !snapshots).unwrap_or(Position::Snapshot(None));
        let lane = |(id, cuts)| Lane {
            id,
            table: table.id,
            cuts,
            position: position.clone(),
            mark: self.mark,
            pinned: self.plan.pinned.clone(),
        };
        table.lanes.clone().zip(self.plan.lanes.clone()).map(lane).collect()
    }
}

/// The source's tables. Only a person's restore may change them: across a failover, a pattern
/// neither takes in a new table nor lets go of one that has vanished.
fn tables(shared: &Shared, session: &mut Session, saved: &SourceState) -> Result<Vec<Table>> {
    let names: Vec<_> = saved.tables.iter().map(|old| old.table.name.clone()).collect();
    if !names.is_empty() && saved.run == shared.spec.run() {
        let mut found = catalog::describe(session, &names)?;
        return names
            .iter()
            .map(|name| found.remove(name).ok_or_else(|| gap::error(name, Cause::DroppedTable)))
            .collect();
    }
    let tables = catalog::selected(session, &shared.config)?;
    for name in names.iter().filter(|name| tables.iter().all(|table| table.name != **name)) {
        tracing::warn!("{name} is in the state but no longer chosen or visible, so the source forgets it");
    }
    Ok(tables)
}

/// Matches the tables with the state, and plans those that are new.
fn match_tables(shared: &Shared, session: &mut Session, saved: &SourceState) -> Result<(Vec<Watched>, Vec<Newcomer>)> {
    let Shared { spec, config, .. } = shared;
    let (database, tables) =
        session.retry(|session| Ok((catalog::database(session)?, tables(shared, session, saved)?)))?;
    let (mut watched, mut newcomers) = (Vec::new(), Vec::new());
    let mut next_lane = saved.next_lane;
    for current in tables {
        let (layout, state) = match saved.tables.iter().find(|old| old.table.name == current.name) {
            Some(old) => (resume(shared, old, current)?, old.clone()),
            None => {
                let layout = Layout::new(current.clone(), spec, config)?;
                if spec.flat {
                    refuse_arrays(&layout)?;
                }
                let plan = session.retry(|session| partition::plan(session, &layout, config, spec.parallelism));
                let plan = plan.map_err(|error| layout.explain(error, config))?;
                let mut state = TableState::new(saved.next_table + newcomers.len() as u32, database.clone(), current);
                (state.rows, state.lanes) = (plan.rows, next_lane..next_lane + plan.lanes.len() as u32);
                next_lane = state.lanes.end;
                newcomers.push(Newcomer { index: watched.len(), plan, mark: None });
                (layout, state)
            }
        };
        let state = TableState { terms: Terms::of(&layout), table: layout.table.clone(), ..state };
        watched.push(Watched { state, columns: layout.columns().cloned().collect() });
    }
    Ok((watched, newcomers))
}

fn refuse_arrays(layout: &Layout) -> Result<()> {
    for Column { name, hana_type, .. } in layout.columns() {
        if let Some(array @ Root::Array(_)) = Root::default_for(hana_type) {
            refuse!(
                "Column {name} of {} is {array}, which a pipeline cannot carry. Put the table in 'tables.exclude', and read it with SQL.",
                layout.table.name
            );
        }
    }
    Ok(())
}

/// The layout of a table that the state knows, if its positions still mean the same.
fn resume(shared: &Shared, old: &TableState, current: Table) -> Result<Layout> {
    let Shared { spec, config, .. } = shared;
    // Declared columns may be others than before; undeclared ones stay as they were.
    let before = Layout::new(old.table.clone(), spec, config);
    let used: Vec<_> = before.iter().flat_map(Layout::columns).cloned().collect();
    if let Some(cause) = survey::table_flaw(&old.table, &used, Some(&current)) {
        return Err(gap::error(&current.name, cause));
    }
    let layout = if spec.fields.is_some() { Layout::new(current, spec, config) } else { before }?;
    match old.terms.broken_by(&Terms::of(&layout)) {
        Some(change) => refuse!(
            "The state of {} was written with {change}, so the sink would not match the table. Go back to that, or start the job without state.",
            old.table.name
        ),
        None => Ok(layout),
    }
}
