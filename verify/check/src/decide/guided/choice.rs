//! Sorts the moves of a scenario into classes, so that a plan can rank them at any size.

use poolproof::state::Rule;

use crate::model::{Model, StationId, Substep, TaskId, World};
use crate::program::{Counter, Op, PointId};
use crate::scenario::{KindId, PoolId};

/// How far a task has come through the operation at its point.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    /// At the first of several repetitions.
    First,
    Middle,
    /// At the last, or the only one.
    Last,
    /// In a racing submission, about to try the queue.
    Offering,
    /// In one that has counted a worker, about to start it.
    Starting,
    /// In any other later part of one.
    Racing,
    /// It waits for its own children or its own signal.
    Blocked,
}

/// What a move would meet if it were made now.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Pressure {
    /// There is room to spare.
    Spare,
    /// It takes the last permit or idle worker, gives a pool its only idle one, or queues a task
    /// that no worker is free for.
    Tight,
    /// It starts a worker beyond `core`.
    Growing,
    /// It meets the pool's policy, takes from a full queue, or would block.
    Saturated,
}

/// Tasks that are ready for the same step, on the same sort of thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Group {
    pub point: PointId,
    pub stage: Stage,
    /// They are on a thread that is not one of their own pool's workers.
    pub is_on_other_thread: bool,
    /// No request waits for them. Only a substep that gathers orphans finds out.
    pub is_orphan: bool,
}

/// A sort of move that can happen but need not. A phase makes only the sorts that it allows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum OptionalMove {
    Exit,
    Spare,
    GiveUp,
    GiveUpAndFail,
    /// An operation's one alternative.
    Otherwise,
    Steal,
    /// Taking permits ahead of one who cannot be served.
    JumpTheLine,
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

/// A class of moves that a plan gives one priority.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Choice {
    Run(Group, Pressure),
    /// Take this branch, or pick a count or a lane in this way.
    Pick(Group, u32, Pressure),
    Optional(Group, OptionalMove),
    /// Take a task of this kind.
    Take(KindId, Pressure),
    Idle(PoolId, Pressure),
    Exit(PoolId),
    /// Any later part of a racing exit.
    Retire(PoolId),
    Spare(PoolId),
    /// Begin a request of this client table.
    Request(usize),
}

impl Choice {
    pub fn group(self) -> Option<Group> {
        match self {
            Self::Run(group, _) | Self::Pick(group, ..) | Self::Optional(group, _) => Some(group),
            _ => None,
        }
    }

    /// What it is about, whatever the stage, the thread and the pressure.
    pub fn subject(self) -> Self {
        let plain = |group: Group| Group {
            stage: Stage::Last,
            is_on_other_thread: false,
            is_orphan: false,
            ..group
        };
        match self {
            Self::Run(group, _) => Self::Run(plain(group), Pressure::Spare),
            Self::Pick(group, option, _) => Self::Pick(plain(group), option, Pressure::Spare),
            Self::Optional(group, optional_move) => Self::Optional(plain(group), optional_move),
            Self::Take(kind, _) => Self::Take(kind, Pressure::Spare),
            Self::Idle(pool, _) => Self::Idle(pool, Pressure::Spare),
            other => other,
        }
    }
}

impl Group {
    /// The group of a task that is not [`Stage::Blocked`].
    pub fn of(world: &World, task: TaskId) -> Self {
        let (point, substep, left) = world.position(task);
        let program = &world.model.program;
        let times = match program.points[point].op {
            Op::Spawn { count, .. } if count.least < count.most && left == 0 => 1,
            Op::Spawn { count, .. } => count.most,
            Op::Take { times, .. } | Op::Give { times, .. } => times,
            _ => 1,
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
            _ => Self::Spare,
        }
    }

    pub fn on_idle(world: &World, at: StationId) -> Self {
        if world.station(at).idle() == 0 { Self::Tight } else { Self::Spare }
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
            _ => Self::Spare,
        }
    }

    pub fn on_op(world: &World, op: Op) -> Self {
        match op {
            Op::Take { counter: Counter::Permit(permit), amount, .. } => {
                match world.value(permit) {
                    free if free < amount => Self::Saturated,
                    free if free - amount < amount => Self::Tight,
                    _ => Self::Spare,
                }
            }
            Op::Spawn { pool, .. } | Op::Move(pool) => {
                Self::on_submit(world, world.model.stations_of[pool].start)
            }
            _ => Self::Spare,
        }
    }
}

/// The most lanes of one pool that a plan uses.
pub(super) const MOST_LANES: usize = 64;

/// What plans need to know of a program.
pub(super) struct Survey<'a> {
    pub model: &'a Model<'a>,
    /// By kind: the longest chain of submissions that leads to it.
    pub depths: Vec<u32>,
    /// By kind: the kinds that submit it.
    pub parents: Vec<Vec<KindId>>,
    /// One more than the greatest depth.
    pub levels: u32,
    /// By point: about how many steps lie ahead, those of descendants included.
    pub sizes: Vec<u32>,
    /// The stations that plans use.
    pub stations: Vec<StationId>,
}

impl<'a> Survey<'a> {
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
                Op::Spawn { task, count, .. } => u32::try_from(count.most)
                    .map_or(u32::MAX, |count| {
                        count.saturating_mul(sizes[program.entry(task)].saturating_add(2))
                    }),
                _ => 1,
            };
            let rest = point.branches.iter().chain([&point.next]).map(|&next| sizes[next]).max();
            sizes[at] = own.saturating_add(rest.unwrap_or(0));
        }
        let stations =
            model.stations_of.iter().flat_map(|it| it.clone().take(MOST_LANES)).collect();
        let levels = depths.iter().max().map_or(1, |deepest| deepest + 1);
        Self { model, depths, parents, levels, sizes, stations }
    }

    /// Whether it has so many points that plans which are not aimed have little chance.
    pub fn is_large(&self) -> bool {
        self.model.program.points.len() >= 100
    }

    pub fn op(&self, choice: Choice) -> Option<Op> {
        Some(self.model.program.points[choice.group()?.point].op)
    }

    pub fn is_clients(&self, point: PointId) -> bool {
        self.model.program.is_client(self.model.program.points[point].kind)
    }

    /// More requests than it takes to fill every pool and permit, and the queues if asked, that a
    /// schedule of `longest` steps could fill at all.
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
