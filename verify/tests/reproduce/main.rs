//! Checks the model's verdicts against real implementations: the JDK, other runtimes, and
//! poolproof's executor.

#![cfg(not(loom))]

mod cases;
mod export;
mod jvm;
mod pages;
#[path = "../random/mod.rs"]
mod random;
mod replay;
mod runtimes;
#[path = "../../../tests/seeds/mod.rs"]
mod seeds;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

/// A path from the root of the repository.
fn path(relative: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "..", relative].iter().collect()
}

fn read(relative: &str) -> String {
    std::fs::read_to_string(path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
}

/// The exit code and the output of a command.
#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }
}

/// Runs `poolproof ARGS -` on a scenario.
fn poolproof(args: &[&str], scenario: &str) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_poolproof"));
    command.args(args).arg("-").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(scenario.as_bytes()).unwrap();
    child.wait_with_output().unwrap().into()
}
