//! Escapes text for HTML. Names from the user's program never become markup, never reorder the text
//! around them, and are not split across lines needlessly.

use minijinja::HtmlEscape;

/// Escapes `text`, and keeps right-to-left names from reordering the line around them.
pub(super) fn verbatim(text: &str) -> String {
    isolated(&HtmlEscape(text).to_string(), "<bdi>", "</bdi>")
}

/// Like [`verbatim`], but a dotted name such as `com.example.Orders$Line` wraps as one unit. A name
/// that is wider than the line breaks after a dot or a dollar sign.
pub(super) fn sentence(text: &str) -> String {
    let word = |word: &str| {
        let parts: Vec<_> = word.split_inclusive(['.', '$']).map(verbatim).collect();
        match parts.len() {
            0 | 1 => parts.concat(),
            _ => format!("<span class=\"name\">{}</span>", parts.join("<wbr>")),
        }
    };
    // A right-to-left name may have several words, which must be isolated together.
    if text.contains(is_right_to_left) {
        return verbatim(text);
    }
    text.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// Like [`sentence`], but text between a pair of backticks is formatted as code.
pub(super) fn prose(text: &str) -> String {
    let (mut html, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
    {
        html += &format!("{}<code>{}</code>", sentence(before), sentence(code));
        rest = after;
    }
    html + &sentence(rest)
}

/// Puts `open` and `close` around each run of right-to-left words.
pub(super) fn isolated(text: &str, open: &str, close: &str) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(is_right_to_left) {
        let (before, tail) = rest.split_at(start);
        let end = tail.find(|c| !is_right_to_left(c) && !matches!(c, ' ' | '-' | '_'));
        let run = tail[..end.unwrap_or(tail.len())].trim_end_matches([' ', '-', '_']);
        result.extend([before, open, run, close]);
        rest = &tail[run.len()..];
    }
    result + rest
}

/// Whether `c` is in a block that Unicode sets aside for right-to-left scripts, or is a control
/// character that changes the direction of text.
fn is_right_to_left(c: char) -> bool {
    matches!(c,
        '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}'
        | '\u{10800}'..='\u{10fff}' | '\u{1e800}'..='\u{1efff}'
        | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
