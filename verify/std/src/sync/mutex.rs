//! `Mutex` and `Condvar`.

use std::panic::Location;
use std::sync::{self, LockResult, TryLockResult};
use std::time::Duration;

use super::guards::{CheckerGuard, guard_traits, lock_traits, try_wrap, wrap};
use crate::hook::{Access, Kind, Object, Woken, its_checker};
use crate::statics::instance;
use crate::time::Instant;

/// As [`std::sync::Mutex`], and seen by a check.
pub struct Mutex<T: ?Sized> {
    object: Object,
    plain: sync::Mutex<T>,
}

/// As [`std::sync::MutexGuard`].
#[must_use = "dropping a guard unlocks its mutex"]
pub struct MutexGuard<'a, T: ?Sized> {
    plain: sync::MutexGuard<'a, T>,
    held: Option<CheckerGuard<'a>>,
    mutex: &'a Mutex<T>,
}

// SAFETY: a shared guard gives only `&T`, as std's does. It never lends `mutex`.
#[allow(unsafe_code)]
unsafe impl<T: ?Sized + Sync> Sync for MutexGuard<'_, T> {}

lock_traits!(Mutex);
guard_traits!(mut MutexGuard);

impl<T> Mutex<T> {
    #[track_caller]
    pub const fn new(value: T) -> Self {
        Self::of_kind(Kind::Mutex, value)
    }

    #[doc(hidden)]
    #[track_caller]
    pub const fn of_kind(kind: Kind, value: T) -> Self {
        Self { object: Object::new(kind), plain: sync::Mutex::new(value) }
    }
}

impl<T: ?Sized> Mutex<T> {
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let mutex = instance(self);
        let held = CheckerGuard::acquire(&mutex.object, Access::Exclusive);
        wrap(mutex.plain.lock(), |plain| MutexGuard { plain, held, mutex })
    }

    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let mutex = instance(self);
        let held = CheckerGuard::try_acquire(&mutex.object, Access::Exclusive)?;
        try_wrap(mutex.plain.try_lock(), |plain| MutexGuard { plain, held, mutex })
    }

    /// Poison is set as a guard is dropped, so a check orders this as it does a `try_lock`.
    pub fn is_poisoned(&self) -> bool {
        let mutex = instance(self);
        let _tried = CheckerGuard::try_acquire(&mutex.object, Access::Exclusive);
        mutex.plain.is_poisoned()
    }

    pub fn clear_poison(&self) {
        let mutex = instance(self);
        let _tried = CheckerGuard::try_acquire(&mutex.object, Access::Exclusive);
        mutex.plain.clear_poison();
    }
}

/// As [`std::sync::Condvar`], and seen by a check.
#[derive(Debug)]
pub struct Condvar {
    object: Object,
    plain: sync::Condvar,
}

/// As [`std::sync::WaitTimeoutResult`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(Woken);

impl WaitTimeoutResult {
    pub fn timed_out(&self) -> bool {
        self.0 != Woken::Notified
    }
}

type TimedResult<'a, T> = LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>;

impl Condvar {
    #[track_caller]
    pub const fn new() -> Self {
        Self::of_kind(Kind::Condvar)
    }

    #[doc(hidden)]
    #[track_caller]
    pub const fn of_kind(kind: Kind) -> Self {
        Self { object: Object::new(kind), plain: sync::Condvar::new() }
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn wait_up_to<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Option<Duration>,
    ) -> TimedResult<'a, T> {
        let MutexGuard { plain, held, mutex } = guard;
        let condvar = instance(self);
        let woken = match (condvar.object.checker(), timeout) {
            (Some(checker), _) => {
                drop(plain);
                let why = checker.wait(&condvar.object, &mutex.object, timeout, Location::caller());
                wrap(mutex.plain.lock(), |plain| (plain, why))
            }
            (None, None) => wrap(condvar.plain.wait(plain), |plain| (plain, Woken::Notified)),
            (None, Some(timeout)) => {
                wrap(condvar.plain.wait_timeout(plain, timeout), |(plain, it)| {
                    (plain, if it.timed_out() { Woken::TimedOut } else { Woken::Notified })
                })
            }
        };
        wrap(woken, |(plain, why)| (MutexGuard { plain, held, mutex }, WaitTimeoutResult(why)))
    }

    #[track_caller]
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        wrap(self.wait_up_to(guard, None), |(guard, _)| guard)
    }

    #[track_caller]
    pub fn wait_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: F,
    ) -> LockResult<MutexGuard<'a, T>> {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    #[track_caller]
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> TimedResult<'a, T> {
        self.wait_up_to(guard, Some(timeout))
    }

    #[track_caller]
    pub fn wait_timeout_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Duration,
        mut condition: F,
    ) -> TimedResult<'a, T> {
        let (began, mut result) = (Instant::now(), WaitTimeoutResult(Woken::Notified));
        while condition(&mut guard) {
            if result.timed_out() {
                return Ok((guard, result));
            }
            (guard, result) = self.wait_timeout(guard, timeout.saturating_sub(began.elapsed()))?;
        }
        if result.0 == Woken::Forgotten {
            its_checker().violate(format!(
                "a notify is missing: the condition of the wait at {} became true, but only its \
                 time-out of {timeout:?} woke the thread",
                Location::caller()
            ));
        }
        Ok((guard, WaitTimeoutResult(Woken::Notified)))
    }

    #[track_caller]
    pub fn wait_timeout_ms<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        milliseconds: u32,
    ) -> LockResult<(MutexGuard<'a, T>, bool)> {
        let woken = self.wait_timeout(guard, Duration::from_millis(milliseconds.into()));
        wrap(woken, |(guard, result)| (guard, !result.timed_out()))
    }

    #[track_caller]
    pub fn notify_one(&self) {
        self.notify(false);
    }

    #[track_caller]
    pub fn notify_all(&self) {
        self.notify(true);
    }

    #[track_caller]
    fn notify(&self, all: bool) {
        let Self { object, plain } = instance(self);
        match object.checker() {
            Some(checker) => checker.notify(object, all, Location::caller()),
            None if all => plain.notify_all(),
            None => plain.notify_one(),
        }
    }
}

impl Default for Condvar {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}
