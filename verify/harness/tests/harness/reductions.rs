//! Partial-order reduction loses no behaviour.
//!
//! Each random program is searched twice by the harness's own engine: with its reductions, and with
//! every enabled thread and every readable store tried at every step. The two must reach the same
//! behaviours. These programs have what `witness.rs` cannot compare with shuttle: weak orderings,
//! fences, time-outs, spurious events and loops that wait.

use std::collections::BTreeSet;
use std::mem::replace;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use poolproof::sync::atomic::{AtomicUsize, fence};
use poolproof::sync::{Arc, Condvar, Mutex, OnceLock, RwLock};
use poolproof::thread;
use poolproof_harness::{Check, finally};

use crate::exhaustive;

#[derive(Clone, Copy, Debug)]
enum Op {
    Load(usize, Ordering),
    Store(usize, Ordering),
    Add(usize, Ordering),
    Exchange(usize, Ordering),
    WeakExchange(usize),
    Fence(Ordering),
    Lock(usize),
    LockAndLoad(usize),
    TryLock(usize),
    Read,
    Write,
    TryRead,
    TryWrite,
    TimedWait,
    NotifyOne,
    NotifyAll,
    Initialise,
    Peek,
    /// Takes a spin lock, and inside it the value of the second atomic.
    SpinLock,
    /// Starts a thread that takes the first mutex, and asks whether it has ended.
    SpawnAndAsk,
}

#[derive(Default)]
struct World {
    atomics: [AtomicUsize; 2],
    mutexes: [Mutex<usize>; 2],
    shared: RwLock<usize>,
    condvar: Condvar,
    once: OnceLock<usize>,
    is_spin_locked: AtomicUsize,
}

const NONE: usize = 99;

fn apply(world: &Arc<World>, op: Op, mark: usize) -> usize {
    let World { atomics, mutexes, shared, condvar, once, is_spin_locked } = &**world;
    let lock = |mutex: usize| mutexes[mutex].lock().unwrap();
    let nothing = |()| 0;
    match op {
        Op::Load(atomic, order) => atomics[atomic].load(order),
        Op::Store(atomic, order) => nothing(atomics[atomic].store(mark, order)),
        Op::Add(atomic, order) => atomics[atomic].fetch_add(mark, order),
        Op::Exchange(atomic, order) => {
            atomics[atomic].compare_exchange(0, mark, order, Relaxed).unwrap_or_else(|read| read)
        }
        Op::WeakExchange(atomic) => {
            atomics[atomic].compare_exchange_weak(0, mark, AcqRel, Acquire).is_ok().into()
        }
        Op::Fence(order) => nothing(fence(order)),
        Op::Lock(mutex) => replace(&mut lock(mutex), mark),
        Op::LockAndLoad(mutex) => replace(&mut *lock(mutex), mark) + 100 * atomics[0].load(Relaxed),
        Op::TryLock(mutex) => {
            mutexes[mutex].try_lock().map_or(NONE, |mut it| replace(&mut it, mark))
        }
        Op::Read => *shared.read().unwrap(),
        Op::Write => replace(&mut shared.write().unwrap(), mark),
        Op::TryRead => shared.try_read().map_or(NONE, |it| *it),
        Op::TryWrite => shared.try_write().map_or(NONE, |mut it| replace(&mut it, mark)),
        Op::TimedWait => {
            let (value, result) = condvar.wait_timeout(lock(0), Duration::from_secs(1)).unwrap();
            *value + 100 * usize::from(result.timed_out())
        }
        Op::NotifyOne => nothing(condvar.notify_one()),
        Op::NotifyAll => nothing(condvar.notify_all()),
        Op::Initialise => *once.get_or_init(|| mark),
        Op::Peek => once.get().copied().unwrap_or(NONE),
        Op::SpinLock => {
            while is_spin_locked.swap(1, Acquire) == 1 {}
            (atomics[1].swap(mark, Relaxed), is_spin_locked.store(0, Release)).0
        }
        Op::SpawnAndAsk => {
            let world = Arc::clone(world);
            thread::spawn(move || apply(&world, Op::Lock(0), mark)).is_finished().into()
        }
    }
}

type Program = Vec<Vec<Op>>;

/// What each operation saw and the final values, in every execution; and how many there were.
fn behaviours(program: &Program, check: Check) -> Option<(BTreeSet<Vec<usize>>, u64)> {
    let (program, all) = (program.clone(), Arc::new(std::sync::Mutex::new(BTreeSet::new())));
    let sink = Arc::clone(&all);
    let report = check.without_audit().run(move || {
        let world = Arc::new(World::default());
        let start = |(thread, ops): (usize, &Vec<Op>)| {
            let (world, ops) = (Arc::clone(&world), ops.clone());
            let marks = 4 * thread + 1..;
            move || ops.into_iter().zip(marks).map(|(op, mark)| apply(&world, op, mark)).collect()
        };
        let mut bodies = program.iter().enumerate().map(start);
        let own = bodies.next().unwrap();
        let others: Vec<_> = bodies.map(thread::spawn).collect();
        let mut seen: Vec<usize> = own();
        seen.extend(others.into_iter().flat_map(|thread| thread.join().unwrap()));
        let sink = Arc::clone(&sink);
        finally(move || {
            let World { atomics, mutexes, .. } = Arc::into_inner(world).unwrap();
            seen.extend(atomics.map(AtomicUsize::into_inner));
            seen.extend(mutexes.map(|mutex| mutex.into_inner().unwrap()));
            sink.lock().unwrap().insert(seen);
        });
    });
    if report.to_string().contains("time limit") {
        return None;
    }
    assert_eq!(report.outcome.name(), "holds", "{report}");
    Some((all.lock().unwrap().clone(), report.coverage.executions))
}

fn random_op(rng: &mut fastrand::Rng, family: usize) -> Op {
    let index = rng.usize(..2);
    let mut order = |orders: &[Ordering]| *rng.choice(orders).unwrap();
    let (load, store) = (order(&[Relaxed, Acquire, SeqCst]), order(&[Relaxed, Release, SeqCst]));
    let (update, barrier) = (order(&[Relaxed, AcqRel, SeqCst]), order(&[AcqRel, SeqCst, SeqCst]));
    let ops: &[Op] = match family {
        0 | 1 => &[Op::Load(index, load), Op::Store(index, store)],
        2 => &[Op::Add(index, update), Op::Exchange(index, update), Op::WeakExchange(index)],
        3 => &[Op::Fence(barrier), Op::Load(index, load), Op::Store(index, store)],
        4 => &[Op::Lock(index), Op::LockAndLoad(index), Op::Lock(0), Op::TryLock(index)],
        5 => &[Op::Read, Op::Write, Op::TryRead, Op::TryWrite],
        6 => &[Op::TimedWait, Op::NotifyOne, Op::NotifyAll, Op::Lock(0)],
        _ => &[Op::Initialise, Op::Peek, Op::SpinLock, Op::SpinLock, Op::SpawnAndAsk],
    };
    *rng.choice(ops).unwrap()
}

/// A program is skipped if the unreduced search needs more than `patience` for it.
fn compare(seed: u64, programs: u64, shapes: &[&[usize]], patience: Duration) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut compared, mut reduced_total, mut full_total) = (0, 0, 0);
    for _ in 0..programs {
        let families = [rng.usize(..8), rng.usize(..8)];
        let shape = *rng.choice(shapes).unwrap();
        let mut op = || {
            let family = families[rng.usize(..2)];
            random_op(&mut rng, family)
        };
        let program = shape.iter().map(|&length| (0..length).map(|_| op()).collect()).collect();
        let unreduced = exhaustive().without_reduction().time_limit(patience);
        let Some((all, full)) = behaviours(&program, unreduced) else { continue };
        let (reached, reduced) = behaviours(&program, exhaustive()).unwrap();
        assert_eq!(reached, all, "seed {seed}: {program:?}");
        (compared, reduced_total, full_total) =
            (compared + 1, reduced_total + reduced, full_total + full);
    }
    println!("{compared} of {programs} programs: {reduced_total} executions, not {full_total}");
    assert!(compared > 0 && 5 * reduced_total < full_total, "the comparison shows too little");
}

#[test]
fn the_reduced_search_reaches_what_the_unreduced_one_does() {
    compare(1, 150, &[&[2, 2], &[3, 2], &[1, 1, 1], &[2, 1, 1]], Duration::from_millis(100));
}

#[test]
#[ignore = "runs for minutes"]
fn nightly_the_reduced_search_reaches_what_the_unreduced_one_does() {
    let seeds = crate::seeds::seeds(1_500);
    let shapes: [&[usize]; 4] = [&[3, 3], &[2, 2, 1], &[2, 2, 2], &[1, 1, 1, 1]];
    compare(seeds.start, seeds.end - seeds.start, &shapes, Duration::from_millis(500));
}
