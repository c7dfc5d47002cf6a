//! The labels that say where each rule comes from.

use super::routes::SiteId;
use crate::program::PointId;
use crate::scenario::{KindId, PermitId, PoolId, SignalId};

/// Says what a rule is about. An explanation tries to do without rules, starting from the last
/// variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    /// The rule follows from the definition of the counts.
    Definition,
    /// Each task at this join has an unfinished child.
    Waiter(PointId),
    /// If a task is queued, the workers that could take it are stuck.
    Jammed(PoolId),
    /// If a task waits for a permit, too few permits are free.
    Exhausted(PermitId),
    /// If a submission blocks, the pool is full.
    Blocked(PoolId),
    /// A join that must steal is not stuck while a task is queued.
    Steals(PoolId),
    /// A signal's value is its initial value, plus what was put, minus what was taken.
    Signal(SignalId),
    /// A closed pool with no work has terminated.
    Terminates(PoolId),
    /// A parent has no more children than it submits.
    FanOut(SiteId),
    /// No more permits are held than exist.
    Permits(PermitId),
    /// No more workers are busy than the pool can have.
    Workers(PoolId),
    /// No more tasks are queued than the queue holds.
    Queue(PoolId),
    /// No more requests run at once than there are clients.
    Load(KindId),
    /// No more requests are made than the clients' `rounds` allow.
    Rounds,
    /// The task that got a thread last cannot wait for a task that got a thread later.
    NoForwardCycle,
    /// The children of the task that the pool started last are all still queued.
    LastStarted(PoolId),
    /// The counts show that the pool has been shut down.
    Closes(PoolId),
    /// A pool that is shut down accepts no more tasks.
    Closed(PoolId),
    /// Nothing overtakes the front of a queue.
    FirstInFirstOut(PoolId),
}
