//! The table of libraries, which says what each library's stack frames and methods mean.
//!
//! Each library is a `[library.NAME]` table in TOML. `frames.toml` has the built-in entries for
//! frames, and the user's `--libraries` file adds more. `rows` declares the keys, and `pattern`
//! matches names against them. [`Libraries`] indexes all the entries. The dump readers use it to
//! look up frames, and `record` and `provoke` get their `[library.NAME.methods]` tables from it.

pub mod methods;
mod pattern;
mod rows;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use poolproof_diagnose::{Frame, Layer};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use pattern::Pattern;
pub use rows::Language;
use rows::Library;
pub(crate) use rows::{FrameProperty, IdleWorkers, Meaning, PoolRules};

/// The built-in table of libraries, together with the entries of the user's file.
#[derive(Clone, Default)]
pub struct Libraries {
    /// The rules of each library's pool. A [`Meaning`] refers to these by index.
    pools: Vec<PoolRules>,
    /// The rows whose pattern ends in a literal function name, indexed by that name.
    by_function: FxHashMap<String, Vec<Row>>,
    /// The rows with a wildcard in the function's name.
    wildcards: Vec<Row>,
    /// Prefixes of function names, each with the owner of that code. The longest matching prefix
    /// decides.
    packages: Vec<(String, Option<Language>, Layer)>,
    /// The rows whose patterns match thread names.
    threads: Vec<Row>,
    /// The text of the user's file.
    added: String,
}

/// One pattern of the table, and what a match means.
#[derive(Clone)]
struct Row {
    pattern: Pattern,
    language: Option<Language>,
    /// The index of the library that the row belongs to. A later library overrides an earlier
    /// library.
    library: usize,
    property: FrameProperty,
}

/// Why a file of libraries was refused. The message quotes the line.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] toml::de::Error);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File<T> {
    #[serde(default = "BTreeMap::new")]
    library: BTreeMap<String, T>,
}

impl Libraries {
    /// Returns the built-in table.
    pub fn built_in() -> Self {
        static BUILT_IN: LazyLock<Libraries> = LazyLock::new(|| {
            let mut libraries = Libraries::default();
            libraries.add(include_str!("frames.toml")).expect("the built-in table is valid");
            libraries
        });
        BUILT_IN.clone()
    }

    /// Returns the built-in table extended by a user's file, whose entries take precedence.
    pub fn with_file(text: &str) -> Result<Self, Error> {
        let mut libraries = Self::built_in();
        text.trim_start_matches('\u{feff}').clone_into(&mut libraries.added);
        libraries.add(&libraries.added.clone())?;
        Ok(libraries)
    }

    /// Returns every `[library.NAME.methods]` table with its name: first the tables in the TOML
    /// text `built_in`, and then the user's tables.
    pub fn methods<T: DeserializeOwned>(&self, built_in: &str) -> Result<Vec<(String, T)>, Error> {
        #[derive(Deserialize)]
        struct Methods<T> {
            methods: Option<T>,
        }
        let mut tables = Vec::new();
        for text in [built_in, &self.added] {
            let libraries = toml::from_str::<File<Methods<T>>>(text)?.library.into_iter();
            tables.extend(libraries.filter_map(|(name, it)| Some((name, it.methods?))));
        }
        Ok(tables)
    }

    /// Creates a Java frame and determines its layer. `name` has the form `package.Class.method`.
    pub fn frame(&self, name: &str, file: Option<String>, line: Option<u32>) -> Frame {
        let is_proxy = line.is_none() && (name.contains("$$") || name.contains("$Proxy"));
        let layer = match self.layer(Language::Java, name) {
            Layer::Runtime => Layer::Runtime,
            _ if is_proxy || name.contains("$$Lambda") => Layer::Generated,
            layer => layer,
        };
        Frame { name: name.to_owned(), file, line, layer }
    }

    /// Returns who owns the code of the function with this name.
    pub fn layer(&self, language: Language, name: &str) -> Layer {
        let matching = self.packages.iter().filter(|(prefix, only, _)| {
            only.is_none_or(|it| it == language) && name.starts_with(prefix)
        });
        matching.max_by_key(|(prefix, ..)| prefix.len()).map_or(Layer::Application, |it| it.2)
    }

    /// Returns what the table says about the function with this name.
    pub(crate) fn meaning(&self, language: Language, name: &str) -> Meaning {
        let name = pattern::dotted(name);
        let function = name.rsplit('.').next().unwrap_or_default();
        let rows = self.by_function.get(function).into_iter().flatten().chain(&self.wildcards);
        matching(rows, language, |pattern| pattern.matches_end(&name))
    }

    /// Returns what the table says about a thread with this name prefix.
    pub(crate) fn meaning_of_thread(&self, language: Language, name: &str) -> Meaning {
        matching(self.threads.iter(), language, |pattern| pattern.matches(name))
    }

    /// The rules of the pool that a [`Meaning`] refers to.
    pub(crate) fn pool(&self, index: usize) -> &PoolRules {
        &self.pools[index]
    }

    fn add(&mut self, text: &str) -> Result<(), Error> {
        for mut source in toml::from_str::<File<Library>>(text)?.library.into_values() {
            let (language, library) = (source.language, self.pools.len());
            let row = |(pattern, property)| Row { pattern, language, library, property };
            for row in source.take_frames().map(row) {
                match row.pattern.function() {
                    Some(name) => self.by_function.entry(name.to_owned()).or_default().push(row),
                    None => self.wildcards.push(row),
                }
            }
            self.threads.extend(source.take_threads().map(row));
            self.packages.extend(source.take_packages().map(|(it, layer)| (it, language, layer)));
            self.pools.push(source.into_pool_rules());
        }
        Ok(())
    }
}

/// Combines all the matching rows into one [`Meaning`], applying later libraries last.
fn matching<'a>(
    rows: impl Iterator<Item = &'a Row>,
    language: Language,
    matches: impl Fn(&Pattern) -> bool,
) -> Meaning {
    let applies = |row: &&Row| row.language.is_none_or(|it| it == language);
    let mut rows: Vec<_> = rows.filter(applies).filter(|row| matches(&row.pattern)).collect();
    rows.sort_by_key(|row| row.library);
    rows.into_iter()
        .fold(Meaning::default(), |meaning, row| meaning.with(row.property, row.library))
}
