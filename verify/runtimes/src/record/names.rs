//! What a careful person would call each pool, task and thing.

use super::log::{Id, Sort, Verb};
use super::seen::Seen;
use super::stack::{Frame, Stack};

/// The names that the JDK gives threads when the application gives none.
const DEFAULT_PREFIXES: [&str; 4] = ["", "pool-thread", "Thread", "ForkJoinPool-worker"];

/// Not yet unique.
pub fn of(seen: &Seen, id: Id) -> String {
    let item = &seen[id];
    let made_in = |noun: &str| match item.stack.site() {
        Some(site) => format!("{} {noun}", site.name()).trim().to_owned(),
        None => noun.to_owned(),
    };
    match (item.sort, &*item.family) {
        (Sort::Client, _) => {
            Some(prefix(&item.name)).filter(|it| !it.is_empty()).unwrap_or("thread".to_owned())
        }
        (Sort::Pool, "threads") => "new-threads".to_owned(),
        (Sort::Pool, "virtual") => "virtual-threads".to_owned(),
        (Sort::Pool, _) => match prefix(&item.name) {
            name if name == "qtp" => "jetty".to_owned(),
            name if DEFAULT_PREFIXES.contains(&&*name) => made_in("pool"),
            name => name,
        },
        (Sort::Task, _) => task(seen, id),
        (_, "future") => {
            format!("{} result", item.object.map(|it| task(seen, it)).unwrap_or_default())
        }
        (_, "connections" | "block") => item.name.clone(),
        (_, noun) if item.name.is_empty() => made_in(noun),
        _ => without_package(&item.name),
    }
}

/// `http-nio-#-exec-#` is `http-nio-exec`.
fn prefix(pattern: &str) -> String {
    let is_separator = |c: char| !c.is_alphanumeric();
    let words = pattern.split('#').map(|part| part.trim_matches(is_separator));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

fn without_package(name: &str) -> String {
    let parts: Vec<_> = name.split("$$").next().unwrap_or(name).split('.').collect();
    let class = parts.iter().position(|part| part.starts_with(char::is_uppercase));
    parts[class.unwrap_or(parts.len() - 1)..].join(".").replace('$', ".")
}

/// The application's method that a task runs.
fn task(seen: &Seen, id: Id) -> String {
    // Rust gives the name itself.
    let Some(body) = Stack::parse(&seen[id].name).0.pop() else { return seen[id].name.clone() };
    let acts =
        seen.acts_of(id).filter(|act| !matches!(act.verb, Verb::End | Verb::Put | Verb::Offer));
    let frames =
        acts.map(|act| seen[act.id].stack.within_task().iter().filter(|it| it.is_application()));
    let running: Vec<Vec<&Frame>> = frames.map(|frames| frames.rev().collect()).collect();
    let entered = running
        .iter()
        .filter_map(|it| it.iter().find(|frame| !frame.is_lambda()))
        .map(|it| it.name())
        .min();
    let written_in = |frame: &Frame| format!("{} task", frame.name());
    if body.class.ends_with(".HttpClientImpl") {
        return "HttpClient response".to_owned();
    }
    if !body.is_application() {
        let submitted = seen[id].stack.site().filter(|_| !seen[id].stack.is_infrastructure());
        if let (None, Some(parent)) = (submitted, seen[id].parent)
            && seen[id].stack.forks()
        {
            return entered.unwrap_or_else(|| of(seen, parent));
        }
        return submitted.map_or("request".to_owned(), |site| entered.unwrap_or(written_in(site)));
    }
    if !body.method.is_empty() {
        // Spring knows the interface's method, and a stack the class behind it.
        let is_it = |name: &String| name.ends_with(&format!(".{}", body.method));
        return entered.filter(is_it).unwrap_or(body.name());
    }
    let host = body.class.split("$$Lambda").next().unwrap_or_default();
    let is_anonymous =
        host != body.class || host.rsplit('$').next().is_some_and(|it| it.parse::<u32>().is_ok());
    if !is_anonymous {
        return body.name();
    }
    let submitted = seen[id].stack.application().find(|frame| frame.class == host);
    let lambdas =
        seen.log.all(Sort::Lambda).filter_map(|(_, it)| Some((it.stack.0.first()?, &it.calls.0)));
    let distance = |(place, calls): &(&Frame, &Vec<Frame>)| {
        let is_running = |it: &Vec<&Frame>| {
            it.first()
                .zip(calls.first())
                .is_some_and(|(a, b)| (&a.class, &a.method) == (&b.class, &b.method))
        };
        let near = submitted
            .filter(|it| it.method == place.method)
            .map(|it| 1 + it.line.abs_diff(place.line));
        if running.iter().any(is_running) { Some(0) } else { near }
    };
    let candidates = lambdas.filter(|(place, _)| place.class == host && host != body.class);
    let lambda = candidates.filter_map(|it| Some((distance(&it)?, it))).min().map(|(_, it)| it);
    let is_work = |call: &&Frame| call.is_application() && !call.method.contains(['$', '<']);
    // A lambda with steps of its own is more than a call.
    let only_lambdas = running.iter().filter(|it| it.iter().all(|frame| frame.is_lambda()));
    if let Some(own) = only_lambdas.filter_map(|it| it.last()).min() {
        return written_in(own);
    }
    let called = lambda.and_then(|(_, calls)| calls.iter().rfind(is_work)).map(Frame::name);
    let place = lambda.map(|(place, _)| place).or(submitted).or(seen[id].stack.site());
    called.or(entered).unwrap_or(written_in(place.unwrap_or(&body)))
}
