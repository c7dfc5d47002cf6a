//! The rule of the task that a jammed pool started last.
//!
//! Take the last time that a worker of the pool got a task or exited, and call what began or
//! resumed since then *late*. Nothing that a late task submits to the pool has reached a worker,
//! so unless such a child has another way out of the queue, all of them are still there.
//!
//! If the worker got a task, it has not been idle since, or it would have got another or could
//! now. So its bottom task is late, as is every child that it waits for, in any pool, and so on.

use super::Why;
use super::census::Census;
use super::shape::SiteId;
use super::solver::{Sum, System};
use super::world::Place;
use crate::plain::{KindId, PoolId, Step, Wait};

/// A system with more rules than this is left without these, which only sharpen it.
const MAX_RULES: usize = 100_000;

/// Adds the rule for one pool to the system of a deadlock.
pub fn require(system: &mut System<Why>, census: &Census, pool: PoolId) {
    let (world, shape) = (&census.world, census.world.shape);
    let mut rule = Rule {
        census,
        pool,
        why: Why::LastStarted(pool),
        late: vec![None; census.placed.len()],
        last: Sum::default(),
    };
    if system.len() > MAX_RULES || !shape.sites_to[pool].iter().any(|&it| rule.stays_queued(it)) {
        return;
    }
    shape.parents_first.iter().rev().for_each(|&kind| rule.add_kind(system, kind));

    let jammed = census.queued(pool) + census.submitting_to(pool);
    let mut options = vec![vec![jammed.at_most(0)], vec![rule.last.at_least(1)]];
    if world.overflows.grows[pool] {
        // The last event can be an exit only if there was a spare worker, which is now gone.
        options.push(vec![census.busy[pool].at_most(shape.max_workers(pool) - 1)]);
    }
    system.either(rule.why, options);
}

struct Rule<'a> {
    census: &'a Census<'a>,
    pool: PoolId,
    why: Why,
    /// By kind: some of those that began late. `None` where that tells nothing of them.
    late: Vec<Option<Sum>>,
    /// The bottom task of the last worker, wherever it is.
    last: Sum,
}

impl Rule<'_> {
    fn stays_queued(&self, site: SiteId) -> bool {
        let world = &self.census.world;
        world.shape.sites[site].pool == self.pool && !world.runs_inline(site) && !world.drops(site)
    }

    /// Its children's kinds must have been added.
    fn add_kind(&mut self, system: &mut System<Why>, kind: KindId) {
        let (census, shape) = (self.census, self.census.world.shape);
        let tells = |site| self.stays_queued(site) || self.late[shape.sites[site].child].is_some();
        let can_begin_late = shape.sites_in[kind].clone().any(tells)
            && shape.sites_of[kind].iter().any(|&site| !self.stays_queued(site));
        let mut began_late = Sum::default();

        // No late task gets past a wait for a child that stays queued. The last worker's may have
        // done so earlier, if it has resumed since.
        let (mut stops_late, mut stops_last) = (false, false);
        let mut passed: Vec<SiteId> = Vec::new();
        for (step, action) in shape.steps(kind).iter().enumerate() {
            let here = census.at(kind, step);
            let mut late = system.unknown_if(can_begin_late && !stops_late && !here.is_nothing());
            began_late += &late;
            let on_worker =
                census.placed[kind][step].iter().find(|it| it.0 == Place::Worker(self.pool));
            if let Some((_, on_worker)) = on_worker.filter(|_| !stops_last) {
                let last = system.unknown();
                system.require(self.why, last.at_most(on_worker));
                self.last += &last;
                late += last;
            }
            if !late.is_nothing() {
                system.require(self.why, late.at_most(here));
                self.give_children(system, &late, kind, step, &passed);
            }
            match *action {
                Step::Submit { .. } => {
                    passed.extend(
                        Some(shape.site_at(kind, step)).filter(|&it| self.stays_queued(it)),
                    );
                }
                Step::Wait(wait) => {
                    stops_late |= !passed.is_empty();
                    stops_last = wait != Wait::Callback && (stops_last || !passed.is_empty());
                    passed.clear();
                }
                _ => {}
            }
        }
        self.late[kind] = can_begin_late.then_some(began_late);
    }

    /// The children of `late` tasks at a step. `passed` are the sites since their last wait whose
    /// children stay queued.
    fn give_children(
        &self,
        system: &mut System<Why>,
        late: &Sum,
        kind: KindId,
        step: usize,
        passed: &[SiteId],
    ) {
        let (census, shape) = (self.census, self.census.world.shape);
        let is_waiting = matches!(shape.steps(kind)[step], Step::Wait(_));
        let mut queued = Sum::default();
        for &site in passed {
            let (brood, all) = (&census.broods[site], late * shape.sites[site].count);
            let children = if is_waiting { &brood.awaited } else { &brood.others };
            system.require(self.why, children.queued.at_least(&all));
            queued += all;
        }
        if !is_waiting {
            return;
        }

        let sites = shape.awaited_at(kind, step);
        if passed.is_empty() {
            // Each has an unfinished child that it cannot help. If that has started, it is late.
            let blockers = sites.map(|id| {
                let (site, children) = (&shape.sites[id], &census.broods[id].awaited);
                let started = self.late[site.child].as_ref().unwrap_or(&children.started);
                let queued = if site.helped { Sum::default() } else { children.queued.clone() };
                queued + &children.dropped + started
            });
            system.require(self.why, blockers.sum::<Sum>().at_least(late));
        } else {
            // Each of the other waiters still needs a child of its own.
            let children: Sum = sites.map(|site| census.broods[site].awaited.all()).sum();
            system.require(self.why, children.at_least(queued + census.waiters(kind, step) - late));
        }
    }
}
