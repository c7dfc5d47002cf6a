//! Tests the lowering. Each scenario deadlocks only because of one detail in the meaning of a step
//! or key.

use crate::reductions::{LOCK_INVERSION, assert_deadlocks};

/// Declares a pool with a thread for every task, a task that does nothing, and a lock.
const LEAF: &str = "pools.threads.kind = 'cached'\ntasks.leaf.pool = 'threads'\npermits.lock = 1";

fn one_request(steps: &str) -> String {
    format!("clients.main = {{ rounds = 1, steps = [{steps}] }}")
}

#[test]
fn a_failed_or_late_child_can_make_its_parent_lose_a_permit() {
    for (child, wait, hangs) in
        [("fails", "", true), ("leaf", ", timeout = true", true), ("leaf", "", false)]
    {
        let text = format!(
            "{LEAF}\ntasks.fails = {{ pool = 'threads', steps = [{{ fail = true }}] }}
             clients.main.rounds = 2
             clients.main.steps = [{{ acquire = 'lock', finally = false }}, {{ submit = '{child}' }}, {{ wait = 'get'{wait} }}]"
        );
        assert_deadlocks(&text, hangs);
    }
}

#[test]
fn counts_are_taken_in_full_and_a_time_out_does_not_prevent_a_deadlock() {
    for steps in [
        "{ acquire = 'two' }, { acquire = 'two', count = 'all' }",
        "{ acquire = 'two', count = 2 }, { acquire = 'two', timeout = true }",
        "{ put = 's' }, { await = 's', count = 2 }",
        "{ put = 's', count = 3 }, { take = 's', count = 4 }",
    ] {
        assert_deadlocks(
            &format!("permits.two = 2\nsignals.s = {{}}\n{}", one_request(steps)),
            true,
        );
    }
}

#[test]
fn an_interrupt_can_make_a_task_lose_a_permit() {
    let text = "pools.p.kind = 'single'\npermits.lock = 1\nsignals = { started = {}, go = {} }
        tasks.job = { pool = 'p', steps = [{ acquire = 'lock', finally = false }, { put = 'started' }, { await = 'go' }] }
        clients.main.rounds = 1
        clients.main.steps = [{ submit = 'job' }, { await = 'started' }, { shutdown = 'p', now = true }, { put = 'go' }, { acquire = 'lock' }]";
    assert_deadlocks(text, true);
    assert_deadlocks(&text.replace(", now = true", ""), false);
}

#[test]
fn a_put_times_out_only_if_its_signal_has_a_capacity() {
    let text = "permits.lock = 1\nsignals.s = { initial = 1, capacity = 1 }
        clients.a = { rounds = 1, steps = [{ acquire = 'lock', finally = false }, { put = 's', timeout = true }] }
        clients.b = { rounds = 1, steps = [{ take = 's' }, { acquire = 'lock' }] }";
    assert_deadlocks(text, true);
    assert_deadlocks(&text.replace(", capacity = 1", ""), false);
}

#[test]
fn a_wait_for_one_kind_leaves_the_others_running() {
    let text = format!(
        "pools.p = {{ core = 2, queue = 'unbounded' }}{LOCK_INVERSION}
         clients.main.steps = [{{ submit = 'ab' }}, {{ submit = 'warm' }}, {{ wait = 'get', for = 'warm' }}, {{ submit = 'ba' }}]"
    );
    assert_deadlocks(&text, true);
    assert_deadlocks(&text.replace(", for = 'warm'", ""), false);
}

#[test]
fn a_waiter_outside_a_fork_join_pool_may_run_its_own_child() {
    let text = format!(
        "pools.p = {{ kind = 'fork-join', core = 1, atomic = true }}{LOCK_INVERSION}
         clients.main.steps = [{{ submit = 'ab' }}, {{ submit = 'ba' }}, {{ wait = 'get' }}]"
    );
    assert_deadlocks(&text, true);
    assert_deadlocks(&text.replace("'get'", "'get', steals = false"), false);
}

#[test]
fn a_pinned_carrier_need_not_be_replaced() {
    let text = format!(
        "pools.p = {{ kind = 'virtual-carriers', core = 1, max = 3, atomic = true }}\ntasks.inner.pool = 'p'
         tasks.outer = {{ pool = 'p', steps = [{{ submit = 'inner' }}, {{ wait = 'get', spare = true }}] }}\n{}",
        one_request("{ submit = 'outer' }")
    );
    assert_deadlocks(&text, true);
    assert_deadlocks(&text.replace("virtual-carriers", "fork-join"), false);
}

#[test]
fn a_waiting_writer_holds_up_a_reader() {
    let text = "permits.rw = 2
        clients.reader = { rounds = 1, steps = [{ acquire = 'rw' }, { acquire = 'rw' }] }
        clients.writer = { rounds = 1, steps = [{ acquire = 'rw', count = 'all' }] }";
    assert_deadlocks(text, true);
}
