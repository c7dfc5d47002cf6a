//! Records current releases of real libraries, through the cases of `Frameworks.java`.

use crate::maven;
use crate::patterns::assert_forecasts;
use crate::support::Forecast::{self, *};
use crate::support::{Folder, compile_with, java, jdks, printed, root, version};

pub const LIBRARIES: [&str; 23] = [
    "com.alibaba:druid:1.2.28",
    "com.github.ben-manes.caffeine:caffeine:3.3.1",
    "com.google.guava:guava:33.8.0-jre",
    "com.h2database:h2:2.5.252",
    "com.mchange:c3p0:0.11.2",
    "com.squareup.okhttp3:okhttp-jvm:5.5.1",
    "com.zaxxer:HikariCP:7.1.0",
    "dev.failsafe:failsafe:3.3.2",
    "io.grpc:grpc-inprocess:1.85.1",
    "io.grpc:grpc-stub:1.85.1",
    "io.netty:netty-transport:4.2.21.Final",
    "io.projectreactor:reactor-core:3.9.0",
    "io.reactivex.rxjava2:rxjava:2.2.21",
    "io.reactivex.rxjava3:rxjava:3.1.12",
    "org.apache.commons:commons-dbcp2:2.14.0",
    "org.apache.httpcomponents:httpclient:4.5.14",
    "org.apache.httpcomponents.client5:httpclient5:5.6.5",
    "org.apache.tomcat:tomcat-jdbc:11.0.29",
    "org.eclipse.jetty:jetty-client:12.1.15",
    "org.jetbrains.kotlinx:kotlinx-coroutines-core-jvm:1.11.0",
    "org.quartz-scheduler:quartz:2.5.2",
    "org.scala-lang:scala-library:2.13.16",
    "org.springframework:spring-context:7.0.8",
];

/// Debian's build of Tomcat's copy of DBCP.
pub const TOMCAT_DBCP: &str = "/usr/share/java/tomcat10-dbcp.jar";

/// The cases that hang exactly when this many requests have each taken a worker or a connection.
const EXACT: [(&str, u64); 32] = [
    ("guavaList", 3),
    ("guavaLoop", 3),
    ("scala", 3),
    ("nettyPromise", 3),
    ("reactor", 3),
    ("grpc", 3),
    ("kotlin", 3),
    ("kotlinDefault", 4),
    ("kotlinOverSmallPool", 3),
    ("kotlinOverLargePool", 3),
    ("kotlinViewOfView", 3),
    ("kotlinViewPerRequest", 3),
    ("okhttpOverPool", 3),
    ("sequentialOverSamePool", 3),
    ("sequentialOverDirect", 3),
    ("semaphoreWrapper", 3),
    ("springThrottle", 3),
    ("failsafe", 3),
    ("tomcatDbcp", 3),
    ("keyedPool", 3),
    ("apache4", 3),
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
const OTHERS: [(&str, Forecast); 14] = [
    ("guavaAside", Safe),
    ("rxIo", Safe),
    ("rxNewThread", Safe),
    ("rx2", Safe),
    ("kotlinOverDefault", Safe),
    ("sequentialCycle", HangsAt(4)),
    ("unknownLimiter", HangsAt(1)),
    ("unknownLimiterStage", HangsAt(1)),
    ("semaphoreInFront", Safe),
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
    let jars = format!("{}:{TOMCAT_DBCP}", maven::classpath(&LIBRARIES));
    let classes = compile_with(&jdk, folder, &jars, &[source]);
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
    // Three threads hang at two requests if one request's child finds the third thread busy, so
    // `reactorElastic` is certain to finish only at one request, and certain to hang at three.
    let exact = EXACT.map(|(case, load)| (case, load - 1, load));
    for (case, safe_load, load) in exact.into_iter().chain([("reactorElastic", 1, 3)]) {
        for (clients, outcome) in [(safe_load, "finished"), (load, "hung")] {
            let output = folder.command(&program(clients, &[case])).output().unwrap();
            assert!(
                printed(&output).contains(outcome),
                "{case} at {clients}: {}",
                printed(&output)
            );
        }
    }
}
