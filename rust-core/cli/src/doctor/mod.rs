//! `doctor`: tries on this server each behaviour that the connector rests on and that SAP does not
//! document, with the engine's own statements on scratch tables in the capture schema.
//!
//! The report is made of our own words, numbers and error codes. What HANA or the options add to
//! it first loses every host and user name.

mod access;
mod clocks;
mod cost;
mod isolation;
mod lab;
mod structure;
mod triggers;
mod values;

use hana_engine::{
    Class, Error, Result,
    capture::{install, schema::Schema},
    error::code,
    sql,
};
use serde::Serialize;
use serde_json::json;

pub use self::lab::{is_scratch, remove_scratch};
use self::{cost::Cost, lab::Lab};
use crate::{
    context::Context,
    progress,
    report::{self, Exit, Report},
};

/// What no scratch table can show.
const UNTRIED: &str = "what a restart, a takeover or an upgrade does to sequences, triggers and the truncation time; whether IMPORT fires triggers";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Grade {
    Ok,
    /// The connector copes, in a way that is worth knowing.
    Note,
    /// Capture would be unsafe, or would not run.
    Fail,
    Skipped,
}

struct Verdict(Grade, String);

impl Verdict {
    fn ok(detail: impl Into<String>) -> Self {
        Self(Grade::Ok, detail.into())
    }

    fn note(detail: impl Into<String>) -> Self {
        Self(Grade::Note, detail.into())
    }

    fn fail(detail: impl Into<String>) -> Self {
        Self(Grade::Fail, detail.into())
    }

    fn skipped(detail: impl Into<String>) -> Self {
        Self(Grade::Skipped, detail.into())
    }

    fn require(holds: bool, otherwise: &str) -> Self {
        if holds { Self::ok("") } else { Self::fail(otherwise) }
    }
}

/// A name, the assumption, and its trial.
struct Check(&'static str, &'static str, fn(&mut Lab<'_>) -> Result<Verdict>);

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    claim: &'static str,
    result: Grade,
    detail: String,
}

#[derive(Default)]
struct Findings {
    all: Vec<Finding>,
    costs: Vec<Cost>,
    /// The words that the report must not hold, each with what stands for it.
    private: Vec<(String, &'static str)>,
}

pub fn run(context: &Context<'_>) -> Result<Report> {
    let settings = &context.config.connect.settings;
    let writer = access::writer(context)?;
    let mut findings = Findings::default();
    findings.private.extend(settings.addresses.iter().map(|address| (address.host.clone(), "<host>")));
    findings.private.push((settings.user.clone(), "<user>"));
    findings.private.extend(writer.iter().map(|writer| (writer.user.clone(), "<writer>")));
    let exit = match examine(context, writer, &mut findings) {
        Ok(()) => Exit::found_if(findings.count(Grade::Fail) > 0),
        Err(error) if error.class == Class::Interrupted => return Err(error),
        Err(error) => {
            tracing::warn!("Not in the report, since it may name hosts and users: {error}");
            let cause = error.code.map(|code| format!(" after HANA's error {code}")).unwrap_or_default();
            findings.add(
                "finished",
                "Every check was run",
                Verdict::fail(format!("It stopped{cause}. The cause is on stderr.")),
            );
            Exit::of(error.class)
        }
    };
    let json = json!({"version": env!("CARGO_PKG_VERSION"), "checks": findings.all, "cost": findings.costs, "notTried": UNTRIED});
    Ok(Report::new(findings.text(), json).exit(exit))
}

fn examine(context: &Context<'_>, writer: Option<access::Writer>, findings: &mut Findings) -> Result<()> {
    const SCHEMA: &str = "The user can work in the capture schema";
    progress::doing("Connecting");
    let session = &mut context.session();
    let server = session.retry(|session| session.row(&sql::operator::server()))?;
    findings.private.push((server.text(1), "<host>"));
    findings.private.push((session.row(&sql::catalog::user())?.text(0), "<user>"));
    findings.judge("connection", "HANA answers", access::connection(context, session, &server.text(0)))?;
    findings.add("tls", "The connection is private", access::tls(context));
    findings.judge("privileges", "The user may read and capture the tables", access::privileges(context, session))?;
    let schema = match Schema::open(session, &context.config.capture.schema) {
        Ok(schema) => schema,
        Err(error) => return findings.judge("capture-schema", SCHEMA, Err(error)),
    };
    findings.judge("captures", "The installed captures look sound to this user", access::captures(session, &schema))?;
    progress::doing("Waiting for other installations");
    // The lock tells others that the scratch tables are no leftovers.
    let mut try_all = |session: &mut hana_engine::session::Session| {
        remove_scratch(session, &schema)?;
        let mut lab = Lab::new(context, &schema, writer.clone());
        match lab.table(sql::scratch::CREATE) {
            Err(Error { code: Some(code::NO_PRIVILEGE), .. }) => {
                let detail = "It may run on captures but not install them, so no assumption was tried. Run this again as the schema's owner.";
                findings.add("capture-schema", SCHEMA, Verdict::note(detail));
                return Ok(());
            }
            created => findings.judge("capture-schema", SCHEMA, created.map(|_| Verdict::ok("")))?,
        }
        let outcome = experiment(&mut lab, findings);
        let cleaned = lab.clean_up();
        outcome.and(cleaned)
    };
    let mut started = false;
    // Only the wait for the lock is repeated.
    session.retry(|session| {
        let outcome = install::exclusively(session, &schema, |session| {
            started = true;
            try_all(session)
        });
        if started { Ok(outcome) } else { outcome.map(Ok) }
    })?
}

fn experiment(lab: &mut Lab<'_>, findings: &mut Findings) -> Result<()> {
    let plain = isolation::CHECKS.iter().chain(clocks::CHECKS);
    let with_triggers = [triggers::CHECKS, values::CHECKS, structure::CHECKS].into_iter().flatten();
    let mut installs = true;
    for Check(name, claim, trial) in plain.chain([&triggers::INSTALL]).chain(with_triggers) {
        progress::doing(*claim);
        let verdict = if installs { trial(lab) } else { Ok(Verdict::skipped("It needs triggers.")) };
        findings.judge(name, claim, verdict)?;
        installs &= *name != triggers::INSTALL.0 || findings.all.last().is_some_and(|last| last.result != Grade::Fail);
    }
    let rows = lab.context.value::<u32>("cost-rows");
    if installs && rows > 0 {
        match cost::measure(lab, rows) {
            Ok(costs) => findings.costs = costs,
            Err(error) => findings.judge("cost", "The triggers' cost can be measured", Err(error))?,
        }
    }
    Ok(())
}

impl Findings {
    /// A refusal fails the check. A lost connection or an interruption ends them all.
    fn judge(&mut self, check: &'static str, claim: &'static str, verdict: Result<Verdict>) -> Result<()> {
        let verdict = match verdict {
            Ok(verdict) => verdict,
            Err(error) if error.class != Class::Login && (error.code.is_some() || error.class == Class::Stop) => {
                Verdict::fail(error.message)
            }
            Err(error) => return Err(error),
        };
        self.add(check, claim, verdict);
        Ok(())
    }

    fn add(&mut self, check: &'static str, claim: &'static str, Verdict(result, mut detail): Verdict) {
        self.private.sort_by_key(|(word, _)| std::cmp::Reverse(word.len()));
        for (word, mask) in self.private.iter().filter(|(word, _)| !word.is_empty()) {
            detail = detail.replace(word, mask);
        }
        self.all.push(Finding { check, claim, result, detail });
    }

    fn count(&self, grade: Grade) -> usize {
        self.all.iter().filter(|finding| finding.result == grade).count()
    }

    fn text(&self) -> String {
        let rows = self.all.iter().flat_map(|finding| {
            let word = match finding.result {
                Grade::Ok => "ok",
                Grade::Note => "note",
                Grade::Fail => "FAIL",
                Grade::Skipped => "skip",
            };
            let details = finding.detail.lines().map(|line| [String::new(), String::new(), format!("  {line}")]);
            [[word, finding.check, finding.claim].map(str::to_owned)].into_iter().chain(details)
        });
        let [ok, notes, failed, skipped] =
            [Grade::Ok, Grade::Note, Grade::Fail, Grade::Skipped].map(|grade| self.count(grade));
        format!(
            "hana-cdc {} doctor\n\n{}{}\nNot tried: {UNTRIED}.\n{ok} ok, {notes} with a note, {failed} failed, {skipped} skipped.\n",
            env!("CARGO_PKG_VERSION"),
            report::table(["", "CHECK", "ASSUMPTION"], rows),
            cost::text(&self.costs)
        )
    }
}
