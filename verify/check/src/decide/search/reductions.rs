//! The switches for the reductions of the exhaustive search.

/// The reductions that let a search visit fewer states. None of them changes a verdict.
///
/// The last three add schedules that cannot happen, or leave steps out. They are used only in a
/// first pass that tries to prove safety. `docs/methods.md` explains each reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reductions {
    /// Merge states that differ only in which of several identical tasks is where.
    pub symmetry: bool,
    /// Make a move at once if its position in the schedule cannot matter. This is a partial-order
    /// reduction.
    pub independence: bool,
    /// Forget waits that no other task can notice. This has no effect without `independence`.
    pub unnoticed_waits: bool,
    /// Ignore the order of queues, and let a worker take any queued task.
    pub unordered_queues: bool,
    /// Start each pool with all its core workers, if it can then do everything that it could do
    /// with fewer.
    pub warm_pools: bool,
}

impl Reductions {
    /// All the reductions, which is what `poolproof check` uses.
    pub const ALL: Self = Self::each(true);
    /// No reductions. Tests compare the reduced searches with this search.
    pub const NONE: Self = Self::each(false);

    const fn each(on: bool) -> Self {
        Self {
            symmetry: on,
            independence: on,
            unnoticed_waits: on,
            unordered_queues: on,
            warm_pools: on,
        }
    }

    /// Keeps only the reductions under which every path of the search is a real schedule.
    pub(super) fn exact(self) -> Self {
        Self { symmetry: self.symmetry, independence: self.independence, ..Self::NONE }
    }
}
