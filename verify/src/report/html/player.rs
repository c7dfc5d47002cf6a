//! A trace as things that move between holders, so that the page's script needs no rules of pools.
//!
//! The types here are those that `page.js` declares.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use poolproof_check::scenario::{KindId, Limits, PermitId, PoolId, Role, Scenario};
use poolproof_trace::printable;
use poolproof_trace::words::{Crew, Words};
use poolproof_trace::{Actor, Event, Outcome, Thread, Trace, TraceStep};

/// Something that holds or is held. Threads and actors are held; the rest are drawn as trays.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Thing {
    Actor(Actor),
    Thread(Thread),
    Crew(Crew),
    Queue(PoolId),
    Permits(PermitId),
    Suspended,
    Dropped,
}

#[derive(Serialize)]
struct Data {
    kinds: Vec<String>,
    /// The label of each thing, and an actor's kind.
    things: Vec<(String, Option<KindId>)>,
    trays: Vec<Tray>,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Tray {
    thing: usize,
    capacity: Option<u64>,
}

#[derive(Serialize)]
struct Step {
    text: String,
    thread: usize,
    /// Whether it is put in or taken out, the holder, and what is held.
    changes: Vec<(bool, usize, usize)>,
}

/// The player's data as JSON that cannot end its `<script>` element.
pub(super) fn data(words: &Words, scenario: &Scenario, trace: &Trace) -> String {
    let mut recorder = Recorder::default();
    let steps = trace.steps.iter().map(|&step| Step {
        text: printable(&words.step(step.thread, step.event)),
        thread: recorder.id(Thing::Thread(step.thread)),
        changes: recorder.record(step),
    });
    let steps = steps.collect();
    let trays = trays(scenario)
        .filter_map(|(thing, capacity)| Some(Tray { thing: *recorder.ids.get(&thing)?, capacity }));
    let thing = |&thing: &Thing| {
        let kind = if let Thing::Actor(actor) = thing { Some(actor.kind) } else { None };
        (printable(&label(words, thing)), kind)
    };
    let data = Data {
        kinds: (0..trace.names.kinds.len()).map(|kind| printable(&words.kind(kind))).collect(),
        things: recorder.things.iter().map(thing).collect(),
        trays: trays.collect(),
        steps,
    };
    serde_json::to_string(&data).expect("the data has no maps").replace('<', "\\u003c")
}

/// Every tray that a trace may use, in the order of the page, with its capacity.
fn trays(scenario: &Scenario) -> impl Iterator<Item = (Thing, Option<u64>)> {
    let pools = scenario.pools.iter().enumerate().flat_map(|(id, pool)| {
        let Limits { max, queue, .. } = pool.limits;
        let slots = (queue != Limits::UNBOUNDED).then_some(queue as u64);
        [(Thing::Crew(Crew::Workers(id)), Some(max as u64)), (Thing::Queue(id), slots)]
    });
    let permits = scenario.permits.iter().enumerate();
    let kinds = scenario.kinds.iter().enumerate();
    let clients = kinds.filter(|(_, kind)| matches!(kind.role, Role::Client { .. }));
    pools
        .chain(permits.map(|(id, permit)| (Thing::Permits(id), Some(permit.count))))
        .chain([(Thing::Suspended, None), (Thing::Dropped, None)])
        .chain(clients.map(|(id, _)| (Thing::Crew(Crew::Clients(id)), None)))
}

fn label(words: &Words, thing: Thing) -> String {
    match thing {
        Thing::Actor(actor) => words.actor(actor),
        Thing::Thread(thread) => words.thread(thread),
        Thing::Crew(crew) => words.crew(crew) + "s",
        Thing::Queue(pool) => format!("queue of {}", words.pool(pool)),
        Thing::Permits(permit) => format!("{} permits held", words.permit(permit)),
        Thing::Suspended => "suspended tasks".to_owned(),
        Thing::Dropped => "dropped tasks".to_owned(),
    }
}

#[derive(Default)]
struct Recorder {
    things: Vec<Thing>,
    ids: FxHashMap<Thing, usize>,
    places: FxHashMap<Actor, Thing>,
    started: FxHashSet<Thread>,
    changes: Vec<(bool, usize, usize)>,
}

impl Recorder {
    fn record(&mut self, TraceStep { thread, event }: TraceStep) -> Vec<(bool, usize, usize)> {
        self.start(thread);
        match event {
            Event::Request(actor)
            | Event::Take(actor)
            | Event::Waited(actor)
            | Event::Help { task: actor, .. }
            | Event::Submit { task: actor, outcome: Outcome::RanInCaller, .. } => {
                self.place(actor, Some(Thing::Thread(thread)));
            }
            Event::Submit { task, outcome: Outcome::Started(worker), .. } => {
                self.start(worker);
                self.place(task, Some(Thing::Thread(worker)));
            }
            Event::Submit {
                task, pool, outcome: Outcome::Queued { evicted, new_worker }, ..
            } => {
                if let Some(oldest) = evicted {
                    self.place(oldest, Some(Thing::Dropped));
                }
                if let Some(worker) = new_worker {
                    self.start(worker);
                }
                self.place(task, Some(Thing::Queue(pool)));
            }
            Event::Submit { task, outcome: Outcome::Dropped, .. } => {
                self.place(task, Some(Thing::Dropped));
            }
            Event::End(actor) => self.place(actor, None),
            Event::Suspend(actor) => self.place(actor, Some(Thing::Suspended)),
            Event::Acquire(actor, id) => self.change(true, Thing::Permits(id), Thing::Actor(actor)),
            Event::Release(actor, id) => {
                self.change(false, Thing::Permits(id), Thing::Actor(actor))
            }
            Event::Exit(_) => self.change(false, Thing::Crew(thread.into()), Thing::Thread(thread)),
            Event::Submit { outcome: Outcome::Rejected, .. }
            | Event::Shutdown(..)
            | Event::Idle(_) => {}
        }
        std::mem::take(&mut self.changes)
    }

    fn start(&mut self, thread: Thread) {
        if self.started.insert(thread) {
            self.change(true, Thing::Crew(thread.into()), Thing::Thread(thread));
        }
    }

    fn place(&mut self, actor: Actor, to: Option<Thing>) {
        if let Some(from) = self.places.remove(&actor) {
            self.change(false, from, Thing::Actor(actor));
        }
        if let Some(to) = to {
            self.places.insert(actor, to);
            self.change(true, to, Thing::Actor(actor));
        }
    }

    fn change(&mut self, is_put: bool, holder: Thing, held: Thing) {
        let change = (is_put, self.id(holder), self.id(held));
        self.changes.push(change);
    }

    fn id(&mut self, thing: Thing) -> usize {
        *self.ids.entry(thing).or_insert_with(|| {
            self.things.push(thing);
            self.things.len() - 1
        })
    }
}
