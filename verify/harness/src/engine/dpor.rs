//! Depth-first search with dynamic partial-order reduction.
//!
//! Two schedules are equivalent if they differ only in the order of steps that
//! [commute](crate::model::op::Footprint). This search runs at least one schedule of each class, and
//! seldom more. It is Source-DPOR with sleep sets, from Abdulla, Aronis, Jonsson and Sagonas,
//! "Optimal Dynamic Partial Order Reduction" (POPL 2014):
//!
//! - A *race* is a pair of conflicting steps that nothing else orders. For each race, the search
//!   returns to the state before the first step, and runs a thread that leads to the other order.
//! - After a thread has been tried in a state, it is *asleep* in that state's other branches until a
//!   step conflicts with its next one. Running it earlier would only repeat a class.
//!
//! A release enables the next acquisition of its lock, so those two cannot change places. The race
//! there is between the two acquisitions.
//!
//! An execution in which every enabled thread is asleep is redundant. It still runs to its end, since
//! a workload frees its memory only then.
//!
//! Most of an execution repeats the beginning of the previous execution. The search keeps what it
//! computed for those steps, and only checks that the workload takes the same steps again.

use poolproof_std::hook::Access;

use crate::model::clock::Ticks;
use crate::model::op::{Footprint, Use};
use crate::model::{Action, State, ThreadState};

/// A step's number must fit in one counter of a vector clock.
pub const MOST_STEPS: usize = 10_000;

/// A set of threads, with a bit for each.
type Threads = u32;

/// The state before a step.
struct BranchPoint {
    /// The thread that the current branch runs here.
    thread: usize,
    enabled: Threads,
    /// The threads that must be run here to reverse some race.
    wanted: Threads,
    /// The threads that have been run here, or need not be.
    asleep: Threads,
    /// The [`fingerprint`]s of the enabled threads' operations, combined.
    fingerprint: usize,
}

/// A choice within a step, such as whether a wait wakes for no reason.
struct DataChoice {
    /// How many steps had begun.
    step: usize,
    taken: usize,
    options: usize,
}

/// A step of the execution under way. Steps are numbered from 1.
struct RecordedStep {
    thread: usize,
    /// For each thread, the last step that this step depends on. A step depends on itself.
    clock: Ticks,
    /// The latest step in `clock`, apart from this step itself.
    last_cause: i16,
    /// The thread's clock just before this step. An earlier conflicting step that is in this clock is
    /// already ordered before this step, so the two do not race.
    causes: Ticks,
    /// The [`fingerprint`] of its operation.
    fingerprint: usize,
}

/// The last steps that used one slot. A slot is a part of an object on which steps can conflict, and
/// [`State::footprint`] says what each object's two slots stand for.
#[derive(Clone, Copy, Default)]
struct LastUses {
    write: i16,
    /// Each thread's last read since that write.
    reads: Ticks,
    has_reads: bool,
}

#[derive(Default)]
pub struct Dpor {
    /// If false, every enabled thread is tried in every state.
    reduces: bool,
    branch_points: Vec<BranchPoint>,
    choices: Vec<DataChoice>,
    /// The steps so far, followed by the steps of the previous execution that have yet to be
    /// repeated.
    steps: Vec<RecordedStep>,
    /// The uses of each slot by all of `steps`.
    slots: Vec<LastUses>,
    /// For each change to `slots`: the step that made it, the slot, and the slot's previous value.
    undo_log: Vec<(usize, usize, LastUses)>,

    steps_begun: usize,
    choices_made: usize,
    /// The rest of this execution follows one schedule, and adds no branch point and no choice.
    is_linear: bool,
    /// No later step of this execution can race with a step so far, so later steps are not recorded.
    is_winding_down: bool,
    last_footprint: Footprint,
}

/// The workload did not repeat what it did under the same schedule.
pub struct NotDeterministic;

fn members(mut threads: Threads) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (threads != 0).then(|| threads.trailing_zeros() as usize)?;
        threads &= threads - 1;
        Some(lowest)
    })
}

fn subset(threads: Threads, keep: impl Fn(usize) -> bool) -> Threads {
    members(threads).filter(|&thread| keep(thread)).map(|thread| 1 << thread).sum()
}

/// Summarises a thread's next operation, so that the search can notice a workload that is not
/// deterministic.
#[inline]
fn fingerprint(thread: &ThreadState) -> usize {
    thread.next.object + ((thread.at.line() as usize) << 12)
}

impl Dpor {
    pub fn new(reduces: bool) -> Self {
        Self { reduces, ..Self::default() }
    }

    /// Chooses the thread for the next step. Returns `None` if no thread is enabled.
    #[inline]
    pub fn next_thread(&mut self, state: &State) -> Result<Option<usize>, NotDeterministic> {
        if let Some(recorded) = self.steps.get(self.steps_begun)
            && state.threads.get(recorded.thread).map(fingerprint) == Some(recorded.fingerprint)
            && state.is_enabled(recorded.thread)
        {
            return Ok(Some(recorded.thread));
        }
        self.next_thread_of_new_step(state)
    }

    fn next_thread_of_new_step(
        &mut self,
        state: &State,
    ) -> Result<Option<usize>, NotDeterministic> {
        let (mut enabled, mut fingerprint) = (0, 0_usize);
        for (number, thread) in state.threads.iter().enumerate() {
            if state.is_enabled(number) {
                enabled |= 1 << number;
                fingerprint = fingerprint.rotate_left(23) ^ self::fingerprint(thread);
            }
        }
        if enabled == 0 {
            return Ok(None);
        }
        if let Some(point) = self.branch_points.get(self.steps_begun) {
            let is_same = (point.enabled, point.fingerprint) == (enabled, fingerprint);
            return if is_same { Ok(Some(point.thread)) } else { Err(NotDeterministic) };
        }
        let inherited = self.branch_points.last().filter(|_| self.reduces && !self.is_linear);
        let asleep = subset(inherited.map_or(0, |point| point.asleep), |thread| {
            !state.footprint(thread).conflicts_with(self.last_footprint)
        });
        self.is_linear |= enabled & !asleep == 0;
        let candidates = if self.is_linear { enabled } else { enabled & !asleep };
        let rank = |&thread: &usize| (state.threads[thread].can_wait, thread != state.current);
        let thread = members(candidates).min_by_key(rank).expect("a thread is enabled");
        if !self.is_linear {
            let wanted = if self.reduces { 1 << thread } else { enabled };
            self.branch_points.push(BranchPoint { thread, enabled, wanted, asleep, fingerprint });
        }
        Ok(Some(thread))
    }

    /// Chooses a number below `options`.
    pub fn choose(&mut self, options: usize) -> usize {
        if self.is_linear {
            return 0;
        }
        if self.choices_made == self.choices.len() {
            self.choices.push(DataChoice { step: self.steps_begun, taken: 0, options });
        }
        self.choices_made += 1;
        self.choices[self.choices_made - 1].taken
    }

    /// Follows one schedule to the end of the execution. Every step so far must be ordered before
    /// the running thread's step.
    pub fn stop_branching(&mut self) {
        (self.is_linear, self.is_winding_down) = (true, true);
    }

    /// Returns false if the search will also try the step under way before the step with this
    /// number. That happens when the two race. A search that does not reduce, or that has stopped
    /// branching, reverses no races, and so always returns true.
    pub fn must_precede(&self, step: usize) -> bool {
        let is_cause = || self.is_among(step as i16, &self.steps[self.steps_begun - 1].causes);
        !self.reduces || self.is_linear || step == 0 || is_cause()
    }

    fn step(&self, step: i16) -> &RecordedStep {
        &self.steps[step as usize - 1]
    }

    fn is_among(&self, step: i16, clock: &Ticks) -> bool {
        step <= clock.0[self.step(step).thread]
    }

    /// Called when the running thread is about to take a step.
    #[inline]
    pub fn begin_step(&mut self, state: &mut State) {
        if self.is_winding_down {
            return;
        }
        match self.steps.get(self.steps_begun) {
            Some(repeated) => state.thread().depends_on = repeated.clock,
            None => self.record_step(state),
        }
        self.steps_begun += 1;
    }

    /// Records a step that the previous execution did not take, and reverses its races.
    fn record_step(&mut self, state: &mut State) {
        let (me, step) = (state.current, self.steps.len() as i16 + 1);
        let (op, footprint) = (state.threads[me].next, state.footprint(me));
        let (causes, fingerprint) = (state.threads[me].depends_on, fingerprint(&state.threads[me]));

        let (object, mut clock) = (&state.objects[op.object], causes);
        match op.action {
            Action::Join(thread) => clock.join(&state.threads[thread].depends_on),
            Action::Acquire(_) => clock.join(&object.release_steps),
            Action::AwaitEvent(end, number) => {
                clock.join(&object.event(end, number).expect("it is enabled").depends_on);
            }
            Action::Drain => clock.join(&object.reader_release_steps),
            Action::TryAcquire(access) if object.is_free(access) => {
                clock.join(&object.release_steps);
                if access == Access::Exclusive {
                    clock.join(&object.reader_release_steps);
                }
            }
            _ => {}
        }
        if self.slots.len() < 2 * state.objects.len() {
            self.slots.resize(2 * state.objects.len(), LastUses::default());
        }
        for used in footprint.uses() {
            self.conflicts(used).for_each(|earlier| clock.join(&self.step(earlier).clock));
        }
        let last_cause = clock.0.into_iter().fold(0, i16::max);
        clock.0[me] = step;
        self.steps.push(RecordedStep { thread: me, clock, last_cause, causes, fingerprint });
        state.threads[me].depends_on = clock;
        self.last_footprint = footprint;

        for used in footprint.uses() {
            if self.reduces {
                self.reverse_races(used, &causes);
            }
            let slot = &mut self.slots[used.slot];
            self.undo_log.push((step as usize, used.slot, *slot));
            if used.writes {
                *slot = LastUses { write: step, ..LastUses::default() };
            } else {
                (slot.reads.0[me], slot.has_reads) = (step, true);
            }
        }
    }

    /// The last steps that conflict with this use.
    fn conflicts(&self, used: Use) -> impl Iterator<Item = i16> {
        let slot = &self.slots[used.slot];
        let steps = match used.writes && slot.has_reads {
            true => &slot.reads.0[..],
            false => std::slice::from_ref(&slot.write),
        };
        steps.iter().copied().filter(|&step| step != 0)
    }

    fn reverse_races(&mut self, used: Use, causes: &Ticks) {
        let mut races = Ticks::default();
        for earlier in self.conflicts(used) {
            let orders =
                |other| other != earlier && self.is_among(earlier, &self.step(other).clock);
            if !self.is_among(earlier, causes) && !self.conflicts(used).any(orders) {
                races.0[self.step(earlier).thread] = earlier;
            }
        }
        races.0.into_iter().filter(|&step| step != 0).for_each(|earlier| self.reverse(earlier));
    }

    /// Makes sure that some branch before step `earlier` leads to the newest step first.
    fn reverse(&mut self, earlier: i16) {
        if earlier as usize > self.branch_points.len() {
            return;
        }
        // That branch keeps the steps between the two that do not depend on `earlier`. The branch
        // can start with any such step that depends on no other such step. It can also start with
        // the newest step, if the newest step depends on none of them.
        let (newest, between) = self.steps[earlier as usize..].split_last().expect("it raced");
        let (mut first_threads, mut needs_none) = (0, true);
        for recorded in between.iter().filter(|recorded| !self.is_among(earlier, &recorded.clock)) {
            if recorded.last_cause < earlier {
                first_threads |= 1 << recorded.thread;
            }
            needs_none &= recorded.clock.0[recorded.thread] > newest.clock.0[recorded.thread];
        }
        first_threads |= Threads::from(needs_none) << newest.thread;

        let point = &mut self.branch_points[earlier as usize - 1];
        // The thread that took `earlier` would only take that step again, so it cannot start the
        // branch. If no enabled thread can, it is not known which thread leads to the other order,
        // and so every enabled thread is tried.
        let first_threads = first_threads & point.enabled & !(1 << point.thread);
        if first_threads == 0 {
            point.wanted = point.enabled;
        } else if first_threads & (point.wanted | point.asleep) == 0 {
            point.wanted |= 1 << first_threads.trailing_zeros();
        }
    }

    /// Whether the execution that has just ended followed the whole of its planned beginning.
    pub fn followed_the_plan(&self) -> bool {
        self.steps_begun >= self.branch_points.len() && self.choices_made == self.choices.len()
    }

    /// Plans the next execution. Returns false if there is none.
    pub fn advance(&mut self) -> bool {
        (self.steps_begun, self.choices_made) = (0, 0);
        (self.is_linear, self.is_winding_down) = (false, false);
        while let depth @ 1.. = self.branch_points.len() {
            self.steps.truncate(depth - 1);
            while let Some((_, slot, before)) = self.undo_log.pop_if(|change| change.0 >= depth) {
                self.slots[slot] = before;
            }
            if let Some(choice) = self.choices.last_mut().filter(|choice| choice.step == depth) {
                choice.taken += 1;
                if choice.taken < choice.options {
                    return true;
                }
                self.choices.pop();
                continue;
            }
            let point = &mut self.branch_points[depth - 1];
            point.asleep |= 1 << point.thread;
            if let Some(thread) = members(point.wanted & !point.asleep).next() {
                point.thread = thread;
                return true;
            }
            self.branch_points.pop();
        }
        false
    }
}
