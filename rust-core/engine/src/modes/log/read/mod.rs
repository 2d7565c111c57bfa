//! What reads a log.

pub mod audit;
pub mod changes;
pub mod keys;
pub mod lag;
pub mod lanes;
pub mod rewind;
pub mod snapshot;
pub mod stretch;
pub mod view;
