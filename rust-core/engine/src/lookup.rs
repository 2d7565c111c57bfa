//! Lookup joins: the current rows with given values.

use std::sync::Arc;

use hana_wire::{Value, calendar::TICKS_PER_SECOND};
use parking_lot::Mutex;

use crate::{
    Config, Error, Result, Spec, Stop,
    catalog::{self, Family, Table},
    declared::Root,
    filter::{Filter, Op},
    layout::Layout,
    literal,
    reader::{Block, Source},
    refuse,
    session::{Connector, Session},
    sql,
    state::TableState,
    transport::Flow,
};

/// The matches of one key are handed over together.
const MAX_BYTES: usize = 512 << 20;

pub struct Lookup {
    spec: Spec,
    config: Config,
    stop: Stop,
    /// The table is looked up on first use, since opening must not wait for HANA.
    open: Mutex<(Session, Option<Arc<Source>>)>,
}

impl Lookup {
    pub fn open(spec: Spec) -> Result<Self> {
        let (config, stop) = (spec.config()?, Stop::default());
        let session = Connector::new(&config.connect, &spec.job_id, &stop).session();
        Ok(Self { spec, config, stop, open: Mutex::new((session, None)) })
    }

    pub fn shape(&self) -> crate::spec::Shape {
        self.spec.shape
    }

    /// `key` has a literal for each of the spec's lookup columns.
    pub fn lookup(&self, key: &[Option<String>]) -> Result<Option<Block>> {
        let (session, known) = &mut *self.open.lock();
        let source = match known {
            Some(source) => source.clone(),
            None => known.insert(session.retry(|session| self.source(session))?).clone(),
        };
        let layout = &source.layout;
        let mut tests = Vec::new();
        for (typed, text) in self.spec.lookup.iter().zip(key) {
            let column = layout.table.find_plain(&typed.name, "lookup")?;
            // NULL, and a value that the column cannot show, match nothing.
            let Some(bounds) =
                text.as_ref().and_then(|text| self.bounds(&layout.table, column, &typed.declared.root, text))
            else {
                return Ok(None);
            };
            tests.extend(bounds.into_iter().map(|(op, value)| Filter::Test { column, op, values: vec![value] }));
        }
        let statement = sql::read::lookup(layout, tests);
        let batches = session.retry(|session| {
            let (mut batches, mut bytes) = (Vec::new(), 0);
            session.stream(&statement, layout.fetch, |batch| {
                bytes += batch.rows.get_array_memory_size();
                if bytes > MAX_BYTES {
                    refuse!(
                        "One lookup in {} matches more than {} MiB. Join on columns that match fewer rows.",
                        layout.table.name,
                        MAX_BYTES >> 20
                    );
                }
                batches.push(batch.rows);
                Ok(Flow::Continue)
            })?;
            Ok(batches)
        });
        let batches = batches.map_err(|error| layout.explain(error, &self.config))?;
        batches
            .first()
            .map(|first| Ok(Block::snapshot(source.clone(), crate::reader::concat(first, &batches[1..])?)))
            .transpose()
    }

    pub fn close(&self) {
        self.stop.stop();
    }

    fn source(&self, session: &mut Session) -> Result<Arc<Source>> {
        let table = catalog::selected(session, &self.config)?
            .into_iter()
            .next()
            .ok_or_else(|| Error::stop("No table is chosen."))?;
        let layout = Layout::new(table.clone(), &self.spec, &self.config)?;
        let state = TableState::new(0, catalog::database(session)?, table);
        Ok(Arc::new(Source { state, layout }))
    }

    /// The conditions on HANA's values under which Flink sees `text` in a column of the declared type.
    fn bounds(&self, table: &Table, column: usize, declared: &Root, text: &str) -> Option<Vec<(Op, Value)>> {
        let hana = &table.columns[column].hana_type;
        let value = match (declared, hana.family(), &self.config.time_zone) {
            (Root::Boolean, Family::Integer { .. }, _) => Value::Integer(text.parse::<bool>().ok()?.into()),
            (Root::Timestamp { zoned: true, .. }, _, Some(zone)) => {
                let offset = i64::from(zone.to_offset(text.parse().ok()?).seconds());
                literal::parse(&Value::Timestamp(literal::ticks(text)? + offset * TICKS_PER_SECOND).to_string(), hana)?
            }
            _ => literal::parse(text, hana)?,
        };
        Some(match (declared, hana.family(), value) {
            // Flink sees it cut to its declared precision, unless it is part of the key.
            (Root::Timestamp { precision: precision @ ..7, .. }, Family::Timestamp, Value::Timestamp(ticks))
                if !table.key.contains(&column) =>
            {
                let unit = 10i64.pow(7 - u32::from(*precision));
                let last = (ticks % unit == 0).then_some(ticks + unit - 1)?;
                vec![(Op::AtLeast, Value::Timestamp(ticks)), (Op::AtMost, Value::Timestamp(last))]
            }
            // '007' is not the text of the number 7.
            (Root::Text { .. }, _, value) if literal::print(&value, hana)? != text => return None,
            (_, _, value) => vec![(Op::Equal, value)],
        })
    }
}
