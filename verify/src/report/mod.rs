//! Verdicts as text, JSON and HTML.

pub mod advice;
pub mod html;
pub mod json;
mod json_trace;
pub mod sarif;
mod summary;
pub mod text;

pub use summary::{Answer, Summary, method_name};
