//! `provoke` on published libraries and servers, using the same programs as the tests of `record`.

use std::fs;

use serde_json::Value;

use crate::maven::classpath;
use crate::provoke;
use crate::support::{Folder, Jdk, Outcome, source};

/// The Maven artifacts and the jars that a test of `record` names, so that both tests use the same
/// versions.
fn artifacts_in(test: &str) -> Vec<&str> {
    let is_artifact = |text: &&str| text.matches(':').count() == 2 || text.ends_with(".jar");
    test.split('"').filter(is_artifact).filter(|text| !text.contains(char::is_whitespace)).collect()
}

/// Compiles a program, and gives its folder and the start of the command that runs it.
fn compile(file: &str, artifacts: &[&str]) -> (Folder, Vec<String>) {
    let jdk = Jdk::all().into_iter().find(|jdk| jdk.version >= 17).unwrap();
    let (jars, artifacts): (Vec<&str>, Vec<_>) =
        artifacts.iter().partition(|it| it.ends_with(".jar"));
    let path = [&[&*classpath(&artifacts), "."], &jars[..]].concat().join(":");
    (
        jdk.compile(file, &path),
        jdk.java(&["-XX:ActiveProcessorCount=4", "-Djava.io.tmpdir=.", "-cp", &path]),
    )
}

fn with(command: &[String], arguments: &[&str]) -> Vec<String> {
    command.iter().cloned().chain(arguments.iter().map(|it| it.to_string())).collect()
}

/// The runs that hung.
fn hung(report: &Value) -> Vec<&Value> {
    report["runs"].as_array().unwrap().iter().filter(|run| run["outcome"] == "hung").collect()
}

/// Uses `provoke` to check `record`: if a shrunk pool really hangs, its recording must not be
/// proved safe at that size.
#[test]
#[ignore = "takes minutes"]
fn nightly_a_pool_that_hangs_at_a_size_is_never_proved_safe_at_that_size() {
    let (folder, java) = compile(
        "../record/Frameworks.java",
        &artifacts_in(include_str!("../record/frameworks.rs")),
    );
    let methods = include_str!("../record/Frameworks.java").split("\n    static Request ").skip(1);
    let mut faults = Vec::new();
    for case in methods
        .filter_map(|method| Some(method.split_once('(').filter(|it| it.1.starts_with(')'))?.0))
    {
        let (code, report) = provoke(
            &folder,
            "--all",
            &with(&java, &["-Dclients=0", "com.example.frameworks.Frameworks", case]),
        );
        println!("{case}: exit {code}");
        let is_missed = |run: &&Value| {
            run["hang"]["at_real_size"]["why"].to_string().contains("calls the shrunk size safe")
        };
        let is_expected = match case {
            "guavaAside" | "rxIo" | "rxNewThread" | "rx2" | "semaphoreInFront" => code == 0,
            // These programs have no pool that can be shrunk.
            "failsafe" | "unknownLimiter" | "unknownLimiterStage" => code == 3,
            // Netty throws when an event loop waits for its own promise.
            "netty" => report["runs"][0]["outcome"] == "failed",
            // Their hangs need two requests at once.
            "guavaCache" | "caffeine" | "sequentialCycle" => true,
            _ => code == 1,
        };
        if !is_expected || hung(&report).iter().any(is_missed) {
            faults.push(format!("{case}: {report}"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

fn is_not_reported(file: &str, artifacts: &[&str], arguments: &[&str]) {
    let (folder, java) = compile(file, artifacts);
    let (code, report) = provoke(&folder, "", &with(&java, arguments));
    println!("{report}");
    assert!(matches!(code, 0 | 3), "{report:#}");
}

#[test]
#[ignore = "takes minutes"]
fn nightly_healthy_zookeeper_is_not_reported() {
    let mut artifacts = artifacts_in(include_str!("../record/healthy.rs"));
    artifacts.retain(|it| !it.contains("spark"));
    is_not_reported(
        "../record/Healthy.java",
        &artifacts,
        &["com.example.healthy.Healthy", "zookeeper"],
    );
}

#[test]
#[ignore = "takes minutes"]
fn nightly_healthy_spark_is_not_reported() {
    let mut artifacts = artifacts_in(include_str!("../record/healthy.rs"));
    artifacts.retain(|it| it.contains("spark"));
    let arguments =
        ["--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "com.example.healthy.HealthySpark"];
    is_not_reported("../record/HealthySpark.java", &artifacts, &arguments);
}

#[test]
#[ignore = "takes minutes"]
fn nightly_the_spring_shops_two_hangs_are_provoked_until_they_are_fixed() {
    let (folder, shop) = (Folder::new(), source("../../../examples/spring-shop"));
    Outcome::of(folder.command(&["cp", "-R"]).args([
        shop.join("pom.xml"),
        shop.join("src"),
        ".".into(),
    ]))
    .succeeded();
    let maven = ["mvn", "-B", "-q", "test"];
    let (code, report) = provoke(&folder, "", &maven);
    println!("{report}");
    let mut found: Vec<_> =
        hung(&report).iter().map(|run| run["hang"]["waits_at"][0]["file"].to_string()).collect();
    found.sort();
    assert_eq!(
        (code, &found[..]),
        (1, &["\"Orders.java\"", "\"Quotes.java\""].map(String::from)[..]),
        "{report:#}"
    );

    let edit = |file: &str, old: &str, new: &str| {
        let path = folder.join("src/main/java/com/example/shop").join(file);
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(old), "{file} lacks `{old}`");
        fs::write(path, text.replace(old, new)).unwrap();
    };
    // Apply the best fix for each hang: wait by callback, and reuse the connection that is already
    // held.
    edit("Quotes.java", "int price = prices.of(item).join();", "");
    edit(
        "Quotes.java",
        "CompletableFuture.completedFuture(stock",
        "prices.of(item).thenApply(price -> stock",
    );
    // Spring blocks a worker on the future that an `@Async` method returns, so the annotation must
    // go too.
    edit("Quotes.java", "    @Async\n", "");
    edit("Audit.java", "(propagation = Propagation.REQUIRES_NEW)", "");
    let (code, report) = provoke(&folder, "", &maven);
    println!("{report}");
    assert!(code == 0 && hung(&report).is_empty(), "{report:#}");
}
