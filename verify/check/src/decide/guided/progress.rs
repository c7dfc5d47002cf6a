//! Measures how far a schedule has filled each pool and permit. These measurements tell a phase
//! when more requests are useless, and tell the search which plans came nearest to a deadlock.

use std::cmp::Reverse;
use std::sync::Arc;

use fastrand::Rng;

use super::plan::Plan;
use crate::model::{Model, StationId, World};
use crate::scenario::PermitId;

/// The number of gauges for each station: live workers, busy workers, blocked workers and queued
/// tasks.
const STATION_GAUGES: usize = 4;

/// The highest value that each gauge has reached, in the current phase and in the whole run.
///
/// The first gauge counts the gathered orphans. One gauge for each permit follows, and then the
/// gauges of each station.
pub(super) struct Gauges {
    in_phase: Vec<u64>,
    in_run: Vec<u64>,
    /// The capacity of the longest queue that a schedule could fill.
    fillable: u64,
}

impl Gauges {
    pub fn new(model: &Model, fillable: u64) -> Self {
        let zeros = vec![
            0;
            1 + model.program.scenario.permits.len()
                + STATION_GAUGES * model.stations.len()
        ];
        Self { in_phase: zeros.clone(), in_run: zeros, fillable }
    }

    pub fn begin_run(&mut self) {
        self.in_run.fill(0);
    }

    pub fn begin_phase(&mut self) {
        self.in_phase.fill(0);
    }

    pub fn of_run(&self) -> &[u64] {
        &self.in_run
    }

    /// Reads a station's gauges, given the number of its workers that have a step ready. Returns
    /// whether any gauge has reached a new maximum for this phase.
    pub fn read_station(&mut self, world: &World, at: StationId, ready: usize) -> bool {
        // A pool without a limit never gets nearer to being full.
        if world.model.rules(at).is_unlimited() {
            return false;
        }
        let station = world.station(at);
        let busy = station.running();
        // If a queue is too long to fill, only the first few tasks for each worker count as
        // progress.
        let can_fill = world.model.rules(at).limits.queue as u64 <= self.fillable;
        let queued =
            station.queued.min(if can_fill { usize::MAX } else { station.alive.saturating_mul(4) });
        let levels: [usize; STATION_GAUGES] = [station.alive, busy, busy - ready, queued];
        let first = 1 + world.model.program.scenario.permits.len() + STATION_GAUGES * at as usize;
        (first..)
            .zip(levels)
            .fold(false, |rose, (gauge, level)| rose | self.raise(gauge, level as u64))
    }

    /// Reads a permit's gauge, and returns whether it has reached a new maximum for this phase.
    pub fn read_permit(&mut self, world: &World, permit: PermitId) -> bool {
        self.raise(
            1 + permit,
            world.model.program.scenario.permits[permit].count - world.value(permit),
        )
    }

    /// Records the number of gathered orphans, and returns whether it is a new maximum for this
    /// phase.
    pub fn read_orphans(&mut self, orphans: usize) -> bool {
        self.raise(0, orphans as u64)
    }

    fn raise(&mut self, gauge: usize, level: u64) -> bool {
        let rises = level > self.in_phase[gauge];
        if rises {
            self.in_phase[gauge] = level;
            self.in_run[gauge] = self.in_run[gauge].max(level);
        }
        rises
    }
}

/// The most gauges for which a best plan is kept. It limits the memory that the plans take.
const MOST_BEST_PLANS: usize = 64;

/// For each gauge, the plan that has raised that gauge highest.
#[derive(Clone, Default)]
pub(super) struct BestPlans(Vec<BestPlan>);

#[derive(Clone)]
struct BestPlan {
    level: u64,
    work: u64,
    plan: Arc<Plan>,
}

impl BestPlans {
    /// Returns the best plan of a random gauge.
    pub fn any(&self, rng: &mut Rng) -> Option<&Plan> {
        rng.choice(&self.0).map(|record| &*record.plan)
    }

    /// Removes and returns all the plans.
    pub fn take_plans(&mut self) -> Vec<Plan> {
        self.0.dedup_by(|a, b| Arc::ptr_eq(&a.plan, &b.plan));
        self.0.drain(..).map(|record| Arc::unwrap_or_clone(record.plan)).collect()
    }

    /// Takes each plan of `other` that raised its gauge higher than the plan that is kept here.
    pub fn merge(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0).filter(|(own, it)| it.level > own.level)
        {
            *own = other;
        }
    }

    /// Records the `levels` that a plan reached. A plan that only equals the best level also
    /// replaces the best plan, unless it took much more work. The search can thereby drift across a
    /// plateau.
    pub fn enter(&mut self, plan: &Plan, levels: &[u64], work: u64) {
        let plan = Arc::new(plan.clone());
        for (gauge, &level) in levels.iter().enumerate().take(MOST_BEST_PLANS) {
            let entry = BestPlan { level, work, plan: Arc::clone(&plan) };
            match self.0.get_mut(gauge) {
                Some(record)
                    if (level, Reverse(work))
                        >= (record.level, Reverse(record.work + record.work / 8)) =>
                {
                    *record = entry;
                }
                Some(_) => {}
                None => self.0.push(entry),
            }
        }
    }
}
