//! A program with what the step function and its reductions work out from it in advance.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::program::{Counter, Op, PointId, PoolRules, Program, Stealing};
use crate::scenario::{KindId, Limits, PoolId, SignalId, Wait};

/// The index of a queue with its workers: a whole pool, or one of its lanes.
pub(crate) type StationId = u32;

/// How a scenario's steps use one counter.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// The least and the most that one operation takes; 0 if none does.
    pub least: u64,
    pub most: u64,
    /// Someone can act on being blocked on it, by a time-out or by getting a spare worker.
    pub is_watched: bool,
}

pub(crate) struct Model<'a> {
    pub program: Program<'a>,
    /// By station: its pool, and that pool's rules as they hold for it.
    pub stations: Vec<(PoolId, PoolRules)>,
    /// By pool.
    pub stations_of: Vec<Range<StationId>>,
    /// By kind: the signals that each of its tasks makes.
    pub(super) owned: Vec<Vec<SignalId>>,
    /// The most signals that a task makes.
    pub(super) most_owned: usize,
    /// By kind: whether it or a descendant uses a signal that an ancestor makes.
    pub(super) needs_scope: Vec<bool>,
    /// The permits', and then the signals'.
    usages: Vec<Usage>,
    /// By pool: whether a waiter may take a task out of its queue.
    pub(super) is_taken_by_waiters: Vec<bool>,
    /// Some pool starts spares for blocked workers, so it matters when anything stops blocking.
    pub(super) compensates: bool,
    /// Someone can act on being blocked on a pool's termination.
    pub(super) watches_termination: bool,
    /// Someone can act on being blocked on anything.
    pub(super) watches_anything: bool,
    /// A task that has begun can still be dropped.
    pub(super) drops_moved: bool,
    /// By point: how the one join ahead waits, if that is for all children and nothing follows it.
    pub(super) last_join: Vec<Option<Wait>>,
    /// Permits can be lost for good.
    pub leaks: bool,
}

impl<'a> Model<'a> {
    pub fn new(program: Program<'a>) -> Self {
        let scenario = program.scenario;
        let (mut stations, mut stations_of) = (Vec::new(), Vec::new());
        for (pool, &rules) in program.pools.iter().enumerate() {
            let first = stations.len() as StationId;
            if rules.lanes {
                let limits = Limits { core: 1, max: 1, ..rules.limits };
                let lane = PoolRules { limits, floor: 1, ..rules };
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
        let usage = Usage { is_watched: compensates, ..Usage::default() };
        let mut model = Self {
            stations,
            stations_of,
            most_owned: owned.iter().map(Vec::len).max().unwrap_or(0),
            needs_scope: needs_scope(&program, &owned),
            owned,
            usages: vec![usage; scenario.permits.len() + scenario.signals.len()],
            is_taken_by_waiters: program.pools.iter().map(|pool| pool.waits_may_steal()).collect(),
            compensates,
            watches_termination: compensates,
            watches_anything: compensates || program.pools.iter().any(|pool| pool.misses_wake_ups),
            drops_moved: false,
            last_join: vec![None; program.points.len()],
            leaks: false,
            program,
        };
        (0..model.program.points.len()).rev().for_each(|point| model.note(point));
        model
    }

    /// Takes in one point, after all that can follow it.
    fn note(&mut self, at: PointId) {
        let (program, point) = (&self.program, &self.program.points[at]);
        let watches = point.escapes.timeout;
        self.watches_anything |= watches || point.ahead.acts_while_blocked;
        let later = point.successors().filter(|&next| program.points[next].ahead.join);
        let mut later = later.map(|next| self.last_join[next]);
        let first = later.next().flatten();
        let mut last_join = first.filter(|_| later.all(|other| other == first));
        let holds = program.held(at).next().is_some();
        match point.op {
            Op::Take { counter, .. } | Op::Give { counter, .. } | Op::Test { counter, .. } => {
                let index = self.index(counter);
                let usage = &mut self.usages[index];
                usage.is_watched |= watches;
                if let Op::Take { amount, .. } = point.op {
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
            Op::Move(pool) => {
                self.drops_moved |= program.pools[pool].can_drop();
                self.leaks |= program.pools[pool].can_drop();
            }
            Op::AwaitClosed(_) => self.watches_termination |= watches,
            Op::End { .. } => self.leaks |= holds,
            Op::Spawn { .. } | Op::Choose | Op::Fail | Op::Close { .. } | Op::Opaque => {}
        }
        self.last_join[at] = last_join;
    }

    /// A counter's place among the permits and then the signals.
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
