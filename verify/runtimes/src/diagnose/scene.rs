//! The threads of one dump, each with its activity, its code and its group.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::activity::{Activity, Wait, Waiting};
use super::code::Code;
use super::groups::{self, Group, Member};
use super::live::{Live, LivePool, LiveThread};
use crate::dump::{Dump, Thread};

/// A carrier that has run for more than this share of its life is taken to be running still.
const BUSY: f64 = 1.0 / 3.0;

pub(super) struct Scene<'a> {
    pub threads: &'a [Thread],
    pub activity: Vec<Activity>,
    /// Threads with equal stacks share one.
    pub code: Vec<Rc<Code<'a>>>,
    pub groups: Vec<Group>,
    pub group_of: Vec<usize>,
    /// The group that carries virtual threads.
    pub carriers: Option<usize>,
    pub live: Option<&'a Live>,
    /// What the agent says of each thread.
    pub facts: Vec<Option<&'a LiveThread>>,
}

impl<'a> Scene<'a> {
    pub fn new(dump: &'a Dump, live: Option<&'a Live>) -> Self {
        let threads = &dump.threads[..];
        let (mut stacks, mut key) = (FxHashMap::default(), Vec::new());
        let code_of = |thread: &'a Thread| {
            key.clear();
            key.extend(thread.stack.iter().map(Rc::as_ptr));
            stacks.get(&key).cloned().unwrap_or_else(|| {
                Rc::clone(stacks.entry(key.clone()).or_insert(Rc::new(Code::of(&thread.stack))))
            })
        };
        let code: Vec<_> = threads.iter().map(code_of).collect();
        let by_id: FxHashMap<_, _> =
            live.iter().flat_map(|it| &it.threads).map(|it| (Some(it.id), it)).collect();
        let facts: Vec<_> = threads.iter().map(|thread| by_id.get(&thread.id).copied()).collect();
        let mut activities = FxHashMap::default();
        let mut activity_of = |thread: &Thread, code: &Rc<Code<'a>>| {
            let key = (
                Rc::as_ptr(code),
                thread.state,
                thread.initializing.is_some(),
                thread.truncated,
                thread.is_virtual,
            );
            *activities.entry(key).or_insert_with(|| Activity::of(thread))
        };
        let activity = (threads.iter().zip(&code).zip(&facts))
            .map(|((thread, code), facts)| match activity_of(thread, code) {
                Activity::Waiting(_) if live.is_some() && facts.is_none_or(|it| it.moved) => {
                    Activity::Working
                }
                // A library's own loop, such as that of a pool which is not known by name.
                Activity::Waiting(Waiting { wait: Wait::Take | Wait::Condition, .. })
                    if code.own.is_empty() && !(thread.truncated && has_task(thread)) =>
                {
                    Activity::Idle
                }
                activity => activity,
            })
            .collect();
        let mut scene = Self {
            threads,
            activity,
            code,
            groups: Vec::new(),
            group_of: Vec::new(),
            carriers: None,
            live,
            facts,
        };
        scene.groups = groups::group(threads, &scene.members());
        scene.seat_virtual_threads();
        scene.group_of = vec![0; threads.len()];
        for (index, group) in scene.groups.iter_mut().enumerate() {
            group.members.iter().for_each(|&thread| scene.group_of[thread] = index);
        }
        for group in &mut scene.groups {
            let is_absent = |thread: &mut usize| scene.activity[*thread] == Activity::Absent;
            group.absent = group.members.extract_if(.., is_absent).count();
        }
        scene
    }

    fn members(&self) -> Vec<Member> {
        let pools = self.live.iter().flat_map(|live| live.pools.iter().enumerate());
        let pool_of: FxHashMap<_, _> = pools
            .flat_map(|(index, pool)| pool.workers.iter().map(move |&id| (Some(id), index)))
            .collect();
        let locks_tell = self.threads.iter().any(has_task);
        let may_be_worker = |thread: &Thread| {
            let numbered = thread.name.ends_with(|c: char| c.is_ascii_digit());
            thread.truncated
                && numbered
                && (!locks_tell
                    || ["qtp", "ForkJoinPool"].iter().any(|it| thread.name.starts_with(it)))
        };
        let member = |(index, thread): (usize, &Thread)| Member {
            is_worker: self.code[index].is_worker || has_task(thread) || may_be_worker(thread),
            is_waiting: self.waiting(index).is_some(),
            live_pool: pool_of.get(&thread.id).copied(),
        };
        self.threads.iter().enumerate().map(member).collect()
    }

    /// Finds the carriers. Where virtual threads are listed apart, those that are pinned take their carriers' places.
    fn seat_virtual_threads(&mut self) {
        let has = |thread: usize, end| {
            self.threads[thread].stack.iter().any(|frame| frame.name.ends_with(end))
        };
        let carries = |group: &Group| {
            group.members.iter().take(4).any(|&it| has(it, "VirtualThread.runContinuation"))
        };
        let is_unseen =
            |activity: Activity| activity.waiting().is_some_and(|it| it.wait == Wait::Unseen);
        self.carriers = self.groups.iter().position(|group| {
            group.members.iter().any(|&it| is_unseen(self.activity[it])) || carries(group)
        });
        let Some(carriers) = self.carriers else { return };
        let virtuals = || {
            (0..self.threads.len())
                .filter(|&it| !self.code[it].is_worker && has(it, "VirtualThread.run"))
        };
        let mut pinned: Vec<_> = virtuals()
            .filter(|&it| self.waiting(it).is_some() && has(it, ".parkOnCarrierThread"))
            .collect();
        // JDK 21 gives no states. One that stands at the door of a method in which another is pinned is blocked there.
        let inside = |top: &str| {
            pinned.iter().take(8).any(|&it| self.code[it].own.iter().any(|frame| frame.name == top))
        };
        let at_door = |&it: &usize| {
            self.threads[it].state.is_none() && inside(&self.threads[it].stack[0].name)
        };
        let blocked: Vec<_> = virtuals().filter(at_door).collect();
        let listed = virtuals().next().is_some();
        for &thread in &blocked {
            self.activity[thread] = Activity::Waiting(Waiting {
                wait: Wait::Condition,
                timed: false,
                compensated: false,
            });
        }
        pinned.extend(blocked);

        let mut seats = pinned.len();
        for &carrier in &self.groups[carriers].members {
            let Thread { cpu, age, .. } = self.threads[carrier];
            if !is_unseen(self.activity[carrier]) {
                continue;
            } else if seats > 0 {
                seats -= 1;
                self.activity[carrier] = Activity::Absent;
            } else if listed || cpu.zip(age).is_some_and(|(cpu, age)| cpu / 1e3 > BUSY * age) {
                self.activity[carrier] = Activity::Working;
            }
        }
        pinned.sort_unstable();
        self.groups
            .iter_mut()
            .for_each(|group| group.members.retain(|it| pinned.binary_search(it).is_err()));
        self.groups[carriers].members.extend(pinned);
        self.groups[carriers].is_pool = true;
    }

    pub fn waiting(&self, thread: usize) -> Option<Waiting> {
        self.activity[thread].waiting()
    }

    /// The threads that wait, and how.
    pub fn waiters(&self) -> impl Iterator<Item = (usize, Waiting)> {
        (0..self.threads.len()).filter_map(|thread| Some((thread, self.waiting(thread)?)))
    }

    /// The threads that need no other.
    pub fn working(&self) -> impl Iterator<Item = usize> {
        (0..self.threads.len()).filter(|&thread| self.activity[thread] == Activity::Working)
    }

    pub fn is_worker(&self, thread: usize) -> bool {
        self.groups[self.group_of[thread]].is_pool
    }

    pub fn live_pool(&self, group: usize) -> Option<&'a LivePool> {
        self.live?.pools.get(self.groups[group].live?)
    }

    /// Whether its threads all wait, and as far as is known no other will join them.
    pub fn is_exhausted(&self, group: usize) -> bool {
        let Group { members, absent, .. } = &self.groups[group];
        let spares = |&thread: &usize| self.waiting(thread).is_some_and(|it| it.compensated);
        let grows = |pool: &LivePool| {
            let has_grown = pool.workers.len() > members.len() + absent;
            has_grown || pool.grows_now() || (pool.queued == 0 && members.iter().any(spares))
        };
        !members.is_empty()
            && members.iter().all(|&it| self.waiting(it).is_some())
            && !self.live_pool(group).is_some_and(grows)
    }

    /// Whether a group is a web server's, which takes its tasks from the network and not from its own workers.
    pub fn serves_requests(&self, group: usize) -> bool {
        let Group { name, members, .. } = &self.groups[group];
        name.starts_with("qtp")
            || name.ends_with("-exec-") && (name.starts_with("http") || name.starts_with("ajp"))
            || members.iter().any(|&thread| self.code[thread].serves_requests)
    }
}

/// A `ThreadPoolExecutor`'s worker holds its own lock while it has a task.
fn has_task(thread: &Thread) -> bool {
    thread.holds.iter().any(|lock| lock.class.ends_with("ThreadPoolExecutor$Worker"))
}
