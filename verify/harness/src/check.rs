//! A check's settings, and the thread that watches its search.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use crate::report::{Coverage, Outcome, Report};
use crate::run::{Needs, OUT_OF_TIME, Progress, Run};
use crate::search::Search;
use crate::{outside, verdict};

/// How often the caller looks whether the search still takes steps.
const WATCH_EVERY: Duration = Duration::from_secs(1);
/// A search that takes no step for this many looks is given up, with or without a time limit.
const MOST_STILL_LOOKS: u32 = 30;

/// A kind of event to inject into pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A wait returns for no reason; a wait that times out swallows a notification; or a
    /// notification goes to the newest waiter, not the oldest. This is for the waits of pools: those
    /// of a `Condvar` get all that in every check.
    WakeUp,
    /// The system refuses a pool a new thread.
    Spawn,
}

/// When a timed wait or a sleep can end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timeouts {
    /// At any moment, whatever its duration, since a real thread can be delayed for any time.
    #[default]
    Anytime,
    /// Only when no thread can move, and the earliest deadline first. Code takes no time.
    WhenIdle,
    /// A wait never times out, so a missing notification is a deadlock. Sleeps end at any moment.
    Never,
}

/// A way to check workloads. No `LOOM_*` variable changes what it covers.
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
    time_limit: Option<Duration>,
}

impl Check {
    /// Searches this way, with no faults and no time limit.
    pub fn new(search: Search) -> Self {
        Self {
            search,
            faults: Vec::new(),
            spurious_events: 1,
            timeouts: Timeouts::default(),
            allows_background_threads: false,
            reduces: true,
            audits: true,
            time_limit: None,
        }
    }

    /// Also injects this kind of fault. It counts among the [spurious
    /// events](Self::spurious_events).
    pub fn inject(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// How many spurious wake-ups, weak compare-exchange failures and injected faults one execution
    /// may have. The default is 1, tried at every place where it can happen. loom tries no more than
    /// 1. shuttle injects any number at random, unless this is 0.
    pub fn spurious_events(self, most: u32) -> Self {
        Self { spurious_events: most, ..self }
    }

    /// When timed waits and sleeps end.
    pub fn timeouts(self, timeouts: Timeouts) -> Self {
        Self { timeouts, ..self }
    }

    /// Lets an execution pass when the workload has returned and every other thread is blocked or
    /// waits in a loop, as the workers of a global pool do. Those threads are never unwound, so each
    /// execution leaks what they own. Without this, a thread that never ends fails the check.
    pub fn allow_background_threads(self) -> Self {
        Self { allows_background_threads: true, ..self }
    }

    /// Ends the check as incomplete after this much time, even if the workload is blocked.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Leaves out the harness's own reductions, for the test that they lose nothing.
    #[doc(hidden)]
    pub fn without_reduction(self) -> Self {
        Self { reduces: false, ..self }
    }

    /// Leaves out the random schedules during and after a proof, which could hide a gap from that test.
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
            needs: Needs::default(),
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

/// Waits for the search, unless it stops taking steps. Its thread is then left behind.
fn watch(result: &Receiver<Report>, run: &Run) -> Result<Report, String> {
    let (mut pulse, mut still_looks) = (0, 0);
    loop {
        match result.recv_timeout(WATCH_EVERY) {
            Ok(report) => return Ok(report),
            Err(RecvTimeoutError::Disconnected) => return Err("the search died".to_owned()),
            Err(RecvTimeoutError::Timeout) => {}
        }
        let before = mem::replace(&mut pulse, run.progress.pulse.load(Relaxed));
        still_looks = if pulse == before { still_looks + 1 } else { 0 };
        // A replay may well be standing in a debugger.
        let is_stalled =
            still_looks >= MOST_STILL_LOOKS && !matches!(run.check.search, Search::Replay(_));
        let why = match (still_looks, run.must_stop()) {
            (1.., true) => OUT_OF_TIME.to_owned(),
            _ if is_stalled => format!("no step in {:?}", WATCH_EVERY * MOST_STILL_LOOKS),
            _ => continue,
        };
        run.progress.is_abandoned.store(true, Relaxed);
        return Err(format!(
            "{why}: a thread is blocked or busy outside the checker, as on a lock or channel of the \
             real std; run `poolproof test -p CRATE` for the crate that it is in"
        ));
    }
}
