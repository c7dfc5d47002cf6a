//! The largest scenario that is read. Numbers may be as large as TOML allows, 2^63 - 1.

/// Bytes in a file.
pub const FILE_BYTES: usize = 1 << 20;
/// Entries in each of `pools`, `permits`, `tasks` and `clients`.
pub const ENTRIES: usize = 1000;
/// Steps in one task or request.
pub const STEPS: usize = 1000;
/// Tasks in a chain in which each submits the next.
pub const NESTING: usize = 100;
/// Characters in a name.
pub const NAME_CHARS: usize = 200;
