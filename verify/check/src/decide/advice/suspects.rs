//! The parts of a scenario that are worth changing one at a time.

use std::collections::BTreeSet;

use crate::scenario::{KindId, PermitId, PoolId, Scenario};
use poolproof_trace::{Need, Thread, Trace};

/// The most of each part to try.
const MOST: usize = 8;

/// The parts that take part in a deadlock.
pub struct Suspects {
    pub kinds: Vec<KindId>,
    /// The pools that hold up or drop a task.
    pub pools: Vec<PoolId>,
    /// The other pools with stuck workers.
    pub hosts: Vec<PoolId>,
    pub permits: Vec<PermitId>,
}

impl Suspects {
    /// Those of the stuck state of `trace`; without one, any part may be at fault.
    pub fn new(scenario: &Scenario, trace: Option<&Trace>) -> Self {
        let Some(Trace { stuck, .. }) = trace else {
            return Self {
                kinds: first(0..scenario.kinds.len()),
                pools: first(0..scenario.pools.len()),
                hosts: Vec::new(),
                permits: first(0..scenario.permits.len()),
            };
        };
        let (mut kinds, mut pools, mut permits) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for thread in &stuck.threads {
            kinds.extend(thread.stack.iter().map(|actor| actor.kind));
            match thread.needs {
                Need::Children(_) | Need::Signal(..) | Need::Termination(_) => {}
                Need::Permit(permit, _) => permits.extend([permit]),
                Need::Room { pool, task } => {
                    pools.insert(pool);
                    kinds.insert(task);
                }
            }
        }
        kinds.extend(stuck.suspended.iter().map(|(actor, _)| actor.kind));
        let queues = stuck.queues.iter().enumerate();
        let queued = queues.flat_map(|(pool, queue)| queue.iter().map(move |&task| (task, pool)));
        for (task, pool) in queued.chain(stuck.dropped.iter().copied()) {
            kinds.insert(task.kind);
            pools.insert(pool);
        }
        let hosts = stuck.threads.iter().filter_map(|stuck| match stuck.thread {
            Thread::Worker { pool, .. } => Some(pool).filter(|pool| !pools.contains(pool)),
            Thread::Client { .. } => None,
        });
        let hosts = first(hosts.collect::<BTreeSet<_>>());
        Self { kinds: first(kinds), pools: first(pools), hosts, permits: first(permits) }
    }
}

fn first(ids: impl IntoIterator<Item = usize>) -> Vec<usize> {
    ids.into_iter().take(MOST).collect()
}
