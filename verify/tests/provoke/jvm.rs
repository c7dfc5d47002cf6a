//! Java programs of three sorts: programs that hang under more load, programs that hang only with a
//! tiny pool, and programs that are merely slow.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::maven::classpath;
use crate::provoke;
use crate::support::{Folder, Jdk, Outcome, Process};

fn programs() -> Folder {
    Jdk::oldest().compile("../provoke/Programs.java", ".")
}

fn program(name: &str) -> Vec<String> {
    Jdk::newest().java(&["Programs", name])
}

/// The line of `Programs.java` that has this text.
fn line_of(text: &str) -> usize {
    1 + include_str!("Programs.java").lines().position(|line| line.contains(text)).unwrap()
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_nested_wait_is_hung_and_reported_in_every_form() {
    let (folder, line) = (programs(), line_of("the nested wait"));
    folder.write("Programs.java", include_str!("Programs.java"));
    for jdk in [Jdk::oldest(), Jdk::newest()] {
        let (code, report) = provoke(
            &folder,
            "--html page.html --sarif log.sarif",
            &jdk.java(&["Programs", "nested"]),
        );
        assert_eq!((code, report["runs"].as_array().unwrap().len()), (1, 1), "{report:#}");
        let (run, hang) = (&report["runs"][0], &report["runs"][0]["hang"]);
        assert_eq!(
            [&run["real_size"], &run["shrunk_size"], &hang["at_real_size"]["hangs_at"]],
            [4, 1, 4],
            "{report:#}"
        );
        assert_eq!(run["made_at"], format!("Programs.java:{}", line_of("POOL = ")));
        assert_eq!(hang["waits_at"][0]["line"], line);
        assert_ne!(hang["fixes"], json!([]));
    }
    assert!(fs::read_to_string(folder.join("page.html")).unwrap().contains("--shrink"));
    let log: Value = serde_json::from_slice(&fs::read(folder.join("log.sarif")).unwrap()).unwrap();
    assert_eq!(
        log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"],
        line
    );
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_the_printed_command_repeats_the_hang_and_ctrl_c_leaves_nothing_behind() {
    let (folder, scratch) = (programs(), Folder::new());
    let (_, report) = provoke(&folder, "", &program("nested"));
    let repeat =
        report["runs"][0]["repeat"].as_str().unwrap().replacen("poolproof", "exec \"$0\"", 1);
    let mut shell =
        folder.command(&["sh", "-c", &format!("{repeat} 2>&1"), env!("CARGO_BIN_EXE_poolproof")]);
    let mut held = Process::start(shell.env("TMPDIR", scratch.join("")));
    let pid = held.after("poolproof: process ").split(' ').next().unwrap().to_owned();
    let diagnosis = Outcome::of(&mut folder.poolproof(&format!("diagnose --pid {pid}")));
    assert_eq!(diagnosis.code, Some(1), "{diagnosis:?}");
    held.signal(Signal::INT);
    assert_eq!(held.finish().0, Some(1));
    for gone in [
        format!("/proc/{pid}").into(),
        format!("/tmp/.java_pid{pid}").into(),
        folder.join("cache"),
        folder.join("poolproof.toml"),
    ] {
        assert!(!gone.exists(), "{gone:?}");
    }
    assert_eq!(fs::read_dir(scratch.join("")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_hang_of_only_a_tiny_pool_gives_the_smallest_safe_size() {
    let folder = programs();
    for (name, needs) in [
        ("loopOwnsWorker", 2),
        ("nestedAtStartUp", 2),
        ("barrierAtStartUp", 3),
        ("behindSemaphore", 3),
    ] {
        let (code, report) = provoke(&folder, "", &program(name));
        let verdict = &report["runs"][0]["hang"]["at_real_size"];
        assert_eq!((code, &verdict["needs"]), (0, &json!(needs)), "{name}: {report:#}");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_hang_that_the_recording_cannot_explain_fails_the_run() {
    let folder = programs();
    folder.write(
        "rows.toml",
        "[[library.own.methods.shrink]]\nclass = 'Programs$Licences'\nfields = ['seats']",
    );
    for (name, size) in [("polling", 4), ("ownPool", 3)] {
        let (code, report) = provoke(&folder, "--libraries rows.toml", &program(name));
        let run = &report["runs"][0];
        assert_eq!((code, &run["real_size"]), (1, &json!(size)), "{name}: {report:#}");
        assert_ne!(run["hang"]["waits_at"], json!([]), "{report:#}");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_slow_or_failing_test_is_no_stall() {
    let folder = programs();
    for (name, outcome) in
        [("slowSignal", "passed"), ("slowTasks", "passed"), ("rejects", "failed")]
    {
        let (code, report) = provoke(&folder, "--all", &program(name));
        assert_eq!(
            (code, &report["runs"][0]["outcome"]),
            (0, &json!(outcome)),
            "{name}: {report:#}"
        );
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_pool_that_was_not_shrunk_is_unknown_even_if_another_pool_passes() {
    let folder = programs();
    assert_eq!(provoke(&folder, "", &program("usesNoPool")).0, 3);
    let (code, report) = provoke(&folder, "--all", &program("secondPoolOnlyOnce"));
    let outcomes =
        report["runs"].as_array().unwrap().iter().map(|run| run["outcome"].as_str().unwrap());
    assert_eq!(
        (code, outcomes.collect()),
        (3, BTreeSet::from(["not-shrunk", "passed"])),
        "{report:#}"
    );

    let four_cpus = ["-XX:ActiveProcessorCount=4", "Programs", "waitsOnCommonPool"];
    let (code, report) = provoke(&folder, "--all", &Jdk::newest().java(&four_cpus));
    assert_eq!((code, &report["runs"][0]["outcome"]), (3, &json!("passed")), "{report:#}");
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_a_junit_test_that_takes_two_connections_is_named() {
    let libraries = classpath(&[
        "org.junit.platform:junit-platform-console-standalone:1.14.5",
        "com.zaxxer:HikariCP:7.1.0",
        "com.h2database:h2:2.5.252",
    ]);
    let jdk = Jdk::newest();
    let folder = jdk.compile("../provoke/OrdersTest.java", &libraries);
    let launcher = "org.junit.platform.console.ConsoleLauncher";
    let junit =
        jdk.java(&["-cp", &format!("{libraries}:."), launcher, "execute", "-c", "shop.OrdersTest"]);
    let (code, report) = provoke(&folder, "", &junit);
    assert_eq!((code, report["runs"].as_array().unwrap().len()), (1, 1), "{report:#}");
    let hang = &report["runs"][0]["hang"];
    assert_eq!(hang["tests"], json!(["shop.OrdersTest.placesAnOrder (OrdersTest.java:16)"]));
    assert_eq!(hang["at_real_size"]["hangs_at"], 6, "{report:#}");
}
