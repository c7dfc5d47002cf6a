//! Plans that gather orphans, one rejection at a time.
//!
//! A request that fails frees its client for another and leaves its tasks behind, so a low load can
//! still fill a pool. It takes a queue that is kept full, rejections at just the right steps, and
//! orphans that stay where they are while all else goes on.

use std::sync::Arc;

use fastrand::Rng;

use super::aim::Aim;
use super::choice::{Choice, Group, Mishap, Pressure, Stage, Survey};
use super::openings::worth_parking;
use super::phase::{Mishaps, Phase, Turns, up_to};
use super::plan::Plan;
use super::ranking::{
    AT_ONCE, BAND, EARLY, LATE, ORDINARY, Pace, Priority, Ranking, Rule, draw, outermost_first,
};
use crate::decide::counting::Suspects;
use crate::program::{Op, PointId};
use crate::scenario::{Policy, PoolId};

/// Tasks are parked as for [`Rule::Parking`], and orphans stay parked until the phase ends.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Gathering {
    aim: Arc<Aim>,
    /// The pool whose workers make room only when all else waits.
    starved: Option<PoolId>,
    /// Decides which submissions let themselves be rejected. The others, and orphans', wait for room.
    seed: u64,
}

impl Gathering {
    /// A random plan that starves a pool and gathers tasks where counting suspects them to get
    /// `stuck`, and then brings in requests. `None` if there is no step to hold a task at.
    pub fn plan(
        survey: &Survey,
        stuck: &[PointId],
        suspects: &Suspects,
        longest: u64,
        rng: &mut Rng,
    ) -> Option<Plan> {
        let program = &survey.model.program;
        let suspected = {
            let sets = Aim::parkings(survey, stuck);
            let among = rng.usize(1..=sets.len().max(1));
            sets.into_iter().nth(rng.usize(..among)).filter(|_| rng.u8(..8) > 0)
        };
        let parks = suspected.or_else(|| Some(vec![rng.choice(worth_parking(survey))?]))?;
        let aim = Arc::new(Aim::at(program, &parks));

        let rejects = |&pool: &PoolId| program.pools[pool].can_reject();
        let fills = |&pool: &PoolId| program.pools[pool].limits.queue as u64 <= longest;
        let mut pools: Vec<_> = suspects.overflowing.iter().copied().filter(fills).collect();
        if pools.is_empty() || rng.u8(..4) == 0 {
            pools = (0..program.pools.len()).filter(rejects).filter(fills).collect();
        }
        // What nobody waits for is an orphan with no rejection at all.
        let starved = rng.choice(pools).filter(|_| rng.u8(..4) > 0);
        let gathering = Self { aim: aim.clone(), starved, seed: rng.u64(..) };
        let ample = survey.ample_load(true, longest);
        let gather = Phase {
            turns: [Turns::Keep, Turns::Oldest, Turns::Newest, Turns::Random][rng.usize(..4)],
            patience: 3 + up_to(ample.min(200), rng),
            mishaps: Mishaps::of(&[Mishap::GiveUpAndFail, Mishap::Otherwise]),
            ..Phase::new(survey, Ranking::new(Rule::Gathering(gathering)))
        };
        let mut plan = Plan::of(survey, gather, ample);
        // Beside the suspects, a few clients that can fill the starved pool.
        let fills_it =
            program.leading_to(|at| starved.is_some() && program.facts(at).submits_to == starved);
        let may_help = |kind| fills_it[program.entry(kind)] || aim.leads[program.entry(kind)];
        let others = program.clients.iter().filter(|it| may_help(it.kind)).count();
        let wanted = 2 + up_to(others as u64, rng) as usize;
        let pace = if rng.bool() { Pace::Rush } else { Pace::Even };
        let mut finish = Phase::new(
            survey,
            Ranking::new(Rule::Parking { aim: aim.clone(), pace, starved: None }),
        );
        for (table, clients) in program.clients.iter().enumerate() {
            if !suspects.clients.contains(&clients.kind) {
                let helps = may_help(clients.kind) && rng.usize(..others) < wanted;
                plan.loads[table] *= u64::from(helps);
                finish.requests[table] *= u64::from(aim.leads[program.entry(clients.kind)]);
            }
        }
        plan.phases.push(finish);
        Some(plan)
    }

    /// Gathers the same tasks, with other submissions rejected and in another order.
    pub fn redraw(&mut self, rng: &mut Rng) {
        self.seed = rng.u64(..);
    }

    /// Whether this would move an orphan that has been gathered.
    pub fn keeps(&self, choice: Choice) -> bool {
        matches!(choice, Choice::Run(group, _) if group.is_orphan && self.parks(group))
    }

    /// Three things wait until all else does, in an order that the seed decides: the next request,
    /// a parked task that is no orphan, and a worker of the starved pool.
    pub fn priority(&self, survey: &Survey, choice: Choice) -> Priority {
        let program = &survey.model.program;
        let waiting = |thing: u8| ORDINARY + draw(self.seed, thing);
        match choice {
            Choice::Request(_) => waiting(0),
            Choice::Run(group, pressure) => {
                let target = program.facts(group.point).submits_to;
                let is_rejected = pressure == Pressure::Saturated
                    && target.is_some_and(|pool| program.pools[pool].policy == Policy::Abort);
                let lot = draw(self.seed, (group.point, group.stage == Stage::First));
                let closes = matches!(program.points[group.point].op, Op::Close { .. });
                match () {
                    () if closes => LATE,
                    () if is_rejected && (group.is_orphan || lot < BAND / 2) => LATE + 2,
                    () if !is_rejected && self.parks(group) => waiting(1),
                    () => EARLY + outermost_first(survey, group.point),
                }
            }
            Choice::Take(kind, _) if program.scenario.pool_of(kind) == self.starved => waiting(2),
            Choice::Idle(pool, Pressure::Tight) if Some(pool) == self.starved => waiting(2),
            Choice::Idle(pool, _) if Some(pool) == self.starved => LATE + 1,
            Choice::Exit(_) => LATE,
            Choice::Pick(group, option, _) => {
                let branch = program.points[group.point].branches.get(option as usize);
                AT_ONCE - u32::from(branch.is_some_and(|&at| !self.aim.leads[at]))
            }
            Choice::Take(..)
            | Choice::Idle(..)
            | Choice::Suffer(..)
            | Choice::Spare(_)
            | Choice::Retire(_) => AT_ONCE,
        }
    }

    fn parks(&self, group: Group) -> bool {
        group.stage == Stage::Last && self.aim.parks[group.point]
    }
}
