//! The data of a search, and of its execution under way.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use poolproof::Stats;
use poolproof::state::Rule;
use poolproof::sync::checked::hook::{Kind, Local, Role};

use crate::engine::{Engine, Held, Joiner, Lock, Unparker};
use crate::faults::Injector;
use crate::notes::{Note, Record, Strand};
use crate::replay::Replay;

pub struct Execution {
    pub setting: Setting,
    pub state: State,
}

/// What lasts for all the executions of a search.
pub struct Setting {
    pub engine: Engine,
    pub injector: Injector,
    pub needs: Needs,
    /// Whether [`Lock::acquire_at_once`] is used.
    pub shortcut: bool,
    /// Rises with every step, for the thread that watches the search.
    pub pulse: Arc<AtomicU64>,
    pub seen: Seen,
    /// In a replay, what the next atomic operations read.
    pub loads: VecDeque<u64>,
}

/// What some execution did.
#[derive(Default)]
pub struct Seen {
    pub reached: BTreeSet<&'static str>,
    pub kinds: BTreeSet<Kind>,
    pub full_pool: bool,
}

/// What makes a search dearer, and so is off until the workload shows that it needs it. The search
/// then starts again. Up to that point an execution is the same either way, so nothing is missed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Needs {
    /// How many atomics the first thread makes in advance: loom wants each made before all its uses.
    pub atomics: usize,
    /// An atomic is loaded, and loom loses the races of loads.
    pub loads: bool,
    /// A thread asks whether a lock is free or a thread has ended, so those events must be steps.
    pub polls: bool,
}

/// Is told of each submission: the rule that applied, and the counts after it.
type Watcher = Rc<dyn Fn(Rule, &Stats)>;

/// What each execution starts afresh.
#[derive(Default)]
pub struct State {
    /// An object with a lower serial number was used before this execution.
    pub first_serial: u64,
    /// The thread that is running.
    pub current: usize,
    pub threads: Vec<ThreadState>,
    pub unfinished: usize,
    /// The thread in [`wait_until_idle`](crate::wait_until_idle).
    pub awaiting_idle: Option<usize>,
    /// From an object's serial number to its index in `objects` and in `record`.
    pub indices: BTreeMap<u64, usize>,
    pub objects: Vec<ObjectState>,
    pub spare_atomics: Vec<Rc<LoomAtomic>>,
    pub reached: Vec<&'static str>,
    pub replay: Replay,
    pub record: Record,
    pub judges: Vec<Box<dyn FnOnce()>>,
    pub watchers: Vec<Watcher>,
    /// loom's race detector for each [`Plain`](crate::Plain).
    pub cells: Vec<loom::cell::UnsafeCell<()>>,
}

/// A lock, a condition variable or an atomic. Each uses the fields that it needs.
#[derive(Default)]
pub struct ObjectState {
    /// The checker's lock, on which the steps of this object are taken.
    pub lock: Option<Rc<Lock>>,
    /// Present while a thread holds `lock` across steps.
    pub held: Option<Held>,
    /// The threads that wait for a change, oldest first.
    pub waiters: VecDeque<usize>,
    pub is_exclusive: bool,
    pub waiting_writers: usize,
    /// The locks that were held at every use of a condition variable that takes no steps.
    pub guards: Option<Vec<usize>>,
    pub atomic: Option<AtomicState>,
}

pub struct AtomicState {
    pub initial: u64,
    pub latest: u64,
    /// After a plain store, loom can let even a read-modify-write read an older value.
    pub was_stored: bool,
    pub loom: Option<Rc<LoomAtomic>>,
}

pub struct LoomAtomic {
    /// The value, less the initial one.
    pub offset: loom::sync::atomic::AtomicU64,
    /// Touched after each operation, if the search [needs](Needs::loads) it.
    pub shadow: Option<loom::sync::atomic::AtomicU64>,
}

#[derive(Default)]
pub struct ThreadState {
    pub local: Rc<Local>,
    pub status: Status,
    /// The locks that it holds.
    pub locks: Vec<usize>,
    pub last_lock: usize,
    /// It has made a submission under that lock.
    pub admitting: bool,
    /// Until it is joined.
    pub joiner: Option<Joiner>,
    pub joined: bool,
    /// Orders its end with the questions whether it has ended.
    pub exit: Option<Rc<Lock>>,
    pub has_exited: bool,
    /// It has started or woken, and done nothing since that another thread could see.
    pub just_scheduled: bool,
    pub under_next_lock: Vec<Box<dyn FnOnce()>>,
    pub sites_passed: u32,
}

#[derive(Default)]
pub enum Status {
    /// It can run, or is waiting for one of the checker's locks.
    #[default]
    Active,
    Parked(Unparker),
    Joining(usize),
    Ended,
}

impl State {
    /// Whether every thread but `except` has ended, or will not move unless another does.
    pub fn is_idle(&self, except: usize) -> bool {
        self.threads.iter().enumerate().all(|(number, thread)| match thread.status {
            _ if number == except => true,
            Status::Active => false,
            Status::Joining(other) => !matches!(self.threads[other].status, Status::Ended),
            Status::Parked(_) | Status::Ended => true,
        })
    }

    pub fn thread(&mut self) -> &mut ThreadState {
        &mut self.threads[self.current]
    }

    pub fn strand(&mut self) -> &mut Strand {
        &mut self.record.threads[self.current]
    }

    /// Records what the running thread did, and returns the note's number.
    pub fn note(&mut self, note: Note) -> usize {
        self.record.notes.push((self.current, note));
        self.record.notes.len() - 1
    }

    /// Counts a thread that is about to start, and returns its number.
    pub fn add_thread(&mut self, role: Role) -> usize {
        self.unfinished += 1;
        self.threads.push(ThreadState::default());
        self.record.threads.push(Strand { role, waits: None });
        self.threads.len() - 1
    }
}
