//! Finds where a deadlock could be, from the graph of what can wait for what.
//!
//! In a deadlock, each stuck task waits for another stuck task or for something that never comes.
//! The graph has an edge for each possible wait, and a self-loop for each wait that may never end
//! by itself. So every deadlock lies in a strongly connected component that contains a cycle. Such
//! a component is simply called a *cycle* here. A scenario with no cycle is safe at any load.
//!
//! An edge goes *forward* if it leads to a task that got its thread later than the waiter last did.
//! That is true of a task that runs on top of the waiter, and of a child that the waiter has
//! submitted since it last got a thread. Forward edges alone cannot form a cycle in any real state,
//! so a component counts only if it has an edge that is not forward.

use std::ops::Range;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use super::assumptions::Assumptions;
use super::counts::{Moment, Scope};
use super::position::{Beneath, Placement, Position};
use super::signals;
use crate::program::{Counter, Resource};
use crate::scenario::{KindId, PermitId, PoolId};

/// A condition that holds permanently in a deadlock.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Condition {
    /// A task is stuck here.
    At(Position),
    /// A task of this kind is stuck.
    Kind(KindId),
    /// A task of this kind is stuck while it runs inline, with this placement.
    Inline(KindId, Placement),
    /// A task that was stolen from this pool is stuck.
    Stolen(PoolId),
    /// This pool will never take another task from its queue or from a submitter.
    Jammed(PoolId),
    /// Some of these permits are held.
    Held(PermitId),
}

/// The graph of which conditions can be caused by which other conditions.
#[derive(Default)]
struct Graph {
    /// The weight of an edge says whether the edge is certain to go forward. A wait that may never
    /// end has a self-loop.
    waits: DiGraph<Condition, bool>,
    ids: FxHashMap<Condition, NodeIndex>,
}

impl Graph {
    fn new(given: &Assumptions) -> Self {
        let (routes, program) = (given.routes, given.routes.program);
        let locations = 0..routes.locations.len();
        let positions: Vec<_> =
            locations.clone().flat_map(|it| given.stuck_positions(it)).collect();

        let mut is_dropped = vec![false; program.code.len()];
        let mut leaks = vec![false; program.scenario.permits.len()];
        let dropped =
            positions.iter().filter(|it| it.place == Placement::Dropped).map(|it| it.location);
        dropped.clone().for_each(|location| is_dropped[routes.locations[location].kind] = true);
        let ends =
            locations.filter(|&it| routes.locations[it].exits.is_empty() && given.is_reached(it));
        let holds = dropped.chain(ends).flat_map(|it| program.held(routes.locations[it].point));
        holds.for_each(|hold| leaks[hold.permit] = true);

        let mut graph = Self::default();
        for &position in positions.iter().filter(|it| it.place != Placement::Dropped) {
            graph.add_holder(given, position);
            graph.add_waiter(given, position, &is_dropped, &leaks);
        }
        for pool in (0..program.pools.len())
            .filter(|&it| given.may_strand_tasks(it) && !given.only_own_workers_shut_down(it))
        {
            graph.add(Condition::Jammed(pool), Condition::Jammed(pool), false);
        }
        graph
    }

    fn add(&mut self, from: Condition, to: Condition, is_forward: bool) {
        let [from, to] = [from, to]
            .map(|node| *self.ids.entry(node).or_insert_with(|| self.waits.add_node(node)));
        self.waits.add_edge(from, to, is_forward);
    }

    /// Adds the edges from each condition that a task stuck in this position can be the cause of.
    fn add_holder(&mut self, given: &Assumptions, position: Position) {
        let (here, location) =
            (Condition::At(position), &given.routes.locations[position.location]);
        self.add(Condition::Kind(location.kind), here, true);
        // If some waits keep the queue moving, a stuck worker jams the pool only when the task at
        // the top of its stack is in another sort of wait. That does not hold for a bounded queue
        // or a limited number of spares, where any stuck worker can matter.
        let depends_on_top_task = |pool| {
            given.has_waits_that_keep_queue_moving(pool)
                && given.spares_limit(pool).is_none()
                && given.full_queue(pool).is_none()
        };
        if let Some(pool) = position.place.host().filter(|&pool| depends_on_top_task(pool))
            && position.is_running()
            && !given.routes.keeps_queue_moving(position.location, pool)
        {
            self.add(Condition::Jammed(pool), here, false);
        }
        match position.place {
            Placement::Worker(pool) if depends_on_top_task(pool) => {}
            Placement::Worker(pool) => self.add(Condition::Jammed(pool), here, false),
            Placement::Inline(_) => {
                self.add(Condition::Inline(location.kind, position.place), here, true)
            }
            Placement::Stolen(pool) => self.add(Condition::Stolen(pool), here, true),
            Placement::Client
            | Placement::Suspended
            | Placement::Queued(_)
            | Placement::Dropped => {}
        }
        for hold in given.routes.program.held(location.point) {
            self.add(Condition::Held(hold.permit), here, false);
        }
    }

    /// Adds the edges to whatever a task in this position may be stuck on. `is_dropped` is indexed
    /// by kind, and `leaks` by permit.
    fn add_waiter(
        &mut self,
        given: &Assumptions,
        at: Position,
        is_dropped: &[bool],
        leaks: &[bool],
    ) {
        let (routes, here) = (given.routes, Condition::At(at));
        let location = &routes.locations[at.location];
        let resource = match (at.beneath, at.place) {
            (Beneath::Child, place) => {
                let covered = routes.covered(at.location).map(|it| it.site);
                let helped = covered.filter(|&site| routes.may_help(at.location, site));
                for site in helped.chain(routes.site_at(location.point)) {
                    let child = Condition::Inline(routes.sites[site].child, place.on_top(routes));
                    self.add(here, child, true);
                }
                return;
            }
            (Beneath::Stolen, place) => {
                return place
                    .host()
                    .into_iter()
                    .for_each(|it| self.add(here, Condition::Stolen(it), true));
            }
            (Beneath::Nothing, Placement::Queued(pool)) => Some(Resource::Room(pool)),
            (Beneath::Nothing, Placement::Suspended) => Some(Resource::Children),
            (Beneath::Nothing, _) => routes.program.effects(location.point).blocks_on,
        };
        match resource {
            None => {}
            Some(Resource::Room(pool)) => self.add(here, Condition::Jammed(pool), false),
            Some(Resource::Children) => {
                for pending in routes.covered(at.location) {
                    let site = &routes.sites[pending.site];
                    self.add(here, Condition::Kind(site.child), pending.is_fresh);
                    let takes_it = routes.must_help(at.location, pending.site)
                        || (at.place.host() == Some(site.pool)
                            && routes.must_steal(at.location, site.pool));
                    if given.has_queue(site.pool) && !takes_it {
                        self.add(here, Condition::Jammed(site.pool), false);
                    }
                    if given.drops(site.point) || is_dropped[site.child] {
                        self.add(here, here, false);
                    }
                }
            }
            Some(Resource::HigherValue(Counter::Permit(permit))) => {
                self.add(here, Condition::Held(permit), false);
                if leaks[permit] {
                    self.add(here, here, false);
                }
            }
            // The task that would end such a wait holds nothing by which the graph could find it,
            // so the wait may never end.
            Some(
                Resource::HigherValue(Counter::Signal(_))
                | Resource::LowerValue(_)
                | Resource::Termination(_)
                | Resource::Unknown,
            ) => self.add(here, here, false),
        }
    }
}

/// The cycles of waits under some assumptions. Each cycle comes after the cycles that it can wait
/// for.
pub struct WaitCycles<'a> {
    given: &'a Assumptions<'a>,
    cycles: Vec<Vec<Condition>>,
    /// For each condition that leads to a cycle: the index of the last cycle that it leads to.
    last_cycle: FxHashMap<Condition, usize>,
}

impl<'a> WaitCycles<'a> {
    pub fn new(given: &'a Assumptions<'a>) -> Self {
        let graph = Graph::new(given).waits;
        // Each component comes after all the components that it leads to.
        let parts = kosaraju_scc(&graph);
        let mut part_of = vec![0; graph.node_count()];
        for (index, part) in parts.iter().enumerate() {
            part.iter().for_each(|node| part_of[node.index()] = index);
        }
        let part = |node: NodeIndex| part_of[node.index()];
        let mut is_cycle = vec![false; parts.len()];
        for edge in graph.raw_edges().iter().filter(|edge| !edge.weight) {
            is_cycle[part(edge.source())] |= part(edge.source()) == part(edge.target());
        }
        let (mut cycles, mut last) = (Vec::new(), vec![None; parts.len()]);
        for (index, nodes) in parts.iter().enumerate() {
            let onward = nodes.iter().flat_map(|&node| graph.neighbors(node));
            last[index] = onward.filter_map(|node| last[part(node)]).max();
            if is_cycle[index] {
                last[index] = Some(cycles.len());
                cycles.push(nodes.iter().map(|&node| graph[node]).collect());
            }
        }
        let leading = graph.node_indices().filter_map(|it| Some((graph[it], last[part(it)]?)));
        Self { given, cycles, last_cycle: leading.collect() }
    }

    /// The cycles in the groups that are counted together, in order.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let all = self.cycles.len();
        let size = if Scope::counts_all(self.given) { all.max(1) } else { 1 };
        (0..all).step_by(size).map(move |first| first..first + size)
    }

    pub fn nodes(&self, group: Range<usize>) -> impl Iterator<Item = Condition> {
        self.cycles[group].iter().flatten().copied()
    }

    /// The scope for a deadlock in this group of cycles, given that no earlier cycle has a
    /// deadlock. In that case no task is stuck in a position that can wait only for the earlier
    /// cycles.
    pub fn scope(&self, group: Range<usize>) -> Scope {
        let (given, routes) = (self.given, self.given.routes);
        let lasts = |node| self.last_cycle.get(&node).is_some_and(|&last| last >= group.start);
        let mut kinds = vec![Scope::counts_all(given); routes.program.code.len()];
        for node in self.nodes(group.clone()) {
            let Condition::At(position) = node else { continue };
            let location = &routes.locations[position.location];
            kinds[location.kind] = true;
            // Such a wait can be ruled out only by counting every kind that fills the pool or uses
            // the signal.
            if let Some(Resource::Room(pool)) = routes.program.effects(location.point).blocks_on {
                let submit_points = routes.submit_points[pool].iter();
                submit_points.for_each(|&point| kinds[routes.program.points[point].kind] = true);
            }
            if let Some(signal) = routes.signal_at(position.location) {
                signals::users(routes, signal).for_each(|kind| kinds[kind] = true);
            }
        }
        routes.add_ancestors(&mut kinds);
        let positions = (0..routes.locations.len()).map(|location| {
            let mut positions = given.stuck_positions(location);
            positions.retain(|&it| it.place == Placement::Dropped || lasts(Condition::At(it)));
            positions
        });
        let pools = 0..routes.program.pools.len();
        Scope {
            moment: Moment::Stuck,
            kinds,
            positions: positions.collect(),
            queues: pools.map(|it| given.has_queue(it) && lasts(Condition::Jammed(it))).collect(),
        }
    }
}
