//! The tables that all captures share, and their formats.

pub mod claims;
pub mod migrate;
pub mod records;
pub mod reload;
pub mod schema;
pub mod slot;
pub mod tables;
