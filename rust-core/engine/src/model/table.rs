//! A table or view, as HANA's catalog describes it.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{HanaType, Meaning, Result, digest, names, refuse};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name {
    pub schema: String,
    pub table: String,
}

impl Name {
    pub fn new(schema: &str, table: &str) -> Self {
        Self { schema: schema.to_owned(), table: table.to_owned() }
    }

    /// As an entry of `tables` that means this table alone.
    pub fn entry(&self) -> String {
        let spell = |name: &str| match name.chars().all(|c| c.is_alphanumeric() || "_/".contains(c)) {
            true => name.to_owned(),
            false => format!("\"{}\"", name.replace('"', "\"\"")),
        };
        format!("{}.{}", spell(&self.schema), spell(&self.table))
    }

    /// As it must be printed in a command.
    pub fn argument(&self) -> String {
        names::shell_word(&self.entry())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.schema, self.table)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Store {
    Column,
    Row,
    /// A view, or a table whose rows lie elsewhere.
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: Name,
    pub oid: i64,
    pub store: Store,
    pub comment: Option<String>,
    pub columns: Vec<Column>,
    /// The primary key, or else the oldest unique index on NOT NULL columns, as indexes into `columns`.
    pub key: Vec<usize>,
    /// ABAP's TCURX, if the table has an amount to scale.
    pub currency_decimals: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub hana_type: HanaType,
    pub masked: bool,
    pub comment: Option<String>,
    /// Tells the column from a later one of the same name.
    pub id: Option<i64>,
    /// Under `sap.dictionary`, what ABAP says that it holds.
    pub meaning: Option<Meaning>,
}

impl Table {
    /// The column that a user means by `wanted`.
    pub fn find(&self, wanted: &str) -> Result<usize> {
        let numbered: Vec<_> = self.columns.iter().enumerate().collect();
        match names::find(wanted, &numbered, |(_, column)| &column.name)? {
            Some((index, _)) => Ok(*index),
            None => {
                let hint = names::suggest(wanted, self.columns.iter().map(|column| column.name.as_str()));
                refuse!("Table {} has no column {wanted}.{hint} `hana-cdc ddl` prints its columns.", self.name)
            }
        }
    }

    /// The column that an option names, which HANA must be able to compare.
    pub fn find_plain(&self, wanted: &str, option: &str) -> Result<usize> {
        let index = self.find(wanted).map_err(|error| error.during(format!("Option '{option}'")))?;
        let Column { name, hana_type, .. } = &self.columns[index];
        if !hana_type.is_plain() {
            refuse!(
                "Option '{option}': HANA cannot compare column {name} of {}, which is {hana_type}. Choose another.",
                self.name
            );
        }
        Ok(index)
    }

    pub fn column(&self, exact_name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == exact_name)
    }

    pub fn position(&self, exact_name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == exact_name)
    }

    /// Makes the columns that are named like another table's key its own key, if it has them all.
    pub fn take_key_of(&mut self, other: &Self) {
        self.key =
            other.key_columns().map(|column| self.position(&column.name)).collect::<Option<_>>().unwrap_or_default();
    }

    /// Stands for the names of the key's columns, in order.
    pub fn key_digest(&self) -> String {
        digest(self.key_columns().map(|column| &column.name))
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key_columns().map(|column| column.name.clone()).collect()
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.key.iter().map(|index| &self.columns[*index])
    }
}
