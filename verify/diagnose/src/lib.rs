//! Finds the cause of a hang in a snapshot of a program's threads. This crate knows no particular
//! runtime or library.
//!
//! A reader in `poolproof-runtimes` produces a [`Snapshot`], which says what each thread is doing
//! and which pool it belongs to. [`diagnose`] builds a wait-for graph from the snapshot in three
//! stages:
//!
//! - `links` adds the edges that the snapshot states, such as from a thread to the owner of the
//!   lock that it wants.
//! - `holders` and `assume` add assumed edges for waits whose target the snapshot does not show,
//!   such as a wait for a future.
//! - `blame` redirects some assumed edges, so that threads which merely wait for a stuck pool are
//!   not reported as causes.
//!
//! A thread is stuck if no chain of edges can free it. A cycle of stuck threads that waits for
//! nothing else is a *cause*, and a stuck thread that waits for a cause is a *victim*. The verdict
//! is a deadlock if the known edges alone make some thread stuck, and is only a suspicion if
//! assumed edges are needed. `findings`, `notes` and `draft` turn the graph into a [`Diagnosis`].
//!
//! One snapshot cannot tell a slow thread from a stuck one. [`DumpSeries`] therefore compares saved
//! dumps with each other, and [`ProgressTracker`] compares samples of a running program.
#![cfg(not(loom))]

mod analysis;
mod assume;
mod blame;
mod diagnosis;
mod draft;
mod findings;
mod frame;
mod graph;
mod holders;
mod links;
mod notes;
mod origins;
mod progress;
mod series;
mod snapshot;
mod stack;
mod wait;

pub use analysis::{diagnose, diagnose_inspected};
pub use diagnosis::{Diagnosis, Finding, Note, Role, SharedStack, Verdict};
pub use frame::{Frame, Layer, without_package};
pub use links::EdgeReason;
pub use progress::ProgressTracker;
pub use series::DumpSeries;
pub use snapshot::{
    AwaitedTask, DumpCoverage, Group, GroupKind, HeldLock, Inspection, Lock, PoolState,
    QueuedTasks, Snapshot, Thread, Unreadable,
};
pub use stack::Stack;
pub use wait::{Activity, Wait, Waiting};
