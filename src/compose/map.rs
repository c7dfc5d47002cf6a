//! `map` and `for_each`: threads take turns to claim a few items from one iterator.
//!
//! The caller starts one such loop for each worker, as the halves of nested `join`s. A loop that no
//! worker steals finds nothing left to do. Results are written straight into the output.

use std::collections::BTreeMap;
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::join::as_part;
use crate::core::current;
use crate::error::{Outcome, TaskError};
use crate::origin::Place;
use crate::os;
use crate::spawner::Spawner;
use crate::sync::Backend;

/// The most bytes of items that a thread claims at once. They fit in its first-level cache.
const CLAIM_BYTES: usize = 16 << 10;
/// Claims grow while each takes less time than this, and shrink otherwise.
const CLAIM_TIME: Duration = Duration::from_micros(100);
/// The most loops that one thread nests. It leaves the others to the first thief to start.
const MOST_NESTED: usize = 64;

impl<B: Backend> Spawner<B> {
    /// Applies `map` to every item on the pool, and returns the results in order. It may borrow.
    /// Items may run one after the other, so none may wait for another. The workers read the iterator
    /// as they go, so the input is never stored as a whole.
    ///
    /// A panic is returned as the error, and the items that no thread has claimed by then are dropped.
    /// From outside the pool, the call is one task, which the pool can reject like any other.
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
    /// It reads ahead only as far as the iterator's `size_hint` promises. So an iterator that waits
    /// for its items, such as a channel's, has each item started as soon as it arrives.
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
        at: Place,
    ) -> Outcome<Vec<T>> {
        let run = || {
            let ((least, most), workers) = (items.size_hint(), self.core.max_workers.load(Relaxed));
            let mut results = self.core.catch(|| Vec::with_capacity(least))?;
            let slots = &mut results.spare_capacity_mut()[..least];
            os::expect_to_fill(slots);
            let (extra, unwritten) = (BTreeMap::new(), Vec::new());
            let input =
                Input { items: Some(items), claimed: 0, slots, extra, unwritten, error: None };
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

/// Makes the first `claimed` slots of `results` its elements. After a failure, drops instead those
/// that are outside every `unwritten` range.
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
    at: Place,
}

/// What the threads of a call share.
struct Input<'a, I, T> {
    /// `None` once the iterator has ended or the call has failed.
    items: Option<I>,
    /// How many items have been claimed, which is the index of the next.
    claimed: usize,
    /// The unclaimed slots of the output. It has a slot for each item that `size_hint` promised.
    slots: &'a mut [MaybeUninit<T>],
    /// The results of the items that have no slot, by the index of the first of each claim.
    extra: BTreeMap<usize, Vec<T>>,
    /// The claimed slots that a panic has left empty.
    unwritten: Vec<Range<usize>>,
    error: Option<TaskError>,
}

/// The indices of a claim's items, and their slots in the output. Either all have a slot or none has.
struct Claim<'a, T> {
    indices: Range<usize>,
    slots: &'a mut [MaybeUninit<T>],
    is_last: bool,
}

/// How many slots are claimed, which of those are unwritten, the extra results, and the error.
type Finished<T> = (usize, Vec<Range<usize>>, BTreeMap<usize, Vec<T>>, Option<TaskError>);

impl<'a, I: Iterator, T> Input<'a, I, T> {
    /// Moves up to `wanted` items into `buffer`. If the iterator panics, it is not used again.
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
    /// Runs the loop here, and lets up to `threads - 1` other workers run it too.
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
                _ => (left / self.threads.max(1) / 4).clamp(1, size),
            };
            let claim = as_part(|| B::lock(&self.input).claim(&mut buffer, wanted));
            let Claim { indices, slots, is_last } = match self.spawner.core.catch(claim) {
                Ok(Some(claim)) => claim,
                Ok(None) => return,
                Err(error) => return self.fail(error, 0..0),
            };
            let began = (indices.len() > 1).then(B::now);
            let (end_of_slots, mut written) = (indices.start + slots.len(), 0);
            let mapped = self.spawner.core.catch(as_part(|| match slots {
                [] => self.keep_extra(indices.start, buffer.drain(..).map(self.map).collect()),
                _ => fill(slots, &mut buffer, self.map, &mut written),
            }));
            if let Err(error) = mapped {
                return self.fail(error, indices.start + written..end_of_slots);
            } else if is_last {
                return;
            }
            size = match began.is_none_or(|began| B::now() - began < CLAIM_TIME) {
                true => (2 * indices.len()).min(CLAIM_BYTES / size_of::<I::Item>().max(1)),
                false => indices.len() / 2,
            }
            .max(1);
        }
    }

    fn keep_extra(&self, first: usize, mut results: Vec<T>) {
        // Results of no size have no order either, so they share one entry and take no memory.
        let key = if size_of::<T>() == 0 { 0 } else { first };
        B::lock(&self.input).extra.entry(key).or_default().append(&mut results);
    }

    /// Ends the claims. The call returns its first error, and later ones are reported.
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

/// Maps the buffered items into as many slots. `written` is right even if `map` panics.
#[inline(always)]
fn fill<I, T>(
    slots: &mut [MaybeUninit<T>],
    buffer: &mut Vec<I>,
    map: impl Fn(I) -> T,
    written: &mut usize,
) {
    for (slot, item) in slots.iter_mut().zip(buffer.drain(..)) {
        slot.write(map(item));
        *written += 1;
    }
}
