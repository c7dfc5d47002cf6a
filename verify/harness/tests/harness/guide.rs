//! The example of `docs/harness.md`, which must match the tests that it quotes and what they print.
//! `POOLPROOF_UPDATE_DOCS=1` rewrites what the page shows as printed.

use std::{env, fs};

use poolproof_harness::{Check, Outcome, Search};

use crate::shop::shop;

#[test]
fn the_example_finds_the_bug_and_proves_the_fix() {
    let found = Check::new(Search::Exhaustive).run(|| shop(true));
    println!("{found}");

    let Outcome::Deadlock(deadlock) = &found.outcome else { panic!("{found}") };
    let again = Check::new(Search::Replay(deadlock.replay.clone())).run(|| shop(true));
    assert!(matches!(again.outcome, Outcome::Deadlock(_)), "{again}");

    shop(false); // once, on real threads
    let fixed = Check::new(Search::Exhaustive).run(|| shop(false));
    assert!(fixed.is_proof(), "{fixed}");

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/harness.md");
    let page = fs::read_to_string(path).unwrap();
    let source = unindented(concat!(
        include_str!("guide.rs"),
        include_str!("shop.rs"),
        include_str!("../../../tests/crates/workloads/src/guide.rs"),
    ));
    let folder = file!().strip_suffix("guide.rs").unwrap();
    let mut printed = [found, fixed].into_iter().map(|it| it.to_string().replace(folder, ""));
    let block = |block: &str| {
        assert!(block.strip_prefix("rust\n").is_none_or(|it| source.contains(&unindented(it))));
        match block.starts_with("text\n") {
            true => format!("text\n{}", rejoined(&printed.next().unwrap())),
            false => block.to_owned(),
        }
    };
    let current = page.split("```").map(block).collect::<Vec<_>>().join("```");
    assert_eq!(printed.next(), None);
    if env::var_os("POOLPROOF_UPDATE_DOCS").is_some() {
        fs::write(path, current).unwrap();
    } else {
        assert!(
            page == current,
            "docs/harness.md is out of date; run with POOLPROOF_UPDATE_DOCS=1"
        );
    }
}

fn unindented(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join("\n")
}

/// Undoes the wrapping that the long paths caused.
fn rejoined(text: &str) -> String {
    let (table, sentences) = text.rsplit_once("\n\n").unwrap_or(("", text));
    let gap = if table.is_empty() { "" } else { "\n\n" };
    format!("{table}{gap}{}", sentences.replace("\n    ", " "))
}

#[test]
fn the_harness_alone_needs_at_most_55_crates() {
    let mut tree = std::process::Command::new(env!("CARGO"));
    tree.args(["tree", "--offline", "-p", "poolproof-harness", "-e", "normal,build"]);
    let output = tree.args(["--prefix", "none", "--no-dedupe"]).output().unwrap();
    let listed = String::from_utf8(output.stdout).unwrap();
    let crates: std::collections::BTreeSet<_> = listed.lines().collect();
    assert!((2..=55).contains(&crates.len()), "{} crates: {crates:#?}", crates.len());
}
