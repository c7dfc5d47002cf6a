//! Picks the parts of a scenario that take part in its deadlock, and so are worth changing.

use std::collections::BTreeSet;

use crate::decide::Budget;
use crate::decide::counting::{self, Unproved};
use crate::program::Counter;
use crate::scenario::{KindId, PermitId, PoolId, Scenario, SignalId};
use poolproof_trace::wait_graph::{Reason, TaskLocation, WaitGraph, WaitNode, Want};
use poolproof_trace::words::ThreadGroup;
use poolproof_trace::{Trace, cycle};

/// The most suspects in each list.
const MOST: usize = 12;

/// The kinds, pools, permits and signals that take part in a deadlock. In each list, those of the
/// shortest cycle come first.
#[derive(Default)]
pub struct Suspects {
    /// The kinds that are stuck in a cycle, or that hold something that the cycle needs.
    pub waiters: Vec<KindId>,
    /// The kinds of task that a cycle waits for, and that are queued, dropped or refused room.
    pub held_up: Vec<KindId>,
    /// The kinds that wait for a cycle without being part of it. They also submit the tasks that
    /// form the cycle.
    pub victims: Vec<KindId>,
    /// The pools that hold up or drop a task.
    pub pools: Vec<PoolId>,
    /// The other pools with stuck workers.
    pub hosts: Vec<PoolId>,
    /// The permits that are waited for.
    pub permits: Vec<PermitId>,
    /// The signals that are waited for.
    pub signals: Vec<SignalId>,
}

impl Suspects {
    /// The suspects of a scenario that has no known deadlock. They are the parts that prevent a
    /// proof at any load.
    pub fn counted(scenario: &Scenario, budget: &Budget) -> Self {
        let mut found = Self::default();
        let Err(Unproved::HasSolution(counted)) = counting::prove_any_load(scenario, budget) else {
            return Self::first_few(scenario);
        };
        let innermost_first = scenario.parents_first().into_iter().rev();
        for kind in innermost_first.filter(|kind| counted.kinds.contains(kind)) {
            add(&mut found.waiters, kind);
            if scenario.pool_of(kind).is_some_and(|pool| counted.pools.contains(&pool)) {
                add(&mut found.held_up, kind);
            }
        }
        counted.pools.iter().chain(&counted.overflowing).for_each(|&it| add(&mut found.pools, it));
        for counter in counted.counters {
            match counter {
                Counter::Permit(permit) => add(&mut found.permits, permit),
                Counter::Signal(signal) => add(&mut found.signals, signal),
            }
        }
        found
    }

    fn first_few(scenario: &Scenario) -> Self {
        let first = |count: usize| (0..count).take(MOST).collect::<Vec<_>>();
        Self {
            waiters: first(scenario.kinds.len()),
            held_up: first(scenario.kinds.len()),
            pools: first(scenario.pools.len()),
            permits: first(scenario.permits.len()),
            signals: first(scenario.signals.len()),
            ..Self::default()
        }
    }

    /// The suspects of the deadlock that `trace` ends in.
    pub fn of(trace: &Trace) -> Self {
        let graph = WaitGraph::new(&trace.stuck);
        let causes = causes(&graph);
        let shortest = cycle::shortest(&graph).unwrap_or_default();
        let others = graph.edges.keys().filter(|(from, ..)| causes.contains(from));
        let mut found = Self::default();
        for &(from, to, reason) in shortest.iter().chain(others) {
            if let WaitNode::Group(group) = from {
                let stack = graph.groups[group].members[0].stack;
                stack.iter().rev().for_each(|actor| add(&mut found.waiters, actor.kind));
            }
            match (reason, to) {
                (
                    Reason::Wants(Want::Child(
                        kind,
                        TaskLocation::Queued(_) | TaskLocation::Dropped(_),
                    )),
                    _,
                )
                | (Reason::Wants(Want::Room(_, kind)), _) => add(&mut found.held_up, kind),
                (Reason::Held(kind) | Reason::Unsignalled(kind), WaitNode::Pool(_)) => {
                    add(&mut found.held_up, kind);
                    add(&mut found.waiters, kind);
                }
                _ => {}
            }
            match to {
                WaitNode::Pool(pool) | WaitNode::Dropped(pool) => add(&mut found.pools, pool),
                WaitNode::Permit(permit) => add(&mut found.permits, permit),
                WaitNode::Signal(signal) => add(&mut found.signals, signal),
                WaitNode::Group(_) => {}
            }
        }
        for waiter in graph.groups.iter().map(|group| group.members[0]) {
            let kinds = waiter.stack.iter().map(|actor| actor.kind);
            kinds
                .filter(|it| !found.waiters.contains(it))
                .for_each(|it| add(&mut found.victims, it));
            if let Some(ThreadGroup::Workers(pool)) = waiter.thread_group()
                && !found.pools.contains(&pool)
            {
                add(&mut found.hosts, pool);
            }
        }
        found
    }
}

/// The nodes that lie on a cycle or between cycles, or all of them if there is no cycle.
fn causes(graph: &WaitGraph) -> BTreeSet<WaitNode> {
    let all: BTreeSet<_> = graph.edges.keys().map(|&(from, ..)| from).collect();
    let mut left = all.clone();
    loop {
        let edges =
            graph.edges.keys().filter(|(from, to, _)| left.contains(from) && left.contains(to));
        let awaited: BTreeSet<_> = edges.map(|&(_, to, _)| to).collect();
        if awaited.len() == left.len() {
            return if left.is_empty() { all } else { left };
        }
        left = awaited;
    }
}

fn add(ids: &mut Vec<usize>, id: usize) {
    if ids.len() < MOST && !ids.contains(&id) {
        ids.push(id);
    }
}
