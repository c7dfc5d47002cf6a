//! Formats counts and lists of names for use in sentences.

use std::collections::BTreeSet;

/// The most items that a sentence lists. A longer list ends in "and 5 more", for example.
pub const MOST_LISTED: usize = 6;

/// Joins the distinct items as "a, b and c". Returns `None` if there are no items.
pub fn all(items: impl Iterator<Item = String>) -> Option<String> {
    join(items, "and")
}

/// Joins the distinct items as "a, b or c". Returns `None` if there are no items.
pub fn any(items: impl Iterator<Item = String>) -> Option<String> {
    join(items, "or")
}

/// Puts a count before a noun, as in "1 step" or "3 steps".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Names the requests of a client table in the plural, as in "checkout requests".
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
