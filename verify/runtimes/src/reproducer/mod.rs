//! A scenario as one Java source file, which shows its verdict on a real JVM.
//!
//! The Java code is the same for every scenario. What differs is data in text blocks, where names
//! are percent-encoded: nothing that a user wrote can end a string or form a `\u` escape.

mod script;
mod words;

use std::collections::HashSet;

use minijinja::{Environment, Value, context};

use poolproof_check::load::{self, Caps, Load};
use poolproof_check::scenario::Scenario;
use poolproof_trace::{Event, Trace};
use script::Script;
use words::Words;

/// The classes that both sorts of program have.
const SERVICE: [&str; 5] = [
    include_str!("Service.java"),
    include_str!("Actor.java"),
    include_str!("Pool.java"),
    include_str!("Threads.java"),
    include_str!("Snapshot.java"),
];

/// What a JVM gets through in seconds.
const STRESS: Caps =
    Caps { threads: 1_000, tasks: 5_000_000, tasks_wanted: 100_000, rounds: 20, runs: 20 };
/// The most threads in a trace: each is a real one.
const THREADS: u64 = 100_000;
/// The most bytes of a trace, which `javac` has to hold many times over.
const MEBIBYTES: usize = 64;

/// Why no program was written.
#[derive(Debug, thiserror::Error)]
pub enum TooLarge {
    /// The deadlock needs more threads than a JVM can start.
    #[error(
        "the deadlock takes {0} threads, and a reproducer may start {THREADS}; \
         shrink the pools and the load with --set"
    )]
    Threads(u64),
    /// Its trace is too long to compile.
    #[error(
        "the deadlock's trace takes over {MEBIBYTES} MiB of Java, which is too much to compile; \
         shrink the queues, the fan-out and the load with --set"
    )]
    Text,
    /// A stress run cannot make even one request.
    #[error(transparent)]
    Request(#[from] load::TooLarge),
}

/// A program that steers real threads along `trace`, and exits with 0 only if they end up in the
/// trace's stuck state.
pub fn reproducer(scenario: &Scenario, trace: &Trace) -> Result<String, TooLarge> {
    let threads = threads(trace);
    if threads > THREADS {
        return Err(TooLarge::Threads(threads));
    }
    if !trace.stuck.unshown.is_empty() {
        return Err(TooLarge::Text);
    }
    // The line of each step takes over 8 bytes, so a longer trace would be refused below.
    let trace = &trace.in_single_steps((MEBIBYTES as u64) << 17).ok_or(TooLarge::Text)?;
    let words = Words::new(scenario);
    Ok(render(context! {
        director => include_str!("Steering.java"),
        scenario => string_expression(words.scenario())?,
        trace => string_expression(Script::new(&words, trace).lines())?,
        hang => string_expression(words.stuck(&trace.stuck))?,
    }))
}

/// A program that runs a bounded amount of the scenario's work, and exits with 0 when all of it
/// has ended.
pub fn stress_run(scenario: &Scenario) -> Result<String, TooLarge> {
    let words = Words::new(scenario);
    let load = Load::new(scenario, STRESS)?;
    Ok(render(context! {
        director => include_str!("Stress.java"),
        scenario => string_expression(words.scenario())?,
        load => string_expression(words.load(&load))?,
        runs => load.runs,
    }))
}

/// How many threads a trace starts, at least.
fn threads(trace: &Trace) -> u64 {
    let moving: HashSet<_> = trace.steps.iter().map(|step| step.thread).collect();
    let warm = trace.steps.iter().map(|it| if let Event::Warm(_, n) = it.event { n } else { 0 });
    warm.fold(0, u64::saturating_add).max(moving.len().max(trace.stuck.threads.len()) as u64)
}

fn render(values: Value) -> String {
    let values = context! { service => SERVICE.join("\n"), ..values };
    let rendered = Environment::new().render_str(include_str!("Repro.java.jinja"), values);
    rendered.expect("the template is valid")
}

/// A Java expression for these ASCII lines. A class file holds no string constant over 65,535
/// bytes, so they are spread over text blocks that are joined at run time.
fn string_expression(lines: impl IntoIterator<Item = String>) -> Result<String, TooLarge> {
    const BLOCK_BYTES: usize = 60_000;
    const LINE_BYTES: usize = 1_000;
    const INDENT: &str = "        ";

    let mut source = String::from("String.join(\"\", \"\"\"\n");
    let mut block_start = 0;
    for line in lines {
        if source.len() + line.len() > MEBIBYTES << 20 {
            return Err(TooLarge::Text);
        }
        let mut rest = line.as_str();
        while !rest.is_empty() {
            if source.len() - block_start > BLOCK_BYTES {
                source += &format!("{INDENT}\"\"\", \"\"\"\n");
                block_start = source.len();
            }
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(LINE_BYTES));
            let continued = if rest.is_empty() { "" } else { "\\" };
            source += &format!("{INDENT}{piece}{continued}\n");
        }
    }
    Ok(source + INDENT + "\"\"\")")
}
