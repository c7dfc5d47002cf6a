//! `poolproof::sync` and `poolproof::thread` mean what std's do, inside a check and outside.

use std::cell::{Cell, RefCell};
use std::task::{Poll, Waker};
use std::time::Duration;

use poolproof::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use poolproof::sync::atomic::{AtomicBool, AtomicI8, AtomicPtr, AtomicU8, AtomicUsize, fence};
use poolproof::sync::mpsc::{self, RecvTimeoutError, SendError, TrySendError};
use poolproof::sync::{Arc, Barrier, Condvar, LazyLock, Mutex, Once, RwLock, RwLockWriteGuard};
use poolproof::thread;
use poolproof_harness::{Plain, block_on, panic_on_purpose, reach};

use crate::{each_search, exhaustive, expect};

fn both_ways(workload: fn()) {
    workload();
    each_search("holds", "", workload);
}

#[test]
fn atomics_wrap_and_combine_at_their_own_width() {
    both_ways(|| {
        let (small, signed) = (AtomicU8::new(250), AtomicI8::new(-3));
        assert_eq!(small.fetch_add(10, SeqCst), 250);
        assert_eq!(small.compare_exchange(4, 0b1100, SeqCst, SeqCst), Ok(4));
        assert_eq!(small.compare_exchange(4, 0, SeqCst, SeqCst), Err(0b1100));
        assert_eq!([small.fetch_and(0b0110, SeqCst), small.fetch_xor(1, SeqCst)], [12, 4]);
        assert_eq!([small.fetch_sub(6, SeqCst), small.swap(1, SeqCst)], [5, 255]);
        assert_eq!([signed.fetch_max(2, SeqCst), signed.fetch_min(-7, SeqCst)], [-3, 2]);
        assert_eq!(signed.fetch_update(SeqCst, SeqCst, |it| it.checked_mul(2)), Ok(-7));
        let mut flag = AtomicBool::default();
        assert!(!flag.fetch_or(true, SeqCst) && flag.fetch_nand(true, SeqCst));
        *flag.get_mut() = true;
        assert!(flag.load(SeqCst));
        let mut target = 0;
        let pointer = AtomicPtr::default();
        pointer.store(&raw mut target, SeqCst);
        assert_eq!((pointer.load(SeqCst), signed.into_inner()), (&raw mut target, -14));
    });
}

#[test]
fn any_number_of_atomics_can_be_first_used_by_any_thread() {
    both_ways(|| {
        let counters: [AtomicUsize; 9] = std::array::from_fn(AtomicUsize::new);
        thread::scope(|scope| {
            scope.spawn(|| counters.iter().for_each(|it| _ = it.fetch_add(1, Relaxed)));
            counters[8].fetch_add(1, Relaxed);
        });
        assert_eq!(counters.map(AtomicUsize::into_inner), [1, 2, 3, 4, 5, 6, 7, 8, 10]);
    });
}

#[test]
fn only_the_orderings_asked_for_order_memory() {
    let publish = |write, read, fenced: bool| {
        exhaustive().run(move || {
            let (data, ready) = (Plain::new(0), AtomicBool::new(false));
            thread::scope(|scope| {
                scope.spawn(|| {
                    data.set(1);
                    fenced.then(|| fence(Release));
                    ready.store(true, write);
                });
                if ready.load(read) {
                    fenced.then(|| fence(Acquire));
                    assert_eq!(data.get(), 1);
                }
            });
        })
    };
    assert!(
        publish(Release, Acquire, false).is_proof() && publish(Relaxed, Relaxed, true).is_proof()
    );
    expect(&publish(Relaxed, Acquire, false), "violated", "data race");
    expect(&publish(Release, Relaxed, false), "violated", "data race");
}

#[test]
fn sequential_consistency_forbids_what_weaker_orderings_allow() {
    let both_miss = |write, read| {
        exhaustive().run(move || {
            let flags = [AtomicBool::new(false), AtomicBool::new(false)];
            let enter = |me: usize| {
                flags[me].store(true, write);
                !flags[1 - me].load(read)
            };
            thread::scope(|scope| {
                let other = scope.spawn(|| enter(1));
                assert!(!(enter(0) & other.join().unwrap()), "both are inside");
            });
        })
    };
    assert!(both_miss(SeqCst, SeqCst).is_proof());
    expect(&both_miss(Release, Acquire), "violated", "both are inside");
}

#[test]
fn channels_deliver_in_order_and_disconnect() {
    both_ways(|| {
        let (sender, receiver) = mpsc::sync_channel(1);
        thread::spawn(move || (1..=3).for_each(|number| sender.send(number).unwrap()));
        assert_eq!(receiver.into_iter().collect::<Vec<_>>(), [1, 2, 3]);
    });
    both_ways(|| {
        let (sender, receiver) = mpsc::sync_channel(0);
        assert_eq!(sender.try_send(1), Err(TrySendError::Full(1)));
        thread::spawn(move || drop(receiver));
        assert_eq!(sender.send(2), Err(SendError(2)));
    });
    both_ways(|| {
        let (sender, receiver) = mpsc::channel();
        sender.clone().send(1).unwrap();
        assert_eq!(receiver.try_iter().collect::<Vec<_>>(), [1]);
        assert_eq!(receiver.recv_timeout(Duration::ZERO), Err(RecvTimeoutError::Timeout));
        drop(sender);
        assert_eq!(receiver.recv_timeout(Duration::MAX), Err(RecvTimeoutError::Disconnected));
    });
}

#[test]
fn a_receiver_that_keeps_a_sender_waits_for_ever() {
    each_search("deadlock", "for channel 1", || {
        let (sender, receiver) = mpsc::channel();
        sender.send(()).unwrap();
        receiver.iter().for_each(drop);
    });
}

#[test]
fn a_second_read_behind_a_waiting_writer_is_a_deadlock() {
    each_search("deadlock", "for read-write lock 1", || {
        let lock = RwLock::new(0);
        thread::scope(|scope| {
            scope.spawn(|| *lock.write().unwrap() += 1);
            let outer = lock.read().unwrap();
            assert_eq!(*lock.read().unwrap(), *outer);
        });
    });
}

#[test]
fn a_thread_that_locks_what_it_holds_is_a_deadlock() {
    each_search("deadlock", "is held by submitter thread 1", || {
        let mutex = Mutex::new(());
        let _outer = mutex.lock();
        drop(mutex.lock());
    });
}

#[test]
fn a_timed_wait_ends_either_way_and_says_which() {
    let report = exhaustive().run(|| {
        let (ready, condvar) = (Mutex::new(false), Condvar::new());
        thread::scope(|scope| {
            scope.spawn(|| {
                *ready.lock().unwrap() = true;
                condvar.notify_all();
            });
            let waited =
                condvar.wait_timeout_while(ready.lock().unwrap(), Duration::MAX, |it| !*it);
            let (ready, result) = waited.unwrap();
            assert_eq!(*ready, !result.timed_out());
            reach(if *ready { "in time" } else { "timed out" });
        });
    });
    assert!(report.is_proof(), "{report}");
    assert_eq!(report.coverage.reached, ["in time", "timed out"].into());
    assert_eq!(report.coverage.primitives, ["condition variable", "mutex", "thread"].into());
}

#[test]
fn a_panic_poisons_its_lock_and_reaches_join() {
    both_ways(|| {
        let mutex = Arc::new(Mutex::new(0));
        let theirs = Arc::clone(&mutex);
        let thread = thread::spawn(move || {
            let _held = theirs.lock();
            panic_on_purpose()
        });
        assert!(thread.join().is_err() && mutex.lock().is_err() && mutex.is_poisoned());
    });
}

#[test]
fn a_scope_outlasts_its_threads_and_theirs() {
    both_ways(|| {
        let (mut outer, mut inner) = (0, 0);
        thread::scope(|scope| {
            let inner = &mut inner;
            scope.spawn(|| {
                outer += 1;
                scope.spawn(move || *inner += 1);
            });
        });
        assert_eq!((outer, inner), (1, 1));
    });
}

#[test]
fn threads_have_names_and_meet_and_unpark() {
    both_ways(|| {
        let (barrier, done) = (Barrier::new(2), AtomicBool::new(false));
        let first = thread::current();
        thread::scope(|scope| {
            let second =
                thread::Builder::new().name("second".to_owned()).spawn_scoped(scope, || {
                    assert!(thread::current().name() == Some("second"));
                    assert_ne!(thread::current().id(), first.id());
                    done.store(true, Release);
                    first.unpark();
                    barrier.wait().is_leader()
                });
            while !done.load(Acquire) {
                thread::park();
            }
            assert_ne!(barrier.wait().is_leader(), second.unwrap().join().unwrap());
        });
    });
}

#[test]
fn two_relaxed_stores_can_each_come_first_in_the_modification_order() {
    let both_first = |order| {
        exhaustive().run(move || {
            let cells = [AtomicU8::new(0), AtomicU8::new(0)];
            let write = |first: usize| {
                cells[first].store(1, order);
                cells[1 - first].store(2, order);
            };
            thread::scope(|scope| {
                scope.spawn(|| write(0));
                write(1);
            });
            assert_ne!(cells.each_ref().map(|cell| cell.load(order)), [1, 1]);
        })
    };
    assert!(both_first(SeqCst).is_proof());
    expect(&both_first(Relaxed), "violated", "");
}

#[test]
fn a_seq_cst_fence_pairs_with_a_fence_or_with_seq_cst_operations() {
    let both_miss = |styles: [(bool, _); 2]| {
        exhaustive().run(move || {
            let flags = [AtomicBool::new(false), AtomicBool::new(false)];
            let enter = |me: usize| {
                let (is_fenced, order) = styles[me];
                flags[me].store(true, order);
                is_fenced.then(|| fence(SeqCst));
                !flags[1 - me].load(order)
            };
            thread::scope(|scope| {
                let other = scope.spawn(|| enter(1));
                assert!(!(enter(0) & other.join().unwrap()), "both are inside");
            });
        })
    };
    let (fenced, seq_cst, plain) = ((true, Relaxed), (false, SeqCst), (false, Relaxed));
    for styles in [[fenced, fenced], [fenced, seq_cst], [seq_cst, fenced]] {
        assert!(both_miss(styles).is_proof(), "{styles:?}");
    }
    expect(&both_miss([fenced, plain]), "violated", "both are inside");
}

#[test]
fn a_static_starts_afresh_in_each_execution_whatever_real_threads_did_to_it() {
    static NEXT: AtomicUsize = AtomicUsize::new(7);
    static NAMES: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    static TABLE: LazyLock<RwLock<String>> = LazyLock::new(|| RwLock::new("t".to_owned()));
    static START: Once = Once::new();
    fn register() {
        START.call_once(|| TABLE.write().unwrap().push('!'));
        let mut names = NAMES.lock().unwrap();
        names.push(NEXT.fetch_add(1, Relaxed));
    }
    register();
    each_search("holds", "", || {
        let other = thread::spawn(register);
        register();
        other.join().unwrap();
        assert_eq!(*NAMES.lock().unwrap(), [7, 8]);
        assert_eq!(*TABLE.read().unwrap(), "t!");
    });
    assert_eq!(*NAMES.lock().unwrap(), [7]);
}

#[test]
fn a_lock_that_was_put_in_a_static_at_run_time_is_refused_and_not_copied() {
    static LATE: std::sync::OnceLock<Mutex<Vec<u8>>> = std::sync::OnceLock::new();
    let report = exhaustive().run(|| {
        let push = || LATE.get_or_init(|| Mutex::new(vec![0])).lock().unwrap().push(1);
        thread::spawn(push);
        push();
    });
    expect(&report, "incomplete", "kept from an earlier execution");
}

#[test]
fn each_thread_has_its_own_locals_and_drops_them_before_it_is_joined() {
    struct Farewell(Arc<AtomicUsize>);

    impl Drop for Farewell {
        fn drop(&mut self) {
            assert!(FAREWELL.try_with(|_| ()).is_err());
            self.0.fetch_add(NUMBER.get(), Relaxed);
        }
    }
    poolproof_std::thread_local! {
        static NUMBER: Cell<usize> = panic!("`set` skips the initialiser");
        static FAREWELL: RefCell<Option<Farewell>> = const { RefCell::new(None) };
    }
    both_ways(|| {
        let total = Arc::new(AtomicUsize::new(0));
        let start = |number| {
            let farewell = Farewell(Arc::clone(&total));
            thread::spawn(move || {
                NUMBER.set(number);
                assert!(FAREWELL.replace(Some(farewell)).is_none());
            })
        };
        [1, 2].map(start).into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(total.load(Relaxed), 3);
    });
}

#[test]
fn a_downgraded_guard_lets_no_writer_in() {
    both_ways(|| {
        let lock = RwLock::new(0);
        thread::scope(|scope| {
            scope.spawn(|| *lock.write().unwrap() = 2);
            let mut guard = lock.write().unwrap();
            *guard = 1;
            assert_eq!(*RwLockWriteGuard::downgrade(guard), 1);
        });
    });
}

#[test]
fn a_future_that_forgets_its_waker_is_a_deadlock() {
    fn flag_future(wakes: bool) {
        let shared = Arc::new(Mutex::new((false, None::<Waker>)));
        let setter = Arc::clone(&shared);
        thread::spawn(move || {
            let waker = std::mem::replace(&mut *setter.lock().unwrap(), (true, None)).1;
            waker.filter(|_| wakes).into_iter().for_each(Waker::wake);
        });
        block_on(std::future::poll_fn(|context| {
            let mut state = shared.lock().unwrap();
            state.1 = Some(context.waker().clone());
            if state.0 { Poll::Ready(()) } else { Poll::Pending }
        }));
    }
    each_search("holds", "", || flag_future(true));
    each_search("deadlock", "for waker 1", || flag_future(false));
}
