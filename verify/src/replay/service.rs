//! Interprets a scenario as a program on the real executor, using only the executor's public API.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use poolproof::sync::Backend;
use poolproof::{Builder, Handle, Pool, Spawner, TaskId};

use super::counter::{ANY_TIMEOUT, Count, Counter};
use poolproof_check::scenario::{
    KindId, PermitId, Policy, PoolId, Role, Scenario, SignalAction, Step, Wait,
};
use poolproof_trace::{Actor, Cause, Event, Need, SignalId};

/// A back end that can also observe a [`Service`], pause its threads and make its choices. The
/// default methods do nothing.
pub trait ObservedBackend: Backend {
    /// Called before each step. `need` is what the step may block on. The back end can pause the
    /// thread here.
    fn gate(_need: Option<Need>) {}

    /// Reports what the calling thread has just done.
    fn note(_note: Observation) {}

    /// Returns the event that should happen next where the scenario allows a choice, or `None` for
    /// a random choice.
    fn intent() -> Option<Event> {
        None
    }
}

/// An event that a service reports to its [`ObservedBackend`].
#[derive(Clone, Copy)]
pub enum Observation {
    /// The thread is a new worker of this pool.
    WorkerOf(PoolId),
    /// A task or request begins on the thread.
    Began(Actor),
    /// A task or request has reached a wait for its subtasks, optionally limited to subtasks of one
    /// kind.
    Waits(Actor, Option<KindId>),
    /// A task resumes after a callback wait.
    Resumed(Actor),
    /// The innermost task or request leaves the thread.
    Left,
    /// A submit returned, with the task's id unless it was rejected.
    Submitted { parent: Actor, task: Actor, id: Option<TaskId> },
    /// Any other step.
    Did(Event),
}

/// The state of a task when its closure returns.
enum Continuation<B: Backend> {
    Ended {
        failed: bool,
    },
    /// The task has freed its thread and will continue in a callback. This handle yields the rest
    /// of the task.
    Later(Handle<Continuation<B>, B>),
}

/// The error of a step that throws an exception in the scenario.
struct Failed;

/// A scenario's pools and permits. Every unfinished task and client holds a reference to the
/// service, so the pools close exactly when all work has ended.
pub struct Service<B: ObservedBackend> {
    scenario: Arc<Scenario>,
    pools: Vec<Pool<B>>,
    permits: Vec<Counter<B>>,
    /// The signals that the whole service shares.
    signals: Signals<B>,
    /// How many tasks or requests of each kind have been created. This field and `chance` use std's
    /// types, so that the model checker does not explore their interleavings.
    made: Vec<AtomicU64>,
    chance: Mutex<fastrand::Rng>,
}

/// The signals that a task can use, indexed by [`SignalId`].
type Signals<B> = Vec<Option<Arc<Counter<B>>>>;

/// A task or request, part of the way through its steps.
struct Running<B: ObservedBackend> {
    service: Arc<Service<B>>,
    actor: Actor,
    /// The remaining steps in reverse order, so that `pop` gives the next step.
    steps: Vec<Step>,
    children: Vec<Child<B>>,
    signals: Signals<B>,
    /// The permits that are held, oldest first: which permit, how many, and whether a failure
    /// releases them (`finally`).
    held: Vec<(PermitId, u64, bool)>,
}

struct Child<B: ObservedBackend> {
    actor: Actor,
    handle: Handle<Continuation<B>, B>,
    /// Whether the subtask is in its parent's own pool, so that the waiting parent can run it.
    can_be_helped: bool,
}

impl<B: ObservedBackend> Service<B> {
    pub fn new(scenario: Arc<Scenario>, seed: u64) -> Arc<Self> {
        let pools = scenario.pools.iter().enumerate().map(|(id, pool)| {
            let sized = Builder::default().core(pool.limits.core).max(pool.limits.max);
            let builder = sized.queue(pool.limits.queue).policy(pool.policy);
            let builder = builder.core_times_out(pool.core_times_out).on_thread_start(move || {
                B::note(Observation::WorkerOf(id));
                B::gate(None);
            });
            builder.build_on().expect("a valid scenario has valid pools")
        });
        let signals = scenario.signals.iter();
        Arc::new(Self {
            pools: pools.collect(),
            permits: scenario.permits.iter().map(|permit| Counter::new(permit.count)).collect(),
            signals: signals
                .map(|it| it.per.is_empty().then(|| Counter::new(it.initial).into()))
                .collect(),
            made: scenario.kinds.iter().map(|_| AtomicU64::new(0)).collect(),
            chance: Mutex::new(fastrand::Rng::with_seed(seed)),
            scenario,
        })
    }

    pub fn pool(&self, pool: PoolId) -> &Spawner<B> {
        &self.pools[pool]
    }

    /// Runs on a client's thread, and makes `rounds` requests.
    pub fn make_requests(self: &Arc<Self>, client: KindId, rounds: u64) {
        for _ in 0..rounds {
            B::gate(None);
            self.create(client, &self.signals).begin();
        }
    }

    /// Chooses a number in `range`. `read` extracts the number from the event that the back end
    /// intends; if there is none, the choice is random.
    pub fn pick(&self, range: RangeInclusive<u64>, read: impl Fn(Event) -> Option<u64>) -> u64 {
        let intended = B::intent().and_then(read).filter(|number| range.contains(number));
        intended.unwrap_or_else(|| {
            self.chance.lock().unwrap_or_else(PoisonError::into_inner).u64(range)
        })
    }

    fn create(self: &Arc<Self>, kind: KindId, inherited: &Signals<B>) -> Running<B> {
        let signals = self.scenario.signals.iter().zip(inherited).map(|(signal, inherited)| {
            let own = signal.per.contains(&kind).then(|| Counter::new(signal.initial).into());
            own.or_else(|| inherited.clone())
        });
        Running {
            service: Arc::clone(self),
            actor: Actor { kind, number: self.made[kind].fetch_add(1, Relaxed) + 1 },
            steps: self.scenario.kinds[kind].steps.iter().rev().cloned().collect(),
            children: Vec::new(),
            signals: signals.collect(),
            held: Vec::new(),
        }
    }
}

impl<B: ObservedBackend> Drop for Service<B> {
    /// Detaches the pools. This runs inside the last task or client, which must not wait for the
    /// workers to exit.
    fn drop(&mut self) {
        self.pools.drain(..).for_each(Pool::detach);
    }
}

impl<B: ObservedBackend> Running<B> {
    fn begin(self) -> Continuation<B> {
        B::note(Observation::Began(self.actor));
        self.proceed(Ok(()))
    }

    /// Runs the remaining steps until the task ends or suspends. If `result` is an error, only the
    /// clean-up runs.
    fn proceed(mut self, mut result: Result<(), Failed>) -> Continuation<B> {
        while result.is_ok()
            && let Some(step) = self.steps.pop()
        {
            result = match step {
                Step::Wait { how: Wait::Callback, only, .. } => {
                    let children = self.take_awaited(only);
                    B::gate(None);
                    match self.told_to_give_up() {
                        Some(result) => result,
                        None => return Continuation::Later(self.suspend(children.into())),
                    }
                }
                step => self.take_step(step),
            };
        }
        let failed = result.is_err();
        while let Some(newest) = self.held.iter().rposition(|&(.., finally)| finally || !failed) {
            self.release(newest);
        }
        B::gate(None);
        B::note(Observation::Did(Event::End(self.actor)));
        B::note(Observation::Left);
        Continuation::Ended { failed }
    }

    fn take_step(&mut self, step: Step) -> Result<(), Failed> {
        let (service, actor) = (Arc::clone(&self.service), self.actor);
        let times_out = step.blocking().is_some_and(|blocking| blocking.timeout);
        match step {
            Step::Submit { task, count, catch } => {
                let mut number = count.most;
                if count.least < count.most {
                    B::gate(None);
                    number = service.pick(count.least..=count.most, |event| match event {
                        Event::Count(_, number) => Some(number),
                        _ => None,
                    });
                    B::note(Observation::Did(Event::Count(actor, number)));
                }
                (0..number).try_for_each(|_| self.submit(task, catch))?;
            }
            Step::Wait { how, only, .. } => self.wait(how, only, times_out)?,
            Step::Acquire { permit, count, finally, .. } => {
                let amount = count.of(service.scenario.permits[permit].count);
                self.acquire(permit, amount, times_out)?;
                self.held.push((permit, amount, finally));
            }
            Step::Release(permit) => {
                let newest = self.held.iter().rposition(|&(held, ..)| held == permit);
                self.release(newest.expect("a valid scenario releases only what it holds"));
            }
            Step::Signal { action, signal, count, .. } => {
                self.signal(signal, action, count, times_out)?;
            }
            Step::Either(mut branches) => {
                B::gate(None);
                let branch = service.pick(0..=branches.len() as u64 - 1, |event| match event {
                    Event::Branch(_, branch) => Some(branch as u64),
                    _ => None,
                }) as usize;
                self.steps.extend(branches.swap_remove(branch).into_iter().rev());
                B::note(Observation::Did(Event::Branch(actor, branch)));
            }
            Step::Fail => {
                B::gate(None);
                B::note(Observation::Did(Event::Fail(actor)));
                return Err(Failed);
            }
            Step::Shutdown { pool, now: false } => {
                B::gate(None);
                service.pools[pool].shutdown();
                B::note(Observation::Did(Event::Shutdown(actor, pool)));
            }
            Step::Shutdown { pool, now: true } => {
                B::gate(None);
                service.pools[pool].shutdown_now();
                B::note(Observation::Did(Event::ShutdownNow(actor, pool)));
            }
            Step::AwaitTermination { pool, .. } => {
                let timeout = if times_out { ANY_TIMEOUT } else { Duration::MAX };
                let attempt = || service.pools[pool].await_termination(timeout);
                self.block(Need::Termination(pool), Event::Terminated(actor, pool), attempt)?;
            }
            Step::Resubmit(_) | Step::BlocksOn(_) => {
                unreachable!("`unsupported` has refused this step")
            }
        }
        Ok(())
    }

    fn submit(&mut self, kind: KindId, catch: bool) -> Result<(), Failed> {
        let scenario = &self.service.scenario;
        let pool = scenario.home(kind);
        B::gate(Some(Need::Room { pool, task: kind }));
        let child = self.service.create(kind, &self.signals);
        let actor = child.actor;
        let handle = self.service.pools[pool].submit(move || child.begin()).ok();
        let id = handle.as_ref().and_then(Handle::id);
        B::note(Observation::Submitted { parent: self.actor, task: actor, id });
        // Under the other policies, this executor rejects only after shutdown. The JDK then drops
        // the task silently, so the step must not throw.
        let throws = matches!(scenario.pools[pool].policy, Policy::Abort | Policy::Block) && !catch;
        let can_be_helped = scenario.kinds[self.actor.kind].role == Role::Task { pool };
        match handle {
            Some(handle) => self.children.push(Child { actor, handle, can_be_helped }),
            None if throws => return Err(Failed),
            None => {}
        }
        Ok(())
    }

    /// Removes and returns the subtasks that a wait applies to.
    fn take_awaited(&mut self, only: Option<KindId>) -> VecDeque<Child<B>> {
        B::note(Observation::Waits(self.actor, only));
        self.children.extract_if(.., |child| only.is_none_or(|it| it == child.actor.kind)).collect()
    }

    fn wait(&mut self, how: Wait, only: Option<KindId>, times_out: bool) -> Result<(), Failed> {
        let (mut children, mut has_failed) = (self.take_awaited(only), false);
        loop {
            B::gate(None);
            if let Some(result) = self.told_to_give_up() {
                return result;
            }
            let helped = match B::intent() {
                Some(Event::Help { task, .. }) => children.iter().position(|it| it.actor == task),
                _ => None,
            };
            let any = helped.or_else(|| children.iter().position(|child| child.can_be_helped));
            let next = any.filter(|_| how == Wait::HelpAny).unwrap_or(0);
            let Some(Child { actor, handle, can_be_helped }) = children.remove(next) else {
                return self.pass_wait(has_failed);
            };
            let outcome = match how {
                Wait::Help if can_be_helped => handle.wait_only(),
                Wait::HelpAny if can_be_helped => handle.wait(),
                _ if !times_out => handle.blocking_get(),
                _ => match handle.wait_timeout(ANY_TIMEOUT) {
                    Ok(outcome) => outcome,
                    Err(_) => return self.time_out(),
                },
            };
            match outcome {
                Ok(Continuation::Later(handle)) => {
                    children.push_front(Child { actor, handle, can_be_helped: false });
                }
                Ok(Continuation::Ended { failed }) => has_failed |= failed,
                Err(_) => {}
            }
        }
    }

    /// Completes a wait whose subtasks have all ended. If one of them failed, the waiter may
    /// rethrow that failure.
    fn pass_wait(&self, has_failed: bool) -> Result<(), Failed> {
        let read = |event| Some(u64::from(matches!(event, Event::Fail(_))));
        let fails = self.service.pick(0..=u64::from(has_failed), read) == 1;
        B::note(Observation::Did(if fails {
            Event::Fail(self.actor)
        } else {
            Event::Waited(self.actor)
        }));
        if fails { Err(Failed) } else { Ok(()) }
    }

    /// Frees the thread, and registers a callback that resumes this task when all the subtasks have
    /// ended.
    fn suspend(self, children: Vec<Child<B>>) -> Handle<Continuation<B>, B> {
        let actor = self.actor;
        B::note(Observation::Left);
        let home = self.service.pool(self.service.scenario.home(actor.kind)).clone();
        let ends: Vec<_> =
            children.into_iter().map(|child| task_end(&home, child.handle)).collect();
        let resumed = Arc::new(AtomicBool::new(false));
        let resuming = Arc::clone(&resumed);
        let rest = home.all(ends).then_outcome(move |ends| {
            resuming.store(true, Relaxed);
            B::note(Observation::Resumed(actor));
            B::gate(None);
            let mut ends = ends.into_iter().flatten();
            let result =
                self.pass_wait(ends.any(|end| matches!(end, Continuation::Ended { failed: true })));
            Ok(self.proceed(result))
        });
        if !resumed.load(Relaxed) {
            B::note(Observation::Did(Event::Suspend(actor)));
        }
        task_end(&home, rest)
    }

    /// If the back end intends this task to abandon its wait, returns the result of doing so.
    fn told_to_give_up(&self) -> Option<Result<(), Failed>> {
        let event @ Event::GiveUp { actor, fails, .. } = B::intent()? else { return None };
        (actor == self.actor).then(|| {
            B::note(Observation::Did(event));
            if fails { Err(Failed) } else { Ok(()) }
        })
    }

    fn time_out(&self) -> Result<(), Failed> {
        let fails = self.service.pick(0..=1, |_| None) == 1;
        B::note(Observation::Did(Event::GiveUp {
            actor: self.actor,
            cause: Cause::TimeOut,
            fails,
        }));
        if fails { Err(Failed) } else { Ok(()) }
    }

    /// Performs a step whose `attempt` can block or time out. Returns `true` if the step succeeded,
    /// and `false` if the task gave up and continues without it.
    fn block(
        &self,
        need: Need,
        done: Event,
        attempt: impl FnOnce() -> bool,
    ) -> Result<bool, Failed> {
        B::gate(Some(need));
        match self.told_to_give_up().or_else(|| (!attempt()).then(|| self.time_out())) {
            Some(result) => result.map(|()| false),
            None => {
                B::note(Observation::Did(done));
                Ok(true)
            }
        }
    }

    /// Acquires permits. In a fair semaphore, a waiter that cannot be served may be first in the
    /// queue and block all the others. So unless the back end intends this very acquisition, a
    /// waiter proceeds only when every waiter could.
    fn acquire(&self, permit: PermitId, amount: u64, times_out: bool) -> Result<(), Failed> {
        let permits = &self.service.permits[permit];
        let done = Event::Acquire(self.actor, permit, amount);
        permits.change(|count| count.wanted.push(amount));
        let is_served = |count: &Count| match B::intent() == Some(done) {
            true => count.value >= amount,
            false => count.wanted.iter().all(|&wanted| count.value >= wanted),
        };
        let take = |count: &mut Count| {
            count.remove_waiter(amount);
            count.value -= amount;
        };
        let attempt = || permits.when(times_out, is_served, take);
        if let Ok(true) = self.block(Need::Permit(permit, amount), done, attempt) {
            return Ok(());
        }
        permits.change(|count| count.remove_waiter(amount));
        Err(Failed)
    }

    fn release(&mut self, place: usize) {
        B::gate(None);
        let (permit, amount, _) = self.held.remove(place);
        self.service.permits[permit].change(|count| count.value += amount);
        B::note(Observation::Did(Event::Release(self.actor, permit, amount)));
    }

    fn signal(
        &self,
        id: SignalId,
        action: SignalAction,
        count: u64,
        times_out: bool,
    ) -> Result<(), Failed> {
        let counter = self.signals[id].as_ref().expect("a valid scenario makes what it uses");
        let capacity = self.service.scenario.signals[id].capacity.unwrap_or(u64::MAX);
        let (times, ready_at, change) = match action {
            SignalAction::Put => (count, 0..=capacity - 1, 1),
            SignalAction::Take => (count, 1..=u64::MAX, -1),
            SignalAction::Await => (1, count..=u64::MAX, 0),
        };
        let is_ready = |count: &Count| ready_at.contains(&count.value);
        let apply = |count: &mut Count| count.value = count.value.saturating_add_signed(change);
        let attempt = || counter.when(times_out, is_ready, apply);
        for _ in 0..times {
            if !self.block(
                Need::Signal(id, action),
                Event::Signal(self.actor, id, action, 1),
                attempt,
            )? {
                break;
            }
        }
        Ok(())
    }
}

/// Turns a handle that resolves when a task's closure returns into a handle that resolves when the
/// whole task ends, including its callbacks.
fn task_end<B: Backend>(
    pool: &Spawner<B>,
    first: Handle<Continuation<B>, B>,
) -> Handle<Continuation<B>, B> {
    let pool = pool.clone();
    let rest = move |rest| match rest {
        Continuation::Later(handle) => handle,
        ended => pool.all(Vec::<Handle<(), B>>::new()).then(|_| ended),
    };
    first.then(rest).flatten()
}
