//! One state of a scenario, and which moves it allows.

use std::num::NonZeroU32;

use poolproof::state::{Rule, State};

use super::chain::{Chain, Link};
use super::program::{Op, Point, Program};
use crate::plain::{KindId, PermitId, Policy, PoolId, Wait};
use poolproof_trace::{Actor, Thread};

/// The slot of an unfinished task or request. It is used again once that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TaskId(NonZeroU32);

impl TaskId {
    fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// One choice of the scheduler. Client tables are numbered as in [`Program::clients`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// A thread of this client table begins its first request.
    FirstRequest(u32),
    /// The thread at this place among the table's resting ones begins another request.
    NextRequest(u32, u32),
    /// A task or request does its next step.
    Run(TaskId),
    /// An idle worker of this pool takes the front task.
    Take(u32),
    /// A worker of this pool that has nothing left to run becomes idle.
    Idle(u32),
    /// An idle worker of this pool exits.
    Exit(u32),
}

/// The owner of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Host {
    Clients(u32),
    Pool(u32),
}

/// A thread: its owner, and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Seat {
    pub host: Host,
    pub number: u32,
}

/// Where a task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// The slot holds no task.
    Vacant,
    Queued,
    Dropped,
    Suspended,
    /// At the bottom of a thread.
    Bottom(Seat),
    /// On top of its parent.
    Inline(Seat),
}

/// An unfinished task or request.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub point: u32,
    /// Submissions made at this point or, once it is leaving, permits returned.
    pub progress: u32,
    /// Its place among those of its kind.
    pub number: u32,
    /// For a request with `rounds`: which of its thread's it is, from 1. Otherwise 0.
    pub round: u32,
    pub place: Place,
    /// A submission at this point was rejected.
    pub failed: bool,
    /// A child is running on top of it.
    pub covered: bool,
    /// `None` once the parent has ended.
    pub parent: Option<TaskId>,
    /// Its unfinished children, oldest first.
    pub children: Chain,
}

/// The threads of a client table.
#[derive(Clone, Default)]
pub(super) struct ClientThreads {
    /// How many have begun a request.
    pub started: u32,
    /// The number and the finished rounds of each that is between two requests.
    pub resting: Vec<(u32, u32)>,
}

/// A pool, and the numbers of its workers that run nothing.
#[derive(Clone)]
pub(super) struct Workers {
    /// The executor's own state machine. It makes every decision, and counts the queue.
    pub state: State<()>,
    /// Which tasks `state` has queued.
    pub queue: Chain,
    pub started: u32,
    pub idle: Vec<u32>,
    /// Those that have nothing left to run, but are not yet idle.
    pub finishing: Vec<u32>,
}

/// A state of a scenario. Its size follows what is in use, not the scenario's limits.
pub(crate) struct World<'a> {
    pub program: &'a Program<'a>,
    pub(super) tasks: Vec<Task>,
    pub(super) sibling_links: Vec<Link>,
    pub(super) queue_links: Vec<Link>,
    pub(super) vacant: Vec<TaskId>,
    pub(super) pools: Vec<Workers>,
    pub(super) clients: Vec<ClientThreads>,
    /// By permit: how many are held.
    pub(super) held: Vec<u32>,
    /// By kind: how many there have been.
    pub(super) created: Vec<u32>,
}

impl<'a> World<'a> {
    /// The state in which nothing has happened.
    pub fn new(program: &'a Program<'a>) -> Self {
        let scenario = program.scenario;
        let pools = scenario.pools.iter().map(|pool| Workers {
            state: State::new(pool.limits),
            queue: Chain::default(),
            started: 0,
            idle: Vec::new(),
            finishing: Vec::new(),
        });
        Self {
            program,
            tasks: Vec::new(),
            sibling_links: Vec::new(),
            queue_links: Vec::new(),
            vacant: Vec::new(),
            pools: pools.collect(),
            clients: vec![ClientThreads::default(); program.clients.len()],
            held: vec![0; scenario.permits.len()],
            created: vec![0; scenario.kinds.len()],
        }
    }

    /// Becomes a copy of another state of the same program, keeping its allocations.
    pub fn copy_from(&mut self, other: &Self) {
        self.tasks.clone_from(&other.tasks);
        self.sibling_links.clone_from(&other.sibling_links);
        self.queue_links.clone_from(&other.queue_links);
        self.vacant.clone_from(&other.vacant);
        self.held.clone_from(&other.held);
        self.created.clone_from(&other.created);
        for (pool, other) in self.pools.iter_mut().zip(&other.pools) {
            pool.state.clone_from(&other.state);
            (pool.queue, pool.started) = (other.queue, other.started);
            pool.idle.clone_from(&other.idle);
            pool.finishing.clone_from(&other.finishing);
        }
        for (threads, other) in self.clients.iter_mut().zip(&other.clients) {
            threads.started = other.started;
            threads.resting.clone_from(&other.resting);
        }
    }

    pub(super) fn task(&self, id: TaskId) -> &Task {
        &self.tasks[id.index()]
    }

    pub(super) fn task_mut(&mut self, id: TaskId) -> &mut Task {
        &mut self.tasks[id.index()]
    }

    pub(super) fn point(&self, id: TaskId) -> &'a Point {
        &self.program.points[self.task(id).point as usize]
    }

    /// Adds a task at the given point, as its parent's youngest child.
    pub(super) fn create(&mut self, point: u32, place: Place, parent: Option<TaskId>) -> TaskId {
        let created = &mut self.created[self.program.points[point as usize].kind];
        *created += 1;
        let task = Task {
            point,
            progress: 0,
            number: *created,
            round: 0,
            place,
            failed: false,
            covered: false,
            parent,
            children: Chain::default(),
        };
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.tasks.push(task);
            self.sibling_links.push(Link::default());
            self.queue_links.push(Link::default());
            TaskId::new(self.tasks.len() - 1)
        });
        *self.task_mut(id) = task;
        if let Some(parent) = parent {
            self.tasks[parent.index()].children.push(&mut self.sibling_links, id);
        }
        id
    }

    /// Takes a task from among its parent's children, and returns that parent.
    pub(super) fn detach(&mut self, id: TaskId) -> Option<TaskId> {
        let parent = self.task_mut(id).parent.take()?;
        self.tasks[parent.index()].children.remove(&mut self.sibling_links, id);
        Some(parent)
    }

    pub(super) fn vacate(&mut self, id: TaskId) {
        self.task_mut(id).place = Place::Vacant;
        self.vacant.push(id);
    }

    /// Every slot, vacant ones included.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = TaskId> + use<> {
        (0..self.tasks.len()).map(TaskId::new)
    }

    pub(super) fn children(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.task(id).children.iter(&self.sibling_links)
    }

    /// A pool's queue, oldest first.
    pub fn queue(&self, pool: PoolId) -> impl Iterator<Item = TaskId> {
        self.pools[pool].queue.iter(&self.queue_links)
    }

    pub fn is_queued_in(&self, id: TaskId, pool: PoolId) -> bool {
        self.task(id).place == Place::Queued && self.program.pool(self.kind(id)) == pool
    }

    /// Whether a task has been dropped, and its parent has a wait ahead of it.
    pub fn dooms_parent(&self, child: TaskId) -> bool {
        let child = self.task(child);
        child.place == Place::Dropped && child.parent.is_some_and(|id| self.next_wait(id).is_some())
    }

    /// A pool's counts.
    pub fn pool(&self, pool: PoolId) -> &State<()> {
        &self.pools[pool].state
    }

    /// How many of a pool's workers are inside a task.
    pub fn running_workers(&self, pool: PoolId) -> usize {
        let workers = &self.pools[pool];
        workers.state.alive() - workers.state.idle() - workers.finishing.len()
    }

    pub fn free_permits(&self, permit: PermitId) -> u64 {
        self.program.scenario.permits[permit].count - u64::from(self.held[permit])
    }

    pub fn kind(&self, id: TaskId) -> KindId {
        self.point(id).kind
    }

    /// A task's index into [`Program::points`], and the submissions that it has made there.
    pub fn position(&self, id: TaskId) -> (usize, u64) {
        (self.task(id).point as usize, self.task(id).progress.into())
    }

    /// The pool whose worker is running a task, if one is.
    pub fn hosting_pool(&self, id: TaskId) -> Option<PoolId> {
        match self.seat(id)?.host {
            Host::Pool(pool) => Some(pool as usize),
            Host::Clients(_) => None,
        }
    }

    pub(super) fn seat(&self, id: TaskId) -> Option<Seat> {
        match self.task(id).place {
            Place::Bottom(seat) | Place::Inline(seat) => Some(seat),
            _ => None,
        }
    }

    pub(super) fn actor(&self, id: TaskId) -> Actor {
        Actor { kind: self.kind(id), number: self.task(id).number.into() }
    }

    pub(super) fn thread(&self, seat: Seat) -> Thread {
        let number = seat.number.into();
        match seat.host {
            Host::Clients(table) => {
                Thread::Client { kind: self.program.clients[table as usize].kind, number }
            }
            Host::Pool(pool) => Thread::Worker { pool: pool as usize, number },
        }
    }

    /// What a task does next, if it is the innermost one of a thread.
    #[inline]
    pub fn next_op(&self, id: TaskId) -> Option<Op> {
        let (task, point) = (self.task(id), self.point(id));
        if task.covered || self.seat(id).is_none() {
            None
        } else if !task.failed && point.op != Op::End {
            Some(point.op)
        } else if task.progress == point.holding {
            Some(Op::End)
        } else {
            self.program.held(task.point).nth(task.progress as usize).map(Op::Release)
        }
    }

    /// The child that a helping wait would run now.
    pub(super) fn helpable_child(&self, id: TaskId) -> Option<TaskId> {
        let oldest = self.task(id).children.first?;
        self.is_queued_in(oldest, self.program.pool(self.kind(id))).then_some(oldest)
    }

    /// Whether an operation has to wait for a permit or for room.
    #[inline]
    pub fn is_held_up(&self, op: Op) -> bool {
        match op {
            Op::Acquire(permit) => self.free_permits(permit) == 0,
            Op::Submit { pool, .. } => {
                self.program.scenario.pools[pool].policy == Policy::Block
                    && self.pool(pool).rule() == Rule::Saturated
            }
            _ => false,
        }
    }

    /// Whether a task is at a wait that gives it nothing to do.
    #[inline]
    pub fn awaits_children(&self, id: TaskId, op: Op) -> bool {
        match op {
            _ if self.task(id).children.first.is_none() => false,
            Op::Wait(Wait::Get) => true,
            Op::Wait(Wait::Help) => self.helpable_child(id).is_none(),
            _ => false,
        }
    }

    /// How many threads of a client table are inside a request or have done all their rounds.
    pub fn engaged(&self, table: u32) -> u64 {
        let threads = &self.clients[table as usize];
        u64::from(threads.started) - threads.resting.len() as u64
    }

    /// The finished rounds of each of a client table's resting threads.
    pub fn resting(&self, table: u32) -> impl ExactSizeIterator<Item = u32> {
        self.clients[table as usize].resting.iter().map(|&(_, rounds)| rounds)
    }

    /// A move that begins a request, on a resting thread if there is one.
    pub fn any_request(&self, table: u32) -> Option<Move> {
        match self.resting(table).len().checked_sub(1) {
            Some(last) => Some(Move::NextRequest(table, last as u32)),
            None => Some(Move::FirstRequest(table)).filter(|&first| self.allows(first)),
        }
    }

    /// Whether a move is possible.
    #[inline]
    pub fn allows(&self, next: Move) -> bool {
        match next {
            Move::FirstRequest(table) => {
                let table = table as usize;
                u64::from(self.clients[table].started) < self.program.clients[table].count
            }
            Move::NextRequest(table, place) => (place as usize) < self.resting(table).len(),
            Move::Run(id) => {
                let op = self.tasks.get(id.index()).and_then(|_| self.next_op(id));
                op.is_some_and(|op| !self.is_held_up(op) && !self.awaits_children(id, op))
            }
            Move::Take(pool) => {
                let state = self.pool(pool as usize);
                state.idle() > 0 && !state.queue().is_empty()
            }
            Move::Idle(pool) => !self.pools[pool as usize].finishing.is_empty(),
            Move::Exit(pool) => self.pool(pool as usize).may_time_out(false),
        }
    }

    /// The possible moves of tasks, requests and workers, exits aside.
    pub fn work(&self) -> impl Iterator<Item = Move> {
        let pools = 0..self.pools.len() as u32;
        let workers = pools.flat_map(|pool| [Move::Idle(pool), Move::Take(pool)]);
        workers.chain(self.slots().map(Move::Run)).filter(|&next| self.allows(next))
    }

    /// The requests that `rounds` still calls for and that could begin now, one for each table.
    pub fn due_requests(&self) -> impl Iterator<Item = (KindId, Move)> {
        let tables = self.program.clients.iter().zip(0..);
        let with_rounds = tables.filter(|(clients, _)| clients.rounds.is_some());
        with_rounds.filter_map(|(clients, table)| Some((clients.kind, self.any_request(table)?)))
    }

    /// How many tasks and requests are unfinished, or dropped by a parent that is.
    pub fn unfinished(&self) -> usize {
        self.tasks.len() - self.vacant.len()
    }

    /// Whether something is unfinished and nothing can move, exits and a service's requests aside.
    pub fn is_deadlocked(&self) -> bool {
        self.unfinished() > 0
            && self.due_requests().next().is_none()
            && self.work().next().is_none()
    }
}
