//! One state of a program: its tasks, pools, client threads and counters.

use std::collections::VecDeque;

use super::analysis::{Model, StationId};
use super::station::Station;
use super::task_id::TaskId;
use super::task_list::{Neighbours, TaskList};
use crate::program::{Counter, Point, PointId};
use crate::scenario::{KindId, SignalId};
use poolproof_trace::{Actor, Thread};

/// The client table or station that a thread belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ThreadOwner {
    /// A client table, given by its index in `Program::clients`.
    Clients(u32),
    Station(StationId),
}

/// Identifies a thread by its owner and by its number within that owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ThreadId {
    pub owner: ThreadOwner,
    pub number: u32,
}

/// Where a task is, or what else its slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskState {
    /// The slot holds no task.
    Vacant,
    Queued(StationId),
    /// This station dropped the task, so it will never run. Its parent may still wait for it.
    Dropped(StationId),
    /// The task has given its thread back, and will continue in a callback.
    Suspended,
    /// The task is on this thread's stack.
    On(ThreadId),
    /// The slot is only a marker in a list of children. It records that a child of this kind has
    /// failed, until a join of the parent deals with the failure.
    Failed,
    /// The task has ended, but its slot is kept because descendants still use its signals.
    Ended,
}

/// How far a task is through an operation that takes several steps. Most variants are the parts of
/// a submission to a pool with races, and follow `ThreadPoolExecutor.execute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub(crate) enum Substep {
    /// The task is at the start of its operation, or of one repetition of it.
    Ready,
    /// The submitter has chosen a lane.
    Routed,
    /// The submitter will offer its task to the queue.
    Offer,
    /// The queue was full. The submitter will start a worker, or else apply the policy.
    Grow,
    /// The submitter has added a worker to the pool's count, and will start that worker.
    Start,
    /// The submitter will drop a queued task, and then start its submission again.
    Evict,
    /// The submitter is blocked, and will start its submission again once the pool has room.
    Asleep,
    /// The submitter has queued its task, and will check the pool's state again.
    Recheck,
    /// The pool has closed, so the submitter will take its task back out of the queue.
    Withdraw,
    /// The pool has closed and has no workers. The submitter will take its task back, or start a
    /// worker if the task has already left the queue.
    WithdrawOrReplenish,
    /// The submitter will start an idle worker, because the pool has none.
    Replenish,
    /// The task was waiting by callback, and a failed child has resumed it early. It must now give
    /// up its join.
    Resumed,
}

/// One unfinished task or request.
#[derive(Clone, Copy)]
pub(super) struct Task {
    /// The [`PointId`] of the task's next operation.
    pub point: u32,
    /// The number of repetitions of that operation that remain, or 0 if the task has not begun it.
    pub left: u64,
    /// The task's number among the tasks of its kind, counted from 1.
    pub number: u32,
    /// For a request of a table with `rounds`, the number of the round, counted from 1. It is 0 for
    /// anything else.
    pub round: u32,
    pub place: TaskState,
    pub substep: Substep,
    /// The lane that the task has chosen, while its substep is `Routed`.
    pub lane: u16,
    /// Whether the task was queued by its own `Resubmit`. A parent's `help` does not run such a
    /// task.
    pub is_resubmitted: bool,
    /// Whether this is a stand-in and not a real task. When a task resubmits itself to a pool with
    /// races, the task is queued while its old thread still has to finish the submission. A
    /// stand-in performs those remaining substeps.
    pub is_stand_in: bool,
    /// The task that submitted this task, for as long as that parent may still wait for it.
    pub parent: Option<TaskId>,
    /// The nearest ancestor that creates signals. It is set only if this task or a descendant uses
    /// an ancestor's signal.
    pub scope: Option<TaskId>,
    /// The task beneath this task on its thread's stack. For a queued task, it is the submitter
    /// that may still take the task back.
    pub below: Option<TaskId>,
    /// The task whose `below` is this task.
    pub above: Option<TaskId>,
    /// The markers of failed children, followed by the unfinished children from oldest to youngest.
    pub children: TaskList,
    /// The tasks that have no parent and have this task as their `scope`.
    pub scope_members: TaskList,
}

/// The threads of a client table.
#[derive(Clone, Default)]
pub(super) struct ClientThreads {
    /// The number of threads that have begun at least one request.
    pub started: u32,
    /// The threads that are between two requests. Each entry has the thread's number, and the
    /// number of rounds that the thread has finished.
    pub resting: VecDeque<(u32, u32)>,
}

/// One state of a program. Its size depends on the tasks and workers that exist, and not on the
/// limits in the scenario.
pub(crate) struct World<'a> {
    pub model: &'a Model<'a>,
    /// The slots for tasks and requests, by [`TaskId`].
    pub(super) tasks: Vec<Task>,
    /// For each slot, its neighbours in a list of `children` or of `scope_members`. A task is in at
    /// most one such list.
    pub(super) sibling_links: Vec<Neighbours>,
    /// For each slot, its neighbours in a queue.
    pub(super) queue_links: Vec<Neighbours>,
    /// The slots that can be reused.
    pub(super) vacant: Vec<TaskId>,
    pub(super) stations: Vec<Station>,
    pub(super) clients: Vec<ClientThreads>,
    /// The values of all the counters, each in one *cell*. The permits and the shared signals come
    /// first, in the order of [`Model::index`]. The signals of each slot follow.
    pub(super) counters: Vec<u64>,
    /// For each kind, the number of tasks that have been created. The last entry counts the
    /// stand-ins.
    pub(super) created: Vec<u32>,
    /// The tasks whose place, point or children were changed by the last move.
    pub touched: Vec<TaskId>,
}

impl<'a> World<'a> {
    /// Creates the initial state, in which nothing has happened.
    pub fn new(model: &'a Model<'a>) -> Self {
        let scenario = model.program.scenario;
        let station = |id| {
            let mut station = Station::default();
            if model.rules(id).lanes {
                station.warm(1, 1 + id - model.stations_of[model.pool(id)].start);
            }
            station
        };
        let permits = scenario.permits.iter().map(|permit| permit.count);
        Self {
            model,
            tasks: Vec::new(),
            sibling_links: Vec::new(),
            queue_links: Vec::new(),
            vacant: Vec::new(),
            stations: model.all_stations().map(station).collect(),
            clients: vec![ClientThreads::default(); model.program.clients.len()],
            counters: permits.chain(scenario.signals.iter().map(|it| it.initial)).collect(),
            created: vec![0; scenario.kinds.len() + 1],
            touched: Vec::new(),
        }
    }

    /// Overwrites this state with another state of the same program, reusing the allocations.
    pub fn copy_from(&mut self, other: &Self) {
        self.tasks.clone_from(&other.tasks);
        self.sibling_links.clone_from(&other.sibling_links);
        self.queue_links.clone_from(&other.queue_links);
        self.vacant.clone_from(&other.vacant);
        self.counters.clone_from(&other.counters);
        self.created.clone_from(&other.created);
        for (station, other) in self.stations.iter_mut().zip(&other.stations) {
            station.copy_from(other);
        }
        for (threads, other) in self.clients.iter_mut().zip(&other.clients) {
            threads.started = other.started;
            threads.resting.clone_from(&other.resting);
        }
    }

    #[inline]
    pub(super) fn task(&self, id: TaskId) -> &Task {
        &self.tasks[id.index()]
    }

    #[inline]
    pub(super) fn task_mut(&mut self, id: TaskId) -> &mut Task {
        &mut self.tasks[id.index()]
    }

    #[inline]
    pub fn point(&self, id: TaskId) -> &'a Point {
        &self.model.program.points[self.task(id).point as usize]
    }

    #[inline]
    pub fn kind(&self, id: TaskId) -> KindId {
        self.point(id).kind
    }

    /// Returns a task's point, its substep, and its remaining repetitions (0 if it has not begun).
    #[inline]
    pub fn position(&self, id: TaskId) -> (PointId, Substep, u64) {
        let task = self.task(id);
        (task.point as usize, task.substep, task.left)
    }

    /// Iterates over all the slots, including the vacant ones.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = TaskId> + use<> {
        (0..self.tasks.len()).map(TaskId::new)
    }

    /// Returns whether every task and request has finished.
    pub fn is_empty(&self) -> bool {
        self.tasks.len() == self.vacant.len()
    }

    #[inline]
    pub fn station(&self, id: StationId) -> &Station {
        &self.stations[id as usize]
    }

    #[inline]
    pub(super) fn station_mut(&mut self, id: StationId) -> &mut Station {
        &mut self.stations[id as usize]
    }

    /// Iterates over a station's queued tasks, oldest first.
    pub fn queue(&self, station: StationId) -> impl Iterator<Item = TaskId> {
        self.station(station).queue.iter(&self.queue_links)
    }

    /// Returns the task that was queued last.
    pub fn newest(&self, station: StationId) -> Option<TaskId> {
        self.station(station).queue.last
    }

    /// Returns the station in whose queue a task is, if the task is queued.
    pub fn queued_at(&self, id: TaskId) -> Option<StationId> {
        if let TaskState::Queued(station) = self.task(id).place { Some(station) } else { None }
    }

    #[inline]
    pub(super) fn thread_id(&self, id: TaskId) -> Option<ThreadId> {
        if let TaskState::On(thread_id) = self.task(id).place { Some(thread_id) } else { None }
    }

    /// Returns a task's host, which is the station whose worker is running the task. A task on a
    /// client thread or on no thread has no host.
    #[inline]
    pub fn host(&self, id: TaskId) -> Option<StationId> {
        if let ThreadOwner::Station(station) = self.thread_id(id)?.owner {
            Some(station)
        } else {
            None
        }
    }

    /// Returns whether a task is at the top of a thread's stack.
    #[inline]
    pub fn is_innermost(&self, id: TaskId) -> bool {
        let task = self.task(id);
        // In the middle of a submission, `above` is the queued task and not a task on this thread.
        matches!(task.place, TaskState::On(_))
            && (task.above.is_none() || task.substep != Substep::Ready)
    }

    pub(super) fn actor(&self, id: TaskId) -> Actor {
        Actor { kind: self.kind(id), number: self.task(id).number.into() }
    }

    /// Returns a value that identifies a task within a schedule, whichever slot the task has. The
    /// kind is `None` for a stand-in.
    pub fn identity(&self, id: TaskId) -> (Option<KindId>, u32) {
        let task = self.task(id);
        ((!task.is_stand_in).then(|| self.kind(id)), task.number)
    }

    pub(super) fn thread(&self, thread_id: ThreadId) -> Thread {
        let number = thread_id.number.into();
        match thread_id.owner {
            ThreadOwner::Clients(table) => {
                Thread::Client { kind: self.model.program.clients[table as usize].kind, number }
            }
            ThreadOwner::Station(station) => {
                Thread::Worker { pool: self.model.pool(station), number }
            }
        }
    }

    /// Returns the first cell in `counters` of the signals that the task in `slot` creates.
    pub(super) fn own_cells(&self, slot: usize) -> usize {
        let scenario = self.model.program.scenario;
        scenario.permits.len() + scenario.signals.len() + slot * self.model.most_owned
    }

    /// Returns the cell of the instance of a signal that a task sees. Returns `None` if neither the
    /// task nor an ancestor creates an instance.
    pub(super) fn signal_cell(&self, id: TaskId, signal: SignalId) -> Option<usize> {
        if self.model.program.scenario.signals[signal].per.is_empty() {
            return Some(self.model.index(Counter::Signal(signal)));
        }
        std::iter::successors(Some(id), |&id| self.task(id).scope).find_map(|owner| {
            let place = self.model.owned[self.kind(owner)].iter().position(|&it| it == signal)?;
            Some(self.own_cells(owner.index()) + place)
        })
    }

    /// Returns the cell of a counter that this task uses.
    #[inline]
    pub fn cell(&self, id: TaskId, counter: Counter) -> usize {
        match counter {
            Counter::Permit(permit) => permit,
            Counter::Signal(signal) => {
                self.signal_cell(id, signal).expect("a valid scenario uses signals in their scope")
            }
        }
    }

    #[inline]
    pub fn value(&self, cell: usize) -> u64 {
        self.counters[cell]
    }

    /// Returns the number of a table's threads that cannot begin a request, because they are in one
    /// or have finished all their rounds.
    pub fn unavailable_threads(&self, table: u32) -> u64 {
        let threads = &self.clients[table as usize];
        u64::from(threads.started) - threads.resting.len() as u64
    }

    /// Iterates over a table's resting threads, and gives the number of rounds that each has
    /// finished. That number is always 0 in a running service.
    pub fn resting(&self, table: u32) -> impl DoubleEndedIterator<Item = u32> {
        self.clients[table as usize].resting.iter().map(|&(_, rounds)| rounds)
    }
}
