//! Partial-order reduction loses no behaviour.
//!
//! Each random program is searched twice by the harness's own engine: with its reductions, and with
//! every enabled thread and every readable store tried at every step. The two must reach the same
//! behaviours. These programs have what `witness.rs` cannot compare with shuttle: weak orderings,
//! fences, time-outs, spurious events and loops that wait. Larger programs are compared with a random
//! sample of the unreduced schedules.

use std::collections::BTreeSet;
use std::mem::replace;
use std::ops::Range;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use poolproof::sync::atomic::{AtomicUsize, fence};
use poolproof::sync::mpsc::{Receiver, SyncSender, sync_channel};
use poolproof::sync::{Arc, Condvar, Mutex, OnceLock, RwLock};
use poolproof::thread;
use poolproof_harness::{Check, Search, finally};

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
    /// Takes a spin lock, and reads the second atomic while holding that lock.
    SpinLock,
    /// Starts a thread that takes the first mutex, and asks whether it has ended.
    SpawnAndAsk,
    Send,
    TrySend,
    /// Drops this thread's sender.
    HangUp,
    // The operations below use the receiver under a lock, as the workers of a pool do.
    TryReceive,
    TimedReceive,
    Receive,
    Close,
}

#[derive(Default)]
struct World {
    atomics: [AtomicUsize; 2],
    mutexes: [Mutex<usize>; 2],
    shared: RwLock<usize>,
    condvar: Condvar,
    once: OnceLock<usize>,
    is_spin_locked: AtomicUsize,
    receiver: Mutex<Option<Receiver<usize>>>,
}

const NONE: usize = 99;
const SECOND: Duration = Duration::from_secs(1);

fn apply(world: &Arc<World>, op: Op, mark: usize, sender: &mut Option<SyncSender<usize>>) -> usize {
    let World { atomics, mutexes, shared, condvar, once, is_spin_locked, receiver } = &**world;
    let lock = |mutex: usize| mutexes[mutex].lock().unwrap();
    let sees_nothing = |act: &dyn Fn()| {
        act();
        0
    };
    let receive =
        |how: fn(&Receiver<usize>) -> usize| receiver.lock().unwrap().as_ref().map_or(0, how);
    match op {
        Op::Load(atomic, order) => atomics[atomic].load(order),
        Op::Store(atomic, order) => sees_nothing(&|| atomics[atomic].store(mark, order)),
        Op::Add(atomic, order) => atomics[atomic].fetch_add(mark, order),
        Op::Exchange(atomic, order) => {
            atomics[atomic].compare_exchange(0, mark, order, Relaxed).unwrap_or_else(|read| read)
        }
        Op::WeakExchange(atomic) => {
            atomics[atomic].compare_exchange_weak(0, mark, AcqRel, Acquire).is_ok().into()
        }
        Op::Fence(order) => sees_nothing(&|| fence(order)),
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
            let (value, result) = condvar.wait_timeout(lock(0), SECOND).unwrap();
            *value + 100 * usize::from(result.timed_out())
        }
        Op::NotifyOne => sees_nothing(&|| condvar.notify_one()),
        Op::NotifyAll => sees_nothing(&|| condvar.notify_all()),
        Op::Initialise => *once.get_or_init(|| mark),
        Op::Peek => once.get().copied().unwrap_or(NONE),
        Op::SpinLock => {
            while is_spin_locked.swap(1, Acquire) == 1 {}
            (atomics[1].swap(mark, Relaxed), is_spin_locked.store(0, Release)).0
        }
        Op::Send => sender.as_ref().is_some_and(|it| it.send(mark).is_ok()).into(),
        Op::TrySend => sender.as_ref().is_some_and(|it| it.try_send(mark).is_ok()).into(),
        Op::HangUp => sender.take().is_some().into(),
        Op::TryReceive => receive(|it| it.try_recv().unwrap_or_else(|error| NONE + error as usize)),
        Op::TimedReceive => {
            receive(|it| it.recv_timeout(SECOND).unwrap_or_else(|error| NONE + error as usize))
        }
        Op::Receive => {
            *sender = None;
            receive(|it| it.recv().unwrap_or(NONE))
        }
        Op::Close => receiver.lock().unwrap().take().is_some().into(),
        Op::SpawnAndAsk => {
            let world = Arc::clone(world);
            thread::spawn(move || apply(&world, Op::Lock(0), mark, &mut None)).is_finished().into()
        }
    }
}

#[derive(Clone, Debug)]
struct Program {
    threads: Vec<Vec<Op>>,
    channel_bound: usize,
}

/// What each operation saw and the final values, in every execution.
type Behaviours = BTreeSet<Vec<usize>>;

enum Found {
    All(Behaviours),
    Deadlock,
    TooLarge,
}

fn execute(program: &Program, sink: impl FnOnce(Vec<usize>) + 'static) {
    let (sender, receiver) = sync_channel(program.channel_bound);
    let world = Arc::new(World { receiver: Some(receiver).into(), ..World::default() });
    let start = |(thread, ops): (usize, &Vec<Op>)| {
        let (world, mut sender) = (Arc::clone(&world), Some(sender.clone()));
        let marked = ops.clone().into_iter().zip(4 * thread + 1..);
        move || marked.map(|(op, mark)| apply(&world, op, mark, &mut sender)).collect()
    };
    let mut bodies = program.threads.iter().enumerate().map(start);
    let own = bodies.next().unwrap();
    let others: Vec<_> = bodies.map(thread::spawn).collect();
    drop(sender);
    let mut seen: Vec<usize> = own();
    seen.extend(others.into_iter().flat_map(|thread| thread.join().unwrap()));
    finally(move || {
        let World { atomics, mutexes, .. } = Arc::into_inner(world).unwrap();
        seen.extend(atomics.map(AtomicUsize::into_inner));
        seen.extend(mutexes.map(|mutex| mutex.into_inner().unwrap()));
        sink(seen);
    });
}

/// Gives up after `most` executions. Also returns the number of executions.
fn search(program: &Program, check: Check, most: usize) -> (Found, u64) {
    let (program, all) = (program.clone(), Arc::new(std::sync::Mutex::new((0, Behaviours::new()))));
    let sink = Arc::clone(&all);
    let report = check.without_audit().run(move || {
        let sink = Arc::clone(&sink);
        execute(&program, move |behaviour| {
            let (executions, behaviours) = &mut *sink.lock().unwrap();
            behaviours.insert(behaviour);
            *executions += 1;
            assert!(*executions <= most, "too large");
        });
    });
    let found = match report.outcome.name() {
        _ if all.is_poisoned() => Found::TooLarge,
        "holds" => Found::All(all.lock().unwrap().1.clone()),
        "deadlock" => Found::Deadlock,
        _ => panic!("{report}"),
    };
    (found, report.coverage.executions)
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
        7 | 8 => &[Op::Send, Op::TrySend, Op::Receive, Op::TryReceive],
        9 => &[Op::Send, Op::HangUp, Op::TimedReceive, Op::Close],
        _ => &[Op::Initialise, Op::Peek, Op::SpinLock, Op::SpinLock, Op::SpawnAndAsk],
    };
    *rng.choice(ops).unwrap()
}

/// Each program draws on two families of operations, so that its threads interact.
fn random_program(rng: &mut fastrand::Rng, shapes: &[&[usize]]) -> Program {
    let families = [rng.usize(..11), rng.usize(..11)];
    let (shape, channel_bound) = (*rng.choice(shapes).unwrap(), rng.usize(..3));
    let mut op = || {
        let family = families[rng.usize(..2)];
        random_op(rng, family)
    };
    let threads = shape.iter().map(|&length| (0..length).map(|_| op()).collect()).collect();
    Program { threads, channel_bound }
}

fn compare_with_unreduced(seeds: Range<u64>, most: usize) {
    let (mut compared, mut reduced_total, mut full_total) = (0, 0, 0);
    for seed in seeds.clone() {
        let shapes: [&[usize]; 4] = [&[2, 2], &[3, 2], &[1, 1, 1], &[2, 1, 1]];
        let program = random_program(&mut fastrand::Rng::with_seed(seed), &shapes);
        let (all, full) = search(&program, exhaustive().without_reduction(), most);
        let (reached, reduced) = search(&program, exhaustive(), most);
        match (all, reached) {
            (Found::TooLarge, _) | (Found::Deadlock, Found::Deadlock) => continue,
            (Found::All(all), Found::All(reached)) => assert_eq!(reached, all, "{program:?}"),
            _ => panic!("seed {seed}: only one search finds a deadlock in {program:?}"),
        }
        compared += 1;
        (reduced_total, full_total) = (reduced_total + reduced, full_total + full);
    }
    println!("{compared} of {seeds:?} compared: {reduced_total} executions, not {full_total}");
    assert!(3 * compared > seeds.count() && 5 * reduced_total < full_total, "it shows too little");
}

/// Programs of this size are beyond the unreduced search, so shuttle samples its schedules.
fn compare_with_samples(seeds: Range<u64>, most: usize) {
    let (mut compared, mut witnessed) = (0, 0);
    for seed in seeds.clone() {
        let shapes: [&[usize]; 4] = [&[4, 4], &[2, 2, 2], &[3, 3, 2], &[2, 2, 1, 1]];
        let program = random_program(&mut fastrand::Rng::with_seed(seed), &shapes);
        let (Found::All(reached), _) = search(&program, exhaustive().spurious_events(0), most)
        else {
            continue;
        };
        let random = Check::new(Search::Random { seed, schedules: most / 10 }).spurious_events(0);
        let (Found::All(sampled), _) = search(&program, random, most) else {
            panic!("seed {seed}: missed the deadlock of {program:?}")
        };
        let missed: Vec<_> = sampled.difference(&reached).collect();
        assert!(missed.is_empty(), "seed {seed}: missed {missed:?} of {program:?}");
        (compared, witnessed) = (compared + 1, witnessed + sampled.len());
    }
    println!("{compared} of {seeds:?} compared, on {witnessed} behaviours");
    assert!(3 * compared > seeds.count() && witnessed > 5 * compared, "it shows too little");
}

#[test]
fn the_reduced_search_reaches_what_the_unreduced_one_does() {
    compare_with_unreduced(0..120, 2_000);
    compare_with_samples(0..120, 3_000);
}

#[test]
#[ignore = "runs for minutes"]
fn nightly_the_reduced_search_reaches_what_the_unreduced_one_does() {
    compare_with_unreduced(crate::seeds::seeds(1_000), 20_000);
    compare_with_samples(crate::seeds::seeds(1_000), 20_000);
}
