//! One execution, as data.

/// A place where a fault can happen: a thread, and how many such places it has passed before.
pub type FaultSite = (u32, u32);

/// One execution of any search, for [`Search::Replay`](crate::Search::Replay). The feature `serde`
/// lets it be saved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Replay {
    /// The thread that took each step.
    pub(crate) steps: Vec<u32>,
    /// What each atomic load read. Only schedules saved by version 0.1 have these values.
    /// Later schedules record loads in `choices`.
    pub(crate) loads: Vec<u64>,
    pub(crate) faults: Vec<FaultSite>,
    /// The number and result of each choice that did not take its default, such as a stale load.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Vec::is_empty"))]
    pub(crate) choices: Vec<(u32, u32)>,
    /// See [`Refinements::fine_steps`](crate::run::Refinements::fine_steps).
    #[cfg_attr(feature = "serde", serde(rename = "polls", default))]
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "std::ops::Not::not"))]
    pub(crate) fine_steps: bool,
}
