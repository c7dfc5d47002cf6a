//! A table of the file to be.

use std::collections::BTreeSet;

use poolproof_check::scenario::limits;
use toml_edit::Value;

use crate::events::{Identity, Scaling};
use crate::steps::{self, Step, Word};

/// Begins the sentence in a table's comment that says what the table rests on.
pub const ASSUMES: &str = "It assumes that ";

/// One table, or the one line of a permit, whose value has the key `""`.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub section: &'static str,
    pub name: String,
    pub values: Vec<(String, Word)>,
    pub paths: Vec<Vec<Step>>,
    pub comment: String,
    /// Those of the pools, tasks or resources that it stands for.
    pub identities: Vec<Identity>,
    /// Whether it rests on an assumption, which ends its comment.
    pub is_guess: bool,
    /// For a pool whose size depends on the processors.
    pub scaling: Option<Scaling>,
    /// For a client table that cannot have more requests than this. It is 0 for one that makes none.
    pub most_load: Option<u64>,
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

    /// For a server's pool, which is written as `atomic`: the guess that its race does not happen.
    pub fn guess_about_race(&self) -> Option<String> {
        let is_server = |(key, value): &(String, Word)| {
            key == "kind"
                && matches!(value, Word::Text(kind) if kind == "tomcat" || kind == "jetty")
        };
        let guess = format!("no idle thread of {} exits just as a request arrives", self.name);
        self.values.iter().any(is_server).then_some(guess)
    }

    /// Renames the table and the tables that it refers to. `new_name` is given a section and a name.
    pub fn rename(&mut self, new_name: &impl Fn(&str, &str) -> Option<String>) {
        let rename = |keys: &mut Vec<(String, Word)>| {
            for (key, word) in keys {
                if let (Some(section), Word::Text(name)) = (steps::section_named_by(key), word) {
                    *name = new_name(section, name).unwrap_or(name.clone());
                }
            }
        };
        rename(&mut self.values);
        for path in &mut self.paths {
            steps::for_each(path, &mut |step| rename(&mut step.keys));
        }
        self.name = new_name(self.section, &self.name).unwrap_or(self.name.clone());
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
