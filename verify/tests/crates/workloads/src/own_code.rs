//! Code that imports nothing from poolproof.

use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::thread;

use crate::{find, prove, sample};

#[test]
fn a_weak_reference_can_fail_to_upgrade() {
    find("violated", "drops the last reference", || {
        let owner = Arc::new(String::new());
        let weak = Arc::downgrade(&owner);
        thread::spawn(move || drop(owner));
        weak.upgrade().expect("the other thread dropped it first");
    });
}

#[test]
fn two_owners_can_both_fail_to_unwrap_but_one_gets_the_inner_value() {
    fn race(take: fn(Arc<u8>) -> Option<u8>) {
        let first = Arc::new(1);
        let second = Arc::clone(&first);
        let other = thread::spawn(move || take(second));
        assert!(take(first).is_some() ^ other.join().unwrap().is_some(), "nobody got it");
    }
    find("violated", "nobody got it", || race(|arc| Arc::try_unwrap(arc).ok()));
    prove(|| race(Arc::into_inner));
}

#[test]
fn any_owner_can_be_the_one_that_runs_the_destructor() {
    struct Confined(thread::ThreadId);

    impl Drop for Confined {
        fn drop(&mut self) {
            let name = thread::current().name().map(str::to_owned);
            assert!(self.0 == thread::current().id() || name.unwrap() != "first", "on the first");
        }
    }
    find("violated", "on the first", || {
        let shared: Arc<dyn Send + Sync> = Arc::new(Confined(thread::current().id()));
        for name in ["first", "second"] {
            let shared = Arc::clone(&shared);
            thread::Builder::new().name(name.to_owned()).spawn(move || drop(shared)).unwrap();
        }
    });
}

#[test]
fn a_static_once_lock_can_be_set_twice() {
    static CELL: OnceLock<u8> = OnceLock::new();
    find("violated", "set twice", || {
        let fill = || assert!(CELL.get().is_some() || CELL.set(1).is_ok(), "set twice");
        thread::spawn(fill);
        fill();
    });
}

#[test]
fn each_thread_has_its_own_thread_local() {
    thread_local!(static ENTERED: Cell<bool> = const { Cell::new(false) });
    sample(10, || (0..2).for_each(|_| drop(thread::spawn(|| assert!(!ENTERED.replace(true))))));
}

#[test]
fn a_cell_needs_a_release_store_to_publish_it() {
    struct Slot(core::sync::atomic::AtomicBool, UnsafeCell<u32>);
    // SAFETY: a check runs one thread at a time, so the race under test never really happens.
    unsafe impl Sync for Slot {}
    fn publish(order: Ordering) {
        let reader = Arc::new(Slot(false.into(), 0.into()));
        let writer = Arc::clone(&reader);
        thread::spawn(move || {
            unsafe { *writer.1.get() = 42 };
            writer.0.store(true, order);
        });
        assert!(!reader.0.load(Acquire) || unsafe { *reader.1.get() } == 42);
    }
    find("violated", "data race", || publish(Relaxed));
    prove(|| publish(Release));
}
