//! The built-in table of libraries, against the libraries that it describes.
//!
//! `frameworks.rs` runs the rows for pools. A misspelt trusted wait changes no verdict there, so this
//! test checks that every method in the table exists.

use std::collections::BTreeSet;
use std::fs;

use crate::frameworks::{LIBRARIES, TOMCAT_DBCP};
use crate::maven;
use crate::support::{Folder, compile_with, java, jdks, printed, root, version};

/// The libraries that have only trusted waits or test phases in the table.
const OTHER_LIBRARIES: [&str; 10] = [
    "ch.qos.logback:logback-classic:1.6.8",
    "junit:junit:4.13.2",
    "log4j:log4j:1.2.17",
    "org.apache.logging.log4j:log4j-core:2.26.1",
    "org.apache.tomcat.embed:tomcat-embed-core:11.0.29",
    "org.eclipse.jetty.ee10:jetty-ee10-servlet:12.1.15",
    "org.eclipse.jetty.ee11:jetty-ee11-servlet:12.1.15",
    "org.junit.jupiter:junit-jupiter-engine:6.1.3",
    "org.postgresql:postgresql:42.7.15",
    "org.testng:testng:7.12.0",
];

/// Earlier major versions that are still in wide use, and that have other names for their methods.
const EARLIER_VERSIONS: [&str; 7] = [
    "com.google.guava:guava:23.0",
    "com.squareup.okhttp3:okhttp:3.12.13",
    "io.netty:netty-transport:4.1.115.Final",
    "org.eclipse.jetty:jetty-client:11.0.26",
    "org.eclipse.jetty:jetty-server:11.0.26",
    "org.jetbrains.kotlinx:kotlinx-coroutines-core-jvm:1.6.4",
    "org.slf4j:slf4j-api:2.0.17",
];

/// Each `package.Class.method` in the table. Paths of fields and package prefixes have no class name.
fn methods_in_table() -> BTreeSet<String> {
    let table =
        fs::read_to_string(root().join("verify/runtimes/src/libraries/methods.toml")).unwrap();
    let strings = table.split('"').skip(1).step_by(2);
    let names = strings.filter_map(|text| text.trim_start_matches('?').split('(').next());
    let is_method = |name: &&str| {
        let mut parts = name.rsplit('.').skip(1);
        !name.contains(' ')
            && parts.next().is_some_and(|class| class.starts_with(char::is_uppercase))
            && parts.next().is_some()
    };
    names.filter(is_method).map(str::to_owned).collect()
}

#[test]
#[ignore = "nightly"]
fn nightly_every_method_in_the_table_exists_in_a_release_of_its_library() {
    let mut missing = methods_in_table();
    assert!(missing.len() > 100, "{missing:?}");
    let current = maven::classpath(&[&LIBRARIES[..], &OTHER_LIBRARIES].concat());
    let jdk = |major| jdks().into_iter().find(|jdk| version(jdk) == major).unwrap();
    for (jdk, jars) in [
        (jdk(21), format!("{current}:{TOMCAT_DBCP}")),
        (jdk(21), maven::classpath(&EARLIER_VERSIONS)),
        (jdk(8), ".".to_owned()),
    ] {
        let folder = Folder::new();
        let classes =
            compile_with(&jdk, &folder, &jars, &[root().join("verify/tests/record/Declared.java")]);
        let output =
            folder.command(&java(&jdk, &classes, &["Declared"])).args(&missing).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
        let declared = printed(&output);
        missing.retain(|method| !declared.lines().any(|line| line == method));
    }
    assert!(missing.is_empty(), "{missing:#?}");
}
