//! The rules that a deadlock obeys, on top of those of any state.

use super::census::{Census, Moment};
use super::solver::{Sum, System};
use super::world::World;
use super::{Why, last_started};
use crate::plain::{Policy, PoolId, Step};

/// A system that every deadlock of this world solves, and the census that it is over.
pub fn deadlock<'a>(world: &World<'a>) -> (System<Why>, Census<'a>) {
    let mut system = System::new();
    let census = Census::new(&mut system, world.clone(), Moment::Stuck);
    let pools = 0..census.busy.len();

    let started: Sum = census.placed.iter().flatten().flatten().map(|(_, count)| count).sum();
    let queued: Sum = pools.clone().map(|pool| census.queued(pool)).sum();
    system.require(Why::Tally, (started + queued).at_least(1));

    pools.clone().for_each(|pool| jam(&mut system, &census, pool));
    exhaust_permits(&mut system, &census);
    finish_rounds(&mut system, &census);
    pools.for_each(|pool| last_started::require(&mut system, &census, pool));
    (system, census)
}

fn jam(system: &mut System<Why>, census: &Census, pool: PoolId) {
    let shape = census.world.shape;
    let (busy, queued) = (&census.busy[pool], census.queued(pool));

    // A task is queued only once the base workers are alive, and none exits while it is there.
    // One that is not inside a task could take it.
    let all_stuck = vec![busy.at_least(shape.base_workers(pool))];
    system.either(Why::Jammed(pool), vec![vec![queued.at_most(0)], all_stuck]);

    // A submission is a move unless it blocks. That takes a full queue and `max` workers, none of
    // which can take from the queue or accept a hand-off.
    let nobody = census.submitting_to(pool).at_most(0);
    match (census.world.policy(pool), shape.queue_size(pool)) {
        (Policy::Block, Some(size)) => {
            let full = vec![busy.at_least(shape.max_workers(pool)), queued.at_least(size)];
            system.either(Why::Blocked(pool), vec![vec![nobody], full]);
        }
        _ => system.require(Why::Tally, nobody),
    }
}

/// An `acquire` is a move unless every permit is held.
fn exhaust_permits(system: &mut System<Why>, census: &Census) {
    let mut acquiring = vec![Sum::default(); census.held.len()];
    for (kind, definition) in census.world.shape.scenario.kinds.iter().enumerate() {
        for (step, action) in definition.steps.iter().enumerate() {
            if let Step::Acquire(permit) = *action {
                acquiring[permit] += census.at(kind, step);
            }
        }
    }
    for (permit, acquiring) in acquiring.iter().enumerate() {
        let all_held = vec![census.held[permit].at_least(census.permits(permit))];
        system.either(Why::Exhausted(permit), vec![vec![acquiring.at_most(0)], all_held]);
    }
}

/// Starting a round is a move, so a client with `rounds` has got as far as it can. Unless it can
/// fail or is stuck on the way to a shutdown, the pool is closed, and no submission blocks there.
fn finish_rounds(system: &mut System<Why>, census: &Census) {
    let (world, shape) = (&census.world, census.world.shape);
    for kind in (0..world.traffic.len()).filter(|&kind| world.traffic[kind].must_run()) {
        let mut on_the_way = Sum::default();
        for (step, action) in shape.steps(kind).iter().enumerate() {
            match *action {
                Step::Submit { .. } if world.fails(shape.site_at(kind, step)) => break,
                Step::Shutdown(pool) => {
                    let closed = vec![census.submitting_to(pool).at_most(0)];
                    system.either(Why::Closes(pool), vec![closed, vec![on_the_way.at_least(1)]]);
                }
                _ => on_the_way += census.at(kind, step),
            }
        }
    }
}
