//! The production definitions of the names in `sync` and `thread`, which are std's own items.
//!
//! The names are aliases and wrappers, because clippy's lists of disallowed items see through a
//! re-export.

macro_rules! aliases {
    ($module:ident: $($name:ident $(<$($parameter:tt),*>)?)*) => {$(
        #[doc = concat!("std's `", stringify!($name), "`, which a check can see.")]
        pub type $name $(<$($parameter),*>)? = $module::$name $(<$($parameter),*>)?;
    )*};
}

/// This build has no model checker to switch to, so a back end is used as it is.
pub type Switch<B> = B;

pub mod sync {
    use std::sync;
    pub use std::sync::{Arc, OnceState, Weak};

    pub use super::{atomic, mpsc};

    aliases!(sync: Barrier BarrierWaitResult Condvar Mutex<T> MutexGuard<'a, T> WaitTimeoutResult);
    aliases!(sync: RwLock<T> RwLockReadGuard<'a, T> RwLockWriteGuard<'a, T> Once OnceLock<T>);

    /// std's `LazyLock`, which a check can see.
    pub type LazyLock<T, F = fn() -> T> = sync::LazyLock<T, F>;
}

/// std's atomics, which a check can see.
pub mod atomic {
    use std::sync::atomic;
    pub use std::sync::atomic::{Ordering, compiler_fence};

    aliases!(atomic: AtomicBool AtomicPtr<T> AtomicI8 AtomicI16 AtomicI32 AtomicIsize);
    aliases!(atomic: AtomicU8 AtomicU16 AtomicU32 AtomicUsize);
    #[cfg(target_has_atomic = "64")]
    aliases!(atomic: AtomicI64 AtomicU64);

    /// As [`std::sync::atomic::fence`].
    #[inline]
    pub fn fence(order: Ordering) {
        atomic::fence(order);
    }
}

/// std's channels, which a check can see.
pub mod mpsc {
    use std::sync::mpsc;
    pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};

    aliases!(mpsc: Sender<T> SyncSender<T> Receiver<T> Iter<'a, T> TryIter<'a, T> IntoIter<T>);

    /// As [`std::sync::mpsc::channel`].
    pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
        mpsc::channel()
    }

    /// As [`std::sync::mpsc::sync_channel`].
    pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
        mpsc::sync_channel(bound)
    }
}

/// std's threads, which a check can see.
pub mod thread {
    use std::thread;
    pub use std::thread::{Result, available_parallelism};
    use std::time::Duration;

    aliases!(thread: Builder JoinHandle<T> Thread ThreadId);
    aliases!(thread: Scope<'scope, 'env> ScopedJoinHandle<'scope, T>);

    /// As [`std::thread::spawn`].
    #[track_caller]
    pub fn spawn<F: FnOnce() -> T + Send + 'static, T: Send + 'static>(body: F) -> JoinHandle<T> {
        thread::spawn(body)
    }

    /// As [`std::thread::scope`].
    #[track_caller]
    pub fn scope<'env, F, T>(body: F) -> T
    where
        F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
    {
        thread::scope(body)
    }

    /// As [`std::thread::current`].
    pub fn current() -> Thread {
        thread::current()
    }

    /// As [`std::thread::sleep`].
    pub fn sleep(duration: Duration) {
        thread::sleep(duration);
    }

    /// As [`std::thread::yield_now`].
    pub fn yield_now() {
        thread::yield_now();
    }

    /// As [`std::thread::panicking`].
    pub fn panicking() -> bool {
        thread::panicking()
    }

    /// As [`std::thread::park`].
    pub fn park() {
        thread::park();
    }

    /// As [`std::thread::park_timeout`].
    pub fn park_timeout(timeout: Duration) {
        thread::park_timeout(timeout);
    }
}
