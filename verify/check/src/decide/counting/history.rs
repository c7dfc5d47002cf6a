//! Rules that tie a state to earlier ones.
//!
//! A census bounds children by their parents, which says nothing of orphans. Two things still hold
//! them back: a queue is first in, first out, and a closed pool takes nothing more. Each gives an
//! earlier moment since which little can have happened, and that moment has a census of its own.

use std::collections::VecDeque;

use super::Why;
use super::census::{Census, Moment};
use super::shape::SiteId;
use super::solver::{Sum, System};
use super::world::World;
use crate::plain::{KindId, PoolId, Step};

/// The most earlier moments to bring into one system.
const MAX_MOMENTS: usize = 6;

/// An earlier moment. Where there is no such moment it is the present, which meets every rule.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Since {
    /// Just before the task that is now at the front of this pool's queue joined it.
    FrontJoined(PoolId),
    /// Just before this pool was first shut down.
    Closed(PoolId),
}

/// Adds earlier moments to a system, nearest first. Says whether there were any.
pub fn look_back(system: &mut System<Why>, now: &Census) -> bool {
    let mut moments: Vec<Census> = Vec::new();
    let mut wanted: VecDeque<(Option<usize>, Since, usize)> =
        telling_moments(&now.world, 0).into_iter().map(|since| (None, since, 0)).collect();
    while let Some((later, since, depth)) = wanted.pop_front()
        && moments.len() < MAX_MOMENTS
    {
        let later = later.map_or(now, |index| &moments[index]);
        let (world, depth) = match since {
            Since::FrontJoined(_) => (later.world.clone(), depth + 1),
            Since::Closed(pool) => (later.world.while_open(pool), depth),
        };
        let next = telling_moments(&world, depth).into_iter();
        wanted.extend(next.map(|since| (Some(moments.len()), since, depth)));
        let then = Census::new(system, world, Moment::Running);
        Period::new(&then, later, since).connect(system);
        moments.push(then);
    }
    !moments.is_empty()
}

/// The moments that may bound a world's orphans, when already `depth` queues' worth back. Each
/// such step back accounts for one generation of orphans and their descendants.
fn telling_moments(world: &World, depth: usize) -> Vec<Since> {
    let shape = world.shape;
    let mut generations = vec![0; shape.sites_of.len()];
    for &kind in shape.parents_first.iter().filter(|&&kind| world.exists(kind)) {
        for id in shape.sites_in[kind].clone() {
            if generations[kind] > 0 || world.leaves_orphans(id) {
                let child = shape.sites[id].child;
                generations[child] = generations[child].max(generations[kind] + 1);
            }
        }
    }
    let pools = 0..shape.scenario.pools.len();
    let has_orphans = generations.iter().any(|&generation| generation > 0);
    let closed = pools.clone().filter(|&pool| has_orphans && world.closing_fails(pool));
    let holds_orphans = |&pool: &PoolId| {
        let sites = shape.sites_to[pool].iter();
        shape.queue_size(pool) != Some(0)
            && !world.overflows.grows[pool]
            && sites.map(|&site| shape.sites[site].child).any(|kind| generations[kind] > depth)
            && throttles(world, pool)
    };
    closed.map(Since::Closed).chain(pools.filter(holds_orphans).map(Since::FrontJoined)).collect()
}

/// Whether some task or request has to wait for its turn in this pool's queue.
fn throttles(world: &World, pool: PoolId) -> bool {
    let mut sites = world.shape.sites_to[pool].iter();
    sites.any(|&site| world.shape.sites[site].wait.is_some() && !world.runs_inline(site))
}

/// What happens between two moments.
struct Period<'a> {
    then: &'a Census<'a>,
    now: &'a Census<'a>,
    since: Since,
    /// By site: whether no child that it submits in the period can end in it.
    endless: Vec<bool>,
}

impl<'a> Period<'a> {
    fn new(then: &'a Census<'a>, now: &'a Census<'a>, since: Since) -> Self {
        let (world, shape) = (&now.world, now.world.shape);
        let mut period = Self { then, now, since, endless: vec![false; shape.sites.len()] };
        for &kind in shape.parents_first.iter().rev() {
            let cannot_end = period.cannot_end(kind);
            for &site in &shape.sites_of[kind] {
                period.endless[site] = cannot_end || period.cannot_start(world, site);
            }
        }
        period
    }

    /// Whether no child that a site submits in the period can start in it. Behind the front task,
    /// only running inline or on a spare worker would let one.
    fn cannot_start(&self, world: &World, site: SiteId) -> bool {
        let pool = world.shape.sites[site].pool;
        match self.since {
            Since::FrontJoined(fifo) => {
                pool == fifo && !world.runs_inline(site) && !world.overflows.grows[pool]
            }
            Since::Closed(_) => false,
        }
    }

    /// Whether a task that starts in the period comes to a wait for an endless child before it can
    /// fail.
    fn cannot_end(&self, kind: KindId) -> bool {
        let (world, shape) = (&self.now.world, self.now.world.shape);
        let mut sites = shape.sites_in[kind].clone();
        let wait = sites.find_map(|site| shape.sites[site].wait.filter(|_| self.endless[site]));
        wait.is_some_and(|wait| {
            !(shape.sites_in[kind].start..shape.site_at(kind, wait)).any(|site| world.fails(site))
        })
    }

    fn why(&self) -> Why {
        match self.since {
            Since::FrontJoined(pool) => Why::FirstInFirstOut(pool),
            Since::Closed(pool) => Why::Closed(pool),
        }
    }

    fn connect(&self, system: &mut System<Why>) {
        let (world, shape) = (&self.now.world, self.now.world.shape);
        let started: Vec<Sum> =
            shape.sites.iter().map(|site| system.unknown_if(world.exists(site.parent))).collect();
        for kind in (0..shape.sites_of.len()).filter(|&kind| world.exists(kind)) {
            // How many come to the step in the period.
            let mut arriving: Sum = match shape.scenario.pool_of(kind) {
                Some(_) => shape.sites_of[kind].iter().map(|&site| &started[site]).sum(),
                None => system.unknown(),
            };
            for (step, action) in shape.steps(kind).iter().enumerate() {
                // Whoever was at the step or came to it is still there, went on or failed.
                let passing = system.unknown();
                let left = self.then.at(kind, step) + &arriving - self.now.at(kind, step);
                system.require(self.why(), passing.at_most(&left));
                let mut may_fail = false;
                match action {
                    Step::Submit { .. } => {
                        let site = shape.site_at(kind, step);
                        self.submit(system, site, &arriving, &passing, &started[site]);
                        may_fail = world.fails(site);
                    }
                    Step::Wait(_) => self.wait(system, kind, step, &passing),
                    _ => {}
                }
                if !may_fail {
                    system.require(self.why(), passing.at_least(left));
                }
                arriving = passing;
            }
        }
    }

    /// Every child that is now queued, or `started` in the period, was queued then or sent since.
    fn submit(
        &self,
        system: &mut System<Why>,
        id: SiteId,
        arriving: &Sum,
        passing: &Sum,
        started: &Sum,
    ) {
        let site = &self.now.world.shape.sites[id];
        let (then, now) = (&self.then.broods[id], &self.now.broods[id]);
        let mut sent = arriving * site.count + &then.unsent - &now.unsent;
        if self.since == Since::Closed(site.pool) {
            sent = Sum::default();
            system.require(self.why(), passing.at_most(0));
        }
        if self.since == Since::FrontJoined(site.pool) {
            system.require(self.why(), now.queued().at_most(&sent));
        }
        if self.cannot_start(&self.now.world, id) {
            system.require(self.why(), started.at_most(then.queued()));
        }
        system.require(self.why(), (now.queued() + started).at_most(then.queued() + sent));
    }

    /// Only those that had already submitted all their endless children get past a wait for them.
    fn wait(&self, system: &mut System<Why>, kind: KindId, wait: usize, passing: &Sum) {
        let shape = self.now.world.shape;
        if let Some(site) = shape.awaited_at(kind, wait).rfind(|&site| self.endless[site]) {
            let beyond = (shape.sites[site].step + 1..=wait).map(|step| self.then.at(kind, step));
            let done = beyond.sum::<Sum>() + &self.then.broods[site].running_it;
            system.require(self.why(), passing.at_most(done));
        }
    }
}
