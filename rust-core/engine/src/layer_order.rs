//! Fails on an import against the order of the layers, from outside past `api`, or in a circle within `modes/log`.
//! And on a write of a capture's state from anywhere but its one file.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use regex_lite::Regex;

const LAYERS: [&str; 8] = ["model", "config", "db", "plan", "output", "modes", "runtime", "api"];

/// Each Rust file under the directory, by its path from there, with its text.
fn sources(directory: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory);
    let (mut files, mut paths) = (Vec::new(), vec![root.clone()]);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push((path.strip_prefix(&root).unwrap().to_owned(), fs::read_to_string(&path).unwrap()));
        }
    }
    assert!(!files.is_empty(), "{directory} has no source");
    files
}

/// The names that come right after `root::` in the code, also within braces.
fn names_after(root: &str, source: &str) -> Vec<String> {
    let code = Regex::new(r"(?m)^\s*//.*").unwrap().replace_all(source, "");
    let token = Regex::new(r"\w+|[{},*]").unwrap();
    let mut names = Vec::new();
    // An exported macro must name its types by their public path, so `$crate` is no import.
    for found in Regex::new(&format!(r"[^$\w](?:{root})::")).unwrap().find_iter(&code) {
        let (mut depth, mut begins_path) = (0, true);
        for token in token.find_iter(&code[found.end()..]).map(|token| token.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                name if begins_path => names.push(name.to_owned()),
                _ => {}
            }
            if depth == 0 {
                break;
            }
            begins_path = depth == 1 && matches!(token, "{" | ",");
        }
    }
    names
}

/// The later layers that a file of the engine imports. A glob takes them all.
fn against_order(path: &Path, source: &str) -> Vec<String> {
    let own = LAYERS.iter().position(|layer| path.with_extension("").starts_with(layer));
    let later = &LAYERS[own.unwrap_or_else(|| panic!("{} is in no layer", path.display())) + 1..];
    let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
    let in_tests = source.find("mod tests {").unwrap_or(source.len());
    let mut names = Vec::new();
    for (code, depth) in [(&source[..in_tests], depth), (&source[in_tests..], depth + 1)] {
        names.extend(names_after(&format!("crate|{}", vec!["super"; depth].join("::")), code));
    }
    names.retain(|name| name == "*" || later.contains(&name.as_str()));
    names
}

fn past_api(source: &str) -> Vec<String> {
    names_after("hana_engine", source).into_iter().filter(|name| name != "api").collect()
}

#[test]
fn a_layer_imports_only_those_before_it() {
    let in_layers = sources("src")
        .into_iter()
        .filter(|(path, _)| !path.ends_with("lib.rs") && !file!().ends_with(path.to_str().unwrap()));
    let wrong = in_layers.map(|(path, source)| (against_order(&path, &source), path));
    assert_eq!(Vec::from_iter(wrong.filter(|(names, _)| !names.is_empty())), []);
}

#[test]
fn the_command_and_the_jni_library_import_only_the_api() {
    for (path, source) in ["../cli/src", "../jni/src"].into_iter().flat_map(sources) {
        assert_eq!(past_api(&source), [""; 0], "in {}", path.display());
    }
}

#[test]
fn a_planted_import_is_found() {
    for (path, planted, found) in [
        ("db/row.rs", "use crate::modes::log;", "modes"),
        ("db/row.rs", "use crate::{\n    model::{Error, api},\n    runtime::{self, Reader},\n};", "runtime"),
        ("db/row.rs", "fn read() { crate::plan::check_all() }", "plan"),
        ("db/row.rs", "use super::super::api::Error;", "api"),
        ("db/mod.rs", "use super::{config::Config, output};", "output"),
        ("db/mod.rs", "use crate::*;", "*"),
        ("db/mod.rs", "mod tests { use super::*; use super::super::plan; }", "plan"),
    ] {
        let source = format!("//! Serves [`crate::api`].\n{planted}");
        assert_eq!(against_order(Path::new(path), &source), [found], "{planted}");
    }
    assert_eq!(past_api("use hana_engine::{api::{Error, Spec}, refuse};"), ["refuse"]);
}

/// The paths that one `use` tree names.
fn paths_in<'a>(tokens: &mut impl Iterator<Item = &'a str>, start: &[String], paths: &mut Vec<Vec<String>>) {
    let mut path = start.to_vec();
    while let Some(token) = tokens.next() {
        match token {
            "{" => paths_in(tokens, &std::mem::take(&mut path), paths),
            "," => paths.push(std::mem::replace(&mut path, start.to_vec())),
            "}" | ";" => break,
            "self" => {}
            "super" => drop(path.pop()),
            "crate" => path.clear(),
            name => path.push(name.to_owned()),
        }
    }
    paths.push(path);
}

/// The files of `modes/log` that lie on a circle of imports, or lead to one.
fn in_circles(files: &[(PathBuf, String)]) -> Vec<String> {
    let module =
        |path: &PathBuf| format!("modes/log/{}", path.with_extension("").display()).trim_end_matches("/mod").to_owned();
    let (statement, token) = (Regex::new(r"(?m)^(?:pub )?use ([^;]*;)").unwrap(), Regex::new(r"\w+|[{},;]").unwrap());
    let imports = |(path, source): &(PathBuf, String)| {
        let (own, mut paths) = (Vec::from_iter(module(path).split('/').map(str::to_owned)), Vec::new());
        for found in statement.captures_iter(source) {
            paths_in(&mut token.find_iter(&found[1]).map(|token| token.as_str()), &own, &mut paths);
        }
        let file_of = |path: &Vec<String>| {
            let whole = path.join("/") + "/";
            let file = files
                .iter()
                .map(|(path, _)| module(path))
                .filter(|file| whole.starts_with(&format!("{file}/")))
                .max()?;
            // A tree's last comma leaves the path that all its branches begin with.
            Some(file).filter(|file| {
                *file != own.join("/")
                    && (path.join("/") != *file
                        || !paths.iter().any(|other| other.len() > path.len() && other.starts_with(path)))
            })
        };
        (module(path), Vec::from_iter(paths.iter().filter_map(file_of)))
    };
    let mut left = BTreeMap::from_iter(files.iter().map(imports));
    while let Some(leaf) = left
        .iter()
        .find(|(_, imports)| imports.iter().all(|file| !left.contains_key(file)))
        .map(|(file, _)| file.clone())
    {
        left.remove(&leaf);
    }
    left.into_keys().collect()
}

#[test]
fn no_files_of_the_log_import_each_other() {
    let mut files = sources("src/modes/log");
    assert_eq!(in_circles(&files), [""; 0]);
    files.iter_mut().find(|(path, _)| path.ends_with("life/state.rs")).unwrap().1 += "\nuse super::{row::word, store};";
    assert!(in_circles(&files).contains(&"modes/log/life/state".to_owned()));
}

#[test]
fn one_file_writes_a_captures_state_and_no_command_names_its_record() {
    let columns = "STATE|LOGGING|GENERATION_ID|TABLE_OID|THROUGH_EPOCH|GAP_[A-Z]+|MENDS?_[A-Z]+|MIRROR_(ID|COMPLETE|LIMIT|NOTE)|UNFILLED_COLUMNS|[A-Z]+_DIGEST";
    let assignment =
        format!(r#"((CAPTURES|GENERATIONS)( AS C)? SET |update\(\s*sql!\(\s*")([A-Z_]+ = [^",]*, )*({columns}) ="#);
    let write =
        Regex::new(&format!(r"{assignment}|(INSERT INTO|DELETE FROM) \{{schema\}}\.(CAPTURES|GENERATIONS)\b")).unwrap();
    let writers = sources("src")
        .into_iter()
        .filter(|(path, source)| write.is_match(source) && !file!().ends_with(path.to_str().unwrap()));
    assert_eq!(Vec::from_iter(writers.map(|(path, _)| path)), [Path::new("modes/log/life/store.rs")]);
    assert!(write.is_match(r#"capture.update(sql!("HORIZON = {epoch}, LOGGING = NULL"))"#));
    let record = Regex::new(r"\bRecords?\b|\.CAPTURES\b|\.GENERATIONS\b").unwrap();
    assert_eq!(
        Vec::from_iter(
            sources("src/api").into_iter().filter(|(_, source)| record.is_match(source)).map(|(path, _)| path)
        ),
        Vec::<PathBuf>::new()
    );
}
