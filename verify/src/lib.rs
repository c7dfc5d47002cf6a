//! Proves that thread pools cannot hang, or shows how they do.

pub mod decide;

mod load;

pub mod model;

pub mod report;

pub mod scenario;

pub mod trace;
