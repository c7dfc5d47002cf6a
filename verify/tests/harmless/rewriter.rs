//! Rewrites every class of several large libraries, and checks each result with the JVM's verifier
//! and with ASM's. `Corpus.java` does the work.

use std::collections::HashMap;
use std::process::Command;

use poolproof_runtimes::record::Session;

use crate::maven::classpath;
use crate::support::{ASM, Jdk, Outcome, agent_jar};

/// Java, Kotlin and Scala, and a library so old that it has subroutines and no stack map frames.
const LIBRARIES: [&str; 4] = [
    "com.google.guava:guava:33.8.0-jre",
    "org.jetbrains.kotlinx:kotlinx-coroutines-core-jvm:1.11.0",
    "org.scala-lang:scala-library:2.13.18",
    "junit:junit:3.8.1",
];
const MORE_LIBRARIES: [&str; 6] = [
    "org.clojure:clojure:1.12.7",
    "io.netty:netty-handler:4.2.21.Final",
    "io.reactivex.rxjava3:rxjava:3.1.12",
    "org.apache.commons:commons-dbcp2:2.14.0",
    "org.jetbrains.kotlin:kotlin-stdlib:2.4.21",
    "org.scala-lang:scala-library:3.10.1",
];

/// Runs `Corpus` in each mode, and returns the counts that it prints.
fn corpus<const N: usize>(modes: [&str; N], libraries: &[&str]) -> [HashMap<String, u32>; N] {
    let jdk = Jdk::newest();
    let tools = format!("{}:{}:.", agent_jar("record"), classpath(&ASM));
    let folder = jdk.compile("Corpus.java", &tools);
    let session = Session::of_command(&mut Command::new("true")).unwrap();
    let (session, libraries) = (session.path().to_str().unwrap(), classpath(libraries));
    modes.map(|mode| {
        let java = jdk.java(&["-cp", &tools, "poolproof.record.Corpus", mode, session, &libraries]);
        let out = Outcome::of(&mut folder.command(&java)).succeeded();
        println!("{mode}: {out}");
        let counts = out.split_whitespace().filter_map(|count| count.split_once('='));
        counts.map(|(name, count)| (name.to_owned(), count.parse().unwrap())).collect()
    })
}

fn rewrites_and_survives_fuzzing(libraries: &[&str], cases: u32) {
    let [placed, everywhere, fuzzed] =
        corpus(["placed", "everywhere", &format!("fuzz={cases}")], libraries);
    assert!(placed["rewritten"] > 100 && everywhere["rewritten"] > 5000);
    assert_eq!(placed["too_large"], 0);
    for counts in [placed, everywhere] {
        assert!(counts["linked"] > counts["rewritten"] * 9 / 10, "{counts:?}");
    }
    assert!(fuzzed["refused"] > cases / 10 && fuzzed["linked"] > cases / 100, "{fuzzed:?}");
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_every_class_verifies_with_its_hooks_and_damaged_ones_do_no_harm() {
    rewrites_and_survives_fuzzing(&LIBRARIES, 5000);
}

#[test]
#[ignore = "takes minutes"]
fn nightly_more_libraries_verify_with_their_hooks_and_survive_longer_fuzzing() {
    rewrites_and_survives_fuzzing(&MORE_LIBRARIES, 300_000);
}
