//! The changes that can be made to the code of a task or request.

use std::collections::BTreeSet;

use super::additions::{add_permit, add_pool};
use super::permits::{self, ReleasePoint};
use super::{inline, platform, steps};
use crate::scenario::{
    Blocking, KindId, Limits, PermitId, Pool, PoolId, Role, Runtime, Scenario, Step, Wait,
};
use poolproof_trace::prose;

/// A change to the code of one kind of task or request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeChange {
    /// Wait for children in this way, wherever a wait holds the thread.
    WaitBy(Wait),
    /// Wait for children as a coroutine does: give the thread back, and be queued again afterwards.
    Await,
    /// Run this task, which is stuck in a queue, on a new pool.
    OwnPool,
    /// Run this task, which waits and so fills its pool, on a new pool.
    MoveWaiter,
    /// Call directly the tasks that are submitted to this pool.
    Inline(PoolId),
    /// Continue on a new pool after a callback.
    ContinueElsewhere,
    /// Give the thread back while waiting for a permit or a signal.
    Suspend,
    /// Use the permit that is already held, instead of taking a second one.
    Reuse(PermitId),
    /// Take from a new pool of permits wherever this permit is already held, here or by an ancestor.
    OwnPermits(PermitId),
    /// Take, in one call, all the units of this permit that will be held together.
    AllAtOnce(PermitId),
    /// Take this permit before any other that is held along with it.
    TakeFirst(PermitId),
    /// Release permits before a step that may block.
    ReleaseBefore(ReleasePoint),
    /// Release permits on failure too.
    Finally,
    /// Let queued tasks run at a shutdown.
    Drain,
}

impl CodeChange {
    /// Whether the change alters this kind, and the kind's runtime allows it.
    pub(super) fn fits(self, scenario: &Scenario, id: KindId) -> bool {
        let moves = matches!(self, Self::OwnPool | Self::MoveWaiter);
        self.is_allowed(scenario, id)
            && (moves || self.steps(scenario, id, usize::MAX) != scenario.kinds[id].steps)
    }

    fn is_allowed(self, scenario: &Scenario, id: KindId) -> bool {
        use Runtime::{Asyncio, ForkJoin, Go, Jetty, Python, Rayon, TokioBlocking, Tomcat};
        let pool = scenario.pool_of(id);
        let runtime = pool.and_then(|pool| platform::runtime(scenario, pool));
        let (is_async, kind) = (platform::is_async(runtime), &scenario.kinds[id]);
        let limits = pool.map(|pool| scenario.pools[pool].limits);
        // An asyncio task can move only to a thread, where it cannot await.
        let can_move = limits.is_some_and(|it| it.max < Pool::UNLIMITED)
            && !(runtime == Some(Asyncio) && kind.all_steps().any(steps::leaves_its_thread));
        match self {
            Self::OwnPool => can_move,
            Self::MoveWaiter => can_move && !matches!(runtime, Some(Tomcat | Jetty)),
            Self::WaitBy(Wait::Callback) | Self::ContinueElsewhere => {
                pool.is_some() && !is_async && runtime != Some(Go)
            }
            Self::WaitBy(Wait::Steal) => {
                let stays_home = kind.children().all(|child| scenario.pool_of(child) == pool);
                matches!(runtime, Some(Rayon | ForkJoin)) && stays_home
            }
            Self::WaitBy(_) => pool.is_some_and(|pool| platform::can_help(scenario, pool)),
            // A blocking task can become an async one if it blocks on nothing but its children.
            Self::Await => {
                let blocks = |step: &Step| step.blocking().is_some() && !steps::is_wait(step);
                is_async || (runtime == Some(TokioBlocking) && !kind.all_steps().any(blocks))
            }
            Self::Inline(_) => !is_async,
            Self::Suspend => {
                limits.is_some_and(|it| it.queue == Limits::UNBOUNDED)
                    && !matches!(runtime, Some(Python | Rayon | TokioBlocking))
            }
            Self::OwnPermits(permit) => !platform::is_lock(scenario, permit),
            Self::AllAtOnce(permit) => platform::takes_several_at_once(scenario, permit),
            Self::Reuse(_)
            | Self::TakeFirst(_)
            | Self::ReleaseBefore(_)
            | Self::Finally
            | Self::Drain => true,
        }
    }

    /// Describes the change as an instruction, using the scenario's names.
    pub(super) fn title(self, scenario: &Scenario, kinds: &[KindId]) -> String {
        let names = |ids: &[KindId]| listed(ids.iter().map(|&id| &scenario.kinds[id].name));
        let permits = self.permits(scenario, kinds);
        let (who, permits) =
            (names(kinds), listed(permits.iter().map(|&id| &scenario.permits[id].name)));
        let own_pools = if kinds.len() == 1 { "a pool of its own" } else { "a pool each" };
        match self {
            Self::WaitBy(Wait::Callback) => format!("Wait by callback in {who}"),
            Self::WaitBy(_) => format!("Wait by helping in {who}"),
            Self::Await => format!("Await in {who}, instead of blocking"),
            Self::OwnPool => format!("Give {who} {own_pools}"),
            Self::MoveWaiter => format!("Move the waiting {who} to {own_pools}"),
            Self::Inline(pool) => {
                let children = kinds.iter().flat_map(|&id| scenario.kinds[id].children());
                let children: Vec<_> = children.filter(|&id| scenario.home(id) == pool).collect();
                format!("Run {} inline in {who}", names(&children))
            }
            Self::ContinueElsewhere => format!("Continue {who} on another pool after the callback"),
            Self::Suspend => format!("Wait for permits and signals without a thread in {who}"),
            Self::Reuse(_) => format!("Use the {permits} that is already held in {who}"),
            Self::OwnPermits(_) => {
                format!("Give the inner use of {permits} in {who} a pool of its own")
            }
            Self::AllAtOnce(_) => format!("Take the permits of {permits} all at once in {who}"),
            Self::TakeFirst(_) => format!("Take {permits} before any other permit in {who}"),
            Self::ReleaseBefore(point) => {
                let when = match point {
                    ReleasePoint::Wait => "waiting",
                    ReleasePoint::SubmitOrWait => "submitting or waiting",
                    ReleasePoint::Yield => "yielding",
                    ReleasePoint::Acquire => "acquiring another",
                };
                format!("Release {permits} before {when} in {who}")
            }
            Self::Finally => format!("Release {permits} in a finally block in {who}"),
            Self::Drain => format!("Shut down without dropping the queue in {who}"),
        }
    }

    /// The permits that the change is about in these kinds. For a change of thread, they are the
    /// permits that are held across it.
    pub fn permits(self, scenario: &Scenario, kinds: &[KindId]) -> BTreeSet<PermitId> {
        let of_kind = |&id: &KindId| {
            let kind = &scenario.kinds[id];
            match self {
                Self::ReleaseBefore(point) => permits::held_at(&kind.steps, point),
                Self::WaitBy(Wait::Callback) | Self::Await | Self::ContinueElsewhere => {
                    permits::held_at(&kind.steps, ReleasePoint::Wait)
                }
                Self::Reuse(permit)
                | Self::OwnPermits(permit)
                | Self::AllAtOnce(permit)
                | Self::TakeFirst(permit) => BTreeSet::from([permit]),
                Self::Finally => (kind.all_steps())
                    .filter(|step| matches!(step, Step::Acquire { finally: false, .. }))
                    .filter_map(permits::acquired)
                    .collect(),
                Self::Suspend => kind.all_steps().filter_map(permits::acquired).collect(),
                Self::WaitBy(_)
                | Self::OwnPool
                | Self::MoveWaiter
                | Self::Inline(_)
                | Self::Drain => BTreeSet::new(),
            }
        };
        kinds.iter().flat_map(of_kind).collect()
    }

    /// Makes the change in each of these kinds.
    pub(super) fn apply(self, scenario: &mut Scenario, kinds: &[KindId]) {
        let new_permit = if let Self::OwnPermits(permit) = self {
            let old = scenario.permits[permit].clone();
            Some(add_permit(scenario, &format!("inner-{}", old.name), old.count))
        } else {
            None
        };
        // Children go first, so that an inlined task has its own children inlined already.
        for id in scenario.parents_first().into_iter().rev().filter(|id| kinds.contains(id)) {
            let new_pool = self.new_pool(scenario, id).map(|pool| add_pool(scenario, pool));
            let target = new_permit.or(new_pool).or(scenario.pool_of(id));
            scenario.kinds[id].steps = self.steps(scenario, id, target.unwrap_or(0));
            if let Some(pool) = new_pool.filter(|_| self != Self::ContinueElsewhere) {
                let home = Step::Resubmit(scenario.home(id));
                let is_async = platform::is_async(platform::runtime(scenario, scenario.home(id)));
                let kind = &mut scenario.kinds[id];
                kind.role = Role::Task { pool };
                // A coroutine that resumed on its old pool now resumes on the new one.
                kind.steps = steps::edited(&kind.steps, &|step| {
                    if is_async && *step == home {
                        *step = Step::Resubmit(pool);
                    }
                });
            }
        }
    }

    /// The pool that the change adds for a kind, if it needs one.
    fn new_pool(self, scenario: &Scenario, id: KindId) -> Option<Pool> {
        let (home, name) = (scenario.pool_of(id)?, &scenario.kinds[id].name);
        let runtime = platform::runtime(scenario, home);
        // tokio has one blocking pool, so a task can have that pool to itself only if no other does.
        let is_blocking_pool_free = || {
            scenario.pools.iter().all(|pool| pool.runtime != Some(Runtime::TokioBlocking))
                && !scenario.kinds[id].all_steps().any(steps::leaves_its_thread)
        };
        Some(match self {
            Self::Await if runtime == Some(Runtime::TokioBlocking) => {
                Runtime::Unlimited.pool(format!("{name}-async"), 0)
            }
            Self::MoveWaiter if runtime == Some(Runtime::Tokio) && is_blocking_pool_free() => {
                Runtime::TokioBlocking.pool("blocking", 0)
            }
            Self::OwnPool | Self::MoveWaiter => {
                platform::pool_like(scenario, home, format!("{name}-pool"))
            }
            Self::ContinueElsewhere => {
                platform::pool_like(scenario, home, format!("{name}-continuation"))
            }
            _ => return None,
        })
    }

    /// The kind's new steps. `target` is the permit or pool that was added for the change, or else
    /// the kind's own pool.
    fn steps(self, scenario: &Scenario, id: KindId, target: usize) -> Vec<Step> {
        let old = &scenario.kinds[id].steps;
        match self {
            Self::OwnPool | Self::MoveWaiter => old.clone(),
            Self::Inline(pool) => {
                inline::inlined(scenario, id, pool).unwrap_or_else(|| old.clone())
            }
            Self::WaitBy(way) => steps::waiting_by(old, way, None),
            Self::Await => steps::waiting_by(old, Wait::Callback, Some(target)),
            Self::ContinueElsewhere => steps::continuing_on(old, target),
            Self::ReleaseBefore(point) => permits::releasing_before(old, point),
            Self::TakeFirst(permit) => permits::taking_first(old, permit),
            Self::AllAtOnce(permit) => permits::all_at_once(old, permit),
            Self::Reuse(permit) => permits::reusing(old, permit),
            Self::OwnPermits(permit) => permits::with_inner_permit(scenario, id, permit, target),
            Self::Suspend | Self::Finally | Self::Drain => {
                steps::edited(old, &|step| match (self, step) {
                    (
                        Self::Suspend,
                        Step::Acquire { blocking, .. } | Step::Signal { blocking, .. },
                    ) if blocking.suspends_to.is_none() => {
                        // Only `suspend = true` is written to the file, so this pool is a
                        // placeholder. Parsing the file finds the right pool.
                        let (suspends_to, timeout) = (Some(target), blocking.timeout);
                        *blocking = Blocking { suspends_to, timeout, ..Blocking::PLAIN };
                    }
                    (Self::Finally, Step::Acquire { finally, .. }) => *finally = true,
                    (Self::Drain, Step::Shutdown { now, .. }) => *now = false,
                    _ => {}
                })
            }
        }
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    prose::all(names.cloned()).unwrap_or_default()
}
