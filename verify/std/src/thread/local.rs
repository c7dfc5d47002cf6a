//! Thread-local values. A check runs many threads on one real thread, so the check keeps each
//! thread's values itself.
#![allow(unsafe_code)]

use std::any::{Any, TypeId};
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::{error, fmt, mem, ptr, thread};

use super::Thread;
use crate::hook::{Checker, installed};

/// As [`std::thread_local!`].
#[macro_export]
macro_rules! thread_local {
    () => {};
    ($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = const $value:block
        $(; $($rest:tt)*)?
    ) => {
        $crate::thread_local!($(#[$attribute])* $visibility static $name: $type = ($value));
        $($crate::thread_local!($($rest)*);)?
    };
    ($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $value:expr
        $(; $($rest:tt)*)?
    ) => {
        $(#[$attribute])*
        $visibility const $name: $crate::thread::LocalKey<$type> = {
            #[allow(unused_braces, unused_parens)]
            fn __initial_value() -> $type {
                $value
            }
            $crate::real::thread_local! {
                static __PLAIN: $crate::real::cell::OnceCell<$type> =
                    const { $crate::real::cell::OnceCell::new() };
            }
            static __IDENTITY: u8 = 0;
            $crate::thread::LocalKey::new(__initial_value, &__PLAIN, &__IDENTITY)
        };
        $($crate::thread_local!($($rest)*);)?
    };
}

/// The thread-local values of one of a check's threads.
#[derive(Default)]
pub struct Locals {
    pub(super) thread: OnceCell<Thread>,
    slots: RefCell<Vec<LocalValue>>,
}

struct LocalValue {
    key: usize,
    /// The type of `value`. Comparing this is faster than a downcast.
    type_id: TypeId,
    needs_drop: bool,
    /// `None` once the value has been destroyed.
    value: Option<Rc<dyn Any>>,
}

std::thread_local!(static CURRENT: Cell<*const Locals> = const { Cell::new(ptr::null()) });

impl Locals {
    /// Makes these the values that `thread_local!` gives access to while a checker is installed.
    ///
    /// # Safety
    ///
    /// The values must stay alive until their thread has run for the last time.
    #[inline]
    pub unsafe fn make_current(&self) {
        CURRENT.set(self);
    }

    /// Lends the running thread's values. The first argument shows that a checker is installed.
    #[inline]
    pub(super) fn with<R>(_installed: &dyn Checker, borrow: impl FnOnce(&Self) -> R) -> R {
        // SAFETY: an installed checker has made the running thread's values current.
        borrow(unsafe { &*CURRENT.get() })
    }

    /// Runs the destructors, newest first, as the end of a real thread does.
    pub fn destroy(&self) {
        let take_newest = || {
            let mut slots = self.slots.borrow_mut();
            slots.iter_mut().rev().filter(|slot| slot.needs_drop).find_map(|slot| slot.value.take())
        };
        std::iter::from_fn(take_newest).for_each(drop);
    }

    /// Returns `None` if the value has been destroyed.
    #[inline]
    fn cell<T: 'static>(&self, key: usize) -> Option<Rc<OnceCell<T>>> {
        let is_wanted = |slot: &&LocalValue| slot.key == key && slot.type_id == TypeId::of::<T>();
        if let Some(slot) = self.slots.borrow().iter().find(is_wanted) {
            // SAFETY: `add_cell` stored a cell of this type.
            return Some(unsafe { Rc::from_raw(Rc::into_raw(slot.value.clone()?).cast()) });
        }
        Some(self.add_cell(key))
    }

    #[cold]
    fn add_cell<T: 'static>(&self, key: usize) -> Rc<OnceCell<T>> {
        let (cell, needs_drop) = (Rc::new(OnceCell::<T>::new()), mem::needs_drop::<T>());
        let value = Some(Rc::clone(&cell) as Rc<dyn Any>);
        self.slots.borrow_mut().push(LocalValue {
            key,
            type_id: TypeId::of::<T>(),
            needs_drop,
            value,
        });
        cell
    }
}

/// As [`std::thread::LocalKey`].
pub struct LocalKey<T: 'static> {
    initial_value: fn() -> T,
    plain: &'static thread::LocalKey<OnceCell<T>>,
    /// A static whose address identifies this key.
    identity: &'static u8,
}

/// As [`std::thread::AccessError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessError;

impl fmt::Display for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("already destroyed")
    }
}

impl error::Error for AccessError {}

const DESTROYED: &str = "cannot access a Thread Local Storage value during or after destruction";

impl<T> LocalKey<T> {
    #[doc(hidden)]
    pub const fn new(
        initial_value: fn() -> T,
        plain: &'static thread::LocalKey<OnceCell<T>>,
        identity: &'static u8,
    ) -> Self {
        Self { initial_value, plain, identity }
    }

    fn with_cell<R>(&self, borrow: impl FnOnce(&OnceCell<T>) -> R) -> Result<R, AccessError> {
        let Some(checker) = installed() else {
            return self.plain.try_with(borrow).map_err(|_| AccessError);
        };
        let key = ptr::from_ref(self.identity).addr();
        let cell = Locals::with(checker, |locals| locals.cell(key));
        cell.map(|cell| borrow(&cell)).ok_or(AccessError)
    }

    pub fn try_with<F: FnOnce(&T) -> R, R>(&'static self, borrow: F) -> Result<R, AccessError> {
        self.with_cell(|cell| {
            // The initialiser may itself set the value, which `get_or_init` would refuse.
            if cell.get().is_none() {
                _ = cell.set((self.initial_value)());
            }
            borrow(cell.get().expect("it was set above"))
        })
    }

    #[track_caller]
    pub fn with<F: FnOnce(&T) -> R, R>(&'static self, borrow: F) -> R {
        self.try_with(borrow).expect(DESTROYED)
    }

    /// Stores `value` without running the initialiser. `replace` is used if there is a value already.
    fn initialise_or(&self, value: T, replace: impl FnOnce(&T, T)) {
        let store = |cell: &OnceCell<T>| match cell.get() {
            Some(old) => replace(old, value),
            None => _ = cell.set(value),
        };
        self.with_cell(store).expect(DESTROYED);
    }
}

impl<T> LocalKey<Cell<T>> {
    pub fn set(&'static self, value: T) {
        self.initialise_or(Cell::new(value), |old, new| old.set(new.into_inner()));
    }

    pub fn get(&'static self) -> T
    where
        T: Copy,
    {
        self.with(Cell::get)
    }

    pub fn take(&'static self) -> T
    where
        T: Default,
    {
        self.with(Cell::take)
    }

    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }
}

impl<T> LocalKey<RefCell<T>> {
    pub fn with_borrow<F: FnOnce(&T) -> R, R>(&'static self, borrow: F) -> R {
        self.with(|cell| borrow(&cell.borrow()))
    }

    pub fn with_borrow_mut<F: FnOnce(&mut T) -> R, R>(&'static self, borrow: F) -> R {
        self.with(|cell| borrow(&mut cell.borrow_mut()))
    }

    pub fn set(&'static self, value: T) {
        self.initialise_or(RefCell::new(value), |old, new| *old.borrow_mut() = new.into_inner());
    }

    pub fn take(&'static self) -> T
    where
        T: Default,
    {
        self.with(RefCell::take)
    }

    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}
