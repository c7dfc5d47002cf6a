//! Atomics, with Rust's weak memory model.
//!
//! Each atomic keeps its stores in modification order. A load may read any store from the newest one
//! that its thread has synchronised with onwards. `SeqCst` operations are also ordered as they ran.
//! A read-modify-write, even one that fails, reads the last store.

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Release, SeqCst};

use poolproof_std::hook::{Object, Operation, Site, Values};

use super::clock::{Clock, Ticks};
use super::op::FENCES;
use super::{Action, State, cells, index};
use crate::execution::{Execution, Limit, step, with};

/// A thread reads stale values from one atomic at most this often in an execution. Without a bound,
/// a loop that waits for a store could miss the store for ever.
pub const MOST_STALE_LOADS: usize = 4;

/// An atomic's stores, in modification order.
#[derive(Default)]
pub struct History {
    stores: Vec<Store>,
    /// The thread of each stale load.
    stale_loads: Vec<usize>,
}

#[derive(Default)]
struct Store {
    value: u64,
    /// How many steps the execution had taken, this store included. For the initial value it is 0.
    step: usize,
    is_seq_cst: bool,
    /// This store is part of a read-modify-write, so no store can come between it and the previous
    /// store.
    is_update: bool,
    /// What a load that acquires synchronises with.
    released: Clock,
    /// When each thread first wrote or read this store.
    seen: Ticks,
}

/// The state of one thread that its fences use.
#[derive(Default)]
pub struct Fences {
    /// The thread's clock at its last release fence. Each later store releases this clock.
    released: Clock,
    /// What the thread's relaxed loads would have acquired. Its next acquire fence acquires this
    /// clock.
    unacquired: Clock,
    /// The step of the thread's last `SeqCst` fence.
    last_seq_cst: usize,
}

impl History {
    pub fn latest(&self) -> u64 {
        self.stores.last().map_or(0, |store| store.value)
    }

    pub fn len(&self) -> usize {
        self.stores.len()
    }
}

fn acquires(order: Ordering) -> bool {
    matches!(order, Acquire | AcqRel | SeqCst)
}

fn releases(order: Ordering) -> bool {
    matches!(order, Release | AcqRel | SeqCst)
}

/// Performs the operation on an atomic whose memory holds `stored`.
pub fn operate(object: &Object, stored: u64, operation: Operation, at: Site) -> Values {
    let index = index(object);
    let order = match operation {
        Operation::Load(order) | Operation::Store(_, order) => order,
        Operation::Update { order, .. } | Operation::CompareExchange { success: order, .. } => {
            order
        }
    };
    let is_seq_cst = order == SeqCst;
    let action = match operation {
        Operation::Load(_) => Action::Load { is_seq_cst },
        Operation::Store(..) | Operation::Update { .. } => Action::Write { is_seq_cst },
        Operation::CompareExchange { current, .. } => {
            Action::Exchange { expected: current, is_seq_cst }
        }
    };
    with(|execution| {
        let history = &mut execution.state.objects[index].history;
        // The history and the memory differ at the first use, and after a plain write through a
        // pointer.
        if history.stores.is_empty() || history.latest() != stored {
            history.stores = Vec::with_capacity(8);
            history.stores.push(Store { value: stored, ..Store::default() });
            execution.engine.initialised(index);
        }
        if matches!(action, Action::Load { .. }) && acquires(order) {
            cells::before_acquire_load(&mut execution.state);
        }
        execution.engine.will_use(execution.state.current, order);
    });
    step(action.on(index), at);
    with(|execution| {
        let (before, length) = {
            let history = &execution.state.objects[index].history;
            (history.latest(), history.len())
        };
        let read = match operation {
            Operation::Load(_) => load(execution, index, order),
            Operation::Store(value, _) => store(execution, index, value, order),
            Operation::Update { apply, operand, .. } => {
                execution.state.update(index, apply(before, operand), order)
            }
            Operation::CompareExchange { current, new, .. } if current == before => {
                execution.state.update(index, new, order)
            }
            Operation::CompareExchange { failure, .. } => {
                execution.state.read(index, length - 1, failure)
            }
        };
        let Execution { state, engine, .. } = execution;
        let history = &mut state.objects[index].history;
        if history.len() > length {
            engine.stored(index, length, order, !matches!(operation, Operation::Store(..)));
        }
        if !state.tracks_memory {
            history.stores.drain(..history.len() - 1);
        }
        let (latest, step) = (history.latest(), state.step());
        (step.value, step.changes) = (read, latest != before);
        step.written = step.changes.then_some(latest);
        Values { read, latest }
    })
}

fn load(execution: &mut Execution, index: usize, order: Ordering) -> u64 {
    let Execution { state, seen, engine, .. } = execution;
    let (me, history) = (state.current, &state.objects[index].history);
    let last = history.len() - 1;
    let most = last - state.oldest_readable(index, order);
    let has_read_enough =
        history.stale_loads.iter().filter(|&&thread| thread == me).count() >= MOST_STALE_LOADS;
    if most > 0 && has_read_enough {
        seen.limits.insert(Limit::StaleLoads);
    }
    if !state.tracks_memory {
        seen.limits.insert(Limit::SequentialMemory);
    }
    let values = history.stores.iter().rev().map(|store| store.value);
    let may_be_stale = !has_read_enough && !state.trail[state.trail.len() - 1].repeats;
    let age = match engine.age_of_load(values) {
        Some(age) => execution.chose(if may_be_stale { age.min(most) } else { 0 }),
        None => execution.choose(most, |execution, age| {
            let stores = &execution.state.objects[index].history.stores[last - age..];
            // Otherwise the search also runs this load before the newer stores, to the same effect.
            let is_needed = |newer: &Store| {
                newer.step < stores[0].step || execution.engine.must_precede(newer.step)
            };
            may_be_stale && stores[1..].iter().any(is_needed)
        }),
    };
    let state = &mut execution.state;
    if age > 0 {
        state.objects[index].history.stale_loads.push(me);
        state.step().is_stale = true;
    }
    state.read(index, last - age, order)
}

/// A store can come earlier in the modification order than stores that its thread has not seen.
fn store(execution: &mut Execution, index: usize, value: u64, order: Ordering) -> u64 {
    let length = execution.state.objects[index].history.len();
    let oldest = execution.state.oldest_readable(index, order);
    let most = if order == SeqCst { 0 } else { length - 1 - oldest };
    let overtaken = execution.choose(most, |execution, overtaken| {
        let later = &execution.state.objects[index].history.stores[length - overtaken..];
        !later[0].is_update && later.iter().any(|store| execution.engine.must_precede(store.step))
    });
    let store = execution.state.new_store(value, order);
    execution.state.objects[index].history.stores.insert(length - overtaken, store);
    value
}

impl State {
    /// The position of the oldest store that the running thread may read.
    fn oldest_readable(&self, index: usize, order: Ordering) -> usize {
        let (thread, stores) = (&self.threads[self.current], &self.objects[index].history.stores);
        let mut known = thread.clock.ticks;
        if order == SeqCst {
            known.join(&self.objects[FENCES].released.ticks);
        }
        let hides_older = |store: &Store| {
            !self.tracks_memory
                || store.seen.any_reached_by(&known)
                || (store.is_seq_cst
                    && (order == SeqCst || store.step < thread.fences.last_seq_cst))
        };
        stores.iter().rposition(hides_older).unwrap_or(0)
    }

    fn read(&mut self, index: usize, position: usize, order: Ordering) -> u64 {
        let thread = &mut self.threads[self.current];
        let store = &mut self.objects[index].history.stores[position];
        if let Some(first @ 0) = store.seen.0.get_mut(self.current) {
            *first = thread.clock.ticks.0[self.current];
        }
        let clock = if acquires(order) { &mut thread.clock } else { &mut thread.fences.unacquired };
        clock.join(&store.released);
        store.value
    }

    fn new_store(&mut self, value: u64, order: Ordering) -> Store {
        let (me, mut seen) = (self.current, Ticks::default());
        if let Some(first) = seen.0.get_mut(me) {
            *first = self.thread().clock.ticks.0[me];
        }
        let released = if releases(order) { self.release() } else { self.thread().fences.released };
        let (step, is_seq_cst) = (self.trail.len(), order == SeqCst);
        Store { value, step, is_seq_cst, is_update: false, released, seen }
    }

    /// Returns the value that was replaced. An update continues that store's release sequence.
    fn update(&mut self, index: usize, value: u64, order: Ordering) -> u64 {
        let last = self.objects[index].history.len() - 1;
        let read = self.read(index, last, order);
        let mut store = Store { is_update: true, ..self.new_store(value, order) };
        let stores = &mut self.objects[index].history.stores;
        store.released.join(&stores[last].released);
        stores.push(store);
        read
    }
}

/// Only a `SeqCst` fence is a step, since any other fence affects only its own thread.
pub fn fence(order: Ordering, at: Site) {
    if order == SeqCst {
        step(Action::Fence.alone(), at);
    }
    with(|Execution { state, engine, .. }| {
        engine.fenced(order);
        let thread = &mut state.threads[state.current];
        if acquires(order) {
            thread.clock.join(&thread.fences.unacquired);
        }
        if order == SeqCst {
            thread.clock.join(&state.objects[FENCES].released);
            state.objects[FENCES].released = thread.clock;
            thread.fences.last_seq_cst = state.trail.len();
        }
        if releases(order) {
            state.thread().fences.released = state.release();
        }
    });
}
