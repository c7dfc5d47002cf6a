//! A check's settings, and the thread that watches its search.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use crate::report::{Coverage, Outcome, Report};
use crate::run::{OUT_OF_TIME, Progress, Refinements, Run};
use crate::search::Search;
use crate::{outside, verdict};

/// How often the caller of a check tests whether the search is still taking steps.
const WATCH_EVERY: Duration = Duration::from_secs(1);
/// A search that takes no step for this many intervals is abandoned, even if it has no time limit.
const MOST_STALLED_INTERVALS: u32 = 30;

/// A kind of event to inject into pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// One of three events in a pool's waits: a wait returns for no reason, a wait that times out
    /// consumes a notification, or a notification goes to the newest waiter instead of the oldest.
    /// A wait on a `Condvar` gets these events in every check, without this setting.
    WakeUp,
    /// The system refuses to start a new thread for a pool.
    Spawn,
}

/// When a timed wait or a sleep can end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timeouts {
    /// At any moment, whatever its duration, since a real thread can be delayed for any time.
    #[default]
    Anytime,
    /// Only when no thread can run, and in the order of their deadlines. Running code takes no time.
    WhenIdle,
    /// A wait never times out, so a missing notification is a deadlock. Sleeps end at any moment.
    Never,
}

/// The settings with which to check workloads. No `LOOM_*` variable changes what a check covers.
#[derive(Clone, Debug)]
#[must_use]
pub struct Check {
    pub(crate) search: Search,
    pub(crate) faults: Vec<Fault>,
    pub(crate) spurious_events: u32,
    pub(crate) timeouts: Timeouts,
    pub(crate) allows_background_threads: bool,
    pub(crate) reduces: bool,
    pub(crate) audits: bool,
    pub(crate) execution_limit: u64,
    time_limit: Option<Duration>,
}

impl Check {
    /// Makes a check that uses this search, with no injected faults and no time limit.
    pub fn new(search: Search) -> Self {
        Self {
            search,
            faults: Vec::new(),
            spurious_events: 1,
            timeouts: Timeouts::default(),
            allows_background_threads: false,
            reduces: true,
            audits: true,
            execution_limit: u64::MAX,
            time_limit: None,
        }
    }

    /// Also injects this kind of fault. Each fault counts as one of the [spurious
    /// events](Self::spurious_events).
    pub fn inject(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Sets how many spurious wake-ups, weak compare-exchange failures and injected faults one
    /// execution may have.
    ///
    /// The default is one event, which the search tries at every place where it can happen. loom
    /// never tries more than one. shuttle injects any number at random, unless `most` is 0.
    pub fn spurious_events(self, most: u32) -> Self {
        Self { spurious_events: most, ..self }
    }

    /// Sets when timed waits and sleeps can end.
    pub fn timeouts(self, timeouts: Timeouts) -> Self {
        Self { timeouts, ..self }
    }

    /// Lets an execution pass when the workload has returned and every other thread is blocked or
    /// waits in a loop, as the workers of a global pool do. Those threads are never unwound, so each
    /// execution leaks what they own. By default, a thread that never ends fails the check.
    pub fn allow_background_threads(self) -> Self {
        Self { allows_background_threads: true, ..self }
    }

    /// Ends the check as incomplete after this much time, even if the workload is blocked.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Ends the check as incomplete after this many executions. Unlike a time limit, this gives the
    /// same result on every machine.
    #[doc(hidden)]
    pub fn execution_limit(self, limit: u64) -> Self {
        Self { execution_limit: limit, ..self }
    }

    /// Turns off the harness's own reductions, so that a test can show that they lose no behaviour.
    #[doc(hidden)]
    pub fn without_reduction(self) -> Self {
        Self { reduces: false, ..self }
    }

    /// Turns off the random schedules that run during and after a proof. They could find a behaviour
    /// that a reduction has lost, and so hide the loss from a test.
    #[doc(hidden)]
    pub fn without_audit(self) -> Self {
        Self { audits: false, ..self }
    }

    /// Runs `workload` once for each schedule, until one fails.
    pub fn run(&self, workload: impl Fn() + Send + Sync + 'static) -> Report {
        let mut check = self.clone();
        // shuttle prefers this variable to the seed that it is given, so the report has to as well.
        if let Search::Pct { seed, .. } | Search::Random { seed, .. } = &mut check.search
            && let Ok(Ok(preferred)) = env::var("SHUTTLE_RANDOM_SEED").map(|text| text.parse())
        {
            *seed = preferred;
        }
        let run = Run {
            check,
            workload: Arc::new(workload),
            refinements: Refinements::default(),
            deadline: self.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
            progress: Progress::register(),
        };
        let (sender, result) = mpsc::channel();
        let its_run = run.clone();
        thread::spawn(move || {
            outside::mark_descendants(its_run.progress.id);
            drop(sender.send(verdict::decide(its_run)));
        });
        let mut report = watch(&result, &run).unwrap_or_else(|reason| {
            Report::incomplete(Coverage::none(run.check.search.clone()), reason)
        });
        report.coverage.executions = run.progress.executions.load(Relaxed);
        match (run.progress.unseen_use.get(), &report.outcome) {
            (Some(reason), _) => Report::incomplete(report.coverage, reason.clone()),
            (None, Outcome::Holds) if report.coverage.executions == 0 => {
                Report::incomplete(report.coverage, "no schedule was tried".to_owned())
            }
            (None, _) => report,
        }
    }
}

/// Waits for the search's report. If the search stops taking steps, its thread is left running.
fn watch(result: &Receiver<Report>, run: &Run) -> Result<Report, String> {
    let (mut steps_taken, mut stalled_intervals) = (0, 0);
    loop {
        match result.recv_timeout(WATCH_EVERY) {
            Ok(report) => return Ok(report),
            Err(RecvTimeoutError::Disconnected) => {
                return Err("the search ended without a result".to_owned());
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        let before = mem::replace(&mut steps_taken, run.progress.steps_taken.load(Relaxed));
        stalled_intervals = if steps_taken == before { stalled_intervals + 1 } else { 0 };
        // A replay may be stopped at a breakpoint in a debugger.
        let is_stalled = stalled_intervals >= MOST_STALLED_INTERVALS
            && !matches!(run.check.search, Search::Replay(_));
        let why = match (stalled_intervals, run.must_stop()) {
            (1.., true) => OUT_OF_TIME.to_owned(),
            _ if is_stalled => format!("no step in {:?}", WATCH_EVERY * MOST_STALLED_INTERVALS),
            _ => continue,
        };
        run.progress.is_abandoned.store(true, Relaxed);
        return Err(format!(
            "{why}: a thread is blocked or busy outside the checker, for example on one of std's own \
             locks or channels; use `poolproof test`, and do not skip the crate in which that thread waits"
        ));
    }
}
