//! What a thread is doing, and the kinds of wait.

use serde::Deserialize;
use strum::IntoStaticStr;

/// What a thread waits for. JSON and the table of libraries use these names in lower case.
///
/// The order matters: the variants up to `Load` are the waits for which
/// [`is_for_holder`](Self::is_for_holder) is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Wait {
    /// The monitor of an object.
    Monitor,
    /// Any other lock.
    Lock,
    /// A class that another thread initializes.
    Initializer,
    /// A connection, or another pooled object.
    Connection,
    /// Either the response to an HTTP request or a connection to send the request on. The stack
    /// does not show which.
    Exchange,
    /// A permit of a semaphore.
    Permit,
    /// A free slot under a limit on concurrent tasks.
    Slot,
    /// A cache entry that another thread loads.
    Load,
    /// The result of a task.
    Future,
    /// A latch or a wait group.
    Latch,
    /// A barrier, a phaser or an exchanger.
    Barrier,
    /// Room in a queue or a channel.
    Put,
    /// An item from a queue. An idle consumer waits like this.
    Take,
    /// A message on a channel, which is the usual way to wait for a result where there are no futures.
    Message,
    /// The end of a thread or of a pool.
    End,
    /// The response to a request that the thread has sent over the network.
    Response,
    /// A condition that the thread checks between sleeps.
    Poll,
    /// Anything else: the thread is blocked, in a way that is not in the table of libraries.
    Condition,
    /// The thread carries a virtual thread whose stack is not shown.
    Unseen,
}

impl Wait {
    /// Returns the wait's name in JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Returns the name of the resource that threads with this wait may have run out of.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Exchange => "connection",
            _ if self.is_for_holder() => self.name(),
            _ => "pooled object",
        }
    }

    /// Returns whether the wait ends when another thread releases a resource, rather than when a
    /// task makes progress.
    pub fn is_for_holder(self) -> bool {
        self <= Self::Load
    }
}

/// The details of a thread's wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// What the thread waits for.
    pub wait: Wait,
    /// Whether the wait has a time-out.
    pub timed: bool,
    /// Whether the thread's pool knows about the wait and may start a spare worker, as a
    /// `ForkJoinPool` does.
    pub compensated: bool,
}

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The thread is ready for a task.
    Idle,
    /// The thread is running, sleeping or doing I/O, so it needs no other thread.
    Working,
    /// The thread cannot continue until another thread acts.
    Waiting(Waiting),
    /// The thread does not count towards its pool: either it never runs tasks, like a server's
    /// acceptor, or its stack is not shown.
    Unavailable,
}

impl Activity {
    /// Returns a wait with no time-out and no spare worker.
    pub fn waiting_for(wait: Wait) -> Self {
        Self::Waiting(Waiting { wait, timed: false, compensated: false })
    }

    /// The wait, if the thread waits.
    pub fn waiting(self) -> Option<Waiting> {
        if let Self::Waiting(waiting) = self { Some(waiting) } else { None }
    }
}
