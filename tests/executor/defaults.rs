//! A pool with no queue or policy named: every task is queued, and nothing is lost in silence.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use poolproof::{Builder, Policy, RejectReason};

use crate::support::*;

fn with_backlog(workers: usize, backlog: usize) -> Pool {
    Builder::default().workers(workers).backlog(backlog).build_on().unwrap()
}

#[test]
fn there_is_a_worker_for_each_cpu_and_none_starts_unasked() {
    let stats = Pool::default().stats();
    let cpus = thread::available_parallelism().unwrap().get();
    assert_eq!((stats.workers, stats.core, stats.max), (0, cpus, cpus));
}

#[test]
fn any_number_of_tasks_can_be_spawned_under_a_lock_that_they_need() {
    let (pool, total) = (default_pool(2), Arc::new(Mutex::new(0)));
    let held = total.lock().unwrap();
    for total in std::iter::repeat_n(Arc::clone(&total), 70_000) {
        pool.spawn(move || *total.lock().unwrap() += 1);
    }
    drop(held);
    pool.wait_idle();
    let stats = pool.stats();
    assert_eq!((*total.lock().unwrap(), stats.ran_in_caller, stats.rejected), (70_000, 0, 0));
}

#[test]
fn a_submitter_waits_at_the_backlog_and_again_at_twice_that() {
    let pool = with_backlog(1, 4);
    let (_gate, spawner, stop) = (occupy(&pool), pool.spawner(), Arc::new(AtomicBool::new(false)));
    let stopped = Arc::clone(&stop);
    let flood =
        thread::spawn(move || while !stopped.load(SeqCst) && spawner.execute(|| ()).is_ok() {});
    let waits_at = Mutex::new(Vec::new());
    until(|| {
        let (stats, mut waits_at) = (pool.stats(), waits_at.lock().unwrap());
        waits_at.extend((stats.blocked == 1).then_some(stats.queued));
        waits_at.dedup();
        waits_at.len() == 2
    });
    stop.store(true, SeqCst);
    pool.shutdown();
    flood.join().unwrap();
    assert!(waits_at.into_inner().unwrap().iter().all(|at| *at > 4 && (at - 1).is_power_of_two()));
}

#[test]
fn tasks_that_respawn_until_the_submitter_is_done_do_not_hang_it() {
    fn poll(pool: Spawner, done: Arc<AtomicBool>) {
        if !done.load(SeqCst) {
            pool.clone().execute(move || poll(pool, done)).unwrap();
        }
    }
    let (pool, done) = (with_backlog(1, 4), Arc::new(AtomicBool::new(false)));
    (0..8).for_each(|_| poll(pool.spawner(), Arc::clone(&done)));
    done.store(true, SeqCst);
    assert!(pool.wait_idle_timeout(FOR_EVER));
}

#[test]
fn a_chain_of_continuations_uses_a_bounded_stack_behind_any_backlog() {
    fn step(pool: Spawner, left: u32, done: mpsc::Sender<()>) {
        match left {
            0 => done.send(()).unwrap(),
            _ => pool.clone().execute(move || step(pool, left - 1, done)).unwrap(),
        }
    }
    let (pool, (done, ended)) = (with_backlog(1, 1), mpsc::channel());
    let spawner = pool.spawner();
    pool.spawn(move || (0..4).for_each(|_| step(spawner.clone(), 50_000, done.clone())));
    assert_eq!(ended.iter().count(), 4);
}

/// This program is why a pool cannot bound its own tasks' `spawn`s by running the newest task first, or
/// by running a task on its submitter's stack. Either would deadlock here.
#[test]
fn a_tasks_subtasks_start_in_order_and_after_the_spawn_however_many_there_are() {
    let (pool, lock) = (with_backlog(1, 4), Arc::new(Mutex::new(())));
    let spawner = pool.spawner();
    let chain = pool.spawn(move || {
        let _held = lock.lock().unwrap();
        (0..100).fold(spawner.spawn(|| 0), |previous, _| {
            let lock = Arc::clone(&lock);
            spawner.spawn(move || (drop(lock.lock()), previous.blocking_get().unwrap() + 1).1)
        })
    });
    assert_eq!(chain.flatten().wait_timeout(FOR_EVER).unwrap(), Ok(100));
}

#[test]
fn workers_above_core_start_once_1024_tasks_are_queued() {
    let pool: Pool = Builder::default().core(1).max(2).build_on().unwrap();
    let _gate = occupy(&pool);
    pool.execute_all((0..1024).map(|_| || ())).unwrap();
    assert_eq!(pool.stats().workers, 1);
    let _second = occupy(&pool);
    assert_eq!((pool.stats().workers, pool.stats().queued), (2, 1024));
}

#[test]
fn an_elastic_pool_reuses_an_idle_worker_and_otherwise_starts_one_up_to_its_maximum() {
    let pool: Pool = Builder::default().elastic(20).build_on().unwrap();
    for _ in 0..50 {
        pool.spawn(|| ()).wait().unwrap();
        pool.wait_idle();
    }
    assert_eq!(pool.stats().largest, 1);
    let _gates = Vec::from_iter((0..20).map(|_| occupy(&pool)));
    pool.execute(|| ()).unwrap();
    assert_eq!((pool.stats().workers, pool.stats().queued), (20, 1));

    let brief: Pool = Builder::default().keep_alive(BRIEFLY).elastic(20).build_on().unwrap();
    drop((occupy(&brief), occupy(&brief)));
    until(|| brief.stats().workers == 0);
}

#[test]
fn a_batch_hands_back_the_task_that_is_rejected_and_all_after_it() {
    let (pool, ran) = (pool(1, 300, Policy::Abort), Log::default());
    let gate = occupy(&pool);
    let tasks = (0..1000).map(|task| (task, ran.clone())).map(|(task, ran)| move || ran.push(task));
    let rejected = pool.execute_all(tasks).unwrap_err();
    assert_eq!(rejected.reason, RejectReason::Saturated);
    drop((gate, pool));
    assert_eq!(ran.take(), Vec::from_iter(0..300));
    rejected.task.for_each(|task| task());
    assert_eq!(ran.take(), Vec::from_iter(300..1000));
}

#[test]
fn a_batch_from_a_channel_holds_no_task_back() {
    let (pool, (sender, receiver)) = (default_pool(1), mpsc::channel());
    sender.send(0).unwrap();
    let items = receiver.iter().take_while(|&item| item < 3);
    let task = |item, sender: mpsc::Sender<u32>| move || sender.send(item + 1).unwrap();
    pool.execute_all(items.map(|item| task(item, sender.clone()))).unwrap();
    pool.wait_idle();
    assert_eq!(pool.stats().completed, 3);
}

#[test]
fn errors_that_nobody_sees_are_printed_without_a_flood() {
    let line = line!() + 3;
    let child = in_child(|| {
        let pool = default_pool(1);
        pool.execute(|| fail("out of ink")).unwrap();
        pool.wait_idle();
        pool.shutdown();
        (0..250).for_each(|_| drop(pool.named("page").spawn(|| ())));
    });
    let text = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    let nobody = "poolproof: nobody saw the error of task";
    let rejected = format!(
        "{nobody} \"page\" from {}:{}:55: the task was rejected: the pool is shut down",
        file!(),
        line + 3
    );
    let expected = [
        format!("{nobody} from {}:{line}:14: the task panicked: out of ink", file!()),
        rejected.clone(),
        format!("{rejected} (10 rejected tasks so far)"),
        format!("{rejected} (100 rejected tasks so far)"),
        "poolproof: in all, nobody saw 250 rejected tasks".to_owned(),
    ];
    assert_eq!(Vec::from_iter(text.lines()), expected);
}
