//! What locks, condition variables and atomics have in common.

use std::rc::Rc;

use poolproof::sync::checked::hook::Object;

use crate::engine::Lock;
use crate::execution::{Failure, give_up, park, step, wake, with};
use crate::notes::{Label, noun};
use crate::state::{Execution, ObjectState};

/// The object's index in this execution. One that an earlier execution used is refused, since what
/// it holds would make executions differ in more than their schedule.
pub fn index(object: &Object) -> usize {
    let (serial, Object { kind, made, .. }) = (object.serial(), object);
    let index = with(|Execution { setting, state }| {
        (serial > state.first_serial).then(|| {
            *state.indices.entry(serial).or_insert_with(|| {
                setting.seen.kinds.insert(*kind);
                state.record.objects.push(Label { kind: *kind, made, holders: Vec::new() });
                state.objects.push(ObjectState::default());
                state.objects.len() - 1
            })
        })
    });
    index.unwrap_or_else(|| {
        give_up(Failure::Panic(format!(
            "the {} made at {made} was kept from an earlier execution; make it inside the \
             workload, not in a static or outside the closure",
            noun(*kind)
        )))
    })
}

pub fn with_object<R>(index: usize, borrow: impl FnOnce(&mut ObjectState) -> R) -> R {
    with(|execution| borrow(&mut execution.state.objects[index]))
}

/// The checker's lock for this object.
pub fn lock_of(index: usize) -> Rc<Lock> {
    with(|Execution { setting, state }| {
        Rc::clone(state.objects[index].lock.get_or_insert_with(|| setting.engine.lock()))
    })
}

/// Takes a step that the checker orders with every other step on this object.
pub fn step_on(index: usize) {
    let lock = lock_of(index);
    drop(step(|| lock.acquire()));
}

pub fn join_waiters(index: usize) {
    with(|Execution { state, .. }| state.objects[index].waiters.push_back(state.current));
}

/// Parks, unless this thread has been taken off the object's waiters already.
pub fn park_while_waiting(index: usize) {
    if with(|Execution { state, .. }| state.objects[index].waiters.contains(&state.current)) {
        park();
    }
}

pub fn wake_waiters(index: usize) {
    with_object(index, |object| std::mem::take(&mut object.waiters)).into_iter().for_each(wake);
}
