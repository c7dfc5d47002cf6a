//! Compares the step function with the reference interpreter, in both directions. Each trace must
//! be a schedule of the reference that ends in the deadlock which the trace describes. No random
//! walk of the reference may deadlock in a scenario that is proved safe.

use fastrand::Rng;
use poolproof_check::scenario::Scenario;
use poolproof_trace::{Event, Need, Race, Thread, Trace};

use crate::guided;
use crate::random;
use crate::reference::Service;

/// Panics unless the reference interpreter allows every step of the trace, and ends in the deadlock
/// that the trace describes.
pub fn audit(scenario: &Scenario, trace: &Trace) {
    let trace = &trace.in_single_steps(u64::MAX).unwrap();
    let scenario = &if trace.has_race() { scenario.clone() } else { scenario.without_races() };
    let mut service = Service::new(scenario);
    for (index, step) in trace.steps.iter().enumerate() {
        let is_allowed = |it: &Service| it.options(step.thread).iter().any(|it| it.0 == step.event);
        while !matches!(step.event, Event::Warm(..)) && !is_allowed(&service) {
            assert!(
                skip(&mut service, step.thread),
                "step {index}, {step:?}, is not allowed in\n{scenario}"
            );
        }
        let next = || trace.steps[index + 1..].iter().find(|next| next.thread == step.thread);
        let resumes = matches!(step.event, Event::End(_))
            && !service.suspended.is_empty()
            && matches!(next().map(|it| it.event), Some(Event::GiveUp { actor, .. }) if service.suspended.contains(&actor));
        service.apply(step.thread, step.event, resumes);
    }
    for thread in service.threads() {
        while skip_if(&mut service, thread, |race| race != Race::TimesOut) {}
    }
    assert!(service.is_deadlocked(), "the end is no deadlock in\n{scenario}");
    assert_describes(trace, &service, scenario);
}

/// Performs a part of a race that traces leave out where it cannot matter. Returns whether the
/// thread was at such a part.
fn skip(service: &mut Service, thread: Thread) -> bool {
    skip_if(service, thread, |_| true)
}

fn skip_if(service: &mut Service, thread: Thread, fits: fn(Race) -> bool) -> bool {
    let [(event @ Event::Race(_, race), _)] = service.options(thread)[..] else { return false };
    let is_routine = matches!(
        race,
        Race::FindsFull
            | Race::FindsSaturated
            | Race::Rechecks { closed: false, no_workers: false }
            | Race::TimesOut
            | Race::ChecksQueue { empty: true }
    );
    (is_routine && fits(race)).then(|| service.apply(thread, event, false)).is_some()
}

fn assert_describes(Trace { stuck, .. }: &Trace, service: &Service, scenario: &Scenario) {
    let stacks = service.stacks.iter().filter(|it| !it.1.is_empty());
    assert!(stacks.eq(stuck.threads.iter().map(|it| (&it.thread, &it.stack))), "{scenario}");
    for thread in &stuck.threads {
        let awaited = service.awaited(*thread.stack.last().unwrap());
        let described =
            if let Need::Children(children) = &thread.needs { &children[..] } else { &[] };
        assert_eq!(awaited, described, "{scenario}");
    }
    let suspended: Vec<_> = service.suspended.iter().map(|&it| (it, service.awaited(it))).collect();
    assert_eq!(suspended, stuck.suspended, "{scenario}");
    for (pool, queue) in service.pools.iter().zip(&stuck.queues) {
        assert_eq!(pool.queued_tasks(), *queue, "{scenario}");
    }
    for (permit, holders) in stuck.holders.iter().enumerate() {
        for &(holder, count) in holders {
            let holds = service.tasks[&holder].holds.iter().filter(|hold| hold.0 == permit);
            assert_eq!(holds.map(|hold| hold.1).sum::<u64>(), count, "{scenario}");
        }
        let lost = stuck.lost.iter().filter(|it| it.0 == permit).map(|it| it.1);
        let taken: u64 = holders.iter().map(|it| it.1).chain(lost).sum();
        assert_eq!(taken + service.free[permit], scenario.permits[permit].count, "{scenario}");
    }
}

/// Runs `walks` random schedules of the reference interpreter, and returns whether any of them
/// deadlocks.
pub fn walk_hangs(scenario: &Scenario, walks: u64) -> bool {
    const STEPS: usize = 120;
    (0..walks).any(|seed| {
        let (mut service, mut rng) = (Service::new(scenario), Rng::with_seed(seed));
        for (id, pool) in scenario.pools.iter().enumerate().filter(|it| !it.1.lanes) {
            service.warm(id, rng.u64(..=pool.limits.core as u64));
        }
        let mut last = None;
        for _ in 0..STEPS {
            let threads = service.threads().into_iter();
            let mut options: Vec<_> = threads
                .flat_map(|it| service.options(it).into_iter().map(move |option| (it, option)))
                .collect();
            if options.iter().all(|it| !it.1.1) && service.is_deadlocked() {
                return true;
            }
            // A deadlock often needs one thread to get far ahead of the others, so some walks
            // prefer the thread that moved last.
            if rng.u64(..4) < seed % 4 && options.iter().any(|it| Some(it.0) == last) {
                options.retain(|it| Some(it.0) == last);
            }
            let Some((thread, (event, _))) = rng.choice(options) else { break };
            service.apply(thread, event, rng.bool());
            last = Some(thread);
        }
        false
    })
}

#[test]
fn traces_at_production_size_follow_the_format() {
    for generate in [random::production, random::production_rich] {
        let found = (0..50).filter_map(|seed| guided(&generate(seed), 50_000)).count();
        assert!(found >= 15, "only {found} deadlocks");
    }
}

#[test]
#[should_panic(expected = "is not allowed")]
fn the_audit_refuses_a_trace_with_a_step_missing() {
    let scenario = crate::scale::pipeline(2, 2, 2, 1, "get");
    let mut trace = guided(&scenario, 100_000).unwrap();
    trace.steps.remove(0);
    audit(&scenario, &trace);
}
