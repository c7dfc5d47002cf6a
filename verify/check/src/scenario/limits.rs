//! The largest scenario that is read. Numbers may be as large as TOML allows, 2^63 - 1.

/// Bytes in a file.
pub const FILE_BYTES: usize = 1 << 20;
/// Entries in each of `pools`, `permits`, `signals`, `tasks` and `clients`.
pub const ENTRIES: usize = 5000;
/// Steps in one list.
pub const STEPS: usize = 1000;
/// Tasks in a chain in which each submits the next.
pub const NESTING: usize = 100;
/// Characters in a name.
pub const NAME_CHARS: usize = 200;
/// Levels of `either` inside `either`.
pub const BRANCH_DEPTH: usize = 10;
/// Steps in a file, each counted once for every set of permits that can be held there.
pub const POINTS: usize = 200_000;
/// Workers of a pool with `lanes`.
pub const LANES: usize = 1024;
