//! The engine against the stand-in. One binary, so that the tests share a server.

mod changelog;
