//! The agent calls no method that the application could have written or overridden.

use crate::support::{Folder, compile, java, jdks, printed, root};

#[test]
#[ignore = "needs a JDK and Debian's jars"]
fn jvm_a_recorded_run_makes_the_same_calls_as_a_bare_run() {
    let calls = |said: &str| said.lines().find(|it| it.starts_with("calls:")).map(str::to_owned);
    for jdk in jdks() {
        let folder = Folder::new();
        let classes = compile(&jdk, &folder, &[root().join("verify/tests/record/Overrides.java")]);
        let program = java(&jdk, &classes, &["Overrides"]);
        let bare = printed(&folder.command(&program).output().unwrap());
        assert!(calls(&bare).is_some_and(|it| it.contains("call=5")), "{bare}");
        let (_, recorded) = folder.record("--timeout 0", &program);
        assert_eq!(calls(&recorded), calls(&bare), "{recorded}");
        assert!(!folder.text().contains("unrecorded"), "{}", folder.text());
    }
}
