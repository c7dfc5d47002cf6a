//! Chooses the requests for a phase that has a goal, which is how a large service is searched.
//!
//! The endpoints are tried one after another, with the cheapest first. Each endpoint gets requests
//! only while they bring the goal nearer. More requests would only fill queues and trigger their
//! policies.

use poolproof::state::Rule;

use super::breakpoints::Breakpoints;
use super::move_class::{Pressure, ProgramSummary, Stage};
use super::ranking::Ranking;
use super::ready_tasks::ReadyTasks;
use crate::model::World;
use crate::program::{Op, PointId};
use crate::scenario::PoolId;

/// The quantity that each request of a phase must increase.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// The number of tasks that are paused at the phase's breakpoints.
    Paused,
    /// The number of requests that cannot finish.
    Unanswered,
    /// The number of workers and queued tasks in a starved pool. The goal is reached when the pool
    /// is full.
    Full(PoolId),
    /// The number of a pool's workers that cannot continue. The goal is reached when the pool has
    /// no other worker.
    AllBlocked(PoolId),
}

/// One kind of request that a phase can send: a client table, or one branch of the `either` that
/// the table's requests begin with.
pub(super) struct Endpoint {
    pub table: usize,
    pub branch: Option<u64>,
    pub start: PointId,
}

impl Goal {
    /// Returns the endpoints that can serve this goal, in the order in which to try them.
    pub fn endpoints(
        &self,
        summary: &ProgramSummary,
        breakpoints: Option<&Breakpoints>,
    ) -> Vec<Endpoint> {
        let program = &summary.model.program;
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
        endpoints.sort_by_key(|endpoint| summary.sizes[endpoint.start]);
        let leads_there = |endpoint: &Endpoint| {
            breakpoints.is_some_and(|breakpoints| breakpoints.leads_there[endpoint.start])
        };
        match self {
            Self::Paused | Self::AllBlocked(_) => endpoints.retain(leads_there),
            Self::Unanswered => {}
            &Self::Full(pool) => {
                let estimates = FillEstimate::of(summary, pool);
                endpoints.retain(|endpoint| estimates[endpoint.start].tasks > 0.0);
                // Floats that are not negative have the same order as their bit patterns.
                endpoints.sort_by_key(|&Endpoint { start, .. }| {
                    let costs = [estimates[start].held, summary.sizes[start].into()];
                    costs.map(|cost| (cost / estimates[start].tasks).to_bits())
                });
            }
        }
        endpoints
    }

    /// Returns whether the goal has been reached. `Paused` and `Unanswered` have no end, and are
    /// never reached.
    pub fn is_reached(&self, world: &World) -> bool {
        let station = |pool: PoolId| world.model.stations_of[pool].start;
        match *self {
            Self::Full(pool) => Pressure::on_submit(world, station(pool)) == Pressure::Saturated,
            Self::AllBlocked(pool) => {
                let (station, rules) =
                    (world.station(station(pool)), &world.model.program.pools[pool]);
                station.idle() == 0 && station.alive > 0 && station.rule(rules) != Rule::NewWorker
            }
            Self::Paused | Self::Unanswered => false,
        }
    }

    /// Returns the current value of the goal's quantity. For `Paused`, it includes the tasks that
    /// are queued in the starved pool and will reach a breakpoint.
    pub fn level(&self, world: &World, ready_tasks: &ReadyTasks, ranking: &Ranking) -> usize {
        let station = |pool: PoolId| world.model.stations_of[pool].start;
        match self {
            &Self::AllBlocked(pool) => world.station(station(pool)).running(),
            Self::Paused => {
                let Some(breakpoints) = ranking.breakpoints() else { return 0 };
                let lists = ready_tasks.lists.iter().filter(|list| list.group.stage == Stage::Last);
                let paused =
                    lists.filter(|list| breakpoints.pauses[list.group.point]).map(|list| list.live);
                let queued = ranking.starved().map(station).map(|at| {
                    let coming = world
                        .queue(at)
                        .filter(|&task| breakpoints.leads_there[world.position(task).0]);
                    coming.take(world.model.rules(at).limits.max).count()
                });
                paused.chain(queued).sum()
            }
            &Self::Full(pool) => {
                let (station, rules) =
                    (world.station(station(pool)), &world.model.program.pools[pool]);
                station.alive + station.queued
                    - if rules.limits.queue == 0 { station.idle() } else { 0 }
            }
            Self::Unanswered => (0..world.model.program.clients.len() as u32)
                .map(|it| world.unavailable_threads(it) as usize)
                .sum(),
        }
    }
}

/// An estimate of what one task or request contributes to filling a starved pool, and at what cost.
#[derive(Clone, Copy, Default)]
struct FillEstimate {
    /// The number of tasks that it submits to that pool, directly or through descendants.
    tasks: f64,
    /// The workers that it leaves blocked. Each worker counts as its fraction of its own pool.
    held: f64,
    /// Whether it cannot end while the pool is starved.
    is_blocked: bool,
}

impl FillEstimate {
    /// Returns the estimate for a task that starts at each point and has no children yet.
    fn of(summary: &ProgramSummary, starved: PoolId) -> Vec<Self> {
        let program = &summary.model.program;
        // Each point has two estimates: without and with a child that cannot end.
        let mut estimates = vec![[Self::default(); 2]; program.points.len()];
        for at in program.last_first() {
            let point = &program.points[at];
            estimates[at] = [false, true].map(|is_pending| {
                let from =
                    |next: PointId, is_pending: bool| estimates[next][usize::from(is_pending)];
                let queued = Self { tasks: 1.0, held: 0.0, is_blocked: true };
                match point.op {
                    Op::Submit { task, pool, count, .. } => {
                        let child =
                            if pool == starved { queued } else { from(program.entry(task), false) };
                        let rest = from(point.next, is_pending || child.is_blocked);
                        let count = count.most as f64;
                        let tasks = rest.tasks + count * child.tasks;
                        Self { tasks, held: rest.held + count * child.held, ..rest }
                    }
                    Op::Resubmit(pool) if pool == starved => queued,
                    Op::Join { .. } if is_pending && point.early_exits.timeout => Self::default(),
                    Op::Join { .. } if is_pending => {
                        let home = program.scenario.pool_of(point.kind);
                        let workers = home
                            .map(|pool| &program.pools[pool])
                            .filter(|it| !it.is_unlimited() && !program.effects(at).leaves_thread);
                        let held = workers.map_or(0.0, |it| 1.0 / it.limits.core.max(1) as f64);
                        Self { tasks: 0.0, held, is_blocked: true }
                    }
                    Op::End { .. } => Self::default(),
                    Op::Resubmit(_)
                    | Op::Join { .. }
                    | Op::Subtract { .. }
                    | Op::Add { .. }
                    | Op::AwaitAtLeast { .. }
                    | Op::Choose
                    | Op::Fail
                    | Op::Shutdown { .. }
                    | Op::AwaitTermination(_)
                    | Op::UnknownWait => (point.branches.iter().chain([&point.next]))
                        .map(|&next| from(next, is_pending))
                        .max_by(|a, b| a.tasks.total_cmp(&b.tasks))
                        .unwrap_or_default(),
                }
            });
        }
        estimates.into_iter().map(|[fresh, _]| fresh).collect()
    }
}
