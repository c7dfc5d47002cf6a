//! Lists the moves that are possible in a state, with one candidate for each class of moves.

use fastrand::Rng;

use super::move_class::{
    MOST_LANES, MoveClass, OptionalMove, OptionalMoves, Pressure, ProgramSummary, Stage,
};
use super::ready_tasks::{ReadyTasks, TaskOrder};
use crate::model::{Action, Actions, Move, StationId, TaskId, World};
use crate::program::{Counter, Op};

/// A move that the runner can choose.
#[derive(Clone, Copy)]
pub(super) enum Candidate {
    /// Exactly this move.
    Make(Move),
    /// A move of some task in the ready list with this index. The task is selected only if the
    /// candidate is chosen.
    From(usize, ActionPattern),
}

/// An [`Action`] without the details that depend on the individual task.
#[derive(Clone, Copy)]
pub(super) enum ActionPattern {
    Plain(Action),
    /// Runs or evicts some queued task.
    WithTask,
    /// Chooses by this option of [`MoveClass::Pick`].
    Pick(u32),
}

/// Calls `offer` with a candidate for each class of moves that the tasks and workers can make.
/// Optional moves are offered only if they are in `optional_moves`. Returns whether some candidate
/// is known to be guaranteed.
pub(super) fn offer_all(
    world: &World,
    summary: &ProgramSummary,
    ready_tasks: &ReadyTasks,
    optional_moves: OptionalMoves,
    offer: &mut impl FnMut(MoveClass, Candidate),
) -> bool {
    let mut has_guaranteed_move = false;
    for list in 0..ready_tasks.lists.len() {
        has_guaranteed_move |= offer_list(world, ready_tasks, list, optional_moves, offer);
    }
    for &at in &summary.stations {
        has_guaranteed_move |=
            offer_station(world, at, ready_tasks.ready_workers[at as usize], optional_moves, offer);
    }
    has_guaranteed_move
}

/// Offers the moves of one ready list, whose first task represents all its tasks. Returns whether
/// one of those moves is known to be guaranteed.
fn offer_list(
    world: &World,
    ready_tasks: &ReadyTasks,
    list: usize,
    optional_moves: OptionalMoves,
    offer: &mut impl FnMut(MoveClass, Candidate),
) -> bool {
    let (group, task) = (ready_tasks.lists[list].group, ready_tasks.lists[list].first());
    let (point, actions) = (world.point(task), world.actions(task));
    let is_behind = actions.proceed && is_behind(world, ready_tasks, point.op);
    let is_guaranteed = actions.is_guaranteed && (!is_behind || actions.alternative);
    let usual = match () {
        () if !is_guaranteed => None,
        () if actions.proceed && !is_behind => Some(ActionPattern::Plain(Action::Proceed)),
        () if actions.alternative => Some(ActionPattern::Plain(Action::Alternative)),
        () if actions.with_child || actions.with_queue.is_some() => Some(ActionPattern::WithTask),
        () => actions.give_up.map(|_| ActionPattern::Plain(Action::GiveUp { fails: true })),
    };
    if let Some(pattern) = usual {
        let pressure = match point.op {
            _ if matches!(group.stage, Stage::Starting | Stage::Racing) => Pressure::Low,
            Op::Submit { pool, .. } | Op::Resubmit(pool) => {
                Pressure::on_submit(world, world.target(task, pool))
            }
            Op::Join { .. }
            | Op::Subtract { .. }
            | Op::Add { .. }
            | Op::AwaitAtLeast { .. }
            | Op::Choose
            | Op::Fail
            | Op::Shutdown { .. }
            | Op::AwaitTermination(_)
            | Op::UnknownWait
            | Op::End { .. } => Pressure::on_op(world, point.op),
        };
        offer(MoveClass::Run(group, pressure), Candidate::From(list, pattern));
    }
    if !actions.picks.is_empty() {
        let options = if point.op == Op::Choose { point.branches.len() as u32 } else { 4 };
        for option in 0..options {
            let branch = point.branches.get(option as usize);
            let pressure = branch.map_or(Pressure::Low, |&at| {
                Pressure::on_op(world, world.model.program.points[at].op)
            });
            offer(
                MoveClass::Pick(group, option, pressure),
                Candidate::From(list, ActionPattern::Pick(option)),
            );
        }
    }
    if optional_moves != OptionalMoves::default() {
        let may_steal = actions.with_child || actions.with_queue.is_some();
        let others = [
            (
                OptionalMove::GiveUp,
                actions.give_up.is_some() && actions.may_go_on,
                ActionPattern::Plain(Action::GiveUp { fails: false }),
            ),
            (
                OptionalMove::GiveUpAndFail,
                actions.give_up.is_some(),
                ActionPattern::Plain(Action::GiveUp { fails: true }),
            ),
            (
                OptionalMove::Alternative,
                actions.alternative && actions.proceed,
                ActionPattern::Plain(Action::Alternative),
            ),
            (
                OptionalMove::Steal,
                may_steal && (actions.proceed || !is_guaranteed),
                ActionPattern::WithTask,
            ),
            (OptionalMove::Barge, is_behind, ActionPattern::Plain(Action::Proceed)),
        ];
        for (optional_move, _, pattern) in
            others.into_iter().filter(|it| it.1 && optional_moves.has(it.0))
        {
            offer(MoveClass::Optional(group, optional_move), Candidate::From(list, pattern));
        }
    }
    // In a pool that can lose a wake-up, deciding whether a steal is guaranteed means looking at
    // every task. The runner does that only when it has no other guaranteed move.
    is_guaranteed && !actions.with_queue.is_some_and(|at| world.model.rules(at).misses_wake_ups)
}

/// Returns whether an operation acquires a permit of which another listed task wants more than are
/// free.
fn is_behind(world: &World, ready_tasks: &ReadyTasks, op: Op) -> bool {
    let Op::Subtract { counter: wanted @ Counter::Permit(permit), .. } = op else { return false };
    let free = world.value(permit);
    free < world.model.usage(wanted).most
        && ready_tasks.lists.iter().any(|list| {
            let point = &world.model.program.points[list.group.point];
            point.if_suspended.is_none()
                && matches!(point.op, Op::Subtract { counter, amount, .. } if counter == wanted && amount > free)
        })
}

/// Offers the moves of one station's workers. Returns whether one of those moves is known to be
/// guaranteed.
fn offer_station(
    world: &World,
    at: StationId,
    ready_workers: usize,
    optional_moves: OptionalMoves,
    offer: &mut impl FnMut(MoveClass, Candidate),
) -> bool {
    let (pool, rules) = (world.model.pool(at), world.model.rules(at));
    let mut has_guaranteed_move = false;
    for worker_move in world.worker_moves(at) {
        // In a pool that can lose a wake-up, deciding whether a take is guaranteed means looking at
        // every task. The runner does that only when it has no other guaranteed move.
        has_guaranteed_move |= !(matches!(worker_move, Move::Take(_))
            && rules.misses_wake_ups
            && world.station(at).running() > 0);
        let take = |task| MoveClass::Take(world.kind(task), Pressure::on_take(world, at));
        match worker_move {
            Move::Take(front) => {
                offer(take(front), Candidate::Make(worker_move));
                if let Some(back) = world.newest(at).filter(|_| rules.any_order) {
                    offer(take(back), Candidate::Make(Move::Take(back)));
                }
            }
            Move::Idle(_) => offer(
                MoveClass::Idle(pool, Pressure::on_idle(world, at)),
                Candidate::Make(worker_move),
            ),
            _ => offer(MoveClass::Retire(pool), Candidate::Make(worker_move)),
        }
    }
    if optional_moves.has(OptionalMove::Exit)
        && !rules.is_unlimited()
        && world.allows(Move::Exit(at))
    {
        offer(MoveClass::Exit(pool), Candidate::Make(Move::Exit(at)));
    }
    // Counting the blocked workers is expensive, so it is done only if some workers appear to be
    // blocked.
    let may_be_wanted =
        rules.spares.is_some_and(|it| !it.only_for_blocked || ready_workers < rules.limits.core);
    if optional_moves.has(OptionalMove::Spare) && may_be_wanted && world.allows(Move::Spare(at)) {
        offer(MoveClass::Spare(pool), Candidate::Make(Move::Spare(at)));
    }
    has_guaranteed_move
}

impl ActionPattern {
    /// Fills in the pattern for one task. The caller must check that the task can take the
    /// resulting action.
    pub fn action(
        self,
        world: &World,
        task: TaskId,
        task_order: TaskOrder,
        rng: &mut Rng,
    ) -> Option<Action> {
        match self {
            Self::Plain(action) => Some(action),
            Self::WithTask => {
                let Actions { with_queue, with_child, .. } = world.actions(task);
                let newest = task_order == TaskOrder::Newest
                    || (task_order == TaskOrder::Random && rng.bool());
                let queued = with_queue
                    .and_then(|at| if newest { world.newest(at) } else { world.queue(at).next() });
                let child = || world.runnable_children(task).next().filter(|_| with_child);
                queued.or_else(child).map(Action::WithTask)
            }
            Self::Pick(option) => Some(Action::Pick(pick(world, task, option, rng)?)),
        }
    }
}

/// Converts an option of [`MoveClass::Pick`] to the number that the task picks.
///
/// - For an `either`, the option is the branch.
/// - For a range, the options 0 to 3 are the highest count, a random count, the lowest count above
///   0, and the lowest count.
/// - For a lane, they are the task's own lane, a random lane, the least busy lane, and the first
///   lane.
fn pick(world: &World, task: TaskId, option: u32, rng: &mut Rng) -> Option<u64> {
    let picks = Some(world.actions(task).picks).filter(|picks| !picks.is_empty())?;
    let (Op::Submit { pool, .. } | Op::Resubmit(pool)) = world.point(task).op else {
        return Some(option.into());
    };
    if world.has_private_choice(task) {
        let some = picks.start.max(1);
        return Some([picks.end - 1, rng.u64(picks.clone()), some, picks.start][option as usize]);
    }
    let lanes = world.model.stations_of[pool].clone();
    let usable = lanes.start..lanes.start + lanes.len().min(MOST_LANES) as StationId;
    let work = |&at: &StationId| world.station(at).queued + world.station(at).running();
    let least_busy = usable.clone().min_by_key(work);
    let lane = match option {
        0 => world.host(task).filter(|at| usable.contains(at)).or(least_busy)?,
        1 => rng.u32(usable),
        2 => least_busy?,
        _ => lanes.start,
    };
    Some((lane - lanes.start).into())
}
