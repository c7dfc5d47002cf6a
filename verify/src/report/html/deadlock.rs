//! The wait-for graph of a trace, as boxes with captions.

use std::collections::{BTreeMap, BTreeSet};

use super::diagram::{self, Diagram};
use poolproof_trace::prose::counted;
use poolproof_trace::wait_graph::{Node, WaitGraph};
use poolproof_trace::{Stuck, Trace, Words, cycle, printable, stuck};

/// The sentences of the shortest cycle, if there is one, and the whole graph.
pub(super) fn draw(trace: &Trace) -> (Vec<String>, Diagram) {
    let (words, graph) = (Words::new(trace), WaitGraph::new(&trace.stuck));
    let cycle = cycle::shortest(&graph).unwrap_or_default();
    let groups = (0..graph.groups.len()).map(Node::Group);
    let awaited = graph.edges.keys().map(|&(_, to, _)| to);
    let mut nodes = Vec::from_iter(groups.chain(awaited).collect::<BTreeSet<_>>());
    // The layout starts from the last node, and clients are the last groups.
    nodes.sort_by_key(|node| matches!(node, Node::Group(_)));
    let index: BTreeMap<_, _> = nodes.iter().copied().zip(0..).collect();

    let captioned = |&node: &Node| {
        let (title, detail) = caption(&words, &graph, &trace.stuck, node);
        let in_cycle = cycle.iter().any(|link| link.0 == node);
        diagram::Node { title, detail, is_resource: !matches!(node, Node::Group(_)), in_cycle }
    };
    let boxes: Vec<_> = nodes.iter().map(captioned).collect();
    let edges: Vec<_> = graph.edges.keys().map(|(from, to, _)| (index[from], index[to])).collect();
    let sentences = cycle.iter().map(|&link| printable(&cycle::sentence(&words, &graph, link)));
    (sentences.collect(), diagram::draw(&boxes, &edges))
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
        Node::Signal(signal) => (words.signal(signal).to_owned(), "a signal".to_owned()),
        Node::Dropped(pool) => {
            (format!("dropped by {}", words.pool(pool)), "a dropped task never ends".to_owned())
        }
    }
}
