//! Finds the least set of overflows that no run can exceed.
//!
//! Suppose that some run has an overflow outside the set, and take the first such overflow. Until
//! then the set was right, so the state at that time satisfies the rules that assume the set. If
//! those rules exclude every state in which a new overflow could happen, no run exceeds the set.
//! Otherwise the overflow is added, and the search is repeated, since one overflow can cause
//! another.

use super::assumptions::{Assumptions, Overflows};
use super::counts::{Counts, Scope, Total};
use super::label::Label;
use super::solver::{Answer, Effort, Inequality, Sum, System};
use super::{history, signals};
use crate::program::{Counter, Op, PointId};
use crate::scenario::{PermitId, Policy, PoolId};

/// If more points than this submit to a pool, they are not told apart.
const FEW_INLETS: usize = 8;

/// Adds every overflow that the others may lead to; once the effort is spent, all that are left.
pub fn close_over(given: &mut Assumptions, effort: &Effort) {
    let (pools, permits) = (given.closes.len(), given.overflows.times_out.len());
    // How many pools and permits in a row are known to add nothing to the assumptions as they are.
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

/// Assumes the worst of one pool.
pub fn assume_all(given: &Assumptions, pool: PoolId, overflows: &mut Overflows) {
    overflows.grows[pool] = may_grow(given, pool);
    if may_saturate(given, pool) {
        given.routes.inlets[pool].iter().for_each(|&point| overflows.saturates[point] = true);
    }
}

fn may_grow(given: &Assumptions, pool: PoolId) -> bool {
    given.full_queue(pool).is_some() && given.max_workers(pool) > given.core_workers(pool)
}

/// A submitter that blocks changes nothing, and the rules of a deadlock cover it.
fn may_saturate(given: &Assumptions, pool: PoolId) -> bool {
    given.rules(pool).can_fill() && given.rules(pool).policy != Policy::Block
}

/// Adds something new that a pool's full queue may lead to, if there is anything.
fn extend(given: &Assumptions, pool: PoolId, overflows: &mut Overflows, effort: &Effort) {
    let inlets = &given.routes.inlets[pool];
    let mut points: Vec<_> =
        inlets.iter().copied().filter(|&it| given.is_point_reached(it)).collect();
    if may_grow(given, pool) && !overflows.grows[pool] {
        overflows.grows[pool] = !overflowing(given, pool, points, effort).is_empty();
    } else if may_saturate(given, pool) {
        points.retain(|&point| !overflows.saturates[point]);
        let saturating = overflowing(given, pool, points, effort);
        // The task that `discard-oldest` drops may be any point's.
        let are_alike =
            given.rules(pool).policy == Policy::DiscardOldest || inlets.len() > FEW_INLETS;
        let affected = if are_alike && !saturating.is_empty() { inlets } else { &saturating };
        affected.iter().for_each(|&point| overflows.saturates[point] = true);
    }
}

/// Some of these points that may submit while the pool is open and its queue is full; none only if
/// none can.
///
/// Nothing is asked of the workers. An idle one is not room in the queue, one that has ended its
/// task can still miss a hand-off, and a submission that races counts them later.
fn overflowing(
    given: &Assumptions,
    pool: PoolId,
    mut points: Vec<PointId>,
    effort: &Effort,
) -> Vec<PointId> {
    let inlets = &given.routes.inlets[pool];
    let Some(size) = given.full_queue(pool).filter(|_| !points.is_empty()) else {
        return Vec::new();
    };
    let in_all = given.submissions(&mut inlets.iter().copied());
    if in_all.is_some() && in_all <= given.submissions_to_overflow(pool) {
        return Vec::new();
    }
    let (answer, counts) = count_running(given.while_open(pool), inlets, effort, |counts| {
        let submitting: Sum = points.iter().map(|&point| counts.submitting(point)).sum();
        vec![vec![submitting.at_least(1), counts.total(Total::Queued(pool)).at_least(size)]]
    });
    match answer {
        Answer::Contradiction(_) => points.clear(),
        Answer::Solution(state) => points.retain(|&it| state.value(&counts.submitting(it)) > 0),
        Answer::Undecided => {}
    }
    points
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
    let (answer, _) = count_running(given.clone(), &acquires, effort, |counts| {
        let waiting: Sum = timed().map(|&point| counts.at_point(point, |_| true)).sum();
        let mut shortages = counts.shortages(permit);
        shortages.iter_mut().for_each(|shortage| shortage.push(waiting.at_least(1)));
        shortages
    });
    !matches!(answer, Answer::Contradiction(_))
}

/// Looks for any state in which one of some options holds, of the tasks that have these points.
fn count_running<'a>(
    given: Assumptions<'a>,
    points: &[PointId],
    effort: &Effort,
    options: impl FnOnce(&Counts) -> Vec<Vec<Inequality>>,
) -> (Answer<Label>, Counts<'a>) {
    let program = given.routes.program;
    let mut kinds = vec![false; program.code.len()];
    points.iter().for_each(|&point| kinds[program.points[point].kind] = true);
    let (mut system, scope) = (System::new(), Scope::running(&given, kinds));
    let counts = Counts::new(&mut system, given, scope);
    signals::require(&mut system, &counts, effort);
    system.either(Label::Meaning, options(&counts));
    (history::solve(&mut system, &counts, effort), counts)
}
