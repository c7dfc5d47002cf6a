//! `poolproof verify`

use std::fmt::Write as _;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anstyle::AnsiColor;
use clap::{ValueEnum, ValueHint};
use poolproof_verify::harness::{Outcome, Replay, Search};
use poolproof_verify::invariants::{Case, Finding, Invariant, Sampling, Size, catalogue, find};
use poolproof_verify::report::{json, paragraph};
use poolproof_verify::scenario::unknown;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Exit;
use super::options::seconds;
use super::output::{Failure, print, stream, with_progress};

/// Model-check the executor against its catalogue of invariants
#[derive(clap::Args)]
#[command(after_help = "A size is WORKERS,QUEUE,TASKS,SUBTASKS.\n\n\
    Exit codes: 0 every outcome is the expected one, 1 one is not, 2 bad usage, 3 cut short.")]
pub struct Args {
    /// The invariants to check [default: all]
    #[arg(value_name = "ID", value_parser = invariant)]
    invariants: Vec<&'static Invariant>,

    /// loom searches small models exhaustively; shuttle samples them at 8 to 64 workers
    #[arg(long, value_enum, default_value_t = Checker::Loom)]
    checker: Checker,

    /// List the invariants, and check nothing
    #[arg(long, conflicts_with_all = ["json", "replay"])]
    list: bool,

    /// Print the results as JSON
    #[arg(long)]
    json: bool,

    /// Run only the cases of this size
    #[arg(long)]
    size: Option<Size>,

    /// With loom: in place of the usual cases, run those that are bounded there without their bound
    #[arg(long)]
    nightly: bool,

    /// With shuttle: use only this scheduler
    #[arg(long, value_enum)]
    scheduler: Option<Scheduler>,

    /// With shuttle: the seed of the schedules [default: 1]
    #[arg(long)]
    seed: Option<u64>,

    /// With shuttle: the schedules for each size and scheduler [default: 10]
    #[arg(long, value_name = "N")]
    schedules: Option<NonZero<usize>>,

    /// Start no execution after this long; what is left is reported as incomplete
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    timeout: Option<Duration>,

    /// How many cases to run at once [default: one for each CPU]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<usize>>,

    /// Keep each schedule that fails unexpectedly as a file in this directory
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    save: Option<PathBuf>,

    /// Run the one schedule in a file that --save wrote
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with_all = ["invariants", "checker", "size", "nightly", "scheduler", "seed", "schedules"])]
    replay: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Checker {
    Loom,
    Shuttle,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Scheduler {
    Pct,
    Random,
}

/// A failing schedule, as a file.
#[derive(Serialize, Deserialize)]
struct Saved {
    invariant: String,
    size: Size,
    schedule: Replay,
}

fn invariant(id: &str) -> Result<&'static Invariant, String> {
    find(id).ok_or_else(|| unknown("invariant", id, catalogue().map(|known| known.id)))
}

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        if self.list {
            let entry =
                |it: &Invariant| format!("{}\n{}", it.id, paragraph("  ", "  ", it.statement));
            print(&self.chosen().map(entry).collect::<String>())?;
            return Ok(Exit::Success);
        }
        let cases = match &self.replay {
            Some(path) => vec![load(path)?],
            None => self.cases()?,
        };
        if let Some(directory) = &self.save {
            fs::create_dir_all(directory).map_err(|error| cannot_write(directory, &error))?;
        }
        let findings = with_progress(|say| self.run_all(&cases, say));
        if self.json {
            let results: Vec<_> = findings.iter().map(to_json).collect();
            stream(|out| json::line(out, &json!({ "results": results })))?;
        } else {
            print(&to_text(&findings))?;
        }
        let failed: Vec<_> = findings.iter().filter(|finding| !finding.is_expected()).collect();
        if let Some(directory) = &self.save {
            failed.iter().try_for_each(|finding| save(directory, finding))?;
        }
        Ok(match failed.iter().all(|finding| is_cut_short(finding)) {
            true if failed.is_empty() => Exit::Success,
            true => Exit::Unknown,
            false => Exit::Found,
        })
    }

    fn chosen(&self) -> impl Iterator<Item = &'static Invariant> {
        let is_named = |id| self.invariants.iter().any(|named| named.id == id);
        catalogue().filter(move |it| self.invariants.is_empty() || is_named(it.id))
    }

    fn cases(&self) -> Result<Vec<Case>, Failure> {
        let samples = self.scheduler.is_some() || self.seed.is_some() || self.schedules.is_some();
        let sampling = Sampling {
            seed: self.seed.unwrap_or(Sampling::SLICE.seed),
            schedules: self.schedules.map_or(Sampling::SLICE.schedules, NonZero::get),
        };
        let mut cases: Vec<_> = match self.checker {
            Checker::Loom if samples => {
                return Err(Failure::new(
                    "--scheduler, --seed and --schedules need --checker shuttle",
                ));
            }
            Checker::Shuttle if self.nightly => {
                return Err(Failure::new("--nightly is for loom; give shuttle more --schedules"));
            }
            Checker::Loom if self.nightly => {
                self.chosen().flat_map(Invariant::nightly_cases).collect()
            }
            Checker::Loom => self.chosen().flat_map(Invariant::loom_cases).collect(),
            Checker::Shuttle => self.chosen().flat_map(|it| it.shuttle_cases(sampling)).collect(),
        };
        cases.retain(|case| {
            let is_pct = matches!(case.search, Search::Pct { .. });
            self.size.is_none_or(|size| size == case.size)
                && self.scheduler.is_none_or(|only| is_pct == (only == Scheduler::Pct))
        });
        let has_case = |it: &&&Invariant| cases.iter().any(|case| case.invariant.id == it.id);
        match self.invariants.iter().find(|it| !has_case(it)) {
            Some(left_out) => Err(Failure::new(format!("`{}` has no such case", left_out.id))),
            None if cases.is_empty() => Err(Failure::new("no invariant has such a case")),
            None => Ok(cases),
        }
    }

    /// Runs the cases on several threads, and returns their findings in the same order.
    fn run_all(&self, cases: &[Case], say: &(dyn Fn(&str) + Sync)) -> Vec<Finding> {
        let jobs =
            self.jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get);
        let (started, next) = (Instant::now(), AtomicUsize::new(0));
        let executions = Arc::new(AtomicU64::new(0));
        let run = |case: &Case| {
            let left =
                self.timeout.map_or(Duration::MAX, |all| all.saturating_sub(started.elapsed()));
            case.run_with(|check| check.time_limit(left).progress(Arc::clone(&executions)))
        };
        let mut findings = vec![None; cases.len()];
        thread::scope(|scope| {
            let (sender, finished) = mpsc::channel();
            for sender in std::iter::repeat_n(sender, jobs.min(cases.len())) {
                let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                let mut indices = indices.take_while(|&index| index < cases.len());
                scope.spawn(move || {
                    indices.try_for_each(|index| sender.send((index, run(&cases[index]))).ok())
                });
            }
            while let Some(oldest) = findings.iter().position(Option::is_none) {
                let (done, all) = (findings.iter().flatten().count(), cases.len());
                let (Case { invariant, size, .. }, executions) =
                    (&cases[oldest], executions.load(Relaxed));
                say(&format!(
                    "{done} of {all} cases, {executions} executions: {} at {size}",
                    invariant.id
                ));
                match finished.recv_timeout(Duration::from_millis(100)) {
                    Ok((index, finding)) => findings[index] = Some(finding),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
        });
        findings.into_iter().flatten().collect()
    }
}

fn is_cut_short(finding: &Finding) -> bool {
    matches!(finding.report.outcome, Outcome::Incomplete(_))
}

fn to_text(findings: &[Finding]) -> String {
    let mut text = String::from("Sizes are workers,queue,tasks,subtasks.\n\n");
    for finding in findings {
        let (word, colour) = match finding.is_expected() {
            true => ("ok", AnsiColor::Green),
            false if is_cut_short(finding) => ("CUT", AnsiColor::Yellow),
            false => ("FAIL", AnsiColor::Red),
        };
        let (style, finding) = (colour.on_default().bold(), finding.to_string());
        let gap = if finding.lines().count() > 1 { "\n" } else { "" };
        let _ = write!(text, "{style}{word:4}{style:#} {finding}{gap}");
    }
    let expected = findings.iter().filter(|finding| finding.is_expected()).count();
    let executions: u64 = findings.iter().map(|finding| finding.report.coverage.executions).sum();
    let (text, all) = (text.trim_end(), findings.len());
    format!("{text}\n\nAs expected: {expected} of {all}. Executions: {executions}.\n")
}

fn to_json(finding: &Finding) -> Value {
    let Finding { case, report } = finding;
    let (coverage, detail) = match report.coverage.search {
        Search::Exhaustive => ("exhaustive", json!({})),
        Search::Bounded { preemptions } => ("bounded", json!({ "preemptions": preemptions })),
        Search::Pct { seed, .. } => ("sampled", json!({ "scheduler": "pct", "seed": seed })),
        Search::Random { seed, .. } => ("sampled", json!({ "scheduler": "random", "seed": seed })),
        Search::Replay(_) => ("replayed", json!({})),
    };
    let found = match &report.outcome {
        Outcome::Holds => json!({}),
        Outcome::Deadlock(deadlock) => {
            json!({ "message": deadlock.message, "trace": json::Steps(&deadlock.trace) })
        }
        Outcome::Violated { message, .. } | Outcome::Incomplete(message) => {
            json!({ "message": message })
        }
    };
    let common = json!({
        "invariant": case.invariant.id,
        "checker": case.search.checker(),
        "expected": case.invariant.expected(),
        "outcome": report.outcome.name(),
        "executions": report.coverage.executions,
        "exhaustive": report.is_proof(),
        "search": coverage,
        "size": case.size,
        "reached": report.coverage.reached,
        "command": finding.command(),
    });
    let fields = [common, detail, found].map(|part| part.as_object().cloned().unwrap_or_default());
    Value::Object(fields.into_iter().flatten().collect())
}

fn save(directory: &Path, finding: &Finding) -> Result<(), Failure> {
    let Some(schedule) = finding.report.outcome.replay().cloned() else { return Ok(()) };
    let Case { invariant, size, .. } = finding.case;
    let search = finding.report.coverage.search.to_string();
    let name = format!("{}-{size}-{search}.json", invariant.id).replace([' ', ','], "-");
    let path = directory.join(name);
    let saved = json!(Saved { invariant: invariant.id.to_owned(), size, schedule });
    fs::write(&path, format!("{saved}\n")).map_err(|error| cannot_write(&path, &error))
}

fn cannot_write(path: &Path, error: &std::io::Error) -> Failure {
    Failure::new(format!("cannot write {}: {error}", path.display()))
}

fn load(path: &Path) -> Result<Case, Failure> {
    let read = || -> Result<Case, Box<dyn std::error::Error>> {
        let saved: Saved = serde_json::from_reader(std::io::BufReader::new(fs::File::open(path)?))?;
        let case = invariant(&saved.invariant)?.replay_case(saved.size, saved.schedule);
        Ok(case
            .ok_or_else(|| format!("`{}` has no case of size {}", saved.invariant, saved.size))?)
    };
    read().map_err(|error| Failure::new(format!("cannot replay {}: {error}", path.display())))
}
