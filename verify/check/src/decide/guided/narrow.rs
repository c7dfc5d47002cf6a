//! Deadlocks behind a fan-out so wide that their schedules could not be held.
//!
//! Say that a task's last child of some step joins an unbounded queue, and is still there in the
//! deadlock. Any number of further children could then be submitted straight after it: each would
//! be queued too, as the pool has not changed, and none need ever leave. So a schedule with a
//! narrow fan-out stands for one with a wide one.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::scenario::{Count, Grow, KindId, Limits, Scenario, Step};
use poolproof_trace::{Event, Trace};

/// A fan-out above this is tried narrow first.
const WIDE: u64 = 50_000;

/// A scenario with its wide fan-outs cut down.
pub(super) struct Narrowed {
    pub scenario: Scenario,
    /// By parent and child: the count that is left, and how many more there were.
    cuts: FxHashMap<(KindId, KindId), (u64, u64)>,
}

impl Narrowed {
    /// `None` if there is nothing to cut.
    pub fn new(wide: &Scenario) -> Option<Self> {
        let mut cuts = FxHashMap::default();
        for (parent, kind) in wide.kinds.iter().enumerate() {
            for step in kind.all_steps() {
                let &Step::Submit { task, count, .. } = step else { continue };
                let pool = &wide.pools[wide.home(task)];
                let left = (pool.limits.core as u64).saturating_add(2);
                if count.least > WIDE.max(left)
                    && pool.limits.queue == Limits::UNBOUNDED
                    && pool.grow == Grow::AfterQueue
                    && kind.children().filter(|&child| child == task).count() == 1
                {
                    cuts.insert((parent, task), (left, count.least - left));
                }
            }
        }
        let mut scenario = (!cuts.is_empty()).then(|| wide.clone())?;
        for (&(parent, task), &(left, _)) in &cuts {
            cut(&mut scenario.kinds[parent].steps, task, left);
        }
        Some(Self { scenario, cuts })
    }

    /// The narrow scenario's trace as one of the wide one, if it stands for one.
    pub fn widen(&self, mut trace: Trace) -> Option<Trace> {
        let queued: FxHashSet<_> = trace.stuck.queues.iter().flatten().collect();
        let mut fan_outs = FxHashMap::default();
        for step in &trace.steps {
            if let Event::Submit { actor, task, .. } = step.event
                && self.cuts.contains_key(&(actor.kind, task.kind))
            {
                let (made, last) = fan_outs.entry((actor, task.kind)).or_insert((0, task));
                (*made, *last) = (*made + 1, task);
            }
        }
        let moved: FxHashSet<_> = (trace.steps.iter())
            .filter_map(|it| {
                if let Event::Resubmit { actor, .. } = it.event { Some(actor) } else { None }
            })
            .collect();
        let mut unshown = std::collections::BTreeMap::<KindId, u64>::new();
        for ((parent, kind), (made, last)) in fan_outs {
            let (left, more) = self.cuts[&(parent.kind, kind)];
            (made == left && queued.contains(&last) && !moved.contains(&last)).then_some(())?;
            let total = unshown.entry(kind).or_default();
            *total = total.saturating_add(more);
        }
        trace.stuck.unshown = unshown.into_iter().collect();
        (!trace.has_race()).then_some(trace)
    }
}

fn cut(steps: &mut [Step], child: KindId, left: u64) {
    for step in steps {
        match step {
            Step::Submit { task, count, .. } if *task == child => {
                *count = Count { least: left, most: left }
            }
            Step::Either(branches) => {
                branches.iter_mut().for_each(|branch| cut(branch, child, left))
            }
            _ => {}
        }
    }
}
