//! Atomics: loom's, with its weak memory, or under shuttle the latest value.

use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

use loom::sync::atomic::AtomicU64;
use poolproof::sync::checked::hook::{Object, Operation};

use crate::engine::{Engine, in_the_same_step};
use crate::execution::{engine, require, step, with};
use crate::objects::{index, step_on, with_object};
use crate::state::{AtomicState, Execution, LoomAtomic, Needs};

/// Makes the atomics of an execution. Its first thread calls this before any other starts.
pub fn prepare(needs: Needs) -> Vec<Rc<LoomAtomic>> {
    let make = |_| {
        let offset = AtomicU64::new(0);
        if needs.loads {
            // Or loom would let a `SeqCst` load read the initial value after a `SeqCst` store.
            offset.store(0, SeqCst);
        }
        Rc::new(LoomAtomic { offset, shadow: needs.loads.then(|| AtomicU64::new(0)) })
    };
    (0..needs.atomics).map(make).collect()
}

/// Performs the operation, and returns what it read.
pub fn operate(object: &Object, initial: u64, operation: Operation) -> u64 {
    let index = index(object);
    let fresh = AtomicState { initial, latest: initial, was_stored: false, loom: None };
    let initial = with_object(index, |it| it.atomic.get_or_insert(fresh).initial);
    let is_load = matches!(operation, Operation::Load(_));
    let from_loom = if engine() == Engine::Loom {
        require(|needs| needs.loads |= is_load);
        let atomic = loom_atomic(index);
        Some(step(|| on_loom(&atomic, initial, operation)))
    } else {
        step_on(index);
        None
    };
    with(|Execution { setting, state }| {
        let atomic = state.objects[index].atomic.as_mut().expect("it was set above");
        let mut read = from_loom.unwrap_or(atomic.latest);
        if matches!(operation, Operation::Store(..)) {
            atomic.was_stored = true;
        } else if is_load || atomic.was_stored {
            read = setting.loads.pop_front().unwrap_or(read);
            state.replay.loads.push(read);
        }
        atomic.latest = operation.written(read).unwrap_or(atomic.latest);
        read
    })
}

pub fn fence(order: Ordering) {
    if engine() == Engine::Loom {
        loom::sync::atomic::fence(order);
    }
}

fn loom_atomic(index: usize) -> Rc<LoomAtomic> {
    let atomic = with(|Execution { state, .. }| {
        let own = &mut state.objects[index].atomic.as_mut()?.loom;
        *own = own.take().or_else(|| state.spare_atomics.pop());
        own.clone()
    });
    require(|needs| needs.atomics += if atomic.is_none() { needs.atomics.max(2) } else { 0 });
    atomic.expect("the search has started again if there was none")
}

/// loom remembers only an atomic's last access, so a thread's own load hides the race of its store
/// with another's load. A failed exchange on the shadow makes every two operations race, and
/// orders no memory.
fn on_loom(atomic: &LoomAtomic, initial: u64, operation: Operation) -> u64 {
    let LoomAtomic { offset: atomic, shadow } = atomic;
    let offset = |value: u64| value.wrapping_sub(initial);
    let read = match operation {
        Operation::Load(order) => atomic.load(order),
        Operation::Store(value, order) => {
            atomic.store(offset(value), order);
            0
        }
        Operation::Swap(value, order) => atomic.swap(offset(value), order),
        Operation::Add(value, order) => atomic.fetch_add(value, order),
        Operation::CompareExchange { current, new, success, failure } => {
            let result = atomic.compare_exchange(offset(current), offset(new), success, failure);
            result.unwrap_or_else(|read| read)
        }
    };
    if let Some(shadow) = shadow {
        _ = in_the_same_step(|| shadow.compare_exchange(1, 0, Relaxed, Relaxed));
    }
    read.wrapping_add(initial)
}
