//! Invalid input, and commands that are not Java or Rust programs.

use crate::provoke;
use crate::support::{Folder, Outcome};

#[test]
fn a_command_that_fails_by_itself_is_bad_input_and_its_output_is_shown() {
    let folder = Folder::new();
    let outcome =
        Outcome::of(folder.poolproof("provoke -- sh -c").arg("echo 2 tests failed; exit 7"));
    outcome.was_refused("fails with no pool shrunk (exit status: 7)");
    outcome.was_refused("2 tests failed");
}

#[test]
fn a_command_with_nothing_to_shrink_does_not_pass() {
    let (code, report) = provoke(&Folder::new(), "", &["true"]);
    assert_eq!((code, report["verdict"].as_str()), (3, Some("unknown")));
    assert!(report["notes"][0].as_str().unwrap().contains("started no JVM"), "{report}");
}

#[test]
fn bad_usage_names_its_cause_before_the_command_runs() {
    let folder = Folder::new();
    folder.write("mine.html", "<p>mine");
    folder.write("rows.toml", "[[library.own.methods.shrink]]\nclass = 'a.B'");
    for (arguments, cause) in [
        ("--pid 1", "--pid"),
        ("--shrink A@b:4=5", "TO between 1 and FROM"),
        ("--shrink A@b:4=1 --json", "cannot be used with"),
        ("--html mine.html", "left as it is"),
        ("--sarif mine.html", "left as it is"),
        ("--libraries rows.toml", "give a.B some `fields`"),
    ] {
        Outcome::of(&mut folder.poolproof(&format!("provoke {arguments} -- touch ran")))
            .was_refused(cause);
    }
    assert!(!folder.join("ran").exists());
    Outcome::of(&mut folder.poolproof("provoke -- ./missing")).was_refused("cannot run ./missing");
}
