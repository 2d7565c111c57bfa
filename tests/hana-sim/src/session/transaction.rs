//! HANA's transactions on PostgreSQL's.
//!
//! A failed statement leaves its transaction alive, so each runs under a savepoint. Readers hold no
//! locks, so PostgreSQL's transaction ends as soon as it carries no write, snapshot or cursor.

use super::Session;
use crate::error::{Error, Result};
use crate::faults::Event;
use crate::pg::{Client, Outcome};
use crate::text::{json, list, quote};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

#[derive(Default)]
pub struct Settings {
    pub snapshot: bool,
    pub read_only: bool,
    pub lock_timeout: Option<i64>,
    /// Whether PostgreSQL has these, and the session's schema and variables.
    pub applied: bool,
    zone: String,
}

#[derive(Default)]
pub struct Transaction {
    /// Whether PostgreSQL has one open.
    pub open: bool,
    pub snapshot: bool,
    pub locks: bool,
    pub autocommit: bool,
    pub texts: Vec<Arc<str>>,
    /// It was rolled back between requests, and the client does not know yet.
    pub cancelled: bool,
    /// The request's error does not roll back, though its code usually does.
    pub survives_error: bool,
    changed_settings: bool,
    savepoints: Vec<String>,
}

impl Session {
    pub fn commit(&mut self) -> Result<()> {
        let texts = self.transaction.texts.clone();
        self.log(format_args!("commit"));
        self.request(Some(Event::Commit(&texts)), |session| {
            session.server.count(&session.link.user, |usage| usage.commits += 1);
            session.cursors.retain(|_, cursor| cursor.holdable);
            session.end(true)
        })
    }

    pub fn rollback(&mut self) -> Result<()> {
        self.log(format_args!("rollback"));
        self.transaction.cancelled = false;
        self.request(None, |session| session.end(false))
    }

    pub fn has_written(&self) -> bool {
        self.transaction.locks
    }

    pub(super) fn end(&mut self, commit: bool) -> Result<()> {
        if commit {
            self.release()?;
        } else {
            self.cursors.retain(|_, cursor| cursor.committed);
            self.abandon()?;
        }
        self.cursors.values_mut().for_each(|cursor| cursor.committed = true);
        self.transaction = Transaction { autocommit: self.transaction.autocommit, ..Transaction::default() };
        self.link.state.lock().transaction_start = None;
        Ok(())
    }

    fn abandon(&mut self) -> Result<()> {
        self.settings.applied &= !self.transaction.changed_settings;
        if std::mem::take(&mut self.transaction.open) { self.finish("ROLLBACK") } else { Ok(()) }
    }

    /// PostgreSQL knows a savepoint by its place in the list.
    pub(super) fn savepoint(&mut self, verb: &str, name: &str) -> Result<()> {
        self.apply_settings()?;
        if !self.transaction.open {
            self.attempt(false, |_| {}, &mut |_| {})?;
        }
        self.transaction.locks = true;
        let savepoints = &mut self.transaction.savepoints;
        if verb == "SAVEPOINT" {
            savepoints.push(name.to_owned());
        }
        let place = savepoints
            .iter()
            .rposition(|known| known == name)
            .ok_or_else(|| Error::new(128, format!("there is no savepoint {name}")))?;
        savepoints.truncate(place + usize::from(verb != "RELEASE SAVEPOINT"));
        self.spill_cursors()?;
        self.settings.applied = false;
        self.finish(&format!("{verb} u{place}"))
    }

    /// Commits PostgreSQL's transaction. Open cursors go on from memory.
    fn release(&mut self) -> Result<()> {
        if self.transaction.open {
            self.spill_cursors()?;
            self.transaction.open = false;
            self.finish("COMMIT")?;
        }
        Ok(())
    }

    /// A cancel must not stop this halfway.
    fn finish(&mut self, sql: &str) -> Result<()> {
        let watch = self.pg.watch.take();
        let outcome = self.pg.run(sql);
        self.pg.watch = watch;
        outcome.map(drop)
    }

    fn is_dispensable(&self) -> bool {
        !self.transaction.locks && (self.transaction.autocommit || !self.transaction.snapshot)
    }

    pub(super) fn settle(&mut self) -> Result<()> {
        let reading = self.cursors.values().any(|cursor| cursor.live);
        if self.transaction.autocommit && (self.transaction.locks || !reading) {
            self.end(true)
        } else if !reading && self.is_dispensable() {
            self.release()
        } else {
            Ok(())
        }
    }

    pub(super) fn idle(&mut self) -> Result<()> {
        if self.link.cancelled.swap(false, SeqCst) && self.transaction.open {
            self.end(false)?;
            self.transaction.cancelled = true;
        }
        if self.link.in_the_way.swap(false, SeqCst) && self.is_dispensable() {
            self.release()?;
        }
        Ok(())
    }

    pub(super) fn apply_settings(&mut self) -> Result<()> {
        let zone = self.server.switch("time-zone");
        if self.settings.applied && self.settings.zone == zone {
            return Ok(());
        }
        let state = self.link.state.lock().clone();
        let context = list(state.variables.iter().map(|(key, value)| format!("{}: {}", json(key), json(value))));
        let settings = [
            ("hana.login", self.link.user.clone()),
            ("hana.schema", state.schema),
            ("hana.connection", self.link.id.to_string()),
            ("hana.context", format!("{{{context}}}")),
            ("timezone", zone.clone()),
            // Zero means "do not wait" to HANA, and "wait for ever" to PostgreSQL.
            ("lock_timeout", self.settings.lock_timeout.unwrap_or(1_800_000).clamp(1, i32::MAX.into()).to_string()),
            (
                "default_transaction_isolation",
                if self.settings.snapshot { "repeatable read" } else { "read committed" }.into(),
            ),
        ];
        self.finish(&settings.map(|(name, value)| format!("SET {name} = {};", quote(&value))).concat())?;
        self.transaction.changed_settings |= self.transaction.open;
        (self.settings.applied, self.settings.zone) = (true, zone);
        Ok(())
    }

    /// Runs what `queue` queues, all or nothing. `alone` commits it at once where no transaction is
    /// open.
    pub(super) fn attempt(
        &mut self,
        alone: bool,
        queue: impl FnOnce(&mut Client),
        on_row: &mut dyn FnMut(&[u8]),
    ) -> Result<Vec<Outcome>> {
        self.apply_settings()?;
        let nested = self.transaction.open;
        let framed = nested || !alone;
        if framed {
            self.pg.queue_plain(if nested { "SAVEPOINT s" } else { "BEGIN" });
        }
        queue(&mut self.pg);
        if nested {
            self.pg.queue_plain("RELEASE s");
        } else if framed {
            (self.transaction.open, self.transaction.snapshot) = (true, self.settings.snapshot);
        }
        match self.pg.sync(on_row) {
            Ok(outcomes) => Ok(outcomes[usize::from(framed)..outcomes.len() - usize::from(nested)].to_vec()),
            Err(error) => {
                if !nested {
                    self.abandon()?;
                } else if self.finish("ROLLBACK TO s; RELEASE s").is_err() {
                    self.end(false)?;
                }
                Err(self.with_names(error))
            }
        }
    }

    /// Replaces the numbers by which PostgreSQL knows a table or a column.
    pub(super) fn with_names(&self, mut error: Error) -> Error {
        if matches!(error.code, 287 | 301 | 461 | 462 | 677) {
            for (key, table) in &self.server.catalog().tables {
                error.message = error.message.replace(&format!("({})", table.pg()), &format!("({})", key.1));
                if let Some(column) =
                    table.columns.iter().find(|column| error.code == 287 && error.message.ends_with(&column.pg()))
                {
                    error.message = error.message.replace(&column.pg(), &column.name);
                }
            }
        }
        error
    }
}
