//! Detects scenarios and traces that depend on behaviour which poolproof's executor does not have.

use std::collections::HashSet;

use poolproof_check::scenario::{Grow, Order, Policy, PoolId, Scenario, Step, Wait};
use poolproof_trace::{Cause, Event, Outcome, Trace};

/// A way in which this executor is safer than the JDK, and the pool that it affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    /// The executor resolves the handle of a dropped task with an error.
    ResolvesDropped(PoolId),
    /// The executor rejects a task that is submitted after shutdown, under every policy.
    RejectsAfterShutdown(PoolId),
    /// A worker finishes one task and takes the next in a single step.
    NoGap(PoolId),
    /// The executor admits tasks and retires workers under one lock, so these operations cannot
    /// race.
    NoRace(PoolId),
    /// Shutting a pool down does not interrupt its workers.
    NoInterrupt(PoolId),
    /// A callback waits for every subtask, even if one subtask has already failed.
    NoEarlyResume(PoolId),
}

/// Returns the first key or step of the scenario that the executor does not support, spelt as in
/// the file.
pub fn unsupported(scenario: &Scenario) -> Option<String> {
    let in_step = |step: &Step| match *step {
        _ if step.blocking().is_some_and(|it| it.suspends_to.is_some()) => Some("`suspend`"),
        _ if step.blocking().is_some_and(|it| it.interruptible) => Some("`interruptible`"),
        Step::Resubmit(_) => Some("`resubmit`"),
        Step::BlocksOn(_) => Some("`blocks_on`"),
        Step::Wait { how: Wait::Steal, .. } => Some("`wait = \"steal\"`"),
        Step::Wait { how: Wait::HelpAny, only: Some(_), .. } => Some("`help-any` with `for`"),
        Step::AwaitTermination { pool, .. } if runs_outside_workers(scenario, pool) => {
            Some("`await_termination` of a pool whose tasks can run in callers or suspend")
        }
        _ => None,
    };
    let steps = scenario.kinds.iter().map(|kind| (kind.all_steps().find_map(in_step), &kind.name));
    let pools = scenario.pools.iter().map(|pool| {
        let keys = [
            (pool.lanes, "`lanes`"),
            (pool.grow == Grow::BeforeQueue, "`grow = \"before-queue\"`"),
            (pool.order == Order::Any, "`order = \"any\"`"),
        ];
        (keys.into_iter().find_map(|(is_set, key)| is_set.then_some(key)), &pool.name)
    });
    steps.chain(pools).find_map(|(what, name)| Some(format!("{}, in {name}", what?)))
}

/// Returns whether some of the pool's work can run outside its workers, in a caller or in a
/// callback. The executor's `await_termination` waits for such work, but a scenario's does not.
fn runs_outside_workers(scenario: &Scenario, pool: PoolId) -> bool {
    let kinds = (0..scenario.kinds.len()).filter(|&kind| scenario.pool_of(kind) == Some(pool));
    let mut steps = kinds.flat_map(|kind| scenario.kinds[kind].all_steps());
    scenario.pools[pool].policy == Policy::CallerRuns
        || steps.any(|step| matches!(step, Step::Wait { how: Wait::Callback, .. }))
}

/// Returns the first behaviour in the trace that only the JDK has. [`Difference::NoGap`] is not
/// detected here, but later during planning.
pub fn needs_jdk(scenario: &Scenario, trace: &Trace) -> Option<Difference> {
    let (mut closed, mut suspended, mut interrupted) = (HashSet::new(), HashSet::new(), None);
    for step in &trace.steps {
        match step.event {
            Event::Shutdown(_, pool) => _ = closed.insert(pool),
            Event::ShutdownNow(_, pool) => (_, interrupted) = (closed.insert(pool), Some(pool)),
            Event::Submit { pool, outcome: Outcome::Dropped, .. } if closed.contains(&pool) => {
                return Some(Difference::RejectsAfterShutdown(pool));
            }
            Event::Race(pool, _) => return Some(Difference::NoRace(pool)),
            Event::GiveUp { cause: Cause::Interrupt, .. } => {
                return interrupted.map(Difference::NoInterrupt);
            }
            Event::GiveUp { actor, .. } if suspended.contains(&actor) => {
                return Some(Difference::NoEarlyResume(scenario.home(actor.kind)));
            }
            Event::Suspend(actor) => _ = suspended.insert(actor),
            Event::Waited(actor) | Event::Fail(actor) => _ = suspended.remove(&actor),
            _ => {}
        }
    }
    trace.stuck.dropped.first().map(|&(_, pool)| Difference::ResolvesDropped(pool))
}
