//! Tests every recipe that `advise` prints, in a real program that hangs without the recipe and
//! finishes with it.
//!
//! `programs/` has a file of cases for each group of runtimes. `case` gets a case's recipe from the
//! advice for its scenario, and writes the program both without the recipe and with it. `toolchain`
//! builds the programs, and `run` drives each one to the load at which the original hangs.
#![cfg(not(loom))]

mod case;
#[path = "../common/maven.rs"]
mod maven;
mod run;
mod toolchain;

use std::collections::BTreeMap;
use std::fs;

use case::Case;
use toolchain::Toolchain;

const GROUPS: [&str; 8] =
    ["java", "libraries", "spring-boot", "kotlin", "python", "asyncio", "rust", "go"];

/// Checks the cases of a group whose description contains one of `parts`, or all if there are none.
fn check(group: &str, toolchain: Toolchain, parts: &[&str]) {
    let mut cases = case::load(group);
    cases.retain(|case| parts.is_empty() || parts.iter().any(|it| case.description.contains(it)));
    assert!(cases.len() >= parts.len().max(1), "{group} has no case for one of {parts:?}");
    run::assert_hang_and_hold(&cases, toolchain);
}

/// Without this, a new template or a new branch of one could be printed and never run.
#[test]
fn every_piece_of_every_template_is_in_some_program() {
    let cases: Vec<Case> = GROUPS.into_iter().flat_map(case::load).collect();
    let mut missing = Vec::new();
    for language in ["java", "kotlin", "python", "rust", "go"] {
        let path =
            format!("{}/src/report/advice/recipes/{language}.toml", env!("CARGO_MANIFEST_DIR"));
        let file: toml_edit::DocumentMut = fs::read_to_string(path).unwrap().parse().unwrap();
        let mut templates = BTreeMap::from([(String::new(), file["macros"].as_str().unwrap())]);
        for (topic, keys) in file.iter().filter_map(|(topic, it)| Some((topic, it.as_table()?))) {
            templates.extend(
                keys.iter().map(|(key, it)| (format!("{topic}.{key}"), it.as_str().unwrap())),
            );
        }
        for (name, template) in templates {
            let uses = cases.iter().filter(|case| name.is_empty() || case.recipes.contains(&name));
            let tested: String = uses.map(|case| case.tested_lines.as_str()).collect();
            let untested = literal_pieces(template).filter(|piece| !tested.contains(piece));
            missing.extend(untested.map(|piece| format!("{language} {name}: {piece}")));
            missing.extend(tested.is_empty().then(|| format!("{language} {name} has no case")));
        }
    }
    assert!(missing.is_empty(), "{}", missing.join("\n"));
}

/// The text of a template outside its `{{ … }}` and `{% … %}`, line by line.
fn literal_pieces(template: &str) -> impl Iterator<Item = &str> {
    let after_tags = template.split("}}").flat_map(|it| it.split("%}"));
    let pieces = after_tags.map(|it| it.split("{{").next().unwrap().split("{%").next().unwrap());
    pieces.flat_map(str::lines).map(str::trim).filter(|piece| !piece.is_empty())
}

#[test]
fn python_recipes_hold() {
    check("python", Toolchain::Python, &[]);
    check("asyncio", Toolchain::Python, &[]);
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_the_commonest_java_recipes_hold() {
    check("java", Toolchain::Java, &["nested fixed"]);
    check(
        "libraries",
        Toolchain::JavaWithLibraries,
        &["spring: Wait by helping", "hikari: Use", "jetty"],
    );
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_a_new_pool_leaves_spring_boot_its_own() {
    check("spring-boot", Toolchain::JavaWithLibraries, &["Give inner a pool"]);
}

#[test]
#[ignore = "starts a hundred JVMs"]
fn nightly_java_recipes_hold() {
    check("java", Toolchain::Java, &[]);
    check("libraries", Toolchain::JavaWithLibraries, &[]);
}

#[test]
#[ignore = "starts Spring Boot many times"]
fn nightly_spring_boot_recipes_hold() {
    check("spring-boot", Toolchain::JavaWithLibraries, &[]);
}

#[test]
#[ignore = "runs Kotlin's compiler"]
fn nightly_kotlin_recipes_hold() {
    check("kotlin", Toolchain::Kotlin, &[]);
}

#[test]
#[ignore = "builds tokio, rayon and r2d2"]
fn nightly_rust_recipes_hold() {
    check("rust", Toolchain::Rust, &[]);
}

#[test]
#[ignore = "needs Go"]
fn nightly_go_recipes_hold() {
    check("go", Toolchain::Go, &[]);
}
