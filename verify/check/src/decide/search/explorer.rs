//! The successors of a state, under the chosen reductions.

use std::collections::BTreeSet;

use super::Reductions;
use crate::model::{Codec, Merging, Move, Program, TaskId, World};
use crate::scenario::{KindId, PoolId};

/// One branch of the search: a move, and for a take the task to treat as the queue's front.
type Branch = (Move, Option<TaskId>);

pub(super) struct Explorer<'a> {
    reductions: Reductions,
    codec: Codec,
    /// The state being expanded.
    here: World<'a>,
    /// Its tasks, one of each set of interchangeable ones.
    tasks: Vec<TaskId>,
    branches: Vec<Branch>,
    /// The successor being built, and the moves that led there.
    there: World<'a>,
    moves: Vec<Move>,
    /// The pools seen to reject or drop a task.
    pub sheds_work: BTreeSet<PoolId>,
    pub work: u64,
}

impl<'a> Explorer<'a> {
    pub fn new(program: &'a Program<'a>, reductions: Reductions) -> Self {
        let Reductions { symmetry: symmetric, unordered_queues: unordered, .. } = reductions;
        Self {
            reductions,
            codec: Codec::new(Merging { symmetric, unordered }),
            here: World::new(program),
            tasks: Vec::new(),
            branches: Vec::new(),
            there: World::new(program),
            moves: Vec::new(),
            sheds_work: BTreeSet::new(),
            work: 0,
        }
    }

    /// The key of the state in which nothing has happened.
    pub fn start(&mut self) -> &[u8] {
        self.codec.encode(&World::new(self.here.program))
    }

    /// Visits the key of each successor, unless the state is a deadlock; says whether it is.
    pub fn expand(&mut self, key: &[u8], mut visit: impl FnMut(&[u8])) -> bool {
        self.tasks.clear();
        self.tasks.extend(self.codec.decode(key, &mut self.here));
        if self.is_stuck() {
            return true;
        }
        self.list_branches();
        let cost = (self.here.slots().len() + key.len() / 4 + 4) as u64;
        self.work += cost * (self.branches.len() as u64 + 1);
        while let Some(branch) = self.branches.pop() {
            self.follow(branch, self.reductions.unnoticed_waits);
            visit(self.codec.encode(&self.there));
        }
        false
    }

    /// Whether the state is a deadlock, once the requests put off by `is_put_off` have begun.
    fn is_stuck(&self) -> bool {
        self.here.unfinished() > 0
            && self.here.work().next().is_none()
            && self.here.due_requests().all(|(kind, _)| self.is_put_off(kind))
    }

    /// A request begins together with its first step, so not while that step would block.
    fn is_put_off(&self, kind: KindId) -> bool {
        let program = self.here.program;
        let first = program.points[program.entries[kind] as usize].op;
        self.reductions.independence && self.here.is_held_up(first)
    }

    fn list_branches(&mut self) {
        let program = self.here.program;
        let pools = 0..program.scenario.pools.len() as u32;
        if self.reductions.independence
            && let Some(pool) =
                pools.clone().find(|&pool| self.here.is_independent(Move::Take(pool)))
        {
            return self.list_takes(pool);
        }
        let mut moves = std::mem::take(&mut self.moves);
        moves.clear();
        for pool in pools {
            self.list_takes(pool);
            moves.extend([Move::Idle(pool), Move::Exit(pool)]);
        }
        moves.extend(self.tasks.iter().map(|&task| Move::Run(task)));
        for (clients, table) in program.clients.iter().zip(0..) {
            match clients.rounds {
                _ if self.is_put_off(clients.kind) => {}
                None => moves.extend(self.here.any_request(table)),
                Some(_) => {
                    let resting = 0..self.here.resting(table).len() as u32;
                    moves.extend(resting.map(|place| Move::NextRequest(table, place)));
                    moves.push(Move::FirstRequest(table));
                }
            }
        }
        let possible = moves.iter().filter(|&&next| self.here.allows(next));
        self.branches.extend(possible.map(|&next| (next, None)));
        self.moves = moves;
    }

    fn list_takes(&mut self, pool: u32) {
        let (world, take) = (&self.here, Move::Take(pool));
        if !world.allows(take) {
            return;
        }
        if self.codec.keeps_order(world, pool as usize) {
            self.branches.push((take, None));
        } else {
            let queued = self.tasks.iter().filter(|&&task| world.is_queued_in(task, pool as usize));
            self.branches.extend(queued.map(|&task| (take, Some(task))));
        }
    }

    /// Makes `there` the state that a branch leads to from `here`.
    fn follow(&mut self, (next, front): Branch, forget: bool) {
        self.there.copy_from(&self.here);
        self.moves.clear();
        if let Some(front) = front {
            self.there.jump_queue(front);
        }
        let touched = self.make(next);
        if self.reductions.independence {
            if let (Move::FirstRequest(_) | Move::NextRequest(..), Some(request)) = (next, touched)
            {
                self.make(Move::Run(request));
            }
            self.settle(forget);
        }
    }

    fn make(&mut self, next: Move) -> Option<TaskId> {
        let stepped = self.there.step(next).expect("the search makes only possible moves");
        self.moves.push(next);
        self.sheds_work.extend(stepped.shed_by());
        stepped.touched
    }

    /// Makes independent moves, and forgets waits if asked, until there is no more of either.
    fn settle(&mut self, forget: bool) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for task in self.there.slots() {
                while self.there.is_independent(Move::Run(task)) {
                    self.make(Move::Run(task));
                    changed = true;
                }
                changed |= forget && self.there.forget_parent(task);
            }
        }
        for idle in (0..self.there.program.scenario.pools.len() as u32).map(Move::Idle) {
            while self.there.is_independent(idle) {
                self.make(idle);
            }
        }
    }
}

/// The moves that lead through a path of keys to a deadlock, unless there are more than `longest`.
/// They are made on a whole state, with nothing forgotten, by trying each branch until one gives
/// the next key.
pub(super) fn schedule(
    program: &Program,
    reductions: Reductions,
    path: &[&[u8]],
    longest: usize,
) -> Option<Vec<Move>> {
    // Without symmetry a key depends on the order of the slots, which this walk does not share.
    let mut explorer = Explorer::new(program, Reductions { symmetry: true, ..reductions });
    let mut schedule = Vec::new();
    for key in path {
        explorer.codec.decode(key, &mut explorer.there);
        let wanted = explorer.codec.encode(&explorer.there).to_vec();
        explorer.tasks = explorer.here.slots().collect();
        explorer.list_branches();
        let branch = std::mem::take(&mut explorer.branches).into_iter().find(|&branch| {
            explorer.follow(branch, reductions.unnoticed_waits);
            explorer.codec.encode(&explorer.there) == wanted
        });
        explorer.follow(branch.expect("each state on the path follows from the last"), false);
        schedule.append(&mut explorer.moves);
        std::mem::swap(&mut explorer.here, &mut explorer.there);
    }
    let mut world = explorer.here;
    while let Some((_, request)) = { world.due_requests().next() } {
        if schedule.len() >= longest {
            return None;
        }
        world.step(request);
        schedule.push(request);
    }
    Some(schedule)
}
