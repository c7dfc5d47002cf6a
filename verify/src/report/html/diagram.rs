//! A wait-for graph as a column of boxes, with arrows between and around them.
//!
//! The browser lays it out on a grid, so that boxes grow with their text at any width.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use poolproof_trace::printable;

/// One box.
#[derive(Clone, Debug, Serialize)]
pub struct Node {
    /// Who or what it is.
    pub title: String,
    /// What it does, or how full it is.
    pub detail: String,
    /// Whether it is a pool, lock or the like, and not a waiter.
    pub is_resource: bool,
    /// Whether it is part of the cycle, and so drawn in red.
    pub in_cycle: bool,
}

/// One arrow: the node at index `from` cannot move before the node at index `to` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    /// The waiter.
    pub from: usize,
    /// What it waits for. If this is the waiter itself, the arrow is a loop.
    pub to: usize,
    /// Whether the wait is only a guess, and so drawn dashed.
    pub is_guess: bool,
}

#[derive(Serialize)]
pub(super) struct Diagram {
    rows: Vec<Row>,
    arrows: Vec<Arrow>,
    /// How many lanes the busier side has.
    lanes: usize,
}

#[derive(Serialize)]
struct Row {
    node: Node,
    /// The rows that it waits for, from 1.
    targets: Vec<usize>,
    /// The rows that it is only guessed to wait for.
    guesses: Vec<usize>,
}

#[derive(Serialize)]
struct Arrow {
    from: usize,
    to: usize,
    /// Its CSS classes: "next" goes straight down, "down" around the right, "up" around the left,
    /// and "up loop" back to the same box.
    way: &'static str,
    /// How far out it swings, from 1.
    lane: usize,
    in_cycle: bool,
    is_guess: bool,
}

/// Lays out `nodes`, and `edges` between their indices.
pub(super) fn draw(nodes: &[Node], edges: &[Edge]) -> Diagram {
    // Whether each wait is a guess. One that is given both as a guess and as a fact is a fact.
    let mut waits = BTreeMap::new();
    for edge in edges {
        *waits.entry((edge.from, edge.to)).or_insert(true) &= edge.is_guess;
    }
    let leaving = |from| waits.range((from, 0)..(from + 1, 0));
    let order = waiters_first(nodes.len(), |from| leaving(from).map(|(&(_, to), _)| to));
    let mut row_of = vec![0; nodes.len()];
    order.iter().enumerate().for_each(|(row, &node)| row_of[node] = row);

    let arrow = |(&(source, target), &is_guess): (&(usize, usize), &bool)| {
        let (from, to) = (row_of[source], row_of[target]);
        let way = match to.checked_sub(from) {
            Some(1) => "next",
            Some(2..) => "down",
            Some(0) => "up loop",
            None => "up",
        };
        let in_cycle = nodes[source].in_cycle && nodes[target].in_cycle;
        Arrow { from, to, way, lane: 0, in_cycle, is_guess }
    };
    let mut arrows: Vec<_> = waits.iter().map(arrow).collect();
    let lanes = assign_lanes(&mut arrows, "up").max(assign_lanes(&mut arrows, "down"));
    // Where arrows share a lane, facts are drawn over guesses, and the cycle over the rest.
    arrows.sort_by_key(|arrow| (!arrow.is_guess, arrow.in_cycle));

    let row = |&index: &usize| {
        let Node { title, detail, .. } = &nodes[index];
        let rows = |guessed: bool| {
            let waits = leaving(index).filter(|&(_, &is_guess)| is_guess == guessed);
            Vec::from_iter(waits.map(|(&(_, to), _)| row_of[to] + 1).collect::<BTreeSet<_>>())
        };
        Row {
            node: Node { title: printable(title), detail: printable(detail), ..nodes[index] },
            targets: rows(false),
            guesses: rows(true),
        }
    };
    Diagram { rows: order.iter().map(row).collect(), arrows, lanes }
}

/// Every node, in reverse postorder from the last, so that only cycles point upwards.
fn waiters_first<I: Iterator<Item = usize>>(
    count: usize,
    targets: impl Fn(usize) -> I,
) -> Vec<usize> {
    let (mut seen, mut order) = (BTreeSet::new(), Vec::new());
    let mut stack: Vec<_> = (0..count).map(|node| (node, false)).collect();
    while let Some((node, is_done)) = stack.pop() {
        if is_done {
            order.push(node);
        } else if seen.insert(node) {
            stack.push((node, true));
            stack.extend(targets(node).map(|to| (to, false)));
        }
    }
    order.reverse();
    order
}

/// Gives the arrows of one side the innermost free lane, and returns how many lanes that takes.
/// Arrows to the same box share one.
fn assign_lanes(arrows: &mut [Arrow], way: &str) -> usize {
    let mut spans = BTreeMap::new();
    for Arrow { from, to, .. } in arrows.iter().filter(|arrow| arrow.way.starts_with(way)) {
        let (top, bottom) = spans.entry(*to).or_insert((*to, *to));
        (*top, *bottom) = (*from.min(top), *from.max(bottom));
    }
    let mut spans: Vec<_> = spans.into_iter().collect();
    spans.sort_by_key(|&(_, (top, bottom))| bottom - top);
    let (mut lanes, mut lane_to) = (Vec::<Vec<(usize, usize)>>::new(), BTreeMap::new());
    for (to, (top, bottom)) in spans {
        let is_free = |lane: &Vec<_>| lane.iter().all(|&(start, end)| end < top || bottom < start);
        let lane = lanes.iter().position(is_free).unwrap_or(lanes.len());
        lanes.resize(lanes.len().max(lane + 1), Vec::new());
        lanes[lane].push((top, bottom));
        lane_to.insert(to, lane + 1);
    }
    for arrow in arrows.iter_mut().filter(|arrow| arrow.way.starts_with(way)) {
        arrow.lane = lane_to[&arrow.to];
    }
    lanes.len()
}
