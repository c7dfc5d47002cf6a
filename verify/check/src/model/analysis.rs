//! Precomputes what the step function and the reductions need to know about a program.
//!
//! Blocking is called *observable* if being blocked has an effect of its own, such as a time-out, a
//! steal or the start of a spare worker. The reductions must not skip over observable blocking.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::program::{Counter, Op, PointId, PoolRules, Program, Stealing};
use crate::scenario::{KindId, Limits, PoolId, SignalId, Wait};

/// The index of a station, which is a queue with its workers: a whole pool, or one of its lanes.
pub(crate) type StationId = u32;

/// How a scenario's steps use one counter.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// The smallest amount that one operation subtracts, or 0 if no operation subtracts.
    pub least: u64,
    /// The largest amount that one operation subtracts, or 0 if no operation subtracts.
    pub most: u64,
    /// Whether a task that is blocked on the counter can time out or get a spare worker.
    pub blocking_is_observable: bool,
}

/// A program, together with the results of analysing it.
pub(crate) struct Model<'a> {
    pub program: Program<'a>,
    /// For each station, its pool and its rules. A lane has the rules of a pool with one worker.
    pub stations: Vec<(PoolId, PoolRules)>,
    /// The stations of each pool.
    pub stations_of: Vec<Range<StationId>>,
    /// For each kind, the signals of which each of its tasks creates an instance.
    pub(super) owned: Vec<Vec<SignalId>>,
    /// The most signals that one task creates. Every slot reserves this many cells.
    pub(super) most_owned: usize,
    /// For each kind, whether it or a descendant uses a signal that an ancestor creates.
    pub(super) needs_scope: Vec<bool>,
    /// The usage of each counter, in the order of [`Model::index`].
    usages: Vec<Usage>,
    /// For each pool, whether a waiter may take a task out of its queue by helping or stealing.
    pub(super) is_taken_by_waiters: Vec<bool>,
    /// Whether some pool starts spare workers in place of blocked workers. Blocking of any kind is
    /// then observable.
    pub(super) compensates: bool,
    /// Whether blocking on the termination of a pool is observable.
    pub(super) termination_wait_is_observable: bool,
    /// Whether blocking is observable at any step of the program.
    pub(super) any_blocking_is_observable: bool,
    /// Whether a pool can drop a task that has already begun and has resubmitted itself.
    pub(super) can_drop_resubmitted: bool,
    /// For each point, the kind of wait of the task's last join. It is set only if that is the only
    /// join ahead, it covers all the children, no permit is held at it, and the task ends straight
    /// after it.
    pub(super) last_join: Vec<Option<Wait>>,
    /// Whether permits can be lost permanently.
    pub can_leak_permits: bool,
}

impl<'a> Model<'a> {
    pub fn new(program: Program<'a>) -> Self {
        let scenario = program.scenario;
        let (mut stations, mut stations_of) = (Vec::new(), Vec::new());
        for (pool, &rules) in program.pools.iter().enumerate() {
            let first = stations.len() as StationId;
            if rules.lanes {
                let limits = Limits { core: 1, max: 1, ..rules.limits };
                let lane = PoolRules { limits, min_workers: 1, ..rules };
                stations.extend(vec![(pool, lane); rules.limits.core]);
            } else {
                stations.push((pool, rules));
            }
            stations_of.push(first..stations.len() as StationId);
        }
        let mut owned = vec![Vec::new(); scenario.kinds.len()];
        for (id, signal) in scenario.signals.iter().enumerate() {
            signal.per.iter().for_each(|&kind| owned[kind].push(id));
        }
        let compensates = program.starts_spares_for_blocked();
        let usage = Usage { blocking_is_observable: compensates, ..Usage::default() };
        let mut model = Self {
            stations,
            stations_of,
            most_owned: owned.iter().map(Vec::len).max().unwrap_or(0),
            needs_scope: needs_scope(&program, &owned),
            owned,
            usages: vec![usage; scenario.permits.len() + scenario.signals.len()],
            is_taken_by_waiters: program.pools.iter().map(|pool| pool.waits_may_steal()).collect(),
            compensates,
            termination_wait_is_observable: compensates,
            any_blocking_is_observable: compensates
                || program.pools.iter().any(|pool| pool.misses_wake_ups),
            can_drop_resubmitted: false,
            last_join: vec![None; program.points.len()],
            can_leak_permits: false,
            program,
        };
        (0..model.program.points.len()).rev().for_each(|point| model.analyse_point(point));
        model
    }

    /// Adds what one point contributes to the analysis. The point's successors must have been
    /// analysed already.
    fn analyse_point(&mut self, at: PointId) {
        let (program, point) = (&self.program, &self.program.points[at]);
        let can_time_out = point.early_exits.timeout;
        self.any_blocking_is_observable |= can_time_out || point.ahead.acts_while_blocked;
        let later = point.successors().filter(|&next| program.points[next].ahead.join);
        let mut later = later.map(|next| self.last_join[next]);
        let first = later.next().flatten();
        let mut last_join = first.filter(|_| later.all(|other| other == first));
        let holds = program.held(at).next().is_some();
        match point.op {
            Op::Subtract { counter, .. }
            | Op::Add { counter, .. }
            | Op::AwaitAtLeast { counter, .. } => {
                let index = self.index(counter);
                let usage = &mut self.usages[index];
                usage.blocking_is_observable |= can_time_out;
                if let Op::Subtract { amount, .. } = point.op {
                    usage.least = if usage.most == 0 { amount } else { usage.least.min(amount) };
                    usage.most = usage.most.max(amount);
                }
            }
            Op::Join { only, how } => {
                let ends = matches!(program.points[point.next].op, Op::End { .. });
                last_join = (ends && !holds && only.is_none()).then_some(how);
                match program.scenario.pool_of(point.kind) {
                    Some(_) if point.stealing == Stealing::Anywhere => {
                        self.is_taken_by_waiters.fill(true)
                    }
                    Some(pool) => {
                        self.is_taken_by_waiters[pool] |= matches!(how, Wait::Help | Wait::HelpAny)
                    }
                    None => {}
                }
            }
            Op::Resubmit(pool) => {
                self.can_drop_resubmitted |= program.pools[pool].can_drop();
                self.can_leak_permits |= program.pools[pool].can_drop();
            }
            Op::AwaitTermination(_) => self.termination_wait_is_observable |= can_time_out,
            Op::End { .. } => self.can_leak_permits |= holds,
            Op::Submit { .. } | Op::Choose | Op::Fail | Op::Shutdown { .. } | Op::UnknownWait => {}
        }
        self.last_join[at] = last_join;
    }

    /// Returns a counter's index in a list of all the permits followed by all the signals.
    pub fn index(&self, counter: Counter) -> usize {
        match counter {
            Counter::Permit(permit) => permit,
            Counter::Signal(signal) => self.program.scenario.permits.len() + signal,
        }
    }

    pub fn usage(&self, counter: Counter) -> Usage {
        self.usages[self.index(counter)]
    }

    pub fn rules(&self, station: StationId) -> &PoolRules {
        &self.stations[station as usize].1
    }

    pub fn pool(&self, station: StationId) -> PoolId {
        self.stations[station as usize].0
    }

    pub fn all_stations(&self) -> Range<StationId> {
        0..self.stations.len() as StationId
    }
}

/// Computes [`Model::needs_scope`], given the signals that each kind creates.
fn needs_scope(program: &Program, owned: &[Vec<SignalId>]) -> Vec<bool> {
    let mut inherited = vec![BTreeSet::new(); owned.len()];
    for &kind in program.parents_first.iter().rev() {
        let children: BTreeSet<KindId> = program.children(kind).collect();
        let mut used: BTreeSet<SignalId> =
            children.iter().flat_map(|&child| &inherited[child]).copied().collect();
        used.extend(program.code[kind].clone().filter_map(|at| program.points[at].op.signal()));
        used.retain(|it| {
            !program.scenario.signals[*it].per.is_empty() && !owned[kind].contains(it)
        });
        inherited[kind] = used;
    }
    inherited.iter().map(|signals| !signals.is_empty()).collect()
}
