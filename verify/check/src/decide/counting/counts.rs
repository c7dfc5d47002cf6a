//! The unknowns that describe one state, and the rules that every reachable state satisfies.

use std::collections::{BTreeMap, BTreeSet};

use super::assumptions::Assumptions;
use super::label::Label;
use super::position::{Beneath, Placement, Position};
use super::routes::{LocationId, Pending, SiteId};
use super::solver::{Inequality, Sum, System};
use crate::program::{Counter, Op, PointId};
use crate::scenario::{KindId, PermitId, PoolId};

/// In a program with at most this many kinds, the rules of a deadlock count every kind.
const FEW_KINDS: usize = 24;

/// Which states a system of rules describes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// Any reachable state.
    Running,
    /// A deadlock.
    Stuck,
}

/// Which tasks a system of rules counts, and where they may be.
pub struct Scope {
    pub moment: Moment,
    /// For each kind, whether it is counted. The parents of a counted kind are counted too. A kind
    /// that is not counted may hold any share of the workers, queues and permits that it can use.
    pub kinds: Vec<bool>,
    /// For each location, the positions that tasks may have there.
    pub positions: Vec<Vec<Position>>,
    /// For each pool, whether any task may be in its queue.
    pub queues: Vec<bool>,
}

impl Scope {
    /// Describes any reachable state, and counts these kinds and their ancestors.
    pub fn running(given: &Assumptions, mut kinds: Vec<bool>) -> Self {
        given.routes.add_ancestors(&mut kinds);
        Self {
            moment: Moment::Running,
            kinds,
            positions: (0..given.routes.locations.len()).map(|it| given.positions(it)).collect(),
            queues: (0..given.closes.len()).map(|pool| given.has_queue(pool)).collect(),
        }
    }

    /// Whether the program is small enough for every kind to be counted in one system.
    pub fn counts_all(given: &Assumptions) -> bool {
        given.in_all.len() <= FEW_KINDS
    }
}

/// A sum over all kinds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Total {
    /// The workers that are running a task. If tasks are stacked on a worker, only the bottom task
    /// counts.
    Busy(PoolId),
    Queued(PoolId),
    /// The permits that are held or have been leaked.
    Held(PermitId),
    /// The tasks that a waiting worker has stolen and runs on top of its join.
    Stolen(PoolId),
    /// The joins that have a stolen task on top of them.
    Stealing(PoolId),
    /// The workers that run one task on top of another.
    Stacked(PoolId),
}

/// The counts of a group of unfinished children that one site has submitted.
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

/// The counts of the children of one site.
#[derive(Default)]
pub struct SiteCounts {
    /// For each join that covers the site, the children of the [waiters](Counts::waiters) at that
    /// join.
    pub awaited: BTreeMap<LocationId, Children>,
    /// The children of all other parents, and the orphans. Dropped children are not counted here.
    pub others: Children,
    /// The submissions that the parents which are at the site may still make.
    pub unsent: Sum,
    /// The children that run on top of their parents, by placement.
    inline: Vec<(Placement, Sum)>,
}

impl SiteCounts {
    fn groups(&self) -> impl Iterator<Item = &Children> {
        self.awaited.values().chain([&self.others])
    }

    pub fn queued(&self) -> Sum {
        self.groups().map(|children| &children.queued).sum()
    }

    pub fn started(&self) -> Sum {
        self.groups().map(|children| &children.started).sum()
    }

    pub fn unfinished(&self) -> Sum {
        self.groups().map(Children::all).sum()
    }
}

/// How many tasks and requests are in each position. A task is *at* a location until it has done
/// that location's operation.
pub struct Counts<'a> {
    pub given: Assumptions<'a>,
    pub scope: Scope,
    /// For each location, the count in each position. The list is empty if the kind is not counted.
    pub placed: Vec<Vec<(Position, Sum)>>,
    /// The counts of each site.
    pub sites: Vec<SiteCounts>,
    totals: BTreeMap<Total, Sum>,
    /// The totals to which some kind that is not counted contributes.
    shared: BTreeSet<Total>,
    /// For each pool, a count that is 1 while the pool is open and 0 after it is shut down.
    pub open: Vec<Sum>,
    /// For each pool, the workers that the pool had decided to start, but that never started
    /// because it was shut down.
    pub unstarted: Vec<Sum>,
}

impl<'a> Counts<'a> {
    /// Adds one state's unknowns and rules to `system`.
    pub fn new(system: &mut System<Label>, given: Assumptions<'a>, scope: Scope) -> Self {
        let routes = given.routes;
        let mut counts = Self {
            given,
            scope,
            placed: Vec::new(),
            sites: Vec::new(),
            totals: BTreeMap::new(),
            shared: BTreeSet::new(),
            open: Vec::new(),
            unstarted: Vec::new(),
        };
        (0..routes.locations.len()).for_each(|location| counts.add_location(system, location));
        (0..routes.sites.len()).for_each(|site| counts.add_site(system, site));
        for &total in &counts.shared {
            *counts.totals.entry(total).or_default() += system.unknown();
        }
        for location in 0..routes.locations.len() {
            counts.give_waiters_children(system, location);
        }
        counts.kinds().for_each(|kind| counts.account_for(system, kind));
        (0..routes.submit_points.len()).for_each(|pool| counts.add_pool(system, pool));
        for (permit, definition) in routes.program.scenario.permits.iter().enumerate() {
            let held = counts.total(Total::Held(permit));
            system.require(Label::Permits(permit), held.at_most(definition.count));
        }
        counts
    }

    /// Adds a kind's share to a total. For a kind that is not counted, notes only that it has a
    /// share.
    fn add_share(&mut self, total: Total, kind: KindId, share: Sum) {
        if self.scope.kinds[kind] {
            *self.totals.entry(total).or_default() += share;
        } else {
            self.shared.insert(total);
        }
    }

    fn add_location(&mut self, system: &mut System<Label>, id: LocationId) {
        let (program, location) = (self.given.routes.program, &self.given.routes.locations[id]);
        let (kind, mut placed) = (location.kind, Vec::new());
        for position in self.scope.positions[id].clone() {
            let count = system.unknown_if(self.scope.kinds[kind]);
            let mut totals = match position.place {
                Placement::Worker(pool) if position.beneath == Beneath::Nothing => {
                    vec![Total::Busy(pool)]
                }
                Placement::Worker(pool) => vec![Total::Busy(pool), Total::Stacked(pool)],
                Placement::Stolen(pool) => vec![Total::Stolen(pool)],
                Placement::Queued(pool) => vec![Total::Queued(pool)],
                Placement::Client
                | Placement::Inline(_)
                | Placement::Suspended
                | Placement::Dropped => Vec::new(),
            };
            let steals_from = position.place.host().filter(|_| position.beneath == Beneath::Stolen);
            totals.extend(steals_from.map(Total::Stealing));
            totals.into_iter().for_each(|total| self.add_share(total, kind, count.clone()));
            placed.push((position, count));
        }

        // Permits that a task still holds at its end are leaked. Any number of tasks may have ended
        // there, so the leak has an unknown of its own.
        let leaks = location.exits.is_empty()
            && self.given.is_reached(id)
            && program.held(location.point).next().is_some();
        if leaks || !placed.is_empty() {
            let ended = system.unknown_if(leaks && self.scope.kinds[kind]);
            if let Some(in_all) = self.given.in_all[kind] {
                system.require(Label::Rounds, ended.at_most(in_all));
            }
            let holders = placed.iter().map(|(_, count)| count).sum::<Sum>() + ended;
            for hold in program.held(location.point) {
                self.add_share(Total::Held(hold.permit), kind, &holders * hold.amount);
            }
        }
        placed.retain(|_| self.scope.kinds[kind]);
        self.placed.push(placed);
    }

    fn add_site(&mut self, system: &mut System<Label>, id: SiteId) {
        let site = &self.given.routes.sites[id];
        let is_reached = self.given.is_point_reached(site.point);
        let counts = match is_reached && self.scope.kinds[site.parent] {
            true => self.count_children(system, id),
            false => SiteCounts::default(),
        };
        if is_reached && self.scope.queues[site.pool] {
            self.add_share(Total::Queued(site.pool), site.parent, counts.queued());
        }
        self.sites.push(counts);
    }

    fn count_children(&self, system: &mut System<Label>, id: SiteId) -> SiteCounts {
        let (given, routes) = (&self.given, self.given.routes);
        let (site, most) = (&routes.sites[id], routes.sites[id].count.most);
        let may_start =
            routes.locations_of(site.child).any(|it| !self.scope.positions[it].is_empty());
        let children = |system: &mut System<Label>, drops: bool| Children {
            queued: system.unknown_if(self.scope.queues[site.pool]),
            started: system.unknown_if(may_start),
            dropped: system.unknown_if(drops),
        };
        let at_site = self.at_point(site.point, |_| true);
        let mut counts = SiteCounts {
            others: children(system, false),
            unsent: system.unknown_if(!at_site.is_nothing()),
            ..SiteCounts::default()
        };

        // A parent at the site either runs a child on top of itself, or has at least one submission
        // left to make.
        let placed = self.placed[routes.locations_at[site.point].clone()].iter().flatten();
        for (position, count) in placed.filter(|it| it.0.beneath == Beneath::Child) {
            counts.inline.push((position.place.on_top(routes), count.clone()));
        }
        let beneath: Sum = counts.inline.iter().map(|(_, count)| count).sum();
        system.require(Label::Definition, beneath.at_most(&counts.others.started));
        system.require(Label::Definition, counts.unsent.at_least(at_site.clone() - &beneath));
        system.require(Label::FanOut(id), counts.unsent.at_most(&at_site * most - beneath));

        // A parent has at most the children that it submitted. Unless the site leaves orphans, the
        // parent has no children once the site is no longer pending.
        let mut other_parents = at_site;
        for &location in &site.pending_at {
            let is_join = routes.covers(location, id);
            other_parents += self.at(location, |position| !(is_join && self.is_waiting(position)));
            let waiters = self.waiters(location);
            if is_join && !waiters.is_nothing() {
                let awaited = children(system, given.drops(site.point));
                system.require(Label::FanOut(id), awaited.all().at_most(&waiters * most));
                counts.awaited.insert(location, awaited);
            }
        }
        if !given.leaves_orphans[id] {
            let submitted = &other_parents * most - &counts.unsent;
            system.require(Label::FanOut(id), counts.others.all().at_most(submitted));
        }
        if let Some(in_all) = given.submissions(&mut [site.point].into_iter()) {
            let counted = counts.unfinished() + &counts.unsent;
            system.require(Label::Rounds, counted.at_most(in_all));
        }
        counts
    }

    /// Requires each waiter to have an unfinished child. If the waiter must help, that child has
    /// started or was dropped, because the waiter would otherwise take its oldest child from the
    /// queue. A waiter that is already helping has a child on top of it.
    fn give_waiters_children(&mut self, system: &mut System<Label>, join: LocationId) {
        let routes = self.given.routes;
        if self.placed[join].is_empty() || !matches!(routes.locations[join].op, Op::Join { .. }) {
            return;
        }
        let blockers: Sum = (self.awaited(join))
            .map(|(it, children)| self.out_of_reach(join, it.site, children) + &children.started)
            .sum();
        let label = Label::Waiter(routes.locations[join].point);
        system.require(label, blockers.at_least(self.waiters(join)));

        for (position, helpers) in
            self.placed[join].iter().filter(|it| it.0.beneath == Beneath::Child)
        {
            let mut helped = Sum::default();
            for site in
                routes.covered(join).map(|it| it.site).filter(|&it| routes.may_help(join, it))
            {
                let (counts, on_top) = (&mut self.sites[site], system.unknown());
                let children = counts.awaited.get(&join).unwrap_or(&counts.others);
                system.require(Label::Definition, on_top.at_most(&children.started));
                helped += &on_top;
                counts.inline.push((position.place.on_top(routes), on_top));
            }
            system.equate(Label::Definition, helped, helpers.clone());
        }
    }

    /// Requires every request to come from a client, and every task to come from a site.
    fn account_for(&self, system: &mut System<Label>, kind: KindId) {
        let routes = self.given.routes;
        let placed = || self.placed[routes.locations_of(kind)].iter().flatten();
        let started: Sum = placed().map(|(_, count)| count).sum();
        if routes.program.is_client(kind) {
            if let Some(at_once) = self.given.traffic[kind].at_once {
                system.require(Label::Load(kind), started.at_most(at_once));
            }
            return;
        }
        let sites = || routes.sites_of[kind].iter().map(|&site| &self.sites[site]);
        system.equate(Label::Definition, started, sites().map(SiteCounts::started).sum());

        let mut inline: BTreeMap<Placement, [Sum; 2]> = BTreeMap::new();
        for (position, count) in placed().filter(|it| matches!(it.0.place, Placement::Inline(_))) {
            inline.entry(position.place).or_default()[0] += count;
        }
        for (place, count) in sites().flat_map(|site| &site.inline) {
            inline.entry(*place).or_default()[1] += count;
        }
        inline
            .into_values()
            .for_each(|[above, below]| system.equate(Label::Definition, above, below));
    }

    fn add_pool(&mut self, system: &mut System<Label>, pool: PoolId) {
        let given = &self.given;
        if let Some(workers) = given.most_workers(pool) {
            system.require(Label::Workers(pool), self.total(Total::Busy(pool)).at_most(workers));
        }
        if let Some(size) = given.most_queued(pool) {
            system.require(Label::Queue(pool), self.total(Total::Queued(pool)).at_most(size));
        }
        if given.is_stolen_from[pool] {
            // Each stolen task runs on top of a join of its own, and that stack of tasks occupies a
            // worker.
            let (stolen, stacked) =
                (self.total(Total::Stolen(pool)), self.total(Total::Stacked(pool)));
            system.either(
                Label::Definition,
                vec![vec![stolen.at_most(0)], vec![stacked.at_least(1)]],
            );
            system.equate(Label::Definition, stolen, self.total(Total::Stealing(pool)));
        }

        let open = if given.closes[pool] { system.unknown() } else { Sum::from(1) };
        let unstarted =
            system.unknown_if(given.may_strand_tasks(pool) && self.scope.moment == Moment::Stuck);
        let closed = Sum::from(1) - &open;
        system.require(Label::Definition, unstarted.at_most(&closed * given.workers_to_jam(pool)));
        self.open.push(open);
        self.unstarted.push(unstarted);
    }

    /// The kinds that are counted. Each kind comes before the kinds that it submits.
    pub fn kinds(&self) -> impl DoubleEndedIterator<Item = KindId> {
        let all = self.given.routes.program.parents_first.iter().copied();
        all.filter(|&kind| self.scope.kinds[kind])
    }

    pub fn total(&self, total: Total) -> Sum {
        self.totals.get(&total).cloned().unwrap_or_default()
    }

    /// Whether every kind that contributes to a total is counted.
    pub fn is_whole(&self, total: Total) -> bool {
        !self.shared.contains(&total)
    }

    /// The number of tasks at a location whose position passes a test.
    pub fn at(&self, location: LocationId, passes: impl Fn(Position) -> bool) -> Sum {
        self.placed[location].iter().filter(|it| passes(it.0)).map(|it| &it.1).sum()
    }

    pub fn all_at(&self, location: LocationId) -> Sum {
        self.at(location, |_| true)
    }

    pub fn at_point(&self, point: PointId, passes: impl Fn(Position) -> bool) -> Sum {
        self.given.routes.locations_at[point].clone().map(|it| self.at(it, &passes)).sum()
    }

    /// The number of tasks, at any location, whose position passes a test.
    pub fn anywhere(&self, passes: impl Fn(Position) -> bool) -> Sum {
        (0..self.placed.len()).map(|location| self.at(location, &passes)).sum()
    }

    /// Whether a task at a join is known to have an unfinished child. A task beneath a stolen task
    /// need not have one.
    pub fn is_waiting(&self, position: Position) -> bool {
        match self.scope.moment {
            Moment::Running => position.place == Placement::Suspended,
            Moment::Stuck => position.beneath != Beneath::Stolen,
        }
    }

    pub fn waiters(&self, join: LocationId) -> Sum {
        self.at(join, |position| self.is_waiting(position))
    }

    /// The children of a join's waiters, by site.
    pub fn awaited(&self, join: LocationId) -> impl Iterator<Item = (Pending, &Children)> {
        let covered = self.given.routes.covered(join);
        covered.filter_map(move |it| Some((it, self.sites[it.site].awaited.get(&join)?)))
    }

    /// The awaited children that have not started, and that their waiter is not obliged to start by
    /// helping.
    pub fn out_of_reach(&self, join: LocationId, site: SiteId, children: &Children) -> Sum {
        match self.given.routes.must_help(join, site) {
            true => children.dropped.clone(),
            false => children.dropped.clone() + &children.queued,
        }
    }

    /// The tasks whose next move is a submission at this point.
    pub fn submitting(&self, point: PointId) -> Sum {
        self.at_point(point, Position::is_running)
    }

    pub fn submitting_to(&self, pool: PoolId) -> Sum {
        self.given.routes.submit_points[pool].iter().map(|&point| self.submitting(point)).sum()
    }

    /// The tasks at an `acquire` of a permit, by how many permits they ask for.
    pub fn acquiring(&self, permit: PermitId) -> BTreeMap<u64, Sum> {
        let mut by_amount: BTreeMap<u64, Sum> = BTreeMap::new();
        for (id, location) in self.given.routes.locations.iter().enumerate() {
            if let Op::Subtract { counter, amount, .. } = location.op
                && counter == Counter::Permit(permit)
                && !self.scope.positions[id].is_empty()
            {
                *by_amount.entry(amount).or_default() += self.all_at(id);
            }
        }
        by_amount
    }

    /// The ways in which an `acquire` of a permit can be blocked. In each, some task asks for more
    /// permits than are free. That task may be first in line, and so block the others too.
    pub fn shortages(&self, permit: PermitId) -> Vec<Vec<Inequality>> {
        let routes = self.given.routes;
        let (all, held) =
            (routes.program.scenario.permits[permit].count, self.total(Total::Held(permit)));
        let by_amount = self.acquiring(permit);
        let is_known = by_amount.len() > 1 && self.scope.kinds.iter().all(|&it| it);
        let shortage = |(amount, waiters): (u64, Sum)| {
            let too_few = (held.clone() + amount).at_least(all + 1);
            [too_few].into_iter().chain(is_known.then(|| waiters.at_least(1))).collect()
        };
        by_amount.into_iter().map(shortage).collect()
    }
}
