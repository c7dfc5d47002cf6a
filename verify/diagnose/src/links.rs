//! The wait-for graph of a snapshot, with the edges that the evidence states.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Graph, Node};
use crate::{Snapshot, Wait};

/// What links a thread to what it waits for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Why {
    /// That thread holds its lock.
    Holder,
    /// That thread runs its future's task.
    Runner,
    /// A task of this class, in that pool's queue, completes its future.
    Queued(String),
    /// Assumed: a task of this class, in that pool's queue, which refers to its future, completes it.
    Mentioned(String),
    /// Assumed: it waits for a task that needs a worker of that pool.
    Pool,
    /// Assumed: it waits for the tasks that those workers run.
    Subtasks,
    /// Assumed: those threads hold all of the permits, or the lock.
    Permits,
    /// Assumed: it waits for a cause.
    Cause,
    /// Assumed: it waits for a thread that the input does not show.
    NotShown,
}

/// The graph and the reason for each thread's edges. The first nodes are the threads, and then come the groups.
pub(crate) struct Links {
    pub graph: Graph,
    pub why: Vec<Option<Why>>,
    /// For each group, whether it is [`Snapshot::is_exhausted`].
    pub exhausted: Vec<bool>,
}

impl Links {
    pub fn known(snapshot: &Snapshot) -> Self {
        let count = snapshot.threads.len();
        let nodes = vec![Node { needs_all: true, ..Node::default() }; count];
        let exhausted =
            (0..snapshot.groups.len()).map(|group| snapshot.is_exhausted(group)).collect();
        let mut links = Self { graph: Graph { nodes }, why: vec![None; count], exhausted };
        for (index, group) in snapshot.groups.iter().enumerate() {
            // Tasks that are still arriving may fill the queue and so bring a worker, as may a wait that a pool knows of.
            let may_grow = snapshot
                .settings(index)
                .is_none_or(|pool| pool.grows_when_full && pool.is_changing)
                || group
                    .members
                    .iter()
                    .any(|&it| snapshot.waiting(it).is_some_and(|it| it.compensated));
            links.graph.any_of(
                if links.exhausted[index] { group.members.clone() } else { Vec::new() },
                !may_grow,
            );
        }
        links.add_holders(snapshot);
        links.add_tasks(snapshot);
        links
    }

    pub fn group_node(&self, group: usize) -> usize {
        self.why.len() + group
    }

    pub fn link(&mut self, thread: usize, next: Vec<usize>, why: Why, known: bool) {
        self.graph.nodes[thread] = Node { next, needs_all: true, known };
        self.why[thread] = Some(why);
    }

    fn add_holders(&mut self, snapshot: &Snapshot) {
        let is_at_lock = |wait| matches!(wait, Wait::Monitor | Wait::Lock | Wait::Initializer);
        let at_locks = || snapshot.waiters().filter(|it| is_at_lock(it.1.wait));
        let wanted: FxHashSet<_> = at_locks()
            .filter_map(|it| Some(snapshot.threads[it.0].waits_on.as_ref()?.id))
            .collect();
        let mut holders = FxHashMap::default();
        for (index, thread) in snapshot.threads.iter().enumerate() {
            let held = thread.holds.iter().filter(|held| wanted.contains(&held.lock.id));
            holders.extend(held.map(|held| (&held.lock, (index, true))));
        }
        for (index, waiting) in at_locks() {
            let thread = &snapshot.threads[index];
            let holder = thread.holder.or_else(|| holders.get(thread.waits_on.as_ref()?).copied());
            if let Some((holder, certain)) = holder.filter(|it| it.0 != index) {
                self.link(index, vec![holder], Why::Holder, certain && !waiting.timed);
            }
        }
    }

    fn add_tasks(&mut self, snapshot: &Snapshot) {
        for (index, waiting) in snapshot.waiters() {
            let Some(facts) = snapshot.facts(index).filter(|_| self.why[index].is_none()) else {
                continue;
            };
            let certain = facts.needs.iter().any(|need| need.certain);
            let mut needs: Vec<_> = facts.needs.iter().filter(|it| it.certain == certain).collect();
            // Of several pools, the report should name one that is stuck.
            needs.sort_by_key(|need| !self.exhausted[need.group]);
            if let Some(runner) = facts.runner.filter(|_| waiting.wait == Wait::Future) {
                self.link(index, vec![runner], Why::Runner, true);
            } else if let Some(class) = needs.first().map(|need| need.class.clone()) {
                let why = if certain { Why::Queued(class) } else { Why::Mentioned(class) };
                let pools = needs.iter().map(|need| self.group_node(need.group)).collect();
                self.link(index, pools, why, certain);
            }
        }
    }
}
