//! The calls that combine tasks: callbacks, batches, scopes, `join` and `map`.
//!
//! Each call wraps the user's closures, passes them to the core as submissions, callbacks or
//! halves, and gathers their outcomes into one result. None of the calls adds state to the pool.

mod all;
mod attach;
mod batch;
pub mod completion;
mod join;
mod map;
mod promise;
pub mod scope;
mod submit_async;
mod then;
