//! The few primitives that the harness takes from loom or shuttle, behind one set of types.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::PoisonError;

use corosensei::stack::DefaultStack;

/// The size of a thread's stack. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 1 << 20;

/// The checker that schedules the threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Loom,
    Shuttle,
}

pub enum Either<L, S> {
    Loom(L),
    Shuttle(S),
}

/// Evaluates the same code on either checker's type.
macro_rules! either {
    ($value:expr, $inner:ident => $code:expr) => {
        match $value {
            Either::Loom($inner) => $code,
            Either::Shuttle($inner) => $code,
        }
    };
}

/// Evaluates the same code with `$checker` standing for either crate.
macro_rules! on_engine {
    ($engine:expr, $checker:ident => $code:expr) => {
        match $engine {
            Engine::Loom => {
                use loom as $checker;
                Either::Loom($code)
            }
            Engine::Shuttle => {
                use shuttle as $checker;
                Either::Shuttle($code)
            }
        }
    };
}

pub type Lock = Either<loom::sync::Mutex<()>, shuttle::sync::Mutex<()>>;
pub type Guard<'a> = Either<loom::sync::MutexGuard<'a, ()>, shuttle::sync::MutexGuard<'a, ()>>;
pub type Joiner = Either<loom::thread::JoinHandle<()>, shuttle::thread::JoinHandle<()>>;
pub type Unparker = Either<loom::thread::Thread, shuttle::thread::Thread>;

self_cell::self_cell!(
    struct OwnedGuard {
        owner: Rc<Lock>,
        #[not_covariant]
        dependent: Guard,
    }
);

/// A lock that is held. Dropping this leaks it, since its execution may be over.
pub struct Held(ManuallyDrop<OwnedGuard>);

impl Held {
    pub fn new(lock: Rc<Lock>, acquire: fn(&Lock) -> Guard<'_>) -> Self {
        Self(ManuallyDrop::new(OwnedGuard::new(lock, |lock| acquire(lock))))
    }

    pub fn release(self) {
        drop(ManuallyDrop::into_inner(self.0));
    }
}

/// Runs a thread of loom's on a stack that later executions use again. loom's own are too small for
/// unoptimised code, and are mapped anew each time, so that every page touched is a fault.
pub fn on_a_kept_stack(body: impl FnOnce()) {
    thread_local!(static SPARES: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) });
    let new = || DefaultStack::new(STACK_BYTES).expect("there is memory for a stack");
    let mut stack = SPARES.with_borrow_mut(Vec::pop).unwrap_or_else(new);
    corosensei::on_stack(&mut stack, body);
    SPARES.with_borrow_mut(|spares| spares.push(stack));
}

pub fn shuttle_config() -> shuttle::Config {
    let mut config = shuttle::Config::new();
    config.stack_size = STACK_BYTES;
    config.failure_persistence = shuttle::FailurePersistence::None;
    config.max_steps = shuttle::MaxSteps::None;
    config.silence_warnings = true;
    config
}

impl Engine {
    /// The most threads that one execution may start, the first included.
    pub fn max_threads(self) -> usize {
        match self {
            Self::Loom => loom::MAX_THREADS,
            Self::Shuttle => 10_000,
        }
    }

    /// The most steps in one execution.
    pub fn max_steps(self) -> usize {
        match self {
            Self::Loom => 2_000,
            Self::Shuttle => 1_000_000,
        }
    }

    pub fn lock(self) -> Rc<Lock> {
        Rc::new(on_engine!(self, checker => checker::sync::Mutex::new(())))
    }

    pub fn spawn(self, body: impl FnOnce() + Send + 'static) -> Joiner {
        match self {
            Self::Loom => Either::Loom(loom::thread::spawn(|| on_a_kept_stack(body))),
            Self::Shuttle => Either::Shuttle(shuttle::thread::spawn(body)),
        }
    }

    pub fn unparker(self) -> Unparker {
        on_engine!(self, checker => checker::thread::current())
    }

    pub fn park(self) {
        on_engine!(self, checker => checker::thread::park());
    }
}

impl Lock {
    pub fn acquire(&self) -> Guard<'_> {
        match self {
            Self::Loom(lock) => Guard::Loom(lock.lock().unwrap_or_else(PoisonError::into_inner)),
            Self::Shuttle(lock) => {
                Guard::Shuttle(lock.lock().unwrap_or_else(PoisonError::into_inner))
            }
        }
    }

    /// Takes a free lock, for a thread that has done nothing since it was given its turn.
    ///
    /// loom has just chosen among the same threads, and would choose again here, which repeats
    /// every schedule once more for each wake-up in it.
    pub fn acquire_at_once(&self) -> Guard<'_> {
        let Self::Loom(_) = self else { return self.acquire() };
        in_the_same_step(|| self.acquire())
    }
}

/// Runs an operation of loom's that cannot block, and lets no other thread go first.
///
/// loom takes the races that it finds there back to its last choice of a thread, so no order of
/// the steps is lost. It does not document that, so its version is pinned, and
/// `tests/harness/witness.rs` compares the result with searches that do not rely on it.
pub fn in_the_same_step<R>(operation: impl FnOnce() -> R) -> R {
    loom::stop_exploring();
    let result = operation();
    loom::explore();
    result
}

impl Joiner {
    /// The harness catches every panic before it reaches the checker, so there is none to pass on.
    pub fn join(self) {
        either!(self, thread => drop(thread.join()));
    }
}

impl Unparker {
    pub fn unpark(&self) {
        either!(self, thread => thread.unpark());
    }
}
