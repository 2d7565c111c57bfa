//! The SQL for a user with the fewest privileges that its jobs need. It asks HANA nothing.

use std::collections::BTreeSet;

use super::Script;
use crate::{
    config::{Config, Entry, Path, Term},
    db::{abap, grants},
    model::{Error, Name, Result, names::fold, refuse},
    modes::log::stored::schema::RUN_PRIVILEGES,
};

/// How the user logs in.
#[derive(Clone, Copy)]
pub enum Login {
    Password,
    Ldap,
    Token,
    Certificate,
}

/// With `run_only`, the DBA installs capture, and the user gets no right to.
pub fn script(config: &Config, login: Login, run_only: bool) -> Result<Script> {
    if !config.excluded_tables.is_empty() {
        refuse!(
            "`setup` does not connect, so it cannot leave tables out of a grant. Remove --tables.exclude, and list the tables."
        );
    }
    let (user, capture_schema) = (&config.connect.settings.user, fold(&config.capture.schema));
    let installs = config.mode.has_log() && !run_only;
    let to_install = if config.mode.has_triggers() { "SELECT, TRIGGER" } else { "SELECT" };
    let mut script = Script::default();
    const BY_PROVIDER: &str =
        "The user. Fill in the subject that HANA is to expect, and the provider that vouches for it.";
    let (note, statements) = match login {
        Login::Password => {
            ("The user. Replace <password> with a password in double quotes.", grants::create_user(user).to_vec())
        }
        Login::Ldap => ("The user, whose password the directory checks.", vec![grants::create_ldap_user(user)]),
        Login::Token => (BY_PROVIDER, vec![grants::create_token_user(user)]),
        Login::Certificate => (BY_PROVIDER, vec![grants::create_certificate_user(user)]),
    };
    script.note(note);
    script.add(statements);
    script.note("The tables. Their owner runs this, or someone who may pass these privileges on.");
    let chosen = chosen(config)?;
    let on_chosen = |privileges, user: &str| {
        Vec::from_iter(chosen.iter().cloned().map(|(schema, table)| match table {
            Some(table) => grants::on_table(privileges, &Name { schema, table }, user),
            None => grants::on_schema(privileges, &schema, user),
        }))
    };
    script.add(on_chosen(if installs { to_install } else { "SELECT" }, user));
    if run_only && config.mode.has_log() {
        script.note("Replace <installer> with whoever will run `hana-cdc install`. Not even SYSTEM holds these by default.\nLeave this out if that user owns the tables.");
        script.add(on_chosen(to_install, grants::INSTALLER));
    }
    add_dictionary(&mut script, config, &chosen);
    if installs {
        script.note(match config.mode.has_triggers() {
            true => "The capture schema. Creating it is your consent that jobs add triggers to those tables.",
            false => "The capture schema. Creating it is your consent that jobs keep copies of those tables in it.",
        });
        script.add([grants::create_schema(&capture_schema, user)]);
    } else if config.mode.has_log() {
        script.note(
            "The capture schema. The installer runs this, so owns it, and adds the triggers with `hana-cdc install`.",
        );
        script.add([
            grants::create_own_schema(&capture_schema),
            grants::on_schema(RUN_PRIVILEGES, &capture_schema, user),
        ]);
    } else if config.polling.is_some() {
        script.note("Polling must see other users' open transactions, or it loses rows that commit late.");
        script.add([grants::catalog_read(user)]);
    }
    if config.mode.has_triggers() {
        script.note("It shows names and statistics, and no table's rows. Without it, a job cannot see that the system has\none host, so its sequences get no cache, and every write to these tables is slower.");
        script.add([grants::catalog_read(user)]);
    }
    Ok(script)
}

/// Nothing tells an ABAP schema here, and a grant on a table that is not there fails. So it is a statement only where
/// the options or a table's name call for it.
fn add_dictionary(script: &mut Script, config: &Config, chosen: &[(String, Option<String>)]) {
    let (user, sap) = (&config.connect.settings.user, &config.sap);
    for schema in BTreeSet::from_iter(chosen.iter().map(|(schema, _)| schema)) {
        let tables = chosen.iter().filter(|entry| entry.0 == *schema).map(|entry| entry.1.as_deref());
        // A grant on the whole schema covers its dictionary.
        let Some(tables) = tables.collect::<Option<Vec<_>>>() else { continue };
        let grants = abap::read_grants(schema, user, sap.uses_dictionary);
        if sap.uses_dictionary {
            script.note("ABAP's dictionary, for types, descriptions and redirected tables.");
            script.add(grants);
        } else if sap.reads_redirected_tables {
        } else if tables.into_iter().any(abap::is_known_as_redirected) {
            script.note("ABAP's list of tables, which tells whether it redirects one of these.");
            script.add(grants);
        } else {
            script.note(&format!(
                "If the schema is ABAP's, let jobs see which tables it redirects: {};",
                grants[0].printable()
            ));
        }
    }
}

/// Each schema with a table of it, or with `None` for all of them.
fn chosen(config: &Config) -> Result<Vec<(String, Option<String>)>> {
    let everything = Entry::new("*");
    let mut entries = Vec::from_iter(config.tables.iter().chain(&config.table));
    if entries.is_empty() {
        entries.push(&everything);
    }
    let grants = Vec::from_iter(entries.into_iter().map(|entry| granted(entry, config)));
    Error::all(grants.iter().filter_map(|grant| Some(grant.as_ref().err()?.message.clone())))?;
    Ok(grants.into_iter().flatten().flatten().collect())
}

fn granted(entry: &Entry, config: &Config) -> Result<Vec<(String, Option<String>)>> {
    let text = &entry.text;
    let tenant = Vec::from_iter(config.connect.settings.database.as_deref());
    let is_in_tenant = |path: &&Path| {
        path.database.iter().flatten().all(|database| database.matching(&tenant).is_ok_and(|found| !found.is_empty()))
    };
    let path = match entry.whole_schema.as_ref().filter(is_in_tenant).map_or(entry.path.as_ref(), Ok) {
        Ok(path) if is_in_tenant(&path) => path,
        Ok(_) => refuse!(
            "{text} names a database that --database-name does not. Write SCHEMA.TABLE, and put a name with a dot in double quotes."
        ),
        Err(problem) => refuse!("{text} {problem}."),
    };
    let schema = match (&path.schema, &config.schema) {
        (Some(schema), _) => Term::only_name(schema),
        (None, Some(schema)) => Some(schema.as_str()),
        (None, None) => {
            refuse!("Say whose tables the user reads: --schema-name SAPHANA for a whole schema, or SAPHANA.VBAK.")
        }
    };
    match schema {
        Some(schema) if path.table.iter().all(|table| !table.is_pattern() || table.is_everything()) => Ok(path
            .table
            .iter()
            .map(|table| (fold(schema), (!table.is_pattern()).then(|| fold(&table.text))))
            .collect()),
        _ => refuse!(
            "`setup` does not connect, so it cannot tell which tables {text} means. List them, or write SCHEMA.* for a whole schema."
        ),
    }
}
