//! The plans to try before any random one. The first give the traces that read best.

use std::sync::Arc;

use super::aim::Aim;
use super::choice::{Mishap, Survey};
use super::jams::jamming;
use super::overflow::overflowing;
use super::phase::{Mishaps, Phase};
use super::plan::Plan;
use super::probe::Goal;
use super::ranking::{Change, Leaning, Pace, Ranking, Rule};
use crate::program::{Op, Point, PointId};
use crate::scenario::PoolId;

/// How many steps get an opening in which tasks are parked at that step alone.
const MOST_PARKINGS: usize = 16;
/// How many sets of suspected steps get openings.
const MOST_AIMS: usize = 6;
/// How many of those also get openings that begin with an overflow.
const MOST_OVERFLOWING_AIMS: usize = 2;

/// Counting suspects that tasks get `stuck` at these points, once these pools are `overflowed`.
pub(super) fn openings<'a>(
    survey: &'a Survey,
    stuck: &[PointId],
    overflowed: &[PoolId],
    longest: u64,
) -> Box<dyn Iterator<Item = Plan> + 'a> {
    let (program, sets) = (&survey.model.program, Aim::parkings(survey, stuck));
    let after_overflow = |pools: Vec<PoolId>| {
        let sets = sets.iter().take(MOST_OVERFLOWING_AIMS).cloned().collect::<Vec<_>>();
        sets.into_iter().flat_map(move |parks| overflowing(survey, &pools, &parks, longest))
    };
    let suspected = after_overflow(overflowed.to_vec()).filter(|_| !program.has_races());
    let others =
        after_overflow((0..program.pools.len()).collect()).filter(|_| !program.has_races());
    let singles = sets.iter().filter(|it| it.len() == 1 && !program.has_races());
    let singles: Vec<_> = singles.take(MOST_AIMS).map(|it| it[0]).collect();
    let rejects = move |&pool: &PoolId| {
        program.pools[pool].can_reject() && program.pools[pool].limits.queue as u64 <= longest
    };
    let rejecting = singles.first().into_iter().flat_map(|&park| {
        overflowed.iter().copied().filter(rejects).map(move |pool| (park, Some(pool)))
    });
    let jams: Vec<_> = singles.iter().map(|&park| (park, None)).chain(rejecting).collect();
    let jams = jams
        .into_iter()
        .flat_map(move |(park, rejecting)| jamming(survey, park, rejecting, longest));
    let sets = sets.into_iter().take(MOST_AIMS);
    let aimed = sets.flat_map(move |parks| APPROACHES.map(|it| aimed(survey, &parks, it, longest)));
    let general = general(survey, longest);
    let plain: Box<dyn Iterator<Item = Plan>> = match survey.is_large() {
        false => Box::new(general.chain(aimed)),
        true => Box::new(aimed.chain(general)),
    };
    let variants = variants(survey);
    let varied = plain.flat_map(move |plan| {
        let varied = variants.iter().map(|vary| {
            let mut plan = plan.clone();
            vary(&mut plan);
            plan
        });
        let mut varied: Vec<_> = varied.collect();
        varied.dedup();
        varied
    });
    match survey.is_large() {
        false => Box::new(varied.chain(jams).chain(suspected)),
        true => Box::new(jams.chain(suspected).chain(varied).chain(others)),
    }
}

/// How an aimed plan brings tasks to its points.
#[derive(Clone, Copy)]
pub(super) enum Approach {
    /// With only the requests that add to them.
    Probe(Pace),
    /// The same, and then other requests take up the workers that are left.
    Fill,
    /// With all the requests that lead there, so that pools on the way overflow.
    Flood(Pace),
}

pub(super) const APPROACHES: [Approach; 5] = [
    Approach::Probe(Pace::Rush),
    Approach::Probe(Pace::Even),
    Approach::Fill,
    Approach::Flood(Pace::Rush),
    Approach::Flood(Pace::Even),
];

/// A plan that gathers tasks at some points.
pub(super) fn aimed(survey: &Survey, parks: &[PointId], approach: Approach, longest: u64) -> Plan {
    let program = &survey.model.program;
    let aim = Arc::new(Aim::at(program, parks));
    let phase = |pace, goal| {
        let ranking = Ranking::new(Rule::Parking { aim: aim.clone(), pace, starved: None });
        Phase { goal, ..Phase::new(survey, Ranking { leaning: Leaning::Fewest, ..ranking }) }
    };
    let plan = |phase| Plan::of(survey, phase, survey.ample_load(false, longest));
    let parked = Some(Goal::Parked);
    match approach {
        Approach::Probe(pace) => plan(phase(pace, parked)),
        Approach::Fill => {
            let mut plan = plan(phase(Pace::Even, parked));
            plan.phases.push(phase(Pace::Even, Some(Goal::Unanswered)));
            plan
        }
        Approach::Flood(pace) => {
            let mut plan = plan(phase(pace, None));
            for (load, clients) in plan.loads.iter_mut().zip(&program.clients) {
                *load *= u64::from(aim.leads[program.entry(clients.kind)]);
            }
            plan
        }
    }
}

/// The points just before which it can help a deadlock to hold a task.
pub(super) fn worth_parking(survey: &Survey) -> Vec<PointId> {
    let points = &survey.model.program.points;
    let is_worth = |&at: &PointId| {
        matches!(points[at].op, Op::Spawn { .. } | Op::Move(_) | Op::Take { .. } | Op::Test { .. })
    };
    (0..points.len()).filter(is_worth).collect()
}

fn general<'a>(survey: &'a Survey, longest: u64) -> impl Iterator<Item = Plan> + 'a {
    let points = &survey.model.program.points;
    let [long, short] = [true, false].map(|queues| survey.ample_load(queues, longest));
    let plan = move |ranking, load| Plan::of(survey, Phase::new(survey, ranking), load);
    let burst = |floods| Ranking::new(Rule::Burst { floods });
    let fans_out = |at: PointId| matches!(points[at].op, Op::Spawn { count, .. } if count.most > 1);
    let fixed = [
        plan(burst(false), short),
        plan(burst(true), short),
        plan(burst(true), long),
        plan(Ranking::parking(survey, |at| !survey.is_clients(at)), short),
        plan(Ranking::parking(survey, fans_out), short),
        plan(burst(false).with(Change::BreadthFirst), short),
        plan(burst(true).with(Change::LazyWorkers), long).warmed(),
    ];
    let worth = worth_parking(survey).into_iter().take(MOST_PARKINGS);
    fixed
        .into_iter()
        .chain(worth.map(move |only| plan(Ranking::parking(survey, |at| at == only), short)))
}

type Variant = fn(&mut Plan);

/// The changes to try each opening with, for what the program can do.
fn variants(survey: &Survey) -> Vec<Variant> {
    fn allow(plan: &mut Plan, mishaps: &[Mishap]) {
        (plan.phases[0].mishaps, plan.phases[0].patience) = (Mishaps::of(mishaps), 3);
    }
    fn race(plan: &mut Plan, change: Change) {
        allow(plan, &[Mishap::Exit]);
        plan.phases[0].ranking.changes.push(change);
    }
    let program = &survey.model.program;
    let has = |fits: fn(&Point) -> bool| program.points.iter().any(fits);
    let picks = has(|it| {
        it.op == Op::Choose || matches!(it.op, Op::Spawn { count, .. } if count.least < count.most)
    });
    let pools = || program.pools.iter();
    let (races, calm) = (pools().any(|it| it.races), !program.has_races());
    let all: [(bool, Variant); 10] = [
        (calm, |_| ()),
        (calm && picks, |plan| {
            plan.phases[0].ranking.leaning = Leaning::Fewest;
        }),
        (calm && has(|it| it.escapes.timeout || it.escapes.interrupt), |plan| {
            allow(plan, &[Mishap::GiveUpAndFail])
        }),
        (calm && pools().any(|it| it.spares.is_some() || it.waits_may_steal()), |plan| {
            allow(plan, &[Mishap::Spare, Mishap::Steal])
        }),
        (calm && has(|it| it.if_suspended.is_some()), |plan| allow(plan, &[Mishap::Otherwise])),
        (pools().any(|it| it.misses_wake_ups), |plan| {
            plan.phases[0].ranking.changes.push(Change::LazyWorkers);
            plan.warm.fill(true);
        }),
        (pools().any(|it| it.miscounts || it.misses_workers), |plan| {
            allow(plan, &[Mishap::Otherwise])
        }),
        (races, |plan| {
            race(plan, Change::StaleWorkers);
            plan.warm.fill(true);
        }),
        (races && pools().any(|it| it.grows_first), |plan| race(plan, Change::StaleOffers)),
        (pools().any(|it| it.races && it.closes), |plan| {
            plan.phases[0].ranking.changes.push(Change::StaleStarts);
        }),
    ];
    all.into_iter().filter_map(|(applies, vary)| applies.then_some(vary)).collect()
}
