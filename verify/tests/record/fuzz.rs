//! A damaged log must be refused or give a valid scenario, and must never cause a panic. A log that
//! is only cut short, as the log of a killed process is, must not be refused.

use std::fs;
use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;
use poolproof_check::scenario::parse;
use poolproof_runtimes::record::{Recorder, Session};

use crate::patterns::{PATTERNS, UNDESCRIBABLE};
use crate::seeds::seeds;
use crate::support::{Folder, compile, java, jdks, root};

const SCRAPS: [&str; 10] =
    ["", "0", "-1", "2147483647", "18446744073709551615", "é\"'\\", "\u{0}\r", "#~ [", "1 1", "."];

/// The lines of the logs of real JVMs. Each JVM runs a few of the cases of `Patterns.java`.
static LOGS: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    let (folder, jdk) = (Folder::new(), &jdks()[0]);
    let classes = compile(jdk, &folder, &[root().join("verify/tests/record/Patterns.java")]);
    let cases = [&PATTERNS.map(|it| it.0)[..], &UNDESCRIBABLE].concat();
    let log_of = |cases: &[&str]| {
        let arguments = [&["com.example.patterns.Patterns"], cases].concat();
        let mut command = folder.command(&java(jdk, &classes, &arguments));
        let session = Session::of_command(&mut command).unwrap();
        assert!(command.output().unwrap().status.success());
        let mut files = fs::read_dir(session.path()).unwrap().map(|it| it.unwrap().path());
        let log = files.find(|it| it.extension().is_some_and(|it| it == "log")).unwrap();
        fs::read_to_string(log).unwrap().split_inclusive('\n').map(str::to_owned).collect()
    };
    cases.chunks(8).map(log_of).collect()
});

/// Loses, repeats or changes a few lines.
fn damage(rng: &mut Rng, lines: &mut Vec<String>) {
    let words = |line: &str| line.trim_end_matches('\n').split('\t').map(String::from).collect();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..lines.len());
        let other = rng.choice(&*lines).unwrap().clone();
        let mut own: Vec<String> = words(&lines[at]);
        // The id and the values are at the even positions.
        let value = rng.usize(..own.len().div_ceil(2)) * 2;
        match rng.u8(..8) {
            0 => own.clear(),
            1 => own = words(&other),
            2 => own.truncate(value + 1),
            3 | 4 => own[value] = rng.choice(SCRAPS).unwrap().to_owned(),
            5 => own[value] = rng.usize(..=at).to_string(),
            _ => {
                let key = format!("\t{}\t", own[value.saturating_sub(1)]);
                let values = lines.iter().filter_map(|line| line.split_once(&key));
                let values: Vec<_> =
                    values.filter_map(|it| it.1.split(['\t', '\n']).next()).collect();
                own[value] = rng.choice(values).unwrap_or_default().to_owned();
            }
        }
        lines[at] = if own.is_empty() { String::new() } else { own.join("\t") + "\n" };
    }
}

/// Returns whether the logs were accepted.
fn gives_a_scenario(recorder: &Recorder, logs: &[String]) -> bool {
    let Ok(recording) = recorder.read(logs) else { return false };
    if !recording.is_empty() {
        let text = recording.merge_into("").unwrap().text;
        parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        recording.merge_into(&text).unwrap();
    }
    true
}

fn fuzz(seeds: Range<u64>) {
    let (recorder, mut accepted) = (Recorder::default(), 0);
    for seed in seeds.clone() {
        let rng = &mut Rng::with_seed(seed);
        let mut lines = rng.choice(&*LOGS).unwrap().clone();
        let whole = lines.concat();
        let cut =
            String::from_utf8_lossy(&whole.as_bytes()[..rng.usize(..whole.len())]).into_owned();
        damage(rng, &mut lines);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            assert!(
                gives_a_scenario(&recorder, std::slice::from_ref(&cut)),
                "the cut log is refused"
            );
            gives_a_scenario(&recorder, &[cut, lines.concat()])
        }));
        accepted += usize::from(outcome.unwrap_or_else(|_| panic!("seed {seed}")));
    }
    assert!(accepted > seeds.count() / 10);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_damaged_logs() {
    fuzz(0..100);
}

#[test]
#[ignore = "takes minutes"]
fn nightly_damaged_logs() {
    fuzz(seeds(10_000));
}
