//! Taking the triggers off for a transport, and putting them back.
//!
//! While a table is suspended, its mirror keeps what the sinks have. After `resume`, the jobs compare the
//! two, and emit the difference. Without a mirror they audit it, and go on only if nothing differs. Each step is safe to repeat.

use serde::Serialize;

use super::{Admin, captures};
use crate::{
    db::{Session, server},
    model::{Class, Error, Result, refuse},
    modes::log::{
        life::{
            goal::{Action, Goal, Next},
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
    /// That mirror lies on disk, and not in memory.
    pub is_mirror_on_disk: bool,
    /// It has no mirror, so its jobs audit it.
    pub is_audited: bool,
    pub problem: Option<String>,
}

impl Entry {
    fn of(seen: &Observed, is_changed: bool) -> Self {
        let (name, capture) = (seen.name().clone(), seen.capture().id.clone());
        Self {
            schema: name.schema,
            table: name.table,
            capture,
            is_changed,
            mirror_bytes: None,
            is_mirror_on_disk: false,
            is_audited: seen.state().mirrored().is_none(),
            problem: None,
        }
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
    suspend_chosen(admin, all, true, agrees)
}

/// Makes no mirror for a table that has none.
pub fn suspend_without_mirror(admin: &Admin, all: bool) -> Result<Vec<Entry>> {
    suspend_chosen(admin, all, false, |_| Ok(()))
}

/// With `all`, a table that cannot be suspended has a problem in its entry, and the others go on.
fn suspend_chosen(
    admin: &Admin,
    all: bool,
    needs_mirror: bool,
    agrees: impl FnOnce(&[Entry]) -> Result<()>,
) -> Result<Vec<Entry>> {
    let (session, goal) = (&mut admin.session(), Goal::Suspended { needs_mirror });
    let (site, chosen) = choose(admin, session, all)?;
    let (mut entries, is_mirror_on_disk) = (Vec::new(), session.retry(server::has_paged_tables)?);
    for seen in &chosen {
        let (mut entry, name) = (Entry::of(seen, !seen.sealed().is_suspended), seen.name());
        let gets_mirror = needs_mirror && seen.state().mirrored().is_none() && !seen.state().is_unlogged();
        if let Some(cause) = seen.gap() {
            entry.problem = Some(format!("{name} cannot be suspended, since its capture is broken: {cause}."));
        } else if let Some(table) = seen.table.as_ref().filter(|_| gets_mirror) {
            entry.problem = mirror_obstacle(seen.logged().iter().filter_map(|logged| table.column(&logged.name))).map(|reason| {
                format!("{name} cannot be suspended, since it cannot have a mirror: {reason}. Give --no-mirror, or stop logging that with `hana-cdc install --columns`.")
            });
            let mirror_bytes =
                entry.problem.is_none().then(|| budget::estimate(table, seen.sizes.table, seen.logged().len()));
            entry = Entry { mirror_bytes, is_mirror_on_disk, is_audited: false, ..entry };
        } else if let Next::Refuse(problem) = site.next(seen, &goal) {
            entry.problem = Some(problem);
        }
        entry.is_changed &= entry.problem.is_none();
        entries.push(entry);
    }
    Error::all(entries.iter().filter(|_| !all).filter_map(|entry| entry.problem.clone()))?;
    if entries.iter().any(|entry| entry.mirror_bytes.is_some()) {
        agrees(&entries)?;
    }
    for (seen, entry) in chosen.iter().zip(&mut entries).filter(|(_, entry)| entry.problem.is_none()) {
        let doing = format!("Suspending {}", seen.name());
        admin.doing(doing.clone());
        match reach(admin, session, &site, seen, &goal).map_err(|error| error.during(doing)) {
            Err(error) if all && matches!(error.class, Class::Gap | Class::Stop) => {
                (entry.is_changed, entry.problem) = (false, Some(error.message));
            }
            reached => drop(reached?),
        }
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
