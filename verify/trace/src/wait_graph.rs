//! Builds the wait-for graph of a stuck state. Similar waiters are merged into one node, so the
//! graph stays small at any load.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::words::ThreadGroup;
use crate::{Actor, Need, Stuck, Thread};
use crate::{KindId, PermitId, PoolId, SignalAction, SignalId};

/// A blocked thread, or a task that has given its thread back.
#[derive(Clone, Copy)]
pub struct Waiter<'a> {
    /// The blocked thread, or `None` for a task that has given its thread back.
    pub thread: Option<Thread>,
    /// The request and tasks on the waiter's stack, outermost first. The list is never empty.
    pub stack: &'a [Actor],
    /// The children that the waiter is waiting for. The list is empty if it waits for something
    /// else.
    pub children: &'a [Actor],
    resource: Option<Want>,
}

/// Where an unfinished task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TaskLocation {
    /// The task is in this pool's queue.
    Queued(PoolId),
    /// This pool dropped the task.
    Dropped(PoolId),
    /// The task is on one of these threads.
    On(ThreadGroup),
    /// The task has given its thread back.
    Suspended,
    /// The trace does not say where the task is.
    Unknown,
}

/// One thing that a waiter needs. Unlike a [`Need`], it names no individual task, so similar
/// waiters have equal wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Want {
    /// The end of a child of this kind, which is in this place.
    Child(KindId, TaskLocation),
    /// This many permits at once.
    Permit(PermitId, u64),
    /// A value of the signal that allows this operation.
    Signal(SignalId, SignalAction),
    /// The termination of this pool.
    Termination(PoolId),
    /// Room in this pool for a task of this kind.
    Room(PoolId, KindId),
}

/// Waiters that belong to the same pool or client table, are inside the same kinds of task, and
/// want the same things.
pub struct Group<'a> {
    /// The waiters. The list is never empty.
    pub members: Vec<Waiter<'a>>,
    /// Each want, with the lowest and the highest number of times that one member has it.
    pub wants: Vec<(Want, u64, u64)>,
}

/// A node of the graph: a group of waiters, or something that they wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WaitNode {
    /// A pool's workers.
    Pool(PoolId),
    /// The permits of one kind.
    Permit(PermitId),
    /// The signals of one kind.
    Signal(SignalId),
    /// An index into [`WaitGraph::groups`].
    Group(usize),
    /// The tasks that this pool dropped.
    Dropped(PoolId),
}

/// The reason why one node cannot move before another does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// The edge leads from a group to something that the group wants.
    Wants(Want),
    /// The edge leads from a pool to a group that occupies its workers.
    Occupied,
    /// The edge leads from a permit to a group or queue in which tasks of this kind hold that
    /// permit.
    Held(KindId),
    /// The edge leads from a signal to a group or queue in which tasks of this kind have yet to use
    /// that signal.
    Unsignalled(KindId),
}

/// The wait-for graph of a stuck state.
pub struct WaitGraph<'a> {
    /// The groups of waiters. Workers come first, then suspended tasks, and then clients. Within
    /// each of those, larger groups come first.
    pub groups: Vec<Group<'a>>,
    /// The edges, from the node that waits to the node that it waits for. Each has the number of
    /// children, workers or permits that it stands for.
    pub edges: BTreeMap<(WaitNode, WaitNode, Reason), u64>,
    places: ByActor<TaskLocation>,
}

/// A map from actors to values, indexed by kind and then by number. A trace numbers its actors
/// consecutively, so the vectors are dense.
struct ByActor<T>(Vec<Vec<Option<T>>>);

impl<T: Copy> ByActor<T> {
    fn get(&self, actor: Actor) -> Option<T> {
        *self.0.get(actor.kind)?.get(actor.number as usize)?
    }

    fn set(&mut self, actor: Actor, value: T) {
        self.0.resize(self.0.len().max(actor.kind + 1), Vec::new());
        let (values, number) = (&mut self.0[actor.kind], actor.number as usize);
        values.resize(values.len().max(number + 1), None);
        values[number] = Some(value);
    }
}

impl Waiter<'_> {
    /// Returns the pool or client table of the waiter's thread, if the waiter has a thread.
    pub fn thread_group(&self) -> Option<ThreadGroup> {
        self.thread.map(ThreadGroup::from)
    }

    /// Returns the task or request that is waiting, which is the top of the stack.
    pub fn innermost(&self) -> Actor {
        self.stack[self.stack.len() - 1]
    }
}

impl<'a> WaitGraph<'a> {
    /// Builds the graph of a stuck state.
    pub fn new(stuck: &'a Stuck) -> Self {
        let mut places = ByActor(Vec::new());
        for (pool, queue) in stuck.queues.iter().enumerate() {
            queue.iter().for_each(|&task| places.set(task, TaskLocation::Queued(pool)));
        }
        stuck
            .dropped
            .iter()
            .for_each(|&(task, pool)| places.set(task, TaskLocation::Dropped(pool)));
        for waiter in waiters(stuck) {
            let place = waiter.thread_group().map_or(TaskLocation::Suspended, TaskLocation::On);
            waiter.stack.iter().for_each(|&actor| places.set(actor, place));
        }
        let mut graph = Self { groups: Vec::new(), edges: BTreeMap::new(), places };
        graph.group(waiters(stuck));
        graph.link(stuck);
        graph
    }

    /// Returns the want of a waiter that waits for this child.
    pub fn want_of(&self, child: Actor) -> Want {
        Want::Child(child.kind, self.places.get(child).unwrap_or(TaskLocation::Unknown))
    }

    /// Iterates over the edges that leave `from`.
    pub fn edges_from(&self, from: WaitNode) -> impl Iterator<Item = (WaitNode, Reason, u64)> {
        let least =
            (from, WaitNode::Pool(0), Reason::Wants(Want::Child(0, TaskLocation::Queued(0))));
        let edges = self.edges.range(least..).take_while(move |((source, ..), _)| *source == from);
        edges.map(|(&(_, to, reason), &count)| (to, reason, count))
    }

    /// Sorts the waiters into `groups`.
    fn group(&mut self, waiters: impl Iterator<Item = Waiter<'a>>) {
        let (mut indices, mut wants) = (HashMap::new(), Vec::new());
        let mut key = (None, Vec::new(), Vec::new());
        for waiter in waiters {
            wants.clear();
            wants.extend(waiter.children.iter().map(|&c| self.want_of(c)).chain(waiter.resource));
            wants.sort_unstable();
            let counted = || wants.chunk_by(Want::eq).map(|like| (like[0], like.len() as u64));
            key.0 = waiter.thread_group();
            key.1.splice(.., waiter.stack.iter().map(|actor| actor.kind));
            key.2.splice(.., counted().map(|(want, _)| want));
            let index = indices.get(&key).copied().unwrap_or_else(|| {
                let wants = counted().map(|(want, count)| (want, count, count)).collect();
                self.groups.push(Group { members: Vec::new(), wants });
                *indices.entry(key.clone()).or_insert(self.groups.len() - 1)
            });
            let group = &mut self.groups[index];
            group.members.push(waiter);
            for ((_, fewest, most), (_, count)) in group.wants.iter_mut().zip(counted()) {
                (*fewest, *most) = (count.min(*fewest), count.max(*most));
            }
        }
        self.groups.sort_by_key(|group| {
            let rank = match group.members[0].thread_group() {
                Some(ThreadGroup::Workers(_)) => 0,
                None => 1,
                Some(ThreadGroup::Clients(_)) => 2,
            };
            (rank, std::cmp::Reverse(group.members.len()))
        });
    }

    /// Computes `edges` from the groups.
    fn link(&mut self, stuck: &Stuck) {
        let mut homes = ByActor(Vec::new());
        for (index, group) in self.groups.iter().enumerate() {
            let actors = group.members.iter().flat_map(|member| member.stack);
            actors.for_each(|&actor| homes.set(actor, index as u32));
        }
        let group_of = |actor| homes.get(actor).map(|index| WaitNode::Group(index as usize));
        let mut edges = BTreeMap::new();
        let mut add =
            |from, to, reason, count| *edges.entry((from, to, reason)).or_insert(0) += count;
        for (index, group) in self.groups.iter().enumerate() {
            let node = WaitNode::Group(index);
            for member in &group.members {
                let children = member.children.iter().map(|c| (self.want_of(*c), group_of(*c)));
                for (want, home) in children.chain(member.resource.map(|want| (want, None))) {
                    let to = match (want, home) {
                        (_, Some(home)) => home,
                        (Want::Child(_, TaskLocation::Queued(id)), _)
                        | (Want::Room(id, _) | Want::Termination(id), _) => WaitNode::Pool(id),
                        (Want::Signal(signal, _), _) => WaitNode::Signal(signal),
                        (Want::Child(_, TaskLocation::Dropped(pool)), _) => WaitNode::Dropped(pool),
                        (Want::Permit(permit, _), _) => WaitNode::Permit(permit),
                        (Want::Child(..), None) => continue,
                    };
                    add(node, to, Reason::Wants(want), 1);
                }
            }
            if let Some(ThreadGroup::Workers(pool)) = group.members[0].thread_group() {
                add(WaitNode::Pool(pool), node, Reason::Occupied, group.members.len() as u64);
            }
        }
        let home = |actor| match self.places.get(actor) {
            Some(TaskLocation::Queued(pool)) => Some(WaitNode::Pool(pool)),
            _ => group_of(actor),
        };
        for (permit, holders) in stuck.holders.iter().enumerate() {
            for &(holder, count) in holders {
                if let Some(home) = home(holder) {
                    add(WaitNode::Permit(permit), home, Reason::Held(holder.kind), count);
                }
            }
        }
        for &(signal, actor) in &stuck.signallers {
            if let Some(home) = home(actor) {
                add(WaitNode::Signal(signal), home, Reason::Unsignalled(actor.kind), 1);
            }
        }
        // A pool or permit that nobody waits for is not part of the deadlock.
        let awaited: BTreeSet<_> = edges.keys().map(|&(_, to, _)| to).collect();
        edges.retain(|(from, ..), _| matches!(from, WaitNode::Group(_)) || awaited.contains(from));
        self.edges = edges;
    }
}

fn waiters(stuck: &Stuck) -> impl Iterator<Item = Waiter<'_>> {
    let blocked = stuck.threads.iter().map(|stuck| {
        let (children, resource) = match stuck.needs {
            Need::Children(ref children) => (&children[..], None),
            Need::Permit(permit, count) => (&[][..], Some(Want::Permit(permit, count))),
            Need::Signal(signal, action) => (&[][..], Some(Want::Signal(signal, action))),
            Need::Termination(pool) => (&[][..], Some(Want::Termination(pool))),
            Need::Room { pool, task } => (&[][..], Some(Want::Room(pool, task))),
        };
        Waiter { thread: Some(stuck.thread), stack: &stuck.stack, children, resource }
    });
    let suspended = stuck.suspended.iter().map(|(task, children)| Waiter {
        thread: None,
        stack: std::slice::from_ref(task),
        children,
        resource: None,
    });
    blocked.chain(suspended)
}
