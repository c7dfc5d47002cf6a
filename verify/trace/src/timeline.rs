//! Shows a schedule as a table with a column for each thread.

use std::collections::BTreeSet;

use textwrap::core::display_width;

use crate::layout::{WIDTH, printable, wrapping};
use crate::stuck::signal_need;
use crate::words::{Words, giving_up, listed};
use crate::{Event, Need, Outcome, PermitId, Race, Thread, Trace, TraceStep};

/// The minimum width to which a column is narrowed, even if the table is then wider than [`WIDTH`].
const NARROWEST: usize = 12;
const GAP: &str = " | ";

/// Returns a table with a column for each thread, a row for each step, and a last row that says
/// what each thread waits for. The table is indented by two spaces, and suits only a handful of
/// threads.
pub fn timeline(trace: &Trace) -> String {
    let words = Words::new(trace);
    let threads = threads(trace);
    let row = |cells: Vec<(Thread, String)>| {
        let cell = |thread| cells.iter().find(|(owner, _)| owner == thread);
        threads.iter().map(|t| cell(t).map_or(String::new(), |(_, text)| printable(text))).collect()
    };
    let stuck = trace.stuck.threads.iter().map(|it| (it.thread, waiting(&words, &it.needs)));
    let header: Vec<String> = row(threads.iter().map(|&t| (t, words.thread(t))).collect());
    let steps: Vec<_> = trace.steps.iter().map(|&step| row(cells(&words, trace, step))).collect();
    let footer = row(stuck.collect());

    let widths = widths(threads.len(), steps.iter().chain([&header, &footer]));
    let rule: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
    let rule = format!("  {}\n", rule.join("-+-"));
    let body: String = steps.iter().map(|cells| render(cells, &widths)).collect();
    [render(&header, &widths), rule.clone(), body, rule, render(&footer, &widths)].concat()
}

/// Returns the threads that have a column, with the clients first.
pub fn threads(trace: &Trace) -> Vec<Thread> {
    let moved = trace.steps.iter().flat_map(|step| [Some(step.thread), started(step.event)]);
    let stuck = trace.stuck.threads.iter().map(|stuck| stuck.thread);
    moved.flatten().chain(stuck).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Returns the worker that an event starts or hands a task to.
fn started(event: Event) -> Option<Thread> {
    match event {
        Event::Submit { outcome, .. } | Event::Resubmit { outcome, .. } => match outcome {
            Outcome::Started(worker) => Some(worker),
            Outcome::Queued { new_worker, .. } => new_worker,
            _ => None,
        },
        Event::Race(_, Race::Replenishes(worker)) => worker,
        _ => None,
    }
}

/// Returns the cells of one step's row: the text for the step's own thread, and for any worker that
/// the step starts.
fn cells(words: &Words, trace: &Trace, step: TraceStep) -> Vec<(Thread, String)> {
    let mut on_worker = "starts, idle".to_owned();
    let text = match step.event {
        Event::Request(request) => format!("begins request {}", request.number),
        Event::End(actor) => format!("ends {}", words.actor(actor)),
        Event::Submit { task, pool, outcome, .. }
        | Event::Resubmit { actor: task, pool, outcome } => {
            let rest = if let Event::Resubmit { .. } = step.event { "the rest of " } else { "" };
            let task = format!("{rest}{}", words.actor(task));
            match outcome {
                Outcome::Started(_) => {
                    on_worker = format!("starts {task}");
                    format!("submits {task}")
                }
                Outcome::Queued { evicted: Some(oldest), .. } => {
                    format!("queues {task}, which drops {}", words.actor(oldest))
                }
                Outcome::Queued { lane: Some(number), .. } => {
                    format!("queues {task} for {}", words.thread(Thread::Worker { pool, number }))
                }
                Outcome::Queued { .. } if trace.names.pools.len() == 1 => format!("queues {task}"),
                Outcome::Queued { .. } => format!("queues {task} in {}", words.pool(pool)),
                Outcome::RanInCaller => format!("runs {task} itself"),
                Outcome::Dropped => format!("submits {task}: dropped"),
                Outcome::Rejected => format!("submits {task}: rejected"),
                Outcome::Caught => format!("submits {task}: rejected, and caught"),
            }
        }
        Event::Take(task) => format!("takes {}", words.actor(task)),
        Event::Help { task, .. } => format!("helps with {}", words.actor(task)),
        Event::Suspend(task) => format!("suspends {}", words.actor(task)),
        Event::Waited(actor) => format!("resumes {}", words.actor(actor)),
        Event::Steal { task, .. } => format!("steals {}", words.actor(task)),
        Event::GiveUp { cause, fails, .. } => giving_up(cause, fails),
        Event::Fail(actor) => format!("fails in {}", words.actor(actor)),
        Event::Branch(_, branch) => format!("takes branch {}", branch + 1),
        Event::Count(_, count) => format!("will submit {count}"),
        Event::Acquire(_, permit, count) => format!("acquires {}", permits(words, permit, count)),
        Event::Release(_, permit, count) => format!("releases {}", permits(words, permit, count)),
        Event::Signal(_, signal, action, times) => words.signalling(signal, action, times),
        Event::ShutdownNow(_, pool) => format!("shuts {} down now", words.pool(pool)),
        Event::Terminated(_, pool) => format!("finds {} terminated", words.pool(pool)),
        Event::Unblocked(_) => "gets past an undescribed wait".to_owned(),
        Event::Warm(_, 1) => "is idle from the start".to_owned(),
        Event::Warm(_, count) => format!("is idle from the start, with {} more", count - 1),
        Event::Spare(_) => "starts as a spare".to_owned(),
        Event::Race(pool, race) => words.race(pool, race),
        Event::Shutdown(_, pool) => format!("shuts {} down", words.pool(pool)),
        Event::Idle(_) => "becomes idle".to_owned(),
        Event::Exit(_) => "exits".to_owned(),
    };
    let worker = started(step.event).map(|worker| (worker, on_worker));
    [(step.thread, text)].into_iter().chain(worker).collect()
}

/// Names permits briefly, as in "connection" or "2 of connection".
fn permits(words: &Words, permit: PermitId, count: u64) -> String {
    let name = words.permit(permit);
    if count == 1 { name.to_owned() } else { format!("{count} of {name}") }
}

fn waiting(words: &Words, need: &Need) -> String {
    let wanted = match need {
        Need::Children(tasks) => listed(&tasks.iter().map(|&t| words.actor(t)).collect::<Vec<_>>()),
        Need::Permit(permit, count) => permits(words, *permit, *count),
        Need::Signal(signal, action) => signal_need(words, *signal, *action),
        Need::Termination(pool) => format!("{} to terminate", words.pool(*pool)),
        Need::Room { pool, .. } => format!("room in {}", words.pool(*pool)),
    };
    format!("waits for {wanted}")
}

/// Returns the width of each column. A column is as wide as its widest cell, except that the widest
/// columns are narrowed until the table fits.
fn widths<'a>(columns: usize, rows: impl Iterator<Item = &'a Vec<String>>) -> Vec<usize> {
    let mut widths = vec![0; columns];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = display_width(cell).max(*width);
        }
    }
    let room = (WIDTH - 2).saturating_sub(GAP.len() * columns.saturating_sub(1));
    let fits = |cap: &usize| widths.iter().map(|width| width.min(cap)).sum::<usize>() <= room;
    let cap = (NARROWEST..=WIDTH).rev().find(fits).unwrap_or(NARROWEST);
    widths.iter().map(|&width| width.min(cap)).collect()
}

fn render(cells: &[String], widths: &[usize]) -> String {
    let wrapped = cells.iter().zip(widths).map(|(cell, &w)| textwrap::wrap(cell, wrapping(w)));
    let wrapped: Vec<_> = wrapped.collect();
    let line = |index: usize| {
        let padded = wrapped.iter().zip(widths).map(|(lines, width)| {
            let text = lines.get(index).map_or("", |line| line);
            format!("{text}{}", " ".repeat(width.saturating_sub(display_width(text))))
        });
        format!("  {}\n", padded.collect::<Vec<_>>().join(GAP).trim_end())
    };
    (0..wrapped.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect()
}
