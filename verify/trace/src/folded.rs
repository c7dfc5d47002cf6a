//! A schedule of any length in a few lines: stretches of it, with like steps counted together.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use crate::layout::paragraph;
use crate::prose::counted;
use crate::words::{Crew, Words};
use crate::{Actor, Event, Outcome, Race, Stuck, Thread, Trace, TraceStep};

/// The steps to be shown, from one step until the next stretch.
struct Stretch {
    /// The first one's index.
    start: usize,
    /// Each [`likeness`] in order of first appearance, and how often it occurs.
    counts: Vec<(TraceStep, u64)>,
}

impl Stretch {
    fn of((start, &step): (usize, &TraceStep)) -> Self {
        Self { start, counts: vec![(likeness(step), 1)] }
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

/// The schedule in at most `most` entries. If they do not suffice, it leaves out the routine
/// steps, then all that leave no mark on the stuck state, and only then blurs their order.
pub fn folded(words: &Words, trace: &Trace, most: usize) -> String {
    let leaves_mark = leaves_mark(&trace.stuck);
    let fitting = |shown: &dyn Fn(Event) -> bool| {
        Some(stretches(&trace.steps, shown)).filter(|stretches| entries(stretches) <= most)
    };
    let (stretches, left_out) = if let Some(all) = fitting(&|_| true) {
        (all, "")
    } else if let Some(notable) = fitting(&|event| !is_routine(event)) {
        (notable, ": beginnings, ends, and workers that become idle")
    } else {
        (squeezed(stretches(&trace.steps, &leaves_mark), most), "")
    };

    let counts = || stretches.iter().flat_map(|stretch| &stretch.counts).map(|&(_, count)| count);
    let count_width = counts().max().unwrap_or(0).to_string().len();
    let ends = stretches.iter().skip(1).map(|next| next.start).chain([trace.steps.len()]);
    let range = |done: &mut usize, last| match std::mem::replace(done, last) + 1 {
        first if first == last => Some(format!("step {first}")),
        first => Some(format!("steps {first}-{last}")),
    };
    let ranges: Vec<_> = ends.scan(0, range).collect();
    let range_width = ranges.iter().map(String::len).max().unwrap_or(0);
    let mut text = String::new();
    for (stretch, mut range) in stretches.iter().zip(ranges) {
        for &(step, count) in &stretch.counts {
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

fn entries(stretches: &[Stretch]) -> usize {
    stretches.iter().map(|stretch| stretch.counts.len()).sum()
}

/// Starts a stretch wherever something new follows a repetition.
fn stretches(steps: &[TraceStep], shown: &dyn Fn(Event) -> bool) -> Vec<Stretch> {
    let mut stretches: Vec<Stretch> = Vec::new();
    let mut repeated = 0;
    let mut steps = steps.iter().enumerate().filter(|(_, step)| shown(step.event)).peekable();
    while let Some((index, step)) = steps.next() {
        let mut next = Stretch::of((index, step));
        // A request's beginning stays with what it does first.
        if let Event::Request(_) = step.event
            && let Some(first) = steps.next_if(|(_, other)| other.thread == step.thread)
        {
            next.absorb(Stretch::of(first));
        }
        match stretches.last_mut() {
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
                stretches.push(next);
            }
        }
    }
    stretches
}

/// Merges the neighbours that have most in common until `most` entries are left, and failing that
/// keeps the most frequent.
fn squeezed(stretches: Vec<Stretch>, most: usize) -> Vec<Stretch> {
    let mut kept: Vec<Stretch> = Vec::new();
    for stretch in stretches {
        kept.push(stretch);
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

/// Tells whether an event places something that is stuck in the end, or changes what a pool admits.
fn leaves_mark(stuck: &Stuck) -> impl Fn(Event) -> bool {
    let running = stuck.threads.iter().flat_map(|thread| &thread.stack);
    let suspended = stuck.suspended.iter().map(|(task, _)| task);
    let dropped = stuck.dropped.iter().map(|(task, _)| task);
    let queued = stuck.queues.iter().flatten();
    let unfinished: FxHashSet<_> = running.chain(suspended).chain(dropped).chain(queued).collect();
    let held = stuck.holders.iter().enumerate();
    let held: FxHashSet<_> =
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

/// The step without the numbers, or anything else that its sentence does not show.
fn likeness(step: TraceStep) -> TraceStep {
    let any = |actor: Actor| Actor { number: 0, ..actor };
    let any_thread = |thread: Thread| Crew::from(thread).any();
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
