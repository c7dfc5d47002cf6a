//! Reads a list of steps, and checks the rules that concern a single step.

use super::Sections;
use crate::scenario::node::{ItemError, TomlNode};
use crate::scenario::{
    Amount, Blocking, Count, Kind, Limits, Pool, Role, Scenario, SignalAction, Step, Wait, limits,
};

/// The keys that say what a step does, each with the options that it allows.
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

/// Reads a kind's steps. `so_far` is the scenario being built, which already has its pools and
/// permits.
pub(super) fn kind(
    sections: &Sections,
    so_far: &Scenario,
    name: &str,
    role: Role,
    list: Option<TomlNode>,
) -> Result<Kind, ItemError> {
    let reader = Reader { sections, so_far, name, role };
    let steps = list.map_or(Ok(Vec::new()), |list| reader.steps(&list, 0))?;
    Ok(Kind { name: name.to_owned(), role, steps })
}

/// Reads the steps of the kind that has this `name` and `role`.
struct Reader<'a> {
    sections: &'a Sections<'a>,
    so_far: &'a Scenario,
    name: &'a str,
    role: Role,
}

impl Reader<'_> {
    fn steps(&self, list: &TomlNode, depth: usize) -> Result<Vec<Step>, ItemError> {
        let elements = list.elements("a list of steps")?;
        if let Some(extra) = elements.get(limits::STEPS) {
            let (name, limit) = (self.name, limits::STEPS);
            return Err(
                extra.error_at(format!("`{name}` has more steps than the limit of {limit}"))
            );
        }
        elements.iter().map(|element| self.step(element, depth)).collect()
    }

    fn step(&self, node: &TomlNode, depth: usize) -> Result<Step, ItemError> {
        let (action, options) = split(node)?;
        let [count, catch, only, finally, now, timeout, interruptible, suspend, spare, steals] =
            options;
        let Sections { pools, permits, signals, tasks, .. } = self.sections;
        let blocking = Blocking {
            timeout: timeout.map_or(Ok(false), |node| has_timeout(&node))?,
            interruptible: TomlNode::flag(interruptible, false)?,
            suspends_to: TomlNode::flag(suspend, false)?
                .then(|| self.suspension(node))
                .transpose()?,
            spare: TomlNode::flag(spare, false)?,
            steals_nothing: !TomlNode::flag(steals, true)?,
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
                catch: TomlNode::flag(catch, false)?,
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
                Step::Acquire { permit, count, finally: TomlNode::flag(finally, true)?, blocking }
            }
            "release" => Step::Release(permits.find("permit", &action)?),
            "put" => signal(SignalAction::Put)?,
            "take" => signal(SignalAction::Take)?,
            "await" => signal(SignalAction::Await)?,
            "either" => Step::Either(self.branches(&action, depth + 1)?),
            "fail" if action.as_flag() == Some(true) => Step::Fail,
            "fail" => return Err(action.must_be("`true`")),
            "shutdown" => Step::Shutdown {
                pool: pools.find("pool", &action)?,
                now: TomlNode::flag(now, false)?,
            },
            "await_termination" => {
                Step::AwaitTermination { pool: pools.find("pool", &action)?, blocking }
            }
            _ => Step::BlocksOn(action.text()?.chars().take(limits::NAME_CHARS).collect()),
        })
    }

    fn branches(&self, node: &TomlNode, depth: usize) -> Result<Vec<Vec<Step>>, ItemError> {
        if depth > limits::BRANCH_DEPTH {
            let limit = limits::BRANCH_DEPTH;
            return Err(node.error_at(format!("`either` nests deeper than the limit of {limit}")));
        }
        let branches = node.elements("a list of branches, as in `[[STEP, STEP], []]`")?;
        if branches.is_empty() {
            return Err(node.error_at("`either` needs a branch; write `[]` for an empty branch"));
        }
        branches.iter().map(|branch| self.steps(branch, depth)).collect()
    }

    fn wait(&self, node: &TomlNode, blocking: Blocking) -> Result<Wait, ItemError> {
        let how = node.one_of("wait", &Wait::ALL, Wait::name)?;
        if how == Wait::Callback {
            self.needs_task(node, "wait by `callback`")?;
        }
        if blocking.timeout && how != Wait::Get {
            Err(node.error_at(format!(
                "a `{}` wait cannot have a `timeout`; only `get` can",
                how.name()
            )))
        } else if blocking.steals_nothing && how != Wait::Get {
            Err(node
                .error_at(format!("a `{}` wait cannot have `steals`; only `get` can", how.name())))
        } else if blocking.spare && how == Wait::Callback {
            Err(node.error_at("a wait by `callback` blocks no worker, so it needs no `spare`"))
        } else if blocking.interruptible && how == Wait::Callback {
            Err(node.error_at("a wait by `callback` has no thread to interrupt"))
        } else {
            Ok(how)
        }
    }

    /// Returns the index that [`Pool::suspended`] will have, after checking that this kind may
    /// suspend. A suspended task must be able to return to its own pool, so that pool must never be
    /// full.
    fn suspension(&self, node: &TomlNode) -> Result<usize, ItemError> {
        let home = &self.so_far.pools[self.needs_task(node, "`suspend`")?];
        if home.limits.queue != Limits::UNBOUNDED && home.limits.max < Pool::UNLIMITED {
            let cause = format!("`suspend` needs pool `{}` to have an unbounded queue", home.name);
            return Err(node.error_at(cause));
        }
        Ok(self.so_far.pools.len())
    }

    /// Returns the task's pool. If the kind is a client, the error says that a client cannot do
    /// `what`.
    fn needs_task(&self, node: &TomlNode, what: &str) -> Result<usize, ItemError> {
        match self.role {
            Role::Task { pool } => Ok(pool),
            Role::Client { .. } => {
                Err(node.error_at(format!("client `{}` cannot {what}; only tasks can", self.name)))
            }
        }
    }
}

/// Splits a step into its one action and its options, which are in the order of [`OPTIONS`].
fn split<'a>(
    node: &TomlNode<'a>,
) -> Result<(TomlNode<'a>, [Option<TomlNode<'a>>; OPTIONS.len()]), ItemError> {
    if !node.is_table() {
        return Err(node.must_be("a step such as `{ wait = \"get\" }`"));
    }
    let keys: [&str; ACTIONS.len() + OPTIONS.len()] = std::array::from_fn(|at| {
        ACTIONS.get(at).map_or_else(|| OPTIONS[at - ACTIONS.len()], |action| action.0)
    });
    let mut fields = node.fields(keys)?.into_iter();
    let given = ACTIONS.iter().zip(fields.by_ref());
    let actions: Vec<_> = given.filter_map(|((_, takes), it)| Some((it?, *takes))).collect();
    let Ok([(action, takes)]) = <[_; 1]>::try_from(actions) else {
        let names = ACTIONS.map(|(name, _)| name).join("`, `");
        return Err(node.error_at(format!("a step has exactly one of `{names}`")));
    };
    let options: [_; OPTIONS.len()] = std::array::from_fn(|_| fields.next().flatten());
    match options.iter().flatten().find(|option| !takes.contains(&option.key())) {
        Some(option) => {
            Err(option.error_at(format!("`{}` takes no `{}`", action.key(), option.key())))
        }
        None => Ok((action, options)),
    }
}

/// Reads the `count` of a `submit`, which is a number or a range.
fn range(node: &TomlNode) -> Result<Count, ItemError> {
    if !node.is_list() {
        return node.number(1).map(|count| Count { least: count, most: count });
    }
    let [least, most] = &node.elements("a range")?[..] else {
        return Err(
            node.error_at("a range has two numbers, the least and the most, as in `[1, 8]`")
        );
    };
    let least = least.number(0)?;
    Ok(Count { least, most: most.number(least.max(1))? })
}

/// Reads the `count` of an `acquire`, for a permit of which `total` exist.
fn amount(node: &TomlNode, total: u64) -> Result<Amount, ItemError> {
    match node.number(1) {
        _ if node.is_word("all") => Ok(Amount::All),
        Ok(count) if count <= total => Ok(Amount::Exactly(count)),
        _ => Err(node.must_be(&format!("\"all\" or from 1 to {total} (the number of permits)"))),
    }
}

/// Reads a `timeout`. Every duration means the same as `true`, because the model does not say how
/// long a step takes.
fn has_timeout(node: &TomlNode) -> Result<bool, ItemError> {
    let is_duration = |text: &str| {
        let text = text.trim().trim_start_matches("PT");
        text.starts_with(|c: char| c.is_ascii_digit())
    };
    match node.as_flag() {
        Some(flag) => Ok(flag),
        None if node.is_quantity() || node.as_text().is_some_and(is_duration) => Ok(true),
        None => Err(node.must_be("`true`, `false` or a duration such as \"30s\"")),
    }
}
