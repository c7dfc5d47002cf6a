//! Patterns for the names of functions and threads.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;

/// A name in which `*` stands for any text.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern {
    text: String,
    /// The range of the pattern's longest literal part. A name that lacks this part is rejected
    /// quickly.
    literal: Range<usize>,
}

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if !text.contains(|c| !matches!(c, '*' | '.' | ':')) {
            return Err("a pattern must name something, such as `Worker.run`");
        }
        let text = dotted(&text).into_owned();
        let longest = text.split('*').max_by_key(|part| part.len()).unwrap_or_default();
        let start = text.find(longest).unwrap_or_default();
        Ok(Self { literal: start..start + longest.len(), text })
    }
}

impl Pattern {
    /// Returns the function name at the end of the pattern, unless that name contains a wildcard.
    pub fn function(&self) -> Option<&str> {
        self.text.rsplit('.').next().filter(|last| !last.contains('*'))
    }

    /// Returns whether the pattern matches the whole of `name`.
    pub fn matches(&self, name: &str) -> bool {
        let Some((first, others)) = self.text.split_once('*') else { return self.text == name };
        let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
        let between = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        let skip = |rest, part: &str| str::find(rest, part).map(|at| &rest[at + part.len()..]);
        between.and_then(|rest| middle.split('*').try_fold(rest, skip)).is_some()
    }

    /// Returns whether the pattern matches `name`, or `name` without some of its leading packages.
    pub fn matches_end(&self, name: &str) -> bool {
        let starts = || name.match_indices(['.', '/']).map(|(at, _)| at + 1).chain([0]);
        name.contains(&self.text[self.literal.clone()])
            && starts().any(|start| self.matches(&name[start..]))
    }
}

/// Replaces each `::` in a name with `.`.
pub(super) fn dotted(name: &str) -> Cow<'_, str> {
    if name.contains(':') { name.replace("::", ".").into() } else { name.into() }
}
