//! The rules that every deadlock satisfies, in addition to the rules of every state.

use std::ops::Range;

use super::assumptions::Assumptions;
use super::counts::{Counts, Total};
use super::cycles::{Condition, WaitCycles};
use super::label::Label;
use super::position::{Placement, Position};
use super::routes::LocationId;
use super::solver::{Effort, Sum, System};
use super::{last_started, signals};
use crate::program::Op;
use crate::scenario::PoolId;

/// Builds a system that every deadlock in this group of cycles satisfies, provided that no earlier
/// cycle has a deadlock.
///
/// Once the effort is spent, the remaining rules are left out. The solver then gives up on the
/// system.
pub fn deadlock<'a>(
    given: &Assumptions<'a>,
    cycles: &WaitCycles,
    group: Range<usize>,
    effort: &Effort,
) -> (System<Label>, Counts<'a>) {
    let mut system = System::new();
    let counts = Counts::new(&mut system, given.clone(), cycles.scope(group.clone()));
    let in_cycles = cycles.nodes(group).map(|node| match node {
        Condition::At(position) => counts.at(position.location, |it| it == position),
        Condition::Jammed(pool) => counts.total(Total::Queued(pool)),
        Condition::Kind(_) | Condition::Inline(..) | Condition::Stolen(_) | Condition::Held(_) => {
            Sum::default()
        }
    });
    system.require(Label::Definition, in_cycles.sum::<Sum>().at_least(1));

    let has_time = |_: &usize| !effort.is_spent();
    let pools = (0..given.closes.len()).take_while(has_time);
    for pool in pools.clone() {
        add_queue_rules(&mut system, &counts, pool);
        add_shutdown_rules(&mut system, &counts, pool);
    }
    for permit in (0..given.overflows.times_out.len()).take_while(has_time) {
        let nobody = counts.acquiring(permit).into_values().sum::<Sum>().at_most(0);
        let options = [vec![nobody]].into_iter().chain(counts.shortages(permit));
        system.either(Label::Exhausted(permit), options.collect());
    }
    signals::require(&mut system, &counts, effort);
    forbid_forward_cycle(&mut system, &counts);
    if given.closes.len() * given.routes.locations.len() <= last_started::MAX_SIZE {
        pools.for_each(|pool| last_started::require(&mut system, &counts, pool));
    }
    (system, counts)
}

/// Adds the rules about queued tasks and blocked submissions in one pool.
fn add_queue_rules(system: &mut System<Label>, counts: &Counts, pool: PoolId) {
    let given = &counts.given;
    let (busy, queued) = (counts.total(Total::Busy(pool)), counts.total(Total::Queued(pool)));
    let all_stuck = (busy.clone() + &counts.unstarted[pool]).at_least(given.workers_to_jam(pool));
    let mut all_stuck = vec![all_stuck];
    all_stuck.extend(
        (given.may_strand_tasks(pool) && given.only_own_workers_shut_down(pool))
            .then(|| busy.at_least(1)),
    );
    system.either(Label::Jammed(pool), vec![vec![queued.at_most(0)], all_stuck]);

    // The pool can start a spare worker and a waiter can steal. So a task stays queued only if some
    // worker is in a wait that allows neither, or if the pool has all its spares.
    if given.has_waits_that_keep_queue_moving(pool) && !counts.scope.kinds.contains(&false) {
        let in_the_way = counts.anywhere(|it| {
            it.is_running()
                && it.place.host() == Some(pool)
                && !given.routes.keeps_queue_moving(it.location, pool)
        });
        let mut options = vec![vec![queued.at_most(0)], vec![in_the_way.at_least(1)]];
        options.extend(given.spares_limit(pool).map(|most| vec![busy.at_least(most)]));
        system.either(Label::Jammed(pool), options);
    }

    // A submission can always proceed unless it blocks. It blocks only in an open pool that has a
    // full queue and `max` workers, none of which can take from the queue or accept a hand-off.
    let nobody = vec![counts.submitting_to(pool).at_most(0)];
    let full = given.full_queue(pool).map(|size| {
        let no_worker = busy.at_least(given.workers_to_block(pool));
        vec![no_worker, queued.at_least(size), counts.open[pool].at_least(1)]
    });
    system.either(Label::Blocked(pool), [nobody].into_iter().chain(full).collect());

    // A waiter that must steal is not stuck while any task is queued.
    if given.is_stolen_from[pool] {
        let thieves = counts.anywhere(|it| {
            it.is_running()
                && it.place.host() == Some(pool)
                && given.routes.must_steal(it.location, pool)
        });
        system.either(Label::Steals(pool), vec![vec![queued.at_most(0)], vec![thieves.at_most(0)]]);
    }
}

/// Adds the rules about the shutdown and termination of one pool.
fn add_shutdown_rules(system: &mut System<Label>, counts: &Counts, pool: PoolId) {
    let (given, routes) = (&counts.given, counts.given.routes);
    if !given.closes[pool] {
        return;
    }
    let (open, queued) = (&counts.open[pool], counts.total(Total::Queued(pool)));
    let awaiting =
        counts.anywhere(|it| routes.locations[it.location].op == Op::AwaitTermination(pool));
    let unfinished = counts.total(Total::Busy(pool)) + &queued + open;
    system.either(
        Label::Terminates(pool),
        vec![vec![awaiting.at_most(0)], vec![unfinished.at_least(1)]],
    );
    require_zero_after_shutdown(
        system,
        counts,
        pool,
        |op| matches!(op, Op::Shutdown { pool: it, .. } if it == pool),
        open,
    );

    // A shutdown with `now` empties the queue permanently, and ends every wait that an interrupt is
    // certain to end.
    if given.closes_now[pool] {
        let interruptible = counts.anywhere(|it| {
            let point = &routes.program.points[routes.locations[it.location].point];
            it.is_running()
                && it.place.host() == Some(pool)
                && point.early_exits.interrupt_is_certain
        });
        let ended = if given.queues_late(pool) { interruptible } else { interruptible + queued };
        require_zero_after_shutdown(
            system,
            counts,
            pool,
            |op| op == Op::Shutdown { pool, now: true },
            &ended,
        );
    }
}

/// Requires `ended` to be zero whenever the counts show that the pool has been shut down.
///
/// The counts show a shutdown in two cases. In the first, a task is at a location that every path
/// reaches only through the shutdown step. In the second, the step belongs to a client with
/// `rounds`. Such a client can always start a round, so it has done the step unless it can end
/// without the step or is stuck before it.
fn require_zero_after_shutdown(
    system: &mut System<Label>,
    counts: &Counts,
    pool: PoolId,
    closes: impl Fn(Op) -> bool,
    ended: &Sum,
) {
    let (given, routes) = (&counts.given, counts.given.routes);
    let is_closing = |location: LocationId| closes(routes.locations[location].op);
    for kind in counts.kinds().filter(|&kind| routes.locations_of(kind).any(is_closing)) {
        let locations = routes.locations_of(kind);
        let before = given.reachable(kind, |it| it == locations.start, |it, _| !is_closing(it));
        let on_the_way: Sum = before.iter().map(|&location| counts.all_at(location)).sum();
        let past = locations.map(|location| counts.all_at(location)).sum::<Sum>() - &on_the_way;
        let mut not_yet = vec![past.at_most(0)];
        let must_run = given.traffic[kind].rounds.is_some() && !before.is_empty();
        if must_run && before.iter().all(|&location| !routes.locations[location].exits.is_empty()) {
            not_yet.push(on_the_way.at_least(1));
        }
        system.either(Label::Closes(pool), vec![vec![ended.at_most(0)], not_yet]);
    }
}

/// Requires some wait not to go forward, since forward waits form no cycle (see `cycles`). The
/// other rules already imply this unless some wait steals.
fn forbid_forward_cycle(system: &mut System<Label>, counts: &Counts) {
    let (given, routes) = (&counts.given, counts.given.routes);
    if !given.is_stolen_from.contains(&true) || counts.scope.kinds.contains(&false) {
        return;
    }
    let is_join = |it: Position| matches!(routes.locations[it.location].op, Op::Join { .. });
    let mut others = counts.anywhere(|it| {
        (it.is_running() && !is_join(it))
            || matches!(it.place, Placement::Queued(_) | Placement::Dropped)
    });
    for join in 0..routes.locations.len() {
        for (pending, children) in counts.awaited(join) {
            others += counts.out_of_reach(join, pending.site, children);
            if !pending.is_fresh {
                others += &children.started;
            }
        }
    }
    let nobody = counts.anywhere(|_| true).at_most(0);
    system.either(Label::NoForwardCycle, vec![vec![nobody], vec![others.at_least(1)]]);
}
