//! The step function, which applies one move to a state and describes it as an event.

use super::moves::{Action, Move};
use super::station::{RunState, WorkerState};
use super::task_id::TaskId;
use super::world::{Substep, TaskState, ThreadId, ThreadOwner, World};
use crate::program::{Counter, Op};
use crate::scenario::{PoolId, SignalAction, Wait};
use poolproof_trace::{Event, Race, TraceStep};

impl World<'_> {
    /// Makes a move if it is possible. Otherwise it returns `None` and changes nothing.
    pub fn step(&mut self, next: Move) -> Option<TraceStep> {
        self.allows(next).then(|| self.make(next))
    }

    /// Makes a move that is known to be possible.
    pub fn make(&mut self, next: Move) -> TraceStep {
        debug_assert!(self.allows(next), "{next:?}");
        self.touched.clear();
        let (thread_id, event) = match next {
            Move::Request(table, done) => self.request(table, done),
            Move::Run(id, action) => {
                let thread_id = self.thread_id(id).expect("only a task on a thread has ways");
                self.touched.push(id);
                (thread_id, self.run(id, thread_id, action))
            }
            Move::Take(task) => {
                let at = self.unqueue(task);
                let thread_id = self.take_worker(at, WorkerState::Idle);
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
            Move::Retire(at) if self.station(at).alive <= self.model.rules(at).min_workers => (
                self.reassign(at, WorkerState::Expired, WorkerState::Idle),
                self.race(at, Race::Stays),
            ),
            Move::Retire(at) => {
                let (thread_id, event) = self.exit(at, WorkerState::Expired);
                if self.station(at).alive == 0 {
                    self.station_mut(at).add_worker(WorkerState::Checking, thread_id.number);
                }
                (thread_id, event)
            }
            Move::Check(at) => {
                let empty = self.station(at).queued == 0;
                let thread_id = match empty {
                    true => self.take_worker(at, WorkerState::Checking),
                    false => self.reassign(at, WorkerState::Checking, WorkerState::Replacing),
                };
                (thread_id, self.race(at, Race::ChecksQueue { empty }))
            }
            Move::Replace(at) => (self.take_worker(at, WorkerState::Replacing), self.replenish(at)),
            Move::Spare(at) => (self.start_idle_worker(at), Event::Spare(self.model.pool(at))),
            Move::Warm(at, workers) => {
                self.station_mut(at).warm(workers as usize, 1);
                let first = ThreadId { owner: ThreadOwner::Station(at), number: 1 };
                (first, Event::Warm(self.model.pool(at), workers))
            }
        };
        TraceStep { thread: self.thread(thread_id), event }
    }

    /// Returns the final steps of a trace that ends in this deadlock. There is one step for each
    /// pool in which an idle or stealing worker sleeps although a task is queued.
    pub(super) fn missed_wake_ups(&self) -> impl Iterator<Item = TraceStep> {
        self.model.all_stations().filter(|&at| self.may_miss_wake_up(at)).filter_map(|at| {
            let thread_id = match self.station(at).idle() {
                0 => self.thread_id(self.busy_workers(at).find(|&id| self.must_steal(id))?)?,
                _ => ThreadId {
                    owner: ThreadOwner::Station(at),
                    number: self.station(at).clone().remove_worker(WorkerState::Idle),
                },
            };
            Some(TraceStep {
                thread: self.thread(thread_id),
                event: self.race(at, Race::MissesWakeUp),
            })
        })
    }

    /// Begins a request on a thread that has finished `done` rounds.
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
        let thread_id = ThreadId { owner: ThreadOwner::Clients(table), number };
        let id = self.create(clients.kind, TaskState::On(thread_id), None);
        self.task_mut(id).round = clients.rounds.map_or(0, |_| done + 1);
        (thread_id, Event::Request(self.actor(id)))
    }

    /// Performs one action of the innermost task of a thread.
    fn run(&mut self, id: TaskId, thread_id: ThreadId, action: Action) -> Event {
        let (actor, point) = (self.actor(id), self.point(id));
        if let Action::GiveUp { fails } = action {
            let cause = self.actions(id).give_up.expect("it may give up");
            self.leave_operation(id, fails);
            return Event::GiveUp { actor, cause, fails };
        }
        if let (Action::Alternative, Some(detour)) = (action, point.if_suspended) {
            self.task_mut(id).point = detour as u32;
            return self.run(id, thread_id, Action::Proceed);
        }
        let number = if let Action::Pick(number) = action { number } else { 0 };
        let done = if action == Action::Repeat { self.run_length(id) } else { 1 };
        match point.op {
            Op::Submit { count, .. } if count.least < count.most && self.task(id).left == 0 => {
                match number {
                    0 => self.go_to(id, point.next),
                    _ => self.task_mut(id).left = number,
                }
                Event::Count(actor, number)
            }
            Op::Submit { pool, .. } | Op::Resubmit(pool) => {
                self.submit(id, thread_id, pool, action)
            }
            Op::Join { how, .. } => self.join(id, thread_id, how, action),
            Op::Subtract { counter, amount, times } => {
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
            Op::Add { counter, amount, times } => {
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
            Op::AwaitAtLeast { .. } => {
                self.go_to(id, point.next);
                let signal = point.op.signal().expect("only signals are tested");
                Event::Signal(actor, signal, SignalAction::Await, 1)
            }
            Op::Choose => {
                self.go_to(id, point.branches[number as usize]);
                Event::Branch(actor, number as usize)
            }
            Op::Fail => self.go_on(id, Event::Fail(actor)),
            Op::Shutdown { pool, now } => {
                self.close(pool, now);
                self.go_on(id, if now { Event::ShutdownNow } else { Event::Shutdown }(actor, pool))
            }
            Op::AwaitTermination(pool) => self.go_on(id, Event::Terminated(actor, pool)),
            Op::UnknownWait => self.go_on(id, Event::Unblocked(actor)),
            Op::End { failed } => {
                self.end(id, thread_id, failed, action == Action::Alternative);
                Event::End(actor)
            }
        }
    }

    /// Moves a task to its next point, and returns `event`.
    fn go_on(&mut self, id: TaskId, event: Event) -> Event {
        self.go_to(id, self.point(id).next);
        event
    }

    /// Makes a task leave its operation, either to fail or to continue. At a join, the task also
    /// stops waiting for the children that the join covers.
    fn leave_operation(&mut self, id: TaskId, fails: bool) {
        if let Op::Join { .. } = self.point(id).op {
            self.detach_children(id, |world, child| world.covers(id, world.kind(child)));
        }
        match fails {
            true => self.fail(id, self.task(id).point as usize),
            false => self.go_to(id, self.point(id).next),
        }
    }

    /// Performs one action at a join: the task passes the join, gives its thread back, or runs a
    /// queued task.
    fn join(&mut self, id: TaskId, thread_id: ThreadId, how: Wait, action: Action) -> Event {
        let actor = self.actor(id);
        let Some(oldest) = self.awaited(id).next() else {
            self.leave_operation(id, action == Action::Alternative);
            return if action == Action::Alternative {
                Event::Fail(actor)
            } else {
                Event::Waited(actor)
            };
        };
        if how == Wait::Callback {
            self.leave_thread(id, thread_id);
            self.task_mut(id).place = TaskState::Suspended;
            return Event::Suspend(actor);
        }
        let other = if let Action::WithTask(task) = action { task } else { oldest };
        let is_own = self.task(other).parent == Some(id) && self.covers(id, self.kind(other));
        let helps = action == Action::Proceed
            || (how == Wait::HelpAny && is_own && self.can_help(id, other));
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

    /// Ends a task. If its parent waits by callback, the parent resumes on this thread: after its
    /// last child, or after a failed child if `resumes_early` is set.
    fn end(&mut self, id: TaskId, thread_id: ThreadId, failed: bool, resumes_early: bool) {
        let parent = self.task(id).parent;
        let resumed = parent.filter(|_| resumes_early || self.suspends_parent(id) == Some(true));
        self.detach_from_parent(id);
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
