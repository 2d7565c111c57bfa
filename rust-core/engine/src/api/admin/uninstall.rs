//! Removing capture with its log, or the SQL that does.

use super::{Admin, Script, captures, doctor};
use crate::{
    db::Session,
    model::{Error, Name, Result, refuse},
    modes::log::life::{
        goal::{Goal, Next},
        observed::Observed,
        reconcile::Site,
        script,
    },
};

/// What to remove, unless the options name tables.
pub struct Request<'a> {
    pub all: bool,
    /// The id of one capture.
    pub capture: Option<&'a str>,
    /// Even if a job, running or stopped, still needs it.
    pub force: bool,
}

pub struct Removed {
    pub table: Name,
    pub capture: String,
    /// The slots that kept it, whose jobs need a new snapshot.
    pub slots: Vec<String>,
}

impl Request<'_> {
    fn check(&self, admin: &Admin) -> Result<()> {
        if admin.names_tables() == (self.all || self.capture.is_some()) {
            refuse!("Say what to remove in one way: name tables, or give --capture ID or --all.");
        }
        captures::refuse_all_with_schema(admin, self.all)
    }

    /// If one of them is refused, none is removed.
    fn choose(&self, admin: &Admin, session: &mut Session, site: &Site) -> Result<Vec<Observed>> {
        let mut chosen = session.retry(|session| captures::chosen(admin, session, site))?;
        chosen.retain(|seen| self.capture.is_none_or(|id| seen.capture().id.eq_ignore_ascii_case(id.trim())));
        chosen.iter().try_for_each(|seen| match site.next(seen, &Goal::Gone { force: self.force }) {
            Next::Refuse(message) => Err(Error::stop(message)),
            _ => Ok(()),
        })?;
        Ok(chosen)
    }
}

pub fn script(admin: &Admin, request: &Request<'_>) -> Result<Script> {
    request.check(admin)?;
    let (session, mut script) = (&mut admin.session(), Script::careful());
    script.note("The errors 445, 259 and 313 mean that an object is already gone: go on.");
    for seen in
        captures::site(admin, session)?.map(|site| request.choose(admin, session, &site)).transpose()?.iter().flatten()
    {
        script.note(&format!("Capture {} on {}.", seen.capture().id, seen.name()));
        script.add(script::removal(seen));
    }
    Ok(script)
}

pub fn run(admin: &Admin, request: &Request<'_>) -> Result<Vec<Removed>> {
    request.check(admin)?;
    let session = &mut admin.session();
    let site = session.retry(|session| {
        let mut site = Site::find(session, &admin.config.capture)?;
        Error::all(site.repair(session)?.iter().map(ToString::to_string))?;
        captures::usable(site, session)
    })?;
    let Some(site) = site else { return Ok(Vec::new()) };
    let mut removed = Vec::new();
    for seen in request.choose(admin, session, &site)? {
        let (table, goal) = (seen.name().clone(), Goal::Gone { force: request.force });
        admin.doing(format!("Removing capture from {table}"));
        let gone =
            site.reconcile(session, seen.capture(), &goal, &|wait, _| captures::tell_of_wait(admin, &table, wait));
        gone.map_err(|error| {
            if error.code.is_some() {
                site.schema.explain(error).during(format!("Removing capture from {table}"))
            } else {
                error
            }
        })?;
        let slots = seen.keepers().map(|slot| slot.label().to_owned()).collect();
        removed.push(Removed { table, capture: seen.capture().id.clone(), slots });
    }
    session.retry(|session| doctor::remove_leftovers(session, &site))?;
    Ok(removed)
}
