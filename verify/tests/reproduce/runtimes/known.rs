//! Tests the programs in `tests/data/runtimes/`, which hang on a real runtime in ways that are easy
//! to miss. Each program has a scenario beside it, written by the rules of
//! `docs/scenario-format.md`.

use std::process::Command;
use std::{env, fs};

use super::{debian_jar, pythons};
use crate::cases::Case;
use crate::{jvm, path};

/// The programs that hang only through a race inside the pool.
const RACES: [&str; 6] =
    ["CloseRace", "CoreTimeout", "CoreZero", "IdleSemaphore", "Oldest", "SpareExit"];

fn names() -> Vec<String> {
    let files = fs::read_dir(path("tests/data/runtimes")).unwrap();
    let files = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> =
        files.filter_map(|it| Some(it.strip_suffix(".toml")?.to_owned())).collect();
    names.sort();
    assert_eq!(names.len(), 19);
    names
}

fn case(name: &String) -> Case {
    Case::file(&format!("tests/data/runtimes/{name}.toml"))
}

#[test]
fn each_program_that_hangs_is_a_deadlock() {
    for name in names() {
        let trace = case(&name).trace.unwrap_or_else(|| panic!("{name} is proved safe"));
        assert_eq!(trace.has_race(), RACES.contains(&&*name), "{name}");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_follows_the_trace_of_each_program_that_hangs() {
    jvm::confirm(&names().iter().map(case).collect::<Vec<_>>());
}

#[test]
#[ignore = "waits for each watchdog"]
fn nightly_each_program_hangs_on_its_own_runtime() {
    let tomcat =
        "catalina coyote util util-scan juli api jni servlet-api annotations-api jaspic-api";
    let jars = (tomcat.split(' ').map(|part| format!("tomcat10-{part}")))
        .chain(["server", "util", "http", "io"].map(|part| format!("jetty9-{part}")))
        .chain(["servlet-api".to_owned()]);
    let class_path = env::join_paths(jars.map(|jar| debian_jar(&jar))).unwrap();
    // From JDK 24 on, `synchronized` does not pin a virtual thread to its carrier.
    let jdks = jvm::jdks(21);
    let jdk = jdks.iter().find(|jdk| jdk.version < 24).expect("Virtual.java needs JDK 21");
    for name in names() {
        let file = |ending| path(&format!("tests/data/runtimes/{name}.{ending}"));
        let ran = if file("java").exists() {
            jvm::run(jdk.java().arg("-cp").arg(&class_path).arg(file("java")))
        } else {
            let version = |python: &_| jvm::run(Command::new(python).arg("--version")).out;
            let Some(python) = pythons().into_iter().find(|it| version(it) == "Python 3.13.0\n")
            else {
                println!("{name} was not run: POOLPROOF_TEST_PYTHONS has no Python 3.13.0");
                continue;
            };
            jvm::run(Command::new(python).arg(file("py")))
        };
        assert_eq!(ran.out, "HUNG\n", "{name}: {}", ran.err);
    }
}
