//! The search for cycles among the [long waits](crate::core::waiting).
//!
//! The search locks one pool at a time, so its facts are from different moments. The search
//! therefore ends by checking that each wait is still [unbroken](LongWait::is_unbroken). The thread
//! of an unbroken wait was waiting throughout the search, so whatever blocked the thread at one
//! moment blocked it at every moment.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use crate::context::address;
use crate::core::Core;
use crate::core::task::TaskRef;
use crate::core::waiting::{Awaited, LONG, LongWait};
use crate::observer::Observer;
use crate::stuck::{Blocker, StuckReport, StuckWait};
use crate::sync::{Backend, lock_std};
use crate::{ActiveObserver, log};

/// A node of the wait-for graph.
enum Node<B: Backend> {
    Wait(Arc<LongWait<B>>),
    Task(TaskRef<B>),
    /// This node is stuck when every worker of the pool is stuck.
    Workers(Arc<Core<B>>),
    /// This node is stuck when any of the pool's work is stuck.
    Work(Arc<Core<B>>),
}

/// A node is stuck if `enough` is not 0, and at least `enough` of the nodes in `needs` are stuck.
#[derive(Default)]
struct Edges {
    needs: Vec<usize>,
    enough: usize,
}

/// A pool's listed waits, as nodes.
#[derive(Default)]
struct Listed {
    all: Vec<usize>,
    /// The waits of the pool's workers, if every worker has a listed wait. Otherwise the list is
    /// empty.
    every_worker: Vec<usize>,
    /// The waits, keyed by the address of each task that the waiting thread is inside.
    inside: HashMap<usize, usize>,
}

/// The part of the wait-for graph that one pool's waits reach. The graph is dropped outside every
/// lock (L2).
struct Graph<B: Backend> {
    nodes: Vec<Node<B>>,
    edges: Vec<Edges>,
    /// The indices of the nodes, keyed by kind and address.
    known: HashMap<(u8, usize), usize>,
    /// The listed waits, keyed by the pool's address.
    listed: HashMap<usize, Listed>,
    pools: Vec<Arc<Core<B>>>,
    is_stuck: Vec<bool>,
}

/// The cycles that this pool's work is in, or is waiting for.
pub fn find<B: Backend>(core: &Arc<Core<B>>) -> Option<StuckReport> {
    let graph = Graph::from(core);
    graph.report(&graph.in_cycles(|_| true))
}

/// Adds a new long wait of the calling thread to the lists of the pools that the thread is working for,
/// and searches those pools for cycles.
pub fn list_and_search<B: Backend>(new: Option<Arc<LongWait<B>>>) {
    let mut pools: Vec<Arc<Core<B>>> = Vec::new();
    for pool in B::with_context(|context| context.pools.borrow().clone()) {
        let is_new = |core: &Arc<_>| !pools.iter().any(|known| Arc::ptr_eq(known, core));
        pools.extend(pool.downcast().ok().filter(is_new));
    }
    pools.retain(|core| {
        let mut shared = core.lock();
        shared.long_waits.retain(|wait| wait.strong_count() > 0);
        shared.long_waits.extend(new.as_ref().map(Arc::downgrade));
        // One search covers all of a pool's waits, however many there are.
        let is_recent = shared.last_search.is_some_and(|last| B::now() < last + LONG / 4);
        if !is_recent {
            shared.last_search = Some(B::now());
        }
        !(is_recent && B::is_real())
    });
    pools.iter().for_each(report_new);
}

/// Reports each cycle once. The report goes to the hooks of the pools whose work is in the cycle,
/// or else to standard error.
fn report_new<B: Backend>(core: &Arc<Core<B>>) {
    static CLAIMING: Mutex<()> = Mutex::new(());
    let graph = Graph::from(core);
    let claiming = lock_std(&CLAIMING);
    let cycles = graph.in_cycles(|wait| !wait.is_reported.load(Relaxed));
    let dropped = cycles.iter().find_map(|(_, wait)| match &wait.awaited {
        Awaited::Drop(core) => Some(core),
        Awaited::Tasks(_) | Awaited::Room(_) | Awaited::Idle(_) => None,
    });
    if let Some(core) = dropped {
        drop(claiming);
        return core.stop_waiting_in_drop();
    }
    cycles.iter().for_each(|(_, wait)| wait.is_reported.store(true, Relaxed));
    drop(claiming);

    let Some(report) = graph.report(&cycles) else { return };
    ActiveObserver::hangs(&report, true);
    let members: HashSet<_> = cycles.iter().map(|(node, _)| node).collect();
    let mut has_hook = false;
    for core in &graph.pools {
        if let Some(hook) = &core.config.hooks.on_stuck
            && graph.listed[&address(&**core)].all.iter().any(|node| members.contains(node))
        {
            has_hook = true;
            core.catch_and_report(|| hook(&report));
        }
    }
    if !has_hook {
        log::line(report);
    }
}

impl<B: Backend> Graph<B> {
    fn from(core: &Arc<Core<B>>) -> Self {
        let (nodes, edges, known, listed, pools, is_stuck) = Default::default();
        let mut graph = Self { nodes, edges, known, listed, pools, is_stuck };
        graph.listed_in(core);
        while graph.edges.len() < graph.nodes.len() {
            let edges = graph.edges_of(graph.edges.len());
            graph.edges.push(edges);
        }
        for (node, edges) in graph.nodes.iter().zip(&mut graph.edges) {
            if matches!(node, Node::Wait(wait) if !wait.is_unbroken()) {
                *edges = Edges::default();
            }
        }
        let mut needed_by = vec![Vec::new(); graph.nodes.len()];
        for (node, edges) in graph.edges.iter().enumerate() {
            edges.needs.iter().for_each(|&need| needed_by[need].push(node));
        }
        // The slack is how many of a node's needs must be able to proceed before the node can
        // proceed.
        let slack = |it: &Edges| if it.enough == 0 { 0 } else { it.needs.len() + 1 - it.enough };
        graph.is_stuck = survivors(graph.edges.iter().map(slack).collect(), |it| &needed_by[it]);
        graph
    }

    fn add(&mut self, node: Node<B>) -> usize {
        let key = match &node {
            Node::Wait(wait) => (0, address(&**wait)),
            Node::Task(task) => (1, address(&*task.task)),
            Node::Workers(core) => (2, address(&**core)),
            Node::Work(core) => (3, address(&**core)),
        };
        *self.known.entry(key).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    fn listed_in(&mut self, core: &Arc<Core<B>>) -> &Listed {
        let pool = address(&**core);
        if !self.listed.contains_key(&pool) {
            let shared = core.lock();
            let (waits, alive) = (shared.long_waits.clone(), shared.state.alive());
            drop(shared);
            let mut listed = Listed::default();
            for wait in waits.iter().filter_map(Weak::upgrade).filter(|wait| wait.is_unbroken()) {
                let node = self.add(Node::Wait(Arc::clone(&wait)));
                listed.all.push(node);
                listed.every_worker.extend((wait.worker_of == Some(pool)).then_some(node));
                listed.inside.extend(wait.tasks.iter().map(|&(task, _)| (task, node)));
            }
            if listed.every_worker.len() != alive {
                listed.every_worker.clear();
            }
            self.listed.insert(pool, listed);
            self.pools.push(Arc::clone(core));
        }
        &self.listed[&pool]
    }

    fn edges_of(&mut self, node: usize) -> Edges {
        let all = |needs: Vec<usize>| Edges { enough: needs.len(), needs };
        let any = |needs: Vec<usize>| Edges { enough: needs.len().min(1), needs };
        match &self.nodes[node] {
            Node::Wait(wait) => {
                let needs = match &wait.awaited {
                    Awaited::Tasks(tasks) => tasks.iter().cloned().map(Node::Task).collect(),
                    Awaited::Room(core) => vec![Node::Workers(Arc::clone(core))],
                    Awaited::Idle(core) | Awaited::Drop(core) => vec![Node::Work(Arc::clone(core))],
                };
                all(needs.into_iter().map(|need| self.add(need)).collect())
            }
            Node::Task(task) => any(self.needs_of(&task.clone())),
            Node::Workers(core) => all(self.listed_in(&Arc::clone(core)).every_worker.clone()),
            Node::Work(core) => any(self.listed_in(&Arc::clone(core)).all.clone()),
        }
    }

    fn needs_of(&mut self, task: &TaskRef<B>) -> Vec<usize> {
        let runner = self.listed_in(&task.core).inside.get(&address(&*task.task)).copied();
        let shared = task.core.lock();
        let needs = if task.has_ended(&shared) {
            return Vec::new();
        } else if task.live_position(&shared).is_some() {
            vec![Node::Workers(Arc::clone(&task.core))]
        } else {
            shared.watchers(&*task.task).dependencies().iter().cloned().map(Node::Task).collect()
        };
        drop(shared);
        needs.into_iter().map(|need| self.add(need)).chain(runner).collect()
    }

    /// The stuck waits for which `count` is true, except the waits that only wait for a cycle to
    /// end.
    fn in_cycles(&self, count: impl Fn(&LongWait<B>) -> bool) -> Vec<(usize, &LongWait<B>)> {
        let counts = |node: usize| match &self.nodes[node] {
            Node::Wait(wait) => self.is_stuck[node] && count(wait),
            Node::Task(_) | Node::Workers(_) | Node::Work(_) => self.is_stuck[node],
        };
        let needs_of = |node: usize| {
            self.edges[node]
                .needs
                .iter()
                .copied()
                .filter(|&it| counts(node) && counts(it))
                .collect()
        };
        let needs: Vec<Vec<usize>> = (0..self.nodes.len()).map(needs_of).collect();
        let mut needed_by = vec![0; needs.len()];
        needs.iter().flatten().for_each(|&need| needed_by[need] += 1);
        let is_left = survivors(needed_by, |node| &needs[node]);
        let waits = self.nodes.iter().enumerate().filter_map(|(index, node)| match node {
            Node::Wait(wait) if is_left[index] => Some((index, &**wait)),
            _ => None,
        });
        waits.collect()
    }

    fn report(&self, waits: &[(usize, &LongWait<B>)]) -> Option<StuckReport> {
        let describe = |&(node, wait): &(usize, &LongWait<B>)| {
            let home = self.pools.iter().find(|core| Some(address(&***core)) == wait.worker_of);
            let (blocker, blocking_pool) = self.blocker(node);
            StuckWait {
                thread: wait.thread.clone(),
                tasks: wait.tasks.iter().map(|(_, origin)| origin.clone()).collect(),
                location: wait.at,
                blocker,
                worker_of: home.map(|core| core.config.label()),
                blocking_pool,
            }
        };
        let mut waits: Vec<_> = waits.iter().map(describe).collect();
        waits.sort_by_cached_key(|it| {
            (it.thread.len(), it.thread.clone(), it.blocker.to_string(), it.blocking_pool)
        });
        (!waits.is_empty()).then_some(StuckReport { waits })
    }

    /// Follows a stuck wait through handles that were made from other handles. Also returns the
    /// number of the pool that the blocker names, or 0.
    fn blocker(&self, mut node: usize) -> (Blocker, u64) {
        let mut task = None;
        // Handles can be made to need each other, so the walk has a bound.
        for _ in &self.nodes {
            let mut needs = self.edges[node].needs.iter().copied();
            node = needs.find(|&need| self.is_stuck[need]).expect("it is stuck on something");
            match &self.nodes[node] {
                Node::Task(next) => task = Some(next.task.header().origin.clone()),
                Node::Wait(_) => break,
                Node::Work(core) => {
                    return (Blocker::Idle(core.config.origin.clone()), core.config.number);
                }
                Node::Workers(core) => {
                    let (pool, number) = (core.config.origin.clone(), core.config.number);
                    let Some(task) = task else { return (Blocker::Room(pool), number) };
                    return (Blocker::Queued { task, pool }, number);
                }
            }
        }
        (Blocker::Running(task.expect("only a task leads to a wait")), 0)
    }
}

/// Repeatedly removes a node whose count is 0, and subtracts 1 from the counts of the nodes that
/// the removed node `affects`. Says which nodes are left.
fn survivors<'a>(mut counts: Vec<usize>, affects: impl Fn(usize) -> &'a [usize]) -> Vec<bool> {
    let mut removed: Vec<_> = (0..counts.len()).filter(|&node| counts[node] == 0).collect();
    while let Some(node) = removed.pop() {
        for &other in affects(node) {
            removed.extend((counts[other] == 1).then_some(other));
            counts[other] = counts[other].saturating_sub(1);
        }
    }
    counts.into_iter().map(|count| count > 0).collect()
}
