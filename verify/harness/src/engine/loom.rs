//! Systematic search, by loom.
//!
//! The workload's threads are loom's, and each step is an operation on an object of loom's, so loom
//! finds the races, chooses the schedules and reports deadlocks. A mutex maps to a loom mutex,
//! which is held for as long as the workload holds the mutex. An atomic maps to a loom atomic that
//! holds the position of each store, so loom also chooses which store a load reads. Any other step
//! briefly takes a loom mutex, because loom's own `try_lock`, `RwLock` and `Condvar` miss
//! schedules.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::mem::{self, ManuallyDrop};
use std::panic;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

use corosensei::stack::DefaultStack;
use loom::sync::atomic::AtomicUsize;
use loom::sync::{Mutex, MutexGuard};
use poolproof_std::hook::Kind;

use super::{Engine, STACK_BYTES, run_to_end};
use crate::execution::{self, Execution, Limit, with};
use crate::model::{Action, Op, State, Status};
use crate::replay::FaultSite;
use crate::run::Run;

pub const MOST_STEPS: usize = 2_000;

#[derive(Default)]
pub struct Loom {
    /// Where this search has its fault.
    fault: Option<FaultSite>,
    /// Every site at which the search could have had a fault.
    fault_sites: BTreeSet<FaultSite>,
    threads: Vec<LoomThread>,
    objects: Vec<LoomObject>,
    spare_atomics: Vec<Rc<LoomAtomic>>,
    /// The position of the store that the last load read.
    loaded: usize,
}

struct LoomThread {
    joiner: Option<loom::thread::JoinHandle<()>>,
    parked: Option<loom::thread::Thread>,
    /// The thread has started or woken, and has since done nothing that another thread could see.
    just_scheduled: bool,
    /// The ordering of its next atomic operation.
    order: Ordering,
}

#[derive(Default)]
struct LoomObject {
    lock: Option<Rc<Mutex<()>>>,
    /// Dropping this field leaks the guard, because the guard's execution may be over.
    held: Option<ManuallyDrop<HeldMutex>>,
    atomic: Option<Rc<LoomAtomic>>,
}

/// loom remembers only an atomic's last access, so a thread's own load hides the race of its store
/// with another's load. A failed exchange on `shadow` makes every two operations race, and orders no
/// memory.
struct LoomAtomic {
    position: AtomicUsize,
    shadow: AtomicUsize,
}

type Guard<'a> = MutexGuard<'a, ()>;

self_cell::self_cell!(
    struct HeldMutex {
        owner: Rc<Mutex<()>>,
        #[not_covariant]
        dependent: Guard,
    }
);

/// Searches once with no fault, and then once for each site at which a fault could have happened.
pub fn search(run: &Run, bound: Option<usize>) -> Execution {
    execution::host(run, Engine::Loom(Loom::default()), || {
        search_once(run, bound);
        for site in with_loom(|loom, _| mem::take(&mut loom.fault_sites)) {
            with_loom(|loom, _| loom.fault = Some(site));
            search_once(run, bound);
        }
    })
}

fn search_once(run: &Run, bound: Option<usize>) {
    // `new` fills the fields from the environment, and several fields end a search without a failure.
    let mut loom = loom::model::Builder::new();
    loom.max_threads = loom::MAX_THREADS;
    // A step takes at most four branches, so the harness meets its own limit first.
    loom.max_branches = 6 * MOST_STEPS;
    loom.max_permutations = None;
    loom.max_duration = None;
    loom.preemption_bound = bound;
    loom.checkpoint_file = None;
    loom.checkpoint_interval = usize::MAX;
    loom.expect_explicit_explore = false;
    loom.location = false;
    loom.log = false;

    let (workload, atomics) = (Arc::clone(&run.workload), run.refinements.loom_atomics);
    loom.check(move || {
        if !with(Execution::begin) {
            panic::resume_unwind(Box::new("stopped"));
        }
        with_loom(|loom, _| {
            loom.threads = vec![LoomThread::new()];
            loom.objects.clear();
            loom.spare_atomics = (0..atomics).map(|_| Rc::new(LoomAtomic::new())).collect();
        });
        run_thread(0, &*workload);
    });
}

fn with_loom<R>(borrow: impl FnOnce(&mut Loom, &mut State) -> R) -> R {
    with(|Execution { engine, state, .. }| {
        let Engine::Loom(loom) = engine else { unreachable!("this engine is running") };
        borrow(loom, state)
    })
}

/// Runs a thread on a stack that later executions use again. loom's own stacks are too small for
/// unoptimised code, and are mapped anew each time, so that every page touched is a fault.
fn run_thread(me: usize, body: impl FnOnce()) {
    thread_local!(static SPARES: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) });
    let new = || DefaultStack::new(STACK_BYTES).expect("there is memory for a stack");
    let mut stack = SPARES.with_borrow_mut(Vec::pop).unwrap_or_else(new);
    corosensei::on_stack(&mut stack, || {
        run_to_end(me, body);
        unpark_enabled();
    });
    SPARES.with_borrow_mut(|spares| spares.push(stack));
}

pub fn spawn(thread: usize, body: Box<dyn FnOnce() + Send>) {
    let joiner = Some(loom::thread::spawn(move || run_thread(thread, body)));
    with_loom(|loom, state| {
        loom.threads[state.current].just_scheduled = false;
        loom.threads.push(LoomThread { joiner, ..LoomThread::new() });
    });
}

/// Whether this operation takes a loom mutex and keeps holding that mutex.
fn holds_looms_mutex(state: &State, op: Op) -> bool {
    matches!(op.action, Action::Acquire(_))
        && match state.record.objects[op.object].kind {
            Kind::RwLock => false,
            Kind::Mutex => !state.has_fine_steps,
            _ => true,
        }
}

fn unpark_enabled() {
    with_loom(|loom, state| {
        if !state.can_any_move() {
            state.wake_on_idle();
        }
        for (number, (parker, thread)) in loom.threads.iter_mut().zip(&state.threads).enumerate() {
            let can_go = |_: &mut _| {
                state.is_enabled(number)
                    || (thread.status == Status::Ready && holds_looms_mutex(state, thread.next))
            };
            parker.parked.take_if(can_go).inspect(loom::thread::Thread::unpark);
        }
    });
}

fn park(me: usize) {
    with_loom(|loom, _| loom.threads[me].parked = Some(loom::thread::current()));
    loom::thread::park();
    with_loom(|loom, _| loom.threads[me].just_scheduled = true);
}

pub fn wait_for_turn(me: usize) {
    unpark_enabled();
    while !execution::is_over() {
        let (op, status) = with(|it| (it.state.threads[me].next, it.state.threads[me].status));
        if status == Status::Ready && attempt(me, op) {
            return;
        }
        park(me);
    }
}

/// Takes loom's step for an operation, and says whether the operation is possible.
fn attempt(me: usize, op: Op) -> bool {
    let object = op.object;
    if matches!(op.action, Action::Proceed | Action::Yield) {
        return true;
    }
    let just_scheduled = with_loom(|loom, _| mem::take(&mut loom.threads[me].just_scheduled));
    match op.action {
        Action::Join(thread) => {
            let joiner = with_loom(|loom, _| loom.threads[thread].joiner.take());
            drop(joiner.expect("a thread is joined once").join());
        }
        Action::Load { .. } => {
            let Some(atomic) = atomic(object) else { return true };
            let loaded = atomic.position.load(with_loom(|loom, _| loom.threads[me].order));
            in_the_same_step(|| atomic.race());
            with_loom(|loom, _| loom.loaded = loaded);
        }
        Action::Write { .. } | Action::Exchange { .. } => {
            _ = atomic(object).inspect(|it| it.race())
        }
        _ if with(|execution| holds_looms_mutex(&execution.state, op)) => {
            // loom has just chosen among the same threads, and would choose again here, which
            // repeats every schedule once more for each wake-up in it.
            let at_once = just_scheduled && with(|it| it.run.check.reduces && it.state.allows(op));
            let take =
                || HeldMutex::new(lock(object), |lock| lock.lock().expect("none is poisoned"));
            let held = if at_once { in_the_same_step(take) } else { take() };
            with_loom(|loom, _| loom.object(object).held = Some(ManuallyDrop::new(held)));
        }
        _ => drop(lock(object).lock()),
    }
    with(|execution| execution.state.allows(op))
}

fn lock(object: usize) -> Rc<Mutex<()>> {
    with_loom(|loom, _| Rc::clone(loom.object(object).lock.get_or_insert_default()))
}

/// Returns `None` if the search has to start again with more atomics.
fn atomic(object: usize) -> Option<Rc<LoomAtomic>> {
    let atomic = with_loom(|loom, _| {
        let own = loom.object(object).atomic.take().or_else(|| loom.spare_atomics.pop());
        loom.object(object).atomic.clone_from(&own);
        own
    });
    with(|execution| {
        execution.seen.limits.insert(Limit::LoomMemory);
        if atomic.is_none() {
            execution
                .restart(|refinements| refinements.loom_atomics += refinements.loom_atomics.max(2));
        }
    });
    atomic
}

/// Runs a loom operation that cannot block, and lets no other thread go first.
///
/// loom takes the races that it finds there back to its last choice of a thread, so no order of
/// the steps is lost. loom does not document this, so its version is pinned, and
/// `tests/harness/witness.rs` compares the result with searches that do not rely on this behaviour.
fn in_the_same_step<R>(operation: impl FnOnce() -> R) -> R {
    loom::stop_exploring();
    let result = operation();
    loom::explore();
    result
}

pub fn park_permanently() {
    if panic::catch_unwind(loom::thread::park).is_err() {
        leave();
    }
}

/// loom raises a deadlock on the stack of the last thread to block. Going back to its scheduler
/// from there makes loom stop, without unwinding that stack.
pub fn leave() {
    if with(|execution| matches!(execution.engine, Engine::Loom(_))) {
        #[allow(deprecated, reason = "it is the call by which loom itself switches threads")]
        generator::yield_with(());
    }
}

impl LoomThread {
    fn new() -> Self {
        Self { joiner: None, parked: None, just_scheduled: true, order: Relaxed }
    }
}

impl LoomAtomic {
    fn new() -> Self {
        let position = AtomicUsize::new(0);
        // Otherwise loom would offer a `SeqCst` load the initial value after a `SeqCst` store.
        in_the_same_step(|| position.store(0, SeqCst));
        Self { position, shadow: AtomicUsize::new(0) }
    }

    fn race(&self) {
        _ = self.shadow.compare_exchange(1, 0, Relaxed, Relaxed);
    }
}

impl Loom {
    fn object(&mut self, index: usize) -> &mut LoomObject {
        self.objects.resize_with(self.objects.len().max(index + 1), LoomObject::default);
        &mut self.objects[index]
    }

    pub fn fault(&mut self, site: FaultSite) -> bool {
        self.fault_sites.insert(site);
        self.fault == Some(site)
    }

    pub fn loaded(&self) -> usize {
        self.loaded
    }

    pub fn released(&mut self, lock: usize) {
        drop(self.object(lock).held.take().map(ManuallyDrop::into_inner));
    }

    pub fn initialised(&mut self, atomic: usize) {
        self.object(atomic).atomic = None;
    }

    pub fn will_use(&mut self, thread: usize, order: Ordering) {
        self.threads[thread].order = order;
    }

    pub fn stored(&mut self, atomic: usize, position: usize, order: Ordering, is_update: bool) {
        let atomic = self.object(atomic).atomic.as_ref().expect("the step made it");
        in_the_same_step(|| match is_update {
            true => _ = atomic.position.swap(position, order),
            false => atomic.position.store(position, order),
        });
    }
}
