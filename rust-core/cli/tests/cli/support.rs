use std::process::{Child, Command, Output, Stdio};

use hana_rig::{Db, Options};
use serde_json::Value;

pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// The command with the options as flags, and their password in the environment.
pub fn command(options: &Options, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hana-cdc"));
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    for variable in ["HANA_URL", "HANA_USER", "HANA_PASSWORD"] {
        command.env_remove(variable);
    }
    for (name, value) in &options.options {
        match name.as_str() {
            "password" => command.env("HANA_PASSWORD", value),
            _ => command.arg(format!("--{name}")).arg(value),
        };
    }
    command
}

pub fn cli(options: &Options, arguments: &[&str]) -> Run {
    run(&mut command(options, arguments))
}

pub fn run(command: &mut Command) -> Run {
    finish(command.spawn().unwrap())
}

pub fn finish(child: Child) -> Run {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    Run {
        code: status.code().unwrap_or(-1),
        out: String::from_utf8(stdout).unwrap(),
        err: String::from_utf8(stderr).unwrap(),
    }
}

pub fn interrupt(child: Child) -> Run {
    let sent = Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status();
    assert!(sent.unwrap().success());
    finish(child)
}

/// Runs a printed script, whose statements end in a semicolon at a line's end, except inside a trigger.
pub fn run_script(db: &mut Db, script: &str) {
    let mut statement = String::new();
    for line in script.lines().filter(|line| !line.starts_with("--")) {
        statement += line;
        if line.ends_with(';') && !line.starts_with(' ') {
            db.try_run(statement.trim().trim_end_matches(';')).unwrap_or_else(|error| panic!("{statement}: {error}"));
            statement.clear();
        }
        statement.push('\n');
    }
    assert_eq!(statement.trim(), "");
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        let all = format!("{}{}", self.out, self.err);
        for word in words {
            assert!(all.contains(word), "{word:?} is not in: {all}");
        }
        self
    }

    #[track_caller]
    pub fn hides(self, words: &[&str]) -> Self {
        let all = format!("{}{}", self.out, self.err);
        for word in words {
            assert!(!all.contains(word), "{word:?} is in: {all}");
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}
