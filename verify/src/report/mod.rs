//! Presents the checker's results.
//!
//! `summary` turns a verdict or a limit into a [`Summary`] of sentences, which [`text`] formats for
//! a terminal and [`html`] formats as a web page. [`json`] serialises the same results for
//! programs. [`advice`] presents fixes, and [`sarif`] writes the findings of `record` and `provoke`
//! for code scanning tools.

pub mod advice;
pub mod html;
pub mod json;
mod json_trace;
pub mod sarif;
mod summary;
pub mod text;

pub use summary::{Answer, Summary, method_name};
