//! Which threads belong together.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::dump::Thread;

/// The workers of a pool, or other threads whose names differ only in a number.
#[derive(Default)]
pub(super) struct Group {
    /// What their names begin with.
    pub name: String,
    pub members: Vec<usize>,
    pub is_pool: bool,
    /// Its index among the pools of a running JVM.
    pub live: Option<usize>,
    /// How many of its threads are no members, as they take no tasks.
    pub absent: usize,
}

/// What decides a thread's group.
pub(super) struct Member {
    pub is_worker: bool,
    pub is_waiting: bool,
    pub live_pool: Option<usize>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Live(usize),
    Executor(&'a str),
    Name(&'a str, bool),
}

/// Sorts threads by the best evidence that there is: the executor itself, or else their names.
pub(super) fn group(threads: &[Thread], members: &[Member]) -> Vec<Group> {
    let names: Vec<_> = threads.iter().map(|thread| split_name(&thread.name)).collect();
    let workers = names.iter().zip(members).filter(|(_, member)| member.is_worker);
    let pools: FxHashSet<_> = workers.map(|(name, _)| name.0).collect();
    let mut index = FxHashMap::default();
    let mut groups: Vec<Group> = Vec::new();
    for (number, (thread, member)) in threads.iter().zip(members).enumerate() {
        let name = names[number].0;
        let is_pool = member.is_worker || (thread.truncated && pools.contains(name));
        let executor =
            thread.container.as_deref().filter(|it| is_pool && it.contains("PoolExecutor@"));
        let key = member
            .live_pool
            .map(Key::Live)
            .or(executor.map(Key::Executor))
            .unwrap_or(Key::Name(name, is_pool));
        let at = *index.entry(key).or_insert(groups.len());
        if at == groups.len() {
            let (name, live) = (name.to_owned(), member.live_pool);
            groups.push(Group {
                name,
                is_pool: is_pool || live.is_some(),
                live,
                ..Group::default()
            });
        }
        groups[at].members.push(number);
    }
    let pools = groups.iter_mut().filter(|group| group.is_pool && group.live.is_none());
    let twins: Vec<_> = pools.filter_map(|pool| split_twin(pool, &names, members)).collect();
    groups.extend(twins);
    groups
}

/// Two pools with one prefix repeat names. If those that wait are numbered 1 to n, they are one of them.
fn split_twin(
    pool: &mut Group,
    names: &[(&str, Option<u64>)],
    members: &[Member],
) -> Option<Group> {
    let number = |&thread: &usize| names[thread].1;
    let (waiting, free): (Vec<_>, Vec<_>) =
        pool.members.iter().partition(|&&thread| members[thread].is_waiting);
    let mut numbers: Vec<_> = waiting.iter().map(number).collect::<Option<_>>()?;
    numbers.sort_unstable();
    let first = *numbers.first().filter(|&&first| first <= 1)?;
    let whole = numbers.iter().copied().eq((first..).take(numbers.len()));
    (whole && free.iter().any(|thread| number(thread) == Some(first))).then(|| {
        pool.members = free;
        Group { name: pool.name.clone(), members: waiting, is_pool: true, ..Group::default() }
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
