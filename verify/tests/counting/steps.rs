//! Tests each step and key at production size, in scenarios whose true limit follows from a short
//! argument.

use poolproof_check::decide::SafeUpTo::{self, Any, Load};
use poolproof_check::decide::counting::{self, Unproved};

use crate::{ample, parse, requests};

/// Requests whose `outer` task waits for an `inner` one on the same pool.
const NESTED: &str = "
    tasks.inner.pool = 'p'
    tasks.outer = { pool = 'p', steps = [{ submit = 'inner' }, { wait = 'get' }] }
    clients.request.steps = [{ submit = 'outer' }, { wait = 'get' }]";

#[track_caller]
fn assert_bound(text: &str, expected: SafeUpTo) {
    let scenario = parse(text);
    let found = counting::safe_up_to(&scenario, requests(&scenario), &ample());
    assert_eq!(found.map(|it| it.0), Some(expected), "{text}");
}

#[test]
fn a_pool_that_only_its_own_workers_close_strands_no_task() {
    let pool = "pools.p = { core = 40, queue = 'unbounded' }
        clients.request.steps = [{ submit = 'job' }, { wait = 'get' }]";
    assert_bound(
        &format!("{pool}\ntasks.job = {{ pool = 'p', steps = [{{ shutdown = 'p' }}] }}"),
        Any,
    );
    let outsider =
        "tasks.job.pool = 'p'\nclients.admin = { rounds = 1, steps = [{ shutdown = 'p' }] }";
    assert_bound(&format!("{pool}\n{outsider}"), Load(40));
}

#[test]
fn a_pool_jams_at_the_fewest_workers_that_can_leave_a_task_queued() {
    for (pool, workers) in [
        ("kind = 'fixed', core = 40", 40),
        ("kind = 'spring-boot'", 1),
        ("kind = 'spring-boot', atomic = true", 8),
        ("kind = 'tomcat'", 10),
        ("kind = 'tomcat', atomic = true", 200),
        ("kind = 'tokio-blocking'", 512),
        ("kind = 'jetty'", 1),
        ("kind = 'netty', core = 16", 1),
        ("kind = 'python', max = 12", 1),
        ("kind = 'python', max = 12, atomic = true", 12),
        ("kind = 'virtual-carriers', core = 8", 1),
        ("kind = 'virtual-carriers', core = 8, atomic = true", 8),
        ("kind = 'fork-join', core = 8", 1),
        ("kind = 'rayon', core = 8, atomic = true", 8),
        ("kind = 'tokio', core = 8", 1),
        ("kind = 'kotlin-default', core = 8", 8),
        ("kind = 'kotlin-io'", 64),
        ("kind = 'kotlin-io', max = 4", 4),
        ("kind = 'reactor-elastic', max = 40", 1),
        ("kind = 'go', core = 5", 5),
    ] {
        assert_bound(&format!("pools.p = {{ {pool} }}{NESTED}"), Load(workers - 1));
    }
    for pool in ["cached", "unlimited"] {
        assert_bound(&format!("pools.p.kind = '{pool}'{NESTED}"), Any);
    }
}

#[test]
fn a_shutdown_strands_a_task_only_behind_as_many_submitters_as_workers() {
    let closed = |atomic: bool, now: bool| {
        format!(
            "pools.p = {{ core = 30, queue = 'unbounded', atomic = {atomic} }}
             tasks.job.pool = 'p'
             clients.request.steps = [{{ submit = 'job' }}, {{ wait = 'get' }}]
             clients.admin = {{ rounds = 1, steps = [{{ shutdown = 'p', now = {now} }}] }}"
        )
    };
    assert_bound(&closed(false, false), Load(30));
    assert_bound(&closed(true, false), Any);
    assert_bound(&closed(true, true), Load(0));
}

#[test]
fn a_failed_child_leaves_only_its_siblings_behind() {
    let failing = |count: u64| {
        format!(
            "pools.p = {{ core = 60, queue = 'unbounded', order = 'any' }}
             tasks.inner.pool = 'p'
             tasks.outer.pool = 'p'
             tasks.outer.steps = [{{ either = [[{{ fail = true }}], []] }}, {{ submit = 'inner' }}, {{ wait = 'get' }}]
             clients.request.steps = [{{ submit = 'outer', count = {count} }}, {{ wait = 'get' }}]"
        )
    };
    assert_bound(&failing(1), Load(59));
    assert_bound(&failing(2), Load(0));
}

#[test]
fn an_acquire_times_out_only_at_a_load_that_can_block_it() {
    let text = "
        permits.connection = 20
        pools.p = { core = 50, queue = 'unbounded' }
        tasks.inner.pool = 'p'
        tasks.outer = { pool = 'p', steps = [{ submit = 'inner' }, { wait = 'get' }] }
        clients.request.steps = [
          { submit = 'outer' }, { acquire = 'connection', timeout = true }, { wait = 'get' },
        ]";
    assert_bound(text, Load(20));
}

#[test]
fn permits_run_short_by_what_is_asked_for_and_what_is_lost() {
    let request = |steps: &str| format!("permits.r = 100\nclients.request.steps = [{steps}]");
    let twice = "{ acquire = 'r', count = 7 }, { acquire = 'r', count = 10 }";
    assert_bound(&request(twice), Load(12));
    let failing = |finally| {
        request(&format!(
            "{{ acquire = 'r', finally = {finally} }}, {{ either = [[{{ fail = true }}], []] }}"
        ))
    };
    assert_bound(&failing(true), Any);
    assert_bound(&failing(false), Load(0));
}

#[test]
fn a_latch_is_safe_if_the_task_that_opens_it_is_queued_first() {
    let latch = |first: &str, second: &str, order: &str| {
        format!(
            "signals.ready.per = 'request'
             pools.p = {{ core = 96, queue = 'unbounded', order = '{order}' }}
             tasks.reader = {{ pool = 'p', steps = [{{ await = 'ready' }}] }}
             tasks.loader = {{ pool = 'p', steps = [{{ put = 'ready' }}] }}
             clients.request.steps = [{{ submit = '{first}' }}, {{ submit = '{second}' }}, {{ wait = 'get' }}]"
        )
    };
    assert_bound(&latch("loader", "reader", "fifo"), Any);
    assert_bound(&latch("loader", "reader", "any"), Load(95));
    assert_bound(&latch("reader", "loader", "fifo"), Load(95));
}

#[test]
fn a_latch_bounds_children_as_a_wait_would() {
    let text = "
        signals.done.per = 'request'
        pools.p = { core = 64, queue = 'unbounded', order = 'any' }
        tasks.inner.pool = 'p'
        tasks.outer.pool = 'p'
        tasks.outer.steps = [{ submit = 'inner' }, { wait = 'get' }, { put = 'done' }]
        clients.request.steps = [{ submit = 'outer', count = 4 }, { await = 'done', count = 4 }]";
    assert_bound(text, Load(15));
}

#[test]
fn a_signal_of_the_service_caps_requests_as_permits_do() {
    let capped = |slots: u64| {
        format!(
            "signals.slots.initial = {slots}
             pools.p = {{ core = 32, queue = 'unbounded' }}
             tasks.inner.pool = 'p'
             tasks.outer = {{ pool = 'p', steps = [{{ submit = 'inner' }}, {{ wait = 'get' }}] }}
             clients.request.steps = [{{ take = 'slots' }}, {{ submit = 'outer' }}, {{ wait = 'get' }}, {{ put = 'slots' }}]"
        )
    };
    assert_bound(&capped(31), Any);
    assert_bound(&capped(32), Load(31));
}

#[test]
fn a_waiter_that_left_its_thread_can_be_stolen_by_its_own_child() {
    let forking = |between: &str| {
        format!(
            "pools.p = {{ core = 16, queue = 'unbounded', order = 'any' }}
             tasks.leaf.pool = 'p'
             tasks.part = {{ pool = 'p', steps = [{{ submit = 'leaf' }}, {{ wait = 'steal' }}] }}
             tasks.whole = {{ pool = 'p', steps = [{{ submit = 'part' }}, {between} {{ wait = 'steal' }}] }}
             clients.request.steps = [{{ submit = 'whole' }}, {{ wait = 'get' }}]"
        )
    };
    assert_bound(&forking(""), Any);
    assert_bound(&forking("{ resubmit = 'p' },"), Load(0));
}

#[test]
fn a_wait_without_a_thread_holds_no_worker() {
    let checkout = |suspend: bool| {
        format!(
            "permits.connection = 15
             pools.p = {{ core = 256, queue = 'unbounded' }}
             tasks.query.pool = 'p'
             tasks.query.steps = [{{ acquire = 'connection', suspend = {suspend} }}, {{ resubmit = 'p' }}]
             clients.request.steps = [{{ submit = 'query' }}, {{ wait = 'get' }}]"
        )
    };
    assert_bound(&checkout(true), Any);
    assert_bound(&checkout(false), Load(270));
}

#[test]
fn a_row_of_branches_is_counted_without_listing_its_paths() {
    let optional = "{ either = [[{ submit = 'outer' }], []] },".repeat(40);
    let text = NESTED.replace("[{ submit = 'outer' },", &format!("[{optional}"));
    assert_bound(&format!("pools.p = {{ core = 401, queue = 'unbounded' }}{text}"), Load(10));
}

#[test]
fn a_step_that_is_not_described_is_never_proved() {
    let scenario = parse("clients.request.steps = [{ blocks_on = 'a socket' }]");
    assert_eq!(counting::prove(&scenario, &ample()).unwrap_err(), Unproved::Undescribed);
    assert_bound("clients.request.steps = [{ blocks_on = 'a socket' }]", Load(0));
}

#[test]
fn any_load_means_any_number_of_clients_in_every_table() {
    let scenario = parse(
        "permits.connection = 10
         clients.request.steps = [{ acquire = 'connection' }]
         clients.report = { count = 9, steps = [{ acquire = 'connection' }, { acquire = 'connection' }] }",
    );
    let (bound, proof) = counting::safe_up_to(&scenario, requests(&scenario), &ample()).unwrap();
    assert_eq!((bound, proof.any_load), (Any, false));
    assert!(!counting::prove(&scenario, &ample()).unwrap().any_load);
    assert!(counting::prove_any_load(&scenario, &ample()).is_err());
    assert!(counting::is_safe(&scenario, &ample()));
    assert!(!counting::is_safe_at_any_load(&scenario, &ample()));
}
