//! Chooses which thread takes the next step, and switches to it.
//!
//! | engine | searches | threads are |
//! | --- | --- | --- |
//! | [`own`] | [`dpor`], replays, and the random schedules that audit a proof | coroutines or real threads |
//! | [`loom`] | loom's | loom's |
//! | [`shuttle`] | [`pct`], and shuttle's random scheduler | shuttle's |

pub mod dpor;
pub mod loom;
pub mod own;
mod pct;
pub mod shuttle;

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;
use std::thread;

use poolproof_std::hook;
use rand::Rng;

use self::loom::Loom;
use self::own::{Own, Strategy};
use self::shuttle::Sampler;
use crate::checker::Harness;
use crate::execution::{Execution, message, with};
use crate::model::State;
use crate::model::clock::MOST_TRACKED_THREADS;
use crate::replay::FaultSite;

/// The size of a thread's stack, as in std. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 2 << 20;
/// A sampled schedule has a fault, or takes an unusual choice, at one place in this many.
const ONE_IN: u32 = 12;

#[allow(clippy::large_enum_variant, reason = "a search has only one")]
pub enum Engine {
    Own(Own),
    Loom(Loom),
    Shuttle(Sampler),
}

/// What a thread that has announced an operation must do to get its turn.
pub enum Pause {
    None,
    Own,
    Loom,
    Shuttle,
}

impl Pause {
    #[inline]
    pub fn wait_for_turn(self, me: usize) {
        match self {
            Self::None => {}
            Self::Own => own::suspend(),
            Self::Loom => in_engine(|| loom::wait_for_turn(me)),
            Self::Shuttle => in_engine(shuttle::switch),
        }
    }
}

/// Calls into loom or shuttle, which may run other threads meanwhile. The checker is off during the
/// call, so that the engine's own locks and panics are not taken for the workload's.
fn in_engine<R>(call: impl FnOnce() -> R) -> R {
    hook::install(None);
    let result = panic::catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        with(|execution| execution.engine_failed(message(&payload)));
        loom::leave();
        Engine::freeze()
    });
    hook::install(Some(&Harness));
    result
}

/// Runs one of the workload's threads with the checker on.
fn run_to_end(me: usize, body: impl FnOnce()) {
    hook::install(Some(&Harness));
    crate::model::threads::run_to_end(me, body);
    hook::install(None);
}

impl Engine {
    #[inline(always)]
    pub fn pause(execution: &mut Execution) -> Pause {
        match execution.engine {
            _ if execution.failure.is_some() => Pause::None,
            Self::Own(_) => match own::choose_next(execution) == Some(execution.state.current) {
                true => Pause::None,
                false => Pause::Own,
            },
            Self::Loom(_) => Pause::Loom,
            Self::Shuttle(_) => match shuttle::continues_this_thread(execution) {
                true => Pause::None,
                false => Pause::Shuttle,
            },
        }
    }

    fn way_to_pause() -> Pause {
        with(|execution| match execution.engine {
            Self::Own(_) => Pause::Own,
            Self::Loom(_) => Pause::Loom,
            Self::Shuttle(_) => Pause::Shuttle,
        })
    }

    pub fn spawn(thread: usize, body: Box<dyn FnOnce() + Send>) {
        match Self::way_to_pause() {
            Pause::Loom => in_engine(|| loom::spawn(thread, body)),
            Pause::Shuttle => in_engine(|| shuttle::spawn(thread, body)),
            Pause::Own | Pause::None => own::spawn(body),
        }
    }

    /// Stops this thread permanently, after a failure. Each other thread stops at its next step.
    pub fn freeze() -> ! {
        hook::install(None);
        let pause = Self::way_to_pause();
        for _ in 0..1_000_000 {
            match pause {
                Pause::Loom => loom::park_permanently(),
                Pause::Shuttle => shuttle::park(),
                Pause::Own | Pause::None => own::suspend(),
            }
        }
        // Only a workload that is not deterministic leaves an engine unable to stop a thread.
        panic::resume_unwind(Box::new("the checker lost track of the workload"))
    }

    /// Whether a panic would poison a loom mutex that is held across steps. loom cannot continue
    /// then.
    pub fn would_be_poisoned() -> bool {
        thread::panicking() && matches!(Self::way_to_pause(), Pause::Loom)
    }

    fn strategy(&self) -> Option<&Strategy> {
        if let Self::Own(own) = self { Some(&own.strategy) } else { None }
    }

    /// Whether the search tries schedules in a fixed order until none is left.
    #[inline]
    pub fn is_systematic(&self) -> bool {
        matches!(self, Self::Loom(_)) || matches!(self.strategy(), Some(Strategy::Exhaustive(_)))
    }

    /// Whether the executions are those that the user asked for, as opposed to an audit or a replay.
    pub fn is_counted(&self) -> bool {
        self.is_systematic() || matches!(self, Self::Shuttle(_))
    }

    pub fn is_replay(&self) -> bool {
        matches!(self.strategy(), Some(Strategy::Replay(_)))
    }

    /// The most threads that one execution may start, the first included.
    pub fn most_threads(&self) -> usize {
        match self {
            Self::Loom(_) => ::loom::MAX_THREADS,
            _ if self.is_systematic() => MOST_TRACKED_THREADS,
            _ => 10_000,
        }
    }

    /// The most steps in one execution.
    #[inline]
    pub fn most_steps(&self) -> usize {
        match self {
            Self::Loom(_) => loom::MOST_STEPS,
            _ if self.is_systematic() => dpor::MOST_STEPS,
            _ => 1_000_000,
        }
    }

    /// The most faults in one execution, if the user allows `wanted`.
    pub fn most_faults(&self, wanted: u32) -> usize {
        match self {
            Self::Loom(_) => wanted.min(1) as usize,
            Self::Shuttle(_) if wanted > 0 => usize::MAX,
            _ => wanted as usize,
        }
    }

    pub fn fault(&mut self, site: FaultSite, is_allowed: bool) -> bool {
        match self {
            Self::Own(own) => match &mut own.strategy {
                Strategy::Exhaustive(dpor) => is_allowed && dpor.choose(2) == 1,
                Strategy::Replay(replay) => replay.faults.contains(&site),
                Strategy::Random(_) => false,
            },
            Self::Loom(loom) => is_allowed && loom.fault(site),
            Self::Shuttle(sampler) => is_allowed && sampler.rng.gen_ratio(1, ONE_IN),
        }
    }

    pub fn is_loom(&self) -> bool {
        matches!(self, Self::Loom(_))
    }

    /// Returns one of `options`, or 0. `number` counts the choices of this execution.
    pub fn choose(&mut self, number: u32, options: &[usize]) -> usize {
        let rng = match self {
            Self::Own(Own { strategy: Strategy::Replay(replay), .. }) => {
                let found = replay.choices.binary_search_by_key(&number, |&(number, _)| number);
                return found.map_or(0, |index| replay.choices[index].1 as usize);
            }
            _ if options.is_empty() => return 0,
            Self::Own(Own { strategy: Strategy::Exhaustive(dpor), .. }) => {
                let chosen = dpor.choose(options.len() + 1).checked_sub(1);
                return chosen.and_then(|index| options.get(index)).map_or(0, |&option| option);
            }
            Self::Own(Own { strategy: Strategy::Random(rng), .. }) => rng,
            Self::Shuttle(sampler) => &mut sampler.rng,
            Self::Loom(_) => return 0,
        };
        if rng.gen_ratio(1, ONE_IN) { options[rng.gen_range(0..options.len())] } else { 0 }
    }

    /// Returns false if the search is sure to try another schedule, in which the step under way runs
    /// before the step with this number.
    pub fn must_precede(&self, step: usize) -> bool {
        match self.strategy() {
            Some(Strategy::Exhaustive(dpor)) => dpor.must_precede(step),
            _ => true,
        }
    }

    /// How many stores before the last a load reads, if the engine has decided that already.
    /// `values` are those of the stores, newest first.
    pub fn age_of_load(&mut self, mut values: impl ExactSizeIterator<Item = u64>) -> Option<usize> {
        match self {
            Self::Loom(loom) => Some((values.len() - 1).saturating_sub(loom.loaded())),
            Self::Own(Own { strategy: Strategy::Replay(replay), .. })
                if !replay.loads.is_empty() =>
            {
                let recorded = replay.loads.remove(0);
                values.position(|value| value == recorded)
            }
            _ => None,
        }
    }

    #[inline]
    pub fn begin_step(&mut self, state: &mut State) {
        if let Self::Own(Own { strategy: Strategy::Exhaustive(dpor), .. }) = self {
            dpor.begin_step(state);
        }
    }

    /// Follows only one schedule from here to the end of the execution.
    pub fn stop_branching(&mut self) {
        match self {
            Self::Own(Own { strategy: Strategy::Exhaustive(dpor), .. }) => dpor.stop_branching(),
            Self::Loom(_) => ::loom::skip_branch(),
            _ => {}
        }
    }

    // loom finds races and stale loads on its own objects, so the methods below pass events on to
    // loom.

    #[inline]
    pub fn released(&mut self, lock: usize) {
        self.tell_loom(|loom| loom.released(lock));
    }

    pub fn initialised(&mut self, atomic: usize) {
        self.tell_loom(|loom| loom.initialised(atomic));
    }

    #[inline]
    pub fn will_use(&mut self, thread: usize, order: Ordering) {
        self.tell_loom(|loom| loom.will_use(thread, order));
    }

    pub fn stored(&mut self, atomic: usize, position: usize, order: Ordering, is_update: bool) {
        self.tell_loom(|loom| loom.stored(atomic, position, order, is_update));
    }

    pub fn fenced(&mut self, order: Ordering) {
        self.tell_loom(|_| ::loom::sync::atomic::fence(order));
    }

    #[inline]
    fn tell_loom(&mut self, tell: impl FnOnce(&mut Loom)) {
        if let Self::Loom(loom) = self {
            crate::unchecked(|| tell(loom));
        }
    }
}
