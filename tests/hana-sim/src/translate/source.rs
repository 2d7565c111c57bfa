//! What a FROM clause names.

use super::query::{Rows, exported};
use super::{Field, Relation, Term, Translator};
use crate::catalog::{SYSTEM, allowed};
use crate::error::{Result, fail};
use crate::sql::ast::{Expr, Name, Sample, Source};
use crate::types::{Kind, Type};
use crate::value::Value;
use crate::{partition, sys};
use std::collections::HashSet;

impl Relation {
    pub fn answers_to(&self, qualifiers: &[String]) -> bool {
        qualifiers.iter().rev().zip([&self.name, &self.schema]).all(|(given, own)| own.as_ref() == Some(given))
    }

    pub fn repeated_name(&self) -> Option<&String> {
        let mut seen = HashSet::new();
        self.fields.iter().map(|field| &field.name).find(|name| !seen.insert(*name))
    }
}

impl Translator<'_> {
    /// Adds the source's relations to the innermost scope.
    pub(super) fn source(&mut self, source: &Source) -> Result<String> {
        let (sql, relation) = match source {
            Source::Table { name, alias, partitions, sample } => {
                self.named(name, alias.as_ref(), partitions, *sample)?
            }
            Source::Call(name, arguments, alias) => {
                let key = self.resolve(name)?;
                let rows = self.read_view(&key, Some(arguments))?;
                self.derived_table(
                    rows,
                    self.qualifier(name, alias.as_ref()),
                    alias.clone().or(Some(name.name.clone())),
                )?
            }
            Source::Derived(query, alias) => {
                // A derived table cannot see its neighbours.
                let neighbours = self.scopes.pop();
                let rows = self.subquery(query)?;
                self.scopes.extend(neighbours);
                self.derived_table(rows, None, alias.clone())?
            }
            Source::Series(args, alias) => self.series(args, alias.clone())?,
            Source::Join(join, left, right, on) => {
                return self.join(join, left, right, on.as_ref());
            }
        };
        self.enter(relation);
        Ok(sql)
    }

    pub(super) fn enter(&mut self, relation: Relation) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.push(relation);
        }
    }

    fn join(&mut self, join: &str, left: &Source, right: &Source, on: Option<&Expr>) -> Result<String> {
        self.derived = true;
        let entered = |this: &Self| this.scopes.last().map_or(0, Vec::len);
        let first = entered(self);
        let left = self.source(left)?;
        let middle = entered(self);
        let right = self.source(right)?;
        let on = on.map(|on| self.condition(on)).transpose()?.map_or(String::new(), |on| format!(" ON {on}"));
        for (index, relation) in self.scopes.last_mut().into_iter().flatten().enumerate().skip(first) {
            if join.starts_with("FULL") || join.starts_with(if index < middle { "RIGHT" } else { "LEFT" }) {
                relation.fields.iter_mut().for_each(|field| field.term.nullable = true);
            }
        }
        Ok(format!("({left} {join} {right}{on})"))
    }

    fn derived_table(
        &mut self,
        rows: Rows,
        schema: Option<String>,
        name: Option<String>,
    ) -> Result<(String, Relation)> {
        let (rows, alias) = (self.settle_rows(rows)?, self.alias());
        Ok((format!("({}) {alias}", rows.render()), Relation { schema, name, fields: exported(&rows.fields, &alias) }))
    }

    /// The schema that a column's name may start with.
    fn qualifier(&self, name: &Name, alias: Option<&String>) -> Option<String> {
        alias.is_none().then(|| self.key(name).0)
    }

    fn named(
        &mut self,
        name: &Name,
        alias: Option<&String>,
        partitions: &[i64],
        sample: Option<Sample>,
    ) -> Result<(String, Relation)> {
        let shown = Some(alias.unwrap_or(&name.name).clone());
        if let Some((_, rows)) = self.named_queries.iter().rfind(|named| name.schema.is_none() && named.0 == name.name)
        {
            return self.derived_table(rows.clone(), None, shown);
        }
        let key = self.resolve(name)?;
        if !self.catalog.tables.contains_key(&key) {
            if !partitions.is_empty() || sample.is_some() {
                return fail(7, "PARTITION and TABLESAMPLE need a table");
            }
            if self.catalog.views.get(&key).is_some_and(|view| !view.kind.is_function()) {
                let rows = self.read_view(&key, None)?;
                return self.derived_table(rows, self.qualifier(name, alias), shown);
            }
            if let Some(view) = sys::find(name.schema.as_deref(), &name.name) {
                return self.system_view(view, shown);
            }
        }
        let table = self.catalog.table(&key)?;
        self.catalog.require(&self.user, "SELECT", &key.0, Some(&table.header))?;
        if let Some((key, history)) = table.history.and_then(|oid| self.catalog.table_by_oid(oid)) {
            self.catalog.require(&self.user, "SELECT", &key.0, Some(&history.header))?;
        }
        if self.subject == Some(table.header.oid) && table.partitioning.is_some() {
            return fail(7, "a trigger cannot read its partitioned subject table");
        }
        if sample.is_some() && table.row_store {
            return fail(7, "TABLESAMPLE needs a column table");
        }
        self.tables.push(table.header.oid);
        let own = self.alias();
        let mut sql = format!(
            "{} {own}{}",
            table.pg(),
            sample.map_or(String::new(), |(method, percent)| format!(" TABLESAMPLE {method} ({percent})"))
        );
        if !partitions.is_empty() {
            let conditions =
                partitions.iter().map(|id| partition::condition(table, *id)).collect::<Result<Vec<_>>>()?;
            sql = format!("(SELECT * FROM {sql} WHERE {}) {own}", conditions.join(" OR "));
        }
        let fields = Relation::of_table(&key, table, alias, &format!("{own}.")).fields;
        self.uses.insert(key);
        Ok((sql, Relation { schema: self.qualifier(name, alias), name: shown, fields }))
    }

    fn system_view(&mut self, view: &'static sys::View, name: Option<String>) -> Result<(String, Relation)> {
        allowed(view.schema != "SIM" || self.user == SYSTEM)?;
        self.derived = true;
        let schema = Some(view.schema.to_owned());
        let alias = self.alias();
        if view.name == "DUMMY" {
            let field = Field::new("DUMMY", Term::constant(Value::Text("X".into()), Type::sized(Kind::Varchar, 1))?);
            return Ok((format!("(SELECT) {alias}"), Relation { schema, name, fields: vec![field] }));
        }
        self.views.push(sys::Reading::whole(view));
        let fields = view.columns().enumerate().map(|(index, (column, ty, measure))| {
            let cell = sys::cell(&alias, index);
            let sql = measure.map_or_else(|| format!("{cell}::{}", ty.pg()), |function| format!("{function}({cell})"));
            Field {
                base: Some(((view.schema.into(), view.name.into()), column.into())),
                ..Field::new(column, Term::new(sql, ty, true))
            }
        });
        let sql = format!("jsonb_array_elements(${}::jsonb) {alias}(r)", self.params.len() + self.views.len());
        Ok((sql, Relation { schema, name, fields: fields.collect() }))
    }

    fn series(&mut self, args: &[Expr], name: Option<String>) -> Result<(String, Relation)> {
        let [step, start, end] = args else {
            return fail(316, "SERIES_GENERATE_INTEGER");
        };
        let mut integer = |arg| self.value_as(arg, Kind::Integer).map(|term| term.sql);
        let (step, start, end, alias) = (integer(step)?, integer(start)?, integer(end)?, self.alias());
        self.derived = true;
        let fields = vec![
            Field::new("GENERATED_PERIOD_START", Term::new(format!("{alias}.n"), Kind::Integer, false)),
            Field::new("GENERATED_PERIOD_END", Term::new(format!("({alias}.n + {step})"), Kind::Integer, false)),
            Field::new(
                "ELEMENT_NUMBER",
                Term::new(format!("(({alias}.n::int8 - {start}) / {step} + 1)"), Kind::BigInt, false),
            ),
        ];
        Ok((
            format!("generate_series({start}, {end} - {step}, {step}) {alias}(n)"),
            Relation { schema: None, name, fields },
        ))
    }
}
