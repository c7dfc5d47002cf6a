//! Compares the methods, and the reductions of the search, with each other on random scenarios.

use std::ops::Range;

use poolproof_check::decide::counting;
use poolproof_check::decide::search::Reductions;
use poolproof_check::scenario::Scenario;

use crate::audit::walk_hangs;
use crate::{ample, guided, random, searched};

const SEARCH_WORK: u64 = 300_000;
const GUIDED_WORK: u64 = 30_000;
const WALKS: u64 = 12;

/// Returns the settings that leave out one reduction, and the settings that use only one.
fn variants() -> [Reductions; 10] {
    let (all, none) = (Reductions::ALL, Reductions::NONE);
    [
        Reductions { symmetry: false, ..all },
        Reductions { independence: false, ..all },
        Reductions { unnoticed_waits: false, ..all },
        Reductions { unordered_queues: false, ..all },
        Reductions { warm_pools: false, ..all },
        Reductions { warm_pools: true, ..none },
        Reductions { symmetry: true, ..none },
        Reductions { independence: true, ..none },
        Reductions { independence: true, unnoticed_waits: true, ..none },
        Reductions { unordered_queues: true, ..none },
    ]
}

/// The number of cases that each method decided.
#[derive(Debug, Default)]
struct Tally {
    cases: u64,
    /// The cases that the search with every reduction proved safe.
    safe: u64,
    /// The cases in which that search found a deadlock.
    deadlocks: u64,
    /// The cases among `safe` that counting proved too.
    counted: u64,
    /// The cases among `deadlocks` that guided search found too.
    guided: u64,
    /// The cases among `deadlocks` that a random walk of the reference interpreter found too.
    walked: u64,
    unreduced: u64,
    variant: u64,
}

/// Asserts that no two methods disagree on any generated scenario, and that each decides enough of
/// them. At least `percent_safe` percent must be proved safe, so that proofs are tested too.
fn compare(generate: fn(u64) -> Scenario, seeds: Range<u64>, percent_safe: u64) {
    let mut tally = Tally::default();
    for seed in seeds {
        let scenario = generate(seed);
        let counted = counting::prove(&scenario, &ample()).is_ok();
        let guided = guided(&scenario, GUIDED_WORK).is_some();
        let variant = variants()[(seed % 10) as usize];
        let [reduced, unreduced, partly_reduced] = [Reductions::ALL, Reductions::NONE, variant]
            .map(|reductions| searched(&scenario, reductions, SEARCH_WORK));
        let walked = walk_hangs(&scenario, WALKS);
        let answers = [
            counted.then_some(false),
            guided.then_some(true),
            walked.then_some(true),
            reduced,
            unreduced,
            partly_reduced,
        ];
        assert!(
            !(answers.contains(&Some(true)) && answers.contains(&Some(false))),
            "seed {seed}: by counting, guided, the reference, search, unreduced search and {variant:?}, \
             whether it deadlocks is {answers:?}\n{scenario}"
        );
        tally.cases += 1;
        tally.safe += u64::from(reduced == Some(false));
        tally.deadlocks += u64::from(reduced == Some(true));
        tally.counted += u64::from(reduced == Some(false) && counted);
        tally.guided += u64::from(reduced == Some(true) && guided);
        tally.walked += u64::from(reduced == Some(true) && walked);
        tally.unreduced += u64::from(unreduced.is_some());
        tally.variant += u64::from(partly_reduced.is_some());
    }
    println!("{tally:?}");
    let floors = [
        ("search, safe", tally.safe, tally.cases, percent_safe),
        ("search, deadlock", tally.deadlocks, tally.cases, 15),
        ("search", tally.safe + tally.deadlocks, tally.cases, 75),
        ("unreduced search", tally.unreduced, tally.cases, 45),
        ("partly reduced search", tally.variant, tally.cases, 60),
        ("counting", tally.counted, tally.safe, 85),
        ("the reference", tally.walked, tally.deadlocks, 60),
        ("guided", tally.guided, tally.deadlocks, 97),
    ];
    for (method, decided, of, percent) in floors {
        assert!(decided * 100 >= of * percent, "{method}: {decided} of {of} is below {percent}%");
    }
}

#[test]
fn the_methods_agree_on_plain_steps() {
    compare(random::small, 0..250, 30);
}

#[test]
fn the_methods_agree_on_every_step() {
    compare(random::small_rich, 0..500, 30);
}

/// Generates a scenario with one of the biased generators, which the seeds select in turn.
fn biased(seed: u64) -> Scenario {
    random::biased::SMALL[1 + seed as usize % 7].1(seed)
}

#[test]
fn the_methods_agree_on_scenarios_biased_towards_each_feature() {
    compare(biased, 0..280, 20);
}

#[test]
#[ignore = "20,000 cases"]
fn nightly_the_methods_agree_on_biased_scenarios() {
    compare(biased, crate::seeds::seeds(20_000), 20);
}

#[test]
#[ignore = "100,000 cases"]
fn nightly_the_methods_agree() {
    let seeds = crate::seeds::seeds(100_000);
    let last_quarter = seeds.end - (seeds.end - seeds.start) / 4;
    compare(random::small_rich, seeds.start..last_quarter, 30);
    compare(random::small, last_quarter..seeds.end, 30);
}
