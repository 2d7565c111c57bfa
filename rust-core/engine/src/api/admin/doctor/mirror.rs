//! That HANA takes the mirror's statements, and that they mend what the triggers have missed.

use super::{Check, Verdict, lab::Lab, scratch::*};
use crate::{
    config::MirrorChoice::Always,
    model::{Error, Mode, Result},
    modes::log::life::{goal::Goal, observed::Observed},
};

pub const CHECKS: &[Check] = &[
    Check("mirror", "A mirror follows the log, and mends a change that does not fit and what was never logged", mends),
    Check("mirror-key", "A mirror can have a key of several texts, as ABAP's tables do", text_key),
    Check(
        "mirror-columns",
        "A mirror gains a new column with the value of each row, and loses one that is logged no more",
        columns,
    ),
    Check("unique-key", "The catalog shows a unique index on NOT NULL columns", unique_key),
];

fn mends(lab: &mut Lab<'_>) -> Result<Verdict> {
    const WITHOUT: &str =
        "Jobs then go on without a mirror and stop at a gap, and 'compare' mode and `suspend` do not work.";
    for mode in [Mode::Keys, Mode::Rows] {
        let table = lab.filled(CREATE)?;
        let mut subject = lab.capture(&table, mode)?;
        lab.serve(&subject, &[], Always)?;
        lab.run(
            &table.name,
            &[
                UPDATE_FIRST,
                DISABLE_TRIGGERS,
                UPDATE_ALL,
                DELETE_SECOND,
                ENABLE_TRIGGERS,
                UPDATE_FIRST,
                UPSERT_SECOND,
                INSERT,
            ],
        )?;
        subject.seal(&mut lab.ours)?;
        subject.reach(&mut lab.ours, &Goal::Upkeep)?;
        let seen = subject.seen(&mut lab.ours)?;
        if let Some(reason) = lack(&seen) {
            return Ok(Verdict::note(format!("{reason}. {WITHOUT}")));
        } else if seen.state().is_mending()
            || seen.state().mends.asked == 0
            || seen.table_rows() != 7
            || mode == Mode::Rows && !subject.follows(&mut lab.ours)?
        {
            return Ok(Verdict::fail(
                "The mended log does not tell what the table shows. Set 'capture.mirror' = 'never'.",
            ));
        }
    }
    Ok(Verdict::ok(""))
}

/// Why it has no mirror, if it has none.
fn lack(seen: &Observed) -> Option<String> {
    let reason = || seen.state().no_mirror_because.or(seen.gap().map(|cause| cause.to_string())).unwrap_or_default();
    seen.state().mirrored().is_none().then(reason)
}

fn text_key(lab: &mut Lab<'_>) -> Result<Verdict> {
    let table = lab.table(CREATE_WITH_TEXT_KEY)?;
    let mut subject = lab.capture(&table, Mode::Rows)?;
    lab.serve(&subject, &[], Always)?;
    let follows = lab.logs(&mut subject, &[INSERT_TEXT_KEY, UPDATE_ALL])?;
    if let Some(reason) = lack(&subject.seen(&mut lab.ours)?).or((!follows).then(|| "Its log went wrong".to_owned())) {
        return Ok(Verdict::note(format!("{reason}. Such tables have none.")));
    }
    Ok(Verdict::ok(match lab.table(CREATE_WITH_LONG_KEY) {
        Err(Error { code: Some(_), .. }) => "HANA limits the declared size of a key.",
        created => created.map(|_| "HANA takes a key of any declared size.")?,
    }))
}

fn columns(lab: &mut Lab<'_>) -> Result<Verdict> {
    let subject = lab.subject()?;
    lab.serve(&subject, &[], Always)?;
    lab.run(&subject.name, &[ADD_COLUMN_WITH_DEFAULT, UPDATE_FIRST])?;
    if lack(&lab.serve(&subject, &["N", "LATER"], Always)?).is_some() {
        return Ok(Verdict::note("It does not, so a table loses its mirror when a job needs another column."));
    }
    let mirror = subject.capture.mirror();
    let filled: i64 = lab.ours.value(&COUNT_DEFAULTS.on(&mirror))?;
    Ok(Verdict::require(
        filled == 6 && lab.describe(&mirror)?.column("V").is_none(),
        "It has other columns or values than the table. Set 'capture.mirror' = 'never'.",
    ))
}

fn unique_key(lab: &mut Lab<'_>) -> Result<Verdict> {
    let table = lab.table(CREATE_KEYLESS)?;
    lab.app.execute(&unique_index(&table.name))?;
    Ok(match lab.describe(&table.name)?.key[..] {
        [1, 0] => Verdict::ok(""),
        _ => Verdict::note("It does not, so a table without a primary key needs 'compare' mode and a declared key."),
    })
}
