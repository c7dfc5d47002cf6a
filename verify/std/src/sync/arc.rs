//! `Arc`, `Weak` and `Wake`, whose reference counts a check can see.
//!
//! Each type wraps std's. Only `poolproof test` builds this module, because `self: Arc<Self>` and
//! coercion to `Arc<dyn Trait>` need unstable traits.
#![allow(unsafe_code, clippy::missing_safety_doc)]

use std::any::Any;
use std::borrow::{Borrow, Cow};
use std::clone::CloneToUninit;
use std::error::Error;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::fs::File;
use std::marker::Unsize;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ops::{CoerceUnsized, Deref, DispatchFromDyn, LegacyReceiver};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{RawWaker, RawWakerVTable, Waker};
use std::{fmt, io, ptr, sync};

use crate::hook::{Count, installed};

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Arc<T: ?Sized>(sync::Arc<T>);

#[repr(transparent)]
pub struct Weak<T: ?Sized>(sync::Weak<T>);

impl<T: ?Sized + Unsize<U>, U: ?Sized> CoerceUnsized<Arc<U>> for Arc<T> {}
impl<T: ?Sized + Unsize<U>, U: ?Sized> DispatchFromDyn<Arc<U>> for Arc<T> {}
impl<T: ?Sized + Unsize<U>, U: ?Sized> CoerceUnsized<Weak<U>> for Weak<T> {}
impl<T: ?Sized> LegacyReceiver for Arc<T> {}

#[track_caller]
fn before<T: ?Sized>(value: *const T, operation: Count) {
    if let Some(checker) = installed() {
        checker.before_count(value.addr(), operation, Location::caller());
    }
}

fn after<T: ?Sized>(value: *const T, strong: usize) {
    if let Some(checker) = installed() {
        checker.after_count(value.addr(), strong);
    }
}

impl<T: ?Sized> Arc<T> {
    fn allocated(plain: sync::Arc<T>) -> Self {
        before(sync::Arc::as_ptr(&plain), Count::Allocate);
        Self(plain)
    }

    /// Wraps a reference that has just been counted.
    fn counted(plain: sync::Arc<T>) -> Self {
        after(sync::Arc::as_ptr(&plain), sync::Arc::strong_count(&plain));
        Self(plain)
    }

    fn into_plain(self) -> sync::Arc<T> {
        // SAFETY: the wrapper is never used or dropped afterwards.
        unsafe { ptr::read(&ManuallyDrop::new(self).0) }
    }

    #[track_caller]
    fn inspect(this: &Self) -> &sync::Arc<T> {
        before(Self::as_ptr(this), Count::Inspect);
        &this.0
    }

    pub unsafe fn from_raw(value: *const T) -> Self {
        // SAFETY: the caller meets the same conditions.
        Self(unsafe { sync::Arc::from_raw(value) })
    }

    pub fn into_raw(this: Self) -> *const T {
        sync::Arc::into_raw(this.into_plain())
    }

    pub unsafe fn increment_strong_count(value: *const T) {
        // SAFETY: the caller meets the same conditions.
        let _two = ManuallyDrop::new(unsafe { Self::from_raw(value) }).clone();
    }

    pub unsafe fn decrement_strong_count(value: *const T) {
        // SAFETY: the caller meets the same conditions.
        drop(unsafe { Self::from_raw(value) });
    }

    pub fn as_ptr(this: &Self) -> *const T {
        sync::Arc::as_ptr(&this.0)
    }

    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        sync::Arc::ptr_eq(&this.0, &other.0)
    }

    #[track_caller]
    pub fn downgrade(this: &Self) -> Weak<T> {
        before(Self::as_ptr(this), Count::Change);
        after(Self::as_ptr(this), sync::Arc::strong_count(&this.0));
        Weak(sync::Arc::downgrade(&this.0))
    }

    #[track_caller]
    pub fn weak_count(this: &Self) -> usize {
        sync::Arc::weak_count(Self::inspect(this))
    }

    #[track_caller]
    pub fn strong_count(this: &Self) -> usize {
        sync::Arc::strong_count(Self::inspect(this))
    }

    #[track_caller]
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        Self::inspect(this);
        sync::Arc::get_mut(&mut this.0)
    }

    #[track_caller]
    pub fn make_mut(this: &mut Self) -> &mut T
    where
        T: CloneToUninit,
    {
        if Self::get_mut(this).is_none() {
            let (old, strong) = (Self::as_ptr(this), sync::Arc::strong_count(&this.0));
            after(old, strong - 1);
            before(ptr::from_mut(sync::Arc::make_mut(&mut this.0)), Count::Allocate);
        }
        sync::Arc::make_mut(&mut this.0)
    }
}

impl<T> Arc<T> {
    pub fn new(value: T) -> Self {
        Self::allocated(sync::Arc::new(value))
    }

    pub fn new_cyclic<F: FnOnce(&Weak<T>) -> T>(make: F) -> Self {
        Self::counted(sync::Arc::new_cyclic(|weak| {
            before(weak.as_ptr(), Count::Allocate);
            make(&Weak(weak.clone()))
        }))
    }

    pub fn new_uninit() -> Arc<MaybeUninit<T>> {
        Arc::new(MaybeUninit::uninit())
    }

    pub fn new_zeroed() -> Arc<MaybeUninit<T>> {
        Arc::new(MaybeUninit::zeroed())
    }

    pub fn pin(value: T) -> Pin<Self> {
        // SAFETY: a pinned `Arc` gives no way to move its value.
        unsafe { Pin::new_unchecked(Self::new(value)) }
    }

    #[track_caller]
    pub fn try_unwrap(this: Self) -> Result<T, Self> {
        Self::inspect(&this);
        sync::Arc::try_unwrap(this.into_plain()).map_err(Self)
    }

    #[track_caller]
    pub fn into_inner(this: Self) -> Option<T> {
        after(Self::as_ptr(&this), Self::strong_count(&this) - 1);
        sync::Arc::into_inner(this.into_plain())
    }

    #[track_caller]
    pub fn unwrap_or_clone(this: Self) -> T
    where
        T: Clone,
    {
        Self::try_unwrap(this).unwrap_or_else(|shared| T::clone(&shared))
    }
}

impl<T> Arc<[T]> {
    pub fn new_uninit_slice(length: usize) -> Arc<[MaybeUninit<T>]> {
        (0..length).map(|_| MaybeUninit::uninit()).collect()
    }

    pub fn new_zeroed_slice(length: usize) -> Arc<[MaybeUninit<T>]> {
        (0..length).map(|_| MaybeUninit::zeroed()).collect()
    }
}

impl<T> Arc<MaybeUninit<T>> {
    pub unsafe fn assume_init(self) -> Arc<T> {
        // SAFETY: the caller meets the same conditions.
        Arc(unsafe { self.into_plain().assume_init() })
    }
}

impl<T> Arc<[MaybeUninit<T>]> {
    pub unsafe fn assume_init(self) -> Arc<[T]> {
        // SAFETY: the caller meets the same conditions.
        Arc(unsafe { self.into_plain().assume_init() })
    }
}

impl Arc<dyn Any + Send + Sync> {
    pub fn downcast<T: Any + Send + Sync>(self) -> Result<Arc<T>, Self> {
        self.into_plain().downcast().map(Arc).map_err(Self)
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        before(Self::as_ptr(self), Count::Change);
        Self::counted(self.0.clone())
    }
}

// SAFETY: this does not touch the value, which std's `Arc` drops afterwards.
unsafe impl<#[may_dangle] T: ?Sized> Drop for Arc<T> {
    fn drop(&mut self) {
        before(
            Self::as_ptr(self),
            if mem::needs_drop::<T>() { Count::Drop } else { Count::Change },
        );
        after(Self::as_ptr(self), sync::Arc::strong_count(&self.0) - 1);
    }
}

impl<T> Weak<T> {
    pub const fn new() -> Self {
        Self(sync::Weak::new())
    }
}

impl<T: ?Sized> Weak<T> {
    #[track_caller]
    fn inspect(&self) -> &sync::Weak<T> {
        before(self.as_ptr(), Count::Inspect);
        &self.0
    }

    pub unsafe fn from_raw(value: *const T) -> Self {
        // SAFETY: the caller meets the same conditions.
        Self(unsafe { sync::Weak::from_raw(value) })
    }

    pub fn into_raw(self) -> *const T {
        ManuallyDrop::new(self).as_ptr()
    }

    pub fn as_ptr(&self) -> *const T {
        self.0.as_ptr()
    }

    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }

    #[track_caller]
    pub fn upgrade(&self) -> Option<Arc<T>> {
        self.inspect().upgrade().map(Arc::counted)
    }

    #[track_caller]
    pub fn strong_count(&self) -> usize {
        self.inspect().strong_count()
    }

    #[track_caller]
    pub fn weak_count(&self) -> usize {
        self.inspect().weak_count()
    }
}

impl<T: ?Sized> Clone for Weak<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        before(self.as_ptr(), Count::Change);
        Self(self.0.clone())
    }
}

// SAFETY: this does not touch the value.
unsafe impl<#[may_dangle] T: ?Sized> Drop for Weak<T> {
    fn drop(&mut self) {
        before(self.as_ptr(), Count::Change);
    }
}

impl<T> Default for Weak<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> fmt::Debug for Weak<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> AsRef<T> for Arc<T> {
    fn as_ref(&self) -> &T {
        self
    }
}

impl<T: ?Sized> Borrow<T> for Arc<T> {
    fn borrow(&self) -> &T {
        self
    }
}

macro_rules! formats {
    ($($format:ident $(if $bound:path)?),*) => {$(
        impl<T: ?Sized $(+ $bound)?> fmt::$format for Arc<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$format::fmt(&self.0, f)
            }
        }
    )*};
}

formats!(Debug if fmt::Debug, Display if fmt::Display, Pointer);

impl<T: ?Sized + Error> Error for Arc<T> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}

macro_rules! defaults {
    ($([$($generics:tt)*] $value:ty),*) => {$(
        impl<$($generics)*> Default for Arc<$value> {
            fn default() -> Self {
                Self::allocated(sync::Arc::default())
            }
        }
    )*};
}

defaults!([T: Default] T, [T] [T], [] str, [] CStr);

macro_rules! conversions {
    ($([$($generics:tt)*] $source:ty => $value:ty),* $(,)?) => {$(
        impl<$($generics)*> From<$source> for Arc<$value> {
            fn from(source: $source) -> Self {
                Self::allocated(source.into())
            }
        }
    )*};
}

conversions! {
    [T] T => T, [T: ?Sized] Box<T> => T, [T] Vec<T> => [T], [T, const N: usize] [T; N] => [T],
    [T: Clone] &[T] => [T], [T: Clone] &mut [T] => [T],
    [] &str => str, [] &mut str => str, [] String => str,
    [] &CStr => CStr, [] &mut CStr => CStr, [] CString => CStr,
    [] &OsStr => OsStr, [] &mut OsStr => OsStr, [] OsString => OsStr,
    [] &Path => Path, [] &mut Path => Path, [] PathBuf => Path,
}

impl<'a, B: ToOwned + ?Sized> From<Cow<'a, B>> for Arc<B>
where
    Self: From<&'a B> + From<B::Owned>,
{
    fn from(cow: Cow<'a, B>) -> Self {
        match cow {
            Cow::Borrowed(value) => value.into(),
            Cow::Owned(value) => value.into(),
        }
    }
}

impl From<Arc<str>> for Arc<[u8]> {
    fn from(text: Arc<str>) -> Self {
        Self(text.into_plain().into())
    }
}

impl<T, const N: usize> TryFrom<Arc<[T]>> for Arc<[T; N]> {
    type Error = Arc<[T]>;

    fn try_from(slice: Arc<[T]>) -> Result<Self, Arc<[T]>> {
        slice.into_plain().try_into().map(Self).map_err(Arc)
    }
}

impl<T> FromIterator<T> for Arc<[T]> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::allocated(items.into_iter().collect())
    }
}

impl io::Read for Arc<File> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl io::Write for Arc<File> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.0.write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl io::Seek for Arc<File> {
    fn seek(&mut self, position: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}

#[cfg(unix)]
mod descriptors {
    use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

    impl<T: AsFd + ?Sized> AsFd for super::Arc<T> {
        fn as_fd(&self) -> BorrowedFd<'_> {
            self.0.as_fd()
        }
    }

    impl<T: AsRawFd> AsRawFd for super::Arc<T> {
        fn as_raw_fd(&self) -> RawFd {
            self.0.as_raw_fd()
        }
    }
}

/// As [`std::task::Wake`], on the checked `Arc`.
pub trait Wake {
    fn wake(self: Arc<Self>);

    fn wake_by_ref(self: &Arc<Self>) {
        self.clone().wake();
    }
}

/// Each function receives a pointer that came from `Arc::<W>::into_raw`.
fn vtable<W: Wake + Send + Sync + 'static>() -> &'static RawWakerVTable {
    // SAFETY: `clone` and `wake_by_ref` borrow the waker's reference, and the others consume it.
    const {
        &RawWakerVTable::new(
            |raw| Arc::clone(&ManuallyDrop::new(unsafe { Arc::<W>::from_raw(raw.cast()) })).into(),
            |raw| W::wake(unsafe { Arc::from_raw(raw.cast()) }),
            |raw| W::wake_by_ref(&ManuallyDrop::new(unsafe { Arc::from_raw(raw.cast()) })),
            |raw| drop(unsafe { Arc::<W>::from_raw(raw.cast()) }),
        )
    }
}

impl<W: Wake + Send + Sync + 'static> From<Arc<W>> for RawWaker {
    fn from(waker: Arc<W>) -> Self {
        Self::new(Arc::into_raw(waker).cast(), vtable::<W>())
    }
}

impl<W: Wake + Send + Sync + 'static> From<Arc<W>> for Waker {
    fn from(waker: Arc<W>) -> Self {
        // SAFETY: the functions of the table are thread-safe, since `W` is `Send` and `Sync`.
        unsafe { Self::from_raw(waker.into()) }
    }
}
