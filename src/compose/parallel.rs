//! `join` and `map`: work that the caller shares with such workers as have time for it.
//!
//! The caller does all that nobody else has begun, so it needs no room in the queue and cannot
//! starve. While the pool has a backlog, it does not even offer the work.

use std::mem;
use std::panic::Location;

use super::scope::Scope;
use crate::core::current;
use crate::core::wait::Help;
use crate::error::{Outcome, TaskError};
use crate::origin::Place;
use crate::spawner::Spawner;
use crate::sync::Backend;

impl<B: Backend> Spawner<B> {
    /// Runs two closures on the pool, in parallel if a worker has time, and returns both results.
    /// They may borrow. They may also run one after the other, so neither may wait for the other.
    ///
    /// If one panics, the other still runs, and the first error is returned. From outside the pool,
    /// the call is one task, which the pool can reject like any other.
    ///
    /// ```
    /// # if poolproof::sync::LOOM_IS_DEFAULT { return Ok(()); }
    /// let (pool, text) = (poolproof::Pool::new(), "one two three");
    /// assert_eq!(pool.join(|| text.len(), || text.split(' ').count())?, (13, 3));
    /// # Ok::<(), poolproof::TaskError>(())
    /// ```
    #[track_caller]
    pub fn join<T: Send, U: Send>(
        &self,
        first: impl FnOnce() -> T + Send,
        second: impl FnOnce() -> U + Send,
    ) -> Outcome<(T, U)> {
        let at = Location::caller();
        if current::is_working_for(&self.core) {
            return self.join_here(first, second, at);
        }
        self.in_task(at, || self.join_here(first, second, at))
    }

    /// Applies `map` to every item on the pool, and returns the results in order. It may borrow.
    /// Items may run one after the other, so none may wait for another.
    ///
    /// A panic is returned as the error, and items that no thread has claimed by then are dropped.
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
        items: impl IntoIterator<Item = I>,
        map: impl Fn(I) -> T + Sync,
    ) -> Outcome<Vec<T>> {
        let (mut items, map, at) = (items.into_iter(), &map, Location::caller());
        let mut results = Vec::new();
        let is_inside = current::is_working_for(&self.core);
        let mut slots: Vec<_> = self.part(|| {
            results.reserve_exact(items.size_hint().0);
            while is_inside && self.core.has_backlog() {
                let Some(item) = items.next() else { return Vec::new() };
                results.push(map(item));
            }
            items.map(Slot::Item).collect()
        })?;
        if !slots.is_empty() {
            let mut share = || self.share(&mut slots, map, at);
            if is_inside { share() } else { self.in_task(at, share) }?;
            results.extend(slots.into_iter().map(Slot::into_result));
        }
        Ok(results)
    }

    fn in_task<T: Send>(&self, at: Place, work: impl FnOnce() -> Outcome<T> + Send) -> Outcome<T> {
        self.scope_at(at, |scope| scope.spawn_at(work, at).wait_at(at, Help::Needed))??
    }

    /// Runs users' code apart from the caller's frame, so that its waits run none of the other parts.
    #[inline(always)]
    fn part<T>(&self, body: impl FnOnce() -> T) -> Outcome<T> {
        #[cfg(feature = "record")]
        let _in_part = crate::record::Marked::in_part();
        current::in_frame(&self.core, 0, None, || self.core.catch(body))
    }

    #[inline]
    fn join_here<T, U: Send>(
        &self,
        first: impl FnOnce() -> T,
        second: impl FnOnce() -> U + Send,
        at: Place,
    ) -> Outcome<(T, U)> {
        let (mut second, mut done) = (Some(second), None);
        // An offer that is declined, evicted or drained leaves `second` where it is.
        let mut run_second =
            || done = second.take().map(|second| self.part(second)).or(done.take());
        let first = if self.core.has_backlog() {
            self.part(first)
        } else {
            self.with_helpers(at, |scope| {
                scope.offer(&mut run_second, at);
                self.part(first)
            })
        };
        run_second();
        match (first, done.expect("it has run by now")) {
            (Ok(first), second) => Ok((first, second?)),
            (Err(error), Ok(_)) => Err(error),
            (Err(error), Err(other)) => {
                self.core.report(other, Some(&self.origin(at)));
                Err(error)
            }
        }
    }

    fn share<I: Send, T: Send>(
        &self,
        slots: &mut [Slot<I, T>],
        map: &(impl Fn(I) -> T + Sync),
        at: Place,
    ) -> Outcome<()> {
        let (workers, count) = (self.core.max_workers(), slots.len());
        let rest = B::mutex(Unclaimed { slots, is_backlog: false, error: None });
        // `recruit` is told how many items are left, and says whether every worker has been asked.
        let work = |recruit: &mut dyn FnMut(usize) -> bool| {
            let (mut size, mut left) = (1, count);
            while left > 0 {
                let all_asked = recruit(left);
                let mut unclaimed = B::lock(&rest);
                // Claims grow, for the sake of cheap items, and shrink again towards the end.
                let share = (unclaimed.slots.len() / workers / 4).clamp(1, size);
                let claimed = unclaimed.slots.split_off_mut(..share).unwrap_or_default();
                (size, left) = (2 * share, unclaimed.slots.len());
                let is_backlog = (all_asked || unclaimed.is_backlog) && left >= workers;
                if mem::replace(&mut unclaimed.is_backlog, is_backlog) != is_backlog {
                    self.core.count_backlog(is_backlog);
                }
                drop(unclaimed);
                if let Err(error) = self.part(|| claimed.iter_mut().for_each(|it| it.fill(map))) {
                    let later = B::lock(&rest).fail(error);
                    later.into_iter().for_each(|it| self.core.report(it, Some(&self.origin(at))));
                }
            }
        };
        let helper = || work(&mut |_| false);
        self.with_helpers(at, |scope| {
            let mut threads = 1;
            work(&mut |left| {
                while threads < workers.min(left)
                    && !self.core.has_backlog()
                    && scope.offer(helper, at)
                {
                    threads += 1;
                }
                threads >= workers
            });
        });
        B::lock(&rest).error.take().map_or(Ok(()), Err)
    }

    /// A scope whose tasks catch their own panics, and need not run.
    fn with_helpers<'env, R>(
        &self,
        at: Place,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, B>) -> R,
    ) -> R {
        let (result, helpers) = self.run_scope(at, body);
        helpers.into_iter().for_each(|mut helper| drop(helper.take()));
        result
    }
}

enum Slot<I, T> {
    Item(I),
    Running,
    Result(T),
}

impl<I, T> Slot<I, T> {
    fn fill(&mut self, map: impl Fn(I) -> T) {
        if let Self::Item(item) = mem::replace(self, Self::Running) {
            *self = Self::Result(map(item));
        }
    }

    fn into_result(self) -> T {
        let Self::Result(result) = self else { unreachable!("every item has been mapped") };
        result
    }
}

/// What is left of a `map`.
struct Unclaimed<'a, I, T> {
    slots: &'a mut [Slot<I, T>],
    /// Whether the pool counts it as a backlog.
    is_backlog: bool,
    error: Option<TaskError>,
}

impl<I, T> Unclaimed<'_, I, T> {
    /// Gives up the items that are left. Hands `error` back unless it is the first.
    fn fail(&mut self, error: TaskError) -> Option<TaskError> {
        self.slots = &mut [];
        match self.error {
            Some(_) => Some(error),
            None => self.error.replace(error),
        }
    }
}
