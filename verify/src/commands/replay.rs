//! `poolproof replay`.

use poolproof_check::decide::{self, Budget, Verdict};
use poolproof_check::scenario::Scenario;
use poolproof_trace::{paragraph, printable};
use poolproof_verify::replay::{self, Difference, Replay, Sample};
use poolproof_verify::report::{Answer, Summary, json, text};
use serde_json::json;

use super::Exit;
use super::options::{Effort, Input};
use super::output::{self, Failure};

/// Run a scenario on the real executor under shuttle, to see its verdict come true
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_arg("timeout", |arg| arg.default_value("60")))]
pub struct Args {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    effort: Effort,

    /// Picks the schedules that a safe scenario is tried on
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

const AFTER_HELP: &str = "\
Exit codes: 0 safe and never hung, 1 hung on the real executor, 2 bad input, 3 not shown (the trace
needs the JDK, a step has no counterpart, or the budget ran out).";

/// What the real executor showed.
struct Shown {
    /// As the JSON has it.
    name: &'static str,
    detail: String,
    exit: Exit,
}

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let scenario = self.input.load()?.scenario;
        let (verdict, shown) = self.effort.spend(|budget| {
            let verdict = decide::check(&scenario, None, budget);
            let shown = show(&scenario, &verdict, self.seed, budget);
            (verdict, shown)
        });
        let Shown { name, detail, exit } = shown;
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

fn show(scenario: &Scenario, verdict: &Verdict, seed: u64, budget: &Budget) -> Shown {
    let shown = |name, exit, detail| Shown { name, detail, exit };
    let incomplete =
        |reason: &str| shown("incomplete", Exit::Unknown, format!("Not shown: {reason}."));
    let unsupported = |what: &str| {
        let detail =
            format!("Not shown: this executor has no counterpart for {}.", printable(what));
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
                     {schedules}, client threads: {clients}, seed: {seed}). The verdict is the \
                     proof; this is a sample."
                );
                shown("no-hang", Exit::Success, detail)
            }
            Sample::Unsupported(what) => unsupported(&what),
            Sample::Failed(report) => bug(Exit::Found, format!("Seed {seed} gives: {report}")),
            Sample::Incomplete(reason) => incomplete(&reason),
        },
    }
}

fn reproduced(blocked: usize) -> String {
    format!(
        "Reproduced: once the steering ended, shuttle itself reported a deadlock, in the same stuck \
         state (blocked threads, idle workers included: {blocked})."
    )
}

fn needs_jdk(scenario: &Scenario, difference: Difference) -> String {
    let (pool, jdk, ours) = match difference {
        Difference::ResolvesDropped(pool) => (
            pool,
            "drops a task, and a wait for it lasts for ever",
            "resolves a dropped task with an error",
        ),
        Difference::RejectsAfterShutdown(pool) => (
            pool,
            "drops a task after its shutdown, and the submitter is not told",
            "rejects after shutdown, under every policy",
        ),
        Difference::NoGap(pool) => (
            pool,
            "has a worker whose task has ended, but which has not yet looked for the next",
            "does both in one step, unless a callback runs in between",
        ),
        Difference::NoRace(pool) => (
            pool,
            "has a submission that races with another, a shutdown or a worker's exit",
            "does each under one lock",
        ),
        Difference::NoInterrupt(pool) => {
            (pool, "interrupts its workers when it is shut down", "interrupts nothing")
        }
        Difference::NoEarlyResume(pool) => (
            pool,
            "has a task whose callback fires as soon as one child fails",
            "waits for every child",
        ),
    };
    let pool = printable(&scenario.pools[pool].name);
    format!(
        "This trace needs the JDK. There, {pool} {jdk}; this executor {ours}. `poolproof export \
         java` shows it on a JVM."
    )
}
