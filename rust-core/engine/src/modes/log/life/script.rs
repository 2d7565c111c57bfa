//! The statements of an installation or a removal, for a person to review and run. Each waits for the table's open writers.

use super::{
    decide::decide,
    goal::{Action, Goal, Memory, Need, Needs, Next},
    observed::Observed,
    row::StateRow,
    state::{Mirror, State, Switch},
    store,
};
use crate::{
    config::CaptureOptions,
    db::{Sql, sql},
    model::{Epoch, Error, Result, random, refuse},
    modes::log::{
        capture::{Capture, Generation},
        objects::{
            statements::{self, Definition},
            triggers,
        },
        stored::claims,
        write::ceiling,
    },
};

fn change(capture: &Capture, before: &State, after: &State) -> Vec<Sql> {
    store::statements(capture, &StateRow::of(before), before, after)
}

pub fn create_triggers(definition: &Definition) -> impl Iterator<Item = Sql> {
    definition.generation.triggers().iter().map(|kind| triggers::create(definition, *kind, false))
}

pub fn drop_triggers(generation: &Generation) -> impl Iterator<Item = Sql> {
    generation.trigger_names().rev().map(|name| statements::drop_trigger(&name, false))
}

fn build(definition: &Definition, building: &State) -> Vec<Sql> {
    let (generation, objects) =
        (&definition.generation, definition.create_log().into_iter().chain(definition.prepare_log()));
    let ready = change(&generation.capture, building, &building.with_successor(&generation.id, true));
    objects.chain(create_triggers(definition)).chain(ready).collect()
}

/// A new capture. `mirror` gives it an empty one with this limit and about so many bytes.
pub fn installation(definition: &Definition, options: &CaptureOptions, mirror: Option<(Option<i64>, i64)>) -> Vec<Sql> {
    let Definition { generation: generation @ Generation { capture, .. }, table, columns, .. } = definition;
    let installing = State::installing(&capture.id, table.oid);
    let (ready, (column_digest, unfilled)) = (installing.with_successor(&capture.id, true), Default::default());
    let live =
        ready.switched(Switch { epoch: Epoch(0), table_oid: table.oid, trigger_digest: None, column_digest, unfilled });
    let mut script = store::creation(capture, table, options);
    script.push(ceiling::limit_update(capture, options.log_limit, definition.most_rows));
    script.extend(build(definition, &installing));
    script.extend([sql!("DELETE FROM {log}", log = generation.log()), statements::activation(capture)]);
    script.extend(change(capture, &ready, &live));
    if let Some((limit, bytes)) = mirror {
        script.extend([
            statements::create_mirror(capture, table, columns),
            capture.update(sql!("MIRROR_BYTES = {bytes}", bytes)),
        ]);
        script.extend(change(capture, &live, &live.with_new_mirror(Mirror { id: random::token(), limit })));
    }
    script
}

/// The columns of the successor that a capture needs, if it needs one.
pub fn successor_columns(seen: &Observed, needs: &Needs, options: &CaptureOptions) -> Result<Option<Vec<String>>> {
    let (table, goal) = (&seen.record.table, Goal::Serve(Box::new(needs.clone())));
    let (mut then, mut memory) = (seen.clone(), Memory::default());
    loop {
        match decide(&then, &goal, options, &memory) {
            Next::Do(Action::Record(next), _) => then.record.state = *next,
            Next::Do(Action::Build(columns), _) if seen.record.state.successor.is_none() => return Ok(Some(columns)),
            Next::Do(Action::Build(_) | Action::Discard | Action::WidenMirror | Action::Switch, _) => {
                refuse!("An installation on {table} is unfinished. Run `hana-cdc maintain` first.")
            }
            Next::Do(Action::GiveUpMirror(reason), _) => {
                refuse!("The mirror of {table} would have to go, since {reason}. Run this without --print.")
            }
            Next::Do(action, Need::Should | Need::May) => memory.skipped.push((action, None)),
            Next::Refuse(message) => return Err(Error::stop(message)),
            Next::Wait(wait) => refuse!("{table} {wait}."),
            _ => return Ok(None),
        }
    }
}

/// A successor that is ready to take over.
pub fn successor(seen: &Observed, definition: &Definition) -> Vec<Sql> {
    let (state, generation) = (&seen.record.state, &definition.generation);
    let building = state.with_successor(&generation.id, false);
    [change(&generation.capture, state, &building), build(definition, &building)].concat()
}

pub fn removal(seen: &Observed) -> Vec<Sql> {
    let (record, capture, removing) = (&seen.record, &seen.record.capture, seen.record.state.removing());
    let mut script = change(capture, &record.state, &removing);
    script.push(claims::of_removed_capture(capture, &record.table));
    for (generation, _) in record.all_generations() {
        script.extend(
            drop_triggers(&generation)
                .chain(statements::drop_log(&generation))
                .chain(statements::delete_ceiling(&generation)),
        );
    }
    script.extend(seen.mirror.iter().map(|mirror| statements::drop_table(&mirror.name)));
    script.extend(change(capture, &removing, &State { discarded: Default::default(), ..removing.clone() }));
    script.push(store::deletion(capture));
    script
}
