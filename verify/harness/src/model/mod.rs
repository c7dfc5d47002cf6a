//! What each lock, condition variable, atomic and thread does, whichever engine schedules them.
//!
//! Each submodule implements one kind of primitive. A function there first calls
//! [`step`](crate::execution::step) to wait for its turn, and then changes the [`State`].

pub mod arcs;
pub mod atomics;
pub mod cells;
pub mod channels;
pub mod clock;
pub mod condvars;
pub mod locks;
pub mod loops;
pub mod op;
pub mod threads;

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::Location;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr, thread};

use poolproof::Stats;
use poolproof::state::Rule;
use poolproof_std::hook::{Access, Copied, Kind, Locals, Object, Role, Site};

use self::clock::{Clock, MOST_TRACKED_THREADS, Ticks};
pub use self::op::{Action, Op};
use crate::execution::{Failure, Observations, Sample, give_up, with};
use crate::replay::{FaultSite, Replay};
use crate::report::notes::{
    Awaited, Note, ObjectRecord, Record, ThreadRecord, is_users_lock, noun,
};

/// Sleeps and time-outs whose deadlines are this close, in nanoseconds, can end in either order.
const SIMULTANEOUS: u64 = 1_000_000;

/// A function that is called after each submission, with the rule that applied and the pool's counts.
type Watcher = Rc<dyn Fn(Rule, &Stats)>;

/// The state of one execution.
#[derive(Default)]
pub struct State {
    /// The serial number of the first of `objects`. The other objects' numbers follow in order.
    first_serial: u64,
    /// See [`Refinements::fine_steps`](crate::run::Refinements::fine_steps).
    pub has_fine_steps: bool,
    /// False once there are too many threads or events for the clocks. Every load then reads the
    /// latest value, and no data race is found.
    pub tracks_memory: bool,
    /// The thread that is running.
    pub current: usize,
    /// The running thread is starting another, so shuttle must not switch threads.
    pub is_spawning: bool,
    pub threads: Vec<ThreadState>,
    pub unfinished: usize,
    /// The execution has passed, although background threads may be left.
    pub is_complete: bool,
    pub objects: Vec<ObjectState>,
    /// The index in `objects` of each shared `Arc`, by the address of its value.
    pub arcs: BTreeMap<usize, usize>,
    pub cells: cells::Cells,
    pub statics: BTreeMap<(usize, usize), Copied>,

    /// Every step so far.
    pub trail: Vec<Step>,
    /// How many of the last steps the running thread took in a row.
    pub steps_alone: usize,
    pub faults: Vec<FaultSite>,
    pub choices: Vec<(u32, u32)>,
    pub choice_points: u32,

    pub reached: Vec<&'static str>,
    /// A systematic search takes no notes, since it replays a failure before reporting it.
    pub takes_notes: bool,
    pub record: Record,
    pub final_checks: Vec<Box<dyn FnOnce()>>,
    pub watchers: Vec<Watcher>,
}

/// A step that a thread took.
#[derive(Clone, Copy)]
pub struct Step {
    pub thread: usize,
    pub op: Op,
    pub at: Site,
    /// What an atomic operation read or stored, or how many threads a notification woke.
    pub value: u64,
    /// What an atomic operation left in the atomic, if that differs from what it held.
    pub written: Option<u64>,
    /// A load read a value that is not the latest.
    pub is_stale: bool,
    /// Another thread could notice that the step happened.
    pub changes: bool,
    /// The thread had yielded, spun or timed out since its last step.
    pub follows_a_pause: bool,
    /// The step only repeats an iteration of a loop that waits.
    pub repeats: bool,
    /// How many locks the thread held before the step.
    pub locks_held: usize,
}

/// A lock, a condition variable, an atomic, an `Arc` or a channel. Each kind uses only some fields.
#[derive(Default)]
pub struct ObjectState {
    pub address: usize,
    /// What an acquiring thread synchronises with.
    pub released: Clock,
    /// What the readers of a read-write lock released. Only a writer synchronises with this clock.
    pub released_by_readers: Clock,
    /// The steps in which those releases happened.
    pub release_steps: Ticks,
    pub reader_release_steps: Ticks,
    /// A thread holds the lock exclusively, or is a writer that waits for `readers` to leave.
    pub is_exclusive: bool,
    pub readers: usize,
    /// The threads that wait for a notification, oldest first.
    pub waiters: VecDeque<usize>,
    /// The lock that was held at every use of a condition variable that takes no steps.
    pub guard: Option<usize>,
    pub history: atomics::History,
    pub strong: usize,
    pub ends: Option<Box<[channels::EndHistory; 2]>>,
}

pub struct ThreadState {
    pub status: Status,
    /// The operation that the thread has announced. `at` is its place in the source.
    pub next: Op,
    pub at: Site,
    /// The engine should first try the schedules in which this thread goes last.
    pub can_wait: bool,
    pub has_paused: bool,
    pub repeats: bool,
    /// What a [spinning](Status::Spinning) thread reads in each iteration.
    pub watched: Vec<usize>,

    pub clock: Clock,
    pub fences: atomics::Fences,
    /// The last cell that the thread has used in this step.
    pub last_cell: Option<(usize, usize)>,
    /// For each thread, the number of its last step that this thread depends on.
    /// Only the harness's own search keeps this up to date.
    pub depends_on: Ticks,

    pub locals: Rc<Locals>,
    pub is_unwinding: bool,
    /// The locks that the thread holds.
    pub locks: Vec<(usize, Access)>,
    pub last_lock: usize,
    /// The thread has made a submission while holding `last_lock`.
    pub admitting: bool,
    pub under_next_lock: Vec<Box<dyn FnOnce()>>,
    /// The object that orders the thread's end with other threads' calls of `is_finished`.
    pub exit: usize,
    pub has_exited: bool,
    pub joined: bool,
    pub fault_sites: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// The thread runs, or will run as soon as its next operation is possible.
    Ready,
    AwaitsNotification,
    /// The thread waits for a notification, or until nothing can move and this deadline is the
    /// earliest.
    AwaitsDeadline(u64),
    AwaitsIdle,
    /// The thread is in a loop that waits, and nothing that the loop reads has changed.
    Spinning,
    Ended,
}

impl ObjectState {
    pub fn is_free(&self, access: Access) -> bool {
        !self.is_exclusive && (access == Access::Shared || self.readers == 0)
    }
}

impl State {
    pub fn new(first_serial: u64, takes_notes: bool) -> Self {
        Self { first_serial, takes_notes, ..Self::default() }
    }

    /// Starts a new execution with one thread, and reuses the last execution's memory.
    pub fn reset(&mut self, has_fine_steps: bool) {
        self.first_serial += self.objects.len() as u64;
        (self.has_fine_steps, self.tracks_memory) = (has_fine_steps, true);
        (self.current, self.unfinished, self.steps_alone, self.choice_points) = (0, 0, 0, 0);
        self.is_complete = false;
        self.threads.clear();
        self.objects.clear();
        self.arcs.clear();
        self.cells.clear();
        self.statics.clear();
        self.trail.clear();
        self.faults.clear();
        self.choices.clear();
        self.reached.clear();
        self.record.clear();
        self.add_object(Kind::Atomic, Location::caller());
        self.add_thread(Role::Client("submitter".to_owned()), Location::caller());
    }

    #[inline]
    pub fn thread(&mut self) -> &mut ThreadState {
        &mut self.threads[self.current]
    }

    pub fn thread_record(&mut self) -> &mut ThreadRecord {
        &mut self.record.threads[self.current]
    }

    /// The step under way.
    pub fn step(&mut self) -> &mut Step {
        self.trail.last_mut().expect("a running thread has taken a step")
    }

    /// Records what the running thread did, and returns the note's number.
    #[inline(always)]
    pub fn note(&mut self, note: Note) -> usize {
        let number = self.record.notes.len();
        if self.takes_notes {
            self.record.notes.push((self.current, note));
        }
        number
    }

    pub fn add_object(&mut self, kind: Kind, made: Site) -> usize {
        self.record.objects.push(ObjectRecord { kind, made, holders: Vec::new() });
        // Unlike `push`, this builds the large value in place.
        self.objects.resize_with(self.objects.len() + 1, ObjectState::default);
        self.objects.len() - 1
    }

    /// Adds a thread that the running thread is about to start, and returns its number.
    pub fn add_thread(&mut self, role: Role, at: Site) -> usize {
        let number = self.threads.len();
        let (mut clock, depends_on) = match number {
            0 => Default::default(),
            _ => (self.release(), self.thread().depends_on),
        };
        self.tracks_memory &= number < MOST_TRACKED_THREADS;
        clock.ticks.0.get_mut(number).into_iter().for_each(|tick| *tick = 1);
        let exit = if self.has_fine_steps { self.add_object(Kind::Thread, at) } else { op::FENCES };
        self.threads.push(ThreadState {
            status: Status::Ready,
            next: Action::Proceed.alone(),
            at,
            can_wait: false,
            has_paused: false,
            repeats: false,
            watched: Vec::new(),
            clock,
            fences: atomics::Fences::default(),
            last_cell: None,
            depends_on,
            locals: Rc::default(),
            is_unwinding: false,
            locks: Vec::new(),
            last_lock: 0,
            admitting: false,
            under_next_lock: Vec::new(),
            exit,
            has_exited: false,
            joined: false,
            fault_sites: 0,
        });
        self.record.threads.push(ThreadRecord { role, waits: None });
        self.unfinished += 1;
        number
    }

    /// Returns the running thread's clock for others to acquire, and advances the thread past it.
    #[inline]
    pub fn release(&mut self) -> Clock {
        let clock = &mut self.threads[self.current].clock;
        let released = *clock;
        if let Some(tick) = clock.ticks.0.get_mut(self.current) {
            self.tracks_memory &= *tick < i16::MAX;
            *tick = tick.saturating_add(1);
        }
        released
    }

    /// std knows only whether some thread that shares this real thread is unwinding.
    pub fn is_unwinding(&self) -> bool {
        thread::panicking()
            && (self.threads[self.current].is_unwinding
                || self.threads.iter().all(|thread| !thread.is_unwinding))
    }

    #[inline]
    pub fn announce(&mut self, next: Op, at: Site) {
        let is_unwinding = self.is_unwinding();
        let thread = self.thread();
        (thread.next, thread.at, thread.is_unwinding) = (next, at, is_unwinding);
    }

    #[inline(always)]
    pub fn begin_step(&mut self) {
        let me = self.current;
        let is_alone = self.trail.last().is_some_and(|step| step.thread == me);
        self.steps_alone = if is_alone { self.steps_alone + 1 } else { 1 };
        let thread = &mut self.threads[me];
        (thread.can_wait, thread.last_cell) = (false, None);
        self.trail.push(Step {
            thread: me,
            op: thread.next,
            at: thread.at,
            value: 0,
            written: None,
            is_stale: false,
            changes: !matches!(thread.next.action, Action::Proceed | Action::Yield),
            follows_a_pause: mem::take(&mut thread.has_paused),
            repeats: mem::take(&mut thread.repeats),
            locks_held: thread.locks.len(),
        });
    }

    /// Lets a blocked thread go on, because of the step under way.
    pub fn wake(&mut self, thread: usize) {
        let depends_on = self.thread().depends_on;
        let woken = &mut self.threads[thread];
        if matches!(woken.status, Status::AwaitsNotification | Status::AwaitsDeadline(_)) {
            woken.status = Status::Ready;
            woken.depends_on.join(&depends_on);
            if is_users_lock(self.record.objects[woken.next.object].kind) {
                let awaited = Awaited::Object(woken.next.object);
                self.record.threads[thread].waits = Some((awaited, woken.at));
            }
        }
    }

    pub fn can_any_move(&self) -> bool {
        (0..self.threads.len()).any(|thread| self.is_enabled(thread))
    }

    /// Called when no thread can move. Wakes the threads that waited for that, and says whether
    /// there were any. If there were none, the execution has ended or is deadlocked.
    pub fn wake_on_idle(&mut self) -> bool {
        let deadline = |thread: &ThreadState| match thread.status {
            Status::AwaitsDeadline(deadline) => Some(deadline),
            _ => None,
        };
        let numbers = 0..self.threads.len();
        let awaits_idle = |&number: &usize| self.threads[number].status == Status::AwaitsIdle;
        let woken: Vec<_> = if let Some(number) = numbers.clone().find(awaits_idle) {
            vec![number]
        } else if let Some(earliest) = self.threads.iter().filter_map(deadline).min() {
            let is_due = |due: u64| due <= earliest.saturating_add(SIMULTANEOUS);
            numbers.filter(|&number| deadline(&self.threads[number]).is_some_and(is_due)).collect()
        } else {
            loops::longest_spinning(self).into_iter().collect()
        };
        let (mut clock, mut depends_on) = (Clock::default(), Ticks::default());
        for thread in &self.threads {
            clock.join(&thread.clock);
            depends_on.join(&thread.depends_on);
        }
        for &number in &woken {
            let thread = &mut self.threads[number];
            if mem::replace(&mut thread.status, Status::Ready) == Status::AwaitsIdle {
                thread.clock.join(&clock);
            }
            (thread.clock.time, thread.depends_on) = (clock.time, depends_on);
        }
        !woken.is_empty()
    }

    /// Whether two threads used one object, other than to start, join and hold references.
    pub fn has_sharing(&self) -> bool {
        let mut first_users = vec![None; self.objects.len()];
        self.trail.iter().any(|&Step { thread, op, .. }| {
            let is_incidental = match self.record.objects[op.object].kind {
                Kind::Thread => op.action != Action::AskIfEnded && op.action != Action::Exit,
                Kind::Arc => !self.has_fine_steps,
                _ => op.object == op::FENCES,
            };
            !is_incidental && *first_users[op.object].get_or_insert(thread) != thread
        })
    }

    /// Returns advice if the workload's closure has already returned, and otherwise an empty string.
    pub fn hint_at_background_threads(&self) -> &'static str {
        match self.threads[0].status {
            Status::Ended => {
                " If threads are meant to outlive the workload, use `Check::allow_background_threads`."
            }
            _ => "",
        }
    }

    pub fn replay(&self) -> Replay {
        Replay {
            steps: self.trail.iter().map(|step| step.thread as u32).collect(),
            loads: Vec::new(),
            faults: self.faults.clone(),
            choices: self.choices.clone(),
            fine_steps: self.has_fine_steps,
        }
    }

    /// Values are left out of the fingerprint, since they can be addresses.
    pub fn sample(&self) -> Sample {
        let mut hasher = DefaultHasher::new();
        self.trail.iter().for_each(|step| (step.op.object, step.at.line()).hash(&mut hasher));
        self.reached.hash(&mut hasher);
        Sample { replay: self.replay(), fingerprint: hasher.finish() }
    }
}

/// The object's index in this execution. An object that was used before the execution is refused,
/// since what it holds would make executions differ in more than their schedule.
#[inline(always)]
pub fn index(object: &Object) -> usize {
    let index = with(|execution| {
        let state = &mut execution.state;
        let index = match object.serial.load(Relaxed) {
            0 => register(object, state, &mut execution.seen),
            serial => serial.wrapping_sub(state.first_serial).try_into().ok()?,
        };
        state.objects.get_mut(index)?.address = ptr::from_ref(object).addr();
        Some(index)
    });
    index.unwrap_or_else(|| refuse(object))
}

/// Gives an object its index and its serial number, at its first use.
#[inline(never)]
fn register(object: &Object, state: &mut State, seen: &mut Observations) -> usize {
    seen.kinds.insert(object.kind);
    let index = state.add_object(object.kind, object.made);
    object.serial.store(state.first_serial + index as u64, Relaxed);
    index
}

#[cold]
fn refuse(object: &Object) -> ! {
    let history = match object.serial.load(Relaxed) {
        Object::UNCHECKED => "is also used outside the check",
        _ => "was kept from an earlier execution",
    };
    give_up(Failure::Refusal(format!(
        "the {} made at {} {history}; make it inside the workload, or use it only through \
         `poolproof_harness::unchecked`",
        noun(object.kind),
        object.made
    )))
}
