//! Collects the observations about a snapshot that are not findings, such as a full pool or a
//! limitation of the dump's format.

use rustc_hash::FxHashMap;

use crate::origins::TaskOrigins;
use crate::{Activity, GroupKind, Note, Role, Snapshot, Verdict, Wait};

/// The maximum number of notes about pools that have no idle worker.
const MAX_FULL: usize = 4;

pub(crate) fn of(snapshot: &Snapshot, roles: &[Option<Role>], verdict: Verdict) -> Vec<Note> {
    let coverage = &snapshot.coverage;
    let mut notes = Vec::from_iter(coverage.gap.clone().map(Note::Unreadable));
    notes.extend(snapshot.is_stalled.then_some(Note::Stalled));
    if verdict != Verdict::Deadlock {
        notes.extend(coverage.is_excerpt.then_some(Note::Excerpt));
        notes.extend(coverage.hides_locks.then_some(Note::HidesLocks));
    }
    let may_miss_threads =
        verdict == Verdict::None && coverage.hides_threads && !snapshot.is_inspected;
    notes.extend(may_miss_threads.then_some(Note::HidesThreads));
    let caller_runs = snapshot.threads.iter().filter(|it| it.stack.caller_runs).count();
    notes.extend((caller_runs > 0).then_some(Note::CallerRuns(caller_runs)));
    let causes = || (0..roles.len()).filter(|&thread| roles[thread] == Some(Role::Cause));
    if causes().any(|thread| snapshot.kind_of(thread) == GroupKind::Carriers) {
        notes.extend(
            Some(snapshot.never_scheduled).filter(|&count| count > 0).map(Note::NeverScheduled),
        );
    }
    if verdict == Verdict::Suspected {
        let busy = TaskOrigins::of(snapshot, snapshot.working());
        let fed = causes().find_map(|thread| busy.pools_submitted_to(snapshot, thread).next());
        notes.extend(
            fed.map(|(group, _)| Note::RelatedPoolIsBusy(snapshot.groups[group].name.clone())),
        );
    } else if verdict == Verdict::None {
        let mut pools: Vec<_> = (0..snapshot.groups.len())
            .filter(|&group| snapshot.groups[group].kind.is_pool())
            .collect();
        pools.sort_by_key(|&group| std::cmp::Reverse(snapshot.groups[group].members.len()));
        notes.extend(pools.into_iter().filter_map(|group| full(snapshot, group)).take(MAX_FULL));
    }
    notes
}

/// Returns a note if the pool has no idle worker. The note says what most of the workers are doing.
fn full(snapshot: &Snapshot, group: usize) -> Option<Note> {
    let pool = &snapshot.groups[group];
    if pool.kind == GroupKind::EventLoops {
        return None;
    }
    let mut places = FxHashMap::<_, Vec<_>>::default();
    for &thread in &pool.members {
        if snapshot.threads[thread].activity == Activity::Idle {
            return None;
        }
        places
            .entry((
                snapshot.stack(thread).app_frames.first(),
                snapshot.waiting(thread).map(|it| it.wait),
            ))
            .or_default()
            .push(thread);
    }
    let ((place, wait), _) =
        places.into_iter().max_by_key(|(_, threads)| (threads.len(), threads[0]))?;
    let workers = pool.members.len();
    // A pool of one worker is full whenever it does anything, and it often runs a consumer's loop.
    // It is worth a note only if it waits for something other than a queue.
    (workers > 1 || wait.is_some_and(|it| it != Wait::Take)).then(|| Note::NoIdleWorker {
        pool: pool.name.clone(),
        workers,
        place: place.cloned(),
        wait,
    })
}
