//! Traffic for a whole service: one endpoint after another, the cheapest first, each for as long
//! as its requests bring a deadlock nearer. More would only fill queues, and set off their policies.

use poolproof::state::Rule;

use super::aim::Aim;
use super::choice::{Pressure, Stage, Survey};
use super::lineup::Lineup;
use super::ranking::Ranking;
use super::yields::Yield;
use crate::model::World;
use crate::program::PointId;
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
    /// The workers of a pool that cannot go on, until that is all of them. If they are held up
    /// `behind` another, the requests that take the least of its queue come first.
    Jammed { pool: PoolId, behind: Option<PoolId> },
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
            Self::Parked | Self::Jammed { behind: None, .. } => endpoints.retain(leads),
            &Self::Jammed { behind: Some(pool), .. } => {
                let yields = Yield::of(survey, pool);
                endpoints.retain(leads);
                endpoints.sort_by_key(|it| {
                    Some(yields[it.start].tasks as u64).filter(|&it| it > 0).unwrap_or(u64::MAX)
                });
            }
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
            Self::Jammed { pool, .. } => {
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
            &Self::Jammed { pool, .. } => world.station(station(pool)).running(),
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
