//! That values reach the log, and us, unchanged.

use hana_wire::Value;

use super::{Check, Verdict, lab::Lab, scratch::*};
use crate::{
    db::sql,
    model::{Class, Cut, Family, Mode, Result},
    modes::log::{objects::trial::LOB_BYTES, read::rewind::Rewind},
    plan::{partition, select},
};

pub const CHECKS: &[Check] = &[
    Check("types", "The catalog describes each plain type, and its extremes reach the log unchanged", types),
    Check("key-order", "Ranges of odd keys hold each row once, in the table as in its log", key_order),
    Check("bintext", "A long BINTEXT is read whole, whatever its offsets count", bintext),
    Check("lobs", "A trigger copies a LOB, spatial, array or vector value whole, or refuses it", lobs),
];

fn types(lab: &mut Lab<'_>) -> Result<Verdict> {
    let table = lab.table(CREATE_TYPED)?;
    let family = |name| table.column(name).map(|column| column.hana_type.family());
    let is_described = table.key == [1, 0]
        && table.columns.iter().all(|column| column.hana_type.is_plain())
        && family("FD") == Some(Family::FloatingDecimal)
        && family("DE") == Some(Family::Decimal { precision: 38, scale: 10 });
    if !is_described {
        return Ok(Verdict::fail("TABLE_COLUMNS or CONSTRAINTS tell another order or type than was created."));
    }
    let mut subject = lab.capture(&table, Mode::Rows)?;
    let inserted = lab.logs(&mut subject, &FILL_TYPED)?;
    for (column, expected) in TYPED_VALUES {
        let at = table.find(column)?;
        if subject.rows.iter().all(|row| row[at].to_string() != expected) {
            return Ok(Verdict::fail(format!("The largest {} is read as another value.", table.columns[at].hana_type)));
        }
    }
    Ok(Verdict::require(
        inserted && lab.logs(&mut subject, &[UPDATE_ALL, DELETE_ALL])?,
        "The log holds other values than the table.",
    ))
}

fn key_order(lab: &mut Lab<'_>) -> Result<Verdict> {
    let table = lab.table(CREATE_ODD_KEYS)?;
    for insert in odd_keys(&table.name) {
        // A server may take some of them for one key, or refuse the empty date.
        match lab.app.execute(&insert) {
            Err(error) if error.class == Class::Stop => {}
            inserted => drop(inserted?),
        }
    }
    let subject = lab.capture(&table, Mode::Rows)?;
    let (plan, ours) = (&subject.plan, &mut lab.ours);
    let ends = partition::boundaries(ours, plan, &[], 1, 100)?.into_iter().map(Some);
    let range = |(after, through)| [Cut::Key { after, through }];
    let ranges: Vec<_> = [None].into_iter().chain(ends.clone()).zip(ends.chain([None])).map(range).collect();
    let (mut in_table, mut in_log) = (Vec::new(), Vec::new());
    for cuts in &ranges {
        in_table.extend(ours.rows::<Vec<Value>>(&select::chunk(plan, cuts))?);
    }
    lab.app.execute(&DELETE_ALL.on(&table.name))?;
    for cuts in &ranges {
        let generations = subject.generations(ours)?;
        in_log.extend(ours.rows::<Vec<Value>>(
            &Rewind { generations: &generations, mirror: None, epoch: subject.epoch }.rewound(plan, cuts),
        )?);
    }
    Ok(match subject.rows.len() > 1 && in_table == subject.rows && in_log == subject.rows {
        true => Verdict::ok(format!(
            "{} keys that differ in blanks, letter case, surrogates or an empty date.",
            in_log.len()
        )),
        false => Verdict::fail("A row was lost or repeated. Lanes would be wrong for such keys."),
    })
}

fn bintext(lab: &mut Lab<'_>) -> Result<Verdict> {
    let table = match lab.table(CREATE_BINTEXT) {
        Err(error) if error.code.is_some() => return Ok(Verdict::ok("This server has no such type.")),
        table => table?.name,
    };
    let text = "aä€".repeat(LOB_BYTES / 2);
    lab.app.execute(&sql!("INSERT INTO {table} VALUES ({text})", table, text))?;
    let read: String = lab.ours.value(&SELECT_VALUE.on(&table))?;
    Ok(Verdict::require(read == text, "It is read as another value. Leave such columns out."))
}

fn lobs(lab: &mut Lab<'_>) -> Result<Verdict> {
    let (mut whole, mut refused, mut absent, mut wrong) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for bulky in BULKY {
        let table = match lab.create(|name| bulky.create(name)) {
            Err(error) if error.code.is_some() => {
                absent.push(bulky.name.to_owned());
                continue;
            }
            table => table?,
        };
        let definition = lab.define(&table, Mode::Rows)?;
        if definition.columns.len() < table.columns.len() {
            refused.push(bulky.name.to_owned());
            continue;
        }
        let mut subject = lab.install(&definition)?;
        let mut copies = || -> Result<bool> {
            lab.app.execute(&bulky.insert(&table.name))?;
            Ok(subject.follows(&mut lab.ours)?
                && lab.logs(&mut subject, &[UPDATE_FIRST])?
                && lab.logs(&mut subject, &[DELETE_ALL])?)
        };
        match copies() {
            Ok(true) => whole.push(bulky.name.to_owned()),
            Ok(false) => wrong.push(bulky.name.to_owned()),
            Err(error) => wrong.push(format!("{} (error {})", bulky.name, error.code.ok_or(error.clone())?)),
        }
    }
    let line = |label: &str, types: &[String]| match types {
        [] => String::new(),
        types => format!("{label}: {}.\n", types.join(", ")),
    };
    let detail = line("Taken but not copied whole, so leave these out or use 'capture.mode' = 'keys'", &wrong)
        + &line("Refused or cut, so these need 'capture.mode' = 'keys'", &refused)
        + &line("Copied whole", &whole)
        + &line("Not on this server", &absent);
    Ok(match (wrong.is_empty(), refused.is_empty()) {
        (false, _) => Verdict::fail(detail),
        (true, false) => Verdict::note(detail),
        (true, true) => Verdict::ok(detail),
    })
}
