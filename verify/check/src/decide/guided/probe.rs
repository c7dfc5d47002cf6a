//! Traffic for a whole service: one endpoint after another, the cheapest first, each for as long
//! as its requests bring a deadlock nearer. More would only fill queues, and set off their policies.

use poolproof::state::Rule;

use super::aim::Aim;
use super::choice::{Pressure, Stage, Survey};
use super::lineup::Lineup;
use super::ranking::Ranking;
use crate::model::World;
use crate::program::{Op, PointId};
use crate::scenario::PoolId;

/// What each request has to add to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// The tasks that are held at the phase's aim.
    Parked,
    /// The requests that cannot end.
    Unanswered,
    /// The workers and queued tasks of a starved pool, until it is saturated.
    Full(PoolId),
    /// The workers of a pool that cannot go on, until that is all of them.
    Jammed(PoolId),
}

/// A client table, or one branch of the `either` that its requests begin with.
pub(super) struct Endpoint {
    pub table: usize,
    pub branch: Option<u64>,
    pub start: PointId,
}

impl Goal {
    /// The endpoints worth trying, in order.
    pub fn endpoints(&self, survey: &Survey, aim: Option<&Aim>) -> Vec<Endpoint> {
        let program = &survey.model.program;
        let mut endpoints = Vec::new();
        for (table, clients) in program.clients.iter().enumerate() {
            let start = program.entry(clients.kind);
            let branches = program.points[start].branches.iter().zip(0..);
            endpoints.extend((branches.size_hint().0 == 0).then_some(Endpoint {
                table,
                branch: None,
                start,
            }));
            endpoints.extend(branches.map(|(&start, at)| Endpoint {
                table,
                branch: Some(at),
                start,
            }));
        }
        endpoints.sort_by_key(|endpoint| survey.sizes[endpoint.start]);
        let leads = |endpoint: &Endpoint| aim.is_some_and(|aim| aim.leads[endpoint.start]);
        match self {
            Self::Parked | Self::Jammed(_) => endpoints.retain(leads),
            Self::Unanswered => {}
            &Self::Full(pool) => {
                let yields = Yield::of(survey, pool);
                endpoints.retain(|endpoint| yields[endpoint.start].tasks > 0.0);
                // Floats that are not negative are in the order of their bits.
                endpoints.sort_by_key(|&Endpoint { start, .. }| {
                    let costs = [yields[start].held, survey.sizes[start].into()];
                    costs.map(|cost| (cost / yields[start].tasks).to_bits())
                });
            }
        }
        endpoints
    }

    /// Whether it has an end, and that has come.
    pub fn is_reached(&self, world: &World) -> bool {
        let station = |pool: PoolId| world.model.stations_of[pool].start;
        match *self {
            Self::Full(pool) => Pressure::on_submit(world, station(pool)) == Pressure::Saturated,
            Self::Jammed(pool) => {
                let (station, rules) =
                    (world.station(station(pool)), &world.model.program.pools[pool]);
                station.idle() == 0 && station.alive > 0 && station.rule(rules) != Rule::NewWorker
            }
            Self::Parked | Self::Unanswered => false,
        }
    }

    /// How far it has been reached. Tasks in the queue of a starved pool count as well.
    pub fn level(&self, world: &World, lineup: &Lineup, ranking: &Ranking) -> usize {
        let station = |pool: PoolId| world.model.stations_of[pool].start;
        match self {
            &Self::Jammed(pool) => world.station(station(pool)).running(),
            Self::Parked => {
                let Some(aim) = ranking.aim() else { return 0 };
                let lines = lineup.lines.iter().filter(|line| line.group.stage == Stage::Last);
                let parked = lines.filter(|line| aim.parks[line.group.point]).map(|line| line.live);
                let queued = ranking.starved().map(station).map(|at| {
                    let coming = world.queue(at).filter(|&task| aim.leads[world.position(task).0]);
                    coming.take(world.model.rules(at).limits.max).count()
                });
                parked.chain(queued).sum()
            }
            &Self::Full(pool) => {
                let (station, rules) =
                    (world.station(station(pool)), &world.model.program.pools[pool]);
                station.alive + station.queued
                    - if rules.limits.queue == 0 { station.idle() } else { 0 }
            }
            Self::Unanswered => (0..world.model.program.clients.len() as u32)
                .map(|it| world.engaged(it) as usize)
                .sum(),
        }
    }
}

/// What comes of a task or request while some pool is starved.
#[derive(Clone, Copy, Default)]
struct Yield {
    /// The tasks that it puts into that pool.
    tasks: f64,
    /// The threads that it leaves blocked, each as its share of its pool.
    held: f64,
    is_blocked: bool,
}

impl Yield {
    /// By point: an estimate for one that starts there with no children.
    fn of(survey: &Survey, starved: PoolId) -> Vec<Self> {
        let program = &survey.model.program;
        // By point, and by whether it has a child that cannot end.
        let mut yields = vec![[Self::default(); 2]; program.points.len()];
        for at in program.last_first() {
            let point = &program.points[at];
            yields[at] = [false, true].map(|is_pending| {
                let from = |next: PointId, is_pending: bool| yields[next][usize::from(is_pending)];
                let queued = Self { tasks: 1.0, held: 0.0, is_blocked: true };
                match point.op {
                    Op::Spawn { task, pool, count, .. } => {
                        let child =
                            if pool == starved { queued } else { from(program.entry(task), false) };
                        let rest = from(point.next, is_pending || child.is_blocked);
                        let count = count.most as f64;
                        let tasks = rest.tasks + count * child.tasks;
                        Self { tasks, held: rest.held + count * child.held, ..rest }
                    }
                    Op::Move(pool) if pool == starved => queued,
                    Op::Join { .. } if is_pending && point.escapes.timeout => Self::default(),
                    Op::Join { .. } if is_pending => {
                        let home = program.scenario.pool_of(point.kind);
                        let workers = home
                            .map(|pool| &program.pools[pool])
                            .filter(|it| !it.is_unlimited() && !program.facts(at).leaves_thread);
                        let held = workers.map_or(0.0, |it| 1.0 / it.limits.core.max(1) as f64);
                        Self { tasks: 0.0, held, is_blocked: true }
                    }
                    Op::End { .. } => Self::default(),
                    _ => (point.branches.iter().chain([&point.next]))
                        .map(|&next| from(next, is_pending))
                        .max_by(|a, b| a.tasks.total_cmp(&b.tasks))
                        .unwrap_or_default(),
                }
            });
        }
        yields.into_iter().map(|[fresh, _]| fresh).collect()
    }
}
