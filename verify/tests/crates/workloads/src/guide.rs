//! The first example of `docs/harness.md`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use poolproof_harness::{Check, Search};

#[test]
#[should_panic(expected = "join returned early")]
fn join_waits_for_every_job() {
    let report = Check::new(Search::Exhaustive).run(|| {
        let pool = threadpool::ThreadPool::new(1);
        pool.execute(|| ());
        let other = pool.clone();
        std::thread::spawn(move || other.join());

        let done = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&done);
        pool.execute(move || flag.store(true, SeqCst));
        pool.join();
        assert!(done.load(SeqCst), "join returned early");
    });
    assert!(report.is_proof(), "{report}");
}
