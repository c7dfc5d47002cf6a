//! Finds deadlocks in scenarios whose fan-outs are too wide for a schedule to fit in memory.
//!
//! Suppose that the last child of a `submit` joins an unbounded queue, and is still queued in the
//! deadlock. Any number of further children could be submitted straight after that child. Each
//! would be queued too, because the pool has not changed, and none would ever have to leave the
//! queue. So a schedule with a narrow fan-out proves that the scenario with the wide fan-out
//! deadlocks too.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::scenario::{Count, Grow, KindId, Limits, Scenario, Step};
use poolproof_trace::{Event, Trace};

/// A fan-out above this size is first tried in a narrowed form.
const WIDE: u64 = 50_000;

/// A scenario with its wide fan-outs cut down.
pub(super) struct Narrowed {
    pub scenario: Scenario,
    /// For each pair of parent and child kinds, the count that remains and the count that was
    /// removed.
    cuts: FxHashMap<(KindId, KindId), (u64, u64)>,
}

impl Narrowed {
    /// Cuts down the wide fan-outs of a scenario. Returns `None` if the scenario has none.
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

    /// Converts a trace of the narrowed scenario into a trace of the original scenario. Returns
    /// `None` if the argument above does not apply to this trace.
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

/// Sets the count of the step that submits `child` to `left`.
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
