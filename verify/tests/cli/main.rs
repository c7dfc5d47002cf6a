//! End-to-end tests of the `poolproof` command.
#![cfg(not(loom))]

mod bad_input;
mod ci;
mod destinations;
mod docs;
mod explanation;
mod files;
mod html;
mod json;
mod known_cases;
#[path = "../random/mod.rs"]
mod random;
mod random_reports;
mod support;
mod usage;
mod verify;
