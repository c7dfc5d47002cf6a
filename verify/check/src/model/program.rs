//! A scenario's steps in one numbered list, with what can be known of each in advance.

use rustc_hash::FxHashMap;

use crate::plain::{KindId, PermitId, PoolId, Role, Scenario, Step, Wait};

/// What a task or request does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Submit { task: KindId, pool: PoolId, count: u64 },
    Wait(Wait),
    Acquire(PermitId),
    Release(PermitId),
    Shutdown(PoolId),
    End,
}

/// A place in the steps of one kind.
pub(crate) struct Point {
    pub kind: KindId,
    pub op: Op,
    /// How many permits are held on arriving here.
    pub holding: u32,
    /// The first wait from here on, this point included.
    pub next_wait: Option<NextWait>,
    /// For an acquire: the point that returns its permit, if any does.
    released_at: Option<u32>,
}

/// A wait that lies ahead, and what follows it.
#[derive(Clone, Copy)]
pub(crate) struct NextWait {
    pub wait: Wait,
    /// Nothing follows but returning permits.
    pub then_only_releases: bool,
    /// Nothing follows at all.
    pub is_last: bool,
}

/// A scenario, ready to be stepped.
pub(crate) struct Program<'a> {
    pub scenario: &'a Scenario,
    /// Each kind's steps, followed by its [`Op::End`].
    pub points: Vec<Point>,
    /// Each kind's first point.
    pub entries: Vec<u32>,
    /// The client tables.
    pub clients: Vec<Clients>,
    /// By pool: whether one of its tasks waits by helping.
    pub has_helpers: Vec<bool>,
}

/// A client table.
#[derive(Clone, Copy)]
pub(crate) struct Clients {
    pub kind: KindId,
    pub count: u64,
    pub rounds: Option<u64>,
}

impl<'a> Program<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let mut program = Self {
            scenario,
            points: Vec::new(),
            entries: Vec::new(),
            clients: Vec::new(),
            has_helpers: vec![false; scenario.pools.len()],
        };
        for (kind, definition) in scenario.kinds.iter().enumerate() {
            match definition.role {
                Role::Client { count, rounds } => {
                    program.clients.push(Clients { kind, count, rounds });
                }
                Role::Task { pool } => {
                    program.has_helpers[pool] |= definition.steps.contains(&Step::Wait(Wait::Help));
                }
            }
            program.add_points(kind);
            program.link_waits(kind);
        }
        program
    }

    fn add_points(&mut self, kind: KindId) {
        self.entries.push(self.points.len() as u32);
        let mut acquires: FxHashMap<PermitId, Vec<usize>> = FxHashMap::default();
        let mut holding = 0;
        let scenario = self.scenario;
        for step in scenario.kinds[kind].steps.iter().map(Some).chain([None]) {
            let op = step.map_or(Op::End, |&step| self.op(kind, step));
            let here = self.points.len();
            self.points.push(Point { kind, op, holding, next_wait: None, released_at: None });
            match op {
                Op::Acquire(permit) => {
                    acquires.entry(permit).or_default().push(here);
                    holding += 1;
                }
                Op::Release(permit) => {
                    let acquire = acquires.get_mut(&permit).and_then(Vec::pop);
                    let acquire = acquire.expect("a valid scenario releases only what it holds");
                    self.points[acquire].released_at = Some(here as u32);
                    holding -= 1;
                }
                _ => {}
            }
        }
    }

    fn op(&self, kind: KindId, step: Step) -> Op {
        match step {
            Step::Submit { task, count } => Op::Submit { task, pool: self.pool(task), count },
            Step::Wait(_) if self.is_client(kind) => Op::Wait(Wait::Get),
            Step::Wait(wait) => Op::Wait(wait),
            Step::Acquire(permit) => Op::Acquire(permit),
            Step::Release(permit) => Op::Release(permit),
            Step::Shutdown(pool) => Op::Shutdown(pool),
        }
    }

    fn link_waits(&mut self, kind: KindId) {
        let (mut next_wait, mut then_only_releases) = (None, true);
        let points = &mut self.points[self.entries[kind] as usize..];
        for (from_end, point) in points.iter_mut().rev().enumerate() {
            if let Op::Wait(wait) = point.op {
                let is_last = from_end == 1 && point.holding == 0;
                next_wait = Some(NextWait { wait, then_only_releases, is_last });
            }
            then_only_releases &= matches!(point.op, Op::Release(_) | Op::End);
            point.next_wait = next_wait;
        }
    }

    pub fn is_client(&self, kind: KindId) -> bool {
        matches!(self.scenario.kinds[kind].role, Role::Client { .. })
    }

    /// A kind of request's place in [`Program::clients`].
    pub fn table(&self, request: KindId) -> usize {
        self.clients.partition_point(|clients| clients.kind < request)
    }

    /// Where a kind of task is submitted.
    pub fn pool(&self, task: KindId) -> PoolId {
        self.scenario.home(task)
    }

    /// The permits held on arriving at a point, newest first.
    pub fn held(&self, point: u32) -> impl Iterator<Item = PermitId> {
        let earlier = self.points[..point as usize].iter().rev();
        let held = earlier.filter_map(move |earlier| match earlier.op {
            Op::Acquire(permit) if earlier.released_at.is_none_or(|at| at >= point) => Some(permit),
            _ => None,
        });
        held.take(self.points[point as usize].holding as usize)
    }
}
