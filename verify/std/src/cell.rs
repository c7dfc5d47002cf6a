//! std's cells, with an `UnsafeCell` whose data races a check can find.
#![allow(unsafe_code)]

pub use std::cell::*;
use std::panic::Location;
use std::{cell, fmt, ptr};

use crate::hook::{Site, installed};
use crate::statics::instance;

/// As [`std::cell::UnsafeCell`], with the same layout.
///
/// A check sees each call of [`get`](Self::get), but not what is done with the pointer. It counts a
/// call as a write if the contents have changed by the next call.
#[derive(Default)]
#[repr(transparent)]
pub struct UnsafeCell<T: ?Sized>(cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub const fn new(value: T) -> Self {
        Self(cell::UnsafeCell::new(value))
    }

    pub const fn into_inner(self) -> T {
        let this = std::mem::ManuallyDrop::new(self);
        // SAFETY: both wrappers are transparent, and `this` is never dropped.
        unsafe { (&raw const this).cast::<T>().read() }
    }
}

impl<T: ?Sized> UnsafeCell<T> {
    pub const fn from_mut(value: &mut T) -> &mut Self {
        // SAFETY: `Self` has the layout of `T`, and the borrow is exclusive.
        unsafe { &mut *(ptr::from_mut(value) as *mut Self) }
    }

    /// Unlike std's, this is a `const fn` only under `poolproof test`. On stable Rust, a `const fn`
    /// cannot call the checker.
    #[cfg(not(poolproof_test))]
    #[inline]
    #[track_caller]
    pub fn get(&self) -> *mut T {
        self.checked_get(Location::caller())
    }

    #[cfg(poolproof_test)]
    #[inline]
    #[track_caller]
    pub const fn get(&self) -> *mut T {
        const fn plain_get<T: ?Sized>(cell: &UnsafeCell<T>, _: Site) -> *mut T {
            cell.0.get()
        }
        std::intrinsics::const_eval_select((self, Location::caller()), plain_get, Self::checked_get)
    }

    #[inline]
    fn checked_get(&self, at: Site) -> *mut T {
        let this = instance(self);
        let contents = this.0.get();
        if let Some(checker) = installed() {
            // SAFETY: `this` is a reference to these bytes.
            unsafe { checker.cell(contents.cast(), size_of_val(this), at) };
        }
        contents
    }

    pub const fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }

    pub const fn raw_get(this: *const Self) -> *mut T {
        this as *mut T
    }
}

impl<T> From<T> for UnsafeCell<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized> fmt::Debug for UnsafeCell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
