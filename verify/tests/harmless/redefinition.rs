//! Attaching to a running JVM does not damage its classes, and whatever cannot be hooked becomes a
//! gap in the recording.

use crate::support::{Jdk, Outcome, Process};

#[test]
#[ignore = "needs a JDK"]
fn jvm_only_a_class_that_needs_a_hook_and_loses_nothing_is_redefined() {
    const WHOLE: &str = "customerId 1; customerId 1";
    let folder = Jdk::oldest().compile("Subject.java", ".");
    for jdk in Jdk::all() {
        let opens =
            if jdk.version > 8 { "--add-opens=java.base/java.lang=ALL-UNNAMED" } else { "-ea" };
        let mut jvm = Process::start(&mut folder.command(&jdk.java(&[opens, "Subject"])));
        assert_eq!(jvm.ask("reflect"), WHOLE);
        let recorder = folder.record_running(&jvm);
        assert_eq!(jvm.ask("work"), "worked");
        assert_eq!(jvm.ask("reflect"), WHOLE, "JDK {}", jdk.version);
        assert_eq!(jvm.ask("redefinitions Subject$NeedsNoHook"), "0");
        let is_hooked = jvm.ask("redefinitions Subject$NeedsHook") != "0";
        recorder.interrupt();
        let is_gap = folder.recording().contains("NeedsHook was left unwatched");
        assert_ne!(is_hooked, is_gap, "JDK {}: {}", jdk.version, folder.recording());
        assert!(is_gap || jdk.version > 8);
        assert!(is_hooked || jdk.version < 25);
        // A second recorder begins only when the first has taken its hooks out.
        folder.record_running(&jvm).interrupt();
        assert_eq!(jvm.ask("reflect"), WHOLE, "JDK {}", jdk.version);
        std::fs::remove_file(folder.join("poolproof.toml")).unwrap();
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_recording_that_has_ended_does_not_stay_in_memory() {
    let (jdk, folder) = (Jdk::newest(), Jdk::oldest().compile("Subject.java", "."));
    let mut jvm = Process::start(&mut folder.command(&jdk.java(&["Subject"])));
    assert_eq!(jvm.ask(""), "alive");
    let recorder = folder.record_running(&jvm);
    assert_eq!(jvm.ask("work"), "worked");
    assert_eq!(jvm.ask("watchRecording"), "true");
    recorder.interrupt();
    assert_eq!(jvm.ask("collectRecording"), "true");
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_jdk_newer_than_the_tested_ones_is_a_gap() {
    let (jdk, folder) = (Jdk::newest(), Jdk::oldest().compile("Subject.java", "."));
    for (version, is_gap) in [(jdk.version, false), (99, true)] {
        let mut jvm = Process::start(&mut folder.command(&jdk.java(&["Subject"])));
        jvm.ask(&format!("set java.specification.version {version}"));
        let recorder = folder.record_running(&jvm);
        assert_eq!(jvm.ask("work"), "worked");
        recorder.interrupt();
        assert_eq!(
            folder.recording().contains("is newer than any"),
            is_gap,
            "{}",
            folder.recording()
        );
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_hooked_method_that_a_library_has_renamed_is_a_gap() {
    let (jdk, folder) = (Jdk::oldest(), Jdk::oldest().compile("Subject.java", "."));
    folder.write(
        "HikariPool.java",
        "package com.zaxxer.hikari.pool; public class HikariPool { void giveBack() {} }",
    );
    jdk.tool("javac", &folder, &["-d", ".", "HikariPool.java"]);
    let java = jdk.java(&["Subject", "redefinitions com.zaxxer.hikari.pool.HikariPool", "work"]);
    Outcome::of(&mut folder.record(&java)).succeeded();
    assert!(
        folder.recording().contains("HikariPool has no method recycle"),
        "{}",
        folder.recording()
    );
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_each_tested_jdk_has_every_method_that_must_be_hooked() {
    let folder = Jdk::oldest().compile("Subject.java", ".");
    for jdk in Jdk::all() {
        Outcome::of(&mut folder.record(&jdk.java(&["Subject", "loadAll", "work"]))).succeeded();
        assert!(
            !folder.recording().contains("has no "),
            "JDK {}: {}",
            jdk.version,
            folder.recording()
        );
    }
}
