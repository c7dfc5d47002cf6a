//! Every way in which a task can fail to give a result.

use std::cell::RefCell;
use std::error::Error;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use crate::sync::Payload;

/// How a task ended.
pub type Outcome<T> = Result<T, TaskError>;

/// Why a task gave no result.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskError {
    /// The pool did not accept the task.
    Rejected(RejectReason),
    /// The policy dropped the task on arrival.
    Discarded,
    /// A newer task pushed the task out of the queue.
    Evicted,
    /// The task was cancelled while it was queued.
    Cancelled,
    /// The task was removed from the queue.
    Removed,
    /// The task was still queued when `shutdown_now` was called.
    Drained,
    /// The task panicked.
    Panicked(Panic),
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(reason) => write!(f, "the task was rejected: {reason}"),
            Self::Discarded => f.write_str("the task was discarded: the pool is saturated"),
            Self::Evicted => f.write_str("the task was evicted from the queue by a newer one"),
            Self::Cancelled => f.write_str("the task was cancelled"),
            Self::Removed => f.write_str("the task was removed from the queue"),
            Self::Drained => f.write_str("the task was drained from the queue at shutdown"),
            Self::Panicked(panic) => write!(f, "the task panicked: {}", panic.message()),
        }
    }
}

impl Error for TaskError {}

/// Why a pool did not accept a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RejectReason {
    /// Every worker is busy, the queue is full, and the policy rejects.
    Saturated,
    /// The pool has been shut down or dropped.
    ShutDown,
    /// The task needed a new thread, and the system refused one.
    SpawnFailed(io::ErrorKind),
}

impl fmt::Display for RejectReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Saturated => f.write_str("the pool is saturated"),
            Self::ShutDown => f.write_str("the pool is shut down"),
            Self::SpawnFailed(kind) => write!(f, "a worker thread could not start ({kind})"),
        }
    }
}

/// A task that the pool did not accept. The task has not run.
pub struct Rejected<F> {
    /// Why the pool did not accept the task.
    pub reason: RejectReason,
    /// The closure that was submitted. For [`execute_all`](crate::Spawner::execute_all), this is an
    /// iterator over the rejected closure and all the closures after it.
    pub task: F,
}

impl<F> fmt::Debug for Rejected<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected").field("reason", &self.reason).finish_non_exhaustive()
    }
}

impl<F> fmt::Display for Rejected<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TaskError::Rejected(self.reason).fmt(f)
    }
}

impl<F> Error for Rejected<F> {}

impl<F> From<Rejected<F>> for TaskError {
    fn from(rejected: Rejected<F>) -> Self {
        Self::Rejected(rejected.reason)
    }
}

/// A caught panic. Two panics are equal when their messages are equal.
pub struct Panic(Box<Caught>);

struct Caught {
    message: Arc<str>,
    /// The mutex exists only to make errors `Sync`.
    payload: Mutex<Payload>,
}

thread_local! {
    /// The message of the caught panic that this thread read or printed last.
    static LAST_READ: RefCell<Option<Arc<str>>> = const { RefCell::new(None) };
}

/// Whether `text` contains a printed [`TaskError::Panicked`] with this message. Backslashes are
/// ignored, because each round of `Debug` formatting adds more of them.
fn quotes(text: &str, message: &str) -> bool {
    let (text, escaped) = (text.replace('\\', ""), format!("{message:?}"));
    let forms = [message, &escaped[1..escaped.len() - 1]].map(|form| form.replace('\\', ""));
    let after =
        |marker| text.match_indices(marker).map(|(at, found): (_, &str)| &text[at + found.len()..]);
    let displayed = after("the task panicked: ");
    let debugged = after("Panicked(").filter_map(|rest| Some(rest.split_once('"')?.1));
    displayed.chain(debugged).any(|rest| forms.iter().any(|form| rest.starts_with(form)))
}

impl Panic {
    pub(crate) fn new(payload: Payload) -> Self {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        let text = text.unwrap_or("(the payload is not text)");
        let earlier = LAST_READ.try_with(RefCell::take).ok().flatten();
        let message = earlier.filter(|it| quotes(text, it)).unwrap_or_else(|| text.into());
        Self(Box::new(Caught { message, payload: Mutex::new(payload) }))
    }

    /// The panic's message. If the task panicked with the error of another task that had panicked,
    /// as `unwrap` does, this is the message of the first panic, however long the chain is.
    pub fn message(&self) -> &str {
        _ = LAST_READ.try_with(|last| last.replace(Some(Arc::clone(&self.0.message))));
        &self.0.message
    }

    /// Returns the panic's payload, for [`std::panic::resume_unwind`].
    pub fn into_payload(self) -> Payload {
        self.0.payload.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

impl PartialEq for Panic {
    fn eq(&self, other: &Self) -> bool {
        self.0.message == other.0.message
    }
}

impl Eq for Panic {}

/// None of the tasks given to [`invoke_any`](crate::Spawner::invoke_any) succeeded.
#[derive(Debug, PartialEq, Eq)]
pub struct AllFailed {
    /// Each task's error, in the order in which the tasks ended. The list is empty if there were no
    /// tasks.
    pub errors: Vec<TaskError>,
}

impl fmt::Display for AllFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.errors.first() {
            Some(first) => write!(f, "all {} tasks failed; first, {first}", self.errors.len()),
            None => f.write_str("there were no tasks to run"),
        }
    }
}

impl Error for AllFailed {}

/// Settings that make no sense, or that could not be put into effect.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigError {
    /// `max` is 0.
    NoWorkers,
    /// `max` is below `core`.
    MaxBelowCore {
        /// The number of core workers asked for.
        core: usize,
        /// The most workers asked for.
        max: usize,
    },
    /// The policy is `DiscardOldest`, and the queue has no slot to evict from.
    NothingToEvict,
    /// The backlog is 0.
    ZeroBacklog,
    /// A backlog is set together with a queue or a policy, which would replace the backlog.
    BacklogIsUnused,
    /// Core workers time out, and the keep-alive is zero.
    ZeroKeepAlive,
    /// The thread name contains a NUL character.
    NulInThreadName,
    /// The stack size is 0.
    ZeroStack,
    /// A resize took effect, but a thread that the new size called for could not start.
    SpawnFailed(io::ErrorKind),
}

impl ConfigError {
    pub(crate) fn check_sizes(core: usize, max: usize) -> Result<(), Self> {
        if max == 0 {
            Err(Self::NoWorkers)
        } else if max < core {
            Err(Self::MaxBelowCore { core, max })
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoWorkers => f.write_str("max is 0, but a pool needs at least one worker"),
            Self::MaxBelowCore { core, max } => write!(f, "max ({max}) is below core ({core})"),
            Self::NothingToEvict => f.write_str("DiscardOldest needs a queue of at least 1"),
            Self::ZeroBacklog => f.write_str("backlog is 0"),
            Self::BacklogIsUnused => f.write_str("backlog has no effect with a queue or a policy"),
            Self::ZeroKeepAlive => f.write_str("core_times_out needs a keep_alive above zero"),
            Self::NulInThreadName => f.write_str("thread_name holds a NUL character"),
            Self::ZeroStack => f.write_str("stack_size is 0"),
            Self::SpawnFailed(kind) => RejectReason::SpawnFailed(*kind).fmt(f),
        }
    }
}

impl Error for ConfigError {}
