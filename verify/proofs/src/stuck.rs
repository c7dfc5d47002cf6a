//! The report of a stuck pool.
//!
//! In these models the hook ends the hang, by draining the queues. So a deadlock that goes
//! unreported is still a deadlock to the checker.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use poolproof::{Blocker, Builder, Policy, StuckReport};

use crate::fixtures::{Pool, Spawner, Tally, build, builder, finish};
use crate::{Invariant, Size, size};
use poolproof_harness::{self as harness, Fault, Latch, finally, reach};

const REPORTED: &str = "a report";
const HEALTHY: &str = "a run with no report";

pub fn invariants() -> Vec<Invariant> {
    vec![
        Invariant::holds(
            "starved-pool-is-reported",
            "Whenever documents that block on their images hang a pool, that is reported once, with \
             every worker and the image that it waits for. No other schedule is reported.",
            |size| starves(size, |pool| _ = pool.named("image").spawn(|| ()).blocking_get()),
        )
        .loom(size(1, 1, 1, 1), &[REPORTED])
        .loom(size(2, 2, 1, 1), &[HEALTHY])
        .loom_bounded(size(2, 2, 2, 1), 3, &[REPORTED, HEALTHY])
        .shuttle(|workers| size(workers, workers, workers, 1), &[]),
        Invariant::holds(
            "derived-waits-are-reported",
            "A hang through `all` and `then` is reported too.",
            |size| {
                starves(size, |pool| {
                    let images = pool.named("image");
                    _ = images.all([images.spawn(|| ()).then(drop)]).blocking_get();
                });
            },
        )
        .loom(size(1, 1, 1, 1), &[REPORTED])
        .loom_bounded(size(2, 2, 1, 1), 3, &[HEALTHY])
        .shuttle(|workers| size(workers, workers, workers, 1), &[]),
        Invariant::holds(
            "blocked-submits-are-reported",
            "Under Block, a pool whose workers all wait for room in it is reported.",
            waits_for_room,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 1, 1, 2), &[REPORTED])
        .loom(size(2, 0, 1, 2), &[HEALTHY])
        .shuttle(|workers| size(workers, workers, workers, 2), &[]),
        Invariant::holds(
            "woken-submitter-is-not-stuck",
            "A submitter that has been woken for a free slot is no longer reported, even before it runs.",
            woken_submitter,
        )
        .loom(size(1, 1, 1, 1), &[]),
        Invariant::holds(
            "timed-wait-is-not-stuck",
            "A wait that has a time-out is never reported, and it does time out.",
            |size| {
                let pool = build(builder(size).on_stuck(|report| panic!("{report}")));
                let spawner = pool.spawner();
                drop(pool.spawn(move || {
                    assert!(spawner.spawn(|| ()).wait_timeout(Duration::from_secs(1)).is_err());
                }));
                finish(pool);
            },
        )
        .loom(size(1, 1, 1, 1), &[]),
        Invariant::holds(
            "hang-through-join-is-reported",
            "A hang is also reported if one of its workers waits for a stolen half of a `join`.",
            hangs_in_a_half,
        )
        .loom_bounded(size(2, 2, 1, 1), 2, &[]),
        Invariant::holds(
            "cycle-of-pools-is-reported",
            "Two pools whose tasks `wait` for each other's tasks are reported too.",
            pools_wait_for_each_other,
        )
        .loom_bounded(size(1, 1, 1, 1), 3, &[REPORTED, HEALTHY])
        .shuttle(|workers| size(workers / 2, workers, workers / 2, 1), &[]),
        Invariant::holds(
            "drop-gives-way",
            "A task that drops a pool which it built stops waiting if that pool's work waits for the \
             task's own worker. No hang is reported in that case.",
            drop_gives_way,
        )
        .loom_bounded(size(1, 1, 1, 1), 3, &[])
        .shuttle(|workers| size(1, workers, workers, 1), &[]),
    ]
}

/// Checks each report of a stuck pool, and then drains the pools so that the hang ends.
#[derive(Clone)]
struct Rescuer {
    pools: Arc<Mutex<Vec<Spawner>>>,
    reports: Tally,
    workers: usize,
    is_expected: fn(&Blocker) -> bool,
}

impl Rescuer {
    /// A report must show this many workers, each blocked as expected.
    fn new(workers: usize, is_expected: fn(&Blocker) -> bool) -> Self {
        let rescuer = Self { pools: Arc::default(), reports: Tally::new(1), workers, is_expected };
        let Self { pools, reports, .. } = rescuer.clone();
        finally(move || {
            assert!(reports.get(0) <= 1, "a hang was reported twice");
            reach(if reports.get(0) == 1 { REPORTED } else { HEALTHY });
            pools.lock().expect("no thread panicked").clear();
        });
        rescuer
    }

    /// Only the first pool that is built here has the hook that rescues.
    fn watch(&self, builder: Builder) -> Pool {
        let (this, is_first) = (self.clone(), self.pools().is_empty());
        let hook = move |report: &_| {
            if is_first {
                this.rescue(report);
            }
        };
        let pool = build(builder.on_unobserved(drop).on_stuck(hook));
        self.pools.lock().expect("no thread panicked").push(pool.spawner());
        pool
    }

    fn pools(&self) -> Vec<Spawner> {
        self.pools.lock().expect("no thread panicked").clone()
    }

    fn rescue(&self, report: &StuckReport) {
        self.reports.add(0);
        assert_eq!(report.waits.len(), self.workers, "{report}");
        for wait in &report.waits {
            assert!(wait.tasks[0].name() == Some("document"), "{report}");
            assert!((self.is_expected)(&wait.blocker), "{report}");
        }
        // A false report would be of a state that the other threads can leave.
        harness::wait_until_idle();
        let pools = self.pools();
        assert_eq!(pools[0].stuck().as_ref(), Some(report), "the pool was not stuck");
        pools.iter().for_each(|pool| drop(pool.shutdown_now()));
    }
}

fn is_queued_image(blocker: &Blocker) -> bool {
    matches!(blocker, Blocker::Queued { task, .. } if task.name() == Some("image"))
}

/// Submits documents to each pool, with the next pool for their images, and waits until all end.
fn run_documents(
    size: Size,
    pools: Vec<Pool>,
    document: impl Fn(&Spawner) + Copy + Send + 'static,
) {
    let mut handles = Vec::new();
    for (pool, next) in pools.iter().zip(pools.iter().cycle().skip(1)) {
        for images in std::iter::repeat_n(next.spawner(), size.tasks) {
            handles.push(pool.named("document").spawn(move || document(&images)));
        }
    }
    handles.into_iter().for_each(|handle| drop(handle.blocking_get()));
    pools.into_iter().for_each(finish);
}

fn starves(size: Size, document: fn(&Spawner)) {
    let pool = Rescuer::new(size.workers, is_queued_image).watch(builder(size));
    if size.tasks < size.workers {
        // Otherwise each image would start a worker, and never be queued while one is free.
        pool.prestart_all().expect("a checker's threads start");
    }
    run_documents(size, vec![pool], document);
}

fn waits_for_room(size: Size) {
    let rescuer = Rescuer::new(size.workers, |blocker| matches!(blocker, Blocker::Room(_)));
    let pool = rescuer.watch(builder(size).policy(Policy::Block));
    run_documents(size, vec![pool], move |pool| {
        (0..size.subtasks).for_each(|_| drop(pool.execute(|| ())));
    });
}

fn woken_submitter(size: Size) {
    let pool = build(builder(size).policy(Policy::Block).on_unobserved(drop).on_stuck(|_| ()));
    let (spawner, full) = (pool.spawner(), Latch::new(1));
    let until = full.clone();
    drop(pool.spawn(move || (until.wait(), drop(spawner.spawn(|| ())))));
    let queued = pool.spawn(|| ());
    full.count_down();
    harness::wait_until_idle();
    // This wakes the submitter in vain, so its wait has to be listed again.
    pool.purge();
    harness::wait_until_idle();
    assert!(pool.stuck().is_some() && queued.remove());
    assert_eq!(pool.stuck(), None);
    finish(pool);
}

fn hangs_in_a_half(size: Size) {
    let pool = build(builder(size).on_unobserved(drop).on_stuck(|_| ()));
    let spawner = pool.spawner();
    drop(pool.spawn(move || {
        let stolen = Latch::new(1);
        let second = || (stolen.count_down(), spawner.named("image").spawn(|| ()).blocking_get());
        drop(spawner.join(|| stolen.wait(), second));
    }));
    harness::wait_until_idle();
    let report = pool.stuck().expect("both workers are stuck");
    let blockers: Vec<_> = report.waits.iter().map(|wait| &wait.blocker).collect();
    assert!(blockers.iter().any(|blocker| matches!(blocker, Blocker::Running(_))), "{report}");
    assert!(blockers.into_iter().any(is_queued_image), "{report}");
    pool.shutdown_now();
    finish(pool);
}

fn pools_wait_for_each_other(size: Size) {
    let rescuer = Rescuer::new(2 * size.workers, is_queued_image);
    let pools = ["near", "far"].map(|name| rescuer.watch(builder(size).thread_name(name)));
    run_documents(size, pools.into(), |other| _ = other.named("image").spawn(|| ()).wait());
}

fn drop_gives_way(size: Size) {
    let quiet = move || builder(size).on_stuck(|report| panic!("{report}"));
    let (outer, ended) = (build(quiet()), Latch::new(size.tasks));
    let (home, counted) = (outer.spawner(), ended.clone());
    drop(outer.spawn(move || {
        let inner = build(quiet().thread_name("inner"));
        for (home, ended) in std::iter::repeat_n((home, counted), size.tasks) {
            drop(inner.spawn(move || home.spawn(move || ended.count_down()).wait()));
        }
    }));
    ended.wait();
    finish(outer);
}
