//! How far a schedule has filled each pool and permit. That tells when more traffic is of no use,
//! and which plans came nearest to a deadlock.

use crate::model::World;
use crate::plain::{PermitId, PoolId, Scenario};

/// A pool's gauges: live workers, busy workers, workers waiting for children, and queued tasks.
const POOL_GAUGES: usize = 4;

/// The highest level of each pool's gauges, and then of each permit's holders.
pub(super) struct Marks {
    in_phase: Vec<u64>,
    in_run: Vec<u64>,
    /// The longest queue that a schedule could fill.
    fillable: u64,
}

impl Marks {
    pub fn new(scenario: &Scenario, fillable: u64) -> Self {
        let zeros = vec![0; POOL_GAUGES * scenario.pools.len() + scenario.permits.len()];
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

    /// Reads a pool's gauges, given how many of its workers have a step ready. Says whether any is
    /// higher than before in this phase.
    pub fn read_pool(&mut self, world: &World, pool: PoolId, ready: usize) -> bool {
        let state = world.pool(pool);
        let busy = world.running_workers(pool);
        // A queue that cannot be filled is worth no more than some work for every worker.
        let can_fill = state.limits().queue as u64 <= self.fillable;
        let queued = state.queue().len().min(if can_fill { usize::MAX } else { 4 * state.alive() });
        let levels: [usize; POOL_GAUGES] = [state.alive(), busy, busy - ready, queued];
        let gauges = (POOL_GAUGES * pool..).zip(levels);
        gauges.fold(false, |rose, (gauge, level)| rose | self.raise(gauge, level as u64))
    }

    /// The same for a permit.
    pub fn read_permit(&mut self, world: &World, permit: PermitId) -> bool {
        let scenario = world.program.scenario;
        let held = scenario.permits[permit].count - world.free_permits(permit);
        self.raise(POOL_GAUGES * scenario.pools.len() + permit, held)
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
