//! Finds the overflows that can happen: which pools grow, which submissions reach the rejection
//! policy, and which `acquire` steps time out.
//!
//! The argument is an induction over time. Suppose that some run has an overflow outside the
//! current set, and consider the first such overflow. Until that moment the set was correct, so the
//! state at that moment satisfies the rules that assume the set. If those rules exclude every state
//! in which a new overflow could happen, no run exceeds the set. Otherwise the overflow is added
//! and the search is repeated, because one overflow can cause another.

use super::assumptions::{Assumptions, Overflows};
use super::counts::{Counts, Scope, Total};
use super::label::Label;
use super::solver::{Answer, Effort, Inequality, Sum, System};
use super::{history, signals};
use crate::program::{Counter, Op, PointId};
use crate::scenario::{PermitId, Policy, PoolId, Wait};

/// If more points than this submit to a pool, an overflow at one point is assumed at all of them.
const FEW_SUBMIT_POINTS: usize = 8;

/// Adds every possible overflow to `given`. If the effort runs out, it assumes all the remaining
/// overflows.
pub fn add_possible(given: &mut Assumptions, effort: &Effort) {
    let (pools, permits) = (given.closes.len(), given.overflows.times_out.len());
    // `unchanged` is how many pools and permits in a row have added nothing to the current
    // assumptions.
    let (mut next, mut unchanged) = (0_usize, 0);
    while unchanged < pools + permits {
        effort.spend(given.routes.locations.len());
        if effort.is_spent() {
            return *given = given.with(worst(given));
        }
        let mut overflows = given.overflows.clone();
        match next.checked_sub(pools) {
            None => extend(given, next, &mut overflows, effort),
            Some(permit) => overflows.times_out[permit] |= may_time_out(given, permit, effort),
        }
        if overflows == given.overflows {
            (next, unchanged) = ((next + 1) % (pools + permits), unchanged + 1);
        } else {
            (*given, unchanged) = (given.with(overflows), 0);
        }
    }
}

/// Every overflow that some load could bring about.
pub fn worst(given: &Assumptions) -> Overflows {
    let mut overflows = given.overflows.clone();
    (0..given.closes.len()).for_each(|pool| assume_all(given, pool, &mut overflows));
    overflows.times_out.fill(true);
    overflows
}

/// Assumes every overflow of one pool.
pub fn assume_all(given: &Assumptions, pool: PoolId, overflows: &mut Overflows) {
    overflows.grows[pool] = may_grow(given, pool);
    if may_saturate(given, pool) {
        given.routes.submit_points[pool]
            .iter()
            .for_each(|&point| overflows.saturates[point] = true);
    }
}

fn may_grow(given: &Assumptions, pool: PoolId) -> bool {
    given.full_queue(pool).is_some() && given.max_workers(pool) > given.core_workers(pool)
}

/// Whether a submission can be rejected, dropped or run by its submitter. The `block` policy does
/// none of these, and the rules of a deadlock already cover a blocked submitter.
fn may_saturate(given: &Assumptions, pool: PoolId) -> bool {
    given.rules(pool).can_fill() && given.rules(pool).policy != Policy::Block
}

/// Adds to `overflows` at least one new effect of this pool's full queue, if any is possible.
fn extend(given: &Assumptions, pool: PoolId, overflows: &mut Overflows, effort: &Effort) {
    let submit_points = &given.routes.submit_points[pool];
    let may_start_to_grow = may_grow(given, pool) && !overflows.grows[pool];
    let is_in_doubt = |&point: &PointId| {
        given.is_point_reached(point)
            && (may_start_to_grow || (may_saturate(given, pool) && !overflows.saturates[point]))
    };
    let points: Vec<PointId> = submit_points.iter().copied().filter(is_in_doubt).collect();
    if points.is_empty() || !has_submissions_to_overflow(given, pool) {
        return;
    }
    // The task that `discard-oldest` drops may have been submitted at any point.
    let are_alike = given.rules(pool).policy == Policy::DiscardOldest
        || submit_points.len() > FEW_SUBMIT_POINTS;
    let overflowing = submitting_to_full_queue(given, pool, points, !are_alike, effort);
    if overflowing.is_empty() {
        return;
    }
    if may_start_to_grow {
        // The state that was found is still possible with more workers. So the same points reach
        // the policy, unless there are too few submissions to start all those workers first.
        overflows.grows[pool] = true;
        if !has_submissions_to_overflow(&given.with(overflows.clone()), pool) {
            return;
        }
    }
    let affected = if are_alike { submit_points } else { &overflowing };
    affected.iter().for_each(|&point| overflows.saturates[point] |= may_saturate(given, pool));
}

/// Whether a whole run makes enough submissions for one of them to find no room in this pool.
fn has_submissions_to_overflow(given: &Assumptions, pool: PoolId) -> bool {
    let in_all = given.submissions(&mut given.routes.submit_points[pool].iter().copied());
    in_all.is_none() || in_all > given.submissions_to_overflow(pool)
}

/// Some of the `points` that may submit while the pool is open and its queue is full. The result is
/// empty only if no point can. With `wants_all`, one state that shows all the points is tried first,
/// which usually saves solving a system for each point.
///
/// The state places no condition on the workers. An idle worker adds no room to the queue, a worker
/// that has ended its task can still miss a hand-off, and a racing submission counts workers later.
fn submitting_to_full_queue(
    given: &Assumptions,
    pool: PoolId,
    mut points: Vec<PointId>,
    wants_all: bool,
    effort: &Effort,
) -> Vec<PointId> {
    let Some(size) = given.full_queue(pool) else { return Vec::new() };
    let submit_points = &given.routes.submit_points[pool];
    // Each group of points needs a task that is about to submit.
    let solve = |groups: std::slice::Chunks<PointId>| {
        let counts_all = Scope::counts_all(given) && are_kinds_coupled(given);
        solve_running(given.while_open(pool), submit_points, counts_all, effort, |counts| {
            let submitting = |group: &[PointId]| {
                group.iter().map(|&point| counts.submitting(point)).sum::<Sum>().at_least(1)
            };
            let is_full = counts.total(Total::Queued(pool)).at_least(size);
            vec![groups.map(submitting).chain([is_full]).collect()]
        })
    };
    if wants_all && points.len() > 1 && matches!(solve(points.chunks(1)).0, Answer::Solution(_)) {
        return points;
    }
    match solve(points.chunks(points.len())) {
        (Answer::Contradiction(_), _) => points.clear(),
        (Answer::Solution(state), counts) => {
            points.retain(|&it| state.value(&counts.submitting(it)) > 0)
        }
        (Answer::Undecided, _) => {}
    }
    points
}

/// Whether tasks that never lead to a pool can still limit how full its queue gets. That takes a
/// signal, a callback, a wait that steals or a shutdown. Without these, it is enough to count the
/// kinds that lead to the pool.
fn are_kinds_coupled(given: &Assumptions) -> bool {
    let program = given.routes.program;
    given.routes.tracks_hosts
        || !program.scenario.signals.is_empty()
        || program.points.iter().any(|it| matches!(it.op, Op::Join { how: Wait::Callback, .. }))
}

/// Whether an `acquire` with a time-out may be blocked.
fn may_time_out(given: &Assumptions, permit: PermitId, effort: &Effort) -> bool {
    let points = &given.routes.program.points;
    let acquires: Vec<PointId> = (0..points.len())
        .filter(|&it| matches!(points[it].op, Op::Subtract { counter, .. } if counter == Counter::Permit(permit)))
        .collect();
    let timed = || acquires.iter().filter(|&&point| points[point].early_exits.timeout);
    if given.overflows.times_out[permit] || timed().next().is_none() {
        return false;
    }
    let counts_all = Scope::counts_all(given);
    let (answer, _) = solve_running(given.clone(), &acquires, counts_all, effort, |counts| {
        let waiting: Sum = timed().map(|&point| counts.at_point(point, |_| true)).sum();
        let mut shortages = counts.shortages(permit);
        shortages.iter_mut().for_each(|shortage| shortage.push(waiting.at_least(1)));
        shortages
    });
    !matches!(answer, Answer::Contradiction(_))
}

/// Looks for a running state in which one of the `options` holds. It counts the kinds that lead to
/// the `points`, or every kind if `counts_all` is set.
fn solve_running<'a>(
    given: Assumptions<'a>,
    points: &[PointId],
    counts_all: bool,
    effort: &Effort,
    options: impl FnOnce(&Counts) -> Vec<Vec<Inequality>>,
) -> (Answer<Label>, Counts<'a>) {
    let program = given.routes.program;
    let mut kinds = vec![counts_all; program.code.len()];
    points.iter().for_each(|&point| kinds[program.points[point].kind] = true);
    let (mut system, scope) = (System::new(), Scope::running(&given, kinds));
    let counts = Counts::new(&mut system, given, scope);
    signals::require(&mut system, &counts, effort);
    system.either(Label::Definition, options(&counts));
    (history::solve(&mut system, &counts, effort), counts)
}
