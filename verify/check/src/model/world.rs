//! One state of a program.

use std::collections::VecDeque;

use super::chain::{Chain, Link};
use super::layout::{Model, StationId};
use super::slot::TaskId;
use super::station::Station;
use crate::program::{Counter, Point, PointId};
use crate::scenario::{KindId, SignalId};
use poolproof_trace::{Actor, Thread};

/// The owner of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Host {
    /// A client table, by its place in the program's.
    Clients(u32),
    Station(StationId),
}

/// A thread: its owner, and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ThreadId {
    pub host: Host,
    pub number: u32,
}

/// Where a task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskState {
    /// The slot holds no task.
    Vacant,
    Queued(StationId),
    /// It will never run, and its parent may wait for it.
    Dropped(StationId),
    Suspended,
    On(ThreadId),
    /// It stands for the children of its kind that have failed, until a join has thrown that.
    Failed,
    /// It is gone, but descendants still share its signals.
    Ended,
}

/// How far a task is through an operation that takes several steps. Those of a submission are
/// `ThreadPoolExecutor`'s races.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub(crate) enum Substep {
    Ready,
    /// It has chosen a lane.
    Routed,
    /// It will try the queue.
    Offer,
    /// The queue was full: it will start a worker, or apply the policy.
    Grow,
    /// It has counted a worker, and will start it.
    Start,
    /// It will drop a queued task, and begin again.
    Evict,
    /// It will begin again once the pool is not saturated.
    Asleep,
    /// It has queued the task, and will look at the pool again.
    Recheck,
    /// It will take the task back.
    Withdraw,
    /// It will take the task back, or if that has left the queue start a worker.
    WithdrawOrReplenish,
    /// It will start an idle worker.
    Replenish,
    /// It was suspended, and a failed child has resumed it to give up its join.
    Resumed,
}

#[derive(Clone, Copy)]
pub(super) struct Task {
    pub point: u32,
    /// How often it has yet to repeat the operation at its point; 0 before it has begun.
    pub left: u64,
    /// Its place among those of its kind.
    pub number: u32,
    /// For a request with `rounds`: which of its thread's it is, from 1. Otherwise 0.
    pub round: u32,
    pub place: TaskState,
    pub substep: Substep,
    /// The lane that it has chosen, while it is `Routed`.
    pub lane: u16,
    /// It is queued by its own `Move`, so its parent does not help with it.
    pub moved: bool,
    /// It is only the rest of a racing `Move`, on the thread that the task itself has left.
    pub is_stand_in: bool,
    /// The task that may still wait for it.
    pub parent: Option<TaskId>,
    /// The nearest ancestor that makes signals, if it needs any of its ancestors'.
    pub scope: Option<TaskId>,
    /// The task beneath it on its thread. If it is queued, the submitter that may withdraw it.
    pub below: Option<TaskId>,
    /// The other end of `below`.
    pub above: Option<TaskId>,
    /// Its failed children, and then its unfinished ones from the oldest.
    pub children: Chain,
    /// The tasks without a parent whose scope it is.
    pub scope_members: Chain,
}

/// The threads of a client table.
#[derive(Clone, Default)]
pub(super) struct ClientThreads {
    /// How many have begun a request.
    pub started: u32,
    /// The number and the finished rounds of each that is between two requests.
    pub resting: VecDeque<(u32, u32)>,
}

/// A state. Its size follows what is in use, not the scenario's limits.
pub(crate) struct World<'a> {
    pub model: &'a Model<'a>,
    pub(super) tasks: Vec<Task>,
    /// Among children, or among scope_members.
    pub(super) sibling_links: Vec<Link>,
    pub(super) queue_links: Vec<Link>,
    pub(super) vacant: Vec<TaskId>,
    pub(super) stations: Vec<Station>,
    pub(super) clients: Vec<ClientThreads>,
    /// The permits and the service's signals by [`Model::index`], and then each slot's signals.
    pub(super) counters: Vec<u64>,
    /// By kind: how many there have been. Last, the same of stand-ins.
    pub(super) created: Vec<u32>,
    /// The tasks whose place, point or children the last step changed.
    pub touched: Vec<TaskId>,
}

impl<'a> World<'a> {
    /// The state in which nothing has happened.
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

    /// Becomes a copy of another state of the same program, keeping its allocations.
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

    /// A task's point, its substep there, and how often it has yet to repeat it, or 0.
    #[inline]
    pub fn position(&self, id: TaskId) -> (PointId, Substep, u64) {
        let task = self.task(id);
        (task.point as usize, task.substep, task.left)
    }

    /// Every slot, vacant ones included.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = TaskId> + use<> {
        (0..self.tasks.len()).map(TaskId::new)
    }

    /// Whether no task or request is unfinished.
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

    /// A queue, oldest first.
    pub fn queue(&self, station: StationId) -> impl Iterator<Item = TaskId> {
        self.station(station).queue.iter(&self.queue_links)
    }

    /// The task that was queued last.
    pub fn newest(&self, station: StationId) -> Option<TaskId> {
        self.station(station).queue.last
    }

    pub fn queued_at(&self, id: TaskId) -> Option<StationId> {
        if let TaskState::Queued(station) = self.task(id).place { Some(station) } else { None }
    }

    #[inline]
    pub(super) fn thread_id(&self, id: TaskId) -> Option<ThreadId> {
        if let TaskState::On(thread_id) = self.task(id).place { Some(thread_id) } else { None }
    }

    /// The station whose worker is running a task, if one is.
    #[inline]
    pub fn host(&self, id: TaskId) -> Option<StationId> {
        if let Host::Station(station) = self.thread_id(id)?.host { Some(station) } else { None }
    }

    /// Whether a task is the innermost one of a thread.
    #[inline]
    pub fn is_innermost(&self, id: TaskId) -> bool {
        let task = self.task(id);
        matches!(task.place, TaskState::On(_))
            && (task.above.is_none() || task.substep != Substep::Ready)
    }

    pub(super) fn actor(&self, id: TaskId) -> Actor {
        Actor { kind: self.kind(id), number: self.task(id).number.into() }
    }

    /// What tells a task that can move from every other in a schedule, whatever its slot.
    pub fn identity(&self, id: TaskId) -> (Option<KindId>, u32) {
        let task = self.task(id);
        ((!task.is_stand_in).then(|| self.kind(id)), task.number)
    }

    pub(super) fn thread(&self, thread_id: ThreadId) -> Thread {
        let number = thread_id.number.into();
        match thread_id.host {
            Host::Clients(table) => {
                Thread::Client { kind: self.model.program.clients[table as usize].kind, number }
            }
            Host::Station(station) => Thread::Worker { pool: self.model.pool(station), number },
        }
    }

    /// Where in `counters` a slot's own signals begin.
    pub(super) fn own_cells(&self, slot: usize) -> usize {
        let scenario = self.model.program.scenario;
        scenario.permits.len() + scenario.signals.len() + slot * self.model.most_owned
    }

    /// Where in `counters` a signal is, as one task sees it; nowhere if it is out of its scope.
    pub(super) fn signal_cell(&self, id: TaskId, signal: SignalId) -> Option<usize> {
        if self.model.program.scenario.signals[signal].per.is_empty() {
            return Some(self.model.index(Counter::Signal(signal)));
        }
        std::iter::successors(Some(id), |&id| self.task(id).scope).find_map(|owner| {
            let place = self.model.owned[self.kind(owner)].iter().position(|&it| it == signal)?;
            Some(self.own_cells(owner.index()) + place)
        })
    }

    /// A number that tells apart the counters of a state, for one that this task uses.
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

    /// How many threads of a client table are inside a request or have done all their rounds.
    pub fn engaged(&self, table: u32) -> u64 {
        let threads = &self.clients[table as usize];
        u64::from(threads.started) - threads.resting.len() as u64
    }

    /// The finished rounds of each of a client table's resting threads; 0 in a running service.
    pub fn resting(&self, table: u32) -> impl DoubleEndedIterator<Item = u32> {
        self.clients[table as usize].resting.iter().map(|&(_, rounds)| rounds)
    }
}
