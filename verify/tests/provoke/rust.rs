//! A crate that uses `poolproof::Pool`, under `cargo test`.

use std::path::Path;

use serde_json::json;

use crate::provoke;
use crate::support::Folder;

const TESTS: &str = "
#[test]
fn renders_a_document() {
    let pool = poolproof::Pool::builder().core(4).thread_name(\"render\").build().unwrap();
    let images = pool.spawner();
    let document = pool.spawn(move || images.spawn(|| 1).WAIT().unwrap());
    assert_eq!(document.wait().unwrap(), 1);
}";

#[test]
fn a_blocking_wait_is_hung_and_a_helping_one_is_not() {
    let (folder, root) = (Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
    let manifest = format!(
        "package = {{ name = 'documents', edition = '2024' }}\nlib.path = 'lib.rs'\n\
         dependencies.poolproof.path = {root:?}\nprofile.dev.debug = false\n[workspace]"
    );
    folder.write("Cargo.toml", &manifest);
    let target = concat!(env!("CARGO_TARGET_TMPDIR"), "/record");
    let cargo = [
        env!("CARGO"),
        "test",
        "--lib",
        "--offline",
        "--features=poolproof/record",
        "--target-dir",
        target,
    ];

    folder.write("lib.rs", &TESTS.replace("WAIT", "blocking_get"));
    let (code, report) = provoke(&folder, "", &cargo);
    let hang = &report["runs"][0]["hang"];
    assert_eq!((code, &hang["tests"]), (1, &json!(["renders_a_document"])), "{report:#}");
    assert_eq!(
        [&hang["waits_at"][0]["line"], &hang["at_real_size"]["hangs_at"]],
        [6, 4],
        "{report:#}"
    );

    folder.write("lib.rs", &TESTS.replace("WAIT", "wait"));
    let (code, report) = provoke(&folder, "--all", &cargo);
    assert_eq!((code, &report["runs"][0]["outcome"]), (0, &json!("passed")), "{report:#}");
}
