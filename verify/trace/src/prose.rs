//! Counts and lists of names, for sentences that stay short.

use std::collections::BTreeSet;

/// The most items that a sentence lists.
pub const MOST_LISTED: usize = 6;

/// "a, b and c", without repeats; `None` if there is nothing to list.
pub fn all(items: impl Iterator<Item = String>) -> Option<String> {
    join(items, "and")
}

/// "a, b or c", in the same way.
pub fn any(items: impl Iterator<Item = String>) -> Option<String> {
    join(items, "or")
}

/// "1 step", "3 steps".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What to call the requests of a client table.
pub fn requests(table: &str) -> String {
    match table {
        "request" | "requests" => "requests".to_owned(),
        _ => format!("{table} requests"),
    }
}

fn join(items: impl Iterator<Item = String>, conjunction: &str) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut items: Vec<String> = items.filter(|item| seen.insert(item.clone())).collect();
    if items.len() > MOST_LISTED {
        let rest = items.split_off(MOST_LISTED - 1);
        items.push(format!("{} more", rest.len()));
    }
    let last = items.pop()?;
    Some(if items.is_empty() { last } else { format!("{} {conjunction} {last}", items.join(", ")) })
}
