//! The wait-for graph of a trace, as boxes with captions.

use std::collections::{BTreeMap, BTreeSet};

use super::diagram::{self, Diagram, Edge};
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
    let edge = |from, to| Edge { from: index[from], to: index[to], is_guess: false };
    let edges: Vec<_> = graph.edges.keys().map(|(from, to, _)| edge(from, to)).collect();
    let sentences = cycle.iter().map(|&link| printable(&cycle::sentence(&words, &graph, link)));
    (sentences.collect(), diagram::draw(&boxes, &edges))
}

fn caption(words: &Words, graph: &WaitGraph, stuck: &Stuck, node: Node) -> (String, String) {
    let total = graph.edges_from(node).map(|(.., count)| count).fold(0, u64::saturating_add);
    match node {
        Node::Group(index) => {
            let group = &graph.groups[index];
            (stuck::who(words, group), stuck::doing(words, group))
        }
        Node::Pool(pool) => {
            let queued = counted(stuck.queues.get(pool).map_or(0, Vec::len) as u64, "task");
            let detail = format!("{} stuck; {queued} queued", counted(total, "worker"));
            (format!("pool {}", words.pool(pool)), detail)
        }
        Node::Permit(permit) => {
            let lost = stuck.lost.iter().find(|it| it.0 == permit);
            let lost =
                lost.map_or(String::new(), |(_, count)| format!(", and {count} lost for good"));
            (words.permit(permit).to_owned(), format!("{} held{lost}", counted(total, "permit")))
        }
        Node::Signal(signal) => {
            let detail = match total {
                0 => "nothing that is left will signal it".to_owned(),
                _ => format!("{total} that could signal it cannot move"),
            };
            (format!("signal {}", words.signal(signal)), detail)
        }
        Node::Dropped(pool) => {
            (format!("dropped by {}", words.pool(pool)), "a dropped task never ends".to_owned())
        }
    }
}
