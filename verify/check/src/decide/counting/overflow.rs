//! Finds what may overflow: the least set of assumptions that no run can break.
//!
//! Take the first time that a run does something outside the set. Up to then the set is true, so
//! the state at that time solves a system built on it. Once no such system has a solution, no run
//! leaves the set. It takes rounds, since one pool's overflow can cause another's.

use super::census::{Census, Moment};
use super::shape::SiteId;
use super::solver::{Answer, Effort, Sum, System};
use super::world::World;
use super::{Why, solve};
use crate::plain::{Policy, PoolId};

/// Adds to a world every overflow that it may lead to; once the effort is spent, all that are left.
pub fn close_over(world: &mut World, effort: &Effort) {
    let pools = world.closes.len();
    // How many pools in a row are known to add nothing to the world as it is now.
    let (mut pool, mut settled) = (0, 0);
    while settled < pools {
        if extend(world, pool, effort) {
            settled = 0;
        } else {
            (pool, settled) = ((pool + 1) % pools, settled + 1);
        }
    }
}

/// Assumes the worst of one pool.
pub fn assume_all(world: &mut World, pool: PoolId) {
    let shape = world.shape;
    if shape.queue_size(pool).is_some() {
        world.overflows.grows[pool] = shape.max_workers(pool) > shape.base_workers(pool);
        if world.policy(pool) != Policy::Block {
            shape.sites_to[pool].iter().for_each(|&site| world.overflows.saturates[site] = true);
        }
    }
}

/// Adds something new that a pool's overflow may lead to, and says whether there was anything.
fn extend(world: &mut World, pool: PoolId, effort: &Effort) -> bool {
    let shape = world.shape;
    let mut sites = shape.sites_to[pool].clone();
    if world.workers(pool) < shape.max_workers(pool) {
        world.overflows.grows[pool] = !overflowing(world, pool, sites, effort).is_empty();
        return world.overflows.grows[pool];
    }
    // A submitter that blocks changes nothing, and the rules of a deadlock cover it.
    sites.retain(|&site| !world.overflows.saturates[site] && world.policy(pool) != Policy::Block);
    let saturating = overflowing(world, pool, sites, effort);
    if world.policy(pool) == Policy::DiscardOldest && !saturating.is_empty() {
        // The task that it drops may be any site's.
        assume_all(world, pool);
    }
    saturating.iter().for_each(|&site| world.overflows.saturates[site] = true);
    !saturating.is_empty()
}

/// Some of these sites that may submit while the pool is open, its queue is full and it has all
/// the workers that the world allows; none only if none can.
///
/// Nothing is asked of those workers. An idle one is not room in the queue, and one that has ended
/// its task can still miss a hand-off.
fn overflowing(
    world: &World,
    pool: PoolId,
    mut sites: Vec<SiteId>,
    effort: &Effort,
) -> Vec<SiteId> {
    let shape = world.shape;
    let Some(size) = shape.queue_size(pool).filter(|_| !sites.is_empty()) else {
        return Vec::new();
    };
    // Each worker took a submission to start, except one that started for a queued task.
    let started_idle = shape.scenario.pools[pool].limits.core == 0 && size > 0;
    let before = size.saturating_add(world.workers(pool) - u64::from(started_idle));
    if world.submissions(&shape.sites_to[pool]).is_some_and(|in_all| in_all <= before) {
        return Vec::new();
    }
    if effort.is_spent() {
        return sites;
    }

    let mut system = System::new();
    let census = Census::new(&mut system, world.while_open(pool), Moment::Running);
    let submitting: Sum = sites.iter().map(|&site| census.submitting(site)).sum();
    system.require(Why::Tally, submitting.at_least(1));
    system.require(Why::Tally, census.queued(pool).at_least(size));
    match solve(&mut system, &census, effort) {
        Answer::Contradiction(_) => sites.clear(),
        Answer::Solution(state) => {
            sites.retain(|&site| state.satisfies(&census.submitting(site).at_least(1)));
        }
        Answer::Undecided => {}
    }
    sites
}
