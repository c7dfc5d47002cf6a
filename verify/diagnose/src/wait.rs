//! What a thread is doing, and the kinds of wait.

use serde::Deserialize;
use strum::IntoStaticStr;

/// What a thread waits for. JSON and the table of libraries spell these in lower case.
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
    /// A client's response, or a connection to send the request on; the stack does not say which.
    Exchange,
    /// A permit of a semaphore.
    Permit,
    /// A place under a limit on concurrent tasks.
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
    /// An item from a queue, as an idle consumer does.
    Take,
    /// A message on a channel, which is the usual way to wait for a result where there are no futures.
    Message,
    /// The end of a thread or of a pool.
    End,
    /// The response to a request that it has sent over the network.
    Response,
    /// A condition that it checks between sleeps.
    Poll,
    /// Anything else: the thread is blocked, in a way that is not in the table of libraries.
    Condition,
    /// The thread carries a virtual thread whose stack is not shown.
    Unseen,
}

impl Wait {
    /// How JSON spells it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What threads that wait like this may have run out of.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Exchange => "connection",
            _ if self.is_for_holder() => self.name(),
            _ => "pooled object",
        }
    }

    /// Whether the wait ends when a holder gives something back, and not when a task gets somewhere.
    pub fn is_for_holder(self) -> bool {
        self <= Self::Load
    }
}

/// A wait, and how it is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// What the thread waits for.
    pub wait: Wait,
    /// The wait has a time-out.
    pub timed: bool,
    /// The thread's pool knows of the wait, and may start a spare worker.
    pub compensated: bool,
}

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It is ready for a task.
    Idle,
    /// It is running, asleep or in I/O, and so needs no other thread.
    Working,
    /// It cannot go on until another thread does something.
    Waiting(Waiting),
    /// It is of no use to its pool, as a server's acceptor thread is, or its stack is not shown.
    Absent,
}

impl Activity {
    /// A plain wait, with no time-out.
    pub fn waiting_for(wait: Wait) -> Self {
        Self::Waiting(Waiting { wait, timed: false, compensated: false })
    }

    /// The wait, if the thread waits.
    pub fn waiting(self) -> Option<Waiting> {
        if let Self::Waiting(waiting) = self { Some(waiting) } else { None }
    }
}
