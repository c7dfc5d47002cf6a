//! Runs exported files on the JDK that is on the `PATH`.

use std::fs;
use std::path::Path;
use std::process::Command;

use poolproof_jvm::reproducer as java;

use crate::cases::Case;
use crate::{Ran, path};

/// Short runs gain nothing from the optimising compiler or a parallel collector.
const QUICK_START: [&str; 2] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];
/// A hang leaves its threads behind, so one JVM gets only this much source.
const BATCH_BYTES: usize = 4 << 20;

fn run(command: &mut Command) -> Ran {
    let program = command.get_program().display().to_string();
    let missing = |error| {
        panic!(
            "this test needs `{program}` from a JDK of version 17 or later on the PATH (on Debian \
             or Ubuntu: apt-get install default-jdk-headless): {error}"
        )
    };
    command.output().unwrap_or_else(missing).into()
}

/// `java FILE`, in the plainest locale.
pub fn java_file(file: &Path) -> Ran {
    run(Command::new("java").args(QUICK_START).arg(file).env("LC_ALL", "C"))
}

/// `java Repro.java`, as a user runs it.
pub fn java(source: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("Repro.java");
    fs::write(&file, source).unwrap();
    java_file(&file)
}

pub fn export(case: &Case) -> String {
    match &case.trace {
        Some(trace) => java::reproducer(&case.scenario, trace),
        None => java::stress_run(&case.scenario).unwrap(),
    }
}

/// Compiles the code of both sorts of export, and `Batch.java`, with warnings as errors.
fn compile_into(folder: &Path) {
    let both = export(&Case::file("examples/pdf-pipeline.toml"))
        + include_str!("../../jvm/src/reproducer/Stress.java");
    fs::write(folder.join("Repro.java"), both).unwrap();
    let mut javac = Command::new("javac");
    javac.args(QUICK_START.map(|option| format!("-J{option}")));
    javac.args(["--release", "17", "-Xlint:all,-auxiliaryclass", "-Werror", "-d", "."]);
    javac.arg("Repro.java").arg(path("verify/tests/reproduce/Batch.java"));
    let compiled = run(javac.current_dir(folder));
    assert_eq!(compiled.code, 0, "{}", compiled.err);
}

/// What `java Repro.java` would do with each source, at a fraction of the cost.
pub fn batch(sources: &[String]) -> Vec<Ran> {
    let folder = tempfile::tempdir().unwrap();
    compile_into(folder.path());
    let mut results = Vec::new();
    while results.len() < sources.len() {
        let mut java = Command::new("java");
        java.args(QUICK_START).args(["-cp", ".", "Batch"]).current_dir(&folder);
        let mut bytes = 0;
        for (index, source) in sources.iter().enumerate().skip(results.len()) {
            fs::write(folder.path().join(index.to_string()), source).unwrap();
            java.arg(index.to_string());
            bytes += source.len();
            if bytes > BATCH_BYTES {
                break;
            }
        }
        let ran = run(&mut java);
        assert_eq!((ran.code, &*ran.err), (0, ""), "{}", ran.out);
        let parts: Vec<_> = ran.out.split('\0').collect();
        results.extend(parts.chunks_exact(2).map(|part| Ran {
            code: part[1].parse().unwrap(),
            out: part[0].to_owned(),
            err: String::new(),
        }));
    }
    results
}

/// Requires the JVM to show each case's verdict.
pub fn confirm(cases: &[Case]) {
    for cases in cases.chunks(1000) {
        let results = batch(&cases.iter().map(export).collect::<Vec<_>>());
        cases.iter().zip(&results).for_each(|(case, ran)| assert_confirms(case, ran));
    }
}

pub fn assert_confirms(case: &Case, ran: &Ran) {
    let headline = if case.trace.is_some() { "HANG on Java" } else { "ALL WORK ENDED on Java" };
    let Case { name, scenario, .. } = case;
    let Ran { code, out, err } = ran;
    assert!(*code == 0 && out.starts_with(headline), "{name}: {out}{err}\n{scenario}");
}
