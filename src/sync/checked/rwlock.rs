//! `RwLock`.

use std::sync::{self, LockResult, TryLockResult};

use super::guards::{guard_traits, lock_traits, try_wrap, wrap};
use super::hook::{Access, Held, Kind, Object};

/// As [`std::sync::RwLock`], and seen by a check. There a waiting writer holds back new readers,
/// as it does on Linux.
pub struct RwLock<T: ?Sized> {
    object: Object,
    plain: sync::RwLock<T>,
}

/// As [`std::sync::RwLockReadGuard`].
#[must_use = "dropping a guard unlocks its lock"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    plain: sync::RwLockReadGuard<'a, T>,
    _held: Option<Held<'a>>,
}

/// As [`std::sync::RwLockWriteGuard`].
#[must_use = "dropping a guard unlocks its lock"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    plain: sync::RwLockWriteGuard<'a, T>,
    _held: Option<Held<'a>>,
}

lock_traits!(RwLock);
guard_traits!(RwLockReadGuard);
guard_traits!(mut RwLockWriteGuard);

impl<T> RwLock<T> {
    #[track_caller]
    pub const fn new(value: T) -> Self {
        Self { object: Object::new(Kind::RwLock), plain: sync::RwLock::new(value) }
    }
}

impl<T: ?Sized> RwLock<T> {
    #[track_caller]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        let _held = Held::acquire(&self.object, Access::Shared);
        wrap(self.plain.read(), |plain| RwLockReadGuard { plain, _held })
    }

    #[track_caller]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        let _held = Held::try_acquire(&self.object, Access::Shared)?;
        try_wrap(self.plain.try_read(), |plain| RwLockReadGuard { plain, _held })
    }

    #[track_caller]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        let _held = Held::acquire(&self.object, Access::Exclusive);
        wrap(self.plain.write(), |plain| RwLockWriteGuard { plain, _held })
    }

    #[track_caller]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        let _held = Held::try_acquire(&self.object, Access::Exclusive)?;
        try_wrap(self.plain.try_write(), |plain| RwLockWriteGuard { plain, _held })
    }

    /// Poison is set as a guard is dropped, so a check orders this as it does a `try_read`.
    pub fn is_poisoned(&self) -> bool {
        let _tried = Held::try_acquire(&self.object, Access::Shared);
        self.plain.is_poisoned()
    }

    pub fn clear_poison(&self) {
        let _tried = Held::try_acquire(&self.object, Access::Shared);
        self.plain.clear_poison();
    }
}
