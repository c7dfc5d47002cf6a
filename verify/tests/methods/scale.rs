//! Tests very large scenarios, and the limits on time, work and memory.

use std::time::Duration;

use poolproof_check::decide::guided::Guide;
use poolproof_check::decide::search::{Reductions, search};
use poolproof_check::decide::{Budget, Method, Verdict, check};
use poolproof_check::scenario::{Role, Scenario, Step, parse};

use crate::{ample, deadlocks, guided, random, searched};

const HUGE: u64 = i64::MAX as u64;

/// Returns a scenario in which each client submits one document, and each document submits images
/// to the same pool.
pub fn pipeline(workers: u64, queue: u64, clients: u64, images: u64, wait: &str) -> Scenario {
    let text = format!(
        "pools.render = {{ core = {workers}, queue = {queue}, policy = 'caller-runs' }}
         tasks.image.pool = 'render'
         tasks.document.pool = 'render'
         tasks.document.steps = [{{ submit = 'image', count = {images} }}, {{ wait = '{wait}' }}]
         clients.request.count = {clients}
         clients.request.rounds = 1
         clients.request.steps = [{{ submit = 'document' }}, {{ wait = 'get' }}]"
    );
    parse(&text).unwrap()
}

/// Proves a scenario safe by exhaustive search, and returns the sentence that gives the number of
/// states.
fn proof(scenario: &Scenario, reductions: Reductions) -> String {
    match search(scenario, reductions, u64::MAX, &ample()) {
        Verdict::Safe(proof) => proof.reasons.concat(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn forty_thousand_workers_hang_in_three_steps_each() {
    let scenario = pipeline(40_000, 40_000, 40_000, 1, "get");
    let Verdict::Deadlock { trace, .. } = check(&scenario, None, &ample()) else { panic!() };
    assert_eq!((trace.steps.len(), trace.stuck.threads.len()), (120_000, 80_000));
}

#[test]
fn each_reduction_saves_states() {
    let scenario = pipeline(2, 2, 3, 2, "callback");
    let mut reductions = Reductions::NONE;
    let mut proofs = vec![proof(&scenario, reductions)];
    let switches: [fn(&mut Reductions); 5] = [
        |with| with.symmetry = true,
        |with| with.independence = true,
        |with| with.unnoticed_waits = true,
        |with| with.unordered_queues = true,
        |with| with.warm_pools = true,
    ];
    for switch_on in switches {
        switch_on(&mut reductions);
        proofs.push(proof(&scenario, reductions));
    }
    let states = proofs.iter().map(|proof| proof.replace(|c: char| !c.is_ascii_digit(), ""));
    assert_eq!(states.collect::<Vec<_>>(), ["33271", "7079", "180", "129", "118", "116"]);
}

#[test]
fn search_finds_the_boundary_of_the_pipeline() {
    for (workers, queue, clients) in [(6, 6, 6), (6, 5, 12), (6, 6, 5), (5, 7, 9)] {
        let found =
            searched(&pipeline(workers, queue, clients, 1, "get"), Reductions::ALL, u64::MAX);
        assert_eq!(found, Some(queue >= workers && clients >= workers));
    }
}

#[test]
fn the_same_scenario_gives_the_same_trace() {
    let scenario = pipeline(5, 5, 6, 2, "get");
    for method in [Method::Guided, Method::Search] {
        let [first, second] = [(); 2].map(|()| check(&scenario, Some(method), &ample()));
        assert_eq!(deadlocks(&first), Some(true));
        assert_eq!(format!("{first:?}"), format!("{second:?}"));
    }
}

#[test]
fn a_search_cut_short_is_unknown() {
    let scenario = pipeline(30, 30, 60, 2, "callback");
    let budgets = [
        (Budget { memory: 200_000, ..ample() }, "memory ran out"),
        (Budget::new(Duration::ZERO), "time ran out"),
    ];
    for (budget, reason) in budgets {
        let Verdict::Unknown(coverage) = check(&scenario, Some(Method::Search), &budget) else {
            panic!("decided although {reason}");
        };
        assert!(coverage.attempts[0].1.contains(reason), "{coverage:?}");
    }
}

#[test]
fn a_trace_too_long_for_the_memory_is_not_built() {
    let scenario = pipeline(1000, 1000, 1000, 1, "get");
    assert!(guided(&scenario, 100_000).is_some());
    let budget = Budget { memory: 100_000, ..ample() };
    assert!(Guide::default().find(&scenario, 100_000, &budget).unwrap_err().contains("cut short"));
}

#[test]
fn a_fan_out_of_a_million_hangs_in_a_short_trace() {
    let mut scenario = pipeline(8, 1, 8, 1_000_000, "get");
    scenario.pools[0].limits.queue = usize::MAX;
    let Verdict::Deadlock { trace, .. } = check(&scenario, None, &ample()) else { panic!() };
    let [(_, unshown)] = trace.stuck.unshown[..] else { panic!("{:?}", trace.stuck.unshown) };
    assert_eq!(trace.stuck.queues[0].len() as u64 + unshown, 8_000_000);
    assert!(trace.steps.len() < 200);
}

#[test]
fn enormous_numbers_end_within_the_work_allowed() {
    let (mut found, budget) = (0, Budget { memory: 20 << 20, ..ample() });
    for seed in 0..150 {
        let (mut scenario, mut rng) = (
            [random::small, random::small_rich][seed as usize % 2](seed),
            fastrand::Rng::with_seed(seed),
        );
        let mut inflate = |number: u64| if rng.u8(..4) == 0 { HUGE } else { number };
        for pool in
            scenario.pools.iter_mut().filter(|pool| !pool.lanes).map(|pool| &mut pool.limits)
        {
            pool.core = inflate(pool.core as u64) as usize;
            pool.max = pool.core.max(inflate(pool.max as u64) as usize);
            pool.queue = inflate(pool.queue as u64) as usize;
        }
        scenario.permits.iter_mut().for_each(|permit| permit.count = inflate(permit.count));
        for kind in &mut scenario.kinds {
            if let Role::Client { count, rounds } = &mut kind.role {
                (*count, *rounds) = (inflate(*count), rounds.map(&mut inflate));
            }
            for step in &mut kind.steps {
                if let Step::Submit { count, .. } = step {
                    count.most = inflate(count.most);
                    count.least = count.most;
                }
            }
        }
        let hangs = Guide::default().find(&scenario, 50_000, &budget).is_ok();
        let searched = deadlocks(&search(&scenario, Reductions::ALL, 50_000, &budget));
        assert!(!(hangs && searched == Some(false)), "{scenario}");
        found += u32::from(hangs);
    }
    assert!(found >= 10, "only {found} deadlocks");
}
