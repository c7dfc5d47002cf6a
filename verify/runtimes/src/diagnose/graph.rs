//! Who waits for whom, and who therefore cannot go on.

/// A thread, or a set of threads.
#[derive(Clone, Default)]
pub(super) struct Node {
    /// What it waits for. With nothing here it is free.
    pub next: Vec<usize>,
    /// It needs all of them, as a thread does. Otherwise any one will do, as with a pool's workers.
    pub needs_all: bool,
    /// Its edges rest on no assumption.
    pub known: bool,
}

#[derive(Default)]
pub(super) struct Graph {
    pub nodes: Vec<Node>,
}

impl Graph {
    /// Adds a node that any of `next` frees.
    pub fn any_of(&mut self, next: Vec<usize>, known: bool) -> usize {
        self.nodes.push(Node { next, needs_all: false, known });
        self.nodes.len() - 1
    }

    /// Which nodes nothing frees. One that `counts` leaves out is free.
    pub fn stuck(&self, counts: impl Fn(&Node) -> bool) -> Vec<bool> {
        let lacks = |node: &Node| {
            if counts(node) {
                node.next.len().min(if node.needs_all { usize::MAX } else { 1 })
            } else {
                0
            }
        };
        let mut lacking: Vec<_> = self.nodes.iter().map(lacks).collect();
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

    /// The strongly connected sets of stuck nodes that wait for no other stuck node, by Kosaraju's method.
    pub fn knots(&self, stuck: &[bool]) -> Vec<Vec<usize>> {
        let waiters = self.reversed();
        let mut seen: Vec<_> = stuck.iter().map(|stuck| !stuck).collect();
        let (mut finished, mut path) = (Vec::new(), Vec::new());
        for root in 0..seen.len() {
            if !std::mem::replace(&mut seen[root], true) {
                path.push((root, waiters.of(root).iter()));
            }
            while let Some((node, rest)) = path.last_mut() {
                match rest.find(|&&waiter| !std::mem::replace(&mut seen[waiter], true)) {
                    Some(&waiter) => path.push((waiter, waiters.of(waiter).iter())),
                    None => {
                        finished.push(*node);
                        path.pop();
                    }
                }
            }
        }
        let mut root_of = vec![None; seen.len()];
        let mut knots = Vec::new();
        for &root in finished.iter().rev() {
            if root_of[root].is_some() {
                continue;
            }
            root_of[root] = Some(root);
            let (mut members, mut visited, mut is_closed) = (vec![root], 0, true);
            while let Some(&node) = members.get(visited) {
                for &next in self.nodes[node].next.iter().filter(|&&next| stuck[next]) {
                    members.extend(root_of[next].is_none().then_some(next));
                    is_closed &= *root_of[next].get_or_insert(root) == root;
                }
                visited += 1;
            }
            knots.extend(is_closed.then_some(members));
        }
        knots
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

/// Who waits for each node, in one list.
struct Waiters {
    starts: Vec<usize>,
    all: Vec<usize>,
}

impl Waiters {
    fn of(&self, node: usize) -> &[usize] {
        &self.all[self.starts[node]..self.starts[node + 1]]
    }
}
