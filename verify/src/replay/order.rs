//! The partial order of a trace's steps: which steps must come before which others.

use std::mem;

use rustc_hash::FxHashMap;

use poolproof_check::scenario::{KindId, PermitId, PoolId, Scenario};
use poolproof_trace::{Actor, Event, SignalId, Thread, TraceStep};

/// Something that a step uses. Two steps that use the same value must keep their order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Dependency {
    /// A thread, but only until it next becomes idle, because idle workers are interchangeable.
    Thread(Thread),
    Actor(Actor),
    Pool(PoolId),
    Permit(PermitId),
    Signal(SignalId),
    /// The numbering of a client's requests.
    Requests(KindId),
}

/// A directed acyclic graph over the indices of a trace's steps.
pub struct StepOrder {
    /// For each step, the steps that must come after it.
    pub successors: Vec<Vec<usize>>,
    /// For each step, the number of earlier steps that have not been planned yet.
    pub unplanned_predecessors: Vec<usize>,
    /// For each step that leaves its worker idle, the pool of that worker.
    pub frees_worker_of: Vec<Option<PoolId>>,
}

impl StepOrder {
    pub fn new(scenario: &Scenario, steps: &[TraceStep]) -> Self {
        let next_on_thread = next_on_thread(steps);
        let frees = |next: &Option<Event>| match *next {
            Some(Event::Idle(pool)) => Some(pool),
            _ => None,
        };
        let mut order = Self {
            successors: vec![Vec::new(); steps.len()],
            unplanned_predecessors: vec![0; steps.len()],
            frees_worker_of: next_on_thread.iter().map(frees).collect(),
        };
        let mut last_use = FxHashMap::default();
        let mut barrier = None;
        let mut parents = FxHashMap::default();
        // For each parent, the steps at which its subtasks ended and which no later step depends on
        // yet.
        let mut ends: FxHashMap<Actor, Vec<usize>> = FxHashMap::default();
        for (index, step) in steps.iter().enumerate() {
            let mut shared = shared_by(scenario, step);
            let mut needs_ends_of = None;
            match step.event {
                Event::Idle(_) => _ = last_use.remove(&Dependency::Thread(step.thread)),
                Event::Submit { actor, task, .. } => _ = parents.insert(task, actor),
                Event::Waited(actor) | Event::Help { actor, .. } | Event::Fail(actor) => {
                    needs_ends_of = Some(actor)
                }
                Event::End(task) => match parents.remove(&task) {
                    // A suspended parent resumes on the thread of the subtask that ends last.
                    Some(parent)
                        if next_on_thread[index].is_some_and(|it| {
                            [Event::Waited(parent), Event::Fail(parent)].contains(&it)
                        }) =>
                    {
                        shared.push(Dependency::Actor(parent));
                        needs_ends_of = Some(parent);
                    }
                    Some(parent) => ends.entry(parent).or_default().push(index),
                    None => {}
                },
                _ => {}
            }
            let ends = needs_ends_of.and_then(|parent| ends.get_mut(&parent)).map(mem::take);
            let uses = shared.into_iter().filter_map(|shared| last_use.insert(shared, index));
            // These events depend on which tasks have ended, so no other step may move past them.
            let is_barrier = matches!(step.event, Event::Terminated(..) | Event::GiveUp { .. });
            let since = if is_barrier {
                barrier.unwrap_or(0)..index
            } else {
                barrier.map_or(0..0, |it| it..it + 1)
            };
            barrier = is_barrier.then_some(index).or(barrier);
            for earlier in uses.chain(ends.into_iter().flatten()).chain(since) {
                order.successors[earlier].push(index);
                order.unplanned_predecessors[index] += 1;
            }
        }
        order
    }
}

/// For each step, returns the next event on the same thread.
fn next_on_thread(steps: &[TraceStep]) -> Vec<Option<Event>> {
    let mut later = FxHashMap::default();
    let mut next: Vec<_> =
        steps.iter().rev().map(|step| later.insert(step.thread, step.event)).collect();
    next.reverse();
    next
}

fn shared_by(scenario: &Scenario, step: &TraceStep) -> Vec<Dependency> {
    use Dependency::{Actor, Permit, Pool, Requests, Signal};
    let thread = Dependency::Thread(step.thread);
    match step.event {
        Event::Request(actor) => vec![thread, Actor(actor), Requests(actor.kind)],
        Event::End(actor)
        | Event::Suspend(actor)
        | Event::Waited(actor)
        | Event::Fail(actor)
        | Event::Branch(actor, _)
        | Event::Count(actor, _)
        | Event::GiveUp { actor, .. } => {
            vec![thread, Actor(actor)]
        }
        Event::Submit { actor, task, .. } | Event::Help { actor, task } => {
            vec![thread, Actor(actor), Actor(task), Pool(scenario.home(task.kind))]
        }
        Event::Take(task) => vec![Actor(task), Pool(scenario.home(task.kind))],
        Event::Acquire(actor, permit, _) | Event::Release(actor, permit, _) => {
            vec![thread, Actor(actor), Permit(permit)]
        }
        Event::Signal(actor, signal, ..) => vec![thread, Actor(actor), Signal(signal)],
        Event::Shutdown(actor, pool)
        | Event::ShutdownNow(actor, pool)
        | Event::Terminated(actor, pool) => vec![thread, Actor(actor), Pool(pool)],
        Event::Exit(pool) | Event::Warm(pool, _) => vec![Pool(pool)],
        _ => Vec::new(),
    }
}
