//! What may have happened so far in a run: the assumptions under which states are counted.

use std::collections::BTreeSet;

use super::shape::{Shape, SiteId};
use crate::plain::{Kind, KindId, Policy, PoolId, Role, Scenario, Step, Wait};

/// A bound on requests or tasks; `None` is no bound.
pub type AtMost = Option<u64>;

/// How many requests one client table makes.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub at_once: AtMost,
    pub in_all: AtMost,
}

impl Traffic {
    /// A running service.
    pub fn service(at_once: AtMost) -> Self {
        Self { at_once, in_all: at_once.filter(|&count| count == 0) }
    }

    /// Whether it has rounds to make; a service may stop at any time.
    pub fn must_run(self) -> bool {
        self.in_all.is_some_and(|requests| requests > 0)
    }

    /// By kind. A task makes no requests.
    pub fn as_written(scenario: &Scenario) -> Vec<Self> {
        let of = |kind: &Kind| match kind.role {
            Role::Client { count, rounds: Some(rounds) } => {
                Self { at_once: Some(count), in_all: count.checked_mul(rounds) }
            }
            Role::Client { count, rounds: None } => Self::service(Some(count)),
            Role::Task { .. } => Self::service(Some(0)),
        };
        scenario.kinds.iter().map(of).collect()
    }
}

/// Where a task or request that has started is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// At the bottom of a client thread's stack.
    Client,
    /// At the bottom of a worker's stack.
    Worker(PoolId),
    /// On top of its parent, through caller-runs or help.
    Inline,
    /// On no thread, waiting for a callback.
    Suspended,
}

/// What submissions to a full queue may have led to.
#[derive(Clone, PartialEq, Eq)]
pub struct Overflows {
    /// By pool: a worker started beyond the base ones.
    pub grows: Vec<bool>,
    /// By site: the policy rejected, dropped or ran one of its children.
    pub saturates: Vec<bool>,
}

impl Overflows {
    pub fn none(shape: &Shape) -> Self {
        let (pools, sites) = (shape.scenario.pools.len(), shape.sites.len());
        Self { grows: vec![false; pools], saturates: vec![false; sites] }
    }
}

#[derive(Clone)]
pub struct World<'a> {
    pub shape: &'a Shape<'a>,
    /// By kind.
    pub traffic: Vec<Traffic>,
    /// By kind: how many ever exist.
    pub in_all: Vec<AtMost>,
    /// By pool: whether it may have been shut down.
    pub closes: Vec<bool>,
    pub overflows: Overflows,
}

impl<'a> World<'a> {
    /// A world in which nothing has overflowed. `traffic` is by kind.
    pub fn new(shape: &'a Shape<'a>, traffic: Vec<Traffic>) -> Self {
        let mut world = Self {
            shape,
            in_all: traffic.iter().map(|traffic| traffic.in_all).collect(),
            traffic,
            closes: vec![false; shape.scenario.pools.len()],
            overflows: Overflows::none(shape),
        };
        for &kind in &shape.parents_first {
            if shape.scenario.pool_of(kind).is_some() {
                world.in_all[kind] = world.submissions(&shape.sites_of[kind]);
            }
            for step in shape.steps(kind) {
                if let Step::Shutdown(pool) = *step {
                    world.closes[pool] |= world.exists(kind);
                }
            }
        }
        world
    }

    /// The same world before a pool is shut down.
    pub fn while_open(&self, pool: PoolId) -> Self {
        let mut world = self.clone();
        world.closes[pool] = false;
        world
    }

    pub fn exists(&self, kind: KindId) -> bool {
        self.in_all[kind] != Some(0)
    }

    /// How many submissions these sites ever make.
    pub fn submissions(&self, sites: &[SiteId]) -> AtMost {
        sites.iter().map(|&site| &self.shape.sites[site]).try_fold(0, |total: u64, site| {
            total.checked_add(self.in_all[site.parent]?.checked_mul(site.count)?)
        })
    }

    pub fn policy(&self, pool: PoolId) -> Policy {
        self.shape.scenario.pools[pool].policy
    }

    /// The most workers that a pool may have had.
    pub fn workers(&self, pool: PoolId) -> u64 {
        match self.overflows.grows[pool] {
            true => self.shape.max_workers(pool),
            false => self.shape.base_workers(pool),
        }
    }

    fn meets_policy(&self, site: SiteId, policy: Policy) -> bool {
        self.overflows.saturates[site] && self.policy(self.shape.sites[site].pool) == policy
    }

    /// Whether a shutdown of this pool may fail those who submit to it.
    pub fn closing_fails(&self, pool: PoolId) -> bool {
        self.closes[pool] && matches!(self.policy(pool), Policy::Abort | Policy::Block)
    }

    /// Whether the parent may fail at this site.
    pub fn fails(&self, site: SiteId) -> bool {
        self.meets_policy(site, Policy::Abort) || self.closing_fails(self.shape.sites[site].pool)
    }

    pub fn runs_in_caller(&self, site: SiteId) -> bool {
        self.meets_policy(site, Policy::CallerRuns)
    }

    /// Whether this site's children may be dropped.
    pub fn drops(&self, site: SiteId) -> bool {
        let pool = self.shape.sites[site].pool;
        (self.closes[pool] && !self.closing_fails(pool))
            || self.meets_policy(site, Policy::Discard)
            || self.meets_policy(site, Policy::DiscardOldest)
    }

    /// Whether this site's children may run on their parent's thread.
    pub fn runs_inline(&self, site: SiteId) -> bool {
        self.runs_in_caller(site) || self.shape.sites[site].helped
    }

    /// Whether this site's children may outlive their parent: it never waits for them, or fails
    /// between submitting one and waiting.
    pub fn leaves_orphans(&self, id: SiteId) -> bool {
        let site = &self.shape.sites[id];
        let Some(wait) = site.wait else { return true };
        let first_with_a_child_out = if site.count > 1 { id } else { id + 1 };
        (first_with_a_child_out..self.shape.site_at(site.parent, wait)).any(|it| self.fails(it))
    }

    /// The pools that may reject or drop work.
    pub fn shedding_pools(&self) -> Vec<PoolId> {
        let sheds = |&site: &SiteId| {
            self.exists(self.shape.sites[site].parent) && (self.fails(site) || self.drops(site))
        };
        (0..self.closes.len()).filter(|&pool| self.shape.sites_to[pool].iter().any(sheds)).collect()
    }

    /// By kind: where it may be running as it comes to each step, and to its end.
    ///
    /// A task resumes where its last child ends. That child is not inline, or the task would be
    /// beneath it and not suspended; so the task takes its place at the bottom of a worker.
    pub fn places(&self) -> Vec<Vec<BTreeSet<Place>>> {
        let shape = self.shape;
        let mut places = vec![Vec::<BTreeSet<Place>>::new(); shape.sites_of.len()];
        for &kind in shape.parents_first.iter().rev() {
            let mut now = BTreeSet::new();
            if self.exists(kind) {
                now.insert(shape.scenario.pool_of(kind).map_or(Place::Client, Place::Worker));
                if shape.sites_of[kind].iter().any(|&site| self.runs_inline(site)) {
                    now.insert(Place::Inline);
                }
            }
            for (index, step) in shape.steps(kind).iter().enumerate() {
                places[kind].push(now.clone());
                if *step == Step::Wait(Wait::Callback) && self.exists(kind) {
                    let awaited = &shape.sites[shape.awaited_at(kind, index)];
                    let ends = awaited.iter().filter_map(|site| places[site.child].last());
                    now.extend(ends.flatten().filter(|place| matches!(place, Place::Worker(_))));
                }
            }
            places[kind].push(now);
        }
        places
    }
}
