//! Runs exported files on real JDKs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use poolproof_runtimes::reproducer as java;

use crate::cases::Case;
use crate::{Ran, path};

/// Short runs gain nothing from the optimising compiler or a parallel collector.
const QUICK_START: [&str; 2] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];
/// The threads of a hang never exit, so each JVM runs at most this many bytes of exported source.
const BATCH_BYTES: usize = 16 << 20;

pub struct Jdk {
    /// The JDK's `bin` folder, or an empty path for the JDK on the `PATH`.
    bin: PathBuf,
    pub version: u32,
}

impl Jdk {
    pub fn java(&self) -> Command {
        let mut java = Command::new(self.bin.join("java"));
        java.args(QUICK_START);
        java
    }
}

/// Returns the JDKs of version `least` or later. They come from `POOLPROOF_TEST_JDKS`, or else from
/// the `PATH`.
pub fn jdks(least: u32) -> Vec<&'static Jdk> {
    static ALL: LazyLock<Vec<Jdk>> = LazyLock::new(|| {
        let bins = match env::var_os("POOLPROOF_TEST_JDKS") {
            Some(homes) => env::split_paths(&homes).map(|home| home.join("bin")).collect(),
            None => vec![PathBuf::new()],
        };
        let jdk = |bin: PathBuf| {
            let said = run(Command::new(bin.join("java")).arg("-version")).err;
            let version = said.split(['"', '.', '-']).nth(1).and_then(|it| it.parse().ok());
            Jdk { bin, version: version.unwrap_or_else(|| panic!("no version in {said}")) }
        };
        bins.into_iter().map(jdk).collect()
    });
    let fitting: Vec<_> = ALL.iter().filter(|jdk| jdk.version >= least).collect();
    assert!(!fitting.is_empty(), "this test needs JDK {least} or later in POOLPROOF_TEST_JDKS");
    fitting
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output();
    output.unwrap_or_else(|error| panic!("{command:?}: {error}; see ci/install-tools")).into()
}

/// Compiles into a folder, with warnings as errors.
pub fn compile(folder: &Path, arguments: &[&OsStr]) {
    let mut javac = Command::new(jdks(17)[0].bin.join("javac"));
    javac.args(QUICK_START.map(|option| format!("-J{option}")));
    javac.args(["--release", "17", "-Xlint:all,-auxiliaryclass,-path", "-Werror", "-d", "."]);
    let compiled = run(javac.args(arguments).current_dir(folder));
    assert_eq!(compiled.code, 0, "{}", compiled.err);
}

/// Runs `java FILE` in the C locale.
pub fn java_file(file: &Path) -> Ran {
    run(jdks(17)[0].java().arg(file).env("LC_ALL", "C"))
}

/// Runs `java Repro.java`, as a user would.
pub fn java(source: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("Repro.java");
    fs::write(&file, source).unwrap();
    java_file(&file)
}

pub fn export(case: &Case) -> String {
    match &case.trace {
        Some(trace) => java::reproducer(&case.scenario, trace).unwrap(),
        None => java::stress_run(&case.scenario).unwrap(),
    }
}

/// Compiles the reproducer, the stress test and `Batch.java`, with warnings as errors.
fn compile_into(folder: &Path) {
    let both = export(&Case::file("examples/pdf-pipeline.toml"))
        + include_str!("../../runtimes/src/reproducer/Stress.java");
    fs::write(folder.join("Repro.java"), both).unwrap();
    compile(folder, &["Repro.java".as_ref(), path("verify/tests/reproduce/Batch.java").as_ref()]);
}

/// Returns what `java Repro.java` would give for each source, but runs many sources in one JVM.
pub fn batch(jdk: &Jdk, sources: &[String]) -> Vec<Ran> {
    static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
        compile_into(&folder);
        folder
    });
    let folder = tempfile::tempdir().unwrap();
    let mut results = Vec::new();
    while results.len() < sources.len() {
        let mut java = jdk.java();
        java.arg("-cp").arg(&*CLASSES).arg("Batch").current_dir(&folder);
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

/// Asserts that the JVM confirms each case's verdict, and returns what it printed for each case.
pub fn confirm(cases: &[Case]) -> Vec<String> {
    confirm_on(jdks(17)[0], cases)
}

pub fn confirm_on(jdk: &Jdk, cases: &[Case]) -> Vec<String> {
    let run = |cases: &[Case]| batch(jdk, &cases.iter().map(export).collect::<Vec<_>>());
    let results: Vec<_> = cases.chunks(1000).flat_map(run).collect();
    let refuted: Vec<_> = cases.iter().zip(&results).filter_map(refutation).collect();
    assert!(refuted.is_empty(), "{} of {}:\n{}", refuted.len(), cases.len(), refuted.join("\n"));
    results.into_iter().map(|ran| ran.out).collect()
}

/// Returns a description of the run if it did not confirm the case's verdict.
pub fn refutation((case, ran): (&Case, &Ran)) -> Option<String> {
    let headline = if case.trace.is_some() { "HANG on Java" } else { "ALL WORK ENDED on Java" };
    let Case { name, scenario, .. } = case;
    let Ran { code, out, err } = ran;
    (*code != 0 || !out.starts_with(headline)).then(|| format!("{name}: {out}{err}\n{scenario}"))
}
