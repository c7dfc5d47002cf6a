//! The `[[library.NAME.methods.shrink]]` entries, which say where each library stores the size of
//! its pools.

use std::collections::BTreeMap;

use poolproof_diagnose::{Frame, Layer};
use serde::Deserialize;

use crate::libraries::Libraries;
use crate::libraries::methods::{self, Scope};

/// The built-in `shrink` entries, together with the user's entries.
#[derive(Debug)]
pub struct SizeTable {
    /// The entries in the format of the file `rows`, which the agent reads.
    pub(super) for_agent: String,
    /// The recorder's table, which lists the packages of build tools and test runners.
    packages: methods::Methods,
}

#[derive(Deserialize)]
struct Methods {
    #[serde(default)]
    shrink: Vec<Row>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    class: String,
    /// The `int` fields that are lowered. The first field with a bounded value gives the pool's
    /// size.
    #[serde(default)]
    fields: Vec<String>,
    /// For a method's name, the index of the `int` argument that is lowered.
    #[serde(default)]
    arguments: BTreeMap<String, u8>,
}

impl SizeTable {
    /// Collects the entries. If one of the user's entries is invalid, the error names its library.
    pub fn of(libraries: &Libraries) -> Result<Self, String> {
        let tables = libraries.methods::<Methods>(include_str!("shrink.toml"));
        let mut text = String::new();
        for (library, methods) in tables.map_err(|error| error.to_string())? {
            for Row { class, fields, arguments } in methods.shrink {
                let mut names = fields.iter().chain(arguments.keys()).chain([&class]);
                if let Some(name) =
                    names.find(|it| it.is_empty() || it.contains(char::is_whitespace))
                {
                    return Err(format!(
                        "library.{library}.methods.shrink: {name:?} is not a Java name"
                    ));
                }
                if fields.is_empty() && !arguments.contains_key("<init>") {
                    return Err(format!(
                        "library.{library}.methods.shrink: give {class} some `fields`, or an argument of \"<init>\""
                    ));
                }
                let arguments: Vec<_> =
                    arguments.iter().map(|(name, at)| format!("{name}:{at}")).collect();
                text += &format!("{class}\t{}\t{}\n", fields.join(" "), arguments.join(" "));
            }
        }
        Ok(Self { for_agent: text, packages: methods::Methods::of(libraries)? })
    }

    /// Returns whether a frame belongs to the program under test, rather than to a known library, a
    /// build tool or a test runner.
    pub fn is_own(&self, frame: &Frame) -> bool {
        frame.layer == Layer::Application
            && !matches!(self.packages.scope(frame.class()), Scope::Tool | Scope::TestRunner)
    }
}
