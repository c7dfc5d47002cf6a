//! From the threads of a JVM to the cause of its hang.
//!
//! `scene` says what each thread does and which pool it is in. `links` adds what each is known to
//! wait for, and `assume` what it may wait for. In that `graph` a cycle that nothing leads out of
//! is a cause, and what leads into it is a victim. A cycle of known links is a deadlock; one that
//! needs an assumed link is only suspected.

mod activity;
mod analysis;
mod assume;
mod blame;
mod code;
mod diagnosis;
mod draft;
mod findings;
mod graph;
mod groups;
mod inspect;
mod links;
mod live;
mod notes;
mod origins;
mod permits;
mod scene;
mod series;

pub use activity::Wait;
pub use diagnosis::{Diagnosis, Finding, Note, Role, Verdict};
pub use inspect::inspect;
pub use links::Why;
pub use live::{LivePool, QueuedKind};
pub use series::Series;
