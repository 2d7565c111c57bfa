//! The engine against the stand-in. One binary, so that the tests share a server.

mod changelog;
mod faults;
mod gaps;
mod modes;
mod refusals;
mod scans;
mod slots;
mod types;
