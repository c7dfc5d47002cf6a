//! From a scenario's steps to points.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{
    Ahead, Clients, Counter, Escapes, Hold, Op, Point, PointId, PoolRules, Program, Races, Stealing,
};
use crate::scenario::{
    Blocking, KindId, Policy, Role, Runtime, Scenario, SignalAction, Step, Wait,
};

/// A stack of held permits, as an index into `Program::holds`.
type Held = Option<usize>;

/// A field of a point that has yet to be told where it leads.
#[derive(Clone, Copy)]
enum Edge {
    Next(PointId),
    Branch(PointId, usize),
    IfFailed(PointId),
    IfSuspended(PointId),
}

/// The edges that lead to whatever comes next, by what is held on them.
type Arrivals = BTreeMap<Held, Vec<Edge>>;

impl<'a> Program<'a> {
    /// Lowers a scenario, with its races.
    pub fn new(scenario: &'a Scenario) -> Self {
        Self::with(scenario, Races::Included)
    }

    /// Lowers a scenario. The points are the same with and without races.
    pub fn with(scenario: &'a Scenario, races: Races) -> Self {
        let mut closes = vec![(false, false); scenario.pools.len()];
        for step in scenario.kinds.iter().flat_map(|kind| kind.all_steps()) {
            if let Step::Shutdown { pool, now } = *step {
                closes[pool] = (true, closes[pool].1 || now);
            }
        }
        let pools = scenario.pools.iter().zip(&closes);
        let clients = scenario.kinds.iter().enumerate().filter_map(|(kind, it)| match it.role {
            Role::Client { count, rounds } => Some(Clients { kind, count, rounds }),
            Role::Task { .. } => None,
        });
        let program = Self {
            scenario,
            races,
            points: Vec::new(),
            code: vec![0..0; scenario.kinds.len()],
            clients: clients.collect(),
            pools: pools
                .map(|(pool, &(ever, now))| PoolRules::new(pool, ever, now, races))
                .collect(),
            parents_first: scenario.parents_first(),
            holds: Vec::new(),
        };
        let mut lowering = Lowering {
            interrupts: closes.iter().any(|&(_, now)| now),
            stacks: FxHashMap::default(),
            can_fail: vec![false; scenario.kinds.len()],
            kind: 0,
            fallible_children: Vec::new(),
            failures: Arrivals::new(),
            program,
        };
        for kind in lowering.program.parents_first.clone().into_iter().rev() {
            lowering.lower_kind(kind);
        }
        lowering.program.look_ahead();
        lowering.program
    }
}

struct Lowering<'a> {
    program: Program<'a>,
    /// Whether any pool is shut down `now`.
    interrupts: bool,
    /// Where each entry of `Program::holds` is, so that equal stacks are one.
    stacks: FxHashMap<(Hold, Held), usize>,
    /// By kind, for those lowered so far.
    can_fail: Vec<bool>,
    kind: KindId,
    /// The kinds that can fail among those that `kind` has submitted so far, on any path.
    fallible_children: Vec<KindId>,
    /// The edges of `kind` that lead to a failed end.
    failures: Arrivals,
}

impl Lowering<'_> {
    fn lower_kind(&mut self, kind: KindId) {
        let (start, scenario) = (self.program.points.len(), self.program.scenario);
        self.kind = kind;
        self.fallible_children.clear();
        let ends = self.steps(&scenario.kinds[kind].steps, Arrivals::from([(None, Vec::new())]));
        let failures = std::mem::take(&mut self.failures);
        self.can_fail[kind] = !failures.is_empty();
        self.unwind(ends, false);
        self.unwind(failures, true);
        self.program.code[kind] = start..self.program.points.len();
    }

    fn steps(&mut self, steps: &[Step], mut arrivals: Arrivals) -> Arrivals {
        for step in steps {
            let mut departures = Arrivals::new();
            for (held, edges) in arrivals {
                self.step(step, held, edges, &mut departures);
            }
            arrivals = departures;
        }
        arrivals
    }

    fn step(&mut self, step: &Step, held: Held, edges: Vec<Edge>, departures: &mut Arrivals) {
        let scenario = self.program.scenario;
        let plain = Blocking::default();
        let (op, blocking, after) = match *step {
            Step::Submit { task, count, catch } => {
                self.fallible_children.extend(self.can_fail[task].then_some(task));
                (Op::Spawn { task, pool: scenario.home(task), count, catches: catch }, plain, held)
            }
            Step::Resubmit(pool) => (Op::Move(pool), plain, held),
            Step::Wait { how: Wait::Help | Wait::HelpAny, only, blocking }
                if self.program.is_client(self.kind) =>
            {
                (Op::Join { only, how: Wait::Get }, blocking, held)
            }
            Step::Wait { how: Wait::Steal, only, blocking } => {
                (Op::Join { only, how: self.certain_part_of_stealing() }, blocking, held)
            }
            Step::Wait { how, only, blocking } => (Op::Join { only, how }, blocking, held),
            Step::Acquire { permit, count, finally, blocking } => {
                let amount = count.of(scenario.permits[permit].count);
                let after = self.push(Hold { permit, amount, finally }, held);
                (Op::Take { counter: Counter::Permit(permit), amount, times: 1 }, blocking, after)
            }
            Step::Release(permit) => {
                let released = self.release(held, |hold| hold.permit == permit);
                let (op, after) = released.expect("a valid scenario releases only what it holds");
                (op, plain, after)
            }
            Step::Signal { action, signal, count, blocking } => {
                let counter = Counter::Signal(signal);
                let op = match action {
                    SignalAction::Put => Op::Give { counter, amount: 1, times: count },
                    SignalAction::Take => Op::Take { counter, amount: 1, times: count },
                    SignalAction::Await => Op::Test { counter, least: count },
                };
                (op, blocking, held)
            }
            Step::Shutdown { pool, now } => (Op::Close { pool, now }, plain, held),
            Step::AwaitTermination { pool, blocking } => (Op::AwaitClosed(pool), blocking, held),
            Step::BlocksOn(_) => (Op::Opaque, plain, held),
            Step::Fail => {
                let point = self.add(Op::Fail, plain, held, edges);
                return self.failures.entry(held).or_default().push(Edge::Next(point));
            }
            Step::Either(ref branches) => {
                let point = self.add(Op::Choose, plain, held, edges);
                self.program.points[point].branches = vec![point; branches.len()];
                for (index, branch) in branches.iter().enumerate() {
                    let mut edges = vec![Edge::Branch(point, index)];
                    edges.extend((index == 0).then_some(Edge::Next(point)));
                    for (held, edges) in self.steps(branch, Arrivals::from([(held, edges)])) {
                        departures.entry(held).or_default().extend(edges);
                    }
                }
                return;
            }
        };
        let point = self.add(op, blocking, held, edges);
        self.program.points[point].stealing = self.stealing(step);
        self.program.points[point].gets_spare =
            blocking.spare || matches!(step, Step::Wait { how: Wait::Steal, .. });
        departures.entry(after).or_default().push(Edge::Next(point));
        if let Some(away) = blocking.suspends_to {
            let leave = self.add(Op::Move(away), plain, held, vec![Edge::IfSuspended(point)]);
            let again = self.add(op, blocking, held, vec![Edge::Next(leave)]);
            let home = Op::Move(scenario.home(self.kind));
            let back = self.add(home, plain, after, vec![Edge::Next(again)]);
            departures.entry(after).or_default().push(Edge::Next(back));
        }
    }

    /// What a `steal` is sure to do. A `ForkJoinPool`'s join may run any task, but need run only
    /// its own children. A task that moves between such workers and others is sure of neither.
    fn certain_part_of_stealing(&self) -> Wait {
        let (scenario, pools) = (self.program.scenario, &self.program.pools);
        let is_fork_join = |pool: &PoolRules| pool.outsiders_may_help;
        let Some(home) = scenario.pool_of(self.kind).filter(|_| pools.iter().any(is_fork_join))
        else {
            return Wait::Steal;
        };
        let moves = |step: &Step| {
            matches!(step, Step::Resubmit(_) | Step::Wait { how: Wait::Callback, .. })
        };
        let runs_in_caller = pools[home].policy == Policy::CallerRuns && pools[home].can_fill();
        if runs_in_caller || scenario.kinds[self.kind].all_steps().any(moves) {
            Wait::Get
        } else if is_fork_join(&pools[home]) {
            Wait::HelpAny
        } else {
            Wait::Steal
        }
    }

    /// Where a step may steal, whether or not it has to.
    fn stealing(&self, step: &Step) -> Stealing {
        let &Step::Wait { how, only, blocking } = step else { return Stealing::Never };
        let scenario = self.program.scenario;
        let is_rayon_job = |child: KindId| {
            only.is_none_or(|only| only == child)
                && scenario.pools[scenario.home(child)].runtime == Some(Runtime::Rayon)
        };
        match how {
            Wait::Steal => Stealing::Anywhere,
            Wait::Callback => Stealing::Never,
            Wait::Get if blocking.steals_nothing => Stealing::Never,
            Wait::Get if !scenario.kinds[self.kind].children().any(is_rayon_job) => {
                Stealing::OnForkJoin
            }
            Wait::Get | Wait::Help | Wait::HelpAny => Stealing::OnRayonToo,
        }
    }

    /// Adds a point that `edges` lead to.
    fn add(&mut self, op: Op, blocking: Blocking, held: Held, edges: Vec<Edge>) -> PointId {
        let here = self.program.points.len();
        for edge in edges {
            let points = &mut self.program.points;
            match edge {
                Edge::Next(from) => points[from].next = here,
                Edge::Branch(from, index) => points[from].branches[index] = here,
                Edge::IfFailed(from) => points[from].if_failed = Some(here),
                Edge::IfSuspended(from) => points[from].if_suspended = Some(here),
            }
        }
        let (escapes, is_rejected) = self.failures_of(op, blocking);
        if is_rejected || escapes.any() {
            self.failures.entry(held).or_default().push(Edge::IfFailed(here));
        }
        self.program.points.push(Point {
            kind: self.kind,
            op,
            next: here,
            branches: Vec::new(),
            if_failed: None,
            if_suspended: None,
            stealing: Stealing::Never,
            gets_spare: false,
            escapes,
            ahead: Ahead::default(),
            held,
        });
        here
    }

    /// How an operation can be left undone, and whether a rejection can fail it.
    fn failures_of(&self, op: Op, blocking: Blocking) -> (Escapes, bool) {
        let waiting = Escapes {
            timeout: blocking.timeout,
            failed_child: false,
            interrupt: self.interrupts,
            interrupt_frees: self.interrupts && blocking.interruptible,
        };
        let (none, pools) = (Escapes::default(), &self.program.pools);
        match op {
            Op::Spawn { pool, catches, .. } => (none, !catches && pools[pool].can_reject()),
            Op::Move(pool) => (none, pools[pool].can_reject()),
            Op::Join { only, how } => {
                let mut fallible = self.fallible_children.iter();
                let failed_child = fallible.any(|&child| only.is_none_or(|only| only == child));
                let others = if how == Wait::Callback { none } else { waiting };
                (Escapes { failed_child, ..others }, false)
            }
            Op::Give { counter: Counter::Permit(_), .. } => (none, false),
            // A `put` to a signal with no capacity never blocks, so it never times out.
            Op::Give { counter, .. } if self.program.capacity(counter).is_none() => {
                (Escapes { timeout: false, ..waiting }, false)
            }
            Op::Take { .. } | Op::Give { .. } | Op::Test { .. } | Op::AwaitClosed(_) => {
                (waiting, false)
            }
            Op::Choose | Op::Fail | Op::Close { .. } | Op::Opaque | Op::End { .. } => (none, false),
        }
    }

    /// Adds the points that return permits, newest first, and end.
    fn unwind(&mut self, mut arrivals: Arrivals, failed: bool) {
        // The deepest stack goes first, so that every edge to a shallower one is known by then.
        let mut by_depth = BTreeMap::new();
        for (held, edges) in std::mem::take(&mut arrivals) {
            by_depth.insert((self.stack(held).len(), held), edges);
        }
        while let Some(((depth, held), edges)) = by_depth.pop_last() {
            match self.release(held, |hold| hold.finally || !failed) {
                Some((op, after)) => {
                    let point = self.add(op, Blocking::default(), held, edges);
                    by_depth.entry((depth - 1, after)).or_default().push(Edge::Next(point));
                }
                None => _ = self.add(Op::End { failed }, Blocking::default(), held, edges),
            }
        }
    }

    /// The operation that returns the newest hold that fits, and what is held after it.
    fn release(&mut self, held: Held, fits: impl Fn(&Hold) -> bool) -> Option<(Op, Held)> {
        let stack = self.stack(held);
        let place = stack.iter().position(|(hold, _)| fits(hold))?;
        let (Hold { permit, amount, .. }, beneath) = stack[place];
        let after = stack[..place].iter().rfold(beneath, |rest, &(hold, _)| self.push(hold, rest));
        Some((Op::Give { counter: Counter::Permit(permit), amount, times: 1 }, after))
    }

    fn stack(&self, held: Held) -> Vec<(Hold, Held)> {
        let entry = |held: Held| held.map(|at| self.program.holds[at]);
        std::iter::successors(entry(held), |&(_, beneath)| entry(beneath)).collect()
    }

    fn push(&mut self, hold: Hold, beneath: Held) -> Held {
        let holds = &mut self.program.holds;
        Some(*self.stacks.entry((hold, beneath)).or_insert_with(|| {
            holds.push((hold, beneath));
            holds.len() - 1
        }))
    }
}
