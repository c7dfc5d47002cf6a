//! Finds the shortest cycle of a wait-for graph, and describes each of its edges in a sentence.

use std::collections::{BTreeMap, VecDeque};

use crate::prose::counted;
use crate::stuck::{inside, wanted};
use crate::wait_graph::{Reason, WaitGraph, WaitNode, Want};
use crate::words::Words;

/// One edge of a [`WaitGraph`]: the node that waits, the node that it waits for, and the reason.
pub type WaitEdge = (WaitNode, WaitNode, Reason);

/// Returns the shortest cycle through a pool, permit or signal, starting at the group that waits
/// for that resource.
///
/// If there is no such cycle, it returns the shortest cycle among groups alone, which stealing can
/// create. It returns `None` if every chain of waits ends at something that is permanently lost,
/// such as a dropped task.
pub fn shortest(graph: &WaitGraph) -> Option<Vec<WaitEdge>> {
    let mut nodes: Vec<_> = graph.edges.keys().map(|&(from, ..)| from).collect();
    nodes.dedup();
    let (groups, resources) =
        nodes.into_iter().partition(|node| matches!(node, WaitNode::Group(_)));
    let through = |starts: Vec<WaitNode>| {
        starts.into_iter().filter_map(|start| cycle_through(graph, start)).min_by_key(Vec::len)
    };
    let mut cycle = through(resources).or_else(|| through(groups))?;
    cycle.rotate_right(1);
    Some(cycle)
}

/// Finds the shortest cycle through `start`, by breadth-first search.
fn cycle_through(graph: &WaitGraph, start: WaitNode) -> Option<Vec<WaitEdge>> {
    let mut reached_by = BTreeMap::<WaitNode, WaitEdge>::new();
    let mut frontier = VecDeque::from([start]);
    while !reached_by.contains_key(&start) {
        let from = frontier.pop_front()?;
        for (to, reason, _) in graph.edges_from(from) {
            reached_by.entry(to).or_insert_with(|| {
                frontier.push_back(to);
                (from, to, reason)
            });
        }
    }
    let mut cycle = vec![reached_by[&start]];
    while let Some(&(from, ..)) = cycle.last().filter(|link| link.0 != start) {
        cycle.push(reached_by[&from]);
    }
    cycle.reverse();
    Some(cycle)
}

/// Says why the edge's first node cannot move before its second node does.
pub fn sentence(words: &Words, graph: &WaitGraph, link: WaitEdge) -> String {
    // `share` counts the workers or permits that this sentence is about, out of `total`. It
    // includes other groups that are in the same kind of task or hold the same permit, even if they
    // wait for something else.
    let outermost = |node| match node {
        WaitNode::Group(group) => Some(graph.groups[group].members[0].stack[0].kind),
        _ => None,
    };
    let (mut share, mut total) = (0, 0);
    for (to, reason, count) in graph.edges_from(link.0) {
        let is_alike = reason != Reason::Occupied || outermost(to) == outermost(link.1);
        share += if reason == link.2 && is_alike { count } else { 0 };
        total += count;
    }
    let portion = |noun: &str| match (share, total) {
        (1, 1) => format!("its only {noun} is"),
        (2, 2) => format!("both {noun}s are"),
        _ if share == total => format!("all {} are", counted(total, noun)),
        (1, _) => format!("1 of its {} is", counted(total, noun)),
        _ => format!("{share} of its {} are", counted(total, noun)),
    };
    let queued_in = |node| match node {
        WaitNode::Pool(pool) => format!(", queued in {}", words.pool(pool)),
        _ => String::new(),
    };
    match link {
        (WaitNode::Group(group), _, Reason::Wants(want)) => {
            let waiter = graph.groups[group].members[0];
            let who = inside(&waiter, |task| words.actors(task.kind, 1))
                .unwrap_or_else(|| words.actors(waiter.innermost().kind, 1));
            let state = if waiter.thread.is_none() { ", suspended," } else { "" };
            format!("{who}{state} waits for {}", wanted(words, want, 1, 1))
        }
        (WaitNode::Pool(pool), WaitNode::Group(group), _) => {
            let task = words.actors(graph.groups[group].members[0].stack[0].kind, 1);
            let rest = if share < total { ", the rest in other tasks" } else { "" };
            let (state, workers) = match words.misses_wake_up(pool) {
                true => ("has woken no other worker", portion("busy worker")),
                false => ("has no free worker", portion("worker")),
            };
            format!("{} {state}: {workers} stuck in {task}{rest}", words.pool(pool))
        }
        (WaitNode::Permit(permit), to, Reason::Held(kind)) => {
            let holders = if share == 1 { words.actors(kind, 1) } else { words.plural(kind) };
            let (name, place) = (words.permit(permit), queued_in(to));
            let mut wants = graph.groups.iter().flat_map(|group| &group.wants);
            if wants.any(|it| matches!(it.0, Want::Permit(wanted, 2..) if wanted == permit)) {
                let held = counted(share, "permit");
                format!(
                    "{name} has too few permits free for the first waiter: {held} held by {holders}{place}"
                )
            } else {
                format!("{name} has none free: {} held by {holders}{place}", portion("permit"))
            }
        }
        (WaitNode::Signal(signal), to, Reason::Unsignalled(kind)) => {
            format!(
                "{} depends on {}{}",
                words.signal(signal),
                words.actors(kind, 1),
                queued_in(to)
            )
        }
        _ => unreachable!("each reason belongs to one kind of node"),
    }
}
