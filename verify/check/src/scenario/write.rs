//! A scenario as the text of its file.

use std::fmt;

use toml_edit::{Key, Value};

use super::{Limits, Policy, Role, Scenario, Step, Wait};

pub(super) const POLICIES: [(&str, Policy); 5] = [
    ("abort", Policy::Abort),
    ("caller-runs", Policy::CallerRuns),
    ("discard", Policy::Discard),
    ("discard-oldest", Policy::DiscardOldest),
    ("block", Policy::Block),
];

pub(super) const WAITS: [(&str, Wait); 3] =
    [("get", Wait::Get), ("help", Wait::Help), ("callback", Wait::Callback)];

fn name_of<T: PartialEq>(value: T, names: &[(&'static str, T)]) -> &'static str {
    names.iter().find(|(_, named)| *named == value).expect("every value has a name").0
}

/// How a scenario file spells a policy.
pub fn policy_name(policy: Policy) -> &'static str {
    name_of(policy, &POLICIES)
}

impl Wait {
    /// How a scenario file spells it.
    pub fn name(self) -> &'static str {
        name_of(self, &WAITS)
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.permits.is_empty() {
            writeln!(f, "[permits]")?;
            for permit in &self.permits {
                writeln!(f, "{} = {}", Key::new(&permit.name), permit.count)?;
            }
            writeln!(f)?;
        }
        for pool in &self.pools {
            let Limits { core, max, queue } = pool.limits;
            writeln!(f, "[pools.{}]\ncore = {core}\nmax = {max}", Key::new(&pool.name))?;
            match queue {
                Limits::UNBOUNDED => writeln!(f, "queue = \"unbounded\"")?,
                _ => writeln!(f, "queue = {queue}")?,
            }
            writeln!(f, "policy = \"{}\"\n", policy_name(pool.policy))?;
        }
        for (index, kind) in self.kinds.iter().enumerate() {
            let (gap, name) = (if index == 0 { "" } else { "\n" }, Key::new(&kind.name));
            match kind.role {
                Role::Task { pool } => {
                    let pool = Value::from(&self.pools[pool].name);
                    writeln!(f, "{gap}[tasks.{name}]\npool = {pool}")?;
                }
                Role::Client { count, rounds } => {
                    writeln!(f, "{gap}[clients.{name}]\ncount = {count}")?;
                    if let Some(rounds) = rounds {
                        writeln!(f, "rounds = {rounds}")?;
                    }
                }
            }
            if !kind.steps.is_empty() {
                let steps: Vec<_> = kind.steps.iter().map(|&step| self.step_text(step)).collect();
                writeln!(f, "steps = [{}]", steps.join(", "))?;
            }
        }
        Ok(())
    }
}

impl Scenario {
    fn step_text(&self, step: Step) -> String {
        let (key, name) = match step {
            Step::Submit { task, .. } => ("submit", &*self.kinds[task].name),
            Step::Wait(wait) => ("wait", wait.name()),
            Step::Acquire(permit) => ("acquire", &*self.permits[permit].name),
            Step::Release(permit) => ("release", &*self.permits[permit].name),
            Step::Shutdown(pool) => ("shutdown", &*self.pools[pool].name),
        };
        let name = Value::from(name);
        match step {
            Step::Submit { count: count @ 2.., .. } => {
                format!("{{ {key} = {name}, count = {count} }}")
            }
            _ => format!("{{ {key} = {name} }}"),
        }
    }
}
