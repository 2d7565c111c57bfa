//! `capture.mode=rows`, `keys` and `compare`: triggers or compares write a log, seals put it in commit order, slots keep it.
//!
//! | Folder | Job |
//! |---|---|
//! | `stored` | The capture schema's own tables: records, slots, claims, and their formats |
//! | `objects` | The DDL of triggers, logs and mirrors, and the lock that it needs |
//! | `life` | A capture's states, and the one loop that moves it between them |
//! | `write` | Sealing, purging and bounding a log, and keeping a mirror |
//! | `read` | A lane's snapshot and changes |
//! | `start` | A source's start, and whether it can go on |
//! | `follow` | The threads of a running job, which only schedule |
//!
//! No two files import each other, directly or not. `layer_order.rs` holds that.

pub mod capture;
mod follow;
pub mod inspect;
pub mod life;
pub mod objects;
pub mod read;
mod start;
pub mod stored;
mod tracking;
pub mod write;

pub use self::{
    capture::Capture,
    follow::source::{Follower, Following, after_failed_start, start},
    read::{
        changes::read_changes,
        snapshot::{had_row_between, read_chunk},
    },
    start::{begin::prepare, review::review, verdict::check_table},
    tracking::{Sealed, Tracking},
};
