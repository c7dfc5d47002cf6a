//! For each side condition of a reduction, a scenario that a search without it gets wrong. Random
//! scenarios meet some of these only once in tens of thousands.

use poolproof_check::decide::search::Reductions;
use poolproof_check::scenario::parse;

use crate::searched;

fn assert_deadlocks(text: &str, is_deadlock: bool) {
    let scenario = parse(text).unwrap();
    for reductions in [Reductions::NONE, Reductions::ALL] {
        assert_eq!(searched(&scenario, reductions, u64::MAX), Some(is_deadlock), "{reductions:?}");
    }
}

/// Two tasks of pool `p` that deadlock only if they run at the same time.
const RIVALS: &str = "
    permits = { a = 1, b = 1 }
    tasks.ab = { pool = 'p', steps = [{ acquire = 'a' }, { acquire = 'b' }] }
    tasks.ba = { pool = 'p', steps = [{ acquire = 'b' }, { acquire = 'a' }] }
    tasks.warm.pool = 'p'
    clients.main.rounds = 1";

/// Three pools of one worker, and a request for one `parent`.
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
    assert_deadlocks(&format!("{RIVALS}\n{text}"), true);
}

#[test]
fn a_helper_can_get_to_a_task_before_an_idle_worker() {
    let text = "pools.p = { core = 2, queue = 'unbounded' }
        tasks.parent.pool = 'p'
        tasks.parent.steps = [{ submit = 'ab' }, { submit = 'ba' }, { wait = 'help' }]
        clients.main.steps = [{ submit = 'warm', count = 2 }, { wait = 'get' }, { submit = 'parent' }]";
    assert_deadlocks(&format!("{RIVALS}\n{text}"), true);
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
fn what_is_stuck_only_out_of_order_is_safe() {
    let text = "pools.p = { core = 1, queue = 'unbounded' }
        pools.q = { core = 1, queue = 1, policy = 'discard' }
        tasks.job.pool = 'q'
        tasks.user = { pool = 'p', steps = [{ submit = 'job' }, { wait = 'get' }] }
        tasks.closer = { pool = 'p', steps = [{ shutdown = 'q' }] }
        tasks.parent = { pool = 'p', steps = [{ submit = 'user' }, { submit = 'closer' }] }
        clients.main = { rounds = 1, steps = [{ submit = 'parent' }] }";
    assert_deadlocks(text, false);
}
