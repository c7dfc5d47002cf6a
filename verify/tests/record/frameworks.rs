//! Current releases of real libraries, in the cases of `Frameworks.java`.

use crate::maven;
use crate::patterns::assert_forecasts;
use crate::support::Forecast::{self, *};
use crate::support::{Folder, compile_with, java, jdks, printed, root, version};

const LIBRARIES: [&str; 20] = [
    "com.alibaba:druid:1.2.28",
    "com.github.ben-manes.caffeine:caffeine:3.3.1",
    "com.google.guava:guava:33.8.0-jre",
    "com.h2database:h2:2.5.252",
    "com.mchange:c3p0:0.11.2",
    "com.squareup.okhttp3:okhttp-jvm:5.5.1",
    "com.zaxxer:HikariCP:7.1.0",
    "io.grpc:grpc-inprocess:1.85.1",
    "io.grpc:grpc-stub:1.85.1",
    "io.netty:netty-transport:4.2.21.Final",
    "io.projectreactor:reactor-core:3.9.0",
    "io.reactivex.rxjava3:rxjava:3.1.12",
    "org.apache.commons:commons-dbcp2:2.14.0",
    "org.apache.httpcomponents.client5:httpclient5:5.6.5",
    "org.apache.tomcat:tomcat-jdbc:11.0.29",
    "org.eclipse.jetty:jetty-client:12.1.15",
    "org.jetbrains.kotlinx:kotlinx-coroutines-core-jvm:1.11.0",
    "org.quartz-scheduler:quartz:2.5.2",
    "org.scala-lang:scala-library:2.13.16",
    "org.springframework:spring-context:7.0.8",
];

/// The cases that hang exactly when this many requests have each taken a worker or a connection.
const EXACT: [(&str, u64); 18] = [
    ("guavaList", 3),
    ("guavaLoop", 3),
    ("scala", 3),
    ("nettyPromise", 3),
    ("reactor", 3),
    ("grpc", 3),
    ("kotlin", 3),
    ("quartz", 3),
    ("springLimit", 3),
    ("okhttp", 5),
    ("hikari", 3),
    ("dbcp", 3),
    ("c3p0", 3),
    ("tomcatJdbc", 3),
    ("h2", 3),
    ("druid", 3),
    ("apache", 3),
    ("jettyClient", 3),
];

/// The cases that are safe, or that hang only with a lane or a timing that a test cannot choose.
const OTHERS: [(&str, Forecast); 7] = [
    ("guavaAside", Safe),
    ("rxIo", Safe),
    ("netty", HangsAt(1)),
    ("rxLanes", HangsAt(1)),
    ("reactorElastic", HangsAt(1)),
    ("guavaCache", HangsAt(4)),
    ("caffeine", HangsAt(4)),
];

/// Compiles the cases, and gives the command that runs some of them.
fn frameworks(folder: &Folder) -> impl Fn(u64, &[&str]) -> Vec<String> + use<> {
    let jdk = jdks().into_iter().find(|jdk| version(jdk) >= 17).unwrap();
    let source = root().join("verify/tests/record/Frameworks.java");
    let classes = compile_with(&jdk, folder, &maven::classpath(&LIBRARIES), &[source]);
    move |clients, cases| {
        let clients = format!("-Dclients={clients}");
        let start = ["-XX:ActiveProcessorCount=4", &clients, "com.example.frameworks.Frameworks"];
        java(&jdk, &classes, &[&start, cases].concat())
    }
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_one_client_gives_the_load_at_which_each_library_hangs() {
    let folder = Folder::new();
    let expected = [&EXACT.map(|(case, load)| (case, HangsAt(load)))[..], &OTHERS].concat();
    let cases: Vec<_> = expected.iter().map(|&(case, _)| case).collect();
    let (code, said) = folder.record("--timeout 0", &frameworks(&folder)(0, &cases));
    assert_eq!(code, 0, "{said}");
    assert_forecasts(&folder.scenario(), &expected);
    assert!(!folder.text().contains("blocks_on"), "{}", folder.text());
}

#[test]
#[ignore = "nightly"]
fn nightly_each_library_hangs_at_its_limit_and_not_one_below() {
    let folder = Folder::new();
    let program = frameworks(&folder);
    for (case, load) in EXACT {
        for (clients, outcome) in [(load - 1, "finished"), (load, "hung")] {
            let output = folder.command(&program(clients, &[case])).output().unwrap();
            assert!(
                printed(&output).contains(outcome),
                "{case} at {clients}: {}",
                printed(&output)
            );
        }
    }
}
