//! What a stack says of the code on it: which is the application's, and where its task was made.

use std::rc::Rc;

use crate::dump::Frame;

/// The loops of pools' workers.
const WORKER_LOOPS: [&str; 12] = [
    "ThreadPoolExecutor.runWorker",
    "ThreadPoolExecutor$Worker.run",
    "ForkJoinPool.runWorker",
    "ForkJoinWorkerThread.run",
    "QueuedThreadPool.runJob",
    "QueuedThreadPool$Runner.run",
    "EnhancedQueueExecutor$ThreadBody.run",
    "SingleThreadEventExecutor.runAllTasks",
    "CoroutineScheduler$Worker.run",
    "SimpleThreadPool$WorkerThread.run",
    "ThreadPool$Worker.run",
    "weblogic.work.ExecuteThread.run",
];

/// Where a web server's threads take a request.
const SERVERS: [&str; 6] = [
    "org.apache.tomcat.util.threads.ThreadPoolExecutor",
    "org.apache.coyote.",
    "org.eclipse.jetty.util.thread.QueuedThreadPool",
    "io.undertow.server.",
    "org.glassfish.grizzly.http.",
    "sun.net.httpserver.",
];

/// A class, without what is nested in it, and perhaps one of its methods.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place<'a> {
    pub class: &'a str,
    pub method: Option<&'a str>,
}

/// The facts of one stack.
pub(super) struct Code<'a> {
    /// The application's frames, innermost first.
    pub own: Vec<&'a Rc<Frame>>,
    /// The innermost of them, or failing that of those outside the JDK.
    pub site: Option<&'a Rc<Frame>>,
    /// The application calls the JDK here with no library between.
    pub is_direct: bool,
    /// Where the task that it runs was written, and so most likely submitted.
    pub origin: Option<Place<'a>>,
    /// Where it may have submitted what it waits for: where it waits, or in the caller of a helper.
    pub submits_in: Vec<Place<'a>>,
    pub is_worker: bool,
    pub serves_requests: bool,
    pub uses_database: bool,
    pub caller_runs: bool,
    /// It runs a periodic task, or takes this very dump, so no request waits for it.
    is_housekeeping: bool,
}

impl<'a> Code<'a> {
    pub fn of(stack: &'a [Rc<Frame>]) -> Self {
        let outside = || stack.iter().filter(|frame| !is_jdk(frame));
        let written = || outside().filter(|frame| !is_library(frame));
        let own: Vec<_> = written().filter(|frame| !is_generated(frame)).collect();
        let first_outside = outside().find(|frame| !is_generated(frame));
        let lambda =
            |frame: &'a Rc<Frame>| frame.method().contains("lambda$").then(|| Place::of(frame));
        let origin = own.last().and_then(|entry| lambda(entry));
        let has = |end| stack.iter().any(|frame| frame.name.ends_with(end));
        let outermost = || stack.iter().rev().take(24);
        Self {
            site: own.first().copied().or(first_outside),
            is_direct: first_outside.is_some_and(|frame| !is_library(frame)),
            origin: origin.or_else(|| {
                written().next_back().map(|entry| Place { method: None, ..Place::of(entry) })
            }),
            is_worker: outermost()
                .any(|frame| WORKER_LOOPS.iter().any(|name| frame.name.ends_with(name))),
            serves_requests: outermost()
                .any(|frame| SERVERS.iter().any(|name| frame.name.starts_with(name))),
            uses_database: outside().take(32).any(|frame| is_database(frame)),
            caller_runs: has("CallerRunsPolicy.rejectedExecution"),
            is_housekeeping: has("FutureTask.runAndReset") || has("ThreadImpl.dumpThreads0"),
            submits_in: own
                .iter()
                .take(if own.len() > 2 { 2 } else { 1 })
                .map(|frame| Place::of(frame))
                .collect(),
            own,
        }
    }

    /// Whether it is work of the application that a request might wait for.
    pub fn may_be_awaited(&self) -> bool {
        !self.own.is_empty() && !self.is_housekeeping
    }

    /// Whether it is in one of these classes.
    pub fn is_in(&self, classes: &[&str]) -> bool {
        self.own.iter().any(|frame| classes.contains(&Place::of(frame).class))
    }

    /// Whether it came the way of `other`, and has got past the place where that is.
    pub fn is_past(&self, other: &Self) -> bool {
        let shared =
            self.own.iter().rev().zip(other.own.iter().rev()).take_while(|(a, b)| a == b).count();
        match (self.own.iter().rev().nth(shared), other.own.iter().rev().nth(shared)) {
            (Some(ours), Some(theirs)) => {
                other.own.len() - shared <= 2 && ours.name == theirs.name && ours.line > theirs.line
            }
            (Some(_), None) => shared > 0,
            (None, _) => false,
        }
    }
}

impl<'a> Place<'a> {
    /// A lambda belongs to the method that it is written in.
    pub fn of(frame: &'a Frame) -> Self {
        let before_dollar = |name: &'a str| name.split('$').next().unwrap_or(name);
        let method = before_dollar(frame.method().trim_start_matches("lambda$"));
        Self { class: before_dollar(frame.class()), method: Some(method) }
    }
}

pub(super) fn is_jdk(frame: &Frame) -> bool {
    let name = &frame.name;
    ["java.", "jdk.", "sun.", "javax.", "com.sun.", "openj9."]
        .iter()
        .any(|start| name.starts_with(start))
}

/// Well-known libraries, whose frames stand between a wait and the line that a user can change.
pub(super) fn is_library(frame: &Frame) -> bool {
    let mut parts = frame.name.split('.');
    let mut next = || parts.next().unwrap_or_default();
    match (next(), next(), next()) {
        (
            "jakarta" | "scala" | "kotlin" | "kotlinx" | "groovy" | "clojure" | "akka" | "reactor"
            | "rx",
            ..,
        )
        | (
            "okhttp3" | "okio" | "feign" | "retrofit2" | "weblogic" | "oracle" | "redis" | "brave",
            ..,
        ) => true,
        ("org", "springframework", project) => project != "samples",
        ("org", "apache", project) => matches!(
            project,
            "catalina"
                | "coyote"
                | "tomcat"
                | "commons"
                | "http"
                | "hc"
                | "logging"
                | "log4j"
                | "ibatis"
                | "pekko"
        ),
        ("org", "eclipse", project) => matches!(project, "jetty" | "persistence"),
        ("org", project, _) => matches!(
            project,
            "hibernate"
                | "jboss"
                | "xnio"
                | "wildfly"
                | "glassfish"
                | "quartz"
                | "postgresql"
                | "mariadb"
                | "h2"
                | "jooq"
                | "jdbi"
                | "mybatis"
                | "slf4j"
                | "aspectj"
                | "junit"
        ),
        ("com", "google", project) => matches!(project, "common" | "inject"),
        ("com", "github", project) => project == "benmanes",
        ("com", "ibm", project) => matches!(project, "ws" | "jvm" | "tools"),
        ("com", "alibaba", project) => project == "druid",
        ("com", project, _) => matches!(project, "zaxxer" | "mchange" | "mysql" | "mongodb"),
        ("io", "github", project) => project == "resilience4j",
        ("io", project, _) => matches!(
            project,
            "netty"
                | "undertow"
                | "vertx"
                | "grpc"
                | "reactivex"
                | "micrometer"
                | "opentelemetry"
                | "agroal"
                | "lettuce"
                | "smallrye"
                | "quarkus"
                | "micronaut"
        ),
        (first, second, _) => (first, second) == ("ch", "qos"),
    }
}

/// Proxies, and the classes behind lambdas.
fn is_generated(frame: &Frame) -> bool {
    frame.name.contains("$$Lambda")
        || (frame.line.is_none() && (frame.name.contains("$$") || frame.name.contains("$Proxy")))
}

fn is_database(frame: &Frame) -> bool {
    const SIGNS: [&str; 7] =
        [".jdbc", "hikari.pool.", ".dbcp", "org.postgresql.", "com.mysql.", "org.h2.", "redis."];
    SIGNS.iter().any(|sign| frame.name.contains(sign))
}
