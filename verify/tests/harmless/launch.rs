//! A recorded command starts as it would without recording, and closing the terminal does not lose
//! the recording.

use std::fs;

use rustix::process::Signal;

use crate::support::{Folder, Jdk, Outcome, Process};

#[test]
#[ignore = "needs a JDK"]
fn jvm_the_users_own_options_are_kept_at_any_length() {
    let jdk = Jdk::oldest();
    let folder = jdk.compile("Subject.java", ".");
    let long = format!("-Dpadding={} -Dlast=kept", "x".repeat(990));
    let many = format!("{}-Dlast=kept", "-Da=b ".repeat(63));
    for options in [&long, &many] {
        let mut record = folder.record(&jdk.java(&["Subject", "get last", "work"]));
        let out = Outcome::of(record.env("JAVA_TOOL_OPTIONS", options)).succeeded();
        assert!(out.starts_with("kept\nworked\n"), "{out}");
    }
    // With no room in either variable, JDK 8 runs unrecorded.
    let mut record = folder.record(&jdk.java(&["Subject", "get last", "get other"]));
    record.env("JAVA_TOOL_OPTIONS", &long).env("_JAVA_OPTIONS", long.replace("last", "other"));
    assert!(Outcome::of(&mut record).out.starts_with("kept\nkept\n"));
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_any_path_serves_as_the_cache_or_for_temporary_files() {
    let folder = Jdk::oldest().compile("Subject.java", ".");
    folder.write("file", "");
    for (name, jdk) in [
        ("job=7", Jdk::oldest()),
        ("it's \"a:b\"", Jdk::newest()),
        ("caché", Jdk::oldest()),
        ("a space", Jdk::oldest()),
        ("file/cannot-be-made", Jdk::newest()),
    ] {
        let mut record = folder.record(&jdk.java(&["Subject", "work"]));
        record.env("XDG_CACHE_HOME", folder.join(name)).env("LC_ALL", "C");
        if fs::create_dir(folder.join(name)).is_ok() {
            record.env("TMPDIR", folder.join(name));
        }
        assert!(Outcome::of(&mut record).succeeded().starts_with("worked\n"), "{name}");
        assert!(folder.recording().contains("Subject.java"), "{name}");
        fs::remove_file(folder.join("poolproof.toml")).unwrap();
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_runtime_that_takes_no_agents_runs_unrecorded_and_the_error_says_why() {
    let jdk = Jdk::all().into_iter().find(|jdk| jdk.home.join("jmods").exists());
    let jdk = jdk.expect("one JDK has the modules that jlink needs");
    let folder = Jdk::oldest().compile("Subject.java", ".");
    jdk.tool("jlink", &folder, &["--add-modules", "java.base", "--output", "image"]);
    folder.write("start", "\"$JAVA_HOME/bin/java\" Subject work");
    let mut by_home = folder.record(&["sh", "start"]);
    by_home.env("JAVA_HOME", folder.join("image"));
    let direct = folder.record(&["image/bin/java", "Subject", "work"]);
    for mut record in [direct, folder.record(&["sh", "-c", "image/bin/java Subject work"]), by_home]
    {
        let outcome = Outcome::of(&mut record);
        assert_eq!(outcome.out, "worked\n");
        outcome.was_refused("has no module java.instrument");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_the_program_prints_the_same_and_sees_no_thread_of_the_agent() {
    let folder = Jdk::oldest().compile("Subject.java", ".");
    for jdk in Jdk::all() {
        let java = jdk.java(&["Subject", "threads", "reflect", "work"]);
        let bare = Outcome::of(&mut folder.command(&java)).succeeded();
        let recorded = Outcome::of(&mut folder.record(&java)).succeeded();
        assert!(recorded.starts_with(&bare), "JDK {}: {recorded}", jdk.version);
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_daemon_that_outlives_the_command_can_still_start_a_jvm() {
    let jdk = Jdk::oldest();
    let folder = jdk.compile("Subject.java", ".");
    Outcome::of(&mut folder.record(&["sh", "-c", "printf %s \"$JAVA_TOOL_OPTIONS\" >options"]));
    let options = fs::read_to_string(folder.join("options")).unwrap();
    assert!(options.contains("-javaagent:"), "{options}");
    let mut java = folder.command(&jdk.java(&["Subject", "work"]));
    let outcome = Outcome::of(java.env("JAVA_TOOL_OPTIONS", options));
    assert!(!outcome.err.contains("not recorded"), "{outcome:?}");
    assert_eq!(outcome.succeeded(), "worked\n");
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_sighup_saves_the_recording_and_ends_all_that_the_command_started() {
    let jdk = Jdk::oldest();
    let folder = jdk.compile("Subject.java", ".");
    // The first `sleep` is a daemon: it leaves both its parent and its process group.
    let script = "(setsid sleep 1000 &); \"$@\"; sleep 1000";
    // If the tests themselves run under `nohup`, the signal would otherwise stay ignored.
    let mut command =
        folder.command(&["env", "--default-signal=HUP", env!("CARGO_BIN_EXE_poolproof")]);
    command.args(["record", "--timeout", "0", "--", "sh", "-c", script, "sh"]);
    let mut recorder = Process::start(command.args(jdk.java(&["Subject"])));
    assert_eq!(recorder.ask("work"), "worked");
    recorder.signal(Signal::HUP);
    recorder.signal(Signal::HUP);
    // The output ends only when every process that shares the pipe has ended.
    assert_eq!(recorder.finish().0, Some(0));
    assert!(folder.recording().contains("Subject.java"));
}

#[test]
fn under_nohup_both_poolproof_and_the_command_ignore_sighup() {
    let folder = Folder::new();
    let script = "kill -HUP $PPID $$; echo survived";
    let mut nohup = folder.command(&["nohup", env!("CARGO_BIN_EXE_poolproof")]);
    assert_eq!(Outcome::of(nohup.args(["record", "--", "sh", "-c", script])).out, "survived\n");
}
