//! Turns the stuck state of a trace into a diagram of its wait-for graph.

use std::collections::{BTreeMap, BTreeSet};

use super::diagram::{self, Diagram, Edge};
use poolproof_trace::prose::counted;
use poolproof_trace::wait_graph::{WaitGraph, WaitNode};
use poolproof_trace::{Stuck, Trace, Words, cycle, printable, stuck};

/// Returns the sentences that describe the shortest cycle, if there is a cycle, and the diagram of
/// the whole graph.
pub(super) fn draw(trace: &Trace) -> (Vec<String>, Diagram) {
    let (words, graph) = (Words::new(trace), WaitGraph::new(&trace.stuck));
    let cycle = cycle::shortest(&graph).unwrap_or_default();
    let groups = (0..graph.groups.len()).map(WaitNode::Group);
    let awaited = graph.edges.keys().map(|&(_, to, _)| to);
    let mut nodes = Vec::from_iter(groups.chain(awaited).collect::<BTreeSet<_>>());
    // The layout starts from the last node. Sort the groups of threads last, where the clients are,
    // so that the clients appear at the top.
    nodes.sort_by_key(|node| matches!(node, WaitNode::Group(_)));
    let index: BTreeMap<_, _> = nodes.iter().copied().zip(0..).collect();

    let captioned = |&node: &WaitNode| {
        let (title, detail) = caption(&words, &graph, &trace.stuck, node);
        let in_cycle = cycle.iter().any(|link| link.0 == node);
        diagram::Node { title, detail, is_resource: !matches!(node, WaitNode::Group(_)), in_cycle }
    };
    let boxes: Vec<_> = nodes.iter().map(captioned).collect();
    let edge = |from, to| Edge { from: index[from], to: index[to], is_guess: false };
    let edges: Vec<_> = graph.edges.keys().map(|(from, to, _)| edge(from, to)).collect();
    let sentences = cycle.iter().map(|&link| printable(&cycle::sentence(&words, &graph, link)));
    (sentences.collect(), diagram::draw(&boxes, &edges))
}

/// Returns the title and the detail text of a node's box.
fn caption(words: &Words, graph: &WaitGraph, stuck: &Stuck, node: WaitNode) -> (String, String) {
    let total = graph.edges_from(node).map(|(.., count)| count).fold(0, u64::saturating_add);
    match node {
        WaitNode::Group(index) => {
            let group = &graph.groups[index];
            (stuck::who(words, group), stuck::doing(words, group))
        }
        WaitNode::Pool(pool) => {
            let queued = counted(stuck.queues.get(pool).map_or(0, Vec::len) as u64, "task");
            let detail = format!("{} stuck; {queued} queued", counted(total, "worker"));
            (format!("pool {}", words.pool(pool)), detail)
        }
        WaitNode::Permit(permit) => {
            let lost = stuck.lost.iter().find(|it| it.0 == permit);
            let lost = lost.map_or(String::new(), |(_, count)| format!(", and {count} leaked"));
            (words.permit(permit).to_owned(), format!("{} held{lost}", counted(total, "permit")))
        }
        WaitNode::Signal(signal) => {
            let detail = match total {
                0 => "no remaining task or request will signal it".to_owned(),
                _ => {
                    format!("the tasks or requests that could signal it are stuck ({total} in all)")
                }
            };
            (format!("signal {}", words.signal(signal)), detail)
        }
        WaitNode::Dropped(pool) => {
            (format!("dropped by {}", words.pool(pool)), "a dropped task never ends".to_owned())
        }
    }
}
