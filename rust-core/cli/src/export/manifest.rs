//! The file that tells a loader what an export holds.

use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use hana_engine::api::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::report::cannot_write;

/// Flink, Spark and pyarrow pass over a file whose name starts with an underscore.
pub const NAME: &str = "_manifest.json";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub format: &'static str,
    pub started_at: String,
    pub finished_at: String,
    #[serde(rename = "where")]
    pub conditions: Vec<String>,
    pub tables: Vec<TableFiles>,
}

#[derive(Serialize)]
pub struct TableFiles {
    pub schema: String,
    pub table: String,
    pub directory: String,
    pub rows: u64,
    pub bytes: u64,
    pub files: Vec<Part>,
}

/// One finished file.
#[derive(Serialize)]
pub struct Part {
    /// From the output directory.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
}

impl Manifest {
    pub fn write(&self, directory: &Path) -> Result<()> {
        let path = directory.join(NAME);
        let write = |mut file: fs::File| {
            file.write_all((serde_json::to_string_pretty(self)? + "\n").as_bytes()).and_then(|()| file.sync_all())
        };
        fs::File::create_new(&path).and_then(write).map_err(|error| cannot_write(&path, error))
    }

    /// All files and directories of the export in this directory, from there. None if it has no manifest.
    pub fn paths_in(directory: &Path) -> Option<BTreeSet<PathBuf>> {
        let manifest: Value = serde_json::from_slice(&fs::read(directory.join(NAME)).ok()?).ok()?;
        let mut paths = BTreeSet::from([NAME.into()]);
        for table in manifest["tables"].as_array()? {
            let files = table["files"].as_array()?.iter().map(|file| &file["path"]);
            paths.extend(files.chain([&table["directory"]]).filter_map(Value::as_str).map(PathBuf::from));
        }
        Some(paths)
    }
}

/// In UTC, as in `2024-12-31T23:59:59.999Z`.
pub fn now() -> String {
    format!("{:.3}", Timestamp::now())
}
