//! The rules of the default back-pressure, with no lock, thread or clock.
//!
//! A pool that names no queue and no policy queues every task. Once the queue is longer than a limit,
//! the submitter then waits for room, for a bounded time. If no submitter gets room in that time, the
//! workers may be waiting for a submitter, so the limit doubles. [`crate::slow_down`] does the waiting.

use std::time::Duration;

/// A submitter waits for at most this many times `Backend::HALF_QUEUE_WAIT`, and as long again for each
/// doubling of the limit.
const PATIENCE: u32 = 150;
/// One of the pool's own tasks may queue this many tasks past the backlog before it counts as a flood.
/// Slowing a task that queues fewer would save no memory, because its siblings would queue as many.
const FLOOD_SIZE: usize = 1024;

/// Where a submission comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Submitter {
    /// A thread that is not working for the pool.
    Outside,
    /// A task or a callback of the pool itself.
    OwnTask,
}

/// The state of one pool's back-pressure. The pool's mutex guards it.
pub struct BackPressure {
    backlog: usize,
    /// How often the limit has doubled since the queue last held at most half of `backlog`.
    doublings: u32,
    /// How many waits for room have ended.
    ended_waits: u64,
    /// How many of the pool's own tasks are waiting for room.
    own_waiters: usize,
}

/// A wait for room that has begun.
pub struct Delay {
    submitter: Submitter,
    ended_before: u64,
    /// The longest that the wait may last.
    pub timeout: Duration,
}

impl BackPressure {
    pub fn new(backlog: usize) -> Self {
        Self { backlog, doublings: 0, ended_waits: 0, own_waiters: 0 }
    }

    /// The length of the queue past which a submitter from outside the pool waits.
    #[inline]
    pub fn limit(&self) -> usize {
        self.backlog.saturating_mul(1 << self.doublings.min(usize::BITS - 1))
    }

    #[inline]
    pub fn is_half_full(&self, queued: usize) -> bool {
        queued > self.backlog / 2
    }

    /// Whether this many tasks are too many for the submitter. The pool's own tasks get twice the limit,
    /// so that they do not wait for a queue that outside submitters keep full.
    #[inline]
    pub fn is_exceeded(&self, queued: usize, submitter: Submitter) -> bool {
        queued > self.limit().saturating_mul(1 + usize::from(submitter == Submitter::OwnTask))
    }

    /// Whether one of the pool's own tasks is to wait, after it has queued `past_backlog` tasks past the
    /// backlog. The last of the `workers` never waits, because no worker would be left to make room.
    pub fn slows_own_task(&self, queued: usize, past_backlog: usize, workers: usize) -> bool {
        self.is_exceeded(queued, Submitter::OwnTask)
            && past_backlog > FLOOD_SIZE.min(self.backlog)
            && self.own_waiters + 1 < workers
    }

    /// Restores the limit if the queue was short when its newest task arrived.
    #[inline]
    pub fn note_queue_length(&mut self, queued: usize) {
        if self.doublings > 0 && !self.is_half_full(queued.saturating_sub(1)) {
            self.doublings = 0;
        }
    }

    /// Counts a submitter as waiting. `unit` is the back end's `HALF_QUEUE_WAIT`.
    pub fn begin_wait(&mut self, submitter: Submitter, unit: Duration) -> Delay {
        self.own_waiters += usize::from(submitter == Submitter::OwnTask);
        let timeout = unit.saturating_mul(PATIENCE * (self.doublings + 1));
        Delay { submitter, ended_before: self.ended_waits, timeout }
    }

    /// Ends a wait, and says whether the limit has doubled. The limit doubles if the wait got no room
    /// and no other wait has ended meanwhile.
    pub fn end_wait(&mut self, delay: &Delay, got_room: bool) -> bool {
        self.own_waiters -= usize::from(delay.submitter == Submitter::OwnTask);
        let doubles = !got_room && self.ended_waits == delay.ended_before;
        self.ended_waits += 1;
        self.doublings += u32::from(doubles);
        doubles
    }
}
