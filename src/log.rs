//! The messages that a pool writes to standard error when the user has set no hook.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use crate::error::TaskError;
use crate::origin::Origin;
use crate::stuck::StallReport;

/// Writes a message to standard error in one call, and never panics.
pub fn line(text: impl fmt::Display) {
    let _ = io::stderr().write_all(format!("poolproof: {text}\n").as_bytes());
}

/// Prints the 1st, 10th, 100th and so on of each kind of unobserved error. Prints the totals when
/// it is dropped.
#[derive(Default)]
pub struct ErrorLog(Mutex<BTreeMap<&'static str, u64>>);

fn is_printed(count: u64) -> bool {
    10_u64.pow(count.ilog10()) == count
}

impl ErrorLog {
    fn count(&self, kind: &'static str) -> u64 {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *counts.entry(kind).and_modify(|count| *count += 1).or_insert(1)
    }

    pub fn add_stall(&self, report: &StallReport) {
        if is_printed(self.count("stalls")) {
            line(report);
        }
    }

    pub fn add(&self, error: &TaskError, origin: Option<&Origin>) {
        let kind = match error {
            TaskError::Panicked(_) => "panics",
            TaskError::Rejected(_) => "rejected tasks",
            TaskError::Discarded => "discarded tasks",
            TaskError::Evicted => "evicted tasks",
            TaskError::Drained => "drained tasks",
            // The caller of `cancel` or `remove` already knows.
            TaskError::Cancelled | TaskError::Removed => return,
        };
        let count = self.count(kind);
        if is_printed(count) {
            let whose = origin.map_or("a callback or hook".to_owned(), |it| format!("task {it}"));
            let so_far =
                if count > 1 { format!(" ({count} {kind} so far)") } else { String::new() };
            line(format_args!("nobody saw the error of {whose}: {error}{so_far}"));
        }
    }
}

impl Drop for ErrorLog {
    fn drop(&mut self) {
        let counts = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        for (kind, count) in counts.iter().filter(|&(_, &count)| !is_printed(count)) {
            line(format_args!("in all, nobody saw {count} {kind}"));
        }
    }
}
