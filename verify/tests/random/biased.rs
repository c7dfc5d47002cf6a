//! Small random scenarios, biased towards what counting's finer rules are about.

use fastrand::Rng;
use poolproof_check::scenario::{
    Blocking, Kind, Limits, Policy, Pool, Role, Scenario, Signal, SignalAction, Step, Wait, parse,
};

pub type Generator = fn(u64) -> Scenario;

/// A scenario over the plain steps or over all, changed by `bend` if that leaves it valid.
fn biased(seed: u64, bend: impl Fn(&mut Scenario, &mut Rng)) -> Scenario {
    let mut rng = Rng::with_seed(!seed);
    let scenario = if rng.bool() { super::small(seed) } else { super::small_rich(seed) };
    let mut changed = scenario.clone();
    bend(&mut changed, &mut rng);
    parse(&changed.to_string()).unwrap_or(scenario)
}

fn named_pools(scenario: &mut Scenario) -> impl Iterator<Item = (usize, &mut Pool)> {
    scenario.pools.iter_mut().enumerate().filter(|it| *it.1 != Pool::suspended())
}

fn remove_a_wait(steps: &mut Vec<Step>, rng: &mut Rng) {
    let waits: Vec<_> =
        (0..steps.len()).filter(|&it| matches!(steps[it], Step::Wait { .. })).collect();
    rng.choice(waits).map(|wait| steps.remove(wait));
}

/// Failures, children that nobody waits for, and queues near the size that a fan-out fills.
pub fn with_orphans(seed: u64) -> Scenario {
    biased(seed, |scenario, rng| {
        for (_, pool) in named_pools(scenario) {
            if rng.bool() {
                pool.limits.queue =
                    if rng.u8(..8) == 0 { Limits::UNBOUNDED } else { rng.usize(1..=12) };
                pool.policy = rng.choice([Policy::Abort, Policy::Block, Policy::Discard]).unwrap();
            }
        }
        for kind in &mut scenario.kinds {
            if rng.u8(..4) == 0 {
                remove_a_wait(&mut kind.steps, rng);
            }
            for step in &mut kind.steps {
                match step {
                    Step::Submit { count, .. } if rng.u8(..6) == 0 => {
                        (count.least, count.most) = (count.least + 1, count.most + 1);
                    }
                    Step::Wait { how, .. } if rng.u8(..6) == 0 => *how = Wait::Get,
                    _ => {}
                }
            }
        }
    })
}

/// A latch, channel or barrier among a task and its children, whose counts nearly add up.
pub fn with_signals(seed: u64) -> Scenario {
    biased(seed, |scenario, rng| {
        let parent = rng.usize(..scenario.kinds.len());
        let steps = scenario.kinds[parent].steps.iter().enumerate();
        let submits = steps.filter_map(|(at, step)| match *step {
            Step::Submit { task, count, .. } => Some((at, task, count.most)),
            _ => None,
        });
        let submits: Vec<_> = submits.collect();
        let Some(&(at, child, children)) = rng.choice(&submits) else { return };
        let (signal, each) = (scenario.signals.len(), rng.u64(1..=2));
        scenario.signals.push(Signal {
            name: "bent".into(),
            per: if rng.u8(..4) == 0 { Vec::new() } else { vec![parent] },
            capacity: (rng.u8(..3) == 0).then(|| rng.u64(1..=4)),
            initial: u64::from(rng.u8(..6) == 0),
        });
        let in_all =
            (children * each + u64::from(rng.u8(..8) == 0) - u64::from(rng.u8(..8) == 0)).max(1);
        let sibling = rng.choice(&submits).unwrap().1;
        let uses = match rng.u8(..6) {
            0 => [(child, SignalAction::Put, each), (parent, SignalAction::Await, in_all)],
            1 => [(child, SignalAction::Put, each), (parent, SignalAction::Take, in_all)],
            2 => [(child, SignalAction::Take, each), (parent, SignalAction::Put, in_all)],
            3 => [(child, SignalAction::Put, each), (child, SignalAction::Await, in_all)],
            4 => [(child, SignalAction::Put, each), (child, SignalAction::Take, each)],
            _ => [(child, SignalAction::Put, each), (sibling, SignalAction::Await, each)],
        };
        let mut after = 0;
        for (kind, action, count) in uses {
            let blocking = Blocking { timeout: rng.u8(..8) == 0, ..Blocking::PLAIN };
            let steps = &mut scenario.kinds[kind].steps;
            let place = rng
                .usize(if kind == parent { at + 1 } else { after.min(steps.len()) }..=steps.len());
            steps.insert(place, Step::Signal { action, signal, count, blocking });
            after = place + 1;
        }
        if rng.bool() {
            remove_a_wait(&mut scenario.kinds[parent].steps, rng);
        }
    })
}

/// Joins that steal, and tasks that leave their thread between a submit and its join.
pub fn with_stealing(seed: u64) -> Scenario {
    biased(seed, |scenario, rng| {
        for kind in &mut scenario.kinds {
            let Role::Task { pool } = kind.role else { continue };
            for step in &mut kind.steps {
                if let (Step::Wait { how, .. }, true) = (step, rng.u8(..4) > 0) {
                    *how = Wait::Steal;
                }
            }
            if rng.u8(..5) == 0 {
                kind.steps.insert(rng.usize(..=kind.steps.len()), Step::Resubmit(pool));
            }
        }
    })
}

/// A shutdown, by a client of its own or after some kind's work.
pub fn with_shutdowns(seed: u64) -> Scenario {
    biased(seed, |scenario, rng| {
        let pools: Vec<usize> = named_pools(scenario).map(|it| it.0).collect();
        let pool = rng.choice(pools).unwrap();
        scenario.pools[pool].atomic |= rng.u8(..3) == 0;
        if rng.bool() {
            scenario.pools[pool].policy = rng.choice([Policy::Abort, Policy::Block]).unwrap();
        }
        for step in scenario.kinds.iter_mut().flat_map(|kind| &mut kind.steps) {
            if let Step::Wait { how: Wait::Get, blocking, .. } | Step::Acquire { blocking, .. } =
                step
            {
                blocking.interruptible = rng.bool();
            }
        }
        let mut steps = vec![Step::Shutdown { pool, now: rng.u8(..3) == 0 }];
        steps.extend(
            rng.bool().then_some(Step::AwaitTermination { pool, blocking: Blocking::PLAIN }),
        );
        if rng.bool() {
            let role = Role::Client { count: 1, rounds: (rng.u8(..4) > 0).then_some(1) };
            scenario.kinds.push(Kind { name: "bent".into(), role, steps });
        } else {
            rng.choice(&mut scenario.kinds).unwrap().steps.extend(steps);
        }
    })
}

/// Any of those, with so many idle kinds that each cycle is counted by itself.
pub fn counted_in_parts(seed: u64) -> Scenario {
    let generators = [super::small_rich, with_orphans, with_signals, with_stealing, with_shutdowns];
    let mut scenario = generators[seed as usize % generators.len()](seed);
    let role = Role::Client { count: 0, rounds: None };
    let idle = (0..30).map(|index| Kind { name: format!("idle{index}"), role, steps: Vec::new() });
    scenario.kinds.extend(idle);
    scenario
}
