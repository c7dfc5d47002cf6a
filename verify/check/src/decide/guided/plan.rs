//! A plan fixes a whole schedule, as a few phases. Each phase ranks the classes of moves, and says
//! when its traffic stops.

use fastrand::Rng;

use super::aim::Aim;
use super::choice::{Choice, OptionalMove, OptionalMoves, Survey};
use super::lineup::Turns;
use super::probe::Goal;
use super::ranking::{BaseOrder, Pace, Ranking};
use crate::scenario::PoolId;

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
        let phases = 0..rng.usize(1..MOST_PHASES);
        let phases = phases.map(|_| Phase::random(survey, seen, ample, rng)).collect();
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
            if let BaseOrder::Gathering(gathering) = &mut phase.ranking.rule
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
                6 => phase.redraw_turns_and_options(survey, rng),
                7 => phase.ranking.move_takes(rng),
                8 => phase.ranking.redraw_tie_break(rng),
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
            Some(1) => {
                plan.phases.iter_mut().for_each(|it| it.optional_moves = OptionalMoves::default())
            }
            Some(2) => plan.phases.iter_mut().for_each(|it| it.turns = Turns::Keep),
            Some(pool) => plan.warm[pool - 3] = false,
        }
        (plan != *self).then_some(plan)
    }

    /// How many ways there are for [`Plan::simplified`].
    pub fn simplifications(&self) -> usize {
        MOST_PHASES + 3 + self.warm.len()
    }
}

/// One ranking of the moves. Its traffic stops when it has made its requests, or when they have
/// ceased to fill anything further.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Phase {
    pub ranking: Ranking,
    pub turns: Turns,
    /// By client table: the most requests that it begins.
    pub requests: Vec<u64>,
    /// How many requests in a row may end with nothing filled further than before.
    pub patience: u64,
    /// Whether it goes on until nothing can move, or ends with its traffic.
    pub drains: bool,
    /// Those that it lets happen.
    pub optional_moves: OptionalMoves,
    /// If there is one, it decides the traffic instead, and the phase does not drain.
    pub goal: Option<Goal>,
}

impl Phase {
    pub fn new(survey: &Survey, ranking: Ranking) -> Self {
        Self {
            ranking,
            turns: Turns::Keep,
            requests: vec![u64::MAX; survey.model.program.clients.len()],
            patience: 1,
            drains: true,
            optional_moves: OptionalMoves::default(),
            goal: None,
        }
    }

    /// Holds tasks at an aim, and makes only the requests that serve a goal.
    pub fn probing(survey: &Survey, goal: Goal, aim: Aim) -> Self {
        let rule =
            BaseOrder::Parking { aim: aim.into(), pace: Pace::UnrelatedWorkFirst, starved: None };
        Self { goal: Some(goal), ..Self::new(survey, Ranking::new(rule)) }
    }

    /// The same while a pool's workers take nothing.
    pub fn starving(survey: &Survey, goal: Goal, aim: Aim, pool: PoolId) -> Self {
        let rule =
            BaseOrder::Parking { aim: aim.into(), pace: Pace::Interleaved, starved: Some(pool) };
        Self { goal: Some(goal), ..Self::new(survey, Ranking::new(rule)) }.giving_up()
    }

    /// Starves a pool until it is full, and still holds tasks at the aim.
    pub fn filling(survey: &Survey, aim: &Aim, pool: PoolId) -> Self {
        Self::starving(survey, Goal::Full(pool), aim.towards(&survey.model.program, pool), pool)
    }

    /// Whoever can give up a wait does, which frees a thread to bring more.
    pub fn giving_up(self) -> Self {
        Self {
            optional_moves: OptionalMoves::of(&[OptionalMove::GiveUp, OptionalMove::GiveUpAndFail]),
            ..self
        }
    }

    /// `ample` is more requests than it takes to fill everything.
    pub fn random(survey: &Survey, seen: &[Choice], ample: u64, rng: &mut Rng) -> Self {
        let mut phase = Self::new(survey, Ranking::random(survey, seen, rng));
        phase.redraw_traffic(survey, ample, rng);
        phase.redraw_turns_and_options(survey, rng);
        phase
    }

    pub fn redraw_traffic(&mut self, survey: &Survey, ample: u64, rng: &mut Rng) {
        self.goal = None;
        for (requests, clients) in self.requests.iter_mut().zip(&survey.model.program.clients) {
            *requests = match rng.u8(..6) {
                0 | 1 => up_to(ample.min(*requests), rng),
                2 => clients.count,
                _ => u64::MAX,
            };
        }
        self.patience = if rng.u8(..4) == 0 { up_to(ample, rng) } else { rng.u64(1..=3) };
    }

    pub fn redraw_turns_and_options(&mut self, survey: &Survey, rng: &mut Rng) {
        self.turns = [Turns::Keep, Turns::Oldest, Turns::Newest, Turns::Random][rng.usize(..4)];
        self.drains = rng.bool();
        // Without races an exit only undoes what traffic has done, which seldom helps.
        let exits = rng.u8(..10) < if survey.model.program.has_races() { 7 } else { 1 };
        let exit = OptionalMoves::of(&[OptionalMove::Exit]).0;
        self.optional_moves = OptionalMoves(rng.u8(..) & !exit | if exits { exit } else { 0 });
    }
}

/// A number from 0 to `most`, with every order of magnitude about as likely.
pub(super) fn up_to(most: u64, rng: &mut Rng) -> u64 {
    let shift = if rng.bool() { 0 } else { rng.u32(..=most.max(1).ilog2()) };
    rng.u64(..=most >> shift)
}
