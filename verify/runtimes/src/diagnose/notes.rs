//! What one scene shows besides its cycles.

use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::diagnosis::{Note, Role, Verdict};
use super::origins::Origins;
use super::scene::Scene;

/// How many pools without a free worker are named.
const MOST_FULL: usize = 4;

pub(super) fn of(scene: &Scene, roles: &[Option<Role>], verdict: Verdict) -> Vec<Note> {
    let mut notes = Vec::new();
    if verdict != Verdict::Deadlock && scene.threads.iter().all(|thread| thread.state.is_none()) {
        notes.push(Note::NoStates);
    }
    let caller_runs = scene.code.iter().filter(|code| code.caller_runs).count();
    notes.extend((caller_runs > 0).then_some(Note::CallerRuns(caller_runs)));
    let causes = || (0..roles.len()).filter(|&thread| roles[thread] == Some(Role::Cause));
    if causes().any(|thread| scene.carriers == Some(scene.group_of[thread])) {
        let unstarted = scene.threads.iter().filter(|it| {
            it.stack.is_empty() && (it.is_virtual || is_per_task(it.container.as_deref()))
        });
        notes.extend(Some(unstarted.count()).filter(|&count| count > 0).map(Note::Unstarted));
    }
    if verdict == Verdict::Suspected {
        let busy = Origins::of(scene, scene.working());
        let fed = causes().find_map(|thread| busy.fed_by(scene, thread).next());
        notes.extend(fed.map(|(group, _)| Note::Busy(scene.groups[group].name.clone())));
    } else if verdict == Verdict::None {
        let mut pools: Vec<_> =
            (0..scene.groups.len()).filter(|&group| scene.groups[group].is_pool).collect();
        pools.sort_by_key(|&group| std::cmp::Reverse(scene.groups[group].members.len()));
        notes.extend(pools.into_iter().filter_map(|group| full(scene, group)).take(MOST_FULL));
    }
    notes
}

fn is_per_task(container: Option<&str>) -> bool {
    container.is_some_and(|name| name.contains("ThreadPerTaskExecutor"))
}

fn full(scene: &Scene, group: usize) -> Option<Note> {
    let pool = &scene.groups[group];
    let mut places = FxHashMap::<_, Vec<_>>::default();
    for &thread in &pool.members {
        if scene.activity[thread] == Activity::Idle {
            return None;
        }
        places
            .entry((scene.code[thread].own.first(), scene.waiting(thread).map(|it| it.wait)))
            .or_default()
            .push(thread);
    }
    let ((place, wait), _) =
        places.into_iter().max_by_key(|(_, threads)| (threads.len(), threads[0]))?;
    let workers = pool.members.len();
    // A pool of one is full whenever it does anything.
    (workers > 1 || wait.is_some()).then(|| Note::Full {
        pool: pool.name.clone(),
        workers,
        place: place.map(|&it| it.clone()),
        wait,
    })
}
