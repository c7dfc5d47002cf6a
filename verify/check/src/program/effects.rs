//! Says what each operation can block on, what it can unblock, and what can still follow it.

use super::{Counter, Op, Point, PointId, Program};
use crate::scenario::{Policy, PoolId, Wait};

/// Something that a blocked task can be waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    /// The end of a child.
    Children,
    /// A higher value of a counter: a free permit, or a `put` to a signal.
    HigherValue(Counter),
    /// A lower value of a counter that has a capacity: a `take` from a full signal.
    LowerValue(Counter),
    /// Room in a pool whose policy is `block`.
    Room(PoolId),
    /// The termination of a pool.
    Termination(PoolId),
    /// Something that the scenario does not describe.
    Unknown,
}

/// The effects of an operation that matter for deadlocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effects {
    /// What a task can wait for here while it keeps its thread.
    pub blocks_on: Option<Resource>,
    /// What the operation can provide to blocked tasks, other than a free thread.
    pub frees: Option<Resource>,
    /// The pool that the operation submits to.
    pub submits_to: Option<PoolId>,
    /// Whether the task can give its thread back here.
    pub leaves_thread: bool,
}

/// A summary of the operations that can still follow a point, on any path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lookahead {
    /// Some join can follow.
    pub join: bool,
    /// A `help` join can follow. It runs the oldest child first, so the order of the children
    /// matters.
    pub help: bool,
    /// A callback can follow.
    pub callback: bool,
    /// A callback can follow for which it matters on which thread the task resumes. That is so if a
    /// failure can cut the callback short, or if the task may then do more than return permits and
    /// end.
    pub callback_with_work: bool,
    /// A join can follow at which being blocked has an effect of its own: a time-out, a steal or
    /// the start of a spare worker. Such an effect is possible only while a child is unfinished.
    pub acts_while_blocked: bool,
    /// Some operation can follow other than returning permits and ending.
    pub work: bool,
}

impl Program<'_> {
    /// Returns the effects of the operation at a point.
    pub fn effects(&self, point: PointId) -> Effects {
        use Resource::{Children, HigherValue, LowerValue, Room, Termination, Unknown};
        let room = |pool: PoolId| {
            let rules = &self.pools[pool];
            (rules.policy == Policy::Block && rules.can_fill()).then_some(Room(pool))
        };
        let capped = |counter| self.capacity(counter).map(|_| LowerValue(counter));
        let point = &self.points[point];
        let (blocks_on, frees, submits_to, leaves_thread) = match point.op {
            Op::Submit { pool, .. } => (room(pool), None, Some(pool), false),
            Op::Resubmit(pool) => (room(pool), None, Some(pool), true),
            Op::Join { how: Wait::Callback, .. } => (None, None, None, true),
            Op::Join { how: Wait::Get | Wait::Help | Wait::HelpAny | Wait::Steal, .. } => {
                (Some(Children), None, None, false)
            }
            Op::Subtract { counter, .. } => {
                (Some(HigherValue(counter)), capped(counter), None, false)
            }
            Op::Add { counter, .. } => (capped(counter), Some(HigherValue(counter)), None, false),
            Op::AwaitAtLeast { counter, .. } => (Some(HigherValue(counter)), None, None, false),
            Op::Choose | Op::Fail => (None, None, None, false),
            Op::Shutdown { pool, .. } => (None, Some(Termination(pool)), None, false),
            Op::AwaitTermination(pool) => (Some(Termination(pool)), None, None, false),
            Op::UnknownWait => (Some(Unknown), None, None, false),
            Op::End { .. } => (None, Some(Children), None, true),
        };
        // A step that can suspend never blocks here. It blocks at its copy on the suspended pool.
        let blocks_on = blocks_on.filter(|_| point.if_suspended.is_none());
        Effects { blocks_on, frees, submits_to, leaves_thread }
    }

    /// Returns the value at which an `Add` to this counter blocks, if the counter has a capacity.
    pub fn capacity(&self, counter: Counter) -> Option<u64> {
        match counter {
            Counter::Permit(_) => None,
            Counter::Signal(signal) => self.scenario.signals[signal].capacity,
        }
    }

    /// Returns whether some pool starts spare workers in place of blocked workers.
    pub fn starts_spares_for_blocked(&self) -> bool {
        self.pools.iter().any(|pool| pool.spares.is_some_and(|it| it.only_for_blocked))
    }

    /// Computes each point's [`Lookahead`]. A point's successors have higher numbers, so one
    /// backward pass is enough.
    pub(super) fn look_ahead(&mut self) {
        let least_to_steal = self.pools.iter().map(|pool| pool.joins_that_steal).min();
        let starts_spares = self.starts_spares_for_blocked();
        for at in (0..self.points.len()).rev() {
            let point: &Point = &self.points[at];
            let mut ahead = Lookahead::default();
            for later in point.successors().map(|next| self.points[next].ahead) {
                ahead.join |= later.join;
                ahead.help |= later.help;
                ahead.callback |= later.callback;
                ahead.callback_with_work |= later.callback_with_work;
                ahead.acts_while_blocked |= later.acts_while_blocked;
                ahead.work |= later.work;
            }
            if let Op::Join { how, .. } = point.op {
                ahead.join = true;
                ahead.help |= how == Wait::Help;
                ahead.callback |= how == Wait::Callback;
                ahead.callback_with_work |=
                    how == Wait::Callback && (ahead.work || point.early_exits.any());
                let may_get_spare = starts_spares && how != Wait::Callback;
                ahead.acts_while_blocked |= point.early_exits.timeout
                    || may_get_spare
                    || least_to_steal.is_some_and(|it| point.stealing >= it);
            }
            ahead.work |=
                !matches!(point.op, Op::End { .. } | Op::Add { counter: Counter::Permit(_), .. });
            self.points[at].ahead = ahead;
        }
    }
}
