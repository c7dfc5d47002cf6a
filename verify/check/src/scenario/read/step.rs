//! A list of steps, with the rules that each step obeys by itself.

use super::Sections;
use crate::scenario::node::{Fault, Node};
use crate::scenario::{
    Amount, Blocking, Count, Kind, Limits, Pool, Role, Scenario, SignalAction, Step, Wait, limits,
};

/// The keys that say what a step does, each with the other keys that it takes.
const ACTIONS: [(&str, &[&str]); 13] = [
    ("submit", &["count", "catch"]),
    ("wait", &["for", "timeout", "interruptible", "spare", "steals"]),
    ("resubmit", &[]),
    ("acquire", &["count", "finally", "timeout", "interruptible", "suspend", "spare"]),
    ("release", &[]),
    ("put", SIGNAL_OPTIONS),
    ("take", SIGNAL_OPTIONS),
    ("await", SIGNAL_OPTIONS),
    ("either", &[]),
    ("fail", &[]),
    ("shutdown", &["now"]),
    ("await_termination", &["timeout", "interruptible", "spare"]),
    ("blocks_on", &[]),
];
const SIGNAL_OPTIONS: &[&str] = &["count", "timeout", "interruptible", "suspend", "spare"];
const OPTIONS: [&str; 10] = [
    "count",
    "catch",
    "for",
    "finally",
    "now",
    "timeout",
    "interruptible",
    "suspend",
    "spare",
    "steals",
];

/// Reads a kind's steps, in a scenario that has its pools and permits `so_far`.
pub(super) fn kind(
    sections: &Sections,
    so_far: &Scenario,
    name: &str,
    role: Role,
    list: Option<Node>,
) -> Result<Kind, Fault> {
    let reader = Reader { sections, so_far, name, role };
    let steps = list.map_or(Ok(Vec::new()), |list| reader.steps(&list, 0))?;
    Ok(Kind { name: name.to_owned(), role, steps })
}

struct Reader<'a> {
    sections: &'a Sections<'a>,
    so_far: &'a Scenario,
    name: &'a str,
    role: Role,
}

impl Reader<'_> {
    fn steps(&self, list: &Node, depth: usize) -> Result<Vec<Step>, Fault> {
        let elements = list.elements("a list of steps")?;
        if let Some(extra) = elements.get(limits::STEPS) {
            let (name, limit) = (self.name, limits::STEPS);
            return Err(extra.fault(format!("`{name}` has more steps than the limit of {limit}")));
        }
        elements.iter().map(|element| self.step(element, depth)).collect()
    }

    fn step(&self, node: &Node, depth: usize) -> Result<Step, Fault> {
        let (action, options) = split(node)?;
        let [count, catch, only, finally, now, timeout, interruptible, suspend, spare, steals] =
            options;
        let Sections { pools, permits, signals, tasks, .. } = self.sections;
        let blocking = Blocking {
            timeout: timeout.map_or(Ok(false), |node| has_timeout(&node))?,
            interruptible: Node::flag(interruptible, false)?,
            suspends_to: Node::flag(suspend, false)?.then(|| self.suspension(node)).transpose()?,
            spare: Node::flag(spare, false)?,
            steals_nothing: !Node::flag(steals, true)?,
        };
        let signal = |action_kind| {
            let count = count.as_ref().map_or(Ok(1), |count| count.number(1))?;
            let signal = signals.find("signal", &action)?;
            Ok(Step::Signal { action: action_kind, signal, count, blocking })
        };
        Ok(match action.key() {
            "submit" => Step::Submit {
                task: tasks.find("task", &action)?,
                count: count.map_or(Ok(Count { least: 1, most: 1 }), |count| range(&count))?,
                catch: Node::flag(catch, false)?,
            },
            "wait" => Step::Wait {
                how: self.wait(&action, blocking)?,
                only: only.map(|only| tasks.find("task", &only)).transpose()?,
                blocking,
            },
            "resubmit" => {
                self.needs_task(node, "`resubmit`")?;
                Step::Resubmit(pools.find("pool", &action)?)
            }
            "acquire" => {
                let permit = permits.find("permit", &action)?;
                let total = self.so_far.permits[permit].count;
                let count = count.map_or(Ok(Amount::Exactly(1)), |count| amount(&count, total))?;
                Step::Acquire { permit, count, finally: Node::flag(finally, true)?, blocking }
            }
            "release" => Step::Release(permits.find("permit", &action)?),
            "put" => signal(SignalAction::Put)?,
            "take" => signal(SignalAction::Take)?,
            "await" => signal(SignalAction::Await)?,
            "either" => Step::Either(self.branches(&action, depth + 1)?),
            "fail" if action.as_flag() == Some(true) => Step::Fail,
            "fail" => return Err(action.is_not("`true`")),
            "shutdown" => {
                Step::Shutdown { pool: pools.find("pool", &action)?, now: Node::flag(now, false)? }
            }
            "await_termination" => {
                Step::AwaitTermination { pool: pools.find("pool", &action)?, blocking }
            }
            _ => Step::BlocksOn(action.text()?.chars().take(limits::NAME_CHARS).collect()),
        })
    }

    fn branches(&self, node: &Node, depth: usize) -> Result<Vec<Vec<Step>>, Fault> {
        if depth > limits::BRANCH_DEPTH {
            let limit = limits::BRANCH_DEPTH;
            return Err(node.fault(format!("`either` nests deeper than the limit of {limit}")));
        }
        let branches = node.elements("a list of branches, as in `[[STEP, STEP], []]`")?;
        if branches.is_empty() {
            return Err(node.fault("`either` needs a branch; one that does nothing is `[]`"));
        }
        branches.iter().map(|branch| self.steps(branch, depth)).collect()
    }

    fn wait(&self, node: &Node, blocking: Blocking) -> Result<Wait, Fault> {
        let how = node.one_of("wait", &Wait::ALL, Wait::name)?;
        if how == Wait::Callback {
            self.needs_task(node, "wait by `callback`")?;
        }
        if blocking.timeout && how != Wait::Get {
            Err(node.fault(format!("only a wait by `get` has a `timeout`, not `{}`", how.name())))
        } else if blocking.steals_nothing && how != Wait::Get {
            Err(node.fault(format!("only a wait by `get` has `steals`, not `{}`", how.name())))
        } else if blocking.spare && how == Wait::Callback {
            Err(node.fault("a wait by `callback` blocks no worker, so it needs no `spare`"))
        } else if blocking.interruptible && how == Wait::Callback {
            Err(node.fault("a wait by `callback` has no thread to interrupt"))
        } else {
            Ok(how)
        }
    }

    /// The pool on which a step of this task waits while it is suspended.
    fn suspension(&self, node: &Node) -> Result<usize, Fault> {
        let home = &self.so_far.pools[self.needs_task(node, "`suspend`")?];
        if home.limits.queue != Limits::UNBOUNDED && home.limits.max < Pool::UNLIMITED {
            let cause = format!("`suspend` needs pool `{}` to have an unbounded queue", home.name);
            return Err(node.fault(cause));
        }
        Ok(self.so_far.pools.len())
    }

    /// The task's pool; a client is refused.
    fn needs_task(&self, node: &Node, what: &str) -> Result<usize, Fault> {
        match self.role {
            Role::Task { pool } => Ok(pool),
            Role::Client { .. } => {
                Err(node.fault(format!("client `{}` cannot {what}; only tasks can", self.name)))
            }
        }
    }
}

/// A step's one action, and its [`OPTIONS`].
fn split<'a>(node: &Node<'a>) -> Result<(Node<'a>, [Option<Node<'a>>; OPTIONS.len()]), Fault> {
    if !node.is_table() {
        return Err(node.is_not("a step such as `{ wait = \"get\" }`"));
    }
    let keys: [&str; ACTIONS.len() + OPTIONS.len()] = std::array::from_fn(|at| {
        ACTIONS.get(at).map_or_else(|| OPTIONS[at - ACTIONS.len()], |action| action.0)
    });
    let mut fields = node.fields(keys)?.into_iter();
    let given = ACTIONS.iter().zip(fields.by_ref());
    let actions: Vec<_> = given.filter_map(|((_, takes), it)| Some((it?, *takes))).collect();
    let Ok([(action, takes)]) = <[_; 1]>::try_from(actions) else {
        let names = ACTIONS.map(|(name, _)| name).join("`, `");
        return Err(node.fault(format!("a step has exactly one of `{names}`")));
    };
    let options: [_; OPTIONS.len()] = std::array::from_fn(|_| fields.next().flatten());
    match options.iter().flatten().find(|option| !takes.contains(&option.key())) {
        Some(option) => {
            Err(option.fault(format!("`{}` takes no `{}`", action.key(), option.key())))
        }
        None => Ok((action, options)),
    }
}

fn range(node: &Node) -> Result<Count, Fault> {
    if !node.is_list() {
        return node.number(1).map(|count| Count { least: count, most: count });
    }
    let [least, most] = &node.elements("a range")?[..] else {
        return Err(node.fault("a range has two numbers, the least and the most, as in `[1, 8]`"));
    };
    let least = least.number(0)?;
    Ok(Count { least, most: most.number(least.max(1))? })
}

fn amount(node: &Node, total: u64) -> Result<Amount, Fault> {
    match node.number(1) {
        _ if node.is_word("all") => Ok(Amount::All),
        Ok(count) if count <= total => Ok(Amount::Exactly(count)),
        _ => Err(node.is_not(&format!("\"all\" or from 1 to {total}, the permits that exist"))),
    }
}

/// Any duration means the same, as no schedule says how long a step takes.
fn has_timeout(node: &Node) -> Result<bool, Fault> {
    let is_duration = |text: &str| {
        let text = text.trim().trim_start_matches("PT");
        text.starts_with(|c: char| c.is_ascii_digit())
    };
    match node.as_flag() {
        Some(flag) => Ok(flag),
        None if node.is_quantity() || node.as_text().is_some_and(is_duration) => Ok(true),
        None => Err(node.is_not("`true`, `false` or a duration such as \"30s\"")),
    }
}
