//! Mutexes and read-write locks.
//!
//! A mutex is one of the checker's, held for as long as it is: one step. The checkers' own
//! `try_lock` and `RwLock` miss schedules, so a lock that can be shared or tried is kept here
//! instead, and each change to it is a step.

use std::{mem, thread};

use poolproof::sync::checked::hook::{Access, Kind, Object, Site};

use crate::engine::{Held, Lock};
use crate::execution::{is_over, require, step, with};
use crate::notes::{Awaited, Note, is_users_lock};
use crate::objects::{
    index, join_waiters, lock_of, park_while_waiting, step_on, wake_waiters, with_object,
};
use crate::state::Execution;

fn is_kept_here(kind: Kind) -> bool {
    kind == Kind::RwLock || (kind == Kind::Mutex && with(|execution| execution.setting.needs.polls))
}

pub fn acquire(lock: &Object, access: Access, at: Site) {
    let index = index(lock);
    let outer = is_users_lock(lock.kind)
        .then(|| with(|it| it.state.strand().waits.replace((Awaited::Object(index), at))));
    if is_kept_here(lock.kind) {
        acquire_in_steps(index, access);
    } else {
        acquire_in_one_step(index);
    }
    if let Some(outer) = outer {
        with(|execution| execution.state.strand().waits = outer);
    }
    hold(index, access, at);
}

pub fn try_acquire(lock: &Object, access: Access, at: Site) -> bool {
    require(|needs| needs.polls |= lock.kind == Kind::Mutex);
    let index = index(lock);
    step_on(index);
    let is_free = is_free(index, access);
    if is_free {
        hold(index, access, at);
    }
    is_free
}

pub fn release(lock: &Object) {
    if is_over() {
        return;
    }
    // A panic would poison a checker's lock that was taken before it began.
    require(|needs| needs.polls |= lock.kind == Kind::Mutex && thread::panicking());
    let index = index(lock);
    if is_kept_here(lock.kind) {
        step_on(index);
        wake_waiters(index);
    }
    let held = with(|Execution { state, .. }| {
        let (me, holders) = (state.current, &mut state.record.objects[index].holders);
        holders.iter().rposition(|&(holder, _)| holder == me).map(|place| holders.remove(place));
        state.thread().locks.retain(|&other| other != index);
        if is_users_lock(lock.kind) {
            state.note(Note::Unlocked(index));
        }
        state.objects[index].held.take()
    });
    held.into_iter().for_each(Held::release);
}

fn acquire_in_one_step(index: usize) {
    let at_once = with(|Execution { setting, state }| {
        setting.shortcut && state.thread().just_scheduled && state.objects[index].held.is_none()
    });
    let (lock, acquire) =
        (lock_of(index), if at_once { Lock::acquire_at_once } else { Lock::acquire });
    let held = step(|| Held::new(lock, acquire));
    with_object(index, |lock| lock.held = Some(held));
}

fn acquire_in_steps(index: usize, access: Access) {
    let writers = usize::from(access == Access::Exclusive);
    step_on(index);
    with_object(index, |lock| lock.waiting_writers += writers);
    while !is_free(index, access) {
        join_waiters(index);
        park_while_waiting(index);
        step_on(index);
    }
    with_object(index, |lock| lock.waiting_writers -= writers);
}

/// A waiting writer holds back readers. Where it does not, it is as if the writer had come later.
fn is_free(index: usize, access: Access) -> bool {
    with(|Execution { state, .. }| {
        let (lock, is_unheld) =
            (&state.objects[index], state.record.objects[index].holders.is_empty());
        match access {
            Access::Exclusive => is_unheld,
            Access::Shared => lock.waiting_writers == 0 && (is_unheld || !lock.is_exclusive),
        }
    })
}

fn hold(index: usize, access: Access, at: Site) {
    let due = with(|Execution { state, .. }| {
        state.objects[index].is_exclusive = access == Access::Exclusive;
        state.record.objects[index].holders.push((state.current, at));
        if is_users_lock(state.record.objects[index].kind) {
            state.note(Note::Locked(index));
        }
        let thread = state.thread();
        thread.locks.push(index);
        (thread.last_lock, thread.admitting) = (index, false);
        mem::take(&mut thread.under_next_lock)
    });
    due.into_iter().for_each(|run| run());
}
