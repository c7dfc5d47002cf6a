//! Summarises a schedule of any length in a few lines. The schedule is cut into segments, and
//! similar steps within a segment are shown once with a count.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::layout::paragraph;
use crate::prose::counted;
use crate::words::{ThreadGroup, Words};
use crate::{Actor, Event, Outcome, Race, Stuck, Thread, Trace, TraceStep};

/// A run of consecutive steps of the schedule. It lasts until the next segment starts.
struct Segment {
    /// The index of the segment's first step.
    start: usize,
    /// Each distinct step, [without its numbers](without_numbers), in order of first appearance and
    /// with the number of times that it occurs.
    counts: Vec<(TraceStep, u64)>,
}

impl Segment {
    fn of((start, &step): (usize, &TraceStep)) -> Self {
        Self { start, counts: vec![(without_numbers(step), 1)] }
    }

    fn has(&self, step: TraceStep) -> bool {
        self.counts.iter().any(|&(other, _)| other == step)
    }

    fn absorb(&mut self, later: Self) {
        for (step, count) in later.counts {
            match self.counts.iter_mut().find(|(other, _)| *other == step) {
                Some((_, total)) => *total += count,
                None => self.counts.push((step, count)),
            }
        }
    }
}

/// Summarises the schedule in at most `most` entries.
///
/// If all the steps do not fit, the routine steps are left out. If the rest still do not fit, only
/// the steps that affect the stuck state are kept, and segments are merged, which loses some of
/// their order.
pub fn folded(words: &Words, trace: &Trace, most: usize) -> String {
    let affects_stuck_state = affects_stuck_state(&trace.stuck);
    let fitting = |shown: &dyn Fn(Event) -> bool| {
        Some(segments(&trace.steps, shown)).filter(|segments| entries(segments) <= most)
    };
    let (segments, left_out) = if let Some(all) = fitting(&|_| true) {
        (all, "")
    } else if let Some(notable) = fitting(&|event| !is_routine(event)) {
        (notable, ": beginnings, ends, and workers that become idle")
    } else {
        (merged_to_fit(segments(&trace.steps, &affects_stuck_state), most), "")
    };

    let counts = || segments.iter().flat_map(|segment| &segment.counts).map(|&(_, count)| count);
    let count_width = counts().max().unwrap_or(0).to_string().len();
    let ends = segments.iter().skip(1).map(|next| next.start).chain([trace.steps.len()]);
    let range = |done: &mut usize, last| match std::mem::replace(done, last) + 1 {
        first if first == last => Some(format!("step {first}")),
        first => Some(format!("steps {first}-{last}")),
    };
    let ranges: Vec<_> = ends.scan(0, range).collect();
    let range_width = ranges.iter().map(String::len).max().unwrap_or(0);
    let mut text = String::new();
    for (segment, mut range) in segments.iter().zip(ranges) {
        for &(step, count) in &segment.counts {
            let lead = format!("  {range:range_width$}  {count:count_width$} x ");
            text += &paragraph(
                &lead,
                &" ".repeat(lead.len() + 2),
                &words.step(step.thread, step.event),
            );
            range.clear();
        }
    }
    match trace.steps.len() as u64 - counts().sum::<u64>() {
        0 => text,
        others => {
            text + &format!("  and {} among these{left_out}\n", counted(others, "other step"))
        }
    }
}

fn entries(segments: &[Segment]) -> usize {
    segments.iter().map(|segment| segment.counts.len()).sum()
}

/// Cuts the steps that satisfy `shown` into segments. A new segment starts where a new kind of step
/// follows a stretch of repeated steps.
fn segments(steps: &[TraceStep], shown: &dyn Fn(Event) -> bool) -> Vec<Segment> {
    let mut segments: Vec<Segment> = Vec::new();
    let mut repeated = 0;
    let mut steps = steps.iter().enumerate().filter(|(_, step)| shown(step.event)).peekable();
    while let Some((index, step)) = steps.next() {
        let mut next = Segment::of((index, step));
        // The beginning of a request stays in the same segment as the request's first step.
        if let Event::Request(_) = step.event
            && let Some(first) = steps.next_if(|(_, other)| other.thread == step.thread)
        {
            next.absorb(Segment::of(first));
        }
        match segments.last_mut() {
            Some(last) if next.counts.iter().all(|&(step, _)| last.has(step)) => {
                repeated += next.counts.len();
                last.absorb(next);
            }
            Some(last) if repeated < last.counts.len() => {
                repeated = 0;
                last.absorb(next);
            }
            _ => {
                repeated = 0;
                segments.push(next);
            }
        }
    }
    segments
}

/// Merges the neighbouring segments that have most in common, until at most `most` entries are
/// left. If a single segment still has too many entries, it keeps the most frequent.
fn merged_to_fit(segments: Vec<Segment>, most: usize) -> Vec<Segment> {
    let mut kept: Vec<Segment> = Vec::new();
    for segment in segments {
        kept.push(segment);
        while entries(&kept) > most {
            let shared = |&index: &usize| {
                kept[index].counts.iter().filter(|&&(step, _)| kept[index - 1].has(step)).count()
            };
            let Some(index) = (1..kept.len()).max_by_key(shared) else { break };
            let later = kept.remove(index);
            kept[index - 1].absorb(later);
        }
    }
    if let [only] = &mut kept[..] {
        let mut frequent = only.counts.clone();
        frequent.sort_by_key(|&(_, count)| Reverse(count));
        frequent.truncate(most);
        only.counts.retain(|entry| frequent.contains(entry));
    }
    kept
}

fn is_routine(event: Event) -> bool {
    matches!(event, Event::Request(_) | Event::End(_) | Event::Waited(_) | Event::Idle(_))
}

/// Returns a test for the events that matter to the stuck state. Such an event moves a task that is
/// unfinished at the end, or changes which tasks a pool accepts.
fn affects_stuck_state(stuck: &Stuck) -> impl Fn(Event) -> bool {
    let running = stuck.threads.iter().flat_map(|thread| &thread.stack);
    let suspended = stuck.suspended.iter().map(|(task, _)| task);
    let dropped = stuck.dropped.iter().map(|(task, _)| task);
    let queued = stuck.queues.iter().flatten();
    let unfinished: HashSet<_> = running.chain(suspended).chain(dropped).chain(queued).collect();
    let held = stuck.holders.iter().enumerate();
    let held: HashSet<_> =
        held.flat_map(|(permit, holders)| holders.iter().map(move |it| (it.0, permit))).collect();
    move |event| match event {
        Event::Submit { outcome: Outcome::Queued { evicted: Some(oldest), .. }, .. }
            if unfinished.contains(&oldest) =>
        {
            true
        }
        Event::Submit { task, .. }
        | Event::Help { task, .. }
        | Event::Steal { task, .. }
        | Event::Resubmit { actor: task, .. }
        | Event::Signal(task, ..)
        | Event::Race(_, Race::Evicts(Some(task)))
        | Event::Take(task)
        | Event::Suspend(task) => unfinished.contains(&task),
        Event::Acquire(actor, permit, _) | Event::Release(actor, permit, _) => {
            held.contains(&(actor, permit))
        }
        Event::Shutdown(..) | Event::ShutdownNow(..) | Event::GiveUp { .. } | Event::Fail(_) => {
            true
        }
        Event::Exit(_) | Event::Warm(..) | Event::Spare(_) => true,
        Event::Race(_, race) => {
            matches!(
                race,
                Race::TimesOut | Race::Miscounts | Race::MissesWorker | Race::MissesWakeUp
            )
        }
        Event::Branch(..) | Event::Count(..) | Event::Terminated(..) | Event::Unblocked(_) => false,
        Event::Request(_) | Event::End(_) | Event::Waited(_) | Event::Idle(_) => false,
    }
}

/// Returns the step without the numbers of its tasks and threads, and without any other detail that
/// its sentence does not show. Steps with the same sentence then compare equal.
fn without_numbers(step: TraceStep) -> TraceStep {
    let any = |actor: Actor| Actor { number: 0, ..actor };
    let any_thread = |thread: Thread| ThreadGroup::from(thread).any();
    let alike = |outcome| match outcome {
        Outcome::Started(worker) => Outcome::Started(any_thread(worker)),
        Outcome::Queued { evicted, .. } => {
            Outcome::Queued { evicted: evicted.map(any), new_worker: None, lane: None }
        }
        other => other,
    };
    let event = match step.event {
        Event::Request(actor) => Event::Request(any(actor)),
        Event::End(actor) => Event::End(any(actor)),
        Event::Submit { actor, task, pool, outcome } => {
            Event::Submit { actor: any(actor), task: any(task), pool, outcome: alike(outcome) }
        }
        Event::Resubmit { actor, pool, outcome } => {
            Event::Resubmit { actor: any(actor), pool, outcome: alike(outcome) }
        }
        Event::Steal { actor, task } => Event::Steal { actor: any(actor), task: any(task) },
        Event::GiveUp { actor, cause, fails } => Event::GiveUp { actor: any(actor), cause, fails },
        Event::Fail(actor) => Event::Fail(any(actor)),
        Event::Branch(actor, branch) => Event::Branch(any(actor), branch),
        Event::Count(actor, count) => Event::Count(any(actor), count),
        Event::Signal(actor, signal, action, n) => Event::Signal(any(actor), signal, action, n),
        Event::ShutdownNow(actor, pool) => Event::ShutdownNow(any(actor), pool),
        Event::Terminated(actor, pool) => Event::Terminated(any(actor), pool),
        Event::Unblocked(actor) => Event::Unblocked(any(actor)),
        Event::Race(pool, race) => Event::Race(
            pool,
            match race {
                Race::Evicts(task) => Race::Evicts(task.map(any)),
                Race::Withdraws(it) => Race::Withdraws(it.map(|(task, fate)| (any(task), fate))),
                Race::Replenishes(worker) => Race::Replenishes(worker.map(any_thread)),
                other => other,
            },
        ),
        Event::Take(task) => Event::Take(any(task)),
        Event::Help { actor, task } => Event::Help { actor: any(actor), task: any(task) },
        Event::Suspend(actor) => Event::Suspend(any(actor)),
        Event::Waited(actor) => Event::Waited(any(actor)),
        Event::Acquire(actor, permit, count) => Event::Acquire(any(actor), permit, count),
        Event::Release(actor, permit, count) => Event::Release(any(actor), permit, count),
        Event::Shutdown(actor, pool) => Event::Shutdown(any(actor), pool),
        Event::Idle(_) | Event::Exit(_) | Event::Warm(..) | Event::Spare(_) => step.event,
    };
    let thread = match event {
        Event::Take(_) | Event::Idle(_) | Event::Exit(_) | Event::Spare(_) | Event::Race(..) => {
            any_thread(step.thread)
        }
        _ => Thread::Client { kind: 0, number: 0 },
    };
    TraceStep { thread, event }
}
