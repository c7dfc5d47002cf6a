//! Presents the results of `provoke` as an exit code, text, JSON, a web page and SARIF.

use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use poolproof_check::decide::Budget;
use poolproof_diagnose::{Frame, Role};
use poolproof_record::findings::Hazard;
use poolproof_trace::prose::{self, counted};
use poolproof_trace::{paragraph, printable};
use poolproof_verify::report::advice::AdviceReport;
use poolproof_verify::report::html::Page;
use poolproof_verify::report::{Answer, sarif};
use serde_json::{Value, json};

use super::real_size::RealSize;
use super::run::{Hang, RunOutcome};
use super::suspects::{SkipReason, Suspect};
use crate::commands::Exit;
use crate::commands::record::report::{headline as hazard_headline, loaded};

/// How many fixes are listed for each hang.
const MAX_FIXES: usize = 3;
/// The time limit for finding those fixes. `poolproof advise` can search for longer.
const FIX_SEARCH_TIME: Duration = Duration::from_secs(3);

const HANG: sarif::Rule = sarif::Rule {
    id: "provoked-hang",
    description: "The tests hung with this pool shrunk, and its real size is not proved safe.",
    level: "error",
};
const MINIMUM: sarif::Rule = sarif::Rule {
    id: "minimum-pool-size",
    description: "The tests hung with this pool shrunk, and its real size is proved safe.",
    level: "note",
};

/// One run of the tests with a pool shrunk, and its result.
pub struct ShrunkRun {
    pub suspect: Suspect,
    pub outcome: RunOutcome,
    /// The verdict at the pool's real size. It is present only if the run hung.
    pub real_size: Option<RealSize>,
    /// The titles of the best fixes that are proved for the real size.
    pub fixes: Vec<String>,
    /// The command that repeats the run.
    pub repeat: String,
}

/// Returns the titles of the best fixes for a hazard, proved at the load at which the hazard hangs.
pub fn fixes(hazard: &Hazard, budget: &Budget) -> Vec<String> {
    let Some((file, clients)) = loaded(hazard, None) else { return Vec::new() };
    let deadline = budget.deadline.min(Instant::now() + FIX_SEARCH_TIME);
    let advice = AdviceReport::for_clients(&file, clients, &Budget { deadline, ..*budget }).advice;
    advice.fixes.into_iter().take(MAX_FIXES).map(|fix| fix.title).collect()
}

/// Returns the load at which a hazard hangs, preferring a load that needs no race.
fn load(hazard: &Hazard) -> u64 {
    hazard.load_without_races.unwrap_or(hazard.load)
}

impl ShrunkRun {
    fn hang(&self) -> Option<(&Hang, &RealSize)> {
        let RunOutcome::Hung(hang) = &self.outcome else { return None };
        Some((hang, self.real_size.as_ref()?))
    }

    /// Returns whether the run hung and the pool's real size is not proved safe.
    fn may_hang_at_real_size(&self) -> bool {
        self.hang().is_some_and(|(_, real)| !matches!(real, RealSize::Safe { .. }))
    }

    /// Returns the status word that opens this run's part of the report, and the rest of that
    /// sentence.
    fn headline(&self) -> (&'static str, String) {
        let suspect = &self.suspect;
        let pool = suspect.label();
        let shrunk =
            format!("{pool} shrunk from {} to {}", suspect.real_size(), suspect.shrunk_size());
        match (&self.outcome, &self.real_size) {
            (_, Some(RealSize::Safe { needs })) => {
                let unit = if suspect.recorded.iter().all(|it| it.is_permit) {
                    "permit"
                } else {
                    "worker"
                };
                (
                    "SIZED SAFELY",
                    format!(
                        "{pool} needs at least {}, and has {}.",
                        counted(*needs, unit),
                        suspect.real_size()
                    ),
                )
            }
            (RunOutcome::Hung(_), _) => ("HUNG", format!("with {shrunk}.")),
            (RunOutcome::Passed, _) => ("PASSED", format!("with {shrunk}.")),
            (RunOutcome::Failed(status), _) => {
                ("FAILED", format!("with {shrunk}, but did not stall ({status})."))
            }
            (RunOutcome::NotShrunk, _) => (
                "NOT SHRUNK",
                format!("{pool}: this pool was not created when the tests ran again."),
            ),
            (RunOutcome::CutShort(why), _) => ("CUT SHORT", format!("with {shrunk}: {why}.")),
        }
    }

    /// Returns the title and the sentences of each section that describes a hang.
    fn sections(&self) -> Vec<(String, Vec<String>)> {
        let Some((hang, real)) = self.hang() else { return Vec::new() };
        let (shrunk, size) = (self.suspect.shrunk_size(), self.suspect.real_size());
        let at_real_size = match real {
            RealSize::Hangs(hazards) => hazards.iter().flat_map(describe).collect(),
            RealSize::Safe { .. } => vec![
                "This size is proved safe at any load, for the code paths that the tests ran."
                    .to_owned(),
            ],
            RealSize::Unknown(why) => vec![format!(
                "More load may also hang the pool at this size. That cannot be ruled out, because {why}."
            )],
        };
        let sections = [
            ("The test that was running".to_owned(), tests(hang)),
            (format!("The hang at size {shrunk}"), cycle(hang)),
            (format!("At the real size, {size}"), at_real_size),
            ("The best fixes".to_owned(), self.fixes.iter().map(|it| format!("{it}.")).collect()),
        ];
        sections.into_iter().filter(|(_, sentences): &(_, Vec<_>)| !sentences.is_empty()).collect()
    }

    fn json(&self) -> Value {
        let suspect = &self.suspect;
        let outcome = match self.outcome {
            RunOutcome::Hung(_) => "hung",
            RunOutcome::Passed => "passed",
            RunOutcome::Failed(_) => "failed",
            RunOutcome::NotShrunk => "not-shrunk",
            RunOutcome::CutShort(_) => "cut-short",
        };
        let hang = self.hang().map(|(hang, real)| {
            let (verdict, hangs_at, needs, why) = match real {
                RealSize::Hangs(hazards) => ("deadlock", hazards.first().map(load), None, None),
                RealSize::Safe { needs } => ("safe", None, Some(needs), None),
                RealSize::Unknown(why) => ("unknown", None, None, Some(why)),
            };
            let place = |it: sarif::Place| json!({ "function": it.function, "file": it.file, "line": it.line });
            json!({
                "tests": tests(hang),
                "cycle": cycle(hang),
                "waits_at": waiting_places(hang).into_iter().map(place).collect::<Vec<_>>(),
                "diagnosis": if let Hang::Jvm { diagnosed, .. } = hang { json!(diagnosed.json()) } else { Value::Null },
                "at_real_size": { "verdict": verdict, "hangs_at": hangs_at, "needs": needs, "why": why },
                "fixes": self.fixes,
            })
        });
        json!({
            "pool": suspect.name(),
            "class": suspect.holders[0].class,
            "made_at": suspect.place(),
            "real_size": suspect.real_size(),
            "shrunk_size": suspect.shrunk_size(),
            "outcome": outcome,
            "hang": hang,
            "repeat": self.repeat,
        })
    }
}

/// Describes how the program hangs at the pool's real size.
fn describe(hazard: &Hazard) -> Vec<String> {
    let verb = if hazard.assumptions.is_empty() { "hangs" } else { "may hang" };
    let lines = hazard.lines.iter().map(|line| format!("{} {}.", line.place, line.what));
    let guesses =
        hazard.assumptions.iter().map(|it| format!("This result depends on a guess about {it}."));
    [format!("The program {verb} {}", hazard_headline(hazard))]
        .into_iter()
        .chain(lines)
        .chain(guesses)
        .collect()
}

/// Returns the names of the tests that were running.
fn tests(hang: &Hang) -> Vec<String> {
    match hang {
        Hang::Jvm { tests, .. } => tests.iter().map(|frame| located(frame)).collect(),
        Hang::Rust(stall) => stall.tests.iter().filter(|name| *name != "main").cloned().collect(),
    }
}

fn located(frame: &Frame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!("{} ({file}:{line})", frame.name),
        _ => frame.name.clone(),
    }
}

/// Returns a sentence for each group of hung threads.
fn cycle(hang: &Hang) -> Vec<String> {
    match hang {
        Hang::Jvm { diagnosed, waiting, .. } => {
            let cycle = diagnosed.cycle().to_vec();
            let still = waiting.iter().map(|(thread, frame)| {
                format!("Thread {thread} makes no progress in {}.", located(frame))
            });
            if cycle.is_empty() { still.collect() } else { cycle }
        }
        // In a Rust pool's report, the first line is a heading. Each later sentence starts on a new
        // line and continues on lines that are indented by four spaces.
        Hang::Rust(stall) => {
            let body =
                stall.text.split_once('\n').map_or(&*stall.text, |it| it.1).replace("\n    ", " ");
            body.lines().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()).collect()
        }
    }
}

/// Returns the source lines at which the hung threads wait.
fn waiting_places(hang: &Hang) -> Vec<sarif::Place> {
    let message = "A thread waits here.".to_owned();
    match hang {
        Hang::Jvm { diagnosed, waiting, .. } => {
            let causes =
                diagnosed.diagnosis.in_role(Role::Cause).filter_map(|it| it.waits_in.as_ref());
            let mut frames: Vec<_> = causes.collect();
            if frames.is_empty() {
                frames.extend(waiting.iter().map(|(_, frame)| frame));
            }
            let place = |it: &Frame| {
                Some(sarif::Place {
                    file: it.file.clone()?,
                    line: it.line?,
                    function: it.name.clone(),
                    message: message.clone(),
                })
            };
            frames.into_iter().filter_map(|it| place(it)).collect()
        }
        Hang::Rust(stall) => {
            let place = |rest: &str| {
                let mut parts = rest.split(':');
                let (file, line) = (parts.next()?.to_owned(), parts.next()?.parse().ok()?);
                Some(sarif::Place { file, line, function: String::new(), message: message.clone() })
            };
            stall.text.split("waits at ").skip(1).filter_map(place).collect()
        }
    }
}

/// The results of all the shrunk runs, and the pools that were not shrunk.
pub struct Report {
    /// The runs, with the hangs that may also occur at the real size first.
    runs: Vec<ShrunkRun>,
    skipped: Vec<(String, SkipReason)>,
    failures: Vec<String>,
}

impl Report {
    pub fn new(
        mut runs: Vec<ShrunkRun>,
        skipped: Vec<(String, SkipReason)>,
        failures: Vec<String>,
    ) -> Self {
        runs.sort_by_key(|it| (!it.may_hang_at_real_size(), it.hang().is_none()));
        Self { runs, skipped, failures }
    }

    /// Returns the overall answer, its name in JSON, and the summary sentence.
    fn answer(&self) -> (Answer, &'static str, String) {
        let count =
            |is_so: fn(&ShrunkRun) -> bool| self.runs.iter().filter(|it| is_so(it)).count() as u64;
        let hung = count(ShrunkRun::may_hang_at_real_size);
        let tried =
            count(|it| !matches!(it.outcome, RunOutcome::NotShrunk | RunOutcome::CutShort(_)));
        let has = |why| self.skipped.iter().any(|it| it.1 == why);
        let missed_a_suspect = has(SkipReason::UnknownSizeField)
            || count(|it| matches!(it.outcome, RunOutcome::NotShrunk)) > 0;
        let no_proof = "This proves nothing about code paths that the tests did not run.";
        if hung > 0 {
            (
                Answer::Deadlock,
                "hang",
                format!("Shrinking hung the program in {} of {}.", hung, counted(tried, "run")),
            )
        } else if count(|it| matches!(it.outcome, RunOutcome::CutShort(_))) > 0 {
            (
                Answer::Unknown,
                "unknown",
                "At least one run was cut short, so the result is unknown.".to_owned(),
            )
        } else if tried > 0 && missed_a_suspect {
            (
                Answer::Unknown,
                "unknown",
                "At least one suspect pool was not shrunk, so the result is unknown.".to_owned(),
            )
        } else if tried > 0 {
            let runs = counted(tried, "shrunk run");
            (
                Answer::Safe,
                "none",
                format!("No hang that more load could cause was seen in {runs}. {no_proof}"),
            )
        } else if self.runs.is_empty()
            && self.failures.is_empty()
            && !missed_a_suspect
            && has(SkipReason::NeverWaits)
        {
            (Answer::Safe, "none", format!("No pool needed to be shrunk. {no_proof}"))
        } else {
            (
                Answer::Unknown,
                "unknown",
                "No pool could be shrunk, so this run shows nothing.".to_owned(),
            )
        }
    }

    pub fn exit(&self) -> Exit {
        self.answer().0.into()
    }

    /// Returns sentences that say what was not tried, and why.
    fn notes(&self) -> Vec<String> {
        let reasons = [
            (
                SkipReason::NeverWaits,
                "the recording saw no wait that could starve them (`--all` shrinks them anyway)",
            ),
            (SkipReason::Smallest, "they already have the smallest possible size"),
            (
                SkipReason::UnknownSizeField,
                "poolproof does not know which field holds their size (name it with `--libraries`)",
            ),
        ];
        let note = |(why, words): (SkipReason, &str)| {
            let names = self.skipped.iter().filter(|it| it.1 == why).map(|it| it.0.clone());
            let names = prose::all(names.collect::<std::collections::BTreeSet<_>>().into_iter())?;
            Some(format!("These pools were not shrunk, because {words}: {names}."))
        };
        self.failures.iter().cloned().chain(reasons.into_iter().filter_map(note)).collect()
    }

    pub fn text(&self) -> String {
        let (bold, mut text) = (Style::new().bold(), String::new());
        for run in &self.runs {
            let (word, rest) = run.headline();
            let colour = match run.outcome {
                _ if run.may_hang_at_real_size() => AnsiColor::Red,
                RunOutcome::Hung(_) | RunOutcome::Passed => AnsiColor::Green,
                _ => AnsiColor::Yellow,
            };
            let style = colour.on_default().bold();
            text += &paragraph(&format!("{style}{word}{style:#} "), "  ", &printable(&rest));
            for (title, sentences) in run.sections() {
                text += &format!("\n  {bold}{title}{bold:#}\n");
                text.extend(sentences.iter().map(|it| paragraph("  - ", "    ", &printable(it))));
            }
            if matches!(run.outcome, RunOutcome::Hung(_) | RunOutcome::Failed(_)) {
                text += &format!(
                    "\n  {bold}To repeat this run, for a debugger{bold:#}\n    {}\n\n",
                    run.repeat
                );
            }
        }
        text.extend(
            self.notes()
                .iter()
                .chain([&self.answer().2])
                .map(|it| paragraph("", "  ", &printable(it))),
        );
        text
    }

    pub fn json(&self) -> Value {
        let (_, verdict, summary) = self.answer();
        let runs: Vec<_> = self.runs.iter().map(ShrunkRun::json).collect();
        json!({ "verdict": verdict, "summary": summary, "runs": runs, "notes": self.notes() })
    }

    pub fn page(&self, command: &str) -> String {
        let (answer, verdict, summary) = self.answer();
        let mut page = Page::new(command, answer, verdict.to_uppercase(), summary);
        page.quotes(&self.json()["runs"].to_string());
        self.notes().iter().for_each(|note| page.note(note));
        for run in &self.runs {
            let ((word, rest), name) = (run.headline(), run.suspect.name());
            page.note(format!("{word} {rest}"));
            run.sections()
                .iter()
                .for_each(|(title, sentences)| page.list(&format!("{name}: {title}"), sentences));
            if let Some((hang, _)) = run.hang() {
                if let Hang::Jvm { diagnosed, .. } = hang {
                    let stacks = diagnosed.diagnosis.in_role(Role::Cause).flat_map(|it| &it.stacks);
                    for stack in stacks {
                        let frames: Vec<_> =
                            stack.frames.iter().map(|it| printable(&located(it))).collect();
                        page.code(
                            &format!("{name}: The stack of {}", stack.thread),
                            frames.join("\n"),
                        );
                    }
                }
                page.code(&format!("{name}: To repeat this run, for a debugger"), &run.repeat);
            }
        }
        page.render()
    }

    pub fn sarif(&self) -> Vec<sarif::Finding> {
        let finding = |run: &ShrunkRun| {
            let ((hang, _), (word, rest)) = (run.hang()?, run.headline());
            let sentences =
                run.sections().into_iter().map(|(title, it)| format!("{title}: {}", it.join(" ")));
            let made = &run.suspect.holders[0].frame;
            let message = "The pool is created here.".to_owned();
            let made = (made.file.clone().zip(made.line)).map(|(file, line)| sarif::Place {
                file,
                line,
                function: made.name.clone(),
                message,
            });
            Some(sarif::Finding {
                rule: if run.may_hang_at_real_size() { HANG } else { MINIMUM },
                message: [format!("{word} {rest}")]
                    .into_iter()
                    .chain(sentences)
                    .collect::<Vec<_>>()
                    .join("\n"),
                places: waiting_places(hang).into_iter().chain(made).collect(),
            })
        };
        self.runs.iter().filter_map(finding).collect()
    }
}
