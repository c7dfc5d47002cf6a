//! Applies each event to the state of the reference interpreter.

use poolproof_check::scenario::{Blocking, Policy, SignalAction, Step};
use poolproof_trace::{Actor, Event, Outcome, Race, Thread};

use super::{NextPart, Service, Task, Worker};

impl Service<'_> {
    /// Performs one of a thread's options. If a task ends as failed while its suspended parent has
    /// other unfinished children, the parent resumes only if `resumes_early` is set.
    pub fn apply(&mut self, thread: Thread, event: Event, resumes_early: bool) {
        match event {
            Event::Request(actor) => {
                self.create(actor, None);
                self.stack(thread).push(actor);
                *self.rounds.entry(thread).or_default() += 1;
            }
            Event::Take(task) | Event::Help { task, .. } | Event::Steal { task, .. } => {
                self.unqueue(task);
                self.run_on(thread, task);
            }
            Event::Idle(_) | Event::Spare(_) => self.set_worker(thread, Some(Worker::Idle)),
            Event::Exit(pool) => {
                self.set_worker(thread, None);
                if self.races(pool) && self.pools[pool].alive() == 0 {
                    self.set_worker(thread, Some(Worker::LeftAsLast));
                }
            }
            Event::Warm(pool, workers) => self.warm(pool, workers),
            Event::Race(pool, race) => self.race(thread, pool, race),
            Event::Submit { actor, task, pool, outcome } => {
                self.create(task, Some(actor));
                self.place(thread, task, pool, outcome);
                if self.next_part.contains_key(&thread) {
                    self.submitters.insert(thread, actor);
                } else {
                    self.submitted(actor, task, outcome);
                }
            }
            Event::Resubmit { actor, pool, outcome } => {
                self.leave_step_for(actor);
                self.stack(thread).pop();
                self.place(thread, actor, pool, outcome);
                self.task(actor).is_resubmitted = true;
                self.resubmitted(thread, actor, outcome);
            }
            Event::End(actor) => self.end(thread, actor, resumes_early),
            Event::Suspend(actor) => {
                self.stack(thread).pop();
                self.suspended.insert(actor);
            }
            Event::Waited(actor) | Event::Terminated(actor, _) | Event::Unblocked(actor) => {
                self.pass(actor, false)
            }
            Event::GiveUp { actor, fails, .. } => self.pass(actor, fails),
            Event::Fail(actor) => self.pass(actor, true),
            Event::Count(actor, 0) => self.pass(actor, false),
            Event::Count(actor, count) => self.task(actor).left = Some(count),
            Event::Branch(actor, branch) => match self.task(actor).todo.last().cloned().unwrap() {
                Step::Either(mut branches) => {
                    self.pass(actor, false);
                    self.task(actor).todo.extend(branches.swap_remove(branch).into_iter().rev());
                }
                _ => _ = self.next_part.insert(thread, (0, NextPart::InLane(branch as u64 + 1))),
            },
            Event::Acquire(actor, permit, count) => {
                let Some(Step::Acquire { finally, .. }) = self.task(actor).todo.pop() else {
                    panic!()
                };
                self.task(actor).holds.push((permit, count, finally));
                self.free[permit] -= count;
            }
            Event::Release(actor, permit, count) => {
                let task = self.task(actor);
                let is_returned =
                    |hold: &(usize, u64, bool)| hold.0 == permit && (hold.2 || !task.has_failed);
                let newest = task.holds.iter().rposition(is_returned).unwrap();
                task.holds.remove(newest);
                task.todo.pop();
                self.free[permit] += count;
            }
            Event::Signal(actor, _, SignalAction::Await, _) => self.pass(actor, false),
            Event::Signal(actor, signal, action, _) => {
                let value = &mut self.signals[self.tasks[&actor].signals[&signal]];
                *value = if action == SignalAction::Put { *value + 1 } else { *value - 1 };
                self.count_down(actor);
            }
            Event::Shutdown(actor, id) | Event::ShutdownNow(actor, id) => {
                self.pools[id].is_closed = true;
                if let Event::ShutdownNow(..) = event {
                    self.pools[id].interrupts = true;
                    self.pools[id].queued_tasks().into_iter().for_each(|task| self.unqueue(task));
                }
                self.pass(actor, false);
            }
        }
    }

    fn task(&mut self, actor: Actor) -> &mut Task {
        self.tasks.get_mut(&actor).unwrap()
    }

    fn stack(&mut self, thread: Thread) -> &mut Vec<Actor> {
        self.stacks.entry(thread).or_default()
    }

    fn set_worker(&mut self, thread: Thread, state: Option<Worker>) {
        let Thread::Worker { pool, number } = thread else { return };
        let pool = &mut self.pools[pool];
        pool.numbered = pool.numbered.max(number);
        match state {
            Some(state) => pool.workers.insert(number, state),
            None => pool.workers.remove(&number),
        };
    }

    fn run_on(&mut self, thread: Thread, task: Actor) {
        self.set_worker(thread, Some(Worker::Busy));
        self.stack(thread).push(task);
    }

    fn create(&mut self, actor: Actor, parent: Option<Actor>) {
        self.created[actor.kind] += 1;
        let mut signals = parent.map(|it| self.tasks[&it].signals.clone()).unwrap_or_default();
        for (id, signal) in self.scenario.signals.iter().enumerate() {
            if signal.per.is_empty() {
                signals.insert(id, id);
            } else if signal.per.contains(&actor.kind) {
                signals.insert(id, self.signals.len());
                self.signals.push(signal.initial);
            }
        }
        let todo = self.scenario.kinds[actor.kind].steps.iter().rev().cloned().collect();
        self.tasks.insert(actor, Task { todo, parent, signals, ..Task::default() });
        parent.inspect(|&parent| self.task(parent).children.push(actor));
    }

    /// Removes a task's next step. If the task fails, its other steps are removed too.
    fn pass(&mut self, actor: Actor, fails: bool) {
        let task = self.task(actor);
        if let Some(Step::Wait { only, .. }) = task.todo.pop() {
            let is_other = |kind: usize| only.is_some_and(|only| only != kind);
            task.children.retain(|child| is_other(child.kind));
            task.failed_children.retain(|&kind| is_other(kind));
        }
        (task.left, task.must_give_up) = (None, false);
        if fails {
            (task.todo, task.has_failed) = (Vec::new(), true);
        }
    }

    /// Records one repetition of a task's next step, and removes the step after the last
    /// repetition.
    fn count_down(&mut self, actor: Actor) {
        let task = self.task(actor);
        let count = match *task.todo.last().unwrap() {
            Step::Submit { count, .. } => count.most,
            Step::Signal { count, .. } => count,
            _ => 1,
        };
        task.left = Some(task.left.unwrap_or(count) - 1);
        if task.left == Some(0) {
            self.pass(actor, false);
        }
    }

    /// Prepares a task's steps for a move to another pool. A `resubmit` is removed. A step that
    /// suspends stays, and is followed by a `resubmit` to the task's own pool.
    fn leave_step_for(&mut self, actor: Actor) {
        let home = self.scenario.home(actor.kind);
        let todo = &mut self.task(actor).todo;
        let mut step = todo.pop().unwrap();
        if let Step::Acquire { blocking, .. } | Step::Signal { blocking, .. } = &mut step {
            *blocking = Blocking { suspends_to: None, spare: false, ..*blocking };
            todo.extend([Step::Resubmit(home), step]);
        }
    }

    fn unqueue(&mut self, task: Actor) {
        self.pools.iter_mut().for_each(|pool| pool.queue.retain(|it| it.0 != task));
        // The submitter must not take this task back if it is queued again later, because that is
        // another submission. No task has the number 0.
        for (_, next_part) in self.next_part.values_mut() {
            if let NextPart::Recheck(queued) | NextPart::Withdraw(queued, _) = next_part
                && *queued == task
            {
                queued.number = 0;
            }
        }
    }

    fn place(&mut self, thread: Thread, task: Actor, pool: usize, outcome: Outcome) {
        if self.next_part.remove(&thread).is_some_and(|it| it.1 == NextPart::Start) {
            self.pools[pool].starting -= 1;
        }
        match outcome {
            Outcome::Started(worker) => self.run_on(worker, task),
            Outcome::Queued { evicted, new_worker, lane } => {
                evicted.inspect(|&evicted| self.unqueue(evicted));
                new_worker.inspect(|&worker| self.set_worker(worker, Some(Worker::Idle)));
                self.pools[pool].queue.push((task, lane.unwrap_or(0)));
                if self.races(pool) && new_worker.is_none() {
                    self.next_part.insert(thread, (pool, NextPart::Recheck(task)));
                }
            }
            Outcome::RanInCaller => self.stack(thread).push(task),
            Outcome::Dropped | Outcome::Rejected | Outcome::Caught => {}
        }
    }

    fn submitted(&mut self, actor: Actor, task: Actor, outcome: Outcome) {
        if matches!(outcome, Outcome::Rejected | Outcome::Caught) {
            self.task(actor).children.retain(|&child| child != task);
        }
        if outcome == Outcome::Rejected { self.pass(actor, true) } else { self.count_down(actor) }
    }

    fn resubmitted(&mut self, thread: Thread, actor: Actor, outcome: Outcome) {
        if outcome == Outcome::Rejected {
            self.stack(thread).push(actor);
            self.pass(actor, true);
        }
    }

    fn race(&mut self, thread: Thread, pool: usize, race: Race) {
        let before = self.next_part.remove(&thread).map(|it| it.1);
        let next = match (race, before) {
            (Race::WillOffer | Race::Miscounts, _) => NextPart::Offer,
            (Race::FindsFull | Race::MissesWorker, _) => NextPart::Grow,
            (Race::CountsWorker, _) => {
                self.pools[pool].starting += 1;
                NextPart::Start
            }
            (Race::FindsSaturated, _) if self.scenario.pools[pool].policy == Policy::Block => {
                NextPart::Sleep
            }
            (Race::FindsSaturated, _) => NextPart::Evict,
            (Race::Evicts(task), _) => return task.into_iter().for_each(|task| self.unqueue(task)),
            (Race::Rechecks { closed: true, no_workers }, Some(NextPart::Recheck(task))) => {
                NextPart::Withdraw(task, no_workers)
            }
            (Race::Rechecks { no_workers: true, .. }, _)
            | (Race::Withdraws(None), Some(NextPart::Withdraw(_, true))) => NextPart::Replenish,
            (Race::Withdraws(Some((task, outcome))), _) => {
                self.unqueue(task);
                return match self.submitters.remove(&thread) {
                    Some(actor) => self.submitted(actor, task, outcome),
                    None => self.resubmitted(thread, task, outcome),
                };
            }
            (Race::Replenishes(worker), _) => {
                worker.inspect(|&worker| self.set_worker(worker, Some(Worker::Idle)));
                return if before.is_some() {
                    self.confirm(thread)
                } else {
                    self.set_worker(thread, None)
                };
            }
            (Race::Rechecks { .. } | Race::Withdraws(None), _) => return self.confirm(thread),
            (Race::MissesWakeUp, _) => return,
            (Race::TimesOut, _) => return self.set_worker(thread, Some(Worker::TimedOut)),
            (Race::Stays, _) => return self.set_worker(thread, Some(Worker::Idle)),
            (Race::ChecksQueue { empty }, _) => {
                return self.set_worker(thread, (!empty).then_some(Worker::Replacing));
            }
        };
        self.next_part.insert(thread, (pool, next));
    }

    /// Completes a submission whose task will not be taken back out of the queue.
    fn confirm(&mut self, thread: Thread) {
        self.submitters.remove(&thread).inspect(|&actor| self.count_down(actor));
    }

    fn end(&mut self, thread: Thread, actor: Actor, resumes_early: bool) {
        self.stack(thread).pop();
        let ended = self.tasks.remove(&actor).unwrap();
        let still_cares =
            |parent: &Actor| self.tasks.get(parent).is_some_and(|it| it.children.contains(&actor));
        let Some(parent) = ended.parent.filter(still_cares) else { return };
        self.task(parent).children.retain(|&child| child != actor);
        self.task(parent).failed_children.extend(ended.has_failed.then_some(actor.kind));
        if self.suspended.contains(&parent) && self.covers(parent, actor.kind) {
            let is_last = self.awaited(parent).is_empty();
            if is_last || (ended.has_failed && resumes_early) {
                self.suspended.remove(&parent);
                self.task(parent).must_give_up = !is_last;
                self.stack(thread).push(parent);
            }
        }
    }
}
