//! `reload`: has one job send a table again.

use hana_engine::api::{
    Result,
    admin::reload::{self, Asked, Request},
};
use serde_json::json;

use crate::{context::Context, report::Report};

pub fn run(context: &Context<'_>) -> Result<Report> {
    let request = Request {
        slot: context.args.get_one::<String>("slot").map(String::as_str),
        sink_emptied: context.args.get_flag("sink-emptied"),
        condition: context.args.get_one::<String>("where").map(String::as_str),
    };
    let asked = reload::run(&context.admin, &request)?;
    let line = |Asked { schema, table, slot, is_running }: &Asked| match (request.sink_emptied, is_running) {
        (true, true) => {
            format!("The job of slot {slot} takes a new snapshot of {schema}.{table}, and its other tables go on.\n")
        }
        (true, false) => format!(
            "Restore the job of slot {slot}. It takes a new snapshot of {schema}.{table}, and its other tables go on.\n"
        ),
        (false, true) => format!("The job of slot {slot} sends {schema}.{table} again.\n"),
        (false, false) => format!("The job of slot {slot} will send {schema}.{table} again when it is restored.\n"),
    };
    Ok(Report::new(asked.iter().map(line).collect(), json!({"tables": asked})))
}
