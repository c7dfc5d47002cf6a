//! A plan fixes a whole schedule: its phases, and the most requests in progress at once.

use fastrand::Rng;

use super::choice::Choices;
use super::phase::{Phase, Turns, up_to};
use crate::model::Op;
use crate::plain::{Policy, Pool, PoolId};

const MOST_PHASES: usize = 4;
/// How many steps get an opening in which tasks are parked at that step alone.
const MOST_PARKINGS: usize = 16;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Plan {
    /// Never empty.
    pub phases: Vec<Phase>,
    /// By client table: the most requests in progress at once.
    pub loads: Vec<u64>,
    /// For what its phases leave to chance.
    pub seed: u64,
}

impl Plan {
    /// The plans to try before any random one. The first give the traces that read best.
    pub fn openings(choices: &Choices, longest: u64) -> impl Iterator<Item = Self> {
        let program = choices.program;
        let [long, short] = [true, false].map(|queues| ample_load(choices, queues, longest));
        let is_task = |point: usize| !program.is_client(program.points[point].kind);
        let fans_out =
            |point: usize| matches!(program.points[point].op, Op::Submit { count: 2.., .. });
        let can_block =
            |&point: &usize| matches!(program.points[point].op, Op::Submit { .. } | Op::Acquire(_));
        let general = [
            (Phase::burst(choices, false), short),
            (Phase::burst(choices, true), short),
            (Phase::burst(choices, true), long),
            (Phase::parking(choices, is_task), short),
            (Phase::parking(choices, fans_out), short),
        ];
        let points = (0..program.points.len()).filter(can_block).take(MOST_PARKINGS);
        let parkings =
            points.map(move |only| (Phase::parking(choices, |point| point == only), short));
        general.into_iter().chain(parkings).map(|(phase, load)| Self {
            phases: vec![phase],
            loads: vec![load; program.clients.len()],
            seed: 0,
        })
    }

    pub fn random(choices: &Choices, longest: u64, rng: &mut Rng) -> Self {
        let ample = ample_load(choices, true, longest);
        let rejects =
            |pool: &Pool| pool.policy == Policy::Abort && pool.limits.queue as u64 <= longest;
        let phases = match rng.choice(choices.program.scenario.pools.iter().enumerate()) {
            Some((id, pool)) if rejects(pool) && rng.u8(..4) == 0 => {
                leaving_orphans(choices, id, rng)
            }
            _ => {
                (0..rng.usize(1..MOST_PHASES)).map(|_| Phase::random(choices, ample, rng)).collect()
            }
        };
        let loads = choices.program.clients.iter().map(|clients| match rng.u8(..8) {
            0 => up_to(ample.min(clients.count), rng),
            _ => ample,
        });
        Self { phases, loads: loads.collect(), seed: rng.u64(..) }
    }

    /// A plan like this one.
    pub fn mutated(&self, choices: &Choices, longest: u64, rng: &mut Rng) -> Self {
        let ample = ample_load(choices, true, longest);
        let mut plan = Self { seed: rng.u64(..), ..self.clone() };
        for _ in 0..rng.u8(1..=3) {
            let (phases, place) = (plan.phases.len(), rng.usize(..plan.phases.len()));
            let phase = &mut plan.phases[place];
            match rng.u8(..16) {
                0 if phases < MOST_PHASES => {
                    plan.phases.insert(rng.usize(..=phases), Phase::random(choices, ample, rng));
                }
                1 if phases < MOST_PHASES => {
                    let copy = Phase { drains: rng.bool(), ..phase.clone() };
                    plan.phases.insert(place, copy);
                }
                2 if phases > 1 => _ = plan.phases.remove(place),
                3 => *phase = Phase::random(choices, ample, rng),
                4 | 5 => phase.redraw_traffic(choices, ample, rng),
                6 => phase.redraw_manner(rng),
                7 => phase.move_trait(choices, rng),
                _ => phase.move_subject(choices, rng),
            }
        }
        plan
    }

    /// Whether it was made for a scenario of the same shape.
    pub fn fits(&self, choices: &Choices) -> bool {
        self.loads.len() == choices.program.clients.len()
            && self.phases[0].priorities.len() == choices.len()
    }

    /// The same plan with nothing left to chance and no exits, if that is another plan.
    pub fn tidied(&self) -> Option<Self> {
        let mut plan = self.clone();
        for phase in &mut plan.phases {
            (phase.exits, phase.jitter, phase.turns) = (false, 0, Turns::Keep);
        }
        (plan != *self).then_some(plan)
    }

    pub fn without_phase(&self, phase: usize) -> Option<Self> {
        (self.phases.len() > 1).then(|| {
            let mut plan = self.clone();
            plan.phases.remove(phase);
            plan
        })
    }
}

/// Phases that saturate a pool, and then gather at one step the children of rejected submitters.
fn leaving_orphans(choices: &Choices, pool: PoolId, rng: &mut Rng) -> Vec<Phase> {
    let phase = |gathers_at: Option<usize>| {
        let mut phase = Phase::parking(choices, |point| Some(point) == gathers_at);
        phase.keep_at_brim(choices, pool);
        Phase { drains: false, patience: 3, ..phase }
    };
    vec![phase(None), phase(Some(rng.usize(..choices.program.points.len())))]
}

/// More requests than it takes to fill every pool and permit, and the queues if asked, that a
/// schedule of `longest` steps could fill at all.
fn ample_load(choices: &Choices, with_queues: bool, longest: u64) -> u64 {
    let scenario = choices.program.scenario;
    let pools = scenario.pools.iter().flat_map(|pool| {
        let limits = pool.limits;
        let beyond_core =
            if with_queues { [limits.queue, limits.max - limits.core] } else { [0; 2] };
        beyond_core.into_iter().chain([limits.core]).map(|size| size as u64)
    });
    let sizes = pools.chain(scenario.permits.iter().map(|permit| permit.count));
    sizes.filter(|&size| size <= longest).sum::<u64>() + 2 * scenario.kinds.len() as u64
}
