//! A deadlock in words: its timeline, who waits for what, and the source lines of each.

use poolproof_std::hook::Kind;
use poolproof_trace::words::listed;
use poolproof_trace::{Trace, Words, explanation, paragraph, timeline, who_waits};

use super::notes::{Awaited, Record};
use super::timeline::{Timeline, UNNAMED};

const MOST_THREADS_IN_A_TABLE: usize = 5;
const MOST_STEPS_IN_A_TABLE: usize = 60;
const MOST_SENTENCES: usize = 20;

pub fn fits_a_table(trace: &Trace) -> bool {
    trace.stuck.threads.len() <= MOST_THREADS_IN_A_TABLE
        && trace.steps.len() <= MOST_STEPS_IN_A_TABLE
}

pub fn describe(record: &Record, failed: &Timeline) -> String {
    let whole = &failed.trace;
    if whole.stuck.threads.is_empty() {
        return "Only idle workers are left, and nothing will make them exit.\n".to_owned();
    }
    let mut of_tasks = whole.clone();
    let is_on_object = |thread| failed.on_objects.iter().any(|&it| failed.threads[it].0 == thread);
    of_tasks.stuck.threads.retain(|stuck| !is_on_object(stuck.thread));

    let mut text = match (fits_a_table(whole), of_tasks.stuck.threads.is_empty()) {
        (true, _) if whole.steps.is_empty() => who_waits(&of_tasks),
        (true, _) => format!("{}\n{}", timeline(whole), who_waits(&of_tasks)),
        (false, false) => explanation(&of_tasks),
        (false, true) => String::new(),
    };
    for sentences in [waiters(record, failed), objects(record, failed)] {
        let more = sentences.len().checked_sub(MOST_SENTENCES).filter(|&more| more > 0);
        let more = more.map(|more| format!("and {more} more"));
        let shown = sentences.into_iter().take(MOST_SENTENCES).chain(more);
        text.extend(shown.map(|sentence| paragraph("  ", "    ", &super::shorten(&sentence))));
    }
    text
}

/// "worker 1, in transfer 1, waits at bank.rs:13:40 for mutex 2".
fn waiters(record: &Record, failed: &Timeline) -> Vec<String> {
    let (words, names) = (Words::new(&failed.trace), record.involved());
    let sentence = |&number: &usize| {
        let (thread, task) = &failed.threads[number];
        let stuck = failed.trace.stuck.threads.iter().find(|stuck| stuck.thread == *thread);
        let is_worker = matches!(thread, poolproof_trace::Thread::Worker { .. });
        let actor = stuck.and_then(|it| it.stack.get(usize::from(!is_worker)..)?.last());
        let inside = match (actor.map(|&actor| words.actor(actor)), task) {
            (Some(actor), Some(task)) if actor.starts_with(UNNAMED) => format!(", in {task},"),
            (Some(actor), _) => format!(", in {actor},"),
            (None, Some(task)) => format!(", in {task},"),
            (None, None) => String::new(),
        };
        let waits = match &record.threads[number].waits {
            Some((Awaited::Object(object), at)) if record.objects[*object].kind == Kind::Parker => {
                format!("at {at} to be unparked")
            }
            Some((Awaited::Object(object), at)) => format!("at {at} for {}", names[object]),
            Some((Awaited::Thread(other), at)) => {
                format!("at {at} for {} to end", words.thread(failed.threads[*other].0))
            }
            Some((Awaited::Pool(what), at)) => format!("at {at} for {what}"),
            None => "for the pool".to_owned(),
        };
        format!("{}{inside} waits {waits}", words.thread(*thread))
    };
    failed.on_objects.iter().map(sentence).collect()
}

/// "mutex 2, made at bank.rs:10:24, is held by worker 2 since bank.rs:13:18".
fn objects(record: &Record, failed: &Timeline) -> Vec<String> {
    let words = Words::new(&failed.trace);
    let sentence = |(index, name): (usize, String)| {
        let object = &record.objects[index];
        let since = |&(thread, at): &(usize, _)| {
            format!("{} since {at}", words.thread(failed.threads[thread].0))
        };
        match &object.holders.iter().map(since).collect::<Vec<_>>()[..] {
            [] => format!("{name} was made at {}", object.made),
            holders => format!("{name}, made at {}, is held by {}", object.made, listed(holders)),
        }
    };
    record
        .involved()
        .into_iter()
        .filter(|it| record.objects[it.0].kind != Kind::Parker)
        .map(sentence)
        .collect()
}
