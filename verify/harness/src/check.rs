//! A check's settings, and the run that turns a workload into a report.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fmt, mem};

use crate::engine::Engine;
use crate::execution::{self, Execution, Failure, Setting};
use crate::faults::{Fault, Injector};
use crate::{Coverage, Deadlock, Outcome, Replay, Report, explore, quietly, sample, timeline};

/// How schedules are chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Search {
    /// loom, with no bound: every schedule, up to the order of independent steps.
    Exhaustive,
    /// loom, but only the schedules that preempt a thread at most this often.
    Bounded {
        /// The bound.
        preemptions: u8,
    },
    /// shuttle, with random priorities that change twice in a schedule (PCT at depth 3). It finds
    /// deadlocks that need many threads to line up.
    Pct {
        /// The same seed gives the same schedules.
        seed: u64,
        /// How many to try.
        schedules: usize,
    },
    /// shuttle, choosing uniformly at each step.
    Random {
        /// The same seed gives the same schedules.
        seed: u64,
        /// How many to try.
        schedules: usize,
    },
    /// One recorded execution, from either checker, run on shuttle.
    Replay(Replay),
}

impl Search {
    /// `loom` or `shuttle`.
    pub fn checker(&self) -> &'static str {
        match self {
            Self::Exhaustive | Self::Bounded { .. } => "loom",
            Self::Pct { .. } | Self::Random { .. } | Self::Replay(_) => "shuttle",
        }
    }
}

impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exhaustive => f.write_str("exhaustive"),
            Self::Bounded { preemptions } => write!(f, "bounded to {preemptions} preemptions"),
            Self::Pct { seed, .. } => write!(f, "sampled by PCT from seed {seed}"),
            Self::Random { seed, .. } => write!(f, "sampled at random from seed {seed}"),
            Self::Replay(_) => f.write_str("replayed"),
        }
    }
}

/// A way to check workloads. No `LOOM_*` variable changes what it covers.
#[derive(Clone, Debug)]
#[must_use]
pub struct Check {
    search: Search,
    faults: Vec<Fault>,
    time_limit: Option<Duration>,
}

/// One search of one workload.
#[derive(Clone)]
pub(crate) struct Run {
    workload: Arc<dyn Fn() + Send + Sync>,
    deadline: Option<Instant>,
    executions: Arc<AtomicU64>,
}

impl Check {
    /// Searches this way, with no faults and no time limit.
    pub fn new(search: Search) -> Self {
        Self { search, faults: Vec::new(), time_limit: None }
    }

    /// Also injects this kind of fault. loom tries one fault in an execution, at each place where
    /// it can happen; shuttle injects any number, at random.
    pub fn inject(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Starts no execution after this much time, and reports the check as incomplete.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Runs `workload` once for each schedule, until one fails.
    pub fn run(&self, workload: impl Fn() + Send + Sync + 'static) -> Report {
        let run = Run {
            workload: Arc::new(workload),
            deadline: self.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
            executions: Arc::default(),
        };
        let mut search = self.search.clone();
        // shuttle prefers this variable to the seed that it is given, so the report has to as well.
        if let Search::Pct { seed, .. } | Search::Random { seed, .. } = &mut search
            && let Ok(Ok(preferred)) = env::var("SHUTTLE_RANDOM_SEED").map(|text| text.parse())
        {
            *seed = preferred;
        }
        let found = quietly(|| self.search(&search, &run));
        let (mut outcome, reached) =
            found.unwrap_or_else(|bug| (Outcome::Incomplete(bug), [].into()));
        let executions = run.executions.load(Relaxed);
        if matches!(outcome, Outcome::Holds) && executions == 0 {
            outcome = Outcome::Incomplete("no schedule was tried".to_owned());
        }
        Report { outcome, coverage: Coverage { search, executions, reached } }
    }

    fn search(&self, search: &Search, run: &Run) -> (Outcome, BTreeSet<&'static str>) {
        let (execution, failure) = match search {
            Search::Exhaustive => explore::with_loom(run, None, &self.faults),
            Search::Bounded { preemptions } => {
                explore::with_loom(run, Some(usize::from(*preemptions)), &self.faults)
            }
            Search::Pct { seed, schedules } => sample::pct(run, *seed, *schedules, &self.faults),
            Search::Random { seed, schedules } => {
                sample::random(run, *seed, *schedules, &self.faults)
            }
            Search::Replay(replay) => sample::replay(run, replay),
        };
        let Execution { setting, mut state } = execution;
        let (replay, record) = (mem::take(&mut state.replay), mem::take(&mut state.record));
        if failure.is_some() {
            // What a failed execution leaves has destructors that would synchronise.
            mem::forget(state);
        }
        let outcome = match failure {
            None => Outcome::Holds,
            Some(Failure::Panic(message)) => Outcome::Violated { message, replay },
            Some(Failure::Limit(reason)) => Outcome::Incomplete(reason),
            Some(Failure::Checker(message)) if is_deadlock(&message) => {
                let trace = timeline::trace(&record);
                Outcome::Deadlock(Box::new(Deadlock { message, trace, replay }))
            }
            Some(Failure::Checker(message)) => {
                Outcome::Incomplete(format!("{} failed: {message}", search.checker()))
            }
        };
        (outcome, setting.reached)
    }
}

fn is_deadlock(message: &str) -> bool {
    message.starts_with("deadlock; threads =") || message.starts_with("deadlock! ")
}

impl Setting {
    pub(crate) fn new(engine: Engine, injector: Injector) -> Self {
        Self { engine, injector, reached: BTreeSet::new(), loads: [].into() }
    }
}

impl Run {
    /// Whether another execution may start. If not, the search is marked as cut short.
    pub(crate) fn may_go_on(&self) -> bool {
        let in_time = self.deadline.is_none_or(|deadline| Instant::now() < deadline);
        if !in_time {
            execution::fail(Failure::Limit("the time limit was reached".to_owned()));
        }
        in_time
    }

    /// The body of one execution.
    pub(crate) fn execute(&self) {
        self.executions.fetch_add(1, Relaxed);
        execution::begin(&*self.workload);
    }
}
