//! `RwLock`.

use std::panic::Location;
use std::sync::{self, LockResult, PoisonError, TryLockError, TryLockResult};

use super::guards::{CheckerGuard, guard_traits, lock_traits, try_wrap, wrap};
use crate::hook::{Access, Kind, Object, its_checker};
use crate::statics::instance;

/// As [`std::sync::RwLock`], and seen by a check. In a check, a waiting writer holds back new
/// readers, as it does on Linux.
pub struct RwLock<T: ?Sized> {
    object: Object,
    /// Held with every write guard, so that no writer can enter while a guard is downgraded. std's
    /// own `downgrade` is newer than this crate's minimum Rust.
    writer: sync::Mutex<()>,
    plain: sync::RwLock<T>,
}

/// As [`std::sync::RwLockReadGuard`].
#[must_use = "dropping a guard unlocks its lock"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    plain: sync::RwLockReadGuard<'a, T>,
    _held: Option<CheckerGuard<'a>>,
}

/// As [`std::sync::RwLockWriteGuard`].
#[must_use = "dropping a guard unlocks its lock"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    plain: sync::RwLockWriteGuard<'a, T>,
    _writer: sync::MutexGuard<'a, ()>,
    _held: Option<CheckerGuard<'a>>,
    lock: &'a sync::RwLock<T>,
}

// SAFETY: a shared guard gives only `&T`, as std's does. It never lends `lock`.
#[allow(unsafe_code)]
unsafe impl<T: ?Sized + Sync> Sync for RwLockWriteGuard<'_, T> {}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    #[track_caller]
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        let Self { plain, _writer, _held, lock } = guard;
        drop(plain);
        let plain = lock.read().unwrap_or_else(PoisonError::into_inner);
        drop(_writer);
        if let Some(held) = &_held {
            its_checker().downgrade(held.lock, Location::caller());
        }
        RwLockReadGuard { plain, _held }
    }
}

lock_traits!(RwLock);
guard_traits!(RwLockReadGuard);
guard_traits!(mut RwLockWriteGuard);

impl<T> RwLock<T> {
    #[track_caller]
    pub const fn new(value: T) -> Self {
        let writer = sync::Mutex::new(());
        Self { object: Object::new(Kind::RwLock), writer, plain: sync::RwLock::new(value) }
    }
}

impl<T: ?Sized> RwLock<T> {
    #[track_caller]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        let lock = instance(self);
        let _held = CheckerGuard::acquire(&lock.object, Access::Shared);
        wrap(lock.plain.read(), |plain| RwLockReadGuard { plain, _held })
    }

    #[track_caller]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        let lock = instance(self);
        let _held = CheckerGuard::try_acquire(&lock.object, Access::Shared)?;
        try_wrap(lock.plain.try_read(), |plain| RwLockReadGuard { plain, _held })
    }

    #[track_caller]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        let lock = instance(self);
        let _held = CheckerGuard::acquire(&lock.object, Access::Exclusive);
        let _writer = lock.writer.lock().unwrap_or_else(PoisonError::into_inner);
        wrap(lock.plain.write(), |plain| RwLockWriteGuard {
            plain,
            _writer,
            _held,
            lock: &lock.plain,
        })
    }

    #[track_caller]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        let lock = instance(self);
        let _held = CheckerGuard::try_acquire(&lock.object, Access::Exclusive)?;
        let _writer = match lock.writer.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return Err(TryLockError::WouldBlock),
        };
        try_wrap(lock.plain.try_write(), |plain| RwLockWriteGuard {
            plain,
            _writer,
            _held,
            lock: &lock.plain,
        })
    }

    /// Poison is set as a guard is dropped, so a check orders this as it does a `try_read`.
    pub fn is_poisoned(&self) -> bool {
        let lock = instance(self);
        let _tried = CheckerGuard::try_acquire(&lock.object, Access::Shared);
        lock.plain.is_poisoned()
    }

    pub fn clear_poison(&self) {
        let lock = instance(self);
        let _tried = CheckerGuard::try_acquire(&lock.object, Access::Shared);
        lock.plain.clear_poison();
    }
}
