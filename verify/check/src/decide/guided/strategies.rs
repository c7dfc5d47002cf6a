//! The plans that are designed for a particular kind of deadlock. They are tried before any random
//! plan.
//!
//! Each [`Strategy`] turns the state that counting suspects into a few plans. To *pause* a task is
//! to hold it just before a step while other work continues. To *starve* a pool is to keep its
//! workers from taking queued tasks.

use std::sync::Arc;

use fastrand::Rng;

use super::breakpoints::Breakpoints;
use super::move_class::{OptionalMove, OptionalMoves, ProgramSummary};
use super::plan::{Phase, Plan, up_to};
use super::probe::Goal;
use super::ranking::{BaseOrder, Change, Gathering, Pace, Ranking, TieBreak};
use super::ready_tasks::TaskOrder;
use crate::decide::counting::Suspects;
use crate::program::{Op, Point, PointId, Program};
use crate::scenario::{Policy, PoolId};

/// The most sets of breakpoints for which plans are made.
const MOST_BREAKPOINT_SETS: usize = 6;
/// The most sets of breakpoints that also get plans which begin with an overflow.
const MOST_OVERFLOWS: usize = 2;

/// The information from which a strategy makes its plans.
pub(super) struct Hints<'a> {
    pub summary: &'a ProgramSummary<'a>,
    pub suspects: &'a Suspects,
    /// Sets of points at which to pause tasks, the most promising first.
    breakpoint_sets: Vec<Vec<PointId>>,
    /// The most steps in a schedule.
    longest: u64,
}

/// A function that makes the plans of one strategy, the most promising first.
type Strategy = fn(&Hints) -> Vec<Plan>;

/// The order of the strategies. In a small program, the simplest plans give the clearest traces. In
/// a large service, a plan without a goal is unlikely to succeed.
const FOR_SMALL_PROGRAMS: [Strategy; 4] =
    [send_a_burst, pause_suspects, block_a_pool, overflow_first];
const FOR_SERVICES: [Strategy; 4] = [block_a_pool, overflow_first, pause_suspects, send_a_burst];

impl<'a> Hints<'a> {
    pub fn new(summary: &'a ProgramSummary<'a>, suspects: &'a Suspects, longest: u64) -> Self {
        let stuck: Vec<_> = suspects.stuck.iter().map(|&(point, _)| point).collect();
        Self {
            summary,
            suspects,
            breakpoint_sets: Breakpoints::breakpoint_sets(summary, &stuck),
            longest,
        }
    }

    /// Iterates over the plans of every strategy, in the order in which to try them.
    pub fn plans(&self) -> impl Iterator<Item = Plan> {
        let strategies = if self.summary.is_large() { FOR_SERVICES } else { FOR_SMALL_PROGRAMS };
        strategies.into_iter().flat_map(|strategy| strategy(self))
    }
}

/// Sends many requests at once, with workers that keep up or that fall behind.
fn send_a_burst(&Hints { summary, longest, .. }: &Hints) -> Vec<Plan> {
    let [long, short] = [true, false].map(|queues| summary.ample_load(queues, longest));
    let plan = |ranking, load| Plan::of(summary, Phase::new(summary, ranking), load);
    let burst = |fills_queues| Ranking::new(BaseOrder::Burst { fills_queues });
    let plans = [
        plan(burst(false), short),
        plan(burst(true), long),
        plan(burst(true).with(Change::TakeLast), long).warmed(),
    ];
    in_each_variant(&summary.model.program, plans)
}

/// Pauses tasks where counting suspects that they get stuck. The first plan sends only the requests
/// that add a paused task, and the second sends every request that can lead to a breakpoint.
fn pause_suspects(hints: &Hints) -> Vec<Plan> {
    let (summary, program) = (hints.summary, &hints.summary.model.program);
    let plans = hints.breakpoint_sets.iter().take(MOST_BREAKPOINT_SETS).flat_map(|pauses| {
        let breakpoints = Arc::new(Breakpoints::at(program, pauses));
        let base_order = BaseOrder::Pausing {
            breakpoints: breakpoints.clone(),
            pace: Pace::Interleaved,
            starved: None,
        };
        let phase = Phase::new(
            summary,
            Ranking { tie_break: TieBreak::Fewest, ..Ranking::new(base_order) },
        );
        let plan = |phase| Plan::of(summary, phase, summary.ample_load(false, hints.longest));
        let mut flood = plan(phase.clone());
        for (load, clients) in flood.loads.iter_mut().zip(&program.clients) {
            *load *= u64::from(breakpoints.leads_there[program.entry(clients.kind)]);
        }
        [plan(Phase { goal: Some(Goal::Paused), ..phase }), flood]
    });
    in_each_variant(program, plans)
}

/// Builds one cycle of waits directly, with no unnecessary request. Tasks pause at one step until
/// they occupy all their pool's workers. Then the workers of the pool that the step submits to are
/// blocked too.
fn block_a_pool(hints: &Hints) -> Vec<Plan> {
    let (summary, program) = (hints.summary, &hints.summary.model.program);
    let can_block =
        |&pool: &PoolId| !program.pools[pool].is_unlimited() && !program.pools[pool].lanes;
    let phase = |goal, breakpoints| {
        let mut phase = Phase::probing(summary, goal, breakpoints).giving_up();
        phase.ranking.tie_break = TieBreak::Fewest;
        phase
    };
    let singles =
        hints.breakpoint_sets.iter().filter(|pauses| pauses.len() == 1 && !program.has_races());
    let mut plans = Vec::new();
    for breakpoint in singles.take(MOST_BREAKPOINT_SETS).map(|pauses| pauses[0]) {
        let breakpoints = Breakpoints::at(program, &[breakpoint]);
        let host = program.scenario.pool_of(program.points[breakpoint].kind).filter(can_block);
        let target = program.effects(breakpoint).submits_to.filter(can_block);
        let Some(target) = target.filter(|_| program.held(breakpoint).next().is_none()) else {
            plans.push(vec![phase(Goal::Paused, breakpoints)]);
            continue;
        };
        let kept = breakpoints.clone().never_giving_up_in(program, target);
        let by_any_way = phase(Goal::AllBlocked(target), kept.towards(program, target));
        if let Some(host) = host.filter(|&host| host != target) {
            plans.push(vec![phase(Goal::AllBlocked(host), breakpoints), by_any_way.clone()]);
        }
        plans.push(vec![phase(Goal::AllBlocked(target), kept), by_any_way]);
    }
    // While a pool that rejects tasks is kept full, requests fail, so a few clients can leave many
    // tasks behind.
    let rejects = |&&pool: &&PoolId| {
        program.pools[pool].can_reject() && program.pools[pool].limits.queue as u64 <= hints.longest
    };
    if let Some(first) = plans.first().cloned() {
        let (goal, breakpoints) =
            first[0].goal.zip(first[0].ranking.breakpoints()).expect("each phase probes");
        for &pool in hints.suspects.overflowing.iter().filter(rejects) {
            let fill = Phase::filling(summary, &Breakpoints::at(program, &[]), pool);
            let while_full = Phase::starving(summary, goal, breakpoints.clone(), pool);
            plans.push([&[fill, while_full], &first[1..]].concat());
        }
    }
    let load = summary.ample_load(false, hints.longest);
    plans.into_iter().map(|phases| Plan::in_phases(summary, phases, load)).collect()
}

/// Overflows a queue first, if counting suspects that the deadlock needs an overflow.
fn overflow_first(hints: &Hints) -> Vec<Plan> {
    let breakpoint_sets =
        hints.breakpoint_sets.iter().filter(|_| !hints.summary.model.program.has_races());
    breakpoint_sets
        .take(MOST_OVERFLOWS)
        .flat_map(|pauses| overflow_and_pause(hints, pauses))
        .collect()
}

/// Overflows the suspected pools, and then pauses tasks at the points in `pauses`.
///
/// Each pool is starved, and is filled by the requests that hold the fewest threads. A pool that
/// grows then keeps its extra workers. While a pool is full, its policy makes submitters run their
/// own tasks, fail and leave orphans, or lose their tasks.
fn overflow_and_pause(hints: &Hints, pauses: &[PointId]) -> Vec<Plan> {
    let &Hints { summary, longest, .. } = hints;
    let program = &summary.model.program;
    let breakpoints = Breakpoints::at(program, pauses);
    let nowhere = Breakpoints::new(program, |_| false);
    let can_fill = |&pool: &PoolId| {
        let rules = &program.pools[pool];
        rules.can_fill() && !rules.lanes && rules.limits.queue as u64 <= longest
    };
    let mut pools: Vec<_> = hints.suspects.overflowing.iter().copied().filter(can_fill).collect();
    pools.sort_by_key(|&pool| !breakpoints.passes_through(program, pool));
    let grows = |&&pool: &&PoolId| {
        let limits = program.pools[pool].limits;
        limits.max > limits.core && breakpoints.passes_through(program, pool)
    };
    let growth: Vec<_> = pools
        .iter()
        .filter(grows)
        .map(|&pool| (pool, Phase::filling(summary, &nowhere, pool)))
        .collect();
    let grown = |but: Option<PoolId>| {
        growth.iter().filter(move |it| Some(it.0) != but).map(|it| it.1.clone())
    };

    let mut starts: Vec<Vec<Phase>> = Vec::new();
    starts.extend((!growth.is_empty()).then(|| grown(None).collect()));
    let mut plans = Vec::new();
    for &pool in pools.iter().filter(|&&pool| program.pools[pool].policy != Policy::Block) {
        let while_full = Phase::starving(summary, Goal::Paused, breakpoints.clone(), pool);
        let after = |first: Vec<Phase>| {
            grown(Some(pool)).chain(first).chain([while_full.clone()]).collect()
        };
        let phases = after(vec![Phase::filling(summary, &nowhere, pool)]);
        match program.pools[pool].policy {
            Policy::Discard | Policy::DiscardOldest => plans.push(phases),
            _ => starts.push(phases),
        }
        // Under `caller-runs`, first block the pool's own workers. Submitters that then run their
        // own tasks add to those blocked threads.
        if program.pools[pool].policy == Policy::CallerRuns
            && breakpoints.passes_through(program, pool)
        {
            let block_workers =
                Phase::probing(summary, Goal::AllBlocked(pool), breakpoints.clone());
            plans.push(after(vec![block_workers, Phase::filling(summary, &breakpoints, pool)]));
        }
    }
    let ends =
        [Goal::Paused, Goal::Unanswered].map(|it| Phase::probing(summary, it, breakpoints.clone()));
    for length in 1..=ends.len() {
        plans.extend(starts.iter().map(|start| [start, &ends[..length]].concat()));
    }
    let load = summary.ample_load(true, longest);
    plans.into_iter().map(|phases| Plan::in_phases(summary, phases, load)).collect()
}

/// Returns a random plan that gathers orphans, one rejection at a time, and then sends requests.
/// Returns `None` if the program has no step at which a pause is useful.
///
/// A request that fails frees its client for another request and leaves its tasks behind, so a low
/// load can still fill a pool. That needs a queue that is kept full, rejections at just the right
/// steps, and orphans that stay paused while everything else continues.
pub(super) fn gather_orphans(hints: &Hints, rng: &mut Rng) -> Option<Plan> {
    let &Hints { summary, suspects, longest, ref breakpoint_sets } = hints;
    let program = &summary.model.program;
    let among = rng.usize(1..=breakpoint_sets.len().max(1));
    let suspected = breakpoint_sets.get(rng.usize(..among)).filter(|_| rng.u8(..8) > 0).cloned();
    let is_worth_pausing = |&at: &PointId| {
        matches!(
            program.points[at].op,
            Op::Submit { .. } | Op::Resubmit(_) | Op::Subtract { .. } | Op::AwaitAtLeast { .. }
        )
    };
    let others: Vec<_> = (0..program.points.len()).filter(is_worth_pausing).collect();
    let pauses = suspected.or_else(|| Some(vec![rng.choice(others)?]))?;
    let breakpoints = Arc::new(Breakpoints::at(program, &pauses));

    let rejects = |&pool: &PoolId| program.pools[pool].can_reject();
    let fills = |&pool: &PoolId| program.pools[pool].limits.queue as u64 <= longest;
    let mut pools: Vec<_> = suspects.overflowing.iter().copied().filter(fills).collect();
    if pools.is_empty() || rng.u8(..4) == 0 {
        pools = (0..program.pools.len()).filter(rejects).filter(fills).collect();
    }
    // Sometimes no pool is starved, because a task that nobody waits for is an orphan without any
    // rejection.
    let starved = rng.choice(pools).filter(|_| rng.u8(..4) > 0);
    let gathering = Gathering { breakpoints: breakpoints.clone(), starved, seed: rng.u64(..) };
    let ample = summary.ample_load(true, longest);
    let gather = Phase {
        task_order: [TaskOrder::Keep, TaskOrder::Oldest, TaskOrder::Newest, TaskOrder::Random]
            [rng.usize(..4)],
        patience: 3 + up_to(ample.min(200), rng),
        optional_moves: OptionalMoves::of(&[
            OptionalMove::GiveUpAndFail,
            OptionalMove::Alternative,
        ]),
        ..Phase::new(summary, Ranking::new(BaseOrder::Gathering(gathering)))
    };
    let mut plan = Plan::of(summary, gather, ample);
    // Besides the suspected client tables, use a few others that can fill the starved pool or reach
    // a breakpoint.
    let fills_it =
        program.leading_to(|at| starved.is_some() && program.effects(at).submits_to == starved);
    let may_help =
        |kind| fills_it[program.entry(kind)] || breakpoints.leads_there[program.entry(kind)];
    let others = program.clients.iter().filter(|it| may_help(it.kind)).count();
    let wanted = 2 + up_to(others as u64, rng) as usize;
    let pace = if rng.bool() { Pace::UnrelatedWorkLast } else { Pace::Interleaved };
    let mut finish = Phase::new(
        summary,
        Ranking::new(BaseOrder::Pausing { breakpoints: breakpoints.clone(), pace, starved: None }),
    );
    for (table, clients) in program.clients.iter().enumerate() {
        if !suspects.clients.contains(&clients.kind) {
            let helps = may_help(clients.kind) && rng.usize(..others) < wanted;
            plan.loads[table] *= u64::from(helps);
            finish.requests[table] *=
                u64::from(breakpoints.leads_there[program.entry(clients.kind)]);
        }
    }
    plan.phases.push(finish);
    Some(plan)
}

/// Returns a variant of each plan for every kind of optional move or race that the program has. A
/// program with races has already been tried without them, so it gets only the variants that need a
/// race.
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
        (has(|it| it.early_exits.timeout || it.early_exits.interrupt), |plan| {
            allow(plan, &[OptionalMove::GiveUpAndFail])
        }),
        (may_queue_wrongly || has(|it| it.if_suspended.is_some()), |plan| {
            allow(plan, &[OptionalMove::Alternative])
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
