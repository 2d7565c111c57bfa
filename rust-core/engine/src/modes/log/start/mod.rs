//! A source's start, and whether it can go on.

pub mod begin;
pub mod past;
pub mod review;
pub mod verdict;
