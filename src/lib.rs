//! A thread pool with `ThreadPoolExecutor`'s rules, safe by default, whose source is what loom and
//! shuttle check.
//!
//! Tasks can submit subtasks to their own pool and [wait](Handle::wait) for them: a wait runs the
//! awaited task itself if no worker has taken it. No task is lost quietly, since every [`Handle`]
//! resolves, with a result or a [`TaskError`], and a pool that is [stuck](StuckReport) says so.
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
//! loom tests see inside it. The features `loom` and `shuttle` add those [back ends](sync) for
//! [`Builder::build_on`]. With the feature `tracing`, a task runs in its submitter's span.

// The modules form layers, and each imports only from its own layer and those above it in this list.
// Plain data, and the threads and locks that the pool is written against:
mod abort;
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

// The executor, and the checks for hangs:
mod core;
mod monitor;

// The public interface:
mod builder;
mod compose;
mod handle;
mod manage;
mod pool;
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
