//! Typed access to a TOML document, with faults that say which item they are about.

use toml_edit::{Item, Value};

use super::error::unknown_word;
use super::runtime::JAVA_MAX;

/// What is wrong with the item at `path`, a list of keys and array indices.
pub(super) struct Fault {
    pub path: Vec<String>,
    pub cause: String,
}

/// An item of the document, and the way to it.
pub(super) struct Node<'a> {
    item: &'a Item,
    path: Vec<String>,
}

impl<'a> Node<'a> {
    pub fn root(item: &'a Item) -> Self {
        Self { item, path: Vec::new() }
    }

    /// The key that this item stands under.
    pub fn key(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    pub fn fault(&self, cause: impl Into<String>) -> Fault {
        Fault { path: self.path.clone(), cause: cause.into() }
    }

    /// The fault of being something other than `expected`.
    pub fn is_not(&self, expected: &str) -> Fault {
        let found = match self.item.as_value() {
            Some(Value::String(text)) => format!("the text \"{:.80}\"", text.value()),
            Some(Value::Array(_)) => "a list".to_owned(),
            None if self.item.is_array_of_tables() => "a list of tables".to_owned(),
            Some(Value::InlineTable(_)) | None => "a table".to_owned(),
            Some(scalar) => scalar.clone().decorated("", "").to_string(),
        };
        self.fault(format!("`{}` must be {expected}, not {found}", self.path.join(".")))
    }

    /// The entries of a table.
    pub fn entries(&self) -> Result<Vec<Self>, Fault> {
        let table = self.item.as_table_like().ok_or_else(|| self.is_not("a table"))?;
        Ok(table.iter().map(|(key, item)| self.child(key.to_owned(), item)).collect())
    }

    /// The elements of an array, written either way that TOML allows.
    pub fn elements(&self, expected: &str) -> Result<Vec<Self>, Fault> {
        if !self.item.is_array() && !self.item.is_array_of_tables() {
            return Err(self.is_not(expected));
        }
        let element = |index: usize| Some(self.child(index.to_string(), self.item.get(index)?));
        Ok((0..).map_while(element).collect())
    }

    /// The value of each of a table's `keys`; it may have no others.
    pub fn fields<const N: usize>(&self, keys: [&str; N]) -> Result<[Option<Self>; N], Fault> {
        let mut fields = [const { None }; N];
        for entry in self.entries()? {
            match keys.iter().position(|&key| key == entry.key()) {
                Some(index) => fields[index] = Some(entry),
                None => return Err(entry.fault(unknown_word("key", entry.key(), &keys))),
            }
        }
        Ok(fields)
    }

    /// Unwraps one of this table's [`fields`](Self::fields).
    pub fn require<T>(&self, field: Option<T>, what: &str) -> Result<T, Fault> {
        field.ok_or_else(|| self.fault(format!("`{}` needs {what}", self.path.join("."))))
    }

    pub fn is_table(&self) -> bool {
        self.item.is_table_like()
    }

    pub fn as_text(&self) -> Option<&'a str> {
        self.item.as_str()
    }

    pub fn text(&self) -> Result<&'a str, Fault> {
        self.as_text().ok_or_else(|| self.is_not("text in quotes"))
    }

    pub fn is_list(&self) -> bool {
        self.item.is_array()
    }

    /// Whether this is the given word, in any case.
    pub fn is_word(&self, word: &str) -> bool {
        self.as_text().is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
    }

    /// The one of `values` that this names, in any case and with `_` for `-`.
    pub fn one_of<T: Copy>(
        &self,
        noun: &str,
        values: &[T],
        name: fn(T) -> &'static str,
    ) -> Result<T, Fault> {
        let text = self.text()?;
        let word = text.trim().to_lowercase().replace('_', "-");
        values.iter().copied().find(|&value| name(value) == word).ok_or_else(|| {
            let names: Vec<_> = values.iter().map(|&value| name(value)).collect();
            self.fault(unknown_word(noun, text, &names))
        })
    }

    /// Whether this is a number, whole or not, that is not negative.
    pub fn is_quantity(&self) -> bool {
        self.number(0).is_ok() || self.item.as_float().is_some_and(|number| number >= 0.0)
    }

    pub fn as_flag(&self) -> Option<bool> {
        self.item.as_bool()
    }

    /// The value of a field that is true or false.
    pub fn flag(field: Option<Self>, default: bool) -> Result<bool, Fault> {
        field.map_or(Ok(default), |node| {
            node.as_flag().ok_or_else(|| node.is_not("`true` or `false`, without quotes"))
        })
    }

    /// A number, or `None` for "unbounded".
    pub fn bound(&self, least: u64) -> Result<Option<u64>, Fault> {
        if self.is_word("unbounded") {
            return Ok(None);
        }
        let expected = || format!("a whole number of at least {least} or \"unbounded\"");
        self.number(least).map(Some).map_err(|_| self.is_not(&expected()))
    }

    pub fn number(&self, least: u64) -> Result<u64, Fault> {
        if self.is_word("Integer.MAX_VALUE") {
            return Ok(JAVA_MAX as u64);
        }
        let number = self.item.as_integer().and_then(|number| u64::try_from(number).ok());
        number
            .filter(|&number| number >= least)
            .ok_or_else(|| self.is_not(&format!("a whole number of at least {least}")))
    }

    fn child(&self, segment: String, item: &'a Item) -> Self {
        Self { item, path: self.path.iter().cloned().chain([segment]).collect() }
    }
}
