//! The stand-in as `hdbconnect` sees it, a client that is proven on real HANA.

mod concurrency;
mod controls;
mod protocol;
mod scripts;
mod support;
