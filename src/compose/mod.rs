//! Conveniences built on the core's handles and callbacks.

pub mod completion;
pub mod countdown;
pub mod join;
pub mod promise;
pub mod scope;
pub mod then;
