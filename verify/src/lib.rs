//! Proves that thread pools cannot hang, or shows how they do.

pub mod decide;

pub mod harness;
mod load;

pub mod invariants;

pub mod model;

pub mod replay;

pub mod report;

pub mod scenario;

pub mod trace;
