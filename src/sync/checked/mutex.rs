//! `Mutex` and `Condvar`.

use std::panic::Location;
use std::sync::{self, LockResult, TryLockResult};
use std::time::{Duration, Instant};

use super::guards::{guard_traits, lock_traits, try_wrap, wrap};
use super::hook::{Access, Held, Kind, Object, checker};

/// As [`std::sync::Mutex`], and seen by a check.
pub struct Mutex<T: ?Sized> {
    object: Object,
    plain: sync::Mutex<T>,
}

/// As [`std::sync::MutexGuard`].
#[must_use = "dropping a guard unlocks its mutex"]
pub struct MutexGuard<'a, T: ?Sized> {
    plain: sync::MutexGuard<'a, T>,
    held: Option<Held<'a>>,
    mutex: &'a Mutex<T>,
}

lock_traits!(Mutex);
guard_traits!(mut MutexGuard);

impl<T> Mutex<T> {
    #[track_caller]
    pub const fn new(value: T) -> Self {
        Self::of_kind(Kind::Mutex, value)
    }

    #[track_caller]
    pub(super) const fn of_kind(kind: Kind, value: T) -> Self {
        Self { object: Object::new(kind), plain: sync::Mutex::new(value) }
    }
}

impl<T: ?Sized> Mutex<T> {
    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let held = Held::acquire(&self.object, Access::Exclusive);
        wrap(self.plain.lock(), |plain| MutexGuard { plain, held, mutex: self })
    }

    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let held = Held::try_acquire(&self.object, Access::Exclusive)?;
        try_wrap(self.plain.try_lock(), |plain| MutexGuard { plain, held, mutex: self })
    }

    /// Poison is set as a guard is dropped, so a check orders this as it does a `try_lock`.
    pub fn is_poisoned(&self) -> bool {
        let _tried = Held::try_acquire(&self.object, Access::Exclusive);
        self.plain.is_poisoned()
    }

    pub fn clear_poison(&self) {
        let _tried = Held::try_acquire(&self.object, Access::Exclusive);
        self.plain.clear_poison();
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
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

type TimedResult<'a, T> = LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>;

impl Condvar {
    #[track_caller]
    pub const fn new() -> Self {
        Self::of_kind(Kind::Condvar)
    }

    #[track_caller]
    pub(super) const fn of_kind(kind: Kind) -> Self {
        Self { object: Object::new(kind), plain: sync::Condvar::new() }
    }

    #[track_caller]
    pub(super) fn wait_up_to<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Option<Duration>,
    ) -> TimedResult<'a, T> {
        let MutexGuard { plain, held, mutex } = guard;
        let woken = match (checker(), timeout) {
            (Some(checker), _) => {
                drop(plain);
                let (lock, at) = (&mutex.object, Location::caller());
                let timed_out = checker.wait(&self.object, lock, timeout.is_some(), at);
                wrap(mutex.plain.lock(), |plain| (plain, timed_out))
            }
            (None, None) => wrap(self.plain.wait(plain), |plain| (plain, false)),
            (None, Some(timeout)) => {
                wrap(self.plain.wait_timeout(plain, timeout), |(plain, it)| (plain, it.timed_out()))
            }
        };
        wrap(woken, |(plain, late)| (MutexGuard { plain, held, mutex }, WaitTimeoutResult(late)))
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
        let (began, mut result) = (Instant::now(), WaitTimeoutResult(false));
        while condition(&mut guard) {
            if result.timed_out() {
                return Ok((guard, result));
            }
            (guard, result) = self.wait_timeout(guard, timeout.saturating_sub(began.elapsed()))?;
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    pub fn notify_one(&self) {
        checker().map_or_else(|| self.plain.notify_one(), |it| it.notify(&self.object, false));
    }

    pub fn notify_all(&self) {
        checker().map_or_else(|| self.plain.notify_all(), |it| it.notify(&self.object, true));
    }
}

impl Default for Condvar {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}
