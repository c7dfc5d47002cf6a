//! Proves that thread pools cannot hang, or shows how they do.
//!
//! - To check your own code on the pool under loom or shuttle, start at [`harness`].
//! - To check a description of a service's pools, read a [`scenario`], [`decide`] it and write a
//!   [`report`].

pub mod decide;
pub mod harness;
pub mod invariants;
mod load;
pub mod model;
pub mod replay;
pub mod report;
pub mod scenario;
pub mod trace;
