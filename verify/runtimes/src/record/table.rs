//! A table of the file to be.

use std::collections::BTreeSet;

use poolproof_check::scenario::limits;
use toml_edit::Value;

use super::steps::{self, Step, Word};

/// One table, or the one line of a permit or a guess, whose value has the key `""`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Table {
    pub section: &'static str,
    pub name: String,
    pub values: Vec<(String, Word)>,
    pub paths: Vec<Vec<Step>>,
    pub comment: String,
}

impl Table {
    pub fn new(section: &'static str, name: String, comment: String) -> Self {
        Self { section, name, comment, ..Self::default() }
    }

    pub fn number(mut self, key: &str, value: Option<u64>) -> Self {
        self.values.extend(value.map(|value| (key.to_owned(), Word::Literal(value.to_string()))));
        self
    }

    pub fn text(mut self, key: &str, value: String) -> Self {
        self.values.push((key.to_owned(), Word::Text(value)));
        self
    }

    /// Each text in it, any of which may be a name.
    pub fn for_each_text(&mut self, change: &mut impl FnMut(&mut String)) {
        let mut words = |keys: &mut Vec<(String, Word)>| {
            for (_, word) in keys {
                if let Word::Text(text) = word {
                    change(text);
                }
            }
        };
        words(&mut self.values);
        for path in &mut self.paths {
            steps::for_each(path, &mut |step| words(&mut step.keys));
        }
    }

    pub fn pool(&self) -> Option<&str> {
        match self.values.first() {
            Some((key, Word::Text(pool))) if key == "pool" => Some(pool),
            _ => None,
        }
    }

    pub fn rename_task(&mut self, old: &str, new: &str) {
        let rename = |keys: &mut Vec<(String, Word)>| {
            for (_, word) in
                keys.iter_mut().filter(|(key, _)| matches!(&**key, "submit" | "for" | "per"))
            {
                if matches!(word, Word::Text(name) if name == old) {
                    *word = Word::Text(new.to_owned());
                }
            }
        };
        rename(&mut self.values);
        self.paths
            .iter_mut()
            .for_each(|path| steps::for_each(path, &mut |step| rename(&mut step.keys)));
        if self.section == "tasks" && self.name == old {
            new.clone_into(&mut self.name);
        }
    }

    /// What it says, without comments.
    pub fn meaning(&self) -> String {
        let paths: BTreeSet<_> = self.paths.iter().map(|path| steps::line(path)).collect();
        format!("{} {:?} {paths:?}", self.section, self.values)
    }

    /// Takes in a client table of the same name.
    pub fn absorb(&mut self, other: Self) {
        let count = |table: &Self| {
            table.values.first().and_then(|(_, word)| match word {
                Word::Literal(number) => number.parse::<u64>().ok(),
                Word::Text(_) => None,
            })
        };
        let (most, keys) =
            (count(self).max(count(&other)), self.values.len().min(other.values.len()));
        self.paths.extend(other.paths);
        *self = Self { values: Vec::new(), ..self.clone() }
            .number("count", most)
            .number("rounds", (keys > 1).then_some(1));
    }
}

/// The name of a task that has a namesake on another pool.
pub fn on_pool(task: &str, pool: &str) -> String {
    format!("{task} on {pool}").chars().take(limits::NAME_CHARS - 10).collect()
}

pub fn word(value: &Value) -> Word {
    match value {
        Value::String(text) => Word::Text(text.value().clone()),
        _ => Word::Literal(value.clone().decorated("", "").to_string()),
    }
}
