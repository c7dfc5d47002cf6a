//! The labels of the rules.

use super::routes::SiteId;
use crate::program::PointId;
use crate::scenario::{KindId, PermitId, PoolId, SignalId};

/// Says what a rule is about. Where it can, an explanation does without the rules with the later
/// labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    /// What the counts mean.
    Meaning,
    /// Whoever is at this join has an unfinished child.
    Waiter(PointId),
    /// If anything is queued, every worker is stuck.
    Jammed(PoolId),
    /// If anyone waits for a permit, too few are free.
    Exhausted(PermitId),
    /// If a submission blocks, the pool is full.
    Blocked(PoolId),
    /// A join that steals is not stuck while anything is queued.
    Steals(PoolId),
    /// A signal's value is what was put and not taken.
    Signal(SignalId),
    /// A closed pool with no work has terminated.
    Terminates(PoolId),
    /// A parent has no more children than it submits.
    FanOut(SiteId),
    /// There are only so many permits.
    Permits(PermitId),
    /// There are only so many workers.
    Workers(PoolId),
    /// The queue is only so long.
    Queue(PoolId),
    /// There are only so many requests at once.
    Load(KindId),
    /// There are only so many requests in all.
    Rounds,
    /// The task that got a thread last waits for no later one.
    Youngest,
    /// The task that started last has all its children queued.
    LastStarted(PoolId),
    /// A shutdown has happened.
    Closes(PoolId),
    /// A closed pool takes nothing more.
    Closed(PoolId),
    /// Nothing overtakes the front of a queue.
    FirstInFirstOut(PoolId),
}
