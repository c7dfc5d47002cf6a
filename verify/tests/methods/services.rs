//! Whole services: many endpoints over layers of pools, with one planted mistake.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use fastrand::Rng;
use poolproof_check::decide::{Verdict, check_within};
use poolproof_check::scenario::{Scenario, parse};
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

/// Tasks wait only for deeper pools, and hold no connection meanwhile. But the first endpoint's
/// task keeps one while it waits for a lookup that needs another, so 10 of its requests hang.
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

/// Each is a generated service whose deadlock takes the plan that it is named after.
#[test]
fn cycles_that_take_a_plan_of_their_own_are_found_in_a_few_turns() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/methods/services");
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let scenario = parse(&fs::read_to_string(&file).unwrap()).unwrap();
        let Verdict::Deadlock { trace, .. } = check_within(&scenario, 2_700_000, &ample()) else {
            panic!("no deadlock in {file:?}");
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
