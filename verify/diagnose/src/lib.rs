//! Finds the cause of a hang in a snapshot of a program's threads. This crate knows no particular
//! runtime or library.
//!
//! A reader in `poolproof-runtimes` produces a [`Snapshot`], which gives each thread's pool and
//! [`Activity`]. For a waiting thread, a [`Waiting`] holds the details of the wait, including its
//! kind, [`Wait`]. [`diagnose`] builds a wait-for graph from the snapshot in three stages:
//!
//! - `links` adds the edges that the snapshot states, such as from a thread to the owner of the
//!   lock that it wants.
//! - `holders` and `assume` add assumed edges for waits whose target the snapshot does not show,
//!   such as from a worker that waits for a future to the worker's own pool.
//! - `blame` moves such an edge from the worker's own pool to another stuck pool, if the worker
//!   more probably waits for that other pool.
//!
//! A node with no edges can make progress. A thread can make progress if all its targets can, and a
//! pool can if any of its workers can. Every other node is stuck. A strongly connected component of
//! stuck nodes with no edge to another stuck node is a *cause*, and the other stuck threads are
//! *victims*. The verdict is a deadlock if the stated edges alone make some thread stuck, and is
//! only a suspicion if assumed edges are needed. `findings`, `notes` and `draft` turn the graph
//! into a [`Diagnosis`].
//!
//! For a running process, an *agent* inside the process also reports each pool's queue and the task
//! that each thread waits for. [`diagnose_inspected`] uses that information.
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
