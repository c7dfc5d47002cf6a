//! Checks that the command output shown in the docs is what the command really prints.
//!
//! In a `console` block, each `$ poolproof ...` is run from the root of the repository. The lines
//! under it must equal its standard output followed by its standard error, where a line of `...`
//! stands for any number of lines. `POOLPROOF_UPDATE_DOCS=1` rewrites the outputs that contain no
//! `...`.

use std::fs;

use poolproof_check::scenario::{limits, parse};

use crate::support::{PIPELINE, files, root, run};

fn matches(expected: &[&str], actual: &[&str]) -> bool {
    match expected {
        [] => actual.is_empty(),
        ["...", rest @ ..] => (0..=actual.len()).any(|skipped| matches(rest, &actual[skipped..])),
        [line, rest @ ..] => actual.first() == Some(line) && matches(rest, &actual[1..]),
    }
}

/// The contents of a page's code blocks in this language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language))
        .filter(|b| b.starts_with('\n'))
        .collect()
}

#[test]
fn printed_outputs_are_true() {
    let update = std::env::var_os("POOLPROOF_UPDATE_DOCS").is_some();
    let (mut commands, mut stale) = (0, Vec::new());
    for path in files("docs", "md").into_iter().chain([root().join("README.md")]) {
        let page = fs::read_to_string(&path).unwrap();
        let mut updated = page.clone();
        for entry in blocks(&page, "console").iter().flat_map(|block| block.split("\n$ ")) {
            let (line, shown) = entry.split_once('\n').unwrap_or((entry, ""));
            let Some(args) = line.strip_prefix("poolproof ") else { continue };
            commands += 1;
            let run = run(args);
            let printed = run.out + &run.err;
            let [expected, actual] =
                [shown, &printed].map(|it| it.trim_end().lines().collect::<Vec<_>>());
            if matches(&expected, &actual) {
                continue;
            }
            if update && !expected.contains(&"...") {
                updated =
                    updated.replacen(entry.trim_end(), format!("{line}\n{printed}").trim_end(), 1);
            } else {
                stale.push(format!("{}: `{line}` now prints:\n{printed}", path.display()));
            }
        }
        if updated != page {
            fs::write(&path, updated).unwrap();
        }
    }
    assert!(stale.is_empty(), "{}", stale.join("\n"));
    assert!(commands > 0);
}

#[test]
fn an_ellipsis_stands_for_whole_lines_only() {
    assert!(matches(&["a", "...", "d"], &["a", "b", "c", "d"]));
    assert!(!matches(&["a", "...", "c"], &["a", "b", "c", "d"]));
    assert!(!matches(&["a"], &["a", "b"]));
}

#[test]
fn the_readme_shows_the_file_that_it_checks() {
    let page = fs::read_to_string(root().join("README.md")).unwrap();
    let (_comment, scenario) = PIPELINE.split_once('\n').unwrap();
    assert_eq!(blocks(&page, "toml"), [scenario]);
}

#[test]
fn the_page_of_commands_shows_the_file_that_it_checks() {
    let read = |path| fs::read_to_string(root().join(path)).unwrap();
    let page = read("docs/commands.md");
    assert_eq!(
        parse(blocks(&page, "toml")[0]).unwrap(),
        parse(&read("examples/pdf-pipeline-200.toml")).unwrap()
    );
}

#[test]
fn the_format_page_has_a_valid_sample_and_the_real_limits() {
    let page = fs::read_to_string(root().join("docs/scenario-format.md")).unwrap();
    parse(blocks(&page, "toml")[0]).unwrap();
    for (what, limit) in [
        ("bytes in a file", limits::FILE_BYTES),
        ("each", limits::ENTRIES),
        ("one task or request", limits::STEPS),
        ("submits the next", limits::NESTING),
        ("in a name", limits::NAME_CHARS),
    ] {
        assert!(page.contains(&format!("{what} | {limit} |")), "{what}");
    }
}
