//! The graph of a scene, with the links that the evidence states.

use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::Wait;
use super::graph::{Graph, Node};
use super::live::Need;
use super::scene::Scene;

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
}

/// The first nodes are the threads, and then come the groups.
pub(super) struct Links {
    pub graph: Graph,
    pub why: Vec<Option<Why>>,
    /// For each group, whether it is [`Scene::is_exhausted`].
    pub exhausted: Vec<bool>,
}

impl Links {
    pub fn known(scene: &Scene) -> Self {
        let count = scene.threads.len();
        let nodes = vec![Node { needs_all: true, ..Node::default() }; count];
        let exhausted = (0..scene.groups.len()).map(|group| scene.is_exhausted(group)).collect();
        let mut links = Self { graph: Graph { nodes }, why: vec![None; count], exhausted };
        for (index, group) in scene.groups.iter().enumerate() {
            // Tasks that are still arriving may fill the queue and so bring a worker, as may a wait that a pool knows of.
            let may_grow =
                scene.live_pool(index).is_none_or(|pool| pool.grows_when_full() && pool.changed)
                    || group
                        .members
                        .iter()
                        .any(|&it| scene.waiting(it).is_some_and(|it| it.compensated));
            links.graph.any_of(
                if links.exhausted[index] { group.members.clone() } else { Vec::new() },
                !may_grow,
            );
        }
        let by_id = by_id(scene);
        links.add_holders(scene, &by_id);
        links.add_tasks(scene, &by_id);
        links
    }

    pub fn group_node(&self, group: usize) -> usize {
        self.why.len() + group
    }

    pub fn link(&mut self, thread: usize, next: Vec<usize>, why: Why, known: bool) {
        self.graph.nodes[thread] = Node { next, needs_all: true, known };
        self.why[thread] = Some(why);
    }

    fn add_holders(&mut self, scene: &Scene, by_id: &FxHashMap<u64, usize>) {
        let at_locks = scene.waiters().filter(|it| matches!(it.1.wait, Wait::Monitor | Wait::Lock));
        let wanted: FxHashSet<_> =
            at_locks.filter_map(|it| Some(scene.threads[it.0].waits_on.as_ref()?.id)).collect();
        let is_any_initializing = scene.threads.iter().any(|it| it.initializing.is_some());
        let (mut holders, mut initializers) =
            (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for (index, thread) in scene.threads.iter().enumerate() {
            let held = thread.holds.iter().filter(|lock| wanted.contains(&lock.id));
            holders.extend(held.map(|lock| (lock, index)));
            let stack = thread.stack.iter().take_while(|_| is_any_initializing);
            for frame in stack.filter(|frame| frame.name.ends_with(".<clinit>")) {
                initializers.entry(frame.class()).or_default().push(index);
                initializers.entry("").or_default().push(index);
            }
        }
        for (index, waiting) in scene.waiters() {
            let thread = &scene.threads[index];
            let stated = scene.facts[index]
                .and_then(|facts| facts.waits_for)
                .filter(|_| waiting.wait == Wait::Lock);
            let (holder, known) = match (waiting.wait, thread.initializing.as_deref()) {
                (Wait::Monitor | Wait::Lock, _) => {
                    let owner = stated.or(thread.owner).and_then(|id| by_id.get(&id));
                    (owner.or_else(|| holders.get(thread.waits_on.as_ref()?)), !waiting.timed)
                }
                (Wait::Initializer, Some(class)) => (
                    initializers.get(class).and_then(|all| all.iter().find(|&&it| it != index)),
                    !class.is_empty(),
                ),
                _ => (None, false),
            };
            if let Some(&holder) = holder.filter(|&&holder| holder != index) {
                self.link(index, vec![holder], Why::Holder, known);
            }
        }
    }

    fn add_tasks(&mut self, scene: &Scene, by_id: &FxHashMap<u64, usize>) {
        let groups: FxHashMap<_, _> = (scene.groups.iter().enumerate())
            .filter_map(|(index, group)| Some((group.live?, self.group_node(index))))
            .collect();
        for (index, waiting) in scene.waiters() {
            let Some(facts) = scene.facts[index].filter(|_| self.why[index].is_none()) else {
                continue;
            };
            let certain = facts.needs.iter().any(|need| need.certain);
            let mut needs: Vec<&Need> =
                facts.needs.iter().filter(|need| need.certain == certain).collect();
            needs.retain(|need| groups.contains_key(&need.pool));
            // Of several pools, name one that is stuck.
            needs.sort_by_key(|need| self.graph.nodes[groups[&need.pool]].next.is_empty());
            if let Some(&runner) = facts
                .waits_for
                .and_then(|id| by_id.get(&id))
                .filter(|_| waiting.wait == Wait::Future)
            {
                self.link(index, vec![runner], Why::Runner, true);
            } else if let Some(class) = needs.first().map(|need| need.class.clone()) {
                let why = if certain { Why::Queued(class) } else { Why::Mentioned(class) };
                self.link(
                    index,
                    needs.iter().map(|need| groups[&need.pool]).collect(),
                    why,
                    certain,
                );
            }
        }
    }
}

fn by_id(scene: &Scene) -> FxHashMap<u64, usize> {
    scene
        .threads
        .iter()
        .enumerate()
        .filter_map(|(index, thread)| Some((thread.id?, index)))
        .collect()
}
