//! Records large, healthy libraries ten times each. No run may report a deadlock or fail `--check`,
//! and each report has to fit one screen.

use crate::maven;
use crate::support::{Folder, compile_with, java, jdks, root, version};

/// The lines of a terminal's screen.
const SCREEN: usize = 40;

fn record_ten_times(source: &str, artifacts: &[&str], arguments: &[&str]) {
    let (folder, jdk) = (Folder::new(), jdks().into_iter().find(|it| version(it) == 17).unwrap());
    let source = root().join("verify/tests/record").join(source);
    let classes = compile_with(&jdk, &folder, &maven::classpath(artifacts), &[source]);
    for options in std::iter::once("").chain(["--check"; 9]) {
        let mut recorder =
            folder.recorder(&format!("--timeout 30 {options}"), &java(&jdk, &classes, arguments));
        let output = recorder.output().unwrap();
        // The report follows the program's own output, and begins with a heading.
        let printed = String::from_utf8_lossy(&output.stdout);
        let headings =
            ["\nDEADLOCK", "\nPOSSIBLE DEADLOCK", "\nSAFE", "\nUNKNOWN", "\nNothing that ran"];
        let report = &printed[headings.iter().filter_map(|it| printed.find(it)).min().unwrap()..];
        let is_accused = report.lines().any(|line| line.starts_with("DEADLOCK"));
        assert!(output.status.success() && !is_accused, "{report}");
        assert!(report.lines().count() <= SCREEN, "{report}");
        let words = report.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut counts = words
            .split(" unexplained wait")
            .filter_map(|before| before.rsplit(' ').next()?.parse::<u32>().ok());
        let (unexplained, rows) = (counts.next().unwrap_or(0), report.lines().count());
        let possible = report.matches("POSSIBLE DEADLOCK").count();
        println!(
            "{arguments:?}: {unexplained} unexplained waits, {possible} possible deadlocks, {rows} lines"
        );
    }
}

#[test]
#[ignore = "nightly"]
fn nightly_zookeeper_activemq_and_lucene_are_not_accused() {
    let artifacts = [
        "io.dropwizard.metrics:metrics-core:4.2.40",
        "org.apache.activemq:activemq-broker:6.3.3",
        "org.apache.lucene:lucene-core:9.12.3",
        "org.apache.zookeeper:zookeeper:3.9.6",
        "org.xerial.snappy:snappy-java:1.1.10.7",
    ];
    for library in ["zookeeper", "activemq", "lucene"] {
        record_ten_times("Healthy.java", &artifacts, &["com.example.healthy.Healthy", library]);
    }
}

#[test]
#[ignore = "nightly"]
fn nightly_spark_is_not_accused() {
    let arguments =
        ["--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "com.example.healthy.HealthySpark"];
    record_ten_times("HealthySpark.java", &["org.apache.spark:spark-core_2.13:4.0.2"], &arguments);
}
