//! Identifies the carrier threads on which a JVM runs its virtual threads.

use std::rc::Rc;

use poolproof_diagnose::{Activity, GroupKind, Wait};

use super::groups::ThreadSet;
use super::stack::StackAnalysis;
use crate::dump::{Dump, Thread};

/// If a carrier has used the CPU for more than this fraction of its lifetime, its virtual thread is
/// assumed to be running.
const BUSY: f64 = 1.0 / 3.0;

/// Marks the set of carrier threads. If the dump lists virtual threads separately, each pinned
/// virtual thread replaces one carrier in that set, because only the virtual thread's stack shows
/// the wait.
pub(super) fn mark_carriers(
    dump: &Dump,
    analyses: &[Rc<StackAnalysis>],
    activities: &mut [Activity],
    sets: &mut [ThreadSet],
) {
    if !dump.frames.iter().any(|it| {
        it.frame.class().ends_with("VirtualThread") || it.frame.class().ends_with(".Continuation")
    }) {
        return;
    }
    let frames = |thread: usize| &analyses[thread].stack.frames;
    let has = |thread: usize, end| frames(thread).iter().any(|frame| frame.name.ends_with(end));
    let is_unseen =
        |activity: Activity| activity.waiting().is_some_and(|it| it.wait == Wait::Unseen);
    let carries = |set: &ThreadSet| {
        set.threads.iter().any(|&it| is_unseen(activities[it]))
            || set.threads.iter().take(4).any(|&it| has(it, "VirtualThread.runContinuation"))
    };
    let Some(carriers) = sets.iter().position(carries) else { return };
    let virtuals: Vec<_> = (0..analyses.len())
        .filter(|&it| analyses[it].pool.is_none() && has(it, "VirtualThread.run"))
        .collect();
    let is_pinned =
        |&it: &usize| activities[it].waiting().is_some() && has(it, ".parkOnCarrierThread");
    let mut pinned: Vec<_> = virtuals.iter().copied().filter(is_pinned).collect();
    // JDK 21's dumps have no thread states. If a virtual thread's innermost frame is a method in
    // which another virtual thread is pinned, the first thread is probably blocked on that method's
    // monitor.
    let is_blocked = |&it: &usize| {
        let mut inside = pinned.iter().take(8).flat_map(|&it| &analyses[it].stack.app_frames);
        dump.threads[it].state.is_none() && inside.any(|frame| frame.name == frames(it)[0].name)
    };
    let blocked: Vec<_> = virtuals.iter().copied().filter(is_blocked).collect();
    blocked.iter().for_each(|&it| activities[it] = Activity::waiting_for(Wait::Condition));
    pinned.extend(blocked);

    let mut pinned_left = pinned.len();
    for &carrier in &sets[carriers].threads {
        let Thread { cpu, age, .. } = dump.threads[carrier];
        if !is_unseen(activities[carrier]) {
            continue;
        } else if pinned_left > 0 {
            pinned_left -= 1;
            activities[carrier] = Activity::Unavailable;
        } else if !virtuals.is_empty()
            || cpu.zip(age).is_some_and(|(cpu, age)| cpu / 1e3 > BUSY * age)
        {
            activities[carrier] = Activity::Working;
        }
    }
    pinned.sort_unstable();
    sets.iter_mut().for_each(|set| set.threads.retain(|it| pinned.binary_search(it).is_err()));
    sets[carriers].threads.extend(pinned);
    sets[carriers].kind = GroupKind::Carriers;
}

/// Counts the virtual threads that have never run on a carrier.
pub(super) fn never_scheduled(dump: &Dump) -> usize {
    let is_per_task =
        |it: &Thread| it.container.as_ref().is_some_and(|it| it.contains("ThreadPerTaskExecutor"));
    dump.threads
        .iter()
        .filter(|it| it.stack.is_empty() && (it.is_virtual || is_per_task(it)))
        .count()
}
