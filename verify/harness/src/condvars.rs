//! Condition variables.
//!
//! std's may be notified at any moment, so each use of one is a step. All others are used only under
//! their mutex, which orders their uses, so they take no step; a use outside it fails the check.

use poolproof::sync::checked::hook::{Access, Kind, Object, Site};

use crate::execution::{Failure, fault, give_up, is_over, note, wake, with};
use crate::faults::Fault;
use crate::locks::{acquire, release};
use crate::notes::{Awaited, Note};
use crate::objects::{index, join_waiters, park_while_waiting, step_on, wake_waiters, with_object};
use crate::state::Execution;

fn takes_steps(condvar: &Object) -> bool {
    condvar.kind == Kind::Condvar
}

/// std promises nothing about why or whom its condition variable wakes, so that is always tried.
fn odd_wake_up(condvar: &Object) -> bool {
    fault((!takes_steps(condvar)).then_some(Fault::WakeUp))
}

/// Orders this use of the condition variable with all others, and returns its index.
fn touch(condvar: &Object) -> usize {
    let index = index(condvar);
    if takes_steps(condvar) {
        step_on(index);
        return index;
    }
    let is_guarded = with(|Execution { state, .. }| {
        let held = &state.threads[state.current].locks;
        let guards = state.objects[index].guards.get_or_insert_with(|| held.clone());
        guards.retain(|lock| held.contains(lock));
        !guards.is_empty()
    });
    if !is_guarded && !is_over() {
        give_up(Failure::Panic(format!(
            "the condition variable made at {} is notified without its waiters' mutex, which can \
             lose a wake-up; hold that mutex, or use `poolproof::sync::Condvar`",
            condvar.made
        )));
    }
    index
}

/// A timed wait does not park. The checker tries every moment for it to go on, and it has timed
/// out if no notification came first.
pub fn wait(condvar: &Object, lock: &Object, timed: bool, at: Site) -> bool {
    if with(|execution| execution.state.thread().admitting) {
        note(Note::WaitsForRoom);
    }
    let relock = || acquire(lock, Access::Exclusive, at);
    if odd_wake_up(condvar) {
        release(lock);
        relock();
        return woken(false);
    }
    let index = touch(condvar);
    join_waiters(index);
    release(lock);
    if !timed {
        if !matches!(condvar.kind, Kind::Pool | Kind::Permits) {
            with(|execution| execution.state.strand().waits = Some((Awaited::Object(index), at)));
        }
        park_while_waiting(index);
        relock();
        return woken(false);
    }
    let unnotified = if takes_steps(condvar) {
        step_on(index);
        let unnotified = leave_waiters(index);
        relock();
        unnotified
    } else {
        relock();
        leave_waiters(index)
    };
    woken(unnotified || odd_wake_up(condvar))
}

fn woken(timed_out: bool) -> bool {
    with(|execution| execution.state.strand().waits = None);
    timed_out
}

/// Says whether this thread was still among them.
fn leave_waiters(index: usize) -> bool {
    with(|Execution { state, .. }| {
        let waiters = &mut state.objects[index].waiters;
        let place = waiters.iter().position(|&waiter| waiter == state.current);
        place.and_then(|place| waiters.remove(place)).is_some()
    })
}

pub fn notify(condvar: &Object, all: bool) {
    let index = touch(condvar);
    if all {
        return wake_waiters(index);
    }
    let newest = with_object(index, |it| it.waiters.len() > 1) && odd_wake_up(condvar);
    let waiter =
        with_object(
            index,
            |it| if newest { it.waiters.pop_back() } else { it.waiters.pop_front() },
        );
    waiter.into_iter().for_each(wake);
}
