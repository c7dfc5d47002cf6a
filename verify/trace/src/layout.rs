//! Text that is safe to print and fits a terminal.

use textwrap::{Options, WordSplitter};

/// The columns that a report may fill.
pub(crate) const WIDTH: usize = 100;

/// `text` with an escape for each character that could move a cursor or reorder a line.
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

/// `text` made [`printable`] and wrapped, with `first` before its first line and `rest` before
/// the others. It ends with a newline.
pub fn paragraph(first: &str, rest: &str, text: &str) -> String {
    let options = wrapping(WIDTH).initial_indent(first).subsequent_indent(rest);
    textwrap::fill(&printable(text), options) + "\n"
}

/// Names such as `caller-runs` stay whole.
pub(crate) fn wrapping<'a>(width: usize) -> Options<'a> {
    Options::new(width).word_splitter(WordSplitter::NoHyphenation)
}
