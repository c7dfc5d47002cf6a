//! Submitters that wait for room: under `Policy::Block`, by default, and in async code.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use super::sleepers::{Deadline, Sleepers};
use super::waiting::{Awaited, Waiting};
use super::{Core, Locked, Shared};
use crate::origin::Place;
use crate::state::Rule;
use crate::sync::Backend;

/// A paced submitter waits this many [`Backend::HALF_QUEUE_WAIT`]s, and as many more for each stall.
const PATIENCE: u32 = 150;

/// The default admission. The queue takes everything, but past a limit a submitter from outside
/// waits for room, though never for long. A *stall* is such a wait during which no waiter got in.
/// The workers may then be waiting for a submitter, so each stall doubles the limit.
pub struct Pace {
    backlog: usize,
    /// Since the queue last held no more than half of `backlog`.
    stalls: u32,
    /// How many submitters have got in after waiting.
    served: u64,
}

impl Pace {
    pub fn new(backlog: usize) -> Self {
        Self { backlog, stalls: 0, served: 0 }
    }

    #[inline]
    fn limit(&self) -> usize {
        self.backlog.saturating_mul(1 << self.stalls.min(usize::BITS - 1))
    }
}

pub struct Submitters<B: Backend> {
    /// Threads in their first, brief wait. They are not woken for every task that leaves the queue.
    for_half_the_queue: Arc<Sleepers<B>>,
    for_one_place: Arc<Sleepers<B>>,
    /// Futures, by ticket. One that has been woken is not here.
    futures: BTreeMap<u64, Waker>,
    last_ticket: u64,
}

impl<B: Backend> Submitters<B> {
    pub fn new() -> Self {
        let (for_half_the_queue, for_one_place) = (Sleepers::new(), Sleepers::new());
        Self { for_half_the_queue, for_one_place, futures: BTreeMap::new(), last_ticket: 0 }
    }

    pub fn count(&self) -> usize {
        self.for_half_the_queue.count() + self.for_one_place.count() + self.futures.len()
    }

    /// Puts a future in line, at its old place if it had one. Returns the waker that this replaces.
    pub fn line_up(&mut self, ticket: &mut Option<u64>, waker: Waker) -> Option<Waker> {
        let ticket = ticket.get_or_insert_with(|| {
            self.last_ticket += 1;
            self.last_ticket
        });
        self.futures.insert(*ticket, waker)
    }

    /// Takes a future out of the line, and returns its waker unless it has been woken.
    pub fn leave(&mut self, ticket: u64) -> Option<Waker> {
        self.futures.remove(&ticket)
    }
}

/// One thread's wait for room.
pub struct RoomWait<B: Backend> {
    waiting: Waiting<B>,
    /// [`Pace::served`] when it began.
    served: u64,
    is_fresh: bool,
}

impl<B: Backend> RoomWait<B> {
    pub fn new(shared: &Shared<B>, at: Place) -> Self {
        let (deadline, served) = shared.pace.as_ref().map_or((Deadline::NEVER, 0), |pace| {
            let patience = B::HALF_QUEUE_WAIT.saturating_mul(PATIENCE * (pace.stalls + 1));
            (Deadline::after::<B>(patience), pace.served)
        });
        Self {
            waiting: Waiting::new(at, deadline),
            served,
            is_fresh: !B::HALF_QUEUE_WAIT.is_zero(),
        }
    }

    /// Whether a paced submitter has waited as long as it ever does.
    pub fn is_over(&self) -> bool {
        self.waiting.timed_out
    }

    pub fn sleep(&mut self, core: &Arc<Core<B>>, shared: &mut Locked<'_, B>) {
        if std::mem::take(&mut self.is_fresh) {
            let sleepers = Arc::clone(&shared.submitters.for_half_the_queue);
            let deadline = Deadline::after::<B>(B::HALF_QUEUE_WAIT);
            shared.sleep(|mutex, guard| sleepers.sleep(mutex, guard, deadline).0);
        } else {
            let sleepers = Arc::clone(&shared.submitters.for_one_place);
            self.waiting.sleep(shared, &sleepers, || Awaited::Room(Arc::clone(core)));
        }
        let is_full = shared.is_full();
        if let Some(pace) = shared.pace.as_mut().filter(|_| !is_full || self.is_over()) {
            let is_stall = is_full && pace.served == self.served;
            pace.served += 1;
            if is_stall {
                pace.stalls += 1;
                shared.wake_submitters();
            }
        }
    }
}

impl<B: Backend> Shared<B> {
    /// The length of the queue at which the pool is full.
    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.pace.as_ref().map_or(self.state.limits().queue, Pace::limit)
    }

    /// Forgets the stalls if the queue that a task is about to join is short again.
    #[inline]
    pub(super) fn note_queueing(&mut self) {
        if let Some(pace) = &mut self.pace
            && pace.stalls > 0
            && self.state.queue().len() <= pace.backlog / 2
        {
            pace.stalls = 0;
        }
    }

    /// Whether a submission from outside would meet the policy, or be paced.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.state.queue().len() >= self.capacity() && self.state.rule() == Rule::Saturated
    }

    /// Wakes a thread and a future, if they would now be admitted. Called once for each place freed.
    #[inline(always)]
    pub(super) fn offer_room(&mut self) {
        let Submitters { for_half_the_queue, for_one_place, futures, .. } = &self.submitters;
        if for_half_the_queue.any() || for_one_place.any() || !futures.is_empty() {
            self.wake_for_room();
        }
    }

    fn wake_for_room(&mut self) {
        let Submitters { for_half_the_queue, for_one_place, .. } = &self.submitters;
        if self.is_full() {
            return;
        }
        if for_one_place.any() {
            for_one_place.wake_one();
        } else if self.state.queue().len() <= self.capacity() / 2 {
            for_half_the_queue.wake_one();
        }
        if !self.submitters.futures.is_empty() {
            self.due_wakers.extend(self.submitters.futures.pop_first().map(|(_, waker)| waker));
        }
    }

    pub(super) fn wake_submitters(&mut self) {
        self.submitters.for_half_the_queue.wake_all();
        self.submitters.for_one_place.wake_all();
        self.due_wakers.extend(std::mem::take(&mut self.submitters.futures).into_values());
    }
}
