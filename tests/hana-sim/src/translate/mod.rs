//! Turns a parsed statement into PostgreSQL's SQL. It resolves every name, checks privileges and
//! infers every type itself, so nothing that a client wrote reaches PostgreSQL as text.

mod aggregate;
mod block;
mod cast;
mod expression;
mod function;
mod plain;
mod predicate;
mod query;
mod source;
mod view;
mod write;

pub use block::TALLIES;

use crate::catalog::{Catalog, Key, Table};
use crate::error::{Result, fail};
use crate::sql::ast::{Action, Body, Command, Expr, Name, Query, Source, Statement, Wait};
use crate::sys;
use crate::types::{Kind, Type};
use crate::value::Value;
use std::collections::BTreeSet;

pub struct Plan {
    pub verb: Verb,
    pub sql: String,
    pub params: Vec<Param>,
    pub columns: Vec<Field>,
    /// The rows of each are bound after the client's parameters.
    pub views: Vec<sys::Reading>,
    pub wait: Wait,
    pub locks: bool,
    /// Whether it draws from a sequence.
    pub draws: bool,
    /// The table, if the statement does nothing but select rows from it.
    pub scans: Option<i64>,
    pub command: Option<Command>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Select,
    Insert,
    Update,
    Upsert,
    Delete,
    Lock,
    Other,
}

#[derive(Clone)]
pub struct Param {
    pub ty: Type,
    /// The type that the client is told, where the server parses the value into `ty`.
    pub sent_as: Option<Type>,
    /// What it is stored in, if its length must fit.
    pub column: Option<String>,
    /// A statement with `:3` has three parameters, even if it leaves one out.
    is_used: bool,
}

/// A translated expression. Its PostgreSQL type is always `ty.pg()`.
#[derive(Clone)]
pub struct Term {
    pub sql: String,
    pub ty: Type,
    pub nullable: bool,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Computed,
    Constant(Value),
    /// A parameter that still needs its type.
    Param(usize),
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub term: Term,
    /// The table and the column that it is read from.
    pub base: Option<(Key, String)>,
    hidden: bool,
}

#[derive(Clone)]
struct Relation {
    schema: Option<String>,
    name: Option<String>,
    fields: Vec<Field>,
}

pub struct Translator<'a> {
    catalog: &'a Catalog,
    /// Whose privileges count: inside a view or a trigger, its owner's.
    user: String,
    schema: String,
    params: Vec<Param>,
    views: Vec<sys::Reading>,
    scopes: Vec<Vec<Relation>>,
    named_queries: Vec<(String, query::Rows)>,
    variables: Vec<(String, Term)>,
    /// A trigger's OLD and NEW rows.
    images: Vec<Relation>,
    /// The parameters of the view or function that is being read, with their values.
    inputs: Vec<(String, Term)>,
    /// The arguments of all views and functions, which need not use them.
    passed: Vec<String>,
    /// How many views deep the translation is.
    depth: usize,
    /// CURRENT_USER inside a trigger or a function with its definer's rights.
    definer: Option<String>,
    /// The `tally` of a trigger's table.
    tally: Option<i64>,
    draws: bool,
    aliases: usize,
    nextval_allowed: bool,
    /// Whether the result is anything more than one table's rows.
    derived: bool,
    tables: Vec<i64>,
    subject: Option<i64>,
    /// The value of the switch `trigger-lobs`.
    pub trigger_lobs: &'a str,
    /// Whether UPSERT gives the columns that it does not name their defaults in an old row too.
    pub upsert_resets: bool,
    pub uses: BTreeSet<Key>,
    /// The part of `uses` that is reached through no view or synonym.
    pub names: BTreeSet<Key>,
}

impl Term {
    fn new(sql: String, ty: impl Into<Type>, nullable: bool) -> Self {
        Self { sql, ty: ty.into(), nullable, origin: Origin::Computed }
    }

    /// A value computed from this one, and NULL only if this one is.
    fn map(&self, sql: String, ty: impl Into<Type>) -> Self {
        Self::new(sql, ty, self.nullable)
    }

    pub fn constant(value: Value, ty: Type) -> Result<Self> {
        let value = value.convert(ty)?;
        let literal = value.to_pg().map_or("NULL".into(), |text| crate::text::quote(&text));
        Ok(Self {
            sql: format!("{literal}::{}", ty.pg()),
            ty,
            nullable: value == Value::Null,
            origin: Origin::Constant(value),
        })
    }
}

impl Field {
    fn new(name: &str, term: Term) -> Self {
        Self { name: name.to_owned(), term, base: None, hidden: false }
    }
}

impl Relation {
    /// `prefix` is what PostgreSQL needs before a column's name.
    fn of_table(key: &Key, table: &Table, alias: Option<&String>, prefix: &str) -> Self {
        let fields = table.columns.iter().map(|column| Field {
            name: column.name.clone(),
            term: Term::new(format!("{prefix}{}", column.pg()), column.ty, column.nullable),
            base: Some((key.clone(), column.name.clone())),
            hidden: column.hidden,
        });
        Self {
            schema: alias.is_none().then(|| key.0.clone()),
            name: Some(alias.unwrap_or(&key.1).clone()),
            fields: fields.collect(),
        }
    }
}

impl<'a> Translator<'a> {
    pub fn new(catalog: &'a Catalog, user: &str, schema: &str) -> Self {
        Self {
            catalog,
            user: user.to_owned(),
            schema: schema.to_owned(),
            params: Vec::new(),
            views: Vec::new(),
            scopes: Vec::new(),
            named_queries: Vec::new(),
            variables: Vec::new(),
            images: Vec::new(),
            inputs: Vec::new(),
            passed: Vec::new(),
            depth: 0,
            definer: None,
            tally: None,
            draws: false,
            aliases: 0,
            nextval_allowed: false,
            derived: false,
            tables: Vec::new(),
            subject: None,
            trigger_lobs: "copy",
            upsert_resets: false,
            uses: BTreeSet::new(),
            names: BTreeSet::new(),
        }
    }

    pub fn plan(mut self, statement: &Statement, params: usize) -> Result<Plan> {
        if params > 32_767 {
            return fail(589, "too many parameters are set");
        }
        self.params = vec![Param { ty: Kind::Unknown.into(), sent_as: None, column: None, is_used: false }; params];
        let (mut columns, mut wait, mut locks, mut command) = (Vec::new(), Wait::Default, true, None);
        let (verb, sql) = match statement {
            Statement::Query(query, lock) => {
                let rows = self.query(query, true)?;
                let rows = self.settle_rows(rows)?;
                let mut sql = rows.render();
                locks = lock.is_some();
                if let Some((mode, how)) = lock {
                    if !matches!(&query.body, Body::Select(select) if matches!(select.from[..], [Source::Table { .. }]))
                    {
                        return fail(7, "only one table can be locked, and none in a subquery");
                    }
                    wait = *how;
                    sql += &format!(" {mode}{}", wait_clause(wait));
                }
                columns = rows.fields;
                (Verb::Select, sql)
            }
            Statement::Write(write) => {
                let verb = match write.action {
                    Action::Insert(..) => Verb::Insert,
                    Action::Upsert { .. } => Verb::Upsert,
                    Action::Delete(_) => Verb::Delete,
                    _ => Verb::Update,
                };
                (verb, self.write(write)?)
            }
            Statement::Do(block) => (Verb::Other, format!("DO {}", crate::text::quote(&self.block(block, "")?))),
            Statement::Lock(name, mode, how) => {
                let key = self.resolve(name)?;
                let table = self.catalog.table(&key)?;
                let writes =
                    |grant: &crate::catalog::Grant| ["INSERT", "UPDATE", "DELETE"].contains(&grant.privilege.as_str());
                crate::catalog::allowed(self.catalog.holds(&self.user, &key.0, Some(&table.header), writes))?;
                wait = *how;
                (Verb::Lock, format!("LOCK TABLE {} IN {mode} MODE{}", table.pg(), wait_clause(wait)))
            }
            Statement::Command(given) => {
                command = Some(given.clone());
                (Verb::Other, String::new())
            }
        };
        let mut skipped = if params > 0 { std::mem::take(&mut self.passed) } else { Vec::new() };
        for (number, param) in
            (1..).zip(&mut self.params).filter(|(_, param)| !param.is_used && param.ty.kind == Kind::Unknown)
        {
            param.ty = Type::sized(Kind::NVarchar, 5000);
            skipped.push(format!("${number}::text"));
        }
        // PostgreSQL must meet each parameter.
        let sql =
            if skipped.is_empty() { sql } else { format!("WITH skipped AS (SELECT {}) {sql}", skipped.join(", ")) };
        if self.params.iter().any(|param| param.ty.kind == Kind::Unknown) {
            return fail(7, "a parameter in this place");
        }
        let scans = match self.tables[..] {
            [table] if verb == Verb::Select && !self.derived && !locks => Some(table),
            _ => None,
        };
        let Self { params, views, draws, .. } = self;
        Ok(Plan { verb, sql, params, columns, views, wait, locks, draws, scans, command })
    }

    /// A query that is part of a definition, and its columns.
    pub fn stored_query(&mut self, query: &Query) -> Result<(String, Vec<Field>)> {
        let rows = self.query(query, false)?;
        let rows = self.settle_rows(rows)?;
        Ok((rows.render(), rows.fields))
    }

    /// An expression over one row of a table, as a value of `ty`, or else as a condition.
    pub fn over_table(&mut self, key: &Key, table: &Table, expr: &Expr, ty: Option<Type>) -> Result<String> {
        self.scopes = vec![vec![Relation::of_table(key, table, None, "")]];
        match ty {
            Some(ty) => self.value(expr).and_then(|term| self.assign(term, ty, &key.1)).map(|term| term.sql),
            None => self.condition(expr),
        }
    }

    fn key(&self, name: &Name) -> Key {
        (name.schema.clone().unwrap_or_else(|| self.schema.clone()), name.name.clone())
    }

    /// The key of what a name means, which for a synonym is its target.
    fn resolve(&mut self, name: &Name) -> Result<Key> {
        let Some((own, synonym)) = self.catalog.synonym(name, &self.schema) else {
            let key = self.key(name);
            self.names.extend(self.catalog.object(&key).map(|_| key.clone()));
            return Ok(key);
        };
        self.uses.insert(own.clone());
        self.names.insert(own.clone());
        match self.catalog.object(&synonym.target) {
            Some(_) => Ok(synonym.target.clone()),
            None => fail(315, &own.1),
        }
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("a{}", self.aliases)
    }
}

fn wait_clause(wait: Wait) -> &'static str {
    match wait {
        Wait::Never => " NOWAIT",
        Wait::IgnoreLocked => " SKIP LOCKED",
        _ => "",
    }
}
