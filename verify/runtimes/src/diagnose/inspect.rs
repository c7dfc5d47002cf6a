//! Diagnosing a running JVM.
//!
//! Nothing stops the JVM while the agent reads it, so it is looked at twice, with the thread dump in
//! between. A thread counts as waiting only if it is in the same wait both times. Then all the links
//! of a cycle held at one moment, which a healthy JVM cannot show.

use std::fs;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::analysis::Analysis;
use super::diagnosis::{Diagnosis, Note};
use super::live::Live;
use super::scene::Scene;
use crate::attach::{AttachError, Jvm, Refusal};
use crate::dump::{self, Dump, Frame};

/// Attaches to a JVM. If that gives a dump but takes no agent, the dump alone is diagnosed.
pub fn inspect(pid: u32) -> Result<Diagnosis, AttachError> {
    let jvm = Jvm::attach(pid)?;
    let agent = jvm
        .folder()
        .and_then(|folder| Ok((folder.install(include_bytes!("agent/agent.jar"))?, folder)));
    let look = |name| {
        let (jar, folder) =
            agent.as_ref().map_err(|error| format!("cannot write to its /tmp: {error}"))?;
        let path = folder.path_in_jvm().join(name);
        jvm.load_agent(jar, &path.to_string_lossy()).map_err(|error| error.why.to_string())?;
        let report =
            fs::read_to_string(folder.path().join(name)).map_err(|error| error.to_string())?;
        // In place of a report the agent writes what it has caught.
        serde_json::from_str::<Live>(&report)
            .map_err(|_| report.chars().take(200).collect::<String>())
    };
    let first = look("first");
    let mut dump = thread_dump(&jvm)?;
    let live = first.and_then(|first| Ok(compare(&first, look("full")?)));
    if let Ok(live) = &live {
        mount(&mut dump, live);
    }
    let mut diagnosis = Analysis::of(Scene::new(&dump, live.as_ref().ok())).diagnosis();
    diagnosis.threads = vec![dump.threads.len()];
    diagnosis.notes.splice(0..0, live.err().map(Note::NotInspected));
    Ok(diagnosis)
}

/// Without `-l`, for which the JVM may stop to search its whole heap. The agent finds locks' owners.
fn thread_dump(jvm: &Jvm) -> Result<Dump, AttachError> {
    let text = jvm.command("threaddump", ["", "", ""])?;
    let mut found = None;
    let read = dump::read(&text[..], |dump| found = Some(dump));
    read.ok()
        .and(found)
        .ok_or_else(|| jvm.error(Refusal::Said("no thread dump that can be read".to_owned())))
}

/// Marks what has changed since the first look.
fn compare(first: &Live, mut second: Live) -> Live {
    let before: FxHashMap<_, _> =
        first.threads.iter().map(|it| (it.id, (it.blocker, it.waits_for))).collect();
    for thread in &mut second.threads {
        thread.moved = before.get(&thread.id) != Some(&(thread.blocker, thread.waits_for));
    }
    let before: FxHashMap<_, _> =
        first.pools.iter().map(|it| (it.workers.iter().min(), it.queued)).collect();
    for pool in &mut second.pools {
        pool.changed = before.get(&pool.workers.iter().min()) != Some(&pool.queued);
    }
    second
}

/// Puts virtual threads' stacks on their carriers, where the dump has left them out.
fn mount(dump: &mut Dump, live: &Live) {
    for carrier in live.threads.iter().filter(|thread| !thread.mounted.is_empty()) {
        let thread = dump.threads.iter_mut().find(|thread| thread.id == Some(carrier.id));
        if let Some(thread) = thread
            .filter(|it| it.stack.first().is_some_and(|top| top.name.ends_with("Continuation.run")))
        {
            thread
                .stack
                .splice(0..0, carrier.mounted.iter().map(|frame| Rc::new(Frame::parse(frame))));
        }
    }
}
