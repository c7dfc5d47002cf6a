//! A stretch of a schedule: which class of moves goes first, and when traffic stops.

use fastrand::Rng;

use super::aim::Aim;
use super::choice::{Choice, Mishap, Survey};
use super::probe::Goal;
use super::ranking::{BAND, Pace, Priority, Ranking, Rule};
use crate::scenario::PoolId;

/// Which of several tasks that are ready for the same step goes first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turns {
    /// The one that has just moved, or else the one that has been ready longest.
    Keep,
    Oldest,
    Newest,
    Random,
}

/// A set of [`Mishap`]s.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Mishaps(u8);

impl Mishaps {
    pub fn of(mishaps: &[Mishap]) -> Self {
        Self(mishaps.iter().fold(0, |bits, &mishap| bits | 1 << mishap as u8))
    }

    pub fn has(self, mishap: Mishap) -> bool {
        self.0 & 1 << mishap as u8 != 0
    }
}

/// One ranking of the moves. Its traffic stops when it has made its requests, or when they have
/// ceased to fill anything further.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Phase {
    pub ranking: Ranking,
    /// Each priority is raised by less than this, anew at every step.
    pub jitter: Priority,
    pub turns: Turns,
    /// By client table: the most requests that it begins.
    pub requests: Vec<u64>,
    /// How many requests in a row may end with nothing filled further than before.
    pub patience: u64,
    /// Whether it goes on until nothing can move, or ends with its traffic.
    pub drains: bool,
    /// Those that it lets happen.
    pub mishaps: Mishaps,
    /// If there is one, it decides the traffic instead, and the phase does not drain.
    pub goal: Option<Goal>,
}

impl Phase {
    pub fn new(survey: &Survey, ranking: Ranking) -> Self {
        Self {
            ranking,
            jitter: 0,
            turns: Turns::Keep,
            requests: vec![u64::MAX; survey.model.program.clients.len()],
            patience: 1,
            drains: true,
            mishaps: Mishaps::default(),
            goal: None,
        }
    }

    /// Holds tasks at an aim, and makes only the requests that serve a goal.
    pub fn probing(survey: &Survey, goal: Goal, aim: Aim) -> Self {
        let rule = Rule::Parking { aim: aim.into(), pace: Pace::Dawdle, starved: None };
        Self { goal: Some(goal), ..Self::new(survey, Ranking::new(rule)) }
    }

    /// The same while a pool's workers take nothing.
    pub fn starving(survey: &Survey, goal: Goal, aim: Aim, pool: PoolId) -> Self {
        let rule = Rule::Parking { aim: aim.into(), pace: Pace::Even, starved: Some(pool) };
        Self { goal: Some(goal), ..Self::new(survey, Ranking::new(rule)) }.giving_up()
    }

    /// Starves a pool until it is full, and still holds tasks at the aim.
    pub fn filling(survey: &Survey, aim: &Aim, pool: PoolId) -> Self {
        Self::starving(survey, Goal::Full(pool), aim.towards(&survey.model.program, pool), pool)
    }

    /// Whoever can give up a wait does, which frees a thread to bring more.
    pub fn giving_up(self) -> Self {
        Self { mishaps: Mishaps::of(&[Mishap::GiveUp, Mishap::GiveUpAndFail]), ..self }
    }

    /// `ample` is more requests than it takes to fill everything.
    pub fn random(survey: &Survey, seen: &[Choice], ample: u64, rng: &mut Rng) -> Self {
        let mut phase = Self::new(survey, Ranking::random(survey, seen, rng));
        phase.redraw_traffic(survey, ample, rng);
        phase.redraw_manner(survey, rng);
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

    pub fn redraw_manner(&mut self, survey: &Survey, rng: &mut Rng) {
        self.turns = [Turns::Keep, Turns::Oldest, Turns::Newest, Turns::Random][rng.usize(..4)];
        self.jitter = if rng.u8(..8) == 0 { BAND << rng.u8(..4) } else { 0 };
        self.drains = rng.bool();
        // Without races an exit only undoes what traffic has done, which seldom helps.
        let exits = rng.u8(..10) < if survey.model.program.has_races() { 7 } else { 1 };
        let exit = Mishaps::of(&[Mishap::Exit]).0;
        self.mishaps = Mishaps(rng.u8(..) & !exit | if exits { exit } else { 0 });
    }
}

/// A number from 0 to `most`, with every order of magnitude about as likely.
pub(super) fn up_to(most: u64, rng: &mut Rng) -> u64 {
    let shift = if rng.bool() { 0 } else { rng.u32(..=most.max(1).ilog2()) };
    rng.u64(..=most >> shift)
}
