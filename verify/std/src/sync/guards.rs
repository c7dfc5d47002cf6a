//! What the guards of `Mutex` and `RwLock` have in common.

use std::panic::Location;
use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

use crate::hook::{Access, Object, Site, installed};

/// The checker's side of a guard. In a struct this field follows std's guard, so that it is dropped
/// later and std's lock is never contended.
pub struct CheckerGuard<'a> {
    pub lock: &'a Object,
    at: Site,
}

/// Another thread holds the lock.
pub struct Busy;

impl<'a> CheckerGuard<'a> {
    /// Returns `None` outside a check.
    #[inline]
    #[track_caller]
    pub fn acquire(lock: &'a Object, access: Access) -> Option<Self> {
        let at = Location::caller();
        lock.checker()?.acquire(lock, access, at);
        Some(Self { lock, at })
    }

    #[track_caller]
    pub fn try_acquire(lock: &'a Object, access: Access) -> Result<Option<Self>, Busy> {
        let (Some(checker), at) = (lock.checker(), Location::caller()) else { return Ok(None) };
        if checker.try_acquire(lock, access, at) { Ok(Some(Self { lock, at })) } else { Err(Busy) }
    }
}

impl Drop for CheckerGuard<'_> {
    fn drop(&mut self) {
        if let Some(checker) = installed() {
            checker.release(self.lock, self.at);
        }
    }
}

/// Wraps std's guard, poisoned or not.
pub fn wrap<G, W>(result: LockResult<G>, wrapper: impl FnOnce(G) -> W) -> LockResult<W> {
    match result {
        Ok(guard) => Ok(wrapper(guard)),
        Err(poisoned) => Err(PoisonError::new(wrapper(poisoned.into_inner()))),
    }
}

pub fn try_wrap<G, W>(result: TryLockResult<G>, wrapper: impl FnOnce(G) -> W) -> TryLockResult<W> {
    match result {
        Ok(guard) => Ok(wrapper(guard)),
        Err(TryLockError::Poisoned(poisoned)) => Ok(wrap(Err(poisoned), wrapper)?),
        Err(TryLockError::WouldBlock) => Err(TryLockError::WouldBlock),
    }
}

impl<G> From<Busy> for TryLockError<G> {
    fn from(Busy: Busy) -> Self {
        Self::WouldBlock
    }
}

/// Implements the methods and traits that a lock forwards to std's lock in its field `plain`.
macro_rules! lock_traits {
    ($lock:ident) => {
        impl<T> $lock<T> {
            pub fn into_inner(self) -> LockResult<T> {
                self.plain.into_inner()
            }
        }

        impl<T: ?Sized> $lock<T> {
            pub fn get_mut(&mut self) -> LockResult<&mut T> {
                self.plain.get_mut()
            }
        }

        impl<T: Default> Default for $lock<T> {
            #[track_caller]
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $lock<T> {
            #[track_caller]
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                crate::statics::instance(self).plain.fmt(f)
            }
        }
    };
}

/// Implements the traits that a guard forwards to std's guard in its field `plain`.
macro_rules! guard_traits {
    (mut $guard:ident) => {
        guard_traits!($guard);

        impl<T: ?Sized> std::ops::DerefMut for $guard<'_, T> {
            fn deref_mut(&mut self) -> &mut T {
                &mut self.plain
            }
        }
    };
    ($guard:ident) => {
        impl<T: ?Sized> std::ops::Deref for $guard<'_, T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.plain
            }
        }

        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (**self).fmt(f)
            }
        }

        impl<T: ?Sized + std::fmt::Display> std::fmt::Display for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (**self).fmt(f)
            }
        }
    };
}

pub(super) use {guard_traits, lock_traits};
