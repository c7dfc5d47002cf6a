//! The plans that are made for a purpose. They are tried before any random plan.
//!
//! A [`Strategy`] turns what counting suspects into a few plans. To *park* a task is to hold it
//! just before a step while other work goes on.

use std::sync::Arc;

use fastrand::Rng;

use super::aim::Aim;
use super::choice::{OptionalMove, OptionalMoves, Survey};
use super::lineup::Turns;
use super::plan::{Phase, Plan, up_to};
use super::probe::Goal;
use super::ranking::{BaseOrder, Change, Gathering, Pace, Ranking, TieBreak};
use crate::decide::counting::Suspects;
use crate::program::{Op, Point, PointId, Program};
use crate::scenario::{Policy, PoolId};

/// How many of the sets of suspected steps get plans.
const MOST_PARKINGS: usize = 6;
/// How many of those sets also get plans that begin with an overflow.
const MOST_OVERFLOWS: usize = 2;

/// What a strategy has to go by.
pub(super) struct Hints<'a> {
    pub survey: &'a Survey<'a>,
    pub suspects: &'a Suspects,
    /// Sets of steps at which to park tasks, the most promising first.
    parkings: Vec<Vec<PointId>>,
    /// The most steps in a schedule.
    longest: u64,
}

/// Makes the plans of one strategy, the most promising first.
type Strategy = fn(&Hints) -> Vec<Plan>;

/// The order of the strategies. In a small program the simplest plans give the clearest traces. In
/// a whole service, a plan that is not aimed has little chance.
const FOR_SMALL_PROGRAMS: [Strategy; 4] = [send_a_burst, park_suspects, jam_a_pool, overflow_first];
const FOR_SERVICES: [Strategy; 4] = [jam_a_pool, overflow_first, park_suspects, send_a_burst];

impl<'a> Hints<'a> {
    pub fn new(survey: &'a Survey<'a>, suspects: &'a Suspects, longest: u64) -> Self {
        let stuck: Vec<_> = suspects.stuck.iter().map(|&(point, _)| point).collect();
        Self { survey, suspects, parkings: Aim::parkings(survey, &stuck), longest }
    }

    /// The plans of every strategy, in the order in which to try them.
    pub fn plans(&self) -> impl Iterator<Item = Plan> {
        let strategies = if self.survey.is_large() { FOR_SERVICES } else { FOR_SMALL_PROGRAMS };
        strategies.into_iter().flat_map(|strategy| strategy(self))
    }
}

/// Many requests at once, with workers that keep up or that fall behind.
fn send_a_burst(&Hints { survey, longest, .. }: &Hints) -> Vec<Plan> {
    let [long, short] = [true, false].map(|queues| survey.ample_load(queues, longest));
    let plan = |ranking, load| Plan::of(survey, Phase::new(survey, ranking), load);
    let burst = |floods| Ranking::new(BaseOrder::Burst { floods });
    let plans = [
        plan(burst(false), short),
        plan(burst(true), long),
        plan(burst(true).with(Change::TakeLast), long).warmed(),
    ];
    in_each_variant(&survey.model.program, plans)
}

/// Parks tasks where counting suspects them to get stuck: first with only the requests that add to
/// the parked tasks, and then with every request that leads there.
fn park_suspects(hints: &Hints) -> Vec<Plan> {
    let (survey, program) = (hints.survey, &hints.survey.model.program);
    let plans = hints.parkings.iter().take(MOST_PARKINGS).flat_map(|parks| {
        let aim = Arc::new(Aim::at(program, parks));
        let rule = BaseOrder::Parking { aim: aim.clone(), pace: Pace::Interleaved, starved: None };
        let phase =
            Phase::new(survey, Ranking { tie_break: TieBreak::Fewest, ..Ranking::new(rule) });
        let plan = |phase| Plan::of(survey, phase, survey.ample_load(false, hints.longest));
        let mut flood = plan(phase.clone());
        for (load, clients) in flood.loads.iter_mut().zip(&program.clients) {
            *load *= u64::from(aim.leads[program.entry(clients.kind)]);
        }
        [plan(Phase { goal: Some(Goal::Parked), ..phase }), flood]
    });
    in_each_variant(program, plans)
}

/// Goes straight round one cycle, with no request to spare. Tasks are parked at one step until they
/// have all their pool's workers. Then the pool that the step submits to is jammed behind them.
fn jam_a_pool(hints: &Hints) -> Vec<Plan> {
    let (survey, program) = (hints.survey, &hints.survey.model.program);
    let can_jam =
        |&pool: &PoolId| !program.pools[pool].is_unlimited() && !program.pools[pool].lanes;
    let phase = |goal, aim| {
        let mut phase = Phase::probing(survey, goal, aim).giving_up();
        phase.ranking.tie_break = TieBreak::Fewest;
        phase
    };
    let singles = hints.parkings.iter().filter(|parks| parks.len() == 1 && !program.has_races());
    let mut plans = Vec::new();
    for park in singles.take(MOST_PARKINGS).map(|parks| parks[0]) {
        let aim = Aim::at(program, &[park]);
        let host = program.scenario.pool_of(program.points[park].kind).filter(can_jam);
        let target = program.facts(park).submits_to.filter(can_jam);
        let Some(target) = target.filter(|_| program.held(park).next().is_none()) else {
            plans.push(vec![phase(Goal::Parked, aim)]);
            continue;
        };
        let kept = aim.clone().keeping(program, target);
        let by_any_way = phase(Goal::Jammed(target), kept.towards(program, target));
        if let Some(host) = host.filter(|&host| host != target) {
            plans.push(vec![phase(Goal::Jammed(host), aim), by_any_way.clone()]);
        }
        plans.push(vec![phase(Goal::Jammed(target), kept), by_any_way]);
    }
    // While a pool that rejects is kept full, requests fail and a few clients leave many tasks behind.
    let rejects = |&&pool: &&PoolId| {
        program.pools[pool].can_reject() && program.pools[pool].limits.queue as u64 <= hints.longest
    };
    if let Some(first) = plans.first().cloned() {
        let (goal, aim) = first[0].goal.zip(first[0].ranking.aim()).expect("each phase probes");
        for &pool in hints.suspects.overflowing.iter().filter(rejects) {
            let fill = Phase::filling(survey, &Aim::at(program, &[]), pool);
            let while_full = Phase::starving(survey, goal, aim.clone(), pool);
            plans.push([&[fill, while_full], &first[1..]].concat());
        }
    }
    let load = survey.ample_load(false, hints.longest);
    plans.into_iter().map(|phases| Plan::in_phases(survey, phases, load)).collect()
}

/// Overflows a queue first, where counting suspects that the deadlock needs an overflow.
fn overflow_first(hints: &Hints) -> Vec<Plan> {
    let parkings = hints.parkings.iter().filter(|_| !hints.survey.model.program.has_races());
    parkings.take(MOST_OVERFLOWS).flat_map(|parks| overflow_and_park(hints, parks)).collect()
}

/// Overflows the suspected pools, and then parks tasks at `parks`.
///
/// A pool is *starved*, so that its workers take nothing, and is filled by the requests that hold
/// the fewest threads. The workers that the pool grows then stay. While the pool is full,
/// submitters run their own tasks, or fail and leave orphans, or lose their tasks.
fn overflow_and_park(hints: &Hints, parks: &[PointId]) -> Vec<Plan> {
    let &Hints { survey, longest, .. } = hints;
    let program = &survey.model.program;
    let aim = Aim::at(program, parks);
    let nowhere = Aim::new(program, |_| false);
    let can_fill = |&pool: &PoolId| {
        let rules = &program.pools[pool];
        rules.can_fill() && !rules.lanes && rules.limits.queue as u64 <= longest
    };
    let mut pools: Vec<_> = hints.suspects.overflowing.iter().copied().filter(can_fill).collect();
    pools.sort_by_key(|&pool| !aim.passes_through(program, pool));
    let grows = |&&pool: &&PoolId| {
        let limits = program.pools[pool].limits;
        limits.max > limits.core && aim.passes_through(program, pool)
    };
    let growth: Vec<_> = pools
        .iter()
        .filter(grows)
        .map(|&pool| (pool, Phase::filling(survey, &nowhere, pool)))
        .collect();
    let grown = |but: Option<PoolId>| {
        growth.iter().filter(move |it| Some(it.0) != but).map(|it| it.1.clone())
    };

    let mut starts: Vec<Vec<Phase>> = Vec::new();
    starts.extend((!growth.is_empty()).then(|| grown(None).collect()));
    let mut plans = Vec::new();
    for &pool in pools.iter().filter(|&&pool| program.pools[pool].policy != Policy::Block) {
        let while_full = Phase::starving(survey, Goal::Parked, aim.clone(), pool);
        let after = |first: Vec<Phase>| {
            grown(Some(pool)).chain(first).chain([while_full.clone()]).collect()
        };
        let phases = after(vec![Phase::filling(survey, &nowhere, pool)]);
        match program.pools[pool].policy {
            Policy::Discard | Policy::DiscardOldest => plans.push(phases),
            _ => starts.push(phases),
        }
        // Submitters that run their own tasks add to workers that have such tasks already.
        if program.pools[pool].policy == Policy::CallerRuns && aim.passes_through(program, pool) {
            let jam = Phase::probing(survey, Goal::Jammed(pool), aim.clone());
            plans.push(after(vec![jam, Phase::filling(survey, &aim, pool)]));
        }
    }
    let ends = [Goal::Parked, Goal::Unanswered].map(|it| Phase::probing(survey, it, aim.clone()));
    for length in 1..=ends.len() {
        plans.extend(starts.iter().map(|start| [start, &ends[..length]].concat()));
    }
    let load = survey.ample_load(true, longest);
    plans.into_iter().map(|phases| Plan::in_phases(survey, phases, load)).collect()
}

/// A random plan that gathers orphans, one rejection at a time, and then brings in requests. There
/// is none if no step is worth parking a task at.
///
/// A request that fails frees its client for another request and leaves its tasks behind, so a low
/// load can still fill a pool. That takes a queue that is kept full, rejections at just the right
/// steps, and orphans that stay parked while everything else goes on.
pub(super) fn gather_orphans(hints: &Hints, rng: &mut Rng) -> Option<Plan> {
    let &Hints { survey, suspects, longest, ref parkings } = hints;
    let program = &survey.model.program;
    let among = rng.usize(1..=parkings.len().max(1));
    let suspected = parkings.get(rng.usize(..among)).filter(|_| rng.u8(..8) > 0).cloned();
    let is_worth_parking = |&at: &PointId| {
        matches!(
            program.points[at].op,
            Op::Spawn { .. } | Op::Move(_) | Op::Take { .. } | Op::Test { .. }
        )
    };
    let others: Vec<_> = (0..program.points.len()).filter(is_worth_parking).collect();
    let parks = suspected.or_else(|| Some(vec![rng.choice(others)?]))?;
    let aim = Arc::new(Aim::at(program, &parks));

    let rejects = |&pool: &PoolId| program.pools[pool].can_reject();
    let fills = |&pool: &PoolId| program.pools[pool].limits.queue as u64 <= longest;
    let mut pools: Vec<_> = suspects.overflowing.iter().copied().filter(fills).collect();
    if pools.is_empty() || rng.u8(..4) == 0 {
        pools = (0..program.pools.len()).filter(rejects).filter(fills).collect();
    }
    // What nobody waits for is an orphan with no rejection at all.
    let starved = rng.choice(pools).filter(|_| rng.u8(..4) > 0);
    let gathering = Gathering { aim: aim.clone(), starved, seed: rng.u64(..) };
    let ample = survey.ample_load(true, longest);
    let gather = Phase {
        turns: [Turns::Keep, Turns::Oldest, Turns::Newest, Turns::Random][rng.usize(..4)],
        patience: 3 + up_to(ample.min(200), rng),
        optional_moves: OptionalMoves::of(&[OptionalMove::GiveUpAndFail, OptionalMove::Otherwise]),
        ..Phase::new(survey, Ranking::new(BaseOrder::Gathering(gathering)))
    };
    let mut plan = Plan::of(survey, gather, ample);
    // Beside the suspects, a few clients that can fill the starved pool.
    let fills_it =
        program.leading_to(|at| starved.is_some() && program.facts(at).submits_to == starved);
    let may_help = |kind| fills_it[program.entry(kind)] || aim.leads[program.entry(kind)];
    let others = program.clients.iter().filter(|it| may_help(it.kind)).count();
    let wanted = 2 + up_to(others as u64, rng) as usize;
    let pace = if rng.bool() { Pace::UnrelatedWorkLast } else { Pace::Interleaved };
    let mut finish = Phase::new(
        survey,
        Ranking::new(BaseOrder::Parking { aim: aim.clone(), pace, starved: None }),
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

/// Each plan, once for every sort of optional move or race that the program has. A program with
/// races has already been tried without them, so it gets only the variants that need a race.
fn in_each_variant(program: &Program, plans: impl IntoIterator<Item = Plan>) -> Vec<Plan> {
    type Variant = fn(&mut Plan);
    fn allow(plan: &mut Plan, optional_moves: &[OptionalMove]) {
        (plan.phases[0].optional_moves, plan.phases[0].patience) =
            (OptionalMoves::of(optional_moves), 3);
    }
    fn warm_with(plan: &mut Plan, change: Change) {
        plan.phases[0].ranking.changes.push(change);
        plan.warm.fill(true);
    }
    let has = |fits: fn(&Point) -> bool| !program.has_races() && program.points.iter().any(fits);
    let pools = || program.pools.iter();
    let may_queue_wrongly = pools().any(|it| it.miscounts || it.misses_workers);
    let variants: [(bool, Variant); 6] = [
        (!program.has_races(), |_| ()),
        (has(|it| it.escapes.timeout || it.escapes.interrupt), |plan| {
            allow(plan, &[OptionalMove::GiveUpAndFail])
        }),
        (may_queue_wrongly || has(|it| it.if_suspended.is_some()), |plan| {
            allow(plan, &[OptionalMove::Otherwise])
        }),
        (pools().any(|it| it.misses_wake_ups), |plan| warm_with(plan, Change::TakeLast)),
        (pools().any(|it| it.races), |plan| {
            allow(plan, &[OptionalMove::Exit]);
            warm_with(plan, Change::ExitLast);
        }),
        (pools().any(|it| it.races && it.closes), |plan| {
            plan.phases[0].ranking.changes.push(Change::StartAfterShutdown);
        }),
    ];
    let varied = plans.into_iter().flat_map(|plan| {
        variants.iter().filter(|(applies, _)| *applies).map(move |(_, vary)| {
            let mut plan = plan.clone();
            vary(&mut plan);
            plan
        })
    });
    varied.collect()
}
