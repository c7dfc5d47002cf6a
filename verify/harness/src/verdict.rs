//! Runs a search, and tests its result before reporting it.
//!
//! A search is fast because its threads share one real thread, and because it trusts the checked
//! types to be the only way in which threads interact. A workload can break either assumption, so:
//!
//! - A failure is replayed on real threads. If it does not happen there, it was caused by threads
//!   sharing std's own thread-locals, and the search starts again on real threads.
//! - A proof is audited. A few of its executions are replayed on real threads and must do the same
//!   there. Then some random schedules run with no reduction, which can reveal an interaction that the
//!   search did not see.

use std::mem::discriminant;
use std::sync::atomic::Ordering::Relaxed;

use poolproof_std::hook::CHECKS_ARC;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::engine::dpor::Dpor;
use crate::engine::own::{self, NOT_DETERMINISTIC, Strategy};
use crate::engine::{loom, shuttle};
use crate::execution::{self, Execution, Failure, Observations, Sample};
use crate::quiet::quietly;
use crate::replay::Replay;
use crate::report::{Coverage, Outcome, Report};
use crate::run::{Refinements, Run};
use crate::search::Search;

/// How many random schedules audit a proof.
const AUDIT_SCHEDULES: usize = 50;
/// A longer schedule is replayed on coroutines, since a switch of real threads is slow.
const MOST_STEPS_ON_REAL_THREADS: usize = 10_000;

const NEEDS_REAL_THREADS: &str = "the result depends on std's own `thread_local!`, which this \
    search shares between all threads; use `Search::Exhaustive`, or replace std with `poolproof test`";

/// What a search or a replay ended with.
struct SearchResult {
    failure: Option<Failure>,
    seen: Observations,
    /// The last execution.
    last: Sample,
    outcome: Outcome,
    timeline: String,
}

/// Runs the search, and starts it again whenever the workload turns out to need other settings.
pub fn decide(mut run: Run) -> Report {
    loop {
        match search(&run).and_then(|found| test_result(&run, found)) {
            Ok(SearchResult { seen, outcome, timeline, .. }) => {
                return Report { outcome, timeline, coverage: Coverage::of(&run, seen) };
            }
            Err(refinements) => run.refinements = refinements,
        }
        run.progress.executions.store(0, Relaxed);
    }
}

fn search(run: &Run) -> Result<SearchResult, Refinements> {
    match &run.check.search {
        Search::Exhaustive => {
            let strategy = || Strategy::Exhaustive(Dpor::new(run.check.reduces));
            find(|| own::search(run, strategy(), usize::MAX))
        }
        Search::Loom => find(|| loom::search(run, None)),
        Search::Bounded { preemptions } => find(|| loom::search(run, Some((*preemptions).into()))),
        Search::Pct { seed, schedules } => find(|| shuttle::pct(run, *seed, *schedules)),
        Search::Random { seed, schedules } => find(|| shuttle::random(run, *seed, *schedules)),
        Search::Replay(schedule) => {
            run.progress.executions.store(1, Relaxed);
            replay(run, schedule, true)
        }
    }
}

/// Runs a search on a real thread of its own, which starts with fresh thread-locals.
fn find(search: impl FnOnce() -> Execution + Send) -> Result<SearchResult, Refinements> {
    let found = quietly(|| {
        let mut execution = search();
        let (outcome, timeline) = crate::report::describe(&execution);
        let (failure, last) = (execution.failure.clone(), execution.state.sample());
        let seen = std::mem::take(&mut execution.seen);
        execution::leak(execution);
        SearchResult { failure, seen, last, outcome, timeline }
    });
    match found.expect("a search catches its own panics") {
        SearchResult { failure: Some(Failure::Restart(refinements)), .. } => Err(refinements),
        found => Ok(found),
    }
}

fn replay(
    run: &Run,
    schedule: &Replay,
    on_real_threads: bool,
) -> Result<SearchResult, Refinements> {
    let mut run = run.clone();
    run.refinements.fine_steps |= schedule.fine_steps;
    run.refinements.real_threads =
        on_real_threads && schedule.steps.len() <= MOST_STEPS_ON_REAL_THREADS;
    find(|| own::search(&run, Strategy::Replay(schedule.clone()), 1))
}

fn test_result(run: &Run, found: SearchResult) -> Result<SearchResult, Refinements> {
    match (&found.failure, &run.check.search) {
        (Some(Failure::CutShort(_)), _) | (_, Search::Replay(_)) => Ok(found),
        (Some(_), _) => confirm(run, found),
        (None, Search::Exhaustive | Search::Loom) if run.check.audits => audit(run, found),
        (None, _) => Ok(found),
    }
}

impl SearchResult {
    fn incomplete(self, reason: &str) -> Self {
        Self { outcome: Outcome::Incomplete(reason.to_owned()), timeline: String::new(), ..self }
    }

    /// Runs the last execution again, and returns the replay if it fails in the same way.
    fn again(&self, run: &Run, on_real_threads: bool) -> Option<Self> {
        let kind = |found: &Self| found.failure.as_ref().map(discriminant);
        let again = replay(run, &self.last.replay, on_real_threads).ok()?;
        (kind(&again) == kind(self) && again.last.replay == self.last.replay).then_some(again)
    }
}

/// The search has to start again on real threads, if its engine can.
fn on_real_threads(run: &Run, found: SearchResult) -> Result<SearchResult, Refinements> {
    match run.check.search {
        _ if run.refinements.real_threads => Ok(found.incomplete(NOT_DETERMINISTIC)),
        Search::Exhaustive => Err(Refinements { real_threads: true, ..run.refinements.clone() }),
        _ => Ok(found.incomplete(NEEDS_REAL_THREADS)),
    }
}

fn confirm(run: &Run, mut found: SearchResult) -> Result<SearchResult, Refinements> {
    match (found.again(run, true), &found.failure) {
        (Some(_), Some(Failure::Refusal(_))) => Ok(found),
        // The last drop of std's own `Arc` orders memory, and the checker cannot see that drop.
        (Some(_), Some(Failure::CellRace(race, _))) if !CHECKS_ARC => {
            let reason = format!(
                "possible {race}, unless an `Arc` does; `poolproof test` can see `Arc`, and so decide"
            );
            Ok(found.incomplete(&reason))
        }
        // Only a replay records the names of tasks.
        (Some(mut again), _) => {
            if let (Outcome::Deadlock(new), Outcome::Deadlock(old)) =
                (&mut again.outcome, &found.outcome)
            {
                new.message.clone_from(&old.message);
            }
            (found.outcome, found.timeline) = (again.outcome, again.timeline);
            Ok(found)
        }
        // Real threads allocate from separate caches, so they seldom reuse each other's memory.
        (None, Some(Failure::CellRace(_, at))) => {
            let mut refinements = run.refinements.clone();
            refinements.reused_cells.push(at);
            Err(refinements)
        }
        _ if run.refinements.real_threads || run.must_stop() => Ok(found),
        _ if run.check.search == Search::Exhaustive => on_real_threads(run, found),
        // A sampled workload may differ from one execution to the next, and then cannot be replayed.
        _ if found.again(run, false).is_none() => Ok(found),
        _ => on_real_threads(run, found),
    }
}

fn audit(run: &Run, found: SearchResult) -> Result<SearchResult, Refinements> {
    // The search itself is complete, so the time limit no longer applies.
    let mut run = Run { deadline: None, ..run.clone() };
    if !run.refinements.real_threads {
        let is_repeated = |sample: &Sample| {
            let again = replay(&run, &sample.replay, true);
            again.is_ok_and(|again| again.failure.is_none() && again.last == *sample)
        };
        if !found.seen.samples.iter().chain([&found.last]).all(is_repeated) {
            return on_real_threads(&run, found);
        }
    }
    run.refinements.fine_steps = true;
    let strategy = || Strategy::Random(StdRng::seed_from_u64(0));
    let sampled = find(|| own::search(&run, strategy(), AUDIT_SCHEDULES))?;
    match sampled.failure {
        None => Ok(found),
        Some(_) => confirm(&run, SearchResult { seen: found.seen, ..sampled }),
    }
}
