//! Tests that counting never proves a scenario safe in which a search finds a deadlock.

use std::ops::Range;

use poolproof_check::decide::guided::Guide;
use poolproof_check::decide::search::{Reductions, search};
use poolproof_check::decide::{Proof, SafeUpTo, Verdict, check, counting};
use poolproof_check::scenario::Scenario;

use crate::random::biased::{Generator, SMALL};
use crate::{ample, parse, random, requests, seeds, with_load};

const PRODUCTION: [(&str, Generator); 2] =
    [("plain", random::production), ("rich", random::production_rich)];

/// Searches for a deadlock in a scenario that counting calls safe, and panics if there is one.
/// Returns whether the exhaustive search finished and so confirmed the claim.
fn attack(scenario: &Scenario, work: u64, seed: u64) -> bool {
    let is_refuted = match search(scenario, Reductions::ALL, work, &ample()) {
        Verdict::Safe(proof) => {
            let may_shed = counting::may_shed(scenario, &ample());
            let is_listed = |proof: Proof| proof.sheds_work.iter().all(|it| may_shed.contains(it));
            // The other reductions add schedules, in which more may be lost.
            let exact = Reductions { symmetry: true, independence: true, ..Reductions::NONE };
            let is_foreseen = is_listed(proof)
                || match search(scenario, exact, 10 * work, &ample()) {
                    Verdict::Safe(proof) => is_listed(proof),
                    Verdict::Deadlock { .. } => false,
                    Verdict::Unknown(_) => true,
                };
            assert!(is_foreseen, "counting missed lost work, with seed {seed}:\n{scenario}");
            return true;
        }
        Verdict::Deadlock { .. } => true,
        Verdict::Unknown(_) => Guide::default().find(scenario, work, &ample()).is_ok(),
    };
    assert!(!is_refuted, "counting proved a deadlock safe, with seed {seed}:\n{scenario}");
    false
}

/// Searches each scenario at the highest load that counting proves safe, where a wrong rule shows
/// first. Returns how many claims there were, and how many the exhaustive search confirmed.
fn attack_bounds((name, generate): (&str, Generator), seeds: Range<u64>, work: u64) -> (u64, u64) {
    let (mut claims, mut confirmed) = (0, 0);
    for seed in seeds {
        let scenario = generate(seed);
        let load = match counting::safe_up_to(&scenario, requests(&scenario), &ample()) {
            Some((SafeUpTo::Load(load @ 1..), _)) => Some(load),
            Some((SafeUpTo::Any, _)) => Some([2, 3, 5, 1000][seed as usize % 4]),
            _ => None,
        };
        let at_bound = load.map(|load| with_load(&scenario, load));
        let as_written = counting::is_safe(&scenario, &ample()).then_some(scenario);
        for claimed in at_bound.into_iter().chain(as_written) {
            claims += 1;
            confirmed += u64::from(attack(&claimed, work, seed));
        }
    }
    println!("{name}: {claims} claims, of which exhaustive search confirmed {confirmed}");
    (claims, confirmed)
}

/// Each of these deadlocks would pass as safe if one of the rules left out one case.
#[test]
fn no_trap_is_proved_safe() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counting/traps");
    let files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let scenario = parse(&std::fs::read_to_string(&file).unwrap());
        assert!(counting::prove(&scenario, &ample()).is_err(), "{file:?}");
        assert!(matches!(check(&scenario, None, &ample()), Verdict::Deadlock { .. }), "{file:?}");
    }
}

#[test]
fn no_bound_on_a_small_scenario_is_too_high() {
    for generator in SMALL {
        let (claims, confirmed) = attack_bounds(generator, 0..100, 30_000);
        assert!(claims > 30 && confirmed > 15, "{}", generator.0);
    }
}

#[test]
fn no_bound_at_production_size_is_too_high() {
    for generator in PRODUCTION {
        let (claims, _) = attack_bounds(generator, 0..30, 50_000);
        assert!(claims > 20, "{}", generator.0);
    }
}

#[test]
#[ignore = "takes minutes"]
fn nightly_no_bound_on_a_small_scenario_is_too_high() {
    for generator in SMALL {
        assert!(attack_bounds(generator, seeds(5000), 100_000).1 > 0);
    }
}

#[test]
#[ignore = "takes minutes"]
fn nightly_no_bound_at_production_size_is_too_high() {
    for generator in PRODUCTION {
        assert!(attack_bounds(generator, seeds(500), 500_000).0 > 0);
    }
}
