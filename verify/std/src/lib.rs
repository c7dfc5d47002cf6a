//! A replacement for `std` whose locks, atomics, threads and clock `poolproof-harness` can check.
//!
//! This crate re-exports all of `std`, and replaces only the items through which threads interact.
//! Outside a check, each replacement behaves as the original does. Inside `Check::run`, each one
//! reports its operations to the harness through [`hook::Checker`], and the harness decides which
//! thread runs next.
//!
//! One line makes it the `std` of a crate's unit tests:
//!
//! ```toml
//! [dev-dependencies]
//! std = { package = "poolproof-std", version = "0.1" }
//! ```
//!
//! The command `poolproof test` also puts it in place of `core` and `alloc`, and does the same for
//! dependencies. The command compiles this crate with `--cfg poolproof_test`, which adds a checked
//! `Arc`. A smart pointer needs unstable traits, so other builds keep std's `Arc`.
#![allow(missing_docs, reason = "each item is documented by its namesake in std")]
#![cfg_attr(poolproof_test, allow(internal_features))]
#![cfg_attr(poolproof_test, feature(clone_to_uninit, coerce_unsized, dispatch_from_dyn))]
#![cfg_attr(poolproof_test, feature(const_eval_select, core_intrinsics))]
#![cfg_attr(poolproof_test, feature(dropck_eyepatch, legacy_receiver_trait, unsize))]

/// The standard library itself, for what a check should not see.
pub use ::std as real;
pub use std::*;

pub mod cell;
#[doc(hidden)]
pub mod hook;
mod statics;
pub mod sync;
pub mod thread;
pub mod time;

pub mod hint {
    pub use std::hint::*;

    /// In a check, this marks the surrounding loop as one that waits for another thread.
    pub fn spin_loop() {
        crate::hook::installed().map_or_else(std::hint::spin_loop, |checker| checker.spin());
    }
}

pub mod task {
    pub use std::task::*;

    #[cfg(poolproof_test)]
    pub use crate::sync::arc::Wake;
}

/// The preludes of std, with this crate's `thread_local!`.
pub mod prelude {
    macro_rules! preludes {
        ($($name:ident)*) => {$(
            pub mod $name {
                // The compiler refuses a `panic` that reaches a prelude only through a glob.
                pub use std::panic;
                pub use std::prelude::$name::*;

                pub use crate::thread_local;
            }
        )*};
    }

    preludes!(v1 rust_2015 rust_2018 rust_2021 rust_2024);
}
