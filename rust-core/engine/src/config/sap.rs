//! The options for the tables of ABAP systems.

use super::options::Options;
use crate::model::literal;

#[derive(Clone, Debug)]
pub struct SapOptions {
    pub uses_dictionary: bool,
    pub client: Option<String>,
    /// ABAP's one-character key.
    pub language: String,
    pub reads_redirected_tables: bool,
    /// A date or time that is none becomes NULL, and does not stop the job.
    pub nulls_invalid_dates: bool,
}

impl SapOptions {
    pub(super) fn read(options: &Options) -> Self {
        let uses_dictionary = options.flag("sap.dictionary").unwrap_or(false);
        let language = options.parse("sap.language", "must be ABAP's key of one character, such as E or D", |text| {
            (text.chars().count() == 1).then(|| text.to_owned())
        });
        let flag = |name, no, yes| options.choice(name, &[(no, false), (yes, true)]).unwrap_or(false);
        Self {
            uses_dictionary,
            client: client(options),
            language: language.unwrap_or_else(|| "E".to_owned()),
            reads_redirected_tables: flag("sap.redirected-tables", "refuse", "read"),
            nulls_invalid_dates: flag("sap.invalid-dates", "fail", "null"),
        }
    }
}

pub(super) fn client(options: &Options) -> Option<String> {
    // YAML reads 010 as the number 8, so no missing zero is made up for.
    options.parse("sap.client", "must be three digits, such as 100, and in quotes in YAML", |text| {
        Some(literal::unquote(text).to_owned()).filter(|client| client.len() == 3 && literal::is_digits(client))
    })
}
