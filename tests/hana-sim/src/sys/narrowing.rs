//! Which objects a query of a system view can be about, so that its cost does not grow with the catalog.
//!
//! PostgreSQL still applies the whole condition. This only leaves out rows that cannot meet it.

use super::View;
use crate::sql::ast::Expr;
use crate::value::Value;
use std::collections::HashSet;

/// A view has at most one of these, and it names the object that the row is about.
const NAME_COLUMNS: [&str; 3] = ["TABLE_NAME", "TRIGGER_NAME", "SEQUENCE_NAME"];

/// One place where a statement reads a system view.
pub struct Reading {
    pub view: &'static View,
    /// The parameters of which the object's name must equal one, if the condition says so.
    name_params: Option<Vec<usize>>,
}

impl Reading {
    pub fn whole(view: &'static View) -> Self {
        Self { view, name_params: None }
    }

    /// `condition` is the WHERE of a query that reads this view alone.
    pub fn narrow(&mut self, condition: &Expr) {
        let column = self.view.columns().map(|(name, ..)| name).find(|name| NAME_COLUMNS.contains(name));
        self.name_params = column.and_then(|column| params_equal_to(column, condition));
    }

    /// The only names that can match, or `None` for any.
    pub(super) fn names<'a>(&self, params: &'a [Value]) -> Option<HashSet<&'a str>> {
        let name = |index: &usize| if let Value::Text(name) = params.get(*index)? { Some(&**name) } else { None };
        self.name_params.as_ref()?.iter().map(name).collect()
    }
}

fn params_equal_to(column: &str, condition: &Expr) -> Option<Vec<usize>> {
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(path) if *path == [column]);
    let param = |expr: &Expr| if let Expr::Param(index) = expr { Some(*index) } else { None };
    match condition {
        Expr::And(parts) => parts.iter().find_map(|part| params_equal_to(column, part)),
        Expr::Or(parts) => {
            parts.iter().map(|part| params_equal_to(column, part)).collect::<Option<Vec<_>>>().map(|all| all.concat())
        }
        Expr::Compare("=", left, right) if is_column(left) => Some(vec![param(right)?]),
        Expr::InList(left, members) if is_column(left) => members.iter().map(param).collect(),
        _ => None,
    }
}
