//! Reads, writes and merges the lists of steps in a scenario file, and keeps their comments.

use std::fmt::Write;

use poolproof_check::scenario::limits::BRANCH_DEPTH;
use poolproof_trace::printable;
use toml_edit::{Array, Decor, Item, Key, RawString, TableLike, Value};

/// The value of a step's key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TomlValue {
    Text(String),
    /// Any other value, as TOML.
    Literal(String),
}

/// One step.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    /// The step's keys, except `count` and `either`. The verb comes first.
    pub keys: Vec<(String, TomlValue)>,
    pub count: [u64; 2],
    /// The branches of an `either` step.
    pub branches: Vec<Vec<Step>>,
    /// The comment after the step on the same line.
    pub trailing_comment: String,
    /// The lines of comment before the step.
    pub leading_comments: Vec<String>,
}

impl Step {
    pub fn new(verb: &str, object: impl Into<String>) -> Self {
        Self { count: [1, 1], ..Self::default() }.with(verb, object)
    }

    pub fn either(branches: Vec<Vec<Step>>) -> Self {
        Self { count: [1, 1], branches, ..Self::default() }
    }

    pub fn with(mut self, key: &str, text: impl Into<String>) -> Self {
        self.keys.push((key.to_owned(), TomlValue::Text(text.into())));
        self
    }

    /// Adds `key = true` if `is_set` is true.
    pub fn flag(mut self, key: &str, is_set: bool) -> Self {
        self.keys.extend(is_set.then(|| (key.to_owned(), TomlValue::Literal("true".to_owned()))));
        self
    }

    pub fn times(self, least: u64, most: u64) -> Self {
        Self { count: [least.min(most), most], ..self }
    }

    pub fn with_comment(self, comment: &str) -> Self {
        let trailing_comment =
            if comment.is_empty() { String::new() } else { format!("# {}", printable(comment)) };
        Self { trailing_comment, ..self }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.keys.iter().find_map(|(name, word)| match word {
            TomlValue::Text(text) if name == key => Some(&**text),
            _ => None,
        })
    }

    /// Whether the task gives its thread back while it waits at this step.
    pub fn suspends(&self) -> bool {
        self.keys.contains(&("suspend".to_owned(), TomlValue::Literal("true".to_owned())))
    }

    pub fn uses_signal(&self) -> bool {
        ["put", "take", "await"].iter().any(|verb| self.get(verb).is_some())
    }

    /// The tables that the step names, each with its section.
    pub fn references(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.keys.iter().filter_map(|(key, _)| Some((section_named_by(key)?, self.get(key)?)))
    }

    /// Whether two steps are equal apart from their comments. With `any_fan_out`, the counts of
    /// submissions may also differ.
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

/// Every step, including the steps inside branches.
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

/// One list of steps that can take any of these paths. The result does not depend on the order of
/// the paths.
pub fn any_of(mut paths: Vec<Vec<Step>>) -> Vec<Step> {
    paths.sort_by(|a, b| a.is_empty().cmp(&b.is_empty()).then(a.cmp(b)));
    let mut paths = paths.into_iter();
    let mut steps = paths.next().unwrap_or_default();
    paths.for_each(|path| _ = add(&mut steps, &path));
    steps
}

/// Extends `steps` so that they can also take `path`. Returns whether `steps` had to change.
pub fn add(steps: &mut Vec<Step>, path: &[Step]) -> bool {
    if ends(steps, path, vec![0]).contains(&path.len()) {
        return false;
    }
    let mut joined = steps.clone();
    // The counts of a path's signals depend on its number of submissions, so that number must not
    // be widened.
    join(&mut joined, path, !all(path).iter().any(|step| step.uses_signal()));
    if depth(&joined) < BRANCH_DEPTH - 1 {
        *steps = joined;
    } else {
        add_branch(steps, 0..steps.len(), path);
    }
    true
}

/// The positions in `path` that these steps can reach from any of the positions `starts`.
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

/// Adds a path to the steps. The common prefix and suffix are shared, and the parts between them
/// become an `either`.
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
    let pair = |(key, word): &(String, TomlValue)| match word {
        TomlValue::Text(text) => format!("{} = {}", Key::new(key), Value::from(text)),
        TomlValue::Literal(value) => format!("{} = {value}", Key::new(key)),
    };
    let mut pairs: Vec<_> = step.keys.iter().map(pair).collect();
    match step.count {
        [1, 1] => {}
        [least, most] if least == most => pairs.insert(1, format!("count = {most}")),
        [least, most] => pairs.insert(1, format!("count = [{least}, {most}]")),
    }
    format!("{{ {} }}", pairs.join(", "))
}

/// The value of a `steps` key, with one step on each line. The `last` comments come after the last
/// step.
pub fn write(steps: &[Step], last: &[String]) -> Value {
    let mut text = "[\n".to_owned();
    write_lines(&mut text, steps, "  ");
    last.iter().for_each(|comment| _ = writeln!(text, "  {comment}"));
    (text + "]").parse().expect("steps are written as TOML")
}

fn write_lines(text: &mut String, steps: &[Step], indent: &str) {
    for step in steps {
        step.leading_comments.iter().for_each(|comment| _ = writeln!(text, "{indent}{comment}"));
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
        _ = writeln!(
            text,
            "{}{}",
            if step.trailing_comment.is_empty() { "" } else { "  " },
            step.trailing_comment
        );
    }
}

/// Reads the `steps` of a table in a valid file, written either as an array or as an array of
/// tables. A comment on a line of its own stays in `loose` until the next step takes it.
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
    let mut step = Step { leading_comments: std::mem::take(loose), ..Step::either(Vec::new()) };
    for (key, value) in table.iter().filter_map(|(key, item)| Some((key, item.as_value()?))) {
        table.key(key).inspect(|key| take_decor(key.leaf_decor(), &mut step.leading_comments));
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
                ends.iter().for_each(|end| take_decor(end.decor(), &mut step.leading_comments));
                take_comments(Some(ends.trailing()), None, &mut step.leading_comments);
            }
            (_, Value::String(text)) => step = step.with(key, text.value()),
            _ => {
                let literal = value.clone().decorated("", "").to_string();
                step.keys.push((key.to_owned(), TomlValue::Literal(literal)));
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

/// Collects the comments in some white space. A comment on the first line belongs to the step
/// `before`, and the others go to `loose`.
fn take_comments(space: Option<&RawString>, before: Option<&mut Step>, loose: &mut Vec<String>) {
    let mut lines = space.and_then(RawString::as_str).unwrap_or_default().lines().map(str::trim);
    if let Some(step) = before.filter(|step| step.trailing_comment.is_empty()) {
        lines.next().unwrap_or_default().clone_into(&mut step.trailing_comment);
    }
    loose.extend(lines.filter(|line| !line.is_empty()).map(str::to_owned));
}
