//! Describes in sentences which threads are stuck, and what each is waiting for.

use crate::layout::paragraph;
use crate::prose::counted;
use crate::wait_graph::{Group, TaskLocation, WaitGraph, Waiter, Want};
use crate::words::{ThreadGroup, Words, listed};
use crate::{Actor, SignalAction, SignalId, Thread, Trace};

/// Returns one line for each stuck thread and suspended task, indented by two spaces. For example:
/// "render worker 1, in document 1, waits for image 1, which is queued in render".
pub fn who_waits(trace: &Trace) -> String {
    let (words, graph) = (Words::new(trace), WaitGraph::new(&trace.stuck));
    let sentences = graph.groups.iter().flat_map(|group| {
        group.members.iter().map(|member| individual(&words, &graph, group, member))
    });
    sentences.map(|sentence| paragraph("  ", "    ", &sentence)).collect()
}

/// Returns one sentence for each group of similar waiters, up to `most` sentences. If there are
/// more groups, the last sentence counts the remaining waiters.
pub fn grouped(words: &Words, graph: &WaitGraph, most: usize) -> Vec<String> {
    let shown = if graph.groups.len() > most { most - 1 } else { graph.groups.len() };
    let (shown, others) = graph.groups.split_at(shown);
    let sentence = |group| format!("{}, {}", who(words, group), doing(words, group));
    let mut sentences: Vec<_> = shown.iter().map(sentence).collect();
    if !others.is_empty() {
        let waiters: usize = others.iter().map(|group| group.members.len()).sum();
        sentences.push(format!("and {waiters} more, stuck in {} other ways", others.len()));
    }
    sentences
}

/// Names the members of a group, as in "200 render workers" or "15 suspended query tasks".
pub fn who(words: &Words, group: &Group) -> String {
    let (first, count) = (group.members[0], group.members.len() as u64);
    let kind = first.innermost().kind;
    match first.thread_group() {
        Some(thread_group) => counted(count, &words.thread_group(thread_group)),
        None if count == 1 => format!("1 suspended {}", words.kind(kind)),
        None => format!("{count} suspended {}", words.plural(kind)),
    }
}

/// Names the tasks on a waiter's stack, as in "an image inside a document". Returns `None` for a
/// suspended task, and for a client thread that is running only its own request.
pub fn inside(waiter: &Waiter, name: impl Fn(Actor) -> String) -> Option<String> {
    let tasks = match waiter.thread? {
        Thread::Client { kind, .. } if waiter.stack[0].kind == kind => &waiter.stack[1..],
        _ => waiter.stack,
    };
    let names = match *tasks {
        [] => return None,
        [outer, _, _, _, .., inner] => {
            vec![name(inner), format!("{} other tasks", tasks.len() - 2), name(outer)]
        }
        _ => tasks.iter().rev().map(|&task| name(task)).collect(),
    };
    Some(names.join(" inside "))
}

/// Describes what a waiter needs, as in "an image that is queued in render" or "1 to 8 image tasks
/// that render dropped".
pub fn wanted(words: &Words, want: Want, fewest: u64, most: u64) -> String {
    match want {
        Want::Permit(permit, count) => words.permits(permit, count),
        Want::Signal(signal, action) => signal_need(words, signal, action),
        Want::Termination(pool) => format!("{} to terminate", words.pool(pool)),
        Want::Room(pool, task) => {
            format!("room in {} to submit {}", words.pool(pool), words.actors(task, 1))
        }
        Want::Child(kind, place) => {
            let from = if fewest < most { format!("{fewest} to ") } else { String::new() };
            format!(
                "{from}{} that {}",
                words.actors(kind, most),
                whereabouts(words, place, most > 1)
            )
        }
    }
}

/// Describes what a waiter needs from a signal, as in "room in rows". The phrase follows "waits
/// for".
pub(crate) fn signal_need(words: &Words, signal: SignalId, action: SignalAction) -> String {
    let signal = words.signal(signal);
    match action {
        SignalAction::Put => format!("room in {signal}"),
        SignalAction::Take => format!("something to take from {signal}"),
        SignalAction::Await => format!("the signal {signal}"),
    }
}

/// Describes where a task is, as in "is queued in render". The phrase follows "that" or "which".
fn whereabouts(words: &Words, place: TaskLocation, several: bool) -> String {
    let is = if several { "are" } else { "is" };
    match place {
        TaskLocation::Queued(pool) => format!("{is} queued in {}", words.pool(pool)),
        TaskLocation::Dropped(pool) => format!("{} dropped", words.pool(pool)),
        TaskLocation::On(ThreadGroup::Workers(pool)) if words.is_suspension(pool) => {
            format!("{is} suspended")
        }
        TaskLocation::On(thread_group) if several => {
            format!("are stuck on {}s", words.thread_group(thread_group))
        }
        TaskLocation::On(thread_group) => {
            format!("is stuck on {}", words.thread(thread_group.any()))
        }
        TaskLocation::Suspended => format!("{is} suspended"),
        TaskLocation::Unknown => format!("{is} unfinished"),
    }
}

/// Describes what the members of a group are doing, as in "each in a document, waiting for an image
/// that is queued in render".
pub fn doing(words: &Words, group: &Group) -> String {
    let wants = group.wants.iter().map(|&(want, fewest, most)| wanted(words, want, fewest, most));
    let wants = listed(&wants.collect::<Vec<_>>());
    let each = if group.members.len() > 1 { "each " } else { "" };
    match inside(&group.members[0], |task| words.actors(task.kind, 1)) {
        Some(inside) => format!("{each}in {inside}, waiting for {wants}"),
        None => format!("{each}waiting for {wants}"),
    }
}

/// Describes one waiter, with the numbers of its thread and of its children.
fn individual(words: &Words, graph: &WaitGraph, group: &Group, waiter: &Waiter) -> String {
    let wants = group.wants.iter().map(|&(want, ..)| {
        let Want::Child(_, place) = want else { return wanted(words, want, 1, 1) };
        let children = waiter.children.iter().filter(|&&child| graph.want_of(child) == want);
        let names: Vec<_> = children.map(|&child| words.actor(child)).collect();
        format!("{}, which {}", listed(&names), whereabouts(words, place, names.len() > 1))
    });
    let wants = listed(&wants.collect::<Vec<_>>());
    match (waiter.thread, inside(waiter, |task| words.actor(task))) {
        (Some(thread), Some(inside)) => {
            format!("{}, in {inside}, waits for {wants}", words.thread(thread))
        }
        (Some(thread), None) => format!("{} waits for {wants}", words.thread(thread)),
        (None, _) => format!("{}, suspended, waits for {wants}", words.actor(waiter.innermost())),
    }
}
