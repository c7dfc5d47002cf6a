//! The seeds of a random test, for the tests of every crate.

use std::ops::Range;

/// Returns consecutive seeds, starting at `POOLPROOF_SEED`, which `ci/nightly` chooses at random.
/// `POOLPROOF_CASES` overrides the number of seeds, which is otherwise `cases`.
pub fn seeds(cases: u64) -> Range<u64> {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().expect(name));
    let (first, cases) = (setting("POOLPROOF_SEED", 0), setting("POOLPROOF_CASES", cases));
    println!("POOLPROOF_SEED={first} POOLPROOF_CASES={cases}");
    first..first.saturating_add(cases)
}
