//! Prints a scenario as the text of a scenario file.

use std::fmt;

use toml_edit::{Array, InlineTable, Key, Value};

use super::{Amount, Count, Limits, Pool, Role, Runtime, Scenario, Step, policy_name};

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(language) = self.language {
            writeln!(f, "language = \"{}\"\n", language.name())?;
        }
        if !self.semaphores.is_empty() {
            let names = self.semaphores.iter().map(|&id| &self.permits[id].name);
            writeln!(f, "semaphores = {}\n", Array::from_iter(names))?;
        }
        if self.source != Default::default() {
            writeln!(f, "[source]")?;
            if self.source.recorded {
                writeln!(f, "recorded = true")?;
            }
            if !self.source.guesses.is_empty() {
                writeln!(f, "guesses = {}", Array::from_iter(&self.source.guesses))?;
            }
            writeln!(f)?;
        }
        if !self.permits.is_empty() {
            writeln!(f, "[permits]")?;
            for permit in &self.permits {
                writeln!(f, "{} = {}", Key::new(&permit.name), permit.count)?;
            }
            writeln!(f)?;
        }
        for signal in &self.signals {
            writeln!(f, "[signals.{}]", Key::new(&signal.name))?;
            if let Some(&kind) = signal.per.first() {
                writeln!(f, "per = {}", Value::from(&self.kinds[kind].name))?;
            }
            if let Some(capacity) = signal.capacity {
                writeln!(f, "capacity = {capacity}")?;
            }
            if signal.initial > 0 {
                writeln!(f, "initial = {}", signal.initial)?;
            }
            writeln!(f)?;
        }
        for pool in self.pools.iter().filter(|pool| pool.runtime != Some(Runtime::Suspended)) {
            writeln!(f, "{pool}")?;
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
                writeln!(f, "steps = {}", self.steps_toml(&kind.steps))?;
            }
        }
        Ok(())
    }
}

/// Prints the pool's table. The sizes and the policy are always printed, and the other keys only if
/// they differ from the runtime's defaults.
impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Limits { core, max, queue } = self.limits;
        writeln!(f, "[pools.{}]", Key::new(&self.name))?;
        let mut usual = Pool::new("", self.limits, self.policy);
        if let Some(runtime) = self.runtime {
            writeln!(f, "kind = \"{}\"", runtime.name())?;
            usual = runtime.pool("", core);
        }
        writeln!(f, "core = {core}")?;
        if max != Pool::UNLIMITED || max != usual.limits.max || self.runtime.is_none() {
            writeln!(f, "max = {max}")?;
        }
        match queue {
            Limits::UNBOUNDED => writeln!(f, "queue = \"unbounded\"")?,
            _ => writeln!(f, "queue = {queue}")?,
        }
        writeln!(f, "policy = \"{}\"", policy_name(self.policy))?;
        let options = |pool: &Pool| {
            [
                format!("grow = \"{}\"", pool.grow.name()),
                format!("order = \"{}\"", pool.order.name()),
                format!("core_times_out = {}", pool.core_times_out),
                format!("atomic = {}", pool.atomic),
                format!("lanes = {}", pool.lanes),
            ]
        };
        let mut pairs = options(self).into_iter().zip(options(&usual));
        pairs.try_for_each(
            |(line, usual)| if line == usual { Ok(()) } else { writeln!(f, "{line}") },
        )
    }
}

impl Scenario {
    /// Converts a list of steps to TOML.
    pub fn steps_toml(&self, steps: &[Step]) -> Array {
        steps.iter().map(|step| self.step_toml(step)).collect()
    }

    /// Converts one step to TOML, leaving out the keys that have their default values.
    pub fn step_toml(&self, step: &Step) -> InlineTable {
        let mut table = InlineTable::new();
        let mut set = |key: &str, value: Value, is_needed: bool| {
            if is_needed {
                table.insert(key, value);
            }
        };
        let number = |number: u64| Value::from(i64::try_from(number).unwrap_or(i64::MAX));
        let pool_name = |pool: usize| Value::from(&self.pools[pool].name);
        match *step {
            Step::Submit { task, count: Count { least, most }, catch } => {
                set("submit", (&self.kinds[task].name).into(), true);
                set("count", number(most), least == most && most > 1);
                set("count", Value::from_iter([number(least), number(most)]), least < most);
                set("catch", true.into(), catch);
            }
            Step::Wait { how, only, .. } => {
                set("wait", how.name().into(), true);
                only.inspect(|&kind| set("for", (&self.kinds[kind].name).into(), true));
            }
            Step::Resubmit(pool) => set("resubmit", pool_name(pool), true),
            Step::Acquire { permit, count, finally, .. } => {
                set("acquire", (&self.permits[permit].name).into(), true);
                match count {
                    Amount::Exactly(count) => set("count", number(count), count > 1),
                    Amount::All => set("count", "all".into(), true),
                }
                set("finally", false.into(), !finally);
            }
            Step::Release(permit) => set("release", (&self.permits[permit].name).into(), true),
            Step::Signal { action, signal, count, .. } => {
                set(action.name(), (&self.signals[signal].name).into(), true);
                set("count", number(count), count > 1);
            }
            Step::Either(ref branches) => {
                set("either", branches.iter().map(|steps| self.steps_toml(steps)).collect(), true);
            }
            Step::Fail => set("fail", true.into(), true),
            Step::Shutdown { pool, now } => {
                set("shutdown", pool_name(pool), true);
                set("now", true.into(), now);
            }
            Step::AwaitTermination { pool, .. } => set("await_termination", pool_name(pool), true),
            Step::BlocksOn(ref what) => set("blocks_on", what.into(), true),
        }
        if let Some(blocking) = step.blocking() {
            set("timeout", true.into(), blocking.timeout);
            set("interruptible", true.into(), blocking.interruptible);
            set("suspend", true.into(), blocking.suspends_to.is_some());
            set("spare", true.into(), blocking.spare);
            set("steals", false.into(), blocking.steals_nothing);
        }
        table
    }
}
