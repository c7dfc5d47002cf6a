//! Translates the paths that a task took into the task's steps in the scenario.
//!
//! [`Translator`] handles whole tasks, with their stages and limiters, and `walk` handles a single
//! path. Tables have no names yet, so a step refers to a table by a [`key`].

mod walk;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use poolproof_check::scenario::Limits;
use walk::PathWalker;

use crate::events::{EventKind, Flag, Id, Verb};
use crate::load::{Load, LoadOrigin};
use crate::observations::{Action, Observations, Path};
use crate::roles::{self, ResourceRole, Roles};
use crate::steps::{self, Step};

/// The most resources with several instances that one path may hold. Each combination of them
/// becomes a path of its own.
const MOST_AMBIGUOUS: usize = 5;

pub type Paths = Vec<Vec<Step>>;

/// A placeholder for an event's table name. It begins with a control character, which no real name
/// has.
pub fn key(id: Id) -> String {
    format!("\0{id}")
}

/// A placeholder for the name of a lock's twin. The twin is a second lock of the same class, which
/// is needed where a task holds two instances.
pub fn twin_key(id: Id) -> String {
    format!("\0{id}'")
}

/// The event that a key stands for, and whether the key stands for that event's twin.
pub fn keyed(key: &str) -> Option<(Id, bool)> {
    Some((key.strip_prefix('\0')?.trim_end_matches('\'').parse().ok()?, key.ends_with('\'')))
}

pub struct Translator<'a> {
    pub observed: &'a Observations,
    pub load: &'a Load,
    pub roles: Roles,
    /// The pools of virtual threads in which some task waits while it is pinned to its carrier.
    pub pinned: BTreeSet<Id>,
    done: RefCell<BTreeMap<Id, Rc<Paths>>>,
}

impl<'a> Translator<'a> {
    pub fn new(observed: &'a Observations, load: &'a Load) -> Self {
        let roles = roles::assign(observed, load);
        let mut this =
            Self { observed, load, roles, pinned: BTreeSet::new(), done: RefCell::default() };
        let pins = |pool: &Id| observed[*pool].settings().carriers.is_some();
        let waits = observed.actions().filter(|(_, action)| {
            let matters =
                this.roles.get(&action.object).is_none_or(|role| *role != ResourceRole::Harmless);
            matters && roles::can_block(observed, action) && this.is_pinned(action)
        });
        this.pinned = waits.filter_map(|(by, _)| observed[by].pool.filter(pins)).collect();
        this
    }

    fn is_pinned(&self, action: &Action) -> bool {
        let mut held = self.observed[action.id].open.iter().chain([&action.object]);
        held.any(|&resource| self.observed[resource].family == "monitor")
    }

    /// Each path of a task or client, followed by the steps of the stages that run after it.
    pub fn paths(&self, kind: Id) -> Rc<Paths> {
        if let Some(known) = self.done.borrow().get(&kind) {
            return Rc::clone(known);
        }
        // If the translation comes back to this task recursively, it finds this unexplained wait.
        let endless = Step::new("blocks_on", "a recursion deeper than the recording follows");
        self.done.borrow_mut().insert(kind, Rc::new(vec![vec![endless]]));
        let stages = self.stages_after(kind);
        let mut paths = self.own_paths(kind);
        paths.iter_mut().for_each(|path| path.extend(stages.iter().cloned()));
        let paths = Rc::new(self.within_limiters(kind, paths));
        self.done.borrow_mut().insert(kind, Rc::clone(&paths));
        paths
    }

    /// Makes each path of a task hold a permit of each of the task's limiters until it leaves its thread.
    fn within_limiters(&self, task: Id, mut paths: Paths) -> Paths {
        let Some(pool) = self.observed[task].pool else { return paths };
        let settings = self.observed[pool].settings();
        // A task that waits in a limiter's queue has no thread, which matters only in a bounded pool.
        let suspends = settings.workers().is_some() || self.pinned.contains(&pool);
        for &limiter in self.observed[task].limiters.iter().rev() {
            let ResourceRole::Permits { is_one_object, .. } = self.roles[&limiter] else {
                continue;
            };
            let place = &self.observed[task].location.place;
            if settings.workers().is_some() && settings.pool.limits.queue != Limits::UNBOUNDED {
                let wait =
                    format!("{}, over a pool with a bounded queue", self.observed[limiter].name);
                let wait = Step::new("blocks_on", wait).with_comment(place);
                paths.iter_mut().for_each(|path| path.insert(0, wait.clone()));
                continue;
            }
            let acquire =
                Step::new("acquire", key(limiter)).flag("suspend", suspends).with_comment(place);
            let unlimited = if is_one_object { Vec::new() } else { paths.clone() };
            for path in &mut paths {
                let leaves = path.iter().position(|step| step.get("wait") == Some("callback"));
                path.insert(leaves.unwrap_or(path.len()), Step::new("release", key(limiter)));
                path.insert(0, acquire.clone());
            }
            paths.extend(unlimited);
        }
        paths
    }

    fn has_no_steps(&self, kind: Id) -> bool {
        self.paths(kind).iter().all(Vec::is_empty)
    }

    fn own_paths(&self, kind: Id) -> Paths {
        let mut paths: Paths =
            self.observed.paths[&kind].iter().flat_map(|it| self.variants(kind, it)).collect();
        let item = &self.observed[kind];
        let is_adopted = self.load.origin(kind).is_some();
        let is_needed = self.is_awaited(kind) || !self.load.has_own_threads(self.observed, kind);
        let is_unfinished =
            !item.is(Flag::Ended) && (item.is(Flag::Began) || item.is(Flag::Awaited));
        let is_skipped_stage = !item.follows.is_empty() && !item.is(Flag::Began);
        let is_endless_timer = self.load.origin(kind) == Some(LoadOrigin::Timer) && is_needed;
        if is_unfinished
            && is_needed
            && !is_skipped_stage
            && (!is_adopted || is_endless_timer)
            && item.pool.is_some()
        {
            let name = self.observed[kind].name.clone();
            let rest = Step::new(
                "blocks_on",
                format!("the rest of {name}, which never ended in the recording"),
            );
            paths.iter_mut().for_each(|path| path.push(rest.clone()));
        }
        paths.sort();
        paths.dedup();
        paths
    }

    fn is_awaited(&self, task: Id) -> bool {
        let is_latch_for = |role: &ResourceRole| matches!(role, ResourceRole::Children(children) if children.contains(&task));
        self.observed[task].is(Flag::Awaited) || self.roles.values().any(is_latch_for)
    }

    /// The steps of the stages that follow a task. A stage with no executor runs on the task's own
    /// thread. Any other stage becomes a child of the task.
    fn stages_after(&self, kind: Id) -> Vec<Step> {
        let (mut steps, mut callbacks) = (Vec::new(), Vec::new());
        for stage in self.observed.stages_after(kind) {
            if self.observed[stage].pool.is_none() {
                steps.extend(steps::any_of(self.paths(stage).to_vec()));
            } else if self.matters(stage) {
                steps.extend(self.admission(stage));
                steps.push(
                    Step::new("submit", key(stage))
                        .with_comment(&self.observed[stage].location.place),
                );
                let callback = Step::new("wait", "callback").with("for", key(stage));
                callbacks.extend(self.is_awaited(stage).then_some(callback));
            }
        }
        [steps, callbacks].concat()
    }

    /// Whether the scenario needs a task: the task can take part in a hang, or the application
    /// waits for it.
    fn matters(&self, task: Id) -> bool {
        let (observed, item) = (self.observed, &self.observed[task]);
        let Some(pool) = item.pool.filter(|_| !self.load.adopts(task)) else { return false };
        let is_applications = item.location.has_application() && !item.location.is_infrastructure;
        let is_active = |other: Id| {
            self.is_awaited(other) || observed.actions_of(other).any(|it| it.verb != Verb::End)
        };
        let crowds_others = observed[pool].settings().can_saturate()
            && observed
                .events
                .all(EventKind::Task)
                .any(|(id, other)| other.pool == Some(pool) && is_active(id));
        !self.has_no_steps(task)
            || crowds_others
            || self.is_awaited(task) && (is_applications || self.is_in_use(pool))
    }

    fn is_in_use(&self, pool: Id) -> bool {
        let mut tasks =
            self.observed.events.all(EventKind::Task).filter(|(_, task)| task.pool == Some(pool));
        tasks.any(|(id, _)| {
            self.observed.actions_of(id).any(|action| {
                action.verb != Verb::End && self.observed[action.id].location.has_application()
            })
        })
    }

    /// A `blocks_on` step for a submission of this task, if the pool's table cannot say all that
    /// the submission does.
    pub fn admission(&self, task: Id) -> Option<Step> {
        let id = self.observed[task].pool?;
        let pool = &self.observed[id];
        if pool.pool.is_some() && self.pinned.contains(&id) {
            return Some(Step::new(
                "blocks_on",
                format!("the carrier threads beneath {}", pool.name),
            ));
        }
        let is_private = pool.is(Flag::Private) && !self.has_no_steps(task);
        let private = is_private.then(|| "a pool that each request makes for itself".to_owned());
        Some(Step::new("blocks_on", pool.settings().custom_admission.clone().or(private)?))
    }

    /// Translates one path once for each choice of the resources of which the task has a private
    /// instance.
    fn variants(&self, kind: Id, path: &Path) -> Paths {
        let is_doubtful = |resource: &&Id| {
            matches!(
                self.roles.get(resource),
                Some(ResourceRole::Permits { is_one_object: false, .. })
            )
        };
        let nests = |action: &&Action| {
            action.verb == Verb::Lock && self.observed[action.id].open.contains(&action.object)
        };
        let twins: BTreeSet<_> = path.iter().filter(nests).map(|action| action.object).collect();
        let held =
            path.iter().flat_map(|action| &self.observed[action.id].open).filter(is_doubtful);
        let ambiguous: Vec<_> = held.copied().collect::<BTreeSet<_>>().into_iter().collect();
        if ambiguous.len() > MOST_AMBIGUOUS {
            let mut steps = PathWalker::new(self, kind, BTreeSet::new(), false).along(path);
            steps.insert(0, Step::new("blocks_on", "too many locks of which there may be several"));
            return vec![steps];
        }
        let mut paths = Vec::new();
        for choice in 0..1_usize << ambiguous.len() {
            let chosen = ambiguous.iter().enumerate().filter(|(bit, _)| choice >> bit & 1 == 1);
            let private_instances: BTreeSet<_> = chosen.map(|(_, &resource)| resource).collect();
            for is_swapped in [false, true].into_iter().take(1 + usize::from(!twins.is_empty())) {
                paths.push(
                    PathWalker::new(self, kind, private_instances.clone(), is_swapped).along(path),
                );
            }
        }
        paths
    }
}
