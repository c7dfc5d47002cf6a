//! Services that use current releases of real libraries, each run at a load that hangs and at a
//! load that does not. The services are in `programs/Shop.java`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::process::Process;
use crate::support::{quoted, root};

const ARTIFACTS: [&str; 14] = [
    "com.zaxxer:HikariCP:7.1.0",
    "org.apache.commons:commons-dbcp2:2.14.0",
    "com.mchange:c3p0:0.11.2",
    "com.h2database:h2:2.5.252",
    "org.apache.tomcat:tomcat-jdbc:11.0.29",
    "org.apache.tomcat.embed:tomcat-embed-core:11.0.29",
    "org.apache.httpcomponents.client5:httpclient5:5.6.5",
    "com.squareup.okhttp3:okhttp-jvm:5.5.1",
    "org.eclipse.jetty:jetty-client:12.1.15",
    "org.eclipse.jetty:jetty-server:12.1.15",
    "com.google.guava:guava:33.8.0-jre",
    "org.jetbrains.kotlinx:kotlinx-coroutines-core-jvm:1.11.0",
    "org.springframework:spring-core:7.1.0",
    "io.netty:netty-transport:4.2.21.Final",
];

/// Each case, and what one of its causes waits for. The first three run in CI.
const CASES: [(&str, &str); 14] = [
    ("h2", "connection"),
    ("okHttp", "future"),
    ("tomcat", "response"),
    ("hikari", "connection"),
    ("dbcp2", "connection"),
    ("c3p0", "connection"),
    ("tomcatJdbc", "connection"),
    ("httpClient", "connection"),
    ("jettyClient", "exchange"),
    ("throttle", "slot"),
    ("kotlin", "future"),
    ("netty", "future"),
    ("guavaCache", "load"),
    ("jetty", "response"),
];

/// The folder of the compiled program, and the class path.
static SHOP: LazyLock<(PathBuf, String)> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("diagnose/shop");
    let classpath = format!("{}:{}", crate::maven::classpath(&ARTIFACTS), folder.display());
    let mut javac = Command::new("javac");
    javac
        .args(["-J-XX:TieredStopAtLevel=1", "-proc:none", "-nowarn", "-cp", &classpath, "-d"])
        .arg(&folder);
    assert!(
        javac
            .arg(root().join("verify/tests/diagnose/programs/Shop.java"))
            .status()
            .unwrap()
            .success()
    );
    (folder, classpath)
});

fn shop(case: &str, clients: &str) -> Process {
    let mut java = Command::new("java");
    java.args([
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-XX:ActiveProcessorCount=2",
        "-cp",
        &SHOP.1,
    ]);
    Process::ready(java.args(["shop.Shop", case, clients]).current_dir(&SHOP.0))
}

fn try_cases(cases: &[(&str, &str)]) {
    for &(case, wait) in cases {
        let (hung, folder) = (shop(case, "2"), tempfile::tempdir().unwrap());
        let page = quoted(&folder.path().join("page.html"));
        let watched = hung
            .diagnose(&format!("--watch --patience 0.5 --json --timeout 0 --html {page}"))
            .json();
        for json in [watched, hung.diagnose_dump()] {
            let causes =
                || json["findings"].as_array().unwrap().iter().filter(|it| it["role"] == "cause");
            let is_in_shop = |it: &Value| {
                it["waits_in"].as_str().unwrap().starts_with("shop.") && it["names"][0] != "main"
            };
            assert!(
                causes().any(|it| it["waits_for"] == wait) && causes().all(is_in_shop),
                "{case}: {json}"
            );
        }
        let healthy = shop(case, "1").diagnose("--json --patience 60").json();
        assert_eq!(healthy["verdict"], "none", "{case}: {healthy}");
    }
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_a_hang_in_a_library_is_found_and_the_same_service_under_less_load_is_not_suspected() {
    try_cases(&CASES[..3]);
}

#[test]
#[ignore = "nightly"]
fn nightly_hangs_in_the_other_libraries() {
    try_cases(&CASES[3..]);
}
