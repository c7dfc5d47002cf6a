//! Where a task or request that has started can be.

use super::routes::{LocationId, Routes};
use crate::scenario::PoolId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Placement {
    /// At the bottom of a client thread's stack.
    Client,
    /// At the bottom of a worker's stack.
    Worker(PoolId),
    /// On top of its parent, through caller-runs or help. It names the pool whose worker that is,
    /// if there is one and [`Routes::tracks_hosts`].
    Inline(Option<PoolId>),
    /// On top of a join that steals, on a worker of this pool.
    Stolen(PoolId),
    /// On no thread, waiting for a callback.
    Suspended,
    /// The rest of it is in this pool's queue. It is at its `Move` until it has a thread again.
    Queued(PoolId),
    /// The rest of it was dropped. It keeps its permits, and never ends.
    Dropped,
}

impl Placement {
    /// The pool on whose worker it is known to be.
    pub fn host(self) -> Option<PoolId> {
        match self {
            Self::Worker(pool) | Self::Stolen(pool) => Some(pool),
            Self::Inline(host) => host,
            Self::Client | Self::Suspended | Self::Queued(_) | Self::Dropped => None,
        }
    }

    /// The place of a child that runs on top of a task in this one.
    pub fn on_top(self, routes: &Routes) -> Self {
        Self::Inline(self.host().filter(|_| routes.tracks_hosts))
    }
}

/// What runs directly on top of a task. The task stays at its submit or its join meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Beneath {
    Nothing,
    /// A child, through caller-runs or help.
    Child,
    /// A task that it stole, or one that resumed where that ended.
    Stolen,
}

/// All that counting tells apart of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub location: LocationId,
    pub place: Placement,
    pub beneath: Beneath,
}

impl Position {
    /// Whether it is at the top of a thread, and so does its operation unless that blocks.
    pub fn is_running(self) -> bool {
        self.beneath == Beneath::Nothing
            && !matches!(
                self.place,
                Placement::Suspended | Placement::Queued(_) | Placement::Dropped
            )
    }
}
