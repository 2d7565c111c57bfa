//! A running source: one [`Coordinator`] and any number of [`Reader`]s. Their host carries messages
//! between them and stores their checkpoints, and decides nothing.

mod assumptions;
mod coordinator;
#[cfg(test)]
mod fixtures;
mod message;
mod metrics;
mod reader;
pub mod stored;
mod table;

pub use self::{
    coordinator::{Coordinator, Instruction},
    message::failure_report,
    metrics::Metrics,
    reader::{Event, Reader},
};
