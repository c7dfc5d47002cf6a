//! What a scenario or a trace can hold that this executor does not do.

use std::collections::HashSet;

use poolproof_check::scenario::{Grow, Order, Policy, PoolId, Scenario, Step, Wait};
use poolproof_trace::{Cause, Event, Outcome, Trace};

/// Where this executor is safer than the JDK.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    /// It resolves the handle of a task that this pool drops.
    ResolvesDropped(PoolId),
    /// It tells a submitter that this pool is closed.
    RejectsAfterShutdown(PoolId),
    /// A worker of this pool ends its task and looks for the next in one step.
    NoGap(PoolId),
    /// This pool admits tasks and retires workers under one lock.
    NoRace(PoolId),
    /// Shutting this pool down interrupts nobody.
    NoInterrupt(PoolId),
    /// A callback of this pool's task waits for every child, even if one has failed.
    NoEarlyResume(PoolId),
}

/// The first key or step of the scenario that has no counterpart here, as the file spells it.
pub fn unsupported(scenario: &Scenario) -> Option<String> {
    let in_step = |step: &Step| match *step {
        _ if step.blocking().is_some_and(|it| it.suspends_to.is_some()) => Some("`suspend`"),
        _ if step.blocking().is_some_and(|it| it.interruptible) => Some("`interruptible`"),
        Step::Resubmit(_) => Some("`resubmit`"),
        Step::BlocksOn(_) => Some("`blocks_on`"),
        Step::Wait { how: Wait::Steal, .. } => Some("`wait = \"steal\"`"),
        Step::Wait { how: Wait::HelpAny, only: Some(_), .. } => Some("`help-any` with `for`"),
        Step::AwaitTermination { pool, .. } if works_elsewhere(scenario, pool) => {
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

/// Here termination also waits for such work, and in a scenario it does not.
fn works_elsewhere(scenario: &Scenario, pool: PoolId) -> bool {
    let kinds = (0..scenario.kinds.len()).filter(|&kind| scenario.pool_of(kind) == Some(pool));
    let mut steps = kinds.flat_map(|kind| scenario.kinds[kind].all_steps());
    scenario.pools[pool].policy == Policy::CallerRuns
        || steps.any(|step| matches!(step, Step::Wait { how: Wait::Callback, .. }))
}

/// What the trace takes from the JDK, other than a gap between a worker's tasks.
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
