//! Decides whether a scenario can deadlock, and at what load.

mod budget;
mod verdict;

pub use budget::Budget;
pub use verdict::*;
