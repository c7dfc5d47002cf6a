//! Encodes a scenario and its stuck state as the lines of text that the Java code reads and
//! compares.

use std::collections::HashSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use poolproof_check::load::Load;
use poolproof_check::scenario::{
    Grow, Limits, Order, Pool, Role, Runtime, Scenario, Signal, Step, Wait, policy_name,
};
use poolproof_trace::{Actor, Need, Stuck, Thread};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Encodes a scenario. Each name becomes a single word that is unique among names of the same sort.
pub(super) struct Encoder<'a> {
    pub scenario: &'a Scenario,
    kinds: Vec<String>,
    pub pools: Vec<String>,
    pub permits: Vec<String>,
    pub signals: Vec<String>,
}

impl<'a> Encoder<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let word = |name: &str| utf8_percent_encode(name, ENCODED).to_string();
        let is_task = |role| matches!(role, Role::Task { .. });
        let tasks: HashSet<_> = scenario
            .kinds
            .iter()
            .filter(|kind| is_task(kind.role))
            .map(|task| &task.name)
            .collect();
        let kinds = scenario.kinds.iter().map(|kind| {
            let clashes = !is_task(kind.role) && tasks.contains(&kind.name);
            word(&kind.name) + if clashes { "(client)" } else { "" }
        });
        let pools = scenario.pools.iter().map(|pool| match pool.runtime {
            Some(Runtime::Suspended) => "(suspended)".to_owned(),
            _ => word(&pool.name),
        });
        Self {
            scenario,
            kinds: kinds.collect(),
            pools: pools.collect(),
            permits: scenario.permits.iter().map(|permit| word(&permit.name)).collect(),
            signals: scenario.signals.iter().map(|signal| word(&signal.name)).collect(),
        }
    }

    /// Returns the lines from which `Service.java` builds the scenario.
    pub fn scenario(&self) -> Vec<String> {
        let Scenario { pools, permits, signals, kinds, .. } = self.scenario;
        let mut lines: Vec<_> = self.pools.iter().zip(pools).map(pool_line).collect();
        for (name, permit) in self.permits.iter().zip(permits) {
            lines.push(format!("permit {name} count={}", permit.count));
        }
        let signals = || self.signals.iter().zip(signals);
        lines.extend(signals().filter(|(_, signal)| signal.per.is_empty()).map(signal_line));
        for (id, (name, kind)) in self.kinds.iter().zip(kinds).enumerate() {
            lines.push(match kind.role {
                Role::Task { pool } => format!("task {name} pool={}", self.pools[pool]),
                Role::Client { count, rounds } => {
                    format!("client {name} count={count}{}", option("rounds", rounds))
                }
            });
            let own = signals().filter(|(_, signal)| signal.per.contains(&id));
            lines.extend(own.map(|signal| format!("  own-{}", signal_line(signal))));
            self.push_steps(&kind.steps, "  ", &mut lines);
        }
        lines
    }

    fn push_steps(&self, steps: &[Step], indent: &str, lines: &mut Vec<String>) {
        for step in steps {
            lines.push(format!("{indent}{}{}", self.step(step), self.blocking(step)));
            let Step::Either(branches) = step else { continue };
            for branch in branches {
                lines.push(format!("{indent}  branch"));
                self.push_steps(branch, &format!("{indent}    "), lines);
                lines.push(format!("{indent}  end"));
            }
        }
    }

    fn step(&self, step: &Step) -> String {
        match *step {
            Step::Submit { task, count, catch } => {
                let most = option("most", (count.most > count.least).then_some(count.most));
                let (task, catch) = (&self.kinds[task], flags([("catch", catch)]));
                format!("submit {task} count={}{most}{catch}", count.least)
            }
            Step::Wait { how, only, .. } => {
                format!("wait {}{}", how.name(), option("for", only.map(|kind| &self.kinds[kind])))
            }
            Step::Resubmit(pool) => format!("resubmit {}", self.pools[pool]),
            Step::Acquire { permit, count, finally, .. } => {
                let count = count.of(self.scenario.permits[permit].count);
                let leaks = flags([("no-finally", !finally)]);
                format!("acquire {} count={count}{leaks}", self.permits[permit])
            }
            Step::Release(permit) => format!("release {}", self.permits[permit]),
            Step::Signal { action, signal, count, .. } => {
                format!("{} {} count={count}", action.name(), self.signals[signal])
            }
            Step::Either(_) => "either".to_owned(),
            Step::Fail => "fail".to_owned(),
            Step::Shutdown { pool, now } => {
                format!("shutdown {}{}", self.pools[pool], flags([("now", now)]))
            }
            Step::AwaitTermination { pool, .. } => {
                format!("await_termination {}", self.pools[pool])
            }
            Step::BlocksOn(_) => "blocks_on".to_owned(),
        }
    }

    fn blocking(&self, step: &Step) -> String {
        let blocking = step.blocking().unwrap_or_default();
        flags([
            ("timeout", blocking.timeout),
            ("interruptible", blocking.interruptible),
            ("spare", blocking.spare || matches!(step, Step::Wait { how: Wait::Steal, .. })),
        ]) + &option("suspend", blocking.suspends_to.map(|pool| &self.pools[pool]))
    }

    pub fn load(&self, load: &Load) -> Vec<String> {
        (load.clients.iter())
            .map(|client| {
                format!("{} {} {}", self.kinds[client.kind], client.threads, client.rounds)
            })
            .collect()
    }

    /// Returns the lines that `Snapshot.java` must produce if the JVM is in this stuck state.
    pub fn stuck(&self, stuck: &Stuck) -> Vec<String> {
        let dropped: HashSet<_> = stuck.dropped.iter().map(|&(task, _)| task).collect();
        let waits_for = |children: &[Actor]| {
            let word = |child: &Actor| {
                self.actor(*child) + if dropped.contains(child) { "(dropped)" } else { "" }
            };
            format!("waits for {}", children.iter().map(word).collect::<Vec<_>>().join(" "))
        };
        let mut facts = Vec::new();
        let mut in_sight = HashSet::<Actor>::from_iter(stuck.queues.concat());
        for blocked in &stuck.threads {
            let need = match blocked.needs {
                Need::Children(ref children) => waits_for(children),
                Need::Permit(permit, _) => format!("waits to acquire {}", self.permits[permit]),
                Need::Signal(signal, action) => {
                    format!("waits to {} {}", action.name(), self.signals[signal])
                }
                Need::Termination(pool) => {
                    format!("waits for the termination of {}", self.pools[pool])
                }
                Need::Room { task, .. } => format!("retries a submit of {}", self.kinds[task]),
            };
            let stack = self.actors(&blocked.stack).join(" ");
            facts.push(format!("{} in {stack} {need}", self.thread(blocked.thread)));
            in_sight.extend(&blocked.stack);
        }
        for (task, children) in &stuck.suspended {
            facts.push(format!("suspended {} {}", self.actor(*task), waits_for(children)));
            in_sight.insert(*task);
        }
        for (pool, queue) in stuck.queues.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
            facts.push(format!("queued in {}: {}", self.pools[pool], self.actors(queue).join(" ")));
        }
        for (permit, (name, holders)) in self.permits.iter().zip(&stuck.holders).enumerate() {
            let lost = stuck.lost.iter().filter(|lost| lost.0 == permit).map(|lost| lost.1);
            let taken = holders.iter().map(|holder| holder.1).chain(lost);
            let free =
                taken.fold(java_int(self.scenario.permits[permit].count), u64::saturating_sub);
            for &(holder, count) in holders.iter().filter(|holder| in_sight.contains(&holder.0)) {
                facts.push(format!("{} holds {} {name}", self.actor(holder), java_int(count)));
            }
            facts.push(format!("{free} {name} free"));
        }
        facts
    }

    pub fn thread(&self, thread: Thread) -> String {
        match thread {
            Thread::Client { kind, number } => format!("{}@{number}", self.kinds[kind]),
            Thread::Worker { pool, number } => format!("{}/{number}", self.pools[pool]),
        }
    }

    pub fn actor(&self, actor: Actor) -> String {
        format!("{}#{}", self.kinds[actor.kind], actor.number)
    }

    fn actors(&self, actors: &[Actor]) -> Vec<String> {
        actors.iter().map(|&actor| self.actor(actor)).collect()
    }
}

fn pool_line((name, pool): (&String, &Pool)) -> String {
    let Limits { core, max, queue } = pool.limits;
    let flags = flags([
        ("unbounded", queue == Limits::UNBOUNDED),
        ("before-queue", pool.grow == Grow::BeforeQueue),
        ("any-order", pool.order == Order::Any),
        ("core-times-out", pool.core_times_out),
        ("lanes", pool.lanes),
        ("fork-join", pool.runtime == Some(Runtime::ForkJoin)),
        // These pools have none of the JDK's races.
        (
            "atomic",
            pool.atomic
                || pool.lanes
                || pool.runtime.is_some_and(|it| it == Runtime::Python || it.is_work_stealing()),
        ),
    ]);
    let [core, max, queue] = [core, max, queue].map(|size| java_int(size as u64));
    format!(
        "pool {name} core={core} max={max} queue={queue} policy={}{flags}",
        policy_name(pool.policy)
    )
}

fn signal_line((name, signal): (&String, &Signal)) -> String {
    format!("signal {name} initial={}{}", signal.initial, option("capacity", signal.capacity))
}

fn option(key: &str, value: Option<impl std::fmt::Display>) -> String {
    value.map(|value| format!(" {key}={value}")).unwrap_or_default()
}

fn flags<const N: usize>(flags: [(&str, bool); N]) -> String {
    flags.into_iter().filter(|&(_, is_set)| is_set).flat_map(|(flag, _)| [" ", flag]).collect()
}

/// Limits a size to the range of a Java `int`. The JDK uses `Integer.MAX_VALUE` to mean
/// "unbounded".
fn java_int(size: u64) -> u64 {
    size.min(i32::MAX as u64)
}
