//! What one thread is doing, read from the top of its stack.

use super::code::{is_jdk, is_library};
use crate::dump::{Frame, State, Thread};

/// What a thread waits on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    /// To enter `synchronized`.
    Monitor,
    /// A `java.util.concurrent` lock.
    Lock,
    /// A class that another thread initializes.
    Initializer,
    /// A connection, or another pooled object.
    Connection,
    /// A semaphore.
    Permit,
    /// The result of a task.
    Future,
    /// A latch.
    Latch,
    /// A barrier, a phaser or an exchanger.
    Barrier,
    /// Room in a queue.
    Put,
    /// An item from a queue.
    Take,
    /// The end of a thread or of a pool.
    End,
    /// Any other signal.
    Condition,
    /// It carries a virtual thread whose stack is not shown.
    Unseen,
}

impl Wait {
    /// How JSON spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Monitor => "monitor",
            Self::Lock => "lock",
            Self::Initializer => "initializer",
            Self::Connection => "connection",
            Self::Permit => "permit",
            Self::Future => "future",
            Self::Latch => "latch",
            Self::Barrier => "barrier",
            Self::Put => "put",
            Self::Take => "take",
            Self::End => "end",
            Self::Condition => "condition",
            Self::Unseen => "unseen",
        }
    }

    /// What threads that wait like this may have run out of.
    pub fn resource(self) -> &'static str {
        if self.is_for_holder() { self.name() } else { "pooled object" }
    }

    /// Whether it ends when a holder gives something back, and not when some task gets somewhere.
    pub fn is_for_holder(self) -> bool {
        matches!(
            self,
            Self::Monitor | Self::Lock | Self::Initializer | Self::Connection | Self::Permit
        )
    }
}

/// A wait, and how it is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Waiting {
    pub wait: Wait,
    pub timed: bool,
    /// A `ForkJoinPool` knows of it, and may start a spare.
    pub compensated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    /// Ready for a task.
    Idle,
    /// Running, asleep or in I/O: it needs no other thread.
    Working,
    Waiting(Waiting),
    /// Of no use to its pool, as an acceptor is, or not shown.
    Absent,
}

impl Activity {
    pub fn of(thread: &Thread) -> Self {
        let Some(top) = thread.stack.first() else {
            return if thread.truncated || thread.is_virtual {
                Self::Absent
            } else {
                Self::Working
            };
        };
        let near = || thread.stack.iter().take(20);
        let has = |end| near().any(|frame| frame.name.ends_with(end));
        let waiting = |wait, timed| Self::Waiting(Waiting { wait, timed, compensated: false });
        if ["ThreadPoolExecutor.getTask", "ForkJoinPool.awaitWork", ".idleJobPoll"]
            .into_iter()
            .any(has)
        {
            return Self::Idle;
        } else if ["ManagedSelector.select", "AbstractConnector$Acceptor.run", ".reservedWait"]
            .into_iter()
            .any(has)
        {
            return Self::Absent;
        } else if top.name == "jdk.internal.vm.Continuation.run" {
            return waiting(Wait::Unseen, false);
        } else if thread.state == Some(State::Blocked) {
            return waiting(Wait::Monitor, false);
        } else if !is_parked(top) {
            let initializing = thread.initializing.is_some();
            return if initializing { waiting(Wait::Initializer, false) } else { Self::Working };
        } else if thread.state == Some(State::Runnable) {
            return Self::Working;
        }

        // The outermost call that has a name says most: a connection pool waits on a queue, which waits on a condition.
        let calls = near().take_while(|frame| is_jdk(frame) || is_library(frame));
        let timed = thread.state == Some(State::TimedWaiting) || has(".parkNanos");
        match calls.filter_map(|frame| meaning(frame)).last() {
            Some(Some(wait)) => {
                let managed = (has(".managedBlock") && !has(".unmanagedBlock"))
                    || has("ForkJoinTask.awaitDone")
                    || has(".awaitJoin");
                let forks = || {
                    thread
                        .stack
                        .last()
                        .is_some_and(|frame| frame.name.ends_with("ForkJoinWorkerThread.run"))
                };
                Self::Waiting(Waiting { wait, timed, compensated: managed && forks() })
            }
            Some(None) => Self::Working,
            None if timed => Self::Working,
            None => waiting(Wait::Condition, false),
        }
    }

    pub fn waiting(self) -> Option<Waiting> {
        if let Self::Waiting(waiting) = self { Some(waiting) } else { None }
    }
}

fn is_parked(top: &Frame) -> bool {
    const STARTS: [&str; 5] = [
        "jdk.internal.misc.Unsafe.park",
        "sun.misc.Unsafe.park",
        "java.lang.Object.wait",
        "java.lang.VirtualThread.park",
        "jdk.internal.vm.Continuation.yield",
    ];
    STARTS.iter().any(|start| top.name.starts_with(start))
}

/// What a call waits on; `Some(None)` if that is time or the network.
fn meaning(frame: &Frame) -> Option<Option<Wait>> {
    let class = frame.class().rsplit('.').next()?.split('$').next()?;
    let wait = match (class, frame.method()) {
        ("Thread" | "VirtualThread", "sleep" | "sleepNanos")
        | ("Poller" | "NioSocketImpl" | "Http2Stream", _) => {
            return Some(None);
        }
        (
            "HikariPool" | "ConnectionPool" | "DruidDataSource",
            "getConnection" | "borrowConnection",
        )
        | ("ConcurrentBag", "borrow")
        | ("GenericObjectPool" | "GenericKeyedObjectPool", "borrowObject")
        | ("BasicResourcePool", "awaitAvailable")
        | ("PoolingHttpClientConnectionManager", "leaseConnection" | "get") => Wait::Connection,
        // Its future is for the network.
        ("HttpClientImpl", "send") => Wait::Condition,
        (_, "get" | "join") if class.contains("Future") => Wait::Future,
        ("FutureTask" | "ForkJoinTask", _) if frame.method().contains("wait") => Wait::Future,
        ("CompletableFuture", "waitingGet" | "timedGet")
        | ("ForkJoinPool", "awaitJoin")
        | ("ExecutorCompletionService", "take" | "poll")
        | ("DefaultPromise", "await" | "awaitUninterruptibly")
        | ("Await", "result" | "ready")
        | ("BlockingCoroutine", "joinBlocking")
        | (_, "blockingGet") => Wait::Future,
        ("CountDownLatch", "await") => Wait::Latch,
        ("CyclicBarrier" | "Phaser" | "Exchanger", _) => Wait::Barrier,
        ("Semaphore", _) => Wait::Permit,
        ("ReentrantLock" | "ReentrantReadWriteLock" | "StampedLock", _) => Wait::Lock,
        ("Thread", "join") | (_, "awaitTermination") => Wait::End,
        (_, "put" | "putLast" | "putFirst" | "offer") if is_queue(class) => Wait::Put,
        (_, "take" | "takeFirst" | "takeLast" | "poll" | "pollFirst") if is_queue(class) => {
            Wait::Take
        }
        ("Object", _) | ("AbstractQueuedSynchronizer", "await" | "awaitNanos") => Wait::Condition,
        _ => return None,
    };
    Some(Some(wait))
}

fn is_queue(class: &str) -> bool {
    class.ends_with("Queue") || class.ends_with("Deque")
}
