//! Tests that recording or diagnosing a program never changes what the program does.
//!
//! `launch` and `attach` test how the agent gets into a JVM. `rewriter` and `redefinition` test
//! what it does to classes. `overridable` checks that it calls none of the application's methods.
//! `suites` compares published test suites with and without the agent, and `fast_paths` checks that
//! its shortcuts lose no event.
#![cfg(all(target_os = "linux", not(loom)))]

mod attach;
mod fast_paths;
mod launch;
#[path = "../common/maven.rs"]
mod maven;
mod overridable;
mod redefinition;
mod rewriter;
mod suites;
mod support;
