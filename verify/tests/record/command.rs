//! The command, on scripts that write a log as a recorded program does.

use std::fs;

use crate::file::log;
use crate::support::{Folder, Process, printed};

/// Writes the log from a child, prints `ready`, and then does `then`.
fn script(log: &str, then: &str) -> [String; 4] {
    let script = format!(r#"(printf %s "$0" >"$POOLPROOF_RECORD/1.log"); echo ready $$; {then}"#);
    ["sh", "-c", &script, log].map(str::to_owned)
}

#[test]
fn it_passes_output_through_and_ends_with_the_load_and_the_fix() {
    let (code, said) =
        Folder::new().record("--timeout 120", &script(&log(8, 3), "echo warning >&2"));
    assert_eq!(code, 0);
    for part in
        ["ready", "warning", "tasks    Document, Image", "deadlocks at 8", "1. Raise the workers"]
    {
        assert!(said.contains(part), "{part}\n{said}");
    }
}

#[test]
fn a_crash_keeps_what_was_seen_and_fails() {
    let folder = Folder::new();
    let (code, said) = folder.record("--timeout 0", &script(&log(8, 3), "kill -9 $$"));
    assert_eq!(code, 1);
    assert!(said.contains("The command failed (signal: 9"), "{said}");
    assert_eq!(folder.scenario().kinds.len(), 3);
}

#[test]
fn ctrl_c_keeps_what_was_seen_and_ends_all_that_the_command_started() {
    let folder = Folder::new();
    let mut recorder =
        Process::start(folder.recorder("--timeout 0", &script(&log(8, 3), "sleep 1000 & wait")));
    recorder.after("ready");
    // The output ends only when `sleep`, which shares it, has.
    assert_eq!(recorder.interrupt().0, Some(0));
    assert_eq!(folder.scenario().kinds.len(), 3);
}

#[test]
fn a_run_that_used_no_pool_gets_no_verdict() {
    let (code, said) = Folder::new().record("", &script("", ""));
    assert!(code == 0 && said.contains("shows nothing") && !said.contains("SAFE"), "{said}");
}

#[test]
fn gradle_is_told_to_use_no_daemon() {
    let (_, said) = Folder::new().record("--timeout 0", &script(&log(8, 3), "echo $GRADLE_OPTS"));
    assert!(said.contains("-Dorg.gradle.daemon=false"), "{said}");
}

#[test]
fn a_duration_ends_a_command_that_would_run_for_ever() {
    let (code, said) = Folder::new().record("--duration 0.05", &["sleep", "1000"]);
    assert_eq!(code, 2);
    assert!(said.contains("nothing was recorded"), "{said}");
}

#[test]
fn check_fails_on_what_the_file_lacks_and_changes_nothing() {
    let folder = Folder::new();
    assert_eq!(folder.record("--check", &script(&log(8, 3), "")).0, 2);
    folder.record("--timeout 0", &script(&log(8, 3), ""));
    let before = folder.text();
    assert_eq!(folder.record("--check", &script(&(log(8, 3) + "2\tmost\t50\n"), "")).0, 0);
    let (code, said) = folder.record("--check", &script(&log(8, 4), ""));
    assert_eq!(code, 1);
    assert!(said.contains("tasks.Document now submits 4 of Image."), "{said}");
    assert_eq!(folder.text(), before);
}

#[test]
fn no_other_file_is_overwritten_and_the_command_does_not_run() {
    let folder = Folder::new();
    let broken = include_str!("first.toml").replace("core = 8", "core = ");
    for (text, cause) in
        [("[clients.mine]\n", "not a recording"), ("notes", "not a recording"), (&broken, "line 8")]
    {
        fs::write(folder.file(), text).unwrap();
        let (code, said) = folder.record("", &script(&log(8, 3), ""));
        assert!(code == 2 && said.contains(cause) && !said.contains("ready"), "{said}");
        assert_eq!(folder.text(), text);
    }
}

#[test]
fn bad_usage_names_its_cause_and_leaves_no_file() {
    let folder = Folder::new();
    let own = format!("record --pid {}", std::process::id());
    for (arguments, cause) in [
        ("record", "required"),
        (&format!("{own} -- true"), "cannot be used with"),
        ("record --duration -1 -- true", "number of seconds"),
        ("record -- ./missing", "cannot run ./missing"),
        ("record --out no/such/folder -- true", "cannot write"),
        (&own, "JVM"),
    ] {
        let output = folder.poolproof(arguments).output().unwrap();
        assert!(
            output.status.code() == Some(2) && printed(&output).contains(cause),
            "{}",
            printed(&output)
        );
    }
    assert!(!folder.file().exists());
}

#[test]
fn a_hang_that_needs_load_from_two_tables_is_found() {
    let swap = |client: &str, outer: &str, inner: &str| {
        let line = "12\tis\tpool\ttype\tjdk\tcore\t4\tmax\t4\tsize\t9999999999\tname\t";
        let log = log(4, 1).replace("handler", client).replace("size\t100", "size\t9999999999");
        let log = log.replace("stack\tapp.Main|main|Main.java|5;\t", "").replace("render-#", outer);
        format!("{log}{line}{inner}\n7\tpool\t12\n")
    };
    let second = r#"printf %s "$1" >"$POOLPROOF_RECORD/2.log""#;
    let program =
        [&script(&swap("quoting", "a", "b"), second)[..], &[swap("booking", "b", "a")]].concat();
    let (_, said) = Folder::new().record("--timeout 120", &program);
    assert!(said.contains("each client table raised to 4:\nDEADLOCK"), "{said}");
}
