//! Works out where tasks can be and what can go wrong there, given a load and a set of overflows.

use super::position::{Beneath, Placement, Position};
use super::routes::{Exit, LocationId, Routes, SiteId};
use crate::program::{Counter, Op, PointId, Program};
use crate::scenario::{KindId, Policy, PoolId, Wait};

/// An upper bound on a number of requests or tasks. `None` means that there is no bound.
pub type AtMost = Option<u64>;

/// How many requests one client table makes.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub at_once: AtMost,
    /// How many requests each client thread has to make. This is `None` for a running service,
    /// whose clients may stop at any time.
    pub rounds: Option<u64>,
}

impl Traffic {
    /// The traffic of a running service with at most this many requests at once.
    pub fn service(at_once: AtMost) -> Self {
        Self { at_once, rounds: None }
    }

    /// The traffic that the scenario gives, indexed by kind. A kind of task makes no requests.
    pub fn as_written(program: &Program) -> Vec<Self> {
        let mut traffic = vec![Self::service(Some(0)); program.code.len()];
        for clients in &program.clients {
            traffic[clients.kind] = Self { at_once: Some(clients.count), rounds: clients.rounds };
        }
        traffic
    }

    /// Any number of clients in every table. This covers tables with `rounds` too, because a
    /// running service can do everything that clients with rounds can do.
    pub fn unlimited(program: &Program) -> Vec<Self> {
        let at_once = |kind| (!program.is_client(kind)).then_some(0);
        (0..program.code.len()).map(|kind| Self::service(at_once(kind))).collect()
    }

    fn in_all(self) -> AtMost {
        self.at_once
            .and_then(|count| if count == 0 { Some(0) } else { count.checked_mul(self.rounds?) })
    }
}

/// The overflows that may happen: the effects of full queues and of exhausted permits.
#[derive(Clone, PartialEq, Eq)]
pub struct Overflows {
    /// For each pool, whether a submission may find the queue full and start a worker beyond
    /// `core`.
    pub grows: Vec<bool>,
    /// For each point, whether the pool's policy may reject, drop or run a task that is submitted
    /// there.
    pub saturates: Vec<bool>,
    /// For each permit, whether an `acquire` may time out.
    pub times_out: Vec<bool>,
}

impl Overflows {
    /// No overflows, except that a pool which starts a thread for every task always counts as
    /// growing.
    pub fn none(program: &Program) -> Self {
        Self {
            grows: program.pools.iter().map(|it| it.limits.queue == 0 && !it.can_fill()).collect(),
            saturates: vec![false; program.points.len()],
            times_out: vec![false; program.scenario.permits.len()],
        }
    }
}

/// Describes the runs at one load in which only the listed overflows happen. The fields after
/// `still_open` are derived from the fields before them.
#[derive(Clone)]
pub struct Assumptions<'a> {
    pub routes: &'a Routes<'a>,
    /// The traffic of each kind.
    pub traffic: Vec<Traffic>,
    pub overflows: Overflows,
    /// Pools that are assumed not to have been shut down yet.
    still_open: Vec<PoolId>,
    /// For each kind, the most tasks or requests that a whole run creates.
    pub in_all: Vec<AtMost>,
    /// For each location, the placements with which a task may arrive there. The list is empty if
    /// the location is never reached.
    places: Vec<Vec<Placement>>,
    /// For each pool, whether it may have been shut down.
    pub closes: Vec<bool>,
    /// For each pool, whether it may have been shut down with `now`.
    pub closes_now: Vec<bool>,
    /// For each pool, whether a join on one of its workers may steal a task from its queue.
    pub is_stolen_from: Vec<bool>,
    /// For each kind, whether a task of that kind may fail.
    pub fails: Vec<bool>,
    /// For each site, whether its children may still be unfinished when the site is no longer
    /// pending.
    pub leaves_orphans: Vec<bool>,
}

impl<'a> Assumptions<'a> {
    pub fn new(routes: &'a Routes<'a>, traffic: Vec<Traffic>, overflows: Overflows) -> Self {
        Self::derive(routes, traffic, overflows, Vec::new())
    }

    /// The same load with another set of overflows.
    pub fn with(&self, overflows: Overflows) -> Self {
        Self::derive(self.routes, self.traffic.clone(), overflows, self.still_open.clone())
    }

    /// The same runs, but only up to the moment when this pool is shut down.
    pub fn while_open(&self, pool: PoolId) -> Self {
        if !self.closes[pool] {
            return self.clone();
        }
        let still_open = self.still_open.iter().copied().chain([pool]).collect();
        Self::derive(self.routes, self.traffic.clone(), self.overflows.clone(), still_open)
    }

    fn derive(
        routes: &'a Routes<'a>,
        traffic: Vec<Traffic>,
        overflows: Overflows,
        still_open: Vec<PoolId>,
    ) -> Self {
        let program = routes.program;
        let mut given = Self {
            routes,
            in_all: traffic.iter().map(|traffic| traffic.in_all()).collect(),
            traffic,
            overflows,
            still_open,
            places: vec![Vec::new(); routes.locations.len()],
            closes: vec![false; program.pools.len()],
            closes_now: vec![false; program.pools.len()],
            is_stolen_from: vec![false; program.pools.len()],
            fails: vec![false; program.code.len()],
            leaves_orphans: vec![false; routes.sites.len()],
        };
        for &kind in &program.parents_first {
            if !program.is_client(kind) {
                let mut sites = routes.sites_of[kind].iter().map(|&site| routes.sites[site].point);
                given.in_all[kind] = given.submissions(&mut sites);
            } else if given.in_all[kind] != Some(0) {
                given.places[routes.locations_of(kind).start].push(Placement::Client);
            }
        }
        // Placements pass from parents to children. Failures and callbacks pass from children to
        // parents. So the order is reversed after each pass.
        let mut order = program.parents_first.clone();
        let mut known = None;
        while known.replace(given.size()) != Some(given.size()) {
            order
                .iter()
                .flat_map(|&kind| routes.locations_of(kind))
                .for_each(|it| given.propagate(it));
            order.reverse();
        }
        (0..routes.locations.len()).for_each(|location| given.note_orphans(location));
        given
    }

    /// The number of facts derived so far. The number only grows, so it shows when the derivation
    /// has reached its fixed point.
    fn size(&self) -> usize {
        let flags = [&self.closes, &self.closes_now, &self.is_stolen_from, &self.fails];
        self.places.iter().map(Vec::len).sum::<usize>()
            + flags.into_iter().flatten().filter(|&&flag| flag).count()
    }

    /// Adds every fact that follows from one step of a task at this location.
    fn propagate(&mut self, id: LocationId) {
        let (routes, here) = (self.routes, self.places[id].clone());
        let location = &routes.locations[id];
        if here.is_empty() {
            return;
        }
        let on_top: Vec<Placement> = here.iter().map(|place| place.on_top(routes)).collect();
        let mut onward = here.clone();
        match location.op {
            Op::Submit { task, pool, .. } => {
                self.arrive(routes.locations_of(task).start, &self.out_of_queue(pool));
                if self.runs_in_caller(location.point) {
                    self.arrive(routes.locations_of(task).start, &on_top);
                }
            }
            Op::Resubmit(pool) => {
                onward.retain(|_| self.runs_in_caller(location.point));
                onward.extend(self.out_of_queue(pool));
                if self.rules(pool).outsiders_may_help {
                    let entry = &self.places[routes.locations_of(location.kind).start];
                    onward
                        .extend(entry.iter().filter(|place| matches!(place, Placement::Inline(_))));
                }
            }
            // The task resumes on the thread on which a child ends. That child is not inline, or
            // the task would be beneath the child and not suspended.
            Op::Join { how: Wait::Callback, .. } => {
                for child in routes.covered(id).map(|it| routes.sites[it.site].child) {
                    let is_end = |&it: &LocationId| routes.locations[it].exits.is_empty();
                    let ends =
                        routes.locations_of(child).filter(is_end).flat_map(|it| &self.places[it]);
                    onward.extend(ends.filter(|place| !matches!(place, Placement::Inline(_))));
                }
            }
            Op::Join { how: Wait::Get | Wait::Help | Wait::HelpAny | Wait::Steal, .. } => {
                for helped in routes.covered(id).filter(|it| routes.may_help(id, it.site)) {
                    self.arrive(
                        routes.locations_of(routes.sites[helped.site].child).start,
                        &on_top,
                    );
                }
                for pool in here.iter().filter_map(|place| place.host()) {
                    self.is_stolen_from[pool] |= routes.may_steal(id, pool);
                }
            }
            Op::Shutdown { pool, now } => {
                if !self.still_open.contains(&pool) {
                    self.closes[pool] = true;
                    self.closes_now[pool] |= now;
                }
            }
            Op::End { failed } => self.fails[location.kind] |= failed,
            Op::Subtract { .. }
            | Op::Add { .. }
            | Op::AwaitAtLeast { .. }
            | Op::Choose
            | Op::Fail
            | Op::AwaitTermination(_)
            | Op::UnknownWait => {}
        }
        for (exit, next) in self.exits(id).collect::<Vec<_>>() {
            let stays = exit == Exit::Failed && matches!(location.op, Op::Resubmit(_));
            self.arrive(next, if stays { &here } else { &onward });
        }
    }

    fn arrive(&mut self, location: LocationId, places: &[Placement]) {
        for &place in places {
            if let Err(at) = self.places[location].binary_search(&place) {
                self.places[location].insert(at, place);
            }
        }
    }

    /// The placements with which a task may start after this pool has admitted it.
    fn out_of_queue(&self, pool: PoolId) -> Vec<Placement> {
        let stolen = self.is_stolen_from[pool].then_some(Placement::Stolen(pool));
        [Placement::Worker(pool)].into_iter().chain(stolen).collect()
    }

    /// Marks the sites whose children may be left unfinished when a task leaves this location. A
    /// site stops being pending when a join deals with its children, or when the task ends or
    /// fails.
    fn note_orphans(&mut self, id: LocationId) {
        let (routes, location) = (self.routes, &self.routes.locations[id]);
        for (exit, next) in self.exits(id).collect::<Vec<_>>() {
            let has_sent = |&own: &SiteId| exit == Exit::Next || routes.sites[own].count.most > 1;
            let own = routes.site_at(location.point).filter(has_sent);
            let kept = &routes.locations[next].pending;
            // One failed child lets the waiter give up on the others.
            let covered = routes.covered(id).map(|it| it.site);
            let failing: Vec<_> =
                covered.filter(|&it| self.fails[routes.sites[it].child]).collect();
            for site in location.pending.iter().map(|it| it.site).chain(own) {
                self.leaves_orphans[site] |= if routes.covers(id, site) {
                    self.is_cut_short(id)
                        || failing.iter().any(|&it| it != site || routes.sites[it].count.most > 1)
                } else {
                    kept.binary_search_by_key(&site, |it| it.site).is_err()
                };
            }
        }
    }

    pub fn is_reached(&self, location: LocationId) -> bool {
        !self.places[location].is_empty()
    }

    pub fn is_point_reached(&self, point: PointId) -> bool {
        self.routes.locations_at[point].clone().any(|location| self.is_reached(location))
    }

    /// The exits that may be taken from a location.
    pub fn exits(&self, id: LocationId) -> impl Iterator<Item = (Exit, LocationId)> {
        let location = &self.routes.locations[id];
        let is_ruled_out =
            matches!(location.op, Op::Shutdown { pool, .. } if self.still_open.contains(&pool));
        let exits = if self.is_reached(id) && !is_ruled_out { &location.exits[..] } else { &[] };
        exits.iter().copied().filter(move |&(exit, _)| {
            exit != Exit::Failed || self.rejects(location.point) || self.gives_up(id)
        })
    }

    /// The locations of a kind that a task can reach if it begins at a location for which
    /// `is_start` holds, and takes only exits for which `is_open` holds.
    pub fn reachable(
        &self,
        kind: KindId,
        is_start: impl Fn(LocationId) -> bool,
        is_open: impl Fn(LocationId, Exit) -> bool,
    ) -> Vec<LocationId> {
        let locations = self.routes.locations_of(kind);
        let mut reached: Vec<bool> = locations.clone().map(is_start).collect();
        for id in locations.clone() {
            if reached[id - locations.start] {
                let exits = self.exits(id).filter(|&(exit, _)| is_open(id, exit));
                exits.for_each(|(_, next)| reached[next - locations.start] = true);
            }
        }
        locations
            .clone()
            .filter(|&id| reached[id - locations.start] && self.is_reached(id))
            .collect()
    }

    /// Whether a time-out or an interrupt may end the operation at a location.
    pub fn is_cut_short(&self, id: LocationId) -> bool {
        let location = &self.routes.locations[id];
        let early_exits = self.routes.program.points[location.point].early_exits;
        let is_always_served = matches!(location.op,
            Op::Subtract { counter: Counter::Permit(permit), .. } if !self.overflows.times_out[permit]);
        let mut hosts = self.places[id].iter().filter_map(|place| place.host());
        (early_exits.timeout && !is_always_served)
            || (early_exits.interrupt && hosts.any(|pool| self.closes_now[pool]))
    }

    /// Whether a task may give up the operation at a location, because of a time-out, an interrupt
    /// or a failed child.
    pub fn gives_up(&self, id: LocationId) -> bool {
        let routes = self.routes;
        self.is_cut_short(id)
            || routes.covered(id).any(|it| self.fails[routes.sites[it.site].child])
    }

    /// Every position that a task may have at a location.
    pub fn positions(&self, id: LocationId) -> Vec<Position> {
        let (routes, location) = (self.routes, &self.routes.locations[id]);
        let at = |place, beneath| Position { location: id, place, beneath };
        let hosts_child = match routes.site_at(location.point) {
            Some(_) => self.runs_in_caller(location.point),
            None => routes.covered(id).any(|it| routes.may_help(id, it.site)),
        };
        let mut positions = Vec::new();
        for &place in &self.places[id] {
            positions.push(at(place, Beneath::Nothing));
            positions.extend(hosts_child.then_some(at(place, Beneath::Child)));
            let steals = place.host().is_some_and(|pool| routes.may_steal(id, pool));
            positions.extend(steals.then_some(at(place, Beneath::Stolen)));
        }
        let mut off_thread = Vec::new();
        if let Op::Resubmit(pool) = location.op {
            off_thread.extend(self.has_queue(pool).then_some(Placement::Queued(pool)));
            off_thread.extend(self.drops(location.point).then_some(Placement::Dropped));
        } else if matches!(location.op, Op::Join { how: Wait::Callback, .. }) {
            off_thread.push(Placement::Suspended);
        }
        let off_thread = off_thread.into_iter().filter(|_| self.is_reached(id));
        positions.extend(off_thread.map(|place| at(place, Beneath::Nothing)));
        positions
    }

    /// The positions at a location in which a task can be stuck.
    pub fn stuck_positions(&self, location: LocationId) -> Vec<Position> {
        let mut positions = self.positions(location);
        positions.retain(|position| !position.is_running() || self.routes.blocks(location));
        positions
    }

    /// The most submissions that these points make in a whole run.
    pub fn submissions(&self, points: &mut dyn Iterator<Item = PointId>) -> AtMost {
        let routes = self.routes;
        let mut each = points.map(|point| {
            let most = routes.site_at(point).map_or(1, |site| routes.sites[site].count.most);
            self.in_all[routes.program.points[point].kind]?.checked_mul(most)
        });
        each.try_fold(0, |total: u64, more| total.checked_add(more?))
    }

    /// The fewest children that a task has submitted once it is past a site, dropped children
    /// included.
    pub fn least_sent(&self, site: SiteId) -> u64 {
        let site = &self.routes.sites[site];
        if site.catches && self.rejects(site.point) { 0 } else { site.count.least }
    }

    /// If a point submits to a pool, returns that pool and its policy.
    fn target(&self, point: PointId) -> Option<(PoolId, Policy)> {
        let program = self.routes.program;
        program.effects(point).submits_to.map(|pool| (pool, program.pools[pool].policy))
    }

    /// Whether a submission at this point may be rejected.
    pub fn rejects(&self, point: PointId) -> bool {
        self.target(point).is_some_and(|(pool, policy)| match policy {
            Policy::Abort => self.closes[pool] || self.overflows.saturates[point],
            Policy::Block => self.closes[pool],
            Policy::CallerRuns | Policy::Discard | Policy::DiscardOldest => false,
        })
    }

    /// Whether a task that is submitted at this point may be dropped, either at once or from the
    /// queue.
    pub fn drops(&self, point: PointId) -> bool {
        self.target(point).is_some_and(|(pool, policy)| match policy {
            Policy::Abort | Policy::Block => self.closes_now[pool] && self.has_queue(pool),
            Policy::CallerRuns => self.closes[pool],
            Policy::Discard | Policy::DiscardOldest => {
                self.closes[pool] || self.overflows.saturates[point]
            }
        })
    }

    pub fn runs_in_caller(&self, point: PointId) -> bool {
        self.overflows.saturates[point]
            && self.target(point).is_some_and(|(_, policy)| policy == Policy::CallerRuns)
    }

    /// Whether this site's children may run on their parent's thread.
    pub fn runs_inline(&self, id: SiteId) -> bool {
        let (routes, site) = (self.routes, &self.routes.sites[id]);
        self.runs_in_caller(site.point)
            || site.pending_at.iter().any(|&at| routes.covers(at, id) && routes.may_help(at, id))
    }

    /// The pools that may reject or drop work.
    pub fn shedding_pools(&self) -> Vec<PoolId> {
        let sheds = |&point: &PointId| {
            self.is_point_reached(point) && (self.rejects(point) || self.drops(point))
        };
        (0..self.closes.len())
            .filter(|&pool| self.routes.submit_points[pool].iter().any(sheds))
            .collect()
    }
}
