//! The reference counts of `Arc`.
//!
//! Most changes of a count commute, so they are not steps. A drop is a step if the value has a
//! destructor, because it matters which thread runs the destructor. Once some thread inspects a
//! count, every change is a step.

use poolproof_std::hook::{Count, Kind, Site};

use super::Action;
use crate::execution::{Execution, is_over, require_fine_steps, step, with};

pub fn before(address: usize, operation: Count, at: Site) {
    if is_over() {
        return;
    }
    let shared = with(|Execution { state, .. }| match operation {
        Count::Allocate => state.arcs.remove(&address).and(None),
        _ => Some((*state.arcs.get(&address)?, state.has_fine_steps)),
    });
    // An `Arc` that has never been cloned or downgraded has one owner, and so no races.
    let Some((index, has_fine_steps)) = shared else { return };
    match operation {
        Count::Change if !has_fine_steps => return,
        Count::Inspect => require_fine_steps(),
        _ => {}
    }
    step(Action::Count(operation).on(index), at);
    with(|Execution { state, .. }| {
        let strong = state.objects[index].strong;
        if operation == Count::Inspect || strong == 1 {
            state.threads[state.current].clock.join(&state.objects[index].released);
        }
        let clock = state.release();
        state.objects[index].released.join(&clock);
        let step = state.step();
        (step.value, step.changes) = (strong as u64, operation != Count::Inspect);
    });
}

#[track_caller]
pub fn after(address: usize, strong: usize) {
    let made = std::panic::Location::caller();
    with(|Execution { state, seen, .. }| {
        let index = match state.arcs.get(&address) {
            Some(&index) => index,
            None if strong == 0 => return,
            None => {
                seen.kinds.insert(Kind::Arc);
                let index = state.add_object(Kind::Arc, made);
                state.arcs.insert(address, index);
                index
            }
        };
        state.objects[index].strong = strong;
    });
}
