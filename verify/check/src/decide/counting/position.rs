//! Describes where a task or request that has started can be.

use super::routes::{LocationId, Routes};
use crate::scenario::PoolId;

/// The thread that a task is on and its place in that stack, or else why the task has no thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Placement {
    /// At the bottom of a client thread's stack.
    Client,
    /// At the bottom of a worker's stack.
    Worker(PoolId),
    /// On top of its parent, through caller-runs or a helping wait. If the thread is a worker and
    /// [`Routes::tracks_hosts`] is set, the field is that worker's pool.
    Inline(Option<PoolId>),
    /// On top of a join that steals, on a worker of this pool.
    Stolen(PoolId),
    /// On no thread, waiting for a callback.
    Suspended,
    /// The task has resubmitted itself and is in this pool's queue. It stays at its resubmit step
    /// until it has a thread again.
    Queued(PoolId),
    /// The task resubmitted itself and was dropped. It keeps its permits and never ends.
    Dropped,
}

impl Placement {
    /// The pool whose worker runs the task, if that is known.
    pub fn host(self) -> Option<PoolId> {
        match self {
            Self::Worker(pool) | Self::Stolen(pool) => Some(pool),
            Self::Inline(host) => host,
            Self::Client | Self::Suspended | Self::Queued(_) | Self::Dropped => None,
        }
    }

    /// The placement of a child that runs on top of a task with this placement.
    pub fn on_top(self, routes: &Routes) -> Self {
        Self::Inline(self.host().filter(|_| routes.tracks_hosts))
    }
}

/// What a task is directly beneath on its thread. Meanwhile the task stays at its submission or its
/// join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Beneath {
    Nothing,
    /// One of its children, through caller-runs or a helping wait.
    Child,
    /// A task that it stole, or a task whose callback ran when the stolen task ended.
    Stolen,
}

/// Everything about a task that counting distinguishes. Tasks in the same position share one count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub location: LocationId,
    pub place: Placement,
    pub beneath: Beneath,
}

impl Position {
    /// Whether the task is at the top of a thread's stack. Such a task performs its operation
    /// unless the operation blocks.
    pub fn is_running(self) -> bool {
        self.beneath == Beneath::Nothing
            && !matches!(
                self.place,
                Placement::Suspended | Placement::Queued(_) | Placement::Dropped
            )
    }
}
