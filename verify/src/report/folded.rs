//! A schedule of any length in a few lines: stretches of it, with like steps counted together.

use std::cmp::Reverse;

use super::layout::paragraph;
use super::words::{Crew, Words};
use crate::trace::{Actor, Event, Outcome, Thread, TraceStep};

/// Consecutive steps.
struct Stretch {
    /// The number of the first, from 1.
    first: u64,
    /// Each [`likeness`] in order of first appearance, and how often it occurs.
    counts: Vec<(TraceStep, u64)>,
}

impl Stretch {
    fn len(&self) -> u64 {
        self.counts.iter().map(|(_, count)| count).sum()
    }

    fn has(&self, step: TraceStep) -> bool {
        self.counts.iter().any(|&(other, _)| other == step)
    }

    fn add(&mut self, step: TraceStep, count: u64) {
        match self.counts.iter_mut().find(|(other, _)| *other == step) {
            Some((_, total)) => *total += count,
            None => self.counts.push((step, count)),
        }
    }
}

/// The schedule in at most `most` entries.
pub(super) fn folded(words: &Words, steps: &[TraceStep], most: usize) -> String {
    let mut stretches = stretches(steps, most);
    // More than `most` are left only if all is one stretch; the steps that fill pools matter most.
    let mut omitted = 0;
    if let [only] = &mut stretches[..]
        && only.counts.len() > most
    {
        let mut ranked = only.counts.clone();
        ranked.sort_by_key(|&(step, count)| (is_routine(step.event), Reverse(count)));
        omitted = ranked.drain(most - 1..).map(|(_, count)| count).sum();
        only.counts.retain(|entry| ranked.contains(entry));
    }
    let range = |stretch: &Stretch| match stretch.len() + omitted {
        1 => format!("step {}", stretch.first),
        length => format!("steps {}-{}", stretch.first, stretch.first + length - 1),
    };
    let range_width = stretches.iter().map(|stretch| range(stretch).len()).max().unwrap_or(0);
    let counts = stretches.iter().flat_map(|stretch| &stretch.counts).map(|&(_, count)| count);
    let count_width = counts.chain([omitted]).max().unwrap_or(0).to_string().len();
    let entry = |range: &str, count: u64, text: &str| {
        let lead = format!("  {range:range_width$}  {count:count_width$} x ");
        paragraph(&lead, &" ".repeat(lead.len() + 2), text)
    };
    let mut text = String::new();
    for stretch in &stretches {
        let mut range = range(stretch);
        for &(step, count) in &stretch.counts {
            text +=
                &entry(&std::mem::take(&mut range), count, &words.step(step.thread, step.event));
        }
    }
    if omitted > 0 {
        text += &entry("", omitted, "other steps");
    }
    text
}

/// Starts a stretch wherever something new follows a repetition, and merges the neighbours that
/// have most in common whenever there are over `most` entries.
fn stretches(steps: &[TraceStep], most: usize) -> Vec<Stretch> {
    let mut stretches: Vec<Stretch> = Vec::new();
    for (number, step) in (1..).zip(steps.iter().map(|&step| likeness(step))) {
        match stretches.last_mut() {
            Some(last) if last.has(step) || last.counts.iter().any(|&(_, count)| count == 1) => {
                last.add(step, 1);
            }
            _ => stretches.push(Stretch { first: number, counts: vec![(step, 1)] }),
        }
        while stretches.iter().map(|stretch| stretch.counts.len()).sum::<usize>() > most {
            let shared = |&index: &usize| {
                let (earlier, later) = (&stretches[index - 1], &stretches[index]);
                later.counts.iter().filter(|&&(step, _)| earlier.has(step)).count()
            };
            let Some(index) = (1..stretches.len()).max_by_key(shared) else { break };
            for (step, count) in stretches.remove(index).counts {
                stretches[index - 1].add(step, count);
            }
        }
    }
    stretches
}

fn is_routine(event: Event) -> bool {
    matches!(event, Event::Request(_) | Event::End(_) | Event::Waited(_) | Event::Idle(_))
}

/// The step without the numbers, or anything else that its sentence does not show.
fn likeness(step: TraceStep) -> TraceStep {
    let any = |actor: Actor| Actor { number: 0, ..actor };
    let event = match step.event {
        Event::Request(actor) => Event::Request(any(actor)),
        Event::End(actor) => Event::End(any(actor)),
        Event::Submit { actor, task, pool, outcome } => {
            let outcome = match outcome {
                Outcome::Started(worker) => Outcome::Started(Crew::from(worker).any()),
                Outcome::Queued { evicted, .. } => {
                    Outcome::Queued { evicted: evicted.map(any), new_worker: None }
                }
                other => other,
            };
            Event::Submit { actor: any(actor), task: any(task), pool, outcome }
        }
        Event::Take(task) => Event::Take(any(task)),
        Event::Help { actor, task } => Event::Help { actor: any(actor), task: any(task) },
        Event::Suspend(actor) => Event::Suspend(any(actor)),
        Event::Waited(actor) => Event::Waited(any(actor)),
        Event::Acquire(actor, permit) => Event::Acquire(any(actor), permit),
        Event::Release(actor, permit) => Event::Release(any(actor), permit),
        Event::Shutdown(actor, pool) => Event::Shutdown(any(actor), pool),
        Event::Idle(_) | Event::Exit(_) => step.event,
    };
    let thread = match event {
        Event::Take(_) | Event::Idle(_) | Event::Exit(_) => Crew::from(step.thread).any(),
        _ => Thread::Client { kind: 0, number: 0 },
    };
    TraceStep { thread, event }
}
