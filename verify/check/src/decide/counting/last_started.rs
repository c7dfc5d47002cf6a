//! The rule about the task that a jammed pool started last.
//!
//! Consider the last moment at which a worker of the pool got a task, and call that worker the
//! *last worker*. Call a task *late* if it began or resumed at that moment or after it. If a late
//! task submits a child to this pool, that child has not reached a worker. So the child is still
//! queued, unless it can be dropped or run inline.
//!
//! If the last worker is still alive, it has not been idle since that moment. Otherwise it would
//! have got another task, or could get one now. So the task at the bottom of its stack is late.
//! Every child that this task has submitted since it last resumed is late too, on whatever pool it
//! runs, and so are that child's own children.

use std::collections::BTreeMap;

use super::counts::{Counts, Total};
use super::label::Label;
use super::position::Placement;
use super::routes::{LocationId, Pending, SiteId};
use super::solver::{Sum, System};
use crate::scenario::{KindId, PoolId};

/// A system with more rules than this does not get these rules. Leaving them out can lose a proof,
/// but cannot make a proof wrong.
const MAX_RULES: usize = 100_000;
/// The rule for each pool looks at every location. So the rule is left out if the number of pools
/// times the number of locations exceeds this.
pub const MAX_SIZE: usize = 2_000_000;

/// Adds the rule for one pool to the system of a deadlock.
pub fn require(system: &mut System<Label>, counts: &Counts, pool: PoolId) {
    let (given, routes) = (&counts.given, counts.given.routes);
    let jammed = counts.total(Total::Queued(pool)) + counts.submitting_to(pool);
    let Some(workers) = given.most_workers(pool) else { return };
    // The rule does not apply once a worker has exited. So it can exclude a state only if a jam
    // needs every worker to be stuck, or if the queue can fill.
    let may_bind = workers == given.workers_to_jam(pool) || given.rules(pool).can_fill();
    let has_one_queue = !given.rules(pool).lanes && !given.is_stolen_from[pool];
    let is_known = counts.is_whole(Total::Busy(pool)) && system.len() <= MAX_RULES;
    if jammed.is_nothing() || !(may_bind && has_one_queue && is_known) {
        return;
    }
    let stays_queued =
        routes.sites.iter().enumerate().map(|(id, site)| {
            site.pool == pool && !given.runs_inline(id) && !given.drops(site.point)
        });
    let mut rule = LastStartedRule {
        counts,
        pool,
        label: Label::LastStarted(pool),
        stays_queued: stays_queued.collect(),
        late: vec![None; routes.sites_of.len()],
        last: Sum::default(),
    };
    if !rule.stays_queued.contains(&true) {
        return;
    }
    counts.kinds().rev().for_each(|kind| rule.add_kind(system, kind));
    let has_exited = counts.total(Total::Busy(pool)).at_most(workers - 1);
    let options = [jammed.at_most(0), rule.last.at_least(1), has_exited];
    system.either(rule.label, options.map(|option| vec![option]).into());
}

struct LastStartedRule<'a> {
    counts: &'a Counts<'a>,
    pool: PoolId,
    label: Label,
    /// For each site, whether the children that late tasks submitted there are still in the pool's
    /// queue.
    stays_queued: Vec<bool>,
    /// For each kind, how many tasks began late. This is `None` if being late implies nothing about
    /// the kind.
    late: Vec<Option<Sum>>,
    /// The task at the bottom of the last worker's stack, summed over all locations.
    last: Sum,
}

impl LastStartedRule<'_> {
    /// How many children of a pending site a late task is sure to have in the queue.
    fn surely_queued(&self, pending: Pending) -> u64 {
        let is_sure = pending.is_certain && pending.is_fresh && self.stays_queued[pending.site];
        if is_sure { self.counts.given.least_sent(pending.site) } else { 0 }
    }

    /// Adds the rules for one kind. The kinds of its children must have been added already.
    fn add_kind(&mut self, system: &mut System<Label>, kind: KindId) {
        let (counts, given, routes) = (self.counts, &self.counts.given, self.counts.given.routes);
        let is_informative =
            |it: SiteId| self.stays_queued[it] || self.late[routes.sites[it].child].is_some();
        let can_begin_late = routes.sites_in(kind).any(is_informative)
            && routes.sites_of[kind].iter().any(|&site| !self.stays_queued[site]);

        // A late task cannot get past a join for a child that stays queued, unless the task gives
        // up. The last worker's task may have passed such a join earlier, if it has resumed since.
        let locations = routes.locations_of(kind);
        let passes = |location: LocationId, _| {
            given.gives_up(location)
                || routes.covered(location).all(|it| self.surely_queued(it) == 0)
        };
        let resumes = locations.clone().map(|location| &routes.locations[location]);
        let resumes =
            resumes.filter(|location| routes.program.effects(location.point).leaves_thread);
        let mut starts: Vec<LocationId> = resumes.flat_map(|it| &it.exits).map(|it| it.1).collect();
        starts.push(locations.start);
        let open_to_last = given.reachable(kind, |it| starts.contains(&it), passes);
        let open_to_late =
            given.reachable(kind, |it| can_begin_late && it == locations.start, passes);

        let mut began_late = Sum::default();
        let mut unawaited: BTreeMap<SiteId, Sum> = BTreeMap::new();
        for location in open_to_last {
            let here = counts.all_at(location);
            let is_open = open_to_late.binary_search(&location).is_ok();
            let mut late = system.unknown_if(is_open && !here.is_nothing());
            began_late += &late;
            let on_worker = counts.at(location, |it| it.place == Placement::Worker(self.pool));
            let last = system.unknown_if(!on_worker.is_nothing());
            system.require(self.label, last.at_most(on_worker));
            self.last += &last;
            late += last;
            if late.is_nothing() {
                continue;
            }
            system.require(self.label, late.at_most(here));
            for &pending in &routes.locations[location].pending {
                if !routes.covers(location, pending.site) && self.surely_queued(pending) > 0 {
                    *unawaited.entry(pending.site).or_default() +=
                        &late * self.surely_queued(pending);
                }
            }
            let all_wait = counts.placed[location].iter().all(|it| counts.is_waiting(it.0));
            if all_wait && routes.covered(location).next().is_some() {
                self.give_children(system, &late, location);
            }
        }
        for (site, queued) in unawaited {
            system.require(self.label, counts.sites[site].others.queued.at_least(queued));
        }
        self.late[kind] = can_begin_late.then_some(began_late);
    }

    /// Adds the rules about the children that the `late` waiters at a join wait for.
    fn give_children(&self, system: &mut System<Label>, late: &Sum, join: LocationId) {
        let (counts, routes) = (self.counts, self.counts.given.routes);
        let (mut queued, mut blockers, mut all) = (Sum::default(), Sum::default(), Sum::default());
        for (pending, children) in counts.awaited(join) {
            let site = pending.site;
            if self.surely_queued(pending) > 0 {
                let sure = late * self.surely_queued(pending);
                system.require(self.label, children.queued.at_least(&sure));
                queued += sure;
            }
            all += children.all();
            blockers += counts.out_of_reach(join, site, children);
            if !pending.is_fresh {
                blockers += &children.started;
            } else if !self.stays_queued[site] {
                blockers +=
                    self.late[routes.sites[site].child].as_ref().unwrap_or(&children.started);
            }
        }
        if queued.is_nothing() {
            // Each late waiter has an unfinished child that it cannot help. If that child has
            // started, the child is late too.
            system.require(self.label, blockers.at_least(late));
        } else {
            // Each of the other waiters still needs a child of its own.
            system.require(self.label, all.at_least(queued + counts.waiters(join) - late));
        }
    }
}
