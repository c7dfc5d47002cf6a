//! The counts that describe one state, and the rules that every reachable state obeys.

use super::Why;
use super::shape::SiteId;
use super::solver::{Sum, System};
use super::world::{Place, World};
use crate::plain::{KindId, PermitId, Policy, PoolId, Step, Wait};

/// Which states a census describes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// Any reachable state.
    Running,
    /// One in which every task and request that has started is at a step that can block.
    Stuck,
}

/// Some unfinished children of one site.
#[derive(Default)]
pub struct Children {
    pub queued: Sum,
    pub started: Sum,
    pub dropped: Sum,
}

impl Children {
    pub fn all(&self) -> Sum {
        self.queued.clone() + &self.started + &self.dropped
    }
}

/// The counts of one site.
#[derive(Default)]
pub struct Brood {
    /// Children whose parent is among [`Census::waiters`] at the site's wait.
    pub awaited: Children,
    /// Children whose parent has not got that far, or is gone. The dropped ones are left out.
    pub others: Children,
    /// Parents at the site that have a child running on top of them, through caller-runs.
    pub running_it: Sum,
    /// Waiters that have a child of the site running on top of them, through help.
    pub helping: Sum,
    /// The submissions that parents at the site have yet to make.
    pub unsent: Sum,
}

impl Brood {
    pub fn queued(&self) -> Sum {
        self.awaited.queued.clone() + &self.others.queued
    }

    pub fn started(&self) -> Sum {
        self.awaited.started.clone() + &self.others.started
    }
}

/// How many tasks and requests are where.
///
/// One is *at* a step when it has done those before it. One that has done them all, or failed, is
/// at the step past its last. A parent stays at its submit or its wait while a child runs inline.
pub struct Census<'a> {
    pub world: World<'a>,
    moment: Moment,
    /// By kind and step.
    pub placed: Vec<Vec<Vec<(Place, Sum)>>>,
    /// By site.
    pub broods: Vec<Brood>,
    /// By pool: the workers that are inside a task.
    pub busy: Vec<Sum>,
    /// By permit: how many are held. What is held past the last step is left out.
    pub held: Vec<Sum>,
}

impl<'a> Census<'a> {
    /// Adds a census's unknowns and rules to `system`.
    pub fn new(system: &mut System<Why>, world: World<'a>, moment: Moment) -> Self {
        let shape = world.shape;
        let mut census = Self {
            world,
            moment,
            placed: Vec::new(),
            broods: Vec::new(),
            busy: vec![Sum::default(); shape.scenario.pools.len()],
            held: vec![Sum::default(); shape.scenario.permits.len()],
        };
        census.count_places(system);
        census.broods = (0..shape.sites.len()).map(|site| census.brood(system, site)).collect();
        for kind in 0..shape.scenario.kinds.len() {
            census.account_for(system, kind);
            census.give_waiters_children(system, kind);
        }
        census.limit_resources(system);
        census
    }

    fn count_places(&mut self, system: &mut System<Why>) {
        for (kind, steps) in self.world.places().into_iter().enumerate() {
            let mut placed = Vec::new();
            for (step, mut places) in steps.into_iter().enumerate() {
                if self.moment == Moment::Stuck && !self.can_hold_thread(kind, step) {
                    places.clear();
                }
                let action = self.world.shape.steps(kind).get(step);
                if action == Some(&Step::Wait(Wait::Callback)) && self.world.exists(kind) {
                    places.insert(Place::Suspended);
                }
                let counts: Vec<_> = places.iter().map(|&it| (it, system.unknown())).collect();
                for (place, count) in &counts {
                    // Of a stack of tasks, only the bottom one holds the worker.
                    if let Place::Worker(pool) = *place {
                        self.busy[pool] += count;
                    }
                }
                placed.push(counts);
            }
            self.placed.push(placed);
            for (step, holding) in self.world.shape.holdings(kind).enumerate() {
                let holders = self.at(kind, step);
                holding.iter().for_each(|(&permit, &each)| self.held[permit] += &holders * each);
            }
        }
    }

    /// Whether a thread can stay at this step for good.
    fn can_hold_thread(&self, kind: KindId, step: usize) -> bool {
        let shape = self.world.shape;
        match shape.steps(kind).get(step) {
            Some(Step::Wait(Wait::Get | Wait::Help) | Step::Acquire(_)) => true,
            Some(Step::Submit { .. }) => {
                let site = shape.site_at(kind, step);
                let pool = shape.sites[site].pool;
                self.world.runs_in_caller(site)
                    || (self.world.policy(pool) == Policy::Block
                        && shape.queue_size(pool).is_some())
            }
            _ => false,
        }
    }

    fn brood(&self, system: &mut System<Why>, id: SiteId) -> Brood {
        let (world, site) = (&self.world, &self.world.shape.sites[id]);
        if !world.exists(site.parent) {
            return Brood::default();
        }
        let at_site = self.at(site.parent, site.step);
        let waiters = site.wait.map(|wait| self.waiters(site.parent, wait)).unwrap_or_default();
        let queues = world.shape.queue_size(site.pool) != Some(0);
        let mut children = |possible: bool, drops: bool| Children {
            queued: system.unknown_if(possible && queues),
            started: system.unknown_if(possible),
            dropped: system.unknown_if(possible && drops),
        };
        let mut brood = Brood {
            awaited: children(!waiters.is_nothing(), world.drops(id)),
            others: children(true, false),
            unsent: system.unknown_if(!at_site.is_nothing()),
            ..Brood::default()
        };

        // A parent at the site has a child on top of it, or else a submission left to make.
        if world.runs_in_caller(id) {
            brood.running_it = system.unknown();
            system.require(Why::Tally, brood.running_it.at_most(&at_site));
            system.require(Why::Tally, brood.running_it.at_most(&brood.others.started));
        }
        system.require(Why::Tally, brood.unsent.at_least(at_site.clone() - &brood.running_it));
        let sendable = &at_site * site.count - &brood.running_it;
        system.require(Why::FanOut(id), brood.unsent.at_most(sendable));
        if site.helped {
            brood.helping = system.unknown();
            let helped = match self.moment {
                Moment::Running => &brood.others.started,
                Moment::Stuck => &brood.awaited.started,
            };
            system.require(Why::Tally, brood.helping.at_most(helped));
        }

        // A parent has at most the children that it submitted, and none once past its wait.
        system.require(Why::FanOut(id), brood.awaited.all().at_most(&waiters * site.count));
        if let Some(wait) = site.wait.filter(|_| !world.leaves_orphans(id)) {
            let parents: Sum = (site.step..=wait).map(|step| self.at(site.parent, step)).sum();
            let submitted = &(parents - waiters) * site.count - &brood.unsent;
            system.require(Why::FanOut(id), brood.others.all().at_most(submitted));
        }
        if let Some(in_all) = world.submissions(&[id]) {
            let counted = brood.awaited.all() + brood.others.all() + &brood.unsent;
            system.require(Why::Rounds, counted.at_most(in_all));
        }
        brood
    }

    /// Every request comes from a client, and every task from a site.
    fn account_for(&self, system: &mut System<Why>, kind: KindId) {
        let shape = self.world.shape;
        let placed = || self.placed[kind].iter().flatten();
        let started: Sum = placed().map(|(_, count)| count).sum();
        if shape.scenario.pool_of(kind).is_none() {
            if let Some(at_once) = self.world.traffic[kind].at_once {
                system.require(Why::Load(kind), started.at_most(at_once));
            }
            return;
        }
        let broods = || shape.sites_of[kind].iter().map(|&site| &self.broods[site]);
        system.equate(Why::Tally, started, broods().map(Brood::started).sum());
        let inline = placed().filter(|(place, _)| *place == Place::Inline).map(|it| &it.1).sum();
        let hosted = broods().map(|brood| brood.running_it.clone() + &brood.helping).sum();
        system.equate(Why::Tally, inline, hosted);
    }

    /// A waiter has an unfinished child. One that helps has one that it cannot take from a queue,
    /// since it would take the oldest.
    fn give_waiters_children(&self, system: &mut System<Why>, kind: KindId) {
        let shape = self.world.shape;
        for (step, action) in shape.steps(kind).iter().enumerate() {
            let Step::Wait(_) = action else { continue };
            let (mut blockers, mut helping) = (Sum::default(), Sum::default());
            for site in shape.awaited_at(kind, step) {
                let brood = &self.broods[site];
                blockers += brood.awaited.started.clone() + &brood.awaited.dropped;
                if !shape.sites[site].helped {
                    blockers += &brood.awaited.queued;
                }
                helping += &brood.helping;
            }
            system.require(Why::Waiter(kind, step), blockers.at_least(self.waiters(kind, step)));
            system.require(Why::Tally, helping.at_most(self.at(kind, step)));
        }
    }

    fn limit_resources(&self, system: &mut System<Why>) {
        let shape = self.world.shape;
        for (pool, busy) in self.busy.iter().enumerate() {
            system.require(Why::Workers(pool), busy.at_most(self.world.workers(pool)));
            if let Some(size) = shape.queue_size(pool) {
                system.require(Why::Queue(pool), self.queued(pool).at_most(size));
            }
        }
        for (permit, held) in self.held.iter().enumerate() {
            system.require(Why::Permits(permit), held.at_most(self.permits(permit)));
        }
    }

    pub fn permits(&self, permit: PermitId) -> u64 {
        self.world.shape.scenario.permits[permit].count
    }

    /// How many of a kind are at a step.
    pub fn at(&self, kind: KindId, step: usize) -> Sum {
        self.placed[kind][step].iter().map(|(_, count)| count).sum()
    }

    /// Those at a wait that are known to have an unfinished child: all of them in a stuck state,
    /// and the suspended ones in any state.
    pub fn waiters(&self, kind: KindId, step: usize) -> Sum {
        let waits = |place: Place| self.moment == Moment::Stuck || place == Place::Suspended;
        self.placed[kind][step].iter().filter(|it| waits(it.0)).map(|it| &it.1).sum()
    }

    /// The parents at a site whose next move is a submission.
    pub fn submitting(&self, id: SiteId) -> Sum {
        let site = &self.world.shape.sites[id];
        self.at(site.parent, site.step) - &self.broods[id].running_it
    }

    pub fn submitting_to(&self, pool: PoolId) -> Sum {
        self.world.shape.sites_to[pool].iter().map(|&site| self.submitting(site)).sum()
    }

    pub fn queued(&self, pool: PoolId) -> Sum {
        self.world.shape.sites_to[pool].iter().map(|&site| self.broods[site].queued()).sum()
    }
}
