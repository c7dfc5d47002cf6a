//! Parses the stacks in a log, and derives an event's source place and phase from its stack.

use std::ops::Deref;
use std::rc::Rc;

use poolproof_diagnose::{Frame, Layer};
use poolproof_record::events::{Location, Phase};
use rustc_hash::FxHashMap;

use super::Recorder;
use crate::libraries::methods::Scope;

/// A frame, with what the table of libraries says about it. A frame from Rust has only a file and a
/// line.
#[derive(Clone, Debug, Default)]
pub struct StackFrame {
    pub frame: Frame,
    scope: Scope,
    is_start_up: bool,
}

impl Deref for StackFrame {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        &self.frame
    }
}

impl StackFrame {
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

    /// The top-level class that contains the frame's class.
    pub fn top_class(&self) -> &str {
        self.class().split('$').next().unwrap_or_default()
    }
}

/// Parses stacks. Most frames occur many times, so each distinct frame is looked up only once.
pub struct StackParser<'a> {
    recorder: &'a Recorder,
    known: FxHashMap<String, Rc<StackFrame>>,
}

impl<'a> StackParser<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self { recorder, known: FxHashMap::default() }
    }

    /// Parses a stack that has `class|method|file|line;` for each frame.
    pub fn stack(&mut self, text: &str) -> Stack {
        Stack(text.split(';').filter_map(|frame| self.call(frame)).collect())
    }

    fn call(&mut self, text: &str) -> Option<Rc<StackFrame>> {
        if let Some(known) = self.known.get(text) {
            return Some(Rc::clone(known));
        }
        let mut parts = text.split('|');
        let (class, method, file) = (parts.next()?, parts.next()?, parts.next()?);
        let line = Some(parts.next()?.parse().ok()?).filter(|&line| line > 0);
        let Recorder { libraries, methods, .. } = self.recorder;
        let name = format!("{class}.{method}");
        let mut frame = libraries.frame(&name, Some(file.to_owned()), line);
        // A lambda belongs to the application if the class in which it is written does.
        if let Some((host, _)) = class.split_once("$$Lambda") {
            frame.layer = libraries.frame(&format!("{host}."), None, Some(1)).layer;
        }
        let is_start_up = method == "<clinit>" || methods.is_start_up(&name);
        let call = Rc::new(StackFrame { frame, scope: methods.scope(class), is_start_up });
        self.known.insert(text.to_owned(), Rc::clone(&call));
        Some(call)
    }
}

/// Frames, the innermost first.
#[derive(Clone, Debug, Default)]
pub struct Stack(pub Vec<Rc<StackFrame>>);

impl Stack {
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &StackFrame> + Clone {
        self.0.iter().map(Rc::as_ref)
    }

    pub fn application(&self) -> impl DoubleEndedIterator<Item = &StackFrame> {
        self.calls().filter(|call| call.is_application())
    }

    /// The application's frame that is nearest to the call, or else a library's.
    pub fn site(&self) -> Option<&StackFrame> {
        self.application().next().or(self.calls().find(|call| call.is_watched()))
    }

    /// The frame that called into the JDK.
    fn caller(&self) -> Option<&StackFrame> {
        self.calls().find(|call| call.scope != Scope::Runtime)
    }

    /// Whether a server or a tool made this call into the JDK, and not the application.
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

    /// The application's frames that lead to the call. The frames of the test or the first user
    /// that happened to trigger the call are left out.
    pub fn origin(&self) -> Vec<&StackFrame> {
        let start_up = self.calls().position(|call| call.is_start_up);
        let calls = self.calls().take(start_up.map_or(usize::MAX, |at| at + 1));
        let mut calls: Vec<_> = calls.filter(|call| call.is_application()).collect();
        let test = self.test_class();
        let in_service = calls.iter().position(|call| Some(call.top_class()) == test);
        calls.truncate(in_service.map_or(usize::MAX, |count| count.max(1)));
        calls
    }

    /// The frames of the task itself, without the frames of the executor that runs the task.
    pub fn within_task(&self) -> impl DoubleEndedIterator<Item = &StackFrame> + Clone {
        let runs_task = |call: &StackFrame| {
            call.class().starts_with("poolproof.record.")
                || call.class().starts_with("java.util.concurrent.")
                    && matches!(call.method(), "run" | "exec" | "rejectedExecution")
        };
        self.0[..self.calls().position(runs_task).unwrap_or(self.0.len())].iter().map(Rc::as_ref)
    }

    /// Describes a frame that holds one of the JDK's internal locks, which the agent does not
    /// watch.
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

    /// Whether the call forks a task, which goes to the worker's own deque or else to the common
    /// pool.
    pub fn forks(&self) -> bool {
        self.has("ForkJoinTask", "fork")
    }

    /// Whether the stack has a frame of the class with this simple name, in a method whose name
    /// starts with `method`.
    pub fn has(&self, class: &str, method: &str) -> bool {
        self.calls().any(|call| call.method().starts_with(method) && call.simple_class() == class)
    }

    /// Whether the innermost watched frame is a constructor, or is called by a constructor of its
    /// own class.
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
            function: site.map(StackFrame::function).unwrap_or_default(),
            place: site.map(StackFrame::place).unwrap_or_default(),
            qualified: site.or(self.caller()).map(|call| call.name.clone()).unwrap_or_default(),
            lines: self.application().rev().map(|call| call.line.unwrap_or(0)).collect(),
            is_watched: site.is_some(),
            is_infrastructure: self.is_infrastructure(),
            is_test_code: test.is_some() && site.map(StackFrame::top_class) == test,
            forks: self.forks(),
            gets_spare: top
                .is_some_and(|it| it.class() == "java.util.concurrent.CompletableFuture"),
            unwatched_lock: self.unwatched_lock(),
            phase,
        }
    }
}
