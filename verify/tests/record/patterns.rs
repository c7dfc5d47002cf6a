//! Real JVMs that run the cases of `Patterns.java` and `Libraries.java`.

use std::path::Path;

use poolproof_check::scenario::{Runtime, Scenario};
use poolproof_runtimes::attach::Jvm;
use poolproof_runtimes::record::{Recorder, Session};

use crate::support::Forecast::{self, *};
use crate::support::{Folder, Process, compile, forecast, java, jdks, only, root, version};

/// The cases and their forecasts. In `Patterns.java`, `pool` has 4 workers and `other` has 2.
pub const PATTERNS: [(&str, Forecast); 51] = [
    ("get", HangsAt(4)),
    ("flat", Safe),
    ("twoPools", Safe),
    ("timed", HangsAt(4)),
    ("invokeAll", HangsAt(4)),
    ("invokeAny", HangsAt(4)),
    ("completionService", HangsAt(4)),
    ("oneAfterAnother", HangsAt(4)),
    ("sideBySide", HangsAt(2)),
    ("rarePath", HangsAt(4)),
    ("recursion", HangsAt(2)),
    ("decorated", HangsAt(4)),
    ("passedOn", HangsAt(4)),
    ("finishedStage", HangsAt(4)),
    ("allOf", HangsAt(4)),
    ("blockingStage", HangsAt(4)),
    ("asyncStage", HangsAt(2)),
    ("compose", Safe),
    ("flatten", Safe),
    ("promise", HangsAt(4)),
    ("latch", HangsAt(4)),
    ("barrier", HangsAt(2)),
    ("sibling", HangsAt(4)),
    ("semaphore", HangsAt(3)),
    ("bulkhead", Safe),
    ("weights", HangsAt(4)),
    ("bufferPool", HangsAt(3)),
    ("lockAcrossGet", HangsAt(5)),
    ("readLocks", Safe),
    ("sessionLock", HangsAt(4)),
    ("staticLock", Safe),
    ("lockOrder", HangsAt(2)),
    ("newThread", HangsAt(4)),
    ("scheduled", HangsAt(2)),
    ("consumer", Safe),
    ("ownCondition", Unexplained),
    ("waitInHelper", Unexplained),
    ("waitInOtherClass", Unexplained),
    ("skippedFuture", Unexplained),
    ("pollsFuture", Unexplained),
    ("pollsFlag", Unexplained),
    ("pollsGetter", Unexplained),
    ("spins", Unexplained),
    ("pipe", Unexplained),
    ("ownPhaser", Unexplained),
    ("ownSynchronizer", Unexplained),
    ("lockByReference", Unexplained),
    ("paced", Safe),
    ("futureFromElsewhere", Unexplained),
    ("insideCompute", Unexplained),
    ("leak", Unexplained),
];

/// The cases that do something which a recording cannot describe, and which must give an
/// unexplained wait.
pub const UNDESCRIBABLE: [&str; 4] = ["earlyCallback", "customPolicy", "ownPool", "oneTransfer"];

fn patterns(jdk: &Path, folder: &Folder, cases: &[&str]) -> Vec<String> {
    let classes = compile(jdk, folder, &[root().join("verify/tests/record/Patterns.java")]);
    java(jdk, &classes, &[&["-Xverify:all", "com.example.patterns.Patterns"], cases].concat())
}

pub fn assert_forecasts(scenario: &Scenario, expected: &[(&str, Forecast)]) {
    let found =
        expected.iter().map(|&(case, right)| (case, forecast(&only(scenario, case), case), right));
    let wrong: Vec<_> = found.filter(|(_, found, right)| found != right).collect();
    assert!(wrong.is_empty(), "{wrong:?}\n{scenario}");
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_each_pattern_gets_its_limit_and_the_same_file_on_every_jdk() {
    let expected = [&PATTERNS[..], &UNDESCRIBABLE.map(|case| (case, Unexplained))].concat();
    let cases: Vec<_> = expected.iter().map(|&(case, _)| case).collect();
    let mut scenarios = jdks().into_iter().map(|jdk| {
        let folder = Folder::new();
        let (code, said) = folder.record("--timeout 0", &patterns(&jdk, &folder, &cases));
        assert_eq!(code, 0, "{said}");
        assert!(!folder.text().contains("unrecorded"), "{}", folder.text());
        folder.scenario()
    });
    let first = scenarios.next().unwrap();
    assert_forecasts(&first, &expected);
    assert!(first.to_string().contains("count = [1, 3]"), "{first}");
    assert!(first.to_string().contains("Patterns.sum level 3"), "{first}");
    scenarios.for_each(|other| assert_eq!(other.to_string(), first.to_string()));
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_running_process_is_recorded_twice_and_runs_on() {
    for jdk in jdks() {
        let folder = Folder::new();
        let mut process =
            Process::start(folder.command(&patterns(&jdk, &folder, &["repeat", "invokeAll"])));
        let jvm = {
            process.send_line();
            process.after("done");
            Jvm::attach(process.child.id()).unwrap()
        };
        for _ in 0..2 {
            let session = Session::of_jvm(&jvm, Recorder::default()).unwrap();
            for _ in 0..6 {
                process.send_line();
                process.after("done");
            }
            let text = session.read().unwrap().merge_into("").unwrap().text;
            let scenario = poolproof_check::scenario::parse(&text).unwrap();
            assert_eq!(forecast(&scenario, "invokeAll"), HangsAt(4), "{text}");
        }
        let options = format!("record --pid {} --duration 0", process.child.id());
        assert!(folder.poolproof(&options).output().unwrap().status.success());
        process.send_line();
        process.after("done");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_run_that_hangs_is_recorded_as_a_deadlock() {
    let folder = Folder::new();
    let program = patterns(&jdks()[0], &folder, &["stuck"]);
    let mut command = folder.command(&program);
    let session = Session::of_command(&mut command).unwrap();
    let _process = Process::start(command);
    let is_seen = |_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        let text = session.read().unwrap().merge_into("").unwrap().text;
        std::fs::write(folder.file(), &text).unwrap();
        text.contains("[permits]")
    };
    assert!((0..600).any(is_seen), "{}", folder.text());
    assert_eq!(
        folder.json("check --timeout 120 poolproof.toml")["verdict"],
        "deadlock",
        "{}",
        folder.text()
    );
}

#[test]
#[ignore = "needs a JDK and Debian's jars"]
fn jvm_waits_inside_libraries_and_servers_are_explained() {
    for jdk in jdks().iter().filter(|jdk| version(jdk) >= 11) {
        let folder = Folder::new();
        let classes = compile(jdk, &folder, &[root().join("verify/tests/record/Libraries.java")]);
        let (code, said) = folder
            .record("--timeout 0", &java(jdk, &classes, &["com.example.libraries.Libraries"]));
        assert_eq!(code, 0, "{said}");
        let (scenario, text) = (folder.scenario(), folder.text());
        let expected = [
            ("guava", HangsAt(4)),
            ("cache", Safe),
            ("spring", HangsAt(3)),
            ("stream", Safe),
            ("httpClient", HangsAt(2)),
            ("jetty", HangsAt(4)),
            ("jdk-server", HangsAt(4)),
        ];
        assert_forecasts(&scenario, &expected);
        assert!(text.contains("[clients.jetty]\ncount = 16\n"), "{text}");
        assert!(text.contains("[clients.jdk-server]\ncount = 7\n"), "{text}");
        assert!(text.contains("[tasks.\"Orders.place\"]"), "{text}");
        for runtime in [Runtime::Spring, Runtime::ForkJoin] {
            assert!(scenario.pools.iter().any(|pool| pool.runtime == Some(runtime)), "{text}");
        }
        assert!(!text.contains("blocks_on") && !text.contains("heartbeat"), "{text}");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_server_that_calls_itself_hangs_and_one_that_calls_another_is_safe() {
    for jdk in jdks() {
        let folder = Folder::new();
        let classes = compile(&jdk, &folder, &[root().join("verify/tests/record/Calls.java")]);
        let (code, said) = folder.record("--timeout 0", &java(&jdk, &classes, &["Calls"]));
        assert_eq!(code, 0, "{said}");
        let expected = [("by-url", HangsAt(3)), ("by-task", HangsAt(3)), ("onward", Safe)];
        assert_forecasts(&folder.scenario(), &expected);
    }
}

/// A mistake in rewriting a class would reach the application as a VerifyError.
#[test]
#[ignore = "needs a JDK and Debian's jars"]
fn jvm_thousands_of_rewritten_classes_pass_the_verifier() {
    let (folder, jdk) = (Folder::new(), jdks().into_iter().max_by_key(|jdk| version(jdk)).unwrap());
    let classes = compile(&jdk, &folder, &[root().join("verify/tests/record/LoadAll.java")]);
    let program = java(&jdk, &classes, &["LoadAll"]);
    let bare = folder.command(&program).output().unwrap().stdout;
    let mut command = folder.command(&program);
    let session = Session::of_command(&mut command).unwrap();
    let recorded = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert_eq!(recorded.as_bytes(), bare, "{recorded}");
    assert!(recorded.trim().parse::<u32>().unwrap() > 3000);
    assert!(!session.read().unwrap().merge_into("").unwrap().text.contains("unrecorded"));
}
