//! The executor on real threads. Gates order the threads; no test depends on how long a step takes.
#![cfg(not(loom))]

mod admission;
mod async_submit;
mod blocked;
mod callbacks;
mod defaults;
mod examples;
mod helping;
mod layers;
mod lifecycle;
mod lock;
#[cfg(target_os = "linux")]
mod memory;
mod messages;
mod panics;
mod parallel;
mod policies;
mod scopes;
#[path = "../seeds/mod.rs"]
mod seeds;
mod sizing;
mod soak;
#[cfg(feature = "tracing")]
mod spans;
mod stuck;
mod support;
mod trees;
#[cfg(target_os = "linux")]
mod valgrind;
