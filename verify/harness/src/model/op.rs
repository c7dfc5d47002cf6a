//! The operations that begin a step: when each can run, and which others it conflicts with.

use poolproof_std::hook::{Access, ChannelUse, Count, End};

use super::{State, Status};

/// The object on which `SeqCst` fences take their steps. An operation that has no object also uses
/// this index.
pub const FENCES: usize = 0;

/// An operation, with the index of its object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Op {
    pub action: Action,
    pub object: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// A thread starts, or goes on after a point that only gives other threads a chance to run.
    Proceed,
    /// A thread yields, or wakes from a sleep.
    Yield,
    Join(usize),
    Exit,
    AskIfEnded,
    /// For a writer of a read-write lock, this only keeps out new readers.
    Acquire(Access),
    /// The writer then waits for the earlier readers to leave.
    Drain,
    TryAcquire(Access),
    Release,
    Wait,
    Notify,
    /// A timed wait ends. It has timed out if no notification came first.
    Expire,
    Load {
        is_seq_cst: bool,
    },
    Write {
        is_seq_cst: bool,
    },
    Exchange {
        expected: u64,
        is_seq_cst: bool,
    },
    Fence,
    Count(Count),
    UseChannel(ChannelUse),
    AwaitEvent(End, u64),
}

impl Action {
    pub fn on(self, object: usize) -> Op {
        Op { action: self, object }
    }

    pub fn alone(self) -> Op {
        self.on(FENCES)
    }
}

/// A use of a piece of shared state. Two uses of one slot conflict unless both only read.
#[derive(Clone, Copy)]
pub struct Use {
    pub slot: usize,
    pub writes: bool,
}

/// What an operation uses. Two steps commute if no use of one conflicts with a use of the other.
#[derive(Clone, Copy, Default)]
pub struct Footprint([Option<Use>; 2]);

impl Footprint {
    pub fn uses(self) -> impl Iterator<Item = Use> {
        self.0.into_iter().flatten()
    }

    pub fn conflicts_with(self, other: Self) -> bool {
        let conflict = |a: Use, b: Use| a.slot == b.slot && (a.writes || b.writes);
        self.uses().any(|a| other.uses().any(|b| conflict(a, b)))
    }
}

impl State {
    /// Whether this thread could take its next step now.
    #[inline(always)]
    pub fn is_enabled(&self, thread: usize) -> bool {
        let thread = &self.threads[thread];
        thread.status == Status::Ready && self.allows(thread.next)
    }

    #[inline(always)]
    pub fn allows(&self, Op { action, object }: Op) -> bool {
        match action {
            Action::Acquire(_) => !self.objects[object].is_exclusive,
            Action::Drain => self.objects[object].readers == 0,
            Action::Join(thread) => self.threads[thread].status == Status::Ended,
            Action::AwaitEvent(end, number) => self.objects[object].event(end, number).is_some(),
            _ => true,
        }
    }

    /// What the next operation of this thread would use if it ran now.
    ///
    /// A lock has a second slot, which says whether the lock is held. Acquiring and releasing count
    /// as reads of that slot and trying as a write, so a release conflicts only with a try. A
    /// channel's first slot orders its sends. Its second slot is written by the operations whose
    /// result depends on how far the other end has got.
    #[inline]
    pub fn footprint(&self, thread: usize) -> Footprint {
        let Op { action, object: index } = self.threads[thread].next;
        let object = &self.objects[index];
        let main = |writes| Some(Use { slot: 2 * index, writes });
        let second = |writes| Some(Use { slot: 2 * index + 1, writes });
        let held = |writes| second(writes).filter(|_| self.has_fine_steps);
        let fences = |is_seq_cst: bool| is_seq_cst.then_some(Use { slot: FENCES, writes: false });
        Footprint(match action {
            Action::Proceed | Action::Yield | Action::Join(_) => [None, None],
            Action::Exit | Action::Wait | Action::Fence => [main(true), None],
            Action::AskIfEnded => [main(false), None],
            Action::Acquire(access) => [main(access == Access::Exclusive), held(false)],
            Action::Drain | Action::Release => [None, held(false)],
            Action::TryAcquire(access) => {
                let takes = main(access == Access::Exclusive).filter(|_| object.is_free(access));
                [takes, held(true)]
            }
            Action::Notify => [main(!object.waiters.is_empty()), None],
            Action::Expire => [main(object.waiters.contains(&thread)), None],
            Action::Load { is_seq_cst } => [main(false), fences(is_seq_cst)],
            Action::Write { is_seq_cst } => [main(true), fences(is_seq_cst)],
            Action::Exchange { expected, is_seq_cst } => {
                [main(object.history.latest() == expected), fences(is_seq_cst)]
            }
            Action::UseChannel(ChannelUse::Send) => [main(true), second(false)],
            Action::UseChannel(ChannelUse::TrySend) => [main(true), second(true)],
            Action::UseChannel(ChannelUse::Poll | ChannelUse::DropReceiver) => [None, second(true)],
            Action::UseChannel(_) | Action::AwaitEvent(..) => [None, second(false)],
            // Changes of a count commute, except that it matters which drop is the last.
            Action::Count(Count::Inspect) => [main(true), None],
            Action::Count(count) => [main(count == Count::Drop && object.strong == 1), None],
        })
    }
}
