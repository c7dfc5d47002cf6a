//! A scenario as a program on the real executor, written the way its users would write it.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use poolproof::sync::Backend;
use poolproof::{Builder, Handle, Pool, Spawner, TaskId};

use super::counter::{A_WHILE, Count, Counter};
use poolproof_check::scenario::{
    KindId, PermitId, Policy, PoolId, Role, Scenario, SignalAction, Step, Wait,
};
use poolproof_trace::{Actor, Cause, Event, Need, SignalId};

/// A back end that may also watch a [`Service`], hold its threads and make its choices.
pub trait Stage: Backend {
    /// The calling thread is about to take a step, which may block for want of this.
    fn gate(_need: Option<Need>) {}

    /// The calling thread did this.
    fn note(_note: Note) {}

    /// What is to happen next, where the scenario leaves a choice. Otherwise chance decides.
    fn intent() -> Option<Event> {
        None
    }
}

/// What a [`Stage`] is told.
#[derive(Clone, Copy)]
pub enum Note {
    /// The thread is a new worker of this pool.
    WorkerOf(PoolId),
    /// A task or request begins on the thread.
    Began(Actor),
    /// It has come to a wait for its children, or for those of one kind.
    Waits(Actor, Option<KindId>),
    /// A task goes on after a callback wait.
    Resumed(Actor),
    /// The innermost task or request leaves the thread.
    Left,
    /// A submit returned, with the task's id unless it was rejected.
    Submitted { parent: Actor, task: Actor, id: Option<TaskId> },
    /// Any other step.
    Did(Event),
}

/// What is left of a task when its closure returns.
enum Rest<B: Backend> {
    Ended {
        failed: bool,
    },
    /// It gave its thread back. This handle yields its end.
    Later(Handle<Rest<B>, B>),
}

/// A step throws.
struct Failed;

/// A scenario's pools and permits. Every unfinished task and client holds it, so its pools close
/// exactly when all work has ended.
pub struct Service<B: Stage> {
    scenario: Arc<Scenario>,
    pools: Vec<Pool<B>>,
    permits: Vec<Counter<B>>,
    /// Those that belong to the whole service.
    signals: Signals<B>,
    /// How many of each kind there have been. No checker needs to see this, or `chance`.
    made: Vec<AtomicU64>,
    chance: Mutex<fastrand::Rng>,
}

/// By [`SignalId`].
type Signals<B> = Vec<Option<Arc<Counter<B>>>>;

/// A task or request, part of the way through its steps.
struct Running<B: Stage> {
    service: Arc<Service<B>>,
    actor: Actor,
    /// The next is last.
    steps: Vec<Step>,
    children: Vec<Child<B>>,
    signals: Signals<B>,
    /// In the order in which they were taken: the permit, how many, and `finally`.
    held: Vec<(PermitId, u64, bool)>,
}

struct Child<B: Stage> {
    actor: Actor,
    handle: Handle<Rest<B>, B>,
    /// Whether the handle is that of a task in its parent's own pool.
    can_be_helped: bool,
}

impl<B: Stage> Service<B> {
    pub fn new(scenario: Arc<Scenario>, seed: u64) -> Arc<Self> {
        let pools = scenario.pools.iter().enumerate().map(|(id, pool)| {
            let sized = Builder::default().core(pool.limits.core).max(pool.limits.max);
            let builder = sized.queue(pool.limits.queue).policy(pool.policy);
            let builder = builder.core_times_out(pool.core_times_out).on_thread_start(move || {
                B::note(Note::WorkerOf(id));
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

    /// The body of a client's thread.
    pub fn make_requests(self: &Arc<Self>, client: KindId, rounds: u64) {
        for _ in 0..rounds {
            B::gate(None);
            self.create(client, &self.signals).begin();
        }
    }

    /// A number in `range`: the one that the stage intends, or any.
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

impl<B: Stage> Drop for Service<B> {
    /// This runs inside the last task or client, which need not wait for the pools.
    fn drop(&mut self) {
        self.pools.drain(..).for_each(Pool::detach);
    }
}

impl<B: Stage> Running<B> {
    fn begin(self) -> Rest<B> {
        B::note(Note::Began(self.actor));
        self.proceed(Ok(()))
    }

    fn proceed(mut self, mut result: Result<(), Failed>) -> Rest<B> {
        while result.is_ok()
            && let Some(step) = self.steps.pop()
        {
            result = match step {
                Step::Wait { how: Wait::Callback, only, .. } => {
                    let children = self.cover(only);
                    B::gate(None);
                    match self.told_to_give_up() {
                        Some(result) => result,
                        None => return Rest::Later(self.suspend(children.into())),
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
        B::note(Note::Did(Event::End(self.actor)));
        B::note(Note::Left);
        Rest::Ended { failed }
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
                    B::note(Note::Did(Event::Count(actor, number)));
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
                B::note(Note::Did(Event::Branch(actor, branch)));
            }
            Step::Fail => {
                B::gate(None);
                B::note(Note::Did(Event::Fail(actor)));
                return Err(Failed);
            }
            Step::Shutdown { pool, now: false } => {
                B::gate(None);
                service.pools[pool].shutdown();
                B::note(Note::Did(Event::Shutdown(actor, pool)));
            }
            Step::Shutdown { pool, now: true } => {
                B::gate(None);
                service.pools[pool].shutdown_now();
                B::note(Note::Did(Event::ShutdownNow(actor, pool)));
            }
            Step::AwaitTermination { pool, .. } => {
                let timeout = if times_out { A_WHILE } else { Duration::MAX };
                let attempt = || service.pools[pool].await_termination(timeout);
                self.block(Need::Termination(pool), Event::Terminated(actor, pool), attempt)?;
            }
            Step::Resubmit(_) | Step::BlocksOn(_) => unreachable!("it was refused as unsupported"),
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
        B::note(Note::Submitted { parent: self.actor, task: actor, id });
        // Under the other policies only a closed pool rejects, where the JDK tells nobody.
        let throws = matches!(scenario.pools[pool].policy, Policy::Abort | Policy::Block) && !catch;
        let can_be_helped = scenario.kinds[self.actor.kind].role == Role::Task { pool };
        match handle {
            Some(handle) => self.children.push(Child { actor, handle, can_be_helped }),
            None if throws => return Err(Failed),
            None => {}
        }
        Ok(())
    }

    /// Takes out the children that a wait is for.
    fn cover(&mut self, only: Option<KindId>) -> VecDeque<Child<B>> {
        B::note(Note::Waits(self.actor, only));
        self.children.extract_if(.., |child| only.is_none_or(|it| it == child.actor.kind)).collect()
    }

    fn wait(&mut self, how: Wait, only: Option<KindId>, times_out: bool) -> Result<(), Failed> {
        let (mut children, mut has_failed) = (self.cover(only), false);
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
                _ => match handle.wait_timeout(A_WHILE) {
                    Ok(outcome) => outcome,
                    Err(_) => return self.time_out(),
                },
            };
            match outcome {
                Ok(Rest::Later(handle)) => {
                    children.push_front(Child { actor, handle, can_be_helped: false });
                }
                Ok(Rest::Ended { failed }) => has_failed |= failed,
                Err(_) => {}
            }
        }
    }

    /// Once all its children have ended, a waiter may rethrow the failure of one.
    fn pass_wait(&self, has_failed: bool) -> Result<(), Failed> {
        let read = |event| Some(u64::from(matches!(event, Event::Fail(_))));
        let fails = self.service.pick(0..=u64::from(has_failed), read) == 1;
        B::note(Note::Did(if fails { Event::Fail(self.actor) } else { Event::Waited(self.actor) }));
        if fails { Err(Failed) } else { Ok(()) }
    }

    fn suspend(self, children: Vec<Child<B>>) -> Handle<Rest<B>, B> {
        let actor = self.actor;
        B::note(Note::Left);
        let home = self.service.pool(self.service.scenario.home(actor.kind)).clone();
        let ends: Vec<_> = children.into_iter().map(|child| whole(&home, child.handle)).collect();
        let resumed = Arc::new(AtomicBool::new(false));
        let resuming = Arc::clone(&resumed);
        let rest = home.all(ends).then_outcome(move |ends| {
            resuming.store(true, Relaxed);
            B::note(Note::Resumed(actor));
            B::gate(None);
            let mut ends = ends.into_iter().flatten();
            let result =
                self.pass_wait(ends.any(|end| matches!(end, Rest::Ended { failed: true })));
            Ok(self.proceed(result))
        });
        if !resumed.load(Relaxed) {
            B::note(Note::Did(Event::Suspend(actor)));
        }
        whole(&home, rest)
    }

    fn told_to_give_up(&self) -> Option<Result<(), Failed>> {
        let event @ Event::GiveUp { actor, fails, .. } = B::intent()? else { return None };
        (actor == self.actor).then(|| {
            B::note(Note::Did(event));
            if fails { Err(Failed) } else { Ok(()) }
        })
    }

    fn time_out(&self) -> Result<(), Failed> {
        let fails = self.service.pick(0..=1, |_| None) == 1;
        B::note(Note::Did(Event::GiveUp { actor: self.actor, cause: Cause::TimeOut, fails }));
        if fails { Err(Failed) } else { Ok(()) }
    }

    /// Takes a step whose `attempt` can block or time out. Says whether it was taken, or skipped.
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
                B::note(Note::Did(done));
                Ok(true)
            }
        }
    }

    /// A waiter that cannot be served may be first in line, so unless the stage intends otherwise,
    /// it holds up the others.
    fn acquire(&self, permit: PermitId, amount: u64, times_out: bool) -> Result<(), Failed> {
        let permits = &self.service.permits[permit];
        let done = Event::Acquire(self.actor, permit, amount);
        permits.change(|count| count.wanted.push(amount));
        let is_served = |count: &Count| match B::intent() == Some(done) {
            true => count.value >= amount,
            false => count.wanted.iter().all(|&wanted| count.value >= wanted),
        };
        let take = |count: &mut Count| {
            count.leave_line(amount);
            count.value -= amount;
        };
        let attempt = || permits.when(times_out, is_served, take);
        if let Ok(true) = self.block(Need::Permit(permit, amount), done, attempt) {
            return Ok(());
        }
        permits.change(|count| count.leave_line(amount));
        Err(Failed)
    }

    fn release(&mut self, place: usize) {
        B::gate(None);
        let (permit, amount, _) = self.held.remove(place);
        self.service.permits[permit].change(|count| count.value += amount);
        B::note(Note::Did(Event::Release(self.actor, permit, amount)));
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

/// A handle to the end of a task, from one to the return of its closure.
fn whole<B: Backend>(pool: &Spawner<B>, first: Handle<Rest<B>, B>) -> Handle<Rest<B>, B> {
    let pool = pool.clone();
    let rest = move |rest| match rest {
        Rest::Later(handle) => handle,
        ended => pool.all(Vec::<Handle<(), B>>::new()).then(|_| ended),
    };
    first.then(rest).flatten()
}
