//! Tests scenarios whose verdict depends on what an async or work-stealing runtime really does.

use poolproof_check::decide::{Verdict, check_within, counting};
use poolproof_check::scenario::{Language, parse};
use poolproof_trace::{Event, Race, Trace};

use crate::ample;
use crate::audit::audit;

/// Returns the trace of a deadlock, after checking it against the reference interpreter. Returns
/// `None` if the scenario is proved safe.
fn deadlock(text: &str) -> Option<Trace> {
    let scenario = parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    match check_within(&scenario, 1_000_000, &ample()) {
        Verdict::Safe(_) => None,
        Verdict::Deadlock { trace, .. } => Some(trace).inspect(|trace| audit(&scenario, trace)),
        Verdict::Unknown(_) => panic!("undecided:\n{text}"),
    }
}

fn is_safe_at_any_load(text: &str) -> bool {
    counting::is_safe_at_any_load(&parse(text).unwrap(), &ample())
}

fn requests(count: u64, task: &str) -> String {
    format!(
        "clients.request = {{ count = {count}, steps = [{{ submit = '{task}' }}, {{ wait = 'get' }}] }}"
    )
}

#[test]
fn a_task_may_suspend_at_a_step_that_is_not_blocked() {
    for pool in [
        "kind = 'single'",
        "kind = 'asyncio'",
        "kind = 'tokio', core = 2",
        "kind = 'kotlin-default', core = 4",
    ] {
        let service = |load| {
            format!(
                "permits.connection = 10\npools.p = {{ {pool} }}\n{}
                 tasks.order.pool = 'p'
                 tasks.order.steps = [{{ acquire = 'connection', suspend = true }}, {{ acquire = 'connection', suspend = true }}]",
                requests(load, "order")
            )
        };
        assert!(deadlock(&service(9)).is_none(), "{pool}");
        assert!(!deadlock(&service(10)).unwrap().has_race(), "{pool}");
    }
}

#[test]
fn a_work_stealing_pool_may_leave_a_task_queued_beside_an_idle_worker() {
    for kind in ["fork-join", "rayon", "virtual-carriers"] {
        let service = |more: &str| {
            format!(
                "pools.p = {{ kind = '{kind}', core = 4{more} }}\nsignals.met.per = 'request'\n{}
                 tasks.parent = {{ pool = 'p', steps = [{{ submit = 'part', count = 3 }}, {{ put = 'met' }}, {{ await = 'met', count = 4 }}] }}
                 tasks.part = {{ pool = 'p', steps = [{{ put = 'met' }}, {{ await = 'met', count = 4 }}] }}",
                requests(1, "parent")
            )
        };
        let last = deadlock(&service("")).unwrap().steps.pop().unwrap();
        assert_eq!(last.event, Event::Race(0, Race::MissesWakeUp), "{kind}");
        assert!(deadlock(&service(", atomic = true")).is_none(), "{kind}");
    }
}

#[test]
fn a_stealing_worker_may_miss_a_wake_up_too() {
    let service = |wait: &str| {
        format!(
            "pools.p = {{ kind = 'rayon', core = 2 }}\nsignals.done.per = 'half'\n{}
             tasks.whole = {{ pool = 'p', steps = [{{ submit = 'half' }}, {{ wait = 'steal' }}] }}
             tasks.half = {{ pool = 'p', steps = [{{ submit = 'leaf' }}, {wait}] }}
             tasks.leaf = {{ pool = 'p', steps = [{{ put = 'done' }}] }}",
            requests(1, "whole")
        )
    };
    assert!(deadlock(&service("{ await = 'done' }")).unwrap().has_race());
    assert!(is_safe_at_any_load(&service("{ wait = 'steal' }")));
}

#[test]
fn a_wait_that_gets_a_spare_never_deadlocks_a_fork_join_pool() {
    let service = |pool: &str, option: &str, load| {
        format!(
            "pools.p = {{ {pool} }}\ntasks.inner.pool = 'p'\n{}
             tasks.outer = {{ pool = 'p', steps = [{{ submit = 'inner', count = 2 }}, {{ wait = 'get'{option} }}] }}",
            requests(load, "outer")
        )
    };
    let fork_join = "kind = 'fork-join', core = 2";
    assert!(deadlock(&service(fork_join, "", 2)).is_some());
    assert!(is_safe_at_any_load(&service(fork_join, ", spare = true", 10)));
    assert!(deadlock(&service("kind = 'fixed', core = 2", ", spare = true", 2)).is_some());
    let capped = format!("{fork_join}, max = 5");
    assert!(deadlock(&service(&capped, ", spare = true", 4)).is_none());
    assert!(deadlock(&service(&capped, ", spare = true", 5)).is_some());
}

/// A `ForkJoinPool` starts no spare while one worker counts as active, even if that worker is
/// blocked.
#[test]
fn one_plain_wait_keeps_a_fork_join_pool_from_starting_spares() {
    let service = "pools.p = { kind = 'fork-join', core = 2, atomic = true }\ntasks.leaf.pool = 'p'
        tasks.plain = { pool = 'p', steps = [{ submit = 'leaf' }, { wait = 'get' }] }
        tasks.managed = { pool = 'p', steps = [{ submit = 'leaf' }, { wait = 'get', spare = true }] }
        clients.a = { rounds = 1, steps = [{ submit = 'plain' }, { submit = 'managed' }] }";
    assert!(deadlock(service).is_some());
}

#[test]
fn a_plain_blocking_wait_steals_nothing() {
    let service = |host: &str, other: &str, option: &str| {
        format!(
            "permits.device = 1\npools.cpu = {{ kind = '{host}', core = 4 }}\n{}
             pools.other = {{ kind = '{other}', core = 2 }}\ntasks.part.pool = 'other'
             tasks.job = {{ pool = 'cpu', steps = [{{ acquire = 'device' }}, {{ submit = 'part' }}, {{ wait = 'get'{option} }}] }}",
            requests(4, "job")
        )
    };
    assert!(is_safe_at_any_load(&service("rayon", "fixed", "")));
    for (host, other) in [("rayon", "rayon"), ("fork-join", "fixed")] {
        assert!(deadlock(&service(host, other, "")).is_some(), "{host}");
        assert!(is_safe_at_any_load(&service(host, other, ", steals = false")), "{host}");
    }
}

#[test]
fn one_pool_under_a_client_that_never_waits_is_proved_safe() {
    let client = "clients.c.steps = [{ submit = 'a' }]\nsignals.s = {}";
    for (pool, a, b) in [
        ("kind = 'single'", ", { wait = 'help-any' }", "{ shutdown = 'p' }"),
        ("kind = 'netty', core = 1", ", { wait = 'steal' }", ""),
        ("kind = 'netty', core = 4", ", { wait = 'steal' }", ""),
        ("kind = 'single'", "", "{ put = 's', timeout = true }, { take = 's' }"),
    ] {
        let tasks = format!(
            "tasks.a = {{ pool = 'p', steps = [{{ submit = 'b' }}{a}] }}\ntasks.b = {{ pool = 'p', steps = [{b}] }}"
        );
        assert!(
            is_safe_at_any_load(&format!("pools.p = {{ {pool} }}\n{client}\n{tasks}")),
            "{tasks}"
        );
    }
}

#[test]
fn thousands_of_items_under_a_thousand_requests_make_a_short_trace() {
    for capacity in [2, 100, 4096] {
        let scenario = parse(&format!(
            "pools.p = {{ kind = 'tokio-blocking', max = 1000 }}
             signals.rows = {{ per = 'request', capacity = {capacity} }}
             tasks.producer = {{ pool = 'p', steps = [{{ put = 'rows', count = 5000 }}] }}
             tasks.consumer = {{ pool = 'p', steps = [{{ take = 'rows', count = 5000 }}] }}
             clients.request = {{ count = 1000, steps = [{{ submit = 'producer' }}, {{ submit = 'consumer' }}, {{ wait = 'get' }}] }}"
        ))
        .unwrap();
        let Verdict::Deadlock { trace, .. } = check_within(&scenario, 3_000_000, &ample()) else {
            panic!("no deadlock with a capacity of {capacity}");
        };
        assert!(trace.steps.len() < 10_000);
    }
}

#[test]
fn a_run_of_puts_stands_for_single_steps() {
    let trace = deadlock(
        "signals.rows.capacity = 30\nclients.main = { rounds = 1, steps = [{ put = 'rows', count = 50 }] }",
    )
    .unwrap();
    assert_eq!((trace.steps.len(), trace.in_single_steps(31).unwrap().steps.len()), (2, 31));
    assert!(trace.in_single_steps(30).is_none());
}

#[test]
fn a_rerun_ends_with_the_stuck_threads_blocked() {
    let trace = deadlock(&format!(
        "pools.p = {{ kind = 'fixed', core = 2 }}\ntasks.inner.pool = 'p'\n{}
         tasks.outer = {{ pool = 'p', steps = [{{ submit = 'inner' }}, {{ wait = 'get' }}] }}",
        requests(2, "outer")
    ))
    .unwrap();
    let mut counts = Vec::new();
    trace.for_each_state(|done, blocked| counts.push((done, blocked().len())));
    assert_eq!((counts[0], counts[counts.len() - 1]), ((1, 0), (trace.steps.len(), 4)));
}

#[test]
fn a_file_names_its_language_and_dotnet_is_refused() {
    let scenario = parse("language = 'go'\nclients.main = {}").unwrap();
    assert_eq!(scenario.language, Some(Language::Go));
    assert_eq!(parse(&scenario.to_string()).unwrap(), scenario);
    let error = parse("pools.p.kind = 'dotnet'\nclients.main = {}").unwrap_err().to_string();
    assert!(error.contains("not modelled"), "{error}");
}
