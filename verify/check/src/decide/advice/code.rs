//! Which changes to code are tried.

use super::holding::Hazard;
use super::idea::Idea;
use super::remedy::Remedy;
use super::settings::{boundary, has_policy};
use super::steps::MOST_BATCHES;
use super::suspects::Suspects;
use super::trial::{Trials, Tried};
use super::{Job, Tries};
use crate::decide::turns::is_large;
use crate::scenario::{KindId, Policy, Pool, Scenario, Step, Wait};

/// The ideas that people have first, so that their failure is worth a line.
const USUAL: [Idea; 3] = [Idea::WaitBy(Wait::Callback), Idea::WaitBy(Wait::Help), Idea::OwnPool];

/// Each idea, in one place if that is enough.
pub fn ideas<'a>(scenario: &Scenario, suspects: &'a Suspects) -> Vec<Job<'a>> {
    let mut ideas = USUAL.to_vec();
    ideas.extend(suspects.pools.iter().map(|&pool| Idea::Inline(pool)));
    ideas.extend([Idea::ContinueElsewhere, Idea::Drain]);
    if !suspects.permits.is_empty() {
        ideas.extend([Idea::AllAtOnce, Idea::Finally]);
        ideas.extend(suspects.permits.iter().map(|&permit| Idea::TakeFirst(permit)));
        ideas.extend([Hazard::Wait, Hazard::Yield, Hazard::Acquire].map(Idea::ReleaseBefore));
        let holds_submitter = |it: &Pool| matches!(it.policy, Policy::Block | Policy::CallerRuns);
        if scenario.pools.iter().any(holds_submitter) {
            ideas.push(Idea::ReleaseBefore(Hazard::SubmitOrWait));
        }
    }
    if !suspects.pools.is_empty() && suspects.permits.len() + suspects.signals.len() > 0 {
        ideas.push(Idea::Suspend);
    }
    let job = |idea| Box::new(move |trials: &Trials| try_idea(trials, idea, suspects)) as Job;
    ideas.into_iter().map(job).collect()
}

/// Tries an idea on each suspect alone, then on all of them, then wherever else it fits, until one
/// of those is safe at any load. Where one place is not enough, that goes without saying.
fn try_idea(trials: &Trials, idea: Idea, suspects: &Suspects) -> Tries {
    let scenario = trials.scenario();
    let places = match idea {
        Idea::OwnPool => &suspects.held_up,
        _ => &suspects.waiters,
    };
    let mut places: Vec<_> = places.iter().copied().filter(|&id| idea.fits(scenario, id)).collect();
    let singles = places.iter().map(|&kind| trials.attempt(vec![Remedy::Code(idea, vec![kind])]));
    let mut tries: Tries = singles.flatten().collect();

    let mut everywhere = wherever_it_fits(scenario, idea);
    everywhere.extend(&places);
    everywhere.sort_unstable();
    everywhere.dedup();
    places.sort_unstable();
    let is_done = |tries: &Tries| tries.iter().any(Tried::ends_the_matter);
    if !is_done(&tries) && places.len() > 1 && (places != everywhere || is_large(scenario)) {
        tries.extend(trials.attempt(vec![Remedy::Code(idea, places)]));
    }
    if !is_done(&tries) && !everywhere.is_empty() && !is_large(scenario) {
        let change = vec![Remedy::Code(idea, everywhere)];
        tries.extend(if USUAL.contains(&idea) {
            trials.report(change)
        } else {
            trials.attempt(change)
        });
    }
    tries
}

fn wherever_it_fits(scenario: &Scenario, idea: Idea) -> Vec<KindId> {
    // By kind, the pools of the tasks above it.
    let mut above = vec![std::collections::BTreeSet::new(); scenario.kinds.len()];
    if idea == Idea::OwnPool {
        for parent in scenario.parents_first() {
            let pools: Vec<_> =
                above[parent].iter().copied().chain(scenario.pool_of(parent)).collect();
            scenario.kinds[parent].children().for_each(|child| above[child].extend(&pools));
        }
    }
    let is_apt = |id: KindId| match idea {
        Idea::OwnPool => scenario.pool_of(id).is_some_and(|pool| above[id].contains(&pool)),
        Idea::Inline(_) => scenario.pool_of(id).is_some(),
        _ => true,
    };
    (0..scenario.kinds.len()).filter(|&id| is_apt(id) && idea.fits(scenario, id)).collect()
}

/// The ways to keep clear of the deadlock, each with the largest number that is proved.
pub fn limits<'a>(scenario: &Scenario, suspects: &Suspects) -> Vec<Job<'a>> {
    const MOST_OF_EACH: usize = 3;
    let mut jobs: Vec<Job> = vec![Box::new(|trials| largest_at_any_load(trials, Remedy::Cap))];

    let stuck = || suspects.waiters.iter().chain(&suspects.victims).copied();
    let fills_a_pool = |&id: &KindId| {
        let suspends = |step: &Step| step.blocking().is_some_and(|it| it.suspends_to.is_some());
        scenario.pool_of(id).is_some_and(|pool| suspects.pools.contains(&pool))
            && scenario.kinds[id].all_steps().any(|step| step.blocking().is_some())
            && !scenario.kinds[id].all_steps().any(suspends)
    };
    for id in stuck().filter(fills_a_pool).take(MOST_OF_EACH) {
        jobs.push(Box::new(move |trials| {
            largest_at_any_load(trials, |it| Remedy::Throttle(id, it))
        }));
    }

    let widest = |id: KindId| {
        let width =
            |step: &Step| if let Step::Submit { count, .. } = step { count.most } else { 0 };
        (id, scenario.kinds[id].all_steps().map(width).max().unwrap_or(0))
    };
    for (id, width) in stuck().map(widest).filter(|&(_, width)| width > 1).take(MOST_OF_EACH) {
        jobs.push(Box::new(move |trials| {
            let passes = |size| match trials.before.is_safe() {
                true => trials.counts_safe_at_any_load(&[Remedy::Batches(id, size)]),
                false => trials.counts_safe(&[Remedy::Batches(id, size)]),
            };
            let least = width.div_ceil(MOST_BATCHES);
            let size = passes(least).then(|| boundary(least, width, passes));
            Vec::from_iter(size.and_then(|size| trials.attempt(vec![Remedy::Batches(id, size)])))
        }));
    }
    jobs
}

fn largest_at_any_load(trials: &Trials, remedy: impl Fn(u64) -> Remedy) -> Tries {
    const LARGEST: u64 = 1 << 20;
    let passes = |count| trials.counts_safe_at_any_load(&[remedy(count)]);
    let Some(passed) =
        (0..=LARGEST.ilog(4)).map(|power| 4_u64.pow(power)).take_while(|&it| passes(it)).last()
    else {
        return Vec::new();
    };
    Vec::from_iter(trials.attempt(vec![remedy(boundary(passed, 4 * passed, passes))]))
}

/// Several changes at once, for a scenario with several ways to hang. No less than safety at any
/// load is worth that.
pub fn combinations<'a>() -> Vec<Job<'a>> {
    let combine = |last: &'static [Idea]| {
        Box::new(move |trials: &Trials| {
            let mut remedies = combined(trials.scenario(), last);
            let is_enough = |remedies: &[Remedy]| {
                trials.attempt(remedies.to_vec()).filter(Tried::ends_the_matter)
            };
            let Some(mut best) = is_enough(&remedies) else { return Vec::new() };
            for index in (0..remedies.len()).rev() {
                let fewer = [&remedies[..index], &remedies[index + 1..]].concat();
                if let Some(tried) = is_enough(&fewer) {
                    (best, remedies) = (tried, fewer);
                }
            }
            vec![best]
        }) as Job
    };
    let lasts: [&[Idea]; 3] = [
        &[Idea::WaitBy(Wait::Callback), Idea::ContinueElsewhere],
        &[Idea::WaitBy(Wait::Help)],
        &[Idea::OwnPool],
    ];
    lasts.map(combine).into()
}

/// The ideas `last`, after all that removes the other causes of a hang.
fn combined(scenario: &Scenario, last: &[Idea]) -> Vec<Remedy> {
    let (mut changed, mut remedies) = (scenario.clone(), Vec::new());
    for (id, pool) in scenario.pools.iter().enumerate().filter(|(_, pool)| has_policy(pool)) {
        if !matches!(pool.policy, Policy::Abort | Policy::CallerRuns) {
            remedies.push(Remedy::Policy(id, Policy::CallerRuns));
        }
        remedies.extend(pool.core_times_out.then_some(Remedy::KeepCore(id)));
    }
    let releases = [Hazard::SubmitOrWait, Hazard::Yield, Hazard::Acquire].map(Idea::ReleaseBefore);
    for &idea in [Idea::Drain, Idea::Finally].iter().chain(&releases).chain(last) {
        let kinds = wherever_it_fits(&changed, idea);
        if !kinds.is_empty() {
            idea.apply(&mut changed, &kinds);
            remedies.push(Remedy::Code(idea, kinds));
        }
    }
    remedies
}
