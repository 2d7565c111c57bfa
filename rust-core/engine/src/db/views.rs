//! What a view's rows depend on besides its tables.

use std::{collections::BTreeMap, sync::LazyLock};

use regex_lite::Regex;

use super::{
    Session,
    catalog::{among, rows_about},
    sql,
};
use crate::{
    config::CLIENT_VARIABLES,
    model::{Name, Result},
};

static CLIENT_FILTER: LazyLock<Regex> = LazyLock::new(|| {
    let names = CLIENT_VARIABLES.join("|");
    Regex::new(&format!(r#"(?i:SESSION_CONTEXT)"?\s*\(\s*N?'({names})'"#)).expect("the pattern is ours")
});

/// The client variables that each view asks for, itself or through the views under it that the user can see.
pub fn client_variables(session: &mut Session, views: &[Name]) -> Result<BTreeMap<Name, Vec<String>>> {
    let rows: Vec<(String, String, Option<String>)> = rows_about(session, views, |views| {
        sql!(
            "SELECT X.SCHEMA_NAME, X.VIEW_NAME, V.DEFINITION FROM (SELECT * FROM (\
             SELECT SCHEMA_NAME, VIEW_NAME, SCHEMA_NAME AS BASE_SCHEMA, VIEW_NAME AS BASE FROM SYS.VIEWS UNION ALL \
             SELECT DEPENDENT_SCHEMA_NAME, DEPENDENT_OBJECT_NAME, BASE_SCHEMA_NAME, BASE_OBJECT_NAME FROM SYS.OBJECT_DEPENDENCIES) U \
             WHERE {chosen}) X JOIN SYS.VIEWS V ON V.SCHEMA_NAME = X.BASE_SCHEMA AND V.VIEW_NAME = X.BASE",
            chosen = among("VIEW_NAME", views)
        )
    })?;
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (schema, view, definition) in rows {
        for asked in CLIENT_FILTER.captures_iter(&definition.unwrap_or_default()) {
            found.entry(Name::new(&schema, &view)).or_default().push(asked[1].to_owned());
        }
    }
    Ok(found)
}
