//! The tables whose true rows SQL cannot read: those that S/4HANA redirects to a view or has replaced, and those
//! that lie packed in another table.

use std::collections::BTreeMap;

use super::{Dictionary, filled, read_grants};
use crate::{
    db::{Session, select_row, sql},
    model::{Name, Result, Store, Table},
};

/// Tables that S/4HANA no longer keeps up, and what holds their data there.
const KNOWN: [(&[&str], &str); 7] = [
    (&["MSEG", "MKPF"], "Its documents are in MATDOC"),
    (
        &[
            "MARC", "MARD", "MCHB", "MSKU", "MSKA", "MKOL", "MSSA", "MSLB", "MSPR", "MARCH", "MARDH", "MCHBH", "MSKUH",
            "MSKAH", "MKOLH", "MSSAH", "MSLBH", "MSPRH", "MSSL", "MSSQ", "MSCD", "MSFD", "MSID",
        ],
        "Its master data is true, but its quantities are sums of MATDOC",
    ),
    (
        &["MBEW", "MBEWH", "EBEW", "OBEW", "QBEW", "VMBEW"],
        "Its master data is true, but its quantities and values are sums of ACDOCA",
    ),
    (&["COEP", "FAGLFLEXA", "ANEA", "ANEK", "ANEP", "ANLC", "ANLP", "BSIM"], "Most of its data is in ACDOCA"),
    (&["T012K"], "Its accounts are in the tables of bank account management"),
    (&["KONV"], "Its conditions are in PRCD_ELEMENTS"),
    (&["VBUK", "VBUP"], "Its statuses are in the documents' own tables, such as VBAK and VBAP"),
];
/// These may name no view. They are out of use on a system that has [`SIGN_OF_S4`].
const REPLACED: [&str; 3] = ["KONV", "VBUK", "VBUP"];
const SIGN_OF_S4: &str = "PRCD_ELEMENTS";

pub enum Redirect {
    ToView(String),
    Replaced,
    /// S/4HANA redirects a table of this name, and the user cannot see whether this system does.
    Suspected,
}

select_row! {
    struct HeaderRow {
        table: String = "TABNAME",
        class: Option<String> = "TABCLASS",
        container: Option<String> = "SQLTAB",
    }
}

fn whereabouts(table: &str) -> Option<&'static str> {
    KNOWN.iter().find(|known| known.0.contains(&table)).map(|known| known.1)
}

pub fn is_known_as_redirected(table: &str) -> bool {
    whereabouts(table).is_some()
}

/// Those of the tables that ABAP does not read itself. Outside ABAP's schemas this takes one statement.
pub fn redirects(session: &mut Session, tables: &[Table]) -> Result<BTreeMap<Name, Redirect>> {
    let mut found = BTreeMap::new();
    for dictionary in Dictionary::of_tables(session, tables)? {
        let own = tables.iter().filter(|table| table.name.schema == dictionary.schema && table.store != Store::Other);
        let names = Vec::from_iter(own.clone().map(|table| table.name.table.as_str()).chain([SIGN_OF_S4]));
        let views = dictionary.views(session, &names)?;
        let redirect = |table: &Table| {
            let name = table.name.table.as_str();
            let Some(views) = &views else {
                return (is_known_as_redirected(name) && table.looks_client_dependent()).then_some(Redirect::Suspected);
            };
            let is_replaced = REPLACED.contains(&name) && views.contains_key(SIGN_OF_S4);
            views.get(name).cloned().flatten().map(Redirect::ToView).or(is_replaced.then_some(Redirect::Replaced))
        };
        found.extend(own.filter_map(|table| Some((table.name.clone(), redirect(table)?))));
    }
    Ok(found)
}

impl Dictionary {
    /// The view, if any, of each table that it knows; `None` if the user may not read that.
    fn views(&self, session: &mut Session, tables: &[&str]) -> Result<Option<BTreeMap<String, Option<String>>>> {
        if !self.has("DD02L") {
            return Ok(None);
        } else if !self.has_column("DD02L", "VIEWREF") {
            // The release is older than redirection.
            return Ok(Some(BTreeMap::new()));
        }
        let rows: Option<Vec<(String, Option<String>)>> = Self::rows_about(session, tables, |tables| {
            let headers = self.table("DD02L");
            sql!(
                "SELECT TABNAME, VIEWREF FROM {headers} WHERE TABNAME IN ({tables}) AND AS4LOCAL = 'A'",
                headers,
                tables
            )
        })?;
        Ok(rows.map(|rows| rows.into_iter().map(|(table, view)| (table, filled(view))).collect()))
    }
}

impl Redirect {
    /// Why the table is not read, and what to do.
    pub fn explain(&self, name: &Name, user: &str) -> String {
        let data = whereabouts(&name.table).map(|place| format!(" {place}.")).unwrap_or_default();
        let problem = match self {
            Self::ToView(view) => format!(
                "ABAP redirects {name} to the view {view}, so the table itself has missing or stale data.{data} \
                 Read the table that holds the data, or copy the view, or follow it with 'capture.mode' = 'compare'."
            ),
            Self::Replaced => format!("S/4HANA has replaced {name}, which gets no new rows.{data} Read them there."),
            Self::Suspected => format!(
                "On S/4HANA, ABAP redirects {name}, and the table itself has missing or stale data.{data} \
                 {user} cannot see whether that is so here. To settle it, ask the DBA to run: {};",
                read_grants(&name.schema, user, false)[0].printable()
            ),
        };
        format!("{problem} To read the table as it is stored, set 'sap.redirected-tables' = 'read'.")
    }
}

/// Why HANA has no such table, if ABAP has it as a pool or cluster table.
pub fn explain_missing(session: &mut Session, name: &Name) -> Result<Option<String>> {
    let dictionaries = Dictionary::of_schemas(session, [&name.schema])?;
    let Some(dictionary) = dictionaries.iter().find(|dictionary| dictionary.has("DD02L")) else { return Ok(None) };
    let rows: Option<Vec<HeaderRow>> = Dictionary::rows_about(session, &[&name.table], |tables| {
        let (row, headers) = (HeaderRow::select_list(), dictionary.table("DD02L"));
        sql!("SELECT {row} FROM {headers} WHERE TABNAME IN ({tables}) AND AS4LOCAL = 'A'", row, headers, tables)
    })?;
    Ok(rows.into_iter().flatten().find_map(|HeaderRow { table, class, container }| {
        let kind = filled(class).filter(|class| class == "POOL" || class == "CLUSTER")?.to_lowercase();
        let container = filled(container).unwrap_or_else(|| "another table".to_owned());
        Some(format!(
            "{}.{table} is a {kind} table of ABAP's. Its rows lie packed in {container}, where only ABAP can read them. \
             Have it converted to a transparent table, or extract it through ABAP.",
            name.schema
        ))
    }))
}
