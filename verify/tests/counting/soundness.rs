//! Counting never proves what a search refutes.

use std::ops::Range;

use fastrand::Rng;
use poolproof_check::decide::guided::Guide;
use poolproof_check::decide::search::{Reductions, search};
use poolproof_check::decide::{SafeUpTo, Verdict, check, counting};
use poolproof_check::scenario::{Kind, Limits, Policy, Role, Scenario, Step, Wait, random};

use crate::{ample, parse, requests, seeds, with_load};

/// A small scenario, bent towards what counting's finer rules are about: orphans, failures,
/// shutdowns, and queues near the size that a fan-out fills.
fn bent(seed: u64) -> Scenario {
    let (mut scenario, mut rng) = (random::small(seed), Rng::with_seed(!seed));
    for pool in &mut scenario.pools {
        if rng.bool() {
            pool.limits.queue =
                if rng.u8(..8) == 0 { Limits::UNBOUNDED } else { rng.usize(1..=12) };
            pool.policy = rng.choice([Policy::Abort, Policy::Block, Policy::Discard]).unwrap();
        }
    }
    for kind in &mut scenario.kinds {
        if rng.u8(..4) == 0 {
            let waits: Vec<_> = (0..kind.steps.len())
                .filter(|&it| matches!(kind.steps[it], Step::Wait { .. }))
                .collect();
            rng.choice(waits).map(|wait| kind.steps.remove(wait));
        }
        for step in &mut kind.steps {
            match step {
                Step::Submit { count, .. } if rng.u8(..6) == 0 => {
                    (count.least, count.most) = (count.least + 1, count.most + 1)
                }
                Step::Wait { how: wait, .. } if rng.u8(..6) == 0 => *wait = Wait::Get,
                _ => {}
            }
        }
    }
    if rng.u8(..5) == 0 {
        let steps = vec![Step::shutdown(rng.usize(..scenario.pools.len()))];
        let role = Role::Client { count: 1, rounds: Some(1) };
        scenario.kinds.push(Kind { name: "closer".into(), role, steps });
    }
    scenario
}

/// Attacks a claim of safety. Says whether a search confirmed it, rather than running out.
fn attack(scenario: &Scenario, work: u64, seed: u64) -> bool {
    let verdict = search(scenario, Reductions::ALL, work, &ample());
    let is_confirmed = matches!(verdict, Verdict::Safe(_));
    let is_refuted = matches!(verdict, Verdict::Deadlock { .. })
        || (!is_confirmed && Guide::default().find(scenario, work, &ample()).is_ok());
    assert!(!is_refuted, "counting proved a deadlock safe, with seed {seed}:\n{scenario}");
    is_confirmed
}

/// Attacks each bound at its highest load, where a wrong rule shows first. Returns how many
/// bounds there were, and how many a search confirmed.
fn attack_bounds(generate: fn(u64) -> Scenario, seeds: Range<u64>, work: u64) -> (u32, u32) {
    let (mut claims, mut confirmed) = (0, 0);
    for seed in seeds {
        let scenario = generate(seed);
        if counting::prove(&scenario, &ample()).is_ok() {
            attack(&scenario, work, seed);
        }
        let load = match counting::safe_up_to(&scenario, requests(&scenario), &ample()) {
            Some((SafeUpTo::Load(load @ 1..), _)) => load,
            Some((SafeUpTo::Any, _)) => [2, 3, 5, 1000][seed as usize % 4],
            _ => continue,
        };
        claims += 1;
        confirmed += u32::from(attack(&with_load(&scenario, load), work, seed));
    }
    println!("{claims} bounds, of which exhaustive search confirmed {confirmed}");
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
    let (claims, confirmed) = attack_bounds(bent, 0..600, 30_000);
    assert!(claims > 200 && confirmed > 100);
}

#[test]
fn no_bound_at_production_size_is_too_high() {
    let (claims, _) = attack_bounds(random::production, 0..60, 100_000);
    assert!(claims > 40);
}

#[test]
#[ignore = "takes minutes"]
fn nightly_no_bound_on_a_small_scenario_is_too_high() {
    let (_, confirmed) = attack_bounds(bent, seeds(20_000), 100_000);
    assert!(confirmed > 0);
}

#[test]
#[ignore = "takes minutes"]
fn nightly_no_bound_at_production_size_is_too_high() {
    let (claims, _) = attack_bounds(random::production, seeds(1000), 500_000);
    assert!(claims > 0);
}
