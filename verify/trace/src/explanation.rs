//! Explains a deadlock of any size on one screen.

use std::collections::BTreeSet;

use crate::layout::paragraph;
use crate::prose::{all, counted};
use crate::wait_graph::WaitGraph;
use crate::words::{ThreadGroup, Words};
use crate::{Event, Need, Race, Trace, cycle, folded, stuck, timeline};

// These limits on each part of an explanation make the whole fit on a screen.
const MOST_GROUPS: usize = 6;
const MOST_LINKS: usize = 6;
const MOST_FOLDED: usize = 9;
const MOST_COLUMNS: usize = 6;
const MOST_TIMELINE_LINES: usize = 24;

/// Explains a deadlock that has no cycle. It has a sentence for each thing that is waited for and
/// will never come, such as a dropped task or a lost permit.
pub fn dead_ends(words: &Words, trace: &Trace) -> String {
    let stuck = &trace.stuck;
    let has_worker = |pool| {
        stuck.threads.iter().any(|it| ThreadGroup::from(it.thread) == ThreadGroup::Workers(pool))
    };
    let closings = trace.steps.iter().filter_map(|step| match step.event {
        Event::Shutdown(_, pool) | Event::ShutdownNow(_, pool) => Some(pool),
        _ => None,
    });
    let closed: BTreeSet<_> = closings.collect();
    let is_closed = |pool| closed.contains(&pool);
    let mut causes = Vec::new();
    if !stuck.dropped.is_empty() {
        causes.push("A dropped task never ends, so a wait for it lasts for ever.".to_owned());
    }
    for &(permit, count) in &stuck.lost {
        let permits = words.permits(permit, count);
        causes.push(format!("Work that failed or was dropped has kept {permits} for ever."));
    }
    for pool in
        (0..stuck.queues.len()).filter(|&it| !stuck.queues[it].is_empty() && !has_worker(it))
    {
        causes.push(format!("No worker is left in {} to take what is queued.", words.pool(pool)));
    }
    for thread in &stuck.threads {
        let cause = match thread.needs {
            Need::Signal(signal, _) if stuck.signallers.iter().all(|it| it.0 != signal) => {
                format!("No remaining task will signal {}.", words.signal(signal))
            }
            Need::Termination(pool) if !is_closed(pool) => {
                format!("No remaining task will shut {} down.", words.pool(pool))
            }
            _ => continue,
        };
        if !causes.contains(&cause) {
            causes.push(cause);
        }
    }
    causes.truncate(MOST_LINKS);
    causes.join(" ")
}

/// Returns further remarks on a deadlock: the race that it needs, whether it will look like
/// time-outs, and the tasks that its schedule leaves out.
pub fn remarks(trace: &Trace) -> Vec<String> {
    let words = Words::new(trace);
    let races = trace.steps.iter().filter_map(|step| match step.event {
        Event::Race(pool, race) => Some((race_cause(race)?, pool)),
        _ => None,
    });
    let race = races.min().map(|((_, cause), pool)| {
        let pool = words.pool(pool);
        format!("It needs a race in {pool}: {cause}. New traffic may end such a stall.")
    });
    let waves = all(trace.stuck.timed.iter().map(|&kind| words.kind(kind))).map(|kinds| {
        format!(
            "A stuck step in {kinds} has a time-out, so this will look like a wave of time-outs."
        )
    });
    let unshown = trace.stuck.unshown.iter().map(|&(kind, count)| {
        let tasks = words.plural(kind);
        format!(
            "The fan-out is cut short here: {count} more {tasks} are queued behind those shown."
        )
    });
    race.into_iter().chain(waves).chain(unshown).collect()
}

/// Describes the race that a step belongs to, with a rank. If a trace has several races, the report
/// names the race with the lowest rank, which is the most likely cause.
fn race_cause(race: Race) -> Option<(u8, &'static str)> {
    Some(match race {
        Race::Miscounts => {
            (0, "the pool takes a busy worker for idle, and so starts no new worker")
        }
        Race::MissesWakeUp => (0, "no sleeping worker is woken for a queued task"),
        Race::MissesWorker => (0, "a hand-off misses a prestarted worker that is not yet waiting"),
        Race::Withdraws(Some(_)) => (1, "the pool closes in the middle of a submission"),
        Race::TimesOut => (2, "a submission still counts on an idle worker that has timed out"),
        Race::Evicts(_) => (3, "the queue changes before `discard-oldest` drops from it"),
        Race::CountsWorker => {
            (4, "the pool closes after it has counted a new worker, but before the worker starts")
        }
        Race::Replenishes(Some(_)) => {
            (5, "two threads both see no workers, and both start a worker")
        }
        Race::FindsFull => (6, "the queue gets room just after a submission has found it full"),
        Race::WillOffer => {
            (7, "the pool changes after a submitter has checked it, but before the task is queued")
        }
        Race::Rechecks { .. } => (8, "the number of workers changes while a task is being queued"),
        _ => return None,
    })
}

/// Explains a deadlock as plain text: who is stuck on what, the cycle, and the schedule that leads
/// there.
pub fn explanation(trace: &Trace) -> String {
    parts(trace).map(|(title, body)| format!("{title}\n{body}")).join("\n")
}

/// Returns the title and the body of each of the three parts of an explanation.
pub fn parts(trace: &Trace) -> [(String, String); 3] {
    let (words, graph) = (Words::new(trace), WaitGraph::new(&trace.stuck));
    let mut groups = stuck::grouped(&words, &graph, MOST_GROUPS);
    if groups.is_empty() {
        let queued = trace.stuck.queues.iter().map(Vec::len).sum::<usize>() as u64;
        groups
            .push(format!("no thread, but {} that will never run", counted(queued, "queued task")));
    }
    let groups = groups.iter().map(|sentence| paragraph("  ", "    ", sentence)).collect();
    let (title, mut body) = cause(&words, &graph, trace);
    body.extend(remarks(trace).iter().map(|remark| paragraph("  ", "  ", remark)));
    [("Who is stuck".to_owned(), groups), (title, body), schedule(&words, trace)]
}

/// Returns the title and the body of the part that shows the cycle, or the cause if there is no
/// cycle.
fn cause(words: &Words, graph: &WaitGraph, trace: &Trace) -> (String, String) {
    let Some(links) = cycle::shortest(graph) else {
        return ("The cause".to_owned(), paragraph("  ", "  ", &dead_ends(words, trace)));
    };
    let mut sentences: Vec<_> = links.iter().map(|&it| cycle::sentence(words, graph, it)).collect();
    if links.len() > MOST_LINKS {
        let skipped = MOST_LINKS - 2..links.len() - 1;
        sentences.splice(skipped.clone(), [format!("... {} more links", skipped.len())]);
    }
    let line = |(index, sentence): (usize, &String)| match index {
        0 => paragraph("  .-> ", "  |     ", sentence),
        _ if index + 1 == sentences.len() => paragraph("  '-- ", "        ", sentence),
        _ => paragraph("  |   ", "  |     ", sentence),
    };
    ("The cycle".to_owned(), sentences.iter().enumerate().map(line).collect())
}

/// Returns the title and the body of the part that shows the schedule. The body is a timeline if
/// that fits on the screen, and otherwise a summary.
pub fn schedule(words: &Words, trace: &Trace) -> (String, String) {
    let title = format!("How it gets there, in {}", counted(trace.steps.len() as u64, "step"));
    if trace.steps.len() < MOST_TIMELINE_LINES && timeline::threads(trace).len() <= MOST_COLUMNS {
        let table = timeline::timeline(trace);
        if table.lines().count() <= MOST_TIMELINE_LINES {
            return (title, table);
        }
    }
    (title, folded::folded(words, trace, MOST_FOLDED))
}
