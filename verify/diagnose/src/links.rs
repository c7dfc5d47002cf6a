//! Builds the wait-for graph of a snapshot from the edges that the snapshot itself states.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Graph, WaitNode};
use crate::{Snapshot, Wait};

/// The reason for a thread's edge in the wait-for graph. The *target* is the node that the edge
/// leads to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum EdgeReason {
    /// The target thread holds the lock that this thread wants.
    Holder,
    /// The target thread is running the task whose future this thread waits for.
    Runner,
    /// A task of this class is queued in the target pool, and will complete the future that this
    /// thread waits for.
    Queued(String),
    /// Assumed. A task of this class is queued in the target pool and refers to the awaited future,
    /// so it probably completes that future.
    ReferencedByQueued(String),
    /// Assumed. This thread waits for a task that needs a worker of the target pool.
    Pool,
    /// Assumed. This thread waits for the tasks that the target workers are running.
    Subtasks,
    /// Assumed. The target threads hold all the permits or connections, or the lock, that this
    /// thread wants.
    Permits,
    /// Assumed. This thread waits for one of the causes.
    Cause,
    /// Assumed. This thread waits for something that the input does not show.
    NotShown,
}

/// A snapshot's wait-for graph, with the reason for each thread's edges.
///
/// The nodes are numbered in this order: one node for each thread, then one node for each group,
/// and then any sets of threads that later stages add.
pub(crate) struct ThreadGraph {
    pub graph: Graph,
    /// For each thread, the reason for its edges, or `None` if it has no edge yet.
    pub reason: Vec<Option<EdgeReason>>,
    /// For each group, whether it is [`Snapshot::is_exhausted`].
    pub exhausted: Vec<bool>,
}

impl ThreadGraph {
    /// Builds the graph with only the edges that the snapshot states. A group waits for its members
    /// only if all of them are waiting; otherwise the group is free.
    pub fn known(snapshot: &Snapshot) -> Self {
        let count = snapshot.threads.len();
        let nodes = vec![WaitNode { needs_all: true, ..WaitNode::default() }; count];
        let exhausted =
            (0..snapshot.groups.len()).map(|group| snapshot.is_exhausted(group)).collect();
        let mut links = Self { graph: Graph { nodes }, reason: vec![None; count], exhausted };
        for (index, group) in snapshot.groups.iter().enumerate() {
            // A group's edges are certain only if the pool cannot grow. It may grow if its settings
            // are unknown, if arriving tasks may fill its queue, or if it starts spare workers for
            // some wait.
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
        self.reason.len() + group
    }

    /// Replaces a thread's edges. `known` is false if the edges are assumed.
    pub fn link(&mut self, thread: usize, next: Vec<usize>, reason: EdgeReason, known: bool) {
        self.graph.nodes[thread] = WaitNode { next, needs_all: true, known };
        self.reason[thread] = Some(reason);
    }

    /// Links each thread that waits for a lock to the lock's owner. A wait with a time-out gives
    /// only an assumed edge, because the thread will eventually give up.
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
                self.link(index, vec![holder], EdgeReason::Holder, certain && !waiting.timed);
            }
        }
    }

    /// Links each thread to the thread that runs its awaited task, or to the pool in which that
    /// task is queued, as the agent has reported.
    fn add_tasks(&mut self, snapshot: &Snapshot) {
        for (index, waiting) in snapshot.waiters() {
            let Some(inspection) =
                snapshot.inspection(index).filter(|_| self.reason[index].is_none())
            else {
                continue;
            };
            let certain = inspection.needs.iter().any(|need| need.certain);
            let mut needs: Vec<_> =
                inspection.needs.iter().filter(|it| it.certain == certain).collect();
            // If the thread needs tasks in several pools, put a stuck pool first, because the
            // report names the first pool.
            needs.sort_by_key(|need| !self.exhausted[need.group]);
            if let Some(runner) = inspection.runner.filter(|_| waiting.wait == Wait::Future) {
                self.link(index, vec![runner], EdgeReason::Runner, true);
            } else if let Some(class) = needs.first().map(|need| need.class.clone()) {
                let reason = if certain {
                    EdgeReason::Queued(class)
                } else {
                    EdgeReason::ReferencedByQueued(class)
                };
                let pools = needs.iter().map(|need| self.group_node(need.group)).collect();
                self.link(index, pools, reason, certain);
            }
        }
    }
}
