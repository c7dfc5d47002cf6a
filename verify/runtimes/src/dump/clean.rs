//! Restores a line that a log, a terminal or a web page has escaped or decorated.

use std::borrow::Cow;

use serde_json::{Map, Value};

/// The keys under which JSON log records store their message.
const MESSAGE_KEYS: [&str; 13] = [
    "log",
    "message",
    "msg",
    "MESSAGE",
    "Message",
    "@message",
    "textPayload",
    "formattedMessage",
    "body",
    "line",
    "_raw",
    "stack_trace",
    "exception",
];
/// The keys that identify the process or container that wrote a JSON log record.
const SOURCE_KEYS: [&str; 12] = [
    "host",
    "hostname",
    "HOSTNAME",
    "pod",
    "pod_name",
    "container",
    "container_name",
    "container_id",
    "instance",
    "logStreamName",
    "_PID",
    "pid",
];
/// The minimum length of a line that may be a whole stack with its line breaks removed.
const MIN_JOINED_STACK: usize = 160;
/// The nested objects of a log record that are also searched for the keys above.
const NESTED_KEYS: [&str; 6] =
    ["kubernetes", "labels", "resource", "jsonPayload", "_source", "fields"];

/// Returns whether [`line()`] would leave the text unchanged.
pub(super) fn is_plain(text: &str) -> bool {
    let is_special = |byte: u8| matches!(byte, 0 | 0x1b | b'&' | b'\\' | 0x80..);
    !text.bytes().fold(false, |any, byte| any | is_special(byte))
        && !text.ends_with('>')
        && !text.contains("#01")
        && (text.len() < MIN_JOINED_STACK || !text.contains(" at "))
}

/// Returns the line as the program printed it. The result may contain several lines.
pub(super) fn line(text: &str) -> Cow<'_, str> {
    if is_plain(text) {
        return text.into();
    }
    let mut text = restore_line_breaks(text);
    if let Cow::Owned(decoded) = html_escape::decode_html_entities(&text) {
        text = decoded.into();
    }
    // syslog writes control characters in octal, web pages use `<br>`, and some loggers use the
    // escapes of a string literal.
    let escapes =
        [("#011", "\t"), ("#012", "\n"), ("<br>", "\n"), ("<br/>", "\n"), ("<br />", "\n")];
    let literals = [("\\n", "\n"), ("\\t", "\t"), ("\\r", ""), ("\\\"", "\"")];
    let is_literal = text.contains("\\n\\t");
    for (escape, meaning) in escapes.iter().chain(literals.iter().filter(|_| is_literal)) {
        if text.contains(escape) {
            text = text.replace(escape, meaning).into();
        }
    }
    // Remove ANSI colour codes.
    let mut parts = text.split('\x1b');
    let mut uncoloured = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let code = part
            .strip_prefix('[')
            .map(|it| it.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';'));
        match code.and_then(|rest| rest.strip_prefix('m')) {
            Some(rest) => uncoloured += rest,
            None => uncoloured.extend(["\x1b", part]),
        }
    }
    let plain = |c: char| match c {
        '\0' | '\u{feff}' | '\u{200b}' => None,
        '“' | '”' => Some('"'),
        _ if c.is_whitespace() && !c.is_ascii() => Some(' '),
        _ => Some(c),
    };
    uncoloured.chars().filter_map(plain).collect()
}

/// Restores the line breaks of a Java stack that an editor or a ticket system has joined into one paragraph.
fn restore_line_breaks(text: &str) -> Cow<'_, str> {
    let may_be_joined = text.len() >= MIN_JOINED_STACK && text.contains(".java:");
    if !may_be_joined
        || text.split(" at ").skip(1).filter(|it| it.trim_end().ends_with(')')).count() < 3
    {
        return text.into();
    }
    let starts = [
        " at ",
        " - parking ",
        " - waiting ",
        " - locked ",
        " java.lang.Thread.State: ",
        " Locked ownable ",
    ];
    let broken = starts
        .iter()
        .fold(text.to_owned(), |text, start| text.replace(start, &format!("\n{start}")));
    broken.replace(") \"", ")\n\n\"").replace("- None \"", "\n\n\"").into()
}

/// If the line ends with a JSON log record, returns the lines of the record's message. Each line
/// gets a prefix that identifies the record's source.
pub(super) fn record(line: &str) -> Option<Vec<String>> {
    let start = line.ends_with('}').then(|| line.find("{\""))??;
    let record: Map<String, Value> = serde_json::from_str(&line[start..]).ok()?;
    let nested = record
        .iter()
        .filter(|it| NESTED_KEYS.contains(&it.0.as_str()))
        .filter_map(|it| it.1.as_object());
    let entries: Vec<_> = record.iter().chain(nested.flatten()).collect();
    let values = |keys: &'static [&str]| {
        entries.iter().filter(move |it| keys.contains(&it.0.as_str())).map(|it| it.1)
    };
    let mut prefix = line[..start].to_owned();
    for source in values(&SOURCE_KEYS) {
        prefix.push('@');
        prefix.extend(source.to_string().chars().filter(|c| c.is_alphanumeric()));
        prefix.push(' ');
    }
    let mut messages = values(&MESSAGE_KEYS).filter_map(Value::as_str).peekable();
    messages.peek()?;
    let lines = messages.flat_map(|text| text.strip_suffix('\n').unwrap_or(text).split('\n'));
    Some(lines.map(|line| format!("{prefix}{line}")).collect())
}
