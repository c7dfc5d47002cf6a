//! Everything that concerns real JVMs.
#![cfg(not(loom))]

pub mod attach;
pub mod diagnose;
pub mod dump;
pub mod libraries;
pub mod provoke;
pub mod record;
pub mod reproducer;
