//! Translates one recorded path into a list of steps.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_check::scenario::{Runtime, Wait};
use poolproof_trace::prose;

use super::{Translator, key, twin_key};
use crate::events::{Event, EventKind, Flag, Id, Verb};
use crate::load::ThreadKind;
use crate::observations::{Action, Observations, Path, has_ended};
use crate::roles::{self, ResourceRole};
use crate::steps::{self, Step};

/// One pass along a path. The log has no releases and no repeated steps, but it says what was open
/// before each step. The walker adds the releases, waits, acquires and submissions that lead to
/// that state.
pub struct PathWalker<'a> {
    translator: &'a Translator<'a>,
    observed: &'a Observations,
    kind: Id,
    /// The resources of which this task uses a private instance.
    private_instances: BTreeSet<Id>,
    /// Whether the task takes two locks of one class in the opposite order.
    is_swapped: bool,
    held: Vec<Id>,
    /// The children that the task has not yet waited for, with their least and greatest number.
    children: BTreeMap<Id, [u64; 2]>,
    /// The children that the task has waited for by other means than a future, and that the log
    /// therefore still lists as open.
    settled: BTreeSet<Id>,
    /// The latest step that opened each item, and the latest wait for each child.
    opened: BTreeMap<Id, &'a Action>,
    waited: BTreeMap<Id, &'a Action>,
    /// Each lock that the task has taken since its last signal, together with the permits and
    /// children that were open at the time.
    locked: BTreeSet<(Id, Vec<Id>)>,
    steps: Vec<Step>,
}

impl<'a> PathWalker<'a> {
    pub fn new(
        translator: &'a Translator<'a>,
        kind: Id,
        private_instances: BTreeSet<Id>,
        is_swapped: bool,
    ) -> Self {
        Self {
            translator,
            observed: translator.observed,
            kind,
            private_instances,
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

    fn role(&self, resource: Id) -> &'a ResourceRole {
        self.translator.roles.get(&resource).unwrap_or(&ResourceRole::Harmless)
    }

    fn is_holdable(&self, resource: Id) -> bool {
        matches!(self.role(resource), ResourceRole::Permits { .. } | ResourceRole::OwnPermits)
            && !self.private_instances.contains(&resource)
    }

    pub fn along(mut self, path: &'a Path) -> Vec<Step> {
        for (index, action) in path.iter().enumerate() {
            match action.verb {
                Verb::Submit => self.submit(action, has_ended(path)),
                Verb::Stage => self.stage(action),
                Verb::Wait { how, some } => {
                    let is_whole = |next: &Action| {
                        next.object == action.object && next.verb == Verb::Wait { how, some: false }
                    };
                    let next = path[index + 1..]
                        .iter()
                        .find(|it| it.verb != Verb::Lock || self.is_holdable(it.object));
                    let is_first_of_all = some
                        && next.is_some_and(|it| {
                            is_whole(it)
                                && self.observed[it.id].open == self.observed[action.id].open
                        });
                    if !is_first_of_all
                        && self.translator.matters(action.object)
                        && action.object != self.kind
                    {
                        self.restore_open_items(action);
                        self.wait(action.object, action, some && next.is_some());
                        // If a run did not block here, the agent never learned that the child had
                        // ended.
                        if self.observed[action.id].verb != action.verb {
                            self.settled.insert(action.object);
                        }
                    }
                }
                Verb::End => self.end(action),
                _ => self.use_resource(action),
            }
        }
        while let Some(&resource) = self.held.last() {
            self.release(resource);
        }
        self.steps
    }

    /// Adds releases, waits, acquires and submissions until the same items are open as were open
    /// before this step.
    fn restore_open_items(&mut self, action: &'a Action) {
        let open = &self.observed[action.id].open;
        let times = |list: &[Id], resource| list.iter().filter(|&&it| it == resource).count();
        for resource in self.held.clone().into_iter().rev() {
            if times(&self.held, resource) > times(open, resource) {
                self.release(resource);
            }
        }
        for child in self.children.keys().copied().collect::<Vec<_>>() {
            if let Some(&wait) =
                self.waited.get(&child).filter(|_| child != action.object && !open.contains(&child))
            {
                self.wait(child, wait, false);
            }
        }
        let waited_for = matches!(action.verb, Verb::Wait { .. }).then_some(&action.object);
        for &item in open.iter().chain(waited_for) {
            let opener = self.opened.get(&item).copied();
            if self.is_holdable(item) && times(&self.held, item) < times(open, item) {
                self.acquire(item, opener.unwrap_or(action));
            } else if let Some(submit) = opener.filter(|it| it.verb == Verb::Submit)
                && !self.children.contains_key(&item)
                && !self.settled.contains(&item)
            {
                self.add_children(submit, [submit.least, submit.most]);
            }
        }
    }

    fn push(&mut self, step: Step, action: &Action) {
        self.steps.push(step.with_comment(&self.observed[action.id].location.place));
    }

    /// If the task is a virtual thread that leaves its carrier while it waits at this step, returns
    /// the pool of carriers.
    fn unmounts(&self, action: &Action) -> Option<Id> {
        let pool =
            self.observed[self.kind].pool.filter(|pool| self.translator.pinned.contains(pool));
        pool.filter(|_| !self.translator.is_pinned(action))
    }

    /// Whether the task's pool starts a spare worker while the task waits at this step.
    fn gets_spare(&self, action: &Action) -> bool {
        let runtime =
            self.observed[self.kind].pool.and_then(|it| self.observed[it].settings().pool.runtime);
        runtime == Some(Runtime::ForkJoin) && self.observed[action.id].location.gets_spare
    }

    fn submit(&mut self, action: &'a Action, has_ended: bool) {
        let (translator, child) = (self.translator, action.object);
        if child == self.kind {
            if self.observed[child].is(Flag::Awaited) {
                self.block("a recursion deeper than the recording follows".to_owned(), action);
            }
        } else if self.observed[child].pool.is_none() && !translator.has_no_steps(child) {
            self.block(format!("the executor of {}", self.observed[child].name.clone()), action);
        } else if translator.matters(child) {
            self.settled.remove(&child);
            self.restore_open_items(action);
            // For a thread that is still running, the number of tasks that it has submitted depends
            // only on how long it was recorded.
            let is_stream = !has_ended
                && !translator.is_awaited(child)
                && self.observed[self.kind].kind == EventKind::Client;
            let counts = match (self.uses_signals(child), is_stream) {
                (true, _) => [action.most; 2],
                (false, true) => [1, 1],
                (false, false) => [action.least, action.most],
            };
            self.opened.insert(child, action);
            self.add_children(action, counts);
        }
    }

    fn uses_signals(&self, task: Id) -> bool {
        self.observed.actions().any(|(by, action)| {
            let maker = self.observed[action.object].parent;
            *self.role(action.object) == ResourceRole::Signal
                && self
                    .observed
                    .ancestors(by)
                    .take_while(|&it| Some(it) != maker)
                    .any(|it| it == task || self.observed[it].follows.contains(&task))
        })
    }

    fn add_children(&mut self, action: &Action, [least, most]: [u64; 2]) {
        let [had_least, had_most] = self.children.get(&action.object).copied().unwrap_or_default();
        if most > had_most {
            self.children.insert(action.object, [least, most]);
            self.steps.extend(self.translator.admission(action.object));
            let submit = Step::new("submit", key(action.object));
            self.push(submit.times(least.saturating_sub(had_least), most - had_most), action);
        }
    }

    fn wait(&mut self, child: Id, action: &'a Action, only_some: bool) {
        if !self.children.contains_key(&child) {
            return;
        }
        self.note_unwatched_lock(action);
        let is_forked = self.observed[child].location.forks
            && self.observed[child].pool == self.observed[self.kind].pool
            && !self.observed[action.id].timed;
        let how = match action.verb {
            // A worker runs the tasks that it has forked before any others, however it waits for
            // them.
            Verb::Wait { .. } if is_forked => Wait::Steal,
            Verb::Wait { how, .. } => how,
            _ => Wait::Get,
        };
        let carriers = self.unmounts(action).filter(|_| how == Wait::Get);
        let how = if carriers.is_some() { Wait::Callback } else { how };
        let mut wait = Step::new("wait", how.name());
        // A stage's steps are merged into another task's steps, so a stage's wait has to name its
        // child.
        if self.children.len() > 1
            || !self.observed[self.kind].follows.is_empty()
            || self.observed[self.kind].pool.is_none()
                && self.observed[self.kind].kind == EventKind::Task
        {
            wait = wait.with("for", key(child));
        }
        let start = self.steps.len();
        let wait = wait.flag("timeout", self.observed[action.id].timed && how == Wait::Get);
        self.push(wait.flag("spare", how == Wait::Get && self.gets_spare(action)), action);
        self.steps.extend(carriers.map(|pool| Step::new("resubmit", key(pool))));
        if only_some {
            let waits = self.steps.split_off(start);
            self.steps.push(
                Step::either(vec![waits, Vec::new()])
                    .with_comment("the task waits for only some of its children"),
            );
        } else {
            self.children.remove(&child);
            self.waited.insert(child, action);
        }
    }

    /// Adds the case in which a stage's future has already completed. A stage with no executor then
    /// runs at once, on the thread that adds the stage.
    fn stage(&mut self, action: &'a Action) {
        let stage = &self.observed[action.object];
        if stage.pool.is_some()
            || self.translator.own_paths(action.object).iter().all(Vec::is_empty)
        {
            return;
        }
        self.restore_open_items(action);
        if stage.is(Flag::Foreign) {
            let name = self.observed[action.object].name.clone();
            return self
                .block(format!("whichever thread completes the future before {name}"), action);
        }
        let mut paths = self.translator.own_paths(action.object);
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

    fn end(&mut self, action: &'a Action) {
        self.restore_open_items(action);
        let followed =
            self.children.keys().filter(|&&child| self.observed[child].is(Flag::Followed));
        let callback = |&child: &Id| Step::new("wait", "callback").with("for", key(child));
        self.steps.extend(followed.map(callback));
        for resource in self.held.clone() {
            if self.observed[resource].is(Flag::ReturnedAtEnd) {
                continue;
            }
            let name = self.observed[resource].name.clone();
            self.steps
                .push(Step::new("blocks_on", format!("{name}, which this ends without releasing")));
        }
    }

    fn use_resource(&mut self, action: &'a Action) {
        let (observed, resource) = (self.observed, action.object);
        let is_nested = action.verb == Verb::Lock && observed[action.id].open.contains(&resource);
        if is_nested && !observed[resource].is(Flag::Inverted) {
            if observed[resource].is(Flag::Written) && observed[resource].location.has_application()
            {
                let name = observed[resource].name.clone();
                self.block(
                    format!(
                        "a second {name} lock, which the recording saw taken in one order only"
                    ),
                    action,
                );
            }
            return;
        }
        let matters = |&it: &Id| self.is_holdable(it) || self.children.contains_key(&it);
        let open = observed[action.id].open.iter().copied().filter(matters).collect();
        if action.verb == Verb::Lock && !self.locked.insert((resource, open)) {
            return;
        }
        match self.role(resource) {
            ResourceRole::Permits { .. } | ResourceRole::OwnPermits => {
                if self.is_holdable(resource) && matches!(action.verb, Verb::Acquire | Verb::Lock) {
                    self.restore_open_items(action);
                    self.opened.insert(resource, action);
                    self.note_unwatched_lock(action);
                    self.acquire(resource, action);
                }
            }
            ResourceRole::Signal => {
                self.restore_open_items(action);
                self.signal(action);
                self.locked.clear();
            }
            ResourceRole::Children(children) if action.verb == Verb::Await => {
                self.restore_open_items(action);
                children.iter().for_each(|&child| self.wait(child, action, false));
                self.settled.extend(children);
            }
            ResourceRole::Unknown
                if roles::can_block(observed, action) && !self.blocks_nobody_else(action) =>
            {
                self.restore_open_items(action);
                let what = match (&observed[resource].name, &*observed[action.id].location.function)
                {
                    (name, "") => name.clone(),
                    (name, function) => format!("{name} in {function}"),
                };
                self.block(what, action);
            }
            ResourceRole::Harmless | ResourceRole::Children(_) | ResourceRole::Unknown => {}
        }
    }

    /// Whether a thread outside the pools waits here while it holds nothing that other threads
    /// need, for example for its next request. A thread that waits in an unknown way does not
    /// count, because it may be a worker of an unknown pool.
    fn blocks_nobody_else(&self, action: &Action) -> bool {
        let (observed, resource) = (self.observed, &self.observed[action.object]);
        let is_needed = |&it: &Id| {
            matches!(self.role(it), ResourceRole::Permits { .. } | ResourceRole::OwnPermits)
        };
        let holds = observed[action.id].open.iter().any(is_needed)
            || observed
                .actions_of(self.kind)
                .any(|it| *self.role(it.object) == ResourceRole::Signal);
        let consumes = observed.actions_of(self.kind).any(|it| it.verb == Verb::Take);
        let is_idle = match action.verb {
            Verb::Block => resource.name == "Thread.join()",
            Verb::Put => !consumes,
            _ => resource.parent != Some(self.kind),
        };
        match self.translator.load.thread_kind(observed, self.kind) {
            ThreadKind::Main => !holds,
            ThreadKind::Thread => !holds && is_idle,
            ThreadKind::Worker => false,
        }
    }

    fn block(&mut self, what: String, action: &Action) {
        let step = Step::new("blocks_on", what);
        if self.steps.iter().all(|earlier| earlier.keys != step.keys) {
            let has_own_place = action.verb == Verb::Block
                && self.observed[action.object].location.has_application();
            let place = &self.observed[if has_own_place { action.object } else { action.id }]
                .location
                .place;
            self.steps.push(step.with_comment(&format!("{place}{}", self.clues(action))));
        }
    }

    /// What is known about an unexplained wait: the library method that waits, and the threads or
    /// tasks that ended the wait.
    fn clues(&self, action: &Action) -> String {
        let (observed, resource) = (self.observed, &self.observed[action.object]);
        if resource.kind != EventKind::Resource || resource.is_lock() {
            return String::new();
        }
        let waker = |wakeup: &Event| {
            let waker = &observed[wakeup.by?];
            let noun = if waker.kind == EventKind::Client { "thread" } else { "task" };
            Some(format!("the {noun} {}", waker.name))
        };
        let wakers: BTreeSet<_> =
            observed.wakeups(self.kind, action.object).filter_map(waker).collect();
        let method = &resource.location.qualified;
        let is_librarys = !method.is_empty() && !resource.location.has_application();
        let method = if is_librarys { format!("; inside {method}") } else { String::new() };
        match prose::all(wakers.into_iter().take(3)) {
            Some(wakers) => format!("{method}; ended by {wakers}"),
            None => format!("{method}; nothing was seen to end it"),
        }
    }

    fn note_unwatched_lock(&mut self, action: &Action) {
        let is_main =
            self.translator.load.thread_kind(self.observed, self.kind) == ThreadKind::Main;
        if let Some(lock) =
            self.observed[action.id].location.unwatched_lock.as_ref().filter(|_| !is_main)
        {
            self.block(format!("the lock inside {lock}"), action);
        }
    }

    /// The permit that the task takes when it next acquires this resource. A third lock of one
    /// class is left out.
    fn permit(&self, resource: Id) -> Option<String> {
        let earlier = self.held.iter().filter(|&&it| it == resource).count();
        let has_twin = self.observed[resource].is(Flag::Inverted);
        match earlier {
            _ if !self.observed[resource].is_lock() => Some(key(resource)),
            0 | 1 if has_twin && (earlier == 1) != self.is_swapped => Some(twin_key(resource)),
            _ if earlier <= usize::from(has_twin) => Some(key(resource)),
            _ => None,
        }
    }

    /// The least and the greatest number of permits that the task's latest acquire of this resource
    /// took.
    fn amounts(&self, resource: Id) -> [u64; 2] {
        let amounts =
            self.opened.get(&resource).map_or([1, 1], |action| [action.least, action.most]);
        if *self.role(resource) == ResourceRole::OwnPermits { [amounts[1]; 2] } else { amounts }
    }

    fn acquire(&mut self, resource: Id, action: &Action) {
        let permit = self.permit(resource);
        self.held.push(resource);
        let Some(permit) = permit else { return };
        let verb =
            if *self.role(resource) == ResourceRole::OwnPermits { "take" } else { "acquire" };
        let carriers = self.unmounts(action);
        let timed = self.observed[action.id].timed && action.object == resource;
        let step =
            Step::new(verb, permit).flag("timeout", timed).flag("suspend", carriers.is_some());
        let step = step.with_comment(&self.observed[action.id].location.place);
        let [least, most] =
            self.amounts(resource).map(|count| vec![step.clone().times(count, count)]);
        self.steps.extend(steps::any_of(vec![least, most]));
        let io = |pool| {
            Step::new("resubmit", key(pool)).with_comment("I/O takes the thread off its carrier")
        };
        self.steps.extend(carriers.map(io));
    }

    fn release(&mut self, resource: Id) {
        self.held.remove(self.held.iter().rposition(|&it| it == resource).expect("it is held"));
        let (role, [count, _]) = (self.role(resource), self.amounts(resource));
        self.steps.extend(self.permit(resource).map(|permit| match role {
            ResourceRole::OwnPermits => Step::new("put", permit).times(count, count),
            _ => Step::new("release", permit),
        }));
    }

    fn signal(&mut self, action: &Action) {
        let verb = match action.verb {
            Verb::Put | Verb::Offer => "put",
            Verb::Await => "await",
            _ => "take",
        };
        let (count, blocks) =
            (roles::count(self.observed, action), roles::can_block(self.observed, action));
        if blocks {
            self.note_unwatched_lock(action);
        }
        let step = Step::new(verb, key(action.object)).times(count, count);
        let step = step.flag("timeout", blocks && self.observed[action.id].timed);
        let step = step.flag("suspend", blocks && self.unmounts(action).is_some());
        let step = step.flag("spare", blocks && self.gets_spare(action));
        match self.steps.last_mut() {
            Some(last) if last.keys == step.keys => {
                last.count =
                    [if verb == "await" { last.count[1].max(count) } else { last.count[1] + count };
                        2]
            }
            _ => self.push(step, action),
        }
    }
}
