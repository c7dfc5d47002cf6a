//! Starting, joining and parking threads.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{self, Arc, PoisonError};
use std::time::Duration;
use std::{fmt, io, mem, thread};

use crate::hook::{self, Checker, Kind, Locals, Monitor, Role, checker};

/// A value that belongs either to real threads or to a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Either<P, C> {
    Plain(P),
    Checked(C),
}

impl<P: Deref, C: Deref<Target = P::Target>> Deref for Either<P, C> {
    type Target = P::Target;

    fn deref(&self) -> &P::Target {
        match self {
            Self::Plain(guard) => guard,
            Self::Checked(guard) => guard,
        }
    }
}

impl<P: DerefMut, C: DerefMut<Target = P::Target>> DerefMut for Either<P, C> {
    fn deref_mut(&mut self) -> &mut P::Target {
        match self {
            Self::Plain(guard) => guard,
            Self::Checked(guard) => guard,
        }
    }
}

/// As [`std::thread::Thread`].
#[derive(Clone, Debug)]
pub struct Thread(Either<thread::Thread, Arc<Identity>>);

#[derive(Debug)]
struct Identity {
    serial: u64,
    name: Option<String>,
    is_unparked: Monitor<bool>,
}

/// As [`std::thread::ThreadId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(Either<thread::ThreadId, u64>);

impl Thread {
    #[track_caller]
    fn checked(name: Option<String>) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
        let serial = NEXT_SERIAL.fetch_add(1, Relaxed);
        let is_unparked = Monitor::new(Kind::Parker, false);
        Self(Either::Checked(Arc::new(Identity { serial, name, is_unparked })))
    }

    pub fn id(&self) -> ThreadId {
        ThreadId(match &self.0 {
            Either::Plain(thread) => Either::Plain(thread.id()),
            Either::Checked(identity) => Either::Checked(identity.serial),
        })
    }

    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            Either::Plain(thread) => thread.name(),
            Either::Checked(identity) => identity.name.as_deref(),
        }
    }

    #[track_caller]
    pub fn unpark(&self) {
        match &self.0 {
            Either::Plain(thread) => thread.unpark(),
            Either::Checked(identity) => identity.is_unparked.update(|token| *token = true),
        }
    }
}

/// As [`std::thread::current`].
#[track_caller]
pub fn current() -> Thread {
    let Some(checker) = checker() else { return Thread(Either::Plain(thread::current())) };
    Locals::with(checker, |locals| locals.thread.get_or_init(|| Thread::checked(None)).clone())
}

/// As [`std::thread::park`].
#[track_caller]
pub fn park() {
    park_up_to(None);
}

/// As [`std::thread::park_timeout`].
#[track_caller]
pub fn park_timeout(timeout: Duration) {
    park_up_to(Some(timeout));
}

#[track_caller]
fn park_up_to(timeout: Option<Duration>) {
    match (checker(), current().0) {
        (Some(checker), _) if checker.spurious() => {}
        (_, Either::Checked(own)) => {
            let take = |token: &mut bool, is_late| (mem::take(token) || is_late).then_some(());
            own.is_unparked.wait_for(timeout, take);
        }
        (_, Either::Plain(_)) => timeout.map_or_else(thread::park, thread::park_timeout),
    }
}

/// std's channels and scopes block by parking, so they swallow an `unpark` that arrives meanwhile.
#[track_caller]
pub(crate) fn consume_park_token() {
    if let Either::Checked(own) = current().0 {
        own.is_unparked.update(|token| *token = false);
    }
}

/// Starts a thread in a check, and returns its number.
#[track_caller]
pub fn start_checked(
    checker: &dyn Checker,
    role: Role,
    name: Option<String>,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<(usize, Thread)> {
    let thread = Thread::checked(name);
    let own = thread.clone();
    let body = move || {
        hook::installed().map(|checker| Locals::with(checker, |locals| locals.thread.set(own)));
        body();
    };
    Ok((checker.spawn(role, Box::new(body), Location::caller())?, thread))
}

/// A thread that can be joined, whatever the type of its result.
pub(super) struct JoinableThread(Either<thread::JoinHandle<()>, usize>);

impl JoinableThread {
    #[track_caller]
    pub(super) fn join(self) {
        match self.0 {
            Either::Plain(thread) => drop(thread.join()),
            Either::Checked(thread) => its_checker().join(thread, Location::caller()),
        }
    }
}

/// Returns the installed checker, for the use of a pool or thread that was made in a check.
pub fn its_checker() -> &'static dyn Checker {
    hook::installed().expect("a pool or thread that was made in a check is used outside it")
}

/// Passes a value from one thread to another, unseen by a check. No thread pauses while it holds
/// this lock.
pub(super) struct Handover<T>(sync::Mutex<Option<T>>);

impl<T> Handover<T> {
    pub(super) fn new(value: Option<T>) -> Arc<Self> {
        Arc::new(Self(sync::Mutex::new(value)))
    }

    pub(super) fn lock(&self) -> sync::MutexGuard<'_, Option<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take(&self) -> Option<T> {
        self.lock().take()
    }
}

/// Runs a thread's body, and catches its panic.
pub(super) fn catch_panic<T>(body: impl FnOnce() -> T) -> thread::Result<T> {
    match hook::installed() {
        Some(checker) => hook::catch(checker, body),
        None => panic::catch_unwind(AssertUnwindSafe(body)),
    }
}

/// As [`std::thread::Builder`]. In a check, a thread's name is its name in timelines.
#[derive(Debug, Default)]
#[must_use = "a builder starts no thread until told to"]
pub struct Builder {
    name: Option<String>,
    stack_size: Option<usize>,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn name(self, name: String) -> Self {
        Self { name: Some(name), ..self }
    }

    pub fn stack_size(self, size: usize) -> Self {
        Self { stack_size: Some(size), ..self }
    }

    #[track_caller]
    pub fn spawn<F, T>(self, body: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: the body and its result borrow nothing.
        unsafe { self.spawn_unchecked(body) }
    }

    /// # Safety
    ///
    /// The thread must end before anything that it borrows does.
    #[track_caller]
    pub unsafe fn spawn_unchecked<F, T>(self, body: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        let result = Handover::new(None);
        let place = Arc::clone(&result);
        let body: Box<dyn FnOnce() + Send + '_> = Box::new(move || {
            let result = catch_panic(body);
            *place.lock() = Some(result);
        });
        // SAFETY: the caller promises that the borrows outlast the thread.
        let body: Box<dyn FnOnce() + Send> = unsafe { mem::transmute(body) };
        let (running, thread) = self.start(body)?;
        Ok(JoinHandle { running, thread, result })
    }

    #[track_caller]
    fn start(self, body: Box<dyn FnOnce() + Send>) -> io::Result<(JoinableThread, Thread)> {
        if let Some(checker) = checker() {
            let role = Role::Client(self.name.clone().unwrap_or_else(|| "spawned".to_owned()));
            let (number, thread) = start_checked(checker, role, self.name, body)?;
            return Ok((JoinableThread(Either::Checked(number)), thread));
        }
        let plain = self.name.into_iter().fold(thread::Builder::new(), thread::Builder::name);
        let handle = self.stack_size.into_iter().fold(plain, |it, size| it.stack_size(size));
        let handle = handle.spawn(body)?;
        let thread = Thread(Either::Plain(handle.thread().clone()));
        Ok((JoinableThread(Either::Plain(handle)), thread))
    }
}

/// As [`std::thread::spawn`].
#[track_caller]
pub fn spawn<F: FnOnce() -> T + Send + 'static, T: Send + 'static>(body: F) -> JoinHandle<T> {
    Builder::new().spawn(body).expect("failed to spawn thread")
}

/// As [`std::thread::JoinHandle`].
pub struct JoinHandle<T> {
    running: JoinableThread,
    thread: Thread,
    result: Arc<Handover<thread::Result<T>>>,
}

// SAFETY: a handle exists only for a `T` that is `Send`, and a shared handle never reaches the `T`.
unsafe impl<T> Send for JoinHandle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    #[track_caller]
    pub fn join(self) -> thread::Result<T> {
        self.running.join();
        self.result.take().expect("the thread has ended")
    }

    #[track_caller]
    pub fn is_finished(&self) -> bool {
        match &self.running.0 {
            Either::Plain(thread) => thread.is_finished(),
            Either::Checked(thread) => its_checker().has_ended(*thread, Location::caller()),
        }
    }

    pub fn thread(&self) -> &Thread {
        &self.thread
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}

#[cfg(any(unix, windows))]
impl<T> JoinHandle<T> {
    fn real(&self) -> &thread::JoinHandle<()> {
        match &self.running.0 {
            Either::Plain(thread) => thread,
            Either::Checked(_) => its_checker().refuse("a checked thread has no raw handle".into()),
        }
    }

    /// Keeps the real thread joinable through a raw handle.
    fn leak(self) -> &'static thread::JoinHandle<()> {
        self.real();
        let Either::Plain(thread) = self.running.0 else { unreachable!("it was refused") };
        Box::leak(Box::new(thread))
    }
}

#[cfg(unix)]
impl<T> std::os::unix::thread::JoinHandleExt for JoinHandle<T> {
    fn as_pthread_t(&self) -> std::os::unix::thread::RawPthread {
        self.real().as_pthread_t()
    }

    fn into_pthread_t(self) -> std::os::unix::thread::RawPthread {
        self.leak().as_pthread_t()
    }
}

#[cfg(windows)]
mod windows {
    use std::os::windows::io::{AsRawHandle, IntoRawHandle, RawHandle};

    impl<T> AsRawHandle for super::JoinHandle<T> {
        fn as_raw_handle(&self) -> RawHandle {
            self.real().as_raw_handle()
        }
    }

    impl<T> IntoRawHandle for super::JoinHandle<T> {
        fn into_raw_handle(self) -> RawHandle {
            self.leak().as_raw_handle()
        }
    }
}
