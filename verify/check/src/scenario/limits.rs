//! The limits on the size of a scenario file. Numbers may be as large as TOML allows, which is 2^63
//! - 1.

/// The most bytes in a file.
pub const FILE_BYTES: usize = 1 << 20;
/// The most entries in each of `pools`, `permits`, `signals`, `tasks` and `clients`.
pub const ENTRIES: usize = 5000;
/// The most steps in one list.
pub const STEPS: usize = 1000;
/// The most tasks in a chain in which each task submits the next.
pub const NESTING: usize = 100;
/// The most characters in a name.
pub const NAME_CHARS: usize = 200;
/// The most levels of `either` inside `either`.
pub const BRANCH_DEPTH: usize = 10;
/// The most steps in a file, where a step counts once for each set of permits that can be held at
/// that step. This bounds the size of the lowered program.
pub const POINTS: usize = 200_000;
/// The most workers in a pool with `lanes`.
pub const LANES: usize = 1024;
