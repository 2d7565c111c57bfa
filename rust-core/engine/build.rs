//! `odbc-sys` asks the linker for `libodbc`. An empty archive answers, since
//! `transport/odbc/library.rs` defines the functions and loads the real library when it is needed.

use std::{env, fs, path::Path};

fn main() {
    let directory = env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    fs::write(Path::new(&directory).join("libodbc.a"), "!<arch>\n").expect("OUT_DIR is writable");
    println!("cargo::rustc-link-search=native={directory}");
    println!("cargo::rerun-if-changed=build.rs");
}
