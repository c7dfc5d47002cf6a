//! Verdicts and traces as text, JSON, HTML and Java.

pub mod advice;
mod cycle;
mod folded;
pub mod html;
pub mod java;
pub mod json;
mod layout;
mod stuck;
mod summary;
pub mod text;
mod timeline;
mod wait_graph;
mod words;

pub use layout::{paragraph, printable};
pub use stuck::who_waits;
pub use summary::{Answer, Summary, method_name};
pub use text::explanation;
pub use timeline::timeline;
pub use words::Words;
