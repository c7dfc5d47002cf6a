//! Writes a single Java source file that reproduces a scenario's verdict on a real JVM.
//!
//! The Java code is the same for every scenario, and interprets data that is embedded in text
//! blocks. `encode` writes the scenario and the predicted stuck state, and `script` writes the
//! trace. Names in that data are percent-encoded, so nothing that a user wrote can end a string or
//! form a `\u` escape.
//!
//! In the Java code, `Service`, `Pool` and `Actor` run the scenario on the JDK's classes. A
//! `Director` decides when each thread runs: `Steering` follows a trace to a deadlock, and `Stress`
//! runs a safe scenario at random. `Snapshot` describes the state in which the threads are stuck.

mod encode;
mod script;

use std::collections::HashSet;

use minijinja::{Environment, Value, context};

use encode::Encoder;
use poolproof_check::load::{self, Caps, Load};
use poolproof_check::scenario::Scenario;
use poolproof_trace::{Event, Trace};
use script::Script;

/// The Java classes that both a deadlock reproducer and a stress test contain.
const SERVICE: [&str; 5] = [
    include_str!("Service.java"),
    include_str!("Actor.java"),
    include_str!("Pool.java"),
    include_str!("Threads.java"),
    include_str!("Snapshot.java"),
];

/// Limits that keep a stress test to a few seconds.
const STRESS: Caps =
    Caps { threads: 1_000, tasks: 5_000_000, tasks_wanted: 100_000, rounds: 20, runs: 20 };
/// The maximum number of threads in a trace. Each becomes a real thread.
const THREADS: u64 = 100_000;
/// The maximum size of a trace's source text, in MiB. `javac` needs many times that much memory.
const MEBIBYTES: usize = 64;

/// Why no program was written.
#[derive(Debug, thiserror::Error)]
pub enum TooLarge {
    /// The deadlock needs more threads than a JVM can start.
    #[error(
        "the deadlock takes {0} threads, but a reproducer can start at most {THREADS}; \
         shrink the pools and the load with --set"
    )]
    Threads(u64),
    /// The deadlock's trace is too long to compile.
    #[error(
        "the deadlock's trace takes over {MEBIBYTES} MiB of Java, which is too much to compile; \
         shrink the queues, the fan-out and the load with --set"
    )]
    Text,
    /// The deadlock needs a race among more threads than a program can steer.
    #[error(
        "the deadlock needs three threads to see at the same instant that a pool has no workers, \
         but a reproducer can make only two threads do that"
    )]
    Race,
    /// Even a single request has too many tasks for a stress test.
    #[error(transparent)]
    Request(#[from] load::TooLarge),
}

/// Returns a program that steers real threads along `trace`. The program exits with 0 only if the
/// threads end in the trace's stuck state.
pub fn reproducer(scenario: &Scenario, trace: &Trace) -> Result<String, TooLarge> {
    let threads = threads(trace);
    if threads > THREADS {
        return Err(TooLarge::Threads(threads));
    }
    if !trace.stuck.unshown.is_empty() {
        return Err(TooLarge::Text);
    }
    // Each step's line takes more than 8 bytes, so a trace with more steps than this would be too
    // large anyway.
    let trace = &trace.in_single_steps((MEBIBYTES as u64) << 17).ok_or(TooLarge::Text)?;
    let encoder = Encoder::new(scenario);
    let script = Script::new(&encoder, trace);
    if script.has_three_rivals() {
        return Err(TooLarge::Race);
    }
    Ok(render(context! {
        director => include_str!("Steering.java"),
        scenario => string_expression(encoder.scenario())?,
        trace => string_expression(script.lines())?,
        hang => string_expression(encoder.stuck(&trace.stuck))?,
    }))
}

/// Returns a program that runs a bounded amount of the scenario's work, and exits with 0 when all
/// that work has ended.
pub fn stress_run(scenario: &Scenario) -> Result<String, TooLarge> {
    let encoder = Encoder::new(scenario);
    let load = Load::new(scenario, STRESS)?;
    Ok(render(context! {
        director => include_str!("Stress.java"),
        scenario => string_expression(encoder.scenario())?,
        load => string_expression(encoder.load(&load))?,
        runs => load.runs,
    }))
}

/// Returns a lower bound on the number of threads that a trace starts.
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

/// Returns a Java expression whose value is these ASCII lines. A string constant in a class file is
/// limited to 65,535 bytes, so the lines are split into several text blocks that are joined at run
/// time.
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
