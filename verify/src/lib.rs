//! The library half of the `poolproof` command.
//!
//! The command reads a scenario and has `poolproof-check` decide it. The module `report` then turns
//! the verdict into text, JSON, HTML or SARIF, and the module `replay` reproduces the verdict on
//! the real executor. Both modules are internal to the command.
//!
//! To check your own code under loom or shuttle, start at [`harness`].

pub use poolproof_harness as harness;

#[cfg(not(loom))]
#[doc(hidden)]
pub mod replay;
#[cfg(not(loom))]
#[doc(hidden)]
pub mod report;
