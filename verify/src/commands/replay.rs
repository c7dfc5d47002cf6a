//! `poolproof replay`: reproduces a scenario's verdict on the real executor.

use poolproof_check::decide::{self, Budget, Verdict};
use poolproof_check::scenario::Scenario;
use poolproof_trace::{paragraph, printable};
use poolproof_verify::replay::{self, Difference, Replay, Sample};
use poolproof_verify::report::{Answer, Summary, json, text};
use serde_json::json;

use super::Exit;
use super::options::{Effort, Input};
use super::output::{self, Failure};

/// Reproduce a scenario's verdict on poolproof's Rust executor, under the shuttle model checker
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_arg("timeout", |arg| arg.default_value("60")))]
pub struct Args {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    effort: Effort,

    /// The seed for the random schedules on which a safe scenario is run
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

const AFTER_HELP: &str = "\
Exit codes:
  0  The scenario is safe, and the executor did not hang in any schedule that was tried.
  1  The executor hung.
  2  The input is invalid.
  3  The verdict was not reproduced: it depends on behaviour that only the JDK has, it uses a step
     that the executor lacks, or the run exceeded --timeout or --memory.";

/// The result of running the scenario on the real executor.
struct ReplayResult {
    /// The value of the JSON key `replay`.
    name: &'static str,
    detail: String,
    exit: Exit,
}

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let scenario = self.input.load()?.scenario;
        let (verdict, shown) = self.effort.spend(|budget| {
            let verdict = decide::check(&scenario, None, budget);
            let shown = reproduce(&scenario, &verdict, self.seed, budget);
            (verdict, shown)
        });
        let ReplayResult { name, detail, exit } = shown;
        if self.json {
            let verdict = Answer::of_verdict(&verdict).name();
            let result = json!({ "verdict": verdict, "replay": name, "detail": detail });
            output::stream(|out| json::line(out, &result))?;
        } else {
            let report = text::report(&Summary::of_verdict(&scenario, &verdict));
            let (bold, detail) = (anstyle::Style::new().bold(), paragraph("  ", "  ", &detail));
            output::print(&format!("{report}\n{bold}On the real executor{bold:#}\n{detail}"))?;
        }
        Ok(exit)
    }
}

fn reproduce(scenario: &Scenario, verdict: &Verdict, seed: u64, budget: &Budget) -> ReplayResult {
    let shown = |name, exit, detail| ReplayResult { name, detail, exit };
    let incomplete =
        |reason: &str| shown("incomplete", Exit::Unknown, format!("Not reproduced: {reason}."));
    let unsupported = |what: &str| {
        let detail =
            format!("Not reproduced: poolproof's executor does not support {}.", printable(what));
        shown("unsupported", Exit::Unknown, detail)
    };
    let bug = |exit, what: String| {
        shown("mismatch", exit, format!("{what}. This is a bug in poolproof; please report it."))
    };
    match verdict {
        Verdict::Unknown(_) => incomplete("there is no verdict to replay"),
        Verdict::Deadlock { trace, .. } => match replay::deadlock(scenario, trace, budget) {
            Replay::Deadlock { blocked, .. } => shown("deadlock", Exit::Found, reproduced(blocked)),
            Replay::NeedsJdk(why) => shown("needs-jdk", Exit::Unknown, needs_jdk(scenario, why)),
            Replay::Unsupported(what) => unsupported(&what),
            Replay::Mismatch(reason) => bug(Exit::Unknown, format!("Not reproduced: {reason}")),
            Replay::Incomplete(reason) => incomplete(&reason),
        },
        Verdict::Safe(_) => match replay::sample(scenario, seed, budget) {
            Sample::NoHang { schedules, clients } => {
                let detail = format!(
                    "No hang: all work ended in every schedule that shuttle tried (schedules: \
                     {schedules}, client threads: {clients}, seed: {seed}). This run is only a \
                     sample; the proof is the verdict above."
                );
                shown("no-hang", Exit::Success, detail)
            }
            Sample::Unsupported(what) => unsupported(&what),
            Sample::Failed(report) => bug(
                Exit::Found,
                format!("The scenario was proved safe, but failed with seed {seed}: {report}"),
            ),
            Sample::Incomplete(reason) => incomplete(&reason),
        },
    }
}

fn reproduced(blocked: usize) -> String {
    format!(
        "Reproduced: the executor followed the schedule above, and shuttle then reported a deadlock \
         in the predicted state (blocked threads, including idle workers: {blocked})."
    )
}

fn needs_jdk(scenario: &Scenario, difference: Difference) -> String {
    let (pool, jdk, ours) = match difference {
        Difference::ResolvesDropped(pool) => (
            pool,
            "drops a task, so a wait for that task never ends",
            "resolves a dropped task with an error",
        ),
        Difference::RejectsAfterShutdown(pool) => (
            pool,
            "silently drops a task that is submitted after shutdown",
            "rejects after shutdown, under every policy",
        ),
        Difference::NoGap(pool) => (
            pool,
            "has a worker that has finished one task and has not yet looked for the next",
            "finishes a task and takes the next in one step, unless a callback runs in between",
        ),
        Difference::NoRace(pool) => (
            pool,
            "has a submission that races with another, a shutdown or a worker's exit",
            "performs each of these operations under one lock",
        ),
        Difference::NoInterrupt(pool) => {
            (pool, "interrupts its workers when it is shut down", "never interrupts a worker")
        }
        Difference::NoEarlyResume(pool) => (
            pool,
            "has a task whose callback fires as soon as one child fails",
            "waits for every child",
        ),
    };
    let pool = printable(&scenario.pools[pool].name);
    format!(
        "This schedule needs the JDK. On the JDK, pool {pool} {jdk}, whereas poolproof's executor \
         {ours}. Run `poolproof export java` to reproduce the deadlock on a JVM."
    )
}
