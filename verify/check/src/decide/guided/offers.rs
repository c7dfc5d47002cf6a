//! The moves that are possible in a state, one for each class.

use fastrand::Rng;

use super::choice::{Choice, MOST_LANES, OptionalMove, OptionalMoves, Pressure, Stage, Survey};
use super::lineup::{Lineup, Turns};
use crate::model::{Move, StationId, TaskId, Way, Ways, World};
use crate::program::{Counter, Op};

/// What to do next.
#[derive(Clone, Copy)]
pub(super) enum Offer {
    Make(Move),
    /// Move a task of the line at this place.
    From(usize, Manner),
}

/// A [`Way`], less what depends on the very task.
#[derive(Clone, Copy)]
pub(super) enum Manner {
    Plain(Way),
    /// With some queued task.
    With,
    /// By this option of [`Choice::Pick`].
    Pick(u32),
}

/// Offers each class of move that tasks and workers have, if it is a way out or one of `optional_moves`.
/// Says whether there is a way out among them.
pub(super) fn offer_all(
    world: &World,
    survey: &Survey,
    lineup: &Lineup,
    optional_moves: OptionalMoves,
    offer: &mut impl FnMut(Choice, Offer),
) -> bool {
    let mut has_way_out = false;
    for line in 0..lineup.lines.len() {
        has_way_out |= offer_line(world, lineup, line, optional_moves, offer);
    }
    for &at in &survey.stations {
        has_way_out |=
            offer_station(world, at, lineup.ready_workers[at as usize], optional_moves, offer);
    }
    has_way_out
}

fn offer_line(
    world: &World,
    lineup: &Lineup,
    line: usize,
    optional_moves: OptionalMoves,
    offer: &mut impl FnMut(Choice, Offer),
) -> bool {
    let (group, task) = (lineup.lines[line].group, lineup.lines[line].first());
    let (point, ways) = (world.point(task), world.ways(task));
    let is_behind = ways.go && is_behind(world, lineup, point.op);
    let is_free = ways.is_free && (!is_behind || ways.otherwise);
    let usual = match () {
        () if !is_free => None,
        () if ways.go && !is_behind => Some(Manner::Plain(Way::Go)),
        () if ways.otherwise => Some(Manner::Plain(Way::Otherwise)),
        () if ways.with_child || ways.with_queue.is_some() => Some(Manner::With),
        () => ways.give_up.map(|_| Manner::Plain(Way::GiveUp { fails: true })),
    };
    if let Some(manner) = usual {
        let pressure = match point.op {
            _ if matches!(group.stage, Stage::Starting | Stage::Racing) => Pressure::Spare,
            Op::Spawn { pool, .. } | Op::Move(pool) => {
                Pressure::on_submit(world, world.target(task, pool))
            }
            op => Pressure::on_op(world, op),
        };
        offer(Choice::Run(group, pressure), Offer::From(line, manner));
    }
    if !ways.picks.is_empty() {
        let options = if point.op == Op::Choose { point.branches.len() as u32 } else { 4 };
        for option in 0..options {
            let branch = point.branches.get(option as usize);
            let pressure = branch.map_or(Pressure::Spare, |&at| {
                Pressure::on_op(world, world.model.program.points[at].op)
            });
            offer(Choice::Pick(group, option, pressure), Offer::From(line, Manner::Pick(option)));
        }
    }
    if optional_moves != OptionalMoves::default() {
        let may_steal = ways.with_child || ways.with_queue.is_some();
        let others = [
            (
                OptionalMove::GiveUp,
                ways.give_up.is_some() && ways.may_go_on,
                Manner::Plain(Way::GiveUp { fails: false }),
            ),
            (
                OptionalMove::GiveUpAndFail,
                ways.give_up.is_some(),
                Manner::Plain(Way::GiveUp { fails: true }),
            ),
            (OptionalMove::Otherwise, ways.otherwise && ways.go, Manner::Plain(Way::Otherwise)),
            (OptionalMove::Steal, may_steal && (ways.go || !is_free), Manner::With),
            (OptionalMove::JumpTheLine, is_behind, Manner::Plain(Way::Go)),
        ];
        for (optional_move, _, manner) in
            others.into_iter().filter(|it| it.1 && optional_moves.has(it.0))
        {
            offer(Choice::Optional(group, optional_move), Offer::From(line, manner));
        }
    }
    // Whether a steal is sure takes a look at every task, which the runner does last.
    is_free && !ways.with_queue.is_some_and(|at| world.model.rules(at).misses_wake_ups)
}

/// Whether an operation wants permits for which a listed task waits that cannot be served.
fn is_behind(world: &World, lineup: &Lineup, op: Op) -> bool {
    let Op::Take { counter: wanted @ Counter::Permit(permit), .. } = op else { return false };
    let free = world.value(permit);
    free < world.model.usage(wanted).most
        && lineup.lines.iter().any(|line| {
            let point = &world.model.program.points[line.group.point];
            point.if_suspended.is_none()
                && matches!(point.op, Op::Take { counter, amount, .. } if counter == wanted && amount > free)
        })
}

fn offer_station(
    world: &World,
    at: StationId,
    ready_workers: usize,
    optional_moves: OptionalMoves,
    offer: &mut impl FnMut(Choice, Offer),
) -> bool {
    let (pool, rules) = (world.model.pool(at), world.model.rules(at));
    let mut has_way_out = false;
    for worker_move in world.worker_moves(at) {
        // Whether such a take is sure takes a look at every task, which the runner does last.
        has_way_out |= !(matches!(worker_move, Move::Take(_))
            && rules.misses_wake_ups
            && world.station(at).running() > 0);
        let take = |task| Choice::Take(world.kind(task), Pressure::on_take(world, at));
        match worker_move {
            Move::Take(front) => {
                offer(take(front), Offer::Make(worker_move));
                if let Some(back) = world.newest(at).filter(|_| rules.any_order) {
                    offer(take(back), Offer::Make(Move::Take(back)));
                }
            }
            Move::Idle(_) => {
                offer(Choice::Idle(pool, Pressure::on_idle(world, at)), Offer::Make(worker_move))
            }
            _ => offer(Choice::Retire(pool), Offer::Make(worker_move)),
        }
    }
    if optional_moves.has(OptionalMove::Exit)
        && !rules.is_unlimited()
        && world.allows(Move::Exit(at))
    {
        offer(Choice::Exit(pool), Offer::Make(Move::Exit(at)));
    }
    // Counting the blocked workers is dear, so it is put off until some seem to be.
    let may_be_wanted =
        rules.spares.is_some_and(|it| !it.only_for_blocked || ready_workers < rules.limits.core);
    if optional_moves.has(OptionalMove::Spare) && may_be_wanted && world.allows(Move::Spare(at)) {
        offer(Choice::Spare(pool), Offer::Make(Move::Spare(at)));
    }
    has_way_out
}

impl Manner {
    /// The way that this is for one task, which may not have it.
    pub fn way(self, world: &World, task: TaskId, turns: Turns, rng: &mut Rng) -> Option<Way> {
        match self {
            Self::Plain(way) => Some(way),
            Self::With => {
                let Ways { with_queue, with_child, .. } = world.ways(task);
                let newest = turns == Turns::Newest || (turns == Turns::Random && rng.bool());
                let queued = with_queue
                    .and_then(|at| if newest { world.newest(at) } else { world.queue(at).next() });
                let child = || world.runnable_children(task).next().filter(|_| with_child);
                queued.or_else(child).map(Way::With)
            }
            Self::Pick(option) => Some(Way::Pick(pick(world, task, option, rng)?)),
        }
    }
}

/// The number that an option stands for: a branch; or else the most, any, the fewest and none; or
/// of lanes the task's own, any, the least busy and the first.
fn pick(world: &World, task: TaskId, option: u32, rng: &mut Rng) -> Option<u64> {
    let picks = Some(world.ways(task).picks).filter(|picks| !picks.is_empty())?;
    let (Op::Spawn { pool, .. } | Op::Move(pool)) = world.point(task).op else {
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
