//! Which steps of a trace have to come before which.

use std::mem;

use rustc_hash::FxHashMap;

use poolproof_check::scenario::{KindId, PermitId, PoolId, Scenario};
use poolproof_trace::{Actor, Event, SignalId, Thread, TraceStep};

/// Steps that share one of these keep their order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shared {
    /// A thread, until it is next idle: any idle worker can stand in for another.
    Thread(Thread),
    Actor(Actor),
    Pool(PoolId),
    Permit(PermitId),
    Signal(SignalId),
    /// The numbering of a client's requests.
    Requests(KindId),
}

/// A trace's steps, by index, as a graph without cycles.
pub struct Order {
    /// The steps that wait for each one.
    pub followers: Vec<Vec<usize>>,
    /// How many steps each one waits for.
    pub unmet: Vec<usize>,
    /// For a step after which its worker has nothing to do: that worker's pool.
    pub frees_worker_of: Vec<Option<PoolId>>,
}

impl Order {
    pub fn new(scenario: &Scenario, steps: &[TraceStep]) -> Self {
        let next_on_thread = next_on_thread(steps);
        let frees = |next: &Option<Event>| match *next {
            Some(Event::Idle(pool)) => Some(pool),
            _ => None,
        };
        let mut order = Self {
            followers: vec![Vec::new(); steps.len()],
            unmet: vec![0; steps.len()],
            frees_worker_of: next_on_thread.iter().map(frees).collect(),
        };
        let mut last_use = FxHashMap::default();
        let mut barrier = None;
        let mut parents = FxHashMap::default();
        // By parent: the ends of its children that none of its steps has needed yet.
        let mut ends: FxHashMap<Actor, Vec<usize>> = FxHashMap::default();
        for (index, step) in steps.iter().enumerate() {
            let mut shared = shared_by(scenario, step);
            let mut needs_ends_of = None;
            match step.event {
                Event::Idle(_) => _ = last_use.remove(&Shared::Thread(step.thread)),
                Event::Submit { actor, task, .. } => _ = parents.insert(task, actor),
                Event::Waited(actor) | Event::Help { actor, .. } | Event::Fail(actor) => {
                    needs_ends_of = Some(actor)
                }
                Event::End(task) => match parents.remove(&task) {
                    // The last child decides where a suspended parent goes on.
                    Some(parent)
                        if next_on_thread[index].is_some_and(|it| {
                            [Event::Waited(parent), Event::Fail(parent)].contains(&it)
                        }) =>
                    {
                        shared.push(Shared::Actor(parent));
                        needs_ends_of = Some(parent);
                    }
                    Some(parent) => ends.entry(parent).or_default().push(index),
                    None => {}
                },
                _ => {}
            }
            let ends = needs_ends_of.and_then(|parent| ends.get_mut(&parent)).map(mem::take);
            let uses = shared.into_iter().filter_map(|shared| last_use.insert(shared, index));
            // These depend on what has or has not ended, so they keep their place among all steps.
            let is_barrier = matches!(step.event, Event::Terminated(..) | Event::GiveUp { .. });
            let since = if is_barrier {
                barrier.unwrap_or(0)..index
            } else {
                barrier.map_or(0..0, |it| it..it + 1)
            };
            barrier = is_barrier.then_some(index).or(barrier);
            for earlier in uses.chain(ends.into_iter().flatten()).chain(since) {
                order.followers[earlier].push(index);
                order.unmet[index] += 1;
            }
        }
        order
    }
}

fn next_on_thread(steps: &[TraceStep]) -> Vec<Option<Event>> {
    let mut later = FxHashMap::default();
    let mut next: Vec<_> =
        steps.iter().rev().map(|step| later.insert(step.thread, step.event)).collect();
    next.reverse();
    next
}

fn shared_by(scenario: &Scenario, step: &TraceStep) -> Vec<Shared> {
    use Shared::{Actor, Permit, Pool, Requests, Signal};
    let thread = Shared::Thread(step.thread);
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
