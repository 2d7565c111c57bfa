//! That DDL either leaves capture working or is noticed.

use super::{
    Check, Verdict,
    lab::{BUDGET, Lab},
    scratch::*,
};
use crate::{
    db::catalog,
    model::{Cause, Epoch, Mode, Result, Table},
    modes::log::{
        life::{goal::Goal, script},
        write::row_count,
    },
};

const UNSEEN: &str = "It went unnoticed. Jobs would go on with wrong data.";

pub const CHECKS: &[Check] = &[
    Check("truncate", "TRUNCATE is noticed at once, by LAST_TRUNCATION_TIME", |lab| {
        removes_rows(lab, CREATE, TRUNCATE)
    }),
    Check("drop-partition", "A dropped partition is noticed at once, by M_CS_TABLES", |lab| {
        removes_rows(lab, CREATE_PARTITIONED, DROP_PARTITION)
    }),
    Check("add-column", "Adding or widening a column fails no write, and cuts no value", add_column),
    Check("trigger-validity", "Triggers that work are not taken for broken after an ALTER TABLE", trigger_validity),
    Check("column-watch", "One sum over the catalog shows an added, widened, renamed or dropped column", column_watch),
    Check("rename-column", "A renamed column is told from a new one", rename_column),
    Check("drop-column", "A dropped column is noticed", drop_column),
    Check("column-id", "A replaced column gets a new COLUMN_ID, and no other column does", column_id),
    Check("trigger-state", "A disabled trigger, and one that was created again, are noticed", trigger_state),
    Check("recreated-table", "A table that was dropped and created again has another OID", recreated_table),
];

fn removes_rows(lab: &mut Lab<'_>, create: Step, removal: Step) -> Result<Verdict> {
    let table = lab.filled(create)?;
    let mut subject = lab.capture(&table, Mode::Rows)?;
    let before = subject.seen(&mut lab.ours)?;
    lab.run(&table.name, &[removal])?;
    let ours = &mut lab.ours;
    if before.is_suspect(ours)? {
        ours.retry(|ours| row_count::check(ours, &[&subject.capture], BUDGET))?;
    }
    if subject.seen(ours)?.state().gap_epoch() > Epoch(0) {
        return Ok(Verdict::ok(""));
    }
    Ok(if subject.follows(ours)? {
        Verdict::ok("It even fires the triggers.")
    } else if subject.seen(ours)?.state().gap_epoch() > Epoch(0) {
        Verdict::note(
            "Only the row count shows it, so a job stops within 'capture.count-check-interval' and not at once.",
        )
    } else {
        Verdict::fail(UNSEEN)
    })
}

fn add_column(lab: &mut Lab<'_>) -> Result<Verdict> {
    let mut subject = lab.subject()?;
    lab.run(&subject.name, &[ADD_COLUMN, WIDEN])?;
    let logged = lab
        .logs(&mut subject, &[INSERT_WIDER, UPDATE_ALL])
        .map_err(|error| error.during("Remove capture before any ALTER TABLE"))?;
    Ok(match subject.flaw(&mut lab.ours)? {
        Some(cause) => Verdict::note(format!("Writes go on, but jobs stop: {cause}.")),
        None => Verdict::require(
            logged,
            "The log holds other values than the table. Remove capture before any ALTER TABLE.",
        ),
    })
}

/// Nothing is written before the catalog is read, since a write may make the triggers valid again.
fn trigger_validity(lab: &mut Lab<'_>) -> Result<Verdict> {
    let subject = lab.subject()?;
    lab.run(&subject.name, &[ADD_COLUMN])?;
    if let Some(cause) = subject.flaw(&mut lab.ours)? {
        return Ok(Verdict::note(format!("They are, so jobs mend the table or stop: {cause}.")));
    }
    Ok(Verdict::ok(match lab.ours.exists(&invalid_trigger(&subject.name))? {
        true => "IS_VALID turns FALSE all the same.",
        false => "IS_VALID stays TRUE.",
    }))
}

fn column_watch(lab: &mut Lab<'_>) -> Result<Verdict> {
    let (name, mut sums) = (lab.table(CREATE)?.name, Vec::new());
    for steps in [&[][..], &[ADD_COLUMN], &[WIDEN], &[RENAME_COLUMN], &[DROP_MIDDLE_COLUMN]] {
        lab.run(&name, steps)?;
        sums.push(catalog::column_checksums(&mut lab.ours, std::slice::from_ref(&name))?);
    }
    Ok(match sums.windows(2).all(|pair| pair[0] != pair[1]) {
        true => Verdict::ok(""),
        false => Verdict::note("It does not, so jobs notice such a change only within 'heartbeat.interval'."),
    })
}

fn rename_column(lab: &mut Lab<'_>) -> Result<Verdict> {
    let before = lab.table(CREATE)?;
    lab.run(&before.name, &[RENAME_COLUMN])?;
    let after = lab.describe(&before.name)?;
    let id = |table: &Table, name| table.column(name).and_then(|column| column.id);
    Ok(match id(&before, "N").is_some() && id(&before, "N") == id(&after, "RENAMED") {
        true => Verdict::ok(""),
        false => Verdict::note("It gets a new COLUMN_ID, so a sink sees one column dropped and another added."),
    })
}

fn drop_column(lab: &mut Lab<'_>) -> Result<Verdict> {
    let subject = lab.subject()?;
    if let Err(error) = lab.run(&subject.name, &[DROP_COLUMN]) {
        return Ok(Verdict::ok(format!(
            "HANA refuses to drop a captured column, with error {}.",
            error.code.ok_or(error.clone())?
        )));
    }
    if subject.flaw(&mut lab.ours)?.is_none() {
        return Ok(Verdict::fail(UNSEEN));
    }
    Ok(match lab.run(&subject.name, &[INSERT]) {
        Ok(()) => Verdict::ok("Writes go on."),
        Err(error) => Verdict::ok(format!(
            "Writes then fail with error {}, so free a column with `hana-cdc install --columns` before you drop it.",
            error.code.ok_or(error.clone())?
        )),
    })
}

fn column_id(lab: &mut Lab<'_>) -> Result<Verdict> {
    // The last column keeps its name, type and place, so only its id can tell.
    if gap_after(lab, &[DROP_COLUMN, ADD_DROPPED_COLUMN], "N")?.is_none() {
        return Ok(Verdict::fail(
            "A table's last column can be dropped and added again unnoticed. Give its jobs a new snapshot after that.",
        ));
    }
    Ok(match gap_after(lab, &[ADD_COLUMN, WIDEN], "V")?.or(gap_after(lab, &[DROP_MIDDLE_COLUMN], "N")?) {
        Some(_) => Verdict::note(
            "Other changes renew it too, so widening or dropping a column can stop jobs as if one were replaced.",
        ),
        None => Verdict::ok(""),
    })
}

/// What a job that reads this column of a new table makes of these statements.
fn gap_after(lab: &mut Lab<'_>, steps: &[Step], column: &str) -> Result<Option<Cause>> {
    let table = lab.table(CREATE)?;
    lab.run(&table.name, steps)?;
    // A table that was created again has lost its grants.
    lab.grant(&table.name)?;
    let now = catalog::describe_one(&mut lab.ours, &table.name)?;
    Ok(table.gap_to(now.as_ref(), table.column(column).cloned().as_slice()))
}

fn trigger_state(lab: &mut Lab<'_>) -> Result<Verdict> {
    let table = lab.filled(CREATE)?;
    let definition = lab.define(&table, Mode::Rows)?;
    let subject = lab.install(&definition)?;
    subject.reach(&mut lab.ours, &Goal::Harmless)?;
    lab.run(&table.name, &[DISABLE_TRIGGERS])?;
    let disabled = subject.flaw(&mut lab.ours)?;
    lab.run(&table.name, &[ENABLE_TRIGGERS])?;
    for statement in script::drop_triggers(&definition.generation).chain(script::create_triggers(&definition)) {
        lab.ours.execute(&statement)?;
    }
    let replaced = subject.flaw(&mut lab.ours)?;
    Ok(Verdict::require(
        matches!(disabled, Some(Cause::DisabledTrigger(_))) && replaced == Some(Cause::ReplacedTrigger),
        UNSEEN,
    ))
}

fn recreated_table(lab: &mut Lab<'_>) -> Result<Verdict> {
    Ok(Verdict::require(gap_after(lab, &[DROP_TABLE, CREATE], "ID")? == Some(Cause::RecreatedTable), UNSEEN))
}
