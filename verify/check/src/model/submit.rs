//! Submits a task to a pool.
//!
//! In a pool without races, a submission is a single step. In a pool with races, it follows the
//! separate steps of `ThreadPoolExecutor.execute`, and the submitter's [`Substep`] says which step
//! is next. In both cases the pool reaches a [`Decision`], which `carry_out` then applies.

use poolproof::state::Rule;

use super::analysis::StationId;
use super::moves::Action;
use super::station::{RunState, WorkerState};
use super::task_id::TaskId;
use super::world::{Substep, Task, TaskState, ThreadId, ThreadOwner, World};
use crate::program::Op;
use crate::scenario::{Policy, PoolId};
use poolproof_trace::{Actor, Event, Outcome, Race};

/// What a pool decides to do with a submitted task.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Decision {
    /// The task starts on this worker.
    Start(ThreadId),
    /// The task is queued. `new_worker` says that an idle worker starts too, and `rechecks` says
    /// that the submitter will check the pool's state again.
    Queue {
        evicted: Option<Actor>,
        new_worker: bool,
        rechecks: bool,
    },
    RunInCaller,
    Drop,
    Reject,
}

/// The result of one step of a submission.
enum SubmitStep {
    Decided(Decision),
    /// There is no decision yet. The submitter continues at this substep, and the trace shows this
    /// event.
    Later(Substep, Race),
}

impl World<'_> {
    /// Performs the next step of a task's `Submit` or `Resubmit`.
    pub(super) fn submit(
        &mut self,
        id: TaskId,
        thread_id: ThreadId,
        pool: PoolId,
        action: Action,
    ) -> Event {
        if let Action::Pick(lane) = action {
            (self.task_mut(id).substep, self.task_mut(id).lane) = (Substep::Routed, lane as u16);
            // If a lane can be full, choosing it is a separate step, because the submitter may then
            // block on that lane.
            if self.model.program.pools[pool].can_fill() {
                return Event::Branch(self.actor(id), lane as usize);
            }
        }
        let at = self.target(id, pool);
        let station = self.station_mut(at);
        station.run_state = station.run_state.max(RunState::Open);
        let (rules, station) = (self.model.rules(at), self.station(at));
        let submit_step = match self.task(id).substep {
            _ if action == Action::Alternative && rules.limits.queue == 0 => {
                SubmitStep::Later(Substep::Grow, Race::MissesWorker)
            }
            _ if action == Action::Alternative => {
                SubmitStep::Later(Substep::Offer, Race::Miscounts)
            }
            Substep::Ready | Substep::Routed | Substep::Asleep | Substep::Resumed => {
                self.begin(at, action)
            }
            Substep::Offer => self.offer(at),
            Substep::Grow if station.is_closed() => SubmitStep::Decided(refusal(rules.policy)),
            Substep::Grow if station.alive < rules.limits.max => self.grow(at),
            Substep::Grow => self.overflow(at, action),
            Substep::Start if station.is_closed() => {
                self.station_mut(at).alive -= 1;
                SubmitStep::Decided(refusal(rules.policy))
            }
            Substep::Start => self.start_counted(at),
            Substep::Evict => {
                SubmitStep::Later(Substep::Ready, Race::Evicts(self.evict(at, action)))
            }
            Substep::Recheck => return self.recheck(id, thread_id, at),
            Substep::Withdraw | Substep::WithdrawOrReplenish => {
                return self.withdraw(id, thread_id, at);
            }
            Substep::Replenish => {
                self.finish(id, thread_id);
                return self.replenish(at);
            }
        };
        match submit_step {
            SubmitStep::Decided(decision) => self.carry_out(id, thread_id, at, decision),
            SubmitStep::Later(substep, race) => {
                self.task_mut(id).substep = substep;
                self.race(at, race)
            }
        }
    }

    /// Performs the first step of a submission, which reads the pool's state.
    fn begin(&mut self, at: StationId, action: Action) -> SubmitStep {
        let (rules, station) = (self.model.rules(at), self.station(at));
        match station.rule(rules) {
            Rule::Closed => SubmitStep::Decided(refusal(rules.policy)),
            Rule::NewWorker if !rules.races || station.wants_worker(rules) => self.grow(at),
            Rule::Saturated if !rules.races => self.overflow(at, action),
            Rule::NewWorker | Rule::Saturated | Rule::Queue | Rule::HandOff => {
                if rules.races && (rules.closes || rules.grows_first) {
                    return SubmitStep::Later(Substep::Offer, Race::WillOffer);
                }
                self.offer(at)
            }
        }
    }

    /// Offers the task to the queue, or to an idle worker if the pool has no queue.
    fn offer(&mut self, at: StationId) -> SubmitStep {
        let (rules, station) = (self.model.rules(at), self.station(at));
        if station.queued < rules.limits.queue {
            // The second check matters only if it could find the pool closed or without workers.
            let rechecks = rules.races && (rules.closes || rules.min_workers == 0);
            let new_worker = !rechecks && station.alive == 0;
            SubmitStep::Decided(Decision::Queue { evicted: None, new_worker, rechecks })
        } else if rules.limits.queue == 0 && station.idle() > 0 {
            SubmitStep::Decided(Decision::Start(self.take_worker(at, WorkerState::Idle)))
        } else {
            SubmitStep::Later(Substep::Grow, Race::FindsFull)
        }
    }

    /// Adds a worker for the task.
    fn grow(&mut self, at: StationId) -> SubmitStep {
        let (rules, queued) = (self.model.rules(at), self.station(at).queued);
        if rules.miscounts && (1..rules.limits.queue).contains(&queued) {
            // These runtimes queue every task, so the new worker first takes the task that an
            // earlier miscount left in the queue.
            return SubmitStep::Decided(Decision::Queue {
                evicted: None,
                new_worker: true,
                rechecks: false,
            });
        }
        self.station_mut(at).alive += 1;
        if rules.races && rules.closes {
            return SubmitStep::Later(Substep::Start, Race::CountsWorker);
        }
        self.start_counted(at)
    }

    /// Starts the task on a new worker that the pool has already counted.
    fn start_counted(&mut self, at: StationId) -> SubmitStep {
        let number = self.station_mut(at).next_number();
        SubmitStep::Decided(Decision::Start(ThreadId { owner: ThreadOwner::Station(at), number }))
    }

    /// Applies the policy of a full pool.
    fn overflow(&mut self, at: StationId, action: Action) -> SubmitStep {
        let rules = self.model.rules(at);
        SubmitStep::Decided(match rules.policy {
            Policy::Abort => Decision::Reject,
            Policy::CallerRuns => Decision::RunInCaller,
            Policy::Discard => Decision::Drop,
            Policy::Block => return SubmitStep::Later(Substep::Asleep, Race::FindsSaturated),
            Policy::DiscardOldest if rules.races => {
                return SubmitStep::Later(Substep::Evict, Race::FindsSaturated);
            }
            Policy::DiscardOldest => Decision::Queue {
                evicted: self.evict(at, action),
                new_worker: false,
                rechecks: false,
            },
        })
    }

    /// Drops the chosen queued task, or else the oldest. Returns `None` if the queue is empty.
    fn evict(&mut self, at: StationId, action: Action) -> Option<Actor> {
        let victim =
            if let Action::WithTask(task) = action { task } else { self.station(at).queue.first? };
        let actor = self.actor(victim);
        self.unqueue(victim);
        self.drop_task(victim, at);
        Some(actor)
    }

    /// Applies the pool's decision. For a `Submit`, this is the moment at which the child is
    /// created.
    fn carry_out(
        &mut self,
        id: TaskId,
        thread_id: ThreadId,
        at: StationId,
        decision: Decision,
    ) -> Event {
        let (actor, pool) = (self.actor(id), self.model.pool(at));
        let Op::Submit { task: kind, .. } = self.point(id).op else {
            let outcome = self.resubmit(id, thread_id, at, decision);
            return Event::Resubmit { actor, pool, outcome };
        };
        let child = self.create(kind, TaskState::Suspended, Some(id));
        let task = self.actor(child);
        let outcome = match decision {
            Decision::Reject => self.reject(id, thread_id, child),
            Decision::Start(_)
            | Decision::Queue { .. }
            | Decision::RunInCaller
            | Decision::Drop => self.place(child, id, at, decision),
        };
        match decision {
            Decision::Queue { rechecks: true, .. } => self.task_mut(id).substep = Substep::Recheck,
            Decision::Reject => {}
            Decision::Start(_)
            | Decision::Queue { .. }
            | Decision::RunInCaller
            | Decision::Drop => {
                self.finish(id, thread_id);
            }
        }
        Event::Submit { actor, task, pool, outcome }
    }

    /// Applies the pool's decision to a task that submits the rest of itself.
    fn resubmit(
        &mut self,
        id: TaskId,
        thread_id: ThreadId,
        at: StationId,
        decision: Decision,
    ) -> Outcome {
        let Task { point, left, .. } = *self.task(id);
        if decision == Decision::Reject {
            self.fail(id, point as usize);
            return Outcome::Rejected;
        }
        // A `put` or `take` that suspends keeps its number of remaining repetitions.
        self.go_to(id, self.point(id).next);
        self.task_mut(id).left = left;
        let submitter = match decision {
            Decision::RunInCaller => return Outcome::RanInCaller,
            Decision::Queue { rechecks: true, .. } => {
                let stand_in = self.allocate(point as usize, TaskState::Suspended);
                let count = self.created.last_mut().expect("stand-ins are counted");
                *count += 1;
                let number = *count;
                let task = self.task_mut(stand_in);
                (task.is_stand_in, task.substep, task.number) = (true, Substep::Recheck, number);
                self.replace_on_thread(id, stand_in);
                stand_in
            }
            Decision::Start(_) | Decision::Queue { .. } | Decision::Drop | Decision::Reject => {
                self.leave_thread(id, thread_id);
                id
            }
        };
        self.task_mut(id).is_resubmitted = matches!(decision, Decision::Queue { .. });
        self.place(id, submitter, at, decision)
    }

    /// Puts a submitted task where the pool's decision says.
    fn place(
        &mut self,
        task: TaskId,
        submitter: TaskId,
        at: StationId,
        decision: Decision,
    ) -> Outcome {
        let rules = self.model.rules(at);
        match decision {
            Decision::Start(worker) => {
                self.task_mut(task).place = TaskState::On(worker);
                Outcome::Started(self.thread(worker))
            }
            Decision::Queue { evicted, new_worker, rechecks } => {
                self.enqueue(task, at);
                if rechecks && rules.closes {
                    self.link(submitter, task);
                }
                let new_worker = new_worker.then(|| self.start_idle_worker(at));
                let lane = 1 + u64::from(at - self.model.stations_of[self.model.pool(at)].start);
                let new_worker = new_worker.map(|thread_id| self.thread(thread_id));
                Outcome::Queued { evicted, new_worker, lane: rules.lanes.then_some(lane) }
            }
            Decision::RunInCaller => {
                self.stack(submitter, task);
                Outcome::RanInCaller
            }
            Decision::Drop | Decision::Reject => {
                self.drop_task(task, at);
                Outcome::Dropped
            }
        }
    }

    /// Removes a rejected child. The submitter fails, unless it catches the rejection.
    fn reject(&mut self, id: TaskId, thread_id: ThreadId, child: TaskId) -> Outcome {
        self.detach_from_parent(child);
        self.discard(child);
        if let Op::Submit { catches: true, .. } = self.point(id).op {
            self.finish(id, thread_id);
            return Outcome::Caught;
        }
        self.fail(id, self.task(id).point as usize);
        Outcome::Rejected
    }

    /// Completes one submission. For a `Resubmit`, `id` is the stand-in, which is removed.
    fn finish(&mut self, id: TaskId, thread_id: ThreadId) {
        if let Op::Submit { count, .. } = self.point(id).op {
            self.repeat(id, 1, count.most);
            self.detach_unawaited_children(id);
        } else {
            self.leave_thread(id, thread_id);
            self.discard(id);
        }
    }

    /// Checks the pool again after the task was queued, as `execute` does, in case the pool has
    /// closed or has lost its last worker.
    fn recheck(&mut self, id: TaskId, thread_id: ThreadId, at: StationId) -> Event {
        let (closed, no_workers) = (self.station(at).is_closed(), self.station(at).alive == 0);
        if let Some(queued) = self.task(id).above.filter(|_| !closed) {
            self.unlink(queued);
        }
        match (closed, no_workers) {
            (true, true) => self.task_mut(id).substep = Substep::WithdrawOrReplenish,
            (true, false) => self.task_mut(id).substep = Substep::Withdraw,
            (false, true) => self.task_mut(id).substep = Substep::Replenish,
            (false, false) => self.finish(id, thread_id),
        }
        self.race(at, Race::Rechecks { closed, no_workers })
    }

    /// Takes the submitted task back out of a closed pool's queue, if the task is still there.
    fn withdraw(&mut self, id: TaskId, thread_id: ThreadId, at: StationId) -> Event {
        let Some(task) = self.task(id).above else {
            match self.task(id).substep == Substep::WithdrawOrReplenish {
                true => self.task_mut(id).substep = Substep::Replenish,
                false => self.finish(id, thread_id),
            }
            return self.race(at, Race::Withdraws(None));
        };
        let actor = self.actor(task);
        self.unqueue(task);
        let outcome = if refusal(self.model.rules(at).policy) == Decision::Drop {
            self.drop_task(task, at);
            self.finish(id, thread_id);
            Outcome::Dropped
        } else if self.task(id).is_stand_in {
            self.replace_on_thread(id, task);
            self.fail(task, self.task(id).point as usize);
            self.discard(id);
            Outcome::Rejected
        } else {
            self.reject(id, thread_id, task)
        };
        self.race(at, Race::Withdraws(Some((actor, outcome))))
    }
}

/// Returns what a closed pool does with a submitted task.
fn refusal(policy: Policy) -> Decision {
    match policy {
        Policy::Abort | Policy::Block => Decision::Reject,
        Policy::CallerRuns | Policy::Discard | Policy::DiscardOldest => Decision::Drop,
    }
}
