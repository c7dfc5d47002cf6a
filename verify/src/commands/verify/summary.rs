//! What the command prints about each case.

use std::fmt::Write;

use anstyle::AnsiColor;
use poolproof_harness::{Outcome, Search};
use poolproof_proofs::Finding;
use poolproof_verify::report::json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::commands::Exit;

/// A finding, in a form that can pass from one process to another.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    status: Status,
    text: String,
    pub executions: u64,
    pub json: Value,
}

/// How a case ended. The variants are ordered from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Status {
    Expected,
    CutShort,
    Failed,
}

impl Summary {
    pub fn of(finding: &Finding) -> Self {
        let status = match finding.report.outcome {
            _ if finding.is_expected() => Status::Expected,
            Outcome::Incomplete(_) => Status::CutShort,
            _ => Status::Failed,
        };
        let executions = finding.report.coverage.executions;
        Self { status, text: finding.to_string(), executions, json: to_json(finding) }
    }
}

pub fn exit(summaries: &[Summary]) -> Exit {
    match summaries.iter().map(|summary| summary.status).max() {
        Some(Status::Expected) => Exit::Success,
        Some(Status::Failed) => Exit::Found,
        Some(Status::CutShort) | None => Exit::Unknown,
    }
}

pub fn to_text(summaries: &[Summary]) -> String {
    let mut out = String::from("Sizes are workers,queue,tasks,subtasks.\n\n");
    for Summary { status, text, .. } in summaries {
        let (word, colour) = match status {
            Status::Expected => ("ok", AnsiColor::Green),
            Status::CutShort => ("CUT", AnsiColor::Yellow),
            Status::Failed => ("FAIL", AnsiColor::Red),
        };
        let style = colour.on_default().bold();
        let gap = if text.lines().count() > 1 { "\n" } else { "" };
        let _ = write!(out, "{style}{word:4}{style:#} {text}{gap}");
    }
    let expected = summaries.iter().filter(|summary| summary.status == Status::Expected).count();
    let executions: u64 = summaries.iter().map(|summary| summary.executions).sum();
    let (out, all) = (out.trim_end(), summaries.len());
    format!("{out}\n\nAs expected: {expected} of {all}. Executions: {executions}.\n")
}

fn to_json(finding: &Finding) -> Value {
    let Finding { case, report } = finding;
    let (coverage, detail) = match report.coverage.search {
        Search::Exhaustive | Search::Loom => ("exhaustive", json!({})),
        Search::Bounded { preemptions } => ("bounded", json!({ "preemptions": preemptions })),
        Search::Pct { seed, .. } => ("sampled", json!({ "scheduler": "pct", "seed": seed })),
        Search::Random { seed, .. } => ("sampled", json!({ "scheduler": "random", "seed": seed })),
        Search::Replay(_) => ("replayed", json!({})),
    };
    let found = match &report.outcome {
        Outcome::Holds => json!({}),
        Outcome::Deadlock(deadlock) => {
            json!({ "message": deadlock.message, "trace": json::Steps(&deadlock.trace) })
        }
        Outcome::Violated { message, .. } | Outcome::Incomplete(message) => {
            json!({ "message": message })
        }
    };
    let common = json!({
        "invariant": case.invariant.id,
        "checker": case.search.checker(),
        "expected": case.invariant.expected(),
        "outcome": report.outcome.name(),
        "executions": report.coverage.executions,
        "exhaustive": report.is_proof(),
        "search": coverage,
        "size": case.size,
        "reached": report.coverage.reached,
        "limits": report.coverage.limits,
        "command": finding.command(),
    });
    let fields = [common, detail, found].map(|part| part.as_object().cloned().unwrap_or_default());
    Value::Object(fields.into_iter().flatten().collect())
}
