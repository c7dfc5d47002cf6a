//! std's threads, which a check can see.

use std::panic::Location;
pub use std::thread::*;
use std::time::Duration;

pub(crate) mod local;
mod scope;
pub(crate) mod spawn;

pub use self::local::{AccessError, LocalKey};
pub use self::scope::{Scope, ScopedJoinHandle, scope};
pub use self::spawn::{Builder, JoinHandle, Thread, ThreadId, current, park, park_timeout, spawn};
use crate::hook::{checker, installed};

/// In a check, this advances the virtual clock and takes no real time.
#[track_caller]
pub fn sleep(duration: Duration) {
    match checker() {
        Some(checker) => checker.sleep(duration, Location::caller()),
        None => std::thread::sleep(duration),
    }
}

#[track_caller]
pub fn sleep_ms(milliseconds: u32) {
    sleep(Duration::from_millis(milliseconds.into()));
}

#[track_caller]
pub fn park_timeout_ms(milliseconds: u32) {
    park_timeout(Duration::from_millis(milliseconds.into()));
}

#[track_caller]
pub fn yield_now() {
    match installed() {
        Some(checker) => checker.sleep(Duration::ZERO, Location::caller()),
        None => std::thread::yield_now(),
    }
}

pub fn panicking() -> bool {
    installed().map_or_else(std::thread::panicking, |checker| checker.is_panicking())
}
