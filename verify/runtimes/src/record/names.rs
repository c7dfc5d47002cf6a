//! Chooses a readable name for each pool, task and resource.

use std::collections::BTreeMap;

use poolproof_record::events::{EventKind, Id, Verb};

use super::log::Log;
use super::stack::StackFrame;

/// The names that the JDK gives threads when the application gives none.
const DEFAULT_PREFIXES: [&str; 4] = ["", "pool-thread", "Thread", "ForkJoinPool-worker"];

/// Names the entries of a log. The names are not yet unique.
pub struct Namer<'a> {
    log: &'a Log,
    /// The steps of each task, and the locks that it took.
    steps: BTreeMap<Id, Vec<Id>>,
}

impl<'a> Namer<'a> {
    pub fn new(log: &'a Log) -> Self {
        let (mut owners, mut steps) = (BTreeMap::new(), BTreeMap::<Id, Vec<Id>>::new());
        for (id, entry) in log.entries.iter().enumerate() {
            let Some(after) = entry.event.after else { continue };
            let owner = owners.get(&after).copied().unwrap_or(after);
            owners.insert(id, owner);
            steps.entry(owner).or_default().push(id);
        }
        Self { log, steps }
    }

    pub fn name(&self, id: Id) -> String {
        let event = &self.log[id].event;
        match (event.kind, &*event.family) {
            (EventKind::Client, _) => {
                Some(prefix(&event.name)).filter(|it| !it.is_empty()).unwrap_or("thread".to_owned())
            }
            (EventKind::Pool, _) => {
                let field = self.log[id].kept.application().last().map(StackFrame::function);
                self.threads_name(id).or(field).unwrap_or_else(|| self.made_in(id, "pool"))
            }
            (EventKind::Task, _) => self.task(id),
            (EventKind::Resource, "connections" | "block") => event.name.clone(),
            (EventKind::Resource, noun) if event.name.is_empty() => self.made_in(id, noun),
            (EventKind::Resource, _) => without_package(&event.name),
            _ => event.name.clone(),
        }
    }

    /// A pool's name in recordings of format 1, which knew no fields.
    pub fn former_pool_name(&self, id: Id) -> String {
        self.threads_name(id).unwrap_or_else(|| self.made_in(id, "pool"))
    }

    /// Whether a task stands for what an event loop does between its tasks.
    pub fn is_event_loop(&self, id: Id) -> bool {
        self.log[id].event.name.starts_with("poolproof.record.Pool|")
    }

    fn threads_name(&self, id: Id) -> Option<String> {
        let event = &self.log[id].event;
        match (&*event.family, prefix(&event.name)) {
            ("threads", _) => Some("new-threads".to_owned()),
            ("virtual", _) => Some("virtual-threads".to_owned()),
            ("library", _) => Some(event.name.clone()),
            (_, name) if name == "qtp" => Some("jetty".to_owned()),
            (_, name) => Some(name).filter(|name| !DEFAULT_PREFIXES.contains(&&**name)),
        }
    }

    fn made_in(&self, id: Id, noun: &str) -> String {
        let function = self.log[id].stack.site().map(StackFrame::function).unwrap_or_default();
        format!("{function} {noun}").trim().to_owned()
    }

    /// The application's method that a task runs.
    fn task(&self, id: Id) -> String {
        let (log, entry) = (self.log, &self.log[id]);
        // A Rust program logs the task's name directly.
        let Some(body) = entry.code.calls().last() else { return entry.event.name.clone() };
        let steps = self.steps.get(&id).into_iter().flatten().map(|&step| &log[step]);
        let steps =
            steps.filter(|it| !matches!(it.event.verb, Verb::End | Verb::Put | Verb::Offer));
        let frames = steps.map(|step| step.stack.within_task().filter(|it| it.is_application()));
        let running: Vec<Vec<&StackFrame>> = frames.map(|frames| frames.rev().collect()).collect();
        let entered = running.iter().filter_map(|it| it.iter().find(|call| !call.is_lambda()));
        let entered = entered.map(|call| call.function()).min();
        let written_in = |call: &StackFrame| format!("{} task", call.function());
        if body.class().ends_with(".HttpClientImpl") {
            return "HttpClient response".to_owned();
        }
        if body.class() == "poolproof.record.Sockets" {
            return "request to itself".to_owned();
        }
        if !body.is_application() {
            let submitted = entry.stack.site().filter(|_| !entry.stack.is_infrastructure());
            if let (None, Some(parent)) = (submitted, entry.event.parent)
                && entry.stack.forks()
            {
                return entered.unwrap_or_else(|| self.name(parent));
            }
            return submitted
                .map_or("request".to_owned(), |site| entered.unwrap_or(written_in(site)));
        }
        if !body.method().is_empty() {
            // Spring reports the interface's method, while a stack shows the class that implements
            // the method.
            let is_it = |name: &String| name.ends_with(&format!(".{}", body.method()));
            return entered.filter(is_it).unwrap_or(body.function());
        }
        let host = body.class().split("$$Lambda").next().unwrap_or_default();
        let is_lambda = host != body.class();
        if !is_lambda && host.rsplit('$').next().is_none_or(|it| it.parse::<u32>().is_err()) {
            return body.function();
        }
        let submitted = entry.stack.application().find(|call| call.class() == host);
        let lambdas =
            log.all("lambda").filter_map(|(_, it)| Some((it.stack.calls().next()?, &it.calls)));
        let distance = |place: &StackFrame, own: Option<&StackFrame>| {
            let is_running =
                |it: &Vec<&StackFrame>| it.first().zip(own).is_some_and(|(a, b)| a.name == b.name);
            let line = |call: &StackFrame| call.line.unwrap_or(0);
            let near = submitted.filter(|it| it.name == place.name);
            let near = near.map(|it| 1 + line(it).abs_diff(line(place)));
            if running.iter().any(is_running) { Some(0) } else { near }
        };
        let candidates = lambdas.filter(|(place, _)| is_lambda && place.class() == host);
        let ranked = candidates.filter_map(|(place, calls)| {
            let own = calls.calls().next();
            Some(((distance(place, own)?, &place.frame, own.map(|it| &it.name)), (place, calls)))
        });
        let lambda = ranked.min_by_key(|(rank, _)| *rank).map(|(_, lambda)| lambda);
        // A lambda that has steps of its own is not named after a method that it calls.
        let only_lambdas = running.iter().filter(|it| it.iter().all(|call| call.is_lambda()));
        if let Some(own) = only_lambdas.filter_map(|it| it.last()).min_by_key(|it| &it.frame) {
            return written_in(own);
        }
        let is_work =
            |call: &&StackFrame| call.is_application() && !call.method().contains(['$', '<']);
        let called =
            lambda.and_then(|(_, calls)| calls.calls().rfind(is_work)).map(StackFrame::function);
        let place = lambda.map(|(place, _)| place).or(submitted).or(entry.stack.site());
        called.or(entered).unwrap_or(written_in(place.unwrap_or(body)))
    }
}

/// Removes the numbers from a pattern of thread names, so that `http-nio-#-exec-#` becomes
/// `http-nio-exec`.
fn prefix(pattern: &str) -> String {
    let is_separator = |c: char| !c.is_alphanumeric();
    let words = pattern.split('#').map(|part| part.trim_matches(is_separator));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

pub fn without_package(name: &str) -> String {
    // Scala writes a private field as `package.Class.package$Class$$name`.
    if let Some((owner, field)) = name.rsplit_once("$$")
        && field.starts_with(char::is_lowercase)
        && let Some((class, _)) = owner.rsplit_once('.')
    {
        return format!("{}.{field}", without_package(class));
    }
    let parts: Vec<_> = name.split("$$").next().unwrap_or(name).split('.').collect();
    let class = parts.iter().position(|part| part.starts_with(char::is_uppercase));
    parts[class.unwrap_or(parts.len() - 1)..].join(".").replace('$', ".")
}
