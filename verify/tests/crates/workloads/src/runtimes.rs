use std::sync::{Arc, Mutex};
use std::thread;

use poolproof_harness::block_on;
use tokio::runtime::Builder;
use tokio::sync::{Semaphore, oneshot};

use crate::{find, prove, run, sample, sampled};

fn take_two_permits_each(permits: usize) {
    let semaphore = Arc::new(Semaphore::new(permits));
    for semaphore in [Arc::clone(&semaphore), semaphore] {
        thread::spawn(move || {
            block_on(async {
                let _outer = semaphore.acquire().await;
                let _inner = semaphore.acquire().await;
            });
        });
    }
}

#[test]
fn a_nested_acquire_of_tokios_semaphore_hangs_unless_a_permit_is_spare() {
    find("deadlock", "waker", || take_two_permits_each(2));
    prove(|| take_two_permits_each(3));
}

#[test]
fn tokios_current_thread_runtime_is_woken_from_another_thread() {
    prove(|| {
        let (sender, receiver) = oneshot::channel();
        thread::spawn(move || sender.send(7));
        let runtime = Builder::new_current_thread().build().unwrap();
        let task = runtime.spawn(receiver);
        assert_eq!(runtime.block_on(task).unwrap(), Ok(7));
    });
}

#[test]
fn a_pools_handle_can_be_awaited_under_tokio() {
    prove(|| {
        let pool = poolproof::Pool::builder().workers(1).build().unwrap();
        let runtime = Builder::new_current_thread().build().unwrap();
        assert_eq!(runtime.block_on(pool.spawn(|| 1)), Ok(1));
    });
}

fn lock_both_in_two_tasks(second_order: [usize; 2]) {
    let runtime = Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let locks = Arc::new([Mutex::new(()), Mutex::new(())]);
    let tasks = [[0, 1], second_order].map(|order| {
        let locks = Arc::clone(&locks);
        runtime.spawn(async move { drop(order.map(|index| locks[index].lock())) })
    });
    tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
}

#[test]
fn shuttle_finds_opposite_lock_orders_in_tokios_multi_thread_runtime() {
    sample(300, || lock_both_in_two_tasks([0, 1]));
    let hangs = |check| run(check, || lock_both_in_two_tasks([1, 0])).outcome.name() == "deadlock";
    assert!(sampled(20_000).into_iter().any(hangs));
}
