//! Chooses the settings that are tried.
//!
//! Larger is not always safer: a longer queue can hold a child of every worker. So each size is
//! searched in both directions from the file's, and nothing is claimed of a size that was not tried.

use super::evaluate::{Candidate, Evaluator, Job, SetTo, Thoroughness};
use super::platform::{self, JAVA_MAX, has_policy};
use super::remedy::{Remedy, Size};
use super::suspects::Suspects;
use crate::decide::counting::Load;
use crate::scenario::{Grow, Limits, Policy, Runtime, Scenario};

/// How many sizes next to the file's size are tried one by one, before the steps start to grow.
const NEIGHBOURS: u64 = 16;
/// The most threads or permits to advise, unless the file is near that number already.
const MOST_THREADS: u64 = 10_000;

/// A job for each size and policy of the suspects that their runtimes let users set.
pub fn all<'a>(scenario: &Scenario, suspects: &Suspects) -> Vec<Job<'a>> {
    let (mut sizes, mut others) = (Vec::new(), Vec::new());
    for &id in suspects.pools.iter().chain(&suspects.hosts) {
        let (pool, runtime) = (&scenario.pools[id], platform::runtime(scenario, id));
        if matches!(runtime, Some(Runtime::Unlimited | Runtime::Suspended | Runtime::Asyncio)) {
            continue;
        }
        sizes.push(Size::Workers(id));
        if suspects.hosts.contains(&id) {
            continue;
        }
        if has_policy(scenario, id) && pool.grow == Grow::AfterQueue {
            sizes.push(Size::Max(id));
        }
        if has_policy(scenario, id) || matches!(runtime, Some(Runtime::Tomcat | Runtime::Jetty)) {
            sizes.push(Size::Queue(id));
        }
        others.extend(pool.core_times_out.then_some(Remedy::KeepCore(id)));
        others
            .extend(platform::policies(scenario, id).into_iter().map(|it| Remedy::Policy(id, it)));
    }
    let counted = suspects.permits.iter().filter(|&&id| !platform::is_lock(scenario, id));
    sizes.extend(counted.map(|&id| Size::Permits(id)));
    sizes.extend(suspects.signals.iter().map(|&id| Size::Capacity(id)));

    let others = others.into_iter().map(|remedy| {
        Box::new(move |it: &Evaluator| Vec::from_iter(it.report(vec![remedy.clone()]))) as Job
    });
    let sizes =
        sizes.into_iter().map(|size| Box::new(move |it: &Evaluator| try_size(it, size)) as Job);
    others.chain(sizes).collect()
}

/// Finds, in each direction, the nearest value that is safe at the file's load and the nearest
/// value that is safe at any load. If no larger value is safe, it reports on a typical increase,
/// such as twice the workers.
fn try_size(evaluator: &Evaluator, size: Size) -> Vec<Candidate> {
    let scenario = evaluator.scenario();
    let now = size.of(scenario);
    let (least, usual_increase, most) = match size {
        Size::Workers(_) => (1, now.max(1).saturating_mul(2), MOST_THREADS),
        Size::Permits(_) => (now, now.saturating_mul(2), MOST_THREADS),
        Size::Max(_) => (now, now.saturating_mul(10), MOST_THREADS),
        Size::Capacity(_) => (now, now.saturating_mul(10), JAVA_MAX),
        Size::Queue(pool) => {
            let least = scenario.pools[pool].policy == Policy::DiscardOldest;
            (least.into(), now.max(1).saturating_mul(10), JAVA_MAX)
        }
    };
    let resized = |value| vec![Remedy::Resize(size, value)];
    let mut changes = Vec::new();
    if now < JAVA_MAX {
        let end = most.max(usual_increase).min(JAVA_MAX);
        changes.extend(safe_changes(evaluator, &resized, now, end));
        let increased = resized(usual_increase.min(JAVA_MAX));
        if changes.is_empty()
            || (evaluator.before.is_safe() && !evaluator.counts_safe(Load::Any, &increased))
        {
            changes.push(increased);
        }
    }
    if least < now {
        changes.extend(safe_changes(evaluator, &resized, now, least));
    }
    if let Size::Queue(id) = size {
        // A shorter queue loses no work if its submitters run the tasks that do not fit.
        let with_policy =
            |value| [resized(value), vec![Remedy::Policy(id, Policy::CallerRuns)]].concat();
        let pool = &scenario.pools[id];
        let can_saturate = (pool.limits.max as u64) < JAVA_MAX;
        if has_policy(scenario, id) && can_saturate && pool.policy != Policy::CallerRuns && now > 0
        {
            changes.extend(safe_changes(evaluator, &with_policy, now, 0));
        }
        changes.push(resized(Limits::UNBOUNDED as u64));
    }
    changes.into_iter().filter_map(|remedies| evaluator.report(remedies)).collect()
}

/// Searches from the file's value `now` towards `end`. Returns the first change that is safe at the
/// file's load, unless the file is already safe, and the first change that is safe at any load.
fn safe_changes(evaluator: &Evaluator, set_to: SetTo, now: u64, end: u64) -> Vec<Vec<Remedy>> {
    let (mut changes, mut from) = (Vec::new(), now.min(JAVA_MAX + 1));
    let at_any_load = |value| evaluator.counts_safe(Load::Any, &set_to(value));
    if !evaluator.before.is_safe() {
        let Some(nearest) = nearest_safe(evaluator, set_to, from, end) else { return changes };
        changes.push(set_to(nearest));
        if at_any_load(nearest) {
            return changes;
        }
        from = nearest;
    }
    changes.extend(
        at_any_load(end).then(|| set_to(evaluator.last_safe_value(Load::Any, set_to, end, from))),
    );
    changes
}

/// The first safe value that is found on the way from `start` to `end`. Its neighbour on the side of
/// `start` was not proved safe.
fn nearest_safe(evaluator: &Evaluator, set_to: SetTo, start: u64, end: u64) -> Option<u64> {
    let counted = |value| evaluator.counts_safe(Load::AsWritten, &set_to(value));
    if evaluator.thoroughness != Thoroughness::Thorough {
        return counted(end)
            .then(|| evaluator.last_safe_value(Load::AsWritten, set_to, end, start));
    }
    let (mut unproved, mut safe) = (start, start);
    while safe == unproved || !counted(safe) {
        if safe == end {
            return None;
        }
        let step = if safe.abs_diff(start) < NEIGHBOURS { 1 } else { (safe / 3).max(1) };
        unproved = safe;
        safe = if end > start { (safe + step).min(end) } else { (safe - step).max(end) };
    }
    safe = evaluator.last_safe_value(Load::AsWritten, set_to, safe, unproved);
    // Search can prove small sizes that counting cannot.
    let back = |value: u64| if end > start { value - 1 } else { value + 1 };
    while back(safe) != start && evaluator.is_safe(&set_to(back(safe))) {
        safe = back(safe);
    }
    Some(safe)
}
