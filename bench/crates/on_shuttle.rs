//! A `std` whose locks and threads are shuttle's, so that an unmodified crate runs on bare shuttle.

pub use std::*;

pub mod sync {
    pub use std::sync::{Arc, Weak};

    pub use shuttle::sync::{Condvar, Mutex, MutexGuard, atomic, mpsc};
}

pub mod thread {
    pub use shuttle::thread::*;
}
