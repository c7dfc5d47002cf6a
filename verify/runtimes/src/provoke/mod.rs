//! Shrinks the pools of a program that poolproof has started, and detects when that program stalls.
//!
//! The test command runs once unchanged, which is the *healthy run*, and then once for each pool
//! that is shrunk. Inside the program, the recording agent's class `PoolShrinker`, or `poolproof::Pool`
//! with its `record` feature, does the shrinking. It communicates with poolproof through the files
//! of a [`RunFolder`], and the [`SizeTable`] tells the agent where each class stores its size.
//!
//! The healthy run lists its pools as [`SizedPool`]s, and each later run is given a [`Shrink`]. In
//! every run, a [`TimeProfile`] adds up the time that threads spend at each source line. A
//! [`StallDetector`] compares the profile of a shrunk run with the profile of the healthy run.

mod files;
mod size_table;
mod stall;

pub use files::{JvmState, RunFolder, RustStall, Shrink, SizedPool};
pub use size_table::SizeTable;
pub use stall::{StallDetector, TimeProfile, running_tests};
