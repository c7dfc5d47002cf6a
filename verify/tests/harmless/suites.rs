//! Other people's published tests give the same results bare and recorded. `Suite.java` runs them.
//!
//! Each comparison prints a line with its counts and times. `docs/performance.md` quotes those of the nightly run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::maven::classpath;
use crate::support::{Folder, Jdk, Process};

/// The last line of JUnit that runs on JDK 8.
const JUNIT: &str = "org.junit.platform:junit-platform-console-standalone:1.14.5";
/// How often a test class is run again before a difference counts. Some of these tests depend on timing.
const RETRIES: usize = 3;

struct Suite {
    /// A part of the name of the library's jars.
    name: &'static str,
    artifacts: &'static [&'static str],
    /// Patterns for the names of all its test classes, and of a few quick ones.
    all: &'static str,
    slice: &'static str,
}

/// 23.0 is the last version whose tests Guava published.
const GUAVA: Suite = Suite {
    name: "guava-",
    artifacts: &[
        "com.google.guava:guava-tests:23.0:tests",
        "com.google.guava:guava:23.0",
        "com.google.guava:guava-testlib:23.0",
        "com.google.truth:truth:0.34",
        "org.easymock:easymock:3.0",
        "org.mockito:mockito-core:1.10.19",
    ],
    all: r"com\.google\.common\.util\.concurrent\.\w+Test",
    slice: r".*\.concurrent\.(MoreExecutors|SerializingExecutor|AbstractService|ServiceManager|ListenableFutureTask|SettableFuture|FuturesTransform|CycleDetectingLockFactory|InterruptibleMonitor|WrappingExecutorService)Test",
};
const LANG: Suite = Suite {
    name: "commons-lang3",
    artifacts: &[
        "org.apache.commons:commons-lang3:3.22.0:tests",
        "org.apache.commons:commons-lang3:3.22.0",
        "org.easymock:easymock:5.6.0",
    ],
    all: r".*\.lang3\.concurrent\.[\w.]+Test",
    slice: r".*\.concurrent\.(\w*BackgroundInitializer|Memoizer|ConcurrentUtils|EventCountCircuitBreaker|UncheckedFuture)Test",
};
const POOL: Suite = Suite {
    name: "commons-pool2",
    artifacts: &[
        "org.apache.commons:commons-pool2:2.12.1:tests",
        "org.apache.commons:commons-pool2:2.12.1",
        "org.apache.commons:commons-lang3:3.22.0",
        "org.hamcrest:hamcrest:3.0",
    ],
    all: r".*\.pool2\.(impl\.)?Test\w+",
    slice: r".*\.pool2\.impl\.Test(SoftReferenceObjectPool|DefaultPooledObjectInfo|EvictionTimer|GenericObjectPoolClassLoaders)",
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Watch {
    Bare,
    FromStart,
    Late,
}

/// Another agent that is in the JVM from its start, in the bare run too.
#[derive(Clone, Copy, Debug)]
enum Beside {
    Nothing,
    JaCoCo,
    OpenTelemetry,
}

impl Beside {
    fn options(self) -> Vec<String> {
        let agent = |artifact| format!("-javaagent:{}", classpath(&[artifact]));
        match self {
            Self::Nothing => Vec::new(),
            Self::JaCoCo => {
                vec![agent("org.jacoco:org.jacoco.agent:0.8.16:runtime") + "=output=none"]
            }
            Self::OpenTelemetry => {
                let silent =
                    ["traces", "metrics", "logs"].map(|it| format!("-Dotel.{it}.exporter=none"));
                [&[agent("io.opentelemetry.javaagent:opentelemetry-javaagent:2.34.0")], &silent[..]]
                    .concat()
            }
        }
    }
}

struct Run {
    /// The result of each test, by its class and its id.
    results: BTreeMap<(String, String), String>,
    /// The wall time and the CPU time of the tests, in milliseconds.
    times: Vec<f64>,
}

impl Run {
    fn classes_that_differ_from(&self, other: &Self) -> BTreeSet<String> {
        let tests = self.results.keys().chain(other.results.keys());
        let different = tests.filter(|test| self.results.get(test) != other.results.get(test));
        different.map(|(class, _)| class.clone()).collect()
    }
}

struct Setting<'a> {
    suite: &'a Suite,
    jdk: &'a Jdk,
    beside: Beside,
    /// Where `Suite.java` was compiled.
    runner: &'a Folder,
}

impl Setting<'_> {
    fn run(&self, classes: &str, watch: Watch) -> Run {
        let (folder, runner) = (Folder::new(), self.runner.join(""));
        let path =
            [&classpath(&[JUNIT]), &classpath(self.suite.artifacts), runner.to_str().unwrap()]
                .join(":");
        let agent = self.beside.options();
        let mut arguments: Vec<_> = agent.iter().map(String::as_str).collect();
        if self.jdk.version > 8 {
            arguments.push("--add-opens=java.base/java.lang=ALL-UNNAMED");
        }
        arguments.extend([
            "-ea",
            "-Xmx512m",
            "-cp",
            &path,
            "Suite",
            "results",
            classes,
            self.suite.name,
        ]);
        let java = self.jdk.java(&arguments);
        let mut command =
            if watch == Watch::FromStart { folder.record(&java) } else { folder.command(&java) };
        let mut process = Process::start(&mut command);
        process.after("loaded");
        let recorder = (watch == Watch::Late).then(|| folder.record_running(&process));
        process.send("");
        let times = process.after("finished ").split(' ').map(|it| it.parse().unwrap()).collect();
        for ended in [Some(process), recorder].into_iter().flatten() {
            let (code, rest) = ended.finish();
            assert_eq!(code, Some(0), "{rest}");
        }
        if watch != Watch::Bare {
            let recording = folder.recording();
            let failure = recording.lines().find(|it| {
                it.contains("agent could not start") || it.contains("could not be watched")
            });
            assert_eq!(failure, None);
        }
        let result = |line: &str| {
            let [class, test, result] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            ((class.to_owned(), test.to_owned()), result.to_owned())
        };
        Run {
            results: fs::read_to_string(folder.join("results"))
                .unwrap()
                .lines()
                .map(result)
                .collect(),
            times,
        }
    }

    fn compare(&self, classes: &str, watches: &[Watch]) {
        let bare = self.run(classes, Watch::Bare);
        let passed = bare.results.values().filter(|it| it.starts_with("SUCCESSFUL")).count();
        assert!(
            passed > 20 && passed > bare.results.len() * 3 / 4,
            "{passed} of {}",
            bare.results.len()
        );
        for &watch in watches {
            let recorded = self.run(classes, watch);
            let mut different = bare.classes_that_differ_from(&recorded);
            println!(
                "{} JDK {} {watch:?} beside {:?}: {passed} of {} pass bare, in {:?} ms (wall, CPU); recorded {:?} ms; run again: {different:?}",
                self.suite.name,
                self.jdk.version,
                self.beside,
                bare.results.len(),
                bare.times,
                recorded.times
            );
            let mut details = String::new();
            different.retain(|class| {
                (0..RETRIES).all(|_| {
                    let [bare, recorded] =
                        [Watch::Bare, watch].map(|it| self.run(class, it).results);
                    let changed: Vec<_> =
                        recorded.iter().filter(|it| bare.get(it.0) != Some(it.1)).collect();
                    details += &format!("{changed:?}\n");
                    bare != recorded || bare.is_empty()
                })
            });
            assert!(
                different.is_empty(),
                "recording changes the results of {different:?}:\n{details}"
            );
        }
    }
}

fn runner() -> Folder {
    Jdk::oldest().compile("Suite.java", &classpath(&[JUNIT]))
}

/// Each JDK, suite, way of watching and other agent takes part at least once, if five JDKs are installed.
#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_slices_of_published_suites_give_the_same_results() {
    let (jdks, runner) = (Jdk::all(), runner());
    let settings = [
        (&GUAVA, Watch::Late, Beside::Nothing),
        (&POOL, Watch::FromStart, Beside::JaCoCo),
        (&LANG, Watch::Late, Beside::OpenTelemetry),
        (&POOL, Watch::Late, Beside::Nothing),
        (&GUAVA, Watch::FromStart, Beside::Nothing),
    ];
    for ((suite, watch, beside), jdk) in settings.into_iter().zip(jdks.iter().cycle()) {
        Setting { suite, jdk, beside, runner: &runner }.compare(suite.slice, &[watch]);
    }
}

/// All of a suite on each JDK and, beside each other agent, on the newest. The slice covers the remaining pairs.
fn whole_matrix(suite: &Suite) {
    let (jdks, runner) = (Jdk::all(), runner());
    for jdk in &jdks {
        for beside in [Beside::Nothing, Beside::JaCoCo, Beside::OpenTelemetry] {
            let is_whole =
                matches!(beside, Beside::Nothing) || jdk.version == Jdk::newest().version;
            let classes = if is_whole { suite.all } else { suite.slice };
            Setting { suite, jdk, beside, runner: &runner }
                .compare(classes, &[Watch::FromStart, Watch::Late]);
        }
    }
}

#[test]
#[ignore = "takes an hour"]
fn nightly_guavas_concurrency_tests_give_the_same_results() {
    whole_matrix(&GUAVA);
}

#[test]
#[ignore = "takes minutes"]
fn nightly_commons_langs_concurrency_tests_give_the_same_results() {
    whole_matrix(&LANG);
}

#[test]
#[ignore = "takes hours"]
fn nightly_commons_pools_tests_give_the_same_results() {
    whole_matrix(&POOL);
}

/// One whole run of a suite on the oldest JDK, where the fewest of its tests fail by themselves.
fn once(suite: &Suite) {
    let (jdk, runner) = (&Jdk::oldest(), &runner());
    Setting { suite, jdk, beside: Beside::Nothing, runner }.compare(suite.all, &[Watch::FromStart]);
}

#[test]
#[ignore = "a measurement"]
fn slowdown_of_guava() {
    once(&GUAVA);
}

#[test]
#[ignore = "a measurement"]
fn slowdown_of_commons_lang() {
    once(&LANG);
}

#[test]
#[ignore = "a measurement"]
fn slowdown_of_commons_pool() {
    once(&POOL);
}
