//! Shrinks the pools of a program that poolproof has started, and notices when that program stalls.
//!
//! The command is run once as it is, and then once for each pool that is shrunk. In each run, the recording agent's
//! class `Sizes`, or `poolproof::Pool` with its `record` feature, exchanges files with the command through a
//! [`Mailbox`]. The healthy run lists its pools as [`SizedPool`]s, and a later run is given a [`Shrink`]. In every
//! run, a [`Pace`] adds up where the JVMs' threads spend their time, and a [`Stall`] detector compares the pace of a
//! shrunk run with that of the healthy one.

mod files;
mod rows;
mod stall;

pub use files::{JvmState, Mailbox, RustStall, Shrink, SizedPool};
pub use rows::Rows;
pub use stall::{Pace, Stall, running_tests};
