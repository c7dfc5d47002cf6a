//! The step function.

use poolproof::state::Admission;

use super::program::Op;
use super::world::{Host, Move, Place, Seat, TaskId, World};
use crate::plain::{KindId, Policy, PoolId, Wait};
use poolproof_trace::{Event, Outcome, TraceStep};

/// What a move did.
pub(crate) struct Stepped {
    pub step: TraceStep,
    /// The other task or request that it touched: one that may now move, or one that it dropped.
    pub touched: Option<TaskId>,
}

impl Stepped {
    /// The pool that rejected or dropped a task in this step.
    pub fn shed_by(&self) -> Option<PoolId> {
        let Event::Submit { pool, outcome, .. } = self.step.event else { return None };
        let evicts = matches!(outcome, Outcome::Queued { evicted: Some(_), .. });
        (evicts || matches!(outcome, Outcome::Dropped | Outcome::Rejected)).then_some(pool)
    }
}

impl World<'_> {
    /// Makes a move, in amortised constant time. Returns `None`, and changes nothing, if it is not
    /// possible.
    pub fn step(&mut self, next: Move) -> Option<Stepped> {
        if !self.allows(next) {
            return None;
        }
        let (seat, (event, touched)) = match next {
            Move::FirstRequest(table) => {
                let threads = &mut self.clients[table as usize];
                threads.started += 1;
                let seat = Seat { host: Host::Clients(table), number: threads.started };
                (seat, self.request(table, seat, 0))
            }
            Move::NextRequest(table, place) => {
                let resting = &mut self.clients[table as usize].resting;
                let (number, rounds) = resting.swap_remove(place as usize);
                let seat = Seat { host: Host::Clients(table), number };
                (seat, self.request(table, seat, rounds))
            }
            Move::Run(id) => {
                let seat = self.seat(id)?;
                (seat, self.run(id, seat, self.next_op(id)?))
            }
            Move::Take(pool) => {
                self.pools[pool as usize].state.take()?;
                let seat = self.idle_worker(pool as usize);
                let task = self.unqueue_front(pool as usize, Place::Bottom(seat));
                (seat, (Event::Take(self.actor(task)), Some(task)))
            }
            Move::Idle(pool) => {
                let workers = &mut self.pools[pool as usize];
                let number = workers.finishing.pop()?;
                workers.state.rest();
                workers.idle.push(number);
                (Seat { host: Host::Pool(pool), number }, (Event::Idle(pool as usize), None))
            }
            Move::Exit(pool) => {
                self.pools[pool as usize].state.exit();
                (self.idle_worker(pool as usize), (Event::Exit(pool as usize), None))
            }
        };
        Some(Stepped { step: TraceStep { thread: self.thread(seat), event }, touched })
    }

    fn request(&mut self, table: u32, seat: Seat, rounds_done: u32) -> (Event, Option<TaskId>) {
        let clients = self.program.clients[table as usize];
        let id = self.create(self.program.entries[clients.kind], Place::Bottom(seat), None);
        self.task_mut(id).round = clients.rounds.map_or(0, |_| rounds_done + 1);
        (Event::Request(self.actor(id)), Some(id))
    }

    fn run(&mut self, id: TaskId, seat: Seat, op: Op) -> (Event, Option<TaskId>) {
        let actor = self.actor(id);
        let event = match op {
            Op::Submit { task, pool, count } => return self.submit(id, seat, task, pool, count),
            Op::End => return (Event::End(actor), self.end(id, seat)),
            Op::Wait(_) if self.task(id).children.first.is_none() => Event::Waited(actor),
            Op::Wait(Wait::Callback) => {
                let below = self.leave_thread(id, seat);
                self.task_mut(id).place = Place::Suspended;
                return (Event::Suspend(actor), below);
            }
            Op::Wait(_) => {
                let child = self.help(id, seat);
                return (Event::Help { actor, task: self.actor(child) }, Some(child));
            }
            Op::Acquire(permit) => {
                self.held[permit] += 1;
                Event::Acquire(actor, permit, 1)
            }
            Op::Release(permit) => {
                self.held[permit] -= 1;
                Event::Release(actor, permit, 1)
            }
            Op::Shutdown(pool) => {
                self.pools[pool].state.close();
                Event::Shutdown(actor, pool)
            }
        };
        // A task that is leaving stays at its point, and counts the permits that it has returned.
        if self.task(id).failed || self.point(id).op == Op::End {
            self.task_mut(id).progress += 1;
        } else {
            self.task_mut(id).point += 1;
        }
        (event, None)
    }

    fn submit(
        &mut self,
        parent: TaskId,
        seat: Seat,
        kind: KindId,
        pool: PoolId,
        count: u64,
    ) -> (Event, Option<TaskId>) {
        let child = self.create(self.program.entries[kind], Place::Dropped, Some(parent));
        let (actor, task) = (self.actor(parent), self.actor(child));
        let front = self.pools[pool].queue.first;
        let outcome = self.admit(child, seat, pool);
        let evicted = front.filter(|_| matches!(outcome, Outcome::Queued { evicted: Some(_), .. }));
        let submitter = self.task_mut(parent);
        submitter.covered = outcome == Outcome::RanInCaller;
        submitter.progress += 1;
        if outcome == Outcome::Rejected {
            (submitter.failed, submitter.progress) = (true, 0);
            self.detach(child);
            self.vacate(child);
        } else if u64::from(submitter.progress) == count {
            (submitter.point, submitter.progress) = (submitter.point + 1, 0);
        }
        (Event::Submit { actor, task, pool, outcome }, evicted.or(Some(child)))
    }

    /// Puts a new task, which starts out as dropped, where the executor's state machine says.
    fn admit(&mut self, task: TaskId, caller: Seat, pool: PoolId) -> Outcome {
        let policy = self.program.scenario.pools[pool].policy;
        match self.pools[pool].state.submit((), policy) {
            Admission::Started(()) => {
                let worker = self.new_worker(pool);
                self.start(task, worker)
            }
            Admission::HandedOff(()) => {
                let worker = self.idle_worker(pool);
                self.start(task, worker)
            }
            Admission::Queued { new_worker } => {
                self.enqueue(task, pool);
                let new_worker = new_worker.then(|| {
                    let worker = self.new_worker(pool);
                    self.pools[pool].idle.push(worker.number);
                    self.thread(worker)
                });
                Outcome::Queued { evicted: None, new_worker, lane: None }
            }
            Admission::Evicted(()) => {
                let oldest = self.unqueue_front(pool, Place::Dropped);
                let evicted = Some(self.actor(oldest));
                if self.task(oldest).parent.is_none() {
                    self.vacate(oldest);
                }
                self.enqueue(task, pool);
                Outcome::Queued { evicted, new_worker: None, lane: None }
            }
            Admission::RunInCaller(()) => {
                self.task_mut(task).place = Place::Inline(caller);
                Outcome::RanInCaller
            }
            Admission::Rejected(()) => Outcome::Rejected,
            Admission::Closed(()) if matches!(policy, Policy::Abort | Policy::Block) => {
                Outcome::Rejected
            }
            Admission::Closed(()) | Admission::Discarded(()) => Outcome::Dropped,
            Admission::MustWait(()) => unreachable!("a submit that must wait is not a move"),
        }
    }

    fn start(&mut self, task: TaskId, worker: Seat) -> Outcome {
        self.task_mut(task).place = Place::Bottom(worker);
        Outcome::Started(self.thread(worker))
    }

    fn new_worker(&mut self, pool: PoolId) -> Seat {
        self.pools[pool].started += 1;
        Seat { host: Host::Pool(pool as u32), number: self.pools[pool].started }
    }

    fn idle_worker(&mut self, pool: PoolId) -> Seat {
        let number = self.pools[pool].idle.pop().expect("the state counted an idle worker");
        Seat { host: Host::Pool(pool as u32), number }
    }

    pub(super) fn enqueue(&mut self, task: TaskId, pool: PoolId) {
        self.task_mut(task).place = Place::Queued;
        self.pools[pool].queue.push(&mut self.queue_links, task);
    }

    fn unqueue_front(&mut self, pool: PoolId, to: Place) -> TaskId {
        let task = self.pools[pool].queue.first.expect("the state counted a queued task");
        self.pools[pool].queue.remove(&mut self.queue_links, task);
        self.task_mut(task).place = to;
        task
    }

    fn help(&mut self, waiter: TaskId, seat: Seat) -> TaskId {
        let child = self.helpable_child(waiter).expect("a wait with nothing to do is not a move");
        let pool = self.program.pool(self.kind(child));
        self.pools[pool].state.remove(|()| true);
        self.pools[pool].queue.remove(&mut self.queue_links, child);
        self.task_mut(child).place = Place::Inline(seat);
        self.task_mut(waiter).covered = true;
        child
    }

    /// Ends a task, and returns its parent.
    fn end(&mut self, id: TaskId, seat: Seat) -> Option<TaskId> {
        while let Some(child) = self.task(id).children.first {
            self.detach(child);
            if self.task(child).place == Place::Dropped {
                self.vacate(child);
            }
        }
        match self.task(id).parent {
            Some(parent) if self.is_last_of_suspended(id) => {
                self.task_mut(parent).place = Place::Bottom(seat);
            }
            _ => _ = self.leave_thread(id, seat),
        }
        self.vacate(id);
        self.detach(id)
    }

    /// Whether a task's end resumes its parent.
    pub(super) fn is_last_of_suspended(&self, id: TaskId) -> bool {
        self.task(id).parent.map(|parent| self.task(parent)).is_some_and(|parent| {
            parent.place == Place::Suspended && parent.children.first == parent.children.last
        })
    }

    /// Takes a task off its thread, and returns the task that was beneath it.
    fn leave_thread(&mut self, id: TaskId, seat: Seat) -> Option<TaskId> {
        let task = *self.task(id);
        if let (Place::Inline(_), Some(parent)) = (task.place, task.parent) {
            self.task_mut(parent).covered = false;
            return Some(parent);
        }
        match seat.host {
            Host::Pool(pool) => self.pools[pool as usize].finishing.push(seat.number),
            Host::Clients(table) if !self.is_last_round(id) => {
                self.clients[table as usize].resting.push((seat.number, task.round));
            }
            Host::Clients(_) => {}
        }
        None
    }

    /// Whether this is the last request that its thread will make.
    pub(super) fn is_last_round(&self, id: TaskId) -> bool {
        let task = self.task(id);
        let Place::Bottom(Seat { host: Host::Clients(table), .. }) = task.place else {
            return false;
        };
        self.program.clients[table as usize].rounds == Some(task.round.into())
    }
}
