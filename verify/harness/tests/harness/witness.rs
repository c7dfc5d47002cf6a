//! An exhaustive search misses no behaviour.
//!
//! Random programs over every primitive are compiled twice: on `poolproof::sync`, and on shuttle's
//! own types. shuttle's depth-first search reduces nothing and shares no code with the harness, so
//! it is an independent witness of what can happen. The harness's own search and loom's must also
//! agree exactly.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use poolproof_harness::{Check, Outcome, Search, quietly};
use shuttle::scheduler::DfsScheduler;

use crate::exhaustive;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Lock(usize),
    /// Takes this mutex, and then the other mutex while holding the first.
    LockBoth(usize),
    TryLock(usize),
    Read,
    Write,
    TryRead,
    TryWrite,
    Load(usize),
    Store(usize),
    /// A load, and then a store if it read 0.
    LoadStore(usize),
    Add(usize),
    Exchange(usize),
    Or(usize),
    /// Waits for the first mutex's value to be set.
    Wait,
    /// Waits for the first atomic, which nobody sets under the mutex.
    WaitRacily,
    NotifyOne,
    NotifyAll,
    Send,
    TrySend,
    Unpark,
    Meet,
    // Only the first thread performs the operations below.
    Receive,
    TryReceive,
    Hangup,
    Park,
}

/// The first thread starts the others, does its own operations, and joins them.
#[derive(Clone, Debug)]
struct Program {
    threads: Vec<Vec<Op>>,
    channel_bound: usize,
}

/// What each operation of each thread saw, and then the final values.
type Behaviour = Vec<Vec<usize>>;

macro_rules! interpreter {
    ($module:ident on $root:ident) => {
        mod $module {
            use std::mem::replace;

            use $root::sync::atomic::AtomicUsize;
            use $root::sync::mpsc::{Receiver, SyncSender, sync_channel};
            use $root::sync::{Barrier, Condvar, Mutex, RwLock};
            use $root::thread;

            use super::{Arc, Behaviour, Op, Program, SeqCst};

            struct World {
                mutexes: [Mutex<usize>; 2],
                shared: RwLock<usize>,
                atomics: [AtomicUsize; 2],
                condvar: Condvar,
                barrier: Barrier,
                sender: SyncSender<usize>,
                first: thread::Thread,
            }

            const NONE: usize = 99;

            impl World {
                fn apply(&self, op: Op, me: usize, inbox: &mut Option<Receiver<usize>>) -> usize {
                    let lock = |mutex: usize| self.mutexes[mutex].lock().unwrap();
                    match op {
                        Op::Lock(mutex) => replace(&mut lock(mutex), me),
                        Op::LockBoth(outer) => {
                            let mut guard = lock(outer);
                            10 * replace(&mut *guard, me) + replace(&mut *lock(1 - outer), me)
                        }
                        Op::TryLock(mutex) => self.mutexes[mutex]
                            .try_lock()
                            .map_or(NONE, |mut it| replace(&mut it, me)),
                        Op::Read => *self.shared.read().unwrap(),
                        Op::Write => replace(&mut self.shared.write().unwrap(), me),
                        Op::TryRead => self.shared.try_read().map_or(NONE, |it| *it),
                        Op::TryWrite => {
                            self.shared.try_write().map_or(NONE, |mut it| replace(&mut it, me))
                        }
                        Op::Load(atomic) => self.atomics[atomic].load(SeqCst),
                        Op::Store(atomic) => {
                            self.atomics[atomic].store(me, SeqCst);
                            0
                        }
                        Op::LoadStore(atomic) => match self.atomics[atomic].load(SeqCst) {
                            0 => self.apply(Op::Store(atomic), me, inbox),
                            read => read,
                        },
                        Op::Add(atomic) => self.atomics[atomic].fetch_add(me, SeqCst),
                        Op::Exchange(atomic) => {
                            let result =
                                self.atomics[atomic].compare_exchange(0, me, SeqCst, SeqCst);
                            result.unwrap_or_else(|read| read)
                        }
                        Op::Or(atomic) => self.atomics[atomic].fetch_or(1 << me, SeqCst),
                        Op::Wait => *self.condvar.wait_while(lock(0), |it| *it == 0).unwrap(),
                        Op::WaitRacily => {
                            let is_unset = |_: &mut usize| self.atomics[0].load(SeqCst) == 0;
                            *self.condvar.wait_while(lock(0), is_unset).unwrap()
                        }
                        Op::NotifyOne => {
                            let before = self.apply(Op::Lock(0), me, inbox);
                            self.condvar.notify_one();
                            before
                        }
                        Op::NotifyAll => {
                            self.atomics[0].store(me, SeqCst);
                            self.condvar.notify_all();
                            0
                        }
                        Op::Send => self.sender.send(me).is_ok().into(),
                        Op::TrySend => self.sender.try_send(me).is_ok().into(),
                        Op::Unpark => {
                            self.first.unpark();
                            0
                        }
                        Op::Meet => self.barrier.wait().is_leader().into(),
                        Op::Receive => inbox.as_ref().and_then(|it| it.recv().ok()).unwrap_or(NONE),
                        Op::TryReceive => {
                            inbox.as_ref().and_then(|it| it.try_recv().ok()).unwrap_or(NONE)
                        }
                        Op::Hangup => inbox.take().is_some().into(),
                        Op::Park => {
                            thread::park();
                            0
                        }
                    }
                }
            }

            pub fn run(program: &Program) -> Behaviour {
                let (sender, receiver) = sync_channel(program.channel_bound);
                let world = Arc::new(World {
                    mutexes: [Mutex::new(0), Mutex::new(0)],
                    shared: RwLock::new(0),
                    atomics: [AtomicUsize::new(0), AtomicUsize::new(0)],
                    condvar: Condvar::new(),
                    barrier: Barrier::new(2),
                    sender,
                    first: thread::current(),
                });
                let start = |(index, ops): (usize, &Vec<Op>)| {
                    let (world, ops) = (Arc::clone(&world), ops.clone());
                    let apply = move |op| world.apply(op, index + 1, &mut None);
                    thread::spawn(move || ops.into_iter().map(apply).collect::<Vec<_>>())
                };
                let others: Vec<_> =
                    program.threads.iter().enumerate().skip(1).map(start).collect();
                let mut inbox = Some(receiver);
                let own = program.threads[0].iter().map(|&op| world.apply(op, 1, &mut inbox));
                let mut seen = vec![own.collect::<Vec<_>>()];
                seen.extend(others.into_iter().map(|thread| thread.join().unwrap()));
                let World { mutexes, shared, atomics, .. } = Arc::into_inner(world).unwrap();
                let values = mutexes.into_iter().map(|it| it.into_inner().unwrap());
                let values = values.chain(atomics.map(AtomicUsize::into_inner));
                seen.push(values.chain(shared.into_inner().ok()).collect());
                seen
            }
        }
    };
}

interpreter!(ours on poolproof);
interpreter!(theirs on shuttle);

/// Every behaviour of a program, or `None` if it can deadlock.
type Behaviours = Option<BTreeSet<Behaviour>>;

fn gathering(
    program: &Program,
    run: fn(&Program) -> Behaviour,
) -> (impl Fn() + Send + Sync + 'static, impl FnOnce() -> BTreeSet<Behaviour> + use<>) {
    let (program, seen) = (program.clone(), Arc::new(Mutex::new(BTreeSet::new())));
    let sink = Arc::clone(&seen);
    let workload = move || {
        let behaviour = run(&program);
        sink.lock().unwrap().insert(behaviour);
    };
    (workload, move || seen.lock().unwrap().clone())
}

fn by_the_harness(program: &Program, check: Check) -> Behaviours {
    let (workload, seen) = gathering(program, ours::run);
    let report = check.without_audit().run(workload);
    assert!(
        matches!(report.outcome, Outcome::Holds | Outcome::Deadlock(_)),
        "{program:?} {report}"
    );
    matches!(report.outcome, Outcome::Holds).then(seen)
}

/// Also says whether the search came to its end.
fn by_shuttle(program: &Program) -> (Behaviours, bool) {
    const MOST_SCHEDULES: usize = 4_000;
    let (workload, seen) = gathering(program, theirs::run);
    let mut config = shuttle::Config::new();
    (config.failure_persistence, config.silence_warnings) =
        (shuttle::FailurePersistence::None, true);
    let scheduler = DfsScheduler::new(Some(MOST_SCHEDULES), false);
    match quietly(|| shuttle::Runner::new(scheduler, config).run(workload)) {
        Ok(schedules) => (Some(seen()), schedules < MOST_SCHEDULES),
        Err(message) => {
            assert!(message.starts_with("deadlock!"), "{program:?} {message}");
            (None, true)
        }
    }
}

/// Each program draws on two families of operations, so that its threads interact.
fn random_program(rng: &mut fastrand::Rng) -> Program {
    use Op::*;
    let families: [&[Op]; 7] = [
        &[Lock(0), Lock(1), LockBoth(0), LockBoth(1), TryLock(0)],
        &[Read, Write, TryRead, TryWrite],
        &[Load(0), Store(0), LoadStore(0), Add(0), Exchange(0), Or(0), Load(1), Store(1)],
        &[Wait, NotifyOne, NotifyOne, Lock(0)],
        &[WaitRacily, NotifyAll, NotifyAll, Load(0)],
        &[Send, TrySend, Receive, TryReceive, Hangup],
        &[Park, Unpark, Unpark, Meet, Add(1)],
    ];
    let ops = [rng.choice(families).unwrap(), rng.choice(families).unwrap()].concat();
    let lengths: &[usize] = if rng.bool() { &[2, 2] } else { &[2, 1, 1] };
    let mut has_parked = false;
    let mut threads = Vec::new();
    for (thread, &length) in lengths.iter().enumerate() {
        let drawn = std::iter::repeat_with(|| *rng.choice(&ops).unwrap());
        let allowed = drawn.filter(|&op| match op {
            // An exhaustive search tries one spurious wake-up in an execution.
            Park => thread == 0 && !std::mem::replace(&mut has_parked, true),
            Receive | TryReceive | Hangup => thread == 0,
            _ => true,
        });
        threads.push(allowed.take(length).collect());
    }
    Program { threads, channel_bound: rng.usize(..=1) }
}

fn compare(seed: u64, programs: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut equal, mut deadlocks) = (0, 0);
    for _ in 0..programs {
        let program = random_program(&mut rng);
        let explored = by_the_harness(&program, exhaustive());
        for check in [Check::new(Search::Loom), Check::new(Search::Loom).without_reduction()] {
            let by_loom = by_the_harness(&program, check);
            assert_eq!(explored, by_loom, "seed {seed}: loom disagrees on {program:?}");
        }
        let (witnessed, is_whole) = by_shuttle(&program);
        match (&explored, &witnessed) {
            (Some(explored), Some(witnessed)) => {
                let missed: Vec<_> = witnessed.difference(explored).collect();
                assert!(missed.is_empty(), "seed {seed}: missed {missed:?} of {program:?}");
            }
            (Some(_), None) => panic!("seed {seed}: missed the deadlock of {program:?}"),
            // Unlike std's channels, shuttle's never swallow an unpark.
            (None, Some(_)) if program.threads[0].contains(&Op::Park) => {}
            (None, Some(_)) => assert!(!is_whole, "seed {seed}: no deadlock is in {program:?}"),
            (None, None) => deadlocks += 1,
        }
        equal += u64::from(explored.is_some() && explored == witnessed);
    }
    println!("{programs} programs: {deadlocks} deadlock, {equal} have equal sets of behaviours");
    assert!(4 * equal >= programs && deadlocks > 0, "the witness shows too little");
}

#[test]
fn both_proofs_reach_every_behaviour_that_shuttle_does() {
    compare(1, 80);
}

#[test]
#[ignore = "runs for minutes"]
fn nightly_both_proofs_reach_every_behaviour_that_shuttle_does() {
    let seeds = crate::seeds::seeds(3_000);
    compare(seeds.start, seeds.end - seeds.start);
}
