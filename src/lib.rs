//! A thread pool with `ThreadPoolExecutor`'s rules, checked with loom and shuttle.

pub mod state;

pub use state::{Limits, Policy};
