//! The stacks in a log, and what they say of an event.

use std::ops::Deref;
use std::rc::Rc;

use poolproof_diagnose::{Frame, Layer};
use poolproof_record::events::{Location, Phase};
use rustc_hash::FxHashMap;

use super::Recorder;
use crate::libraries::methods::Scope;

/// A frame, with what the table of libraries says of it. From Rust it has only a file and a line.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub frame: Frame,
    scope: Scope,
    is_start_up: bool,
}

impl Deref for Call {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        &self.frame
    }
}

impl Call {
    pub fn is_watched(&self) -> bool {
        self.scope == Scope::Full
    }

    pub fn is_application(&self) -> bool {
        let is_generated = self.class().contains("$Proxy") || self.class().contains("CGLIB$$");
        self.is_watched() && self.layer == Layer::Application && !is_generated
    }

    /// `Class.method`. A lambda counts as the method that it is written in.
    pub fn function(&self) -> String {
        let class = self.simple_class();
        // Scala writes a lambda as `$anonfun$name$1`, and a private method as `package$Class$$name`.
        let method = self.method().rsplit("$$").next().unwrap_or_default();
        let method = method.trim_start_matches("lambda$").trim_start_matches("$anonfun$");
        match method.split('$').next().unwrap_or_default() {
            "" | "<init>" | "<clinit>" | "new" | "static" | "null" => class.to_owned(),
            method => format!("{class}.{method}"),
        }
    }

    /// The function, with its source line.
    pub fn place(&self) -> String {
        match (self.function().as_str(), self.file.as_deref().unwrap_or_default(), self.line) {
            (function, _, None) => function.to_owned(),
            ("", file, Some(line)) => format!("{file}:{line}"),
            (function, file, Some(line)) => format!("{function} ({file}:{line})"),
        }
    }

    /// The class that its source file declares.
    pub fn top_class(&self) -> &str {
        self.class().split('$').next().unwrap_or_default()
    }
}

/// Reads stacks. Most frames come many times, so each is looked up once.
pub struct Frames<'a> {
    recorder: &'a Recorder,
    known: FxHashMap<String, Rc<Call>>,
}

impl<'a> Frames<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self { recorder, known: FxHashMap::default() }
    }

    /// Reads `class|method|file|line;` for each frame.
    pub fn stack(&mut self, text: &str) -> Stack {
        Stack(text.split(';').filter_map(|frame| self.call(frame)).collect())
    }

    fn call(&mut self, text: &str) -> Option<Rc<Call>> {
        if let Some(known) = self.known.get(text) {
            return Some(Rc::clone(known));
        }
        let mut parts = text.split('|');
        let (class, method, file) = (parts.next()?, parts.next()?, parts.next()?);
        let line = Some(parts.next()?.parse().ok()?).filter(|&line| line > 0);
        let Recorder { libraries, methods, .. } = self.recorder;
        let name = format!("{class}.{method}");
        let mut frame = libraries.frame(&name, Some(file.to_owned()), line);
        // A lambda's class is as much the application's as the class that it is written in.
        if let Some((host, _)) = class.split_once("$$Lambda") {
            frame.layer = libraries.frame(&format!("{host}."), None, Some(1)).layer;
        }
        let is_start_up = method == "<clinit>" || methods.is_start_up(&name);
        let call = Rc::new(Call { frame, scope: methods.scope(class), is_start_up });
        self.known.insert(text.to_owned(), Rc::clone(&call));
        Some(call)
    }
}

/// Frames, the innermost first.
#[derive(Clone, Debug, Default)]
pub struct Stack(pub Vec<Rc<Call>>);

impl Stack {
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &Call> + Clone {
        self.0.iter().map(Rc::as_ref)
    }

    pub fn application(&self) -> impl DoubleEndedIterator<Item = &Call> {
        self.calls().filter(|call| call.is_application())
    }

    /// The application's frame that is nearest to the call, or else a library's.
    pub fn site(&self) -> Option<&Call> {
        self.application().next().or(self.calls().find(|call| call.is_watched()))
    }

    /// The frame that called into the JDK.
    fn caller(&self) -> Option<&Call> {
        self.calls().find(|call| call.scope != Scope::Runtime)
    }

    /// Whether the call is a server's or a tool's, not one that the application asked the JDK for.
    pub fn is_infrastructure(&self) -> bool {
        self.caller().is_none_or(|call| !call.is_watched())
    }

    pub fn is_test_runners(&self) -> bool {
        self.caller().is_some_and(|call| call.scope == Scope::TestRunner)
    }

    /// The class of the test that is running.
    fn test_class(&self) -> Option<&str> {
        let runner = self.0.iter().rposition(|call| call.scope == Scope::TestRunner)?;
        let test = self.0[..runner].iter().rfind(|call| call.is_application())?;
        Some(test.top_class())
    }

    /// The application's frames that lead to the call, whichever test or first use set them off.
    pub fn origin(&self) -> Vec<&Call> {
        let start_up = self.calls().position(|call| call.is_start_up);
        let calls = self.calls().take(start_up.map_or(usize::MAX, |at| at + 1));
        let mut calls: Vec<_> = calls.filter(|call| call.is_application()).collect();
        let test = self.test_class();
        let in_service = calls.iter().position(|call| Some(call.top_class()) == test);
        calls.truncate(in_service.map_or(usize::MAX, |count| count.max(1)));
        calls
    }

    /// The frames of the task itself, without those of whatever runs it.
    pub fn within_task(&self) -> impl DoubleEndedIterator<Item = &Call> + Clone {
        let runs_task = |call: &Call| {
            call.class().starts_with("poolproof.record.")
                || call.class().starts_with("java.util.concurrent.")
                    && matches!(call.method(), "run" | "exec" | "rejectedExecution")
        };
        self.0[..self.calls().position(runs_task).unwrap_or(self.0.len())].iter().map(Rc::as_ref)
    }

    /// A frame that holds a lock of the JDK's own, which is not watched.
    fn unwatched_lock(&self) -> Option<String> {
        let mut calls = self.within_task().peekable();
        while let Some(call) = calls.next() {
            let class = call.class().strip_prefix("java.util.").unwrap_or_default();
            // The table of libraries has a lock for Caffeine's use of its map.
            let is_caffeines =
                calls.peek().is_some_and(|it| it.class().contains(".caffeine.cache."));
            let locks = class.starts_with("Collections$Synchronized")
                || matches!(class, "Hashtable" | "Vector")
                || class == "concurrent.ConcurrentHashMap"
                    && (call.method().starts_with("compute") || call.method() == "merge")
                    && !(is_caffeines && self.has("LocalCache", "computeIfAbsent"));
            if call.method() == "<clinit>" {
                return Some(format!("the initialization of {}", call.simple_class()));
            } else if locks {
                return Some(call.function());
            }
        }
        None
    }

    /// Whether it puts a task on this worker's own deque, or else in the common pool.
    pub fn forks(&self) -> bool {
        self.has("ForkJoinTask", "fork")
    }

    /// Whether it is inside a method whose name begins like this, of a class with this simple name.
    pub fn has(&self, class: &str, method: &str) -> bool {
        self.calls().any(|call| call.method().starts_with(method) && call.simple_class() == class)
    }

    /// Whether the innermost watched frame is called by a constructor of its own class, or is one.
    pub fn is_in_own_constructor(&self) -> bool {
        let class = self.calls().find(|call| call.is_watched()).map(|call| call.class());
        self.calls().any(|call| call.method() == "<init>" && Some(call.class()) == class)
    }

    pub fn location(&self) -> Location {
        let (site, test) = (self.site(), self.test_class());
        let phase = match test {
            _ if self.calls().any(|call| call.is_start_up) => Phase::StartUp,
            Some(_) => Phase::Test,
            None => Phase::Service,
        };
        let top = self.calls().next();
        Location {
            function: site.map(Call::function).unwrap_or_default(),
            place: site.map(Call::place).unwrap_or_default(),
            qualified: site.or(self.caller()).map(|call| call.name.clone()).unwrap_or_default(),
            lines: self.application().rev().map(|call| call.line.unwrap_or(0)).collect(),
            is_watched: site.is_some(),
            is_infrastructure: self.is_infrastructure(),
            is_test_code: test.is_some() && site.map(Call::top_class) == test,
            forks: self.forks(),
            gets_spare: top
                .is_some_and(|it| it.class() == "java.util.concurrent.CompletableFuture"),
            unwatched_lock: self.unwatched_lock(),
            phase,
        }
    }
}
