//! std's atomics, which a check can see.

use std::panic::Location;
use std::sync::atomic::{self, Ordering::Relaxed};
pub use std::sync::atomic::{Ordering, compiler_fence};
use std::{fmt, ptr};

pub use crate::hint::spin_loop as spin_loop_hint;
use crate::hook::{Kind, Object, Operation, checker, installed};
use crate::statics::instance;

#[track_caller]
pub fn fence(order: Ordering) {
    atomic::fence(order);
    if let Some(checker) = checker() {
        checker.fence(order, Location::caller());
    }
}

/// Converts a value to and from the form in which an [`Operation`] holds it.
trait Bits: Copy {
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

impl Bits for bool {
    fn to_bits(self) -> u64 {
        self.into()
    }

    fn from_bits(bits: u64) -> Self {
        bits != 0
    }
}

impl<T> Bits for *mut T {
    fn to_bits(self) -> u64 {
        self.expose_provenance().to_bits()
    }

    fn from_bits(bits: u64) -> Self {
        ptr::with_exposed_provenance_mut(usize::from_bits(bits))
    }
}

/// Defines a type with the methods that every atomic has.
macro_rules! atomic {
    ($name:ident $(<$pointee:ident>)?, $value:ty) => {
        #[doc = concat!("As [`std::sync::atomic::", stringify!($name), "`], but larger.")]
        // The value comes first and is kept up to date, since some crates read it through a cast.
        #[repr(C)]
        pub struct $name $(<$pointee>)? {
            plain: atomic::$name $(<$pointee>)?,
            object: Object,
        }

        impl $(<$pointee>)? $name $(<$pointee>)? {
            #[track_caller]
            pub const fn new(value: $value) -> Self {
                Self::of_kind(Kind::Atomic, value)
            }

            #[doc(hidden)]
            #[track_caller]
            pub const fn of_kind(kind: Kind, value: $value) -> Self {
                Self { plain: atomic::$name::new(value), object: Object::new(kind) }
            }

            /// Returns std's own atomic, since the memory has no room for a checked atomic. A check
            /// that calls this is incomplete.
            ///
            /// # Safety
            ///
            /// The conditions are those of std's function.
            #[allow(unsafe_code)]
            #[track_caller]
            pub unsafe fn from_ptr<'a>(pointer: *mut $value) -> &'a atomic::$name $(<$pointee>)? {
                if let Some(checker) = installed() {
                    let at = Location::caller();
                    checker.refuse(format!("an atomic from `from_ptr`, at {at}, cannot be checked"));
                }
                // SAFETY: the caller meets the same conditions.
                unsafe { atomic::$name::from_ptr(pointer) }
            }

            /// Returns what the operation read, or `None` outside a check.
            #[inline]
            #[track_caller]
            fn checked(&self, operation: Operation) -> Option<$value> {
                let Self { plain, object } = instance(self);
                let checker = object.checker()?;
                let stored = plain.load(Relaxed).to_bits();
                let values = checker.atomic(object, stored, operation, Location::caller());
                plain.store(Bits::from_bits(values.latest), Relaxed);
                Some(Bits::from_bits(values.read))
            }

            #[inline]
            #[track_caller]
            fn modify(&self, apply: fn(u64, u64) -> u64, operand: u64, order: Ordering) -> $value {
                self.checked(Operation::Update { apply, operand, order }).unwrap_or_else(|| {
                    let change = |old: $value| Some(Bits::from_bits(apply(old.to_bits(), operand)));
                    self.plain.fetch_update(order, Relaxed, change).unwrap_or_else(|old| old)
                })
            }

            /// Exclusive access shows that every earlier operation is over, so a check forgets
            /// those operations.
            pub fn get_mut(&mut self) -> &mut $value {
                *self.object.serial.get_mut() = 0;
                self.plain.get_mut()
            }

            pub const fn into_inner(self) -> $value {
                self.plain.into_inner()
            }

            pub const fn as_ptr(&self) -> *mut $value {
                self.plain.as_ptr()
            }

            #[track_caller]
            pub fn load(&self, order: Ordering) -> $value {
                self.checked(Operation::Load(order)).unwrap_or_else(|| self.plain.load(order))
            }

            #[track_caller]
            pub fn store(&self, value: $value, order: Ordering) {
                if self.checked(Operation::Store(value.to_bits(), order)).is_none() {
                    self.plain.store(value, order);
                }
            }

            #[track_caller]
            pub fn swap(&self, value: $value, order: Ordering) -> $value {
                self.modify(|_, new| new, value.to_bits(), order)
            }

            #[track_caller]
            pub fn compare_and_swap(&self, current: $value, new: $value, order: Ordering) -> $value {
                let failure = match order {
                    Ordering::Release => Relaxed,
                    Ordering::AcqRel => Ordering::Acquire,
                    order => order,
                };
                self.compare_exchange(current, new, order, failure).unwrap_or_else(|read| read)
            }

            #[track_caller]
            pub fn compare_exchange(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                let (expected, wanted) = (current.to_bits(), new.to_bits());
                let operation =
                    Operation::CompareExchange { current: expected, new: wanted, success, failure };
                match self.checked(operation) {
                    Some(read) if read.to_bits() == expected => Ok(read),
                    Some(read) => Err(read),
                    None => self.plain.compare_exchange(current, new, success, failure),
                }
            }

            #[track_caller]
            pub fn compare_exchange_weak(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                if checker().is_some_and(|checker| checker.spurious()) {
                    return Err(self.load(failure));
                }
                self.compare_exchange(current, new, success, failure)
            }

            #[track_caller]
            pub fn try_update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                mut change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(fetch_order);
                while let Some(new) = change(old) {
                    match self.compare_exchange(old, new, set_order, fetch_order) {
                        Ok(read) => return Ok(read),
                        Err(read) => old = read,
                    }
                }
                Err(old)
            }

            #[track_caller]
            pub fn fetch_update<F: FnMut($value) -> Option<$value>>(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                change: F,
            ) -> Result<$value, $value> {
                self.try_update(set_order, fetch_order, change)
            }

            #[track_caller]
            pub fn update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                mut change: impl FnMut($value) -> $value,
            ) -> $value {
                let updated = self.try_update(set_order, fetch_order, |old| Some(change(old)));
                updated.unwrap_or_else(|old| old)
            }
        }

        impl $(<$pointee>)? Default for $name $(<$pointee>)? {
            #[track_caller]
            fn default() -> Self {
                Self::new(Bits::from_bits(0))
            }
        }

        impl $(<$pointee>)? From<$value> for $name $(<$pointee>)? {
            #[track_caller]
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }

        impl $(<$pointee>)? fmt::Debug for $name $(<$pointee>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.load(Relaxed).fmt(f)
            }
        }
    };
}

/// Defines read-modify-write methods, each from a function on two values of type `$operand`.
macro_rules! updates {
    ($value:ty, $operand:ty: $($method:ident $change:expr),*) => {$(
        #[track_caller]
        pub fn $method(&self, operand: $operand, order: Ordering) -> $value {
            let apply = |old, operand| {
                let change: fn($operand, $operand) -> $operand = $change;
                change(Bits::from_bits(old), Bits::from_bits(operand)).to_bits()
            };
            self.modify(apply, operand.to_bits(), order)
        }
    )*};
}

macro_rules! bitwise_updates {
    ($value:ty, $operand:ty) => {
        updates!($value, $operand: fetch_and |a, b| a & b, fetch_or |a, b| a | b);
        updates!($value, $operand: fetch_xor |a, b| a ^ b);
    };
}

macro_rules! integers {
    ($($name:ident $value:ident),*) => {$(
        atomic!($name, $value);

        impl Bits for $value {
            fn to_bits(self) -> u64 {
                self as u64 & (u64::MAX >> (64 - Self::BITS))
            }

            fn from_bits(bits: u64) -> Self {
                bits as Self
            }
        }

        impl $name {
            bitwise_updates!($value, $value);
            updates!($value, $value: fetch_add $value::wrapping_add, fetch_sub $value::wrapping_sub);
            updates!($value, $value: fetch_max Ord::max, fetch_min Ord::min);
            updates!($value, $value: fetch_nand |a, b| !(a & b));
        }
    )*};
}

atomic!(AtomicPtr<T>, *mut T);
atomic!(AtomicBool, bool);
integers!(AtomicI8 i8, AtomicI16 i16, AtomicI32 i32, AtomicI64 i64, AtomicIsize isize);
integers!(AtomicU8 u8, AtomicU16 u16, AtomicU32 u32, AtomicU64 u64, AtomicUsize usize);

impl AtomicBool {
    bitwise_updates!(bool, bool);
    updates!(bool, bool: fetch_nand |a, b| !(a & b));

    #[track_caller]
    pub fn fetch_not(&self, order: Ordering) -> bool {
        self.fetch_xor(true, order)
    }
}

impl<T> AtomicPtr<T> {
    bitwise_updates!(*mut T, usize);
    updates!(*mut T, usize: fetch_byte_add usize::wrapping_add, fetch_byte_sub usize::wrapping_sub);

    #[track_caller]
    pub fn fetch_ptr_add(&self, count: usize, order: Ordering) -> *mut T {
        self.fetch_byte_add(count.wrapping_mul(size_of::<T>()), order)
    }

    #[track_caller]
    pub fn fetch_ptr_sub(&self, count: usize, order: Ordering) -> *mut T {
        self.fetch_byte_sub(count.wrapping_mul(size_of::<T>()), order)
    }
}

impl<T> fmt::Pointer for AtomicPtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Pointer::fmt(&self.load(Relaxed), f)
    }
}

macro_rules! zeroes {
    ($($constant:ident: $name:ident = $zero:literal),*) => {$(
        #[allow(clippy::declare_interior_mutable_const, reason = "std has this constant")]
        pub const $constant: $name = $name::new($zero);
    )*};
}

zeroes!(ATOMIC_BOOL_INIT: AtomicBool = false);
zeroes!(ATOMIC_ISIZE_INIT: AtomicIsize = 0, ATOMIC_USIZE_INIT: AtomicUsize = 0);
