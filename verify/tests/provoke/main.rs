//! Tests of `poolproof provoke`, on real programs.
#![cfg(all(target_os = "linux", not(loom)))]

mod command;
mod jvm;
#[path = "../common/maven.rs"]
mod maven;
mod published;
mod rust;
#[allow(dead_code, reason = "these tests use only some of the shared helpers")]
#[path = "../harmless/support.rs"]
mod support;

use std::ffi::OsStr;

use serde_json::Value;
use support::{Folder, Outcome};

/// Runs `provoke` on a program, and returns the exit code and the JSON report.
fn provoke(folder: &Folder, options: &str, program: &[impl AsRef<OsStr>]) -> (i32, Value) {
    let outcome = Outcome::of(
        folder.poolproof(&format!("provoke --json --timeout 100 {options} --")).args(program),
    );
    let report = serde_json::from_str(&outcome.out).unwrap_or_else(|_| panic!("{outcome:?}"));
    (outcome.code.unwrap(), report)
}
