//! Runs several cases in parallel.

use std::env;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use poolproof_harness::{Coverage, Report};
use poolproof_proofs::{Case, Finding};

use super::summary::Summary;
use crate::commands::output::Failure;

/// Calls `run` with the index of each case, `jobs` at a time, and returns the summaries in order.
pub fn run_all(
    cases: &[Case],
    jobs: usize,
    run: impl Fn(usize) -> Result<Summary, Failure> + Sync,
    say: &(dyn Fn(&str) + Sync),
) -> Result<Vec<Summary>, Failure> {
    let (next, run) = (&AtomicUsize::new(0), &run);
    thread::scope(|scope| {
        let (sender, finished) = mpsc::channel();
        for sender in std::iter::repeat_n(sender, jobs.min(cases.len())) {
            let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            let mut indices = indices.take_while(|&index| index < cases.len());
            scope
                .spawn(move || indices.try_for_each(|index| sender.send((index, run(index))).ok()));
        }
        let mut summaries: Vec<Option<Summary>> = cases.iter().map(|_| None).collect();
        while let Some(oldest) = summaries.iter().position(Option::is_none) {
            let (done, all) = (summaries.iter().flatten().count(), cases.len());
            let executions: u64 = summaries.iter().flatten().map(|it| it.executions).sum();
            let Case { invariant, size, .. } = cases[oldest];
            say(&format!(
                "{done} of {all} cases, {executions} executions: {} at {size}",
                invariant.id
            ));
            let (index, summary) = finished.recv().expect("every case reports");
            summaries[index] = Some(summary?);
        }
        Ok(summaries.into_iter().flatten().collect())
    })
}

/// Runs this command again for one of its cases. A child that dies leaves the case incomplete.
///
/// loom maps and unmaps a stack for each thread of each execution. Two searches in one process
/// contend for the process's memory map, and take longer than they would in sequence.
pub fn in_own_process(
    index: usize,
    case: &Case,
    time: Option<Duration>,
) -> Result<Summary, Failure> {
    let cannot_start = |error| Failure::new(format!("cannot start a process for a case: {error}"));
    let mut command = Command::new(env::current_exe().map_err(cannot_start)?);
    command.args(["verify", "--child", &index.to_string()]);
    command.args(time.map(|time| format!("--child-timeout={}", time.as_secs_f64())));
    let output = command.args(env::args_os().skip(2)).output().map_err(cannot_start)?;
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
        let said = String::from_utf8_lossy(&output.stderr);
        let reason = format!("its process ended with {}\n{said}", output.status);
        let coverage = Coverage::none(case.search.clone());
        let report = Report::incomplete(coverage, reason.trim_end().into());
        Summary::of(&Finding { case: case.clone(), report })
    }))
}
