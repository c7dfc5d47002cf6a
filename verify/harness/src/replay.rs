//! One execution, as data.

use crate::faults::Site;

/// One execution under either checker, for [`Search::Replay`](crate::Search::Replay). The feature
/// `serde` lets it be saved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Replay {
    /// The thread that took each step.
    pub(crate) steps: Vec<u32>,
    /// What each atomic operation read, wherever loom may let that be stale.
    pub(crate) loads: Vec<u64>,
    pub(crate) faults: Vec<Site>,
    /// See [`Needs::polls`](crate::state::Needs::polls).
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "std::ops::Not::not"))]
    pub(crate) polls: bool,
}
