//! Writes a recording's tables into a new or existing file, and keeps the user's edits.
//!
//! A *fact* is one value, path or range of submissions in a table. The file ends with a fingerprint
//! of each fact that has ever been recorded into it. If a fact has a fingerprint but is missing
//! from its table, the user has edited it, and the edit stays. If a fact has no fingerprint, it is
//! new in the code, and is added. Before that, `names` matches each recorded table to a table of
//! the file.

mod names;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use poolproof_trace::printable;
use toml_edit::{Array, DocumentMut, Item, Key, TableLike, Value};

use crate::draft::Draft;
use crate::findings::Context;
use crate::steps::{self, Step, TomlValue};
use crate::table::{Table, word};

const HEADER: &str = "\
# Written by `poolproof record`. Edit it freely: recording again adds to it, and keeps your changes.";
const MARK: &str = "#~ ";
const FOOTER: &str =
    "What has been recorded, so that your edits can be told from changes in the code";

/// A file with a recording merged into it.
#[derive(Debug)]
pub struct Merged {
    /// The new contents.
    pub text: String,
    /// One sentence for each change that the recording makes to the file.
    pub changes: Vec<String>,
    /// What the recording knows about the file's tables, but the file does not say.
    pub context: Context,
}

/// Merges the draft into `existing`, which is a valid scenario file or is empty.
pub fn merge(existing: &str, draft: &Draft) -> Merged {
    let language = draft.language.map(|it| format!("language = \"{it}\"\n\n")).unwrap_or_default();
    let fresh = format!("{HEADER}\n\n{language}[source]\nrecorded = true\n");
    let mut merger = Merger::new(if existing.is_empty() { &fresh } else { existing });
    let before = merger.text();
    let tables = &names::match_to_file(&draft.tables, &merger.document, &mut merger.recorded);
    let mut guesses = draft.guesses.clone();
    let is_scaled = |table: &&Table| table.scaling.is_some() && draft.guessed_processors.is_some();
    for table in tables {
        // The size in the file is meant for production, so this machine's processors must not change it.
        let keeps_size = is_scaled(&table) && merger.entry(table).is_some();
        let processors = draft.guessed_processors.filter(|_| is_scaled(&table) && !keeps_size);
        guesses.extend(processors.map(|count| format!("production has {count} processors")));
        guesses.extend(table.is_guess.then(|| table_key(table)));
        guesses.extend(table.guess_about_race());
        merger.merge(table, keeps_size);
    }
    merger.merge_guesses(guesses);
    while let Some(table) = tables.iter().find(|table| merger.is_named_but_missing(table)) {
        merger.create(table);
    }
    if !merger.document.contains_key("clients") {
        let comment = "Nothing that ran submitted a task or waited for one.".to_owned();
        merger.create(&Table {
            section: "clients",
            name: "main".to_owned(),
            comment,
            ..Table::default()
        });
    }
    let text = match merger.text() {
        text if text == before => existing.to_owned(),
        text if existing.contains("\r\n") => text.replace('\n', "\r\n"),
        text => text,
    };
    let named = |table: &Table| table.name.clone();
    let context = Context {
        scalings: tables
            .iter()
            .filter(is_scaled)
            .filter_map(|it| Some((named(it), it.scaling?)))
            .collect(),
        most_loads: tables.iter().filter_map(|it| Some((named(it), it.most_load?))).collect(),
        unchecked_guesses: draft.guesses.clone(),
        ..Context::default()
    };
    Merged { text, changes: merger.changes, context }
}

struct Merger {
    document: DocumentMut,
    /// The fingerprints of the recorded facts, by table.
    recorded: BTreeMap<String, BTreeSet<String>>,
    changes: Vec<String>,
}

impl Merger {
    fn new(text: &str) -> Self {
        let (marked, lines): (Vec<_>, Vec<_>) =
            text.trim_start_matches('\u{feff}').lines().partition(|line| line.starts_with(MARK));
        let entries = marked.iter().filter_map(|line| line[MARK.len()..].rsplit_once(": "));
        let fingerprints = |(table, fingerprints): (&str, &str)| {
            (table.to_owned(), fingerprints.split_whitespace().map(str::to_owned).collect())
        };
        let document =
            format!("{}\n", lines.join("\n").trim_end()).parse().expect("the file is valid");
        Self { document, recorded: entries.map(fingerprints).collect(), changes: Vec::new() }
    }

    fn text(&self) -> String {
        let mut text = format!("{}\n{MARK}{FOOTER}\n", self.document);
        for (table, fingerprints) in &self.recorded {
            _ = writeln!(
                text,
                "{MARK}{table}: {}",
                Vec::from_iter(fingerprints.iter().cloned()).join(" ")
            );
        }
        text
    }

    /// Notes a fact as recorded, and returns whether the fact is new.
    fn note_fact(&mut self, table: &Table, fact: &str) -> bool {
        self.recorded.entry(table_key(table)).or_default().insert(fingerprint(fact))
    }

    fn entry(&mut self, table: &Table) -> Option<&mut Item> {
        self.document
            .as_table_mut()
            .get_mut(table.section)?
            .as_table_like_mut()?
            .get_mut(&table.name)
    }

    /// Adds to `source.guesses` each guess that has not been recorded before.
    fn merge_guesses(&mut self, guesses: Vec<String>) {
        for guess in guesses {
            let fact = fingerprint(&format!(" = [{}]", Value::from(&guess)));
            if !self.recorded.entry("source.guesses".to_owned()).or_default().insert(fact) {
                continue;
            }
            let list = self.document["source"]["guesses"].or_insert(Array::new().into());
            let list = list.as_array_mut().expect("the file is valid");
            if list.iter().all(|known| known.as_str() != Some(&guess)) {
                list.push(guess);
            }
        }
    }

    fn merge(&mut self, table: &Table, keeps_size: bool) {
        if self.entry(table).is_some() {
            self.merge_values(table, keeps_size);
            return self.merge_paths(table);
        }
        // A table that the user has deleted or renamed comes back only if it has a new fact.
        let values = table.values.iter().filter(|(key, _)| !is_load(table, key)).map(value_fact);
        let facts: Vec<_> = values.chain(table.paths.iter().map(|path| shape(path))).collect();
        if facts.iter().filter(|fact| self.note_fact(table, fact)).count() > 0 {
            self.create(table);
        }
    }

    /// Whether a task or client in the file refers to this table, although the file lacks the table.
    fn is_named_but_missing(&mut self, wanted: &Table) -> bool {
        let tables = ["tasks", "clients"]
            .into_iter()
            .filter_map(|it| self.document.get(it)?.as_table_like());
        let is_named = tables.flat_map(TableLike::iter).any(|(_, table)| {
            let own = steps::read(table, &mut Vec::new());
            let pool = table.get("pool").and_then(Item::as_str).map(|name| ("pools", name));
            let mut named = steps::all(&own).into_iter().flat_map(Step::references).chain(pool);
            named.any(|it| it == (wanted.section, &*wanted.name))
        });
        is_named && self.entry(wanted).is_none()
    }

    fn create(&mut self, table: &Table) {
        let facts =
            table.values.iter().map(value_fact).chain(table.paths.iter().map(|it| shape(it)));
        for fact in facts.chain(fan_outs(table).iter().map(fan_out_fact)) {
            self.note_fact(table, &fact);
        }
        let comment = |before: &str, after: &str| match &*table.comment {
            "" => String::new(),
            comment => format!("{before}# {}{after}", printable(comment)),
        };
        let item = match &table.values[..] {
            [(key, word)] if key.is_empty() => {
                Item::Value(value(word).decorated(" ", comment("  ", "")))
            }
            values => {
                let mut item: toml_edit::Table =
                    values.iter().map(|(key, word)| (&**key, value(word))).collect();
                let steps = steps::any_of(table.paths.clone());
                if !steps.is_empty() {
                    item["steps"] = steps::write(&steps, &[]).into();
                }
                item.decor_mut().set_prefix(format!("\n{}", comment("", "\n")));
                Item::Table(item)
            }
        };
        let mut section = toml_edit::Table::new();
        section.set_implicit(true);
        let section = self.document.entry(table.section).or_insert(Item::Table(section));
        section.as_table_like_mut().expect("the file is valid").insert(&table.name, item);
        self.changes.push(format!("{} is new.", table_key(table)));
    }

    fn merge_values(&mut self, table: &Table, keeps_size: bool) {
        let Some(entry) = self.entry(table) else { return };
        let old: BTreeMap<String, TomlValue> = match entry.as_table_like() {
            Some(keys) => keys
                .iter()
                .filter_map(|(key, it)| Some((key.to_owned(), word(it.as_value()?))))
                .collect(),
            None => entry.as_value().map(|it| (String::new(), word(it))).into_iter().collect(),
        };
        let new: BTreeMap<_, _> = table.values.iter().cloned().collect();
        let is_kept = |key: &str| key == "steps" || keeps_size && matches!(key, "core" | "max");
        for key in old.keys().chain(new.keys()).filter(|key| !is_kept(key)).collect::<BTreeSet<_>>()
        {
            let fact = |word: &TomlValue| value_fact(&(key.clone(), word.clone()));
            let (old, new) = (old.get(key), new.get(key));
            let fingerprints = self.recorded.entry(table_key(table)).or_default();
            let is_users = old.is_some_and(|old| !fingerprints.contains(&fingerprint(&fact(old))));
            let number = |word: Option<&TomlValue>| word.and_then(|word| value(word).as_integer());
            // The load of one run says nothing about the code. So a recording never lowers a client
            // table's load, and never changes a load that the user has set.
            let keeps_load = is_load(table, key)
                && (is_users || number(new).unwrap_or(i64::MAX) < number(old).unwrap_or(i64::MAX));
            let is_changed = new.map_or(!is_users, |new| {
                !keeps_load && fingerprints.insert(fingerprint(&fact(new)))
            });
            if !is_changed || old == new {
                continue;
            }
            let (name, now) = (
                format!("{}.{key}", table_key(table)),
                new.map_or("the default".to_owned(), |it| value(it).to_string()),
            );
            let name = name.trim_end_matches('.');
            if let Some(old) = old.filter(|_| is_users) {
                self.changes.push(format!(
                    "{name} is now {now} in the program; your {} stays.",
                    value(old)
                ));
                continue;
            }
            old.inspect(|old| _ = fingerprints.remove(&fingerprint(&fact(old))));
            self.changes.extend((!is_load(table, key)).then(|| format!("{name} is now {now}.")));
            self.set(table, key, new.map(value));
        }
    }

    /// Sets or removes a value, and keeps the comments around the old value.
    fn set(&mut self, table: &Table, key: &str, new: Option<Value>) {
        let Some(entry) = self.entry(table) else { return };
        if let Some(keys) = entry.as_table_like_mut()
            && (new.is_none() || keys.get(key).is_some_and(Item::is_array_of_tables))
        {
            let mut comments = Vec::new();
            if let Some((key, Item::Value(old))) = keys.get_key_value(key) {
                steps::take_decor(key.leaf_decor(), &mut comments);
                steps::take_decor(old.decor(), &mut comments);
            }
            keys.remove(key);
            let lines: String = comments.iter().map(|comment| format!("{comment}\n")).collect();
            // The comments of a removed key move above its table, so the table needs a header.
            if let Item::Table(table) = entry {
                let above = table.decor().prefix().and_then(|it| it.as_str()).unwrap_or("\n");
                let above = format!("{above}{lines}");
                table.decor_mut().set_prefix(above);
                table.set_implicit(false);
                table.set_dotted(table.is_dotted() && comments.is_empty());
            }
        }
        let Some(mut new) = new else { return };
        let slot = if entry.is_table_like() { &mut entry[key] } else { entry };
        *new.decor_mut() = slot.as_value().map(|old| old.decor().clone()).unwrap_or_default();
        *slot = Item::Value(new);
    }

    fn merge_paths(&mut self, table: &Table) {
        let mut comments = Vec::new();
        let old = self.entry(table).map(|it| steps::read(it, &mut comments)).unwrap_or_default();
        let mut own = old.clone();
        let mut paths = table.paths.clone();
        paths.sort();
        for new in &paths {
            if !self.note_fact(table, &shape(new)) {
                continue;
            }
            let is_first = own.is_empty() && table.section == "clients";
            if is_first {
                own.clone_from(new);
            }
            if steps::add(&mut own, new) || is_first {
                let change = format!("{} has a new path.", table_key(table));
                if !self.changes.contains(&change) {
                    self.changes.push(change);
                }
            }
        }
        for fan_out @ (task, count) in &fan_outs(table) {
            let submits = |step: &Step| step.get("submit") == Some(task);
            let counts: Vec<_> = steps::all(&own)
                .into_iter()
                .filter(|it| submits(it))
                .map(|it| it.allows(*count))
                .collect();
            if self.note_fact(table, &fan_out_fact(fan_out))
                && !counts.is_empty()
                && !counts.contains(&true)
            {
                steps::for_each(&mut own, &mut |step| {
                    _ = submits(step).then(|| step.widen(*count))
                });
                let counts = if count[0] == count[1] {
                    count[0].to_string()
                } else {
                    format!("{} to {}", count[0], count[1])
                };
                self.changes.push(format!(
                    "{} now submits {counts} of {}.",
                    table_key(table),
                    Key::new(task)
                ));
            }
        }
        if own != old {
            self.set(table, "steps", Some(steps::write(&own, &comments)));
        }
    }
}

/// The key of a table in the file, such as `pools.render`.
fn table_key(table: &Table) -> String {
    format!("{}.{}", table.section, Key::new(&table.name))
}

fn is_load(table: &Table, key: &str) -> bool {
    table.section == "clients" && matches!(key, "count" | "rounds")
}

fn value(word: &TomlValue) -> Value {
    match word {
        TomlValue::Text(text) => text.into(),
        TomlValue::Literal(toml) => toml.parse().expect("a literal is TOML"),
    }
}

fn value_fact((key, word): &(String, TomlValue)) -> String {
    format!("{key} = {}", value(word))
}

/// A path without the counts of its submissions, which are separate facts.
fn shape(path: &[Step]) -> String {
    let mut path = path.to_vec();
    steps::for_each(&mut path, &mut |step| {
        _ = step.get("submit").is_some().then(|| step.count = [1, 1])
    });
    steps::line(&path)
}

fn fan_outs(table: &Table) -> BTreeSet<(String, [u64; 2])> {
    let all = table.paths.iter().flat_map(|path| steps::all(path));
    all.filter_map(|step| Some((step.get("submit")?.to_owned(), step.count))).collect()
}

fn fan_out_fact((task, [least, most]): &(String, [u64; 2])) -> String {
    format!("{task} x {least}..{most}")
}

/// The 32-bit FNV-1a hash of a fact. Users' files store these hashes, so this function must never
/// change.
fn fingerprint(fact: &str) -> String {
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", fact.bytes().fold(0x811c_9dc5, step))
}
