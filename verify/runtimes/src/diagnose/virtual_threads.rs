//! The carriers of a JVM's virtual threads.

use std::rc::Rc;

use poolproof_diagnose::{Activity, GroupKind, Wait};

use super::groups::Set;
use super::stack::Reading;
use crate::dump::{Dump, Thread};

/// A carrier that has run for more than this share of its life is taken to be running still.
const BUSY: f64 = 1.0 / 3.0;

/// Finds the carriers. Where virtual threads are listed separately, those that are pinned take their carriers' places.
pub(super) fn seat(
    dump: &Dump,
    readings: &[Rc<Reading>],
    activities: &mut [Activity],
    sets: &mut [Set],
) {
    if !dump.frames.iter().any(|it| {
        it.frame.class().ends_with("VirtualThread") || it.frame.class().ends_with(".Continuation")
    }) {
        return;
    }
    let frames = |thread: usize| &readings[thread].stack.frames;
    let has = |thread: usize, end| frames(thread).iter().any(|frame| frame.name.ends_with(end));
    let is_unseen =
        |activity: Activity| activity.waiting().is_some_and(|it| it.wait == Wait::Unseen);
    let carries = |set: &Set| {
        set.threads.iter().any(|&it| is_unseen(activities[it]))
            || set.threads.iter().take(4).any(|&it| has(it, "VirtualThread.runContinuation"))
    };
    let Some(carriers) = sets.iter().position(carries) else { return };
    let virtuals: Vec<_> = (0..readings.len())
        .filter(|&it| readings[it].pool.is_none() && has(it, "VirtualThread.run"))
        .collect();
    let is_pinned =
        |&it: &usize| activities[it].waiting().is_some() && has(it, ".parkOnCarrierThread");
    let mut pinned: Vec<_> = virtuals.iter().copied().filter(is_pinned).collect();
    // JDK 21 gives no states. A thread at the start of a method in which another is pinned is blocked on its monitor.
    let is_blocked = |&it: &usize| {
        let mut inside = pinned.iter().take(8).flat_map(|&it| &readings[it].stack.own);
        dump.threads[it].state.is_none() && inside.any(|frame| frame.name == frames(it)[0].name)
    };
    let blocked: Vec<_> = virtuals.iter().copied().filter(is_blocked).collect();
    blocked.iter().for_each(|&it| activities[it] = Activity::waiting_for(Wait::Condition));
    pinned.extend(blocked);

    let mut seats = pinned.len();
    for &carrier in &sets[carriers].threads {
        let Thread { cpu, age, .. } = dump.threads[carrier];
        if !is_unseen(activities[carrier]) {
            continue;
        } else if seats > 0 {
            seats -= 1;
            activities[carrier] = Activity::Absent;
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

/// How many virtual threads have never had a carrier.
pub(super) fn never_scheduled(dump: &Dump) -> usize {
    let is_per_task =
        |it: &Thread| it.container.as_ref().is_some_and(|it| it.contains("ThreadPerTaskExecutor"));
    dump.threads
        .iter()
        .filter(|it| it.stack.is_empty() && (it.is_virtual || is_per_task(it)))
        .count()
}
