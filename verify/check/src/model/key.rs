//! A state as a short string of bytes that leaves out the numbers of threads and tasks. A key is
//! the whole state, not a digest of it: the state is rebuilt from its key.

use std::collections::VecDeque;
use std::ops::Range;

use poolproof::state::State;

use super::chain::Chain;
use super::world::{Host, Place, Seat, TaskId, World};
use crate::plain::{Policy, PoolId, Wait};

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
const INLINE: u8 = 5;
const PLACE: u8 = 7;
const FAILED: u8 = 1 << 3;
const HAS_PROGRESS: u8 = 1 << 4;
const HAS_CHILDREN: u8 = 1 << 5;
/// A count follows: this many like trees in a row.
const REPEATED: u8 = 1 << 6;
/// In place of a task: the end of a list of them.
const END: u8 = PLACE;

/// Turns states into keys and back, reusing its buffers.
pub(crate) struct Codec {
    merging: Merging,
    key: Vec<u8>,
    /// The trees of the lists being written: where each is in `key`, and how many are like it.
    trees: Vec<(Range<usize>, u32)>,
    /// By task: its place in its queue.
    positions: Vec<u32>,
    /// The queued tasks read so far, each with its place.
    queued: Vec<(u32, TaskId)>,
    distinct: Vec<TaskId>,
}

impl Codec {
    pub fn new(merging: Merging) -> Self {
        let (key, trees, positions, queued, distinct) = Default::default();
        Self { merging, key, trees, positions, queued, distinct }
    }

    /// Whether keys record the order of a pool's queue.
    pub fn keeps_order(&self, world: &World, pool: PoolId) -> bool {
        !self.merging.unordered
            || world.program.scenario.pools[pool].policy == Policy::DiscardOldest
    }

    /// The key of a state.
    pub fn encode(&mut self, world: &World) -> &[u8] {
        self.key.clear();
        self.positions.resize(world.tasks.len(), 0);
        for (pool, workers) in world.pools.iter().enumerate() {
            self.write(workers.state.alive() as u32);
            self.write(workers.state.idle() as u32);
            self.write(
                (workers.finishing.len() as u32) << 1 | u32::from(workers.state.is_closed()),
            );
            if self.keeps_order(world, pool) {
                for (task, position) in world.queue(pool).zip(0..) {
                    self.positions[task.index()] = position;
                }
            }
        }
        for &held in &world.held {
            self.write(held);
        }
        for (clients, table) in world.program.clients.iter().zip(0..) {
            self.write(world.engaged(table) as u32);
            // A service's resting threads are as good as new.
            if clients.rounds.is_some() {
                let mut resting: Vec<_> = world.resting(table).collect();
                if self.merging.symmetric {
                    resting.sort_unstable();
                }
                resting.into_iter().chain([0]).for_each(|rounds| self.write(rounds));
            }
        }
        let is_root = |&id: &TaskId| {
            let task = world.task(id);
            task.parent.is_none() && task.place != Place::Vacant
        };
        self.write_trees(world, world.slots().filter(is_root), true);
        &self.key
    }

    fn write(&mut self, number: u32) {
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
                write_number(key, count);
            }
            key.extend_from_within(tree.start + 1..tree.end);
        }
        key.drain(start..end);
    }

    fn write_tree(&mut self, world: &World, id: TaskId) {
        let task = world.task(id);
        let place = match task.place {
            Place::Queued => QUEUED,
            Place::Dropped => DROPPED,
            Place::Suspended => SUSPENDED,
            Place::Bottom(Seat { host: Host::Pool(_), .. }) => ON_WORKER,
            Place::Bottom(Seat { host: Host::Clients(_), .. }) => ON_CLIENT,
            Place::Inline(_) => INLINE,
            Place::Vacant => unreachable!("a vacant slot is in no tree"),
        };
        let has_children = task.children.first.is_some();
        let flag = |flag: u8, is_set: bool| if is_set { flag } else { 0 };
        self.key.push(
            place
                | flag(FAILED, task.failed)
                | flag(HAS_PROGRESS, task.progress > 0)
                | flag(HAS_CHILDREN, has_children),
        );
        self.write(task.point);
        if task.progress > 0 {
            self.write(task.progress);
        }
        match task.place {
            Place::Queued if self.keeps_order(world, world.program.pool(world.kind(id))) => {
                self.write(self.positions[id.index()]);
            }
            Place::Bottom(Seat { host: Host::Pool(pool), .. }) => self.write(pool),
            Place::Bottom(Seat { host: Host::Clients(table), .. }) => {
                self.write(table);
                self.write(task.round);
            }
            _ => {}
        }
        if has_children {
            // Only a helping wait looks at which child is the oldest.
            let helps = world.next_wait(id).is_some_and(|next| next.wait == Wait::Help);
            self.write_trees(world, world.children(id), !helps);
        }
    }

    /// Rebuilds the state of a key, and returns its tasks less those that only repeat another.
    pub fn decode(&mut self, mut key: &[u8], world: &mut World) -> &[TaskId] {
        let key = &mut key;
        world.tasks.clear();
        world.sibling_links.clear();
        world.queue_links.clear();
        world.vacant.clear();
        world.created.fill(0);
        for workers in &mut world.pools {
            let [alive, idle, rest] = [(); 3].map(|()| read_number(key) as usize);
            let limits = workers.state.limits();
            workers.state = State::from_parts(limits, VecDeque::new(), alive, idle, rest & 1 == 1);
            workers.queue = Chain::default();
            workers.idle.resize(idle, 0);
            workers.finishing.resize(rest >> 1, 0);
        }
        world.held.fill_with(|| read_number(key));
        for (threads, clients) in world.clients.iter_mut().zip(&world.program.clients) {
            let engaged = read_number(key);
            threads.resting.clear();
            if clients.rounds.is_some() {
                let resting = std::iter::repeat_with(|| (0, read_number(key)));
                threads.resting.extend(resting.take_while(|&(_, rounds)| rounds > 0));
            }
            threads.started = engaged + threads.resting.len() as u32;
        }
        self.distinct.clear();
        self.read_trees(key, world, None, true);
        self.fill_queues(world);
        &self.distinct
    }

    fn fill_queues(&mut self, world: &mut World) {
        self.queued.sort_unstable_by_key(|&(position, task)| (position, task.index()));
        for (_, task) in self.queued.drain(..) {
            world.enqueue(task, world.program.pool(world.kind(task)));
        }
        for workers in &mut world.pools {
            let queue = workers.queue.iter(&world.queue_links).map(drop).collect();
            let state = &workers.state;
            let (alive, idle, closed) = (state.alive(), state.idle(), state.is_closed());
            workers.state = State::from_parts(state.limits(), queue, alive, idle, closed);
        }
    }

    fn read_trees(
        &mut self,
        key: &mut &[u8],
        world: &mut World,
        parent: Option<TaskId>,
        new: bool,
    ) {
        loop {
            let head = read_byte(key);
            if head == END {
                return;
            }
            let count = if head & REPEATED == 0 { 1 } else { read_number(key) };
            // Siblings whose order is kept are not interchangeable, however alike.
            let helps = parent.and_then(|id| world.next_wait(id)).map(|next| next.wait);
            let tree = *key;
            for copy in 0..count {
                *key = tree;
                let new = new && (copy == 0 || helps == Some(Wait::Help));
                self.read_tree(head, key, world, parent, new);
            }
        }
    }

    fn read_tree(
        &mut self,
        head: u8,
        key: &mut &[u8],
        world: &mut World,
        parent: Option<TaskId>,
        new: bool,
    ) {
        let id = world.create(read_number(key), Place::Dropped, parent);
        world.task_mut(id).failed = head & FAILED != 0;
        if head & HAS_PROGRESS != 0 {
            world.task_mut(id).progress = read_number(key);
        }
        world.task_mut(id).place = match head & PLACE {
            QUEUED => {
                let ordered = self.keeps_order(world, world.program.pool(world.kind(id)));
                self.queued.push((if ordered { read_number(key) } else { 0 }, id));
                Place::Queued
            }
            DROPPED => Place::Dropped,
            SUSPENDED => Place::Suspended,
            ON_WORKER => Place::Bottom(Seat { host: Host::Pool(read_number(key)), number: 0 }),
            ON_CLIENT => {
                let host = Host::Clients(read_number(key));
                world.task_mut(id).round = read_number(key);
                Place::Bottom(Seat { host, number: 0 })
            }
            _ => {
                let parent = parent.expect("an inline task has a parent");
                world.task_mut(parent).covered = true;
                Place::Inline(world.seat(parent).expect("its parent is on a thread"))
            }
        };
        if new {
            self.distinct.push(id);
        }
        if head & HAS_CHILDREN != 0 {
            self.read_trees(key, world, Some(id), new);
        }
    }
}

/// Appends a number, seven bits to a byte.
fn write_number(key: &mut Vec<u8>, mut number: u32) {
    while number >= 0x80 {
        key.push(number as u8 | 0x80);
        number >>= 7;
    }
    key.push(number as u8);
}

fn read_number(key: &mut &[u8]) -> u32 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = read_byte(key);
        number |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

fn read_byte(key: &mut &[u8]) -> u8 {
    *key.split_off_first().expect("a key is read as it was written")
}
