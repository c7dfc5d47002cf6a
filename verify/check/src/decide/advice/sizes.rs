//! Changes to the size of a pool, a queue or a set of permits.
//!
//! Larger is not always safer, so each size is walked away from the file's in both directions,
//! and nothing is inferred of a size that was not tried.

use super::Outcome;
use super::changes::Change;
use super::suspects::Suspects;
use crate::decide::{Budget, counting};
use crate::scenario::{Limits, PermitId, Policy, PoolId, Scenario};

/// The largest size to try: Java's `Integer.MAX_VALUE`.
const LARGEST: u64 = i32::MAX as u64;
/// How many sizes next to the file's are each tried, before the steps start to grow.
const NEIGHBOURS: u64 = 16;

#[derive(Clone, Copy)]
enum Size {
    /// `core`, taking `max` along where it has to.
    Workers(PoolId),
    Max(PoolId),
    Queue(PoolId),
    Permits(PermitId),
}

/// For each size: if `must_fix`, the nearest larger and the nearest smaller that are safe at the
/// file's load; and where no larger one is, the increase that people try.
pub fn changes(
    scenario: &Scenario,
    suspects: &Suspects,
    must_fix: bool,
    budget: &Budget,
) -> Vec<Change> {
    let of_pool = |&pool: &PoolId| [Size::Workers(pool), Size::Max(pool), Size::Queue(pool)];
    let of_hosts = suspects.hosts.iter().map(|&pool| Size::Workers(pool));
    let of_permits = suspects.permits.iter().map(|&permit| Size::Permits(permit));
    let mut changes = Vec::new();
    for size in suspects.pools.iter().flat_map(of_pool).chain(of_hosts).chain(of_permits) {
        let now = size.of(scenario);
        let nearest = |end| must_fix.then(|| size.nearest_safe(scenario, end, budget)).flatten();
        let mut values = Vec::new();
        if now < LARGEST {
            values.push(nearest(LARGEST).unwrap_or_else(|| size.tempting(now).min(LARGEST)));
        }
        values.extend(size.smallest(scenario).filter(|&least| least < now).and_then(nearest));
        if let Size::Queue(_) = size {
            values.push(Limits::UNBOUNDED as u64);
        }
        changes.extend(values.into_iter().map(|value| size.change(scenario, value)));
    }
    changes
}

impl Size {
    fn of(self, scenario: &Scenario) -> u64 {
        match self {
            Self::Workers(pool) => scenario.pools[pool].limits.core as u64,
            Self::Max(pool) => scenario.pools[pool].limits.max as u64,
            Self::Queue(pool) => scenario.pools[pool].limits.queue as u64,
            Self::Permits(permit) => scenario.permits[permit].count,
        }
    }

    fn tempting(self, now: u64) -> u64 {
        match self {
            Self::Workers(_) | Self::Permits(_) => now.max(1) * 2,
            Self::Max(_) | Self::Queue(_) => now.max(1) * 10,
        }
    }

    /// The least that it can be, if making it smaller is worth a try.
    fn smallest(self, scenario: &Scenario) -> Option<u64> {
        match self {
            Self::Workers(_) => Some(1),
            Self::Queue(pool) => {
                Some((scenario.pools[pool].policy == Policy::DiscardOldest).into())
            }
            Self::Max(_) | Self::Permits(_) => None,
        }
    }

    fn set(self, scenario: &Scenario, value: u64) -> Scenario {
        let mut changed = scenario.clone();
        let size = value as usize;
        match self {
            Self::Workers(pool) => {
                let limits = &mut changed.pools[pool].limits;
                limits.max = if size < limits.core { size } else { limits.max.max(size) };
                limits.core = size;
            }
            Self::Max(pool) => changed.pools[pool].limits.max = size,
            Self::Queue(pool) => changed.pools[pool].limits.queue = size,
            Self::Permits(permit) => changed.permits[permit].count = value,
        }
        changed
    }

    fn change(self, scenario: &Scenario, value: u64) -> Change {
        let (now, unbounded) = (self.of(scenario), Limits::UNBOUNDED as u64);
        let name = |pool: PoolId| &scenario.pools[pool].name;
        let verb = if value > now { "Raise" } else { "Lower" };
        let title = match self {
            Self::Workers(pool) => {
                format!("{verb} the workers of {} from {now} to {value}", name(pool))
            }
            Self::Max(pool) => {
                format!("Raise only the max of {} from {now} to {value}", name(pool))
            }
            Self::Queue(pool) if value == unbounded => {
                format!("Make the queue of {} unbounded", name(pool))
            }
            Self::Queue(pool) if now == unbounded => {
                format!("Bound the queue of {} at {value}", name(pool))
            }
            Self::Queue(pool) => {
                format!("{verb} the queue of {} from {now} to {value}", name(pool))
            }
            Self::Permits(permit) => {
                format!(
                    "Raise the permits of {} from {now} to {value}",
                    scenario.permits[permit].name
                )
            }
        };
        Change { title, scenario: self.set(scenario, value) }
    }

    /// The first safe size found on the way from the file's to `end`; its neighbour on the file's
    /// side could not be proved safe.
    fn nearest_safe(self, scenario: &Scenario, end: u64, budget: &Budget) -> Option<u64> {
        let start = self.of(scenario).min(LARGEST + 1);
        let counted = |value| counting::is_safe(&self.set(scenario, value), budget);
        let back = |value: u64| if end > start { value - 1 } else { value + 1 };

        let (mut unproved, mut safe) = (start, start);
        loop {
            if safe == end || budget.is_spent() {
                return None;
            }
            let step = if safe.abs_diff(start) < NEIGHBOURS { 1 } else { (safe / 3).max(1) };
            safe = if end > start { (safe + step).min(end) } else { (safe - step).max(end) };
            if counted(safe) {
                break;
            }
            unproved = safe;
        }
        while back(safe) != unproved {
            let halfway = safe.midpoint(unproved);
            if counted(halfway) { safe = halfway } else { unproved = halfway }
        }
        // Search can prove small sizes that counting cannot.
        let searched =
            |value| matches!(Outcome::of(&self.set(scenario, value), budget), Outcome::Safe(_));
        while back(safe) != start && searched(back(safe)) {
            safe = back(safe);
        }
        Some(safe)
    }
}
