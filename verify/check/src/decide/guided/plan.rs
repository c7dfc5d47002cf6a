//! A plan fixes a whole schedule: its phases, and the most requests in progress at once.

use fastrand::Rng;

use super::choice::{Choice, Survey};
use super::phase::{Mishaps, Phase, Turns, up_to};
use super::ranking::{Change, Ranking, Rule};
use crate::program::PoolRules;
use crate::scenario::{Policy, PoolId};

const MOST_PHASES: usize = 4;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Plan {
    /// Never empty.
    pub phases: Vec<Phase>,
    /// By client table: the most requests in progress at once.
    pub loads: Vec<u64>,
    /// By pool: whether it begins with all its core workers.
    pub warm: Vec<bool>,
    /// For what its phases leave to chance.
    pub seed: u64,
}

impl Plan {
    /// One phase on cold pools, at the same load for every table.
    pub fn of(survey: &Survey, phase: Phase, load: u64) -> Self {
        Self::in_phases(survey, vec![phase], load)
    }

    /// The same with several.
    pub fn in_phases(survey: &Survey, phases: Vec<Phase>, load: u64) -> Self {
        let program = &survey.model.program;
        let (loads, warm) = (vec![load; program.clients.len()], vec![false; program.pools.len()]);
        Self { phases, loads, warm, seed: 0 }
    }

    pub fn warmed(mut self) -> Self {
        self.warm.fill(true);
        self
    }

    /// `seen` has choices that have come up.
    pub fn random(survey: &Survey, seen: &[Choice], longest: u64, rng: &mut Rng) -> Self {
        let (program, ample) = (&survey.model.program, survey.ample_load(true, longest));
        let rejects =
            |pool: &PoolRules| pool.policy == Policy::Abort && pool.limits.queue as u64 <= longest;
        let phases = match rng.choice(program.pools.iter().enumerate()) {
            Some((id, pool)) if rejects(pool) && rng.u8(..4) == 0 => {
                leaving_orphans(survey, id, rng)
            }
            _ => (0..rng.usize(1..MOST_PHASES))
                .map(|_| Phase::random(survey, seen, ample, rng))
                .collect(),
        };
        let loads = program.clients.iter().map(|clients| match rng.u8(..8) {
            0 => up_to(ample.min(clients.count), rng),
            _ => ample,
        });
        let loads = loads.collect();
        let warm = program.pools.iter().map(|_| rng.bool()).collect();
        Self { phases, loads, warm, seed: rng.u64(..) }
    }

    /// A plan like this one.
    pub fn mutated(&self, survey: &Survey, seen: &[Choice], longest: u64, rng: &mut Rng) -> Self {
        let ample = survey.ample_load(true, longest);
        let mut plan = Self { seed: rng.u64(..), ..self.clone() };
        for _ in 0..rng.u8(1..=3) {
            let (phases, place) = (plan.phases.len(), rng.usize(..plan.phases.len()));
            let phase = &mut plan.phases[place];
            if let Rule::Gathering(gathering) = &mut phase.ranking.rule
                && rng.u8(..3) == 0
            {
                gathering.redraw(rng);
                continue;
            }
            match rng.u8(..18) {
                0 if phases < MOST_PHASES => {
                    plan.phases
                        .insert(rng.usize(..=phases), Phase::random(survey, seen, ample, rng));
                }
                1 if phases < MOST_PHASES => {
                    let copy = Phase { drains: rng.bool(), ..phase.clone() };
                    plan.phases.insert(place, copy);
                }
                2 if phases > 1 => _ = plan.phases.remove(place),
                3 => *phase = Phase::random(survey, seen, ample, rng),
                4 | 5 => phase.redraw_traffic(survey, ample, rng),
                6 => phase.redraw_manner(survey, rng),
                7 => phase.ranking.move_trait(rng),
                8 => phase.ranking.redraw_leaning(rng),
                9 => rng.choice(&mut plan.warm).into_iter().for_each(|warm| *warm = !*warm),
                _ => phase.ranking.move_subject(seen, rng),
            }
        }
        plan
    }

    /// Plans like this one that would read better: each has one thing less in it.
    pub fn simplified(&self, way: usize) -> Option<Self> {
        let mut plan = self.clone();
        match way.checked_sub(MOST_PHASES) {
            None if plan.phases.len() > 1 && MOST_PHASES - way <= plan.phases.len() => {
                plan.phases.remove(MOST_PHASES - way - 1);
            }
            None => {}
            Some(0) => plan.warm.fill(false),
            Some(1) => plan.phases.iter_mut().for_each(|it| it.mishaps = Mishaps::default()),
            Some(2) => {
                plan.phases.iter_mut().for_each(|it| (it.jitter, it.turns) = (0, Turns::Keep))
            }
            Some(pool) => plan.warm[pool - 3] = false,
        }
        (plan != *self).then_some(plan)
    }

    /// How many ways there are for [`Plan::simplified`].
    pub fn simplifications(&self) -> usize {
        MOST_PHASES + 3 + self.warm.len()
    }
}

/// Phases that saturate a pool, and then gather at one step the children of rejected submitters.
fn leaving_orphans(survey: &Survey, pool: PoolId, rng: &mut Rng) -> Vec<Phase> {
    let phase = |gathers_at: Option<usize>| {
        let ranking = Ranking::parking(survey, |point| Some(point) == gathers_at);
        Phase { drains: false, patience: 3, ..Phase::new(survey, ranking.with(Change::Brim(pool))) }
    };
    vec![phase(None), phase(Some(rng.usize(..survey.model.program.points.len())))]
}
