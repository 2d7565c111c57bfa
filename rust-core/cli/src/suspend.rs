//! `suspend` and `resume`: take the triggers off for a transport, and put them back.

use std::io::{self, IsTerminal};

use hana_engine::api::{
    Result,
    admin::suspend::{self, Entry},
    refuse,
};
use indicatif::HumanBytes;
use serde_json::json;

use crate::{
    context::Context,
    progress,
    report::{Exit, Report},
};

const RISK: &str =
    "If any row changes before `hana-cdc resume` has ended, its jobs stop with a gap and need a new snapshot of it.";

pub fn suspend(context: &Context<'_>) -> Result<Report> {
    let agrees = |entries: &[Entry]| {
        let cost = |entry: &Entry| {
            Some(format!(
                "{}.{} needs a temporary mirror of about {} in HANA{}.\n",
                entry.schema,
                entry.table,
                HumanBytes(entry.mirror_bytes? as u64),
                if entry.is_mirror_on_disk { ", on disk" } else { ", in memory" }
            ))
        };
        let costs = String::from_iter(entries.iter().filter_map(cost));
        progress::finish();
        if context.args.get_flag("yes") {
            eprint!("{costs}");
            return Ok(());
        } else if !io::stdin().is_terminal() {
            refuse!("{costs}Give --yes to go on.");
        }
        eprint!("{costs}It is dropped when the jobs have caught up after `resume`. Go on? [y/N] ");
        match io::stdin().lines().next().and_then(|line| line.ok()).unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => refuse!("Nothing was suspended."),
        }
    };
    let entries = match context.args.get_flag("no-mirror") {
        true => suspend::suspend_without_mirror(&context.admin, context.args.get_flag("all"))?,
        false => suspend::suspend(&context.admin, context.args.get_flag("all"), agrees)?,
    };
    Ok(report(&entries, |name, entry| match entry {
        Entry { problem: Some(problem), .. } => problem.clone(),
        Entry { is_changed: false, .. } => format!("{name} was suspended already."),
        Entry { is_audited: true, .. } => format!("{name} is suspended without a mirror. {RISK}"),
        _ => format!("{name} is suspended, and has no triggers of ours until `hana-cdc resume`."),
    }))
}

pub fn resume(context: &Context<'_>) -> Result<Report> {
    let entries = suspend::resume(&context.admin, context.args.get_flag("all"), context.args.get_flag("force"))?;
    Ok(report(&entries, |name, entry| match entry {
        Entry { problem: Some(problem), .. } => format!("{name} cannot be resumed: {problem}"),
        Entry { is_changed: false, .. } => format!("{name} was not suspended."),
        Entry { is_audited: true, .. } => {
            format!("{name} is resumed. Its jobs audit it, and go on if no row has changed.")
        }
        _ => format!("{name} is resumed, and its jobs emit the difference."),
    }))
}

fn report(entries: &[Entry], sentence: fn(&str, &Entry) -> String) -> Report {
    let line = |entry: &Entry| sentence(&format!("{}.{}", entry.schema, entry.table), entry) + "\n";
    let text = if entries.is_empty() {
        "None of these tables has working capture.\n".to_owned()
    } else {
        entries.iter().map(line).collect()
    };
    Report::new(text, json!({"tables": entries}))
        .exit(Exit::found_if(entries.iter().any(|entry| entry.problem.is_some())))
}
