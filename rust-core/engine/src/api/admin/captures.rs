//! Finding the captures that a command is about.

use super::Admin;
use crate::{
    db::{Session, catalog, selection},
    model::{Name, Result, refuse},
    modes::log::{
        inspect::Listed,
        life::{goal::Wait, observed::Observed, reconcile::Site},
    },
};

/// The capture schema, unless nothing was ever installed in it.
pub fn site(admin: &Admin, session: &mut Session) -> Result<Option<Site>> {
    session.retry(|session| usable(Site::find(session, &admin.config.capture)?, session))
}

pub fn usable(site: Site, session: &mut Session) -> Result<Option<Site>> {
    site.schema.require_usable(session)?;
    Ok(site.schema.missing.is_empty().then_some(site))
}

/// All but those of `doctor`'s scratch tables.
pub fn all(session: &mut Session, site: &Site) -> Result<Vec<Listed>> {
    Ok(site.list(session)?.1.into_iter().filter(|listed| !listed.capture.is_scratch(&listed.table)).collect())
}

/// Those of the tables that the options name, or all if they name none.
pub fn chosen(admin: &Admin, session: &mut Session, site: &Site) -> Result<Vec<Observed>> {
    let mut listed = all(session, site)?;
    if admin.names_tables() {
        // A capture outlives its table, which the catalog then no longer knows.
        let names = selection::select_among(
            session,
            &admin.config,
            &Vec::from_iter(listed.iter().map(|listed| listed.table.clone())),
        )?;
        // A renamed table keeps its triggers.
        let present = catalog::describe(session, &Vec::from_iter(names.iter().cloned()))?;
        listed.retain(|listed| {
            names.contains(&listed.table) || present.values().any(|table| table.oid == listed.table_oid)
        });
    }
    site.observe(session, &listed)
}

pub fn refuse_all_with_schema(admin: &Admin, all: bool) -> Result<()> {
    if all && admin.options.contains_key("schema-name") {
        refuse!("--all goes over every schema, so it takes no --schema-name. Remove that, or name the tables.");
    }
    Ok(())
}

/// For a command that waits until it is interrupted.
pub fn tell_of_wait(admin: &Admin, table: &Name, wait: Wait) -> bool {
    admin.doing(format!("{table} {wait}"));
    true
}
