//! A connection that is opened when needed, and the rules for trying again.
//!
//! Once a job's login is refused, no thread of that job in this process tries that credential again.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use hana_wire::Credential;
use parking_lot::Mutex;

use super::{
    Borrower, FromRow, Registry, Stop,
    pool::Loan,
    row::{self, FromValue},
    server, sql,
    sql::Sql,
    transport::{self, Batch, Fetch, Flow, Transport},
};
use crate::{
    config::Connect,
    model::{Class, Error, Result, code, random},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const RETRIES: u32 = 12;
/// Before the first login, a wrong address is likelier than an outage.
const RETRIES_AT_FIRST: u32 = 3;
const RETRIES_PAST_DROPS: usize = 3;
const CONFLICT_WARNING_INTERVAL: Duration = Duration::from_secs(30);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);
const RUNNING_CHECK_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_CONFLICT_PAUSE: Duration = Duration::from_secs(2);
/// How long a credential's file may lag behind a change in HANA.
const ROTATION_PATIENCE: Duration = Duration::from_secs(30);
const ROTATION_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// What HANA has said to one user's credentials. Its lock lets one login through at a time.
#[derive(Default)]
struct Logins {
    refusals: Vec<(Credential, Error)>,
    last_accepted: Option<Credential>,
    /// When HANA refused that one after all.
    outdated_at: Option<Instant>,
}

/// By job, and by user and addresses.
static LOGINS: Registry<(String, String), Mutex<Logins>> = Registry::new();

/// Opens the sessions of one reader, coordinator or command.
#[derive(Clone)]
pub struct Connector {
    connect: Arc<Connect>,
    logins: Arc<Mutex<Logins>>,
    reconnects: Arc<AtomicU64>,
    stop: Stop,
    /// Its sessions must end soon, and repeat nothing.
    is_after_stop: bool,
}

impl Connector {
    pub fn new(connect: &Connect, job: &str, stop: &Stop) -> Self {
        let settings = &connect.settings;
        let login = (job.to_owned(), format!("{}@{:?}", settings.user, settings.addresses));
        let logins = LOGINS.share(login, Mutex::default);
        Self {
            connect: Arc::new(connect.clone()),
            logins,
            reconnects: Arc::default(),
            stop: stop.clone(),
            is_after_stop: false,
        }
    }

    pub fn session(&self) -> Session {
        let connector = self.clone();
        Session { connector, transport: None, loan: None, borrower: None, known_good: false, in_transaction: false }
    }

    /// The same way to HANA, for threads that outlive its owner.
    pub fn with_stop(&self, stop: &Stop) -> Self {
        Self { stop: stop.clone(), ..self.clone() }
    }

    /// For last words after the stop: a session that waits for nothing longer than `timeout`.
    pub fn session_after_stop(&self, timeout: Duration) -> Session {
        let mut connect = Connect::clone(&self.connect);
        connect.settings.connect_timeout = timeout;
        connect.settings.timeout = Some(timeout);
        Self { connect: Arc::new(connect), stop: Stop::default(), is_after_stop: true, ..self.clone() }.session()
    }

    pub fn reconnects(&self) -> u64 {
        self.reconnects.load(Ordering::Relaxed)
    }

    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// Ends a statement that we have walked away from, since HANA need not notice a closed socket. If the user may
    /// not cancel it, this waits for its end, so that no retry runs beside it.
    fn end_abandoned(&self, id: i64) -> Result<()> {
        let mut session = self.session_after_stop(CANCEL_TIMEOUT).connector.open()?;
        // After a restart, the id may belong to somebody else.
        let running = server::running_connection(id, &self.connect.settings.application);
        let is_running = |session: &mut dyn Transport| {
            session.query(&running, Fetch::default(), &mut |_| Ok(Flow::Break)).map(|flow| flow == Flow::Break)
        };
        if !is_running(session.as_mut())? {
            return Ok(());
        }
        match session.execute(&server::cancel(id)) {
            Err(Error { code: Some(code::NO_PRIVILEGE), .. }) => {}
            outcome => return outcome.map(drop),
        }
        let mut warned: Option<Instant> = None;
        loop {
            let goes_on = self.stop.sleep(RUNNING_CHECK_INTERVAL).is_ok() && !self.is_after_stop;
            if !is_running(session.as_mut())? {
                return Ok(());
            } else if warned.is_none_or(|warned| warned.elapsed() > CONFLICT_WARNING_INTERVAL) {
                warned = Some(Instant::now());
                tracing::warn!(
                    "A statement that was given up still runs in HANA, and this user may not cancel it. It is not repeated until it ends. A DBA can end it with {}",
                    server::cancel(id).text
                );
            }
            if !goes_on {
                return Ok(());
            }
        }
    }

    /// If HANA refuses what it took before, this waits for the file to change. The old credential is not sent again.
    fn open(&self) -> Result<Box<dyn Transport>> {
        let can_wait = self.connect.credential_files.is_some() && !self.is_after_stop;
        let mut transport = loop {
            self.stop.check()?;
            let Some(mut logins) = self.logins.try_lock_for(Duration::from_millis(50)) else { continue };
            let outcome = self.log_in(&mut logins);
            let awaits_file = can_wait && logins.outdated_at.is_some_and(|at| at.elapsed() < ROTATION_PATIENCE);
            drop(logins);
            match outcome {
                Err(error) if error.class == Class::Login && awaits_file => self.stop.sleep(ROTATION_CHECK_INTERVAL)?,
                outcome => break outcome?,
            }
        };
        transport.execute(&short_lock_wait())?;
        Ok(transport)
    }

    fn log_in(&self, logins: &mut Logins) -> Result<Box<dyn Transport>> {
        let connect = self.connect.with_current_credential()?;
        let credential = &connect.settings.credential;
        if let Some((_, error)) = logins.refusals.iter().find(|(refused, _)| refused == credential) {
            return Err(error.clone());
        }
        let transport = transport::open(&connect, &self.stop).inspect_err(|error| {
            if error.class == Class::Login {
                logins.refusals.push((credential.clone(), error.clone()));
                if logins.last_accepted.as_ref() == Some(credential) {
                    logins.outdated_at = Some(Instant::now());
                }
            }
        })?;
        (logins.last_accepted, logins.outdated_at) = (Some(credential.clone()), None);
        Ok(transport)
    }
}

pub struct Session {
    connector: Connector,
    transport: Option<Box<dyn Transport>>,
    /// Comes after the transport, so that a connection is closed before another takes its place.
    loan: Option<Loan>,
    borrower: Option<Borrower>,
    known_good: bool,
    in_transaction: bool,
}

impl Session {
    /// Says that the options have led to HANA before, so a failure to connect is an outage.
    pub fn known_good(mut self) -> Self {
        self.known_good = true;
        self
    }

    /// Makes the session borrow its connection from a pool, from its next statement until [`Session::give_back`].
    pub(crate) fn borrowing(mut self, borrower: Borrower) -> Self {
        self.borrower = Some(borrower);
        self
    }

    pub(crate) fn borrower(&self) -> Option<&Borrower> {
        self.borrower.as_ref()
    }

    /// Takes a borrowed connection out of its pool until it is given back, so that nobody waits for it.
    pub(crate) fn set_aside(&mut self) -> Result<()> {
        self.call(|_| Ok(()))?;
        self.borrower.iter().for_each(Borrower::set_aside);
        Ok(())
    }

    /// Lets others use the connection, if it is borrowed and in no transaction.
    pub(crate) fn give_back(&mut self) {
        if let Some(loan) = self.loan.take_if(|_| !self.in_transaction)
            && let Some(transport) = self.transport.take()
        {
            loan.give_back(transport);
        }
    }

    pub fn is_connected(&self) -> bool {
        self.transport.is_some()
    }

    /// The next statement connects again.
    pub fn disconnect(&mut self) {
        self.transport = None;
    }

    pub fn connector(&self) -> &Connector {
        &self.connector
    }

    pub fn stream(&mut self, sql: &Sql, fetch: Fetch, mut each: impl FnMut(Batch) -> Result<Flow>) -> Result<Flow> {
        self.call(|transport| transport.query(sql, fetch, &mut each).map_err(|error| as_full_as_is_safe(error, sql)))
    }

    /// A small result, whole.
    pub fn rows<T: FromRow>(&mut self, sql: &Sql) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.stream(sql, Fetch::default(), |batch| {
            batch.values().try_for_each(|values| T::from_row(values).map(|row| rows.push(row)))?;
            Ok(Flow::Continue)
        })?;
        Ok(rows)
    }

    pub fn first<T: FromRow>(&mut self, sql: &Sql) -> Result<Option<T>> {
        Ok(self.rows(sql)?.into_iter().next())
    }

    /// The row of a statement that always has one.
    pub fn one<T: FromRow>(&mut self, sql: &Sql) -> Result<T> {
        self.first(sql)?.ok_or_else(row::no_row)
    }

    /// The value of a statement that always has one row and one column.
    pub fn value<T: FromValue>(&mut self, sql: &Sql) -> Result<T> {
        self.one(sql).map(|(value,)| value)
    }

    /// The values of a statement that has one column.
    pub fn column<T: FromValue>(&mut self, sql: &Sql) -> Result<Vec<T>> {
        Ok(self.rows(sql)?.into_iter().map(|(value,)| value).collect())
    }

    /// Whether the statement has a row.
    pub fn exists(&mut self, sql: &Sql) -> Result<bool> {
        Ok(self.stream(sql, Fetch::default(), |_| Ok(Flow::Break))? == Flow::Break)
    }

    pub fn execute(&mut self, sql: &Sql) -> Result<u64> {
        self.call(|transport| transport.execute(sql).map_err(|error| as_full_as_is_safe(error, sql)))
    }

    /// Like [`Session::execute`], but these errors mean that it is already done.
    pub fn execute_unless(&mut self, done: &[i32], sql: &Sql) -> Result<()> {
        match self.execute(sql) {
            Err(Error { code: Some(code), .. }) if done.contains(&code) => Ok(()),
            result => result.map(drop),
        }
    }

    /// Runs `work` on one snapshot of the database, and commits it.
    pub fn transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.call(|transport| transport.begin())?;
        self.in_transaction = true;
        let result = self.execute(&sql!("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")).and_then(|_| work(self));
        let ended = self.call(|transport| transport.end(result.is_ok()));
        self.in_transaction = false;
        if ended.is_err() {
            (self.transport, self.loan) = (None, None);
        }
        result.and_then(|value| ended.map(|()| value))
    }

    /// Repeats `work` until it succeeds, fails for good, or has used up its retries.
    pub fn retry<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let (mut conflicts, mut failures, mut warned) = (0, 0, Instant::now());
        loop {
            let error = match work(self) {
                Err(error) if error.is_unknown_tenant() && !self.known_good => {
                    return Err(Error { class: Class::Stop, ..error });
                }
                Err(error) if error.is_transient() => error,
                result => return result,
            };
            let connect = &self.connector.connect;
            let retries = connect.max_retries.unwrap_or(if self.known_good { RETRIES } else { RETRIES_AT_FIRST });
            let wait = if error.class == Class::Retry {
                conflicts += 1;
                if warned.elapsed() > CONFLICT_WARNING_INTERVAL {
                    warned = Instant::now();
                    tracing::warn!(
                        "Still waiting for another transaction. SYS.M_BLOCKED_TRANSACTIONS shows it, and ALTER SYSTEM DISCONNECT SESSION ends one that a dead job left: {error}"
                    );
                }
                // The winner of a conflict has just committed, so the moment after it is our best chance.
                pause(Duration::from_millis(2), conflicts / 8, LONGEST_CONFLICT_PAUSE)
            } else if failures < retries {
                failures += 1;
                tracing::warn!("Reconnecting, attempt {failures} of {retries}, after: {error}");
                pause(FIRST_PAUSE, failures, connect.max_pause)
            } else {
                return Err(Error { class: Class::Restart, ..error });
            };
            self.give_back();
            self.connector.stop.sleep(wait)?;
        }
    }

    /// Like [`Session::retry`], for work that first reads which tables and columns there are. Others may drop one
    /// before it is used, as a job does with a mirror or an old log, and the next try then does without it.
    pub fn retry_past_drops<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        for _ in 0..RETRIES_PAST_DROPS {
            match self.retry(&mut work) {
                Err(Error { code: Some(code::NO_SUCH_TABLE | code::NO_SUCH_COLUMN), .. }) => {}
                outcome => return outcome,
            }
        }
        self.retry(work)
    }

    fn call<T>(&mut self, call: impl FnOnce(&mut dyn Transport) -> Result<T>) -> Result<T> {
        self.connector.stop.check()?;
        let transport = match &mut self.transport {
            Some(transport) => transport,
            // A new connection would carry on outside the transaction.
            None if self.in_transaction => {
                return Err(Error::new(Class::BackOff, "The connection was lost in a transaction."));
            }
            empty => match &self.borrower {
                None => empty.insert(self.connector.open()?),
                Some(borrower) => {
                    self.loan = None;
                    let (loan, idle) = borrower.borrow()?;
                    let open = || Connector { stop: loan.stop.clone(), ..self.connector.clone() }.open();
                    let transport = empty.insert(idle.map_or_else(open, Ok)?);
                    self.loan = Some(loan);
                    transport
                }
            },
        };
        self.known_good = true;
        let result = call(transport.as_mut());
        if let Err(error) = &result {
            if error.class == Class::BackOff {
                self.connector.reconnects.fetch_add(1, Ordering::Relaxed);
                self.borrower.iter().for_each(Borrower::close_idle);
            }
            if matches!(error.class, Class::BackOff | Class::Restart | Class::Interrupted)
                && let Some(id) = self.transport.take().and_then(|transport| transport.abandoned())
                && let Err(error) = self.connector.end_abandoned(id)
            {
                tracing::warn!(
                    "The statement of connection {id} may still run in HANA, since it could not be cancelled: {error}"
                );
            }
        }
        result
    }
}

fn as_full_as_is_safe(error: Error, sql: &Sql) -> Error {
    if sql.meets_rows() { Error { uncut_text: None, ..error } } else { error.uncut() }
}

/// Doubles with each attempt, and is spread so that many readers do not return at once.
pub fn pause(first: Duration, attempt: u32, longest: Duration) -> Duration {
    let full = first.saturating_mul(1 << attempt.saturating_sub(1).min(20)).min(longest);
    full.mul_f64(0.5 + (random::token() % 1000) as f64 / 2000.0)
}

/// Writers queue behind a waiting lock request, so none of ours may wait long.
pub fn short_lock_wait() -> Sql {
    sql!("SET TRANSACTION LOCK WAIT TIMEOUT 250")
}
