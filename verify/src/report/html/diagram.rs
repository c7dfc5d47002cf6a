//! Lays out a wait-for graph as a column of boxes, with arrows between and beside them.
//!
//! This module assigns only rows and lanes. The browser places them on a CSS grid, so that boxes
//! grow with their text at any page width.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use poolproof_trace::printable;

/// One box of the diagram.
#[derive(Clone, Debug, Serialize)]
pub struct Node {
    /// The threads or the resource that the box stands for.
    pub title: String,
    /// What the threads are doing, or how full the resource is.
    pub detail: String,
    /// Whether the box stands for a resource, such as a pool or a lock, rather than for waiting
    /// threads.
    pub is_resource: bool,
    /// Whether the box is part of the cycle. Such boxes are drawn in red.
    pub in_cycle: bool,
}

/// One arrow: the box at index `from` waits for the box at index `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    /// The index of the box that waits.
    pub from: usize,
    /// The index of the box that is waited for. If it equals `from`, the arrow is a loop.
    pub to: usize,
    /// Whether the wait is only a guess. Such arrows are dashed.
    pub is_guess: bool,
}

#[derive(Serialize)]
pub(super) struct Diagram {
    rows: Vec<Row>,
    arrows: Vec<Arrow>,
    /// The number of lanes on the side that needs more. A lane is a vertical track for arrows
    /// beside the boxes.
    lanes: usize,
}

#[derive(Serialize)]
struct Row {
    node: Node,
    /// The rows that this row waits for, numbered from 1.
    targets: Vec<usize>,
    /// The rows that this row is only guessed to wait for.
    guesses: Vec<usize>,
}

#[derive(Serialize)]
struct Arrow {
    from: usize,
    to: usize,
    /// The arrow's CSS classes: "next" goes straight down to the next box, "down" passes on the
    /// right, "up" passes on the left, and "up loop" returns to the same box.
    way: &'static str,
    /// The arrow's lane, numbered outwards from 1.
    lane: usize,
    in_cycle: bool,
    is_guess: bool,
}

/// Lays out the boxes in `nodes` and the arrows in `edges`.
pub(super) fn draw(nodes: &[Node], edges: &[Edge]) -> Diagram {
    // Merge duplicate edges. The result is a guess only if every duplicate is a guess.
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
    // Where arrows overlap, certain waits are drawn over guesses, and the cycle is drawn over other
    // waits.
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

/// Returns the nodes in reverse postorder, starting the search from the last node. In that order,
/// only an edge that closes a cycle points upwards.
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

/// Assigns each arrow on one side to the innermost free lane, and returns the number of lanes.
/// Arrows that point to the same box share a lane.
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
