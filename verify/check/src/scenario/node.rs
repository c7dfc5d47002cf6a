//! Reads typed values from a TOML document. Each error carries the path of the item that is wrong,
//! so that the caller can report its line.

use toml_edit::{Item, Value};

use super::error::unknown_word;
use super::runtime::JAVA_MAX;

/// A mistake in the item at `path`. A path is a list of keys and array indices.
pub(super) struct ItemError {
    pub path: Vec<String>,
    pub cause: String,
}

/// An item of the document, with its path from the root.
pub(super) struct TomlNode<'a> {
    item: &'a Item,
    path: Vec<String>,
}

impl<'a> TomlNode<'a> {
    pub fn root(item: &'a Item) -> Self {
        Self { item, path: Vec::new() }
    }

    /// Returns the last key or index of this item's path.
    pub fn key(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// Builds an error about this item.
    pub fn error_at(&self, cause: impl Into<String>) -> ItemError {
        ItemError { path: self.path.clone(), cause: cause.into() }
    }

    /// Builds the error that says that this item must be `expected`, and what it is instead.
    pub fn must_be(&self, expected: &str) -> ItemError {
        let found = match self.item.as_value() {
            Some(Value::String(text)) => format!("the text \"{:.80}\"", text.value()),
            Some(Value::Array(_)) => "a list".to_owned(),
            None if self.item.is_array_of_tables() => "a list of tables".to_owned(),
            Some(Value::InlineTable(_)) | None => "a table".to_owned(),
            Some(scalar) => scalar.clone().decorated("", "").to_string(),
        };
        self.error_at(format!("`{}` must be {expected}, not {found}", self.path.join(".")))
    }

    /// Returns the entries of this table.
    pub fn entries(&self) -> Result<Vec<Self>, ItemError> {
        let table = self.item.as_table_like().ok_or_else(|| self.must_be("a table"))?;
        Ok(table.iter().map(|(key, item)| self.child(key.to_owned(), item)).collect())
    }

    /// Returns the elements of this array, whether it is written as `[...]` or as `[[...]]` tables.
    /// `expected` describes the array in the error.
    pub fn elements(&self, expected: &str) -> Result<Vec<Self>, ItemError> {
        if !self.item.is_array() && !self.item.is_array_of_tables() {
            return Err(self.must_be(expected));
        }
        let element = |index: usize| Some(self.child(index.to_string(), self.item.get(index)?));
        Ok((0..).map_while(element).collect())
    }

    /// Returns this table's entry for each of `keys`, in the same order. Any other key is an error.
    pub fn fields<const N: usize>(&self, keys: [&str; N]) -> Result<[Option<Self>; N], ItemError> {
        let mut fields = [const { None }; N];
        for entry in self.entries()? {
            match keys.iter().position(|&key| key == entry.key()) {
                Some(index) => fields[index] = Some(entry),
                None => return Err(entry.error_at(unknown_word("key", entry.key(), &keys))),
            }
        }
        Ok(fields)
    }

    /// Unwraps one of this table's [`fields`](Self::fields). If the field is missing, the error
    /// says that the table needs `what`.
    pub fn require<T>(&self, field: Option<T>, what: &str) -> Result<T, ItemError> {
        field.ok_or_else(|| self.error_at(format!("`{}` needs {what}", self.path.join("."))))
    }

    pub fn is_table(&self) -> bool {
        self.item.is_table_like()
    }

    pub fn as_text(&self) -> Option<&'a str> {
        self.item.as_str()
    }

    pub fn text(&self) -> Result<&'a str, ItemError> {
        self.as_text().ok_or_else(|| self.must_be("text in quotes"))
    }

    pub fn is_list(&self) -> bool {
        self.item.is_array()
    }

    /// Returns whether this item is the string `word`, ignoring case.
    pub fn is_word(&self, word: &str) -> bool {
        self.as_text().is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
    }

    /// Returns the member of `values` that this string names. Case is ignored, and `_` is accepted
    /// in place of `-`.
    pub fn one_of<T: Copy>(
        &self,
        noun: &str,
        values: &[T],
        name: fn(T) -> &'static str,
    ) -> Result<T, ItemError> {
        let text = self.text()?;
        let word = text.trim().to_lowercase().replace('_', "-");
        values.iter().copied().find(|&value| name(value) == word).ok_or_else(|| {
            let names: Vec<_> = values.iter().map(|&value| name(value)).collect();
            self.error_at(unknown_word(noun, text, &names))
        })
    }

    /// Returns whether this item is an integer or a float that is not negative.
    pub fn is_quantity(&self) -> bool {
        self.number(0).is_ok() || self.item.as_float().is_some_and(|number| number >= 0.0)
    }

    pub fn as_flag(&self) -> Option<bool> {
        self.item.as_bool()
    }

    /// Reads an optional boolean field.
    pub fn flag(field: Option<Self>, default: bool) -> Result<bool, ItemError> {
        field.map_or(Ok(default), |node| {
            node.as_flag().ok_or_else(|| node.must_be("`true` or `false`, without quotes"))
        })
    }

    /// Reads a number of at least `least`, or returns `None` for the string "unbounded".
    pub fn bound(&self, least: u64) -> Result<Option<u64>, ItemError> {
        if self.is_word("unbounded") {
            return Ok(None);
        }
        let expected = || format!("a whole number of at least {least} or \"unbounded\"");
        self.number(least).map(Some).map_err(|_| self.must_be(&expected()))
    }

    /// Reads an integer of at least `least`. The string "Integer.MAX_VALUE" counts as an integer.
    pub fn number(&self, least: u64) -> Result<u64, ItemError> {
        if self.is_word("Integer.MAX_VALUE") {
            return Ok(JAVA_MAX as u64);
        }
        let number = self.item.as_integer().and_then(|number| u64::try_from(number).ok());
        number
            .filter(|&number| number >= least)
            .ok_or_else(|| self.must_be(&format!("a whole number of at least {least}")))
    }

    fn child(&self, segment: String, item: &'a Item) -> Self {
        Self { item, path: self.path.iter().cloned().chain([segment]).collect() }
    }
}
