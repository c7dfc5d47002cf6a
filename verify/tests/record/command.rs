//! Runs the command on shell scripts that write a log in the same way as a recorded program.

use std::fs;

use crate::file::{log, with_unexplained_wait};
use crate::support::{Folder, Process, printed};

/// A script that writes the log from a child process, prints `ready`, and then runs `then`.
fn script(log: &str, then: &str) -> [String; 4] {
    let script = format!(r#"(printf %s "$0" >"$POOLPROOF_RECORD/1.log"); echo ready $$; {then}"#);
    ["sh", "-c", &script, log].map(str::to_owned)
}

#[test]
fn it_passes_output_through_and_ends_with_the_load_and_the_fix() {
    let (code, said) =
        Folder::new().record("--timeout 120", &script(&log(8, 3), "echo warning >&2"));
    assert_eq!(code, 0);
    for part in [
        "ready",
        "warning",
        "DEADLOCK at 8 requests",
        "Document.run (Document.java:4) holds a worker",
        "First fix: ",
    ] {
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
    // `sleep` shares the output, so the output ends only when `sleep` has ended.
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

/// A second service in the same log, whose pool of 2 has the same hazard. Its ids begin with 10.
fn second_service() -> String {
    let renumber = |line: &str| {
        let words: Vec<_> = line.split('\t').collect();
        let is_id = |at: usize| {
            at == 0
                || ["parent", "pool", "after", "object"].contains(&words[at - 1])
                    && words[at] != "type"
        };
        let words = words
            .iter()
            .enumerate()
            .map(|(at, it)| if is_id(at) { format!("10{it}") } else { (*it).to_owned() });
        words.collect::<Vec<_>>().join("\t") + "\n"
    };
    let log = log(2, 1)
        .replace("handler", "mailer")
        .replace("render", "mail")
        .replace("Document", "Letter");
    log.replace("app.", "post.").lines().skip(1).map(renumber).collect()
}

#[test]
fn check_fails_only_for_a_new_hazard_or_a_lower_limit_and_changes_nothing() {
    let folder = Folder::new();
    let check = |log: &str| folder.record("--check --timeout 120", &script(log, ""));
    assert_eq!(check(&log(8, 3)).0, 2);
    folder.record("--timeout 0", &script(&log(8, 3), ""));
    let before = folder.text();
    let moved = log(8, 3).replace("java|", "java|1");
    for harmless in
        [log(8, 3) + "2\tmost\t50\n", log(8, 4), log(9, 3), moved, with_unexplained_wait(log(8, 3))]
    {
        let (code, said) = check(&harmless);
        assert!(code == 0 && said.contains("no new hazard"), "{said}");
    }
    let (code, said) = check(&log(4, 3));
    assert!(code == 1 && said.contains("a lower limit than 8, at 4 requests"), "{said}");
    let (code, said) = check(&(log(8, 3) + &second_service()));
    assert!(
        code == 1 && said.contains("a new hazard, at 2 requests at once from mailer"),
        "{said}"
    );
    assert_eq!(folder.record("--check --timeout 0", &script(&log(4, 3), "")).0, 3);
    assert_eq!(folder.text(), before);
}

#[test]
fn check_never_passes_if_its_search_was_cut_short() {
    let folder = Folder::new();
    folder.record("--timeout 0", &script(&log(8, 3), ""));
    let (code, said) = folder.record("--check --timeout 0", &script(&log(8, 4), ""));
    assert!(code == 3 && said.contains("did not finish"), "{said}");
}

#[test]
fn the_gate_includes_the_race_in_tomcats_pool_and_the_file_lists_it_as_a_guess() {
    let settings =
        "core\t2\tmax\t4\tsize\t9999999999\tqueue\torg.apache.tomcat.util.threads.TaskQueue";
    let tomcat = log(4, 1) + &format!("3\t{settings}\n");
    let folder = Folder::new();
    let (code, said) = folder.record("--require 3 --timeout 120", &script(&tomcat, ""));
    assert!(code == 1 && said.contains("DEADLOCK at 4 requests"), "{said}");
    assert!(said.contains("A rare race in the pool can cause this deadlock at 2"), "{said}");
    assert_eq!(
        folder.scenario().source.guesses,
        ["no idle thread of render exits just as a request arrives"]
    );
}

#[test]
fn a_size_that_an_inferred_formula_has_raised_is_stated_as_a_guess() {
    let asks = log(8, 3) + "1\tsize\t4\n12\tis\tprocessors\tname\tapp.Main\n";
    let (code, said) =
        Folder::new().record("--processors 16 --require 20 --timeout 120", &script(&asks, ""));
    let guess = "assumes that render grows from the recorded 8 workers to 32 on 16 processors";
    assert!(code == 0 && said.contains(guess), "{said}");
}

#[test]
fn bounded_elastic_deadlocks_when_all_its_threads_wait_and_no_lower_load_is_proved() {
    let elastic = log(6, 1) + "3\ttype\tlibrary\tlibrary\tReactor boundedElastic\n";
    let (code, said) = Folder::new().record("--require 4 --timeout 120", &script(&elastic, ""));
    assert!(code == 3 && said.contains("DEADLOCK at 6 requests at once or fewer"), "{said}");
}

#[test]
fn a_second_wait_after_a_timed_wait_still_waits_for_the_child() {
    let timed = log(8, 1)
        .replace("8\tverb\tWAIT\t", "8\tverb\tWAIT_TIMED\t")
        .replace("11\tis\tstep\tafter\t9\tverb\tEND\n", "");
    let again =
        "12\tis\tstep\tafter\t9\tverb\tWAIT\tobject\t7\n13\tis\tstep\tafter\t12\tverb\tEND\n";
    let folder = Folder::new();
    folder.record("--timeout 0", &script(&(timed + again), ""));
    let text = folder.text();
    let after_time_out = text.split_once("timeout = true").unwrap().1.split("\n\n").next().unwrap();
    assert!(
        after_time_out.contains("submit = \"Image\"") && after_time_out.contains("wait = \"get\""),
        "{text}"
    );
}

#[test]
fn require_passes_only_for_a_load_that_is_proved_safe() {
    let require = |load: u32, log: &str| {
        Folder::new().record(&format!("--require {load} --timeout 120"), &script(log, "")).0
    };
    assert_eq!([7, 8].map(|load| require(load, &log(8, 3))), [0, 1]);
    assert_eq!([7, 8].map(|load| require(load, &with_unexplained_wait(log(8, 3)))), [3, 1]);
    assert_eq!(require(7, ""), 3);
}

#[test]
fn an_unexplained_wait_hides_nothing_of_a_pool_that_it_cannot_reach() {
    let flat = second_service().replace("107\tis\ttask\tparent\t104\tpool\t103", "112\tis\tpool\ttype\tjdk\tcore\t1\tmax\t1\tsize\t9999999999\tname\tstamps\n107\tis\ttask\tparent\t104\tpool\t112");
    let (_, said) = Folder::new()
        .record("--timeout 120", &script(&(with_unexplained_wait(log(8, 3)) + &flat), ""));
    let parts = [
        "DEADLOCK at 8",
        "SAFE at any load, on the paths that ran: mail and stamps",
        "UNKNOWN for render: 1 unexplained wait",
        "Fonts.load (Fonts.java:9) waits for Object.wait()",
    ];
    assert!(parts.iter().all(|part| said.contains(part)) && !said.contains("delete"), "{said}");
}

#[test]
fn only_narrows_the_report_and_sarif_puts_each_finding_on_its_line() {
    let folder = Folder::new();
    for package in ["app", "other"] {
        let sources = folder.0.path().join("src").join(package);
        fs::create_dir_all(&sources).unwrap();
        fs::write(sources.join("Document.java"), "").unwrap();
    }
    let log = with_unexplained_wait(log(8, 3)) + &second_service();
    let (_, said) =
        folder.record("--only app --sarif found.sarif --timeout 120", &script(&log, ""));
    assert!(said.contains("DEADLOCK at 8") && !said.contains("Letter"), "{said}");
    let sarif: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.0.path().join("found.sarif")).unwrap()).unwrap();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let place = |result: &serde_json::Value| {
        let at = &result["locations"][0]["physicalLocation"];
        format!(
            "{} {} {}",
            result["ruleId"], at["artifactLocation"]["uri"], at["region"]["startLine"]
        )
    };
    let expected =
        [r#""deadlock" "src/app/Document.java" 4"#, r#""unexplained-wait" "poolproof.toml" 1"#];
    assert_eq!(results.iter().map(place).collect::<Vec<_>>(), expected);
    assert_eq!(folder.record("--sarif found.sarif --timeout 0", &script(&log, "")).0, 0);
}

#[test]
fn a_bad_row_of_the_users_is_refused_before_the_command_runs() {
    let folder = Folder::new();
    for (rows, cause) in [
        (
            "permits = [{ name = 'p', size = ['n'], borrow = ['take'] }]",
            "is not like `package.Class.method`",
        ),
        ("permits = [{ name = 'p', borrow = ['a.B.take'] }]", "needs a `size`"),
        ("executors = [{ name = 'p', size = ['n'], pool = { kind = 'fxed' } }]", "fxed"),
        ("permit = []", "unknown field"),
    ] {
        fs::write(folder.0.path().join("mine.toml"), format!("[library.mine.methods]\n{rows}"))
            .unwrap();
        let (code, said) = folder.record("--libraries mine.toml", &script(&log(8, 3), ""));
        assert!(code == 2 && said.contains(cause) && !said.contains("ready"), "{said}");
    }
}

#[test]
fn no_other_file_is_overwritten_and_the_command_does_not_run() {
    let folder = Folder::new();
    let broken = include_str!("released/first.toml").replace("core = 8", "core = ");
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
    assert!(
        said.contains("DEADLOCK at 4 requests at once from each of booking and quoting"),
        "{said}"
    );
}
