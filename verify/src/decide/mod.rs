//! Decides whether a scenario can deadlock, and at what load.

mod budget;
pub mod counting;
mod verdict;

pub use budget::Budget;
pub use verdict::*;
