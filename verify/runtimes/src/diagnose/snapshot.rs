//! Converts a dump, and the agent's report if there is one, into a snapshot.

use std::rc::Rc;

use poolproof_check::scenario;
use poolproof_diagnose::{Activity, AwaitedTask, Inspection, Snapshot, Thread, Unreadable, Wait};
use rustc_hash::FxHashMap;

use super::agent_report::AgentReport;
use super::stack::StackAnalysis;
use super::{coverage, groups, virtual_threads};
use crate::dump::{Dump, DumpFormat};
use crate::libraries::{Language, Libraries};

pub(super) fn of(dump: Dump, libraries: &Libraries, live: Option<&AgentReport>) -> Snapshot {
    let analyses = analyses(&dump);
    let mut activities: Vec<_> = analyses.iter().map(|it| it.activity).collect();
    let reports: FxHashMap<_, _> =
        live.iter().flat_map(|it| &it.threads).map(|it| (Some(it.id), it)).collect();
    // A thread whose wait differs between the agent's two reports is making progress.
    for (thread, activity) in dump.threads.iter().zip(&mut activities).filter(|_| live.is_some()) {
        if activity.waiting().is_some() && reports.get(&thread.id).is_none_or(|it| it.moved) {
            *activity = Activity::Working;
        }
    }
    let coverage = coverage::of(&dump, &analyses);
    if coverage.gap == Some(Unreadable::Reversed) {
        // In reversed input, each stack follows the header of a different thread, so no activity
        // can be trusted.
        activities.fill(Activity::Unavailable);
    }
    let mut sets = groups::partition(&dump, &analyses, &activities, libraries, live);
    virtual_threads::mark_carriers(&dump, &analyses, &mut activities, &mut sets);

    let mut group_of = vec![0; dump.threads.len()];
    let mut group_of_pool = FxHashMap::default();
    for (index, set) in sets.iter().enumerate() {
        set.threads.iter().for_each(|&thread| group_of[thread] = index);
        group_of_pool.extend(set.live.map(|pool| (pool, index)));
    }
    let finish = |set: groups::ThreadSet| set.into_group(&analyses, &mut activities, live);
    let groups = sets.into_iter().map(finish).collect();

    let holders = Holders::of(&dump, live.is_some());
    let (form, never_scheduled) = (dump.form, virtual_threads::never_scheduled(&dump));
    let thread = |(index, thread): (usize, crate::dump::Thread)| {
        let (analysis, report) = (&analyses[index], reports.get(&thread.id));
        let stated = report.and_then(|it| holders.by_id.get(&it.waits_for?)).copied();
        let holder = match activities[index].waiting().map(|it| it.wait) {
            Some(Wait::Initializer) => holders.initializer(&thread, index),
            Some(Wait::Lock) if stated.is_some() => stated.map(|it| (it, true)),
            _ => thread.owner.and_then(|id| Some((*holders.by_id.get(&id)?, true))),
        };
        let inspection = report.map(|it| {
            let need = |need: &super::agent_report::AwaitedTask| {
                let group = *group_of_pool.get(&need.pool)?;
                Some(AwaitedTask { group, class: need.class.clone(), certain: need.certain })
            };
            let needs = it.needs.iter().filter_map(need).collect();
            Inspection {
                blocker: it.blocker,
                tasks_done: it.tasks_done,
                runner: stated,
                unstarted: it.unstarted,
                needs,
            }
        });
        Thread {
            is_main: analysis.is_main || (thread.name == "main" && analysis.pool.is_none()),
            name: match thread.id {
                Some(id) if thread.name.is_empty() => format!("thread {id}"),
                _ => thread.name,
            },
            id: thread.id,
            os_id: thread.os_id,
            origin: thread.origin,
            stack: Rc::clone(&analysis.stack),
            truncated: analysis.truncated,
            activity: activities[index],
            group: group_of[index],
            waits_on: thread.waits_on,
            holder,
            holds: thread.holds,
            run_count: thread.cpu.map(f64::to_bits).or(thread.waits),
            inspection: inspection.map(Box::new),
        }
    };
    Snapshot {
        threads: dump.threads.into_iter().enumerate().map(thread).collect(),
        groups,
        coverage,
        language: Some(match form.language() {
            Language::Java => scenario::Language::Java,
            Language::Rust => scenario::Language::Rust,
            Language::Go => scenario::Language::Go,
            Language::Python => scenario::Language::Python,
        }),
        time: dump.time,
        format: form as u8,
        // These formats identify a lock by its address, which changes when the garbage collector
        // moves the object.
        has_stable_lock_ids: !matches!(form, DumpFormat::HotSpot | DumpFormat::Javacore),
        is_stalled: dump.is_stalled,
        is_inspected: live.is_some(),
        connections: live.and_then(AgentReport::connections),
        never_scheduled,
    }
}

/// Analyses each thread's stack. Threads with the same stack and state share one result.
fn analyses(dump: &Dump) -> Vec<Rc<StackAnalysis>> {
    let mut known = FxHashMap::default();
    let mut analyses = Vec::with_capacity(dump.threads.len());
    for it in &dump.threads {
        let key = (
            &it.stack[..],
            it.state,
            it.stated_wait,
            it.initializing.is_some(),
            it.truncated,
            it.is_virtual,
        );
        analyses.push(Rc::clone(
            known.entry(key).or_insert_with(|| Rc::new(StackAnalysis::of(dump, it))),
        ));
    }
    analyses
}

/// An index for finding the thread that holds a lock or is initializing a class.
struct Holders {
    by_id: FxHashMap<u64, usize>,
    /// The threads that are initializing each class. The empty name lists the threads that are
    /// initializing any class.
    initializers: FxHashMap<String, Vec<usize>>,
}

impl Holders {
    fn of(dump: &Dump, is_live: bool) -> Self {
        let names_owners = is_live || dump.threads.iter().any(|it| it.owner.is_some());
        let threads = dump.threads.iter().enumerate();
        let ids = threads
            .clone()
            .take_while(|_| names_owners)
            .filter_map(|(index, it)| Some((it.id?, index)));
        let mut initializers = FxHashMap::<_, Vec<_>>::default();
        let initializes: Vec<_> =
            dump.frames.iter().map(|it| it.frame.method() == "<clinit>").collect();
        for (index, thread) in
            threads.take(if initializes.contains(&true) { usize::MAX } else { 0 })
        {
            for &frame in thread.stack.iter().filter(|&&it| initializes[it as usize]) {
                for class in [dump.frames[frame as usize].frame.class(), ""] {
                    initializers.entry(class.to_owned()).or_default().push(index);
                }
            }
        }
        Self { by_id: ids.collect(), initializers }
    }

    /// Returns the thread that is initializing the class which `thread` waits for. The flag is
    /// false if the dump does not name that class, so that the result is a guess.
    fn initializer(&self, thread: &crate::dump::Thread, index: usize) -> Option<(usize, bool)> {
        let class = thread.initializing.as_ref()?;
        let other = self.initializers.get(class)?.iter().find(|&&it| it != index)?;
        Some((*other, !class.is_empty()))
    }
}
