//! A check's settings, and the run that turns a workload into a report.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use crate::execution::Failure;
use crate::faults::Fault;
use crate::notes::noun;
use crate::quiet::quietly;
use crate::report::{Coverage, Deadlock, Outcome, Report};
use crate::run::{OUT_OF_TIME, Run};
use crate::search::Search;
use crate::state::{Execution, Needs, Seen};
use crate::{explore, sample};

/// How often the caller looks whether the search still takes steps.
const WATCH_EVERY: Duration = Duration::from_secs(1);
/// A search that takes no step for this many looks is given up, with or without a time limit.
const MOST_STILL_LOOKS: u32 = 30;

/// A way to check workloads. No `LOOM_*` variable changes what it covers.
#[derive(Clone, Debug)]
#[must_use]
pub struct Check {
    search: Search,
    faults: Vec<Fault>,
    time_limit: Option<Duration>,
    shortcut: bool,
}

impl Check {
    /// Searches this way, with no faults and no time limit.
    pub fn new(search: Search) -> Self {
        Self { search, faults: Vec::new(), time_limit: None, shortcut: true }
    }

    /// Also injects this kind of fault. loom tries one fault in an execution, at each place where
    /// it can happen; shuttle injects any number, at random.
    pub fn inject(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Ends the check as incomplete after this much time, even if the workload is blocked.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Leaves out the harness's own reduction, for the test that it loses nothing.
    #[doc(hidden)]
    pub fn without_shortcut(self) -> Self {
        Self { shortcut: false, ..self }
    }

    /// Runs `workload` once for each schedule, until one fails.
    pub fn run(&self, workload: impl Fn() + Send + Sync + 'static) -> Report {
        let run = Run {
            workload: Arc::new(workload),
            faults: self.faults.clone(),
            needs: Needs::default(),
            shortcut: self.shortcut,
            deadline: self.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
            executions: Arc::default(),
            pulse: Arc::default(),
            is_abandoned: Arc::default(),
        };
        let mut search = self.search.clone();
        // shuttle prefers this variable to the seed that it is given, so the report has to as well.
        if let Search::Pct { seed, .. } | Search::Random { seed, .. } = &mut search
            && let Ok(Ok(preferred)) = env::var("SHUTTLE_RANDOM_SEED").map(|text| text.parse())
        {
            *seed = preferred;
        }
        let (sender, result) = mpsc::channel();
        let (its_search, its_run) = (search.clone(), run.clone());
        thread::spawn(move || drop(sender.send(settle(&its_search, its_run))));
        let found = watch(&result, &search, &run).and_then(|found| found);
        let (mut outcome, seen) =
            found.unwrap_or_else(|reason| (Outcome::Incomplete(reason), Seen::default()));
        let executions = run.executions.load(Relaxed);
        if matches!(outcome, Outcome::Holds) && executions == 0 {
            outcome = Outcome::Incomplete("no schedule was tried".to_owned());
        }
        let Seen { reached, kinds, full_pool } = seen;
        let primitives = kinds.into_iter().map(noun).collect();
        Report {
            outcome,
            coverage: Coverage { search, executions, reached, primitives, full_pool },
        }
    }
}

/// Waits for the search, unless it stops taking steps. Its thread is then left behind.
fn watch<T>(result: &Receiver<T>, search: &Search, run: &Run) -> Result<T, String> {
    let (mut pulse, mut still_looks) = (0, 0);
    loop {
        match result.recv_timeout(WATCH_EVERY) {
            Ok(found) => return Ok(found),
            Err(RecvTimeoutError::Disconnected) => return Err("the search died".to_owned()),
            Err(RecvTimeoutError::Timeout) => {}
        }
        let before = mem::replace(&mut pulse, run.pulse.load(Relaxed));
        still_looks = if pulse == before { still_looks + 1 } else { 0 };
        // A replay may well be standing in a debugger.
        let is_stalled = still_looks >= MOST_STILL_LOOKS && !matches!(search, Search::Replay(_));
        let why = match (still_looks, run.is_late()) {
            (1.., true) => OUT_OF_TIME.to_owned(),
            _ if is_stalled => format!("no step in {:?}", WATCH_EVERY * MOST_STILL_LOOKS),
            _ => continue,
        };
        run.is_abandoned.store(true, Relaxed);
        return Err(format!(
            "{why}: a thread is blocked or busy outside the checker, as on a lock or channel of \
             std's; import those from `poolproof::sync`"
        ));
    }
}

/// Searches until the workload has shown all that it needs.
fn settle(search: &Search, mut run: Run) -> Result<(Outcome, Seen), String> {
    loop {
        match quietly(|| search_once(search, &run))? {
            Ok(found) => return Ok(found),
            Err(needs) => run.needs = needs,
        }
        run.executions.store(0, Relaxed);
    }
}

fn search_once(search: &Search, run: &Run) -> Result<(Outcome, Seen), Needs> {
    let (execution, failure) = match search {
        Search::Exhaustive => explore::with_loom(run, None),
        Search::Bounded { preemptions } => explore::with_loom(run, Some(usize::from(*preemptions))),
        Search::Pct { seed, schedules } => sample::pct(run, *seed, *schedules),
        Search::Random { seed, schedules } => sample::random(run, *seed, *schedules),
        Search::Replay(replay) => sample::replay(run, replay),
    };
    let Execution { setting, mut state } = execution;
    let (replay, record) = (mem::take(&mut state.replay), mem::take(&mut state.record));
    let reached = state.reached.drain(..).collect();
    if failure.is_some() {
        // What a failed execution leaves has destructors that would synchronise.
        mem::forget((state, Arc::clone(&run.workload)));
    }
    let outcome = match failure {
        None => Outcome::Holds,
        Some(Failure::Needs(needs)) => return Err(needs),
        Some(Failure::Panic(message)) => Outcome::Violated { message, replay },
        Some(Failure::Limit(reason)) => Outcome::Incomplete(reason),
        Some(Failure::Checker(message)) if is_deadlock(&message) => {
            Outcome::Deadlock(Box::new(Deadlock::new(message, &record, reached, replay)))
        }
        Some(Failure::Checker(message)) => {
            Outcome::Incomplete(format!("{} failed: {message}", search.checker()))
        }
    };
    Ok((outcome, setting.seen))
}

fn is_deadlock(message: &str) -> bool {
    message.starts_with("deadlock; threads =") || message.starts_with("deadlock! ")
}
