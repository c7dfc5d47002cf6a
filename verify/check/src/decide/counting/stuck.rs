//! The rules that a deadlock obeys, on top of those of any state.

use std::ops::Range;

use super::assumptions::Assumptions;
use super::counts::{Counts, Total};
use super::knots::{Knots, Node};
use super::position::{Place, Position};
use super::routes::StationId;
use super::solver::{Effort, Sum, System};
use super::why::Why;
use super::{last_started, signals};
use crate::program::Op;
use crate::scenario::PoolId;

/// A system that every deadlock in a group of knots solves, if there is none in an earlier knot.
///
/// Once the effort is spent the remaining rules are left out, and the system will not be solved.
pub fn deadlock<'a>(
    given: &Assumptions<'a>,
    knots: &Knots,
    group: Range<usize>,
    effort: &Effort,
) -> (System<Why>, Counts<'a>) {
    let mut system = System::new();
    let counts = Counts::new(&mut system, given.clone(), knots.scope(group.clone()));
    let in_knots = knots.nodes(group).map(|node| match node {
        Node::At(position) => counts.at(position.station, |it| it == position),
        Node::Jammed(pool) => counts.total(Total::Queued(pool)),
        Node::Kind(_) | Node::Inline(..) | Node::Stolen(_) | Node::Held(_) => Sum::default(),
    });
    system.require(Why::Meaning, in_knots.sum::<Sum>().at_least(1));

    let has_time = |_: &usize| !effort.is_spent();
    let pools = (0..given.closes.len()).take_while(has_time);
    for pool in pools.clone() {
        jam(&mut system, &counts, pool);
        shut_down(&mut system, &counts, pool);
    }
    for permit in (0..given.overflows.times_out.len()).take_while(has_time) {
        let nobody = counts.acquiring(permit).into_values().sum::<Sum>().at_most(0);
        let options = [vec![nobody]].into_iter().chain(counts.shortages(permit));
        system.either(Why::Exhausted(permit), options.collect());
    }
    signals::require(&mut system, &counts, effort);
    youngest(&mut system, &counts);
    if given.closes.len() * given.routes.stations.len() <= last_started::MAX_SIZE {
        pools.for_each(|pool| last_started::require(&mut system, &counts, pool));
    }
    (system, counts)
}

fn jam(system: &mut System<Why>, counts: &Counts, pool: PoolId) {
    let given = &counts.given;
    let (busy, queued) = (counts.total(Total::Busy(pool)), counts.total(Total::Queued(pool)));
    let all_stuck = (busy.clone() + &counts.unstarted[pool]).at_least(given.workers_to_jam(pool));
    let mut all_stuck = vec![all_stuck];
    all_stuck
        .extend((given.strands(pool) && given.outlasts_closing(pool)).then(|| busy.at_least(1)));
    system.either(Why::Jammed(pool), vec![vec![queued.at_most(0)], all_stuck]);

    // Starting a spare is a move, and so is stealing, unless another worker is in the way.
    if given.has_harmless_waits(pool) && !counts.scope.kinds.contains(&false) {
        let in_the_way = counts.anywhere(|it| {
            it.is_running()
                && it.place.host() == Some(pool)
                && !given.routes.spares_the_queue(it.station, pool)
        });
        let mut options = vec![vec![queued.at_most(0)], vec![in_the_way.at_least(1)]];
        options.extend(given.spares_limit(pool).map(|most| vec![busy.at_least(most)]));
        system.either(Why::Jammed(pool), options);
    }

    // A submission is a move unless it blocks. That takes an open pool with a full queue and `max`
    // workers, none of which can take from the queue or accept a hand-off.
    let nobody = vec![counts.submitting_to(pool).at_most(0)];
    let full = given.full_queue(pool).map(|size| {
        let no_worker = busy.at_least(given.workers_to_block(pool));
        vec![no_worker, queued.at_least(size), counts.open[pool].at_least(1)]
    });
    system.either(Why::Blocked(pool), [nobody].into_iter().chain(full).collect());

    // Stealing is a move.
    if given.is_stolen_from[pool] {
        let thieves = counts.anywhere(|it| {
            it.is_running()
                && it.place.host() == Some(pool)
                && given.routes.must_steal(it.station, pool)
        });
        system.either(Why::Steals(pool), vec![vec![queued.at_most(0)], vec![thieves.at_most(0)]]);
    }
}

fn shut_down(system: &mut System<Why>, counts: &Counts, pool: PoolId) {
    let (given, routes) = (&counts.given, counts.given.routes);
    if !given.closes[pool] {
        return;
    }
    let (open, queued) = (&counts.open[pool], counts.total(Total::Queued(pool)));
    let awaiting = counts.anywhere(|it| routes.stations[it.station].op == Op::AwaitClosed(pool));
    let unfinished = counts.total(Total::Busy(pool)) + &queued + open;
    system.either(
        Why::Terminates(pool),
        vec![vec![awaiting.at_most(0)], vec![unfinished.at_least(1)]],
    );
    once_passed(
        system,
        counts,
        pool,
        |op| matches!(op, Op::Close { pool: it, .. } if it == pool),
        open,
    );

    // `now` empties the queue for good, and ends every wait that an interrupt is a way out of.
    if given.closes_now[pool] {
        let interruptible = counts.anywhere(|it| {
            let point = &routes.program.points[routes.stations[it.station].point];
            it.is_running() && it.place.host() == Some(pool) && point.escapes.interrupt_frees
        });
        let ended = if given.queues_late(pool) { interruptible } else { interruptible + queued };
        once_passed(system, counts, pool, |op| op == Op::Close { pool, now: true }, &ended);
    }
}

/// Requires `ended` to be zero if it shows that some operation which `closes` has been done.
///
/// It has if a task is where every way leads through one. And starting a round is a move, so a
/// client with `rounds` has got as far as it can: to such an operation, unless it can end without
/// one or is stuck on the way.
fn once_passed(
    system: &mut System<Why>,
    counts: &Counts,
    pool: PoolId,
    closes: impl Fn(Op) -> bool,
    ended: &Sum,
) {
    let (given, routes) = (&counts.given, counts.given.routes);
    let is_closing = |station: StationId| closes(routes.stations[station].op);
    for kind in counts.kinds().filter(|&kind| routes.stations_of(kind).any(is_closing)) {
        let stations = routes.stations_of(kind);
        let before = given.reachable(kind, |it| it == stations.start, |it, _| !is_closing(it));
        let on_the_way: Sum = before.iter().map(|&station| counts.all_at(station)).sum();
        let past = stations.map(|station| counts.all_at(station)).sum::<Sum>() - &on_the_way;
        let mut not_yet = vec![past.at_most(0)];
        let must_run = given.traffic[kind].rounds.is_some() && !before.is_empty();
        if must_run && before.iter().all(|&station| !routes.stations[station].exits.is_empty()) {
            not_yet.push(on_the_way.at_least(1));
        }
        system.either(Why::Closes(pool), vec![vec![ended.at_most(0)], not_yet]);
    }
}

/// Waits that go forward form no cycle, as `knots` explains, so some wait does not. Without stealing
/// the other rules show this.
fn youngest(system: &mut System<Why>, counts: &Counts) {
    let (given, routes) = (&counts.given, counts.given.routes);
    if !given.is_stolen_from.contains(&true) || counts.scope.kinds.contains(&false) {
        return;
    }
    let is_join = |it: Position| matches!(routes.stations[it.station].op, Op::Join { .. });
    let mut others = counts.anywhere(|it| {
        (it.is_running() && !is_join(it)) || matches!(it.place, Place::Queued(_) | Place::Dropped)
    });
    for join in 0..routes.stations.len() {
        for (pending, children) in counts.awaited(join) {
            others += counts.out_of_reach(join, pending.site, children);
            if !pending.is_fresh {
                others += &children.started;
            }
        }
    }
    let nobody = counts.anywhere(|_| true).at_most(0);
    system.either(Why::Youngest, vec![vec![nobody], vec![others.at_least(1)]]);
}
