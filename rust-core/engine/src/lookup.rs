//! Lookup joins: the current rows with given values.

use std::sync::Arc;

use hana_wire::{Value, calendar::TICKS_PER_SECOND};
use parking_lot::Mutex;

use crate::{
    Config, Error, Result, Spec, Stop, catalog,
    declared::Root,
    filter::{Filter, Op},
    layout::Layout,
    literal,
    reader::{Block, Source},
    refuse,
    session::{Connector, Session},
    spec::Typed,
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
            // NULL, and a value that the column cannot hold, match nothing.
            let Some(value) = text
                .as_ref()
                .and_then(|text| literal::parse(&self.local(typed, text)?, &layout.table.columns[column].hana_type))
            else {
                return Ok(None);
            };
            tests.push(Filter::Test { column, op: Op::Equal, values: vec![value] });
        }
        let statement = sql::read::lookup(layout, &Filter::And(tests));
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

    /// An instant as the time that HANA stores for it; any other literal as it is.
    fn local(&self, typed: &Typed, text: &str) -> Option<String> {
        let (Root::Timestamp { zoned: true, .. }, Some(zone)) = (&typed.declared.root, &self.config.time_zone) else {
            return Some(text.to_owned());
        };
        let offset = i64::from(zone.to_offset(text.parse().ok()?).seconds());
        Some(Value::Timestamp(literal::ticks(text)? + offset * TICKS_PER_SECOND).to_string())
    }
}
