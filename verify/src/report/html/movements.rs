//! Converts a trace into movements of entities between holders, such as a task that moves from a
//! queue to a thread. The page's script only applies these movements, so it does not need to know
//! how pools work.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use poolproof_check::scenario::{PermitId, PoolId, Scenario, SignalAction, SignalId};
use poolproof_trace::wait_graph::{WaitGraph, Want};
use poolproof_trace::words::ThreadGroup;
use poolproof_trace::{Actor, Event, Need, Outcome, Race, Thread, TraceStep};

/// Anything that the player shows. An entity can hold other entities: a queue holds tasks, and a
/// pool holds its workers. The last three variants are only labels for waits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Entity {
    Actor(Actor),
    Thread(Thread),
    ThreadGroup(ThreadGroup),
    Queue(PoolId),
    Permits(PermitId),
    /// A signal. Its value is represented as the number of times that it holds itself.
    Signal(SignalId),
    Suspended,
    Dropped,
    /// The label of a wait for subtasks.
    Children,
    /// The label of any other wait.
    Want(Want),
    /// The label for everything that this group of the wait-for graph waits for in the final
    /// deadlock.
    Stuck(usize),
}

/// One step of the trace. Entities are referred to by index.
#[derive(Serialize)]
pub(super) struct Step {
    text: String,
    thread: usize,
    /// Each change is an amount, a holder and the entity that is held. A negative amount removes
    /// the entity from the holder.
    changes: Vec<(i64, usize, usize)>,
    /// Each actor whose wait changes in this step, with the label of its new wait, or `None` if it
    /// is no longer blocked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waits: Vec<(usize, Option<usize>)>,
}

/// Collects the movements of a trace, one step at a time.
pub(super) struct Movements<'a> {
    scenario: &'a Scenario,
    pub entities: Vec<Entity>,
    pub ids: FxHashMap<Entity, usize>,
    /// The current holder of each actor.
    places: FxHashMap<Actor, Entity>,
    started: FxHashSet<Thread>,
    /// The label of the wait of each actor that is currently blocked.
    blocked: FxHashMap<Actor, Entity>,
    pub steps: Vec<Step>,
}

impl<'a> Movements<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let (entities, ids, places, started, blocked, steps) = Default::default();
        Self { scenario, entities, ids, places, started, blocked, steps }
    }

    pub fn record(&mut self, TraceStep { thread, event }: TraceStep, text: String) {
        let id = self.id(Entity::Thread(thread));
        self.steps.push(Step { text, thread: id, changes: Vec::new(), waits: Vec::new() });
        self.start(thread);
        let here = Some(Entity::Thread(thread));
        match event {
            Event::Request(actor)
            | Event::Take(actor)
            | Event::Waited(actor)
            | Event::GiveUp { actor, .. }
            | Event::Fail(actor)
            | Event::Help { task: actor, .. }
            | Event::Steal { task: actor, .. } => self.place(actor, here),
            Event::Submit { task, pool, outcome, .. } => self.admit(task, pool, outcome, thread),
            Event::Resubmit { outcome: Outcome::Rejected | Outcome::Caught, .. } => {}
            Event::Resubmit { actor: task, pool, outcome }
            | Event::Race(pool, Race::Withdraws(Some((task, outcome)))) => {
                self.admit(task, pool, outcome, thread);
            }
            Event::End(actor) => self.place(actor, None),
            Event::Suspend(actor) => self.place(actor, Some(Entity::Suspended)),
            Event::Acquire(actor, id, count) => {
                self.change(signed(count), Entity::Permits(id), Entity::Actor(actor))
            }
            Event::Release(actor, id, count) => {
                self.change(-signed(count), Entity::Permits(id), Entity::Actor(actor))
            }
            Event::Signal(_, id, action, times) => self.signal(id, action, signed(times)),
            Event::ShutdownNow(_, pool) => {
                let queued = self.places.iter().filter(|(_, place)| **place == Entity::Queue(pool));
                let queued: BTreeSet<_> = queued.map(|(&task, _)| task).collect();
                queued.into_iter().for_each(|task| self.place(task, Some(Entity::Dropped)));
            }
            Event::Warm(pool, count) => {
                (1..=count).for_each(|number| self.start(Thread::Worker { pool, number }));
            }
            Event::Race(_, Race::Evicts(Some(task))) => self.place(task, Some(Entity::Dropped)),
            Event::Race(_, Race::Replenishes(Some(worker))) => self.start(worker),
            Event::Exit(_) => {
                self.change(-1, Entity::ThreadGroup(thread.into()), Entity::Thread(thread))
            }
            Event::Branch(..)
            | Event::Count(..)
            | Event::Shutdown(..)
            | Event::Terminated(..)
            | Event::Unblocked(_)
            | Event::Spare(_)
            | Event::Race(..)
            | Event::Idle(_) => {}
        }
    }

    /// Moves a task to wherever its submission on `thread` put it.
    fn admit(&mut self, task: Actor, pool: PoolId, outcome: Outcome, thread: Thread) {
        match outcome {
            Outcome::Started(worker) => {
                self.start(worker);
                self.place(task, Some(Entity::Thread(worker)));
            }
            Outcome::Queued { evicted, new_worker, .. } => {
                evicted.into_iter().for_each(|oldest| self.place(oldest, Some(Entity::Dropped)));
                new_worker.into_iter().for_each(|worker| self.start(worker));
                self.place(task, Some(Entity::Queue(pool)));
            }
            Outcome::RanInCaller => self.place(task, Some(Entity::Thread(thread))),
            Outcome::Dropped => self.place(task, Some(Entity::Dropped)),
            Outcome::Rejected | Outcome::Caught => self.place(task, None),
        }
    }

    fn signal(&mut self, id: SignalId, action: SignalAction, times: i64) {
        let (signal, entity) = (&self.scenario.signals[id], Entity::Signal(id));
        if signal.per.is_empty() && !self.ids.contains_key(&entity) {
            let initial = (signed(signal.initial), self.id(entity), self.id(entity));
            self.steps[0].changes.push(initial);
        }
        let amount = match action {
            SignalAction::Put => times,
            SignalAction::Take => -times,
            SignalAction::Await => 0,
        };
        self.change(amount, entity, entity);
    }

    /// Records which actors are blocked after the latest step.
    pub fn set_blocked(&mut self, blocked: Vec<(Actor, Need)>) {
        let label = |need| match need {
            Need::Children(_) => Entity::Children,
            Need::Permit(permit, count) => Entity::Want(Want::Permit(permit, count)),
            Need::Signal(signal, action) => Entity::Want(Want::Signal(signal, action)),
            Need::Termination(pool) => Entity::Want(Want::Termination(pool)),
            Need::Room { pool, task } => Entity::Want(Want::Room(pool, task)),
        };
        self.set_waits(blocked.into_iter().map(|(actor, need)| (actor, label(need))).collect());
    }

    /// Records what each actor is stuck on after the last step.
    pub fn set_stuck(&mut self, graph: &WaitGraph) {
        let groups = graph.groups.iter().enumerate().flat_map(|(index, group)| {
            group.members.iter().map(move |member| (member.innermost(), Entity::Stuck(index)))
        });
        self.set_waits(groups.collect());
    }

    fn set_waits(&mut self, now: FxHashMap<Actor, Entity>) {
        let before = std::mem::take(&mut self.blocked);
        let freed = before.keys().filter(|actor| !now.contains_key(actor)).map(|&it| (it, None));
        let blocked = now.iter().filter(|(actor, label)| before.get(actor) != Some(label));
        for (actor, label) in freed.chain(blocked.map(|(&actor, &label)| (actor, Some(label)))) {
            let wait = (self.id(Entity::Actor(actor)), label.map(|it| self.id(it)));
            self.steps.last_mut().expect("a step came first").waits.push(wait);
        }
        self.blocked = now;
    }

    /// Adds a thread to its pool or its client table, the first time that the thread appears.
    fn start(&mut self, thread: Thread) {
        if self.started.insert(thread) {
            self.change(1, Entity::ThreadGroup(thread.into()), Entity::Thread(thread));
        }
    }

    /// Moves an actor to a new holder, or out of the picture if `to` is `None`.
    fn place(&mut self, actor: Actor, to: Option<Entity>) {
        if let Some(from) = self.places.remove(&actor) {
            self.change(-1, from, Entity::Actor(actor));
        }
        if let Some(to) = to {
            self.places.insert(actor, to);
            self.change(1, to, Entity::Actor(actor));
        }
    }

    fn change(&mut self, amount: i64, holder: Entity, held: Entity) {
        let (change, now) = ((amount, self.id(holder), self.id(held)), self.steps.len() - 1);
        self.steps[now].changes.push(change);
    }

    fn id(&mut self, entity: Entity) -> usize {
        *self.ids.entry(entity).or_insert_with(|| {
            self.entities.push(entity);
            self.entities.len() - 1
        })
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
