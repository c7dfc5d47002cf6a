//! Traffic for a whole service: one endpoint after another, the cheapest first, each for as long
//! as its requests bring a deadlock nearer. More would only fill queues, and set off their policies.

use std::sync::Arc;

use super::aim::Aim;
use super::choice::{Stage, Survey};
use super::lineup::Lineup;
use crate::model::World;
use crate::program::PointId;

/// What each request has to add to.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Goal {
    /// The tasks that are held at this aim.
    Parked(Arc<Aim>),
    /// The requests that cannot end.
    Unanswered,
}

/// A client table, or one branch of the `either` that its requests begin with.
pub(super) struct Endpoint {
    pub table: usize,
    pub branch: Option<u64>,
    pub start: PointId,
}

impl Goal {
    /// The endpoints worth trying, in order.
    pub fn endpoints(&self, survey: &Survey) -> Vec<Endpoint> {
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
        if let Self::Parked(aim) = self {
            endpoints.retain(|endpoint| aim.leads[endpoint.start]);
        }
        endpoints.sort_by_key(|endpoint| survey.sizes[endpoint.start]);
        endpoints
    }

    pub fn level(&self, world: &World, lineup: &Lineup) -> usize {
        match self {
            Self::Parked(aim) => {
                let lines = lineup.lines.iter().filter(|line| line.group.stage == Stage::Last);
                lines.filter(|line| aim.parks[line.group.point]).map(|line| line.live).sum()
            }
            Self::Unanswered => (0..world.model.program.clients.len() as u32)
                .map(|it| world.engaged(it) as usize)
                .sum(),
        }
    }
}
