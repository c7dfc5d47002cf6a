//! The `[library.NAME.methods]` tables: which methods submit, borrow and return, where sizes are
//! kept, and which waits are trusted to end. `methods.toml` has the built-in rows.

use std::collections::BTreeMap;
use std::fmt::Write;

use poolproof_check::scenario::{self, Pool};
use serde::Deserialize;

use super::Libraries;

/// How much of a package's own code the recording agent watches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// The JDK.
    Runtime,
    /// A build tool, which is no part of the service.
    Tool,
    /// A tool that calls the application's tests.
    TestRunner,
    /// A server, driver or logger. Its waits are watched, but not its locks.
    Server,
    /// All its locks and waits.
    #[default]
    Full,
}

/// The rows of all libraries.
#[derive(Clone, Debug, Default)]
pub struct Methods {
    /// The package prefixes, longest first. Of two equal prefixes, the user's comes first.
    packages: Vec<(String, Scope)>,
    libraries: Vec<Library>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Library {
    runtime: Vec<String>,
    tools: Vec<String>,
    test_runners: Vec<String>,
    servers: Vec<String>,
    watched: Vec<String>,
    runs_test: Vec<Method>,
    start_up: Vec<String>,
    /// Each method maps to the reason why its wait always ends.
    trusted_waits: BTreeMap<Method, String>,
    trusted_calls: BTreeMap<Method, String>,
    permits: Vec<Row>,
    executors: Vec<Row>,
    locks: Vec<Row>,
    /// `provoke` reads these rows.
    #[serde(rename = "shrink")]
    _shrink: Option<serde::de::IgnoredAny>,
}

/// A library's pool of permits, executor or lock.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Row {
    /// The name in the scenario.
    pub name: String,
    name_field: String,
    size: Vec<String>,
    borrow: Vec<Method>,
    r#return: Vec<Method>,
    hold: Vec<Method>,
    submit: Vec<Method>,
    run: Vec<Method>,
    worker: Vec<Method>,
    makes_workers: Vec<Method>,
    times_out: bool,
    workers_serve: bool,
    /// The keys of the scenario's pool, apart from its size.
    pool: BTreeMap<String, toml::Value>,
    /// Whether a permit comes back by itself if its task ends without returning it.
    pub returned_by_task_end: bool,
    /// Whether the default size is a multiple of the number of processors.
    pub depends_on_processors: bool,
    /// What must be true of the application for the row to be exact.
    pub assumes: String,
    /// A sentence for the comment in the scenario.
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "WrittenMethod")]
struct Method {
    class: String,
    /// The name, `(`, and the start of the descriptor.
    signature: String,
    is_optional: bool,
    object: String,
    argument: String,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a method, or a table with the key `method`")]
enum WrittenMethod {
    Name(String),
    Table {
        method: String,
        #[serde(default)]
        object: String,
        #[serde(default)]
        argument: String,
    },
}

impl TryFrom<WrittenMethod> for Method {
    type Error = String;

    fn try_from(written: WrittenMethod) -> Result<Self, String> {
        let (text, object, argument) = match written {
            WrittenMethod::Name(text) => (text, String::new(), String::new()),
            WrittenMethod::Table { method, object, argument } => (method, object, argument),
        };
        let plain = text.trim_start_matches('?');
        let (name, descriptor) = plain.split_once('(').unwrap_or((plain, ""));
        let is_one_word = !format!("{text}{object}{argument}").contains(char::is_whitespace);
        let parts = name.rsplit_once('.').filter(|(_, name)| is_one_word && !name.is_empty());
        let (class, name) = parts.ok_or(format!("`{text}` is not like `package.Class.method`"))?;
        let signature = format!("{name}({descriptor}");
        Ok(Self {
            class: class.to_owned(),
            signature,
            is_optional: plain != text,
            object,
            argument,
        })
    }
}

impl Row {
    /// The scenario's pool, for an executor of this size.
    pub fn pool(&self, size: usize) -> Result<Pool, scenario::Error> {
        let value = |value: &toml::Value| match value {
            toml::Value::String(text) => toml_edit::Value::from(text).to_string(),
            toml::Value::Boolean(flag) => flag.to_string(),
            other => other.as_integer().map_or("[]".to_owned(), |it| it.to_string()),
        };
        let mut text = format!("[clients.any]\n[pools.any]\ncore = {size}\n");
        for (key, it) in &self.pool {
            _ = writeln!(text, "{} = {}", toml_edit::Key::new(key), value(it));
        }
        if self.pool.is_empty() {
            text += "kind = \"fixed\"\n";
        }
        Ok(Pool { name: String::new(), ..scenario::parse(&text)?.pools.remove(0) })
    }
}

impl Methods {
    /// The built-in rows and those that the user has added. The error names the row at fault.
    pub fn of(table: &Libraries) -> Result<Self, String> {
        let named = table.methods::<Library>(include_str!("methods.toml"));
        let mut methods = Self::default();
        for (name, library) in named.map_err(|error| error.to_string())? {
            for row in library.permits.iter().chain(&library.executors).chain(&library.locks) {
                let is_plain = |text: &String| !text.contains(char::is_control);
                let mut texts = row.size.iter().chain([&row.name, &row.name_field]);
                if row.name.is_empty() || !texts.all(is_plain) {
                    return Err(format!(
                        "library.{name}.methods: each row needs a one-line `name`"
                    ));
                }
            }
            if let Some(row) = library.permits.iter().find(|row| row.size.is_empty()) {
                return Err(format!("library.{name}.methods: `{}` needs a `size`", row.name));
            }
            for row in library.executors.iter().filter(|row| !row.size.is_empty()) {
                let invalid =
                    |it: scenario::Error| format!("`pool` of `{}`: {}", row.name, it.cause);
                row.pool(1).map_err(invalid)?;
            }
            let scopes = [
                (&library.runtime, Scope::Runtime),
                (&library.tools, Scope::Tool),
                (&library.test_runners, Scope::TestRunner),
                (&library.servers, Scope::Server),
                (&library.watched, Scope::Full),
            ];
            for (prefixes, scope) in scopes {
                methods.packages.extend(prefixes.iter().map(|it| (it.trim().to_owned(), scope)));
            }
            methods.libraries.push(library);
        }
        methods.packages.sort_by_key(|(prefix, _)| prefix.len());
        methods.packages.reverse();
        Ok(methods)
    }

    /// How much of a class is watched.
    pub fn scope(&self, class: &str) -> Scope {
        let row = self.packages.iter().find(|(prefix, _)| class.starts_with(prefix));
        row.map_or(Scope::Full, |&(_, scope)| scope)
    }

    /// Whether this `package.Class.method` runs once, before the service has any load.
    pub fn is_start_up(&self, method: &str) -> bool {
        self.libraries.iter().flat_map(|library| &library.start_up).any(|it| it == method)
    }

    /// The row of this name.
    pub fn row(&self, name: &str) -> Option<&Row> {
        let rows = self.libraries.iter().flat_map(|it| it.permits.iter().chain(&it.executors));
        rows.rev().find(|row| row.name == name)
    }

    /// The table as the agent's `Libraries.java` reads it.
    pub fn for_agent(&self) -> String {
        let mut text = String::new();
        for (prefix, scope) in &self.packages {
            let scope = if *scope == Scope::TestRunner { Scope::Tool } else { *scope };
            _ = writeln!(text, "package\t{prefix}\t{scope:?}");
        }
        let none = Row::default();
        for library in &self.libraries {
            write_rules(&mut text, "test", &library.runs_test, &none);
            write_rules(&mut text, "nothing", library.trusted_waits.keys(), &none);
            write_rules(&mut text, "trusted", library.trusted_calls.keys(), &none);
            for row in library.permits.iter().chain(&library.executors) {
                let roles = [
                    ("borrow", &row.borrow),
                    ("hold", &row.hold),
                    ("return", &row.r#return),
                    ("library_submit", &row.submit),
                    ("library_run", &row.run),
                    ("worker", &row.worker),
                    ("makes_workers", &row.makes_workers),
                ];
                roles
                    .iter()
                    .for_each(|(role, methods)| write_rules(&mut text, role, *methods, row));
            }
            for row in &library.locks {
                write_rules(&mut text, "hold_lock", &row.hold, row);
            }
        }
        text
    }
}

/// Writes one line for each class. A class's methods in one role are alternatives, of which the
/// class must have at least one.
fn write_rules<'a>(
    text: &mut String,
    role: &str,
    methods: impl IntoIterator<Item = &'a Method>,
    row: &Row,
) {
    let mut by_class: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for it in methods {
        let is_optional = it.is_optional || row.name.is_empty();
        let key = (&it.class, is_optional, &it.object, &it.argument);
        by_class.entry(key).or_default().push(&it.signature);
    }
    let Row { name, name_field, times_out, workers_serve, .. } = row;
    for ((class, is_optional, object, argument), signatures) in by_class {
        let (signatures, size) = (signatures.join(" "), row.size.join(" "));
        _ = writeln!(
            text,
            "{role}\t{class}\t{signatures}\t{is_optional}\t{name}\t{object}\t{argument}\t\
             {name_field}\t{size}\t{times_out}\t{workers_serve}"
        );
    }
}
