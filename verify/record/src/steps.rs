//! Steps as the file has them, with their comments, and how one more path joins a list of them.

use std::fmt::Write;

use poolproof_check::scenario::limits::BRANCH_DEPTH;
use poolproof_trace::printable;
use toml_edit::{Array, Decor, Item, Key, RawString, TableLike, Value};

/// The value of a step's key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Word {
    Text(String),
    /// Any other value, as TOML.
    Literal(String),
}

/// One step.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    /// All but `count` and `either`, the verb first.
    pub keys: Vec<(String, Word)>,
    pub count: [u64; 2],
    /// Those of an `either`.
    pub branches: Vec<Vec<Step>>,
    /// The comment after it, and the lines of comment before it.
    pub beside: String,
    pub above: Vec<String>,
}

impl Step {
    pub fn new(verb: &str, object: impl Into<String>) -> Self {
        Self { count: [1, 1], ..Self::default() }.with(verb, object)
    }

    pub fn either(branches: Vec<Vec<Step>>) -> Self {
        Self { count: [1, 1], branches, ..Self::default() }
    }

    pub fn with(mut self, key: &str, text: impl Into<String>) -> Self {
        self.keys.push((key.to_owned(), Word::Text(text.into())));
        self
    }

    /// Sets `key = true`, if it is.
    pub fn flag(mut self, key: &str, is_set: bool) -> Self {
        self.keys.extend(is_set.then(|| (key.to_owned(), Word::Literal("true".to_owned()))));
        self
    }

    pub fn times(self, least: u64, most: u64) -> Self {
        Self { count: [least.min(most), most], ..self }
    }

    pub fn noting(self, comment: &str) -> Self {
        let beside =
            if comment.is_empty() { String::new() } else { format!("# {}", printable(comment)) };
        Self { beside, ..self }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.keys.iter().find_map(|(name, word)| match word {
            Word::Text(text) if name == key => Some(&**text),
            _ => None,
        })
    }

    /// Whether the task gives its thread back while it waits at this step.
    pub fn suspends(&self) -> bool {
        self.keys.contains(&("suspend".to_owned(), Word::Literal("true".to_owned())))
    }

    pub fn uses_signal(&self) -> bool {
        ["put", "take", "await"].iter().any(|verb| self.get(verb).is_some())
    }

    /// The tables that it names, each with its section.
    pub fn references(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.keys.iter().filter_map(|(key, _)| Some((section_named_by(key)?, self.get(key)?)))
    }

    /// Whether they are the same but for comments and, if `any_fan_out`, how many they submit.
    fn is_like(&self, other: &Self, any_fan_out: bool) -> bool {
        let alike = |(a, b): (&Vec<Self>, &Vec<Self>)| {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_like(b, false))
        };
        self.keys.len() == other.keys.len()
            && self.keys.iter().all(|key| other.keys.contains(key))
            && (self.count == other.count || any_fan_out && self.get("submit").is_some())
            && self.branches.len() == other.branches.len()
            && self.branches.iter().zip(&other.branches).all(alike)
    }

    pub fn allows(&self, [least, most]: [u64; 2]) -> bool {
        self.count[0] <= least && most <= self.count[1]
    }

    pub fn widen(&mut self, [least, most]: [u64; 2]) {
        self.count = [self.count[0].min(least), self.count[1].max(most)];
    }
}

/// The section of the table that a key's value names, if it names one.
pub fn section_named_by(key: &str) -> Option<&'static str> {
    match key {
        "submit" | "for" | "per" => Some("tasks"),
        "pool" | "resubmit" => Some("pools"),
        "acquire" | "release" => Some("permits"),
        "put" | "take" | "await" => Some("signals"),
        _ => None,
    }
}

/// Each step, and those in its branches.
pub fn all(steps: &[Step]) -> Vec<&Step> {
    let within = |step| std::iter::once(step).chain(Step::inner(step));
    steps.iter().flat_map(within).collect()
}

impl Step {
    fn inner(&self) -> impl Iterator<Item = &Self> {
        self.branches.iter().flat_map(|branch| all(branch))
    }
}

pub fn for_each(steps: &mut [Step], change: &mut impl FnMut(&mut Step)) {
    for step in steps {
        change(step);
        step.branches.iter_mut().for_each(|branch| for_each(branch, change));
    }
}

/// One list that takes any of these paths, the same in whatever order they come.
pub fn any_of(mut paths: Vec<Vec<Step>>) -> Vec<Step> {
    paths.sort_by(|a, b| a.is_empty().cmp(&b.is_empty()).then(a.cmp(b)));
    let mut paths = paths.into_iter();
    let mut steps = paths.next().unwrap_or_default();
    paths.for_each(|path| _ = add(&mut steps, &path));
    steps
}

/// Makes `steps` take `path` too, and says whether they did not yet.
pub fn add(steps: &mut Vec<Step>, path: &[Step]) -> bool {
    if ends(steps, path, vec![0]).contains(&path.len()) {
        return false;
    }
    let mut joined = steps.clone();
    // Where signals are counted, a fan-out goes with its own counts.
    join(&mut joined, path, !all(path).iter().any(|step| step.uses_signal()));
    if depth(&joined) < BRANCH_DEPTH - 1 {
        *steps = joined;
    } else {
        add_branch(steps, 0..steps.len(), path);
    }
    true
}

/// How far into `path` these steps can get, from each of `starts`.
fn ends(steps: &[Step], path: &[Step], mut starts: Vec<usize>) -> Vec<usize> {
    for step in steps {
        let fits = |&at: &usize| {
            path.get(at).is_some_and(|it| step.is_like(it, true) && step.allows(it.count))
        };
        let mut next: Vec<_> = starts.iter().copied().filter(fits).map(|at| at + 1).collect();
        next.extend(step.branches.iter().flat_map(|branch| ends(branch, path, starts.clone())));
        next.sort_unstable();
        next.dedup();
        starts = next;
    }
    starts
}

/// Shares the beginning and the end that both have, and makes a choice of what lies between.
fn join(steps: &mut Vec<Step>, path: &[Step], widens: bool) {
    let share = |(step, other): (&mut Step, &Step)| {
        step.is_like(other, widens).then(|| step.widen(other.count))
    };
    let start = steps.iter_mut().zip(path).map_while(share).count();
    let backwards = steps[start..].iter_mut().rev().zip(path[start..].iter().rev());
    let end = backwards.map_while(share).count();
    let (own, new) = (start..steps.len() - end, &path[start..path.len() - end]);
    if own.is_empty() && new.is_empty() {
        return;
    }
    let begins_alike = |branch: &&mut Vec<Step>| match (branch.first(), new.first()) {
        (Some(step), Some(other)) => step.is_like(other, widens),
        (step, other) => step == other,
    };
    if let [choice] = &mut steps[own.clone()]
        && let Some(branch) = choice.branches.iter_mut().find(begins_alike)
    {
        return join(branch, new, widens);
    }
    add_branch(steps, own, new);
}

fn add_branch(steps: &mut Vec<Step>, own: std::ops::Range<usize>, new: &[Step]) {
    match &mut steps[own.clone()] {
        [choice] if !choice.branches.is_empty() => choice.branches.push(new.to_vec()),
        old => {
            let mut branches = vec![old.to_vec(), new.to_vec()];
            branches.sort_by_key(Vec::is_empty);
            steps.splice(own, [Step::either(branches)]);
        }
    }
}

fn depth(steps: &[Step]) -> usize {
    steps.iter().flat_map(|step| &step.branches).map(|it| 1 + depth(it)).max().unwrap_or(0)
}

/// A path on one line, without comments.
pub fn line(path: &[Step]) -> String {
    let step = |step: &Step| match &step.branches[..] {
        [] => inline(step),
        branches => {
            let branches: Vec<_> = branches.iter().map(|branch| line(branch)).collect();
            format!("{{ either = [{}] }}", branches.join(", "))
        }
    };
    format!("[{}]", path.iter().map(step).collect::<Vec<_>>().join(", "))
}

fn inline(step: &Step) -> String {
    let pair = |(key, word): &(String, Word)| match word {
        Word::Text(text) => format!("{} = {}", Key::new(key), Value::from(text)),
        Word::Literal(value) => format!("{} = {value}", Key::new(key)),
    };
    let mut pairs: Vec<_> = step.keys.iter().map(pair).collect();
    match step.count {
        [1, 1] => {}
        [least, most] if least == most => pairs.insert(1, format!("count = {most}")),
        [least, most] => pairs.insert(1, format!("count = [{least}, {most}]")),
    }
    format!("{{ {} }}", pairs.join(", "))
}

/// The value of a `steps` key, a step to a line, with `last` comments at its end.
pub fn write(steps: &[Step], last: &[String]) -> Value {
    let mut text = "[\n".to_owned();
    write_lines(&mut text, steps, "  ");
    last.iter().for_each(|comment| _ = writeln!(text, "  {comment}"));
    (text + "]").parse().expect("steps are written as TOML")
}

fn write_lines(text: &mut String, steps: &[Step], indent: &str) {
    for step in steps {
        step.above.iter().for_each(|comment| _ = writeln!(text, "{indent}{comment}"));
        if step.branches.is_empty() {
            _ = write!(text, "{indent}{},", inline(step));
        } else {
            _ = writeln!(text, "{indent}{{ either = [");
            for branch in &step.branches {
                _ = write!(text, "{indent}  [");
                if !branch.is_empty() {
                    text.push('\n');
                    write_lines(text, branch, &format!("{indent}    "));
                    _ = write!(text, "{indent}  ");
                }
                text.push_str("],\n");
            }
            _ = write!(text, "{indent}] }},");
        }
        _ = writeln!(text, "{}{}", if step.beside.is_empty() { "" } else { "  " }, step.beside);
    }
}

/// The `steps` of a table in a valid file, as an array or as an array of tables. A comment with no
/// step beside it waits in `loose` for the next step.
pub fn read(table: &Item, loose: &mut Vec<String>) -> Vec<Step> {
    match table.get("steps") {
        Some(Item::Value(Value::Array(array))) => read_array(array, loose),
        Some(Item::ArrayOfTables(tables)) => {
            let read = |table: &toml_edit::Table| {
                take_decor(table.decor(), loose);
                read_step(table, loose)
            };
            tables.iter().map(read).collect()
        }
        _ => Vec::new(),
    }
}

fn read_array(array: &Array, loose: &mut Vec<String>) -> Vec<Step> {
    let mut steps = Vec::new();
    for value in array {
        take_comments(value.decor().prefix(), steps.last_mut(), loose);
        steps.extend(value.as_inline_table().map(|table| read_step(table, loose)));
        take_comments(value.decor().suffix(), steps.last_mut(), loose);
    }
    take_comments(Some(array.trailing()), steps.last_mut(), loose);
    steps
}

fn read_step(table: &dyn TableLike, loose: &mut Vec<String>) -> Step {
    let mut step = Step { above: std::mem::take(loose), ..Step::either(Vec::new()) };
    for (key, value) in table.iter().filter_map(|(key, item)| Some((key, item.as_value()?))) {
        table.key(key).inspect(|key| take_decor(key.leaf_decor(), &mut step.above));
        let count = |value: Option<&Value>| u64::try_from(value?.as_integer()?).ok();
        match (key, value) {
            ("either", Value::Array(branches)) => {
                for branch in branches.iter().filter_map(Value::as_array) {
                    take_comments(branch.decor().prefix(), None, loose);
                    step.branches.push(read_array(branch, loose));
                    take_comments(branch.decor().suffix(), None, loose);
                }
                take_comments(Some(branches.trailing()), None, loose);
            }
            ("count", Value::Integer(_)) => step.count = [count(Some(value)).unwrap_or(1); 2],
            ("count", Value::Array(ends)) => {
                step.count = [0, 1].map(|end| count(ends.get(end)).unwrap_or(1));
                ends.iter().for_each(|end| take_decor(end.decor(), &mut step.above));
                take_comments(Some(ends.trailing()), None, &mut step.above);
            }
            (_, Value::String(text)) => step = step.with(key, text.value()),
            _ => {
                let literal = value.clone().decorated("", "").to_string();
                step.keys.push((key.to_owned(), Word::Literal(literal)));
            }
        }
        take_comments(value.decor().suffix(), Some(&mut step), loose);
    }
    step
}

/// Adds the comments before and after a key, value or table.
pub fn take_decor(decor: &Decor, comments: &mut Vec<String>) {
    take_comments(decor.prefix(), None, comments);
    take_comments(decor.suffix(), None, comments);
}

/// A comment on the first line belongs to the step before it.
fn take_comments(space: Option<&RawString>, before: Option<&mut Step>, loose: &mut Vec<String>) {
    let mut lines = space.and_then(RawString::as_str).unwrap_or_default().lines().map(str::trim);
    if let Some(step) = before.filter(|step| step.beside.is_empty()) {
        lines.next().unwrap_or_default().clone_into(&mut step.beside);
    }
    loose.extend(lines.filter(|line| !line.is_empty()).map(str::to_owned));
}
