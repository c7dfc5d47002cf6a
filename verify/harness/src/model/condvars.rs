//! Condition variables.
//!
//! A `Condvar` may be notified at any moment, so each use of a `Condvar` is a step. The condition
//! variables of pools and barriers are used only under their mutex. The mutex orders those uses, so
//! they are not steps. If a pool's condition variable is ever used without its mutex, the search
//! starts again and makes each use a step.

use std::time::Duration;

use poolproof_std::hook::{Access, Kind, Object, Site, Woken};

use super::locks::{acquire, release};
use super::{Action, State, Status, index};
use crate::check::{Fault, Timeouts};
use crate::execution::{Execution, Limit, is_over, require_fine_steps, step, with};
use crate::report::notes::{Awaited, Note};

/// A wait that lasts this long while nothing else can move is as bad as a hang.
const LONG_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Timer {
    pub deadline: u64,
    is_long: bool,
}

fn takes_steps(condvar: &Object) -> bool {
    match condvar.kind {
        Kind::Condvar => true,
        Kind::Pool | Kind::BackendCondvar => with(|execution| execution.state.has_fine_steps),
        _ => false,
    }
}

/// Whether this wait ends in an unusual way. std allows that of a `Condvar`, so every check tries it.
fn has_unusual_wake_up(condvar: &Object) -> bool {
    with(|execution| execution.fault((condvar.kind != Kind::Condvar).then_some(Fault::WakeUp)))
}

/// Orders this use of the condition variable with all others, and returns its index.
fn touch(condvar: &Object, action: Action, at: Site) -> usize {
    let index = index(condvar);
    if takes_steps(condvar) {
        step(action.on(index), at);
        return index;
    }
    let is_guarded = with(|Execution { state, .. }| {
        let mut held = state.threads[state.current].locks.iter().rev().map(|&(lock, _)| lock);
        let guard = &mut state.objects[index].guard;
        *guard = held.find(|&lock| guard.is_none_or(|guard| guard == lock));
        guard.is_some()
    });
    if !is_guarded {
        require_fine_steps();
    }
    index
}

pub fn wait(condvar: &Object, lock: &Object, timeout: Option<Duration>, at: Site) -> Woken {
    with(|Execution { state, .. }| {
        state.thread().admitting.then(|| state.note(Note::WaitsForRoom))
    });
    let woken = if has_unusual_wake_up(condvar) {
        release(lock, at);
        acquire(lock, Access::Exclusive, at);
        Woken::Notified
    } else {
        block(condvar, lock, timeout, at)
    };
    with(|execution| execution.state.thread_record().waits = None);
    woken
}

fn block(condvar: &Object, lock: &Object, timeout: Option<Duration>, at: Site) -> Woken {
    let own = touch(condvar, Action::Wait, at);
    with(|Execution { state, .. }| state.objects[own].waiters.push_back(state.current));
    release(lock, at);
    let awaited = match condvar.kind {
        Kind::Pool | Kind::Permits => None,
        Kind::Condvar | Kind::BackendCondvar => Some(own),
        _ => Some(index(lock)),
    };
    let timer = with(|execution| {
        if let Some(object) = awaited {
            execution.state.thread_record().waits = Some((Awaited::Object(object), at));
        }
        fall_asleep(execution, own, timeout)
    });
    let Some(timer) = timer else {
        acquire(lock, Access::Exclusive, at);
        return Woken::Notified;
    };
    let expire = || with(|execution| execution.state.expire(own, timer));
    let woken = if takes_steps(condvar) {
        step(Action::Expire.on(own), at);
        let woken = expire();
        acquire(lock, Access::Exclusive, at);
        woken
    } else {
        acquire(lock, Access::Exclusive, at);
        expire()
    };
    // A time-out can come just as a notification does, and swallow it.
    if woken == Woken::Notified && has_unusual_wake_up(condvar) {
        with(|execution| execution.state.advance_to(timer.deadline));
        return Woken::TimedOut;
    }
    woken
}

/// Blocks the thread's next step, unless a notification has already come. Returns the timer, if
/// the wait can time out.
pub fn fall_asleep(
    Execution { run, state, seen, .. }: &mut Execution,
    condvar: usize,
    timeout: Option<Duration>,
) -> Option<Timer> {
    let timeouts = run.check.timeouts;
    if timeout.is_some() && timeouts != Timeouts::Anytime {
        seen.limits.insert(Limit::Timeouts);
    }
    let timeout = timeout.filter(|timeout| timeouts != Timeouts::Never || timeout.is_zero());
    let clock = state.thread().clock;
    let timer =
        timeout.map(|it| Timer { deadline: clock.time_after(it), is_long: it >= LONG_WAIT });
    if state.objects[condvar].waiters.contains(&state.current) {
        let me = state.current;
        let mut recent = state.trail.iter().rev().take(8).filter(|step| step.thread == me);
        // The engine must not delay a thread that polls, or the thread's loop would be recognised
        // late.
        let is_polling = recent.any(|step| step.follows_a_pause);
        let thread = state.thread();
        thread.can_wait = !is_polling && !thread.has_paused;
        thread.status = match (timer, timeouts) {
            (None, _) => Status::AwaitsNotification,
            (Some(timer), Timeouts::WhenIdle) => Status::AwaitsDeadline(timer.deadline),
            (Some(_), _) => Status::Ready,
        };
    }
    timer
}

impl State {
    /// Ends a timed wait, which has timed out if the thread is still among the waiters.
    fn expire(&mut self, condvar: usize, timer: Timer) -> Woken {
        let (me, waiters) = (self.current, &mut self.objects[condvar].waiters);
        let Some(place) = waiters.iter().position(|&waiter| waiter == me) else {
            return Woken::Notified;
        };
        waiters.remove(place);
        self.step().value = 1;
        self.advance_to(timer.deadline);
        let is_stuck = |number: usize| match self.threads[number].status {
            Status::Ended | Status::AwaitsNotification => true,
            Status::Ready => number == me || !self.is_enabled(number),
            Status::AwaitsDeadline(_) | Status::AwaitsIdle | Status::Spinning => false,
        };
        let is_forgotten = timer.is_long && (0..self.threads.len()).all(is_stuck);
        if is_forgotten { Woken::Forgotten } else { Woken::TimedOut }
    }

    /// Advances the running thread's clock to the end of a sleep or a time-out.
    pub fn advance_to(&mut self, deadline: u64) {
        let thread = self.thread();
        (thread.clock.time, thread.has_paused) = (thread.clock.time.max(deadline), true);
    }
}

pub fn notify(condvar: &Object, all: bool, at: Site) {
    if is_over() {
        return;
    }
    let index = touch(condvar, Action::Notify, at);
    let takes_steps = takes_steps(condvar);
    with(|execution| {
        let waiting = execution.state.objects[index].waiters.len();
        let woken = match (all, waiting) {
            (false, 2..) => {
                let chosen = choose_waiter(execution, condvar.kind, waiting);
                chosen..chosen + 1
            }
            _ => 0..waiting,
        };
        let state = &mut execution.state;
        if takes_steps {
            let step = state.step();
            (step.value, step.changes) = (woken.len() as u64, waiting > 0);
        }
        for _ in woken.clone() {
            let waiter = state.objects[index].waiters.remove(woken.start);
            state.wake(waiter.expect("it was counted"));
        }
    });
}

/// A `Condvar` can wake any waiter. loom cannot branch on that choice, so under loom, waking the
/// newest waiter instead of the oldest counts as a fault. For a pool it counts as a fault in every
/// search.
fn choose_waiter(execution: &mut Execution, kind: Kind, waiting: usize) -> usize {
    let is_newest = match kind {
        Kind::Condvar => execution.fault_if(execution.engine.is_loom()),
        _ => execution.fault(Some(Fault::WakeUp)),
    };
    if is_newest {
        waiting - 1
    } else {
        execution.choose(waiting - 1, |_, _| kind == Kind::Condvar)
    }
}
