//! Makes a snapshot of a dump, and of what the agent has reported beside it.

use std::rc::Rc;

use poolproof_check::scenario;
use poolproof_diagnose::{Activity, Facts, Gap, Need, Snapshot, Thread, Wait};
use rustc_hash::FxHashMap;

use super::live::Live;
use super::stack::Reading;
use super::{coverage, groups, virtual_threads};
use crate::dump::{Dump, Form};
use crate::libraries::{Language, Libraries};

pub(super) fn of(dump: Dump, libraries: &Libraries, live: Option<&Live>) -> Snapshot {
    let readings = readings(&dump);
    let mut activities: Vec<_> = readings.iter().map(|it| it.activity).collect();
    let reports: FxHashMap<_, _> =
        live.iter().flat_map(|it| &it.threads).map(|it| (Some(it.id), it)).collect();
    for (thread, activity) in dump.threads.iter().zip(&mut activities).filter(|_| live.is_some()) {
        if activity.waiting().is_some() && reports.get(&thread.id).is_none_or(|it| it.moved) {
            *activity = Activity::Working;
        }
    }
    let coverage = coverage::of(&dump, &readings);
    if coverage.gap == Some(Gap::Reversed) {
        // Each stack then stands under another thread's header.
        activities.fill(Activity::Absent);
    }
    let mut sets = groups::sort(&dump, &readings, &activities, libraries, live);
    virtual_threads::seat(&dump, &readings, &mut activities, &mut sets);

    let mut group_of = vec![0; dump.threads.len()];
    let mut group_of_pool = FxHashMap::default();
    for (index, set) in sets.iter().enumerate() {
        set.threads.iter().for_each(|&thread| group_of[thread] = index);
        group_of_pool.extend(set.live.map(|pool| (pool, index)));
    }
    let finish = |set: groups::Set| set.into_group(&readings, &mut activities, live);
    let groups = sets.into_iter().map(finish).collect();

    let holders = Holders::of(&dump, live.is_some());
    let (form, never_scheduled) = (dump.form, virtual_threads::never_scheduled(&dump));
    let thread = |(index, thread): (usize, crate::dump::Thread)| {
        let (reading, report) = (&readings[index], reports.get(&thread.id));
        let stated = report.and_then(|it| holders.by_id.get(&it.waits_for?)).copied();
        let holder = match activities[index].waiting().map(|it| it.wait) {
            Some(Wait::Initializer) => holders.initializer(&thread, index),
            Some(Wait::Lock) if stated.is_some() => stated.map(|it| (it, true)),
            _ => thread.owner.and_then(|id| Some((*holders.by_id.get(&id)?, true))),
        };
        let facts = report.map(|it| {
            let need = |need: &super::live::Need| {
                let group = *group_of_pool.get(&need.pool)?;
                Some(Need { group, class: need.class.clone(), certain: need.certain })
            };
            let needs = it.needs.iter().filter_map(need).collect();
            Facts {
                blocker: it.blocker,
                tasks_done: it.tasks_done,
                runner: stated,
                unstarted: it.unstarted,
                needs,
            }
        });
        Thread {
            is_main: reading.is_main || (thread.name == "main" && reading.pool.is_none()),
            name: match thread.id {
                Some(id) if thread.name.is_empty() => format!("thread {id}"),
                _ => thread.name,
            },
            id: thread.id,
            os_id: thread.os_id,
            origin: thread.origin,
            stack: Rc::clone(&reading.stack),
            truncated: reading.truncated,
            activity: activities[index],
            group: group_of[index],
            waits_on: thread.waits_on,
            holder,
            holds: thread.holds,
            run_count: thread.cpu.map(f64::to_bits).or(thread.waits),
            facts: facts.map(Box::new),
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
        // These forms give a lock's address, which the garbage collector changes.
        has_stable_lock_ids: !matches!(form, Form::HotSpot | Form::Javacore),
        is_stalled: dump.is_stalled,
        is_inspected: live.is_some(),
        connections: live.and_then(Live::connections),
        never_scheduled,
    }
}

/// Reads each distinct stack once.
fn readings(dump: &Dump) -> Vec<Rc<Reading>> {
    let mut known = FxHashMap::default();
    let mut readings = Vec::with_capacity(dump.threads.len());
    for it in &dump.threads {
        let key = (
            &it.stack[..],
            it.state,
            it.stated_wait,
            it.initializing.is_some(),
            it.truncated,
            it.is_virtual,
        );
        readings
            .push(Rc::clone(known.entry(key).or_insert_with(|| Rc::new(Reading::of(dump, it)))));
    }
    readings
}

/// Finds the threads that a dump names as holders.
struct Holders {
    by_id: FxHashMap<u64, usize>,
    /// The threads that initialize each class. Under the empty name are those that initialize any class.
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

    /// The thread that initializes the class which `thread` waits for, and whether the dump names that class.
    fn initializer(&self, thread: &crate::dump::Thread, index: usize) -> Option<(usize, bool)> {
        let class = thread.initializing.as_ref()?;
        let other = self.initializers.get(class)?.iter().find(|&&it| it != index)?;
        Some((*other, !class.is_empty()))
    }
}
