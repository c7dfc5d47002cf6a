//! Decides whether a scenario can deadlock, and at what load.

mod budget;
mod check;
pub mod counting;
pub mod guided;
pub mod search;
mod verdict;

pub use budget::Budget;
pub use check::check;
pub use verdict::*;
