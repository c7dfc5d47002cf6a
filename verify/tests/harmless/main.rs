//! Watching a program never changes what the program does.
#![cfg(all(target_os = "linux", not(loom)))]

mod attach;
mod launch;
#[path = "../common/maven.rs"]
mod maven;
mod overridable;
mod redefinition;
mod rewriter;
mod suites;
mod support;
