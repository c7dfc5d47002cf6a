//! Which thread submits to which pool. A task's outermost frame names the method that the task was written in.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Frame, Layer, Snapshot};

/// For each class, the pools that run tasks which were written in it, each with the method if the task is a lambda.
pub(crate) struct Origins<'a>(FxHashMap<&'a str, Vec<(Option<&'a str>, usize)>>);

impl<'a> Origins<'a> {
    const MOST_PER_CLASS: usize = 16;

    /// The origins of the tasks that these threads run.
    pub fn of(snapshot: &'a Snapshot, threads: impl Iterator<Item = usize>) -> Self {
        let mut origins = FxHashMap::<_, Vec<_>>::default();
        let mut seen = FxHashSet::default();
        for worker in threads.filter(|&thread| snapshot.is_worker(thread)) {
            let (stack, group) = (snapshot.stack(worker), snapshot.group_of(worker));
            if !seen.insert((std::ptr::from_ref(stack), group)) {
                continue;
            }
            // A method reference has no frame of its own, but its generated class is named after the class that made it.
            let is_written =
                |frame: &&Rc<Frame>| matches!(frame.layer, Layer::Application | Layer::Generated);
            let lambda = stack.own.last().filter(|entry| entry.is_lambda());
            let Some(entry) = lambda.or_else(|| stack.frames.iter().rfind(is_written)) else {
                continue;
            };
            let (class, method) = entry.enclosing();
            let (known, origin) =
                (origins.entry(class).or_default(), (lambda.map(|_| method), group));
            if known.len() < Self::MOST_PER_CLASS && !known.contains(&origin) {
                known.push(origin);
            }
        }
        Self(origins)
    }

    /// The pools to which a thread seems to submit, each with whether the very method matches.
    pub fn fed_by(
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

    pub fn any_fed_by(&self, snapshot: &Snapshot, thread: usize) -> bool {
        self.fed_by(snapshot, thread).next().is_some()
    }
}
