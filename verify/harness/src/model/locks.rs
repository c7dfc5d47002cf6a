//! Mutexes and read-write locks.
//!
//! Taking a lock is a step. Releasing it is not, unless some thread tries a lock: a thread that only
//! blocks cannot tell how long the lock was held.

use std::mem;

use poolproof_std::hook::{Access, Kind, Object, Site};

use super::{Action, State, Status, index};
use crate::engine::Engine;
use crate::execution::{Execution, is_over, require_fine_steps, step, with};
use crate::report::notes::{Awaited, Note, is_users_lock};

pub fn acquire(lock: &Object, access: Access, at: Site) {
    let index = index(lock);
    // A thread that still waits for a notification is not yet waiting for the lock.
    let outer = with(|Execution { state, .. }| {
        (is_users_lock(lock.kind) && state.thread().status == Status::Ready)
            .then(|| state.thread_record().waits.replace((Awaited::Object(index), at)))
    });
    step(Action::Acquire(access).on(index), at);
    if lock.kind == Kind::RwLock && access == Access::Exclusive {
        // As on Linux, a waiting writer holds back new readers.
        with(|execution| execution.state.objects[index].is_exclusive = true);
        step(Action::Drain.on(index), at);
    }
    if let Some(outer) = outer {
        with(|execution| execution.state.thread_record().waits = outer);
    }
    hold(index, access, at);
}

/// A failed attempt orders no memory, as in std.
pub fn try_acquire(lock: &Object, access: Access, at: Site) -> bool {
    require_fine_steps();
    let index = index(lock);
    step(Action::TryAcquire(access).on(index), at);
    let is_free = with(|execution| {
        let is_free = execution.state.objects[index].is_free(access);
        let step = execution.state.step();
        (step.changes, step.value) = (is_free, is_free.into());
        is_free
    });
    if is_free {
        hold(index, access, at);
    }
    is_free
}

pub fn release(lock: &Object, at: Site) {
    if is_over() {
        return;
    }
    let index = prepare_release(lock, at);
    with(|execution| {
        execution.state.unlock(index);
        execution.engine.released(index);
    });
}

pub fn downgrade(lock: &Object, at: Site) {
    let index = prepare_release(lock, at);
    with(|execution| execution.state.unlock(index));
    hold(index, Access::Shared, at);
}

#[inline(always)]
fn prepare_release(lock: &Object, at: Site) -> usize {
    let index = index(lock);
    if is_users_lock(lock.kind) {
        if Engine::would_be_poisoned() {
            require_fine_steps();
        }
        if with(|execution| execution.state.has_fine_steps) {
            step(Action::Release.on(index), at);
        }
    }
    index
}

#[inline(always)]
fn hold(index: usize, access: Access, at: Site) {
    let has_probes = with(|execution| {
        let state = &mut execution.state;
        let (lock, thread) = (&mut state.objects[index], &mut state.threads[state.current]);
        thread.clock.join(&lock.released);
        match access {
            Access::Shared => lock.readers += 1,
            Access::Exclusive => {
                lock.is_exclusive = true;
                thread.clock.join(&lock.released_by_readers);
            }
        }
        thread.locks.push((index, access));
        (thread.last_lock, thread.admitting) = (index, false);
        let object = &mut state.record.objects[index];
        if is_users_lock(object.kind) {
            object.holders.push((state.current, at));
            state.note(Note::Locked(index));
        }
        !state.thread().under_next_lock.is_empty()
    });
    if has_probes {
        let probes = with(|execution| mem::take(&mut execution.state.thread().under_next_lock));
        probes.into_iter().for_each(|probe| probe());
    }
}

impl State {
    #[inline(always)]
    fn unlock(&mut self, index: usize) {
        let (me, clock) = (self.current, self.release());
        let (lock, thread) = (&mut self.objects[index], &mut self.threads[me]);
        let place = thread.locks.iter().rposition(|&(held, _)| held == index);
        match thread.locks.swap_remove(place.expect("a guard stays on its thread")).1 {
            Access::Shared => {
                lock.readers -= 1;
                lock.released_by_readers.join(&clock);
                lock.reader_release_steps.join(&thread.depends_on);
            }
            Access::Exclusive => {
                (lock.is_exclusive, lock.released) = (false, clock);
                lock.release_steps = thread.depends_on;
            }
        }
        let holders = &mut self.record.objects[index].holders;
        if let Some(place) = holders.iter().rposition(|&(holder, _)| holder == me) {
            holders.swap_remove(place);
            self.note(Note::Unlocked(index));
        }
    }
}
