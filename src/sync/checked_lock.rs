//! The source of the real threads' lock, compiled a second time on parts that a checker can see.

#[allow(clippy::duplicate_mod, reason = "the proofs must check the source that ships")]
#[path = "lock.rs"]
mod lock;

pub use lock::{Condvar, Guard, Mutex};

mod parts {
    pub use poolproof_std::sync::atomic::AtomicBool;
    pub use poolproof_std::sync::{Condvar, Mutex, MutexGuard};
    pub use poolproof_std::sync::{Mutex as SpinMutex, MutexGuard as SpinMutexGuard};
}
