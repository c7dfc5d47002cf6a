//! Lists the events that each thread of the reference interpreter can perform next.

use poolproof_check::scenario::{
    Blocking, Grow, Order, Policy, Role, Runtime, SignalAction, Step, Wait,
};
use poolproof_trace::{Actor, Cause, Event, Outcome, Race, Thread};

use super::{NextPart, Service, Worker};

/// The possible events, each with whether it is guaranteed to happen.
type Options = Vec<(Event, bool)>;

/// One part of a submission: either the final outcome, or a part of a race that comes before it.
type Part = Result<Outcome, Race>;

const WORK_STEALING: [Runtime; 3] = [Runtime::ForkJoin, Runtime::VirtualCarriers, Runtime::Rayon];

impl Service<'_> {
    pub fn options(&self, thread: Thread) -> Options {
        if let Some(&(
            pool,
            next_part @ (NextPart::Recheck(_) | NextPart::Withdraw(..) | NextPart::Replenish),
        )) = self.next_part.get(&thread)
        {
            return vec![(Event::Race(pool, self.after_queueing(thread, pool, next_part)), true)];
        }
        match (self.top(thread), thread) {
            (Some(actor), _) => self.steps(thread, actor),
            (None, Thread::Worker { pool, number }) => self.worker_options(pool, number),
            (None, Thread::Client { kind, number }) => {
                let Role::Client { count, rounds } = self.scenario.kinds[kind].role else {
                    panic!()
                };
                let done = self.rounds.get(&thread).copied().unwrap_or(0);
                let may = number <= count && rounds.is_none_or(|rounds| done < rounds);
                may.then(|| (Event::Request(self.next_actor(kind)), rounds.is_some()))
                    .into_iter()
                    .collect()
            }
        }
    }

    fn next_actor(&self, kind: usize) -> Actor {
        Actor { kind, number: self.created[kind] + 1 }
    }

    fn next_worker(&self, pool: usize) -> Thread {
        Thread::Worker { pool, number: self.pools[pool].numbered + 1 }
    }

    fn is(&self, pool: usize, runtimes: &[Runtime]) -> bool {
        self.scenario.pools[pool].runtime.is_some_and(|runtime| runtimes.contains(&runtime))
    }

    pub(super) fn races(&self, pool: usize) -> bool {
        let config = &self.scenario.pools[pool];
        !config.atomic
            && !config.lanes
            && !self.is(pool, &[Runtime::Python])
            && !self.is(pool, &WORK_STEALING)
    }

    fn can_close(&self, pool: usize) -> bool {
        let mut steps = self.scenario.kinds.iter().flat_map(|kind| kind.all_steps());
        steps.any(|step| matches!(*step, Step::Shutdown { pool: closed, .. } if closed == pool))
    }

    pub(super) fn lane_of(&self, pool: usize, worker: u64) -> u64 {
        if self.scenario.pools[pool].lanes { worker } else { 0 }
    }

    /// Returns the queued tasks that may be the next to leave a lane.
    fn fronts(&self, pool: usize, lane: u64) -> Vec<Actor> {
        let mut queued = self.pools[pool].queued(lane);
        if self.scenario.pools[pool].order == Order::Fifo {
            queued.truncate(1);
        }
        queued
    }

    /// Returns the options of a worker that is running no task.
    fn worker_options(&self, id: usize, number: u64) -> Options {
        let (config, pool) = (&self.scenario.pools[id], &self.pools[id]);
        let is_spare = pool.alive() > if config.core_times_out { 0 } else { config.limits.core };
        let race = |race| Event::Race(id, race);
        match pool.workers.get(&number) {
            Some(Worker::Busy) => vec![(Event::Idle(id), true)],
            Some(Worker::Idle) if pool.queue.is_empty() && is_spare => {
                vec![(if self.races(id) { race(Race::TimesOut) } else { Event::Exit(id) }, false)]
            }
            Some(Worker::Idle) => {
                let fronts = self.fronts(id, self.lane_of(id, number));
                let may_sleep = self.may_sleep(id);
                let takes = fronts.into_iter().map(|task| (Event::Take(task), !may_sleep));
                takes.chain(may_sleep.then_some((race(Race::MissesWakeUp), false))).collect()
            }
            Some(Worker::TimedOut) => {
                vec![(if is_spare { Event::Exit(id) } else { race(Race::Stays) }, true)]
            }
            Some(Worker::LeftAsLast) => {
                vec![(race(Race::ChecksQueue { empty: pool.queue.is_empty() }), true)]
            }
            Some(Worker::Replacing) => vec![(race(self.replenishing(id)), true)],
            None if number == pool.numbered + 1 && self.may_add_spare(id) => {
                let is_sure = self.is(id, &[Runtime::ForkJoin])
                    && config.limits.queue == usize::MAX
                    && !self.has_worker_without_spare(id);
                vec![(Event::Spare(id), is_sure)]
            }
            None => Vec::new(),
        }
    }

    /// Returns whether a pool's idle and stealing workers may stay asleep although a task is
    /// queued.
    fn may_sleep(&self, id: usize) -> bool {
        let config = &self.scenario.pools[id];
        !config.atomic
            && !config.lanes
            && config.limits.queue == usize::MAX
            && self.is(id, &WORK_STEALING)
            && !self.pools[id].queue.is_empty()
            && self.has_worker_without_spare(id)
    }

    /// Returns whether a busy worker is at a step that neither has to steal nor gets a spare.
    fn has_worker_without_spare(&self, pool: usize) -> bool {
        let gives_spares = self.is(pool, &[Runtime::ForkJoin])
            && self.scenario.pools[pool].limits.queue == usize::MAX;
        let asks = |step: &Step| {
            matches!(step, Step::Wait { how: Wait::Steal, .. })
                || step.blocking().is_some_and(|it| it.spare)
        };
        self.pools[pool].with(Worker::Busy).any(|number| {
            let Some(top) = self.top(Thread::Worker { pool, number }) else { return true };
            let step = self.tasks[&top].todo.last();
            let steals = matches!(step, Some(Step::Wait { how: Wait::Steal, .. }))
                && self.stealing(top.kind) == Wait::Steal;
            !(steals || (gives_spares && step.is_some_and(asks)))
        })
    }

    fn may_add_spare(&self, id: usize) -> bool {
        let (config, pool) = (&self.scenario.pools[id], &self.pools[id]);
        let (core, max) = (config.limits.core, config.limits.max);
        let up_to = |usual: usize| pool.alive() < if max > core { max } else { usual.max(max) };
        let blocked = || {
            let busy = pool.with(Worker::Busy).map(|number| Thread::Worker { pool: id, number });
            busy.filter(|&worker| !self.has_guaranteed_move(worker)).count()
        };
        !config.lanes
            && !pool.queue.is_empty()
            && pool.with(Worker::Idle).next().is_none()
            && match config.runtime {
                Some(Runtime::ForkJoin) => {
                    up_to(usize::MAX) && pool.alive() - blocked() < core.max(1)
                }
                Some(Runtime::VirtualCarriers) => up_to(256),
                Some(Runtime::Jetty) => up_to(0) && max > core,
                _ => false,
            }
    }

    fn replenishing(&self, id: usize) -> Race {
        let pool = &self.pools[id];
        let has_use = !pool.is_closed || (!pool.interrupts && !pool.queue.is_empty());
        let has_room = pool.alive() < self.scenario.pools[id].limits.max;
        Race::Replenishes((has_use && has_room).then(|| self.next_worker(id)))
    }

    fn after_queueing(&self, thread: Thread, id: usize, next_part: NextPart) -> Race {
        let pool = &self.pools[id];
        match next_part {
            NextPart::Recheck(_) => {
                Race::Rechecks { closed: pool.is_closed, no_workers: pool.alive() == 0 }
            }
            NextPart::Withdraw(task, _) => {
                let step = self.submitters.get(&thread).and_then(|it| self.tasks[it].todo.last());
                let catches = matches!(step, Some(Step::Submit { catch: true, .. }));
                let is_queued = pool.queue.iter().any(|it| it.0 == task);
                Race::Withdraws(is_queued.then(|| (task, self.refusal(id, catches))))
            }
            _ => self.replenishing(id),
        }
    }

    fn refusal(&self, pool: usize, catches: bool) -> Outcome {
        match self.scenario.pools[pool].policy {
            Policy::Abort | Policy::Block if catches => Outcome::Caught,
            Policy::Abort | Policy::Block => Outcome::Rejected,
            _ => Outcome::Dropped,
        }
    }

    fn steps(&self, thread: Thread, actor: Actor) -> Options {
        let task = &self.tasks[&actor];
        let certain = |event| vec![(event, true)];
        let Some(step) = task.todo.last() else {
            let returned = task.holds.iter().rfind(|hold| hold.2 || !task.has_failed);
            return certain(
                returned.map_or(Event::End(actor), |it| Event::Release(actor, it.0, it.1)),
            );
        };
        match *step {
            Step::Submit { count, .. } if task.left.is_none() && count.least < count.most => {
                (count.least..=count.most).map(|count| (Event::Count(actor, count), true)).collect()
            }
            Step::Submit { task: kind, catch, .. } => {
                let (task, pool) = (self.next_actor(kind), self.scenario.home(kind));
                self.submitting(thread, actor, pool, catch, |outcome| Event::Submit {
                    actor,
                    task,
                    pool,
                    outcome,
                })
            }
            Step::Resubmit(pool) => self.resubmitting(thread, actor, pool),
            Step::Wait { how: Wait::Steal, blocking, .. } => {
                self.waiting(thread, actor, self.stealing(actor.kind), blocking)
            }
            Step::Wait { how, blocking, .. } => self.waiting(thread, actor, how, blocking),
            Step::Acquire { permit, count, blocking, .. } => {
                let count = count.of(self.scenario.permits[permit].count);
                let event =
                    (count <= self.free[permit]).then_some(Event::Acquire(actor, permit, count));
                self.blocking(thread, actor, event, self.line_is_held_up(permit), blocking)
            }
            Step::Release(permit) => certain(Event::Release(
                actor,
                permit,
                task.holds.iter().rfind(|it| it.0 == permit).unwrap().1,
            )),
            Step::Signal { action, signal, count, blocking } => {
                let value = self.signals[task.signals[&signal]];
                let can = match action {
                    SignalAction::Put => {
                        self.scenario.signals[signal].capacity.is_none_or(|it| value < it)
                    }
                    SignalAction::Take => value > 0,
                    SignalAction::Await => value >= count,
                };
                self.blocking(
                    thread,
                    actor,
                    can.then_some(Event::Signal(actor, signal, action, 1)),
                    false,
                    blocking,
                )
            }
            Step::AwaitTermination { pool: id, blocking } => {
                let pool = &self.pools[id];
                let can = pool.is_closed
                    && pool.queue.len() + pool.starting + pool.with(Worker::Busy).count() == 0;
                self.blocking(
                    thread,
                    actor,
                    can.then_some(Event::Terminated(actor, id)),
                    false,
                    blocking,
                )
            }
            Step::Either(ref branches) => {
                (0..branches.len()).map(|it| (Event::Branch(actor, it), true)).collect()
            }
            Step::Fail => certain(Event::Fail(actor)),
            Step::Shutdown { pool, now: false } => certain(Event::Shutdown(actor, pool)),
            Step::Shutdown { pool, now: true } => certain(Event::ShutdownNow(actor, pool)),
            Step::BlocksOn(_) => certain(Event::Unblocked(actor)),
        }
    }

    /// Returns the wait that a kind's `steal` is guaranteed to perform. The guarantee is weaker if
    /// the scenario has a `fork-join` pool.
    fn stealing(&self, kind: usize) -> Wait {
        let has_fork_join = (0..self.pools.len()).any(|pool| self.is(pool, &[Runtime::ForkJoin]));
        let Some(home) = self.scenario.pool_of(kind).filter(|_| has_fork_join) else {
            return Wait::Steal;
        };
        let config = &self.scenario.pools[home];
        let overflows = config.limits.queue != usize::MAX && config.limits.max < i32::MAX as usize;
        let mut steps = self.scenario.kinds[kind].all_steps();
        if (overflows && config.policy == Policy::CallerRuns)
            || steps
                .any(|it| matches!(it, Step::Resubmit(_) | Step::Wait { how: Wait::Callback, .. }))
        {
            return Wait::Get;
        }
        if self.is(home, &[Runtime::ForkJoin]) { Wait::HelpAny } else { Wait::Steal }
    }

    /// Returns whether a task's current wait, as the file writes it, may steal on a worker of this
    /// pool.
    fn may_steal(&self, actor: Actor, pool: usize) -> bool {
        let Some(&Step::Wait { how, blocking, .. }) = self.tasks[&actor].todo.last() else {
            return false;
        };
        let awaits_rayon = self.scenario.kinds[actor.kind].children().any(|child| {
            self.covers(actor, child) && self.is(self.scenario.home(child), &[Runtime::Rayon])
        });
        how == Wait::Steal
            || (!blocking.steals_nothing
                && (self.is(pool, &[Runtime::ForkJoin])
                    || (self.is(pool, &[Runtime::Rayon]) && (how != Wait::Get || awaits_rayon))))
    }

    fn line_is_held_up(&self, wanted: usize) -> bool {
        let innermost = self.stacks.iter().filter(|it| !self.next_part.contains_key(it.0));
        innermost.filter_map(|it| self.tasks[it.1.last()?].todo.last()).any(|step| {
            matches!(*step, Step::Acquire { permit, count, blocking, .. } if permit == wanted
                && blocking.suspends_to.is_none()
                && count.of(self.scenario.permits[permit].count) > self.free[permit])
        })
    }

    /// Returns the options of a blocking step. `event` is what the step does, or `None` if the step
    /// is blocked. `behind` says that another waiter may be ahead of this task.
    fn blocking(
        &self,
        thread: Thread,
        actor: Actor,
        event: Option<Event>,
        behind: bool,
        how: Blocking,
    ) -> Options {
        let is_blocked = event.is_none() || behind;
        let mut options: Options = event.map(|event| (event, !behind)).into_iter().collect();
        let may_go_on = !matches!(self.tasks[&actor].todo.last(), Some(Step::Acquire { .. }));
        let give_up = |cause, is_guaranteed| {
            let endings = [true, false].into_iter().filter(move |&fails| fails || may_go_on);
            endings.map(move |fails| (Event::GiveUp { actor, cause, fails }, is_guaranteed))
        };
        match how.suspends_to {
            Some(pool) => options.extend(self.resubmitting(thread, actor, pool)),
            None if is_blocked && how.timeout => options.extend(give_up(Cause::TimeOut, false)),
            _ => {}
        }
        if matches!(thread, Thread::Worker { pool, .. } if self.pools[pool].interrupts) {
            options.extend(give_up(Cause::Interrupt, how.interruptible));
        }
        options
    }

    fn waiting(&self, thread: Thread, actor: Actor, how: Wait, blocking: Blocking) -> Options {
        let (task, awaited) = (&self.tasks[&actor], self.awaited(actor));
        let has_failed = task.failed_children.iter().any(|&kind| self.covers(actor, kind));
        let mut options = Options::new();
        if task.must_give_up || (has_failed && !awaited.is_empty()) {
            let give_up = |fails| Event::GiveUp { actor, cause: Cause::FailedChild, fails };
            options.extend([true, false].map(|fails| (give_up(fails), task.must_give_up)));
        }
        if task.must_give_up {
            return options;
        }
        options.extend((has_failed && awaited.is_empty()).then_some((Event::Fail(actor), true)));
        if how == Wait::Callback {
            options.push((
                if awaited.is_empty() { Event::Waited(actor) } else { Event::Suspend(actor) },
                true,
            ));
            return options;
        }
        let event = awaited.is_empty().then_some(Event::Waited(actor));
        options.extend(self.blocking(thread, actor, event, false, blocking));
        for (age, &child) in awaited.iter().enumerate() {
            let Some(pool) =
                self.pools.iter().position(|it| it.queue.iter().any(|it| it.0 == child))
            else {
                continue;
            };
            let helps = how == Wait::HelpAny || (how == Wait::Help && age == 0);
            if helps
                && Some(pool) == self.scenario.pool_of(actor.kind)
                && !self.tasks[&child].is_resubmitted
            {
                options.push((Event::Help { actor, task: child }, true));
            }
            options.extend(
                (self.is(pool, &[Runtime::ForkJoin]) && !blocking.steals_nothing)
                    .then_some((Event::Steal { actor, task: child }, false)),
            );
        }
        if let Thread::Worker { pool, number } = thread
            && !awaited.is_empty()
            && self.may_steal(actor, pool)
        {
            let queued = self.pools[pool].queued(self.lane_of(pool, number));
            let may_sleep = how == Wait::Steal && self.may_sleep(pool);
            let is_sure = how == Wait::Steal && !may_sleep;
            options.extend(queued.into_iter().map(|task| (Event::Steal { actor, task }, is_sure)));
            options.extend(may_sleep.then_some((Event::Race(pool, Race::MissesWakeUp), false)));
        }
        options
    }

    fn resubmitting(&self, thread: Thread, actor: Actor, pool: usize) -> Options {
        self.submitting(thread, actor, pool, false, |outcome| Event::Resubmit {
            actor,
            pool,
            outcome,
        })
    }

    fn submitting(
        &self,
        thread: Thread,
        actor: Actor,
        pool: usize,
        catches: bool,
        event: impl Fn(Outcome) -> Event,
    ) -> Options {
        let (config, next_part) =
            (&self.scenario.pools[pool], self.next_part.get(&thread).map(|it| it.1));
        let lanes = 1..=config.limits.core as u64;
        let parts = match next_part {
            None if config.lanes && config.limits.queue != usize::MAX => {
                return lanes.map(|lane| (Event::Branch(actor, lane as usize - 1), true)).collect();
            }
            None if config.lanes => {
                lanes.flat_map(|lane| self.parts(pool, lane, None, catches)).collect()
            }
            Some(NextPart::InLane(lane)) => self.parts(pool, lane, None, catches),
            _ => self.parts(pool, 0, next_part, catches),
        };
        parts
            .into_iter()
            .map(|part| (part.map_or_else(|race| Event::Race(pool, race), &event), true))
            .collect()
    }

    /// Returns the possible next parts of a submission.
    fn parts(&self, id: usize, lane: u64, next_part: Option<NextPart>, catches: bool) -> Vec<Part> {
        let (config, pool) = (&self.scenario.pools[id], &self.pools[id]);
        let (limits, alive, queued) = (config.limits, pool.alive(), pool.queued(lane).len());
        let (races, splits) = (self.races(id), self.races(id) && self.can_close(id));
        let idle: Vec<_> =
            pool.with(Worker::Idle).filter(|&it| self.lane_of(id, it) == lane).collect();
        let grows_first = config.grow == Grow::BeforeQueue && limits.max > limits.core;
        let seems_idle = idle.len() + pool.with(Worker::TimedOut).count();
        let wants_worker =
            alive < limits.core || (grows_first && alive < limits.max && seems_idle <= queued);
        let miscounts = !config.atomic
            && (self.is(id, &[Runtime::Python]) || (self.is(id, &[Runtime::Jetty]) && grows_first));

        let queue = |evicted, starts: bool| {
            Ok(Outcome::Queued {
                evicted,
                new_worker: starts.then(|| self.next_worker(id)),
                lane: (lane > 0).then_some(lane),
            })
        };
        let refuse = || vec![Ok(self.refusal(id, catches))];
        let start = || vec![Ok(Outcome::Started(self.next_worker(id)))];
        let new_worker = || match () {
            () if miscounts && queued > 0 && queued < limits.queue => vec![queue(None, true)],
            () if splits => vec![Err(Race::CountsWorker)],
            () => start(),
        };
        let grow = || match config.policy {
            _ if alive < limits.max => new_worker(),
            Policy::Abort | Policy::Discard => refuse(),
            Policy::CallerRuns => vec![Ok(Outcome::RanInCaller)],
            Policy::Block | Policy::DiscardOldest if races => vec![Err(Race::FindsSaturated)],
            Policy::Block => Vec::new(),
            Policy::DiscardOldest => {
                self.fronts(id, lane).into_iter().map(|it| queue(Some(it), false)).collect()
            }
        };
        let has_room = queued < limits.queue || (limits.queue == 0 && !idle.is_empty());
        // Under `block`, a submitter that misses a worker tries again and finds it, so the miss
        // changes nothing.
        let may_miss = !config.atomic
            && limits.queue == 0
            && !idle.is_empty()
            && (races || config.policy != Policy::Block);
        let miss = may_miss.then_some(Err(Race::MissesWorker));
        let offer = || match () {
            () if queued < limits.queue => vec![queue(None, !races && alive == 0)],
            () if has_room => idle
                .iter()
                .map(|&number| Ok(Outcome::Started(Thread::Worker { pool: id, number })))
                .chain(miss)
                .collect(),
            () if races => vec![Err(Race::FindsFull)],
            () => grow(),
        };
        match next_part {
            Some(NextPart::Offer) => offer(),
            Some(NextPart::Evict) if queued == 0 => vec![Err(Race::Evicts(None))],
            Some(NextPart::Evict) => {
                self.fronts(id, 0).into_iter().map(|it| Err(Race::Evicts(Some(it)))).collect()
            }
            _ if pool.is_closed => refuse(),
            Some(NextPart::Start) => start(),
            Some(NextPart::Grow) => grow(),
            Some(NextPart::Sleep) if !has_room && alive >= limits.max => Vec::new(),
            _ if wants_worker => {
                let certain = if races { limits.core.max(1) } else { 1 };
                let may_miscount = miscounts && alive >= certain && queued < limits.queue;
                new_worker()
                    .into_iter()
                    .chain(may_miscount.then_some(Err(Race::Miscounts)))
                    .collect()
            }
            _ if splits || (races && grows_first) => {
                [Err(Race::WillOffer)].into_iter().chain(miss).collect()
            }
            _ => offer(),
        }
    }
}
