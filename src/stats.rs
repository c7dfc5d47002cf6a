//! What a pool is doing and has done.

/// Where a pool is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunState {
    /// The pool accepts work.
    #[default]
    Running,
    /// The pool has been shut down or dropped, and still has work or workers.
    ShuttingDown,
    /// All work has ended, and every worker has exited.
    Terminated,
}

/// A consistent snapshot of a pool's counts.
///
/// A task's handle can resolve a moment before its worker is counted as idle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Where the pool is in its life.
    pub state: RunState,
    /// The number of core workers.
    pub core: usize,
    /// The most workers allowed.
    pub max: usize,
    /// Workers alive, busy or idle.
    pub workers: usize,
    /// Workers with no task.
    pub idle: usize,
    /// The most workers that were ever alive at once.
    pub largest: usize,
    /// Queue slots in use, including the slots of cancelled tasks.
    pub queued: usize,
    /// Submitters that are waiting for room, including the futures of `submit_async`.
    pub blocked: usize,
    /// Tasks that workers took and finished with, including panicked and cancelled tasks.
    pub completed: u64,
    /// Tasks that a waiter took from the queue and ran.
    pub helped: u64,
    /// Tasks that ran on their submitter's thread.
    pub ran_in_caller: u64,
    /// Tasks that a custom policy took over.
    pub diverted: u64,
    /// Submissions that the pool rejected.
    pub rejected: u64,
    /// Tasks that the policy dropped on arrival.
    pub discarded: u64,
    /// Tasks that newer tasks pushed out of the queue.
    pub evicted: u64,
    /// Tasks that were cancelled, removed or drained.
    pub withdrawn: u64,
    /// Panics caught in tasks, callbacks and hooks.
    pub panics: u64,
}
