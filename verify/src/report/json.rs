//! Results as JSON. The keys are those of `docs/commands.md`.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::summary::{Answer, bounds, method_name};
use poolproof_check::decide::{Coverage, Limit, Proof, SafeUpTo, Verdict};
use poolproof_check::scenario::Scenario;
use poolproof_trace::stuck;
use poolproof_trace::wait_graph::WaitGraph;
use poolproof_trace::words::Words;
use poolproof_trace::{Actor, Event, Outcome, Trace};

/// One result. It serialises as an object with `keys`, and then any `trace`, which is streamed.
#[derive(Serialize)]
pub struct Report<'a> {
    /// An object, to which a command may add.
    #[serde(flatten)]
    pub keys: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<Steps<'a>>,
}

/// What a check found.
pub fn verdict<'a>(scenario: &Scenario, verdict: &'a Verdict) -> Report<'a> {
    let answer = Answer::of_verdict(verdict).name();
    let (keys, trace) = match verdict {
        Verdict::Safe(proof) => (merged(json!({ "verdict": answer }), scenario, proof), None),
        Verdict::Deadlock { method, trace } => {
            let stuck =
                stuck::grouped(&Words::new(trace), &WaitGraph::new(&trace.stuck), usize::MAX);
            let method = method_name(*method);
            (json!({ "verdict": answer, "method": method, "stuck": stuck }), Some(Steps(trace)))
        }
        Verdict::Unknown(coverage) => {
            (json!({ "verdict": answer, "method": null, "covered": covered(coverage) }), None)
        }
    };
    Report { keys, trace }
}

/// What is known of a limit.
pub fn limit(scenario: &Scenario, limit: &Limit) -> Report<'static> {
    let (safe, stuck) = bounds(limit);
    let mut object = json!({
        "safe_up_to": safe.map(safe_up_to),
        "deadlocks_at": stuck,
        "clients": scenario.kinds[limit.clients].name,
    });
    if let Some((_, proof)) = &limit.safe {
        object["proof"] = merged(json!({}), scenario, proof);
    }
    if Answer::of_limit(limit) == Answer::Unknown {
        object["covered"] = covered(&limit.coverage);
    }
    Report { keys: object, trace: None }
}

/// A number, or `"any"`.
pub fn safe_up_to(load: SafeUpTo) -> Value {
    match load {
        SafeUpTo::Load(load) => load.into(),
        SafeUpTo::Any => "any".into(),
    }
}

/// Writes any value on one line.
pub fn line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    // serde_json writes a few bytes at a time, which is slow through `dyn Write`.
    let mut out = io::BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

fn merged(mut object: Value, scenario: &Scenario, proof: &Proof) -> Value {
    object["method"] = method_name(proof.method).into();
    object["any_load"] = proof.any_load.into();
    object["reasons"] = proof.reasons.clone().into();
    object["sheds_work"] = proof.sheds_work.iter().map(|&id| &*scenario.pools[id].name).collect();
    object
}

fn covered(coverage: &Coverage) -> Value {
    let attempt =
        |(method, how): &(_, String)| json!({ "method": method_name(*method), "how": how });
    coverage.attempts.iter().map(attempt).collect()
}

/// A trace's steps, which serialise as a list of `{"actor", "event", ...}`.
pub struct Steps<'a>(pub &'a Trace);

#[derive(Serialize)]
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
}

/// `NAME#n`, or a pool's bare name.
struct Label<'a>(&'a str, Option<u64>);

impl Serialize for Label<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self(name, Some(number)) => serializer.collect_str(&format_args!("{name}#{number}")),
            Self(name, None) => serializer.serialize_str(name),
        }
    }
}

impl Serialize for Steps<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (names, renumbered) = (&self.0.names, self.namesakes());
        let label = |actor: Actor| {
            Label(&names.kinds[actor.kind], Some(*renumbered.get(&actor).unwrap_or(&actor.number)))
        };
        let bare = |actor, event| Step {
            actor,
            event,
            task: None,
            outcome: None,
            evicted: None,
            name: None,
        };
        let named = |actor, event, name| Step { name: Some(name), ..bare(label(actor), event) };
        serializer.collect_seq(self.0.steps.iter().map(|step| match step.event {
            Event::Request(actor) => bare(label(actor), "request"),
            Event::End(actor) => bare(label(actor), "end"),
            Event::Submit { actor, task, outcome, .. }
            | Event::Resubmit { actor: actor @ task, outcome, .. } => {
                let event =
                    if let Event::Submit { .. } = step.event { "submit" } else { "resubmit" };
                let (outcome, evicted) = match outcome {
                    Outcome::Started(_) => ("started", None),
                    Outcome::Queued { evicted, .. } => ("queued", evicted.map(label)),
                    Outcome::RanInCaller => ("ran-in-caller", None),
                    Outcome::Dropped => ("dropped", None),
                    Outcome::Rejected => ("rejected", None),
                    Outcome::Caught => ("caught", None),
                };
                let (task, outcome) = (Some(label(task)), Some(outcome));
                Step { task, outcome, evicted, ..bare(label(actor), event) }
            }
            Event::Take(task) => bare(label(task), "take"),
            Event::Help { actor, task } => {
                Step { task: Some(label(task)), ..bare(label(actor), "help") }
            }
            Event::Suspend(actor) => bare(label(actor), "suspend"),
            Event::Waited(actor) => bare(label(actor), "waited"),
            Event::Acquire(actor, permit, _) => named(actor, "acquire", &*names.permits[permit]),
            Event::Release(actor, permit, _) => named(actor, "release", &names.permits[permit]),
            Event::Shutdown(actor, pool) => named(actor, "shutdown", &names.pools[pool]),
            Event::Steal { actor, task } => {
                Step { task: Some(label(task)), ..bare(label(actor), "steal") }
            }
            Event::GiveUp { actor, fails, .. } => {
                let outcome = Some(if fails { "fails" } else { "goes-on" });
                Step { outcome, ..bare(label(actor), "give-up") }
            }
            Event::Fail(actor) => bare(label(actor), "fail"),
            Event::Branch(actor, _) => bare(label(actor), "branch"),
            Event::Count(actor, _) => bare(label(actor), "count"),
            Event::Signal(actor, id, action) => named(actor, action.name(), &names.signals[id]),
            Event::ShutdownNow(actor, pool) => named(actor, "shutdown-now", &names.pools[pool]),
            Event::Terminated(actor, pool) => named(actor, "terminated", &names.pools[pool]),
            Event::Unblocked(actor) => bare(label(actor), "unblocked"),
            Event::Warm(pool, _) => bare(Label(&names.pools[pool], None), "warm"),
            Event::Spare(pool) => bare(Label(&names.pools[pool], None), "spare"),
            Event::Race(pool, _) => bare(Label(&names.pools[pool], None), "race"),
            Event::Idle(pool) => bare(Label(&names.pools[pool], None), "idle"),
            Event::Exit(pool) => bare(Label(&names.pools[pool], None), "exit"),
        }))
    }
}

impl Steps<'_> {
    /// Tasks and requests that share a name share one count, so that `NAME#n` is one actor.
    fn namesakes(&self) -> FxHashMap<Actor, u64> {
        let kinds = &self.0.names.kinds;
        let twin =
            |kind: usize| (0..kinds.len()).find(|&it| it != kind && kinds[it] == kinds[kind]);
        let counters: Vec<_> = (0..kinds.len()).map(|kind| Some(twin(kind)?.min(kind))).collect();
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
