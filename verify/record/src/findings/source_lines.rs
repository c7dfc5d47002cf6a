//! Finds the source lines of a scenario's waits, which a recorded file has in its comments.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_check::scenario::{Kind, Role, Scenario};
use toml_edit::{DocumentMut, Item, Key};

use super::Context;
use super::slice::Bottleneck;
use crate::steps::{self, Step};
use crate::table::{ASSUMES, UNRECORDED};

/// The most different states of one task that are followed from step to step.
const MOST_STATES: usize = 64;

/// A wait, and where the program does it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// Like `Orders.place (Orders.java:31)`, or the table's name if the file has no comment there.
    pub place: String,
    /// What happens there, as the rest of a sentence that begins with the place.
    pub what: String,
    /// The function's full name, if this recording saw the place.
    pub qualified: Option<String>,

    /// Whether the line is outside the packages that the user asked about.
    pub is_hidden: bool,
}

impl Line {
    /// The place without its file and line.
    pub fn function(&self) -> &str {
        let without_line = self.place.rsplit_once(':').map_or(&*self.place, |(before, _)| before);
        without_line.split(" (").next().unwrap_or_default()
    }

    /// The source file's name and the line in it, if the place has them.
    pub fn source(&self) -> Option<(&str, u32)> {
        let inside =
            self.place.rsplit_once(" (").map_or(&*self.place, |(_, it)| it.trim_end_matches(')'));
        let (file, line) = inside.rsplit_once(':')?;
        Some((file, line.parse().ok()?))
    }
}

/// A file's steps, with their comments.
pub struct SourceLines<'a> {
    document: &'a DocumentMut,
    context: &'a Context,
}

impl<'a> SourceLines<'a> {
    pub fn new(document: &'a DocumentMut, context: &'a Context) -> Self {
        Self { document, context }
    }

    fn table(&self, section: &str, name: &str) -> Option<&Item> {
        self.document.get(section)?.get(name)
    }

    fn steps(&self, kind: &Kind) -> Vec<Step> {
        let section = if matches!(kind.role, Role::Task { .. }) { "tasks" } else { "clients" };
        self.table(section, &kind.name)
            .map(|it| steps::read(it, &mut Vec::new()))
            .unwrap_or_default()
    }

    /// The assumption behind a pool or permit, if `source.guesses` still lists that pool or permit.
    pub fn assumption(&self, bottleneck: &Bottleneck) -> Option<String> {
        let section = if matches!(bottleneck, Bottleneck::Pool(_)) { "pools" } else { "permits" };
        let (name, guesses) = (bottleneck.name(), self.table("source", "guesses")?.as_array()?);
        let key = format!("{section}.{}", Key::new(name));
        guesses.iter().find(|guess| guess.as_str() == Some(&key))?;
        let comment = match self.table(section, name)? {
            Item::Table(table) => table.decor().prefix(),
            other => other.as_value()?.decor().suffix(),
        };
        let stated = comment.and_then(|it| it.as_str()?.split_once(ASSUMES)?.1.lines().next());
        Some(format!(
            "{name}: {}",
            stated.unwrap_or("the file describes it correctly").trim_end_matches('.')
        ))
    }

    /// The permits that rest on a guess.
    pub fn guessed_permits(&self, part: &Scenario) -> Vec<Bottleneck> {
        let permits = part.permits.iter().map(|permit| Bottleneck::Permit(permit.name.clone()));
        permits.filter(|permit| self.assumption(permit).is_some()).collect()
    }

    /// The permits that are taken or held on any of the chosen source lines.
    pub fn permits_used_on(
        &self,
        scenario: &Scenario,
        is_chosen: impl Fn(&Line) -> bool,
    ) -> BTreeSet<Bottleneck> {
        let (mut used, mut chosen) = (BTreeSet::new(), BTreeMap::new());
        for kind in &scenario.kinds {
            let start = TaskState { held: Vec::new(), children: Vec::new() };
            walk(&self.steps(kind), BTreeSet::from([start]), &mut |step, state| {
                let line = self.line(kind, step, String::new());
                if *chosen.entry(line.place.clone()).or_insert_with(|| is_chosen(&line)) {
                    used.extend(state.held.iter().cloned());
                    used.extend(
                        step.get("acquire").map(|name| Bottleneck::Permit(name.to_owned())),
                    );
                }
            });
        }
        used
    }

    fn line(&self, kind: &Kind, step: &Step, what: String) -> Line {
        let comment = step.trailing_comment.trim_start_matches(['#', ' ']);
        let (place, clues) = comment
            .split_once(';')
            .map_or((comment, String::new()), |(it, rest)| (it, format!(";{rest}")));
        let qualified = self.context.functions.get(place).filter(|_| !place.is_empty()).cloned();
        let place = if place.is_empty() { &kind.name } else { place }.to_owned();
        Line { place, what: what + &clues, qualified, is_hidden: false }
    }

    /// The `blocks_on` steps of a part.
    pub fn unexplained(&self, part: &Scenario) -> Vec<Line> {
        let mut lines = Vec::new();
        for kind in &part.kinds {
            for step in steps::all(&self.steps(kind)) {
                let Some(what) = step.get("blocks_on") else { continue };
                let mut line = self.line(kind, step, format!("waits for {what}"));
                line.what = line.what.replacen(&format!(" in {}", line.function()), "", 1);
                if kind.name == UNRECORDED {
                    line.place = "The recording".to_owned();
                    line.what = format!("is incomplete: {what}");
                }
                lines.extend((!lines.contains(&line)).then_some(line));
            }
        }
        lines
    }

    /// The steps that hold one of the bottlenecks while they wait for a bottleneck. If there is no
    /// such step, as when a task waits to submit, returns the steps at which the `waiters` may
    /// block.
    pub fn cycle(
        &self,
        part: &Scenario,
        bottlenecks: &[Bottleneck],
        waiters: &[String],
    ) -> Vec<Line> {
        let (mut lines, mut fallback) = (Vec::new(), Vec::new());
        for (id, kind) in part.kinds.iter().enumerate() {
            let pool = part.pool_of(id).map(|pool| Bottleneck::Pool(part.pools[pool].name.clone()));
            let start = TaskState { held: pool.into_iter().collect(), children: Vec::new() };
            walk(&self.steps(kind), BTreeSet::from([start]), &mut |step, state| {
                let Some((wanted, needs)) = self.wanted(part, step, state) else { return };
                let is_kept =
                    |it: &&Bottleneck| !step.suspends() || matches!(it, Bottleneck::Permit(_));
                let held = state.held.iter().filter(is_kept).rfind(|it| bottlenecks.contains(it));
                let what = match held {
                    Some(Bottleneck::Pool(name)) => {
                        format!("holds a worker of {name} and waits for {wanted}")
                    }
                    Some(Bottleneck::Permit(name)) if *name == wanted => {
                        format!("holds {name} and waits for another")
                    }
                    Some(Bottleneck::Permit(name)) => {
                        format!("holds {name} and waits for {wanted}")
                    }
                    None => format!("waits for {wanted}"),
                };
                let is_on_cycle = held.is_some() && bottlenecks.iter().any(|it| needs.contains(it));
                let list = if is_on_cycle { &mut lines } else { &mut fallback };
                let line = self.line(kind, step, what);
                if (is_on_cycle || waiters.contains(&kind.name)) && !list.contains(&line) {
                    list.push(line);
                }
            });
        }
        if lines.is_empty() { fallback } else { lines }
    }

    /// For a step that can block, returns a description of what the step waits for, and the pools
    /// and permits that the wait needs.
    fn wanted(
        &self,
        part: &Scenario,
        step: &Step,
        state: &TaskState,
    ) -> Option<(String, BTreeSet<Bottleneck>)> {
        if let Some(permit) = step.get("acquire") {
            return Some((
                permit.to_owned(),
                BTreeSet::from([Bottleneck::Permit(permit.to_owned())]),
            ));
        }
        let signal = ["await", "take", "put"].into_iter().find_map(|verb| step.get(verb));
        let is_plain_put = step.get("put").is_some()
            && part.signals.iter().any(|it| Some(&*it.name) == signal && it.capacity.is_none());
        if is_plain_put || signal.is_none() && step.get("wait").is_none_or(|how| how == "callback")
        {
            return None;
        }
        let children: Vec<_> =
            step.get("for").map_or(state.children.clone(), |it| vec![it.to_owned()]);
        let is_child =
            |id: &usize| part.pool_of(*id).is_some() && children.contains(&part.kinds[*id].name);
        let mut pending: Vec<_> = (0..part.kinds.len()).filter(is_child).collect();
        let (mut needs, mut visited) = (BTreeSet::new(), BTreeSet::new());
        while let Some(task) = pending.pop() {
            needs.insert(Bottleneck::Pool(part.pools[part.home(task)].name.clone()));
            for step in part.kinds[task].all_steps() {
                if let poolproof_check::scenario::Step::Acquire { permit, .. } = *step {
                    needs.insert(Bottleneck::Permit(part.permits[permit].name.clone()));
                }
            }
            pending.extend(part.kinds[task].children().filter(|&child| visited.insert(child)));
        }
        Some((signal.map_or(children.join(", "), str::to_owned), needs))
    }
}

/// The pool, permits and children that a task has at some step.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct TaskState {
    held: Vec<Bottleneck>,
    /// The children that the task has submitted and not yet waited for.
    children: Vec<String>,
}

/// Visits each step once for each state in which the task can reach the step. Returns the states
/// after the last step.
fn walk(
    steps: &[Step],
    mut states: BTreeSet<TaskState>,
    visit: &mut impl FnMut(&Step, &TaskState),
) -> BTreeSet<TaskState> {
    for step in steps {
        states.iter().for_each(|state| visit(step, state));
        states = match step.branches.is_empty() {
            true => states.into_iter().map(|state| state.after(step)).collect(),
            false => step.branches.iter().flat_map(|it| walk(it, states.clone(), visit)).collect(),
        };
        while states.len() > MOST_STATES {
            states.pop_first();
        }
    }
    states
}

impl TaskState {
    fn after(mut self, step: &Step) -> Self {
        let permit = |verb| step.get(verb).map(|name| Bottleneck::Permit(name.to_owned()));
        if let Some(at) =
            permit("release").and_then(|it| self.held.iter().rposition(|held| *held == it))
        {
            self.held.remove(at);
        }
        self.held.extend(permit("acquire"));
        if step.get("wait").is_some() {
            self.children.retain(|child| step.get("for").is_some_and(|it| it != child));
        }
        let child = step.get("submit").map(str::to_owned);
        self.children.extend(child.filter(|it| !self.children.contains(it)));
        self
    }
}
