//! Tests the conditions of the reductions. Each scenario gets the wrong verdict if one condition is
//! removed. Only one random scenario in tens of thousands depends on some of these conditions.

use poolproof_check::decide::search::Reductions;
use poolproof_check::scenario::parse;

use crate::searched;

/// Asserts that the search gives this verdict, both with all the reductions and with none.
pub fn assert_deadlocks(text: &str, is_deadlock: bool) {
    let scenario = parse(text).unwrap();
    for reductions in [Reductions::NONE, Reductions::ALL] {
        assert_eq!(searched(&scenario, reductions, u64::MAX), Some(is_deadlock), "{reductions:?}");
    }
}

/// Two tasks of pool `p` that take two locks in opposite orders, so they deadlock only if they run
/// at the same time.
pub const LOCK_INVERSION: &str = "
    permits = { a = 1, b = 1 }
    tasks.ab = { pool = 'p', steps = [{ acquire = 'a' }, { acquire = 'b' }] }
    tasks.ba = { pool = 'p', steps = [{ acquire = 'b' }, { acquire = 'a' }] }
    tasks.warm.pool = 'p'
    clients.main.rounds = 1";

/// Three pools that each have one worker, some tasks on them, and a client that makes one request.
const THREE_POOLS: &str = "
    pools.p = { core = 1, queue = 'unbounded' }
    pools.q = { core = 1, queue = 'unbounded' }
    pools.r = { core = 1, queue = 'unbounded' }
    permits.lock = 1
    tasks.on_p.pool = 'p'
    tasks.on_q.pool = 'q'
    tasks.locker = { pool = 'q', steps = [{ acquire = 'lock' }] }
    tasks.parent.pool = 'p'
    clients.main.rounds = 1";

#[test]
fn a_hand_off_can_miss_a_worker_that_is_not_yet_idle() {
    let text = "pools.p = { core = 1, queue = 0, policy = 'discard' }
        tasks.job.pool = 'p'
        clients.main = { rounds = 2, steps = [{ submit = 'job' }, { wait = 'get' }] }";
    assert_deadlocks(text, true);
}

#[test]
fn a_queue_can_fill_before_an_idle_worker_takes() {
    let text = "pools.p = { core = 1, queue = 1, policy = 'discard' }
        tasks.job.pool = 'p'
        clients.main.rounds = 1
        clients.main.steps = [
            { submit = 'job' }, { wait = 'get' }, { submit = 'job', count = 2 }, { wait = 'get' }]";
    assert_deadlocks(text, true);
}

#[test]
fn a_late_take_can_grow_a_blocking_pool() {
    let text = "pools.p = { core = 1, max = 2, queue = 1, policy = 'block' }
        clients.main.steps = [
            { submit = 'warm' }, { wait = 'get' }, { submit = 'ab' }, { submit = 'ba' }]";
    assert_deadlocks(&format!("{LOCK_INVERSION}\n{text}"), true);
    assert_deadlocks(
        &format!("{LOCK_INVERSION}\n{}", text.replace("'block'", "'block', atomic = true")),
        true,
    );
}

#[test]
fn a_worker_that_is_not_yet_idle_makes_a_pool_grow_early() {
    let text = "pools.p = { core = 1, max = 2, queue = 1, policy = 'discard', grow = 'before-queue', atomic = true }
        tasks.job.pool = 'p'
        clients.main.rounds = 1
        clients.main.steps = [{ submit = 'job' }, { wait = 'get' }, { submit = 'job' }, { wait = 'get' },
            { submit = 'job', count = 2 }, { wait = 'get' }]";
    assert_deadlocks(text, true);
}

#[test]
fn only_the_oldest_task_is_evicted() {
    for (first, second) in [("a", "b"), ("b", "a")] {
        for (awaited, hangs) in [(first, true), (second, false)] {
            let text = format!(
                "pools.p = {{ core = 1, queue = 2, policy = 'discard-oldest', atomic = true }}
                 signals = {{ started = {{}}, go = {{}} }}
                 tasks = {{ a.pool = 'p', b.pool = 'p', c.pool = 'p', gate = {{ pool = 'p', steps = [{{ put = 'started' }}, {{ await = 'go' }}] }} }}
                 clients.main.rounds = 1
                 clients.main.steps = [{{ submit = 'gate' }}, {{ await = 'started' }}, {{ submit = '{first}' }},
                     {{ submit = '{second}' }}, {{ submit = 'c' }}, {{ put = 'go' }}, {{ wait = 'get', for = '{awaited}' }}]"
            );
            assert_deadlocks(&text, hangs);
        }
    }
}

#[test]
fn a_helper_can_get_to_a_task_before_an_idle_worker() {
    let text = "pools.p = { core = 2, queue = 'unbounded' }
        tasks.parent.pool = 'p'
        tasks.parent.steps = [{ submit = 'ab' }, { submit = 'ba' }, { wait = 'help' }]
        clients.main.steps = [{ submit = 'warm', count = 2 }, { wait = 'get' }, { submit = 'parent' }]";
    assert_deadlocks(&format!("{LOCK_INVERSION}\n{text}"), true);
}

#[test]
fn a_callback_can_resume_on_its_childs_worker() {
    let text = "clients.main.steps = [{ submit = 'parent' }]
        tasks.parent.steps = [
            { submit = 'on_q' }, { wait = 'callback' }, { submit = 'on_q' }, { wait = 'get' }]";
    assert_deadlocks(&format!("{THREE_POOLS}\n{text}"), true);
}

#[test]
fn a_callback_can_keep_its_own_worker() {
    let text = "clients.main.steps = [{ submit = 'parent' }]
        tasks.parent.steps = [
            { submit = 'locker' }, { wait = 'callback' }, { submit = 'on_p' }, { wait = 'get' }]";
    assert_deadlocks(&format!("{THREE_POOLS}\n{text}"), true);
}

#[test]
fn where_a_childs_callback_resumes_decides_where_its_parents_does() {
    let text = "clients.main.steps = [{ submit = 'parent' }]
        tasks.on_r.pool = 'r'
        tasks.child = { pool = 'r', steps = [{ submit = 'locker' }, { wait = 'callback' }] }
        tasks.parent.steps = [
            { submit = 'child' }, { wait = 'callback' }, { submit = 'on_r' }, { wait = 'get' }]";
    assert_deadlocks(&format!("{THREE_POOLS}\n{text}"), true);
}

#[test]
fn a_last_wait_that_holds_a_permit_is_noticed_also_through_a_callback() {
    let text =
        "clients.main.steps = [{ acquire = 'lock' }, { submit = 'parent' }, { wait = 'get' }]
        tasks.parent.steps = [{ submit = 'locker' }, { wait = 'callback' }]";
    assert_deadlocks(&format!("{THREE_POOLS}\n{text}"), true);
}

#[test]
fn a_wait_on_top_of_a_request_with_steps_left_is_noticed() {
    let text = "pools.full = { core = 1, queue = 0, policy = 'caller-runs' }
        tasks.warm.pool = 'full'
        tasks.inline = { pool = 'full', steps = [{ submit = 'locker' }, { wait = 'get' }] }
        clients.main.steps = [{ submit = 'warm' },
            { acquire = 'lock' }, { submit = 'inline' }, { release = 'lock' }, { wait = 'get' }]";
    assert_deadlocks(&format!("{THREE_POOLS}\n{text}"), true);
}

#[test]
fn a_wait_before_another_round_is_noticed() {
    let text = "pools.p = { core = 2, queue = 'unbounded' }
        tasks.child.pool = 'p'
        tasks.parent = { pool = 'p', steps = [{ submit = 'child' }, { wait = 'get' }] }
        clients.main = { rounds = 2, steps = [{ submit = 'parent' }, { wait = 'get' }] }";
    assert_deadlocks(text, false);
}

#[test]
fn a_wait_for_a_task_that_may_be_evicted_is_noticed() {
    let text = "pools.p = { core = 1, queue = 1, policy = 'discard-oldest' }
        tasks.job.pool = 'p'
        clients.main = { count = 3, rounds = 1, steps = [{ submit = 'job' }, { wait = 'get' }] }";
    assert_deadlocks(text, true);
}

#[test]
fn a_queue_that_evicts_keeps_its_order() {
    let text = "pools.p = { core = 1, queue = 2, policy = 'discard-oldest' }
        tasks.job.pool = 'p'
        clients.waiter = { rounds = 1, steps = [{ submit = 'job' }, { wait = 'get' }] }
        clients.other = { rounds = 1, steps = [{ submit = 'job', count = 3 }] }";
    assert_deadlocks(text, true);
}

#[test]
fn a_helper_keeps_the_order_of_its_children() {
    let text = "pools.p = { core = 1, queue = 'unbounded' }
        pools.q = { core = 1, queue = 1, policy = 'discard' }
        tasks.job.pool = 'q'
        tasks.user = { pool = 'p', steps = [{ submit = 'job' }, { wait = 'get' }] }
        tasks.closer = { pool = 'p', steps = [{ shutdown = 'q' }] }
        tasks.parent.pool = 'p'
        tasks.parent.steps = [{ submit = 'closer' }, { submit = 'user' }, { wait = 'help' }]
        clients.main = { rounds = 1, steps = [{ submit = 'parent' }] }";
    assert_deadlocks(text, true);
}

#[test]
fn a_deadlock_that_needs_a_fifo_queue_out_of_order_is_not_reported() {
    let text = "pools.p = { core = 1, queue = 'unbounded' }
        pools.q = { core = 1, queue = 1, policy = 'discard' }
        tasks.job.pool = 'q'
        tasks.user = { pool = 'p', steps = [{ submit = 'job' }, { wait = 'get' }] }
        tasks.closer = { pool = 'p', steps = [{ shutdown = 'q' }] }
        tasks.parent = { pool = 'p', steps = [{ submit = 'user' }, { submit = 'closer' }] }
        clients.main = { rounds = 1, steps = [{ submit = 'parent' }] }";
    assert_deadlocks(text, false);
}

#[test]
fn a_task_queued_later_can_be_taken_first_in_any_order() {
    let text = "pools.p = { core = 1, queue = 'unbounded', order = 'any' }\nsignals.s = {}
        tasks.opener = { pool = 'p', steps = [{ put = 's' }] }
        tasks.waiter = { pool = 'p', steps = [{ await = 's' }] }
        clients.main = { rounds = 1, steps = [{ submit = 'opener' }, { submit = 'waiter' }] }";
    assert_deadlocks(text, true);
}

#[test]
fn a_shutdown_can_drop_a_task_before_an_idle_worker_takes_it() {
    let text = "pools.p = { core = 1, queue = 'unbounded', atomic = true }\ntasks.job.pool = 'p'
        clients.main = { rounds = 1, steps = [{ submit = 'job' }, { shutdown = 'p', now = true }, { wait = 'get' }] }";
    assert_deadlocks(text, true);
}

#[test]
fn a_put_that_cannot_block_can_still_suspend() {
    let text = "pools.p.kind = 'asyncio'\npermits.lock = 1\nsignals.s = {}
        tasks.job = { pool = 'p', steps = [{ acquire = 'lock' }, { put = 's', suspend = true }] }
        clients.main = { rounds = 1, steps = [{ submit = 'job', count = 2 }] }";
    assert_deadlocks(text, true);
}

#[test]
fn a_late_release_can_cause_a_time_out() {
    let text = "permits = { a = 1, b = 1 }
        clients.holder = { rounds = 1, steps = [{ acquire = 'a' }] }
        clients.main = { rounds = 2, steps = [{ acquire = 'b', finally = false }, { acquire = 'a', timeout = true }] }";
    assert_deadlocks(text, true);
}

#[test]
fn a_late_end_can_start_a_spare_worker() {
    let text = "pools.p = { kind = 'fork-join', core = 1, atomic = true }
        pools.q.kind = 'cached'
        tasks.leaf.pool = 'q'
        tasks.parent.pool = 'p'
        tasks.parent.steps = [{ submit = 'ab' }, { submit = 'ba' }, { submit = 'leaf' },
            { wait = 'get', for = 'leaf', steals = false, spare = true }]
        clients.main.steps = [{ submit = 'parent' }]";
    assert_deadlocks(&format!("{LOCK_INVERSION}\n{text}"), true);
}

#[test]
fn another_thread_can_get_to_a_signal_first() {
    for (signal, own, other) in [
        ("capacity = 1", "{ put = 's' }, { take = 's', count = 2 }", "{ put = 's' }"),
        ("initial = 1", "{ await = 's' }", "{ take = 's' }"),
    ] {
        let text = format!(
            "signals = {{ go = {{}}, s = {{ {signal} }} }}
             clients.first = {{ rounds = 1, steps = [{{ put = 'go' }}, {own}] }}
             clients.second = {{ rounds = 1, steps = [{{ await = 'go' }}, {other}] }}"
        );
        assert_deadlocks(&text, true);
    }
}

#[test]
fn a_pool_that_miscounts_is_also_tried_cold() {
    let text = "pools.p = { kind = 'python', max = 2 }\ntasks.inner.pool = 'p'
        tasks.outer = { pool = 'p', steps = [{ submit = 'inner' }, { wait = 'get' }] }
        clients.main = { rounds = 1, steps = [{ submit = 'outer' }] }";
    assert_deadlocks(text, true);
}

#[test]
fn an_idle_lane_is_tried_beside_a_busy_one() {
    let pool = "pools.p = { kind = 'netty', core = 2 }";
    let steps = "clients.main.steps = [{ submit = 'ab' }, { submit = 'ba' }]";
    assert_deadlocks(&format!("{pool}{LOCK_INVERSION}\n{steps}"), true);
}

#[test]
fn a_range_that_is_too_wide_to_try_is_not_proved() {
    let text = "pools.p.kind = 'single'\ntasks.job.pool = 'p'
        clients.main = { rounds = 1, steps = [{ shutdown = 'p' }, { submit = 'job', count = [1, 5000] }] }";
    assert_eq!(searched(&parse(text).unwrap(), Reductions::ALL, u64::MAX), None);
}
