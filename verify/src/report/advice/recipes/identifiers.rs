//! Turns users' names into identifiers that a recipe can use.

use std::collections::BTreeSet;

use heck::{ToLowerCamelCase, ToSnakeCase};
use poolproof_check::scenario::Language;

/// Keywords of the five languages that could be names, and names that the recipes use themselves.
const RESERVED: &str = "as assert async await batch break case catch chan class const continue \
    def default defer do done else enum err final finally first fn for from full fun func future \
    gate global go handle held if impl import in interface is it item items lambda let long loop map \
    match mod move native nested new next object open package pass private public queue range ref \
    rest result return running second select self sender server short slot slots spawn \
    start started static struct super switch sync synchronized this throw tokio try type use val var \
    wait waiting when while with yield";

/// The identifiers of one recipe, which all differ from each other.
pub(super) struct Identifiers {
    language: Language,
    taken: BTreeSet<String>,
}

impl Identifiers {
    pub fn new(language: Language) -> Self {
        Self { language, taken: RESERVED.split_whitespace().map(str::to_owned).collect() }
    }

    /// Returns a new identifier for `name`. The noun `role` is added if the name is taken or does
    /// not start with a letter.
    pub fn add(&mut self, name: &str, role: &str) -> String {
        let mut words = name.replace(|c: char| !c.is_ascii_alphanumeric(), " ");
        if !words.trim().starts_with(|c: char| c.is_ascii_alphabetic()) {
            words = format!("{role} {words}");
        }
        loop {
            let identifier = match self.language {
                Language::Java | Language::Kotlin | Language::Go => words.to_lower_camel_case(),
                Language::Python | Language::Rust => words.to_snake_case(),
            };
            if self.taken.insert(identifier.clone()) {
                return identifier;
            }
            words = format!("{words} {role}");
        }
    }
}
