//! Running DDL beside the application's writers, and beside rivals who change the same table's capture.
//!
//! A plain `CREATE TRIGGER` waits until no writer is open, and holds up new ones meanwhile. With `ONLINE` it does
//! neither, but a transaction that is open may go on without the trigger. So a user who can see the open writers uses
//! `ONLINE`, and then waits for those to end. Any other user needs a quiet moment.

use std::time::{Duration, Instant};

use super::statements;
use crate::{
    db::{
        Session, Sql,
        catalog::{among, rows_about},
        select_row, server, sql,
        sql::quote,
    },
    model::{Class, Error, Name, Result, Ticks, code, digest},
    modes::log::{capture::Generation, stored::schema::CaptureSchema},
};

pub const ALREADY_GONE: &[i32] = &[code::NO_SUCH_TRIGGER, code::NO_SUCH_TABLE, code::NO_SUCH_SEQUENCE];
/// How long one step waits for writers, before others get their turn.
const WRITER_PATIENCE: Duration = Duration::from_millis(500);
const WRITER_CHECK_INTERVAL: Duration = Duration::from_millis(25);

/// The right to create and drop what one table's captures consist of. DDL commits, so it is an uncommitted row of a
/// second connection, and ends with that connection if we die.
pub struct TableLock(Option<Session>);

impl TableLock {
    /// `None` if somebody else has it.
    pub fn take(session: &Session, schema: &CaptureSchema, table: &Name) -> Result<Option<Self>> {
        let (mut holder, id) = (session.connector().session(), digest([&table.schema, &table.table]));
        holder.begin_for_locks()?;
        match holder.execute(&sql!("INSERT INTO {schema}.LOCKS (ID) VALUES ({id})", schema = quote(&schema.name), id)) {
            Err(error) if error.class == Class::Retry => Ok(None),
            outcome => outcome.map(|_| Some(Self(Some(holder)))).map_err(|error| schema.explain(error)),
        }
    }

    /// The same, with an error that has [`Session::retry`] wait for it.
    pub fn require(session: &Session, schema: &CaptureSchema, table: &Name) -> Result<Self> {
        let busy = || Error::new(Class::Retry, format!("Somebody else is working on {table}."));
        Self::take(session, schema, table)?.ok_or_else(busy)
    }

    /// Fails if HANA has ended the holder's connection, as it may do to an idle one.
    pub fn confirm(&mut self) -> Result<()> {
        self.0.iter_mut().try_for_each(|holder| holder.exists(&sql!("SELECT 1 FROM DUMMY")).map(drop))
    }

    /// Runs a statement unless one of these errors says that it is done.
    pub fn run(&mut self, session: &mut Session, done: &[i32], statement: &Sql) -> Result<()> {
        self.confirm()?;
        session.execute_unless(done, statement)
    }
}

impl Drop for TableLock {
    fn drop(&mut self) {
        // Closing the connection would free it too, but only a moment later.
        drop(self.0.take().map(Session::roll_back));
    }
}

/// Runs a statement about one of a table's triggers, which `statement` writes with or without `ONLINE`. `user` is the
/// session's, if it can see the open writers. Returns whether the statement has waited for those.
pub fn change_trigger(
    session: &mut Session,
    user: Option<&str>,
    table: &Name,
    done: i32,
    statement: impl Fn(bool) -> Sql,
) -> Result<bool> {
    if let Some(user) = user {
        match session.execute_unless(&[done], &statement(true)) {
            // An older HANA does not know the word.
            Err(Error { code: Some(code::WRONG_SYNTAX | code::UNSUPPORTED), .. }) => {}
            outcome => return outcome.map(|()| false),
        }
        // Writers queue behind a request for the table's lock, so none is made while a long transaction holds it.
        if !Barrier::default().is_passed(session, user, table)? {
            return Err(Error::new(Class::Retry, format!("An open transaction holds {table}.")));
        }
    }
    session.execute_unless(&[done], &statement(false)).map(|()| true)
}

/// Drops those of a generation's triggers that are there. `user` is as for [`change_trigger`].
pub fn drop_triggers(session: &mut Session, user: Option<&str>, table: &Name, generation: &Generation) -> Result<()> {
    for name in generation.trigger_names().rev() {
        change_trigger(session, user, table, code::NO_SUCH_TRIGGER, |online| statements::drop_trigger(&name, online))?;
    }
    Ok(())
}

select_row! {
    /// A transaction that holds a table for writing.
    #[derive(Clone, PartialEq)]
    pub struct Writer {
        schema: String = "SCHEMA_NAME",
        table: String = "OBJECT_NAME",
        transaction: i64 = "LOCK_OWNER_TRANSACTION_ID",
        since: Ticks = "ACQUIRED_TIME",
        /// It only grows from one transaction to the next, and is 0 before the first write.
        write_id: i64 = "COALESCE(LOCK_OWNER_UPDATE_TRANSACTION_ID, 0)",
    }
}

/// The open writers of these tables, or `None` if they are hidden from this user.
pub fn writers(session: &mut Session, user: &str, tables: &[Name]) -> Result<Option<Vec<Writer>>> {
    let writers = rows_about(session, tables, |names| {
        let (row, names) = (Writer::select_list(), among("OBJECT_NAME", names));
        sql!("SELECT {row} FROM SYS.M_OBJECT_LOCKS WHERE {names}", row, names)
    })?;
    // Asked afterwards, so that a grant which is revoked meanwhile cannot make a table look idle.
    Ok(server::sees_everything(session, user)?.then_some(writers))
}

/// The wait for the transactions that were open on a table when it began. New ones do not prolong it.
#[derive(Default)]
pub struct Barrier(Option<Vec<Writer>>);

impl Barrier {
    /// Waits a moment, and returns whether they have all ended. For a user who cannot see them, they never have.
    pub fn is_passed(&mut self, session: &mut Session, user: &str, table: &Name) -> Result<bool> {
        let began = Instant::now();
        while let Some(now) = writers(session, user, std::slice::from_ref(table))? {
            let open = self.0.get_or_insert_with(|| now.clone());
            open.retain(|old| {
                now.iter().any(|writer| (writer.transaction, writer.since) == (old.transaction, old.since))
            });
            if open.is_empty() || began.elapsed() > WRITER_PATIENCE {
                return Ok(open.is_empty());
            }
            session.connector().stop().sleep(WRITER_CHECK_INTERVAL)?;
        }
        Ok(false)
    }
}
