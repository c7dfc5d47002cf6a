//! std's channels, which a check can see.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use std::time::Duration;
use std::{fmt, mem};

use super::monitor::Monitor;
use crate::hook::Kind;
use crate::thread::spawn::consume_park_token;

struct State<T> {
    /// By their order of sending. Those from `received + bound` on belong to blocked senders.
    messages: BTreeMap<u64, T>,
    sent: u64,
    received: u64,
    bound: u64,
    senders: usize,
    is_closed: bool,
    /// A receiver that waits makes room for one message, even with a bound of 0.
    is_receiving: bool,
}

impl<T> State<T> {
    /// The number of the first message that has no room.
    fn end(&self) -> u64 {
        self.received.saturating_add(self.bound.max(self.is_receiving.into()))
    }

    fn push(&mut self, message: T) -> u64 {
        self.messages.insert(self.sent, message);
        self.sent += 1;
        self.sent - 1
    }

    fn pop(&mut self) -> Result<T, TryRecvError> {
        let none = if self.senders == 0 { TryRecvError::Disconnected } else { TryRecvError::Empty };
        let (_, message) = self.messages.pop_first().ok_or(none)?;
        self.received += 1;
        Ok(message)
    }
}

/// As [`std::sync::mpsc::Sender`].
pub struct Sender<T>(Arc<Monitor<State<T>>>);
/// As [`std::sync::mpsc::SyncSender`].
pub struct SyncSender<T>(Sender<T>);
/// As [`std::sync::mpsc::Receiver`].
pub struct Receiver<T>(Arc<Monitor<State<T>>>, PhantomData<NotSync>);

type NotSync = Cell<()>;

impl<T> UnwindSafe for Receiver<T> {}
impl<T> RefUnwindSafe for Receiver<T> {}

#[track_caller]
fn bounded<T>(bound: u64) -> (Sender<T>, Receiver<T>) {
    let state = State {
        messages: BTreeMap::new(),
        sent: 0,
        received: 0,
        bound,
        senders: 1,
        is_closed: false,
        is_receiving: false,
    };
    let shared = Arc::new(Monitor::new(Kind::Channel, state));
    (Sender(Arc::clone(&shared)), Receiver(shared, PhantomData))
}

/// As [`std::sync::mpsc::channel`].
#[track_caller]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    bounded(u64::MAX)
}

/// As [`std::sync::mpsc::sync_channel`].
#[track_caller]
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    let (sender, receiver) = bounded(bound as u64);
    (SyncSender(sender), receiver)
}

impl<T> Sender<T> {
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        let blocked = self.0.update(|state| {
            if state.is_closed {
                return Err(SendError(message));
            }
            let number = state.push(message);
            Ok((number >= state.end()).then_some(number))
        });
        let Some(number) = blocked? else { return Ok(()) };
        let result = self.0.wait_for(None, |state, _| match number < state.end() {
            true => Some(Ok(())),
            false if state.is_closed => state.messages.remove(&number).map(SendError).map(Err),
            false => None,
        });
        consume_park_token();
        result
    }
}

impl<T> SyncSender<T> {
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.send(message)
    }

    #[track_caller]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.0.0.update(|state| match state.sent < state.end() {
            _ if state.is_closed => Err(TrySendError::Disconnected(message)),
            true => Ok(_ = state.push(message)),
            false => Err(TrySendError::Full(message)),
        })
    }
}

impl<T> Receiver<T> {
    #[track_caller]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.update(State::pop)
    }

    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.receive(None).map_err(|_| RecvError)
    }

    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.receive(Some(timeout)).map_err(|error| match error {
            TryRecvError::Empty => RecvTimeoutError::Timeout,
            TryRecvError::Disconnected => RecvTimeoutError::Disconnected,
        })
    }

    #[track_caller]
    fn receive(&self, timeout: Option<Duration>) -> Result<T, TryRecvError> {
        let mut has_blocked = false;
        let result = self.0.wait_for(timeout, |state, is_late| {
            let result = state.pop();
            state.is_receiving = !is_late && matches!(result, Err(TryRecvError::Empty));
            has_blocked |= state.is_receiving;
            (!state.is_receiving).then_some(result)
        });
        if has_blocked {
            consume_park_token();
        }
        result
    }

    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.update(|state| state.senders += 1);
        Self(Arc::clone(&self.0))
    }
}

impl<T> Clone for SyncSender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.update(|state| state.senders -= 1);
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let _unread = self.0.update(|state| {
            state.is_closed = true;
            let blocked = state.messages.split_off(&state.end());
            mem::replace(&mut state.messages, blocked)
        });
    }
}

/// As [`std::sync::mpsc::Iter`].
#[derive(Debug)]
pub struct Iter<'a, T>(&'a Receiver<T>);
/// As [`std::sync::mpsc::TryIter`].
#[derive(Debug)]
pub struct TryIter<'a, T>(&'a Receiver<T>);
/// As [`std::sync::mpsc::IntoIter`].
#[derive(Debug)]
pub struct IntoIter<T>(Receiver<T>);

macro_rules! iterators {
    ($($iterator:ty: $receive:ident),*) => {$(
        impl<T> Iterator for $iterator {
            type Item = T;

            #[track_caller]
            fn next(&mut self) -> Option<T> {
                self.0.$receive().ok()
            }
        }
    )*};
}

iterators!(Iter<'_, T>: recv, TryIter<'_, T>: try_recv, IntoIter<T>: recv);

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        Iter(self)
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}

macro_rules! opaque {
    ($($end:ident)*) => {$(
        impl<T> fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($end)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque!(Sender SyncSender Receiver);
