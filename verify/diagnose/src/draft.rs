//! Builds a draft scenario from the causes of a hang. Every value that was not observed is marked
//! as a guess.
//!
//! Causes that behave alike form a [`CauseGroup`], which becomes one kind of task or client. That
//! kind acquires what its threads hold. It then either acquires what they are waiting for, or
//! submits subtasks and waits for them.

use poolproof_check::scenario::{
    self, Amount, Blocking, Kind, KindId, Permit, PermitId, PoolId, Runtime, Scenario, Step,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::links::{EdgeReason, ThreadGraph};
use crate::{Group, GroupKind, Lock, Role, Snapshot, Wait, without_package};

/// The maximum number of cause groups in a draft, which keeps the draft short enough to read.
const MAX_CAUSE_GROUPS: usize = 24;

/// Identifies a resource that threads hold and wait for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ResourceId<'a> {
    Lock(&'a Lock),
    /// A resource that the dump does not identify, such as a connection pool. The value is its node
    /// in the wait-for graph.
    Node(usize),
}

/// Causes that wait at the same line, and that hold and want the same resources.
struct CauseGroup<'a> {
    threads: Vec<usize>,
    holds: Vec<ResourceId<'a>>,
    wants: Option<ResourceId<'a>>,
}

struct Draft<'a> {
    snapshot: &'a Snapshot,
    links: &'a ThreadGraph,
    scenario: Scenario,
    pools: FxHashMap<usize, PoolId>,
    permits: FxHashMap<ResourceId<'a>, PermitId>,
}

/// Returns the draft, or `None` if there are no causes.
pub(crate) fn of(
    snapshot: &Snapshot,
    links: &ThreadGraph,
    roles: &[Option<Role>],
) -> Option<Scenario> {
    let cause_groups = cause_groups(snapshot, links, roles);
    let mut draft = Draft {
        snapshot,
        links,
        scenario: Scenario { language: snapshot.language, ..Scenario::default() },
        pools: FxHashMap::default(),
        permits: FxHashMap::default(),
    };
    // Declare one kind for each cause group first, so that the kind's id equals the group's index.
    cause_groups.iter().for_each(|cause_group| draft.declare(cause_group));
    for (kind, cause_group) in cause_groups.iter().enumerate() {
        draft.scenario.kinds[kind].steps = draft.steps(kind, cause_group, &cause_groups);
    }
    let is_child = |kind| {
        draft.scenario.kinds.iter().any(|parent| parent.children().any(|child| child == kind))
    };
    let roots: Vec<_> =
        cause_groups.iter().enumerate().filter(|&(kind, _)| !is_child(kind)).collect();
    let is_outside = |&thread: &usize| {
        roles[thread] == Some(Role::Victim)
            && snapshot.waiting(thread).is_some_and(|it| it.wait == Wait::Future)
    };
    let callers = (0..roles.len()).filter(is_outside).count();
    let causes: usize = roots.iter().map(|(_, cause_group)| cause_group.threads.len()).sum();
    for (kind, cause_group) in roots {
        draft.load(kind, cause_group, (callers * cause_group.threads.len()).div_ceil(causes));
    }
    (!cause_groups.is_empty()).then_some(draft.scenario)
}

/// Groups the causes by their pool, their source line, and the resources that they hold and want.
fn cause_groups<'a>(
    snapshot: &'a Snapshot,
    links: &ThreadGraph,
    roles: &[Option<Role>],
) -> Vec<CauseGroup<'a>> {
    let causes = || (0..roles.len()).filter(|&thread| roles[thread] == Some(Role::Cause));
    let wants = |thread: usize| {
        let node = ResourceId::Node(links.graph.nodes[thread].next[0]);
        match links.reason[thread] {
            Some(EdgeReason::Holder) => {
                Some(snapshot.threads[thread].waits_on.as_ref().map_or(node, ResourceId::Lock))
            }
            Some(EdgeReason::Permits) => Some(node),
            _ => None,
        }
    };
    let (mut holds, mut seen) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
    for (thread, resource) in causes().filter_map(|thread| Some((thread, wants(thread)?))) {
        let next = &links.graph.nodes[thread].next;
        let holders = if next[0] < roles.len() { next } else { &links.graph.nodes[next[0]].next };
        if seen.insert(resource) {
            holders.iter().for_each(|&holder| holds.entry(holder).or_default().push(resource));
        }
    }
    let mut index = FxHashMap::default();
    let mut cause_groups: Vec<CauseGroup> = Vec::new();
    for thread in causes() {
        let (holds, wants) = (holds.remove(&thread).unwrap_or_default(), wants(thread));
        let pool = wants
            .is_none()
            .then(|| links.graph.nodes[thread].next[0])
            .filter(|&node| node >= roles.len());
        let key =
            (snapshot.group_of(thread), &snapshot.stack(thread).site, holds.clone(), wants, pool);
        let at = *index.entry(key).or_insert(cause_groups.len());
        if at == cause_groups.len() && at < MAX_CAUSE_GROUPS {
            cause_groups.push(CauseGroup { threads: Vec::new(), holds, wants });
        }
        cause_groups
            .get_mut(at)
            .into_iter()
            .for_each(|cause_group| cause_group.threads.push(thread));
    }
    cause_groups
}

impl<'a> Draft<'a> {
    /// Adds the kind for a cause group, still without steps, and the pool and the permit that it
    /// needs.
    fn declare(&mut self, cause_group: &CauseGroup<'a>) {
        let thread = cause_group.threads[0];
        let group = self.snapshot.group_of(thread);
        let site = self.snapshot.stack(thread).app_frames.first().map(|site| site.enclosing());
        let name = site.map_or("work".to_owned(), |(class, method)| {
            format!("{}-{method}", without_package(class))
        });
        let needs_own_group = self.links.graph.nodes[thread].next == [self.links.group_node(group)];
        let is_task = (self.snapshot.is_worker(thread) || needs_own_group)
            && (cause_group.wants.is_none() || !self.snapshot.groups[group].serves_requests);
        let role = match is_task {
            true => scenario::Role::Task { pool: self.pool(group) },
            false => scenario::Role::Client {
                count: self.snapshot.groups[group].members.len() as u64,
                rounds: None,
            },
        };
        self.kind(&name, role, Vec::new());
        if let Some(resource) = cause_group.wants {
            self.permit(resource, thread);
        }
    }

    /// Returns the steps of a cause group's kind. This may add a kind for its subtasks.
    fn steps(
        &mut self,
        kind: KindId,
        cause_group: &CauseGroup<'a>,
        cause_groups: &[CauseGroup],
    ) -> Vec<Step> {
        let thread = cause_group.threads[0];
        let waiting = self.snapshot.waiting(thread).expect("a cause waits");
        let blocking = Blocking { timeout: waiting.timed, ..Blocking::PLAIN };
        let mut steps: Vec<_> = cause_group
            .holds
            .iter()
            .filter_map(|held| self.permits.get(held).copied())
            .map(Step::acquire)
            .collect();
        if let Some(resource) = &cause_group.wants {
            steps.push(Step::Acquire {
                permit: self.permits[resource],
                count: Amount::Exactly(1),
                finally: true,
                blocking,
            });
            return steps;
        }

        let node = self.links.graph.nodes[thread].next[0];
        let target = if node < self.snapshot.threads.len() {
            node
        } else {
            self.links.graph.nodes[node].next[0]
        };
        let group = self.snapshot.group_of(target);
        let (name, reason) = (self.scenario.kinds[kind].name.clone(), &self.links.reason[thread]);
        let is_subtask = |&kind: &usize| {
            let is_task =
                self.scenario.pool_of(kind).is_some() && cause_groups[kind].wants.is_some();
            is_task
                && matches!(reason, Some(EdgeReason::Runner | EdgeReason::Subtasks))
                && cause_groups[kind].threads.contains(&target)
        };
        let (child, count) = match (0..cause_groups.len()).find(is_subtask) {
            Some(child) => {
                let is_alike = |&&it: &&usize| {
                    self.snapshot.stack(it).site == self.snapshot.stack(target).site
                };
                (child, self.snapshot.groups[group].members.iter().filter(is_alike).count())
            }
            None => {
                let role = scenario::Role::Task { pool: self.pool(group) };
                (
                    self.kind(&format!("{name}-subtask"), role, Vec::new()),
                    self.queued(group, thread),
                )
            }
        };
        let count = count.div_ceil(cause_group.threads.len()).max(1);
        self.guess(format!("that {name} submits {count} at a time"));
        if waiting.wait != Wait::Future
            || !matches!(reason, Some(EdgeReason::Queued(_) | EdgeReason::Runner))
        {
            self.guess(format!("that {name} waits for {}", self.scenario.kinds[child].name));
        }
        steps.extend([
            Step::submit(child, count as u64),
            Step::Wait { how: scenario::Wait::Get, only: None, blocking },
        ]);
        steps
    }

    /// Counts the queued tasks that have the same class as the task which `thread` waits for. Tasks
    /// that threads at other source lines wait for are subtracted.
    fn queued(&self, group: usize, thread: usize) -> usize {
        let (Self { snapshot, links, .. }, reason) = (self, &self.links.reason[thread]);
        let (Some(pool), Some(EdgeReason::Queued(class))) = (snapshot.settings(group), reason)
        else {
            return 0;
        };
        let alike: usize =
            pool.tasks.iter().filter(|kind| kind.class == *class).map(|kind| kind.count).sum();
        let is_other = |&it: &usize| {
            links.reason[it] == *reason && snapshot.stack(it).site != snapshot.stack(thread).site
        };
        alike.saturating_sub((0..snapshot.threads.len()).filter(is_other).count())
    }

    /// Adds the load for a kind that no other kind submits. A task gets a client table that submits
    /// it. In either case the number of clients is a guess.
    fn load(&mut self, kind: KindId, cause_group: &CauseGroup, callers: usize) {
        let mut clients = kind;
        if self.scenario.pool_of(kind).is_some() {
            let role = scenario::Role::Client {
                count: callers.max(cause_group.threads.len()) as u64,
                rounds: None,
            };
            clients = self.kind(
                "request",
                role,
                vec![Step::submit(kind, 1), Step::wait(scenario::Wait::Get)],
            );
        }
        self.guess(format!("clients.{}.count", self.scenario.kinds[clients].name));
    }

    /// Returns the scenario's pool for a group of threads, and adds the pool on first use.
    fn pool(&mut self, group: usize) -> PoolId {
        if let Some(&pool) = self.pools.get(&group) {
            return pool;
        }
        let name = unique(
            &self.snapshot.groups[group].name,
            self.scenario.pools.iter().map(|pool| &pool.name),
        );
        let Group { members, runtime, settings, kind, .. } = &self.snapshot.groups[group];
        let size = members.len().max(1);
        let (pool, guesses): (_, &[_]) = match (settings, runtime) {
            (Some(settings), _) => {
                (scenario::Pool { name, ..settings.pool.clone() }, settings.guesses)
            }
            (None, Some(runtime)) => (runtime.pool(name, size), &["core"]),
            (None, None) if *kind == GroupKind::EventLoops => {
                (Runtime::Netty.pool(name, size), &["core"])
            }
            (None, None) => {
                let pool = scenario::Pool { runtime: None, ..Runtime::Fixed.pool(name, size) };
                (pool, &["core", "max", "queue", "policy"])
            }
        };
        guesses.iter().for_each(|key| self.guess(format!("pools.{}.{key}", pool.name)));
        self.scenario.pools.push(pool);
        *self.pools.entry(group).or_insert(self.scenario.pools.len() - 1)
    }

    /// Adds a permit for a resource, unless the resource already has one.
    fn permit(&mut self, resource: ResourceId<'a>, waiter: usize) {
        if self.permits.contains_key(&resource) {
            return;
        }
        let wait = self.snapshot.waiting(waiter).expect("a cause waits").wait;
        let name = match resource {
            ResourceId::Lock(lock) if wait == Wait::Monitor => without_package(&lock.class),
            _ => wait.resource(),
        };
        let name = unique(name, self.scenario.permits.iter().map(|permit| &permit.name));
        let count = match (wait, self.snapshot.connections) {
            (Wait::Connection, Some(size)) => size,
            (Wait::Monitor | Wait::Lock | Wait::Initializer | Wait::Load, _) => 1,
            _ => {
                self.guess(format!("permits.{name}"));
                self.links.graph.nodes[self.links.graph.nodes[waiter].next[0]].next.len() as u64
            }
        };
        if self.links.reason[waiter] == Some(EdgeReason::Permits) {
            self.guess(format!("who holds {name}"));
        }
        self.permits.insert(resource, self.scenario.permits.len());
        self.scenario.permits.push(Permit { name, count });
    }

    fn kind(&mut self, name: &str, role: scenario::Role, steps: Vec<Step>) -> KindId {
        let name = unique(name, self.scenario.kinds.iter().map(|kind| &kind.name));
        self.scenario.kinds.push(Kind { name, role, steps });
        self.scenario.kinds.len() - 1
    }

    fn guess(&mut self, what: String) {
        self.scenario.source.guesses.push(what);
    }
}

/// Derives a name that is not yet taken and needs no quotes in TOML or in `--set`.
fn unique<'a>(name: &str, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = if words.is_empty() {
        "unnamed".to_owned()
    } else {
        words.join("-").chars().take(80).collect()
    };
    let mut candidates =
        std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}-{number}")));
    candidates.find(|candidate| !taken.clone().any(|it| it == candidate)).unwrap_or_default()
}
