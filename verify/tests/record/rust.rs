//! A Rust program, built as a user would with `--features poolproof/record`.

use std::fs;

use crate::support::Forecast::*;
use crate::support::{Folder, forecast, only, root};

#[test]
fn each_way_to_wait_on_a_pool_gets_its_limit() {
    let folder = Folder::new();
    let manifest = format!(
        "package = {{ name = 'patterns', edition = '2024' }}\n\
         bin = [{{ name = 'patterns', path = {:?} }}]\n\
         dependencies.poolproof.path = {:?}\n\
         profile.dev.debug = false\n\
         [workspace]",
        root().join("verify/tests/record/rust_patterns.rs"),
        root()
    );
    fs::write(folder.0.path().join("Cargo.toml"), manifest).unwrap();
    let target = concat!(env!("CARGO_TARGET_TMPDIR"), "/record");
    let cargo =
        [env!("CARGO"), "run", "--offline", "--features=poolproof/record", "--target-dir", target];
    let (code, said) = folder.record("--timeout 0", &cargo);
    assert!(code == 0 && !said.contains("warning"), "{said}");

    let (scenario, text) = (folder.scenario(), folder.text());
    for (case, expected) in [
        ("blocking", HangsAt(4)),
        ("helping", Safe),
        ("timed", HangsAt(4)),
        ("recursion", HangsAt(2)),
        ("all", HangsAt(4)),
        ("invoke_all", Safe),
        ("scope", Safe),
        ("callback", HangsAt(4)),
        ("flatten", Safe),
        ("take", HangsAt(4)),
        ("take_next", Safe),
        ("map", Safe),
        ("serial_awaits", HangsAt(4)),
        ("moved_awaits", HangsAt(4)),
        ("concurrent_awaits", HangsAt(2)),
    ] {
        assert!(text.contains(&format!("[clients.{case}]")), "{case}\n{text}");
        assert_eq!(forecast(&only(&scenario, case), case), expected, "{case}\n{text}");
    }
    assert!(
        text.contains("a task or a wait inside join or map")
            && text.contains("leaf on blocking-pool"),
        "{text}"
    );
    assert_eq!(scenario.source.guesses.len(), 1);
}
