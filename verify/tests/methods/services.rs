//! Tests guided search on whole services, which have many endpoints, layers of pools and one
//! planted mistake.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use poolproof_check::decide::{Verdict, check_within};
use poolproof_check::scenario::{Kind, Role, Scenario, Step, parse};
use poolproof_trace::Thread;

use crate::ample;
use crate::audit::audit;

const ENDPOINTS: usize = 25;
const POOLS: [&str; 4] = [
    "kind = 'spring-boot', core_times_out = false",
    "core = 16, queue = 100, policy = 'caller-runs'",
    "kind = 'cached'",
    "core = 10, max = 50, queue = 500",
];

/// Generates a service in which tasks wait only for deeper pools, and hold no connection while they
/// wait. The exception is the first endpoint's task, which keeps a connection while it waits for a
/// lookup that needs another. Ten requests to that endpoint therefore hang.
fn service(seed: u64, kinds: usize, as_branches: bool) -> Scenario {
    let (mut rng, layers) = (Rng::with_seed(seed), 8);
    let layer = |kind: usize| {
        kind.checked_sub(ENDPOINTS).map_or(0, |it| 1 + it * layers / (kinds - ENDPOINTS))
    };
    let wait = if as_branches { "{ wait = 'get', timeout = true }" } else { "{ wait = 'get' }" };
    let mut text =
        "permits.connection = 10\npools.p0 = { core = 200, queue = 'unbounded' }\n".to_owned();
    for pool in 1..=layers {
        writeln!(text, "pools.p{pool} = {{ {} }}", POOLS[rng.usize(..POOLS.len())]).unwrap();
    }
    let mut steps =
        vec!["{ acquire = 'connection' }, { release = 'connection' }".to_owned(); kinds];
    steps[0] = format!(
        "{{ acquire = 'connection' }}, {{ submit = 'lookup' }}, {wait}, {{ release = 'connection' }}"
    );
    for kind in ENDPOINTS..kinds {
        let outer = (0..kind).filter(|&it| layer(it) < layer(kind)).count();
        write!(steps[rng.usize(..outer)], ", {{ submit = 't{kind}', count = {} }}", rng.u8(1..=3))
            .unwrap();
    }
    for (kind, steps) in steps.iter().enumerate() {
        writeln!(
            text,
            "tasks.t{kind} = {{ pool = 'p{}', steps = [{steps}, {wait}] }}",
            layer(kind)
        )
        .unwrap();
    }
    writeln!(
        text,
        "tasks.lookup = {{ pool = 'p{layers}', steps = [{{ acquire = 'connection' }}] }}"
    )
    .unwrap();
    let calls = (0..ENDPOINTS).rev().map(|it| format!("[{{ submit = 't{it}' }}, {wait}]"));
    if as_branches {
        let branches = calls.collect::<Vec<_>>().join(", ");
        writeln!(text, "clients.http = {{ count = 200, steps = [{{ either = [{branches}] }}] }}")
            .unwrap();
    } else {
        calls.zip(0..).for_each(|(it, n)| {
            writeln!(text, "clients.c{n} = {{ count = 50, steps = {it} }}").unwrap()
        });
    }
    parse(&text).unwrap()
}

#[test]
fn a_trace_in_a_whole_service_uses_only_the_requests_that_matter() {
    for (seed, kinds, as_branches) in
        [(1, 100, false), (2, 300, false), (3, 100, true), (4, 300, true)]
    {
        let scenario = service(seed, kinds, as_branches);
        let Verdict::Deadlock { trace, .. } = check_within(&scenario, 300_000, &ample()) else {
            panic!("no deadlock for seed {seed}");
        };
        audit(&scenario, &trace);
        let clients =
            trace.stuck.threads.iter().filter(|it| matches!(it.thread, Thread::Client { .. }));
        assert!(
            clients.count() <= 10 && trace.steps.len() <= 200,
            "seed {seed}: {} steps",
            trace.steps.len()
        );
    }
}

/// Returns a service from the benchmarks' generator, which plants one mistake.
fn generated(seed: u64, kinds: u64) -> Scenario {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../bench/services.py");
    let arguments = [seed, kinds].map(|number| number.to_string());
    let output = Command::new("python3").arg(script).args(arguments).output().unwrap();
    parse(&String::from_utf8(output.stdout).unwrap()).unwrap()
}

/// Adds a time-out to every wait of a service, and merges its endpoints into one client table.
fn with_time_outs(mut scenario: Scenario) -> Scenario {
    for step in scenario.kinds.iter_mut().flat_map(|kind| &mut kind.steps) {
        if let Step::Wait { blocking, .. } = step {
            blocking.timeout = true;
        }
    }
    let endpoints = scenario.kinds.extract_if(.., |kind| matches!(kind.role, Role::Client { .. }));
    let steps = vec![Step::Either(endpoints.map(|endpoint| endpoint.steps).collect())];
    let role = Role::Client { count: 200, rounds: None };
    scenario.kinds.push(Kind { name: "http".into(), role, steps });
    scenario
}

#[test]
fn deadlocks_that_need_a_pool_blocked_or_overflowing_first_are_found_in_a_few_turns() {
    for (what, scenario) in [
        ("orphans behind a full pool", generated(74, 100)),
        ("caller-runs beside a blocked pool", generated(51, 100)),
        ("a cycle of four pools", with_time_outs(generated(52, 300))),
        ("parents that time out", with_time_outs(generated(34, 300))),
    ] {
        let Verdict::Deadlock { trace, .. } = check_within(&scenario, 2_700_000, &ample()) else {
            panic!("no deadlock with {what}");
        };
        audit(&scenario, &trace);
    }
}

#[test]
fn an_unknown_verdict_names_the_suspects() {
    let Verdict::Unknown(coverage) = check_within(&service(1, 100, false), 10, &ample()) else {
        panic!()
    };
    let counting = &coverage.attempts[0].1;
    assert!(counting.contains("waiting for connection") && counting.contains("Try "), "{counting}");
}
