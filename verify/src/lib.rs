//! The reports and the replay behind the `poolproof` command.
//!
//! To check your own code on the pool under loom or shuttle, start at [`harness`].

pub use poolproof_harness as harness;

#[cfg(not(loom))]
#[doc(hidden)]
pub mod replay;
#[cfg(not(loom))]
#[doc(hidden)]
pub mod report;
