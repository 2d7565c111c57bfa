//! What a command prints, for people or as JSON, and its exit code.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
    path::Path,
    process::ExitCode,
};

use hana_engine::api::{
    Class, Dialect, Error, Result,
    admin::{Line, Script},
};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Success = 0,
    /// The command did its work, and found something wrong.
    Found = 1,
    /// Only a person can mend it.
    Refused = 2,
    Login = 3,
    /// A later try may succeed.
    Unavailable = 4,
    /// The log no longer tells.
    Unknown = 5,
    Interrupted = 130,
}

impl Exit {
    pub fn found_if(wrong: bool) -> Self {
        if wrong { Self::Found } else { Self::Success }
    }

    pub fn of(class: Class) -> Self {
        match class {
            Class::Stop => Self::Refused,
            Class::Login => Self::Login,
            Class::Retry | Class::BackOff | Class::Restart => Self::Unavailable,
            Class::Gap => Self::Found,
            Class::Interrupted => Self::Interrupted,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        (exit as u8).into()
    }
}

pub struct Report {
    text: String,
    json: Value,
    exit: Exit,
}

impl Report {
    pub fn new(text: String, json: Value) -> Self {
        Self { text, json, exit: Exit::Success }
    }

    pub fn exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }
}

impl From<Script> for Report {
    fn from(script: Script) -> Self {
        let (mut text, mut statements, mut notes) = (String::new(), Vec::new(), Vec::new());
        for line in script.lines {
            match line {
                Line::Note(note) => {
                    if text.ends_with(";\n") {
                        text.push('\n');
                    }
                    text += &comment(&note);
                    notes.push(note);
                }
                Line::Statement(statement) => {
                    text += &format!("{statement};\n");
                    statements.push(statement);
                }
            }
        }
        Self::new(text, json!({"statements": statements, "notes": notes}))
    }
}

/// A name may hold a line end, which must not end the comment.
pub fn comment(text: &str) -> String {
    text.split(['\n', '\r']).map(|line| format!("-- {line}\n")).collect()
}

/// Rows under a heading, in aligned columns.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).fold(0, usize::max));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn cannot_write(path: &Path, error: impl Display) -> Error {
    Error::stop(format!("Cannot write {}: {error}", path.display()))
}

pub fn deliver(outcome: Result<Report>, as_json: bool) -> Exit {
    let report = outcome.unwrap_or_else(|error| {
        let exit = Exit::of(error.class_for_a_person());
        let message = if exit == Exit::Interrupted {
            "Interrupted. It is safe to run the command again."
        } else {
            &Dialect::Flags.respell(&error.message)
        };
        let _ = writeln!(io::stderr(), "error: {message}");
        let json = json!({"error": {"kind": exit, "message": message, "hanaCode": error.code}});
        Report::new(String::new(), json).exit(exit)
    });
    let text = if as_json { format!("{:#}\n", report.json) } else { report.text };
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            let _ = writeln!(io::stderr(), "error: Cannot write the result: {error}");
            Exit::Refused
        }
        _ => report.exit,
    }
}
