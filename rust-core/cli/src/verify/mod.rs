//! `verify`: does a table equal its earlier checksums plus its log since then? It only reads.
//!
//! A key range and its log are read on one snapshot. Taking the unsealed and later images from the
//! range's sum gives the range as of one epoch, whenever it is read and whoever writes meanwhile.
//! A write that the log missed is then the only thing that can part that from the earlier sum plus
//! the images in between.

mod file;
mod sum;

use hana_engine::{
    Class, Error, Result,
    capture::{Phase, Record, Standing, schema::Schema, survey::Survey},
    catalog::{self, Name, Table},
    config::Mode,
    lane::{Cut, Key, Mark},
    layout::{Layout, value},
    partition, refuse,
    session::Session,
    sql::{self, log::op},
    transport::Flow,
};
use hana_wire::Value;
use serde::Serialize;
use serde_json::json;

use self::{
    file::{Checksums, File, Range},
    sum::Sum,
};
use crate::{
    captures,
    context::Context,
    progress,
    report::{Exit, Report},
};

/// HANA scans the table for each range.
const MOST_RANGES: usize = 2000;

#[derive(Serialize)]
#[serde(tag = "result", rename_all = "kebab-case")]
enum Verdict {
    /// There was nothing to compare with.
    Started {
        rows: i64,
    },
    Equal {
        rows: i64,
    },
    Differs {
        key: Vec<String>,
        ranges: Vec<Difference>,
    },
    Unknown {
        reason: String,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Difference {
    after: Option<Vec<String>>,
    through: Option<Vec<String>>,
    rows: i64,
    expected_rows: i64,
}

pub fn run(context: &Context<'_>) -> Result<Report> {
    context.require_tables()?;
    let mut file = File::open(context.value("checksums"))?;
    let session = &mut context.session();
    let tables = session.retry(|session| catalog::selected(session, &context.config))?;
    let schema = captures::schema(context, session)?;
    let (mut verdicts, several) = (Vec::new(), tables.len() > 1);
    for table in tables {
        let name = table.name.clone();
        let old = file.tables.iter().find(|old| old.table == name && !context.args.get_flag("reset"));
        let Some(schema) = &schema else {
            return Err(no_capture(&name));
        };
        let verdict = match verify(context, session, schema, table, old) {
            Ok((verdict @ Verdict::Differs { .. }, _)) => verdict,
            Ok((verdict, new)) => {
                file.tables.retain(|old| old.table != name);
                file.tables.push(new);
                verdict
            }
            Err(error) if error.class == Class::Gap => Verdict::Unknown { reason: error.message },
            // It must not hide what the other tables show.
            Err(error) if error.class == Class::Stop && several => Verdict::Unknown { reason: error.message },
            Err(error) => return Err(error),
        };
        verdicts.push((name, verdict));
    }
    file.save()?;
    let any = |is: fn(&Verdict) -> bool| verdicts.iter().any(|(_, verdict)| is(verdict));
    let exit = match Exit::found_if(any(|verdict| matches!(verdict, Verdict::Differs { .. }))) {
        Exit::Success if any(|verdict| matches!(verdict, Verdict::Unknown { .. })) => Exit::Unknown,
        exit => exit,
    };
    let entry = |(name, verdict): &(Name, Verdict)| {
        let mut entry = json!(verdict);
        (entry["schema"], entry["table"]) = (json!(name.schema), json!(name.table));
        entry
    };
    let text = verdicts.iter().map(|(name, verdict)| verdict.text(name)).collect();
    Ok(Report::new(text, json!({"tables": verdicts.iter().map(entry).collect::<Vec<_>>()})).exit(exit))
}

fn no_capture(table: &Name) -> Error {
    Error::stop(format!(
        "{table} has no working capture in 'capture.mode' = 'rows', whose log `verify` needs. `hana-cdc install` adds one."
    ))
}

fn cannot_tell(reason: impl Into<String>) -> Error {
    Error::new(Class::Gap, reason)
}

fn verify(
    context: &Context<'_>,
    session: &mut Session,
    schema: &Schema,
    table: Table,
    old: Option<&Checksums>,
) -> Result<(Verdict, Checksums)> {
    let Standing { head, mut records, .. } = session.retry(|session| captures::standing(session, schema))?;
    records.retain(|record| record.table == table.name && record.capture.mode == Mode::Rows);
    let survey = session.retry(|session| Survey::take(session, &schema.name, &records))?;
    let record = match old {
        Some(old) => records
            .iter()
            .find(|record| record.capture.id == old.capture)
            .ok_or_else(|| cannot_tell("its capture was removed, and the log with it"))?,
        None => {
            let sound = records.iter().filter(|record| captures::is_sound(record, &survey));
            sound.max_by_key(|record| survey.logged(record).count()).ok_or_else(|| no_capture(&table.name))?
        }
    };
    if let Some(cause) = survey.flaw(record) {
        return Err(cannot_tell(format!("its capture is broken: {cause}")));
    }
    let logged: Vec<_> = survey.logged(record).filter_map(|logged| table.column(&logged.name)).collect();
    let spec = context.scan(Some(&logged));
    let layout = Layout::new(table.clone(), &spec, &spec.config()?)?;
    let reading = Reading { layout, record, since: old.map_or(head, |old| old.mark), until: head };
    reading.compare(context, session, old).map_err(|error| match error.class {
        Class::Gap => error,
        _ => reading.layout.explain(error, &context.config),
    })
}

/// One table and its log between two epochs.
struct Reading<'a> {
    layout: Layout,
    record: &'a Record,
    since: Mark,
    until: Mark,
}

impl Reading<'_> {
    fn compare(
        &self,
        context: &Context<'_>,
        session: &mut Session,
        old: Option<&Checksums>,
    ) -> Result<(Verdict, Checksums)> {
        let table = &self.layout.table;
        let total = session.retry(|session| session.row(&sql::read::count(table, &[])))?.int(0);
        progress::reading(format!("Verifying {}", table.name), total);
        let wanted = context.value::<u32>("ranges");
        let step = (total as u64).div_ceil(wanted.into()).min(context.config.chunk_rows as u64);
        let step = step.max(total as u64 / MOST_RANGES as u64 + 1) as i64;
        let whole = [Range::default()];
        let earlier = old.map_or(&whole[..], |old| &old.ranges);
        let (mut ranges, mut differences, mut after) = (Vec::<Range>::new(), Vec::new(), None);
        for (index, range) in earlier.iter().enumerate() {
            let cut = |after: &Option<Key>, through: &Option<Key>| {
                [Cut::Key { after: after.clone(), through: through.clone() }]
            };
            let start = after.clone();
            // A range that has grown is cut again, so that no snapshot is held for long.
            let size = if old.is_none() { total } else { range.sum.rows / 2 };
            let room = MOST_RANGES.saturating_sub(ranges.len() + earlier.len() - index) as u64;
            let mut ends = Vec::new();
            if size > step && room > 0 {
                let keys = session.retry(|session| {
                    partition::boundaries(session, &self.layout, &cut(&start, &range.through), step, room)
                })?;
                ends.extend(keys.into_iter().map(Some).filter(|end| *end != range.through));
            }
            let (mut found, mut expected) = (Sum::default(), range.sum);
            for through in ends.into_iter().chain([range.through.clone()]) {
                let (sum, changes) = session
                    .retry(|session| session.transaction(|session| self.sums(session, &cut(&after, &through))))?;
                (found, expected, after) = (found + sum, expected + changes, through.clone());
                ranges.push(Range { through, sum });
            }
            if found != expected {
                let spell = |key: &Option<Key>| key.as_ref().map(|key| key.iter().map(Value::to_string).collect());
                differences.push(Difference {
                    after: spell(&start),
                    through: spell(&range.through),
                    rows: found.rows,
                    expected_rows: expected.rows,
                });
            }
        }
        let verdict = match old {
            None => Verdict::Started { rows: total },
            Some(_) if differences.is_empty() => Verdict::Equal { rows: total },
            Some(_) => Verdict::Differs {
                key: table.key_columns().map(|column| column.name.clone()).collect(),
                ranges: differences,
            },
        };
        Ok((
            verdict,
            Checksums { table: table.name.clone(), capture: self.record.capture.id.clone(), mark: self.until, ranges },
        ))
    }

    /// The range as of the later epoch, and what its log adds between the two. Needs one snapshot.
    fn sums(&self, session: &mut Session, cuts: &[Cut]) -> Result<(Sum, Sum)> {
        let Self { layout, since, until, .. } = self;
        self.check_log(session)?;
        let columns = layout.fetched.len();
        let (mut sum, mut changes) = (Sum::default(), Sum::default());
        session.stream(&sql::operator::rows(layout, cuts), layout.fetch, |batch| {
            sum = sum::of_rows(&batch.rows, columns).fold(sum, |sum, row| sum + row);
            progress::advance(batch.rows.num_rows());
            Ok(Flow::Continue)
        })?;
        session.stream(
            &sql::operator::images(layout, &self.record.capture, cuts, since.epoch),
            layout.fetch,
            |batch| {
                for (row, image) in sum::of_rows(&batch.rows, columns).enumerate() {
                    let retracts = matches!(value(&batch.rows, columns, row), Value::Integer(op::BEFORE | op::DELETE));
                    let image = if retracts { -image } else { image };
                    match value(&batch.rows, columns + 1, row) {
                        Value::Integer(epoch) if epoch <= until.epoch => changes = changes + image,
                        _ => sum = sum + -image,
                    }
                }
                Ok(Flow::Continue)
            },
        )?;
        Ok((sum, changes))
    }

    fn check_log(&self, session: &mut Session) -> Result<()> {
        let Record { capture, table, .. } = self.record;
        let standing = Standing::of(session, &[capture], [Some(self.since), Some(self.until)])?;
        match standing.record(capture) {
            Some(record) if record.phase == Phase::Broken => {
                Err(cannot_tell(format!("its capture is broken: {}", record.gap_cause)))
            }
            Some(record) if record.phase == Phase::Active && record.horizon > self.since.epoch => {
                Err(cannot_tell(format!(
                    "the log since the last checksums is already purged (they are of epoch {}, and it begins after {}). Verify more often than 'capture.retention'",
                    self.since.epoch, record.horizon
                )))
            }
            // A gap that was noted is no obstacle: the sums tell where it lies.
            Some(record) if record.phase == Phase::Active => {
                match standing.verify(table, capture, i64::MAX, self.since.epoch) {
                    Ok(_) => Ok(()),
                    Err(_) => Err(cannot_tell(
                        "the database does not know the epoch of the last checksums, as after a restored backup",
                    )),
                }
            }
            _ => refuse!("The capture of {table} was removed meanwhile."),
        }
    }
}

impl Verdict {
    fn text(&self, name: &Name) -> String {
        match self {
            Self::Started { rows } => {
                format!("{name}: took checksums of {rows} rows. The next run compares with them.\n")
            }
            Self::Equal { rows } => {
                format!("{name}: its {rows} rows equal the last checksums plus the log.\n")
            }
            Self::Unknown { reason } => {
                format!("{name}: cannot tell, because {reason}. --reset takes new checksums.\n")
            }
            Self::Differs { key, ranges } => {
                let mut text = format!(
                    "{name}: DIFFERS from the last checksums plus the log, in {} range(s) of ({}):\n",
                    ranges.len(),
                    key.join(", ")
                );
                for Difference { after, through, rows, expected_rows } in ranges {
                    let after =
                        after.as_ref().map_or("from the start".to_owned(), |key| format!("after ({})", key.join(", ")));
                    let through =
                        through.as_ref().map_or("to the end".to_owned(), |key| format!("through ({})", key.join(", ")));
                    let what = if rows == expected_rows {
                        "values differ".to_owned()
                    } else {
                        format!("{rows} rows, not {expected_rows}")
                    };
                    text += &format!("  {after} {through}: {what}\n");
                }
                text + "  The log has missed writes there. Give its jobs a new snapshot, then run this with --reset.\n"
            }
        }
    }
}
