//! The pool under a plain `loom` model, with no harness, as a user's own loom tests see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use poolproof::{Handle, Pool, TaskError};
use poolproof_harness::quietly;
use rusty_fork::rusty_fork_test;

/// Explores every schedule, whatever the environment says, and returns how many there were.
fn explore(model: impl Fn() + Send + Sync + 'static) -> Result<usize, String> {
    let executions = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&executions);
    quietly(|| {
        let mut loom = loom::model::Builder::new();
        (loom.max_permutations, loom.max_duration, loom.preemption_bound) = (None, None, None);
        (loom.max_branches, loom.checkpoint_file) = (1_000, None);
        loom.check(move || {
            counted.fetch_add(1, Relaxed);
            model();
        });
    })?;
    Ok(executions.load(Relaxed))
}

fn two_documents(wait: fn(Handle<u32>) -> Result<u32, TaskError>) {
    let pool = Pool::builder().workers(2).queue(2).build().unwrap();
    let ended = Arc::new(AtomicUsize::new(0));
    for page in 0..2 {
        let (spawner, ended) = (pool.spawner(), Arc::clone(&ended));
        let document = move || {
            if wait(spawner.spawn(move || page)) == Ok(page) {
                ended.fetch_add(1, Relaxed);
            }
        };
        pool.execute(document).unwrap();
    }
    drop(pool);
    assert_eq!(ended.load(Relaxed), 2);
}

#[test]
fn loom_reports_the_deadlock_of_blocking_get_and_the_process_survives() {
    let report = explore(|| two_documents(Handle::blocking_get)).unwrap_err();
    assert!(report.starts_with("deadlock; threads ="), "{report}");
    assert_eq!(report.matches("Blocked").count(), 3, "{report}");
}

rusty_fork_test! {
    /// Also shows that loom's own condition variable and the harness's agree on the main result.
    #[test]
    fn a_helping_wait_finishes_under_every_schedule() {
        assert!(explore(|| two_documents(Handle::wait)).unwrap() > 1);
    }
}

#[test]
fn loom_finds_a_race_between_two_tasks() {
    let report = explore(|| {
        let pool = Pool::builder().workers(2).build().unwrap();
        let total = Arc::new(loom::sync::Mutex::new(0));
        for total in [Arc::clone(&total), Arc::clone(&total)] {
            let add_in_two_steps = move || {
                let read = *total.lock().unwrap();
                *total.lock().unwrap() = read + 1;
            };
            pool.execute(add_in_two_steps).unwrap();
        }
        drop(pool);
        assert!(*total.lock().unwrap() == 2, "an update was lost");
    });
    assert_eq!(report.unwrap_err(), "an update was lost");
}

#[test]
fn the_panic_of_a_task_reaches_its_handle_and_not_loom() {
    let executions = explore(|| {
        let pool = Pool::builder().workers(1).build().unwrap();
        let outcome = pool.spawn(|| panic!("bad page")).wait();
        assert!(
            matches!(outcome, Err(TaskError::Panicked(panic)) if panic.message() == "bad page")
        );
    });
    assert!(executions.unwrap() > 1);
}
