//! Sorts the moves of a scenario into classes, so that a plan can rank the moves at any load.

use poolproof::state::Rule;

use crate::model::{Model, StationId, Substep, TaskId, World};
use crate::program::{Counter, Op, PointId};
use crate::scenario::{KindId, PoolId};

/// How far a task has come through the operation at its point.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    /// The task is at the first of several repetitions.
    First,
    /// The task is at a repetition that is neither the first nor the last.
    Middle,
    /// The task is at the last repetition, or at an operation that does not repeat.
    Last,
    /// The task is in a submission with races, and is about to offer its task to the queue.
    Offering,
    /// The task is in a submission with races, and is about to start a worker that it has counted.
    Starting,
    /// The task is in any other later part of a submission with races.
    Racing,
    /// The task is waiting for its children, or for a signal that has `per`.
    Blocked,
}

/// How full the pool or permit is that a move would use, if the move were made now.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Pressure {
    /// There is room to spare, or the move uses no pool or permit.
    Low,
    /// The move takes the last permit or the last idle worker, gives a pool its only idle worker,
    /// or queues a task for which no worker is free.
    Tight,
    /// The move starts a worker beyond `core`.
    Growing,
    /// The move triggers the pool's policy, takes a task from a full queue, or would block.
    Saturated,
}

/// Describes tasks that are ready for the same step on the same kind of thread. A plan does not
/// tell such tasks apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TaskGroup {
    pub point: PointId,
    pub stage: Stage,
    /// Whether the tasks run on a thread that is not a worker of their own pool.
    pub is_on_other_thread: bool,
    /// Whether no request waits for the tasks. This is computed only in a phase that gathers
    /// orphans, and is otherwise false.
    pub is_orphan: bool,
}

/// A kind of move that is possible but not guaranteed. A phase makes only the kinds that it allows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum OptionalMove {
    /// An idle worker exits.
    Exit,
    /// A spare worker starts.
    Spare,
    /// A task abandons a blocking step and continues.
    GiveUp,
    /// A task abandons a blocking step and fails.
    GiveUpAndFail,
    /// A task takes its operation's [alternative](crate::model::Action::Alternative).
    Alternative,
    /// A waiter runs a queued task although it does not have to.
    Steal,
    /// A task takes permits ahead of a waiter that cannot be served.
    Barge,
}

/// A set of [`OptionalMove`]s.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct OptionalMoves(pub u8);

impl OptionalMoves {
    pub fn of(optional_moves: &[OptionalMove]) -> Self {
        Self(optional_moves.iter().fold(0, |bits, &optional_move| bits | 1 << optional_move as u8))
    }

    pub fn has(self, optional_move: OptionalMove) -> bool {
        self.0 & 1 << optional_move as u8 != 0
    }
}

/// A class of moves. A plan gives all the moves of a class the same priority.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum MoveClass {
    /// A task of this group performs its next step.
    Run(TaskGroup, Pressure),
    /// A task of this group chooses a branch, a count or a lane. The number is the index of the
    /// branch, or else one of the four options of `candidates::pick`.
    Pick(TaskGroup, u32, Pressure),
    Optional(TaskGroup, OptionalMove),
    /// A worker takes a queued task of this kind.
    Take(KindId, Pressure),
    Idle(PoolId, Pressure),
    Exit(PoolId),
    /// A worker performs a later part of an exit, in a pool with races.
    Retire(PoolId),
    Spare(PoolId),
    /// A thread of this client table begins a request.
    Request(usize),
}

impl MoveClass {
    /// Returns the class's subject, which is the class without its stage, its kind of thread and
    /// its pressure. All the classes of one step share a subject.
    pub fn subject(self) -> Self {
        let plain = |group: TaskGroup| TaskGroup {
            stage: Stage::Last,
            is_on_other_thread: false,
            is_orphan: false,
            ..group
        };
        match self {
            Self::Run(group, _) => Self::Run(plain(group), Pressure::Low),
            Self::Pick(group, option, _) => Self::Pick(plain(group), option, Pressure::Low),
            Self::Optional(group, optional_move) => Self::Optional(plain(group), optional_move),
            Self::Take(kind, _) => Self::Take(kind, Pressure::Low),
            Self::Idle(pool, _) => Self::Idle(pool, Pressure::Low),
            other => other,
        }
    }
}

impl TaskGroup {
    /// Returns the group of a task. The caller sets [`Stage::Blocked`] and `is_orphan` where they
    /// apply.
    pub fn of(world: &World, task: TaskId) -> Self {
        let (point, substep, left) = world.position(task);
        let program = &world.model.program;
        let times = match program.points[point].op {
            Op::Submit { count, .. } if count.least < count.most && left == 0 => 1,
            Op::Submit { count, .. } => count.most,
            Op::Subtract { times, .. } | Op::Add { times, .. } => times,
            Op::Resubmit(_)
            | Op::Join { .. }
            | Op::AwaitAtLeast { .. }
            | Op::Choose
            | Op::Fail
            | Op::Shutdown { .. }
            | Op::AwaitTermination(_)
            | Op::UnknownWait
            | Op::End { .. } => 1,
        };
        let stage = match (substep, if left == 0 { times } else { left }) {
            (Substep::Offer, _) => Stage::Offering,
            (Substep::Start, _) => Stage::Starting,
            (Substep::Ready | Substep::Routed | Substep::Asleep | Substep::Resumed, left) => {
                match left {
                    1 => Stage::Last,
                    _ if left == times => Stage::First,
                    _ => Stage::Middle,
                }
            }
            _ => Stage::Racing,
        };
        let home = program.scenario.pool_of(world.kind(task));
        let is_on_other_thread =
            home.is_some() && world.host(task).map(|at| world.model.pool(at)) != home;
        Self { point, stage, is_on_other_thread, is_orphan: false }
    }
}

impl Pressure {
    pub fn on_take(world: &World, at: StationId) -> Self {
        match world.station(at).idle() {
            _ if world.station(at).queued == world.model.rules(at).limits.queue => Self::Saturated,
            1 => Self::Tight,
            _ => Self::Low,
        }
    }

    pub fn on_idle(world: &World, at: StationId) -> Self {
        if world.station(at).idle() == 0 { Self::Tight } else { Self::Low }
    }

    pub fn on_submit(world: &World, at: StationId) -> Self {
        let (station, rules) = (world.station(at), world.model.rules(at));
        match station.rule(rules) {
            Rule::Queue if station.queued >= station.idle() => Self::Tight,
            Rule::NewWorker if station.alive >= rules.limits.core && rules.can_fill() => {
                Self::Growing
            }
            Rule::NewWorker if station.alive >= rules.limits.core && rules.grows_first => {
                Self::Growing
            }
            Rule::Saturated => Self::Saturated,
            _ => Self::Low,
        }
    }

    pub fn on_op(world: &World, op: Op) -> Self {
        match op {
            Op::Subtract { counter: Counter::Permit(permit), amount, .. } => {
                match world.value(permit) {
                    free if free < amount => Self::Saturated,
                    free if free - amount < amount => Self::Tight,
                    _ => Self::Low,
                }
            }
            Op::Submit { pool, .. } | Op::Resubmit(pool) => {
                Self::on_submit(world, world.model.stations_of[pool].start)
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
            | Op::End { .. } => Self::Low,
        }
    }
}

/// The most lanes of one pool that a plan uses.
pub(super) const MOST_LANES: usize = 64;

/// What plans need to know about a program, computed once.
pub(super) struct ProgramSummary<'a> {
    pub model: &'a Model<'a>,
    /// For each kind, the length of the longest chain of submissions that leads to it.
    pub depths: Vec<u32>,
    /// For each kind, the kinds that submit it.
    pub parents: Vec<Vec<KindId>>,
    /// One more than the greatest depth.
    pub levels: u32,
    /// For each point, an estimate of the number of steps ahead, including the steps of
    /// descendants.
    pub sizes: Vec<u32>,
    /// The stations that plans use.
    pub stations: Vec<StationId>,
}

impl<'a> ProgramSummary<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        let program = &model.program;
        let mut depths = vec![0; program.code.len()];
        let mut parents = vec![Vec::new(); program.code.len()];
        for &kind in &program.parents_first {
            for child in program.children(kind) {
                depths[child] = depths[child].max(depths[kind] + 1);
                parents[child].push(kind);
            }
        }
        let mut sizes = vec![0_u32; program.points.len()];
        for at in program.last_first() {
            let point = &program.points[at];
            let own = match point.op {
                Op::Submit { task, count, .. } => u32::try_from(count.most)
                    .map_or(u32::MAX, |count| {
                        count.saturating_mul(sizes[program.entry(task)].saturating_add(2))
                    }),
                Op::Resubmit(_)
                | Op::Join { .. }
                | Op::Subtract { .. }
                | Op::Add { .. }
                | Op::AwaitAtLeast { .. }
                | Op::Choose
                | Op::Fail
                | Op::Shutdown { .. }
                | Op::AwaitTermination(_)
                | Op::UnknownWait
                | Op::End { .. } => 1,
            };
            let rest = point.branches.iter().chain([&point.next]).map(|&next| sizes[next]).max();
            sizes[at] = own.saturating_add(rest.unwrap_or(0));
        }
        let stations =
            model.stations_of.iter().flat_map(|it| it.clone().take(MOST_LANES)).collect();
        let levels = depths.iter().max().map_or(1, |deepest| deepest + 1);
        Self { model, depths, parents, levels, sizes, stations }
    }

    /// Returns whether the program is a whole service, in which a plan without a goal is unlikely
    /// to succeed.
    pub fn is_large(&self) -> bool {
        self.model.program.points.len() >= 100 || self.model.program.code.len() >= 12
    }

    pub fn is_client_point(&self, point: PointId) -> bool {
        self.model.program.is_client(self.model.program.points[point].kind)
    }

    /// Returns a load that is more than enough to fill every pool and permit, and also every queue
    /// if `with_queues` is set. Sizes that a schedule of `longest` steps could not fill are
    /// ignored.
    pub fn ample_load(&self, with_queues: bool, longest: u64) -> u64 {
        let scenario = self.model.program.scenario;
        let pools = self.model.program.pools.iter().flat_map(|pool| {
            let limits = pool.limits;
            let queue = if with_queues { limits.queue } else { 0 };
            let spare = if with_queues || pool.grows_first { limits.max - limits.core } else { 0 };
            [limits.core, queue, spare].map(|size| size as u64)
        });
        let sizes = pools.chain(scenario.permits.iter().map(|permit| permit.count));
        sizes.filter(|&size| size <= longest).sum::<u64>() + 2 * scenario.kinds.len().min(50) as u64
    }
}
