//! Session variables, which decide what a view shows.

use std::collections::BTreeMap;

use super::options::Options;
use crate::model::{Store, Table, digest};

/// The prefix of their options.
pub const PREFIX: &str = "session.variable.";
/// CDS view entities filter on the first, and older CDS views on the second.
pub const CLIENT_NAMES: [&str; 2] = ["CDS_CLIENT", "CLIENT"];
/// HANA tells names apart by their letter case, but nobody means another variable by `cds_client`.
const WELL_KNOWN: [&str; 5] = ["CDS_CLIENT", "CLIENT", "APPLICATIONUSER", "LOCALE_SAP", "SAP_SYSTEM_DATE"];
/// `SESSION_CONTEXT` gives no more of a value.
const MAX_LENGTH: usize = 512;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables {
    named: BTreeMap<String, String>,
    /// From `sap.client`.
    client: Option<String>,
}

impl Variables {
    pub(super) fn add(&mut self, name: &str, value: &str) -> Result<(), String> {
        let (name, value) = (name.trim(), value.trim());
        let name = WELL_KNOWN.into_iter().find(|known| known.eq_ignore_ascii_case(name)).unwrap_or(name);
        if !(1..=MAX_LENGTH).contains(&name.chars().count()) || value.chars().count() > MAX_LENGTH {
            Err(format!("A session variable needs a name. That and its value may each have {MAX_LENGTH} characters."))
        } else if name.eq_ignore_ascii_case("APPLICATION") {
            Err("To set the session variable APPLICATION, use 'application-name'.".to_owned())
        } else if self.named.insert(name.to_owned(), value.to_owned()).is_some_and(|other| other != value) {
            Err(format!("The session variable {name} is given two values. Keep one of them."))
        } else {
            Ok(())
        }
    }

    pub(super) fn with_client(&self, options: &Options) -> Self {
        let client = super::sap::client(options);
        let differs = |name: &&str| self.named.get(*name).zip(client.as_ref()).is_some_and(|(own, sap)| own != sap);
        if let Some(name) = CLIENT_NAMES.into_iter().find(differs) {
            options.note(format!("The session variable {name} differs from 'sap.client'. Keep one of them."));
        }
        Self { client, ..self.clone() }
    }

    /// What is set on each connection.
    pub fn all(&self) -> BTreeMap<&str, &str> {
        let client = self.client.iter().flat_map(|client| CLIENT_NAMES.map(|name| (name, client.as_str())));
        client.chain(self.named.iter().map(|(name, value)| (name.as_str(), value.as_str()))).collect()
    }

    /// Stands for those that are named one by one, if the table's rows can depend on them.
    pub fn digest_for(&self, table: &Table) -> Option<String> {
        (table.store == Store::Other && !self.named.is_empty())
            .then(|| digest(self.named.iter().flat_map(|(name, value)| [name, value])))
    }

    /// The same for `sap.client`.
    pub fn client_digest_for(&self, table: &Table) -> Option<String> {
        self.client.as_deref().filter(|_| table.store == Store::Other).map(|client| digest(["sap.client", client]))
    }

    /// Jobs share a table's capture only if this is the same for them, which is when they see the same rows and key.
    pub fn capture_identity(&self, table: &Table) -> String {
        match self.all() {
            all if table.store != Store::Other || all.is_empty() => table.key_digest(),
            all => digest(all.into_iter().flat_map(|(name, value)| [name, value]).chain([table.key_digest().as_str()])),
        }
    }
}
