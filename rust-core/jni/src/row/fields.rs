//! From a block's changes to the records and fields that the job asked for.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Int64Array};
use hana_engine::{
    Result,
    declared::Root,
    layout::{Cell, Output},
    reader::{Block, Change, Op},
    spec::{Metadata, Shape},
};

use super::{
    LENGTH_BYTES, Rows,
    cells::{self, Bytes, Cells},
};

/// Flink's `RowKind`s, by their byte.
const ROW_KINDS: [&str; 4] = ["+I", "-U", "+U", "-D"];
const INSERT: u8 = 0;
const UPDATE_BEFORE: u8 = 1;

fn row_kind(op: Op) -> u8 {
    match op {
        Op::Read | Op::Insert => INSERT,
        Op::Update | Op::Upsert => 2,
        Op::Delete | Op::DeleteKey => 3,
    }
}

impl Rows {
    pub fn of_block(block: &Block, shape: Shape) -> Result<Self> {
        let mut picks = Vec::with_capacity(block.rows.num_rows());
        let mut kinds = Vec::with_capacity(block.rows.num_rows());
        for change in &block.changes {
            if change.op == Op::Update && shape != Shape::Events {
                picks.push(change.row - 1);
                kinds.push(UPDATE_BEFORE);
            }
            picks.push(change.row);
            kinds.push(row_kind(change.op));
        }
        if shape != Shape::Changelog {
            kinds.fill(INSERT);
        }
        let field = |output: &Output| match output {
            Output::Column(cell) => column(block, cell),
            Output::Metadata(name) => Ok(metadata(block, *name)),
            Output::Before(image) => nested(block, image, Change::before),
            Output::After(image) => nested(block, image, Change::after),
        };
        Ok(Self::new(block.source.layout.outputs.iter().map(field).collect::<Result<_>>()?, picks, kinds))
    }
}

fn column(block: &Block, cell: &Cell) -> Result<Box<dyn Cells>> {
    Ok(cells::of(&block.column(cell)?, &cell.declared.root))
}

/// A value for each of the block's rows, from its change and whether it is an update's old image.
fn by_row<T: Clone>(block: &Block, value: impl Fn(Change, bool) -> T) -> Vec<Option<T>> {
    let mut values = vec![None; block.rows.num_rows()];
    for change in &block.changes {
        if change.op == Op::Update {
            values[change.row as usize - 1] = Some(value(*change, true));
        }
        values[change.row as usize] = Some(value(*change, false));
    }
    values
}

fn metadata(block: &Block, name: Metadata) -> Box<dyn Cells> {
    if name == Metadata::OpTs {
        let ticks: ArrayRef = Arc::new(Int64Array::from(by_row(block, |change, _| block.millis(change) * 10_000)));
        return cells::of(&ticks, &Root::Timestamp { precision: 3, zoned: true });
    }
    let state = &block.source.state;
    let text = |change: Change, is_old| match name {
        Metadata::DatabaseName => &state.database,
        Metadata::SchemaName => &state.table.name.schema,
        Metadata::TableName => &state.table.name.table,
        Metadata::RowKind => ROW_KINDS[usize::from(if is_old { UPDATE_BEFORE } else { row_kind(change.op) })],
        Metadata::OpType | Metadata::OpTs => &ROW_KINDS[usize::from(row_kind(change.op))][1..],
    };
    Box::new(Bytes::new(by_row(block, text).into_iter().collect()))
}

/// For each change, the image that `row` picks as a row of its own, or NULL.
fn nested(block: &Block, image: &[Cell], row: fn(Change) -> Option<u32>) -> Result<Box<dyn Cells>> {
    let picks: Vec<_> = block.changes.iter().filter_map(|change| row(*change)).collect();
    let kinds = vec![INSERT; picks.len()];
    let rows = Rows::new(image.iter().map(|cell| column(block, cell)).collect::<Result<_>>()?, picks, kinds);
    let mut bytes = vec![0; rows.length()];
    rows.write(&mut bytes);
    let mut images = vec![None; block.rows.num_rows()];
    let mut rest = &bytes[..];
    for (change, size) in block.changes.iter().filter(|change| row(**change).is_some()).zip(&rows.sizes) {
        let (record, later) = rest[LENGTH_BYTES..].split_at(*size);
        (images[change.row as usize], rest) = (Some(record), later);
    }
    Ok(Box::new(Bytes::new(BinaryArray::from(images))))
}
