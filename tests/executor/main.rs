//! The executor on real threads. Gates order the threads; no test depends on how long a step takes.
#![cfg(not(loom))]

mod admission;
mod callbacks;
mod dozing;
mod examples;
mod helping;
mod lifecycle;
mod messages;
mod panics;
mod policies;
mod scopes;
mod sizing;
mod soak;
mod support;
mod trees;
