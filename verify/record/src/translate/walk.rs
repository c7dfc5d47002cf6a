//! From one path to a list of steps.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_check::scenario::{Runtime, Wait};
use poolproof_trace::prose;

use super::{Translator, key, twin_key};
use crate::events::{Event, EventKind, Flag, Id, Verb};
use crate::load::Seat;
use crate::roles::{self, Role};
use crate::seen::{Act, Path, Seen, has_ended};
use crate::steps::{self, Step};

/// One pass along a path. The log has no releases and no repeats: before each step, this does what
/// it takes to have the same resources open as the task had.
pub struct Walk<'a> {
    translator: &'a Translator<'a>,
    seen: &'a Seen,
    kind: Id,
    /// The resources of which this task meets an object that no other does.
    elsewhere: BTreeSet<Id>,
    /// Whether it takes two locks of one class in the other order.
    is_swapped: bool,
    held: Vec<Id>,
    /// The children that it has yet to wait for, and how many.
    children: BTreeMap<Id, [u64; 2]>,
    /// The children that a latch has waited for, which the log still has as open.
    settled: BTreeSet<Id>,
    /// The latest step that opened each item, and the latest wait for each child.
    opened: BTreeMap<Id, &'a Act>,
    waited: BTreeMap<Id, &'a Act>,
    /// Each lock that it has taken since its last signal, with all that mattered of what was open.
    locked: BTreeSet<(Id, Vec<Id>)>,
    steps: Vec<Step>,
}

impl<'a> Walk<'a> {
    pub fn new(
        translator: &'a Translator<'a>,
        kind: Id,
        elsewhere: BTreeSet<Id>,
        is_swapped: bool,
    ) -> Self {
        Self {
            translator,
            seen: translator.seen,
            kind,
            elsewhere,
            is_swapped,
            held: Vec::new(),
            children: BTreeMap::new(),
            settled: BTreeSet::new(),
            opened: BTreeMap::new(),
            waited: BTreeMap::new(),
            locked: BTreeSet::new(),
            steps: Vec::new(),
        }
    }

    fn role(&self, resource: Id) -> &'a Role {
        self.translator.roles.get(&resource).unwrap_or(&Role::Harmless)
    }

    fn is_holdable(&self, resource: Id) -> bool {
        matches!(self.role(resource), Role::Permits { .. } | Role::OwnPermits)
            && !self.elsewhere.contains(&resource)
    }

    pub fn along(mut self, path: &'a Path) -> Vec<Step> {
        for (index, act) in path.iter().enumerate() {
            match act.verb {
                Verb::Submit => self.submit(act, has_ended(path)),
                Verb::Stage => self.stage(act),
                Verb::Wait { how, some } => {
                    let is_whole = |next: &Act| {
                        next.object == act.object && next.verb == Verb::Wait { how, some: false }
                    };
                    let next = path[index + 1..]
                        .iter()
                        .find(|it| it.verb != Verb::Lock || self.is_holdable(it.object));
                    let is_first_of_all = some
                        && next.is_some_and(|it| {
                            is_whole(it) && self.seen[it.id].open == self.seen[act.id].open
                        });
                    if !is_first_of_all
                        && self.translator.matters(act.object)
                        && act.object != self.kind
                    {
                        self.reopen(act);
                        self.wait(act.object, act, some && next.is_some());
                        // A run that did not block never learned that the child had ended.
                        if self.seen[act.id].verb != act.verb {
                            self.settled.insert(act.object);
                        }
                    }
                }
                Verb::End => self.end(act),
                _ => self.use_resource(act),
            }
        }
        while let Some(&resource) = self.held.last() {
            self.release(resource);
        }
        self.steps
    }

    /// Releases, waits, acquires and submits, until what is open is what was before this step.
    fn reopen(&mut self, act: &'a Act) {
        let open = &self.seen[act.id].open;
        let times = |list: &[Id], resource| list.iter().filter(|&&it| it == resource).count();
        for resource in self.held.clone().into_iter().rev() {
            if times(&self.held, resource) > times(open, resource) {
                self.release(resource);
            }
        }
        for child in self.children.keys().copied().collect::<Vec<_>>() {
            if let Some(&wait) =
                self.waited.get(&child).filter(|_| child != act.object && !open.contains(&child))
            {
                self.wait(child, wait, false);
            }
        }
        let waited_for = matches!(act.verb, Verb::Wait { .. }).then_some(&act.object);
        for &item in open.iter().chain(waited_for) {
            let opener = self.opened.get(&item).copied();
            if self.is_holdable(item) && times(&self.held, item) < times(open, item) {
                self.acquire(item, opener.unwrap_or(act));
            } else if let Some(submit) = opener.filter(|it| it.verb == Verb::Submit)
                && !self.children.contains_key(&item)
                && !self.settled.contains(&item)
            {
                self.add_children(submit, [submit.least, submit.most]);
            }
        }
    }

    fn push(&mut self, step: Step, act: &Act) {
        self.steps.push(step.noting(&self.seen[act.id].location.place));
    }

    /// Whether it is a virtual thread that leaves its carrier while it waits here.
    fn unmounts(&self, act: &Act) -> Option<Id> {
        let pool = self.seen[self.kind].pool.filter(|pool| self.translator.pinned.contains(pool));
        pool.filter(|_| !self.translator.is_pinned(act))
    }

    /// Whether its pool starts another worker while it waits here.
    fn gets_spare(&self, act: &Act) -> bool {
        let runtime =
            self.seen[self.kind].pool.and_then(|it| self.seen[it].settings().pool.runtime);
        runtime == Some(Runtime::ForkJoin) && self.seen[act.id].location.gets_spare
    }

    fn submit(&mut self, act: &'a Act, has_ended: bool) {
        let (translator, child) = (self.translator, act.object);
        if child == self.kind {
            if self.seen[child].is(Flag::Awaited) {
                self.block("a recursion deeper than the recording follows".to_owned(), act);
            }
        } else if self.seen[child].pool.is_none() && !translator.is_inert(child) {
            self.block(format!("the executor of {}", self.seen[child].name.clone()), act);
        } else if translator.matters(child) {
            self.settled.remove(&child);
            self.reopen(act);
            // How many a running thread has submitted and left is only a matter of time.
            let is_stream = !has_ended
                && !translator.is_awaited(child)
                && self.seen[self.kind].kind == EventKind::Client;
            let counts = match (self.uses_signals(child), is_stream) {
                (true, _) => [act.most; 2],
                (false, true) => [1, 1],
                (false, false) => [act.least, act.most],
            };
            self.opened.insert(child, act);
            self.add_children(act, counts);
        }
    }

    fn uses_signals(&self, task: Id) -> bool {
        self.seen.acts().any(|(by, act)| {
            let maker = self.seen[act.object].parent;
            *self.role(act.object) == Role::Signal
                && self
                    .seen
                    .ancestors(by)
                    .take_while(|&it| Some(it) != maker)
                    .any(|it| it == task || self.seen[it].follows.contains(&task))
        })
    }

    fn add_children(&mut self, act: &Act, [least, most]: [u64; 2]) {
        let [had_least, had_most] = self.children.get(&act.object).copied().unwrap_or_default();
        if most > had_most {
            self.children.insert(act.object, [least, most]);
            self.steps.extend(self.translator.admission(act.object));
            let submit = Step::new("submit", key(act.object));
            self.push(submit.times(least.saturating_sub(had_least), most - had_most), act);
        }
    }

    fn wait(&mut self, child: Id, act: &'a Act, only_some: bool) {
        if !self.children.contains_key(&child) {
            return;
        }
        self.blame_unwatched_lock(act);
        let is_forked = self.seen[child].location.forks
            && self.seen[child].pool == self.seen[self.kind].pool
            && !self.seen[act.id].timed;
        let how = match act.verb {
            // A worker runs what it has forked before anything else, even if it only follows that.
            Verb::Wait { .. } if is_forked => Wait::Steal,
            Verb::Wait { how, .. } => how,
            _ => Wait::Get,
        };
        let carriers = self.unmounts(act).filter(|_| how == Wait::Get);
        let how = if carriers.is_some() { Wait::Callback } else { how };
        let mut wait = Step::new("wait", how.name());
        // A stage's steps are put among another task's.
        if self.children.len() > 1
            || !self.seen[self.kind].follows.is_empty()
            || self.seen[self.kind].pool.is_none() && self.seen[self.kind].kind == EventKind::Task
        {
            wait = wait.with("for", key(child));
        }
        let start = self.steps.len();
        let wait = wait.flag("timeout", self.seen[act.id].timed && how == Wait::Get);
        self.push(wait.flag("spare", how == Wait::Get && self.gets_spare(act)), act);
        self.steps.extend(carriers.map(|pool| Step::new("resubmit", key(pool))));
        if only_some {
            let waits = self.steps.split_off(start);
            self.steps.push(
                Step::either(vec![waits, Vec::new()]).noting("it waits for only some of them"),
            );
        } else {
            self.children.remove(&child);
            self.waited.insert(child, act);
        }
    }

    /// If its source has ended, a stage with no executor runs at once, on the thread that adds it.
    fn stage(&mut self, act: &'a Act) {
        let stage = &self.seen[act.object];
        if stage.pool.is_some() || self.translator.own_paths(act.object).iter().all(Vec::is_empty) {
            return;
        }
        self.reopen(act);
        if stage.is(Flag::Foreign) {
            let name = self.seen[act.object].name.clone();
            return self.block(format!("whichever thread completes the future before {name}"), act);
        }
        let mut paths = self.translator.own_paths(act.object);
        for path in &mut paths {
            let callbacks = path.iter().filter(|step| step.get("wait") == Some("callback"));
            let followed: Vec<_> =
                callbacks.filter_map(|step| step.get("for")).map(str::to_owned).collect();
            path.retain(|step| {
                !step.uses_signal()
                    && !step.references().any(|(_, it)| followed.iter().any(|key| key == it))
            });
        }
        paths.push(Vec::new());
        self.steps.extend(steps::any_of(paths));
    }

    fn end(&mut self, act: &'a Act) {
        self.reopen(act);
        let followed = self.children.keys().filter(|&&child| self.seen[child].is(Flag::Followed));
        let callback = |&child: &Id| Step::new("wait", "callback").with("for", key(child));
        self.steps.extend(followed.map(callback));
        for resource in self.held.clone() {
            if self.seen[resource].is(Flag::ReturnedAtEnd) {
                continue;
            }
            let name = self.seen[resource].name.clone();
            self.steps
                .push(Step::new("blocks_on", format!("{name}, which this ends without releasing")));
        }
    }

    fn use_resource(&mut self, act: &'a Act) {
        let (seen, resource) = (self.seen, act.object);
        let is_nested = act.verb == Verb::Lock && seen[act.id].open.contains(&resource);
        if is_nested && !seen[resource].is(Flag::Inverted) {
            if seen[resource].is(Flag::Written) && seen[resource].location.has_application() {
                let name = seen[resource].name.clone();
                self.block(
                    format!(
                        "a second {name} lock, which the recording saw taken in one order only"
                    ),
                    act,
                );
            }
            return;
        }
        let matters = |&it: &Id| self.is_holdable(it) || self.children.contains_key(&it);
        let open = seen[act.id].open.iter().copied().filter(matters).collect();
        if act.verb == Verb::Lock && !self.locked.insert((resource, open)) {
            return;
        }
        match self.role(resource) {
            Role::Permits { .. } | Role::OwnPermits => {
                if self.is_holdable(resource) && matches!(act.verb, Verb::Acquire | Verb::Lock) {
                    self.reopen(act);
                    self.opened.insert(resource, act);
                    self.blame_unwatched_lock(act);
                    self.acquire(resource, act);
                }
            }
            Role::Signal => {
                self.reopen(act);
                self.signal(act);
                self.locked.clear();
            }
            Role::Children(children) if act.verb == Verb::Await => {
                self.reopen(act);
                children.iter().for_each(|&child| self.wait(child, act, false));
                self.settled.extend(children);
            }
            Role::Unknown if roles::can_block(seen, act) && !self.is_only_a_victim(act) => {
                self.reopen(act);
                let what = match (&seen[resource].name, &*seen[act.id].location.function) {
                    (name, "") => name.clone(),
                    (name, function) => format!("{name} in {function}"),
                };
                self.block(what, act);
            }
            Role::Harmless | Role::Children(_) | Role::Unknown => {}
        }
    }

    /// Whether a thread outside the pools waits here with nothing that others need, as for its next
    /// request. One that waits in a way of its own may be a worker of a pool that is not known.
    fn is_only_a_victim(&self, act: &Act) -> bool {
        let (seen, resource) = (self.seen, &self.seen[act.object]);
        let is_needed = |&it: &Id| matches!(self.role(it), Role::Permits { .. } | Role::OwnPermits);
        let holds = seen[act.id].open.iter().any(is_needed)
            || seen.acts_of(self.kind).any(|it| *self.role(it.object) == Role::Signal);
        let consumes = seen.acts_of(self.kind).any(|it| it.verb == Verb::Take);
        let is_idle = match act.verb {
            Verb::Block => resource.name == "Thread.join()",
            Verb::Put => !consumes,
            _ => resource.parent != Some(self.kind),
        };
        match self.translator.load.seat(seen, self.kind) {
            Seat::Main => !holds,
            Seat::Thread => !holds && is_idle,
            Seat::Worker => false,
        }
    }

    fn block(&mut self, what: String, act: &Act) {
        let step = Step::new("blocks_on", what);
        if self.steps.iter().all(|earlier| earlier.keys != step.keys) {
            let has_own_place =
                act.verb == Verb::Block && self.seen[act.object].location.has_application();
            let place = &self.seen[if has_own_place { act.object } else { act.id }].location.place;
            self.steps.push(step.noting(&format!("{place}{}", self.leads(act))));
        }
    }

    /// What is known of an unexplained wait: the library's method that waits, and who ended the wait.
    fn leads(&self, act: &Act) -> String {
        let (seen, resource) = (self.seen, &self.seen[act.object]);
        if resource.kind != EventKind::Resource || resource.is_lock() {
            return String::new();
        }
        let waker = |wakeup: &Event| {
            let waker = &seen[wakeup.by?];
            let noun = if waker.kind == EventKind::Client { "thread" } else { "task" };
            Some(format!("the {noun} {}", waker.name))
        };
        let wakers: BTreeSet<_> = seen.wakeups(self.kind, act.object).filter_map(waker).collect();
        let method = &resource.location.qualified;
        let is_librarys = !method.is_empty() && !resource.location.has_application();
        let method = if is_librarys { format!("; inside {method}") } else { String::new() };
        match prose::all(wakers.into_iter().take(3)) {
            Some(wakers) => format!("{method}; ended by {wakers}"),
            None => format!("{method}; nothing was seen to end it"),
        }
    }

    fn blame_unwatched_lock(&mut self, act: &Act) {
        let is_main = self.translator.load.seat(self.seen, self.kind) == Seat::Main;
        if let Some(lock) = self.seen[act.id].location.unwatched_lock.as_ref().filter(|_| !is_main)
        {
            self.block(format!("the lock inside {lock}"), act);
        }
    }

    /// The permit that the next hold of a resource takes. A third lock of one class is left out.
    fn permit(&self, resource: Id) -> Option<String> {
        let earlier = self.held.iter().filter(|&&it| it == resource).count();
        let has_twin = self.seen[resource].is(Flag::Inverted);
        match earlier {
            _ if !self.seen[resource].is_lock() => Some(key(resource)),
            0 | 1 if has_twin && (earlier == 1) != self.is_swapped => Some(twin_key(resource)),
            _ if earlier <= usize::from(has_twin) => Some(key(resource)),
            _ => None,
        }
    }

    /// The fewest and the most permits that its latest acquire of a resource took.
    fn amounts(&self, resource: Id) -> [u64; 2] {
        let amounts = self.opened.get(&resource).map_or([1, 1], |act| [act.least, act.most]);
        if *self.role(resource) == Role::OwnPermits { [amounts[1]; 2] } else { amounts }
    }

    fn acquire(&mut self, resource: Id, act: &Act) {
        let permit = self.permit(resource);
        self.held.push(resource);
        let Some(permit) = permit else { return };
        let verb = if *self.role(resource) == Role::OwnPermits { "take" } else { "acquire" };
        let carriers = self.unmounts(act);
        let timed = self.seen[act.id].timed && act.object == resource;
        let step =
            Step::new(verb, permit).flag("timeout", timed).flag("suspend", carriers.is_some());
        let step = step.noting(&self.seen[act.id].location.place);
        let [least, most] =
            self.amounts(resource).map(|count| vec![step.clone().times(count, count)]);
        self.steps.extend(steps::any_of(vec![least, most]));
        let io = |pool| Step::new("resubmit", key(pool)).noting("I/O takes it off its carrier");
        self.steps.extend(carriers.map(io));
    }

    fn release(&mut self, resource: Id) {
        self.held.remove(self.held.iter().rposition(|&it| it == resource).expect("it is held"));
        let (role, [count, _]) = (self.role(resource), self.amounts(resource));
        self.steps.extend(self.permit(resource).map(|permit| match role {
            Role::OwnPermits => Step::new("put", permit).times(count, count),
            _ => Step::new("release", permit),
        }));
    }

    fn signal(&mut self, act: &Act) {
        let verb = match act.verb {
            Verb::Put | Verb::Offer => "put",
            Verb::Await => "await",
            _ => "take",
        };
        let (count, blocks) = (roles::count(self.seen, act), roles::can_block(self.seen, act));
        if blocks {
            self.blame_unwatched_lock(act);
        }
        let step = Step::new(verb, key(act.object)).times(count, count);
        let step = step.flag("timeout", blocks && self.seen[act.id].timed);
        let step = step.flag("suspend", blocks && self.unmounts(act).is_some());
        let step = step.flag("spare", blocks && self.gets_spare(act));
        match self.steps.last_mut() {
            Some(last) if last.keys == step.keys => {
                last.count =
                    [if verb == "await" { last.count[1].max(count) } else { last.count[1] + count };
                        2]
            }
            _ => self.push(step, act),
        }
    }
}
