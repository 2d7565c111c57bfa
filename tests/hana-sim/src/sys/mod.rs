//! The views of SYS and SIM. Their rows are worked out for each execution and bound as one JSON
//! parameter, so they show the present whatever the reader's snapshot, as HANA's do.

mod activity;
mod indexes;
mod narrowing;
mod objects;
mod privileges;
mod storage;
mod views;

use crate::catalog::{self, Catalog, Header, Key, Table};
use crate::error::Result;
use crate::server::{Link, Server};
use crate::text::json;
use crate::types::{Kind, Type};
use crate::value::Value;
pub use narrowing::Reading;
use std::collections::HashSet;
use std::sync::Arc;

pub struct View {
    pub schema: &'static str,
    pub name: &'static str,
    /// Names, each with the letter of its type unless that is NVARCHAR(256): see `columns`.
    columns: &'static str,
    rows: fn(&Viewer) -> Result<Rows>,
}

type Rows = Vec<Vec<String>>;

struct Viewer<'a> {
    server: &'a Server,
    link: &'a Link,
    catalog: Arc<Catalog>,
    sees_all: bool,
    /// The name of each column that the statement reads.
    read: &'a [Option<&'static str>],
    /// The only objects that the statement can be about, if that is known.
    names: Option<HashSet<&'a str>>,
}

const fn sys(name: &'static str, columns: &'static str, rows: fn(&Viewer) -> Result<Rows>) -> View {
    View { schema: "SYS", name, columns, rows }
}

/// Each view of SYS also has a public synonym.
pub fn find(schema: Option<&str>, name: &str) -> Option<&'static View> {
    let schema = schema.filter(|schema| *schema != "PUBLIC").unwrap_or("SYS");
    [objects::VIEWS, views::VIEWS, indexes::VIEWS, storage::VIEWS, privileges::VIEWS, activity::VIEWS]
        .into_iter()
        .flatten()
        .find(|view| view.schema == schema && view.name == name)
}

/// PostgreSQL's expression for a cell of a view with this alias.
pub fn cell(alias: &str, index: usize) -> String {
    format!("({alias}.r ->> {index})")
}

impl View {
    /// The name, the type, and the function, if any, with which PostgreSQL measures the value when a query needs it.
    pub fn columns(&self) -> impl Iterator<Item = (&'static str, Type, Option<&'static str>)> {
        self.columns.split_whitespace().map(|column| {
            let (name, letter) = column.split_once(':').unwrap_or((column, ""));
            let ty = match letter {
                "s" => Kind::SmallInt.into(),
                "i" => Kind::Integer.into(),
                "b" | "h_count" | "h_size" => Kind::BigInt.into(),
                "d" => Kind::Decimal.into(),
                "t" => Kind::Timestamp.into(),
                "bool" => Kind::Boolean.into(),
                "lob" => Kind::NClob.into(),
                length => Type::sized(Kind::NVarchar, length.parse().unwrap_or(256)),
            };
            (name, ty, letter.starts_with("h_").then_some(letter))
        })
    }
}

impl Reading {
    /// With only the cells that `sql` reads, since parsing them is most of the cost.
    pub fn rows(&self, server: &Server, link: &Link, sql: &str, params: &[Value]) -> Result<String> {
        let (view, catalog, names) = (self.view, server.catalog(), self.names(params));
        let is_read = |index| sql.contains(&cell("", index)[1..]);
        let read = Vec::from_iter(view.columns().enumerate().map(|(index, (name, ..))| is_read(index).then_some(name)));
        let viewer = Viewer { server, link, sees_all: catalog.reads_catalog(&link.user), catalog, read: &read, names };
        let mut out = String::from("[");
        for row in (view.rows)(&viewer)? {
            let cells = row.iter().zip(&read).map(|(cell, read)| if read.is_some() { cell.as_str() } else { "null" });
            out.extend([if out.len() > 1 { ",[" } else { "[" }, &Vec::from_iter(cells).join(","), "]"]);
        }
        Ok(out + "]")
    }
}

impl Viewer<'_> {
    fn sees(&self, key: &Key, header: &Header) -> bool {
        self.sees_all || self.catalog.holds(&self.link.user, &key.0, Some(header), |_| true)
    }

    fn asks_about(&self, key: &Key) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(&*key.1))
    }

    /// Without table functions.
    fn views(&self) -> impl Iterator<Item = (&Key, &catalog::View)> {
        self.views_and_functions().filter(|(_, view)| !view.kind.is_function())
    }

    fn views_and_functions(&self) -> impl Iterator<Item = (&Key, &catalog::View)> {
        self.catalog.views.iter().map(|(key, view)| (key, &**view)).filter(|(key, view)| self.sees(key, &view.header))
    }

    fn tables(&self) -> impl Iterator<Item = (&Key, &Table)> {
        self.catalog
            .tables
            .iter()
            .map(|(key, table)| (key, &**table))
            .filter(|(key, table)| self.asks_about(key) && self.sees(key, &table.header))
    }
}

trait Cell {
    fn json(&self) -> String;
}

/// The rows of a table that meet a condition. PostgreSQL counts them only if the query needs it.
struct Count(i64, String);

impl Cell for Count {
    fn json(&self) -> String {
        json(&format!("t{} WHERE {}", self.0, self.1))
    }
}

impl Cell for bool {
    fn json(&self) -> String {
        json(if *self { "TRUE" } else { "FALSE" })
    }
}

impl<T: Cell> Cell for Option<T> {
    fn json(&self) -> String {
        self.as_ref().map_or("null".into(), T::json)
    }
}

macro_rules! printed_cells {
    ($($ty:ty),*) => {$(
        impl Cell for $ty {
            fn json(&self) -> String {
                json(&self.to_string())
            }
        }
    )*};
}
printed_cells!(&str, String, &String, u16, i32, u32, i64, u64, usize);

const NULL: Option<&str> = None;

macro_rules! row {
    ($($cell:expr),* $(,)?) => {
        vec![$($crate::sys::Cell::json(&$cell)),*]
    };
}
use row;
