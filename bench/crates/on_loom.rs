//! A `std` whose locks and threads are loom's, so that an unmodified crate runs on bare loom.

pub use std::*;

pub mod sync {
    pub use std::sync::{Arc, Weak};

    pub use loom::sync::{Condvar, Mutex, MutexGuard, atomic};
}

pub mod thread {
    // loom lacks these two. The workloads never call them.
    pub use std::thread::{park_timeout, sleep};

    pub use loom::thread::*;
}
