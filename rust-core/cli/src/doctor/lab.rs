//! Scratch tables with real capture on them, and a strict reader of their logs.

use std::time::Duration;

use hana_engine::{
    Error, Result,
    capture::{
        Blueprint, Capture, Planner, Record, Standing, Want, gap::Cause, install, schema::Schema, seal, survey::Survey,
    },
    catalog::{self, Directory, Name, Table},
    config::Mode,
    error::code,
    lane::Position,
    layout::Layout,
    session::{Row, Session},
    sql::{
        self, Sql,
        log::op,
        scratch::{self, Step},
    },
};
use hana_wire::Value;

use super::access::Writer;
use crate::context::Context;

/// No capture's object has a `$` in its name.
const PREFIX: &str = "DOCTOR$";
pub const BUDGET: i64 = 1_000_000;
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(30);

pub type Rows = Vec<Vec<Value>>;

pub fn is_scratch(schema: &Schema, table: &Name) -> bool {
    table.schema == schema.name && table.table.starts_with(PREFIX)
}

/// Removes the scratch tables with their captures. Needs [`install::exclusively`].
pub fn remove_scratch(session: &mut Session, schema: &Schema) -> Result<()> {
    for record in Standing::all(session, &schema.name)?.records {
        if is_scratch(schema, &record.table) {
            install::remove(session, &record)?;
        }
    }
    for (table, _) in Directory::open(session)?.list(&schema.name)?.to_vec() {
        let table = Name::new(&schema.name, &table);
        if is_scratch(schema, &table) {
            session.execute_unless(&[code::NO_SUCH_TABLE], &sql::install::drop_table(&table))?;
        }
    }
    Ok(())
}

pub struct Lab<'a> {
    pub context: &'a Context<'a>,
    pub schema: &'a Schema,
    /// The connection that plays the connector.
    pub ours: Session,
    /// The one that plays the application.
    pub app: Session,
    writer: Option<Writer>,
    tables: usize,
}

/// A scratch table with capture.
pub struct Subject {
    pub name: Name,
    pub capture: Capture,
    pub layout: Layout,
    /// The last epoch that was read, and the table as of it.
    pub epoch: i64,
    pub rows: Rows,
}

impl<'a> Lab<'a> {
    pub fn new(context: &'a Context<'a>, schema: &'a Schema, writer: Option<Writer>) -> Self {
        Self { context, schema, ours: context.session(), app: context.session(), writer, tables: 0 }
    }

    /// Also after an interruption.
    pub fn clean_up(self) -> Result<()> {
        drop((self.ours, self.app));
        remove_scratch(&mut self.context.connector.hasty_session(CLEAN_UP_TIMEOUT), self.schema)
    }

    pub fn create(&mut self, statement: impl FnOnce(&Name) -> Sql) -> Result<Table> {
        self.tables += 1;
        let name = Name::new(&self.schema.name, &format!("{PREFIX}{}", self.tables));
        self.app.execute(&statement(&name))?;
        let described = catalog::describe(&mut self.ours, std::slice::from_ref(&name))?.remove(&name);
        described.ok_or_else(|| Error::stop("SYS.TABLES does not show a new table."))
    }

    pub fn table(&mut self, create: Step) -> Result<Table> {
        self.create(|name| create.on(name))
    }

    /// A table with the keys 1 to 6.
    pub fn filled(&mut self, create: Step) -> Result<Table> {
        let table = self.table(create)?;
        self.run(&table.name, &[scratch::FILL])?;
        Ok(table)
    }

    pub fn run(&mut self, table: &Name, steps: &[Step]) -> Result<()> {
        run(&mut self.app, table, steps)
    }

    /// The second user's connection, if there is one, allowed to insert into this table alone.
    pub fn writer_on(&mut self, table: &Name) -> Result<Option<Session>> {
        let Some(writer) = &self.writer else {
            return Ok(None);
        };
        self.ours.execute(&sql::install::grant("INSERT", table, &writer.user))?;
        Ok(Some(writer.connector.session()))
    }

    pub fn blueprint(&mut self, table: &Table, mode: Mode) -> Result<Blueprint> {
        Planner::new(&mut self.ours, self.schema)?.blueprint(&mut self.ours, mode, &Want { table, columns: None })
    }

    pub fn install(&mut self, blueprint: &Blueprint) -> Result<Subject> {
        for statement in sql::install::install(blueprint) {
            self.ours.execute(&statement)?;
        }
        let spec = self.context.scan(None);
        let layout = Layout::new(blueprint.table.clone(), &spec, &spec.config()?)?;
        let capture = blueprint.capture.clone();
        let (epoch, rows) = self.ours.retry(|session| {
            seal::everything(session, &[&capture], BUDGET, |session, mark| {
                Ok((mark.epoch, read(session, &sql::read::chunk(&layout, &[]))?))
            })
        })?;
        Ok(Subject { name: blueprint.table.name.clone(), capture, layout, epoch, rows })
    }

    pub fn capture(&mut self, table: &Table, mode: Mode) -> Result<Subject> {
        let blueprint = self.blueprint(table, mode)?;
        self.install(&blueprint)
    }

    /// The usual table, filled and captured in `rows` mode.
    pub fn subject(&mut self) -> Result<Subject> {
        let table = self.filled(scratch::CREATE)?;
        self.capture(&table, Mode::Rows)
    }

    /// Whether the log tells exactly what these statements did.
    pub fn logs(&mut self, subject: &mut Subject, steps: &[Step]) -> Result<bool> {
        self.run(&subject.name, steps)?;
        subject.follows(&mut self.ours)
    }
}

pub fn run(session: &mut Session, table: &Name, steps: &[Step]) -> Result<()> {
    steps.iter().try_for_each(|step| session.execute(&step.on(table)).map(drop))
}

pub fn read(session: &mut Session, query: &Sql) -> Result<Rows> {
    Ok(session.rows(query)?.into_iter().map(|row| row.0).collect())
}

impl Subject {
    pub fn record(&self, session: &mut Session) -> Result<Record> {
        let record = Standing::of(session, &[&self.capture], [None; 2])?.records.pop();
        record.ok_or_else(|| Error::stop("The record of a new capture cannot be read."))
    }

    pub fn flaw(&self, session: &mut Session) -> Result<Option<Cause>> {
        let record = self.record(session)?;
        Ok(Survey::take(session, &self.capture.schema, std::slice::from_ref(&record))?.flaw(&record))
    }

    /// Seals what is visible, and returns the epoch.
    pub fn seal(&self, session: &mut Session) -> Result<i64> {
        session.retry(|session| seal::everything(session, &[&self.capture], BUDGET, |_, mark| Ok(mark.epoch)))
    }

    /// Op, transaction and epoch of each log row.
    pub fn log(&self, session: &mut Session) -> Result<Vec<Row>> {
        session.rows(&scratch::log(&self.capture))
    }

    /// Seals, and applies the new changes as a job would. Returns whether each fitted, no gap was
    /// noted, and the result is the table.
    pub fn follows(&mut self, session: &mut Session) -> Result<bool> {
        let (layout, through) = (&self.layout, self.seal(session)?);
        let changes =
            sql::log::changes(layout, &self.capture, &[], &Position::Epoch(self.epoch), through, BUDGET as u64);
        let mut fits = self.record(session)?.gap_epoch == 0;
        for mut image in read(session, &changes)? {
            let own = image.split_off(layout.fetched.len());
            let same_key = self.rows.iter().position(|row| layout.key_at.iter().all(|at| row[*at] == image[*at]));
            match (same_key, &own[2]) {
                (Some(at), Value::Integer(op::BEFORE | op::DELETE)) => fits &= self.rows.swap_remove(at) == image,
                (None, Value::Integer(op::INSERT | op::AFTER | op::ARRIVAL)) => self.rows.push(image),
                _ => fits = false,
            }
        }
        let table = read(session, &sql::read::chunk(layout, &[]))?;
        fits &= table.len() == self.rows.len() && table.iter().all(|row| self.rows.contains(row));
        (self.epoch, self.rows) = (through, table);
        Ok(fits)
    }
}
