//! A run is one task, or one request of a thread outside the pools. The run adds its steps to the
//! tree of steps that all runs of its kind share.

use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use super::log::{Id, Key, Log, stack};
use crate::observer::WaitKind;
use crate::origin::CallSite;

/// The tasks that one call submits, or the threads that have one name.
#[derive(Clone, Copy)]
pub struct Kind {
    pub id: Id,
    pub client: Id,
    /// The depth of nesting, which is 0 for a client.
    pub level: usize,
    pub at: Option<CallSite>,
    pub pool: Option<Id>,
}

struct Step {
    id: Id,
    verb: &'static str,
    object: Option<Id>,
    open: Vec<Id>,
    count: u64,
}

/// The children whose handles async code has awaited, with the place where each was submitted. An
/// async task can move to another thread, so it cannot always reach the run that submitted the child.
#[derive(Clone, Default)]
pub struct Awaits(Arc<Mutex<Vec<(Id, CallSite)>>>);

impl Awaits {
    pub fn add(&self, child: Id, at: CallSite) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((child, at));
    }

    fn take(&self) -> Vec<(Id, CallSite)> {
        mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub struct Run {
    pub kind: Kind,
    pub serial: u64,
    /// The serial number of the run that submitted this one.
    pub parent: u64,
    /// While this count is above 0, the run's waits are made by the pool's code, and are not
    /// logged.
    pub internal: usize,
    /// While this is above 0, the run is in a closure of `join` or `map`.
    pub parts: usize,
    /// The run's distinct steps. A step that recurs with the same unfinished children only raises a
    /// count.
    path: Vec<Step>,
    /// The kinds of children that the run has yet to wait for, each with a count.
    pub children: Vec<(Kind, u64)>,
    has_just_waited: bool,
    /// Only a client's run has this list.
    pub awaits: Option<Awaits>,
}

impl Run {
    pub fn new(kind: Kind, parent: u64) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let (serial, path, children) = (SERIAL.fetch_add(1, Relaxed), Vec::new(), Vec::new());
        let awaits = (kind.level == 0).then(Awaits::default);
        Self {
            awaits,
            kind,
            serial,
            parent,
            internal: 0,
            parts: 0,
            path,
            children,
            has_just_waited: false,
        }
    }

    pub fn step(
        &mut self,
        log: &mut Log,
        verb: &'static str,
        object: Option<Id>,
        count: u64,
        at: Option<CallSite>,
    ) {
        let open: Vec<_> = self
            .children
            .iter()
            .map(|(child, _)| child.id)
            .filter(|&id| Some(id) != object)
            .collect();
        let known =
            self.path.iter().position(|it| (it.verb, it.object, &it.open) == (verb, object, &open));
        let index = known.unwrap_or(self.path.len());
        if known.is_none() {
            let after = self.path.last().map_or(self.kind.id, |last| last.id);
            let facts = || {
                let open: Vec<_> = open.iter().map(Id::to_string).collect();
                let (object, stack) = (object.map(|id| id.to_string()), at.map(stack));
                let (object, stack) =
                    (object.unwrap_or_default(), stack.unwrap_or("stack\t".to_owned()));
                format!(
                    "is\tstep\tafter\t{after}\tverb\t{verb}\tobject\t{object}\topen\t{}\t{stack}",
                    open.join(" ")
                )
            };
            let Some(id) =
                log.declare(Key::Step { after, verb, object, open: open.clone() }, facts)
            else {
                return;
            };
            self.path.push(Step { id, verb, object, open, count });
        }
        let taken = &mut self.path[index];
        taken.count = taken.count.max(count);
        log.count(taken.id, taken.count, false);
    }

    pub fn submit(&mut self, log: &mut Log, child: Kind, at: CallSite) {
        let index =
            self.children.iter().position(|(kind, _)| kind.id == child.id).unwrap_or_else(|| {
                self.children.push((child, 0));
                self.children.len() - 1
            });
        self.children[index].1 += 1;
        self.has_just_waited = false;
        self.step(log, "SUBMIT", Some(child.id), self.children[index].1, Some(at));
    }

    /// Logs a wait that completes `ended` children of one kind.
    pub fn wait(&mut self, log: &mut Log, child: Id, ended: u64, how: WaitKind, at: CallSite) {
        let Some(index) = self.children.iter().position(|(kind, _)| kind.id == child) else {
            return;
        };
        let left = &mut self.children[index].1;
        *left = left.saturating_sub(ended);
        self.has_just_waited = *left == 0;
        if self.has_just_waited {
            self.children.remove(index);
        }
        log.flag(child, "AWAITED");
        let [for_all, for_some] = match how {
            WaitKind::Blocking => ["WAIT", "WAIT_SOME"],
            WaitKind::Timed => ["WAIT_TIMED", "WAIT_SOME_TIMED"],
            WaitKind::HelpNeeded => ["HELP", "HELP_SOME"],
            WaitKind::HelpChildren => ["HELP_ANY", "HELP_ANY_SOME"],
        };
        let verb = if self.has_just_waited { for_all } else { for_some };
        self.step(log, verb, Some(child), 1, Some(at));
    }

    /// Logs a wait for each child that async code has awaited since the last call.
    pub fn count_awaits(&mut self, log: &mut Log) {
        for (child, at) in self.awaits.as_ref().map(Awaits::take).unwrap_or_default() {
            self.wait(log, child, 1, WaitKind::Blocking, at);
        }
    }

    /// Whether a client that is about to submit `child` has begun another request.
    pub fn is_over_before(&self, child: Id) -> bool {
        let repeats =
            self.has_just_waited && self.path.first().is_some_and(|it| it.object == Some(child));
        self.kind.level == 0
            && self.internal == 0
            && !self.path.is_empty()
            && (self.children.is_empty() || repeats)
    }

    pub fn end(mut self, log: &mut Log) {
        self.count_awaits(log);
        self.path.iter().for_each(|taken| log.count(taken.id, taken.count, true));
        self.step(log, "END", None, 1, None);
        log.flag(self.kind.id, "ENDED");
    }
}
