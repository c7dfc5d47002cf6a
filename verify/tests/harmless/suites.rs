//! Published test suites give the same results bare and recorded. `Suite.java` runs them.
//!
//! Each comparison prints a line with its counts and times. `docs/performance.md` quotes the lines
//! of the tests that run a whole suite.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::maven::classpath;
use crate::support::{Folder, Jdk, Process};

/// The last series of JUnit releases that runs on JDK 8.
const JUNIT: &str = "org.junit.platform:junit-platform-console-standalone:1.14.5";
/// Some tests depend on timing, so a class must differ in this many more runs before it counts.
const RETRIES: usize = 3;

struct Suite {
    /// A part of the name of the library's jars.
    name: &'static str,
    artifacts: &'static [&'static str],
    /// A pattern for the names of all its test classes.
    all: &'static str,
    /// A pattern for the names of a few quick test classes.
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
/// `TestSoftRefOutOfMemory` is left out. It fills the heap on purpose, and even without the agent it
/// either fails or spends minutes in the garbage collector.
const POOL: Suite = Suite {
    name: "commons-pool2",
    artifacts: &[
        "org.apache.commons:commons-pool2:2.12.1:tests",
        "org.apache.commons:commons-pool2:2.12.1",
        "org.apache.commons:commons-lang3:3.22.0",
        "org.hamcrest:hamcrest:3.0",
    ],
    all: r".*\.pool2\.(impl\.)?Test(?!SoftRefOutOfMemory)\w+",
    slice: r".*\.pool2\.impl\.Test(SoftReferenceObjectPool|DefaultPooledObjectInfo|EvictionTimer|GenericObjectPoolClassLoaders)",
};

/// Whether a JVM is recorded, and from when.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Bare,
    FromStart,
    LateAttach,
}

/// Another agent that is in the JVM from its start, in the bare run too.
#[derive(Clone, Copy, Debug)]
enum OtherAgent {
    None,
    JaCoCo,
    OpenTelemetry,
}

impl OtherAgent {
    fn options(self) -> Vec<String> {
        let agent = |artifact| format!("-javaagent:{}", classpath(&[artifact]));
        match self {
            Self::None => Vec::new(),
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

/// One run of some test classes.
struct Run {
    /// The result of each test, by its class and its id.
    results: BTreeMap<(String, String), String>,
    /// The wall time and the CPU time of the tests, and the CPU time of the whole JVM, in seconds.
    times: [f64; 3],
}

impl Run {
    fn classes_that_differ_from(&self, other: &Self) -> BTreeSet<String> {
        let tests = self.results.keys().chain(other.results.keys());
        let different = tests.filter(|test| self.results.get(test) != other.results.get(test));
        different.map(|(class, _)| class.clone()).collect()
    }
}

/// All that the bare and the recorded runs of a comparison have in common.
struct Setting<'a> {
    suite: &'a Suite,
    jdk: &'a Jdk,
    other_agent: OtherAgent,
    /// Where `Suite.java` was compiled.
    runner: &'a Folder,
}

impl Setting<'_> {
    fn run(&self, classes: &str, mode: Mode) -> Run {
        let (folder, runner) = (Folder::new(), self.runner.join(""));
        let path =
            [&classpath(&[JUNIT]), &classpath(self.suite.artifacts), runner.to_str().unwrap()]
                .join(":");
        let agent = self.other_agent.options();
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
            if mode == Mode::FromStart { folder.record(&java) } else { folder.command(&java) };
        let mut process = Process::start(&mut command);
        process.after("loaded");
        let recorder = (mode == Mode::LateAttach).then(|| folder.record_running(&process));
        process.send("");
        let times = process.after("finished ");
        let times: Vec<f64> = times.split(' ').map(|it| it.parse().unwrap()).collect();
        for ended in [Some(process), recorder].into_iter().flatten() {
            let (code, rest) = ended.finish();
            assert_eq!(code, Some(0), "{rest}");
        }
        if mode != Mode::Bare {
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
            times: times.try_into().unwrap(),
        }
    }

    /// Runs the classes bare and in each mode, and requires the same result from every test.
    fn compare(&self, classes: &str, modes: &[Mode]) {
        let bare = self.run(classes, Mode::Bare);
        let passed = bare.results.values().filter(|it| it.starts_with("SUCCESSFUL")).count();
        assert!(
            passed > 20 && passed > bare.results.len() * 3 / 4,
            "{passed} of {}",
            bare.results.len()
        );
        for &mode in modes {
            let recorded = self.run(classes, mode);
            let mut different = bare.classes_that_differ_from(&recorded);
            let times =
                ["wall", "CPU", "CPU with start-up"].iter().zip(bare.times).zip(recorded.times);
            let times: Vec<_> = times
                .map(|((name, bare), recorded)| {
                    format!("{name} {bare:.1} to {recorded:.1} s ({:.2})", recorded / bare)
                })
                .collect();
            println!(
                "{}, JDK {}, {mode:?}, other agent {:?}: {passed} of {} pass; {}; run again: {different:?}",
                self.suite.name,
                self.jdk.version,
                self.other_agent,
                bare.results.len(),
                times.join(", "),
            );
            let mut details = String::new();
            different.retain(|class| {
                (0..RETRIES).all(|_| {
                    let [bare, recorded] = [Mode::Bare, mode].map(|it| self.run(class, it).results);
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

/// Each suite, mode and other agent takes part at least once. So does each JDK, if five are installed.
#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_slices_of_published_suites_give_the_same_results() {
    let (jdks, runner) = (Jdk::all(), runner());
    let settings = [
        (&GUAVA, Mode::LateAttach, OtherAgent::None),
        (&POOL, Mode::FromStart, OtherAgent::JaCoCo),
        (&LANG, Mode::LateAttach, OtherAgent::OpenTelemetry),
        (&POOL, Mode::LateAttach, OtherAgent::None),
        (&GUAVA, Mode::FromStart, OtherAgent::None),
    ];
    for ((suite, mode, other_agent), jdk) in settings.into_iter().zip(jdks.iter().cycle()) {
        Setting { suite, jdk, other_agent, runner: &runner }.compare(suite.slice, &[mode]);
    }
}

/// Runs every combination of a JDK, another agent and a mode. The suites take turns, so that each
/// suite runs on every JDK, beside every agent and in both modes.
#[test]
#[ignore = "takes minutes"]
fn nightly_every_jdk_mode_and_other_agent_gives_the_same_results() {
    let runner = runner();
    let suites = [(&GUAVA, GUAVA.slice), (&LANG, LANG.all), (&POOL, POOL.slice)];
    for jdk in &Jdk::all() {
        let agents = [OtherAgent::None, OtherAgent::JaCoCo, OtherAgent::OpenTelemetry];
        for (other_agent, (suite, classes)) in
            agents.into_iter().zip(suites.iter().cycle().skip(jdk.version as usize))
        {
            Setting { suite, jdk, other_agent, runner: &runner }
                .compare(classes, &[Mode::FromStart, Mode::LateAttach]);
        }
    }
}

fn compare_from_start(suite: &Suite, classes: &str, jdk: &Jdk) {
    Setting { suite, jdk, other_agent: OtherAgent::None, runner: &runner() }
        .compare(classes, &[Mode::FromStart]);
}

/// This class runs the stress tests of `AbstractFuture` three times, which takes longer than the
/// rest of the suite. It has a test of its own, so that the two parts can run side by side.
const GUAVA_STRESS: &str = r".*\.AbstractFutureFallbackAtomicHelperTest";

/// Guava's tests date from 2017, and the fewest of them fail by themselves on the oldest JDK.
#[test]
#[ignore = "takes minutes"]
fn nightly_guavas_stress_tests_give_the_same_results() {
    compare_from_start(&GUAVA, GUAVA_STRESS, &Jdk::oldest());
}

#[test]
#[ignore = "takes minutes"]
fn nightly_guavas_other_concurrency_tests_give_the_same_results() {
    compare_from_start(&GUAVA, &format!("(?!{GUAVA_STRESS}){}", GUAVA.all), &Jdk::oldest());
}

#[test]
#[ignore = "takes half a minute"]
fn nightly_commons_langs_concurrency_tests_give_the_same_results() {
    compare_from_start(&LANG, LANG.all, &Jdk::oldest());
}

#[test]
#[ignore = "takes minutes"]
fn nightly_commons_pools_tests_give_the_same_results() {
    compare_from_start(&POOL, POOL.all, &Jdk::newest());
}
