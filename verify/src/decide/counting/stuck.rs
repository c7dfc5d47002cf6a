//! The rules that a deadlock obeys, on top of those of any state.

use super::Why;
use super::census::{Census, Moment};
use super::shape::SiteId;
use super::solver::{Sum, System};
use super::world::{Place, World};
use crate::scenario::{KindId, Policy, PoolId, Step, Wait};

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
    pools.for_each(|pool| last_started(&mut system, &census, pool));
    (system, census)
}

/// The threads that are about to submit to a pool.
fn submitting(census: &Census, pool: PoolId) -> Sum {
    census.world.shape.sites_to[pool].iter().map(|&site| census.submitting(site)).sum()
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
    let nobody = submitting(census, pool).at_most(0);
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
                    let closed = vec![submitting(census, pool).at_most(0)];
                    system.either(Why::Closes(pool), vec![closed, vec![on_the_way.at_least(1)]]);
                }
                _ => on_the_way += census.at(kind, step),
            }
        }
    }
}

/// Take the last time that a worker of a jammed pool got a task or exited. If it got a task, it
/// has not been idle since, or it would have got another or could now. So its bottom task began
/// or resumed after that time, and nothing that it has submitted to the pool since has reached a
/// worker: unless such a child has another way out of the queue, all of them are still there.
fn last_started(system: &mut System<Why>, census: &Census, pool: PoolId) {
    let (world, shape) = (&census.world, census.world.shape);
    let why = Why::LastStarted(pool);
    let stays_queued = |site: SiteId| {
        shape.sites[site].pool == pool && !world.runs_inline(site) && !world.drops(site)
    };
    if !shape.sites_to[pool].iter().any(|&site| stays_queued(site)) {
        return;
    }

    let mut last_anywhere = Sum::default();
    for (kind, steps) in census.placed.iter().enumerate() {
        // The sites that it has passed since it can last have resumed.
        let mut passed: Vec<SiteId> = Vec::new();
        for (step, action) in shape.steps(kind).iter().enumerate() {
            if let Some((_, here)) = steps[step].iter().find(|it| it.0 == Place::Worker(pool)) {
                let last = system.unknown();
                system.require(why, last.at_most(here));
                keep_queued(system, census, why, &last, (kind, step), &passed);
                last_anywhere += last;
            }
            match action {
                Step::Submit { .. } => {
                    passed.extend(Some(shape.site_at(kind, step)).filter(|&it| stays_queued(it)));
                }
                Step::Wait(Wait::Callback) => passed.clear(),
                _ => {}
            }
        }
    }

    let jammed = census.queued(pool) + submitting(census, pool);
    let mut options = vec![vec![jammed.at_most(0)], vec![last_anywhere.at_least(1)]];
    if world.overflows.grows[pool] {
        // The last of those events can be an exit only if there was a spare worker, now gone.
        options.push(vec![census.busy[pool].at_most(shape.max_workers(pool) - 1)]);
    }
    system.either(why, options);
}

/// Requires that `last` tasks at a step have all their children of the `passed` sites queued.
fn keep_queued(
    system: &mut System<Why>,
    census: &Census,
    why: Why,
    last: &Sum,
    (kind, step): (KindId, usize),
    passed: &[SiteId],
) {
    let shape = census.world.shape;
    let mut awaited = Sum::default();
    for &id in passed {
        let (site, brood) = (&shape.sites[id], &census.broods[id]);
        let children = last * site.count;
        match site.wait {
            Some(wait) if wait < step => system.require(why, last.at_most(0)),
            Some(wait) if wait == step => {
                system.require(why, brood.awaited.queued.at_least(&children));
                awaited += children;
            }
            _ => system.require(why, brood.others.queued.at_least(children)),
        }
    }
    if !awaited.is_nothing() {
        // Each of the other waiters still needs a child of its own.
        let sites = shape.awaited_at(kind, step);
        let children: Sum = sites.map(|site| census.broods[site].awaited.all()).sum();
        system.require(why, children.at_least(awaited + census.waiters(kind, step) - last));
    }
}
