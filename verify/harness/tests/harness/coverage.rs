//! An exhaustive search misses no behaviour, and the injected events really happen.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use poolproof::sync::Backend;
use poolproof_harness::{self as harness, Check, Checked, Fault, Search, finally, reach};

use crate::{expect, loom, pool};

/// One operation of a random program, on one of two mutexes.
#[derive(Clone, Copy, Debug)]
enum Op {
    Lock(usize),
    /// The first, and inside it the second.
    LockBoth,
    /// Waits under the first mutex for the thread before this one to end.
    AwaitPrevious,
    TimedWait,
    Decrement,
}

/// Thread `n` starts thread `n + 1` before its operation number `spawn_at`.
#[derive(Clone, Debug)]
struct Script {
    spawn_at: usize,
    ops: Vec<Op>,
}

/// The order of the threads at each mutex and at the counter: all that a program can observe.
type Behaviour = [Vec<usize>; 3];

struct World {
    scripts: Vec<Script>,
    /// The first says which threads have ended.
    mutexes: [<Checked as Backend>::Mutex<[bool; 3]>; 2],
    ended: <Checked as Backend>::Condvar,
    counter: <Checked as Backend>::Atomic,
    behaviour: Mutex<Behaviour>,
}

impl World {
    fn log(&self, object: usize, me: usize) {
        self.behaviour.lock().unwrap()[object].push(me);
    }

    fn lock(&self, mutex: usize, me: usize) -> <Checked as Backend>::Guard<'_, [bool; 3]> {
        let guard = Checked::lock(&self.mutexes[mutex]);
        self.log(mutex, me);
        guard
    }

    fn run(self: Arc<Self>, me: usize) {
        for (index, &op) in self.scripts[me].ops.iter().enumerate() {
            if index == self.scripts[me].spawn_at && me + 1 < self.scripts.len() {
                let world = Arc::clone(&self);
                harness::spawn("thread", move || world.run(me + 1));
            }
            self.apply(op, me);
        }
        let mut ended = self.lock(0, me);
        ended[me] = true;
        Checked::notify_all(&self.ended);
    }

    fn apply(&self, op: Op, me: usize) {
        let wait = |guard, timeout| {
            let (guard, _) = Checked::wait(&self.ended, &self.mutexes[0], guard, timeout);
            self.log(0, me);
            guard
        };
        match op {
            Op::Lock(mutex) => drop(self.lock(mutex, me)),
            Op::LockBoth => drop((self.lock(0, me), self.lock(1, me))),
            Op::AwaitPrevious => {
                let mut ended = self.lock(0, me);
                while me > 0 && !ended[me - 1] {
                    ended = wait(ended, None);
                }
            }
            Op::TimedWait => drop(wait(self.lock(0, me), Some(Duration::from_secs(1)))),
            Op::Decrement => {
                Checked::fetch_sub(&self.counter, 1, AcqRel);
                self.log(2, me);
            }
        }
    }
}

fn behaviours(scripts: &[Script], search: Search) -> BTreeSet<Behaviour> {
    let (scripts, seen) = (scripts.to_vec(), Arc::new(Mutex::new(BTreeSet::new())));
    let sink = Arc::clone(&seen);
    let report = Check::new(search).run(move || {
        let world = Arc::new(World {
            scripts: scripts.clone(),
            mutexes: [(); 2].map(|()| Checked::mutex([false; 3])),
            ended: Checked::condvar(),
            counter: Checked::atomic(100),
            behaviour: Mutex::default(),
        });
        let (judged, sink) = (Arc::clone(&world), Arc::clone(&sink));
        finally(move || _ = sink.lock().unwrap().insert(judged.behaviour.lock().unwrap().clone()));
        world.run(0);
    });
    expect(&report, "holds", "");
    seen.lock().unwrap().clone()
}

/// shuttle's random choice skips nothing, so it is an independent witness of what can happen.
fn compare_with_random_scheduling(seed: u64, programs: u64) {
    use Op::{AwaitPrevious, Decrement, Lock, LockBoth, TimedWait};
    let (mut rng, mut equal) = (fastrand::Rng::with_seed(seed), 0);
    let ops = [Lock(0), Lock(1), LockBoth, AwaitPrevious, AwaitPrevious, TimedWait, Decrement];
    for _ in 0..programs {
        let mut script = |most| {
            let ops: Vec<_> = (0..rng.usize(1..=most)).map(|_| rng.choice(ops).unwrap()).collect();
            Script { spawn_at: rng.usize(..ops.len()), ops }
        };
        let scripts = [script(2), script(2), script(1)];
        let explored = behaviours(&scripts, Search::Exhaustive);
        let sampled = behaviours(&scripts, Search::Random { seed, schedules: 1_500 });
        let missed: Vec<_> = sampled.difference(&explored).collect();
        assert!(missed.is_empty(), "seed {seed}: loom missed {missed:?} of {scripts:?}");
        equal += u64::from(sampled == explored);
    }
    assert!(4 * equal >= programs, "the witness saw everything in only {equal} programs");
}

#[test]
fn loom_reaches_every_behaviour_that_random_scheduling_does() {
    compare_with_random_scheduling(1, 40);
}

#[test]
#[ignore = "runs for a minute"]
fn nightly_loom_reaches_every_behaviour_that_random_scheduling_does() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse().unwrap());
    let seed = number("POOLPROOF_SEED").unwrap_or_else(|| fastrand::u64(..));
    println!("POOLPROOF_SEED={seed}");
    compare_with_random_scheduling(seed, number("POOLPROOF_CASES").unwrap_or(500));
}

#[test]
fn a_timed_wait_can_time_out_or_not() {
    let report = loom().run(|| {
        let pool = pool(1, 1);
        let waited = pool.spawn(|| ()).wait_timeout(Duration::from_secs(3600));
        reach(if waited.is_ok() { "in time" } else { "timed out" });
    });
    assert_eq!(report.coverage.reached, ["in time", "timed out"].into());
}

fn waits_only_once() {
    let shared = Arc::new((Checked::mutex(false), Checked::condvar()));
    let setter = Arc::clone(&shared);
    harness::spawn("setter", move || {
        let mut ready = Checked::lock(&setter.0);
        *ready = true;
        Checked::notify_one(&setter.1);
    });
    let mut ready = Checked::lock(&shared.0);
    if !*ready {
        ready = Checked::wait(&shared.1, &shared.0, ready, None).0;
    }
    assert!(*ready, "woken early");
}

#[test]
fn faults_happen_only_when_asked_for_and_replay() {
    let spawns = || assert!(pool(1, 1).execute(|| ()).is_ok(), "no thread");
    let faults: [(_, fn(), _); 2] =
        [(Fault::WakeUp, waits_only_once, "woken early"), (Fault::Spawn, spawns, "no thread")];
    for (fault, workload, text) in faults {
        for search in [Search::Exhaustive, Search::Random { seed: 1, schedules: 500 }] {
            expect(&Check::new(search.clone()).run(workload), "holds", "");
            let report = Check::new(search).inject(fault).run(workload);
            expect(&report, "violated", text);
            let replay = Search::Replay(report.outcome.replay().unwrap().clone());
            expect(&Check::new(replay).run(workload), "violated", text);
        }
    }
}

#[test]
fn a_stale_read_is_found_by_loom_and_replays() {
    let workload = || {
        let shared = Arc::new([Checked::atomic(0), Checked::atomic(0)]);
        let writer = Arc::clone(&shared);
        harness::spawn("writer", move || writer.iter().for_each(|a| Checked::store(a, 1, Relaxed)));
        let (flag, data) = (Checked::load(&shared[1], Relaxed), Checked::load(&shared[0], Relaxed));
        assert!(flag <= data, "stale");
    };
    let report = loom().run(workload);
    expect(&report, "violated", "stale");
    let replay = Search::Replay(report.outcome.replay().unwrap().clone());
    expect(&Check::new(replay).run(workload), "violated", "stale");
}

#[test]
fn idle_means_that_no_other_thread_can_move() {
    let report = loom().run(|| {
        let pool = pool(2, 2);
        let spawner = pool.spawner();
        harness::spawn("client", move || {
            harness::spawn("inner", move || spawner.execute(|| ())).join()
        });
        pool.execute(|| ()).unwrap();
        harness::wait_until_idle();
        assert_eq!((pool.stats().completed, pool.stats().idle), (2, 2));
    });
    assert!(report.is_proof(), "{report}");
}
