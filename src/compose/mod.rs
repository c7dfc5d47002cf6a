//! The calls that combine tasks: callbacks, batches, scopes, `join` and `map`.
//!
//! Each is built from the core's submissions, waits and callbacks, and adds no state to the pool.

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
