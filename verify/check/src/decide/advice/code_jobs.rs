//! Chooses the changes to code that are tried, and the places to try them in.

use std::collections::BTreeSet;

use super::code_change::CodeChange;
use super::evaluate::{Candidate, Evaluator, Job, Thoroughness};
use super::permits::{self, ReleasePoint};
use super::platform;
use super::remedy::Remedy;
use super::steps::{self, MOST_BATCHES};
use super::suspects::Suspects;
use crate::decide::counting::Load;
use crate::scenario::{KindId, Policy, Pool, Scenario, Step, Wait};

/// The changes that people think of first, so that their failure is worth reporting.
const USUAL: [CodeChange; 5] = [
    CodeChange::WaitBy(Wait::Callback),
    CodeChange::Await,
    CodeChange::WaitBy(Wait::Help),
    CodeChange::WaitBy(Wait::Steal),
    CodeChange::OwnPool,
];

/// A job for each change that could remove the cause of the deadlock.
pub fn causes<'a>(scenario: &Scenario, suspects: &'a Suspects) -> Vec<Job<'a>> {
    use CodeChange::*;
    let mut changes = USUAL.to_vec();
    changes.push(MoveWaiter);
    changes.extend(suspects.pools.iter().map(|&pool| Inline(pool)));
    changes.extend([ContinueElsewhere, Drain]);
    for &permit in &suspects.permits {
        changes.extend([Reuse, OwnPermits, AllAtOnce, TakeFirst].map(|change| change(permit)));
    }
    if !suspects.permits.is_empty() {
        let points = [ReleasePoint::Wait, ReleasePoint::Yield, ReleasePoint::Acquire];
        changes.push(Finally);
        changes.extend(points.map(ReleaseBefore));
        let holds_submitter = |it: &Pool| matches!(it.policy, Policy::Block | Policy::CallerRuns);
        if scenario.pools.iter().any(holds_submitter) {
            changes.push(ReleaseBefore(ReleasePoint::SubmitOrWait));
        }
    }
    if !suspects.pools.is_empty() && suspects.permits.len() + suspects.signals.len() > 0 {
        changes.push(Suspend);
    }
    let job = |change| Box::new(move |it: &Evaluator| try_change(it, change, suspects)) as Job;
    let mut jobs: Vec<_> = changes.into_iter().map(job).collect();
    jobs.push(Box::new(|evaluator| reuse_in_child(evaluator, suspects)));
    jobs
}

/// Tries a change on each suspect alone, then on all the suspects, and then wherever else it fits.
/// It stops at the first of those stages that is safe at any load.
fn try_change(evaluator: &Evaluator, change: CodeChange, suspects: &Suspects) -> Vec<Candidate> {
    let scenario = evaluator.scenario();
    let mut places = match change {
        CodeChange::OwnPool => suspects.held_up.clone(),
        CodeChange::MoveWaiter => pool_fillers(scenario, suspects, &suspects.waiters).collect(),
        _ => suspects.waiters.clone(),
    };
    places.retain(|&id| change.fits(scenario, id));
    let attempt = |kinds| evaluator.attempt(vec![Remedy::Code(change, kinds)]);
    let mut found: Vec<_> = places.iter().filter_map(|&kind| attempt(vec![kind])).collect();
    let is_done = |found: &[Candidate]| found.iter().any(Candidate::is_complete_fix);

    places.sort_unstable();
    let mut everywhere = BTreeSet::from_iter(places.clone());
    if evaluator.thoroughness != Thoroughness::CountingOnly && change != CodeChange::MoveWaiter {
        everywhere.extend(wherever_it_fits(scenario, change));
    }
    if !is_done(&found) && (2..everywhere.len()).contains(&places.len()) {
        found.extend(attempt(places.clone()));
    }
    let everywhere = Vec::from_iter(everywhere);
    if !is_done(&found) && !everywhere.is_empty() {
        if USUAL.contains(&change) {
            found.extend(evaluator.report(vec![Remedy::Code(change, everywhere)]));
        } else if everywhere.len() > 1 || places.is_empty() {
            found.extend(attempt(everywhere));
        }
    }
    found
}

/// Tries a fix for a waiter that holds a permit which its child needs too. The waiter calls the
/// child directly, and the child uses the waiter's permit.
fn reuse_in_child(evaluator: &Evaluator, suspects: &Suspects) -> Vec<Candidate> {
    let (scenario, mut found) = (evaluator.scenario(), Vec::new());
    for &parent in &suspects.waiters {
        let kind = &scenario.kinds[parent];
        let held = permits::held_at(&kind.steps, ReleasePoint::Wait);
        let uses = kind.children().flat_map(|child| {
            let permits = scenario.kinds[child].all_steps().filter_map(permits::acquired);
            permits.map(move |permit| (scenario.home(child), permit))
        });
        for (pool, permit) in BTreeSet::from_iter(uses.filter(|(_, permit)| held.contains(permit)))
        {
            let changes = [CodeChange::Inline(pool), CodeChange::Reuse(permit)];
            if changes[0].fits(scenario, parent) {
                found.extend(
                    evaluator.attempt(changes.map(|it| Remedy::Code(it, vec![parent])).into()),
                );
            }
        }
    }
    found
}

/// Every kind for which a change makes sense, suspect or not.
fn wherever_it_fits(scenario: &Scenario, change: CodeChange) -> Vec<KindId> {
    // For each kind, the pools of its ancestors.
    let mut above = vec![BTreeSet::new(); scenario.kinds.len()];
    if change == CodeChange::OwnPool {
        for parent in scenario.parents_first() {
            let pools: Vec<_> =
                above[parent].iter().copied().chain(scenario.pool_of(parent)).collect();
            scenario.kinds[parent].children().for_each(|child| above[child].extend(&pools));
        }
    }
    let makes_sense = |id: KindId| match change {
        CodeChange::OwnPool => scenario.pool_of(id).is_some_and(|pool| above[id].contains(&pool)),
        CodeChange::Inline(_) => scenario.pool_of(id).is_some(),
        _ => true,
    };
    (0..scenario.kinds.len()).filter(|&id| makes_sense(id) && change.fits(scenario, id)).collect()
}

/// The members of `kinds` that block a worker of a suspect pool.
fn pool_fillers(
    scenario: &Scenario,
    suspects: &Suspects,
    kinds: &[KindId],
) -> impl Iterator<Item = KindId> {
    let blocks = |step: &Step| step.blocking().is_some() && !steps::leaves_its_thread(step);
    kinds.iter().copied().filter(move |&id| {
        scenario.pool_of(id).is_some_and(|pool| suspects.pools.contains(&pool))
            && scenario.kinds[id].all_steps().any(blocks)
    })
}

/// A job for each way to keep the load below the deadlock, with the largest number that is proved.
pub fn limits<'a>(scenario: &Scenario, suspects: &Suspects) -> Vec<Job<'a>> {
    const MOST_OF_EACH: usize = 3;
    let mut jobs: Vec<Job> = vec![Box::new(|it| largest_at_any_load(it, Remedy::Cap))];

    let stuck = [&suspects.waiters[..], &suspects.victims].concat();
    // A task that suspends resumes on its own pool. A throttle changes that pool to the throttle's
    // gate pool, so it would change where the task resumes.
    let never_suspends = |&id: &KindId| {
        let mut blocking = scenario.kinds[id].all_steps().filter_map(Step::blocking);
        blocking.all(|it| it.suspends_to.is_none())
    };
    for id in pool_fillers(scenario, suspects, &stuck).filter(never_suspends).take(MOST_OF_EACH) {
        jobs.push(Box::new(move |it| largest_at_any_load(it, |count| Remedy::Throttle(id, count))));
    }

    let widest = |&id: &KindId| {
        (id, scenario.kinds[id].all_steps().map(steps::most_submitted).max().unwrap_or(0))
    };
    for (id, width) in stuck.iter().map(widest).filter(|it| it.1 > 1).take(MOST_OF_EACH) {
        jobs.push(Box::new(move |evaluator| {
            let load = if evaluator.before.is_safe() { Load::Any } else { Load::AsWritten };
            let batches = |size| vec![Remedy::Batches(id, size)];
            let least = width.div_ceil(MOST_BATCHES);
            if !evaluator.counts_safe(load, &batches(least)) {
                return Vec::new();
            }
            let size = evaluator.last_safe_value(load, &batches, least, width);
            Vec::from_iter(evaluator.attempt(batches(size)))
        }));
    }
    jobs
}

/// The remedy with the largest number that is proved safe at any load.
fn largest_at_any_load(evaluator: &Evaluator, remedy: impl Fn(u64) -> Remedy) -> Vec<Candidate> {
    const TOO_LARGE: u64 = 1 << 22;
    let passes = |count| evaluator.counts_safe(Load::Any, &[remedy(count)]);
    if !passes(1) {
        return Vec::new();
    }
    // The answer is usually the file's own limit.
    let largest = match evaluator.before.tightest().first_unproved() {
        Some(load @ 2..) if passes(load - 1) && !passes(load) => load - 1,
        _ => evaluator.last_safe_value(Load::Any, &|count| vec![remedy(count)], 1, TOO_LARGE),
    };
    Vec::from_iter(evaluator.attempt(vec![remedy(largest)]))
}

/// Jobs that combine several changes, for a scenario with several ways to hang. A combination is
/// offered only if it is safe at any load.
pub fn combinations<'a>() -> Vec<Job<'a>> {
    use CodeChange::{Await, ContinueElsewhere, OwnPool, WaitBy};
    let for_waits: [&[CodeChange]; 3] = [
        &[WaitBy(Wait::Callback), Await, ContinueElsewhere],
        &[WaitBy(Wait::Help), WaitBy(Wait::Steal)],
        &[OwnPool],
    ];
    let job = |changes| Box::new(move |it: &Evaluator| Vec::from_iter(combine(it, changes))) as Job;
    for_waits.map(job).into()
}

/// Makes every change that could be needed, and then takes back each one that is not.
fn combine(evaluator: &Evaluator, for_waits: &[CodeChange]) -> Option<Candidate> {
    let is_enough = |remedies: &[Remedy]| evaluator.counts_safe(Load::Any, remedies);
    let mut remedies =
        Some(every_change(evaluator.scenario(), for_waits)).filter(|it| is_enough(it))?;
    for index in (0..remedies.len()).rev() {
        let mut fewer = remedies.clone();
        let removed = fewer.remove(index);
        if is_enough(&fewer) {
            remedies = fewer;
        } else if let Remedy::Code(change, kinds) = removed
            && evaluator.thoroughness != Thoroughness::CountingOnly
        {
            let only_in = |kinds: &[KindId]| {
                let mut narrower = fewer.clone();
                narrower.insert(index, Remedy::Code(change, kinds.to_vec()));
                narrower
            };
            remedies = only_in(&needed(&[], &kinds, &|kinds| is_enough(&only_in(kinds))));
        }
    }
    evaluator.attempt(remedies).filter(Candidate::is_complete_fix)
}

/// Finds a small subset of `kinds` that is enough together with `kept`. All of `kinds` must be
/// enough, and `kept` alone must not be. The subset is found by halving, as in delta debugging.
fn needed(kept: &[KindId], kinds: &[KindId], is_enough: &dyn Fn(&[KindId]) -> bool) -> Vec<KindId> {
    if kinds.len() <= 1 {
        return kinds.to_vec();
    }
    let (left, right) = kinds.split_at(kinds.len() / 2);
    if let Some(half) = [left, right].into_iter().find(|half| is_enough(&[kept, half].concat())) {
        return needed(kept, half, is_enough);
    }
    let left = needed(&[kept, right].concat(), left, is_enough);
    let right = needed(&[kept, &left].concat(), right, is_enough);
    [left, right].concat()
}

/// Every change that removes a cause of a hang other than a wait for children, followed by the
/// changes `for_waits`.
fn every_change(scenario: &Scenario, for_waits: &[CodeChange]) -> Vec<Remedy> {
    use CodeChange::{Drain, Finally, ReleaseBefore, Reuse};
    let (mut changed, mut remedies) = (scenario.clone(), Vec::new());
    for (id, pool) in scenario.pools.iter().enumerate() {
        if !matches!(pool.policy, Policy::Abort | Policy::CallerRuns)
            && platform::policies(scenario, id).contains(&Policy::CallerRuns)
        {
            remedies.push(Remedy::Policy(id, Policy::CallerRuns));
        }
        if pool.core_times_out && platform::has_policy(scenario, id) {
            remedies.push(Remedy::KeepCore(id));
        }
    }
    let releases = [ReleasePoint::SubmitOrWait, ReleasePoint::Yield, ReleasePoint::Acquire];
    let changes = [Drain, Finally].into_iter().chain((0..scenario.permits.len()).map(Reuse));
    for change in changes.chain(releases.map(ReleaseBefore)).chain(for_waits.iter().copied()) {
        let kinds = wherever_it_fits(&changed, change);
        if !kinds.is_empty() {
            change.apply(&mut changed, &kinds);
            remedies.push(Remedy::Code(change, kinds));
        }
    }
    remedies
}
