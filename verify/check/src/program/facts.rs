//! The one table of what each operation can block on and what it frees.

use super::{Counter, Op, Point, PointId, Program};
use crate::scenario::{Policy, PoolId, Wait};

/// Something that a task can be held up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    /// The end of a child.
    Children,
    /// A higher value of a counter.
    More(Counter),
    /// A lower value of a counter that has a capacity.
    Less(Counter),
    /// Room in a pool whose policy blocks.
    Room(PoolId),
    /// The termination of a pool.
    Termination(PoolId),
    /// Something that the scenario does not describe.
    Unknown,
}

/// What an operation means to a deadlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    /// What a task can be stuck on here, with its thread.
    pub blocks_on: Option<Resource>,
    /// What it can give to those who are stuck, apart from a thread.
    pub frees: Option<Resource>,
    /// The pool that it submits to.
    pub submits_to: Option<PoolId>,
    /// Whether the task can give its thread back here.
    pub leaves_thread: bool,
}

/// The joins that can still follow a point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ahead {
    /// Some join can follow.
    pub join: bool,
    /// A join that helps can follow, so the order of the children matters.
    pub help: bool,
    /// A callback can follow.
    pub callback: bool,
    /// A callback can follow that a failure can cut short, or after which the task may do more than
    /// return permits and end.
    pub busy_callback: bool,
    /// A join can follow that times out or steals, which it does only while a child is unfinished.
    pub acts_while_blocked: bool,
    /// Some operation can follow other than returning permits and ending.
    pub work: bool,
}

impl Program<'_> {
    /// What the operation at a point means to a deadlock.
    pub fn facts(&self, point: PointId) -> Facts {
        use Resource::{Children, Less, More, Room, Termination, Unknown};
        let room = |pool: PoolId| {
            let rules = &self.pools[pool];
            (rules.policy == Policy::Block && rules.can_fill()).then_some(Room(pool))
        };
        let capped = |counter| self.capacity(counter).map(|_| Less(counter));
        let point = &self.points[point];
        let (blocks_on, frees, submits_to, leaves_thread) = match point.op {
            Op::Spawn { pool, .. } => (room(pool), None, Some(pool), false),
            Op::Move(pool) => (room(pool), None, Some(pool), true),
            Op::Join { how: Wait::Callback, .. } => (None, None, None, true),
            Op::Join { how: Wait::Get | Wait::Help | Wait::HelpAny | Wait::Steal, .. } => {
                (Some(Children), None, None, false)
            }
            Op::Take { counter, .. } => (Some(More(counter)), capped(counter), None, false),
            Op::Give { counter, .. } => (capped(counter), Some(More(counter)), None, false),
            Op::Test { counter, .. } => (Some(More(counter)), None, None, false),
            Op::Choose | Op::Fail => (None, None, None, false),
            Op::Close { pool, .. } => (None, Some(Termination(pool)), None, false),
            Op::AwaitClosed(pool) => (Some(Termination(pool)), None, None, false),
            Op::Opaque => (Some(Unknown), None, None, false),
            Op::End { .. } => (None, Some(Children), None, true),
        };
        let blocks_on = blocks_on.filter(|_| point.if_suspended.is_none());
        Facts { blocks_on, frees, submits_to, leaves_thread }
    }

    /// The value at which a `Give` blocks, if there is one.
    pub fn capacity(&self, counter: Counter) -> Option<u64> {
        match counter {
            Counter::Permit(_) => None,
            Counter::Signal(signal) => self.scenario.signals[signal].capacity,
        }
    }

    /// Whether some pool starts spare workers in place of blocked workers.
    pub fn starts_spares_for_blocked(&self) -> bool {
        self.pools.iter().any(|pool| pool.spares.is_some_and(|it| it.only_for_blocked))
    }

    /// Fills in each point's [`Ahead`].
    pub(super) fn look_ahead(&mut self) {
        let least_to_steal = self.pools.iter().map(|pool| pool.joins_that_steal).min();
        let starts_spares = self.starts_spares_for_blocked();
        for at in (0..self.points.len()).rev() {
            let point: &Point = &self.points[at];
            let mut ahead = Ahead::default();
            for later in point.successors().map(|next| self.points[next].ahead) {
                ahead.join |= later.join;
                ahead.help |= later.help;
                ahead.callback |= later.callback;
                ahead.busy_callback |= later.busy_callback;
                ahead.acts_while_blocked |= later.acts_while_blocked;
                ahead.work |= later.work;
            }
            if let Op::Join { how, .. } = point.op {
                ahead.join = true;
                ahead.help |= how == Wait::Help;
                ahead.callback |= how == Wait::Callback;
                ahead.busy_callback |= how == Wait::Callback && (ahead.work || point.escapes.any());
                let may_get_spare = starts_spares && how != Wait::Callback;
                ahead.acts_while_blocked |= point.escapes.timeout
                    || may_get_spare
                    || least_to_steal.is_some_and(|it| point.stealing >= it);
            }
            ahead.work |=
                !matches!(point.op, Op::End { .. } | Op::Give { counter: Counter::Permit(_), .. });
            self.points[at].ahead = ahead;
        }
    }
}
