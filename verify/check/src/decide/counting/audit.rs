//! Tests every counting rule on the states that the exhaustive search reaches.
//!
//! A proof by counting is sound only if every reachable deadlock satisfies all the rules, and
//! every reachable state satisfies the rules for running states. So each such state is mapped to
//! its counts, and the rules must still have a solution with those counts fixed. That catches a
//! wrong rule even in a scenario whose verdict comes out right for another reason.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use super::assumptions::{Assumptions, Overflows, Traffic};
use super::counts::{Counts, Scope, Total};
use super::cycles::WaitCycles;
use super::label::Label;
use super::position::{Beneath, Placement, Position};
use super::routes::Routes;
use super::solver::{Answer, Effort, Sum, System};
use super::{history, overflow, signals, stuck};
use crate::decide::Budget;
use crate::decide::search::for_each_state;
use crate::model::Model;
use crate::model::census::{Census, CensusPlace};
use crate::program::Program;
use crate::random::biased::SMALL;
use crate::scenario::{Role, Scenario, parse};

const SEARCH_WORK: u64 = 40_000;
/// How many different deadlocks and running states are tested for each scenario.
const DEADLOCKS: usize = 12;
const RUNNING_STATES: usize = 3;

/// Converts a position of counting into the model's description of the same place.
fn spot(position: Position) -> Option<CensusPlace> {
    Some(match position.place {
        Placement::Client => CensusPlace::Client,
        Placement::Worker(pool) => CensusPlace::Worker(pool),
        Placement::Inline(_) | Placement::Stolen(_) => CensusPlace::OnTop(position.place.host()),
        Placement::Suspended => CensusPlace::Suspended,
        Placement::Queued(pool) => CensusPlace::Requeued(pool),
        Placement::Dropped => return None,
    })
}

/// Checks that the rules allow a state. The error has the labels of the rules that exclude the
/// state.
fn allows(
    mut system: System<Label>,
    counts: &Counts,
    census: &Census,
    effort: &Effort,
) -> Result<(), BTreeSet<Label>> {
    let routes = counts.given.routes;
    let mut pairs: BTreeMap<_, (Sum, u64)> = BTreeMap::new();
    for (position, count) in counts.placed.iter().flatten() {
        let location = &routes.locations[position.location];
        let has_point =
            position.beneath == Beneath::Nothing && !matches!(position.place, Placement::Queued(_));
        if let Some(spot) = spot(*position) {
            pairs
                .entry((location.kind, spot, has_point.then_some(location.point)))
                .or_default()
                .0 += count;
        }
    }
    for (site, counted) in routes.sites.iter().zip(&counts.sites) {
        pairs.entry((site.child, CensusPlace::Unstarted, None)).or_default().0 += counted.queued();
    }
    for (&(kind, spot, point), &count) in &census.tasks {
        let is_hidden = matches!(spot, CensusPlace::OnTop(_)) && !routes.tracks_hosts;
        let spot = if is_hidden { CensusPlace::OnTop(None) } else { spot };
        pairs.entry((kind, spot, point)).or_default().1 += count;
    }
    pairs.retain(|&(kind, ..), _| counts.scope.kinds[kind]);
    let pools = census.pools.iter().enumerate().flat_map(|(pool, &(busy, queued, is_open))| {
        [
            (counts.total(Total::Busy(pool)), busy),
            (counts.total(Total::Queued(pool)), queued),
            (counts.open[pool].clone(), is_open.into()),
        ]
    });
    let held =
        census.held.iter().enumerate().map(|(id, &held)| (counts.total(Total::Held(id)), held));
    for (count, value) in pairs.into_values().chain(pools).chain(held) {
        system.equate(Label::Definition, count, value.into());
    }
    match history::solve(&mut system, counts, effort) {
        Answer::Contradiction(rules) => Err(rules),
        Answer::Solution(_) | Answer::Undecided => Ok(()),
    }
}

/// At most `most` of the items, evenly spaced.
fn sample(items: &BTreeSet<Census>, most: usize) -> impl Iterator<Item = &Census> {
    items.iter().rev().step_by(items.len().div_ceil(most).max(1))
}

/// Panics if a rule excludes a reachable state. Returns how many deadlocks it tried.
fn audit(scenario: &Scenario) -> usize {
    let model = Model::new(Program::new(scenario));
    let (mut deadlocks, mut running) = (BTreeSet::new(), BTreeSet::new());
    for_each_state(&model, SEARCH_WORK, |world, is_stuck| {
        if is_stuck {
            deadlocks.insert(world.census().expect("nothing is halfway in a deadlock"));
        } else {
            running.extend(world.census());
        }
    });

    let (budget, program) = (Budget::new(Duration::MAX), &model.program);
    let effort = || Effort::new(2_000_000, &budget);
    let routes = Routes::new(program, usize::MAX).unwrap();
    let mut given =
        Assumptions::new(&routes, Traffic::as_written(program), Overflows::none(program));
    overflow::add_possible(&mut given, &effort());
    // A proof may also assume overflows that cannot happen, so the rules must allow for that too.
    let worst = given.with(overflow::worst(&given));
    let with_worst =
        sample(&deadlocks, DEADLOCKS / 6).filter(|_| worst.overflows != given.overflows);
    let trials = sample(&deadlocks, DEADLOCKS).map(|census| (&given, census));
    for (given, census) in trials.chain(with_worst.map(|census| (&worst, census))) {
        let cycles = WaitCycles::new(given);
        // The rules of at least one group of cycles must allow the deadlock.
        let mut answers = cycles.groups().map(|group| {
            let (system, counts) = stuck::deadlock(given, &cycles, group, &effort());
            allows(system, &counts, census, &effort())
        });
        let refusals: Option<Vec<_>> = answers.by_ref().map(Result::err).collect();
        assert!(refusals.is_none(), "{refusals:?} exclude the deadlock {census:?} of\n{scenario}");
    }
    for census in sample(&running, RUNNING_STATES) {
        let (mut system, kinds) = (System::new(), vec![true; scenario.kinds.len()]);
        let counts = Counts::new(&mut system, given.clone(), Scope::running(&given, kinds));
        signals::require(&mut system, &counts, &effort());
        let answer = allows(system, &counts, census, &effort());
        assert!(answer.is_ok(), "{answer:?} exclude the running state {census:?} of\n{scenario}");
    }
    sample(&deadlocks, DEADLOCKS).count()
}

fn audit_random(seeds: Range<u64>) {
    let mut deadlocks = [0; SMALL.len()];
    for seed in seeds.clone() {
        for (tried, (_, generate)) in deadlocks.iter_mut().zip(SMALL) {
            let mut scenario = generate(seed);
            // With few requests the search gets deeper, and the rules about rounds apply.
            if let Some(requests) = scenario.kinds.iter_mut().find(|it| it.name == "request")
                && seed % 3 == 0
            {
                requests.role = Role::Client { count: 2, rounds: Some(1 + seed % 2) };
            }
            *tried += audit(&scenario);
        }
    }
    println!("deadlocks tried, by generator: {deadlocks:?}");
    assert!(deadlocks.iter().all(|&tried| 2 * tried >= seeds.clone().count()), "{deadlocks:?}");
}

#[test]
fn every_rule_holds_in_the_states_of_the_traps() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/counting/traps");
    let files = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let tried = files.map(|file| audit(&parse(&std::fs::read_to_string(file).unwrap()).unwrap()));
    assert!(tried.sum::<usize>() > 20);
}

#[test]
fn every_rule_holds_in_the_states_of_random_scenarios() {
    audit_random(crate::seeds::seeds(120));
}

#[test]
#[ignore = "takes minutes"]
fn nightly_every_rule_holds_in_the_states_of_random_scenarios() {
    audit_random(crate::seeds::seeds(10_000));
}
