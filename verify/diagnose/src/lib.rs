//! Finds the cause of a hang in a snapshot of a program's threads. This crate names no runtime and no library.
//!
//! A reader in `poolproof-runtimes` makes a [`Snapshot`], which says what each thread does and which pool it is in.
//! [`diagnose`] builds a wait-for graph from it: `links` adds what each thread is known to wait for, and `holders`,
//! `assume` and `blame` add what it probably waits for. A cycle that no edge leaves is a cause, and a thread that
//! leads into such a cycle is a victim. A cycle of known edges is a deadlock, and one that needs an assumed edge is
//! only suspected. `findings`, `notes` and `draft` turn the graph into a [`Diagnosis`].
//!
//! [`Series`] compares saved dumps with each other, and [`Progress`] compares samples of a running program.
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
pub use frame::{Frame, Layer};
pub use links::Why;
pub use progress::Progress;
pub use series::Series;
pub use snapshot::{
    Coverage, Facts, Gap, Group, GroupKind, Held, Lock, Need, QueuedTasks, Settings, Snapshot,
    Thread,
};
pub use stack::Stack;
pub use wait::{Activity, Wait, Waiting};
