//! std's channels, which a check can see.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, mem};

use crate::hook::{ChannelUse, End, EndEvent, Kind, Object};
use crate::thread::spawn::consume_park_token;

const UNBOUNDED: u64 = u64::MAX;

/// Inside a check, the checker does all the waiting, and `state` is never contended.
struct Channel<T> {
    object: Object,
    bound: u64,
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    /// The messages, in the order of sending. A message that has no room yet belongs to a blocked
    /// sender.
    messages: BTreeMap<u64, T>,
    sent: u64,
    received: u64,
    senders: usize,
    is_closed: bool,
    /// A receiver that waits makes room for one message, even with a bound of 0.
    is_receiving: bool,
}

impl<T> Channel<T> {
    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[track_caller]
    fn open(&self, how: ChannelUse) -> MutexGuard<'_, State<T>> {
        if let Some(checker) = self.object.checker() {
            checker.use_channel(&self.object, how, Location::caller());
        }
        self.state()
    }

    fn record(&self, end: End, event: EndEvent) {
        match self.object.checker() {
            Some(checker) => checker.record_event(&self.object, end, event),
            None => self.changed.notify_all(),
        }
    }

    /// Waits until `end` has handled `number` messages or is gone, but no longer than `timeout`.
    /// Returns whether a checked thread could have had to block.
    #[track_caller]
    fn wait(&self, end: End, number: u64, timeout: Option<Duration>) -> bool {
        let (object, at) = (&self.object, Location::caller());
        let is_pending = |state: &mut State<T>| match end {
            End::Sending => state.sent < number && state.senders > 0,
            End::Receiving => state.received < number && !state.is_closed,
        };
        match (object.checker(), timeout) {
            (Some(checker), None) => checker.await_event(object, end, number, at),
            (Some(checker), Some(timeout)) => {
                checker.poll_within(object, number, timeout, at);
                !timeout.is_zero() && is_pending(&mut self.state())
            }
            (None, _) => {
                let timeout = timeout.unwrap_or(Duration::MAX);
                drop(self.changed.wait_timeout_while(self.state(), timeout, is_pending));
                false
            }
        }
    }

    /// The number of the first message that has no room.
    fn end(&self, state: &State<T>) -> u64 {
        state.received.saturating_add(self.bound.max(state.is_receiving.into()))
    }

    fn push(&self, mut state: MutexGuard<'_, State<T>>, message: T) -> u64 {
        let number = state.sent;
        state.messages.insert(number, message);
        state.sent += 1;
        drop(state);
        self.record(End::Sending, EndEvent::Message);
        number
    }

    fn pop(&self, mut state: MutexGuard<'_, State<T>>) -> Result<T, TryRecvError> {
        state.is_receiving = false;
        let none =
            if state.senders == 0 { TryRecvError::Disconnected } else { TryRecvError::Empty };
        let (_, message) = state.messages.pop_first().ok_or(none)?;
        state.received += 1;
        drop(state);
        self.record(End::Receiving, EndEvent::Message);
        Ok(message)
    }
}

/// As [`std::sync::mpsc::Sender`].
pub struct Sender<T>(Arc<Channel<T>>);
/// As [`std::sync::mpsc::SyncSender`].
pub struct SyncSender<T>(Sender<T>);
/// As [`std::sync::mpsc::Receiver`].
pub struct Receiver<T>(Arc<Channel<T>>, PhantomData<NotSync>);

type NotSync = Cell<()>;

impl<T> UnwindSafe for Receiver<T> {}
impl<T> RefUnwindSafe for Receiver<T> {}

#[track_caller]
fn bounded<T>(bound: u64) -> (Sender<T>, Receiver<T>) {
    let state = Mutex::new(State {
        messages: BTreeMap::new(),
        sent: 0,
        received: 0,
        senders: 1,
        is_closed: false,
        is_receiving: false,
    });
    let object = Object::new(Kind::Channel);
    let channel = Arc::new(Channel { object, bound, state, changed: Condvar::new() });
    (Sender(Arc::clone(&channel)), Receiver(channel, PhantomData))
}

/// As [`std::sync::mpsc::channel`].
#[track_caller]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    bounded(UNBOUNDED)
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
        let channel = &*self.0;
        let state = channel.open(ChannelUse::Send);
        if state.is_closed {
            return Err(SendError(message));
        }
        let number = channel.push(state, message);
        // The message has room once this many messages have been received.
        let needed @ 1.. = (number + 1).saturating_sub(channel.bound) else { return Ok(()) };
        channel.wait(End::Receiving, needed, None).then(consume_park_token);
        let mut state = channel.state();
        let refused = (state.received < needed).then(|| state.messages.remove(&number));
        refused.flatten().map_or(Ok(()), |message| Err(SendError(message)))
    }
}

impl<T> SyncSender<T> {
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.send(message)
    }

    #[track_caller]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        let channel = &*self.0.0;
        let state = channel.open(ChannelUse::TrySend);
        match state.sent < channel.end(&state) {
            _ if state.is_closed => Err(TrySendError::Disconnected(message)),
            true => Ok(_ = channel.push(state, message)),
            false => Err(TrySendError::Full(message)),
        }
    }
}

impl<T> Receiver<T> {
    #[track_caller]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        drop(self.0.open(ChannelUse::Poll));
        self.take()
    }

    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        let could_block = self.wait(None);
        let result = self.0.pop(self.0.state());
        could_block.then(consume_park_token);
        result.map_err(|_| RecvError)
    }

    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        let could_block = self.wait(Some(timeout));
        let result = self.take();
        could_block.then(consume_park_token);
        result.map_err(|error| match error {
            TryRecvError::Empty => RecvTimeoutError::Timeout,
            TryRecvError::Disconnected => RecvTimeoutError::Disconnected,
        })
    }

    #[track_caller]
    fn wait(&self, timeout: Option<Duration>) -> bool {
        if self.0.bound == 0 {
            self.0.open(ChannelUse::Announce).is_receiving = true;
        }
        let next = self.0.state().received + 1;
        self.0.wait(End::Sending, next, timeout)
    }

    /// Takes the message or the disconnection that a poll has found. Only a poll that finds
    /// something synchronises with a sender.
    #[track_caller]
    fn take(&self) -> Result<T, TryRecvError> {
        let state = self.0.state();
        let (next, has_news) =
            (state.received + 1, state.sent > state.received || state.senders == 0);
        let Some(checker) = self.0.object.checker().filter(|_| has_news) else {
            return self.0.pop(state);
        };
        drop(state);
        checker.await_event(&self.0.object, End::Sending, next, Location::caller());
        self.0.pop(self.0.state())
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
        self.0.state().senders += 1;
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
        let mut state = self.0.open(ChannelUse::DropSender);
        state.senders -= 1;
        let event = if state.senders == 0 { EndEvent::LastDrop } else { EndEvent::Drop };
        drop(state);
        self.0.record(End::Sending, event);
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let mut state = self.0.open(ChannelUse::DropReceiver);
        state.is_closed = true;
        let end = self.0.end(&state);
        let blocked = state.messages.split_off(&end);
        let _unread = mem::replace(&mut state.messages, blocked);
        drop(state);
        self.0.record(End::Receiving, EndEvent::LastDrop);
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
