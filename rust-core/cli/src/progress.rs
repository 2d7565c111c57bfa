//! Everything on stderr while a command works: one line of progress on a terminal, and the log.

use std::{fmt::Debug, io::Write, sync::LazyLock, time::Duration};

use hana_engine::api::{Dialect, admin::Activity, connection::STATEMENT_LOG};
use indicatif::{ProgressBar, ProgressStyle};
use tracing::{Event, Level, Subscriber, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::no_length);

struct Print;

impl<S: Subscriber> Layer<S> for Print {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::from(if *event.metadata().level() <= Level::WARN { "warning: " } else { "" });
        event.record(&mut |_: &Field, value: &dyn Debug| text += &format!("{value:?}"));
        say(&Dialect::Flags.respell(&text));
    }
}

pub fn say(line: &str) {
    // A closed stderr must not end the work.
    let _ = BAR.suspend(|| writeln!(std::io::stderr(), "{line}"));
}

pub fn start(verbose: bool) {
    let level = if verbose { LevelFilter::INFO } else { LevelFilter::WARN };
    tracing_subscriber::registry()
        .with(Targets::new().with_default(level).with_target(STATEMENT_LOG, LevelFilter::INFO))
        .with(Print)
        .init();
}

pub fn tell(activity: Activity) {
    match activity {
        Activity::Doing(what) => show(what, "{spinner} {wide_msg} {elapsed}"),
        Activity::Reading(what, rows) => reading(what, rows),
        Activity::Advanced(rows) => advance(rows),
    }
}

/// Shows work on about so many rows, which [`advance`] counts.
pub fn reading(what: impl Into<String>, rows: i64) {
    show(what.into(), "{spinner} {msg} {wide_bar} {human_pos} of {human_len} rows, {eta} left");
    BAR.set_length(rows.max(0) as u64);
}

pub fn advance(rows: usize) {
    BAR.inc(rows as u64);
}

pub fn finish() {
    BAR.finish_and_clear();
}

fn show(what: String, template: &str) {
    tracing::info!("{what}");
    BAR.set_style(ProgressStyle::with_template(template).expect("the template is ours"));
    BAR.set_message(what);
    BAR.reset();
    BAR.enable_steady_tick(Duration::from_millis(100));
}
