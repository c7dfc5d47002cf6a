//! `Once`, `OnceLock` and `LazyLock`.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{self, PoisonError};
use std::{fmt, mem};

use super::atomic::AtomicBool;
use super::monitor::Monitor;
use crate::hook::Kind;
use crate::statics::instance;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    New,
    Running,
    Poisoned,
    Complete,
}

/// As [`std::sync::Once`].
pub struct Once {
    /// Lets callers return without contending for `phase`, which would multiply the schedules.
    is_complete: AtomicBool,
    phase: Monitor<Phase>,
}

#[allow(clippy::declare_interior_mutable_const, reason = "std has this constant")]
pub const ONCE_INIT: Once = Once::new();

/// As [`std::sync::OnceState`].
#[derive(Debug)]
pub struct OnceState(bool, PhantomData<NotSync>);

type NotSync = Cell<()>;

impl OnceState {
    pub fn is_poisoned(&self) -> bool {
        self.0
    }
}

/// Publishes the end of an initialiser, even if the initialiser panics.
struct Completion<'a>(&'a Once, Phase);

impl Drop for Completion<'_> {
    fn drop(&mut self) {
        if self.1 == Phase::Complete {
            self.0.is_complete.store(true, Release);
        }
        self.0.phase.update(|phase| *phase = self.1);
    }
}

impl Once {
    #[track_caller]
    #[allow(clippy::new_without_default, reason = "std's has no default")]
    pub const fn new() -> Self {
        Self::starting_in(Phase::New)
    }

    #[track_caller]
    const fn starting_in(phase: Phase) -> Self {
        let is_complete = AtomicBool::of_kind(Kind::Once, matches!(phase, Phase::Complete));
        Self { is_complete, phase: Monitor::new(Kind::Once, phase) }
    }

    #[track_caller]
    pub fn is_completed(&self) -> bool {
        self.is_complete.load(Acquire)
    }

    #[track_caller]
    pub fn call_once<F: FnOnce()>(&self, initialise: F) {
        self.complete(false, Some(|_: &OnceState| initialise()));
    }

    #[track_caller]
    pub fn call_once_force<F: FnOnce(&OnceState)>(&self, initialise: F) {
        self.complete(true, Some(initialise));
    }

    #[track_caller]
    pub fn wait(&self) {
        self.complete(false, None::<fn(&OnceState)>);
    }

    #[track_caller]
    pub fn wait_force(&self) {
        self.complete(true, None::<fn(&OnceState)>);
    }

    #[track_caller]
    fn complete(&self, force: bool, initialise: Option<impl FnOnce(&OnceState)>) {
        if self.is_completed() {
            return;
        }
        let found = self.phase.wait_for(None, |phase, _| match *phase {
            Phase::Running => None,
            Phase::Complete => Some(Phase::Complete),
            Phase::Poisoned if !force => Some(Phase::Poisoned),
            _ => initialise.is_some().then(|| mem::replace(phase, Phase::Running)),
        });
        assert!(force || found != Phase::Poisoned, "Once instance has previously been poisoned");
        if let Some(initialise) = initialise.filter(|_| found != Phase::Complete) {
            let mut completion = Completion(self, Phase::Poisoned);
            initialise(&OnceState(found == Phase::Poisoned, PhantomData));
            completion.1 = Phase::Complete;
        }
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").finish_non_exhaustive()
    }
}

/// As [`std::sync::OnceLock`].
pub struct OnceLock<T> {
    once: Once,
    plain: sync::OnceLock<T>,
}

impl<T> OnceLock<T> {
    #[track_caller]
    pub const fn new() -> Self {
        Self { once: Once::new(), plain: sync::OnceLock::new() }
    }

    #[track_caller]
    pub fn get(&self) -> Option<&T> {
        let this = instance(self);
        this.once.is_completed().then(|| this.plain.wait())
    }

    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.plain.get_mut()
    }

    #[track_caller]
    pub fn wait(&self) -> &T {
        let this = instance(self);
        this.once.wait_force();
        this.plain.wait()
    }

    #[track_caller]
    pub fn set(&self, value: T) -> Result<(), T> {
        let mut value = Some(value);
        self.get_or_init(|| value.take().expect("it is taken once"));
        value.map_or(Ok(()), Err)
    }

    #[track_caller]
    pub fn get_or_init<F: FnOnce() -> T>(&self, initialise: F) -> &T {
        let this = instance(self);
        this.once.call_once_force(|_| _ = this.plain.get_or_init(initialise));
        this.plain.wait()
    }

    pub fn into_inner(self) -> Option<T> {
        self.plain.into_inner()
    }

    pub fn take(&mut self) -> Option<T> {
        mem::take(self).into_inner()
    }
}

impl<T> Default for OnceLock<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl<T> From<T> for OnceLock<T> {
    #[track_caller]
    fn from(value: T) -> Self {
        Self { once: Once::starting_in(Phase::Complete), plain: value.into() }
    }
}

impl<T: Clone> Clone for OnceLock<T> {
    fn clone(&self) -> Self {
        self.get().cloned().map_or_else(Self::new, Self::from)
    }
}

impl<T: PartialEq> PartialEq for OnceLock<T> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: Eq> Eq for OnceLock<T> {}

impl<T: fmt::Debug> fmt::Debug for OnceLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        instance(self).plain.fmt(f)
    }
}

/// As [`std::sync::LazyLock`].
pub struct LazyLock<T, F = fn() -> T> {
    value: OnceLock<T>,
    initialise: sync::Mutex<Option<F>>,
}

impl<T, F: FnOnce() -> T> LazyLock<T, F> {
    #[track_caller]
    pub const fn new(initialise: F) -> Self {
        Self { value: OnceLock::new(), initialise: sync::Mutex::new(Some(initialise)) }
    }

    #[track_caller]
    pub fn force(this: &Self) -> &T {
        let this = instance(this);
        this.value.get_or_init(|| {
            let taken = this.initialise.lock().unwrap_or_else(PoisonError::into_inner).take();
            taken.expect("LazyLock instance has previously been poisoned")()
        })
    }

    #[track_caller]
    pub fn force_mut(this: &mut Self) -> &mut T {
        Self::force(this);
        this.value.get_mut().expect("it has just been forced")
    }
}

impl<T, F> LazyLock<T, F> {
    #[track_caller]
    pub fn get(this: &Self) -> Option<&T> {
        instance(this).value.get()
    }

    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        this.value.get_mut()
    }
}

impl<T, F: FnOnce() -> T> Deref for LazyLock<T, F> {
    type Target = T;

    #[track_caller]
    fn deref(&self) -> &T {
        Self::force(self)
    }
}

impl<T, F: FnOnce() -> T> DerefMut for LazyLock<T, F> {
    fn deref_mut(&mut self) -> &mut T {
        Self::force_mut(self)
    }
}

impl<T: Default> Default for LazyLock<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T: fmt::Debug, F> fmt::Debug for LazyLock<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LazyLock").field(&instance(self).value.plain.get()).finish()
    }
}
