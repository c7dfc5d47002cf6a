//! The data of the player. Its types, and the recorder's, are those that `page.js` declares.

use serde::Serialize;

use super::markup::isolated;
use super::recorder::{Recorder, Step, Thing};
use poolproof_check::scenario::{KindId, Limits, Role, Runtime, Scenario};
use poolproof_trace::wait_graph::WaitGraph;
use poolproof_trace::words::{Crew, Words, listed};
use poolproof_trace::{Trace, printable, stuck};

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

/// The player's data as JSON that cannot end its `<script>` element.
pub(super) fn data(words: &Words, scenario: &Scenario, trace: &Trace) -> String {
    let graph = WaitGraph::new(&trace.stuck);
    let mut recorder = Recorder::new(scenario);
    for &step in &trace.steps {
        recorder.record(step, plain(&words.step(step.thread, step.event)));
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
        (
            plain(&label(words, scenario, &graph, thing)),
            kinds.iter().position(|&it| Some(it) == kind),
        )
    };
    let data = Data {
        things: recorder.things.iter().map(thing).collect(),
        kinds: kinds.iter().map(|&kind| plain(&words.kind(kind))).collect(),
        trays: trays.collect(),
        steps: recorder.steps,
    };
    serde_json::to_string(&data).expect("the data has no maps").replace('<', "\\u003c")
}

/// Text for the script, which adds no markup: Unicode's isolates keep right-to-left names in place.
fn plain(text: &str) -> String {
    isolated(&printable(text), "\u{2068}", "\u{2069}")
}

/// Every tray that a trace may use, in the order of the page, with its capacity.
fn trays(scenario: &Scenario) -> impl Iterator<Item = (Thing, Option<u64>)> {
    let pools = scenario.pools.iter().enumerate().flat_map(|(id, pool)| {
        let Limits { max, queue, .. } = pool.limits;
        let slots = (queue != Limits::UNBOUNDED).then_some(queue as u64);
        let has_no_threads = matches!(pool.runtime, Some(Runtime::Unlimited | Runtime::Suspended));
        let workers = (!has_no_threads).then_some(max as u64);
        [(Thing::Crew(Crew::Workers(id)), workers), (Thing::Queue(id), slots)]
    });
    let permits = scenario.permits.iter().enumerate();
    let signals = scenario.signals.iter().enumerate();
    let signals =
        signals.map(|(id, it)| (Thing::Signal(id), it.capacity.filter(|_| it.per.is_empty())));
    let kinds = scenario.kinds.iter().enumerate();
    let clients = kinds.filter(|(_, kind)| matches!(kind.role, Role::Client { .. }));
    pools
        .chain(permits.map(|(id, permit)| (Thing::Permits(id), Some(permit.count))))
        .chain(signals)
        .chain([(Thing::Suspended, None), (Thing::Dropped, None)])
        .chain(clients.map(|(id, _)| (Thing::Crew(Crew::Clients(id)), None)))
}

fn label(words: &Words, scenario: &Scenario, graph: &WaitGraph, thing: Thing) -> String {
    match thing {
        Thing::Actor(actor) => words.actor(actor),
        Thing::Thread(thread) => words.thread(thread),
        Thing::Crew(crew) => words.crew(crew) + "s",
        Thing::Queue(pool) => format!("queue of {}", words.pool(pool)),
        Thing::Permits(permit) => format!("{} permits held", words.permit(permit)),
        Thing::Signal(id) if scenario.signals[id].per.is_empty() => {
            format!("signal {}", words.signal(id))
        }
        Thing::Signal(id) => format!("puts less takes, over every {}", words.signal(id)),
        Thing::Suspended => "suspended tasks".to_owned(),
        Thing::Dropped => "dropped tasks".to_owned(),
        Thing::Children(_) => "what it submitted".to_owned(),
        Thing::Nothing => "something that will time out".to_owned(),
        Thing::Want(want) => stuck::wanted(words, want, 1, 1),
        Thing::Verdict(group) => {
            let wanted = |&(want, fewest, most): &_| stuck::wanted(words, want, fewest, most);
            listed(&graph.groups[group].wants.iter().map(wanted).collect::<Vec<_>>())
        }
    }
}
