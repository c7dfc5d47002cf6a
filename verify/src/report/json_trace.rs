//! Formats the steps of a trace as JSON. `docs/commands.md` documents the keys.

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use poolproof_trace::{Actor, Cause, Event, Outcome, PoolId, Race, SignalAction, Trace};

/// A trace's steps, which serialise as a list of `{"actor", "event", ...}`.
pub struct Steps<'a>(pub &'a Trace);

#[derive(Default, Serialize)]
struct Step<'a> {
    actor: Label<'a>,
    event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<Label<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    evicted: Option<Label<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'static str>,
}

/// The name of an actor: `NAME#n` for a task or a request, or just the name of a pool.
#[derive(Default)]
struct Label<'a>(&'a str, Option<u64>);

impl Serialize for Label<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            // With `format_args!`, this line would take a third of the time that a long trace
            // needs.
            Self(name, Some(number)) => {
                serializer.serialize_str(&[name, "#", itoa::Buffer::new().format(number)].concat())
            }
            Self(name, None) => serializer.serialize_str(name),
        }
    }
}

impl Serialize for Steps<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (names, renumbered) = (&self.0.names, self.renumber_shared_names());
        let label = |actor: Actor| {
            Label(&names.kinds[actor.kind], Some(*renumbered.get(&actor).unwrap_or(&actor.number)))
        };
        let bare = |actor, event| Step { actor: label(actor), event, ..Step::default() };
        let named = |actor, event, name| Step { name: Some(name), ..bare(actor, event) };
        let of_pool = |pool: PoolId, event| Step {
            actor: Label(&names.pools[pool], None),
            event,
            ..Step::default()
        };
        let with_task = |task, step| Step { task: Some(label(task)), ..step };
        let with_count = |count, step| Step { count: Some(count), ..step };
        let with_outcome = |outcome, step| {
            let evicted =
                if let Outcome::Queued { evicted, .. } = outcome { evicted } else { None };
            Step { outcome: Some(outcome_name(outcome)), evicted: evicted.map(label), ..step }
        };
        let of_permits = |actor, event, id: usize, count| Step {
            count: Some(count).filter(|&count| count > 1),
            ..named(actor, event, &*names.permits[id])
        };
        serializer.collect_seq(self.0.steps.iter().map(|step| match step.event {
            Event::Request(actor) => bare(actor, "request"),
            Event::End(actor) => bare(actor, "end"),
            Event::Submit { actor, task, outcome, .. } => {
                with_outcome(outcome, with_task(task, bare(actor, "submit")))
            }
            Event::Resubmit { actor, pool, outcome } => {
                with_outcome(outcome, named(actor, "resubmit", &names.pools[pool]))
            }
            Event::Take(task) => bare(task, "take"),
            Event::Help { actor, task } => with_task(task, bare(actor, "help")),
            Event::Steal { actor, task } => with_task(task, bare(actor, "steal")),
            Event::Suspend(actor) => bare(actor, "suspend"),
            Event::Waited(actor) => bare(actor, "waited"),
            Event::GiveUp { actor, cause, fails } => {
                let outcome = Some(if fails { "fails" } else { "goes-on" });
                Step { outcome, cause: Some(cause_name(cause)), ..bare(actor, "give-up") }
            }
            Event::Fail(actor) => bare(actor, "fail"),
            Event::Branch(actor, index) => with_count(index as u64, bare(actor, "branch")),
            Event::Count(actor, count) => with_count(count, bare(actor, "count")),
            Event::Acquire(actor, id, count) => of_permits(actor, "acquire", id, count),
            Event::Release(actor, id, count) => of_permits(actor, "release", id, count),
            Event::Signal(actor, id, action, times) => Step {
                count: Some(times).filter(|&times| times > 1),
                ..named(actor, signal_event(action), &names.signals[id])
            },
            Event::Shutdown(actor, pool) => named(actor, "shutdown", &names.pools[pool]),
            Event::ShutdownNow(actor, pool) => named(actor, "shutdown-now", &names.pools[pool]),
            Event::Terminated(actor, pool) => named(actor, "terminated", &names.pools[pool]),
            Event::Unblocked(actor) => bare(actor, "unblocked"),
            Event::Warm(pool, count) => with_count(count, of_pool(pool, "warm")),
            Event::Spare(pool) => of_pool(pool, "spare"),
            Event::Race(pool, race) => {
                let step = Step { name: Some(race_name(race)), ..of_pool(pool, "race") };
                match race {
                    Race::Evicts(task) => Step { evicted: task.map(label), ..step },
                    Race::Withdraws(Some((task, outcome))) => {
                        with_outcome(outcome, with_task(task, step))
                    }
                    _ => step,
                }
            }
            Event::Idle(pool) => of_pool(pool, "idle"),
            Event::Exit(pool) => of_pool(pool, "exit"),
        }))
    }
}

fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Started(_) => "started",
        Outcome::Queued { .. } => "queued",
        Outcome::RanInCaller => "ran-in-caller",
        Outcome::Dropped => "dropped",
        Outcome::Rejected => "rejected",
        Outcome::Caught => "caught",
    }
}

/// These names have a prefix, because `take` already means that a worker takes a task from its
/// queue.
fn signal_event(action: SignalAction) -> &'static str {
    match action {
        SignalAction::Put => "signal-put",
        SignalAction::Take => "signal-take",
        SignalAction::Await => "signal-await",
    }
}

fn cause_name(cause: Cause) -> &'static str {
    match cause {
        Cause::TimeOut => "time-out",
        Cause::Interrupt => "interrupt",
        Cause::FailedChild => "failed-child",
    }
}

fn race_name(race: Race) -> &'static str {
    match race {
        Race::WillOffer => "will-offer",
        Race::FindsFull => "finds-full",
        Race::CountsWorker => "counts-worker",
        Race::FindsSaturated => "finds-saturated",
        Race::Evicts(_) => "evicts",
        Race::Rechecks { .. } => "rechecks",
        Race::Withdraws(_) => "withdraws",
        Race::Replenishes(_) => "replenishes",
        Race::Miscounts => "miscounts",
        Race::MissesWorker => "misses-worker",
        Race::MissesWakeUp => "misses-wake-up",
        Race::TimesOut => "times-out",
        Race::Stays => "stays",
        Race::ChecksQueue { .. } => "checks-queue",
    }
}

impl Steps<'_> {
    /// Renumbers the actors of a task kind and a client kind that have the same name. They share
    /// one sequence of numbers, so that `NAME#n` identifies one actor.
    fn renumber_shared_names(&self) -> FxHashMap<Actor, u64> {
        let kinds = &self.0.names.kinds;
        let same_name =
            |kind: usize| (0..kinds.len()).find(|&it| it != kind && kinds[it] == kinds[kind]);
        let counters: Vec<_> =
            (0..kinds.len()).map(|kind| Some(same_name(kind)?.min(kind))).collect();
        let (mut counts, mut numbers) = (vec![0; kinds.len()], FxHashMap::default());
        for step in &self.0.steps {
            if let Event::Request(new) | Event::Submit { task: new, .. } = step.event
                && let Some(counter) = counters[new.kind]
            {
                counts[counter] += 1;
                numbers.insert(new, counts[counter]);
            }
        }
        numbers
    }
}
