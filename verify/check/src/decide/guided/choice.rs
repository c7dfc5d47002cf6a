//! Sorts the moves of a scenario into classes, so that a plan can rank them at any size.

use poolproof::state::{Rule, State};

use crate::model::{Op, Program, TaskId, World};
use crate::scenario::{KindId, PoolId};

/// How far a task has come through the submissions of one step. Other steps are `Last`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    First,
    Middle,
    Last,
}

/// What a move would meet if it were made now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pressure {
    /// There is room to spare.
    Spare,
    /// It takes the last permit or idle worker, gives a pool its only idle one, or queues a task
    /// that no worker is free for.
    Tight,
    /// It starts a worker beyond `core`.
    Growing,
    /// It meets the pool's policy, or takes from a full queue.
    Saturated,
}

/// Tasks that are ready for the same step, on the same sort of thread.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub point: usize,
    pub stage: Stage,
    /// They are on a thread that is not one of their own pool's workers.
    pub is_guest: bool,
}

/// A class of moves that a plan gives one priority.
#[derive(Clone, Copy)]
pub(super) enum Choice {
    Run(Group, Pressure),
    /// Take a task of this kind.
    Take(KindId, Pressure),
    Idle(PoolId, Pressure),
    Exit(PoolId),
    /// Begin a request of this client table.
    Request(usize),
}

const STAGES: [Stage; 3] = [Stage::First, Stage::Middle, Stage::Last];
const PRESSURES: [Pressure; 4] =
    [Pressure::Spare, Pressure::Tight, Pressure::Growing, Pressure::Saturated];

impl Group {
    pub fn of(world: &World, task: TaskId) -> Self {
        let (point, made) = world.position(task);
        let stage = match world.program.points[point].op {
            Op::Submit { count, .. } if made + 1 < count && made == 0 => Stage::First,
            Op::Submit { count, .. } if made + 1 < count => Stage::Middle,
            _ => Stage::Last,
        };
        let kind = world.kind(task);
        let is_guest = !world.program.is_client(kind)
            && world.hosting_pool(task) != Some(world.program.pool(kind));
        Self { point, stage, is_guest }
    }

    /// Its number, below [`Choices::groups`].
    pub fn index(self) -> usize {
        (self.point * STAGES.len() + self.stage as usize) * 2 + usize::from(self.is_guest)
    }
}

impl Pressure {
    pub fn on_take(pool: &State<()>) -> Self {
        match pool.idle() {
            _ if pool.queue().len() == pool.limits().queue => Self::Saturated,
            1 => Self::Tight,
            _ => Self::Spare,
        }
    }

    pub fn on_idle(pool: &State<()>) -> Self {
        if pool.idle() == 0 { Self::Tight } else { Self::Spare }
    }

    pub fn on_step(world: &World, op: Op) -> Self {
        match op {
            Op::Acquire(permit) if world.free_permits(permit) == 1 => Self::Tight,
            Op::Submit { pool, .. } => {
                let pool = world.pool(pool);
                match pool.rule() {
                    Rule::Queue if pool.queue().len() >= pool.idle() => Self::Tight,
                    Rule::NewWorker if pool.alive() >= pool.limits().core => Self::Growing,
                    Rule::Saturated => Self::Saturated,
                    _ => Self::Spare,
                }
            }
            _ => Self::Spare,
        }
    }
}

/// Every choice of a program, numbered.
pub(super) struct Choices<'a> {
    pub program: &'a Program<'a>,
    /// Those that can come up.
    pub all: Vec<Choice>,
    /// By kind: the longest chain of submissions that leads to it.
    pub depths: Vec<u32>,
}

impl<'a> Choices<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        use Pressure::{Saturated, Spare, Tight};
        let mut all = Vec::new();
        for (point, place) in program.points.iter().enumerate() {
            let (stages, pressures) = match place.op {
                Op::Submit { count, .. } => (count.min(3) as usize, 4),
                Op::Acquire(_) => (1, 2),
                _ => (1, 1),
            };
            let hosts = if program.is_client(place.kind) { 1 } else { 2 };
            for stage in [Stage::Last, Stage::First, Stage::Middle].into_iter().take(stages) {
                for is_guest in [false, true].into_iter().take(hosts) {
                    let group = Group { point, stage, is_guest };
                    all.extend(PRESSURES[..pressures].iter().map(|&now| Choice::Run(group, now)));
                }
            }
        }
        for kind in (0..program.entries.len()).filter(|&kind| !program.is_client(kind)) {
            all.extend([Spare, Tight, Saturated].map(|now| Choice::Take(kind, now)));
        }
        for pool in 0..program.scenario.pools.len() {
            all.extend([Choice::Idle(pool, Spare), Choice::Idle(pool, Tight), Choice::Exit(pool)]);
        }
        all.extend((0..program.clients.len()).map(Choice::Request));
        Self { program, all, depths: depths(program) }
    }

    pub fn groups(&self) -> usize {
        self.program.points.len() * STAGES.len() * 2
    }

    /// A choice's number, below [`Choices::len`].
    pub fn index(&self, choice: Choice) -> usize {
        let takes = self.groups() * PRESSURES.len();
        let workers = takes + self.program.entries.len() * PRESSURES.len();
        let requests = workers + self.program.scenario.pools.len() * 3;
        match choice {
            Choice::Run(group, pressure) => group.index() * PRESSURES.len() + pressure as usize,
            Choice::Take(kind, pressure) => takes + kind * PRESSURES.len() + pressure as usize,
            Choice::Idle(pool, pressure) => workers + pool * 3 + pressure as usize,
            Choice::Exit(pool) => workers + pool * 3 + 2,
            Choice::Request(table) => requests + table,
        }
    }

    pub fn len(&self) -> usize {
        self.index(Choice::Request(self.program.clients.len()))
    }
}

fn depths(program: &Program) -> Vec<u32> {
    let mut depths = vec![0; program.entries.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for point in &program.points {
            if let Op::Submit { task, .. } = point.op
                && depths[task] <= depths[point.kind]
            {
                depths[task] = depths[point.kind] + 1;
                changed = true;
            }
        }
    }
    depths
}
