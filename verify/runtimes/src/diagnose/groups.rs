//! Which threads belong together, and which of them could take a task that another waits for.

use std::rc::Rc;

use poolproof_check::scenario::Runtime;
use poolproof_diagnose::{Activity, Frame, Group, GroupKind, Layer, Wait};
use rustc_hash::FxHashMap;

use super::live::Live;
use super::stack::Reading;
use crate::dump::{Dump, Thread};
use crate::libraries::{IdleWorkers, Language, Libraries, PoolRules};

/// The threads of one pool, or other threads that are alike.
#[derive(Clone, Default)]
pub(super) struct Set<'a> {
    pub threads: Vec<usize>,
    pub kind: GroupKind,
    /// Its index among the pools that the agent has reported.
    pub live: Option<usize>,
    name: String,
    rules: Option<&'a PoolRules>,
    /// The dump has no thread names, so this may be several pools of one kind.
    may_be_several: bool,
    /// The workers' loop is the application's own code, so no known frame shows that a worker is idle.
    has_own_loop: bool,
}

/// The best evidence that two threads belong together.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Live(usize),
    Executor(&'a str),
    /// What their names begin with, their pool's label, and whether they are workers.
    Name(&'a str, Option<&'a str>, bool),
    /// The function that they began in, and the function that started them.
    Start(&'a str, Option<&'a str>),
}

pub(super) fn sort<'a>(
    dump: &Dump,
    readings: &[Rc<Reading>],
    activities: &[Activity],
    libraries: &'a Libraries,
    live: Option<&Live>,
) -> Vec<Set<'a>> {
    let language = dump.form.language();
    if language == Language::Go {
        return sort_goroutines(dump, readings, activities);
    }
    let pools = live.iter().flat_map(|live| live.pools.iter().enumerate());
    let live_pools: FxHashMap<_, _> = pools
        .flat_map(|(index, pool)| pool.workers.iter().map(move |&id| (Some(id), index)))
        .collect();
    // A native thread that was given no name has that of the main thread.
    let main = readings.iter().position(|it| it.is_main && language == Language::Rust);
    let process = main.map_or("", |it| &dump.threads[it].name);
    let names: Vec<_> = dump
        .threads
        .iter()
        .map(|it| if it.name != process { split_name(&it.name) } else { ("", None) })
        .collect();

    // A `ThreadPoolExecutor`'s worker holds its own lock while it has a task, which shows even in a short stack.
    let has_task = |it: &Thread| {
        it.holds.iter().any(|held| held.lock.class.ends_with("ThreadPoolExecutor$Worker"))
    };
    let locks_tell = dump.threads.iter().any(has_task);
    let mut meanings = FxHashMap::default();
    let mut workers = FxHashMap::default();
    let mut rules = Vec::with_capacity(names.len());
    for ((thread, reading), &(name, number)) in dump.threads.iter().zip(readings).zip(&names) {
        let meaning =
            *meanings.entry(name).or_insert_with(|| libraries.meaning_of_thread(language, name));
        let pool = meaning
            .worker
            .filter(|_| number.is_some())
            .or(reading.pool)
            .map(|it| libraries.pool(it));
        let is_cut_off = reading.truncated
            && number.is_some()
            && (!locks_tell || name.starts_with("ForkJoinPool"));
        let is_worker = pool.is_some() || has_task(thread) || is_cut_off;
        if is_worker && !name.is_empty() {
            workers.entry(name).or_insert(pool);
        }
        rules.push((pool, is_worker));
    }

    let mut indices = FxHashMap::default();
    let mut sets: Vec<Set> = Vec::new();
    for (index, (thread, reading)) in dump.threads.iter().zip(readings).enumerate() {
        let ((mut name, number), (mut pool, mut is_worker)) = (names[index], rules[index]);
        // A stack that is cut off, or whose loop the compiler has inlined, is a worker's if workers have its name.
        let may_hide_loop =
            reading.truncated || (language == Language::Rust && reading.activity == Activity::Idle);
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
            .map(Key::Live)
            .or(executor.map(Key::Executor))
            .unwrap_or(Key::Name(name, label, is_worker));
        let at = *indices.entry(key).or_insert(sets.len());
        if at == sets.len() {
            let shown = label.filter(|_| name.is_empty() || number.is_none()).unwrap_or(name);
            let kind = match pool.map(|it| it.idle_workers) {
                Some(IdleWorkers::OwnQueue) => GroupKind::EventLoops,
                _ if is_worker || live.is_some() => GroupKind::Pool,
                _ => GroupKind::Threads,
            };
            let may_be_several = thread.name.is_empty() && language != Language::Rust;
            sets.push(Set {
                kind,
                live,
                name: shown.to_owned(),
                rules: pool,
                may_be_several,
                ..Set::default()
            });
        }
        let set = &mut sets[at];
        set.threads.push(index);
        let may_be_worker =
            || reading.stack.runs_task || meanings.get(name).is_some_and(|it| it.runs_task);
        if set.kind == GroupKind::Threads && set.threads.len() > 1 && may_be_worker() {
            set.kind = GroupKind::PossiblePool;
        }
    }
    let named = sets.iter_mut().filter(|set| set.kind == GroupKind::Pool && set.live.is_none());
    let twins: Vec<_> = named.filter_map(|pool| split_twin(pool, &names, activities)).collect();
    sets.extend(twins);
    sets
}

/// Goroutines have no names and their pools no common loop, so those that were started alike may be a pool.
fn sort_goroutines<'a>(
    dump: &Dump,
    readings: &[Rc<Reading>],
    activities: &[Activity],
) -> Vec<Set<'a>> {
    let mut indices = FxHashMap::default();
    let mut sets: Vec<Set> = Vec::new();
    for (index, (thread, reading)) in dump.threads.iter().zip(readings).enumerate() {
        let is_written = |it: &&Rc<Frame>| matches!(it.layer, Layer::Application | Layer::Library);
        let frames = &reading.stack.frames;
        let entry = if reading.serves {
            frames.last()
        } else {
            frames.iter().rfind(is_written).or(frames.last())
        };
        let name = entry.map_or("", |it| &it.name);
        let at =
            *indices.entry(Key::Start(name, thread.container.as_deref())).or_insert(sets.len());
        if at == sets.len() {
            sets.push(Set {
                name: name.rsplit('/').next().unwrap_or(name).to_owned(),
                ..Set::default()
            });
        }
        sets[at].threads.push(index);
    }
    for set in &mut sets {
        let first = &readings[set.threads[0]];
        // A server and a group of tasks start a goroutine for each piece of work.
        if first.serves || first.is_main || first.stack.holds.contains(&Wait::Slot) {
            continue;
        }
        // A worker's loop calls a closure that was written elsewhere, and a job may submit to the loop's own type.
        let runs_job = |&it: &usize| match &readings[it].stack.own[..] {
            [.., job, entry] => {
                job.is_lambda() && !entry.is_lambda() && job.enclosing() != entry.enclosing()
            }
            _ => false,
        };
        let submits_to_itself = |&it: &usize| {
            let stack = &readings[it].stack;
            let innermost = stack.frames.iter().find(|it| it.layer == Layer::Application);
            let is_inside = innermost.zip(stack.own.last()).is_some_and(|(call, entry)| {
                call.class() == entry.class()
                    && stack.own.iter().any(|it| it.class() != entry.class())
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

impl Set<'_> {
    /// Decides which of the threads could take a task, and corrects the activities that depend on the whole pool.
    pub fn into_group(
        self,
        readings: &[Rc<Reading>],
        activities: &mut [Activity],
        live: Option<&Live>,
    ) -> Group {
        let Self { threads: mut members, kind, rules, .. } = self;
        let all_threads = members.len();
        members.retain(|&it| activities[it] != Activity::Absent);
        let size = members.len();
        let serves_requests =
            rules.is_some_and(|it| it.is_server) || members.iter().any(|&it| readings[it].serves);
        let wait = |activity: Activity| activity.waiting().map(|it| it.wait);

        // A server's workers that all wait for responses may have sent their requests to this same server.
        let callers: Vec<_> = members
            .iter()
            .copied()
            .filter(|&it| readings[it].calls_out && activities[it] == Activity::Working)
            .collect();
        let is_full =
            members.iter().all(|&it| readings[it].calls_out || activities[it].waiting().is_some());
        if serves_requests
            && kind.is_pool()
            && is_full
            && (callers.len() > 1 || kind == GroupKind::EventLoops)
        {
            callers
                .into_iter()
                .for_each(|it| activities[it] = Activity::waiting_for(Wait::Response));
        }

        // Where the loop is the application's own, a worker that takes from a queue while others do not is idle.
        let takes = |activity| wait(activity) == Some(Wait::Take);
        if (self.has_own_loop || kind == GroupKind::PossiblePool)
            && !members.iter().all(|&it| takes(activities[it]))
        {
            let idle: Vec<_> =
                members.iter().copied().filter(|&it| takes(activities[it])).collect();
            idle.into_iter().for_each(|it| activities[it] = Activity::Idle);
        }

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

        let named = |name: &String| Runtime::ALL.into_iter().find(|it| it.name() == name);
        let runtime = rules.and_then(|it| named(it.kind.as_ref()?));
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

/// Two pools with one prefix repeat names. If the threads that wait are numbered 1 to n, they are one of those pools.
fn split_twin<'a>(
    pool: &mut Set<'a>,
    names: &[(&str, Option<u64>)],
    activities: &[Activity],
) -> Option<Set<'a>> {
    let number = |&thread: &usize| names[thread].1;
    let (waiting, free): (Vec<_>, Vec<_>) =
        pool.threads.iter().partition(|&&thread| activities[thread].waiting().is_some());
    let mut numbers: Vec<_> = waiting.iter().map(number).collect::<Option<_>>()?;
    numbers.sort_unstable();
    let first = *numbers.first().filter(|&&first| first <= 1)?;
    let whole = numbers.iter().copied().eq((first..).take(numbers.len()));
    (whole && free.iter().any(|thread| number(thread) == Some(first))).then(|| {
        pool.threads = free;
        Set { threads: waiting, ..pool.clone() }
    })
}

/// A name up to the thread's number, and that number. What a task has appended to it is dropped.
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
