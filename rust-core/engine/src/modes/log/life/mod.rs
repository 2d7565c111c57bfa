//! A capture's life cycle. Jobs, commands and DDL may interleave in any way, and any of them may die at any statement.
//!
//! That holds because each of them is a goal of one loop, which observes, decides and takes one step. A step that
//! changes the state succeeds only if the state is still the one observed, and every other step is safe to repeat
//! and safe to take late. So nobody acts on a stale reading, and what one leaves half done, the next sees and ends.
//!
//! | File | Job |
//! |---|---|
//! | `state`, `row` | The states and their legal changes, and their stored form |
//! | `store` | The only writer of a state |
//! | `catalog`, `observe`, `observed` | The only makers of an observation, and what it holds |
//! | `diagnose`, `goal`, `decide` | What is wrong, what is wanted, and the next step. No I/O |
//! | `act` | Taking one step |
//! | `reconcile`, `waiting` | The loop, and its waits |
//! | `script` | The same steps as SQL, for a person to run |
//! | `serve`, `harm` | The loop over many captures: to give them to a job, and to keep them from failing writes |

mod act;
pub mod catalog;
pub mod decide;
pub mod diagnose;
pub mod goal;
pub mod harm;
pub mod observe;
pub mod observed;
pub mod reconcile;
pub mod row;
pub mod script;
pub mod serve;
pub mod state;
pub mod store;
#[cfg(test)]
mod tests;
pub mod waiting;
