//! The throwaway PostgreSQL, and a client for it.

mod client;
mod cluster;

pub use client::{Client, Outcome, push_message};
pub use cluster::Cluster;
