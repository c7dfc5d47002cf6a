//! A submission: in one step, or in `ThreadPoolExecutor`'s several.

use poolproof::state::Rule;

use super::layout::StationId;
use super::moves::Way;
use super::slot::TaskId;
use super::station::{RunState, WorkerState};
use super::world::{Host, Substep, Task, TaskState, ThreadId, World};
use crate::program::Op;
use crate::scenario::{Policy, PoolId};
use poolproof_trace::{Actor, Event, Outcome, Race};

/// What a pool does with a task.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Start(ThreadId),
    Queue { evicted: Option<Actor>, new_worker: bool, rechecks: bool },
    RunInCaller,
    Drop,
    Reject,
}

/// What one step of a submission comes to.
enum Progress {
    Decided(Fate),
    /// It goes on in this substep.
    Later(Substep, Race),
}

impl World<'_> {
    /// Makes the next step of a task's `Spawn` or `Move`.
    pub(super) fn submit(
        &mut self,
        id: TaskId,
        thread_id: ThreadId,
        pool: PoolId,
        way: Way,
    ) -> Event {
        if let Way::Pick(lane) = way {
            (self.task_mut(id).substep, self.task_mut(id).lane) = (Substep::Routed, lane as u16);
            // A lane that can be full is chosen in a step of its own, as the submitter may block.
            if self.model.program.pools[pool].can_fill() {
                return Event::Branch(self.actor(id), lane as usize);
            }
        }
        let at = self.target(id, pool);
        let station = self.station_mut(at);
        station.run_state = station.run_state.max(RunState::Open);
        let (rules, station) = (self.model.rules(at), self.station(at));
        let progress = match self.task(id).substep {
            _ if way == Way::Otherwise && rules.limits.queue == 0 => {
                Progress::Later(Substep::Grow, Race::MissesWorker)
            }
            _ if way == Way::Otherwise => Progress::Later(Substep::Offer, Race::Miscounts),
            Substep::Ready | Substep::Routed | Substep::Asleep | Substep::Resumed => {
                self.begin(at, way)
            }
            Substep::Offer => self.offer(at),
            Substep::Grow if station.is_closed() => Progress::Decided(refusal(rules.policy)),
            Substep::Grow if station.alive < rules.limits.max => self.grow(at),
            Substep::Grow => self.overflow(at, way),
            Substep::Start if station.is_closed() => {
                self.station_mut(at).alive -= 1;
                Progress::Decided(refusal(rules.policy))
            }
            Substep::Start => self.start_counted(at),
            Substep::Evict => Progress::Later(Substep::Ready, Race::Evicts(self.evict(at, way))),
            Substep::Recheck => return self.recheck(id, thread_id, at),
            Substep::Withdraw | Substep::WithdrawOrReplenish => {
                return self.withdraw(id, thread_id, at);
            }
            Substep::Replenish => {
                self.finish(id, thread_id);
                return self.replenish(at);
            }
        };
        match progress {
            Progress::Decided(fate) => self.carry_out(id, thread_id, at, fate),
            Progress::Later(substep, race) => {
                self.task_mut(id).substep = substep;
                self.race(at, race)
            }
        }
    }

    fn begin(&mut self, at: StationId, way: Way) -> Progress {
        let (rules, station) = (self.model.rules(at), self.station(at));
        match station.rule(rules) {
            Rule::Closed => Progress::Decided(refusal(rules.policy)),
            Rule::NewWorker if !rules.races || station.wants_worker(rules) => self.grow(at),
            Rule::Saturated if !rules.races => self.overflow(at, way),
            Rule::NewWorker | Rule::Saturated | Rule::Queue | Rule::HandOff => {
                if rules.races && (rules.closes || rules.grows_first) {
                    return Progress::Later(Substep::Offer, Race::WillOffer);
                }
                self.offer(at)
            }
        }
    }

    fn offer(&mut self, at: StationId) -> Progress {
        let (rules, station) = (self.model.rules(at), self.station(at));
        if station.queued < rules.limits.queue {
            // Otherwise a second look could find the pool neither closed nor without workers.
            let rechecks = rules.races && (rules.closes || rules.floor == 0);
            let new_worker = !rechecks && station.alive == 0;
            Progress::Decided(Fate::Queue { evicted: None, new_worker, rechecks })
        } else if rules.limits.queue == 0 && station.idle() > 0 {
            Progress::Decided(Fate::Start(self.worker(at, WorkerState::Idle)))
        } else {
            Progress::Later(Substep::Grow, Race::FindsFull)
        }
    }

    fn grow(&mut self, at: StationId) -> Progress {
        let (rules, queued) = (self.model.rules(at), self.station(at).queued);
        if rules.miscounts && (1..rules.limits.queue).contains(&queued) {
            // These runtimes always queue, so the new worker takes what was left there first.
            return Progress::Decided(Fate::Queue {
                evicted: None,
                new_worker: true,
                rechecks: false,
            });
        }
        self.station_mut(at).alive += 1;
        if rules.races && rules.closes {
            return Progress::Later(Substep::Start, Race::CountsWorker);
        }
        self.start_counted(at)
    }

    fn start_counted(&mut self, at: StationId) -> Progress {
        let number = self.station_mut(at).next_number();
        Progress::Decided(Fate::Start(ThreadId { host: Host::Station(at), number }))
    }

    /// Applies the policy.
    fn overflow(&mut self, at: StationId, way: Way) -> Progress {
        let rules = self.model.rules(at);
        Progress::Decided(match rules.policy {
            Policy::Abort => Fate::Reject,
            Policy::CallerRuns => Fate::RunInCaller,
            Policy::Discard => Fate::Drop,
            Policy::Block => return Progress::Later(Substep::Asleep, Race::FindsSaturated),
            Policy::DiscardOldest if rules.races => {
                return Progress::Later(Substep::Evict, Race::FindsSaturated);
            }
            Policy::DiscardOldest => {
                Fate::Queue { evicted: self.evict(at, way), new_worker: false, rechecks: false }
            }
        })
    }

    fn evict(&mut self, at: StationId, way: Way) -> Option<Actor> {
        let victim = if let Way::With(task) = way { task } else { self.station(at).queue.first? };
        let actor = self.actor(victim);
        self.unqueue(victim);
        self.drop_task(victim, at);
        Some(actor)
    }

    fn carry_out(&mut self, id: TaskId, thread_id: ThreadId, at: StationId, fate: Fate) -> Event {
        let (actor, pool) = (self.actor(id), self.model.pool(at));
        let Op::Spawn { task: kind, .. } = self.point(id).op else {
            let outcome = self.move_task(id, thread_id, at, fate);
            return Event::Resubmit { actor, pool, outcome };
        };
        let child = self.create(kind, TaskState::Suspended, Some(id));
        let task = self.actor(child);
        let outcome = match fate {
            Fate::Reject => self.reject(id, thread_id, child),
            Fate::Start(_) | Fate::Queue { .. } | Fate::RunInCaller | Fate::Drop => {
                self.place(child, id, at, fate)
            }
        };
        match fate {
            Fate::Queue { rechecks: true, .. } => self.task_mut(id).substep = Substep::Recheck,
            Fate::Reject => {}
            Fate::Start(_) | Fate::Queue { .. } | Fate::RunInCaller | Fate::Drop => {
                self.finish(id, thread_id);
            }
        }
        Event::Submit { actor, task, pool, outcome }
    }

    fn move_task(&mut self, id: TaskId, thread_id: ThreadId, at: StationId, fate: Fate) -> Outcome {
        let Task { point, left, .. } = *self.task(id);
        if fate == Fate::Reject {
            self.fail(id, point as usize);
            return Outcome::Rejected;
        }
        // A suspended step goes on from where it was.
        self.go_to(id, self.point(id).next);
        self.task_mut(id).left = left;
        let submitter = match fate {
            Fate::RunInCaller => return Outcome::RanInCaller,
            Fate::Queue { rechecks: true, .. } => {
                let stand_in = self.allocate(point as usize, TaskState::Suspended);
                let count = self.created.last_mut().expect("stand-ins are counted");
                *count += 1;
                let number = *count;
                let task = self.task_mut(stand_in);
                (task.is_stand_in, task.substep, task.number) = (true, Substep::Recheck, number);
                self.replace_on_thread(id, stand_in);
                stand_in
            }
            Fate::Start(_) | Fate::Queue { .. } | Fate::Drop | Fate::Reject => {
                self.leave_thread(id, thread_id);
                id
            }
        };
        self.task_mut(id).moved = matches!(fate, Fate::Queue { .. });
        self.place(id, submitter, at, fate)
    }

    /// Puts a task where its fate says.
    fn place(&mut self, task: TaskId, submitter: TaskId, at: StationId, fate: Fate) -> Outcome {
        let rules = self.model.rules(at);
        match fate {
            Fate::Start(worker) => {
                self.task_mut(task).place = TaskState::On(worker);
                Outcome::Started(self.thread(worker))
            }
            Fate::Queue { evicted, new_worker, rechecks } => {
                self.enqueue(task, at);
                if rechecks && rules.closes {
                    self.link(submitter, task);
                }
                let new_worker = new_worker.then(|| self.start_idle_worker(at));
                let lane = 1 + u64::from(at - self.model.stations_of[self.model.pool(at)].start);
                let new_worker = new_worker.map(|thread_id| self.thread(thread_id));
                Outcome::Queued { evicted, new_worker, lane: rules.lanes.then_some(lane) }
            }
            Fate::RunInCaller => {
                self.stack(submitter, task);
                Outcome::RanInCaller
            }
            Fate::Drop | Fate::Reject => {
                self.drop_task(task, at);
                Outcome::Dropped
            }
        }
    }

    /// Tells a submitter that its new child will not run.
    fn reject(&mut self, id: TaskId, thread_id: ThreadId, child: TaskId) -> Outcome {
        self.disown(child);
        self.discard(child);
        if let Op::Spawn { catches: true, .. } = self.point(id).op {
            self.finish(id, thread_id);
            return Outcome::Caught;
        }
        self.fail(id, self.task(id).point as usize);
        Outcome::Rejected
    }

    /// Ends one submission.
    fn finish(&mut self, id: TaskId, thread_id: ThreadId) {
        if let Op::Spawn { count, .. } = self.point(id).op {
            self.repeat(id, 1, count.most);
            self.prune(id);
        } else {
            self.leave_thread(id, thread_id);
            self.discard(id);
        }
    }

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
        let outcome = if refusal(self.model.rules(at).policy) == Fate::Drop {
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

/// What a closed pool does with a task.
fn refusal(policy: Policy) -> Fate {
    match policy {
        Policy::Abort | Policy::Block => Fate::Reject,
        Policy::CallerRuns | Policy::Discard | Policy::DiscardOldest => Fate::Drop,
    }
}
