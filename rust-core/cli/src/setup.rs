//! `setup`: the SQL for a user with the fewest privileges that its jobs need. It asks HANA nothing.

use clap::ArgMatches;
use hana_engine::{
    Config, Result,
    capture::schema::RUN_PRIVILEGES,
    catalog::Name,
    config::Mode,
    names::{self, fold},
    refuse,
    sql::{install, operator},
};

use crate::{
    context::{self, has_any},
    report::{Report, Script},
};

pub fn run(args: &ArgMatches) -> Result<Report> {
    let config = offline_config(args)?;
    if config.excluded_tables.is_some() {
        refuse!(
            "`setup` does not connect, so it cannot leave tables out of a grant. Remove --tables.exclude, and list the tables."
        );
    }
    let (user, capture_schema) = (&config.connect.settings.user, fold(&config.capture.schema));
    let installs = config.mode.has_log() && !args.get_flag("run-only");
    let privileges = if installs { "SELECT, TRIGGER" } else { "SELECT" };
    let mut script = Script::default();
    script.note("The user. Replace <password> with a password in double quotes.");
    script.add(operator::create_user(user));
    script.note("The tables. Their owner runs this, or someone who may pass these privileges on.");
    for (schema, table) in chosen(&config)? {
        script.add([match table {
            Some(table) => install::grant(privileges, &Name { schema, table }, user),
            None => install::grant_on_schema(privileges, &schema, user),
        }]);
    }
    if installs {
        script.note("The capture schema. Creating it is your consent that jobs add triggers to those tables.");
        script.add([install::create_schema(&capture_schema, user)]);
    } else if config.mode.has_log() {
        script.note("The capture schema. You own it, and add the triggers with `hana-cdc install`.");
        script.add([
            operator::create_own_schema(&capture_schema),
            install::grant_on_schema(RUN_PRIVILEGES, &capture_schema, user),
        ]);
    } else if config.mode == Mode::Timestamp {
        script.note("Polling must see other users' open transactions, or it loses rows that commit late.");
        script.add([install::grant_catalog_read(user)]);
    }
    Ok(script.report())
}

/// Checks the options as a job would, with stand-ins for those that only a job needs.
fn offline_config(args: &ArgMatches) -> Result<Config> {
    let mut options = context::options(args)?;
    options.retain(|name, _| !name.starts_with("password"));
    let url_has_user = options.get("url").is_some_and(|url| url.to_lowercase().replace(' ', "").contains("user="));
    let mut assume = |name: &str, value: &str, unless: &[&str]| {
        if !has_any(&options, unless) {
            options.insert(name.to_owned(), value.to_owned());
        }
    };
    assume("hostname", "localhost", &["hostname", "url"]);
    if !url_has_user {
        assume("username", "CDC_USER", &["username"]);
    }
    assume("password", "unknown", &[]);
    context::assume_polling(&mut options);
    Config::new(&options, false)
}

/// Each schema with a table of it, or with `None` for all of them.
fn chosen(config: &Config) -> Result<Vec<(String, Option<String>)>> {
    let list = config.tables.iter().flat_map(|list| split(list, &[',', '\n']));
    let mut entries: Vec<_> = list.chain(config.table.as_deref()).filter(|entry| !entry.is_empty()).collect();
    if entries.is_empty() {
        entries.push("*");
    }
    let read = |entry: &str| {
        let is_pattern =
            |name: &str| names::unquote(name) == name && name.contains(['*', '+', '?', '[', '(', '|', '\\']);
        let (schema, table) = match (&split(entry, &['.'])[..], config.schema.as_deref()) {
            ([table], Some(schema)) => (schema, *table),
            ([schema, table], _) => (*schema, *table),
            ([_], None) => {
                refuse!("Say whose tables the user reads: --schema-name SAPHANA for a whole schema, or SAPHANA.VBAK.")
            }
            _ => ("*", ""),
        };
        if is_pattern(schema) || table != "*" && is_pattern(table) || table.is_empty() {
            refuse!(
                "`setup` does not connect, so it cannot tell which tables {entry} means. List them, or write SCHEMA.* for a whole schema. Put a name with a dot in double quotes."
            );
        }
        Ok((fold(schema), (table != "*").then(|| fold(table))))
    };
    entries.into_iter().map(read).collect()
}

/// Splits outside double quotes.
fn split<'a>(text: &'a str, separators: &[char]) -> Vec<&'a str> {
    let mut quoted = false;
    let separates = |character| {
        quoted ^= character == '"';
        !quoted && separators.contains(&character)
    };
    text.split(separates).map(str::trim).collect()
}
