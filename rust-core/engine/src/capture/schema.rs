//! The capture schema. Its existence is the DBA's consent, so nothing here creates it.

use super::FORMAT;
use crate::{
    Error, Result,
    catalog::Directory,
    error::code,
    refuse,
    session::Session,
    sql::{self, Sql, install::SHARED_TABLES},
};

/// What a user needs on a capture schema that it does not own: to run, and also to install.
pub const RUN_PRIVILEGES: &str = "SELECT, INSERT, UPDATE, DELETE";
pub const INSTALL_PRIVILEGES: &str = "CREATE ANY, DROP, INDEX, SELECT, INSERT, UPDATE, DELETE";

pub struct Schema {
    /// As HANA spells it.
    pub name: String,
    pub user: String,
    /// What is left to create before a capture can be installed.
    pub missing: Vec<Sql>,
}

impl Schema {
    /// Finds the schema and checks its format, and changes nothing.
    pub fn find(session: &mut Session, wanted: &str) -> Result<Self> {
        let mut directory = Directory::open(session)?;
        let user = directory.user.clone();
        let Some(name) = directory.schema(wanted)? else {
            refuse!(
                "The capture schema {wanted} does not exist, or {user} may not see it. Capture installs triggers, so the DBA must consent by running: {}; \
                 `hana-cdc setup` prints this with the grants, and 'capture.schema' names another schema.",
                sql::install::create_schema(&wanted.to_uppercase(), &user).printable()
            );
        };
        let present = directory.list(&name)?;
        let absent = SHARED_TABLES.into_iter().filter(|table| present.iter().all(|(name, _)| name != table.0));
        let mut schema =
            Self { missing: absent.map(|table| sql::install::create_shared(&name, table)).collect(), name, user };
        let format = match present.iter().any(|(name, _)| name == "HEAD") {
            true => session.row(&sql::records::format(&schema.name)).map_err(|error| schema.explain(error))?.number(0),
            false => None,
        };
        match format {
            None => schema.missing.extend(sql::install::first_epoch(&schema.name)),
            Some(FORMAT) => {}
            Some(newer) => refuse!(
                "The capture schema {} has format {newer}, and this release of hana-cdc reads format {FORMAT}. Use the newer release that wrote it.",
                schema.name
            ),
        }
        Ok(schema)
    }

    /// Finds the schema and creates its shared tables. Rivals may do so at once.
    pub fn open(session: &mut Session, wanted: &str) -> Result<Self> {
        let mut schema = Self::find(session, wanted)?;
        for statement in std::mem::take(&mut schema.missing) {
            session
                .execute_unless(&[code::TABLE_EXISTS, code::DUPLICATE_KEY], &statement)
                .map_err(|error| schema.explain(error))?;
        }
        Ok(schema)
    }

    /// Adds the grant to an error about a privilege.
    pub fn explain(&self, error: Error) -> Error {
        if error.code != Some(code::NO_PRIVILEGE) {
            return error;
        }
        let grant = sql::install::grant_on_schema(INSTALL_PRIVILEGES, &self.name, &self.user).printable();
        Error::stop(format!(
            "{} lacks a privilege on the capture schema {}. Ask the DBA to run: {grant};\n{error}",
            self.user, self.name
        ))
    }
}
