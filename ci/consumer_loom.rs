//! A user's own loom tests, which `install-check` runs in a crate that depends on the pool by URL.
#![cfg(loom)]

use std::collections::BTreeSet;
use std::sync::Mutex;

use loom::sync::Arc;
use loom::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use poolproof::Pool;

/// Every total that loom can reach when a task and its submitter both call `add_one`.
fn totals(add_one: fn(&AtomicUsize)) -> BTreeSet<usize> {
    let seen = std::sync::Arc::new(Mutex::new(BTreeSet::new()));
    let record = seen.clone();
    loom::model(move || {
        let pool = Pool::builder().workers(1).queue(1).build().unwrap();
        let total = Arc::new(AtomicUsize::new(0));
        let shared = total.clone();
        let task = pool.spawn(move || add_one(&shared));
        add_one(&total);
        task.wait().unwrap();
        let total = total.load(SeqCst);
        record.lock().unwrap().insert(total);
    });
    seen.lock().unwrap().clone()
}

#[test]
fn an_atomic_increment_is_never_lost() {
    assert_eq!(totals(|total| _ = total.fetch_add(1, SeqCst)), BTreeSet::from([2]));
}

#[test]
fn loom_finds_the_lost_update_of_a_load_then_store() {
    assert_eq!(totals(|total| total.store(total.load(SeqCst) + 1, SeqCst)), BTreeSet::from([1, 2]));
}
