//! Dumps of Rust, Go and Python programs. CI reads saved dumps of the programs in `programs/`, and
//! the nightly tests run the programs themselves.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::Process;
use crate::summarise;
use crate::support::{files, root, run_with};

/// The cases that hang. In each, the cause waits in a function whose name begins with `total`.
const HUNG: [&str; 12] = [
    "tokio_workers",
    "tokio_blocking",
    "rayon",
    "rayon_mutex",
    "threadpool",
    "poolproof",
    "full_queue",
    "nested",
    "wait_group",
    "limited_group",
    "two_connections",
    "blocked_loop",
];

/// The cases that hang although, in a release build, a worker shows none of the program's frames.
const HUNG_INLINED: [&str; 2] = ["poolproof_callback", "poolproof_map"];

fn is_right(case: &str, dump: &str) -> bool {
    let summary = summarise(dump);
    if HUNG_INLINED.contains(&case) {
        return summary.starts_with("suspected");
    }
    match HUNG.contains(&case) {
        true => {
            summary.starts_with("suspected")
                && summary
                    .split("; ")
                    .nth(1)
                    .is_some_and(|it| it.starts_with("Cause") && it.contains(" total"))
        }
        false => summary.starts_with("none"),
    }
}

#[test]
fn each_tools_dump_has_its_verdict_behind_any_prefix_and_no_advice_for_java() {
    let paths = files("verify/tests/diagnose/dumps", "txt");
    assert_eq!(paths.len(), 15);
    for path in paths {
        let (name, dump) =
            (path.file_name().unwrap().to_str().unwrap(), fs::read_to_string(&path).unwrap());
        assert!(is_right(name.split('.').next().unwrap(), &dump), "{name}: {}", summarise(&dump));
        let logged: String =
            dump.lines().map(|line| format!("2026-01-02T03:04:05Z stderr F {line}\n")).collect();
        assert_eq!(summarise(logged), summarise(&dump), "{name}");
        let shown = run_with("diagnose", &dump).out;
        assert!(!["jcmd", "JVM", "--pid"].iter().any(|it| shown.contains(it)), "{shown}");
    }
}

#[test]
fn a_deadlock_that_go_itself_reports_is_never_none() {
    let dump = "fatal error: all goroutines are asleep - deadlock!\n\ngoroutine 1 [chan receive]:\nmain.main()\n\t/app/main.go:5 +0x1d\n";
    // After `go install`, even the main package is in the module cache, so no frame is the application's.
    let installed = dump.replace("/app/", "/go/pkg/mod/example.com/tool@v1.2.0/");
    for dump in [dump, &installed] {
        run_with("diagnose", dump).says("SUSPECTED").says("has reported that no thread can run");
    }
}

#[test]
fn request_handlers_that_wait_for_goroutines_about_to_start_are_not_a_pool() {
    let frames = |entry| {
        format!("#\t0x4\tmain.gather+0x1\t/app/main.go:5\n#\t0x5\t{entry}+0x1\t/app/main.go:9\n\n")
    };
    let waiting = |entry| {
        format!("goroutine profile: total 9\n5 @ 0x1 0x2 0x3 0x4 0x5 0x6\n{}", frames(entry))
    };
    assert!(summarise(waiting("main.handle")).contains("Cause 5"));
    assert!(!summarise(waiting("main.API.ServeHTTP")).contains("Cause"));
    assert!(!summarise(waiting("main.handle") + "4 @ 0x6\n").contains("Cause"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_rust_process_is_told_the_command_that_takes_its_dump() {
    let pid = std::process::id();
    crate::support::run(&format!("diagnose --pid {pid}"))
        .refuses(&format!("run `gdb -p {pid} -batch"));
}

fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("diagnose").join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn program(name: &str) -> PathBuf {
    root().join("verify/tests/diagnose/programs").join(name)
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Takes dumps until one gives the right verdict, and then checks one more. A program prints
/// "ready" just before its threads block, so the first dumps may be too early.
fn assert_settles(case: &str, mut take_dump: impl FnMut() -> String) {
    assert!((0..20).any(|_| is_right(case, &take_dump())), "{case}:\n{}", take_dump());
    let dump = take_dump();
    assert!(is_right(case, &dump), "{case}:\n{dump}");
}

#[test]
#[ignore = "nightly"]
fn nightly_rust_programs_under_gdb_lldb_and_eu_stack() {
    let folder = folder("rust");
    let manifest = format!(
        "[package]\nname = 'cases'\nedition = '2024'\n[[bin]]\nname = 'cases'\npath = {:?}\n[workspace]\n[dependencies]\n\
         poolproof.path = {:?}\nrayon = '1'\nthreadpool = '1'\ntokio = {{ version = '1', features = ['rt-multi-thread'] }}\n",
        program("cases.rs"),
        root()
    );
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    for (profile, built) in [("release", "release"), ("dev", "debug")] {
        output(
            Command::new("cargo")
                .args(["build", "--target-dir", "target", "--profile", profile])
                .current_dir(&folder),
        );
        for case in HUNG[..6].iter().chain(&HUNG_INLINED).chain(&["idle", "one_free", "busy"]) {
            let process = Process::ready(
                Command::new(folder.join("target").join(built).join("cases")).arg(case),
            );
            for tool in [
                &["gdb", "-nx", "-batch", "-ex", "thread apply all bt"][..],
                &["lldb", "-b", "-o", "bt all"],
                &["eu-stack"],
            ] {
                assert_settles(case, || {
                    output(
                        Command::new(tool[0])
                            .args(&tool[1..])
                            .args(["-p", &process.pid().to_string()]),
                    )
                });
            }
        }
    }
}

#[test]
#[ignore = "nightly"]
fn nightly_go_programs_in_both_forms_of_pprof() {
    let folder = folder("go");
    fs::copy(program("cases.go"), folder.join("cases.go")).unwrap();
    fs::write(folder.join("go.mod"), "module cases\ngo 1.22\n").unwrap();
    for arguments in [&["get", "golang.org/x/sync"][..], &["build"]] {
        output(Command::new("go").args(arguments).current_dir(&folder));
    }
    for case in HUNG[6..11].iter().chain(&["idle", "one_free", "slow_queries", "busy_group"]) {
        let mut process = Process::ready(Command::new(folder.join("cases")).arg(case));
        for form in ["1", "2"] {
            assert_settles(case, || process.ask(form));
        }
        process.diagnose("").refuses("it is a Go program");
    }
}

#[test]
#[ignore = "nightly"]
fn nightly_python_programs_under_py_spy_and_faulthandler() {
    let tools = folder("python").join("bin");
    output(Command::new("python3").args(["-m", "venv"]).arg(folder("python")));
    output(Command::new(tools.join("pip")).args(["install", "py-spy", "sqlalchemy"]));
    for case in ["nested", "blocked_loop", "two_connections", "idle", "one_free", "slow_queries"] {
        let mut process =
            Process::ready(Command::new(tools.join("python")).arg(program("cases.py")).arg(case));
        let pid = process.pid().to_string();
        assert_settles(case, || process.ask(""));
        assert_settles(case, || {
            output(Command::new(tools.join("py-spy")).args(["dump", "--pid", &pid]))
        });
        process.diagnose("").refuses(&format!("run `py-spy dump --pid {pid}"));
    }
}
