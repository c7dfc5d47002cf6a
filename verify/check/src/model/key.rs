//! Encodes a state as a short string of bytes, called its key, and rebuilds a state from a key.
//!
//! A key is the whole state and not a hash of it. It leaves out the numbers of threads and tasks,
//! so states that differ only in those numbers share a key. A key has these parts, in order:
//!
//! 1. For each station: its live workers, its run state, and its workers in each state.
//! 2. The value of each permit and of each shared signal.
//! 3. For each client table: its busy threads, and the finished rounds of its resting threads.
//! 4. The forest of tasks, as a list of trees. A tree is a task followed by the list of its
//!    children and the list of its scope members. Identical trees are written once, with a count.

use std::ops::Range;

use strum::VariantArray;

use super::analysis::{Model, StationId};
use super::station::{RunState, WORKER_STATES, WorkerState};
use super::task_id::TaskId;
use super::task_list::TaskList;
use super::world::{Substep, TaskState, ThreadId, ThreadOwner, World};
use crate::scenario::Policy;

/// Says which states get the same key.
#[derive(Clone, Copy)]
pub(crate) struct KeyOptions {
    /// Merge states that differ only in the order of trees, for which the trees are sorted.
    pub symmetric: bool,
    /// Merge states that differ only in the order of a queue whose policy evicts nothing.
    pub unordered: bool,
}

// The first byte of a task has one of these places in its low three bits, and then the flags.
const QUEUED: u8 = 0;
const DROPPED: u8 = 1;
const SUSPENDED: u8 = 2;
const ON_WORKER: u8 = 3;
const ON_CLIENT: u8 = 4;
/// The task runs on top of its own parent, on the parent's thread.
const ON_PARENT: u8 = 5;
const ENDED: u8 = 6;
/// The mask for the place.
const PLACE: u8 = 7;
/// A second byte follows, with the substep and the rarer flags.
const HAS_SECOND_BYTE: u8 = 1 << 3;
/// The number of remaining repetitions follows.
const HAS_LEFT: u8 = 1 << 4;
const HAS_CHILDREN: u8 = 1 << 5;
/// A count follows, which says how many identical trees this tree stands for.
const REPEATED: u8 = 1 << 6;
const HAS_FAILURES: u8 = 1 << 7;
/// A byte that ends a list of trees. No task has this place.
const END: u8 = PLACE;

// The second byte of a task has the substep in its low four bits, and then the flags.
const SUBSTEP: u8 = 15;
const RESUBMITTED: u8 = 1 << 4;
const STAND_IN: u8 = 1 << 5;
/// The labels of the task's links below and above follow. A label of 0 means that there is no link.
const LINKED: u8 = 1 << 6;

/// Identifies a list of trees.
#[derive(Clone, Copy)]
enum List {
    Roots,
    ChildrenOf(TaskId),
    ScopeMembersOf(TaskId),
}

/// Converts states to keys and back. It keeps its buffers between calls, to avoid allocation.
pub(crate) struct Codec {
    options: KeyOptions,
    key: Vec<u8>,
    /// A stack with the trees of the lists that are being written. Each entry has the tree's bytes
    /// in `key`, and the number of identical trees.
    trees: Vec<(Range<usize>, u32)>,
    /// For each task, its position in its queue.
    positions: Vec<u32>,
    /// The `[below, above]` pairs in which `below` is not the parent on the same thread, so that
    /// the forest does not imply the link. A link's label is its position in this list, counted
    /// from 1.
    links: Vec<[Option<TaskId>; 2]>,
    /// The queued tasks that have been decoded so far, each with its position and its station.
    queued: Vec<(u64, TaskId, StationId)>,
    /// The decoded tasks, without the copies that a repeated tree stands for.
    distinct: Vec<TaskId>,
}

impl Codec {
    pub fn new(options: KeyOptions) -> Self {
        let (key, trees, positions, links, queued, distinct) = Default::default();
        Self { options, key, trees, positions, links, queued, distinct }
    }

    /// Returns whether keys record the order of a station's queue.
    pub fn keeps_order(&self, model: &Model, at: StationId) -> bool {
        let rules = model.rules(at);
        !rules.any_order && (!self.options.unordered || rules.policy == Policy::DiscardOldest)
    }

    /// Returns the key of a state.
    pub fn encode(&mut self, world: &World) -> &[u8] {
        let model = world.model;
        self.key.clear();
        self.positions.resize(world.tasks.len(), 0);
        for (at, station) in model.all_stations().zip(&world.stations) {
            self.write(station.alive as u64);
            self.key.push(station.run_state as u8);
            for &state in workers_in(model, at) {
                self.write(station.count(state) as u64);
            }
            if self.keeps_order(model, at) {
                for (task, position) in world.queue(at).zip(0..) {
                    self.positions[task.index()] = position;
                }
            }
        }
        for cell in 0..world.own_cells(0) {
            self.write(world.value(cell));
        }
        for (clients, table) in model.program.clients.iter().zip(0..) {
            self.write(world.unavailable_threads(table));
            // A running service's resting threads behave like unused threads, so they are not
            // recorded.
            if clients.rounds.is_some() {
                let mut resting: Vec<_> = world.resting(table).collect();
                resting.sort_unstable();
                resting.into_iter().chain([0]).for_each(|rounds| self.write(rounds.into()));
            }
        }
        self.links.clear();
        for above in world.slots().filter(|&id| !is_on_parent(world, id)) {
            self.links.extend(world.task(above).below.map(|below| [Some(below), Some(above)]));
        }
        // Sorting makes the labels depend less on the slots that the tasks happen to have.
        self.links.sort_by_key(|link| {
            let parents = link.map(|id| id.and_then(|id| world.task(id).parent));
            [*link, parents].map(|ids| ids.map(|id| id.map(|id| world.task(id).point)))
        });
        self.write_trees(world, roots(world), true);
        &self.key
    }

    fn write(&mut self, number: u64) {
        write_number(&mut self.key, number);
    }

    /// Appends a list of trees. If `any_order` is set, the trees may be sorted.
    fn write_trees(&mut self, world: &World, roots: impl Iterator<Item = TaskId>, any_order: bool) {
        let (start, first_tree) = (self.key.len(), self.trees.len());
        for root in roots {
            let from = self.key.len();
            self.write_tree(world, root);
            match self.trees[first_tree..].last_mut() {
                Some((last, count))
                    if self.options.symmetric
                        && self.key[last.clone()].iter().eq(&self.key[from..]) =>
                {
                    *count += 1;
                    self.key.truncate(from);
                }
                _ => self.trees.push((from..self.key.len(), 1)),
            }
        }
        if !matches!(self.trees[first_tree..], [] | [(_, 1)]) {
            self.merge_trees(start, first_tree, any_order && self.options.symmetric);
        }
        self.trees.truncate(first_tree);
        self.key.push(END);
    }

    /// Rewrites the list that begins at byte `start` with the count of each repeated tree. If
    /// `sort` is set, it sorts the trees first, which brings identical trees together.
    fn merge_trees(&mut self, start: usize, first_tree: usize, sort: bool) {
        let (key, trees) = (&mut self.key, &mut self.trees[first_tree..]);
        let end = key.len();
        if sort {
            trees.sort_unstable_by(|a, b| key[a.0.clone()].iter().cmp(&key[b.0.clone()]));
        }
        let mut trees = trees.iter().cloned().peekable();
        while let Some((tree, mut count)) = trees.next() {
            while let Some((_, more)) =
                trees.next_if(|(next, _)| sort && key[next.clone()].iter().eq(&key[tree.clone()]))
            {
                count += more;
            }
            key.push(key[tree.start] | if count > 1 { REPEATED } else { 0 });
            if count > 1 {
                write_number(key, count.into());
            }
            key.extend_from_within(tree.start + 1..tree.end);
        }
        key.drain(start..end);
    }

    fn write_tree(&mut self, world: &World, id: TaskId) {
        let task = world.task(id);
        let place = match task.place {
            TaskState::Queued(_) => QUEUED,
            TaskState::Dropped(_) => DROPPED,
            TaskState::Suspended => SUSPENDED,
            TaskState::On(_) if is_on_parent(world, id) => ON_PARENT,
            TaskState::On(ThreadId { owner: ThreadOwner::Station(_), .. }) => ON_WORKER,
            TaskState::On(ThreadId { owner: ThreadOwner::Clients(_), .. }) => ON_CLIENT,
            TaskState::Ended => ENDED,
            TaskState::Vacant | TaskState::Failed => unreachable!("such a slot is no tree"),
        };
        let label = |end: usize| self.links.iter().position(|link| link[end] == Some(id));
        let labels = [1, 0].map(|end| label(end).map_or(0, |place| place as u64 + 1));
        let flag = |flag: u8, is_set: bool| if is_set { flag } else { 0 };
        let second = task.substep as u8
            | flag(RESUBMITTED, task.is_resubmitted)
            | flag(STAND_IN, task.is_stand_in)
            | flag(LINKED, labels != [0; 2]);
        let has_children = subtrees(world, List::ChildrenOf(id)).next().is_some();
        let mut failures: Vec<_> = world.failed_kinds(id).collect();
        self.key.push(
            place
                | flag(HAS_SECOND_BYTE, second != 0)
                | flag(HAS_LEFT, task.left > 0)
                | flag(HAS_CHILDREN, has_children)
                | flag(HAS_FAILURES, !failures.is_empty()),
        );
        self.write(task.point.into());
        if task.left > 0 {
            self.write(task.left);
        }
        if second != 0 {
            self.key.push(second);
            self.write(task.lane.into());
            labels.into_iter().filter(|_| second & LINKED != 0).for_each(|it| self.write(it));
        }
        match (place, task.place) {
            (_, TaskState::Queued(at)) => {
                self.write(at.into());
                if self.keeps_order(world.model, at) {
                    self.write(self.positions[id.index()].into());
                }
            }
            (ON_WORKER, TaskState::On(ThreadId { owner: ThreadOwner::Station(at), .. })) => {
                self.write(at.into())
            }
            (ON_CLIENT, TaskState::On(ThreadId { owner: ThreadOwner::Clients(table), .. })) => {
                self.write(table.into());
                self.write(task.round.into());
            }
            _ => {}
        }
        if !failures.is_empty() {
            failures.sort_unstable();
            self.write(failures.len() as u64);
            failures.into_iter().for_each(|kind| self.write(kind as u64));
        }
        if has_children {
            let children = List::ChildrenOf(id);
            self.write_trees(world, subtrees(world, children), !is_ordered(world, children));
        }
        let signals = world.model.owned[world.kind(id)].len();
        if signals > 0 {
            (world.own_cells(id.index())..)
                .take(signals)
                .for_each(|it| self.write(world.value(it)));
            self.write_trees(world, subtrees(world, List::ScopeMembersOf(id)), true);
        }
    }

    /// Rebuilds the state of a key in `world`. Returns one task from each set of interchangeable
    /// tasks, because the search needs to move only those.
    pub fn decode(&mut self, mut key: &[u8], world: &mut World) -> &[TaskId] {
        let (key, model) = (&mut key, world.model);
        world.tasks.clear();
        world.sibling_links.clear();
        world.queue_links.clear();
        world.vacant.clear();
        world.created.fill(0);
        for (at, station) in model.all_stations().zip(&mut world.stations) {
            (station.alive, station.run_state) =
                (read_number(key) as usize, RunState::VARIANTS[read_byte(key) as usize]);
            (station.queue, station.queued) = (TaskList::default(), 0);
            (station.used, station.numbered) = (0, 0);
            for &state in workers_in(model, at) {
                station.set_count(state, read_number(key) as usize);
            }
        }
        world.counters.truncate(world.own_cells(0));
        world.counters.fill_with(|| read_number(key));
        for (threads, clients) in world.clients.iter_mut().zip(&model.program.clients) {
            let unavailable_threads = read_number(key) as u32;
            threads.resting.clear();
            if clients.rounds.is_some() {
                let resting = std::iter::repeat_with(|| (0, read_number(key) as u32));
                threads.resting.extend(resting.take_while(|&(_, rounds)| rounds > 0));
            }
            threads.started = unavailable_threads + threads.resting.len() as u32;
        }
        self.distinct.clear();
        self.links.clear();
        self.read_trees(key, world, List::Roots, true);
        for link in &self.links {
            if let [Some(below), Some(above)] = *link {
                world.link(below, above);
            }
        }
        self.queued.sort_unstable_by_key(|&(position, task, _)| (position, task.index()));
        self.queued.drain(..).for_each(|(_, task, at)| world.enqueue(task, at));
        &self.distinct
    }

    /// Decodes a list of trees. `new` is false inside the second and later copies of a repeated
    /// tree.
    fn read_trees(&mut self, key: &mut &[u8], world: &mut World, list: List, new: bool) {
        loop {
            let head = read_byte(key);
            if head == END {
                return;
            }
            let count = if head & REPEATED == 0 { 1 } else { read_number(key) };
            let tree = *key;
            for copy in 0..count {
                *key = tree;
                // If the order of the siblings matters, identical siblings are not interchangeable.
                let new = new && (copy == 0 || is_ordered(world, list));
                self.read_tree(head, key, world, list, new);
            }
        }
    }

    fn read_tree(&mut self, head: u8, key: &mut &[u8], world: &mut World, list: List, new: bool) {
        let id = world.allocate(read_number(key) as usize, TaskState::Suspended);
        match list {
            List::Roots => {}
            List::ChildrenOf(parent) => world.attach_child(parent, id),
            List::ScopeMembersOf(scope) => {
                world.task_mut(id).scope = Some(scope);
                world.tasks[scope.index()].scope_members.push(&mut world.sibling_links, id);
            }
        }
        if head & HAS_LEFT != 0 {
            world.task_mut(id).left = read_number(key);
        }
        if head & HAS_SECOND_BYTE != 0 {
            self.read_second_byte(key, world, id);
        }
        let thread_id = |host| TaskState::On(ThreadId { owner: host, number: 0 });
        world.task_mut(id).place = match (head & PLACE, world.task(id).parent) {
            (QUEUED, _) => {
                let at = read_number(key) as StationId;
                let position = if self.keeps_order(world.model, at) { read_number(key) } else { 0 };
                self.queued.push((position, id, at));
                TaskState::Queued(at)
            }
            (DROPPED, _) => TaskState::Dropped(0),
            (ON_WORKER, _) => thread_id(ThreadOwner::Station(read_number(key) as StationId)),
            (ON_CLIENT, _) => {
                let host = ThreadOwner::Clients(read_number(key) as u32);
                world.task_mut(id).round = read_number(key) as u32;
                thread_id(host)
            }
            (ON_PARENT, Some(parent)) => {
                world.link(parent, id);
                world.task(parent).place
            }
            (ENDED, _) => TaskState::Ended,
            _ => TaskState::Suspended,
        };
        if new {
            self.distinct.push(id);
        }
        for _ in 0..if head & HAS_FAILURES == 0 { 0 } else { read_number(key) } {
            world.note_failure(id, read_number(key) as usize);
        }
        if head & HAS_CHILDREN != 0 {
            self.read_trees(key, world, List::ChildrenOf(id), new);
        }
        let signals = world.model.owned[world.kind(id)].len();
        if signals > 0 {
            let first = world.own_cells(id.index());
            world.counters[first..first + signals].fill_with(|| read_number(key));
            self.read_trees(key, world, List::ScopeMembersOf(id), new);
        }
    }

    fn read_second_byte(&mut self, key: &mut &[u8], world: &mut World, id: TaskId) {
        let (second, task) = (read_byte(key), world.task_mut(id));
        task.substep = Substep::VARIANTS[usize::from(second & SUBSTEP)];
        (task.is_resubmitted, task.is_stand_in) =
            (second & RESUBMITTED != 0, second & STAND_IN != 0);
        task.lane = read_number(key) as u16;
        for end in [1, 0].into_iter().filter(|_| second & LINKED != 0) {
            if let Some(place) = (read_number(key) as usize).checked_sub(1) {
                self.links.resize(self.links.len().max(place + 1), [None; 2]);
                self.links[place][end] = Some(id);
            }
        }
    }

    /// Encodes `world` and decodes it into `rebuilt`, as the search does, but keeps the number of
    /// each task. The moves on `rebuilt` can then be matched with the tasks of `world`.
    pub fn rebuild(&mut self, world: &World, rebuilt: &mut World) -> &[TaskId] {
        let key = self.encode(world).to_vec();
        let mut order = Vec::new();
        self.list_in_key_order(world, List::Roots, &mut order);
        self.decode(&key, rebuilt);
        let slots = rebuilt.tasks.iter_mut().filter(|task| task.place != TaskState::Failed);
        slots.zip(order).for_each(|(task, original)| task.number = world.task(original).number);
        rebuilt.created.clone_from(&world.created);
        &self.distinct
    }

    /// Appends the tasks of a list to `order`, in the order in which the last encoded key has them.
    fn list_in_key_order(&mut self, world: &World, list: List, order: &mut Vec<TaskId>) {
        let mut trees: Vec<_> = match list {
            List::Roots => roots(world).collect(),
            List::ChildrenOf(_) | List::ScopeMembersOf(_) => subtrees(world, list).collect(),
        };
        if self.options.symmetric && !is_ordered(world, list) {
            trees.sort_by_cached_key(|&tree| {
                self.key.clear();
                self.write_tree(world, tree);
                self.key.clone()
            });
        }
        for tree in trees {
            order.push(tree);
            self.list_in_key_order(world, List::ChildrenOf(tree), order);
            self.list_in_key_order(world, List::ScopeMembersOf(tree), order);
        }
    }
}

/// Returns the states that a station's workers can be in. Only the first two occur without races.
fn workers_in(model: &Model, at: StationId) -> &'static [WorkerState] {
    &WORKER_STATES[..if model.rules(at).races { WORKER_STATES.len() } else { 2 }]
}

/// Returns whether a task runs directly on top of its own parent.
fn is_on_parent(world: &World, id: TaskId) -> bool {
    let task = world.task(id);
    task.below == task.parent && task.below.is_some() && matches!(task.place, TaskState::On(_))
}

fn roots(world: &World) -> impl Iterator<Item = TaskId> {
    world.slots().filter(|&id| {
        let task = world.task(id);
        task.parent.is_none() && task.scope.is_none() && task.place != TaskState::Vacant
    })
}

fn subtrees(world: &World, list: List) -> impl Iterator<Item = TaskId> {
    let chain = match list {
        List::Roots => TaskList::default(),
        List::ChildrenOf(id) => world.task(id).children,
        List::ScopeMembersOf(id) => world.task(id).scope_members,
    };
    chain.iter(&world.sibling_links).filter(|&id| world.task(id).place != TaskState::Failed)
}

/// Returns whether the order of a list matters. Only a `help` join depends on which child is the
/// oldest.
fn is_ordered(world: &World, list: List) -> bool {
    matches!(list, List::ChildrenOf(id) if world.point(id).ahead.help)
}

/// Appends a number in LEB128, which has seven bits in each byte.
fn write_number(key: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        key.push(number as u8 | 0x80);
        number >>= 7;
    }
    key.push(number as u8);
}

fn read_number(key: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = read_byte(key);
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

fn read_byte(key: &mut &[u8]) -> u8 {
    *key.split_off_first().expect("a key is read as it was written")
}
