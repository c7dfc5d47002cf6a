//! Submitters that wait for room in the queue. A submitter waits under `Policy::Block`, under the
//! default [back-pressure](crate::back_pressure), and in `submit_async`.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::task::{Body, Job, Order};
use super::waiting::{Awaited, BlockingCall};
use super::{Core, Locked, Shared, current};
use crate::back_pressure::{BackPressure, Submitter};
use crate::context::Children;
use crate::origin::CallSite;
use crate::sleepers::{Deadline, Sleepers};
use crate::state::Rule;
use crate::sync::Backend;

pub struct Submitters<B: Backend> {
    /// The threads in their first, brief wait. They are woken only once half the queue is free,
    /// which saves a wake-up for every task that leaves the queue.
    for_half_the_queue: Arc<Sleepers<B>>,
    for_one_slot: Arc<Sleepers<B>>,
    /// The futures that have not been woken, by their number in the line.
    futures: BTreeMap<u64, Waker>,
    last_number: u64,
}

impl<B: Backend> Submitters<B> {
    pub fn new() -> Self {
        let (for_half_the_queue, for_one_slot) = (Sleepers::new(), Sleepers::new());
        Self { for_half_the_queue, for_one_slot, futures: BTreeMap::new(), last_number: 0 }
    }

    pub fn count(&self) -> usize {
        self.for_half_the_queue.count() + self.for_one_slot.count() + self.futures.len()
    }

    /// Puts a future in line, under its old number if it has one. Returns the future's previous
    /// waker.
    pub fn line_up(&mut self, number: &mut Option<u64>, waker: Waker) -> Option<Waker> {
        let number = number.get_or_insert_with(|| {
            self.last_number += 1;
            self.last_number
        });
        self.futures.insert(*number, waker)
    }

    /// Takes a future out of the line, and returns its waker unless the future has been woken.
    pub fn leave(&mut self, number: u64) -> Option<Waker> {
        self.futures.remove(&number)
    }
}

/// One thread's wait for room.
pub struct RoomWait<B: Backend> {
    pub waiting: BlockingCall<B>,
    is_first_sleep: bool,
}

impl<B: Backend> RoomWait<B> {
    pub fn new(at: CallSite, deadline: Deadline) -> Self {
        Self {
            waiting: BlockingCall::new(at, deadline),
            is_first_sleep: !B::HALF_QUEUE_WAIT.is_zero(),
        }
    }

    pub fn sleep(&mut self, core: &Arc<Core<B>>, shared: &mut Locked<'_, B>) {
        if mem::take(&mut self.is_first_sleep) {
            let sleepers = Arc::clone(&shared.submitters.for_half_the_queue);
            let deadline = Deadline::after::<B>(B::HALF_QUEUE_WAIT);
            shared.sleep(|mutex, guard| sleepers.sleep(mutex, guard, deadline).0);
        } else {
            let sleepers = Arc::clone(&shared.submitters.for_one_slot);
            self.waiting.sleep(shared, &sleepers, || Awaited::Room(Arc::clone(core)));
        }
    }
}

impl<B: Backend> Core<B> {
    /// Whether the thread that has just queued a task must [slow down](Self::slow_down).
    #[inline(always)]
    pub(super) fn must_slow_down(&self, shared: &mut Shared<B>) -> bool {
        let (queued, workers) = (shared.backlog(), shared.state.alive());
        let Some(back_pressure) = &mut shared.back_pressure else { return false };
        back_pressure.note_queue_length(queued);
        if !back_pressure.is_exceeded(queued, Submitter::Outside) {
            return false;
        }
        let count_child = |children: &mut Children| {
            children.past_backlog += 1;
            back_pressure.slows_own_task(queued, children.past_backlog, workers)
        };
        !current::is_working_for(self) || current::with_children(self, count_child) == Some(true)
    }
}

impl<B: Backend> Shared<B> {
    /// How many queued tasks count against a thread that waits for room. The default back-pressure
    /// leaves out the tasks that async code is awaiting, so that they make no thread block.
    #[inline(always)]
    pub fn backlog(&self) -> usize {
        let awaited = if self.back_pressure.is_some() { self.awaited } else { 0 };
        self.state.queue().len().saturating_sub(awaited)
    }

    /// The length of the queue at which the pool is full.
    fn capacity(&self) -> usize {
        self.back_pressure.as_ref().map_or(self.state.limits().queue, BackPressure::limit)
    }

    /// Whether a submission would meet the policy or the back-pressure, with this many tasks queued.
    pub fn is_full(&self, queued: usize) -> bool {
        queued >= self.capacity() && self.state.rule() == Rule::Saturated
    }

    /// Whether workers take the newest job and not the oldest. A tree of scoped tasks that ran
    /// breadth first would have all its leaves in the queue at once.
    #[inline(always)]
    pub(super) fn runs_depth_first(&self) -> bool {
        let queue = self.state.queue();
        self.back_pressure.as_ref().is_some_and(|it| it.is_half_full(queue.len()))
            && matches!(
                queue.back(),
                Some(Job { body: Body::Tracked { order: Order::NewestFirstIfMany, .. }, .. })
            )
    }

    /// Takes the job at `position` out of the queue, and offers its slot to a waiting submitter.
    #[inline(always)]
    pub fn take_out(&mut self, position: usize) -> Body<B> {
        let job = self.state.remove_at(position).expect("the position is in the queue");
        self.offer_room();
        job.body
    }

    /// Wakes one thread and one future, if there is room. Each freed slot causes one call.
    #[inline(always)]
    pub fn offer_room(&mut self) {
        let Submitters { for_half_the_queue, for_one_slot, futures, .. } = &self.submitters;
        let takes_one_slot = for_one_slot.any() || !futures.is_empty();
        if takes_one_slot || (for_half_the_queue.any() && self.is_half_free()) {
            self.wake_for_room();
        }
    }

    #[inline(always)]
    fn is_half_free(&self) -> bool {
        self.backlog() <= self.capacity() / 2
    }

    fn wake_for_room(&mut self) {
        let Submitters { for_half_the_queue, for_one_slot, .. } = &self.submitters;
        if self.is_full(self.backlog()) {
            return;
        }
        if for_one_slot.any() {
            for_one_slot.wake_one();
        } else if self.is_half_free() {
            for_half_the_queue.wake_one();
        }
        if !self.is_full(self.state.queue().len()) {
            self.due_wakers.extend(self.submitters.futures.pop_first().map(|(_, waker)| waker));
        }
    }

    pub fn wake_submitters(&mut self) {
        self.submitters.for_half_the_queue.wake_all();
        self.submitters.for_one_slot.wake_all();
        self.due_wakers.extend(mem::take(&mut self.submitters.futures).into_values());
    }
}
