//! Turns a diagnosis into the sentences of a report.

use std::path::Path;

use poolproof_check::scenario::{Language, policy_name};
use poolproof_diagnose::{
    Diagnosis, EdgeReason, Finding, Frame, GroupKind, Lock, Note, PoolState, Role, SharedStack,
    Unreadable, Verdict, Wait, without_package,
};
use poolproof_trace::prose::{all, counted};
use poolproof_verify::report::text::shell_word;

/// How many causes, and how many victims, get a sentence. The JSON report lists all findings.
const MAX_SHOWN: usize = 6;
/// A name is cut off after this many characters.
const NAME_CHARS: usize = 120;
/// A frame that is longer than this is shown without its package, so that it fits on a line.
const FRAME_CHARS: usize = 90;

/// The sentences of a report, which the text, the JSON and the web page share.
pub struct ReportText {
    /// The name of the file or the process that was diagnosed.
    pub subject: String,
    pub headline: String,
    pub causes: Vec<String>,
    pub victims: Vec<String>,
    /// The settings of the pools that are involved, as read from the running JVM.
    pub pools: Vec<String>,
    /// The assumptions behind a suspected hang.
    pub assumptions: Vec<String>,
    pub notes: Vec<String>,
    /// What the user should do next.
    pub next: Vec<String>,
}

impl ReportText {
    /// `sources` names the file of each dump, and `draft` is the path given to `--scenario`.
    pub fn new(diagnosis: &Diagnosis, sources: &[String], draft: Option<&Path>) -> Self {
        let causes: Vec<_> = diagnosis.in_role(Role::Cause).collect();
        let list = |role, sentence: fn(&Finding) -> String| {
            let mut sentences: Vec<_> =
                diagnosis.in_role(role).take(MAX_SHOWN).map(sentence).collect();
            let rest: usize =
                diagnosis.in_role(role).skip(MAX_SHOWN).map(|it| it.threads.len()).sum();
            sentences.extend((rest > 0).then(|| {
                format!(
                    "This list omits {}; `--json` lists every thread.",
                    counted(rest as u64, "thread")
                )
            }));
            sentences
        };
        let mut assumptions: Vec<_> = causes
            .iter()
            .filter(|it| !it.certain)
            .filter_map(|it| assumption(it, diagnosis))
            .collect();
        assumptions.sort();
        assumptions.dedup();
        assumptions.truncate(MAX_SHOWN);
        let is_involved = |name: &String| causes.iter().any(|it| it.pool == *name);
        let pools = diagnosis.pools.iter().flatten().filter(|(name, _)| is_involved(name));
        Self {
            subject: sources[diagnosis.dump].clone(),
            headline: headline(diagnosis, &causes),
            causes: list(Role::Cause, cause),
            victims: list(Role::Victim, |victim| format!("{}.", waits(victim))),
            pools: pools.take(MAX_SHOWN).map(|(name, pool)| settings(name, pool)).collect(),
            assumptions,
            notes: notes(diagnosis, &causes, sources),
            next: next(diagnosis, &causes, draft),
        }
    }
}

/// Returns the report's first sentence.
fn headline(diagnosis: &Diagnosis, causes: &[&Finding]) -> String {
    let Some(first) = causes.first() else {
        let threads = counted(diagnosis.threads[diagnosis.dump] as u64, "thread");
        let scope =
            if diagnosis.notes.contains(&Note::Excerpt) { "in this excerpt of" } else { "among" };
        return match diagnosis.findings.first() {
            None => format!(
                "No starvation seen {scope} {threads}. This does not prove that the service is safe."
            ),
            Some(victim) => {
                format!("{} may be stuck, but no cause is seen {scope} {threads}.", who(victim))
            }
        };
    };
    let is = if diagnosis.verdict == Verdict::Deadlock { "" } else { " probably" };
    let place =
        first.waits_in.as_ref().map(|frame| format!(", in {}", short(frame))).unwrap_or_default();
    let starved: Vec<_> = causes
        .iter()
        .filter(|it| {
            matches!(
                it.reason,
                EdgeReason::Pool | EdgeReason::Queued(_) | EdgeReason::ReferencedByQueued(_)
            )
        })
        .collect();
    match first.reason {
        EdgeReason::Permits if first.wait == Wait::Lock => {
            format!(
                "The {} threads{is} wait for a lock that a stuck thread holds{place}.",
                name(&first.pool)
            )
        }
        EdgeReason::Pool if first.wait == Wait::Response => {
            format!(
                "The server {} is{is} waiting for requests to itself{place}.",
                name(&first.pool)
            )
        }
        EdgeReason::Pool | EdgeReason::Queued(_) if first.kind == GroupKind::EventLoops => {
            format!(
                "An event loop of {} is{is} blocked by a wait for its own work{place}.",
                name(&first.pool)
            )
        }
        EdgeReason::Permits => format!(
            "The {} threads have{is} run out of {}s{place}.",
            name(&first.pool),
            first.wait.resource()
        ),
        EdgeReason::Holder => {
            format!("Some {} threads{is} wait for each other's locks{place}.", name(&first.pool))
        }
        EdgeReason::Runner | EdgeReason::Subtasks => {
            format!(
                "Tasks of pool {} are{is} blocked by the thread that waits for them{place}.",
                name(&first.pool)
            )
        }
        _ if first.kind == GroupKind::Carriers => format!(
            "The carriers of virtual threads, {}, are{is} all pinned{place}.",
            name(&first.pool)
        ),
        _ => {
            let pools =
                all(starved.iter().map(|it| name(&it.pool))).unwrap_or_else(|| name(&first.pool));
            let several = starved.iter().any(|it| it.pool != first.pool);
            format!(
                "{} {pools} {}{is} starved{place}.",
                if several { "Pools" } else { "Pool" },
                if several { "are" } else { "is" }
            )
        }
    }
}

/// Describes the threads of a finding, as in "8 of 12 `render-` workers".
pub fn who(finding: &Finding) -> String {
    let noun = match finding.kind {
        GroupKind::Carriers => "carriers",
        GroupKind::Pool | GroupKind::EventLoops => "workers",
        GroupKind::Threads | GroupKind::PossiblePool => "threads",
    };
    match &finding.threads[..] {
        [only] => name(only),
        all if all.len() == finding.group_size => {
            format!("All {} {} {noun}", all.len(), name(&finding.group))
        }
        some => format!("{} of {} {} {noun}", some.len(), finding.group_size, name(&finding.group)),
    }
}

/// Says which threads wait, for what and at which line. The sentence has no full stop.
fn waits(finding: &Finding) -> String {
    let s = if finding.threads.len() == 1 { "s" } else { "" };
    if finding.wait == Wait::Unseen {
        return format!(
            "{} hold{s} a virtual thread whose stack this dump does not show",
            who(finding)
        );
    }
    let what = match (finding.wait, &finding.lock) {
        (Wait::Monitor, Some(class)) => {
            format!("the monitor of a {}", name(without_package(class)))
        }
        (wait, _) => awaited(wait).to_owned(),
    };
    let place = finding.waits_in.as_ref().map_or(
        "at a line that the dump does not show".to_owned(),
        |frame| {
            let whole = frame.to_string();
            format!("in {}", if whole.len() > FRAME_CHARS { short(frame) } else { name(&whole) })
        },
    );
    format!(
        "{} wait{s} for {what}{} {place}",
        who(finding),
        if finding.timed { ", with a time-out," } else { "" }
    )
}

/// Returns the words that follow "waits for".
pub fn awaited(wait: Wait) -> &'static str {
    match wait {
        Wait::Monitor => "a monitor",
        Wait::Lock => "a lock",
        Wait::Initializer => "a class to be initialized",
        Wait::Connection => "a connection",
        Wait::Exchange => "a response or a connection",
        Wait::Permit => "a permit",
        Wait::Slot => "a free slot under a concurrency limit",
        Wait::Load => "a cache entry to be loaded",
        Wait::Message => "a message on a channel",
        Wait::Response => "an HTTP response",
        Wait::Poll => "a condition, by polling,",
        Wait::Future => "a future",
        Wait::Latch => "a latch",
        Wait::Barrier => "a barrier",
        Wait::Put => "room in a queue",
        Wait::Take => "an item from a queue",
        Wait::End => "a thread or a pool to end",
        Wait::Condition => "a signal",
        Wait::Unseen => "something that the dump does not show",
    }
}

/// Describes a cause: its wait, followed by what is known about the thread or task that it waits
/// for.
fn cause(finding: &Finding) -> String {
    let target = name(&finding.target);
    let link = match &finding.reason {
        EdgeReason::Holder => {
            let sentence = |it: &SharedStack| {
                Some(format!(
                    " {} {}, which {} holds.",
                    name(&it.thread),
                    locks(it)?,
                    name(it.holder.as_ref()?)
                ))
            };
            let holders = finding.stacks.iter().filter(|it| !it.holds.is_empty());
            let each: String = holders.filter_map(sentence).take(MAX_SHOWN).collect();
            if each.is_empty() { format!(" The holder is {target}.") } else { each }
        }
        EdgeReason::Runner => format!(" The awaited task is running on {target}."),
        EdgeReason::Queued(_) if finding.kind == GroupKind::Carriers => {
            " The awaited task is a virtual thread that needs a carrier.".to_owned()
        }
        EdgeReason::Queued(class) => {
            format!(" The awaited task, {}, is in the queue of {target}.", task(class))
        }
        EdgeReason::ReferencedByQueued(class) => {
            format!(" In the queue of {target}, {} refers to that future.", task(class))
        }
        EdgeReason::Pool
        | EdgeReason::Subtasks
        | EdgeReason::Permits
        | EdgeReason::Cause
        | EdgeReason::NotShown => String::new(),
    };
    format!("{}.{link}", waits(finding))
}

/// Describes a thread's locks, as in "holds `Wallet@a1` and waits for `Wallet@a2`".
pub fn locks(stack: &SharedStack) -> Option<String> {
    let wanted = name(&lock(stack.waits_on.as_ref()?));
    let held = all(stack.holds.iter().map(|it| name(&lock(&it.lock))));
    Some(format!(
        "{}waits for {wanted}",
        held.map(|it| format!("holds {it} and ")).unwrap_or_default()
    ))
}

pub fn lock(lock: &Lock) -> String {
    format!("{}@{:x}", without_package(&lock.class), lock.id)
}

/// Says why the input was not understood, and what the user can do about it.
pub fn gap(gap: &Unreadable) -> String {
    match *gap {
        Unreadable::UnreadStacks(count) => format!(
            "the stacks of {} are missing, too short, or in an unknown format; use the original, unedited dump",
            counted(count as u64, "thread")
        ),
        Unreadable::UnreadFrames(count) => format!(
            "{} inside the stacks could not be read as frames; use the original, unedited dump",
            counted(count as u64, "line")
        ),
        Unreadable::MixedStacks(count) => format!(
            "an exception was logged in the middle of the stack of {}; delete the exception's lines, or take another dump",
            counted(count as u64, "thread")
        ),
        Unreadable::TooManyResources(count) => format!("the threads wait for too many different locks and semaphores, and {count} of them were not examined"),
        Unreadable::Reversed => "the lines are in reverse order, newest first; reverse them with `tac`".to_owned(),
        Unreadable::NoSymbols => "the frames have no function names; build the program without stripping its symbols".to_owned(),
        Unreadable::UnknownRuntime => {
            "these native stacks are not from a Rust program; for a Java, Go or Python program, run `poolproof diagnose --pid PID`".to_owned()
        }
    }
}

/// States what must be true for a suspected cause to be real, or returns `None` if the finding adds
/// no assumption of its own.
fn assumption(finding: &Finding, diagnosis: &Diagnosis) -> Option<String> {
    let (group, target) = (name(&finding.group), name(&finding.target));
    let is_alone = diagnosis.in_role(Role::Cause).all(|it| it.pool == finding.pool);
    Some(match finding.reason {
        EdgeReason::Pool if finding.kind == GroupKind::Carriers => {
            "The virtual threads are pinned to their carriers, and wait for other virtual threads that need a carrier.".to_owned()
        }
        EdgeReason::Pool if finding.wait == Wait::Response => format!(
            "The HTTP requests go to this same server, where they wait for a {target} worker. Calls to a slow external service would look the same."
        ),
        EdgeReason::Permits if finding.wait == Wait::Exchange => {
            "Every connection is held by a thread that is stuck in this hang. Calls to a slow external service would look the same.".to_owned()
        }
        EdgeReason::Permits if finding.wait == Wait::Load => "The thread that loads the cache entry is also stuck in this hang.".to_owned(),
        EdgeReason::Pool if is_alone || finding.target != finding.group => format!(
            "The {group} threads wait for tasks that are queued in pool {target}, and that pool cannot start more workers. Threads that wait for a slow external service would look the same."
        ),
        EdgeReason::Pool => {
            "The workers of each starved pool wait for tasks that are queued in a starved pool, and none of these pools can start more workers."
                .to_owned()
        }
        EdgeReason::Subtasks => format!("The {group} threads wait for the tasks that are blocked on the {target} threads."),
        EdgeReason::Permits => format!(
            "Every {} is held by a thread that is stuck in this hang. A leak would look the same.",
            finding.wait.resource()
        ),
        EdgeReason::ReferencedByQueued(_) => {
            format!("Only the task in the queue of {target} completes the future.")
        }
        EdgeReason::Queued(_) => {
            format!("Tasks that are still arriving do not make {target} start another worker.")
        }
        EdgeReason::Holder if finding.timed => {
            format!("After a time-out, the {group} threads try to take the same lock again.")
        }
        EdgeReason::Holder | EdgeReason::Runner | EdgeReason::Cause | EdgeReason::NotShown => return None,
    })
}

/// Describes a pool's settings and its current state.
fn settings(pool: &str, live: &PoolState) -> String {
    let queue = live
        .capacity
        .map_or("an unbounded queue".to_owned(), |capacity| format!("a queue of {capacity}"));
    let policy = live.policy.map_or("a custom handler", policy_name);
    let growth = if live.grows_when_full {
        " The pool starts more workers only when its queue is full."
    } else {
        ""
    };
    let unread = if live.searched { "" } else { " Part of the queue could not be read." };
    let (workers, tasks) =
        (counted(live.workers as u64, "worker"), counted(live.queued as u64, "task"));
    format!(
        "{} has {workers} (core {}, max {}), and {tasks} in {queue}; policy: {policy}.{growth}{unread}",
        name(pool),
        live.core,
        live.max
    )
}

/// Returns the sentences that say how far the evidence can be trusted.
fn notes(diagnosis: &Diagnosis, causes: &[&Finding], sources: &[String]) -> Vec<String> {
    let dump = |index: usize| {
        let same = |range: &[String]| range.iter().filter(|it| **it == sources[index]).count();
        if same(sources) == 1 {
            name(&sources[index])
        } else {
            format!("dump {} of {}", same(&sources[..=index]), name(&sources[index]))
        }
    };
    let mut notes = Vec::new();
    if diagnosis.verdict == Verdict::Deadlock {
        notes.push(
            "Every wait in the cycle was read from the JVM, and nothing is assumed.".to_owned(),
        );
        if causes.iter().any(|it| !it.certain) {
            notes[0] =
                "Every wait in the first cycle was read from the JVM. The other causes are only suspected."
                    .to_owned();
        }
    }
    if causes.iter().any(|it| it.timed) {
        notes.push("These waits have time-outs, so requests fail in bursts and the service may look healthy in between.".to_owned());
    }
    if sources.len() > 1 {
        notes.push(format!(
            "The input has {} dumps, and this report is about {}.",
            sources.len(),
            dump(diagnosis.dump)
        ));
    }
    let is_redundant = |note: &&Note| **note == Note::Excerpt && diagnosis.is_cut_short();
    notes.extend(diagnosis.notes.iter().filter(|note| !is_redundant(note)).map(|note| match note {
        Note::CutShort(index) => format!("The input is cut short in {}: it was read as far as it goes, and threads may be missing.", dump(*index)),
        Note::Excerpt => "The input is an excerpt. The threads that it omits may include a free worker or the real cause.".to_owned(),
        Note::Unreadable(cause) => format!("The answer may be incomplete, because {}.", gap(cause)),
        Note::HidesLocks => "This dump format does not show waits for locks, so a hang on a lock would be missed.".to_owned(),
        Note::HidesThreads => "The JVM has virtual threads, and this dump format omits waiting virtual threads. `--pid` and `jcmd PID Thread.dump_to_file FILE` show them.".to_owned(),
        Note::Stalled => "The runtime itself has reported that no thread can run.".to_owned(),
        Note::NotInAnyQueue => "The suspected threads do not wait for any task that was found in a pool's queue. They wait either for something slow or for a library that has its own concurrency limit.".to_owned(),
        Note::NoProgress(time) => format!("The suspected threads made no progress during {:.1} s of sampling. A single slow call could also explain that.", time.as_secs_f64()),
        Note::Unchanged(seconds) => {
            let gap = seconds.map(|seconds| format!(", {seconds} s earlier")).unwrap_or_default();
            format!("The suspected threads have not run since the previous dump{gap}. A single slow call could also explain that.")
        }
        Note::MayHaveTimedOut => "The suspected threads have run since the previous dump, but their waits may only have timed out.".to_owned(),
        Note::Cleared(pool) => format!("{} looked stuck in an earlier sample, but its threads have run since.", name(pool)),
        Note::CallerRuns(count) => format!("Some pool was full: `CallerRunsPolicy` is on the stack of {}.", counted(*count as u64, "thread")),
        Note::NeverScheduled(count) => format!("{} never had a carrier.", counted(*count as u64, "virtual thread")),
        Note::NoIdleWorker { pool, workers, place, wait } => {
            let place = place.as_ref().map(|frame| format!(" in {}", short(frame))).unwrap_or_default();
            let doing = wait.map_or("working".to_owned(), |wait| format!("waiting for {}", awaited(wait)));
            match workers {
                1 => format!("The only worker of {} is {doing}{place}.", name(pool)),
                _ => format!("None of the {workers} workers of {} is idle; most are {doing}{place}.", name(pool)),
            }
        }
        Note::RelatedPoolIsBusy(pool) => format!("Pool {} is running tasks from the same code, so the suspected threads may simply be waiting for that pool.", name(pool)),
        Note::NotInspected(why) => format!("This report uses only thread dumps, because the JVM could not be inspected: {why}."),
    }));
    notes
}

/// Returns what the user should do next: how to confirm the hang, how to fix it, and how to use the
/// draft scenario.
fn next(diagnosis: &Diagnosis, causes: &[&Finding], draft: Option<&Path>) -> Vec<String> {
    let is_live = diagnosis.pools.is_some();
    let is_jvm = diagnosis.language == Some(Language::Java);
    let can_attach = is_jvm
        && !is_live
        && !diagnosis.notes.iter().any(|note| matches!(note, Note::NotInspected(_)));
    let is_unseen = causes.iter().any(|it| it.wait == Wait::Unseen);
    let confirm = match diagnosis.verdict {
        _ if causes.is_empty()
            && !diagnosis.findings.is_empty()
            && diagnosis.notes.contains(&Note::Excerpt) =>
        {
            "To find the cause, diagnose a dump of all the threads."
        }
        Verdict::Suspected if can_attach => {
            "To confirm the hang, run `poolproof diagnose --pid PID` while the service is hung. If you cannot, take a second dump and pass both files, which can rule out a hang but cannot confirm one."
        }
        Verdict::Suspected if is_live => {
            "To confirm the hang, read the code at the line above, or sample for longer with `--patience SECONDS`."
        }
        Verdict::Suspected => {
            "To confirm the hang, read the code at the line above. You can also take a second dump and pass both files, which can rule out a hang but cannot confirm one."
        }
        Verdict::None if can_attach => {
            "If the service hangs, run `poolproof diagnose --pid PID`, which also inspects queues and futures."
        }
        Verdict::None | Verdict::Deadlock => "",
    };
    let remedy = causes.first().map_or("", |first| match first.reason {
        _ if first.kind == GroupKind::Carriers => "Do not wait inside `synchronized` on a virtual thread: use a `ReentrantLock`, or JDK 24 or later.",
        EdgeReason::Holder => "Take the locks in one order everywhere, or hold only one at a time.",
        EdgeReason::Runner | EdgeReason::Subtasks => "Before waiting for tasks, release the locks and permits that those tasks need.",
        EdgeReason::Pool if first.wait == Wait::Response => "Call the other handler directly, or answer the inner requests from a pool of their own.",
        EdgeReason::Pool | EdgeReason::Queued(_) if first.kind == GroupKind::EventLoops => "Never block an event loop: await the result, or continue in a callback.",
        EdgeReason::Permits if first.wait == Wait::Lock => "Do not hold a lock while running other tasks or taking other locks.",
        EdgeReason::Permits => "Do not acquire a second connection or permit while holding one, or keep the number of concurrent requests below the number of connections or permits.",
        _ => "Do not let a worker wait for tasks in its own pool. Give the subtasks a separate pool, or continue in a callback.",
    });
    let file = draft.map(|path| shell_word(&path.display().to_string()));
    let scenario = match (file, causes.is_empty()) {
        (Some(_), true) => {
            "No scenario was written, because no cause was found. To write one by hand, run `poolproof init`."
                .to_owned()
        }
        (Some(file), false) => format!(
            "Check the guesses in the draft, then run `poolproof limit {file}` and `poolproof advise {file}`."
        ),
        (None, true) => String::new(),
        (None, false) => {
            "Add `--scenario FILE` to write this hang as a scenario. From that file, `poolproof limit` finds the load that hangs and `poolproof advise` lists fixes.".to_owned()
        }
    };
    let unseen = if is_unseen {
        "`jcmd PID Thread.dump_to_file FILE` shows where the virtual threads wait."
    } else {
        ""
    };
    [confirm, unseen, remedy, &scenario]
        .into_iter()
        .filter(|it| !it.is_empty())
        .map(str::to_owned)
        .collect()
}

/// Puts text from the user's program in backticks, and shortens it if it is very long.
pub fn name(text: &str) -> String {
    let mut shown: String =
        text.chars().take(NAME_CHARS).map(|c| if c == '`' { '\'' } else { c }).collect();
    shown.extend(text.chars().nth(NAME_CHARS).map(|_| '…'));
    if shown.is_empty() { "(unnamed)".to_owned() } else { format!("`{shown}`") }
}

/// Formats a frame without its package.
pub fn short(frame: &Frame) -> String {
    name(&frame.to_string()[frame.class().len() - without_package(frame.class()).len()..])
}

/// Describes a queued task by its class.
fn task(class: &str) -> String {
    match class.split_once("$$Lambda") {
        Some((host, _)) => format!("a lambda of {}", name(without_package(host))),
        None => format!("a {}", name(without_package(class))),
    }
}
