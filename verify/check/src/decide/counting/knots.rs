//! Finds where a deadlock could be, from what can wait on what.
//!
//! In a deadlock each stuck task waits on another, or on something that never comes. Following
//! those waits leads to such a dead end or round a cycle. A *knot* is a strongly connected part of
//! the graph of possible waits that has either. With no knot there is no deadlock, at any load.
//!
//! Some waits go *forward*, to a task that got its thread later than the waiter last did: one on
//! top of it, or a child that it has submitted since. Those alone form no cycle.

use std::ops::Range;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use super::assumptions::Assumptions;
use super::counts::{Moment, Scope};
use super::position::{Beneath, Place, Position};
use super::signals;
use crate::program::{Counter, Resource};
use crate::scenario::{KindId, PermitId, PoolId};

/// Something that is so for good.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    /// A task is stuck here.
    At(Position),
    /// One of this kind is stuck.
    Kind(KindId),
    /// One of this kind is stuck in this inline place.
    Inline(KindId, Place),
    /// A task that was stolen from this pool is stuck.
    Stolen(PoolId),
    /// This pool takes no task from its queue, or from a submitter.
    Jammed(PoolId),
    /// Some of these permits are held.
    Held(PermitId),
}

/// What can wait on what.
#[derive(Default)]
struct Graph {
    /// Each edge says whether it is sure to go forward. A dead end has an edge to itself.
    waits: DiGraph<Node, bool>,
    ids: FxHashMap<Node, NodeIndex>,
}

impl Graph {
    fn new(given: &Assumptions) -> Self {
        let (routes, program) = (given.routes, given.routes.program);
        let stations = 0..routes.stations.len();
        let positions: Vec<_> =
            stations.clone().flat_map(|it| given.lasting_positions(it)).collect();

        let mut is_dropped = vec![false; program.code.len()];
        let mut leaks = vec![false; program.scenario.permits.len()];
        let dropped = positions.iter().filter(|it| it.place == Place::Dropped).map(|it| it.station);
        dropped.clone().for_each(|station| is_dropped[routes.stations[station].kind] = true);
        let ends =
            stations.filter(|&it| routes.stations[it].exits.is_empty() && given.is_reached(it));
        let holds = dropped.chain(ends).flat_map(|it| program.held(routes.stations[it].point));
        holds.for_each(|hold| leaks[hold.permit] = true);

        let mut graph = Self::default();
        for &position in positions.iter().filter(|it| it.place != Place::Dropped) {
            graph.add_holder(given, position);
            graph.add_waiter(given, position, &is_dropped, &leaks);
        }
        for pool in
            (0..program.pools.len()).filter(|&it| given.strands(it) && !given.outlasts_closing(it))
        {
            graph.add(Node::Jammed(pool), Node::Jammed(pool), false);
        }
        graph
    }

    fn add(&mut self, from: Node, to: Node, is_forward: bool) {
        let [from, to] = [from, to]
            .map(|node| *self.ids.entry(node).or_insert_with(|| self.waits.add_node(node)));
        self.waits.add_edge(from, to, is_forward);
    }

    /// What a task that is stuck here holds up.
    fn add_holder(&mut self, given: &Assumptions, position: Position) {
        let (here, station) = (Node::At(position), &given.routes.stations[position.station]);
        self.add(Node::Kind(station.kind), here, true);
        // Where some waits spare the queue, the task at the top of a worker's stack tells whether
        // that worker jams the pool. A full queue can block submitters behind any worker.
        let goes_by_top = |pool| {
            given.has_harmless_waits(pool)
                && given.spares_limit(pool).is_none()
                && given.full_queue(pool).is_none()
        };
        if let Some(pool) = position.place.host().filter(|&pool| goes_by_top(pool))
            && position.is_running()
            && !given.routes.spares_the_queue(position.station, pool)
        {
            self.add(Node::Jammed(pool), here, false);
        }
        match position.place {
            Place::Worker(pool) if goes_by_top(pool) => {}
            Place::Worker(pool) => self.add(Node::Jammed(pool), here, false),
            Place::Inline(_) => self.add(Node::Inline(station.kind, position.place), here, true),
            Place::Stolen(pool) => self.add(Node::Stolen(pool), here, true),
            Place::Client | Place::Suspended | Place::Queued(_) | Place::Dropped => {}
        }
        for hold in given.routes.program.held(station.point) {
            self.add(Node::Held(hold.permit), here, false);
        }
    }

    /// What it may be stuck on. `is_dropped` is by kind, and `leaks` by permit.
    fn add_waiter(
        &mut self,
        given: &Assumptions,
        at: Position,
        is_dropped: &[bool],
        leaks: &[bool],
    ) {
        let (routes, here) = (given.routes, Node::At(at));
        let station = &routes.stations[at.station];
        let resource = match (at.beneath, at.place) {
            (Beneath::Child, place) => {
                let covered = routes.covered(at.station).map(|it| it.site);
                let helped = covered.filter(|&site| routes.may_help(at.station, site));
                for site in helped.chain(routes.site_at(station.point)) {
                    let child = Node::Inline(routes.sites[site].child, place.on_top(routes));
                    self.add(here, child, true);
                }
                return;
            }
            (Beneath::Stolen, place) => {
                return place
                    .host()
                    .into_iter()
                    .for_each(|it| self.add(here, Node::Stolen(it), true));
            }
            (Beneath::Nothing, Place::Queued(pool)) => Some(Resource::Room(pool)),
            (Beneath::Nothing, Place::Suspended) => Some(Resource::Children),
            (Beneath::Nothing, _) => routes.program.facts(station.point).blocks_on,
        };
        match resource {
            None => {}
            Some(Resource::Room(pool)) => self.add(here, Node::Jammed(pool), false),
            Some(Resource::Children) => {
                for pending in routes.covered(at.station) {
                    let site = &routes.sites[pending.site];
                    self.add(here, Node::Kind(site.child), pending.is_fresh);
                    let takes_it = routes.must_help(at.station, pending.site)
                        || (at.place.host() == Some(site.pool)
                            && routes.must_steal(at.station, site.pool));
                    if given.has_queue(site.pool) && !takes_it {
                        self.add(here, Node::Jammed(site.pool), false);
                    }
                    if given.drops(site.point) || is_dropped[site.child] {
                        self.add(here, here, false);
                    }
                }
            }
            Some(Resource::More(Counter::Permit(permit))) => {
                self.add(here, Node::Held(permit), false);
                if leaks[permit] {
                    self.add(here, here, false);
                }
            }
            // Who would end these waits is not a holder of anything, so each may be a dead end.
            Some(
                Resource::More(Counter::Signal(_))
                | Resource::Less(_)
                | Resource::Termination(_)
                | Resource::Unknown,
            ) => self.add(here, here, false),
        }
    }
}

/// The knots of some runs, each after all those that it can wait on.
pub struct Knots<'a> {
    given: &'a Assumptions<'a>,
    knots: Vec<Vec<Node>>,
    /// For each node that leads to a knot: the last that it leads to.
    last_knot: FxHashMap<Node, usize>,
}

impl<'a> Knots<'a> {
    pub fn new(given: &'a Assumptions<'a>) -> Self {
        let graph = Graph::new(given).waits;
        // Each component comes after all the components that it leads to.
        let parts = kosaraju_scc(&graph);
        let mut part_of = vec![0; graph.node_count()];
        for (index, part) in parts.iter().enumerate() {
            part.iter().for_each(|node| part_of[node.index()] = index);
        }
        let part = |node: NodeIndex| part_of[node.index()];
        let mut is_knot = vec![false; parts.len()];
        for edge in graph.raw_edges().iter().filter(|edge| !edge.weight) {
            is_knot[part(edge.source())] |= part(edge.source()) == part(edge.target());
        }
        let (mut knots, mut last) = (Vec::new(), vec![None; parts.len()]);
        for (index, nodes) in parts.iter().enumerate() {
            let onward = nodes.iter().flat_map(|&node| graph.neighbors(node));
            last[index] = onward.filter_map(|node| last[part(node)]).max();
            if is_knot[index] {
                last[index] = Some(knots.len());
                knots.push(nodes.iter().map(|&node| graph[node]).collect());
            }
        }
        let leading = graph.node_indices().filter_map(|it| Some((graph[it], last[part(it)]?)));
        Self { given, knots, last_knot: leading.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.knots.is_empty()
    }

    /// The knots in the groups that are counted together, in order.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let all = self.knots.len();
        let size = if Scope::counts_all(self.given) { all.max(1) } else { 1 };
        (0..all).step_by(size).map(move |first| first..first + size)
    }

    pub fn nodes(&self, group: Range<usize>) -> impl Iterator<Item = Node> {
        self.knots[group].iter().flatten().copied()
    }

    /// What to count for a deadlock in these knots, given that there is none in an earlier one.
    /// Nothing is then stuck where it could only wait on those.
    pub fn scope(&self, group: Range<usize>) -> Scope {
        let (given, routes) = (self.given, self.given.routes);
        let lasts = |node| self.last_knot.get(&node).is_some_and(|&last| last >= group.start);
        let mut kinds = vec![false; routes.program.code.len()];
        for node in self.nodes(group.clone()) {
            let Node::At(position) = node else { continue };
            let station = &routes.stations[position.station];
            kinds[station.kind] = true;
            // It takes all who fill the pool, or all who use the signal, to rule those waits out.
            if let Some(Resource::Room(pool)) = routes.program.facts(station.point).blocks_on {
                let inlets = routes.inlets[pool].iter();
                inlets.for_each(|&point| kinds[routes.program.points[point].kind] = true);
            }
            if let Some(signal) = routes.signal_at(position.station) {
                signals::users(routes, signal).for_each(|kind| kinds[kind] = true);
            }
        }
        let positions = (0..routes.stations.len()).map(|station| {
            let mut positions = given.lasting_positions(station);
            positions.retain(|&it| it.place == Place::Dropped || lasts(Node::At(it)));
            positions
        });
        let pools = 0..routes.program.pools.len();
        Scope {
            moment: Moment::Stuck,
            kinds: Scope::with_ancestors(given, kinds),
            positions: positions.collect(),
            queues: pools.map(|it| given.has_queue(it) && lasts(Node::Jammed(it))).collect(),
        }
    }
}
