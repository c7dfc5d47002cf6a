//! A state as a short string of bytes that leaves out the numbers of threads and tasks. A key is
//! the whole state, not a digest of it: the state is rebuilt from its key.

use std::ops::Range;

use strum::VariantArray;

use super::chain::Chain;
use super::layout::{Model, StationId};
use super::slot::TaskId;
use super::station::{RunState, WORKER_STATES, WorkerState};
use super::world::{Host, Substep, TaskState, ThreadId, World};
use crate::scenario::Policy;

/// Which states share a key.
#[derive(Clone, Copy)]
pub(crate) struct Merging {
    /// Those that differ only in which of several like tasks is where.
    pub symmetric: bool,
    /// Those that differ only in the order of a queue that evicts nothing.
    pub unordered: bool,
}

/// A task's first byte: one of these places, and the flags below.
const QUEUED: u8 = 0;
const DROPPED: u8 = 1;
const SUSPENDED: u8 = 2;
const ON_WORKER: u8 = 3;
const ON_CLIENT: u8 = 4;
const ON_PARENT: u8 = 5;
const ENDED: u8 = 6;
const PLACE: u8 = 7;
/// A byte with its substep and the flags of the second byte follows, and then what they announce.
const UNUSUAL: u8 = 1 << 3;
const HAS_LEFT: u8 = 1 << 4;
const HAS_CHILDREN: u8 = 1 << 5;
/// A count follows: this many like trees in a row.
const REPEATED: u8 = 1 << 6;
const HAS_FAILURES: u8 = 1 << 7;
/// In place of a task: the end of a list of them.
const END: u8 = PLACE;

/// The second byte.
const SUBSTEP: u8 = 15;
const MOVED: u8 = 1 << 4;
const STAND_IN: u8 = 1 << 5;
/// The labels of its links below and above follow, each 0 if there is none.
const LINKED: u8 = 1 << 6;

/// What a list of trees is.
#[derive(Clone, Copy)]
enum List {
    Roots,
    ChildrenOf(TaskId),
    ScopeMembersOf(TaskId),
}

/// Turns states into keys and back, reusing its buffers.
pub(crate) struct Codec {
    merging: Merging,
    key: Vec<u8>,
    /// The trees of the lists being written: where each is in `key`, and how many are like it.
    trees: Vec<(Range<usize>, u32)>,
    /// By task: its place in its queue.
    positions: Vec<u32>,
    /// The links that the forest does not show, each from below to above. A label is a place in
    /// this list, from 1.
    links: Vec<[Option<TaskId>; 2]>,
    /// The queued tasks read so far, each with its place and its station.
    queued: Vec<(u64, TaskId, StationId)>,
    distinct: Vec<TaskId>,
}

impl Codec {
    pub fn new(merging: Merging) -> Self {
        let (key, trees, positions, links, queued, distinct) = Default::default();
        Self { merging, key, trees, positions, links, queued, distinct }
    }

    /// Whether keys record the order of a queue.
    pub fn keeps_order(&self, model: &Model, at: StationId) -> bool {
        let rules = model.rules(at);
        !rules.any_order && (!self.merging.unordered || rules.policy == Policy::DiscardOldest)
    }

    /// The key of a state.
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
            self.write(world.engaged(table));
            // A service's resting threads are as good as new.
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

    fn write_trees(&mut self, world: &World, roots: impl Iterator<Item = TaskId>, any_order: bool) {
        let (start, first_tree) = (self.key.len(), self.trees.len());
        for root in roots {
            let from = self.key.len();
            self.write_tree(world, root);
            match self.trees[first_tree..].last_mut() {
                Some((last, count))
                    if self.merging.symmetric
                        && self.key[last.clone()].iter().eq(&self.key[from..]) =>
                {
                    *count += 1;
                    self.key.truncate(from);
                }
                _ => self.trees.push((from..self.key.len(), 1)),
            }
        }
        if !matches!(self.trees[first_tree..], [] | [(_, 1)]) {
            self.merge_trees(start, first_tree, any_order && self.merging.symmetric);
        }
        self.trees.truncate(first_tree);
        self.key.push(END);
    }

    /// Rewrites the list that begins at `start` with its counts, and sorted if asked.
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
            TaskState::On(ThreadId { host: Host::Station(_), .. }) => ON_WORKER,
            TaskState::On(ThreadId { host: Host::Clients(_), .. }) => ON_CLIENT,
            TaskState::Ended => ENDED,
            TaskState::Vacant | TaskState::Failed => unreachable!("such a slot is no tree"),
        };
        let label = |end: usize| self.links.iter().position(|link| link[end] == Some(id));
        let labels = [1, 0].map(|end| label(end).map_or(0, |place| place as u64 + 1));
        let flag = |flag: u8, is_set: bool| if is_set { flag } else { 0 };
        let second = task.substep as u8
            | flag(MOVED, task.moved)
            | flag(STAND_IN, task.is_stand_in)
            | flag(LINKED, labels != [0; 2]);
        let has_children = subtrees(world, List::ChildrenOf(id)).next().is_some();
        let mut failures: Vec<_> = world.failed_kinds(id).collect();
        self.key.push(
            place
                | flag(UNUSUAL, second != 0)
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
            (ON_WORKER, TaskState::On(ThreadId { host: Host::Station(at), .. })) => {
                self.write(at.into())
            }
            (ON_CLIENT, TaskState::On(ThreadId { host: Host::Clients(table), .. })) => {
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

    /// Rebuilds the state of a key, and returns its tasks less those that only repeat another.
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
            (station.queue, station.queued) = (Chain::default(), 0);
            (station.used, station.numbered) = (0, 0);
            for &state in workers_in(model, at) {
                station.set_count(state, read_number(key) as usize);
            }
        }
        world.counters.truncate(world.own_cells(0));
        world.counters.fill_with(|| read_number(key));
        for (threads, clients) in world.clients.iter_mut().zip(&model.program.clients) {
            let engaged = read_number(key) as u32;
            threads.resting.clear();
            if clients.rounds.is_some() {
                let resting = std::iter::repeat_with(|| (0, read_number(key) as u32));
                threads.resting.extend(resting.take_while(|&(_, rounds)| rounds > 0));
            }
            threads.started = engaged + threads.resting.len() as u32;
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
                // Siblings whose order is kept are not interchangeable, however alike.
                let new = new && (copy == 0 || is_ordered(world, list));
                self.read_tree(head, key, world, list, new);
            }
        }
    }

    fn read_tree(&mut self, head: u8, key: &mut &[u8], world: &mut World, list: List, new: bool) {
        let id = world.allocate(read_number(key) as usize, TaskState::Suspended);
        match list {
            List::Roots => {}
            List::ChildrenOf(parent) => world.adopt(parent, id),
            List::ScopeMembersOf(scope) => {
                world.task_mut(id).scope = Some(scope);
                world.tasks[scope.index()].scope_members.push(&mut world.sibling_links, id);
            }
        }
        if head & HAS_LEFT != 0 {
            world.task_mut(id).left = read_number(key);
        }
        if head & UNUSUAL != 0 {
            self.read_second_byte(key, world, id);
        }
        let thread_id = |host| TaskState::On(ThreadId { host, number: 0 });
        world.task_mut(id).place = match (head & PLACE, world.task(id).parent) {
            (QUEUED, _) => {
                let at = read_number(key) as StationId;
                let position = if self.keeps_order(world.model, at) { read_number(key) } else { 0 };
                self.queued.push((position, id, at));
                TaskState::Queued(at)
            }
            (DROPPED, _) => TaskState::Dropped(0),
            (ON_WORKER, _) => thread_id(Host::Station(read_number(key) as StationId)),
            (ON_CLIENT, _) => {
                let host = Host::Clients(read_number(key) as u32);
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
        (task.moved, task.is_stand_in) = (second & MOVED != 0, second & STAND_IN != 0);
        task.lane = read_number(key) as u16;
        for end in [1, 0].into_iter().filter(|_| second & LINKED != 0) {
            if let Some(place) = (read_number(key) as usize).checked_sub(1) {
                self.links.resize(self.links.len().max(place + 1), [None; 2]);
                self.links[place][end] = Some(id);
            }
        }
    }

    /// Rebuilds the state of `world`'s key in `rebuilt`, with each task's number as in `world`.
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

    /// Appends a list's tasks in the order in which the key that was last written has them.
    fn list_in_key_order(&mut self, world: &World, list: List, order: &mut Vec<TaskId>) {
        let mut trees: Vec<_> = match list {
            List::Roots => roots(world).collect(),
            List::ChildrenOf(_) | List::ScopeMembersOf(_) => subtrees(world, list).collect(),
        };
        if self.merging.symmetric && !is_ordered(world, list) {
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

/// The states that a station's workers can be in.
fn workers_in(model: &Model, at: StationId) -> &'static [WorkerState] {
    &WORKER_STATES[..if model.rules(at).races { WORKER_STATES.len() } else { 2 }]
}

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
        List::Roots => Chain::default(),
        List::ChildrenOf(id) => world.task(id).children,
        List::ScopeMembersOf(id) => world.task(id).scope_members,
    };
    chain.iter(&world.sibling_links).filter(|&id| world.task(id).place != TaskState::Failed)
}

/// Only a join that helps looks at which child is the oldest.
fn is_ordered(world: &World, list: List) -> bool {
    matches!(list, List::ChildrenOf(id) if world.point(id).ahead.help)
}

/// Appends a number, seven bits to a byte.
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
