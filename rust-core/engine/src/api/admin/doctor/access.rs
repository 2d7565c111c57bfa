//! The connection, its privacy, and the privileges on the tables.

use std::time::Instant;

use hana_wire::Trust;

use super::Verdict;
use crate::{
    api::admin::{Admin, captures, tables},
    config::{Config, Dialect},
    db::{Connector, Session, grants, select_row, server, sql, transport},
    model::{Result, names::fold, refuse},
    modes::log::life::{reconcile::Site, state::Phase},
};

/// A second user, who owns the scratch tables and holds no privilege on any log.
#[derive(Clone)]
pub struct Writer {
    pub(super) user: String,
    pub(super) connector: Connector,
}

impl Writer {
    /// Logs in as `admin` does, with the password in that environment variable.
    pub fn new(admin: &Admin, user: &str, password_variable: &str) -> Result<Self> {
        let mut options = admin.options.clone();
        options.retain(|name, _| !["password", "jwt.", "x509.", "login."].iter().any(|start| name.starts_with(start)));
        options.extend(
            [("username", user), ("password.env", password_variable)]
                .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        let connect = Config::new(&options, false, Dialect::Flags)?.connect;
        if connect.settings.user == admin.config.connect.settings.user {
            refuse!("--writer must be another user than the one that logs in.");
        }
        Ok(Self { connector: Connector::new(&connect, "", admin.connector.stop()), user: connect.settings.user })
    }
}

pub fn connection(admin: &Admin, session: &mut Session, version: &str) -> Result<Verdict> {
    let mut quickest = f64::MAX;
    for _ in 0..5 {
        let start = Instant::now();
        server::now(session)?;
        quickest = quickest.min(start.elapsed().as_secs_f64());
    }
    // Another connection asks for all that HANA may grant.
    let mut connect = admin.config.connect.with_current_credential()?;
    connect.settings.compression = true;
    let transport = transport::open(&connect, admin.stop())?.describe();
    Ok(Verdict::ok(format!("Version {version}, {:.1} ms for a trivial query.\nIt offers {transport}.", quickest * 1e3)))
}

pub fn hosts(session: &mut Session) -> Result<Verdict> {
    Ok(match server::index_servers(session)? {
        0 => Verdict::note(format!(
            "It does not. Sequences that it installs get no cache, which slows every write, until: {};",
            grants::catalog_read(&server::user(session)?).printable()
        )),
        1 => Verdict::ok("There is one, so sequences get a cache."),
        hosts => Verdict::note(format!("There are {hosts}, so sequences get no cache, which slows every write.")),
    })
}

pub fn tls(admin: &Admin) -> Verdict {
    let connect = &admin.config.connect;
    match connect.trust {
        _ if connect.settings.addresses.is_empty() => Verdict::skipped("ODBC's data source or key decides."),
        None => Verdict::note("It is not encrypted. Unless the network is trusted, set 'tls.mode' = 'verify'."),
        Some(Trust::Anyone) => {
            Verdict::note("It is encrypted, but the certificate is not checked. Set 'tls.mode' = 'verify'.")
        }
        Some(_) if connect.settings.tls.as_ref().is_some_and(|tls| !tls.verifies_server()) => {
            Verdict::note("It is encrypted, but a certificate of any name will do. Give 'tls.server-name' a name.")
        }
        Some(_) => Verdict::ok("It is encrypted, and the certificate is checked."),
    }
}

select_row! {
    struct PrivilegeRow {
        schema: Option<String> = "SCHEMA_NAME",
        /// None for the whole schema.
        object: Option<String> = "OBJECT_NAME",
        privilege: String = "PRIVILEGE",
    }
}

pub fn privileges(admin: &Admin, session: &mut Session) -> Result<Verdict> {
    if !admin.names_tables() {
        return Ok(Verdict::skipped("Name tables to have them checked."));
    }
    let mode = admin.config.mode;
    let user = server::user(session)?;
    let held: Vec<PrivilegeRow> = session.rows(&sql!(
        "SELECT DISTINCT {row} FROM SYS.EFFECTIVE_PRIVILEGES \
         WHERE USER_NAME = {user} AND PRIVILEGE IN ('SELECT', 'TRIGGER', 'CREATE ANY') AND IS_VALID = 'TRUE'",
        row = PrivilegeRow::select_list(),
        user
    ))?;
    let tables = tables::selected(admin, session)?;
    // A user who may not create a log is meant to run on what the DBA installs.
    let capture_schema = Some(fold(&admin.config.capture.schema));
    let installs = held.iter().any(|row| row.privilege == "CREATE ANY" && row.schema == capture_schema);
    let (mut faults, mut notes) = (String::new(), String::new());
    for table in &tables {
        let name = &table.name;
        let lacks = |privilege| {
            let mut on_table = held.iter().filter(|row| {
                row.schema.as_ref() == Some(&name.schema)
                    && row.object.as_ref().is_none_or(|object| *object == name.table)
            });
            let grant = grants::on_table(privilege, name, &user).printable();
            (!on_table.any(|row| row.privilege == privilege)).then_some(grant)
        };
        if let Some(grant) = lacks("SELECT") {
            faults += &format!("{name} cannot be read without: {grant};\n");
        } else if !mode.is_bounded() && !tables::can_follow(mode, table) {
            faults += &format!("{name} is no plain table with a primary key, so it can only be scanned.\n");
        } else if let Some(grant) = lacks("TRIGGER").filter(|_| mode.has_triggers() && installs) {
            notes += &format!("A job needs the DBA's `hana-cdc install` on {name}, or: {grant};\n");
        }
    }
    Ok(match (faults.is_empty(), notes.is_empty()) {
        (false, _) => Verdict::fail(faults + &notes),
        (true, false) => Verdict::note(notes),
        (true, true) => Verdict::ok(format!("{} table(s).", tables.len())),
    })
}

/// A user that owns no trigger may not be shown any, and its jobs would take them for dropped.
pub fn captures(session: &mut Session, site: &Site) -> Result<Verdict> {
    let mut known = captures::all(session, site).and_then(|all| site.observe(session, &all))?;
    known.retain(|seen| !matches!(seen.state().phase, Phase::Installing | Phase::Removing));
    let unsound = known.iter().filter(|seen| seen.gap().is_some() || seen.state().is_unlogged()).count();
    Ok(match unsound {
        0 => Verdict::ok(format!("{} capture(s).", known.len())),
        _ => Verdict::note(format!(
            "{unsound} of {} are broken, have no working triggers, or are hidden from this user. `hana-cdc status` names them.",
            known.len()
        )),
    })
}
