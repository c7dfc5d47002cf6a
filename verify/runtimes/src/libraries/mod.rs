//! The table of libraries: what their frames and methods mean.
