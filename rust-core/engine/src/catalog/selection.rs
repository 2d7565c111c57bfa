//! From the names and patterns that users write to the tables that they mean.

use std::collections::BTreeMap;

use regex_lite::RegexBuilder;

use super::Name;
use crate::{Config, Error, Result, names, refuse, session::Session, sql};

const MAX_TABLES: usize = 5000;

/// The schemas and their tables, each list fetched once.
pub struct Directory<'a> {
    session: &'a mut Session,
    pub user: String,
    pub schemas: Vec<String>,
    own_schema: String,
    /// Names, and whether each is a view.
    listed: BTreeMap<String, Vec<(String, bool)>>,
}

impl<'a> Directory<'a> {
    pub fn open(session: &'a mut Session) -> Result<Self> {
        let own = session.row(&sql::catalog::user())?;
        let schemas = session.rows(&sql::catalog::schemas())?.iter().map(|row| row.text(0)).collect();
        Ok(Self { session, user: own.text(0), schemas, own_schema: own.text(1), listed: BTreeMap::new() })
    }

    pub fn schema(&self, wanted: &str) -> Result<Option<String>> {
        Ok(names::find(wanted, &self.schemas, |name| name)?.cloned())
    }

    /// The schema's tables and views, and whether each is a view.
    pub fn list(&mut self, schema: &str) -> Result<&[(String, bool)]> {
        if !self.listed.contains_key(schema) {
            let rows = self.session.rows(&sql::catalog::names(schema))?;
            self.listed.insert(schema.to_owned(), rows.iter().map(|row| (row.text(0), row.int(1) == 1)).collect());
        }
        Ok(&self.listed[schema])
    }

    pub fn table(&mut self, schema: &str, wanted: &str) -> Result<Option<Name>> {
        let Some(schema) = self.schema(schema)? else {
            return Ok(None);
        };
        let found = names::find(wanted, self.list(&schema)?, |entry| &entry.0)?;
        Ok(found.map(|entry| Name::new(&schema, &entry.0)))
    }

    /// A name may hold dots, so it is tried whole before it is read as `SCHEMA.TABLE`.
    fn literal(&mut self, schema: &str, entry: &str) -> Result<Option<Name>> {
        let splits = entry.match_indices('.').map(|(at, _)| (&entry[..at], &entry[at + 1..]));
        for (schema, table) in [(schema, entry)].into_iter().chain(splits) {
            if let Some(name) = self.table(schema, table)? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    fn missing(&mut self, schema: &str, entry: &str) -> Result<Error> {
        let qualified = entry.split_once('.').and_then(|(schema, table)| Some((self.schema(schema).ok()??, table)));
        let (schema, table) = qualified.unwrap_or((schema.to_owned(), entry));
        let hint = names::suggest(table, self.list(&schema)?.iter().map(|entry| entry.0.as_str()));
        let grant = sql::install::grant("SELECT", &Name::new(&schema, table), &self.user).printable();
        Ok(Error::stop(format!(
            "Table {schema}.{table} does not exist, or {} may not see it.{hint} Check 'schema-name' and the table's name, or ask the DBA to run: {grant};",
            self.user
        )))
    }

    /// The tables that one entry of a list names or matches.
    fn expand(&mut self, schema: &str, entry: &str, option: &str, capture_schema: &str) -> Result<Vec<Name>> {
        if let Some(name) = self.literal(schema, entry)? {
            return Ok(vec![name]);
        }
        let parts = match entry.strip_suffix(".*") {
            Some(whole) if self.schema(whole)?.is_some() => vec![whole.to_owned(), ".*".to_owned()],
            _ => pattern_parts(entry),
        };
        let (schemas, tables) = match &parts[..] {
            [tables] => (vec![schema.to_owned()], tables),
            [schemas, tables] | [_, schemas, tables] => {
                let is_system =
                    |name: &str| name == "SYS" || name.starts_with("_SYS") || name.eq_ignore_ascii_case(capture_schema);
                let open = self.schemas.iter().map(String::as_str).filter(|name| !is_system(name));
                (matching(schemas, open, option)?, tables)
            }
            _ => refuse!(
                "Option '{option}' has too many dots in {entry}. Write SCHEMA.TABLE, and \\. for any character."
            ),
        };
        let mut found = Vec::new();
        for schema in schemas {
            let listed = self.list(&schema)?.iter().filter(|entry| !entry.1).map(|entry| entry.0.as_str());
            found.extend(matching(tables, listed, option)?.iter().map(|table| Name::new(&schema, table)));
        }
        Ok(found)
    }
}

/// The tables that the options choose, in the order given.
pub fn select(session: &mut Session, config: &Config) -> Result<Vec<Name>> {
    let mut directory = Directory::open(session)?;
    let wanted = config.schema.clone().unwrap_or_else(|| directory.own_schema.clone());
    let Some(schema) = directory.schema(&wanted)? else {
        let hint = names::suggest(&wanted, directory.schemas.iter().map(String::as_str));
        refuse!("Schema {wanted} does not exist, or {} may not see it.{hint} Check 'schema-name'.", directory.user);
    };
    let mut chosen = Vec::new();
    if let Some(table) = &config.table {
        match directory.literal(&schema, table)? {
            Some(name) => chosen.push(name),
            None => return Err(directory.missing(&schema, table)?),
        }
    } else if config.tables.is_none() {
        refuse!("Option 'table-name' is missing. Give it, or in YAML and DataStream 'tables'.");
    }
    let mut seen = std::collections::BTreeSet::new();
    for entry in entries(config.tables.as_deref()) {
        let found = directory.expand(&schema, entry, "tables", &config.capture.schema)?;
        if found.is_empty() && entry.contains(['*', '+', '?', '[', '(', '|', '\\']) {
            refuse!(
                "Option 'tables': no table that {} may see matches {entry}. A dot separates schema and table, and \\. is any character, as in {schema}.ORDER_\\.*",
                directory.user
            );
        } else if found.is_empty() {
            return Err(directory.missing(&schema, entry)?);
        }
        chosen.extend(found.into_iter().filter(|name| seen.insert(name.clone())));
    }
    for entry in entries(config.excluded_tables.as_deref()) {
        for name in directory.expand(&schema, entry, "tables.exclude", &config.capture.schema)? {
            seen.remove(&name);
        }
    }
    chosen.retain(|name| config.table.is_some() || seen.contains(name));
    match chosen.len() {
        0 => refuse!("Options 'tables' and 'tables.exclude' leave no table. Correct one of them."),
        1..=MAX_TABLES => Ok(chosen),
        count => refuse!("Option 'tables' chooses {count} tables, and a source takes {MAX_TABLES}. Narrow it."),
    }
}

/// Splits at commas and line ends, except inside a pattern's brackets.
pub fn entries(list: Option<&str>) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let separates = move |character| {
        depth += i32::from(matches!(character, '{' | '[')) - i32::from(matches!(character, '}' | ']'));
        depth == 0 && matches!(character, ',' | '\n')
    };
    list.unwrap_or_default().split(separates).map(str::trim).filter(|entry| !entry.is_empty())
}

/// Flink CDC's syntax: a dot separates, and `\.` is any character. So is a dot that is repeated,
/// as in `ORDER_.*`, which could mean nothing else.
fn pattern_parts(entry: &str) -> Vec<String> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    let mut characters = entry.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, characters.peek()) {
            ('\\', Some('.')) => part.extend(characters.next()),
            ('.', next) if !matches!(next, Some('*' | '+' | '?' | '{')) => parts.push(std::mem::take(&mut part)),
            _ => part.push(character),
        }
    }
    parts.push(part);
    parts
}

/// The names that match whole; in any letter case only if none matches in its own.
fn matching<'a>(pattern: &str, among: impl Iterator<Item = &'a str> + Clone, option: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for any_case in [false, true] {
        let regex = RegexBuilder::new(&format!("^(?:{})$", pattern.trim())).case_insensitive(any_case).build();
        let regex = regex.map_err(|error| {
            Error::stop(format!(
                "Option '{option}' has the bad pattern {pattern}: {error}. Correct it; \\.* is any text."
            ))
        })?;
        found.extend(among.clone().filter(|name| regex.is_match(name)).map(str::to_owned));
        if !found.is_empty() {
            break;
        }
    }
    Ok(found)
}
