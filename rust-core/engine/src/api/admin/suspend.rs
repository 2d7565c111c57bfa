//! Taking the triggers off for a transport, and putting them back.
//!
//! While a table is suspended, its mirror keeps what the sinks have. After `resume`, the jobs compare the
//! two, and emit the difference. Each step is safe to repeat.

use serde::Serialize;

use super::{Admin, captures};
use crate::{
    db::Session,
    model::{Class, Error, Result, refuse},
    modes::log::{
        life::{
            goal::{Action, Goal},
            observed::Observed,
            reconcile::{Outcome, Reconciler, Site},
            state::Triggers,
        },
        objects::columns::mirror_obstacle,
        write::mirror::budget,
    },
};

/// One capture that a command is about.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub schema: String,
    pub table: String,
    pub capture: String,
    /// If not, it was so already.
    pub is_changed: bool,
    /// About what a mirror takes that is made for this.
    pub mirror_bytes: Option<i64>,
    pub problem: Option<String>,
}

impl Entry {
    fn of(seen: &Observed, is_changed: bool) -> Self {
        let (name, capture) = (seen.name().clone(), seen.capture().id.clone());
        Self { schema: name.schema, table: name.table, capture, is_changed, mirror_bytes: None, problem: None }
    }
}

fn choose(admin: &Admin, session: &mut Session, all: bool) -> Result<(Site, Vec<Observed>)> {
    if admin.names_tables() == all {
        refuse!("Say which tables in one way: name them, or give --all.");
    }
    captures::refuse_all_with_schema(admin, all)?;
    let Some(site) = captures::site(admin, session)? else { refuse!("No table has capture.") };
    let mut chosen = session.retry(|session| captures::chosen(admin, session, &site))?;
    chosen.retain(|seen| !seen.is_recorded_as_broken());
    Ok((site, chosen))
}

fn reach(admin: &Admin, session: &mut Session, site: &Site, seen: &Observed, goal: &Goal) -> Result<Reconciler> {
    let table = seen.name();
    match site.reconcile(session, seen.capture(), goal, &|wait, _| captures::tell_of_wait(admin, table, wait)) {
        Ok((Outcome::Gap(cause), _)) => Err(Error::gap(table, cause).with_reload_advice(seen.capture().mode, None)),
        reached => reached.map(|(_, reconciler)| reconciler).map_err(|error| site.schema.explain(error)),
    }
}

/// `agrees` is shown the captures that need a mirror first, if any do.
pub fn suspend(admin: &Admin, all: bool, agrees: impl FnOnce(&[Entry]) -> Result<()>) -> Result<Vec<Entry>> {
    let session = &mut admin.session();
    let (site, chosen) = choose(admin, session, all)?;
    let (mut entries, mut problems) = (Vec::new(), Vec::new());
    for seen in &chosen {
        let (mut entry, name) = (Entry::of(seen, !seen.sealed().is_suspended), seen.name());
        if let Some(cause) = seen.gap() {
            problems.push(format!("{name} cannot be suspended, since its capture is broken: {cause}."));
        } else if let Some(table) = seen.table.as_ref().filter(|_| seen.state().mirrored().is_none()) {
            problems.extend(mirror_obstacle(seen.logged().iter().filter_map(|logged| table.column(&logged.name))).map(|reason| {
                format!("{name} cannot be suspended, since it cannot have a mirror: {reason}. Stop logging that with `hana-cdc install --columns`.")
            }));
            entry.mirror_bytes = Some(budget::estimate(table, seen.sizes.table, seen.logged().len()));
        }
        entries.push(entry);
    }
    Error::all(problems)?;
    if entries.iter().any(|entry| entry.mirror_bytes.is_some()) {
        agrees(&entries)?;
    }
    for seen in &chosen {
        admin.doing(format!("Suspending {}", seen.name()));
        reach(admin, session, &site, seen, &Goal::Suspended)
            .map_err(|error| error.during(format!("Suspending {}", seen.name())))?;
    }
    Ok(entries)
}

/// A table that cannot be resumed stays suspended, and the others go on. With `force`, its jobs stop with a gap instead.
pub fn resume(admin: &Admin, all: bool, force: bool) -> Result<Vec<Entry>> {
    let session = &mut admin.session();
    let (site, mut chosen) = choose(admin, session, all)?;
    // Another team's table is theirs to resume.
    chosen.retain(|seen| {
        !all || seen.table.is_some() || seen.state().triggers() != Triggers::On || seen.finding().is_some()
    });
    let resume = |seen: &Observed| {
        admin.doing(format!("Resuming {}", seen.name()));
        match reach(admin, session, &site, seen, &Goal::Resumed { force }) {
            Ok(reconciler) => Ok(Entry::of(seen, reconciler.done.contains(&Action::Switch))),
            Err(error) if matches!(error.class, Class::Gap | Class::Stop) => {
                Ok(Entry { problem: Some(error.message), ..Entry::of(seen, false) })
            }
            Err(error) => Err(error),
        }
    };
    chosen.iter().map(resume).collect()
}
