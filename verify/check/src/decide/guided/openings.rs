//! The plans to try before any random one. The first give the traces that read best.

use std::sync::Arc;

use super::aim::Aim;
use super::choice::{Mishap, Survey};
use super::phase::{Mishaps, Phase};
use super::plan::Plan;
use super::probe::Goal;
use super::ranking::{Change, Leaning, Ranking, Rule};
use crate::program::{Op, Point, PointId};

/// How many steps get an opening in which tasks are parked at that step alone.
const MOST_PARKINGS: usize = 16;
/// How many sets of suspected steps get openings.
const MOST_AIMS: usize = 6;
/// In a program with more points, what counting suspects is tried before anything general.
const SMALL_PROGRAM: usize = 100;

/// `stuck` has the points at which counting suspects that tasks get stuck.
pub(super) fn openings<'a>(
    survey: &'a Survey,
    stuck: &[PointId],
    longest: u64,
) -> Box<dyn Iterator<Item = Plan> + 'a> {
    let program = &survey.model.program;
    let sets = Aim::parkings(survey, stuck).into_iter().take(MOST_AIMS);
    let aimed = sets.flat_map(move |parks| APPROACHES.map(|it| aimed(survey, &parks, it, longest)));
    let general = general(survey, longest);
    let plain: Box<dyn Iterator<Item = Plan>> = match program.points.len() {
        ..SMALL_PROGRAM => Box::new(general.chain(aimed)),
        _ => Box::new(aimed.chain(general)),
    };
    let variants = variants(survey);
    Box::new(plain.flat_map(move |plan| {
        let varied = variants.iter().map(|vary| {
            let mut plan = plan.clone();
            vary(&mut plan);
            plan
        });
        let mut varied: Vec<_> = varied.collect();
        varied.dedup();
        varied
    }))
}

/// How an aimed plan brings tasks to its points.
#[derive(Clone, Copy)]
pub(super) enum Approach {
    /// With only the requests that add to them. If it rushes, no other work is done meanwhile.
    Probe { rushes: bool },
    /// The same, and then other requests take up the workers that are left.
    Fill,
    /// With all the requests that lead there, so that pools on the way overflow.
    Flood { rushes: bool },
}

pub(super) const APPROACHES: [Approach; 5] = [
    Approach::Probe { rushes: true },
    Approach::Probe { rushes: false },
    Approach::Fill,
    Approach::Flood { rushes: true },
    Approach::Flood { rushes: false },
];

/// A plan that gathers tasks at some points.
pub(super) fn aimed(survey: &Survey, parks: &[PointId], approach: Approach, longest: u64) -> Plan {
    let program = &survey.model.program;
    let aim = Arc::new(Aim::new(program, |point| parks.contains(&point)));
    let phase = |rushes, goal| {
        let ranking = Ranking::new(Rule::Parking { aim: aim.clone(), rushes });
        Phase { goal, ..Phase::new(survey, Ranking { leaning: Leaning::Fewest, ..ranking }) }
    };
    let plan = |phase| Plan::of(survey, phase, survey.ample_load(false, longest));
    let parked = Some(Goal::Parked(aim.clone()));
    match approach {
        Approach::Probe { rushes } => plan(phase(rushes, parked)),
        Approach::Fill => {
            let mut plan = plan(phase(false, parked));
            plan.phases.push(phase(false, Some(Goal::Unanswered)));
            plan
        }
        Approach::Flood { rushes } => {
            let mut plan = plan(phase(rushes, None));
            for (load, clients) in plan.loads.iter_mut().zip(&program.clients) {
                *load *= u64::from(aim.leads[program.entry(clients.kind)]);
            }
            plan
        }
    }
}

/// Whether it can help a deadlock to hold a task just before this point.
pub(super) fn is_worth_parking(point: &Point) -> bool {
    matches!(point.op, Op::Spawn { .. } | Op::Move(_) | Op::Take { .. } | Op::Test { .. })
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
    let worth = (0..points.len()).filter(|&at| is_worth_parking(&points[at])).take(MOST_PARKINGS);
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
    let all: [(bool, Variant); 7] = [
        (calm, |_| ()),
        (calm && picks, |plan| {
            plan.phases[0].ranking.leaning = Leaning::Fewest;
        }),
        (calm && has(|it| it.escapes.timeout || it.escapes.interrupt), |plan| {
            allow(plan, &[Mishap::GiveUpAndFail])
        }),
        (calm && pools().any(|it| it.spares.is_some() || it.waits_may_steal), |plan| {
            allow(plan, &[Mishap::Spare, Mishap::Steal])
        }),
        (pools().any(|it| it.miscounts), |plan| allow(plan, &[Mishap::Otherwise])),
        (races, |plan| {
            race(plan, Change::StaleWorkers);
            plan.warm.fill(true);
        }),
        (races && pools().any(|it| it.grows_first), |plan| race(plan, Change::StaleOffers)),
    ];
    all.into_iter().filter_map(|(applies, vary)| applies.then_some(vary)).collect()
}
