//! std's locks, channels and atomics, which a check can see.

pub use std::sync::*;

#[cfg(poolproof_test)]
pub(crate) mod arc;
pub mod atomic;
mod barrier;
mod guards;
pub(crate) mod monitor;
pub mod mpsc;
mod mutex;
mod once;
mod rwlock;

#[cfg(poolproof_test)]
pub use arc::{Arc, Weak};
pub use barrier::{Barrier, BarrierWaitResult};
pub use mutex::{Condvar, Mutex, MutexGuard, WaitTimeoutResult};
pub use once::{LazyLock, ONCE_INIT, Once, OnceLock, OnceState};
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
