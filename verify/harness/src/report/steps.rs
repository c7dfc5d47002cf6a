//! Lists the steps that led to a failure: the locks, notifications and atomics that mattered.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use poolproof_std::hook::{Access, ChannelUse, Count, End, Kind, Site};
use poolproof_trace::Words;

use super::timeline::Timeline;
use crate::model::op::FENCES;
use crate::model::{Action, State, Step};

const MOST_LINES: usize = 40;
/// A larger value is probably an address or a set of flags.
const LARGEST_DECIMAL: u64 = 0xFFFF;

/// The steps on objects that several threads used, from which the given threads could have learnt
/// anything, oldest first.
pub fn that_mattered(state: &State, mut threads: BTreeSet<usize>) -> Vec<&Step> {
    let mut users: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
    for step in &state.trail {
        users.entry(step.op.object).or_default().insert(step.thread);
    }
    let is_shown = |step: &&Step| {
        let is_internal = match state.record.objects[step.op.object].kind {
            Kind::Pool | Kind::Permits => true,
            Kind::Once => matches!(step.op.action, Action::Acquire(_)),
            Kind::Arc => {
                step.op.action != Action::Count(Count::Inspect)
                    && (step.value != 1 || !place(step.at).is_empty())
            }
            _ => step.op.object == FENCES || matches!(step.op.action, Action::Exit | Action::Drain),
        };
        !is_internal && users[&step.op.object].len() > 1
    };
    let mut objects = BTreeSet::new();
    let mattered = |step: &&Step| {
        let matters = threads.contains(&step.thread)
            || step.op.action == Action::Notify
            || (step.changes && objects.contains(&step.op.object));
        if matters {
            threads.insert(step.thread);
            objects.insert(step.op.object);
            threads.extend(if let Action::Join(other) = step.op.action {
                Some(other)
            } else {
                None
            });
        }
        matters
    };
    let mut steps: Vec<_> = state.trail.iter().rev().filter(mattered).filter(is_shown).collect();
    steps.reverse();
    steps
}

/// Whether the table of a deadlock, which shows tasks and locks, would leave this step out.
pub fn is_beyond_the_table(step: &Step) -> bool {
    use Action::{Exchange, Load, Notify, Write};
    matches!(step.op.action, Notify | Load { .. } | Write { .. } | Exchange { .. })
}

/// A line for each of the last steps, with its thread, what it did, and its place in the source.
pub fn list(state: &State, failed: &Timeline, steps: &[&Step]) -> String {
    let (earlier, steps) = steps.split_at(steps.len().saturating_sub(MOST_LINES));
    let names = state.record.names(steps.iter().map(|step| step.op.object));
    let words = Words::new(&failed.trace);
    let row = |step: &&Step| {
        let kind = state.record.objects[step.op.object].kind;
        (
            words.thread(failed.threads[step.thread].0),
            describe(step, kind, &names[&step.op.object]),
            step.at,
        )
    };
    let rows: Vec<_> = steps.iter().map(row).collect();
    let thread_width = rows.iter().map(|row| row.0.len()).max().unwrap_or(0);
    let description_width = rows.iter().map(|row| row.1.len()).max().unwrap_or(0);
    let mut text = match earlier.len() {
        0 => String::new(),
        count => format!("  ({count} earlier steps)\n"),
    };
    for (thread, description, at) in rows {
        let line =
            format!("  {thread:thread_width$}  {description:description_width$}  {}", place(at));
        _ = writeln!(text, "{}", line.trim_end());
    }
    text
}

/// A destructor cannot know its caller, so its place would be in the checked std itself.
fn place(at: Site) -> String {
    let own_folder = poolproof_std::hook::FILE.strip_suffix("hook.rs").unwrap_or_default();
    if at.file().starts_with(own_folder) { String::new() } else { super::shorten(&at.to_string()) }
}

fn number(value: u64) -> String {
    if value > LARGEST_DECIMAL { format!("{value:#x}") } else { value.to_string() }
}

fn describe(step: &Step, kind: Kind, name: &str) -> String {
    let value = number(step.value);
    match (step.op.action, step.written.map(number)) {
        (Action::Acquire(Access::Shared), _) => format!("locks {name} to read"),
        (Action::Acquire(_), _) if matches!(kind, Kind::Mutex | Kind::RwLock) => {
            format!("locks {name}")
        }
        (Action::Load { .. }, _) if kind == Kind::Once && step.value == 0 => {
            format!("finds {name} incomplete")
        }
        (Action::Load { .. }, _) if kind == Kind::Once => format!("finds {name} complete"),
        (Action::Write { .. }, _) if kind == Kind::Once => format!("completes {name}"),
        (Action::UseChannel(ChannelUse::Send), _) => format!("sends on {name}"),
        (Action::UseChannel(ChannelUse::TrySend), _) => format!("tries to send on {name}"),
        (Action::UseChannel(ChannelUse::Poll), _) => format!("polls {name}"),
        (Action::UseChannel(ChannelUse::Announce), _) => format!("begins to wait on {name}"),
        (Action::UseChannel(ChannelUse::DropSender), _) => format!("drops a sender of {name}"),
        (Action::UseChannel(ChannelUse::DropReceiver), _) => {
            format!("drops the receiver of {name}")
        }
        (Action::AwaitEvent(End::Sending, _), _) => format!("receives from {name}"),
        (Action::AwaitEvent(End::Receiving, _), _) => format!("finishes its send on {name}"),
        (Action::TryAcquire(_), _) if step.changes => format!("tries {name}, and gets it"),
        (Action::TryAcquire(_), _) => format!("tries {name}, which is held"),
        (Action::Release, _) => format!("unlocks {name}"),
        (Action::Wait, _) => format!("waits on {name}"),
        (Action::Notify, _) if step.value == 0 => format!("notifies {name}, and nobody is waiting"),
        (Action::Notify, _) => format!("notifies {name}, which wakes {value}"),
        (Action::Expire, _) if step.value == 0 => format!("wakes from {name}"),
        (Action::Expire, _) => format!("times out on {name}"),
        (Action::AskIfEnded, _) if step.value == 0 => "finds a thread still running".to_owned(),
        (Action::AskIfEnded, _) => "finds a thread finished".to_owned(),
        (Action::Load { .. }, _) if step.is_stale => format!("reads a stale {value} from {name}"),
        (Action::Load { .. }, _) => format!("reads {value} from {name}"),
        (Action::Write { .. } | Action::Exchange { .. }, Some(new)) if new != value => {
            format!("changes {name} from {value} to {new}")
        }
        (Action::Exchange { expected, .. }, None) if expected != step.value => {
            format!("fails to change {name}, which is {value}")
        }
        (Action::Write { .. } | Action::Exchange { .. }, _) => format!("sets {name} to {value}"),
        (Action::Count(Count::Inspect), _) => format!("finds the count of {name} at {value}"),
        (Action::Count(_), _) => format!("drops the last reference to {name}"),
        _ => format!("uses {name}"),
    }
}
