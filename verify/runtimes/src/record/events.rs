//! Turns the entries of the logs into events that name no runtime.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use poolproof_record::events::{Event, EventKind, Events, Flag, Id, Identity, Phase};

use super::log::Log;
use super::names::Namer;
use super::stack::StackFrame;
use super::{Recorder, limiters, pools};

/// A Rust program's own locks and channels are not seen, and every verdict has to say so.
const RUST_GUESS: &str = "no task waits for another by a lock, a channel or a thread";

pub fn of(mut log: Log, recorder: &Recorder) -> Events {
    name_nested_lambdas(&mut log);
    let namer = Namer::new(&log);
    let processors = recorder.processors.unwrap_or_else(|| pools::usual_processors(&log));
    let (mut list, mut guesses) = (Vec::<Event>::new(), BTreeSet::new());
    for (id, entry) in log.entries.iter().enumerate() {
        let (location, body) = (entry.stack.location(), entry.event.name.clone());
        let mut event = Event { name: namer.name(id), location, body, ..entry.event.clone() };
        let row = recorder.methods.row(&entry.library);
        if let Some(row) = row {
            (event.assumption, event.note) = (row.assumes.clone(), row.note.clone());
            event.flags.extend(row.returned_by_task_end.then_some(Flag::ReturnedAtEnd));
        }
        match event.kind {
            EventKind::Pool => {
                let guess = pools::describe(&mut event, &log, id, row, processors);
                // Without the user's number of processors, the findings also check the recorded size.
                guesses.extend(guess.filter(|_| recorder.processors.is_some()));
                event.identity = pool_identity(&log, id, &namer);
            }
            EventKind::Client
                if matches!(&*event.body, "main" | "Test worker") || event.is(Flag::InTest) =>
            {
                // A test runner may use several threads of its own, which all stand for one client.
                if event.body != "Test worker" {
                    (event.name, event.most) = ("main".to_owned(), 1);
                }
                event.flags.push(Flag::Main);
            }
            // A test runner's threads and time-outs do not belong to the service.
            EventKind::Task if entry.stack.is_test_runners() => {
                let (kind, name, flags) =
                    (EventKind::Client, "main".to_owned(), vec![Flag::Main, Flag::InTest]);
                event = Event {
                    kind,
                    name,
                    flags,
                    most: 1,
                    process: event.process,
                    ..Event::default()
                };
            }
            EventKind::Task => {
                event.flags.extend(namer.is_event_loop(id).then_some(Flag::EventLoop));
                let parent = event.parent.map(|parent| &list[parent]);
                let parent = parent.filter(|it| it.kind == EventKind::Task).map(|it| &it.identity);
                event.identity = identity(&event.name, &entry.stack.origin(), parent);
            }
            // No other thread can have an object that is still being constructed.
            EventKind::Lock if entry.is_first && entry.stack.is_in_own_constructor() => {
                event.after = None;
            }
            EventKind::Resource => {
                let is_named = !entry.event.name.is_empty();
                let origin = if is_named { Vec::new() } else { entry.stack.origin() };
                event.identity =
                    identity(&format!("{} {}", entry.event.name, event.name), &origin, None);
            }
            _ => {}
        }
        list.push(event);
    }
    merge_equal_pools(&mut list);
    limiters::turn_into_permits(&mut list, &log);
    let is_rust = log.all("runtime").any(|(_, runtime)| runtime.event.name == "rust");
    Events {
        list,
        guesses: guesses.into_iter().chain(is_rust.then(|| RUST_GUESS.to_owned())).collect(),
        guessed_processors: recorder.processors.is_none().then_some(processors),
        language: is_rust.then_some("rust"),
    }
}

fn identity(name: &str, origin: &[&StackFrame], parent: Option<&Identity>) -> Identity {
    let joined = |part: fn(&StackFrame) -> String| {
        origin.iter().map(|it| part(it) + " ").collect::<String>()
    };
    let Identity { exact, loose, .. } = parent.cloned().unwrap_or_default();
    // The text is cut short, so that a deep recursion does not make identities expensive.
    let short = |text: String| text.chars().take(2000).collect::<String>();
    Identity {
        exact: short(format!("{name} at {}/{exact}", joined(StackFrame::place))),
        loose: short(format!("{name} in {}/{loose}", joined(StackFrame::function))),
        former_name: String::new(),
    }
}

/// A pool's identity consists of the field that stores the pool, the place that makes it, and the
/// name of its threads.
fn pool_identity(log: &Log, id: Id, namer: &Namer) -> Identity {
    let entry = &log[id];
    let field = entry.kept.application().last().map(|field| &*field.name).unwrap_or_default();
    let mut origin = entry.stack.origin();
    if pools::is_unique(entry) {
        origin.clear();
    } else if !field.is_empty() && !origin.is_empty() {
        // The field is more specific than the source line, and edits of the code do not move it.
        origin.remove(0);
    }
    let name = format!("{} {field} {} {}", entry.event.family, namer.name(id), entry.index);
    Identity { former_name: namer.former_pool_name(id), ..identity(&name, &origin, None) }
}

/// Merges the pools that each test, or each process, makes for itself in the same way.
fn merge_equal_pools(list: &mut [Event]) {
    let pools: Vec<_> = (0..list.len()).filter(|&id| list[id].kind == EventKind::Pool).collect();
    let (mut firsts, mut merged_into) = (BTreeMap::new(), BTreeMap::new());
    for &id in &pools {
        let base = list[id].pool.map(|base| list[base].identity.exact.clone());
        let pool = &mut list[id];
        let is_in_service = pool.location.phase == Phase::Service;
        pool.flags.retain(|flag| is_in_service || !matches!(flag, Flag::Private | Flag::Several));
        if pool.is(Flag::Private) {
            continue;
        }
        let key = (pool.identity.exact.clone(), pool.settings().pool.to_string(), base);
        let first = *firsts.entry(key).or_insert(id);
        merged_into.insert(id, first);
        if first != id && is_in_service && list[id].process == list[first].process {
            list[first].flags.push(Flag::Several);
        }
    }
    for event in list {
        event.pool = event.pool.map(|pool| merged_into.get(&pool).copied().unwrap_or(pool));
        if event.kind == EventKind::Pool && event.is(Flag::Several) && event.assumption.is_empty() {
            event.assumption =
                "all tasks go to the same one of the pools that are made here".to_owned();
        }
    }
}

/// Gives nested lambdas the same names on every JDK. JDK 8's compiler calls a lambda inside another
/// lambda `lambda$null$1`, while later compilers use the enclosing method's name.
fn name_nested_lambdas(log: &mut Log) {
    let lambdas =
        log.all("lambda").filter_map(|(_, it)| it.calls.0.first().zip(it.stack.0.first()));
    let written_in: BTreeMap<_, _> =
        lambdas.map(|(lambda, place)| (lambda.name.clone(), place.name.clone())).collect();
    for call in log.entries.iter_mut().flat_map(|it| it.stack.0.iter_mut().chain(&mut it.calls.0)) {
        let Some((class, number)) = call.name.split_once(".lambda$null$") else { continue };
        let outwards = std::iter::successors(Some(&call.name), |name| written_in.get(*name));
        let methods =
            outwards.take(written_in.len() + 1).filter_map(|name| name.rsplit('.').next());
        let mut names = methods.filter_map(|it| it.trim_start_matches("lambda$").split('$').next());
        if let Some(name) = names.find(|&name| name != "null") {
            let name = format!("{class}.lambda${name}${number}");
            Rc::make_mut(call).frame.name = name;
        }
    }
}
