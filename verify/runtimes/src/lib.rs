//! Everything that poolproof knows about real runtimes and libraries. The crates that analyse
//! programs know none of it.
//!
//! - [`libraries`] is the table that says what the frames and methods of each library mean.
//! - [`dump`] parses thread dumps, and [`diagnose`] turns a dump or a running JVM into a snapshot
//!   for `poolproof-diagnose`.
//! - [`attach`] loads an agent into a JVM that is running or about to start.
//! - [`record`] has the recording agent, and turns its log into events for `poolproof-record`.
//! - [`provoke`] shrinks the pools of a program under test, and detects when the program stalls.
//! - [`reproducer`] writes a Java program that reproduces a scenario's verdict.
#![cfg(not(loom))]

pub mod attach;
pub mod diagnose;
pub mod dump;
pub mod libraries;
pub mod provoke;
pub mod record;
pub mod reproducer;
