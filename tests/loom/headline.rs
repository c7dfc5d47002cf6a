//! The project's two claims, as plain loom tests on the public [`Pool`].
//!
//! Under `--cfg loom` the pool is built on loom's own `Mutex`, `Condvar`, atomics and threads, so
//! loom schedules the code that ships. The `std` atomics here only record what happened, and no
//! thread waits on them.

use std::cell::Cell;
use std::panic;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use poolproof::{Handle, Outcome, Policy, Pool, Spawner};

const WORKERS: usize = 1;
const QUEUE: usize = 2;
const DOCUMENTS: usize = 4;

/// The rest of a document's work, which receives the outcomes of its images.
type Rest = Box<dyn FnOnce(Vec<Outcome<usize>>) + Send>;
/// How a document waits for its images. Nothing else differs between the two claims.
type Wait = fn(&Spawner, Vec<Handle<usize>>, Rest);

fn blocking_get(_: &Spawner, images: Vec<Handle<usize>>, rest: Rest) {
    rest(images.into_iter().map(Handle::blocking_get).collect());
}

fn callback(pool: &Spawner, images: Vec<Handle<usize>>, rest: Rest) {
    pool.when_all(images, rest);
}

/// What one test has seen.
#[derive(Default)]
struct Seen {
    /// In some execution, CallerRuns gave the submitter a document.
    caller_runs: AtomicBool,
    /// In this execution, the submitter is inside such a document now.
    submitter_in_document: AtomicBool,
    /// In this execution, how often each document ended with the right result.
    ended: [AtomicUsize; DOCUMENTS],
}

loom::thread_local!(static IS_SUBMITTER: Cell<bool> = Cell::new(false));

/// Submits documents, each of which submits an image to the same pool and waits for it. Returns
/// once the last document has been submitted.
fn pipeline(wait: Wait, seen: &Arc<Seen>) -> Pool {
    let pool = Pool::builder().workers(WORKERS).queue(QUEUE).policy(Policy::CallerRuns);
    let pool = pool.on_unobserved(drop).build().unwrap();
    IS_SUBMITTER.with(|it| it.set(true));
    for number in 0..DOCUMENTS {
        let (spawner, seen, watcher) = (pool.spawner(), Arc::clone(seen), Arc::clone(seen));
        let rest = move |images: Vec<Outcome<usize>>| {
            seen.ended[number].fetch_add(usize::from(images == [Ok(number * 10)]), Relaxed);
        };
        let document = move || {
            let is_caller = IS_SUBMITTER.with(Cell::get);
            watcher.caller_runs.fetch_or(is_caller, Relaxed);
            watcher.submitter_in_document.fetch_or(is_caller, Relaxed);
            wait(&spawner, vec![spawner.spawn(move || number * 10)], Box::new(rest));
            watcher.submitter_in_document.fetch_and(!is_caller, Relaxed);
        };
        pool.execute(document).unwrap();
    }
    pool
}

/// Runs `model` under every schedule. `loom::model` would let `LOOM_*` variables end the search
/// early.
fn every_schedule(seen: &Arc<Seen>, model: fn(&Arc<Seen>)) {
    let mut loom = loom::model::Builder::new();
    (loom.max_permutations, loom.max_duration, loom.preemption_bound) = (None, None, None);
    (loom.max_branches, loom.checkpoint_file) = (1_000, None);
    let seen = Arc::clone(seen);
    loom.check(move || model(&seen));
}

#[test]
fn blocking_get_deadlocks_with_the_submitter_inside_a_document_that_caller_runs_gave_it() {
    let seen = Arc::new(Seen::default());
    let failure = panic::catch_unwind(|| {
        every_schedule(&seen, |seen| {
            // loom stops at its first deadlock. A submitter that finishes frees a stuck worker here,
            // so the search goes on to the deadlock in which the submitter is stuck too.
            pipeline(blocking_get, seen).shutdown_now();
        });
    });
    let report = failure.expect_err("no schedule deadlocks").downcast::<String>().unwrap();
    assert!(report.starts_with("deadlock; threads ="), "{report}");
    assert_eq!(report.matches("Blocked").count(), WORKERS + 1, "{report}");
    assert!(seen.submitter_in_document.load(Relaxed));
}

#[test]
fn callbacks_finish_with_the_right_results_under_every_schedule() {
    let seen = Arc::new(Seen::default());
    every_schedule(&seen, |seen| {
        // Dropping a pool waits for its work. If that could hang, loom would report a deadlock.
        drop(pipeline(callback, seen));
        assert_eq!(seen.ended.each_ref().map(|count| count.swap(0, Relaxed)), [1; DOCUMENTS]);
    });
    assert!(seen.caller_runs.load(Relaxed), "CallerRuns never fired");
}
