//! Counting on cases whose answers are known.

use std::time::Duration;

use poolproof_check::decide::counting::{self, Unproved};
use poolproof_check::decide::{Budget, Method, SafeUpTo, limit};

use crate::{ample, data, large_cases, parse, requests, with_load};

#[test]
fn the_bound_is_exact_on_every_large_case() {
    for (name, scenario, deadlocks_at) in large_cases() {
        let (bound, _) = counting::safe_up_to(&scenario, requests(&scenario), &ample()).unwrap();
        let expected = deadlocks_at.map_or(SafeUpTo::Any, |load| SafeUpTo::Load(load - 1));
        assert_eq!(bound, expected, "{name}");
        let at_own_load = counting::prove(&scenario, &ample()).map(|proof| proof.any_load);
        assert_eq!(at_own_load.ok(), deadlocks_at.is_none().then_some(true), "{name}");
    }
}

#[test]
fn proves_most_safe_small_cases_and_no_other() {
    let (mut safe, mut proved) = (0, 0);
    for line in data("small.jsonl").lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let text = case["scenario"].as_str().unwrap();
        let is_proved = counting::prove(&parse(text), &ample()).is_ok();
        assert!(!is_proved || case["verdict"] == "safe", "{text}");
        safe += u32::from(case["verdict"] == "safe");
        proved += u32::from(is_proved);
    }
    assert!(proved * 10 >= safe * 8, "proved {proved} of {safe}");
}

/// Documents that each submit `images` and wait by `wait`, on a pool with these settings.
fn pipeline(pool: &str, images: u64, wait: &str, load: u64) -> String {
    format!(
        "pools.render = {{ {pool} }}
         tasks.image.pool = 'render'
         tasks.document.pool = 'render'
         tasks.document.steps = [{{ submit = 'image', count = {images} }}, {{ wait = '{wait}' }}]
         clients.request = {{ count = {load}, steps = [{{ submit = 'document' }}, {{ wait = 'get' }}] }}"
    )
}

fn bound(text: &str) -> Option<SafeUpTo> {
    let scenario = parse(text);
    counting::safe_up_to(&scenario, requests(&scenario), &ample()).map(|it| it.0)
}

fn reasons(text: &str) -> String {
    counting::prove(&parse(text), &ample()).unwrap().reasons.join("\n")
}

#[test]
fn one_slot_matters_at_any_size() {
    for n in [2, 35, 1_000_000, (1 << 53) + 1, i64::MAX as u64] {
        let pool = |queue| format!("core = {n}, queue = {queue}, policy = 'caller-runs'");
        assert_eq!(bound(&pipeline(&pool(n - 1), 1, "get", n)), Some(SafeUpTo::Any));
        assert_eq!(bound(&pipeline(&pool(n), 1, "get", n)), Some(SafeUpTo::Load(n - 1)));
        assert_eq!(bound(&pipeline(&pool(n), 2, "callback", n)), Some(SafeUpTo::Any));
    }
}

#[test]
fn fan_outs_whose_product_overflows_any_machine_word_are_counted() {
    let huge = i64::MAX;
    let chain = |wait: &str| {
        let mut text = format!("pools.p = {{ core = {huge}, queue = 'unbounded' }}\n");
        for level in 0..6 {
            let steps =
                format!("{{ submit = 't{}', count = {huge} }}, {{ wait = '{wait}' }}", level + 1);
            text += &format!("tasks.t{level} = {{ pool = 'p', steps = [{steps}] }}\n");
        }
        text + "tasks.t6.pool = 'p'\nclients.request.steps = [{ submit = 't0' }, { wait = 'get' }]"
    };
    assert_eq!(bound(&chain("get")), Some(SafeUpTo::Load(0)));
    assert_eq!(bound(&chain("help")), Some(SafeUpTo::Any));
}

#[test]
fn a_spent_budget_proves_nothing() {
    let scenario = parse(&data("shop.toml"));
    let starved = Budget { memory: 1000, ..ample() };
    for budget in [Budget::new(Duration::ZERO), starved] {
        assert_eq!(counting::prove(&scenario, &budget).unwrap_err(), Unproved::GaveUp);
        assert!(counting::safe_up_to(&scenario, requests(&scenario), &budget).is_none());
    }
}

#[test]
fn the_reasons_name_the_size_that_falls_short() {
    let short_queue = reasons(&pipeline("core = 9, queue = 5", 3, "get", 100));
    assert!(short_queue.contains("document waits for image"), "{short_queue}");
    assert!(
        short_queue.ends_with("tasks queued in render, but its queue holds 5."),
        "{short_queue}"
    );
    let low_load = reasons(&pipeline("core = 9, queue = 50", 3, "get", 4));
    assert!(low_load.ends_with("at least 9 requests at once, but the load is 4."), "{low_load}");
    let last_started = reasons(&pipeline("core = 9, queue = 10", 3, "get", 100));
    assert!(last_started.contains("No worker of render has been free"), "{last_started}");
    assert!(last_started.contains("at least 11 tasks queued"), "{last_started}");
}

#[test]
fn a_proof_names_the_pools_that_may_shed_work() {
    let sheds = |pool: &str, wait, load| {
        counting::prove(&parse(&pipeline(pool, 3, wait, load)), &ample()).unwrap().sheds_work
    };
    assert_eq!(sheds("core = 9, queue = 5", "get", 100), [0]);
    assert_eq!(sheds("core = 9, queue = 50", "get", 4), [0; 0]);
    assert_eq!(sheds("core = 9, queue = 5, policy = 'caller-runs'", "get", 100), [0; 0]);
}

/// Each of these needs one of the finer rules for counting's bound to be the true limit.
#[test]
fn orphans_and_shutdowns_are_bounded_exactly() {
    let audits_queue_behind_requests = "
        pools.p = { core = 20, queue = 100, policy = 'discard' }
        tasks.audit.pool = 'p'
        tasks.order = { pool = 'p', steps = [{ submit = 'audit', count = 4 }] }
        clients.request.steps = [{ submit = 'order' }, { wait = 'get' }]";
    let closing_orphans_only_what_is_there = "
        pools.p = { core = 40, queue = 'unbounded' }
        tasks.leaf.pool = 'p'
        tasks.part = { pool = 'p', steps = [{ submit = 'leaf' }, { wait = 'get' }] }
        clients.request.steps = [{ submit = 'part', count = 4 }, { wait = 'get' }]
        clients.admin = { rounds = 1, steps = [{ shutdown = 'p' }] }";
    let closing_frees_blocked_submitters = "
        pools.p = { core = 3, queue = 0, policy = 'block' }
        tasks.leaf.pool = 'p'
        tasks.part = { pool = 'p', steps = [{ submit = 'leaf' }, { wait = 'get' }] }
        clients.request.steps = [{ submit = 'part' }, { wait = 'get' }]
        clients.admin = { rounds = 1, steps = [{ shutdown = 'p' }] }";
    for (text, expected) in [
        (audits_queue_behind_requests, SafeUpTo::Load(20)),
        (closing_orphans_only_what_is_there, SafeUpTo::Load(9)),
        (closing_frees_blocked_submitters, SafeUpTo::Any),
    ] {
        let scenario = parse(text);
        assert_eq!(bound(text), Some(expected), "{text}");
        if let SafeUpTo::Load(load) = expected {
            let found = limit(&scenario, requests(&scenario), &ample());
            assert_eq!(found.deadlock.map(|it| it.0), Some(load + 1), "{text}");
            let proof = counting::prove(&with_load(&scenario, load), &ample()).unwrap();
            assert_eq!((proof.method, proof.any_load), (Method::Counting, false));
        }
    }
}

#[test]
fn the_last_task_started_is_followed_through_other_pools() {
    let calling_back = |queue: u64| {
        bound(&format!(
            "pools.api = {{ core = 10, queue = {queue} }}
             pools.io = {{ core = 50, queue = 'unbounded' }}
             tasks.lookup.pool = 'api'
             tasks.fetch = {{ pool = 'io', steps = [{{ submit = 'lookup', count = 5 }}, {{ wait = 'get' }}] }}
             tasks.order = {{ pool = 'api', steps = [{{ submit = 'fetch' }}, {{ wait = 'get' }}] }}
             clients.request.steps = [{{ submit = 'order' }}, {{ wait = 'get' }}]"
        ))
    };
    assert_eq!(calling_back(13), Some(SafeUpTo::Any));
    assert_eq!(calling_back(14), Some(SafeUpTo::Load(9)));
}

#[test]
fn another_table_that_hangs_alone_leaves_no_safe_load() {
    let scenario = parse(
        "permits.lock = 1
         clients.request.count = 5
         clients.batch.steps = [{ acquire = 'lock' }, { acquire = 'lock' }]",
    );
    let found = limit(&scenario, requests(&scenario), &ample());
    assert!(found.safe.is_none());
    assert_eq!(found.deadlock.map(|it| it.0), Some(0));
}
