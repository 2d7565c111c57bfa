//! Cleaning up after a source that will not return, such as `tail` without a state.
//!
//! Its slot and its claims go, and with them the columns and the captures that nobody else has ever asked for.

use super::{Admin, captures};
use crate::{
    config::Spec,
    db::{Connector, Session, Stop},
    model::{Name, Result},
    modes::log::{life::reconcile::Site, stored::slot},
};

pub struct CleanUp {
    /// Its own, since the Ctrl-C that ends the source must not end the cleaning too.
    admin: Admin,
    slot: String,
    captures_before: Vec<String>,
}

/// A capture that the source may have installed, and that stays.
pub struct Kept {
    pub table: Name,
    pub capture: String,
}

impl CleanUp {
    /// Comes before the source is opened from this spec. It serves only a source that starts without state.
    pub fn prepare(admin: &Admin, spec: &mut Spec) -> Result<Self> {
        let (options, config) = (admin.options.clone(), admin.config.clone());
        let admin = Admin {
            connector: Connector::new(&config.connect, "", &Stop::default()),
            options,
            config,
            progress: Box::new(drop),
        };
        let mut clean_up = Self { admin, slot: spec.run(), captures_before: Vec::new() };
        let session = &mut clean_up.admin.session();
        if let Some(site) = clean_up.site(session)? {
            clean_up.captures_before =
                session.retry(|session| captures::all(session, &site))?.into_iter().map(|old| old.capture.id).collect();
        }
        Ok(clean_up)
    }

    fn site(&self, session: &mut Session) -> Result<Option<Site>> {
        if self.admin.config.mode.has_log() { captures::site(&self.admin, session) } else { Ok(None) }
    }

    /// Comes after the source is closed.
    pub fn run(&self) -> Result<Vec<Kept>> {
        let session = &mut self.admin.session();
        let Some(site) = self.site(session)? else { return Ok(Vec::new()) };
        session.retry(|session| slot::forget(session, &site.schema.name, &self.slot))?;
        let kept = site
            .withdraw(session, &self.slot, true)?
            .into_iter()
            .filter(|seen| !self.captures_before.contains(&seen.capture().id));
        Ok(kept.map(|seen| Kept { table: seen.name().clone(), capture: seen.capture().id.clone() }).collect())
    }
}
