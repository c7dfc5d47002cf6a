//! Submitters that wait for room: under `Policy::Block`, under the default back-pressure, and in
//! async code.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::task::{Body, Job, Order};
use super::waiting::{Awaited, Waiting};
use super::{Core, Locked, Shared, current};
use crate::origin::Place;
use crate::sleepers::{Deadline, Sleepers};
use crate::state::Rule;
use crate::sync::Backend;

/// A paced submitter waits this many times [`Backend::HALF_QUEUE_WAIT`], and as long again for each
/// doubling of the limit.
const PATIENCE: u32 = 150;

/// The default back-pressure. The queue takes every task, but past a limit the submitter then waits
/// for room, for a bounded time. If no waiter gets room in that time, the workers may be waiting for
/// a submitter, so the limit doubles.
pub struct Pace {
    backlog: usize,
    /// How often the limit has doubled since the queue last held at most half of `backlog`.
    doublings: u32,
    /// How many waits for room have ended.
    ended_waits: u64,
    /// How many of the waiting submitters are inside the pool's own work.
    own_waiters: usize,
}

impl Pace {
    pub fn new(backlog: usize) -> Self {
        Self { backlog, doublings: 0, ended_waits: 0, own_waiters: 0 }
    }

    #[inline]
    fn limit(&self) -> usize {
        self.backlog.saturating_mul(1 << self.doublings.min(usize::BITS - 1))
    }
}

pub struct Submitters<B: Backend> {
    /// Threads in their first, brief wait. They are not woken for every task that leaves the queue.
    for_half_the_queue: Arc<Sleepers<B>>,
    for_one_place: Arc<Sleepers<B>>,
    /// The futures that have not been woken, by their number in the line.
    futures: BTreeMap<u64, Waker>,
    last_number: u64,
}

impl<B: Backend> Submitters<B> {
    pub fn new() -> Self {
        let (for_half_the_queue, for_one_place) = (Sleepers::new(), Sleepers::new());
        Self { for_half_the_queue, for_one_place, futures: BTreeMap::new(), last_number: 0 }
    }

    pub fn count(&self) -> usize {
        self.for_half_the_queue.count() + self.for_one_place.count() + self.futures.len()
    }

    /// Puts a future in line, under its old number if it has one. Returns the waker that it had.
    pub fn line_up(&mut self, number: &mut Option<u64>, waker: Waker) -> Option<Waker> {
        let number = number.get_or_insert_with(|| {
            self.last_number += 1;
            self.last_number
        });
        self.futures.insert(*number, waker)
    }

    /// Takes a future out of the line, and returns its waker unless it has been woken.
    pub fn leave(&mut self, number: u64) -> Option<Waker> {
        self.futures.remove(&number)
    }
}

/// One thread's wait for room.
pub struct RoomWait<B: Backend> {
    waiting: Waiting<B>,
    is_first_sleep: bool,
}

impl<B: Backend> RoomWait<B> {
    pub fn new(at: Place, deadline: Deadline) -> Self {
        Self { waiting: Waiting::new(at, deadline), is_first_sleep: !B::HALF_QUEUE_WAIT.is_zero() }
    }

    pub fn sleep(&mut self, core: &Arc<Core<B>>, shared: &mut Locked<'_, B>) {
        if mem::take(&mut self.is_first_sleep) {
            let sleepers = Arc::clone(&shared.submitters.for_half_the_queue);
            let deadline = Deadline::after::<B>(B::HALF_QUEUE_WAIT);
            shared.sleep(|mutex, guard| sleepers.sleep(mutex, guard, deadline).0);
        } else {
            let sleepers = Arc::clone(&shared.submitters.for_one_place);
            self.waiting.sleep(shared, &sleepers, || Awaited::Room(Arc::clone(core)));
        }
    }
}

impl<B: Backend> Core<B> {
    /// Whether the thread that has just queued a task is to [slow down](Self::slow_down). The pool's
    /// own work does so only in a scope, and only while another worker can make room.
    #[inline(always)]
    pub(super) fn must_slow_down(&self, shared: &Shared<B>) -> bool {
        let has_free_worker = |pace: &Pace| pace.own_waiters + 1 < shared.state.alive();
        shared.is_past_limit(1)
            && (!current::is_working_for(self)
                || (shared.is_past_limit(2)
                    && shared.runs_depth_first()
                    && shared.pace.as_ref().is_some_and(has_free_worker)))
    }

    /// Waits, for a bounded time, until the queue is within its limit again.
    #[cold]
    pub fn slow_down(self: &Arc<Self>, at: Place) {
        let own = usize::from(current::is_working_for(self));
        let mut shared = self.lock();
        let Some(pace) = &mut shared.pace else { return };
        let patience = B::HALF_QUEUE_WAIT.saturating_mul(PATIENCE * (pace.doublings + 1));
        let (mut wait, ended_before) =
            (RoomWait::new(at, Deadline::after::<B>(patience)), pace.ended_waits);
        pace.own_waiters += own;
        while shared.is_past_limit(1 + own) && !wait.waiting.timed_out {
            B::observe(Rule::Saturated, || shared.stats());
            wait.sleep(self, &mut shared);
        }
        let is_still_full = shared.is_past_limit(1 + own);
        let Some(pace) = &mut shared.pace else { return };
        pace.own_waiters -= own;
        pace.ended_waits += 1;
        if is_still_full && pace.ended_waits == ended_before + 1 {
            pace.doublings += 1;
            shared.wake_submitters();
        }
    }
}

impl<B: Backend> Shared<B> {
    /// The length of the queue at which the pool is full.
    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.pace.as_ref().map_or(self.state.limits().queue, Pace::limit)
    }

    /// Whether the queue of an open, paced pool is longer than `times` its limit.
    #[inline(always)]
    fn is_past_limit(&self, times: usize) -> bool {
        let is_past = |pace: &Pace| self.state.queue().len() > pace.limit().saturating_mul(times);
        self.pace.as_ref().is_some_and(is_past) && !self.state.is_closed()
    }

    /// Whether workers take the newest job and not the oldest. A tree of scoped tasks that ran
    /// breadth first would have all its leaves in the queue at once.
    #[inline(always)]
    pub(super) fn runs_depth_first(&self) -> bool {
        let queue = self.state.queue();
        self.pace.as_ref().is_some_and(|pace| queue.len() > pace.backlog / 2)
            && matches!(
                queue.back(),
                Some(Job { body: Body::Tracked { order: Order::NewestFirstIfMany, .. }, .. })
            )
    }

    /// Restores the limit if the queue that a task is about to join is short again.
    #[inline]
    pub(super) fn note_queueing(&mut self) {
        if let Some(pace) = &mut self.pace
            && pace.doublings > 0
            && self.state.queue().len() <= pace.backlog / 2
        {
            pace.doublings = 0;
        }
    }

    /// Whether a submission would meet the policy, or take a paced queue past its limit.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.state.queue().len() >= self.capacity() && self.state.rule() == Rule::Saturated
    }

    /// Wakes one thread and one future, if there is room. It is called once for each freed place.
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
        self.due_wakers.extend(self.submitters.futures.pop_first().map(|(_, waker)| waker));
    }

    pub(super) fn wake_submitters(&mut self) {
        self.submitters.for_half_the_queue.wake_all();
        self.submitters.for_one_place.wake_all();
        self.due_wakers.extend(mem::take(&mut self.submitters.futures).into_values());
    }
}
