//! Groups threads into pools, and decides which of a pool's threads could run a queued task.

use std::rc::Rc;

use poolproof_check::scenario::Runtime;
use poolproof_diagnose::{Activity, Frame, Group, GroupKind, Layer, Wait};
use rustc_hash::FxHashMap;

use super::agent_report::AgentReport;
use super::stack::StackAnalysis;
use crate::dump::{Dump, Thread};
use crate::libraries::{IdleWorkers, Language, Libraries, PoolRules};

/// The threads of one pool, or other similar threads, before they become a [`Group`].
#[derive(Clone, Default)]
pub(super) struct ThreadSet<'a> {
    pub threads: Vec<usize>,
    pub kind: GroupKind,
    /// The pool's index in the agent's report.
    pub live: Option<usize>,
    name: String,
    rules: Option<&'a PoolRules>,
    /// Whether this set may contain several pools of the same kind, because the dump has no thread
    /// names.
    may_be_several: bool,
    /// Whether the workers' loop is the application's own code, so that no known frame identifies
    /// an idle worker.
    has_own_loop: bool,
}

/// Threads with equal keys belong to the same set. Each thread gets the first kind of key that is
/// available for it.
#[derive(PartialEq, Eq, Hash)]
enum SetKey<'a> {
    /// The index of the pool that the agent found the thread in.
    AgentReport(usize),
    /// The executor that the dump names as the thread's container.
    Executor(&'a str),
    /// The prefix of the thread's name, the label of its pool, and whether the thread is a worker.
    Name(&'a str, Option<&'a str>, bool),
    /// For a goroutine, its entry function and the function that started it.
    Start(&'a str, Option<&'a str>),
}

/// Partitions a dump's threads into sets.
pub(super) fn partition<'a>(
    dump: &Dump,
    analyses: &[Rc<StackAnalysis>],
    activities: &[Activity],
    libraries: &'a Libraries,
    live: Option<&AgentReport>,
) -> Vec<ThreadSet<'a>> {
    let language = dump.form.language();
    if language == Language::Go {
        return partition_goroutines(dump, analyses, activities);
    }
    let pools = live.iter().flat_map(|live| live.pools.iter().enumerate());
    let live_pools: FxHashMap<_, _> = pools
        .flat_map(|(index, pool)| pool.workers.iter().map(move |&id| (Some(id), index)))
        .collect();
    // An unnamed native thread inherits the main thread's name, so that name identifies no pool.
    let main = analyses.iter().position(|it| it.is_main && language == Language::Rust);
    let process = main.map_or("", |it| &dump.threads[it].name);
    let names: Vec<_> = dump
        .threads
        .iter()
        .map(|it| if it.name != process { split_name(&it.name) } else { ("", None) })
        .collect();

    // A `ThreadPoolExecutor`'s worker holds its own lock while it runs a task. That lock identifies
    // a busy worker even if its stack is truncated.
    let has_task = |it: &Thread| {
        it.holds.iter().any(|held| held.lock.class.ends_with("ThreadPoolExecutor$Worker"))
    };
    let shows_worker_locks = dump.threads.iter().any(has_task);
    let mut meanings = FxHashMap::default();
    let mut workers = FxHashMap::default();
    let mut rules = Vec::with_capacity(names.len());
    for ((thread, analysis), &(name, number)) in dump.threads.iter().zip(analyses).zip(&names) {
        let meaning =
            *meanings.entry(name).or_insert_with(|| libraries.meaning_of_thread(language, name));
        let pool = meaning
            .worker
            .filter(|_| number.is_some())
            .or(analysis.pool)
            .map(|it| libraries.pool(it));
        let is_cut_off = analysis.truncated
            && number.is_some()
            && (!shows_worker_locks || name.starts_with("ForkJoinPool"));
        let is_worker = pool.is_some() || has_task(thread) || is_cut_off;
        if is_worker && !name.is_empty() {
            let known = workers.entry(name).or_insert(pool);
            // Pools can share a name. The loop of this one is hidden in its idle workers too.
            if analysis.hides_loop {
                *known = pool;
            }
        }
        rules.push((pool, is_worker));
    }

    let mut indices = FxHashMap::default();
    let mut sets: Vec<ThreadSet> = Vec::new();
    for (index, (thread, analysis)) in dump.threads.iter().zip(analyses).enumerate() {
        let ((mut name, number), (mut pool, mut is_worker)) = (names[index], rules[index]);
        // The worker's loop may be missing because the stack is truncated or the compiler inlined
        // the loop. Such a thread is a worker if known workers have the same name prefix.
        let may_hide_loop = analysis.truncated
            || (language == Language::Rust && analysis.activity == Activity::Idle);
        if !is_worker
            && may_hide_loop
            && let Some(&theirs) = workers.get(name)
        {
            (pool, is_worker) = (theirs, true);
        }
        let label = pool.and_then(|it| it.label.as_deref());
        if pool.is_some_and(|it| it.renames_threads) {
            name = "";
        }
        let live = live_pools.get(&thread.id).copied().filter(|_| label.is_none());
        let executor = thread
            .container
            .as_deref()
            .filter(|it| is_worker && label.is_none() && it.contains("PoolExecutor@"));
        let key = live
            .map(SetKey::AgentReport)
            .or(executor.map(SetKey::Executor))
            .unwrap_or(SetKey::Name(name, label, is_worker));
        let at = *indices.entry(key).or_insert(sets.len());
        if at == sets.len() {
            let shown = label.filter(|_| name.is_empty() || number.is_none()).unwrap_or(name);
            let kind = match pool.map(|it| it.idle_workers) {
                Some(IdleWorkers::OwnQueue) => GroupKind::EventLoops,
                _ if is_worker || live.is_some() => GroupKind::Pool,
                _ => GroupKind::Threads,
            };
            let may_be_several = thread.name.is_empty() && language != Language::Rust;
            sets.push(ThreadSet {
                kind,
                live,
                name: shown.to_owned(),
                rules: pool,
                may_be_several,
                ..ThreadSet::default()
            });
        }
        let set = &mut sets[at];
        set.threads.push(index);
        let may_be_worker = || {
            analysis.stack.runs_task || meanings.get(name).is_some_and(|it| it.runs_task.is_some())
        };
        if set.kind == GroupKind::Threads && set.threads.len() > 1 && may_be_worker() {
            set.kind = GroupKind::PossiblePool;
        }
    }
    let named = sets.iter_mut().filter(|set| set.kind == GroupKind::Pool && set.live.is_none());
    let same_named: Vec<_> =
        named.filter_map(|pool| split_same_named_pool(pool, &names, activities)).collect();
    sets.extend(same_named);
    sets
}

/// Partitions goroutines into sets. Goroutines have no names, and Go has no standard pool, so
/// goroutines that the same code started in the same function may be a pool.
fn partition_goroutines<'a>(
    dump: &Dump,
    analyses: &[Rc<StackAnalysis>],
    activities: &[Activity],
) -> Vec<ThreadSet<'a>> {
    let mut indices = FxHashMap::default();
    let mut sets: Vec<ThreadSet> = Vec::new();
    for (index, (thread, analysis)) in dump.threads.iter().zip(analyses).enumerate() {
        let is_written = |it: &&Rc<Frame>| matches!(it.layer, Layer::Application | Layer::Library);
        let frames = &analysis.stack.frames;
        let entry = if analysis.serves {
            frames.last()
        } else {
            frames.iter().rfind(is_written).or(frames.last())
        };
        let name = entry.map_or("", |it| &it.name);
        let at =
            *indices.entry(SetKey::Start(name, thread.container.as_deref())).or_insert(sets.len());
        if at == sets.len() {
            sets.push(ThreadSet {
                name: name.rsplit('/').next().unwrap_or(name).to_owned(),
                ..ThreadSet::default()
            });
        }
        sets[at].threads.push(index);
    }
    for set in &mut sets {
        let first = &analyses[set.threads[0]];
        // A server or an `errgroup` starts a new goroutine for each piece of work, so these
        // goroutines are not a pool.
        if first.serves || first.is_main || first.stack.holds.contains(&Wait::Slot) {
            continue;
        }
        // There are two signs of a real pool. Either the loop has called a closure that was written
        // elsewhere, or a job is blocked submitting to the type that owns the loop.
        let runs_job = |&it: &usize| match &analyses[it].stack.app_frames[..] {
            [.., job, entry] => {
                job.is_lambda() && !entry.is_lambda() && job.enclosing() != entry.enclosing()
            }
            _ => false,
        };
        let submits_to_itself = |&it: &usize| {
            let stack = &analyses[it].stack;
            let innermost = stack.frames.iter().find(|it| it.layer == Layer::Application);
            let is_inside = innermost.zip(stack.app_frames.last()).is_some_and(|(call, entry)| {
                call.class() == entry.class()
                    && stack.app_frames.iter().any(|it| it.class() != entry.class())
            });
            is_inside && activities[it].waiting().is_some_and(|it| it.wait == Wait::Put)
        };
        if set
            .threads
            .iter()
            .any(|it| submits_to_itself(it) || (set.threads.len() > 1 && runs_job(it)))
        {
            set.kind = GroupKind::Pool;
        } else if set.threads.len() > 1 {
            set.kind = GroupKind::PossiblePool;
        }
        set.has_own_loop = true;
    }
    sets
}

impl ThreadSet<'_> {
    /// Turns the set into a group by deciding which threads could run a queued task. Also corrects
    /// the activities that depend on the state of the whole pool.
    pub fn into_group(
        self,
        analyses: &[Rc<StackAnalysis>],
        activities: &mut [Activity],
        live: Option<&AgentReport>,
    ) -> Group {
        let Self { threads: mut members, kind, rules, .. } = self;
        let all_threads = members.len();
        members.retain(|&it| activities[it] != Activity::Unavailable);
        let size = members.len();
        let serves_requests =
            rules.is_some_and(|it| it.is_server) || members.iter().any(|&it| analyses[it].serves);
        let wait = |activity: Activity| activity.waiting().map(|it| it.wait);

        // A server's workers that all wait for responses may have sent their requests to this same server.
        let callers: Vec<_> = members
            .iter()
            .copied()
            .filter(|&it| analyses[it].calls_out && activities[it] == Activity::Working)
            .collect();
        let is_full =
            members.iter().all(|&it| analyses[it].calls_out || activities[it].waiting().is_some());
        if serves_requests
            && kind.is_pool()
            && is_full
            && (callers.len() > 1 || kind == GroupKind::EventLoops)
        {
            callers
                .into_iter()
                .for_each(|it| activities[it] = Activity::waiting_for(Wait::Response));
        }

        // In a hand-written pool, a worker that takes from a queue is idle, provided that some
        // other worker is doing something else.
        let takes = |activity| wait(activity) == Some(Wait::Take);
        if (self.has_own_loop || kind == GroupKind::PossiblePool)
            && !members.iter().all(|&it| takes(activities[it]))
        {
            let idle: Vec<_> =
                members.iter().copied().filter(|&it| takes(activities[it])).collect();
            idle.into_iter().for_each(|it| activities[it] = Activity::Idle);
        }

        // Some pools starve although they have free threads: an event loop has its own queue, and a
        // dispatcher may limit how many threads run. Remove the threads that cannot help from the
        // members.
        let is_blocked = |&it: &usize| wait(activities[it]).is_some_and(|it| !it.is_for_holder());
        let blocked = members.iter().filter(|it| is_blocked(it)).count();
        let has_spares =
            self.may_be_several || rules.is_some_and(|it| it.idle_workers == IdleWorkers::Spare);
        let limit = if kind == GroupKind::EventLoops {
            Some(1)
        } else {
            rules.and_then(|it| it.starved_at)
        };
        if limit.is_some_and(|limit| blocked >= limit.max(1)) {
            members.retain(is_blocked);
        } else if has_spares && blocked > 1 {
            members.retain(|&it| activities[it] != Activity::Idle);
        }

        let runtime = rules.and_then(|it| it.kind);
        Group {
            name: self.name,
            members,
            size,
            kind,
            serves_requests,
            runtime: runtime.or((kind == GroupKind::Carriers).then_some(Runtime::VirtualCarriers)),
            settings: self.live.and_then(|pool| Some(live?.pools.get(pool)?.settings(all_threads))),
        }
    }
}

/// Splits a set that contains two pools with the same name prefix. If the waiting threads are
/// numbered consecutively from 0 or 1, and a free thread repeats the first number, the waiting
/// threads form a separate pool. That pool is returned.
fn split_same_named_pool<'a>(
    pool: &mut ThreadSet<'a>,
    names: &[(&str, Option<u64>)],
    activities: &[Activity],
) -> Option<ThreadSet<'a>> {
    let number = |&thread: &usize| names[thread].1;
    let (waiting, free): (Vec<_>, Vec<_>) =
        pool.threads.iter().partition(|&&thread| activities[thread].waiting().is_some());
    let mut numbers: Vec<_> = waiting.iter().map(number).collect::<Option<_>>()?;
    numbers.sort_unstable();
    let first = *numbers.first().filter(|&&first| first <= 1)?;
    let whole = numbers.iter().copied().eq((first..).take(numbers.len()));
    (whole && free.iter().any(|thread| number(thread) == Some(first))).then(|| {
        pool.threads = free;
        ThreadSet { threads: waiting, ..pool.clone() }
    })
}

/// Splits a thread's name into its prefix and its number. Any text that a task has appended after
/// the number is dropped.
fn split_name(name: &str) -> (&str, Option<u64>) {
    let appended = name
        .as_bytes()
        .windows(2)
        .position(|pair| pair[0].is_ascii_digit() && matches!(pair[1], b' ' | b'['));
    let kept = &name[..appended.map_or(name.len(), |digit| digit + 1)];
    let numbered = kept.trim_end_matches(|c: char| !c.is_ascii_digit());
    let prefix = numbered.trim_end_matches(|c: char| c.is_ascii_digit());
    // The digit of "s3-upload" is part of a word.
    let in_word = numbered.len() < kept.len() && prefix.ends_with(char::is_alphabetic);
    if prefix.is_empty() || in_word {
        (name, None)
    } else {
        (prefix, numbered[prefix.len()..].parse().ok())
    }
}
