//! Advice as text and as JSON.

use anstyle::{AnsiColor, Style};
use serde_json::{Value, json};

use super::json::safe_up_to;
use super::summary::{Answer, method_name};
use poolproof_check::decide::advice::{Advice, Cost, Outcome, Recheck, Tried, advise};
use poolproof_check::decide::{Budget, SafeUpTo};
use poolproof_check::scenario::{File, KindId, Role, Scenario};
use poolproof_trace::prose::counted;
use poolproof_trace::words::{listed, qualified};
use poolproof_trace::{paragraph, printable};

/// A scenario's failing load and its fixes.
pub struct Outlook<'a> {
    scenario: &'a Scenario,
    clients: KindId,
    /// What was found.
    pub advice: Advice,
}

/// One fix in words, all of them printable.
#[derive(serde::Serialize)]
pub(super) struct Entry {
    number: usize,
    title: String,
    details: String,
    how: Vec<String>,
}

impl<'a> Outlook<'a> {
    /// Looks for fixes, with limits for the client table that matters most.
    pub fn new(file: &'a File, budget: &Budget) -> Self {
        Self::for_clients(file, None, budget)
    }

    /// The same, with limits for this table if one is given.
    pub fn for_clients(file: &'a File, clients: Option<KindId>, budget: &Budget) -> Self {
        let tables =
            file.scenario.kinds.iter().enumerate().filter_map(|(id, kind)| match kind.role {
                Role::Client { count, .. } => Some((std::cmp::Reverse(count), id)),
                Role::Task { .. } => None,
            });
        let clients = clients.unwrap_or(tables.min().expect("a scenario has a client table").1);
        Self { scenario: &file.scenario, clients, advice: advise(file, clients, budget) }
    }

    /// The answer at the file's load.
    pub fn answer(&self) -> Answer {
        match self.advice.before.outcome {
            Outcome::Safe(_) => Answer::Safe,
            Outcome::Deadlock => Answer::Deadlock,
            Outcome::Unknown => Answer::Unknown,
        }
    }

    /// What follows the answer on the first line.
    pub fn headline(&self) -> String {
        Load::new(self.scenario, self.clients).headline(&self.advice)
    }

    /// The verdict, the failing load, the best three fixes and the command for more, with ANSI
    /// styles. `path` is that of the file.
    pub fn text(&self, path: impl AsRef<str>) -> String {
        let mut text =
            paragraph(&format!("{} ", self.answer().name().to_uppercase()), "  ", &self.headline());
        for (index, fix) in self.advice.fixes.iter().enumerate().take(3) {
            text += &paragraph(&format!("{:>3}. ", index + 1), "     ", &fix.title);
        }
        text + &paragraph(
            "",
            "  ",
            &format!("For all fixes, run `poolproof advise` on {}.", path.as_ref()),
        )
    }

    /// The whole report, with ANSI styles.
    pub fn full_text(&self) -> String {
        text(self.scenario, self.clients, &self.advice)
    }

    /// The same as one object. The keys are those of `docs/advice.md`.
    pub fn json(&self) -> Value {
        json(self.scenario, self.clients, &self.advice)
    }

    pub(super) fn groups(&self) -> Vec<(&'static str, Vec<Entry>)> {
        let entry = |(fix, number): (&Tried, _)| {
            let (title, details) = (printable(&fix.title), printable(&details(fix)));
            Entry { number, title, details, how: Vec::new() }
        };
        vec![("Fixes", self.advice.fixes.iter().zip(1..).map(entry).collect())]
    }

    pub(super) fn non_fixes(&self) -> Vec<(&'static str, Vec<String>)> {
        let load = Load::new(self.scenario, self.clients);
        let line =
            |it: &Tried| format!("{}: {}", it.title, load.fault(&it.recheck, &self.advice.before));
        vec![("Does not work", self.advice.rejected.iter().map(line).collect())]
    }

    pub(super) fn remarks(&self) -> Vec<String> {
        vec!["Each fix is proved for its changed file, which `poolproof advise --show NUMBER` prints.".to_owned()]
    }
}

fn text(scenario: &Scenario, clients: KindId, advice: &Advice) -> String {
    let load = Load::new(scenario, clients);
    let colour = match advice.before.outcome {
        Outcome::Safe(_) => AnsiColor::Green,
        Outcome::Deadlock => AnsiColor::Red,
        Outcome::Unknown => AnsiColor::Yellow,
    };
    let (style, bold) = (colour.on_default().bold(), Style::new().bold());
    let verdict = format!("{style}{}{style:#} ", verdict(&advice.before).to_uppercase());
    let mut text = paragraph(&verdict, "  ", &load.headline(advice));

    let mut heading = None;
    for (index, fix) in advice.fixes.iter().enumerate() {
        let title = match fix.recheck.safe_up_to {
            Some(SafeUpTo::Any) => "Safe at any load",
            _ => "Only moves the limit",
        };
        if heading.replace(title) != Some(title) {
            text += &format!("\n{bold}{title}{bold:#}\n");
        }
        text += &paragraph(&format!("{:>3}. ", index + 1), "     ", &fix.title);
        text += &paragraph("     ", "     ", &details(fix));
    }
    if !advice.rejected.is_empty() {
        text += &format!("\n{bold}Does not work{bold:#}\n");
    }
    for tried in &advice.rejected {
        let line = format!("{}: {}", tried.title, load.fault(&tried.recheck, &advice.before));
        text += &paragraph("  - ", "    ", &line);
    }
    if !advice.is_complete {
        text += "\nTime ran out before every change was tried; allow more with --timeout.\n";
    }
    if !advice.fixes.is_empty() {
        text += "\nEach fix is proved for its changed file, which `--show NUMBER` prints.\n";
    }
    text
}

fn json(scenario: &Scenario, clients: KindId, advice: &Advice) -> Value {
    let load = Load::new(scenario, clients);
    let entry = |tried: &Tried| {
        let mut entry = findings(json!({ "title": tried.title }), &tried.recheck);
        entry["cost"] = costs(tried).into();
        entry["scenario"] = tried.text.as_str().into();
        entry
    };
    let fix = |tried: &Tried| {
        let mut entry = entry(tried);
        if let Outcome::Safe(proof) = &tried.recheck.outcome {
            entry["method"] = method_name(proof.method).into();
            entry["reasons"] = proof.reasons.clone().into();
            entry["sheds_work"] = shedding(tried).collect();
        }
        entry
    };
    let rejected = |tried: &Tried| {
        let mut entry = entry(tried);
        entry["reason"] = load.fault(&tried.recheck, &advice.before).into();
        entry
    };
    let mut object = findings(json!({ "clients": scenario.kinds[clients].name }), &advice.before);
    object["complete"] = advice.is_complete.into();
    object["fixes"] = advice.fixes.iter().map(fix).collect();
    object["rejected"] = advice.rejected.iter().map(rejected).collect();
    object
}

fn findings(mut object: Value, recheck: &Recheck) -> Value {
    object["verdict"] = verdict(recheck).into();
    object["safe_up_to"] = recheck.safe_up_to.map(safe_up_to).into();
    object["deadlocks_at"] = recheck.deadlocks_at.into();
    object
}

fn verdict(recheck: &Recheck) -> &'static str {
    match recheck.outcome {
        Outcome::Safe(_) => "safe",
        Outcome::Deadlock => "deadlock",
        Outcome::Unknown => "unknown",
    }
}

/// The file's load.
struct Load {
    count: u64,
    noun: String,
}

impl Load {
    fn new(scenario: &Scenario, clients: KindId) -> Self {
        let kind = &scenario.kinds[clients];
        let Role::Client { count, .. } = kind.role else { panic!("a task makes no requests") };
        Self { count, noun: qualified(&kind.name, "request") }
    }

    fn headline(&self, advice: &Advice) -> String {
        if advice.before.safe_up_to == Some(SafeUpTo::Any) {
            return format!("with any number of {}s: there is nothing to fix", self.noun);
        }
        let (load, limit) = (counted(self.count, &self.noun), limit(&advice.before));
        let none = if advice.fixes.is_empty() { "; no change was proved to help" } else { "" };
        format!("with {load} at once ({limit}){none}")
    }

    /// Why a change is no fix.
    fn fault(&self, after: &Recheck, before: &Recheck) -> String {
        match (&after.outcome, after.deadlocks_at) {
            (Outcome::Unknown, _) => format!("not proved safe at {}", self.count),
            (_, Some(load)) if Some(load) == before.deadlocks_at => {
                format!("still deadlocks at {load}")
            }
            (_, Some(load)) if before.safe_up_to >= Some(SafeUpTo::Load(load)) => {
                format!("worse, deadlocks at {load}")
            }
            (_, Some(load)) => format!("deadlocks at {load}"),
            (Outcome::Deadlock, None) => format!("deadlocks at {}", self.count),
            (Outcome::Safe(_), None) => "not proved safe at a higher load".to_owned(),
        }
    }
}

fn limit(recheck: &Recheck) -> String {
    let safe = match recheck.safe_up_to {
        Some(SafeUpTo::Load(load @ 1..)) => Some(format!("safe up to {load}")),
        _ => None,
    };
    match (safe, recheck.deadlocks_at) {
        (Some(safe), Some(load)) => format!("{safe}, deadlocks at {load}"),
        (Some(safe), None) => safe,
        (None, Some(load)) => format!("deadlocks at {load}"),
        (None, None) => "no limit is known".to_owned(),
    }
}

/// A fix's limit and costs.
fn details(fix: &Tried) -> String {
    let mut parts = Vec::new();
    if fix.recheck.safe_up_to != Some(SafeUpTo::Any) {
        parts.push(format!("Running service: {}.", limit(&fix.recheck)));
    }
    let costs = costs(fix);
    parts.extend((!costs.is_empty()).then(|| format!("Cost: {}.", costs.join("; "))));
    let shedding: Vec<_> = shedding(fix).collect();
    if !shedding.is_empty() && !fix.costs_work() {
        parts.push(format!("Work may still be lost in {}.", listed(&shedding)));
    }
    parts.join(" ")
}

/// The pools that may reject or drop work.
fn shedding(tried: &Tried) -> impl Iterator<Item = String> {
    let pools = match &tried.recheck.outcome {
        Outcome::Safe(proof) => &proof.sheds_work[..],
        _ => &[],
    };
    pools.iter().map(|&pool| tried.scenario.pools[pool].name.clone())
}

fn costs(tried: &Tried) -> Vec<String> {
    let pool = |pool: usize| &tried.scenario.pools[pool].name;
    let words = |&cost: &Cost| match cost {
        Cost::CodeChange => "a code change".to_owned(),
        Cost::MoreThreads(count) => format!("up to {}", counted(count, "more thread")),
        Cost::LessParallelism(id) => format!("less parallelism in {}", pool(id)),
        Cost::MorePermits(id, count) => {
            format!("{count} more of {}", tried.scenario.permits[id].name)
        }
        Cost::DelayedRequests => "requests wait their turn".to_owned(),
        Cost::LongerQueue(count) => format!("memory for {}", counted(count, "more queued task")),
        Cost::UnboundedMemory(id) => format!("unbounded memory in {}", pool(id)),
        Cost::SlowedSubmitters(id) => format!("submitters slow down when {} is full", pool(id)),
        Cost::RejectedWork(id) => format!("rejected work when {} is full", pool(id)),
        Cost::DroppedWork(id) => format!("dropped work when {} is full", pool(id)),
    };
    tried.costs.iter().map(words).collect()
}
