//! The capture schema. Its existence is the DBA's consent, so nothing here creates it.

use super::{
    migrate,
    tables::{FORMAT, SHARED_TABLES, create_shared, head_row},
};
use crate::{
    db::{Directory, Session, Sql, grants, sql, sql::quote},
    model::{Error, Result, code, refuse},
};

/// What a user needs on a capture schema that it does not own: to run, and also to install.
pub const RUN_PRIVILEGES: &str = "SELECT, INSERT, UPDATE, DELETE, SELECT METADATA";
pub const INSTALL_PRIVILEGES: &str = "CREATE ANY, ALTER, DROP, INDEX, SELECT, INSERT, UPDATE, DELETE";

#[derive(Clone)]
pub struct CaptureSchema {
    /// As HANA spells it.
    pub name: String,
    pub user: String,
    /// What is left to create before a capture can be installed.
    pub missing: Vec<Sql>,
    /// The shared tables that somebody has dropped.
    pub lost: Vec<&'static str>,
    /// `None` until all shared tables are there.
    format: Option<i64>,
}

impl CaptureSchema {
    /// Finds the schema and checks its format, and changes nothing.
    pub fn find(session: &mut Session, wanted: &str) -> Result<Self> {
        let schema = Self::find_as_it_is(session, wanted)?;
        schema.require_usable(session).map(|()| schema)
    }

    pub fn require_usable(&self, session: &mut Session) -> Result<()> {
        if let Some(damage) = self.damage() {
            refuse!("{damage} Its owner must run `hana-cdc maintain`.");
        } else if self.is_outdated() {
            refuse!(
                "The capture schema {} has the format of an older release. Stop its jobs, and then restore one with this release or run `hana-cdc maintain`.",
                self.name
            );
        }
        self.require_sight_of_triggers(session)
    }

    pub fn damage(&self) -> Option<String> {
        (!self.lost.is_empty())
            .then(|| format!("The capture schema {} has lost its table {}.", self.name, self.lost.join(", ")))
    }

    fn is_outdated(&self) -> bool {
        self.format.is_some_and(|format| format < FORMAT)
    }

    /// A user from whom the triggers are hidden would take them for dropped, and record that for every job.
    fn require_sight_of_triggers(&self, session: &mut Session) -> Result<()> {
        let (name, user) = (&self.name, &self.user);
        if !self.missing.is_empty()
            || session.exists(&sql!("SELECT 1 FROM SYS.TRIGGERS WHERE SCHEMA_NAME = {name} LIMIT 1", name))?
        {
            return Ok(());
        }
        let expected = sql!(
            "SELECT 1 FROM {schema}.CAPTURES WHERE STATE = 'ACTIVE' AND LOGGING IS NULL AND CAPTURE_MODE <> 'compare' LIMIT 1",
            schema = quote(name)
        );
        let assured = sql!(
            "SELECT 1 FROM SYS.EFFECTIVE_PRIVILEGES WHERE USER_NAME = {user} AND (PRIVILEGE IN ('CATALOG READ', 'DATA ADMIN') \
             OR SCHEMA_NAME = {name} AND PRIVILEGE IN ('SELECT METADATA', 'CREATE ANY')) LIMIT 1",
            user,
            name
        );
        if session.exists(&expected).map_err(|error| self.explain(error))? && !session.exists(&assured)? {
            refuse!(
                "{user} sees none of the triggers in the capture schema {name}, so it cannot tell whether they work. Ask the DBA to run: {};",
                grants::on_schema("SELECT METADATA", name, user).printable()
            );
        }
        Ok(())
    }

    /// Also if it is outdated or damaged.
    pub fn find_as_it_is(session: &mut Session, wanted: &str) -> Result<Self> {
        let mut directory = Directory::open(session)?;
        let user = directory.user.clone();
        let Some(name) = directory.schema(wanted)? else {
            refuse!(
                "The capture schema {wanted} does not exist, or {user} may not see it. Capture installs triggers, so the DBA must consent by running: {}; \
                 `hana-cdc setup` prints this with the grants, and 'capture.schema' names another schema.",
                grants::create_schema(&wanted.to_uppercase(), &user).printable()
            );
        };
        let present = directory.list(&name)?;
        let has = |wanted: &str| present.iter().any(|(name, _)| name == wanted);
        let absent = Vec::from_iter(SHARED_TABLES.into_iter().filter(|table| !has(table.0)));
        // `HEAD` is created last, and a log only after it.
        let (has_head, has_logs) =
            (has("HEAD"), has("CAPTURES") && present.iter().any(|(name, _)| name.ends_with("_LOG")));
        let missing = absent.iter().map(|table| create_shared(&name, *table)).collect();
        let mut schema = Self { missing, name, user, lost: Vec::new(), format: None };
        if has_head {
            let statement = sql!("SELECT FORMAT_VERSION FROM {schema}.HEAD", schema = quote(&schema.name));
            schema.format = session.column::<i64>(&statement).map_err(|error| schema.explain(error))?.pop();
        }
        let was_there = |name: &&str| match schema.format {
            None => has_logs,
            Some(format) => format == FORMAT || format == 2 && *name != "CLAIMS",
        };
        schema.lost = absent.into_iter().map(|table| table.0).filter(was_there).collect();
        match schema.format {
            None => schema.missing.push(head_row(&schema.name)),
            Some(..=FORMAT) => {}
            Some(newer) => refuse!(
                "The capture schema {} has format {newer}, and this release of hana-cdc reads format {FORMAT}. Use the newer release that wrote it.",
                schema.name
            ),
        }
        Ok(schema)
    }

    /// Finds the schema, and creates its shared tables or brings them to this format. Rivals may do so
    /// at once. `own_slot` is that of the state which is being restored.
    pub fn open(session: &mut Session, wanted: &str, own_slot: Option<&str>) -> Result<Self> {
        let mut schema = Self::find_as_it_is(session, wanted)?;
        if schema.lost.is_empty() {
            schema.upgrade(session, own_slot)?;
            schema.create_missing(session).map_err(|error| schema.explain(error))?;
            schema.missing.clear();
        }
        schema.require_usable(session).map(|()| schema)
    }

    /// Brings the schema to this format if it has an older one, and creates nothing otherwise.
    pub fn upgrade(&mut self, session: &mut Session, own_slot: Option<&str>) -> Result<()> {
        if self.is_outdated() {
            migrate::run(session, &self.name, &self.user, own_slot, |session| self.create_missing(session))?;
            (self.missing, self.format) = (Vec::new(), Some(FORMAT));
        }
        Ok(())
    }

    pub fn create_missing(&self, session: &mut Session) -> Result<()> {
        self.missing
            .iter()
            .try_for_each(|statement| session.execute_unless(&[code::TABLE_EXISTS, code::DUPLICATE_KEY], statement))
    }

    /// Adds the grant to an error about a privilege.
    pub fn explain(&self, error: Error) -> Error {
        if error.code != Some(code::NO_PRIVILEGE) {
            return error;
        }
        let grant = grants::on_schema(INSTALL_PRIVILEGES, &self.name, &self.user).printable();
        let to_run = grants::on_schema(RUN_PRIVILEGES, &self.name, &self.user).printable();
        Error::stop(format!(
            "{} lacks a privilege on the capture schema {}. Ask its owner to run `hana-cdc install` and {to_run}; or, to let this user install capture: {grant};\n{error}",
            self.user, self.name
        ))
    }
}
