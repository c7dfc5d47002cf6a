//! Turns a solution of the rules into hints about where a real deadlock may be.

use std::collections::BTreeMap;

use super::counts::{Counts, Total};
use super::solver::Solution;
use crate::program::{Counter, PointId, Resource};
use crate::scenario::{KindId, PoolId};

/// The parts of a service that take part in one solution of the rules. The state that the solution
/// describes may be unreachable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Suspects {
    /// How many tasks and requests are stuck at each point that has any.
    pub stuck: Vec<(PointId, u64)>,
    /// The kinds that are stuck or queued, and enough of their ancestors to create them.
    pub kinds: Vec<KindId>,
    /// The client tables among `kinds`.
    pub clients: Vec<KindId>,
    /// The pools in which a task stays queued, or a submission blocks.
    pub pools: Vec<PoolId>,
    /// The permits and signals that are waited for.
    pub counters: Vec<Counter>,
    /// The pools that may have to overflow before the deadlock, under the load of any client table.
    /// The list is empty if no overflow is needed.
    pub overflowing: Vec<PoolId>,
}

impl Suspects {
    pub(super) fn new(counts: &Counts, state: &Solution) -> Self {
        let (given, routes) = (&counts.given, counts.given.routes);
        let program = routes.program;
        let mut stuck: BTreeMap<PointId, u64> = BTreeMap::new();
        let mut is_suspect = vec![false; program.code.len()];
        let mut counters = Vec::new();
        for point in 0..program.points.len() {
            let count = state.value(&counts.at_point(point, |_| true));
            if count > 0 {
                stuck.insert(point, count);
                is_suspect[program.points[point].kind] = true;
                if let Some(Resource::HigherValue(it) | Resource::LowerValue(it)) =
                    program.effects(point).blocks_on
                {
                    counters.push(it);
                }
            }
        }
        counters.sort_unstable();
        counters.dedup();

        // The solution says which sites its tasks came from. It does not say where a parent that
        // has already ended came from, so every site of such a parent is a suspect.
        for &kind in program.parents_first.iter().rev() {
            let mut sites = routes.sites_of[kind].clone();
            if sites.iter().any(|&site| state.value(&counts.sites[site].unfinished()) > 0) {
                sites.retain(|&site| state.value(&counts.sites[site].unfinished()) > 0);
                is_suspect[kind] = true;
            }
            for site in sites.into_iter().map(|site| &routes.sites[site]) {
                is_suspect[site.parent] |= is_suspect[kind] && given.is_point_reached(site.point);
            }
        }

        let kinds: Vec<KindId> = (0..is_suspect.len()).filter(|&kind| is_suspect[kind]).collect();
        let pools = || 0..program.pools.len();
        let is_jammed = |&pool: &PoolId| {
            state.value(&(counts.total(Total::Queued(pool)) + counts.submitting_to(pool))) > 0
        };
        let overflows = |&pool: &PoolId| {
            let is_felt = |&point: &PointId| given.overflows.saturates[point];
            (given.overflows.grows[pool] && given.has_queue(pool))
                || routes.submit_points[pool].iter().any(is_felt)
        };
        Self {
            stuck: stuck.into_iter().collect(),
            clients: kinds.iter().copied().filter(|&kind| program.is_client(kind)).collect(),
            kinds,
            pools: pools().filter(is_jammed).collect(),
            counters,
            overflowing: pools().filter(overflows).collect(),
        }
    }
}
