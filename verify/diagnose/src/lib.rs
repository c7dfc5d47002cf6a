//! Finds the cause of a hang in a snapshot of a program's threads.
#![cfg(not(loom))]

mod frame;
mod wait;

pub use frame::{Frame, Layer};
pub use wait::{Activity, Wait, Waiting};
