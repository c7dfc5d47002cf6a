//! A trace as things that move between holders, so that the page's script needs no rules of pools.
//!
//! The types here are those that `page.js` declares.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use serde::Serialize;

use poolproof_check::scenario::{KindId, Limits, PermitId, PoolId, Role, Scenario};
use poolproof_trace::wait_graph::{WaitGraph, Want};
use poolproof_trace::words::{Crew, Words, listed};
use poolproof_trace::{Actor, Event, Outcome, Thread, Trace, TraceStep, printable, stuck};

/// Something that holds or is held. Threads and actors are held; most others are drawn as trays.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Thing {
    Actor(Actor),
    Thread(Thread),
    Crew(Crew),
    Queue(PoolId),
    Permits(PermitId),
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
struct Data {
    /// Only those that the trace has, so that few colours serve.
    kinds: Vec<String>,
    /// The label of each thing, and an actor's index in `kinds`.
    things: Vec<(String, Option<usize>)>,
    trays: Vec<Tray>,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Tray {
    thing: usize,
    capacity: Option<String>,
}

#[derive(Serialize)]
struct Step {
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

/// The player's data as JSON that cannot end its `<script>` element.
pub(super) fn data(words: &Words, scenario: &Scenario, trace: &Trace) -> String {
    let graph = WaitGraph::new(&trace.stuck);
    let mut recorder = Recorder::new(scenario);
    for &step in &trace.steps {
        recorder.record(step, printable(&words.step(step.thread, step.event)));
    }
    recorder.finish(&graph);

    let trays = trays(scenario).filter_map(|(thing, capacity)| {
        let capacity = capacity.map(|it| it.to_string());
        Some(Tray { thing: *recorder.ids.get(&thing)?, capacity })
    });
    let mut kinds = Vec::<KindId>::new();
    let thing = |&thing: &Thing| {
        let kind = if let Thing::Actor(actor) = thing { Some(actor.kind) } else { None };
        kinds.extend(kind.filter(|kind| !kinds.contains(kind)));
        (printable(&label(words, &graph, thing)), kinds.iter().position(|&it| Some(it) == kind))
    };
    let data = Data {
        things: recorder.things.iter().map(thing).collect(),
        kinds: kinds.iter().map(|&kind| printable(&words.kind(kind))).collect(),
        trays: trays.collect(),
        steps: recorder.steps,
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

fn label(words: &Words, graph: &WaitGraph, thing: Thing) -> String {
    match thing {
        Thing::Actor(actor) => words.actor(actor),
        Thing::Thread(thread) => words.thread(thread),
        Thing::Crew(crew) => words.crew(crew) + "s",
        Thing::Queue(pool) => format!("queue of {}", words.pool(pool)),
        Thing::Permits(permit) => format!("{} permits held", words.permit(permit)),
        Thing::Suspended => "suspended tasks".to_owned(),
        Thing::Dropped => "dropped tasks".to_owned(),
        Thing::Children(_) => "what it submitted".to_owned(),
        Thing::Nothing => String::new(),
        Thing::Want(want) => stuck::wanted(words, want, 1, 1),
        Thing::Verdict(group) => {
            let wanted = |&(want, fewest, most): &_| stuck::wanted(words, want, fewest, most);
            listed(&graph.groups[group].wants.iter().map(wanted).collect::<Vec<_>>())
        }
    }
}

struct Recorder<'a> {
    scenario: &'a Scenario,
    things: Vec<Thing>,
    ids: FxHashMap<Thing, usize>,
    places: FxHashMap<Actor, Thing>,
    parents: FxHashMap<Actor, Actor>,
    levels: FxHashMap<Thing, i64>,
    /// The last step in which each thing moved or changed.
    touched: FxHashMap<Thing, usize>,
    steps: Vec<Step>,
}

impl<'a> Recorder<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let (things, ids, places, parents, levels, touched, steps) = Default::default();
        Self { scenario, things, ids, places, parents, levels, touched, steps }
    }

    fn record(&mut self, TraceStep { thread, event }: TraceStep, text: String) {
        let id = self.id(Thing::Thread(thread));
        self.steps.push(Step { text, thread: id, changes: Vec::new(), waits: Vec::new() });
        match event {
            Event::Waited(actor) => {
                let children = Thing::Children(actor);
                let uncovered = self.levels.get(&children).copied().unwrap_or(0);
                self.pass(actor, children, (children, 0..=uncovered));
            }
            Event::Acquire(actor, id, _) => {
                let want = Want::Permit(id, 1);
                self.pass(actor, Thing::Want(want), self.gate(actor, want).1);
            }
            Event::Submit { actor, task, outcome, .. } if outcome != Outcome::Rejected => {
                self.parents.insert(task, actor);
                self.change(1, Thing::Children(actor), Thing::Actor(task));
            }
            Event::End(actor) => {
                if let Some(parent) = self.parents.remove(&actor) {
                    self.change(-1, Thing::Children(parent), Thing::Actor(actor));
                }
            }
            _ => {}
        }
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
                task,
                pool,
                outcome: Outcome::Queued { evicted, new_worker, .. },
                ..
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
            Event::Acquire(actor, id, _) => self.change(1, Thing::Permits(id), Thing::Actor(actor)),
            Event::Release(actor, id, _) => {
                self.change(-1, Thing::Permits(id), Thing::Actor(actor))
            }
            Event::Exit(_) => self.change(-1, Thing::Crew(thread.into()), Thing::Thread(thread)),
            _ => {}
        }
    }

    /// Notes what those who are stuck have waited for since they last moved.
    fn finish(&mut self, graph: &WaitGraph) {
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
        let below = |size: u64| 0..=i64::try_from(size).unwrap_or(i64::MAX) - 1;
        let gate = match want {
            Want::Child(..) | Want::Signal(..) | Want::Termination(_) => {
                return (Thing::Children(waiter), (Thing::Children(waiter), 0..=0));
            }
            Want::Permit(id, _) => (Thing::Permits(id), below(self.scenario.permits[id].count)),
            Want::Room(id, _) => {
                (Thing::Queue(id), below(self.scenario.pools[id].limits.queue as u64))
            }
        };
        (Thing::Want(want), gate)
    }

    /// Notes that `waiter` goes through a gate now, at which it has stood since it last moved.
    fn pass(&mut self, waiter: Actor, reason: Thing, gate: Gate) {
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
