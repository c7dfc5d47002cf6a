//! What can be done to the code of a task or request.

use std::collections::BTreeSet;

use super::cost::usable_workers;
use super::holding::{self, Hazard};
use super::remedy::add_pool;
use super::{inline, steps};
use crate::scenario::{
    Blocking, KindId, Limits, PermitId, Policy, Pool, PoolId, Role, Runtime, Scenario, Step, Wait,
};
use poolproof_trace::prose;

/// A change to the code of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idea {
    /// Wait in this way wherever a wait holds the thread.
    WaitBy(Wait),
    /// Run on a new pool.
    OwnPool,
    /// Call directly what it submits to this pool.
    Inline(PoolId),
    /// Go on in a new pool after a callback.
    ContinueElsewhere,
    /// Give the thread back while it waits for a permit or a signal.
    Suspend,
    /// Take at once all that it will hold of a permit.
    AllAtOnce,
    /// Take this permit before any other that it holds along with it.
    TakeFirst(PermitId),
    /// Give permits back before a step that may block.
    ReleaseBefore(Hazard),
    /// Give permits back on failure too.
    Finally,
    /// Let queued tasks run at a shutdown.
    Drain,
}

impl Idea {
    /// Whether it would change this kind, and its runtime allows that.
    pub(super) fn fits(self, scenario: &Scenario, id: KindId) -> bool {
        use Runtime::{Fixed, Python, Scheduled, Single, Spring, SpringBoot, Tomcat};
        let pool = scenario.pool_of(id).map(|pool| &scenario.pools[pool]);
        let is_allowed = match (self, pool) {
            (Self::OwnPool, pool) => return pool.is_some_and(|it| it.limits.max < Pool::UNLIMITED),
            // Helping needs a way to take a task back out of the queue.
            (Self::WaitBy(Wait::Help), Some(pool)) => pool.runtime.is_none_or(|it| {
                matches!(it, Fixed | Single | Scheduled | Spring | SpringBoot | Tomcat | Python)
            }),
            (Self::Suspend, Some(pool)) => pool.limits.queue == Limits::UNBOUNDED,
            (Self::WaitBy(_) | Self::Suspend | Self::ContinueElsewhere, None) => false,
            _ => true,
        };
        is_allowed && self.steps(scenario, id, 0) != scenario.kinds[id].steps
    }

    pub(super) fn title(self, scenario: &Scenario, kinds: &[KindId]) -> String {
        let names = |ids: &[KindId]| listed(ids.iter().map(|&id| &scenario.kinds[id].name));
        let permits =
            || listed(self.permits(scenario, kinds).iter().map(|&id| &scenario.permits[id].name));
        let who = names(kinds);
        match self {
            Self::WaitBy(Wait::Callback) => format!("Wait by callback in {who}"),
            Self::WaitBy(_) => format!("Wait by helping in {who}"),
            Self::OwnPool if kinds.len() == 1 => format!("Give {who} a pool of its own"),
            Self::OwnPool => format!("Give {who} a pool each"),
            Self::Inline(pool) => {
                let children = kinds.iter().flat_map(|&id| scenario.kinds[id].children());
                let children: Vec<_> = children.filter(|&id| scenario.home(id) == pool).collect();
                format!("Run {} inline in {who}", names(&children))
            }
            Self::ContinueElsewhere => format!("Continue {who} on another pool after the callback"),
            Self::Suspend => format!("Wait for permits and signals without a thread in {who}"),
            Self::AllAtOnce => format!("Take the permits of {} all at once in {who}", permits()),
            Self::TakeFirst(_) => format!("Take {} before any other permit in {who}", permits()),
            Self::ReleaseBefore(hazard) => {
                let when = match hazard {
                    Hazard::Wait => "waiting",
                    Hazard::SubmitOrWait => "submitting or waiting",
                    Hazard::Yield => "yielding",
                    Hazard::Acquire => "acquiring another",
                };
                format!("Release {} before {when} in {who}", permits())
            }
            Self::Finally => format!("Release {} in a finally block in {who}", permits()),
            Self::Drain => format!("Shut down without dropping the queue in {who}"),
        }
    }

    /// The permits that it is about in these kinds: for a change of thread, those held across it.
    pub fn permits(self, scenario: &Scenario, kinds: &[KindId]) -> BTreeSet<PermitId> {
        let of_kind = |&id: &KindId| {
            let kind = &scenario.kinds[id];
            match self {
                Self::ReleaseBefore(hazard) => holding::held_at(&kind.steps, hazard),
                Self::WaitBy(Wait::Callback) | Self::ContinueElsewhere => {
                    holding::held_at(&kind.steps, Hazard::Wait)
                }
                Self::TakeFirst(permit) => BTreeSet::from([permit]),
                Self::AllAtOnce => (kind.all_steps().filter_map(holding::acquired))
                    .filter(|&permit| holding::all_at_once(&kind.steps, permit) != kind.steps)
                    .collect(),
                Self::Finally => (kind.all_steps())
                    .filter(|step| matches!(step, Step::Acquire { finally: false, .. }))
                    .filter_map(holding::acquired)
                    .collect(),
                _ => BTreeSet::new(),
            }
        };
        kinds.iter().flat_map(of_kind).collect()
    }

    pub(super) fn apply(self, scenario: &mut Scenario, kinds: &[KindId]) {
        // Children first, so that what is inlined has its own children inlined already.
        for id in scenario.parents_first().into_iter().rev().filter(|id| kinds.contains(id)) {
            let mut new_pool = |suffix| {
                let name = format!("{}-{suffix}", scenario.kinds[id].name);
                add_pool(scenario, modelled_on(&scenario.pools[scenario.home(id)], name))
            };
            let pool = match self {
                Self::OwnPool => new_pool("pool"),
                Self::ContinueElsewhere => new_pool("continuation"),
                _ => 0,
            };
            if self == Self::OwnPool {
                scenario.kinds[id].role = Role::Task { pool };
            }
            scenario.kinds[id].steps = self.steps(scenario, id, pool);
        }
    }

    /// The kind's new steps. `new_pool` is the pool that was added for it, if the idea needs one.
    fn steps(self, scenario: &Scenario, id: KindId, new_pool: PoolId) -> Vec<Step> {
        let old = &scenario.kinds[id].steps;
        match self {
            Self::OwnPool => old.clone(),
            Self::Inline(pool) => {
                inline::inlined(scenario, id, pool).unwrap_or_else(|| old.clone())
            }
            Self::ContinueElsewhere => steps::continuing_on(old, new_pool),
            Self::ReleaseBefore(hazard) => holding::releasing_before(old, hazard),
            Self::TakeFirst(permit) => holding::taking_first(old, permit),
            Self::AllAtOnce => (self.permits(scenario, &[id]).into_iter())
                .fold(old.clone(), |steps, permit| holding::all_at_once(&steps, permit)),
            Self::WaitBy(_) | Self::Suspend | Self::Finally | Self::Drain => {
                steps::edited(old, &|step| match (self, step) {
                    (Self::WaitBy(way), Step::Wait { how, blocking, .. })
                        if *how != Wait::Callback =>
                    {
                        (*how, *blocking) = (way, Blocking::PLAIN);
                    }
                    (
                        Self::Suspend,
                        Step::Acquire { blocking, .. } | Step::Signal { blocking, .. },
                    ) => {
                        // Only the key is written, and reading it back finds the right pool.
                        blocking.suspends_to.get_or_insert(new_pool);
                    }
                    (Self::Finally, Step::Acquire { finally, .. }) => *finally = true,
                    (Self::Drain, Step::Shutdown { now, .. }) => *now = false,
                    _ => {}
                })
            }
        }
    }
}

/// A pool as large as `old`, which neither loses work nor has workers that come and go.
fn modelled_on(old: &Pool, name: String) -> Pool {
    if matches!(old.runtime, Some(Runtime::Python | Runtime::Rayon | Runtime::TokioBlocking)) {
        return Pool { name, ..old.clone() };
    }
    const MOST_WORKERS: usize = 1000;
    let (workers, queue) = (usable_workers(old).min(MOST_WORKERS), old.limits.queue);
    let policy = if queue == Limits::UNBOUNDED { Policy::Abort } else { Policy::CallerRuns };
    Pool::new(name, Limits { core: workers, max: workers, queue }, policy)
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    prose::all(names.cloned()).unwrap_or_default()
}
