//! Conveniences built on the core's handles and callbacks.

mod all;
mod batch;
pub mod completion;
mod parallel;
mod promise;
pub mod scope;
mod submit_async;
mod then;
