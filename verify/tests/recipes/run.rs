//! Runs a program, and tells whether it hangs.
//!
//! Every program prints `started` and makes two requests. Each request prints `arrived` at the
//! point where the two together cause the hang, and waits there until standard input is closed.
//! Each prints `ended` when its work is done. No program exits by itself, or writes to standard
//! error. The clock only ends waits for what must not happen, so a slow machine fails no test.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use crate::case::Case;
use crate::toolchain::Toolchain;

const REQUESTS: usize = 2;
/// How long to wait for something that should happen.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long to wait for something that need not happen, or should not.
const GLANCE: Duration = Duration::from_millis(400);
/// How many programs run at once. They mostly wait.
const PARALLEL: usize = 3;

/// Asserts that each case's original hangs, and that its fixed program ends all its work.
pub fn assert_hang_and_hold(cases: &[Case], toolchain: Toolchain) {
    // Many cases share an original, which has to run only once.
    let mut programs = BTreeMap::new();
    for case in cases {
        programs.insert((&case.original, true), &case.description);
        programs.insert((&case.fixed, false), &case.description);
    }
    let folder = tempfile::tempdir().unwrap();
    let commands = toolchain.build(folder.path(), &Vec::from_iter(programs.keys().map(|it| it.0)));
    let (queue, failures) = (Mutex::new(programs.iter().zip(commands)), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some(((&(program, must_hang), description), command)) = next() {
            if let Err(failure) = observe(command, must_hang) {
                let which = if must_hang { "the original" } else { "the fixed program" };
                let failure =
                    format!("FAILED {description}: {which} {failure}\n{}", program.source);
                failures.lock().unwrap().push(failure);
            }
        }
    };
    thread::scope(|scope| (0..PARALLEL).for_each(|_| drop(scope.spawn(work))));
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    println!("{} recipes hold, in {} programs", cases.len(), programs.len());
}

fn observe(mut command: Command, must_hang: bool) -> Result<(), String> {
    let errors = tempfile::NamedTempFile::new().unwrap();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.reopen().unwrap());
    let mut child = command.spawn().unwrap();
    let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
    thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|it| sender.send(it)));

    let mut seen = Vec::new();
    let mut prints = |word: &str, times: usize, patience: Duration| {
        while seen.iter().filter(|line| *line == word).count() < times {
            let Ok(line) = lines.recv_timeout(patience) else { return false };
            seen.push(line);
        }
        true
    };
    let has_started = prints("started", 1, PATIENCE);
    // A fix may well keep the second request from arriving while the first one waits.
    let have_met = prints("arrived", REQUESTS, if must_hang { PATIENCE } else { GLANCE });
    drop(child.stdin.take());
    let have_ended = prints("ended", REQUESTS, if must_hang { GLANCE } else { PATIENCE });
    let is_alive = child.try_wait().unwrap().is_none();
    _ = child.kill();
    child.wait().unwrap();

    let errors = fs::read_to_string(errors.path()).unwrap();
    match () {
        () if !has_started || !is_alive || !errors.is_empty() => Err(format!("failed: {errors}")),
        () if must_hang && !have_met => Err(format!("never reached its load: {seen:?}")),
        () if must_hang && have_ended => Err("did not hang".to_owned()),
        () if !must_hang && !have_ended => Err(format!("hangs: {seen:?}")),
        () => Ok(()),
    }
}
