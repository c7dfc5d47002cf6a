//! std's atomics, which a check can see.

use std::sync::atomic::{self, Ordering::Relaxed};
pub use std::sync::atomic::{Ordering, compiler_fence};
use std::{fmt, ptr};

use super::hook::{Kind, Object, Operation, checker};

/// As [`std::sync::atomic::fence`].
pub fn fence(order: Ordering) {
    atomic::fence(order);
    if let Some(checker) = checker() {
        checker.fence(order);
    }
}

/// A value as an [`Operation`] holds it.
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

/// What every atomic has. Inside a check, `plain` follows the latest value.
macro_rules! atomic {
    ($name:ident $(<$pointee:ident>)?, $value:ty) => {
        #[doc = concat!("As [`std::sync::atomic::", stringify!($name), "`], and seen by a check.")]
        pub struct $name $(<$pointee>)? {
            object: Object,
            plain: atomic::$name $(<$pointee>)?,
        }

        impl $(<$pointee>)? $name $(<$pointee>)? {
            #[track_caller]
            pub const fn new(value: $value) -> Self {
                Self { object: Object::new(Kind::Atomic), plain: atomic::$name::new(value) }
            }

            /// What the operation read, or `None` outside a check.
            fn checked(&self, operation: Operation) -> Option<$value> {
                let initial = self.plain.load(Relaxed).to_bits();
                let read = checker()?.atomic(&self.object, initial, operation);
                if let Some(written) = operation.written(read) {
                    self.plain.store(Bits::from_bits(written), Relaxed);
                }
                Some(Bits::from_bits(read))
            }

            pub fn get_mut(&mut self) -> &mut $value {
                self.object.renew();
                self.plain.get_mut()
            }

            pub fn into_inner(self) -> $value {
                self.plain.into_inner()
            }

            pub fn load(&self, order: Ordering) -> $value {
                self.checked(Operation::Load(order)).unwrap_or_else(|| self.plain.load(order))
            }

            pub fn store(&self, value: $value, order: Ordering) {
                if self.checked(Operation::Store(value.to_bits(), order)).is_none() {
                    self.plain.store(value, order);
                }
            }

            pub fn swap(&self, value: $value, order: Ordering) -> $value {
                let read = self.checked(Operation::Swap(value.to_bits(), order));
                read.unwrap_or_else(|| self.plain.swap(value, order))
            }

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

            pub fn fetch_update<F: FnMut($value) -> Option<$value>>(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                change: F,
            ) -> Result<$value, $value> {
                self.retry(self.load(fetch_order), set_order, fetch_order, change)
            }

            fn retry(
                &self,
                mut guess: $value,
                success: Ordering,
                failure: Ordering,
                mut change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                while let Some(new) = change(guess) {
                    match self.compare_exchange(guess, new, success, failure) {
                        Ok(read) => return Ok(read),
                        Err(read) => guess = read,
                    }
                }
                Err(guess)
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
                self.plain.fmt(f)
            }
        }
    };
}

/// Operations that are a compare-exchange in a loop, from a guess that no checked load gave.
macro_rules! by_retrying {
    ($name:ident, $value:ty: $($method:ident $change:expr),*) => {
        impl $name {$(
            pub fn $method(&self, value: $value, order: Ordering) -> $value {
                let change: fn($value, $value) -> $value = $change;
                let guess = Bits::from_bits(0);
                let read = self.retry(guess, order, Relaxed, |old| Some(change(old, value)));
                read.unwrap_or_else(|read| read)
            }
        )*}
    };
}

macro_rules! bitwise {
    ($name:ident, $value:ty) => {
        by_retrying!($name, $value: fetch_and |a, b| a & b, fetch_nand |a, b| !(a & b));
        by_retrying!($name, $value: fetch_or |a, b| a | b, fetch_xor |a, b| a ^ b);
    };
}

macro_rules! integers {
    ($($name:ident $value:ident),*) => {$(
        atomic!($name, $value);
        bitwise!($name, $value);
        by_retrying!($name, $value: fetch_max Ord::max, fetch_min Ord::min);

        impl Bits for $value {
            fn to_bits(self) -> u64 {
                (self as u64) << (64 - Self::BITS)
            }

            fn from_bits(bits: u64) -> Self {
                (bits >> (64 - Self::BITS)) as Self
            }
        }

        impl $name {
            pub fn fetch_add(&self, value: $value, order: Ordering) -> $value {
                let read = self.checked(Operation::Add(value.to_bits(), order));
                read.unwrap_or_else(|| self.plain.fetch_add(value, order))
            }

            pub fn fetch_sub(&self, value: $value, order: Ordering) -> $value {
                self.fetch_add(value.wrapping_neg(), order)
            }
        }
    )*};
}

atomic!(AtomicPtr<T>, *mut T);
atomic!(AtomicBool, bool);
bitwise!(AtomicBool, bool);
integers!(AtomicI8 i8, AtomicI16 i16, AtomicI32 i32, AtomicI64 i64, AtomicIsize isize);
integers!(AtomicU8 u8, AtomicU16 u16, AtomicU32 u32, AtomicU64 u64, AtomicUsize usize);

impl AtomicUsize {
    #[track_caller]
    pub(super) fn of_kind(kind: Kind, value: usize) -> Self {
        Self { object: Object::new(kind), plain: value.into() }
    }
}

impl AtomicBool {
    pub fn fetch_not(&self, order: Ordering) -> bool {
        self.fetch_xor(true, order)
    }
}
