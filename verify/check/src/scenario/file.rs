//! Turns the bytes of a file, and any `--set` overrides, into a valid scenario.

use toml_edit::{Document, DocumentMut, Item, TomlError};

use super::node::ItemError;
use super::{Error, ErrorLocation, Override, Scenario, limits, read};

/// Reads a scenario from the text of its file.
pub fn parse(text: &str) -> Result<Scenario, Error> {
    Ok(File::parse(text, &[])?.scenario)
}

/// A scenario together with the TOML document that describes it.
#[derive(Clone, Debug)]
pub struct File {
    /// The scenario that the document describes.
    pub scenario: Scenario,
    /// The document with the overrides applied. It keeps the file's comments and layout.
    pub document: DocumentMut,
}

impl File {
    /// Reads a file's contents, and applies the overrides in order before validating the result.
    pub fn parse(contents: impl AsRef<[u8]>, overrides: &[Override]) -> Result<Self, Error> {
        let text = decode(contents.as_ref())?;
        let original = Document::parse(text).map_err(|error| syntax_error(text, &error))?;
        let mut document = original.clone().into_mut();
        for change in overrides {
            change.apply(&mut document)?;
        }
        match read::scenario(document.as_item()) {
            Ok(mut scenario) => {
                // A value that the user has set is no longer a guess.
                scenario.source.guesses.retain(|key| !overrides.iter().any(|it| it.sets(key)));
                Ok(Self { scenario, document })
            }
            Err(ItemError { path, cause }) => {
                let place = match overrides.iter().rfind(|change| change.covers(&path)) {
                    Some(change) => change.place(),
                    None => ErrorLocation::at_byte(
                        text.as_bytes(),
                        offset_of(&path, original.as_item()),
                    ),
                };
                Err(Error { place, cause })
            }
        }
    }
}

/// Checks the file's size and encoding, and returns its text.
fn decode(bytes: &[u8]) -> Result<&str, Error> {
    if bytes.len() > limits::FILE_BYTES {
        let cause = format!("the file is longer than the limit of {} bytes", limits::FILE_BYTES);
        return Err(Error { place: ErrorLocation::at_byte(bytes, limits::FILE_BYTES), cause });
    }
    str::from_utf8(bytes).map_err(|error| Error {
        place: ErrorLocation::at_byte(bytes, error.valid_up_to()),
        cause: "this is not UTF-8 text; save the file as UTF-8, as TOML requires".to_owned(),
    })
}

/// Converts an error of the TOML parser, and adds a hint for the most common causes.
fn syntax_error(text: &str, error: &TomlError) -> Error {
    let offset = error.span().map_or(0, |span| span.start);
    let place = ErrorLocation::at_byte(text.as_bytes(), offset);
    let line_start = text.as_bytes()[..offset.min(text.len())].iter().rposition(|&it| it == b'\n');
    let line = text[line_start.map_or(0, |at| at + 1)..].lines().next().unwrap_or("");
    if let Some(cause) = java_syntax_hint(line) {
        return Error { place, cause: format!("invalid TOML: {cause}") };
    }
    let message = error.message().replace('\n', "; ");
    // Text that was pasted from a web page or a word processor often has characters that only look
    // like spaces and quotes.
    let written = error.span().and_then(|span| text.get(span)).unwrap_or("");
    let hint = match written.chars().find(|c| !c.is_ascii()) {
        Some(c) if c.is_alphanumeric() => format!("; text with `{c}` needs quotes"),
        Some(c) => format!("; `{c}` (U+{:04X}) is not a plain space, quote or sign", u32::from(c)),
        None => String::new(),
    };
    Error { place, cause: format!("invalid TOML: {message}{hint}") }
}

/// Returns a hint if an invalid line contains Java syntax, such as a `//` comment.
fn java_syntax_hint(line: &str) -> Option<&'static str> {
    let unquoted: String = line.split(['"', '\'']).step_by(2).collect();
    let code = unquoted.split('#').next().unwrap_or("").trim_end();
    if code.contains("//") || code.contains("/*") {
        Some("a comment starts with `#`, not with `//` or `/*`")
    } else if code.ends_with(';') {
        Some("remove the `;` at the end of the line")
    } else if code.contains("Integer.MAX_VALUE") {
        Some("write \"Integer.MAX_VALUE\" in quotes, or 2147483647")
    } else {
        None
    }
}

/// Returns the byte offset of the item at `path`. If the file has no such item, it returns the
/// offset of the nearest enclosing item.
fn offset_of(path: &[String], mut item: &Item) -> usize {
    let mut offset = 0;
    for segment in path {
        let (key, child) = match item.as_table_like() {
            Some(table) => table.get_key_value(segment).unzip(),
            None => (None, segment.parse::<usize>().ok().and_then(|index| item.get(index))),
        };
        let Some(child) = child else { break };
        let span = key.and_then(|key| key.span()).or(child.span());
        offset = span.map_or(offset, |span| span.start);
        item = child;
    }
    offset
}
