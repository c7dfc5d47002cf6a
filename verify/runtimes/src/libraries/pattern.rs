//! Patterns for the names of functions and threads.

use std::borrow::Cow;

use serde::Deserialize;

/// A name in which `*` stands for any text.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern(String);

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.contains(|c| !matches!(c, '*' | '.' | ':')) {
            true => Ok(Self(dotted(&text).into_owned())),
            false => Err("a pattern must name something, such as `Worker.run`"),
        }
    }
}

impl Pattern {
    /// The last part of the pattern, unless that has a wildcard.
    pub fn function(&self) -> Option<&str> {
        self.0.rsplit('.').next().filter(|last| !last.contains('*'))
    }

    /// Whether it matches all of `name`.
    pub fn matches(&self, name: &str) -> bool {
        let Some((first, others)) = self.0.split_once('*') else { return self.0 == name };
        let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
        let between = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        let skip = |rest, part: &str| str::find(rest, part).map(|at| &rest[at + part.len()..]);
        between.and_then(|rest| middle.split('*').try_fold(rest, skip)).is_some()
    }

    /// Whether it matches `name`, with or without some of the packages in front.
    pub fn matches_end(&self, name: &str) -> bool {
        let literal = self.0.split('*').max_by_key(|part| part.len()).unwrap_or_default();
        let mut starts = name.match_indices(['.', '/']).map(|(at, _)| at + 1).chain([0]);
        name.contains(literal) && starts.any(|start| self.matches(&name[start..]))
    }
}

/// The name with `.` for each `::`.
pub(super) fn dotted(name: &str) -> Cow<'_, str> {
    if name.contains(':') { name.replace("::", ".").into() } else { name.into() }
}
