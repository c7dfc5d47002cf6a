//! How often `limit` is exact at production size.

use std::time::{Duration, Instant};

use poolproof_check::decide::{Budget, Limit, SafeUpTo, limit};
use poolproof_check::scenario::{Policy, Scenario, Step, random};
use poolproof_verify::report::Answer;

use crate::{ample, requests, seeds};

fn is_exact(limit: &Limit) -> bool {
    if let (Some((safe, _)), Some((stuck, ..))) = (&limit.safe, &limit.deadlock) {
        assert!(*safe < SafeUpTo::Load(*stuck), "safe up to {safe:?}, but stuck at {stuck}");
    }
    Answer::of_limit(limit) != Answer::Unknown
}

type Trait = (&'static str, fn(&Scenario) -> bool);

/// What the scenarios that are left open may have in common.
const TRAITS: [Trait; 6] = [
    ("a submit that nobody waits for", |scenario| {
        scenario.kinds.iter().any(|kind| {
            let last =
                kind.steps.iter().rfind(|it| matches!(it, Step::Submit { .. } | Step::Wait { .. }));
            matches!(last, Some(Step::Submit { .. }))
        })
    }),
    ("a bounded pool under abort", |scenario| {
        scenario.pools.iter().any(|it| it.policy == Policy::Abort && it.limits.queue < usize::MAX)
    }),
    ("an acquire", |scenario| has_step(scenario, |step| matches!(step, Step::Acquire { .. }))),
    ("a shutdown", |scenario| has_step(scenario, |step| matches!(step, Step::Shutdown { .. }))),
    ("several pools", |scenario| scenario.pools.len() > 1),
    ("four or more kinds of task", |scenario| scenario.kinds.iter().any(|it| it.name == "t3")),
];

fn has_step(scenario: &Scenario, wanted: fn(&Step) -> bool) -> bool {
    scenario.kinds.iter().flat_map(|kind| &kind.steps).any(wanted)
}

/// A measurement: it depends on the machine. `POOLPROOF_SECONDS` sets the time for each scenario.
#[test]
#[ignore = "takes minutes"]
fn nightly_limit_is_exact_on_nine_in_ten_production_scenarios() {
    let seconds = std::env::var("POOLPROOF_SECONDS").map_or(4.0, |it| it.parse().unwrap());
    let (mut all, mut open, mut times) = (Vec::new(), Vec::new(), Vec::new());
    for seed in seeds(1000) {
        let (scenario, began) = (random::production(seed), Instant::now());
        let budget = Budget::new(Duration::from_secs_f64(seconds));
        let found = limit(&scenario, requests(&scenario), &budget);
        times.push(began.elapsed());
        if !is_exact(&found) {
            let (safe, stuck) = (found.safe.map(|it| it.0), found.deadlock.map(|it| it.0));
            println!("seed {seed}: safe up to {safe:?}, deadlocks at {stuck:?}");
            open.push(scenario.clone());
        }
        all.push(scenario);
    }
    times.sort();
    let exact = all.len() - open.len();
    println!("exact on {exact} of {}; median time {:?}", all.len(), times[times.len() / 2]);
    for (name, has) in TRAITS {
        let share =
            |of: &[Scenario]| 100 * of.iter().filter(|it| has(it)).count() / of.len().max(1);
        println!("{name}: {}% of the rest, {}% of all", share(&open), share(&all));
    }
    assert!(exact * 10 >= all.len() * 9);
}

#[test]
fn the_limit_of_every_large_case_is_exact() {
    for (name, scenario, deadlocks_at) in crate::large_cases() {
        let found = limit(&scenario, requests(&scenario), &ample());
        assert!(is_exact(&found), "{name}");
        assert_eq!(found.deadlock.map(|it| it.0), deadlocks_at, "{name}");
    }
}
