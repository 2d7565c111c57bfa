//! What changes a log or a mirror.

pub mod backlog;
pub mod ceiling;
pub mod mirror;
pub mod purge;
pub mod row_count;
pub mod seal;
