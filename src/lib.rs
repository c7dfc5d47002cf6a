//! A thread pool that follows the rules of Java's `ThreadPoolExecutor` and is safe by default. The
//! source that ships is the source that loom and shuttle check.
//!
//! Tasks can submit subtasks to their own pool and [wait](Handle::wait) for them, because a wait
//! runs the awaited task itself if no worker has taken that task. No task is lost silently: every
//! [`Handle`] resolves, with a result or a [`TaskError`]. A pool that is [stuck](StuckReport)
//! reports the cycle of waits.
//!
//! A [`Builder`] makes a [`Pool`]. A [`Spawner`] submits a closure to the pool's queue and returns
//! a [`Handle`]. A worker runs the closure, and the handle passes the outcome to a waiting thread,
//! a callback or a future.
//!
//! ```
//! # if poolproof::sync::LOOM_IS_DEFAULT { return Ok(()); }
//! use poolproof::Pool;
//!
//! let pool = Pool::builder().workers(2).build()?;
//! let spawner = pool.spawner();
//! let document = pool.spawn(move || {
//!     let images = (1..=3).map(|image| spawner.spawn(move || image * 10));
//!     spawner.all(images).then(|sizes| sizes.iter().sum::<u32>())
//! });
//! assert_eq!(document.flatten().wait()?, 60);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Under `RUSTFLAGS="--cfg loom"` a pool is built on loom's threads and locks, so that your own
//! loom tests see inside the pool. The features `loom` and `shuttle` add those checkers as [back
//! ends](sync) for [`Builder::build_on`]. With the feature `tracing`, a task runs in its
//! submitter's span.

// The modules form three layers. A module imports only from its own layer and from the layers above
// it. The first layer has plain data, and the threads and locks that the pool is written against.
mod abort;
mod back_pressure;
mod config;
mod context;
mod custom_policy;
mod error;
mod log;
mod observer;
mod origin;
mod os;
mod sleepers;
#[doc(hidden)]
pub mod state;
mod stats;
mod stuck;
pub mod sync;
mod work;

// The second layer has the executor and the checks for hangs.
mod core;
mod monitor;

// The third layer has the public interface, and the operations that only the interface needs.
mod builder;
mod cancel;
mod compose;
mod handle;
mod help;
mod manage;
mod pool;
mod slow_down;
mod spawner;

#[cfg(feature = "record")]
mod record;
#[cfg(not(feature = "record"))]
use self::observer::Unobserved as ActiveObserver;
#[cfg(feature = "record")]
use self::record::Recorder as ActiveObserver;

pub use self::builder::Builder;
pub use self::compose::completion::CompletionService;
pub use self::compose::scope::{Scope, ScopedHandle};
pub use self::core::task::TaskId;
pub use self::custom_policy::{Decision, Diverted};
pub use self::error::{AllFailed, ConfigError, Outcome, Panic, RejectReason, Rejected, TaskError};
pub use self::handle::Handle;
pub use self::origin::Origin;
pub use self::pool::Pool;
pub use self::spawner::Spawner;
#[doc(inline)]
pub use self::state::{Limits, Policy};
pub use self::stats::{RunState, Stats};
pub use self::stuck::{Blocker, StallReport, StuckReport, StuckWait};
#[doc(inline)]
pub use self::sync::facade::thread;
