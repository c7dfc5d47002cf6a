//! What happens to tasks that do not fit, or that leave the queue unrun.

use std::sync::mpsc;
use std::thread;

use poolproof::{Decision, Policy, RejectReason, TaskError};

use crate::support::*;

/// Fills a pool of one worker and one slot.
fn saturate(pool: &Pool) -> (Gate, Handle<u8>) {
    (occupy(pool), pool.spawn(|| 1))
}

#[test]
fn naming_only_a_queue_or_a_policy_gives_the_other_its_default() {
    let here = || thread::current().id();
    let pool: Pool = builder(1, 0).build_on().unwrap();
    let _gate = occupy(&pool);
    assert_eq!(pool.spawn(here).wait(), Ok(here()));

    let pool: Pool = Pool::builder().workers(1).policy(Policy::Abort).build_on().unwrap();
    let _gate = occupy(&pool);
    assert_eq!((0..2000).take_while(|_| pool.execute(|| ()).is_ok()).count(), 1024);
}

#[test]
fn abort_hands_the_closure_back() {
    let pool = pool(1, 1, Policy::Abort);
    let _full = saturate(&pool);
    let rejected = pool.submit(|| 2).unwrap_err();
    assert_eq!((rejected.reason, (rejected.task)()), (RejectReason::Saturated, 2));

    let (sender, receiver) = mpsc::channel();
    (pool.execute(move || sender.send(3).unwrap()).unwrap_err().task)();
    assert_eq!(receiver.recv(), Ok(3));
    assert_eq!(pool.spawn(|| 4).wait(), Err(TaskError::Rejected(RejectReason::Saturated)));
    assert_eq!(pool.stats().rejected, 3);
}

#[test]
fn discard_resolves_the_new_task() {
    let (pool, unobserved) = watched(builder(1, 1).policy(Policy::Discard));
    let _full = saturate(&pool);
    assert_eq!(pool.submit(|| 2).unwrap().wait(), Err(TaskError::Discarded));
    pool.execute(|| ()).unwrap();
    assert_eq!((unobserved.take(), pool.stats().discarded), (vec![TaskError::Discarded], 2));
}

#[test]
fn discard_oldest_resolves_the_evicted_task_and_its_callback() {
    let pool = pool(1, 1, Policy::DiscardOldest);
    let (gate, oldest) = saturate(&pool);
    let oldest = oldest.then(|one| one + 1);
    let cancelled = pool.spawn(|| 2);
    assert_eq!(oldest.wait(), Err(TaskError::Evicted));
    assert!(cancelled.cancel());
    let newest = pool.spawn(|| 3);
    drop(gate);
    assert_eq!((cancelled.wait(), newest.wait()), (Err(TaskError::Cancelled), Ok(3)));
    assert_eq!(pool.stats().evicted, 1);
}

#[test]
fn a_blocked_submitter_goes_on_however_room_is_made() {
    type Way = fn(&Pool, &mut Option<Gate>, &Handle<u8>);
    let ways: [Way; 4] = [
        |_, gate, _| *gate = None,
        |_, _, queued| assert!(queued.remove()),
        |pool, _, queued| assert!(queued.cancel() && pool.purge() == [queued.id().unwrap()]),
        |pool, _, _| pool.resize(1, 2).unwrap(),
    ];
    // In the longer queue, one free slot is less than the half for which a submitter first waits.
    for (make_room, queue) in ways.into_iter().flat_map(|way| [(way, 1), (way, 8)]) {
        let pool = pool(1, queue, Policy::Block);
        let mut gate = Some(occupy(&pool));
        let queued: Vec<_> = (0..queue).map(|_| pool.spawn(|| 1)).collect();
        let spawner = pool.spawner();
        let submitter = thread::spawn(move || spawner.spawn(|| 2));
        until(|| pool.stats().blocked == 1);
        make_room(&pool, &mut gate, &queued[0]);
        let admitted = submitter.join().unwrap();
        drop(gate);
        assert_eq!((admitted.wait(), pool.stats().blocked), (Ok(2), 0));
    }
}

#[test]
fn shutdown_and_drop_reject_a_blocked_submitter() {
    for end in [|pool: Pool| (pool.shutdown(), Some(pool)).1, |pool: Pool| (pool.detach(), None).1]
    {
        let pool = pool(1, 1, Policy::Block);
        let (gate, queued) = saturate(&pool);
        let spawner = pool.spawner();
        let submitter = thread::spawn(move || spawner.execute(|| ()).unwrap_err().reason);
        until(|| pool.stats().blocked == 1);
        let _pool = end(pool);
        assert_eq!(submitter.join().unwrap(), RejectReason::ShutDown);
        drop(gate);
        assert_eq!(queued.wait(), Ok(1));
    }
}

#[test]
fn after_shutdown_every_policy_rejects() {
    let custom = builder(1, 1).custom_policy(|_| Decision::divert(|task| task.run()));
    for builder in POLICIES.map(|policy| builder(1, 1).policy(policy)).into_iter().chain([custom]) {
        let pool: Pool = builder.build_on().unwrap();
        let _full = saturate(&pool);
        pool.shutdown();
        assert_eq!(pool.submit(|| ()).unwrap_err().reason, RejectReason::ShutDown);
    }
}

#[test]
fn a_custom_policy_can_choose_another_each_time() {
    let choose = |stats: &poolproof::Stats| match stats.ran_in_caller + stats.rejected {
        0 => Decision::Apply(Policy::CallerRuns),
        1 => Decision::Apply(Policy::Abort),
        _ => fail("undecided"),
    };
    let (pool, unobserved) = watched(builder(1, 1).custom_policy(choose));
    let _full = saturate(&pool);
    let saturated = || Err(TaskError::Rejected(RejectReason::Saturated));
    assert_eq!(pool.invoke_all([|| 2; 3]), [Ok(2), saturated(), saturated()]);
    assert_eq!(unobserved.messages(), ["undecided"]);
}

#[test]
fn a_diverted_task_resolves_when_it_is_run_or_dropped_and_holds_the_pool_till_then() {
    let overflow = Log::default();
    let stash = overflow.clone();
    let divert = move |_: &_| {
        let stash = stash.clone();
        Decision::divert(move |task| stash.push(task))
    };
    let pool: Pool = builder(1, 1).custom_policy(divert).build_on().unwrap();
    let full = saturate(&pool);
    let (run, dropped) = (pool.spawn(|| 2).then(|two| two + 1), pool.spawn(|| 4));
    drop(full);
    pool.shutdown();
    until(|| pool.stats().workers == 0);
    assert!(!pool.await_termination(BRIEFLY) && !run.is_finished());

    overflow.take().into_iter().next().unwrap().run();
    assert_eq!((run.wait(), dropped.wait()), (Ok(3), Err(TaskError::Discarded)));
    assert!(pool.await_termination(FOR_EVER));
    assert_eq!(pool.stats().diverted, 2);
}

#[test]
fn a_custom_policy_cannot_divert_once_the_pool_has_shut_down() {
    let own = Log::<Spawner>::default();
    let seen = own.clone();
    let shut_down_first = move |_: &_| {
        seen.take()[0].shutdown();
        Decision::divert(|task| task.run())
    };
    let pool: Pool = builder(1, 1).custom_policy(shut_down_first).build_on().unwrap();
    own.push(pool.spawner());
    let _full = saturate(&pool);
    assert_eq!(pool.submit(|| ()).unwrap_err().reason, RejectReason::ShutDown);
}

#[test]
fn cancel_remove_and_drain_each_resolve_with_their_own_error() {
    let pool = pool(1, 3, Policy::Abort);
    let _gate = occupy(&pool);
    let handles = [pool.spawn(|| 1), pool.spawn(|| 2), pool.spawn(|| 3)];
    let ids = handles.each_ref().map(|handle| handle.id().unwrap());
    assert!(handles[0].cancel() && !handles[0].cancel());
    assert!(handles[1].remove() && !handles[1].remove() && !handles[1].cancel());
    assert_eq!(pool.shutdown_now(), [ids[0], ids[2]]);
    let errors = [TaskError::Cancelled, TaskError::Removed, TaskError::Drained];
    assert_eq!(handles.map(Handle::wait), errors.map(Err));
    assert_eq!(pool.stats().withdrawn, 3);
}

#[test]
fn a_drained_tasks_callback_can_wait_for_another_drained_task() {
    let pool = pool(1, 2, Policy::Abort);
    let _gate = occupy(&pool);
    let (first, second) = (pool.spawn(|| 1), pool.spawn(|| 2));
    let both = first.then_outcome(|first| Ok([first, second.wait()]));
    pool.shutdown_now();
    assert_eq!(both.wait(), Ok([Err(TaskError::Drained), Err(TaskError::Drained)]));
}

#[test]
fn destructors_of_closures_and_results_may_use_the_pool() {
    let pool = pool(1, 1, Policy::DiscardOldest);
    let drops = Log::default();
    let token = || {
        let (spawner, drops) = (pool.spawner(), drops.clone());
        OnDrop(move || drops.push(spawner.stats().max))
    };
    let gate = occupy(&pool);
    for token in [token(), token(), token()] {
        drop(pool.spawn(move || token));
    }
    drop(gate);
    drop(pool);
    assert_eq!(drops.take(), [1, 1, 1]);
}

#[test]
fn ids_rise_whether_a_task_starts_a_worker_is_queued_or_evicts_another() {
    let pool = watched(builder(1, 1).policy(Policy::DiscardOldest)).0;
    let (release, gate) = std::sync::mpsc::channel::<()>();
    let first = pool.spawn(move || _ = gate.recv());
    let handles = [first, pool.spawn(|| ()), pool.spawn(|| ())];
    assert!(handles.is_sorted_by(|earlier, later| earlier.id() < later.id()), "{handles:?}");
    assert_eq!(pool.queued(), [handles[2].id().unwrap()]);
    drop(release);
}
