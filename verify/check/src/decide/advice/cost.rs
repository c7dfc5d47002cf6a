//! What a change costs, read from the scenarios before and after it.

use super::Outcome;
use crate::scenario::{Limits, PermitId, Policy, PoolId, Scenario};

/// One price of a change. Indices are those of the changed scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// Some task's or request's code has to change.
    CodeChange,
    /// Up to this many more threads.
    MoreThreads(u64),
    /// Fewer of this pool's tasks run at once.
    LessParallelism(PoolId),
    /// This many more of a permit.
    MorePermits(PermitId, u64),
    /// Requests wait for their turn before they start.
    DelayedRequests,
    /// This many more tasks may be held in a queue.
    LongerQueue(u64),
    /// This pool's queue can grow without bound.
    UnboundedMemory(PoolId),
    /// Those who submit to this pool run its tasks, or wait for room, sooner than before.
    SlowedSubmitters(PoolId),
    /// This pool rejects work sooner than before.
    RejectedWork(PoolId),
    /// This pool drops work sooner than before.
    DroppedWork(PoolId),
}

pub fn costs(before: &Scenario, after: &Scenario, outcome: &Outcome) -> Vec<Cost> {
    let mut costs = Vec::new();
    if before.kinds != after.kinds {
        costs.push(Cost::CodeChange);
    }
    let mut threads: u64 = 0;
    for (id, pool) in after.pools.iter().enumerate() {
        let Limits { core, max, queue } = pool.limits;
        let Some(old) = before.pools.get(id) else {
            threads = threads.saturating_add(usable_workers(pool.limits) as u64);
            costs.extend((queue == Limits::UNBOUNDED).then_some(Cost::UnboundedMemory(id)));
            continue;
        };
        let more = core.saturating_sub(old.limits.core);
        let more = more.max(usable_workers(pool.limits).saturating_sub(usable_workers(old.limits)));
        threads = threads.saturating_add(more as u64);
        costs.extend((max < old.limits.max).then_some(Cost::LessParallelism(id)));
        if queue > old.limits.queue {
            costs.push(match queue {
                Limits::UNBOUNDED => Cost::UnboundedMemory(id),
                _ => Cost::LongerQueue((queue - old.limits.queue) as u64),
            });
        }
        if pool.policy != old.policy || queue < old.limits.queue || max < old.limits.max {
            let sheds = match outcome {
                Outcome::Safe(proof) => proof.sheds_work.contains(&id),
                Outcome::Deadlock | Outcome::Unknown => true,
            };
            costs.extend(match pool.policy {
                _ if queue == Limits::UNBOUNDED => None,
                Policy::CallerRuns | Policy::Block => Some(Cost::SlowedSubmitters(id)),
                Policy::Abort => sheds.then_some(Cost::RejectedWork(id)),
                Policy::Discard | Policy::DiscardOldest => sheds.then_some(Cost::DroppedWork(id)),
            });
        }
    }
    costs.extend((threads > 0).then_some(Cost::MoreThreads(threads)));
    for (id, permit) in after.permits.iter().enumerate() {
        costs.extend(match before.permits.get(id) {
            Some(old) => {
                (permit.count > old.count).then(|| Cost::MorePermits(id, permit.count - old.count))
            }
            None => Some(Cost::DelayedRequests),
        });
    }
    costs
}

/// A pool grows past `core` only once its queue is full, which in practice one of Java's largest
/// size never is.
fn usable_workers(limits: Limits) -> usize {
    if limits.queue >= i32::MAX as usize { limits.core.max(1) } else { limits.max }
}
