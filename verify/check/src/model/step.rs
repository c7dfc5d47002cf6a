//! The step function.

use super::layout::StationId;
use super::moves::{Move, Way};
use super::slot::TaskId;
use super::station::{RunState, WorkerState};
use super::world::{Host, Substep, TaskState, ThreadId, World};
use crate::program::{Counter, Op, PointId};
use crate::scenario::{PoolId, SignalAction, Wait};
use poolproof_trace::{Event, Race, Thread, TraceStep};

impl World<'_> {
    /// Makes a move. Returns `None`, and changes nothing, if it is not possible.
    pub fn step(&mut self, next: Move) -> Option<TraceStep> {
        self.allows(next).then(|| self.make(next))
    }

    /// Makes a move that is known to be possible.
    pub fn make(&mut self, next: Move) -> TraceStep {
        debug_assert!(self.allows(next), "{next:?}");
        self.touched.clear();
        let (thread_id, event) = match next {
            Move::Request(table, done) => self.request(table, done),
            Move::Run(id, way) => {
                let thread_id = self.thread_id(id).expect("only a task on a thread has ways");
                self.touched.push(id);
                (thread_id, self.run(id, thread_id, way))
            }
            Move::Take(task) => {
                let at = self.unqueue(task);
                let thread_id = self.worker(at, WorkerState::Idle);
                self.task_mut(task).place = TaskState::On(thread_id);
                (thread_id, Event::Take(self.actor(task)))
            }
            Move::Idle(at) => (
                self.reassign(at, WorkerState::Finishing, WorkerState::Idle),
                Event::Idle(self.model.pool(at)),
            ),
            Move::Exit(at) if self.model.rules(at).races => (
                self.reassign(at, WorkerState::Idle, WorkerState::Expired),
                self.race(at, Race::TimesOut),
            ),
            Move::Exit(at) => self.exit(at, WorkerState::Idle),
            Move::Retire(at) if self.station(at).alive <= self.model.rules(at).floor => (
                self.reassign(at, WorkerState::Expired, WorkerState::Idle),
                self.race(at, Race::Stays),
            ),
            Move::Retire(at) => {
                let (thread_id, event) = self.exit(at, WorkerState::Expired);
                if self.station(at).alive == 0 {
                    self.station_mut(at).assign(WorkerState::Checking, thread_id.number);
                }
                (thread_id, event)
            }
            Move::Check(at) => {
                let empty = self.station(at).queued == 0;
                let thread_id = match empty {
                    true => self.worker(at, WorkerState::Checking),
                    false => self.reassign(at, WorkerState::Checking, WorkerState::Replacing),
                };
                (thread_id, self.race(at, Race::ChecksQueue { empty }))
            }
            Move::Replace(at) => (self.worker(at, WorkerState::Replacing), self.replenish(at)),
            Move::Spare(at) => (self.start_idle_worker(at), Event::Spare(self.model.pool(at))),
            Move::Warm(at, workers) => {
                self.station_mut(at).warm(workers as usize, 1);
                let first = ThreadId { host: Host::Station(at), number: 1 };
                (first, Event::Warm(self.model.pool(at), workers))
            }
        };
        TraceStep { thread: self.thread(thread_id), event }
    }

    /// The last steps of a trace that ends in this deadlock: one for each pool in which an idle or
    /// stealing worker sleeps beside a queued task.
    pub(super) fn missed_wake_ups(&self) -> impl Iterator<Item = TraceStep> {
        self.model.all_stations().filter(|&at| self.may_miss_wake_up(at)).filter_map(|at| {
            let thread_id = match self.station(at).idle() {
                0 => self.thread_id(self.busy_workers(at).find(|&id| self.must_steal(id))?)?,
                _ => ThreadId {
                    host: Host::Station(at),
                    number: self.station(at).clone().relieve(WorkerState::Idle),
                },
            };
            Some(TraceStep {
                thread: self.thread(thread_id),
                event: self.race(at, Race::MissesWakeUp),
            })
        })
    }

    pub(super) fn race(&self, at: StationId, race: Race) -> Event {
        Event::Race(self.model.pool(at), race)
    }

    /// Removes one worker from a state that has any.
    pub(super) fn worker(&mut self, at: StationId, state: WorkerState) -> ThreadId {
        ThreadId { host: Host::Station(at), number: self.station_mut(at).relieve(state) }
    }

    fn reassign(&mut self, at: StationId, from: WorkerState, to: WorkerState) -> ThreadId {
        let thread_id = self.worker(at, from);
        self.station_mut(at).assign(to, thread_id.number);
        thread_id
    }

    fn exit(&mut self, at: StationId, from: WorkerState) -> (ThreadId, Event) {
        self.station_mut(at).alive -= 1;
        (self.worker(at, from), Event::Exit(self.model.pool(at)))
    }

    pub(super) fn start_idle_worker(&mut self, at: StationId) -> ThreadId {
        let station = self.station_mut(at);
        let number = station.next_number();
        station.alive += 1;
        station.assign(WorkerState::Idle, number);
        ThreadId { host: Host::Station(at), number }
    }

    /// Starts an idle worker, unless the pool is at `max`, or closed with nothing left to run.
    pub(super) fn replenish(&mut self, at: StationId) -> Event {
        let station = self.station(at);
        let is_wanted =
            !station.is_closed() || (station.queued > 0 && station.run_state == RunState::Closed);
        let worker: Option<Thread> = (is_wanted && station.alive < self.model.rules(at).limits.max)
            .then(|| {
                let thread_id = self.start_idle_worker(at);
                self.thread(thread_id)
            });
        self.race(at, Race::Replenishes(worker))
    }

    fn request(&mut self, table: u32, done: u32) -> (ThreadId, Event) {
        let (clients, place) =
            (self.model.program.clients[table as usize], self.resting_place(table, done));
        let threads = &mut self.clients[table as usize];
        let number = match place.and_then(|place| threads.resting.remove(place)) {
            Some((number, _)) => number,
            None => {
                threads.started += 1;
                threads.started
            }
        };
        let thread_id = ThreadId { host: Host::Clients(table), number };
        let id = self.create(clients.kind, TaskState::On(thread_id), None);
        self.task_mut(id).round = clients.rounds.map_or(0, |_| done + 1);
        (thread_id, Event::Request(self.actor(id)))
    }

    /// Sends a task to a point, at which it has done nothing yet.
    pub(super) fn go_to(&mut self, id: TaskId, point: PointId) {
        let task = self.task_mut(id);
        (task.point, task.left, task.substep, task.lane) = (point as u32, 0, Substep::Ready, 0);
        self.prune(id);
    }

    /// Sends a task on its way to a failed end.
    pub(super) fn fail(&mut self, id: TaskId, at: PointId) {
        let point = &self.model.program.points[at];
        self.go_to(id, point.if_failed.expect("lowering foresees every failure"));
    }

    /// Counts `done` of the `times` that a task does its operation. After the last, the task goes on.
    pub(super) fn repeat(&mut self, id: TaskId, done: u64, times: u64) {
        let task = self.task_mut(id);
        task.left = if task.left == 0 { times } else { task.left } - done;
        (task.substep, task.lane) = (Substep::Ready, 0);
        if task.left == 0 {
            self.go_to(id, self.point(id).next);
        }
    }

    fn run(&mut self, id: TaskId, thread_id: ThreadId, way: Way) -> Event {
        let (actor, point) = (self.actor(id), self.point(id));
        if let Way::GiveUp { fails } = way {
            let cause = self.ways(id).give_up.expect("it may give up");
            self.pass(id, fails);
            return Event::GiveUp { actor, cause, fails };
        }
        if let (Way::Otherwise, Some(detour)) = (way, point.if_suspended) {
            self.task_mut(id).point = detour as u32;
            return self.run(id, thread_id, Way::Go);
        }
        let number = if let Way::Pick(number) = way { number } else { 0 };
        let done = if way == Way::Repeat { self.run_length(id) } else { 1 };
        match point.op {
            Op::Spawn { count, .. } if count.least < count.most && self.task(id).left == 0 => {
                match number {
                    0 => self.go_to(id, point.next),
                    _ => self.task_mut(id).left = number,
                }
                Event::Count(actor, number)
            }
            Op::Spawn { pool, .. } | Op::Move(pool) => self.submit(id, thread_id, pool, way),
            Op::Join { how, .. } => self.join(id, thread_id, how, way),
            Op::Take { counter, amount, times } => {
                let cell = self.cell(id, counter);
                self.counters[cell] -= amount * done;
                self.repeat(id, done, times);
                match counter {
                    Counter::Permit(permit) => Event::Acquire(actor, permit, amount),
                    Counter::Signal(signal) => {
                        Event::Signal(actor, signal, SignalAction::Take, done)
                    }
                }
            }
            Op::Give { counter, amount, times } => {
                let cell = self.cell(id, counter);
                self.counters[cell] += amount * done;
                self.repeat(id, done, times);
                match counter {
                    Counter::Permit(permit) => Event::Release(actor, permit, amount),
                    Counter::Signal(signal) => {
                        Event::Signal(actor, signal, SignalAction::Put, done)
                    }
                }
            }
            Op::Test { .. } => {
                self.go_to(id, point.next);
                let signal = point.op.signal().expect("only signals are tested");
                Event::Signal(actor, signal, SignalAction::Await, 1)
            }
            Op::Choose => {
                self.go_to(id, point.branches[number as usize]);
                Event::Branch(actor, number as usize)
            }
            Op::Fail => self.go_on(id, Event::Fail(actor)),
            Op::Close { pool, now } => {
                self.close(pool, now);
                self.go_on(id, if now { Event::ShutdownNow } else { Event::Shutdown }(actor, pool))
            }
            Op::AwaitClosed(pool) => self.go_on(id, Event::Terminated(actor, pool)),
            Op::Opaque => self.go_on(id, Event::Unblocked(actor)),
            Op::End { failed } => {
                self.end(id, thread_id, failed, way == Way::Otherwise);
                Event::End(actor)
            }
        }
    }

    fn go_on(&mut self, id: TaskId, event: Event) -> Event {
        self.go_to(id, self.point(id).next);
        event
    }

    /// Leaves an operation behind, and at a join the children that it covers.
    fn pass(&mut self, id: TaskId, fails: bool) {
        if let Op::Join { .. } = self.point(id).op {
            self.disown_children(id, |world, child| world.covers(id, world.kind(child)));
        }
        match fails {
            true => self.fail(id, self.task(id).point as usize),
            false => self.go_to(id, self.point(id).next),
        }
    }

    fn join(&mut self, id: TaskId, thread_id: ThreadId, how: Wait, way: Way) -> Event {
        let actor = self.actor(id);
        let Some(oldest) = self.awaited(id).next() else {
            self.pass(id, way == Way::Otherwise);
            return if way == Way::Otherwise { Event::Fail(actor) } else { Event::Waited(actor) };
        };
        if how == Wait::Callback {
            self.leave_thread(id, thread_id);
            self.task_mut(id).place = TaskState::Suspended;
            return Event::Suspend(actor);
        }
        let other = if let Way::With(task) = way { task } else { oldest };
        let is_own = self.task(other).parent == Some(id) && self.covers(id, self.kind(other));
        let helps = way == Way::Go || (how == Wait::HelpAny && is_own && self.can_help(id, other));
        self.unqueue(other);
        self.stack(id, other);
        let task = self.actor(other);
        if helps { Event::Help { actor, task } } else { Event::Steal { actor, task } }
    }

    fn close(&mut self, pool: PoolId, now: bool) {
        for at in self.model.stations_of[pool].clone() {
            let station = self.station_mut(at);
            station.run_state =
                station.run_state.max(if now { RunState::ClosedNow } else { RunState::Closed });
            while let Some(task) = self.station(at).queue.first.filter(|_| now) {
                self.unqueue(task);
                self.drop_task(task, at);
            }
        }
    }

    fn end(&mut self, id: TaskId, thread_id: ThreadId, failed: bool, resumes_early: bool) {
        let parent = self.task(id).parent;
        let resumed = parent.filter(|_| resumes_early || self.suspends_parent(id) == Some(true));
        self.disown(id);
        if let Some(parent) = parent {
            self.touched.push(parent);
            if failed && self.point(parent).ahead.join {
                self.note_failure(parent, self.kind(id));
            }
        }
        match resumed {
            Some(parent) => {
                self.replace_on_thread(id, parent);
                if resumes_early {
                    self.task_mut(parent).substep = Substep::Resumed;
                }
            }
            None => self.leave_thread(id, thread_id),
        }
        self.discard(id);
    }
}
