//! Runs the tests of the calls that lend a stack to other threads under valgrind's memcheck.

use std::env;
use std::process::Command;

/// These modules test `scope`, `join`, `map` and `for_each`, with panics, rejections and shutdowns.
const BORROWING_TESTS: [&str; 4] = ["scopes::", "parallel::", "panics::", "trees::"];

#[test]
#[ignore = "needs valgrind, and runs for a minute"]
fn nightly_borrowing_tasks_misuse_and_leak_no_memory() {
    let output = Command::new("valgrind")
        .args(["--error-exitcode=99", "--leak-check=full", "--errors-for-leak-kinds=definite"])
        // Valgrind runs one thread at a time. Without fair turns, no half would ever be stolen.
        .args(["--show-leak-kinds=definite", "--fair-sched=yes"])
        .arg(env::current_exe().unwrap())
        .args(BORROWING_TESTS)
        .output()
        .expect("valgrind is installed");
    let [tests, errors] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{tests}\n{errors}");
    assert!(errors.contains("ERROR SUMMARY: 0 errors"), "{errors}");
    for module in BORROWING_TESTS {
        assert!(tests.contains(&format!("test {module}")), "no test of {module} ran:\n{tests}");
    }
    println!("{tests}");
}
