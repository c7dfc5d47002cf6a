//! A trace as things that move between holders, so that the page's script needs no rules of pools.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use serde::Serialize;

use poolproof_check::scenario::{PermitId, PoolId, Scenario, SignalAction, SignalId};
use poolproof_trace::wait_graph::{WaitGraph, Want};
use poolproof_trace::words::Crew;
use poolproof_trace::{Actor, Cause, Event, Outcome, Race, Thread, TraceStep};

/// Something that holds or is held. Threads and actors are held; most others are drawn as trays.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Thing {
    Actor(Actor),
    Thread(Thread),
    Crew(Crew),
    Queue(PoolId),
    Permits(PermitId),
    /// It holds itself, as many times as its value.
    Signal(SignalId),
    Suspended,
    Dropped,
    /// The unfinished children of an actor.
    Children(Actor),
    /// Only a label: what a waiter waits for.
    Want(Want),
    /// Only a label: what this group of the wait-for graph waits for in the end.
    Verdict(usize),
    /// A holder that is always empty.
    Nothing,
}

#[derive(Serialize)]
pub(super) struct Step {
    text: String,
    thread: usize,
    /// How much is put in, or taken out if negative; the holder; and what is held.
    changes: Vec<(i64, usize, usize)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waits: Vec<Wait>,
}

/// Until its next, the waiter is blocked whenever the holder's level is outside this range.
#[derive(Serialize)]
struct Wait {
    waiter: usize,
    reason: usize,
    holder: usize,
    least: i64,
    most: i64,
}

/// What a waiter needs of a holder's level.
type Gate = (Thing, RangeInclusive<i64>);

const OPEN: Gate = (Thing::Nothing, 0..=0);
const SHUT: Gate = (Thing::Nothing, 1..=1);

pub(super) struct Recorder<'a> {
    scenario: &'a Scenario,
    pub things: Vec<Thing>,
    pub ids: FxHashMap<Thing, usize>,
    places: FxHashMap<Actor, Thing>,
    parents: FxHashMap<Actor, Actor>,
    levels: FxHashMap<Thing, i64>,
    /// The last step in which each thing moved or changed.
    touched: FxHashMap<Thing, usize>,
    pub steps: Vec<Step>,
}

impl<'a> Recorder<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let (things, ids, places, parents, levels, touched, steps) = Default::default();
        Self { scenario, things, ids, places, parents, levels, touched, steps }
    }

    pub fn record(&mut self, TraceStep { thread, event }: TraceStep, text: String) {
        let id = self.id(Thing::Thread(thread));
        self.steps.push(Step { text, thread: id, changes: Vec::new(), waits: Vec::new() });
        self.end_wait(event);
        self.start(thread);
        let here = Some(Thing::Thread(thread));
        match event {
            Event::Request(actor)
            | Event::Take(actor)
            | Event::Waited(actor)
            | Event::GiveUp { actor, .. }
            | Event::Fail(actor)
            | Event::Help { task: actor, .. }
            | Event::Steal { task: actor, .. } => self.place(actor, here),
            Event::Submit { actor, task, pool, outcome } => {
                self.parents.insert(task, actor);
                self.change(1, Thing::Children(actor), Thing::Actor(task));
                self.admit(task, pool, outcome, thread);
            }
            Event::Resubmit { outcome: Outcome::Rejected | Outcome::Caught, .. } => {}
            Event::Resubmit { actor: task, pool, outcome }
            | Event::Race(pool, Race::Withdraws(Some((task, outcome)))) => {
                self.admit(task, pool, outcome, thread);
            }
            Event::End(actor) => self.end(actor),
            Event::Suspend(actor) => self.place(actor, Some(Thing::Suspended)),
            Event::Acquire(actor, id, count) => {
                self.change(signed(count), Thing::Permits(id), Thing::Actor(actor))
            }
            Event::Release(actor, id, count) => {
                self.change(-signed(count), Thing::Permits(id), Thing::Actor(actor))
            }
            Event::Signal(_, id, action, times) => self.signal(id, action, signed(times)),
            Event::ShutdownNow(_, pool) => {
                let queued = self.places.iter().filter(|(_, place)| **place == Thing::Queue(pool));
                let queued: BTreeSet<_> = queued.map(|(&task, _)| task).collect();
                queued.into_iter().for_each(|task| self.place(task, Some(Thing::Dropped)));
            }
            Event::Warm(pool, count) => {
                (1..=count).for_each(|number| self.start(Thread::Worker { pool, number }));
            }
            Event::Race(_, Race::Evicts(Some(task))) => self.place(task, Some(Thing::Dropped)),
            Event::Race(_, Race::Replenishes(Some(worker))) => self.start(worker),
            Event::Exit(_) => self.change(-1, Thing::Crew(thread.into()), Thing::Thread(thread)),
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

    /// If the event ends a wait, notes what that was for.
    fn end_wait(&mut self, event: Event) {
        match event {
            Event::Waited(actor) | Event::GiveUp { actor, cause: Cause::FailedChild, .. } => {
                let children = Thing::Children(actor);
                let uncovered = self.levels.get(&children).copied().unwrap_or(0);
                self.pass(actor, (children, (children, 0..=uncovered)));
            }
            Event::GiveUp { actor, cause: Cause::TimeOut, .. } => {
                self.pass(actor, (Thing::Nothing, SHUT))
            }
            Event::Acquire(actor, id, count) => {
                self.pass(actor, self.gate(actor, Want::Permit(id, count)))
            }
            _ => {}
        }
    }

    /// Puts a task where its submission on `thread` leads.
    fn admit(&mut self, task: Actor, pool: PoolId, outcome: Outcome, thread: Thread) {
        match outcome {
            Outcome::Started(worker) => {
                self.start(worker);
                self.place(task, Some(Thing::Thread(worker)));
            }
            Outcome::Queued { evicted, new_worker, .. } => {
                evicted.into_iter().for_each(|oldest| self.place(oldest, Some(Thing::Dropped)));
                new_worker.into_iter().for_each(|worker| self.start(worker));
                self.place(task, Some(Thing::Queue(pool)));
            }
            Outcome::RanInCaller => self.place(task, Some(Thing::Thread(thread))),
            Outcome::Dropped => self.place(task, Some(Thing::Dropped)),
            Outcome::Rejected | Outcome::Caught => self.end(task),
        }
    }

    fn end(&mut self, actor: Actor) {
        self.place(actor, None);
        if let Some(parent) = self.parents.remove(&actor) {
            self.change(-1, Thing::Children(parent), Thing::Actor(actor));
        }
    }

    fn signal(&mut self, id: SignalId, action: SignalAction, times: i64) {
        let (signal, thing) = (&self.scenario.signals[id], Thing::Signal(id));
        if signal.per.is_empty() && !self.levels.contains_key(&thing) {
            let initial = (signed(signal.initial), self.id(thing), self.id(thing));
            self.steps[0].changes.push(initial);
        }
        let amount = match action {
            SignalAction::Put => times,
            SignalAction::Take => -times,
            SignalAction::Await => 0,
        };
        self.change(amount, thing, thing);
    }

    /// Notes what those who are stuck have waited for since they last moved.
    pub fn finish(&mut self, graph: &WaitGraph) {
        for (index, group) in graph.groups.iter().enumerate() {
            for waiter in group.members.iter().map(|member| member.innermost()) {
                if let Some(&(want, ..)) = group.wants.first() {
                    let (reason, gate) = self.gate(waiter, want);
                    self.wait(self.last_move(waiter), waiter, reason, gate);
                }
                self.wait(self.steps.len() - 1, waiter, Thing::Verdict(index), SHUT);
            }
        }
    }

    /// The label of a want, and when it is met.
    fn gate(&self, waiter: Actor, want: Want) -> (Thing, Gate) {
        let gate = match want {
            Want::Child(..) => return (Thing::Children(waiter), (Thing::Children(waiter), 0..=0)),
            Want::Permit(id, count) => {
                (Thing::Permits(id), 0..=signed(self.scenario.permits[id].count) - signed(count))
            }
            Want::Room(id, _) => {
                (Thing::Queue(id), 0..=signed(self.scenario.pools[id].limits.queue as u64) - 1)
            }
            Want::Signal(..) | Want::Termination(_) => SHUT,
        };
        (Thing::Want(want), gate)
    }

    /// Notes that `waiter` goes through a gate now, at which it has stood since it last moved.
    fn pass(&mut self, waiter: Actor, (reason, gate): (Thing, Gate)) {
        self.wait(self.last_move(waiter), waiter, reason, gate);
        self.wait(self.steps.len() - 1, waiter, reason, OPEN);
    }

    fn wait(&mut self, step: usize, waiter: Actor, reason: Thing, (holder, levels): Gate) {
        let [waiter, reason, holder] = [Thing::Actor(waiter), reason, holder].map(|it| self.id(it));
        let (least, most) = levels.into_inner();
        self.steps[step].waits.push(Wait { waiter, reason, holder, least, most });
    }

    fn last_move(&self, actor: Actor) -> usize {
        let thread = self.places.get(&actor).filter(|place| matches!(place, Thing::Thread(_)));
        self.touched.get(thread.unwrap_or(&Thing::Actor(actor))).copied().unwrap_or(0)
    }

    /// Notes that a thread moves, which may be its first move.
    fn start(&mut self, thread: Thread) {
        if self.touched.insert(Thing::Thread(thread), self.steps.len() - 1).is_none() {
            self.change(1, Thing::Crew(thread.into()), Thing::Thread(thread));
        }
    }

    fn place(&mut self, actor: Actor, to: Option<Thing>) {
        if let Some(from) = self.places.remove(&actor) {
            self.change(-1, from, Thing::Actor(actor));
        }
        if let Some(to) = to {
            self.places.insert(actor, to);
            self.change(1, to, Thing::Actor(actor));
        }
    }

    fn change(&mut self, amount: i64, holder: Thing, held: Thing) {
        let (change, now) = ((amount, self.id(holder), self.id(held)), self.steps.len() - 1);
        self.steps[now].changes.push(change);
        *self.levels.entry(holder).or_default() += amount;
        self.touched.insert(held, now);
    }

    fn id(&mut self, thing: Thing) -> usize {
        *self.ids.entry(thing).or_insert_with(|| {
            self.things.push(thing);
            self.things.len() - 1
        })
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
