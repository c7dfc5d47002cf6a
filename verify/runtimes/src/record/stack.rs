//! Stacks, and whose code each frame is.

use std::fmt;

/// Prefixes of the classes whose own locks and waits are taken to end, like I/O: the JDK, servers,
/// drivers, loggers and build tools. The first that fits decides, and `!` negates it.
pub const TRUSTED: &str = include_str!("trusted.txt");

/// Code that is watched, but that nothing is named after.
const FRAMEWORKS: [&str; 10] = [
    "org.springframework.",
    "com.google.common.",
    "com.google.inject.",
    "org.apache.commons.",
    "io.micrometer.",
    "io.netty.",
    "reactor.",
    "kotlin.",
    "kotlinx.",
    "scala.",
];

const JDK: [&str; 5] = ["java.", "jdk.", "sun.", "com.sun.", "poolproof.record."];

/// One call. From Rust it has only a file and a line.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    pub class: String,
    pub method: String,
    pub file: String,
    pub line: u32,
}

impl Frame {
    fn is_in(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.class.starts_with(prefix))
    }

    pub fn is_trusted(&self) -> bool {
        let fits = |prefix: &&str| self.class.starts_with(prefix.trim_start_matches('!'));
        TRUSTED.lines().find(fits).is_some_and(|prefix| !prefix.starts_with('!'))
    }

    pub fn is_application(&self) -> bool {
        let is_generated = self.class.contains("$Proxy") || self.class.contains("CGLIB$$");
        !self.is_trusted() && !self.is_in(&FRAMEWORKS) && !is_generated
    }

    /// The class without its package, or the number that an anonymous one has.
    pub fn simple_class(&self) -> &str {
        let class = self.class.split("$$").next().unwrap_or_default();
        let is_name = |part: &&str| part.starts_with(|c: char| !c.is_ascii_digit());
        class.rsplit(['.', '$']).find(is_name).unwrap_or(class)
    }

    pub fn is_lambda(&self) -> bool {
        self.method.contains("lambda$")
    }

    /// `Class.method`. A lambda counts as the method that it is written in.
    pub fn name(&self) -> String {
        let class = self.simple_class();
        let method = self.method.trim_start_matches("lambda$").split('$').next();
        match method.unwrap_or_default() {
            "" | "<init>" | "<clinit>" | "new" | "static" | "null" => class.to_owned(),
            method => format!("{class}.{method}"),
        }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name().as_str(), self.line) {
            (name, 0) => write!(f, "{name}"),
            ("", line) => write!(f, "{}:{line}", self.file),
            (name, line) => write!(f, "{name} ({}:{line})", self.file),
        }
    }
}

/// Frames, the innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stack(pub Vec<Frame>);

impl Stack {
    /// Reads `class|method|file|line;` for each frame.
    pub fn parse(text: &str) -> Self {
        let frame = |text: &str| {
            let mut parts = text.split('|').map(str::to_owned);
            let (class, method, file) = (parts.next()?, parts.next()?, parts.next()?);
            Some(Frame { class, method, file, line: parts.next()?.parse().ok()? })
        };
        Self(text.split(';').filter_map(frame).collect())
    }

    pub fn application(&self) -> impl DoubleEndedIterator<Item = &Frame> {
        self.0.iter().filter(|frame| frame.is_application())
    }

    /// The application's frame that is nearest to the call, or else a framework's.
    pub fn site(&self) -> Option<&Frame> {
        self.application().next().or(self.0.iter().find(|frame| !frame.is_trusted()))
    }

    /// [`site`](Self::site) in words, or nothing.
    pub fn place(&self) -> String {
        self.site().map(Frame::to_string).unwrap_or_default()
    }

    /// Whether the call is a server's or a tool's, not one that the application asked the JDK for.
    pub fn is_infrastructure(&self) -> bool {
        self.0.iter().find(|frame| !frame.is_in(&JDK)).is_none_or(Frame::is_trusted)
    }

    /// The frames of the task itself, without those of whatever runs it.
    pub fn within_task(&self) -> &[Frame] {
        let runs_task = |frame: &Frame| {
            frame.class.starts_with("poolproof.record.")
                || frame.class.starts_with("java.util.concurrent.")
                    && matches!(&*frame.method, "run" | "exec" | "rejectedExecution")
        };
        &self.0[..self.0.iter().position(runs_task).unwrap_or(self.0.len())]
    }

    /// A frame that holds a lock of the JDK's or of a cache's own, which is not watched.
    pub fn unwatched_lock(&self) -> Option<String> {
        self.within_task().iter().find_map(|frame| {
            let class = frame.class.strip_prefix("java.util.").unwrap_or_default();
            let locks = class.starts_with("Collections$Synchronized")
                || frame.class.starts_with("com.google.common.cache.LocalCache")
                || matches!(class, "Hashtable" | "Vector")
                || class == "concurrent.ConcurrentHashMap"
                    && (frame.method.starts_with("compute") || frame.method == "merge");
            match &*frame.method {
                "<clinit>" => Some(format!("the initialization of {}", frame.simple_class())),
                _ => locks.then(|| frame.name()),
            }
        })
    }

    /// Whether it puts a task on this worker's own deque, or else in the common pool.
    pub fn forks(&self) -> bool {
        self.has("ForkJoinTask", "fork")
    }

    pub fn has(&self, class: &str, method: &str) -> bool {
        self.0.iter().any(|frame| frame.simple_class() == class && frame.method.starts_with(method))
    }
}
