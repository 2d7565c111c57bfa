//! What a source hands out: blocks of rows, in their declared types, as standard Arrow, as Debezium's
//! JSON or as lines for people.

mod abap;
mod arrow;
mod block;
mod conform;
pub mod debezium;
pub mod lines;
mod sums;

pub use self::{
    arrow::{ArrowTypes, TimestampUnit},
    block::{Block, Change, LogColumn, Op, OutputTable, RowOrder, concat, numbers},
    sums::Summer,
};
