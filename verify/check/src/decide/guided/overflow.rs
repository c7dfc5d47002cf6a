//! Plans for a deadlock that takes an overflow first.
//!
//! A pool is *starved*, in that its workers take nothing, and filled by the requests that hold the
//! fewest threads for it. The workers that it grows then stay. And while it is full, submitters run
//! their own tasks, or fail and leave orphans, or lose them.

use super::aim::Aim;
use super::choice::Survey;
use super::phase::Phase;
use super::plan::Plan;
use super::probe::Goal;
use crate::program::PointId;
use crate::scenario::{Policy, PoolId};

/// Plans that overflow some of `pools`, and then gather tasks at `parks`.
pub(super) fn overflowing(
    survey: &Survey,
    pools: &[PoolId],
    parks: &[PointId],
    longest: u64,
) -> Vec<Plan> {
    let program = &survey.model.program;
    let aim = Aim::at(program, parks);
    let nowhere = Aim::new(program, |_| false);
    let can_fill = |&pool: &PoolId| {
        let rules = &program.pools[pool];
        rules.can_fill() && !rules.lanes && rules.limits.queue as u64 <= longest
    };
    let mut pools: Vec<_> = pools.iter().copied().filter(can_fill).collect();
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
            let jam = Phase::probing(survey, Goal::Jammed { pool, behind: None }, aim.clone());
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
