//! Injected faults: which request each one hits, and what it does there.

use crate::error::{CUT, Result, SILENT, fail};
use crate::server::{Link, Shared};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

const MOST_RECORDED: i64 = 10_000;

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Login,
    Statement(&'a str),
    /// With the cursor's statement.
    Fetch(&'a str),
    /// With the transaction's statements.
    Commit(&'a [Arc<str>]),
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    CutBefore,
    CutAfter,
    Silent,
    Error(i32),
    Warning(i32),
    Hold,
    HoldAfter,
    Record,
}

pub struct Fault {
    pub name: String,
    user: String,
    pattern: String,
    action: Action,
    skip: i64,
    times: i64,
    pub matches: AtomicI64,
    pub fired: AtomicI64,
    pub waiting: AtomicI64,
    /// The first requests that it has fired on.
    pub requests: Shared<Vec<String>>,
    released: AtomicBool,
}

#[derive(Default)]
pub struct Faults(Shared<Vec<Arc<Fault>>>);

impl Faults {
    pub fn add(&self, [name, user, pattern, action]: [String; 4], skip: i64, times: i64) -> Result<()> {
        let action = match (action.as_str(), action.split_once(' ').and_then(|(_, code)| code.parse().ok())) {
            ("cut-before", _) => Action::CutBefore,
            ("cut-after", _) => Action::CutAfter,
            ("silent", _) => Action::Silent,
            ("record", _) => Action::Record,
            ("hold", _) => Action::Hold,
            ("hold-after", _) => Action::HoldAfter,
            (_, Some(code @ 1..)) if action.starts_with("error ") => Action::Error(code),
            (_, Some(code @ 1..)) if action.starts_with("warning ") => Action::Warning(code),
            _ => return fail(8, format!("there is no action '{action}'")),
        };
        self.release(Some(&name));
        self.0.lock().push(Arc::new(Fault {
            name,
            user,
            pattern,
            action,
            skip,
            times,
            matches: 0.into(),
            fired: 0.into(),
            waiting: 0.into(),
            requests: Shared::default(),
            released: false.into(),
        }));
        Ok(())
    }

    /// `None` releases all.
    pub fn release(&self, name: Option<&str>) {
        for fault in self.0.lock().extract_if(.., |fault| name.is_none_or(|name| fault.name == name)) {
            fault.released.store(true, SeqCst);
        }
    }

    pub fn all(&self) -> Vec<Arc<Fault>> {
        self.0.lock().clone()
    }

    /// The first fault that fires on this event.
    pub fn hit(&self, link: &Link, event: Event) -> Option<Arc<Fault>> {
        let mut hit = None;
        for fault in self.0.lock().iter().filter(|fault| fault.aims_at(link) && fault.applies_to(event)) {
            let skipped = fault.matches.fetch_add(1, SeqCst) < fault.skip;
            if hit.is_none() && !skipped && (fault.times < 0 || fault.fired.load(SeqCst) < fault.times) {
                if fault.fired.fetch_add(1, SeqCst) < MOST_RECORDED {
                    fault.requests.lock().push(event.text().to_owned());
                }
                hit = Some(fault.clone()).filter(|_| fault.action != Action::Record);
            }
        }
        hit
    }
}

impl Event<'_> {
    fn text(&self) -> &str {
        match self {
            Self::Login => "LOGIN",
            Self::Statement(text) | Self::Fetch(text) => text,
            Self::Commit(_) => "COMMIT",
        }
    }
}

impl Fault {
    fn aims_at(&self, link: &Link) -> bool {
        let (user, application) = self.user.split_once('/').map_or((&*self.user, None), |both| (both.0, Some(both.1)));
        (user == "*" || user == link.user)
            && application
                .is_none_or(|name| link.state.lock().variables.get("APPLICATION").is_some_and(|own| own == name))
    }

    fn applies_to(&self, event: Event) -> bool {
        let (kind, piece) = self.pattern.split_once(':').unwrap_or((&self.pattern, ""));
        match (kind, event) {
            ("LOGIN", Event::Login) | ("*", Event::Statement(_)) => true,
            ("REQUEST", Event::Statement(_) | Event::Commit(_)) => true,
            ("FETCH", Event::Fetch(text)) => text.contains(piece),
            ("COMMIT", Event::Commit(texts)) => piece.is_empty() || texts.iter().any(|text| text.contains(piece)),
            ("LOGIN" | "FETCH" | "COMMIT", _) => false,
            (_, Event::Statement(text)) => text.contains(&self.pattern),
            _ => false,
        }
    }

    pub fn before(&self, link: &Link) -> Result<()> {
        match self.action {
            Action::CutBefore => fail(CUT, "injected"),
            Action::Silent => fail(SILENT, "injected"),
            Action::Error(code) => fail(code, "injected"),
            Action::Warning(code) => {
                link.state.lock().warning = Some(code);
                Ok(())
            }
            Action::Hold => self.hold(|| link.is_interrupted()).or_else(|_| fail(139, "")),
            Action::CutAfter | Action::HoldAfter | Action::Record => Ok(()),
        }
    }

    pub fn after(&self, link: &Link) -> Result<()> {
        match self.action {
            Action::CutAfter => fail(CUT, "injected"),
            Action::HoldAfter => self.hold(|| link.is_closed()),
            _ => Ok(()),
        }
    }

    fn hold(&self, interrupted: impl Fn() -> bool) -> Result<()> {
        self.waiting.fetch_add(1, SeqCst);
        while !self.released.load(SeqCst) && !interrupted() {
            std::thread::sleep(Duration::from_millis(3));
        }
        self.waiting.fetch_sub(1, SeqCst);
        if self.released.load(SeqCst) { Ok(()) } else { fail(CUT, "while held") }
    }
}
