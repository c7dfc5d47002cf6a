//! Bisection over a range of sizes.

/// Bisects between a value that passes and one that fails, in either order. Returns a value that
/// passes, next to one that fails.
pub fn boundary(mut passed: u64, mut failed: u64, passes: impl Fn(u64) -> bool) -> u64 {
    while passed.abs_diff(failed) > 1 {
        let (low, high) = (passed.min(failed).max(1), passed.max(failed));
        // While the ends are far apart, the geometric mean finds the order of magnitude first.
        let geometric = (u128::from(low) * u128::from(high)).isqrt() as u64;
        let next = if high / low >= 4 { geometric } else { passed.midpoint(failed) };
        if passes(next) { passed = next } else { failed = next }
    }
    passed
}
