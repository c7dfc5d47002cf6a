//! The wait-for graph as a column of boxes, with arrows between and around them.

use std::collections::BTreeSet;

use serde::Serialize;

use poolproof_trace::Stuck;
use poolproof_trace::cycle::Link;
use poolproof_trace::printable;
use poolproof_trace::prose::counted;
use poolproof_trace::stuck;
use poolproof_trace::wait_graph::{Node, WaitGraph};
use poolproof_trace::words::Words;

const MOST_BOXES: usize = 16;
// In pixels.
const WIDTH: usize = 900;
const BOX_WIDTH: usize = 600;
const BOX_HEIGHT: usize = 64;
const PITCH: usize = 96;
const LEFT: usize = (WIDTH - BOX_WIDTH) / 2;

#[derive(Serialize)]
pub(super) struct Diagram {
    width: usize,
    height: usize,
    boxes: Vec<Shape>,
    arrows: Vec<Arrow>,
    /// How many nodes have no box.
    omitted: usize,
}

#[derive(Serialize)]
struct Shape {
    /// x, y, width and height.
    frame: [usize; 4],
    title: String,
    detail: String,
    is_resource: bool,
    in_cycle: bool,
}

#[derive(Serialize)]
struct Arrow {
    /// An SVG path.
    path: String,
    in_cycle: bool,
}

pub(super) fn draw(words: &Words, graph: &WaitGraph, stuck: &Stuck, cycle: &[Link]) -> Diagram {
    let in_cycle = |node: Node| cycle.iter().any(|link| link.0 == node);
    let all = waiters_first(graph);
    let mut kept = all.clone();
    kept.sort_by_key(|&node| (!in_cycle(node), matches!(node, Node::Group(_)), node));
    kept.truncate(MOST_BOXES);
    let rows: Vec<_> = all.iter().copied().filter(|node| kept.contains(node)).collect();

    let shape = |(row, &node): (usize, &Node)| {
        let (title, detail) = caption(words, graph, stuck, node);
        Shape {
            frame: [LEFT, row * PITCH, BOX_WIDTH, BOX_HEIGHT],
            title: printable(&title),
            detail: printable(&detail),
            is_resource: !matches!(node, Node::Group(_)),
            in_cycle: in_cycle(node),
        }
    };
    let row = |node| rows.iter().position(|&other| other == node);
    let pairs: BTreeSet<_> = graph.edges.keys().map(|&(from, to, _)| (from, to)).collect();
    let arrow = |(from, to)| {
        let in_cycle = cycle.iter().any(|link| (link.0, link.1) == (from, to));
        Some(Arrow { path: path(row(from)?, row(to)?), in_cycle })
    };
    Diagram {
        width: WIDTH,
        height: (rows.len() * PITCH).saturating_sub(PITCH - BOX_HEIGHT),
        boxes: rows.iter().enumerate().map(shape).collect(),
        arrows: pairs.into_iter().filter_map(arrow).collect(),
        omitted: all.len() - rows.len(),
    }
}

/// Every node, in reverse postorder from the clients, so that only cycles point upwards.
fn waiters_first(graph: &WaitGraph) -> Vec<Node> {
    let (mut seen, mut order) = (BTreeSet::new(), Vec::new());
    let mut stack: Vec<_> = (0..graph.groups.len()).map(|id| (Node::Group(id), false)).collect();
    while let Some((node, is_done)) = stack.pop() {
        if is_done {
            order.push(node);
        } else if seen.insert(node) {
            stack.push((node, true));
            stack.extend(graph.edges_from(node).map(|(to, ..)| (to, false)));
        }
    }
    order.reverse();
    order
}

fn caption(words: &Words, graph: &WaitGraph, stuck: &Stuck, node: Node) -> (String, String) {
    let total = graph.edges_from(node).map(|(.., count)| count).sum();
    match node {
        Node::Group(index) => {
            let group = &graph.groups[index];
            (stuck::who(words, group), stuck::doing(words, group))
        }
        Node::Pool(pool) => {
            let queued = counted(stuck.queues.get(pool).map_or(0, Vec::len) as u64, "task");
            let detail = format!("{}, none free; {queued} queued", counted(total, "worker"));
            (format!("pool {}", words.pool(pool)), detail)
        }
        Node::Permit(permit) => {
            (words.permit(permit).to_owned(), format!("{}, none free", counted(total, "permit")))
        }
        Node::Dropped(pool) => {
            (format!("dropped by {}", words.pool(pool)), "a dropped task never ends".to_owned())
        }
    }
}

/// Straight down to the next row; around the right to a lower one, and the left to a higher one.
fn path(from: usize, to: usize) -> String {
    if to == from + 1 {
        return format!("M{} {} V{}", WIDTH / 2, from * PITCH + BOX_HEIGHT, to * PITCH);
    }
    let reach = (40 + 22 * from.abs_diff(to)).min(LEFT);
    let (edge, bend) =
        if to > from { (WIDTH - LEFT, WIDTH - LEFT + reach) } else { (LEFT, LEFT - reach) };
    let (start, end) = (from * PITCH + BOX_HEIGHT * 2 / 3, to * PITCH + BOX_HEIGHT / 3);
    format!("M{edge} {start} C{bend} {start} {bend} {end} {edge} {end}")
}
