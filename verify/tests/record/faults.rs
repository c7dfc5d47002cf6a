//! Records the programs in `programs/`. A simpler recorder would give a wrong answer for each of
//! them.

use std::fs;

use crate::maven;
use crate::support::Forecast::*;
use crate::support::{Folder, compile_with, forecast, java, jdks, root, version};

/// Compiles one program, and gives the command that runs it with some arguments.
fn program(folder: &Folder, name: &str, jars: &str) -> impl Fn(&[&str]) -> Vec<String> + use<> {
    let jdk = jdks().into_iter().find(|jdk| (17..25).contains(&version(jdk))).unwrap();
    let source = root().join(format!("verify/tests/record/programs/{name}.java"));
    let classes = compile_with(&jdk, folder, jars, &[source]);
    move |arguments| java(&jdk, &classes, arguments)
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_wait_in_a_method_reference_is_not_lost() {
    let folder = Folder::new();
    let program = program(&folder, "MethodReference", "");
    let (_, said) = folder.record("", &program(&["MethodReference", "by-reference"]));
    assert_eq!(forecast(&folder.scenario(), "main"), Unexplained, "{said}");
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_lanes_that_time_out_or_are_too_many_give_a_valid_scenario() {
    let folder = Folder::new();
    let program = program(&folder, "Shards", "");
    for (shards, expected) in [("4", HangsAt(1)), ("1025", Unexplained)] {
        folder.record("--timeout 0", &program(&["Shards", shards]));
        assert_eq!(forecast(&folder.scenario(), "main"), expected, "{}", folder.text());
        fs::remove_file(folder.file()).unwrap();
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_future_that_times_out_by_itself_leaves_its_task_behind() {
    let folder = Folder::new();
    let program = program(&folder, "OrTimeout", "");
    for how in ["-Dhow=orTimeout", "-Dhow=completeOnTimeout"] {
        folder.record("--timeout 0", &program(&[how, "OrTimeout"]));
        assert_eq!(forecast(&folder.scenario(), "request"), HangsAt(1), "{}", folder.text());
        fs::remove_file(folder.file()).unwrap();
    }
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_a_polling_loop_is_seen_beside_a_coverage_agent() {
    let folder = Folder::new();
    let jacoco = maven::classpath(&["org.jacoco:org.jacoco.agent:0.8.16:runtime"]);
    let program = program(&folder, "SpinUnderCoverage", "");
    folder.record("--timeout 0", &program(&[&format!("-javaagent:{jacoco}"), "SpinUnderCoverage"]));
    assert!(folder.text().contains("a loop on isDone()"), "{}", folder.text());
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_the_common_pool_is_sized_for_production_and_not_for_this_machine() {
    let folder = Folder::new();
    let program = program(&folder, "TwoCores", "");
    let on =
        |processors: u32| program(&[&format!("-XX:ActiveProcessorCount={processors}"), "TwoCores"]);
    let (_, said) = folder.record("--timeout 120", &on(2));
    let words = said.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("2 on 3, 3 on 4, 7 on 8, 15 on 16 and 63 on 64"), "{said}");
    assert!(folder.text().contains("production has 4 processors"), "{}", folder.text());
    assert_eq!(folder.record("--check --timeout 120", &on(3)).0, 0);
    let (_, said) = folder.record("--processors 12 --out twelve.toml --timeout 120", &on(2));
    assert!(said.contains("DEADLOCK at 11 requests") && !said.contains("depends on"), "{said}");
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_two_pools_stay_apart_whatever_ran_and_in_whatever_order() {
    let folder = Folder::new();
    let program = program(&folder, "TwoPools", "");
    folder.record("--timeout 0", &program(&["TwoPools", "mail"]));
    folder.record("--timeout 0", &program(&["TwoPools", "doc"]));
    assert_eq!(forecast(&folder.scenario(), "main"), HangsAt(2), "{}", folder.text());
    let (code, said) =
        folder.record("--check --timeout 120", &program(&["TwoPools", "doc", "mail"]));
    assert!(
        code == 0 && said.contains("DEADLOCK at 50") && said.contains("TwoPools.small"),
        "{said}"
    );
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_released_recording_keeps_its_names_and_comments() {
    let folder = Folder::new();
    fs::write(folder.file(), include_str!("released/app.toml")).unwrap();
    folder.record("--timeout 0", &program(&folder, "App", "")(&["App", "doc", "mail"]));
    let (text, scenario) = (folder.text(), folder.scenario());
    assert!(text.contains("# note A") && text.contains("# note B"), "{text}");
    let pools: Vec<_> = scenario.pools.iter().map(|pool| &*pool.name).collect();
    assert_eq!((pools, scenario.kinds.len()), (vec!["App pool", "mail"], 5), "{text}");
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_a_test_runner_and_start_up_are_no_load_and_each_tests_pool_is_the_same() {
    let folder = Folder::new();
    let program = program(&folder, "OwnPools", &maven::classpath(&["junit:junit:4.13.2"]));
    let tests = program(&["org.junit.runner.JUnitCore", "OwnPools"]);
    let (_, said) = folder.record("--timeout 120", &tests);
    assert!(said.contains("DEADLOCK at 4 requests at once from main, in Renderer.pool"), "{said}");
    assert_eq!(said.matches("DEADLOCK").count(), 1, "{said}");
    assert_eq!(forecast(&folder.scenario(), "main"), HangsAt(4), "{}", folder.text());
    let (code, said) = folder.record("--check --timeout 120", &tests);
    assert!(code == 0 && said.contains("Recorded nothing that"), "{said}");
}

#[test]
#[ignore = "nightly"]
fn nightly_the_threads_and_time_outs_of_testng_are_not_load() {
    let folder = Folder::new();
    let program = program(&folder, "TestNgPools", &maven::classpath(&["org.testng:testng:7.12.0"]));
    let (_, said) = folder
        .record("--timeout 120", &program(&["org.testng.TestNG", "-testclass", "TestNgPools"]));
    assert!(said.contains("DEADLOCK at 4 requests at once from main, in Renderer.pool"), "{said}");
    assert!(said.matches("DEADLOCK").count() == 1 && !said.contains("UNKNOWN"), "{said}");
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_the_documented_rows_turn_an_unexplained_wait_into_a_limit() {
    let folder = Folder::new();
    let printers = program(&folder, "Printers", "")(&["com.example.Printers"]);
    let (_, said) = folder.record("--out unknown.toml", &printers);
    assert!(said.contains("UNKNOWN") && said.contains("Printers.take"), "{said}");
    let page = fs::read_to_string(root().join("docs/record-libraries.md")).unwrap();
    let rows = page.split("```toml\n").skip(1).filter_map(|it| it.split("```").next());
    fs::write(folder.0.path().join("libraries.toml"), rows.collect::<String>()).unwrap();
    let (_, said) = folder.record("--libraries libraries.toml --timeout 120", &printers);
    assert!(said.contains("DEADLOCK at 5 requests") && !said.contains("UNKNOWN"), "{said}");
}
