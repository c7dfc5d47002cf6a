//! Guesses which thread submits to which pool.
//!
//! A dump does not say who submitted a task. But the task's outermost application frame names the
//! class, and for a lambda also the method, in which the task was written. A thread that is waiting
//! inside that class or method probably submitted the task.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Frame, Layer, Snapshot};

/// For each class, the pools that are running tasks which were written in that class. If the task
/// is a lambda, the entry also has the enclosing method.
pub(crate) struct TaskOrigins<'a>(FxHashMap<&'a str, Vec<(Option<&'a str>, usize)>>);

impl<'a> TaskOrigins<'a> {
    const MAX_PER_CLASS: usize = 16;

    /// Collects the origins of the tasks that these threads are running.
    pub fn of(snapshot: &'a Snapshot, threads: impl Iterator<Item = usize>) -> Self {
        let mut origins = FxHashMap::<_, Vec<_>>::default();
        let mut seen = FxHashSet::default();
        for worker in threads.filter(|&thread| snapshot.is_worker(thread)) {
            let (stack, group) = (snapshot.stack(worker), snapshot.group_of(worker));
            if !seen.insert((std::ptr::from_ref(stack), group)) {
                continue;
            }
            // A method reference has no frame of its own, but its generated class is named after
            // the class that contains the reference.
            let is_written =
                |frame: &&Rc<Frame>| matches!(frame.layer, Layer::Application | Layer::Generated);
            let lambda = stack.app_frames.last().filter(|entry| entry.is_lambda());
            let Some(entry) = lambda.or_else(|| stack.frames.iter().rfind(is_written)) else {
                continue;
            };
            let (class, method) = entry.enclosing();
            let (known, origin) =
                (origins.entry(class).or_default(), (lambda.map(|_| method), group));
            if known.len() < Self::MAX_PER_CLASS && !known.contains(&origin) {
                known.push(origin);
            }
        }
        Self(origins)
    }

    /// Returns the pools that a thread appears to submit to. Each comes with `true` if the method
    /// matches, or `false` if only the class matches.
    pub fn pools_submitted_to(
        &self,
        snapshot: &Snapshot,
        thread: usize,
    ) -> impl Iterator<Item = (usize, bool)> {
        let sites = if self.0.is_empty() { &[] } else { snapshot.stack(thread).innermost() };
        sites.iter().flat_map(|site| {
            let (class, method) = site.enclosing();
            let known = self.0.get(class).into_iter().flatten();
            let matching = known.filter(move |origin| origin.0.is_none_or(|it| it == method));
            matching.map(|&(method, group)| (group, method.is_some()))
        })
    }

    /// Returns whether any of the collected tasks appears to have been submitted by this thread.
    pub fn has_task_from(&self, snapshot: &Snapshot, thread: usize) -> bool {
        self.pools_submitted_to(snapshot, thread).next().is_some()
    }
}
