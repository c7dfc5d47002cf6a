//! The README shows an example as it is. Each example runs itself as a test.

#[test]
fn the_readme_shows_the_quick_start() {
    let source = include_str!("../../examples/quick_start.rs");
    let code = source.split_once("\n\n").unwrap().1.split_once("\n#[cfg").unwrap().0;
    assert!(include_str!("../../README.md").contains(&format!("```rust\n{code}```")));
}
