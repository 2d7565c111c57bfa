//! The DDL of a capture's own objects.

pub mod columns;
pub mod ddl;
pub mod statements;
pub mod trial;
pub mod triggers;
