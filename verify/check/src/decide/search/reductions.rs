//! The ways in which a search saves states.

/// The ways in which a search saves states. None of them changes a verdict.
///
/// The last three add schedules or lose their steps, so they serve only in a first pass that tries
/// to prove safety.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reductions {
    /// Merge states that differ only in which of several like tasks is where.
    pub symmetry: bool,
    /// Make a move at once if its place in the schedule cannot matter.
    pub independence: bool,
    /// Forget waits that nobody else can notice. It has no effect without `independence`.
    pub unnoticed_waits: bool,
    /// Take every order of the queues at once.
    pub unordered_queues: bool,
    /// Begin only with warm pools, where those can do all that cold ones can.
    pub warm_pools: bool,
}

impl Reductions {
    /// What `poolproof check` uses.
    pub const ALL: Self = Self::each(true);
    /// The plain search that the reductions are tested against.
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

    /// Those of these under which each path of the search is a schedule.
    pub(super) fn exact(self) -> Self {
        Self { symmetry: self.symmetry, independence: self.independence, ..Self::NONE }
    }
}
