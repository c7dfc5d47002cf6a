//! The order of operations on a channel. The channel itself keeps the messages.
//!
//! Each end of a channel counts its events: the messages sent, or the messages received. A blocking
//! operation waits until the other end's count reaches a number, and depends only on that event. So a
//! send and a receive of different messages commute, and a receive that blocks adds no schedule.

use std::time::Duration;

use poolproof_std::hook::{ChannelUse, End, EndEvent, Object, Site};

use super::clock::{Clock, Ticks};
use super::condvars::fall_asleep;
use super::{Action, ObjectState, index};
use crate::execution::{Execution, is_over, step, with};
use crate::report::notes::Awaited;

/// What one end of a channel has done.
#[derive(Default)]
pub struct EndHistory {
    counted: Vec<Event>,
    /// The drops of all the end's handles, merged into one event.
    drops: Event,
    is_gone: bool,
}

#[derive(Default)]
pub struct Event {
    released: Clock,
    pub depends_on: Ticks,
}

impl ObjectState {
    /// The event with this number, counted from 1. If the end was dropped before that event, this
    /// returns the drop.
    pub fn event(&self, end: End, number: u64) -> Option<&Event> {
        let events = &self.ends.as_ref()?[end as usize];
        events.counted.get(number as usize - 1).or(events.is_gone.then_some(&events.drops))
    }
}

pub fn use_channel(channel: &Object, how: ChannelUse, at: Site) {
    if !is_over() {
        step(Action::UseChannel(how).on(index(channel)), at);
    }
}

pub fn record(channel: &Object, end: End, event: EndEvent) {
    if is_over() {
        return;
    }
    let index = index(channel);
    with(|Execution { state, .. }| {
        let (released, depends_on) = (state.release(), state.thread().depends_on);
        let events = &mut state.objects[index].ends.get_or_insert_default()[end as usize];
        if event == EndEvent::Message {
            events.counted.push(Event { released, depends_on });
        } else {
            events.drops.released.join(&released);
            events.drops.depends_on.join(&depends_on);
            events.is_gone = event == EndEvent::LastDrop;
        }
        if end == End::Sending && event != EndEvent::Drop {
            state.objects[index].waiters.pop_front().inspect(|&receiver| state.wake(receiver));
        }
    });
}

/// Returns whether the thread could have had to block.
pub fn await_event(channel: &Object, end: End, number: u64, at: Site) -> bool {
    let index = index(channel);
    with(|execution| execution.state.thread_record().waits = Some((Awaited::Object(index), at)));
    step(Action::AwaitEvent(end, number).on(index), at);
    with(|Execution { state, .. }| {
        state.thread_record().waits = None;
        let released = state.objects[index].event(end, number).expect("it is enabled").released;
        let clock = &mut state.thread().clock;
        let could_block = released.ticks.is_ahead_of(&clock.ticks);
        clock.join(&released);
        could_block
    })
}

/// Pauses until a message could have come, or the time-out could have passed, and then polls.
pub fn poll_within(channel: &Object, number: u64, timeout: Duration, at: Site) {
    let index = index(channel);
    let timer = with(|execution| {
        let state = &mut execution.state;
        state.thread_record().waits = Some((Awaited::Object(index), at));
        if state.objects[index].event(End::Sending, number).is_none() {
            state.objects[index].waiters.push_back(state.current);
        }
        fall_asleep(execution, index, Some(timeout))
    });
    step(Action::UseChannel(ChannelUse::Poll).on(index), at);
    with(|Execution { state, .. }| {
        state.thread_record().waits = None;
        if let Some(timer) = state.objects[index].waiters.pop_front().and(timer) {
            state.advance_to(timer.deadline);
        }
    });
}
