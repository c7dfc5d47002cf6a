//! Formats results as JSON. `docs/commands.md` documents the keys.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

pub use super::json_trace::Steps;
use super::summary::{Answer, assumptions, bounds, method_name};
use poolproof_check::decide::{Coverage, Limit, Proof, SafeUpTo, Verdict};
use poolproof_check::scenario::{CaveatKind, Scenario};
use poolproof_trace::stuck;
use poolproof_trace::wait_graph::WaitGraph;
use poolproof_trace::words::Words;

/// One result. It serialises as an object with the entries of `keys`, followed by the trace if
/// there is one. A trace can be very long, so it is streamed.
#[derive(Serialize)]
pub struct Report<'a> {
    /// A JSON object, to which a command may add keys.
    #[serde(flatten)]
    pub keys: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<Steps<'a>>,
}

/// Returns the JSON for the result of `check`.
pub fn verdict<'a>(scenario: &Scenario, verdict: &'a Verdict) -> Report<'a> {
    let answer = Answer::of_verdict(verdict).name();
    let (mut keys, trace) = match verdict {
        Verdict::Safe(proof) => (merged(json!({ "verdict": answer }), scenario, proof), None),
        Verdict::Deadlock { method, trace } => {
            let stuck =
                stuck::grouped(&Words::new(trace), &WaitGraph::new(&trace.stuck), usize::MAX);
            let method = method_name(*method);
            let (race, times_out) = (trace.has_race(), !trace.stuck.timed.is_empty());
            let keys = json!({
                "verdict": answer, "method": method, "race": race, "times_out": times_out, "stuck": stuck,
            });
            (keys, Some(Steps(trace)))
        }
        Verdict::Unknown(coverage) => {
            (json!({ "verdict": answer, "method": null, "covered": covered(coverage) }), None)
        }
    };
    keys["warnings"] = warnings(scenario);
    Report { keys, trace }
}

/// Returns the JSON for the result of `limit`.
pub fn limit(scenario: &Scenario, limit: &Limit) -> Report<'static> {
    let (safe, stuck) = bounds(limit);
    let mut object = json!({
        "safe_up_to": safe.map(safe_up_to),
        "deadlocks_at": stuck,
        "clients": scenario.kinds[limit.clients].name,
    });
    if !limit.together_with.is_empty() {
        let names = limit.together_with.iter().map(|&table| &*scenario.kinds[table].name);
        object["together_with"] = names.collect();
    }
    if let Some((safe, stuck)) = limit.without_races.as_deref().map(bounds) {
        object["without_races"] =
            json!({ "safe_up_to": safe.map(safe_up_to), "deadlocks_at": stuck });
    }
    if let Some((_, proof)) = &limit.safe {
        object["proof"] = merged(json!({}), scenario, proof);
    }
    if Answer::of_limit(limit) == Answer::Unknown {
        object["covered"] = covered(&limit.coverage);
    }
    object["warnings"] = warnings(scenario);
    Report { keys: object, trace: None }
}

/// Returns the highest safe load as a number, or as `"any"`.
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

/// Returns the warnings about the scenario file, which accompany every verdict.
pub(super) fn warnings(scenario: &Scenario) -> Value {
    let caveats = scenario.caveats().into_iter().filter(|it| it.kind != CaveatKind::Assumption);
    caveats.map(|it| json!({ "kind": it.kind.name(), "text": it.text })).collect()
}

/// Adds the keys of a safe verdict to `object`.
fn merged(mut object: Value, scenario: &Scenario, proof: &Proof) -> Value {
    object["method"] = method_name(proof.method).into();
    object["any_load"] = proof.any_load.into();
    object["reasons"] = proof.reasons.clone().into();
    object["sheds_work"] = proof.sheds_work.iter().map(|&id| &*scenario.pools[id].name).collect();
    object["assumptions"] = assumptions(scenario).into();
    object
}

fn covered(coverage: &Coverage) -> Value {
    let attempt =
        |(method, how): &(_, String)| json!({ "method": method_name(*method), "how": how });
    coverage.attempts.iter().map(attempt).collect()
}
