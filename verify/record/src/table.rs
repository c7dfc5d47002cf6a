//! One table of a scenario, before it is written to the file.

use std::collections::BTreeSet;

use poolproof_check::scenario::limits;
use toml_edit::Value;

use crate::events::{Identity, Scaling};
use crate::steps::{self, Step, TomlValue};

/// The start of the sentence, in a table's comment, that states the table's assumption.
pub const ASSUMES: &str = "It assumes that ";

/// The name of the client table that lists what the recording missed.
pub const UNRECORDED: &str = "unrecorded";

/// One table. A permit is a table with a single value, whose key is `""`.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub section: &'static str,
    pub name: String,
    pub values: Vec<(String, TomlValue)>,
    pub paths: Vec<Vec<Step>>,
    pub comment: String,
    /// The identities of the pools, tasks or resources that the table stands for.
    pub identities: Vec<Identity>,
    /// Whether the table rests on an assumption. The last sentence of the comment states the
    /// assumption.
    pub is_guess: bool,
    /// The formula for the size of a pool that depends on the number of processors.
    pub scaling: Option<Scaling>,
    /// The most requests that a client table can have at once, if it has a bound. This is 0 for a
    /// timer or a loop, which makes no requests.
    pub most_load: Option<u64>,
}

impl Table {
    pub fn new(section: &'static str, name: String, comment: String) -> Self {
        Self { section, name, comment, ..Self::default() }
    }

    pub fn number(mut self, key: &str, value: Option<u64>) -> Self {
        self.values
            .extend(value.map(|value| (key.to_owned(), TomlValue::Literal(value.to_string()))));
        self
    }

    pub fn text(mut self, key: &str, value: String) -> Self {
        self.values.push((key.to_owned(), TomlValue::Text(value)));
        self
    }

    /// Calls `change` on each string in the table. Any of those strings may be a table's name.
    pub fn for_each_text(&mut self, change: &mut impl FnMut(&mut String)) {
        let mut words = |keys: &mut Vec<(String, TomlValue)>| {
            for (_, word) in keys {
                if let TomlValue::Text(text) = word {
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
            Some((key, TomlValue::Text(pool))) if key == "pool" => Some(pool),
            _ => None,
        }
    }

    /// For a server's pool, which is written as `atomic`: the guess that its race does not happen.
    pub fn guess_about_race(&self) -> Option<String> {
        let is_server = |(key, value): &(String, TomlValue)| {
            key == "kind"
                && matches!(value, TomlValue::Text(kind) if kind == "tomcat" || kind == "jetty")
        };
        let guess = format!("no idle thread of {} exits just as a request arrives", self.name);
        self.values.iter().any(is_server).then_some(guess)
    }

    /// Renames the table and the tables that it refers to. `new_name` is given a section and a name.
    pub fn rename(&mut self, new_name: &impl Fn(&str, &str) -> Option<String>) {
        let rename = |keys: &mut Vec<(String, TomlValue)>| {
            for (key, word) in keys {
                if let (Some(section), TomlValue::Text(name)) = (steps::section_named_by(key), word)
                {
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

    /// The table's contents without its name and comments, as a text that can be compared.
    pub fn meaning(&self) -> String {
        let paths: BTreeSet<_> = self.paths.iter().map(|path| steps::line(path)).collect();
        format!("{} {:?} {paths:?}", self.section, self.values)
    }

    /// Merges a client table of the same name into this table.
    pub fn absorb(&mut self, other: Self) {
        let count = |table: &Self| {
            table.values.first().and_then(|(_, word)| match word {
                TomlValue::Literal(number) => number.parse::<u64>().ok(),
                TomlValue::Text(_) => None,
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

/// The name for a task when a task of the same name runs on another pool.
pub fn on_pool(task: &str, pool: &str) -> String {
    format!("{task} on {pool}").chars().take(limits::NAME_CHARS - 10).collect()
}

pub fn word(value: &Value) -> TomlValue {
    match value {
        Value::String(text) => TomlValue::Text(text.value().clone()),
        _ => TomlValue::Literal(value.clone().decorated("", "").to_string()),
    }
}
