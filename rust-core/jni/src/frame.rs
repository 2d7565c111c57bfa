//! Frames: four little-endian ints (kind, table or subtask, lane, count), and then the payload.

use std::borrow::Cow;

use hana_engine::{
    Class, Error, Event, Order, Result,
    reader::{Block, Change, Op},
    spec::Shape,
};

use crate::{json, row::Rows};

const HEADER_BYTES: usize = 16;
/// Java's arrays end a little below 2 GiB.
const MAX_BYTES: usize = 2000 << 20;

#[derive(Clone, Copy)]
enum Kind {
    Changes,
    SnapshotRows,
    LaneIdle,
    LaneEnded,
    Report,
    End,
    Assign,
    Send,
    NoMoreLanes,
}

pub struct Frame<'a> {
    header: [u32; 4],
    payload: Payload<'a>,
}

enum Payload<'a> {
    Bytes(Cow<'a, [u8]>),
    Rows(Rows),
}

impl<'a> Frame<'a> {
    fn new(kind: Kind, [table, lane]: [u32; 2], bytes: &'a [u8]) -> Self {
        Self { header: [kind as u32, table, lane, 0], payload: Payload::Bytes(bytes.into()) }
    }

    pub fn no_rows() -> Self {
        Self::new(Kind::SnapshotRows, [0, 0], &[])
    }

    pub fn of_order(order: &'a Order) -> Self {
        match order {
            Order::Assign { subtask, lane } => Self::new(Kind::Assign, [*subtask as u32, 0], lane),
            Order::Send { subtask, message } => Self::new(Kind::Send, [*subtask as u32, 0], message),
            Order::NoMoreLanes { subtask } => Self::new(Kind::NoMoreLanes, [*subtask as u32, 0], &[]),
        }
    }

    pub fn of_event(event: &'a Event, shape: Shape) -> Result<Self> {
        Ok(match event {
            Event::Rows(block) => Self::of_block(block, shape)?,
            Event::Idle { table, lane } => Self::new(Kind::LaneIdle, [*table, *lane], &[]),
            Event::Ended { table, lane } => Self::new(Kind::LaneEnded, [table.unwrap_or(u32::MAX), *lane], &[]),
            Event::Report(message) => Self::new(Kind::Report, [0, 0], message),
            Event::End => Self::new(Kind::End, [0, 0], &[]),
        })
    }

    pub fn of_block(block: &Block, shape: Shape) -> Result<Self> {
        let (count, payload) = match shape {
            Shape::DebeziumJson => (block.changes.len(), Payload::Bytes(json::records(block)?.into())),
            _ => Rows::of_block(block, shape).map(|rows| (rows.count(), Payload::Rows(rows)))?,
        };
        let kind = if block.is_snapshot() { Kind::SnapshotRows } else { Kind::Changes };
        let frame = Self { header: [kind as u32, block.source.state.id, block.lane, count as u32], payload };
        if frame.length() > MAX_BYTES {
            return Err(Error::stop(format!(
                "A row of {} is above the limit of 2,000 MiB. Leave out its largest column.",
                block.source.state.table.name
            )));
        }
        Ok(frame)
    }

    pub fn length(&self) -> usize {
        HEADER_BYTES
            + match &self.payload {
                Payload::Bytes(bytes) => bytes.len(),
                Payload::Rows(rows) => rows.length(),
            }
    }

    /// `out` is zeroed, and of the frame's length.
    pub fn write(&self, out: &mut [u8]) {
        let (header, rest) = out.split_at_mut(HEADER_BYTES);
        header.copy_from_slice(self.header.map(u32::to_le_bytes).as_flattened());
        match &self.payload {
            Payload::Bytes(bytes) => rest.copy_from_slice(bytes),
            Payload::Rows(rows) => rows.write(rest),
        }
    }
}

/// How many changes the first `records` records of a frame are.
pub fn changes_in(changes: &[Change], shape: Shape, records: usize) -> Result<usize> {
    let splits_updates = matches!(shape, Shape::Changelog | Shape::Append);
    let (mut count, mut covered) = (0, 0);
    while let Some(change) = changes.get(count).filter(|_| covered < records) {
        covered += 1 + usize::from(splits_updates && change.op == Op::Update);
        count += 1;
    }
    match covered == records {
        true => Ok(count),
        false => Err(Error::new(Class::Restart, "A checkpoint fell between the two images of an update.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_checkpoint_parts_an_update() {
        let changes = [Op::Insert, Op::Update, Op::Delete].map(|op| Change { op, row: 0 });
        let counts = [0, 1, 2, 3, 4, 5].map(|records| changes_in(&changes, Shape::Changelog, records).ok());
        assert_eq!(counts, [Some(0), Some(1), None, Some(2), Some(3), None]);
        assert_eq!(changes_in(&changes, Shape::Events, 2).ok(), Some(2));
    }
}
