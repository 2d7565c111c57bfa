//! Tells the statements that psqlODBC sends for itself, a fixed list, from the application's.

#[derive(Clone)]
pub enum Piece {
    Hana(String),
    /// The cursor's name, the application's query, and the parameters that psqlODBC wrote into it.
    Declare(String, String, Vec<String>),
    Fetch(String, usize),
    Close(String),
    Deallocate(String),
    Transaction(&'static str),
    Timeout(u64),
    /// A column's name, and its one value if it has any.
    Canned(&'static str, Option<&'static str>),
    /// With its tag. Savepoints are among these, since a failed statement ends no transaction here.
    Ignored(&'static str),
}

const IGNORED: [(&str, &str); 7] = [
    ("SET DateStyle", "SET"),
    ("SET extra_float_digits", "SET"),
    ("set client_encoding", "SET"),
    ("SAVEPOINT _", "SAVEPOINT"),
    ("RELEASE _", "RELEASE"),
    ("ROLLBACK to _", "ROLLBACK"),
    ("ROLLBACK TO _", "ROLLBACK"),
];

fn own(sql: &str) -> Option<Piece> {
    let named = |prefix: &str| sql.strip_prefix(prefix)?.split_once('"').map(|(name, rest)| (name.to_owned(), rest));
    if let Some((name, rest)) = named("declare \"") {
        let (query, params) = lift_params(rest.split_once(" for ")?.1.trim_end_matches(" for read only"));
        return Some(Piece::Declare(name, query, params));
    }
    if let Some((count, name)) = sql.strip_prefix("fetch ").and_then(|rest| rest.split_once(" in ")) {
        return Some(Piece::Fetch(name.trim_matches('"').to_owned(), count.parse().ok()?));
    }
    if let Some(level) = sql.strip_prefix("SET SESSION CHARACTERISTICS AS ") {
        return Some(Piece::Hana(format!("SET {level}")));
    }
    match sql {
        "show transaction_isolation" => {
            return Some(Piece::Canned("transaction_isolation", Some("read committed")));
        }
        "show max_identifier_length" => {
            return Some(Piece::Canned("max_identifier_length", Some("127")));
        }
        "select oid, typbasetype from pg_type where typname = 'lo'" => {
            return Some(Piece::Canned("oid", None));
        }
        _ => {}
    }
    None.or_else(|| {
        ["BEGIN", "COMMIT", "ROLLBACK"].into_iter().find(|verb| verb.eq_ignore_ascii_case(sql)).map(Piece::Transaction)
    })
    .or_else(|| named("close \"").map(|(name, _)| Piece::Close(name)))
    .or_else(|| named("DEALLOCATE \"").map(|(name, _)| Piece::Deallocate(name)))
    .or_else(|| sql.strip_prefix("SET statement_timeout = ")?.parse().ok().map(Piece::Timeout))
    .or_else(|| IGNORED.iter().find(|(start, _)| sql.starts_with(start)).map(|(_, tag)| Piece::Ignored(tag)))
}

/// Also turns psqlODBC's `$1` back into the application's `?`.
pub fn split(query: &str) -> Vec<Piece> {
    let (mut parts, mut quote, mut chars) = (vec![String::new()], None, query.chars().peekable());
    while let (Some(c), Some(part)) = (chars.next(), parts.last_mut()) {
        match (c, quote) {
            (';', None) => parts.push(String::new()),
            ('$', None)
                if !part.ends_with(|c: char| c.is_alphanumeric() || c == '_')
                    && chars.peek().is_some_and(char::is_ascii_digit) =>
            {
                while chars.next_if(char::is_ascii_digit).is_some() {}
                part.push('?');
            }
            _ => {
                part.push(c);
                if matches!(c, '\'' | '"') && quote.is_none_or(|open| open == c) {
                    quote = quote.xor(Some(c));
                }
            }
        }
    }
    // A trigger's body has semicolons of its own.
    let (mut pieces, mut continues) = (Vec::new(), false);
    for part in parts.iter().filter(|part| !part.trim().is_empty()) {
        let own = own(part.trim());
        match (&own, pieces.last_mut()) {
            (None, Some(Piece::Hana(sql))) if continues => *sql += &format!(";{part}"),
            _ => pieces.push(own.clone().unwrap_or_else(|| Piece::Hana(part.clone()))),
        }
        continues = own.is_none();
    }
    pieces
}

/// In a cursor's query psqlODBC spells parameters as literals. Those that only PostgreSQL can read,
/// `'\x00'` and `'1'::float8`, become parameters again.
fn lift_params(mut rest: &str) -> (String, Vec<String>) {
    let (mut query, mut params) = (String::new(), Vec::new());
    while let Some(start) = rest.find(['\'', '"']) {
        let quote = &rest[start..=start];
        let mut end = start;
        while rest[end..].starts_with(quote) {
            end = rest[end + 1..].find(quote).map_or(rest.len(), |length| end + length + 2);
        }
        let (quoted, after) = (&rest[start..end], &rest[end..]);
        let uncast = after.strip_prefix("::").map(|cast| cast.trim_start_matches(char::is_alphanumeric));
        query += &rest[..start];
        match quoted.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')) {
            Some(text) if uncast.is_some() || text.starts_with("\\x") => {
                params.push(text.replace("''", "'"));
                query.push('?');
                rest = uncast.unwrap_or(after);
            }
            _ => {
                query += quoted;
                rest = after;
            }
        }
    }
    (query + rest, params)
}
