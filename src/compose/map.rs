//! In `map` and `for_each`, threads take turns to claim a few items from one iterator.
//!
//! The caller starts one claiming loop for each worker, as the halves of nested `join`s. If no
//! worker steals a loop, that loop finds nothing left to do. Results are written straight into the
//! output.
//!
//! A claim passes through a buffer, because an arbitrary iterator can be read by only one thread at a
//! time. For the cheapest closures the buffer costs more than a second thread gains. One thread then
//! takes the iterator and maps it [alone](Call::map_alone), for as long as that is measurably faster.

use std::collections::BTreeMap;
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::join::as_part;
use crate::core::current;
use crate::error::{Outcome, TaskError};
use crate::origin::CallSite;
use crate::os;
use crate::spawner::Spawner;
use crate::sync::Backend;

/// The most bytes of items that a thread claims at once. So many bytes fit in a first-level cache.
const CLAIM_BYTES: usize = 16 << 10;
/// Claims grow while each claim takes less time than this, and shrink otherwise.
const CLAIM_TIME: Duration = Duration::from_micros(100);
/// The most threads that can gain from sharing the cheapest items. Any further thread would only wait for
/// its turn to read the iterator.
const MOST_USEFUL_THREADS: usize = 3;
/// The most loops that one thread nests. The thread leaves any further loops for a thief to start.
const MOST_NESTED: usize = 64;

impl<B: Backend> Spawner<B> {
    /// Applies `map` to every item on the pool, and returns the results in order. The closure and
    /// the items may borrow. Items may run one after the other, so no item may wait for another
    /// item. The workers read the iterator as they go, so the input is never stored as a whole.
    ///
    /// A panic is returned as the error, and the items that no thread has claimed by then are
    /// dropped. From outside the pool, the call is one task, which the pool can reject like any
    /// other task.
    ///
    /// ```
    /// # if poolproof::sync::LOOM_IS_DEFAULT { return Ok(()); }
    /// let (pool, words) = (poolproof::Pool::new(), ["one", "three"]);
    /// assert_eq!(pool.map(&words, |word| word.len())?, [3, 5]);
    /// # Ok::<(), poolproof::TaskError>(())
    /// ```
    #[track_caller]
    pub fn map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I, IntoIter: Send>,
        map: impl Fn(I) -> T + Sync,
    ) -> Outcome<Vec<T>> {
        self.map_at(items.into_iter(), &map, true, Location::caller())
    }

    /// Calls `each` with every item on the pool, as [`map`](Self::map) does, and keeps no results.
    ///
    /// The call reads ahead only as far as the iterator's `size_hint` promises. So if the iterator
    /// waits for its items, as a channel's iterator does, each item is started as soon as it
    /// arrives.
    ///
    /// ```
    /// # if poolproof::sync::LOOM_IS_DEFAULT { return Ok(()); }
    /// let mut pages = [1, 2, 3];
    /// poolproof::Pool::new().for_each(&mut pages, |page| *page *= 10)?;
    /// assert_eq!(pages, [10, 20, 30]);
    /// # Ok::<(), poolproof::TaskError>(())
    /// ```
    #[track_caller]
    pub fn for_each<I: Send>(
        &self,
        items: impl IntoIterator<Item = I, IntoIter: Send>,
        each: impl Fn(I) + Sync,
    ) -> Outcome<()> {
        self.map_at(items.into_iter(), &each, false, Location::caller()).map(drop)
    }

    fn map_at<I: Iterator + Send, T: Send>(
        &self,
        items: I,
        map: &(impl Fn(I::Item) -> T + Sync),
        reads_ahead: bool,
        at: CallSite,
    ) -> Outcome<Vec<T>> {
        let run = || {
            let ((least, most), workers) = (items.size_hint(), self.core.max_workers.load(Relaxed));
            let mut results = self.core.catch(|| Vec::with_capacity(least))?;
            let slots = &mut results.spare_capacity_mut()[..least];
            os::expect_to_fill(slots);
            let (extra, unwritten) = (BTreeMap::new(), Vec::new());
            let (items, error, may_map_alone) = (Some(items), None, true);
            let input = Input { items, claimed: 0, slots, extra, unwritten, error, may_map_alone };
            let threads = workers.min(most.unwrap_or(usize::MAX));
            let call =
                Call { spawner: self, input: B::mutex(input), map, threads, reads_ahead, at };
            call.run_on(threads);
            let (written, unwritten, extra, error) = B::lock(&call.input).finish(least);
            drop(call);
            collect(&mut results, written, unwritten, error.is_none());
            extra.into_values().for_each(|mut more| results.append(&mut more));
            error.map_or(Ok(results), Err)
        };
        if current::is_working_for(&self.core) { run() } else { self.in_task(at, run) }
    }
}

/// Makes the first `claimed` slots of `results` the vector's elements. After a failure, drops the
/// results in those slots instead, and skips the `unwritten` ranges.
#[allow(unsafe_code)]
fn collect<T>(results: &mut Vec<T>, claimed: usize, mut unwritten: Vec<Range<usize>>, is_ok: bool) {
    if is_ok {
        // SAFETY: claims take consecutive slots, and each has filled its slots or failed the call.
        return unsafe { results.set_len(claimed) };
    }
    unwritten.push(claimed..claimed);
    unwritten.sort_by_key(|range| (range.start, range.end));
    let mut start = 0;
    for gap in unwritten {
        for slot in &mut results.spare_capacity_mut()[start..gap.start] {
            // SAFETY: a claim that did not fill its slots has listed the rest as unwritten.
            unsafe { slot.assume_init_drop() };
        }
        start = gap.end;
    }
}

/// One call of `map`.
struct Call<'a, B: Backend, I: Send, T: Send, F> {
    spawner: &'a Spawner<B>,
    input: B::Mutex<Input<'a, I, T>>,
    map: &'a F,
    threads: usize,
    /// Whether a claim may take more items than the iterator's `size_hint` promises.
    reads_ahead: bool,
    at: CallSite,
}

/// What the threads of a call share.
struct Input<'a, I, T> {
    /// `None` once the iterator has ended or the call has failed, and while a thread maps alone.
    items: Option<I>,
    /// How many items have been claimed, which is also the index of the next item.
    claimed: usize,
    /// The unclaimed slots of the output. The output has a slot for each item that `size_hint`
    /// promised.
    slots: &'a mut [MaybeUninit<T>],
    /// The results of the items that have no slot, keyed by the index of each claim's first item.
    extra: BTreeMap<usize, Vec<T>>,
    /// The claimed slots that a panic has left empty.
    unwritten: Vec<Range<usize>>,
    error: Option<TaskError>,
    /// Mapping alone is tried at most once in a call, so at most one slow item keeps workers idle.
    may_map_alone: bool,
}

/// The indices of a claim's items, and their slots in the output. Either every item has a slot or
/// no item has.
struct Claim<'a, T> {
    indices: Range<usize>,
    slots: &'a mut [MaybeUninit<T>],
    is_last: bool,
}

/// How many slots are claimed, which of those are unwritten, the extra results, and the error.
type Finished<T> = (usize, Vec<Range<usize>>, BTreeMap<usize, Vec<T>>, Option<TaskError>);

impl<'a, I: Iterator, T> Input<'a, I, T> {
    /// Moves up to `wanted` items into `buffer`. If the iterator panics, the iterator is not used
    /// again.
    fn claim(
        &mut self,
        buffer: &mut Vec<I::Item>,
        wanted: impl FnOnce(usize) -> usize,
    ) -> Option<Claim<'a, T>> {
        let mut items = self.items.take()?;
        let mut wanted = wanted(items.size_hint().0);
        if !self.slots.is_empty() {
            wanted = wanted.min(self.slots.len());
        }
        buffer.extend(items.by_ref().take(wanted));
        let is_last = buffer.len() < wanted || items.size_hint().1 == Some(0);
        self.items = Some(items).filter(|_| !is_last);
        let indices = self.claimed..self.claimed + buffer.len();
        self.claimed = indices.end;
        let slots = self.slots.split_off_mut(..indices.len()).unwrap_or_default();
        Some(Claim { indices, slots, is_last })
    }

    fn finish(&mut self, slots: usize) -> Finished<T> {
        let Self { claimed, unwritten, extra, error, .. } = self;
        (slots.min(*claimed), mem::take(unwritten), mem::take(extra), error.take())
    }
}

impl<B, I, T, F> Call<'_, B, I, T, F>
where
    B: Backend,
    I: Iterator + Send,
    T: Send,
    F: Fn(I::Item) -> T + Sync,
{
    /// Runs the claiming loop on this thread, and lets up to `threads - 1` other workers run the
    /// loop too.
    fn run_on(&self, threads: usize) {
        if threads <= 1 {
            return self.claim_and_map();
        }
        let theirs = if threads > MOST_NESTED { threads / 2 } else { 1 };
        let other = || {
            if theirs == 1 || B::lock(&self.input).items.is_some() {
                self.run_on(theirs);
            }
        };
        if let Err(error) = self.spawner.join_at(|| self.run_on(threads - theirs), other, self.at) {
            self.fail(error, 0..0);
        }
    }

    fn claim_and_map(&self) {
        let (mut buffer, mut size) = (Vec::new(), 1);
        loop {
            // Claims grow for the sake of cheap items, and shrink again towards the end.
            let wanted = |left: usize| match left {
                0 if self.reads_ahead => size,
                _ => self.fair_share(left).clamp(1, size),
            };
            let began = B::now();
            let claim = as_part(|| B::lock(&self.input).claim(&mut buffer, wanted));
            let Claim { indices, slots, is_last } = match self.spawner.core.catch(claim) {
                Ok(Some(claim)) => claim,
                Ok(None) => return,
                Err(error) => return self.fail(error, 0..0),
            };
            let (end_of_slots, mut written) = (indices.start + slots.len(), 0);
            let mapped = self.spawner.core.catch(as_part(|| match slots {
                [] => self.keep_extra(indices.start, buffer.drain(..).map(self.map).collect()),
                _ => fill(slots, buffer.drain(..), self.map, &mut written),
            }));
            if let Err(error) = mapped {
                return self.fail(error, indices.start + written..end_of_slots);
            } else if is_last {
                return;
            }
            let (took, cheap) = (B::now() - began, self.spawner.core.config.cheap_claim);
            if written >= cheap.items && took < cheap.item_time.saturating_mul(written as u32) {
                self.map_alone(took.as_secs_f64() / written as f64);
            }
            size = match took < CLAIM_TIME {
                true => (2 * indices.len()).min(CLAIM_BYTES / size_of::<I::Item>().max(1)),
                false => indices.len() / 2,
            }
            .max(1);
        }
    }

    /// Takes the iterator, and maps its items straight into their slots, in a loop that the compiler can
    /// vectorise. The other threads find no iterator and leave. `claimed_item_time` is the time in
    /// seconds that one item of a claim took. If this loop is no faster than threads that share claims
    /// would be, it puts the iterator back and starts those threads again.
    #[inline(never)]
    fn map_alone(&self, claimed_item_time: f64) {
        let mut input = B::lock(&self.input);
        let may_map_alone = mem::take(&mut input.may_map_alone);
        let Some(items) = input.items.take_if(|_| may_map_alone) else { return };
        let slots = mem::take(&mut input.slots);
        drop(input);

        let shared_item_time = claimed_item_time / self.threads.min(MOST_USEFUL_THREADS) as f64;
        let (began, mut written) = (B::now(), 0);
        let rest = self.spawner.core.catch(as_part(|| {
            let (mut items, least) = (items, 2 * self.spawner.core.config.cheap_claim.items);
            loop {
                let left = slots.len() - written;
                let end = written + self.fair_share(left).min(8 * written).max(least).min(left);
                fill(&mut slots[written..end], &mut items, self.map, &mut written);
                if written < end || items.size_hint().1 == Some(0) {
                    return None;
                }
                let is_faster =
                    (B::now() - began).as_secs_f64() < shared_item_time * written as f64;
                if !is_faster || written == slots.len() {
                    return Some(items);
                }
            }
        }));

        let mut input = B::lock(&self.input);
        input.claimed += written;
        input.slots = &mut slots[written..];
        match rest {
            Ok(Some(items)) if input.error.is_none() => {
                input.items = Some(items);
                drop(input);
                self.run_on(self.threads);
            }
            rest => {
                drop(input);
                rest.map_or_else(|error| self.fail(error, 0..0), drop);
            }
        }
    }

    /// The most of the `left` items that a thread takes at once. The share is small, so that the threads
    /// finish together even if some items take longer than others.
    fn fair_share(&self, left: usize) -> usize {
        left / self.threads.max(1) / 4
    }

    fn keep_extra(&self, first: usize, mut results: Vec<T>) {
        // The order of zero-sized results does not matter, so they share one entry and take no
        // memory.
        let key = if size_of::<T>() == 0 { 0 } else { first };
        B::lock(&self.input).extra.entry(key).or_default().append(&mut results);
    }

    /// Stops further claims. The call returns its first error, and later errors are reported as
    /// unobserved.
    #[cold]
    fn fail(&self, error: TaskError, unwritten: Range<usize>) {
        let mut input = B::lock(&self.input);
        input.unwritten.extend(Some(unwritten).filter(|range| !range.is_empty()));
        let rest = input.items.take();
        let later = if input.error.is_none() { input.error.replace(error) } else { Some(error) };
        drop(input);
        let Self { spawner, at, .. } = *self;
        later.into_iter().for_each(|error| spawner.core.report(error, Some(&spawner.origin(at))));
        drop(rest);
    }
}

/// Maps items into the slots until either runs out. `written` is right even if `map` panics.
#[inline(always)]
fn fill<I, T>(
    slots: &mut [MaybeUninit<T>],
    items: impl Iterator<Item = I>,
    map: impl Fn(I) -> T,
    written: &mut usize,
) {
    for (slot, item) in slots.iter_mut().zip(items) {
        slot.write(map(item));
        *written += 1;
    }
}
