//! An AND-OR wait-for graph, and the algorithms that find its stuck nodes and their cycles.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

/// A node of the graph: a thread, or a set of threads such as a pool.
#[derive(Clone, Default)]
pub(crate) struct WaitNode {
    /// The nodes that this node waits for. A node that waits for nothing is free.
    pub next: Vec<usize>,
    /// Whether the node is freed only when all of `next` are free, as a thread is. Otherwise one
    /// free node is enough, as one free worker is for a pool.
    pub needs_all: bool,
    /// Whether the node's edges were observed rather than assumed.
    pub known: bool,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<WaitNode>,
}

impl Graph {
    /// Adds a node that is free as soon as any node in `next` is free, and returns its index.
    pub fn any_of(&mut self, next: Vec<usize>, known: bool) -> usize {
        self.nodes.push(WaitNode { next, needs_all: false, known });
        self.nodes.len() - 1
    }

    /// Returns for each node whether it is stuck. Starting from the free nodes, this repeatedly
    /// frees the nodes that wait for them; whatever remains is stuck. A node for which `counts`
    /// returns false is treated as free.
    pub fn stuck(&self, counts: impl Fn(&WaitNode) -> bool) -> Vec<bool> {
        // How many of a node's targets must still be freed before the node is free.
        let lacks = |node: &WaitNode| {
            if counts(node) {
                node.next.len().min(if node.needs_all { usize::MAX } else { 1 })
            } else {
                0
            }
        };
        let mut lacking: Vec<_> = self.nodes.iter().map(lacks).collect();
        if lacking.iter().all(|&count| count == 0) {
            return vec![false; lacking.len()];
        }
        let mut free: Vec<_> = (0..lacking.len()).filter(|&node| lacking[node] == 0).collect();
        let waiters = self.reversed();
        while let Some(node) = free.pop() {
            for &waiter in waiters.of(node) {
                if lacking[waiter] == 1 {
                    free.push(waiter);
                }
                lacking[waiter] = lacking[waiter].saturating_sub(1);
            }
        }
        lacking.into_iter().map(|count| count > 0).collect()
    }

    /// Returns the strongly connected components of the stuck nodes that have no edge to any other
    /// stuck node. These components are the root causes.
    pub fn sink_components(&self, stuck: &[bool]) -> Vec<Vec<usize>> {
        let targets = |node: usize| self.nodes[node].next.iter().copied().filter(|&it| stuck[it]);
        let sources = (0..stuck.len()).filter(|&node| stuck[node]);
        let edges = sources.flat_map(|node| targets(node).map(move |it| (node as u32, it as u32)));
        let components = kosaraju_scc(&DiGraph::<(), ()>::from_edges(edges));
        let mut component_of = vec![0; stuck.len()];
        for (index, component) in components.iter().enumerate() {
            component.iter().for_each(|node| component_of[node.index()] = index);
        }
        let is_closed = |node: usize| {
            stuck[node] && targets(node).all(|it| component_of[it] == component_of[node])
        };
        let closed = components.iter().filter(|it| it.iter().all(|node| is_closed(node.index())));
        let mut cycles: Vec<Vec<_>> =
            closed.map(|it| it.iter().map(|node| node.index()).collect()).collect();
        cycles.iter_mut().for_each(|cycle| cycle.sort_unstable());
        cycles
    }

    fn reversed(&self) -> Waiters {
        let edges = || {
            let nodes = self.nodes.iter().enumerate();
            nodes.flat_map(|(index, node)| node.next.iter().map(move |&next| (index, next)))
        };
        let mut starts = vec![0; self.nodes.len() + 1];
        edges().for_each(|(_, next)| starts[next] += 1);
        for node in 1..starts.len() {
            starts[node] += starts[node - 1];
        }
        let mut all = vec![0; starts[self.nodes.len()]];
        for (index, next) in edges().rev() {
            starts[next] -= 1;
            all[starts[next]] = index;
        }
        Waiters { starts, all }
    }
}

/// The reversed edges, in compressed sparse row form: the nodes that wait for node `n` are
/// `all[starts[n]..starts[n + 1]]`.
struct Waiters {
    starts: Vec<usize>,
    all: Vec<usize>,
}

impl Waiters {
    fn of(&self, node: usize) -> &[usize] {
        &self.all[self.starts[node]..self.starts[node + 1]]
    }
}
