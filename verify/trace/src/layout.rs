//! Escapes and wraps text for printing in a terminal.

use textwrap::{Options, WordSplitter};

/// The number of columns that a report may fill.
pub(crate) const WIDTH: usize = 100;

/// Escapes each character of `text` that could move a terminal's cursor or reorder a line.
pub fn printable(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            result.extend(c.escape_default());
        } else {
            result.push(c);
        }
    }
    result
}

/// Makes `text` [`printable`] and wraps it. The first line is prefixed with `first`, and the other
/// lines with `rest`. The result ends with a newline.
pub fn paragraph(first: &str, rest: &str, text: &str) -> String {
    let options = wrapping(WIDTH).initial_indent(first).subsequent_indent(rest);
    textwrap::fill(&printable(text), options) + "\n"
}

/// Returns wrapping options that do not break at hyphens, so that names such as `caller-runs` stay
/// whole.
pub(crate) fn wrapping<'a>(width: usize) -> Options<'a> {
    Options::new(width).word_splitter(WordSplitter::NoHyphenation)
}
