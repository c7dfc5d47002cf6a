//! Plans for a whole service that go straight round one cycle, with no request to spare.
//!
//! Tasks are held just before a step until they have all their pool's workers, or all that can be
//! had. The pool that the step submits to is then jammed behind them.

use super::aim::Aim;
use super::choice::Survey;
use super::phase::Phase;
use super::plan::Plan;
use super::probe::Goal;
use super::ranking::Leaning;
use crate::program::PointId;
use crate::scenario::PoolId;

/// Plans that hold tasks at `park`. While they gather, the pool `rejecting` is kept full, so that
/// requests fail and a few clients can leave many tasks behind.
pub(super) fn jamming(
    survey: &Survey,
    park: PointId,
    rejecting: Option<PoolId>,
    longest: u64,
) -> Vec<Plan> {
    let program = &survey.model.program;
    let aim = Aim::new(program, |point| point == park);
    let can_jam =
        |&pool: &PoolId| !program.pools[pool].is_unlimited() && !program.pools[pool].lanes;
    let host = program.scenario.pool_of(program.points[park].kind).filter(can_jam);
    let target = program.facts(park).submits_to.filter(can_jam);
    let phase = |goal, aim| {
        let mut phase = Phase::probing(survey, goal, aim).giving_up();
        phase.ranking.leaning = Leaning::Fewest;
        phase
    };
    let jam = |pool| Goal::Jammed { pool, behind: None };
    let mut plans = Vec::new();
    if let Some(target) = target.filter(|_| program.held(park).next().is_none()) {
        let kept = aim.clone().keeping(program, target);
        let any_way =
            phase(Goal::Jammed { pool: target, behind: host }, kept.towards(program, target));
        let first = host.filter(|&host| host != target).map(|it| phase(jam(it), aim));
        plans.extend(first.map(|first| vec![first, any_way.clone()]));
        plans.push(vec![phase(jam(target), kept), any_way]);
    } else {
        plans.push(vec![phase(Goal::Parked, aim)]);
    }
    if let Some(pool) = rejecting {
        plans.truncate(1);
        let Phase { goal, ranking, .. } = &plans[0][0];
        let (goal, aim) = (goal.expect("it probes"), ranking.aim().expect("it probes").clone());
        let fill = Phase::filling(survey, &Aim::new(program, |_| false), pool);
        plans[0].splice(..1, [fill, Phase::starving(survey, goal, aim, pool)]);
    }
    let load = survey.ample_load(false, longest);
    plans.into_iter().map(|phases| Plan::in_phases(survey, phases, load)).collect()
}
