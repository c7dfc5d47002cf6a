//! Which settings are tried.
//!
//! Larger is not always safer, so each size is walked away from the file's in both directions,
//! and nothing is inferred of a size that was not tried.

use super::cost::JAVA_MAX;
use super::remedy::{Remedy, Size};
use super::suspects::Suspects;
use super::trial::Trials;
use super::{Job, Tries};
use crate::decide::turns::is_large;
use crate::scenario::{Amount, Grow, Limits, PermitId, Policy, Pool, Runtime, Scenario, Step};

/// How many sizes next to the file's are each tried, before the steps start to grow.
const NEIGHBOURS: u64 = 16;
/// More threads or connections than this are no advice, unless the file is near that already.
const MOST_THREADS: u64 = 10_000;

/// The sizes and policies of the suspects, as far as their runtimes have them.
pub fn all<'a>(scenario: &Scenario, suspects: &Suspects) -> Vec<Job<'a>> {
    let (mut sizes, mut others) = (Vec::new(), Vec::new());
    for &id in suspects.pools.iter().chain(&suspects.hosts) {
        let pool = &scenario.pools[id];
        if matches!(pool.runtime, Some(Runtime::Unlimited | Runtime::Suspended)) {
            continue;
        }
        sizes.push(Size::Workers(id));
        if suspects.hosts.contains(&id) {
            continue;
        }
        if has_policy(pool) && pool.grow == Grow::AfterQueue {
            sizes.push(Size::Max(id));
        }
        if has_policy(pool) || matches!(pool.runtime, Some(Runtime::Tomcat | Runtime::Jetty)) {
            sizes.push(Size::Queue(id));
        }
        others.extend(pool.core_times_out.then_some(Remedy::KeepCore(id)));
        others.extend(policies(pool).map(|policy| Remedy::Policy(id, policy)));
    }
    sizes.extend(
        suspects.permits.iter().filter(|&&id| !is_lock(scenario, id)).map(|&id| Size::Permits(id)),
    );
    sizes.extend(suspects.signals.iter().map(|&id| Size::Capacity(id)));

    let others = others.into_iter().map(|remedy| {
        Box::new(move |trials: &Trials| Vec::from_iter(trials.report(vec![remedy.clone()]))) as Job
    });
    let sizes = sizes
        .into_iter()
        .map(|size| Box::new(move |trials: &Trials| try_size(trials, size)) as Job);
    others.chain(sizes).collect()
}

/// Whether it is a `ThreadPoolExecutor`, whose every setting can be chosen.
pub fn has_policy(pool: &Pool) -> bool {
    use Runtime::{Cached, Fixed, Single, Spring, SpringBoot};
    !pool.lanes
        && pool.runtime.is_none_or(|it| matches!(it, Fixed | Single | Cached | Spring | SpringBoot))
}

fn policies(pool: &Pool) -> impl Iterator<Item = Policy> {
    use Policy::{Abort, Block, CallerRuns, Discard, DiscardOldest};
    // No policy applies to an unbounded queue, and one try is enough to show it.
    let is_worth_a_try =
        |&policy: &Policy| pool.limits.queue != Limits::UNBOUNDED || policy == CallerRuns;
    let all = [CallerRuns, Block, Abort, Discard, DiscardOldest].into_iter();
    all.filter(|_| has_policy(pool)).filter(is_worth_a_try)
}

/// A lock, or a read-write lock, guards something: more of it would break the program.
fn is_lock(scenario: &Scenario, id: PermitId) -> bool {
    let total = scenario.permits[id].count;
    let takes_all = |step: &Step| matches!(*step, Step::Acquire { permit, count, .. } if permit == id && (count == Amount::All || count.of(total) == total));
    scenario.kinds.iter().any(|kind| kind.all_steps().any(takes_all))
}

/// In each direction, the nearest value that is safe at the file's load and the nearest that is at
/// any load; and where no larger one is the former, the increase that people try.
fn try_size(trials: &Trials, size: Size) -> Tries {
    let now = size.of(trials.scenario());
    let (least, tempting, most) = match size {
        Size::Workers(_) => (1, now.max(1).saturating_mul(2), MOST_THREADS),
        Size::Permits(_) => (now, now.saturating_mul(2), MOST_THREADS),
        Size::Max(_) => (now, now.saturating_mul(10), MOST_THREADS),
        Size::Capacity(_) => (now, now.saturating_mul(10), JAVA_MAX),
        Size::Queue(pool) => {
            let least = trials.scenario().pools[pool].policy == Policy::DiscardOldest;
            (least.into(), now.max(1).saturating_mul(10), JAVA_MAX)
        }
    };
    let resized = |value| vec![Remedy::Resize(size, value)];
    let mut changes = Vec::new();
    if now < JAVA_MAX {
        changes.extend(safe_changes(trials, &resized, now, most.max(tempting).min(JAVA_MAX)));
        let tempting = resized(tempting.min(JAVA_MAX));
        if changes.is_empty()
            || (trials.before.is_safe() && !trials.counts_safe_at_any_load(&tempting))
        {
            changes.push(tempting);
        }
    }
    if least < now {
        changes.extend(safe_changes(trials, &resized, now, least));
    }
    if let Size::Queue(id) = size {
        let pool = &trials.scenario().pools[id];
        // A shorter queue loses no work if its submitters run what does not fit.
        let with_policy =
            |value| [resized(value), vec![Remedy::Policy(id, Policy::CallerRuns)]].concat();
        if has_policy(pool) && pool.policy != Policy::CallerRuns && now > 0 {
            changes.extend(safe_changes(trials, &with_policy, now, 0));
        }
        changes.push(resized(Limits::UNBOUNDED as u64));
    }
    changes.into_iter().filter_map(|remedies| trials.report(remedies)).collect()
}

/// The change that sets some size to a value.
type Dial<'a> = &'a dyn Fn(u64) -> Vec<Remedy>;

/// On the way from the file's value to `end`: the first change that is safe at the file's load,
/// unless the file is, and the first that is safe at any load.
fn safe_changes(trials: &Trials, dial: Dial, now: u64, end: u64) -> Vec<Vec<Remedy>> {
    let (mut changes, mut from) = (Vec::new(), now.min(JAVA_MAX + 1));
    let at_any_load = |value| trials.counts_safe_at_any_load(&dial(value));
    if !trials.before.is_safe() {
        let Some(nearest) = nearest_safe(trials, dial, from, end) else { return changes };
        changes.push(dial(nearest));
        if at_any_load(nearest) {
            return changes;
        }
        from = nearest;
    }
    changes.extend(at_any_load(end).then(|| dial(boundary(end, from, at_any_load))));
    changes
}

/// The first safe value found on the way; its neighbour on the side of `start` was not proved safe.
fn nearest_safe(trials: &Trials, dial: Dial, start: u64, end: u64) -> Option<u64> {
    let counted = |value| trials.counts_safe(&dial(value));
    if is_large(trials.scenario()) {
        return counted(end).then(|| boundary(end, start, counted));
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
    safe = boundary(safe, unproved, counted);
    // Search can prove small sizes that counting cannot.
    let back = |value: u64| if end > start { value - 1 } else { value + 1 };
    while back(safe) != start && trials.is_safe(&dial(back(safe))) {
        safe = back(safe);
    }
    Some(safe)
}

/// Bisects between a value that passes and one that fails, and returns one that passes next to one
/// that fails.
pub fn boundary(mut passed: u64, mut failed: u64, passes: impl Fn(u64) -> bool) -> u64 {
    while passed.abs_diff(failed) > 1 {
        let halfway = passed.midpoint(failed);
        if passes(halfway) { passed = halfway } else { failed = halfway }
    }
    passed
}
