//! Turns a verdict or a limit into the sentences that the text report and the web page share.

use poolproof_check::decide::{Coverage, Limit, Method, Proof, SafeUpTo, Verdict};
use poolproof_check::model::peak_load;
use poolproof_check::scenario::{
    Caveat, CaveatKind, Grow, Kind, Limits, Policy, Role, Runtime, Scenario, Step, Wait,
    policy_name,
};
use poolproof_trace::prose::{self, counted};
use poolproof_trace::words::{ThreadGroup, listed, qualified};
use poolproof_trace::{Need, Trace, explanation};

/// The overall answer of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The scenario is proved safe.
    Safe,
    /// A schedule that deadlocks was found.
    Deadlock,
    /// There is neither a proof nor a deadlock. For a limit, some loads are undecided.
    Unknown,
}

/// The sentences that describe a result. The explanation of a deadlock is generated separately,
/// from `trace`.
pub struct Summary<'a> {
    /// The answer.
    pub answer: Answer,
    /// The rest of the first line, after the answer.
    pub(super) headline: String,
    /// The sentences directly under the first line.
    pub notes: Vec<String>,
    /// The deadlock, if there is one.
    pub trace: Option<&'a Trace>,
    /// Whether the deadlock involves a pool or permit whose settings a recording only guessed.
    pub rests_on_guess: bool,
    /// The remaining sections, each with a title and sentences.
    pub(super) sections: Vec<(&'static str, Vec<String>)>,
}

impl Answer {
    /// Returns "safe", "deadlock" or "unknown".
    pub fn name(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::Deadlock => "deadlock",
            Self::Unknown => "unknown",
        }
    }

    /// The answer of a check.
    pub fn of_verdict(verdict: &Verdict) -> Self {
        match verdict {
            Verdict::Safe(_) => Self::Safe,
            Verdict::Deadlock { .. } => Self::Deadlock,
            Verdict::Unknown(_) => Self::Unknown,
        }
    }

    /// The answer of a search for the limit. It is `Safe` if every load is safe, `Deadlock` if the
    /// lowest load that deadlocks is known exactly, and `Unknown` otherwise.
    pub fn of_limit(limit: &Limit) -> Self {
        match bounds(limit) {
            (Some(SafeUpTo::Any), _) => Self::Safe,
            (_, Some(0)) => Self::Deadlock,
            (Some(SafeUpTo::Load(safe)), Some(stuck)) if safe == stuck - 1 => Self::Deadlock,
            _ => Self::Unknown,
        }
    }
}

/// Returns the highest load that is proved safe, and the lowest load that is known to deadlock.
pub(super) fn bounds(limit: &Limit) -> (Option<SafeUpTo>, Option<u64>) {
    let stuck = limit.deadlock.as_ref().map(|&(load, ..)| load);
    let safe = limit.safe.as_ref().map(|&(load, _)| load);
    (safe, stuck)
}

/// The name of a method, as `--method` takes it.
pub fn method_name(method: Method) -> &'static str {
    match method {
        Method::Counting => "counting",
        Method::Guided => "guided",
        Method::Search => "search",
    }
}

fn by(method: Method) -> &'static str {
    match method {
        Method::Counting => "by counting",
        Method::Guided => "by guided search",
        Method::Search => "by exhaustive search",
    }
}

impl<'a> Summary<'a> {
    /// Summarises the result of `check`.
    pub fn of_verdict(scenario: &Scenario, verdict: &'a Verdict) -> Self {
        let load = load(scenario);
        let mut summary = Self::new(scenario, Answer::of_verdict(verdict));
        match verdict {
            Verdict::Safe(proof) if proof.any_load => {
                summary.headline = format!("at any load (proved {})", by(proof.method));
                summary.add_proof(scenario, proof);
            }
            Verdict::Safe(proof) => {
                summary.headline = format!("with {load} (proved {})", by(proof.method));
                summary.notes.push("For higher loads, run `poolproof limit`.".to_owned());
                summary.add_proof(scenario, proof);
            }
            Verdict::Deadlock { method, trace } => {
                summary.headline = format!("with {load} (found {})", by(*method));
                summary.notes.extend(smaller_load(scenario, trace));
                summary.add_deadlock(scenario, trace);
            }
            Verdict::Unknown(coverage) => {
                summary.headline = format!("with {load}: {UNDECIDED}");
                summary.add_coverage(coverage);
            }
        }
        summary
    }

    /// Summarises the result of `limit`. If a race lowers the limit, the headline gives the load
    /// that deadlocks without the race, because that is the hang which users are likely to see.
    pub fn of_limit(scenario: &Scenario, limit: &'a Limit) -> Self {
        let is_joint = !limit.together_with.is_empty();
        let table = if is_joint { "" } else { &scenario.kinds[limit.clients].name };
        let noun = qualified(table, "request");
        let requests = |load| format!("{} at once", counted(load, &noun));
        let mut summary = Self::new(scenario, Answer::of_limit(limit));
        let mut first_undecided = 0;
        match &limit.safe {
            Some((SafeUpTo::Any, proof)) => {
                summary.headline =
                    format!("with any number of {noun}s (proved {})", by(proof.method));
                summary.add_proof(scenario, proof);
            }
            Some((SafeUpTo::Load(0), _)) => first_undecided = 1,
            Some((SafeUpTo::Load(load), proof)) => {
                first_undecided = load.saturating_add(1);
                let (load, method) = (requests(*load), by(proof.method));
                summary.notes.push(format!("Safe with up to {load} (proved {method})."));
                summary.notes.extend(lost_work(scenario, proof));
            }
            None => {}
        }
        if let Some((load, method, trace)) = &limit.deadlock {
            let (load, method) = (requests(*load), by(*method));
            let race_free = limit.without_races.as_deref();
            let higher = race_free
                .and_then(|it| it.deadlock.as_ref())
                .filter(|it| Some(it.0) > bounds(limit).1);
            if let (Answer::Deadlock, Some((race_free_load, race_free_method, _))) =
                (summary.answer, higher)
            {
                summary.headline =
                    format!("with {} (found {})", requests(*race_free_load), by(*race_free_method));
                let remarks = explanation::remarks(trace).into_iter().take(1);
                let rare = format!("More rarely, with {load} (found {method}).");
                summary
                    .notes
                    .insert(0, [rare].into_iter().chain(remarks).collect::<Vec<_>>().join(" "));
            } else if summary.answer == Answer::Deadlock {
                summary.headline = format!("with {load} (found {method})");
            } else {
                summary.headline =
                    format!("limit: the first deadlock takes {first_undecided} to {load}");
                summary.notes.push(format!("Deadlock with {load} (found {method})."));
            }
            let headline_deadlock = higher.filter(|_| summary.answer == Answer::Deadlock);
            if headline_deadlock.is_none() {
                summary.notes.extend(race_free.and_then(|race_free| match bounds(race_free) {
                    (_, Some(load)) => {
                        Some(format!("Without a race it deadlocks with {}.", requests(load)))
                    }
                    (Some(SafeUpTo::Any), _) => {
                        Some(format!("Without a race it is safe with any number of {noun}s."))
                    }
                    (Some(SafeUpTo::Load(load)), _) => {
                        Some(format!("Without a race it is safe with up to {}.", requests(load)))
                    }
                    (None, None) => None,
                }));
            }
            summary
                .add_deadlock(scenario, headline_deadlock.map_or(trace, |race_free| &race_free.2));
        } else if summary.answer == Answer::Unknown {
            summary.headline =
                format!("with {first_undecided} or more {noun}s at once: {UNDECIDED}");
        }
        if summary.answer == Answer::Unknown {
            summary.add_coverage(&limit.coverage);
        }
        if is_joint {
            let names = limit.tables().map(|table| scenario.kinds[table].name.clone());
            summary.notes.push(format!(
                "This load applies to each of the client tables {}. To vary one client table only, name it with --clients.",
                listed(&names.collect::<Vec<_>>())
            ));
        }
        if clients(scenario).count() > limit.tables().count() {
            summary.notes.push("The other client tables stay as written.".to_owned());
        }
        summary
    }

    fn new(scenario: &Scenario, answer: Answer) -> Self {
        let (headline, sections) = Default::default();
        Self {
            answer,
            headline,
            notes: warnings(scenario),
            trace: None,
            rests_on_guess: false,
            sections,
        }
    }

    fn add_deadlock(&mut self, scenario: &Scenario, trace: &'a Trace) {
        self.trace = Some(trace);
        self.rests_on_guess = rests_on_guess(scenario, trace);
        self.notes.extend(unused_workers(scenario, trace));
    }

    fn add_proof(&mut self, scenario: &Scenario, proof: &Proof) {
        self.sections.extend([
            ("Why", callbacks(scenario).into_iter().chain(proof.reasons.clone()).collect()),
            ("Work may be lost", lost_work(scenario, proof)),
            ("Assuming that", assumptions(scenario)),
        ]);
        self.sections.retain(|(_, sentences)| !sentences.is_empty());
    }

    fn add_coverage(&mut self, coverage: &Coverage) {
        let advice =
            "Raise --timeout or --memory, or use --set to check the scenario with smaller sizes.";
        self.notes.push(advice.to_owned());
        let attempts = coverage.attempts.iter();
        let attempts: Vec<_> =
            attempts.map(|(m, how)| format!("{}: {how}", method_name(*m))).collect();
        if !attempts.is_empty() {
            self.sections.push(("What was covered", attempts));
        }
    }
}

/// Returns whether the deadlock involves a pool or permit that a recorded scenario lists under
/// `guesses`.
fn rests_on_guess(scenario: &Scenario, trace: &Trace) -> bool {
    let key = |section, name: &String| format!("{section}.{}", toml_edit::Key::new(name));
    let queues = trace.stuck.queues.iter().zip(&scenario.pools).filter(|it| !it.0.is_empty());
    let needs = trace.stuck.threads.iter().filter_map(|thread| match thread.needs {
        Need::Permit(permit, _) => Some(key("permits", &scenario.permits[permit].name)),
        Need::Room { pool, .. } => Some(key("pools", &scenario.pools[pool].name)),
        Need::Children(_) | Need::Signal(..) | Need::Termination(_) => None,
    });
    let mut keys = queues.map(|(_, pool)| key("pools", &pool.name)).chain(needs);
    scenario.source.recorded && keys.any(|key| scenario.source.guesses.contains(&key))
}

const UNDECIDED: &str = "no deadlock found, and no proof";

/// Returns the warnings that accompany every verdict on this file: likely mistakes, guessed values,
/// and the limits of a recording.
pub(super) fn warnings(scenario: &Scenario) -> Vec<String> {
    let sentence = |Caveat { kind, text }| match kind {
        CaveatKind::LikelyMistake => Some(format!("Check the file: {text}")),
        CaveatKind::Unattributed | CaveatKind::Recording | CaveatKind::Guess => Some(text),
        CaveatKind::Assumption => None,
    };
    scenario.caveats().into_iter().filter_map(sentence).collect()
}

/// Returns the conditions that the real code must meet for a proof to apply to it.
pub(super) fn assumptions(scenario: &Scenario) -> Vec<String> {
    let general = "The file lists every blocking call and every use of these pools, I/O always ends, and new threads can always be started.";
    let own = scenario.caveats().into_iter().filter(|it| it.kind == CaveatKind::Assumption);
    own.map(|it| it.text).chain([general.to_owned()]).collect()
}

/// Returns the name, `count` and `rounds` of each client table.
fn clients(scenario: &Scenario) -> impl Iterator<Item = (&str, u64, Option<u64>)> {
    scenario.kinds.iter().filter_map(|kind| match kind.role {
        Role::Client { count, rounds } => Some((&*kind.name, count, rounds)),
        Role::Task { .. } => None,
    })
}

/// Describes the scenario's load, as in "up to 200 handler requests at once and 2 batch threads
/// making 5 requests each".
fn load(scenario: &Scenario) -> String {
    let parts = clients(scenario).map(|(name, count, rounds)| match rounds {
        None => {
            let up_to = if count > 1 { "up to " } else { "" };
            format!("{up_to}{} at once", counted(count, &qualified(name, "request")))
        }
        Some(rounds) => {
            let (threads, each) =
                (qualified(name, "thread"), if count == 1 { "" } else { " each" });
            format!("{} making {}{each}", counted(count, &threads), counted(rounds, "request"))
        }
    });
    listed(&parts.collect::<Vec<_>>())
}

/// Returns a note if the trace deadlocks with fewer concurrent requests than the scenario allows.
fn smaller_load(scenario: &Scenario, trace: &Trace) -> Option<String> {
    let kinds = scenario.kinds.iter().enumerate();
    let tables = kinds.filter(|(_, kind)| matches!(kind.role, Role::Client { .. }));
    let peak: u64 = tables.map(|(kind, _)| peak_load(trace, kind)).sum();
    let allowed = clients(scenario).fold(0, |sum: u64, (_, count, _)| sum.saturating_add(count));
    (peak < allowed)
        .then(|| format!("This schedule needs only {} at once.", counted(peak, "request")))
}

/// If a pool is stuck with fewer workers than its `max`, returns a note that explains why the pool
/// does not grow.
fn unused_workers(scenario: &Scenario, trace: &Trace) -> Option<String> {
    scenario.pools.iter().zip(&trace.stuck.queues).enumerate().find_map(|(id, (pool, queue))| {
        let crews = trace.stuck.threads.iter().map(|stuck| ThreadGroup::from(stuck.thread));
        let alive = crews.filter(|&crew| crew == ThreadGroup::Workers(id)).count();
        let (name, max) = (&pool.name, pool.limits.max);
        (!queue.is_empty()
            && (pool.limits.core.max(1)..max).contains(&alive)
            && pool.grow == Grow::AfterQueue
            && !pool.lanes
            && !pool.runtime.is_some_and(Runtime::is_work_stealing))
        .then(|| {
            let size = format!("{} of {max}", counted(alive as u64, "worker"));
            format!("Pool {name} stays at {size}: it grows only when a task finds its queue full.")
        })
    })
}

/// Returns a sentence that names the tasks which wait by callback. Every method's proof depends on
/// those waits not blocking, but no method lists that among its reasons.
fn callbacks(scenario: &Scenario) -> Option<String> {
    let calls_back = |kind: &&Kind| {
        kind.all_steps().any(|step| matches!(step, Step::Wait { how: Wait::Callback, .. }))
    };
    let names = scenario.kinds.iter().filter(calls_back).map(|kind| kind.name.clone());
    let names = prose::all(names)?;
    Some(format!(
        "The wait in {names} is a callback, so the thread is free to run other tasks in the meantime."
    ))
}

/// Returns a sentence for each pool that may reject or drop tasks.
fn lost_work(scenario: &Scenario, proof: &Proof) -> Vec<String> {
    let sentence = |&id: &usize| {
        let pool = &scenario.pools[id];
        let closes = (scenario.kinds.iter().flat_map(Kind::all_steps))
            .any(|step| matches!(*step, Step::Shutdown { pool, .. } if pool == id));
        let when = match pool.policy {
            Policy::CallerRuns | Policy::Block => "once it is shut down",
            _ if closes && pool.limits.queue == Limits::UNBOUNDED => "once it is shut down",
            _ if closes => "when it is full or shut down",
            _ => "when it is full",
        };
        let (verb, effect) = match pool.policy {
            Policy::Abort | Policy::Block => ("reject", "their submitters fail"),
            _ => ("drop", "they never run"),
        };
        let (name, policy) = (&pool.name, policy_name(pool.policy));
        format!("Pool {name} may {verb} tasks {when} ({policy}): nothing hangs, but {effect}.")
    };
    proof.sheds_work.iter().map(sentence).collect()
}
