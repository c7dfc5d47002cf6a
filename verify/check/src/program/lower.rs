//! Lowers a scenario's steps to points.
//!
//! Each kind is lowered in one forward pass. A point is created before its successors exist, so its
//! outgoing edges are kept as [`PendingEdge`]s, and are filled in when the successor is added. The
//! pending edges are grouped by the permits that are held on them, and the next step gets one point
//! for each group.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{
    Clients, Counter, EarlyExits, Hold, Lookahead, Op, Point, PointId, PoolRules, Program, Races,
    Stealing,
};
use crate::scenario::{
    Blocking, KindId, Policy, Role, Runtime, Scenario, SignalAction, Step, Wait,
};

/// A stack of held permits, given by the index of its top entry in `Program::holds`. `None` is the
/// empty stack.
type Held = Option<usize>;

/// An outgoing edge of a point whose target is not yet known. Each variant names the field of
/// [`Point`] that will hold the target.
#[derive(Clone, Copy)]
enum PendingEdge {
    Next(PointId),
    Branch(PointId, usize),
    IfFailed(PointId),
    IfSuspended(PointId),
}

/// The edges that lead to the next step, grouped by the permits that are held on them.
type IncomingEdges = BTreeMap<Held, Vec<PendingEdge>>;

impl<'a> Program<'a> {
    /// Lowers a scenario, including the races of its pools.
    pub fn new(scenario: &'a Scenario) -> Self {
        Self::with(scenario, Races::Included)
    }

    /// Lowers a scenario with or without races. Both programs have the same points, so a `PointId`
    /// of one is valid in the other.
    pub fn with(scenario: &'a Scenario, races: Races) -> Self {
        // For each pool: whether some step shuts it down, and whether some step does so `now`.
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
            failures: IncomingEdges::new(),
            program,
        };
        // Children are lowered first, because a join needs to know whether its children can fail.
        for kind in lowering.program.parents_first.clone().into_iter().rev() {
            lowering.lower_kind(kind);
        }
        lowering.program.look_ahead();
        lowering.program
    }
}

/// The state of the lowering while the program is being built.
struct Lowering<'a> {
    program: Program<'a>,
    /// Whether any step shuts a pool down with `now = true`, which interrupts its workers.
    interrupts: bool,
    /// The index of each entry of `Program::holds`. Equal stacks thereby share one index.
    stacks: FxHashMap<(Hold, Held), usize>,
    /// For each kind that has been lowered, whether it can end as failed.
    can_fail: Vec<bool>,
    /// The kind that is being lowered.
    kind: KindId,
    /// The kinds that `kind` has submitted so far, on any path, and that can fail.
    fallible_children: Vec<KindId>,
    /// The edges of `kind` that lead to a failed end.
    failures: IncomingEdges,
}

impl Lowering<'_> {
    fn lower_kind(&mut self, kind: KindId) {
        let (start, scenario) = (self.program.points.len(), self.program.scenario);
        self.kind = kind;
        self.fallible_children.clear();
        let ends =
            self.steps(&scenario.kinds[kind].steps, IncomingEdges::from([(None, Vec::new())]));
        let failures = std::mem::take(&mut self.failures);
        self.can_fail[kind] = !failures.is_empty();
        self.unwind(ends, false);
        self.unwind(failures, true);
        self.program.code[kind] = start..self.program.points.len();
    }

    /// Lowers a list of steps, and returns the edges that leave the last step.
    fn steps(&mut self, steps: &[Step], mut incoming: IncomingEdges) -> IncomingEdges {
        for step in steps {
            let mut outgoing = IncomingEdges::new();
            for (held, edges) in incoming {
                self.step(step, held, edges, &mut outgoing);
            }
            incoming = outgoing;
        }
        incoming
    }

    /// Lowers one step for one stack of held permits. `edges` lead to the step, and the edges that
    /// leave the step are added to `outgoing`.
    fn step(
        &mut self,
        step: &Step,
        held: Held,
        edges: Vec<PendingEdge>,
        outgoing: &mut IncomingEdges,
    ) {
        let scenario = self.program.scenario;
        let plain = Blocking::default();
        let (op, blocking, after) = match *step {
            Step::Submit { task, count, catch } => {
                self.fallible_children.extend(self.can_fail[task].then_some(task));
                (Op::Submit { task, pool: scenario.home(task), count, catches: catch }, plain, held)
            }
            Step::Resubmit(pool) => (Op::Resubmit(pool), plain, held),
            // A client has no pool of its own, so it has no queue to help with.
            Step::Wait { how: Wait::Help | Wait::HelpAny, only, blocking }
                if self.program.is_client(self.kind) =>
            {
                (Op::Join { only, how: Wait::Get }, blocking, held)
            }
            Step::Wait { how: Wait::Steal, only, blocking } => {
                (Op::Join { only, how: self.guaranteed_part_of_stealing() }, blocking, held)
            }
            Step::Wait { how, only, blocking } => (Op::Join { only, how }, blocking, held),
            Step::Acquire { permit, count, finally, blocking } => {
                let amount = count.of(scenario.permits[permit].count);
                let after = self.push(Hold { permit, amount, finally }, held);
                (
                    Op::Subtract { counter: Counter::Permit(permit), amount, times: 1 },
                    blocking,
                    after,
                )
            }
            Step::Release(permit) => {
                let released = self.release(held, |hold| hold.permit == permit);
                let (op, after) = released.expect("a valid scenario releases only what it holds");
                (op, plain, after)
            }
            Step::Signal { action, signal, count, blocking } => {
                let counter = Counter::Signal(signal);
                let op = match action {
                    SignalAction::Put => Op::Add { counter, amount: 1, times: count },
                    SignalAction::Take => Op::Subtract { counter, amount: 1, times: count },
                    SignalAction::Await => Op::AwaitAtLeast { counter, least: count },
                };
                (op, blocking, held)
            }
            Step::Shutdown { pool, now } => (Op::Shutdown { pool, now }, plain, held),
            Step::AwaitTermination { pool, blocking } => {
                (Op::AwaitTermination(pool), blocking, held)
            }
            Step::BlocksOn(_) => (Op::UnknownWait, plain, held),
            Step::Fail => {
                let point = self.add(Op::Fail, plain, held, edges);
                return self.failures.entry(held).or_default().push(PendingEdge::Next(point));
            }
            Step::Either(ref branches) => {
                let point = self.add(Op::Choose, plain, held, edges);
                self.program.points[point].branches = vec![point; branches.len()];
                for (index, branch) in branches.iter().enumerate() {
                    let mut edges = vec![PendingEdge::Branch(point, index)];
                    edges.extend((index == 0).then_some(PendingEdge::Next(point)));
                    for (held, edges) in self.steps(branch, IncomingEdges::from([(held, edges)])) {
                        outgoing.entry(held).or_default().extend(edges);
                    }
                }
                return;
            }
        };
        let point = self.add(op, blocking, held, edges);
        self.program.points[point].stealing = self.stealing(step);
        self.program.points[point].gets_spare =
            blocking.spare || matches!(step, Step::Wait { how: Wait::Steal, .. });
        outgoing.entry(after).or_default().push(PendingEdge::Next(point));
        // A suspended task moves to the suspended pool, performs the same operation there, and
        // moves back to its own pool.
        if let Some(away) = blocking.suspends_to {
            let leave =
                self.add(Op::Resubmit(away), plain, held, vec![PendingEdge::IfSuspended(point)]);
            let again = self.add(op, blocking, held, vec![PendingEdge::Next(leave)]);
            let home = Op::Resubmit(scenario.home(self.kind));
            let back = self.add(home, plain, after, vec![PendingEdge::Next(again)]);
            outgoing.entry(after).or_default().push(PendingEdge::Next(back));
        }
    }

    /// Returns the wait that a `steal` of the current kind is guaranteed to perform.
    ///
    /// A `ForkJoinPool`'s join may run any queued task, but is only guaranteed to run the waiter's
    /// own children. If the scenario has such a pool, a task that can end up on another pool's
    /// thread has no guarantee at all, so its `steal` is lowered to a plain `get`.
    fn guaranteed_part_of_stealing(&self) -> Wait {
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

    /// Returns the workers on which a step may steal, whether or not stealing is guaranteed there.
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

    /// Adds a point, and makes it the target of `edges`.
    fn add(&mut self, op: Op, blocking: Blocking, held: Held, edges: Vec<PendingEdge>) -> PointId {
        let here = self.program.points.len();
        for edge in edges {
            let points = &mut self.program.points;
            match edge {
                PendingEdge::Next(from) => points[from].next = here,
                PendingEdge::Branch(from, index) => points[from].branches[index] = here,
                PendingEdge::IfFailed(from) => points[from].if_failed = Some(here),
                PendingEdge::IfSuspended(from) => points[from].if_suspended = Some(here),
            }
        }
        let (early_exits, is_rejected) = self.failures_of(op, blocking);
        if is_rejected || early_exits.any() {
            self.failures.entry(held).or_default().push(PendingEdge::IfFailed(here));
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
            early_exits,
            ahead: Lookahead::default(),
            held,
        });
        here
    }

    /// Returns the ways in which an operation can be abandoned, and whether a pool's rejection can
    /// make the operation fail.
    fn failures_of(&self, op: Op, blocking: Blocking) -> (EarlyExits, bool) {
        let waiting = EarlyExits {
            timeout: blocking.timeout,
            failed_child: false,
            interrupt: self.interrupts,
            interrupt_is_certain: self.interrupts && blocking.interruptible,
        };
        let (none, pools) = (EarlyExits::default(), &self.program.pools);
        match op {
            Op::Submit { pool, catches, .. } => (none, !catches && pools[pool].can_reject()),
            Op::Resubmit(pool) => (none, pools[pool].can_reject()),
            Op::Join { only, how } => {
                let mut fallible = self.fallible_children.iter();
                let failed_child = fallible.any(|&child| only.is_none_or(|only| only == child));
                let others = if how == Wait::Callback { none } else { waiting };
                (EarlyExits { failed_child, ..others }, false)
            }
            Op::Add { counter: Counter::Permit(_), .. } => (none, false),
            // A `put` to a signal with no capacity never blocks, so it never times out.
            Op::Add { counter, .. } if self.program.capacity(counter).is_none() => {
                (EarlyExits { timeout: false, ..waiting }, false)
            }
            Op::Subtract { .. }
            | Op::Add { .. }
            | Op::AwaitAtLeast { .. }
            | Op::AwaitTermination(_) => (waiting, false),
            Op::Choose | Op::Fail | Op::Shutdown { .. } | Op::UnknownWait | Op::End { .. } => {
                (none, false)
            }
        }
    }

    /// Adds the points that finish a task: they return the held permits, newest first, and then end
    /// it. After a failure, only the permits with `finally` are returned.
    fn unwind(&mut self, mut incoming: IncomingEdges, failed: bool) {
        // Deeper stacks are handled first. Releasing a permit leads to a shallower stack, so all
        // the edges into a stack are known by the time that stack is handled.
        let mut by_depth = BTreeMap::new();
        for (held, edges) in std::mem::take(&mut incoming) {
            by_depth.insert((self.stack(held).len(), held), edges);
        }
        while let Some(((depth, held), edges)) = by_depth.pop_last() {
            match self.release(held, |hold| hold.finally || !failed) {
                Some((op, after)) => {
                    let point = self.add(op, Blocking::default(), held, edges);
                    by_depth.entry((depth - 1, after)).or_default().push(PendingEdge::Next(point));
                }
                None => _ = self.add(Op::End { failed }, Blocking::default(), held, edges),
            }
        }
    }

    /// Finds the newest hold that satisfies `fits`. Returns the operation that releases that hold,
    /// and the stack that is left.
    fn release(&mut self, held: Held, fits: impl Fn(&Hold) -> bool) -> Option<(Op, Held)> {
        let stack = self.stack(held);
        let place = stack.iter().position(|(hold, _)| fits(hold))?;
        let (Hold { permit, amount, .. }, beneath) = stack[place];
        let after = stack[..place].iter().rfold(beneath, |rest, &(hold, _)| self.push(hold, rest));
        Some((Op::Add { counter: Counter::Permit(permit), amount, times: 1 }, after))
    }

    /// Lists the entries of a stack from the top down, each with the stack beneath it.
    fn stack(&self, held: Held) -> Vec<(Hold, Held)> {
        let entry = |held: Held| held.map(|at| self.program.holds[at]);
        std::iter::successors(entry(held), |&(_, beneath)| entry(beneath)).collect()
    }

    /// Returns the stack that has `hold` on top of `beneath`.
    fn push(&mut self, hold: Hold, beneath: Held) -> Held {
        let holds = &mut self.program.holds;
        Some(*self.stacks.entry((hold, beneath)).or_insert_with(|| {
            holds.push((hold, beneath));
            holds.len() - 1
        }))
    }
}
