//! Builds the data for the player, which steps through a schedule in the browser. `page.js`
//! declares the same types.

use serde::Serialize;

use super::markup::isolated;
use super::movements::{Entity, Movements, Step};
use poolproof_check::scenario::{KindId, Limits, Role, Runtime, Scenario};
use poolproof_trace::wait_graph::WaitGraph;
use poolproof_trace::words::{ThreadGroup, Words, listed};
use poolproof_trace::{Event, Trace, printable, stuck};

#[derive(Serialize)]
struct Data {
    /// The names of the kinds that appear in the trace. Other kinds are omitted, so that fewer
    /// colours are needed.
    kinds: Vec<String>,
    /// The label of each entity. An actor also has its index in `kinds`.
    entities: Vec<(String, Option<usize>)>,
    panels: Vec<Panel>,
    steps: Vec<Step>,
    /// Waits are computed only after every `stride` steps, so the player stops only at those steps
    /// and at the end.
    stride: usize,
}

/// A holder that the page draws as a panel, such as a pool's threads, a queue or a set of permits.
#[derive(Serialize)]
struct Panel {
    entity: usize,
    capacity: Option<String>,
}

/// The maximum length of a schedule that gets a player. A longer schedule would overwhelm a
/// browser.
const MAX_STEPS: usize = 250_000;
/// The memory that one step takes while its page is written.
const BYTES_PER_STEP: usize = 2000;
/// The maximum number of times, over a whole schedule, that the model is asked whether a task is
/// blocked.
const MAX_QUERIES: usize = 3_000_000;
/// The memory that one such query takes if its answer differs from the previous answer.
const BYTES_PER_QUERY: usize = 200;

/// Returns the player's data as JSON, escaped so that it cannot close its `<script>` element.
/// Returns `None` if the schedule is too long for a browser or for `memory`, or if the trace does
/// not come from a scenario.
pub(super) fn data(
    words: &Words,
    scenario: &Scenario,
    trace: &Trace,
    memory: usize,
) -> Option<String> {
    let length = trace.steps.len();
    if !(1..=MAX_STEPS.min(memory / BYTES_PER_STEP)).contains(&length) {
        return None;
    }
    let is_new = |event| matches!(event, Event::Request(_) | Event::Submit { .. });
    let tasks = trace.steps.iter().filter(|step| is_new(step.event)).count();
    let queries = MAX_QUERIES.min(memory / BYTES_PER_QUERY);
    let stride = length.saturating_mul(tasks).div_ceil(queries).clamp(1, length);

    let (graph, mut movements) = (WaitGraph::new(&trace.stuck), Movements::new(scenario));
    trace.for_each_state(|done, blocked| {
        let step = trace.steps[done - 1];
        movements.record(step, plain(&words.step(step.thread, step.event)));
        if done == length {
            movements.set_stuck(&graph);
        } else if done % stride == 0 {
            movements.set_blocked(blocked());
        }
    });
    if movements.steps.is_empty() {
        return None;
    }

    let panels = panels(scenario).filter_map(|(entity, capacity)| {
        let capacity = capacity.map(|it| it.to_string());
        Some(Panel { entity: *movements.ids.get(&entity)?, capacity })
    });
    let mut kinds = Vec::<KindId>::new();
    let entity = |&entity: &Entity| {
        let kind = if let Entity::Actor(actor) = entity { Some(actor.kind) } else { None };
        kinds.extend(kind.filter(|kind| !kinds.contains(kind)));
        (
            plain(&label(words, scenario, &graph, entity)),
            kinds.iter().position(|&it| Some(it) == kind),
        )
    };
    let data = Data {
        entities: movements.entities.iter().map(entity).collect(),
        kinds: kinds.iter().map(|&kind| plain(&words.kind(kind))).collect(),
        panels: panels.collect(),
        steps: movements.steps,
        stride,
    };
    Some(serde_json::to_string(&data).expect("the data has no maps").replace('<', "\\u003c"))
}

/// Prepares text for the script. The script inserts no markup, so Unicode isolate characters keep
/// right-to-left names in place.
fn plain(text: &str) -> String {
    isolated(&printable(text), "\u{2068}", "\u{2069}")
}

/// Returns every panel that a trace can use, in page order, with its capacity.
fn panels(scenario: &Scenario) -> impl Iterator<Item = (Entity, Option<u64>)> {
    let pools = scenario.pools.iter().enumerate().flat_map(|(id, pool)| {
        let Limits { max, queue, .. } = pool.limits;
        let slots = (queue != Limits::UNBOUNDED).then_some(queue as u64);
        let has_no_threads = matches!(pool.runtime, Some(Runtime::Unlimited | Runtime::Suspended));
        let workers = (!has_no_threads).then_some(max as u64);
        [(Entity::ThreadGroup(ThreadGroup::Workers(id)), workers), (Entity::Queue(id), slots)]
    });
    let permits = scenario.permits.iter().enumerate();
    let signals = scenario.signals.iter().enumerate();
    let signals =
        signals.map(|(id, it)| (Entity::Signal(id), it.capacity.filter(|_| it.per.is_empty())));
    let kinds = scenario.kinds.iter().enumerate();
    let clients = kinds.filter(|(_, kind)| matches!(kind.role, Role::Client { .. }));
    pools
        .chain(permits.map(|(id, permit)| (Entity::Permits(id), Some(permit.count))))
        .chain(signals)
        .chain([(Entity::Suspended, None), (Entity::Dropped, None)])
        .chain(clients.map(|(id, _)| (Entity::ThreadGroup(ThreadGroup::Clients(id)), None)))
}

fn label(words: &Words, scenario: &Scenario, graph: &WaitGraph, entity: Entity) -> String {
    match entity {
        Entity::Actor(actor) => words.actor(actor),
        Entity::Thread(thread) => words.thread(thread),
        Entity::ThreadGroup(crew) => words.thread_group(crew) + "s",
        Entity::Queue(pool) => format!("queue of {}", words.pool(pool)),
        Entity::Permits(permit) => format!("{} permits held", words.permit(permit)),
        Entity::Signal(id) if scenario.signals[id].per.is_empty() => {
            format!("signal {}", words.signal(id))
        }
        Entity::Signal(id) => format!("puts minus takes, over every {}", words.signal(id)),
        Entity::Suspended => "suspended tasks".to_owned(),
        Entity::Dropped => "dropped tasks".to_owned(),
        Entity::Children => "its subtasks".to_owned(),
        Entity::Want(want) => stuck::wanted(words, want, 1, 1),
        Entity::Stuck(group) => {
            let wanted = |&(want, fewest, most): &_| stuck::wanted(words, want, fewest, most);
            listed(&graph.groups[group].wants.iter().map(wanted).collect::<Vec<_>>())
        }
    }
}
