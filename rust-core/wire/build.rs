//! Tells the tests whether the recorded bytes of other clients are at hand. They are not part of this project.

use std::{env, path::PathBuf};

fn main() {
    println!("cargo::rustc-check-cfg=cfg(has_vectors)");
    println!("cargo::rerun-if-env-changed=HANA_WIRE_VECTORS");
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    let folder = env::var_os("HANA_WIRE_VECTORS").map_or_else(beside, PathBuf::from);
    println!("cargo::rustc-env=WIRE_VECTORS={}", folder.display());
    if folder.join("wire-vectors.json").exists() {
        println!("cargo::rustc-cfg=has_vectors");
    }
}
