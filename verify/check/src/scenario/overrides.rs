//! Parses and applies `--set KEY=VALUE`, which changes one value of a scenario file.

use std::str::FromStr;

use toml_edit::{DocumentMut, Item, Key, Value};

use super::{Error, ErrorLocation, unknown};

/// A new value for one key of a file, such as `pools.render.core=8`.
///
/// Steps are counted from 0, and are written as `tasks.document.steps.0.count=8` or as `steps[0]`.
/// A value that is not valid TOML is taken as a string.
///
/// The name of a pool, permit, task or client must already be in the file, so that a misspelt name
/// is an error and does not add an entry. Only a whole `{ ... }` table can add an entry.
#[derive(Clone, Debug)]
pub struct Override {
    text: String,
    path: Vec<String>,
    value: Value,
}

impl FromStr for Override {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A quoted key may contain `=` or `.`, so each `=` is tried as the separator. If none
        // leaves a valid TOML key, the shell has probably removed the quotes, and the key is split
        // by hand.
        let mut splits = text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let as_toml = splits.find_map(|(key, value)| Some((Key::parse(key).ok()?, value)));
        let (path, value) = match (as_toml, text.split_once('=')) {
            (Some((keys, value)), _) => (keys.iter().map(|key| key.get().into()).collect(), value),
            (None, Some((key, value))) => {
                let segments = key.split(['.', '[']).map(|part| part.trim_matches([']', '"', ' ']));
                (segments.map(str::to_owned).collect(), value)
            }
            (None, None) => return Err("expected KEY=VALUE, such as pools.render.core=8"),
        };
        let value = value.trim().parse().unwrap_or_else(|_| value.trim().into());
        Ok(Self { text: text.to_owned(), path, value })
    }
}

impl std::fmt::Display for Override {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl Override {
    /// Creates an override that sets the value at `path`, which is a list of keys and step indices.
    pub fn new(path: &[&str], value: impl Into<Value>) -> Self {
        let value = value.into();
        let path: Vec<_> = path.iter().map(|&segment| segment.to_owned()).collect();
        let keys: Vec<_> = path.iter().map(|segment| Key::new(segment).to_string()).collect();
        Self { text: format!("{}={value}", keys.join(".")), path, value }
    }

    /// Changes the value in `document`, and keeps the comments around the value. The result is not
    /// validated.
    pub fn apply(&self, document: &mut DocumentMut) -> Result<(), Error> {
        let mut item = document.as_item_mut();
        for depth in 0..self.path.len() {
            item =
                self.descend(item, depth).map_err(|cause| Error { place: self.place(), cause })?;
        }
        let mut value = self.value.clone();
        if let Some(old) = item.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *item = match value {
            Value::InlineTable(table) if item.is_table() => Item::Table(table.into_table()),
            value => Item::Value(value),
        };
        Ok(())
    }

    /// Returns the child of `item` that the path names at `depth`. A missing child is created if
    /// the override is allowed to add it.
    fn descend<'a>(&self, item: &'a mut Item, depth: usize) -> Result<&'a mut Item, String> {
        let (key, parent) = (&self.path[depth], self.path[..depth].join("."));
        let Some(table) = item.as_table_like() else {
            let is_list = item.is_array() || item.is_array_of_tables();
            let hint = if is_list { "; steps are counted from 0" } else { "" };
            let element = key.parse::<usize>().ok().and_then(|index| item.get_mut(index));
            return element.ok_or_else(|| format!("`{parent}` has no `{key}`{hint}"));
        };
        let is_top_level_value = depth == 0 && (key == "language" || key == "semaphores");
        let may_be_new = depth + 1 == self.path.len()
            && (depth > 1 || self.value.is_inline_table() || is_top_level_value);
        if !table.contains_key(key) && !may_be_new {
            let noun = if depth == 1 { parent.trim_end_matches('s') } else { "key" };
            return Err(unknown(noun, key, table.iter().map(|(key, _)| key)));
        }
        Ok(&mut item[key])
    }

    /// Returns whether the item at `path` was written by this override.
    pub(super) fn covers(&self, path: &[String]) -> bool {
        path.starts_with(&self.path)
    }

    /// Returns whether this override sets exactly the dotted `key`.
    pub(super) fn sets(&self, key: &str) -> bool {
        Key::parse(key).is_ok_and(|keys| keys.iter().map(Key::get).eq(&self.path))
    }

    pub(super) fn place(&self) -> ErrorLocation {
        ErrorLocation::Override(self.text.clone())
    }
}
