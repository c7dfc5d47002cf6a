//! A diagnosis in sentences.

use std::path::Path;

use poolproof_check::scenario::{Language, policy_name};
use poolproof_diagnose::{
    Diagnosis, Finding, Frame, Gap, GroupKind, Lock, Note, Role, Settings, SharedStack, Verdict,
    Wait, Why,
};
use poolproof_trace::prose::{all, counted};
use poolproof_verify::report::text::shell_word;

/// How many findings of each role are put in words. JSON has them all.
const MOST_SHOWN: usize = 6;
/// How much of a name is shown.
const NAME_CHARS: usize = 120;
/// A longer frame is shown without its package, so that it fits on a line.
const FRAME_CHARS: usize = 90;

/// The sentences of a report, which its text, its JSON and its page share.
pub struct Account {
    /// The file or the process.
    pub subject: String,
    pub headline: String,
    pub causes: Vec<String>,
    pub victims: Vec<String>,
    /// The true settings of the pools that are involved.
    pub pools: Vec<String>,
    /// What a suspicion rests on.
    pub assumptions: Vec<String>,
    pub notes: Vec<String>,
    pub next: Vec<String>,
}

impl Account {
    /// `sources` names each dump's file, and `draft` is where a scenario was asked for.
    pub fn new(diagnosis: &Diagnosis, sources: &[String], draft: Option<&Path>) -> Self {
        let causes: Vec<_> = diagnosis.in_role(Role::Cause).collect();
        let list =
            |role, sentence: fn(&Finding) -> String| {
                let mut sentences: Vec<_> =
                    diagnosis.in_role(role).take(MOST_SHOWN).map(sentence).collect();
                let rest: usize =
                    diagnosis.in_role(role).skip(MOST_SHOWN).map(|it| it.threads.len()).sum();
                sentences.extend((rest > 0).then(|| {
                    format!("{} more; `--json` lists them.", counted(rest as u64, "thread"))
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
        assumptions.truncate(MOST_SHOWN);
        let is_involved = |name: &String| causes.iter().any(|it| it.pool == *name);
        let pools = diagnosis.pools.iter().flatten().filter(|(name, _)| is_involved(name));
        Self {
            subject: sources[diagnosis.dump].clone(),
            headline: headline(diagnosis, &causes),
            causes: list(Role::Cause, cause),
            victims: list(Role::Victim, |victim| format!("{}.", waits(victim))),
            pools: pools.take(MOST_SHOWN).map(|(name, pool)| settings(name, pool)).collect(),
            assumptions,
            notes: notes(diagnosis, &causes, sources),
            next: next(diagnosis, &causes, draft),
        }
    }
}

fn headline(diagnosis: &Diagnosis, causes: &[&Finding]) -> String {
    let Some(first) = causes.first() else {
        let threads = counted(diagnosis.threads[diagnosis.dump] as u64, "thread");
        let scope =
            if diagnosis.notes.contains(&Note::Excerpt) { "in this excerpt of" } else { "among" };
        return match diagnosis.findings.first() {
            None => format!(
                "No starvation seen {scope} {threads}. That does not make the service safe."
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
        .filter(|it| matches!(it.why, Why::Pool | Why::Queued(_) | Why::Mentioned(_)))
        .collect();
    match first.why {
        Why::Permits if first.wait == Wait::Lock => {
            format!(
                "The {} threads{is} wait for a lock that a stuck thread holds{place}.",
                name(&first.pool)
            )
        }
        Why::Pool if first.wait == Wait::Response => {
            format!(
                "The server {} is{is} waiting for requests to itself{place}.",
                name(&first.pool)
            )
        }
        Why::Pool | Why::Queued(_) if first.kind == GroupKind::EventLoops => {
            format!(
                "An event loop of {} is{is} blocked by a wait for its own work{place}.",
                name(&first.pool)
            )
        }
        Why::Permits => format!(
            "The {} threads have{is} run out of {}s{place}.",
            name(&first.pool),
            first.wait.resource()
        ),
        Why::Holder => {
            format!("Some {} threads{is} wait for each other's locks{place}.", name(&first.pool))
        }
        Why::Runner | Why::Subtasks => {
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

/// "8 of 12 `render-` workers".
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

fn waits(finding: &Finding) -> String {
    let s = if finding.threads.len() == 1 { "s" } else { "" };
    if finding.wait == Wait::Unseen {
        return format!(
            "{} hold{s} a virtual thread whose stack this dump does not show",
            who(finding)
        );
    }
    let what = match (finding.wait, &finding.lock) {
        (Wait::Monitor, Some(class)) => format!("the monitor of a {}", name(simple(class))),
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
        Wait::Unseen => "something unseen",
    }
}

fn cause(finding: &Finding) -> String {
    let target = name(&finding.target);
    let link = match &finding.why {
        Why::Holder => {
            let sentence = |it: &SharedStack| {
                Some(format!(
                    " {} {}, which {} holds.",
                    name(&it.thread),
                    locks(it)?,
                    name(it.holder.as_ref()?)
                ))
            };
            let holders = finding.stacks.iter().filter(|it| !it.holds.is_empty());
            let each: String = holders.filter_map(sentence).take(MOST_SHOWN).collect();
            if each.is_empty() { format!(" It is held by {target}.") } else { each }
        }
        Why::Runner => format!(" Its task is running on {target}."),
        Why::Queued(_) if finding.kind == GroupKind::Carriers => {
            " Its task is a virtual thread that needs a carrier.".to_owned()
        }
        Why::Queued(class) => format!(" Its task, {}, is in the queue of {target}.", task(class)),
        Why::Mentioned(class) => {
            format!(" In the queue of {target}, {} refers to it.", task(class))
        }
        Why::Pool | Why::Subtasks | Why::Permits | Why::Cause | Why::NotShown => String::new(),
    };
    format!("{}.{link}", waits(finding))
}

/// "holds `Wallet@a1` and waits for `Wallet@a2`".
pub fn locks(stack: &SharedStack) -> Option<String> {
    let wanted = name(&lock(stack.waits_on.as_ref()?));
    let held = all(stack.holds.iter().map(|it| name(&lock(&it.lock))));
    Some(format!(
        "{}waits for {wanted}",
        held.map(|it| format!("holds {it} and ")).unwrap_or_default()
    ))
}

pub fn lock(lock: &Lock) -> String {
    format!("{}@{:x}", simple(&lock.class), lock.id)
}

/// Why an input was not understood, and what to do about that.
pub fn gap(gap: &Gap) -> String {
    match *gap {
        Gap::UnreadStacks(count) => format!(
            "the stacks of {} are missing, too short, or in a form that is not known; use the dump as its tool wrote it",
            counted(count as u64, "thread")
        ),
        Gap::UnreadFrames(count) => format!(
            "{} inside the stacks could not be read as frames; use the dump as its tool wrote it",
            counted(count as u64, "line")
        ),
        Gap::MixedStacks(count) => format!(
            "an exception was logged in the middle of the stack of {}; take the exception out, or take another dump",
            counted(count as u64, "thread")
        ),
        Gap::Reversed => "the lines are in reverse order, the newest first; `tac` turns them round".to_owned(),
        Gap::NoSymbols => "the frames have no function names; build the program without stripping its symbols".to_owned(),
        Gap::UnknownRuntime => {
            "these are native stacks, but not those of a Rust program; for a Java, Go or Python program, `poolproof diagnose --pid PID` tells what to do".to_owned()
        }
    }
}

fn assumption(finding: &Finding, diagnosis: &Diagnosis) -> Option<String> {
    let (group, target) = (name(&finding.group), name(&finding.target));
    let is_alone = diagnosis.in_role(Role::Cause).all(|it| it.pool == finding.pool);
    Some(match finding.why {
        Why::Pool if finding.kind == GroupKind::Carriers => {
            "The virtual threads are pinned, and wait for others that need a carrier.".to_owned()
        }
        Why::Pool if finding.wait == Wait::Response => format!(
            "The requests go to this same server, and wait for a worker of {target}. Calling a slow service looks the same."
        ),
        Why::Permits if finding.wait == Wait::Exchange => {
            "Every connection is held by a thread that is stuck here. Calling a slow service looks the same.".to_owned()
        }
        Why::Permits if finding.wait == Wait::Load => "The thread that loads the entry is stuck here too.".to_owned(),
        Why::Pool if is_alone || finding.target != finding.group => format!(
            "What {group} waits for is a task queued in {target}, which starts no more workers. Waiting for a slow service looks the same."
        ),
        Why::Pool => {
            "Each of these pools waits for tasks queued in one of them, and starts no more workers."
                .to_owned()
        }
        Why::Subtasks => format!("What {group} waits for is among the blocked tasks of {target}."),
        Why::Permits => format!(
            "Every {} is held by a thread that is stuck here. A leak looks the same.",
            finding.wait.resource()
        ),
        Why::Mentioned(_) => {
            format!("Only the task in the queue of {target} completes the future.")
        }
        Why::Queued(_) => {
            format!("Tasks that are still arriving do not make {target} start another worker.")
        }
        Why::Holder if finding.timed => {
            format!("After its time-out, {group} tries the same again.")
        }
        Why::Holder | Why::Runner | Why::Cause | Why::NotShown => return None,
    })
}

fn settings(pool: &str, live: &Settings) -> String {
    let queue = live
        .capacity
        .map_or("an unbounded queue".to_owned(), |capacity| format!("a queue of {capacity}"));
    let policy = live.policy.map_or("its own", policy_name);
    let growth = if live.grows_when_full { " It grows only once its queue is full." } else { "" };
    let unread = if live.searched { "" } else { " Not all of its queue could be read." };
    let (workers, tasks) =
        (counted(live.workers as u64, "worker"), counted(live.queued as u64, "task"));
    format!(
        "{} has {workers} (core {}, max {}), and {tasks} in {queue}; policy: {policy}.{growth}{unread}",
        name(pool),
        live.core,
        live.max
    )
}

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
        notes.push("Each link of the cycle was read from the JVM; none is assumed.".to_owned());
        if causes.iter().any(|it| !it.certain) {
            notes[0] =
                "Each link of the first cycle was read from the JVM; the rest is only suspected."
                    .to_owned();
        }
    }
    if causes.iter().any(|it| it.timed) {
        notes.push("Time-outs end these waits, so the service fails in waves and may look alive between them.".to_owned());
    }
    if sources.len() > 1 {
        notes.push(format!("Of {} dumps, this is about {}.", sources.len(), dump(diagnosis.dump)));
    }
    let is_told = |note: &&Note| **note == Note::Excerpt && diagnosis.is_cut_short();
    notes.extend(diagnosis.notes.iter().filter(|note| !is_told(note)).map(|note| match note {
        Note::CutShort(index) => format!("The input is cut short in {}: it was read as far as it goes, and threads may be missing.", dump(*index)),
        Note::Excerpt => "This is an excerpt: a free worker, or the real cause, may be among the threads that it leaves out.".to_owned(),
        Note::Gap(cause) => format!("The answer may be incomplete, because {}.", gap(cause)),
        Note::HidesLocks => "This form of dump does not show that a thread waits for a lock, so a hang on a lock cannot be seen in it.".to_owned(),
        Note::HidesThreads => "The JVM has virtual threads, and this form of dump leaves out those that wait. `--pid` and `jcmd PID Thread.dump_to_file FILE` show them.".to_owned(),
        Note::Stalled => "The runtime itself has reported that no thread can run.".to_owned(),
        Note::NotInAnyQueue => "What the suspects wait for is in no queue that the agent knows. They wait for something slow, or for a library with a limit of its own.".to_owned(),
        Note::Still(time) => format!("None of the causes moved while the JVM was sampled, for {:.1} s. One long wait would explain that too.", time.as_secs_f64()),
        Note::Unchanged(seconds) => {
            let gap = seconds.map(|seconds| format!(", {seconds} s earlier")).unwrap_or_default();
            format!("None of the causes has run since the dump before{gap}. One long wait would explain that too.")
        }
        Note::MayHaveTimedOut => "The causes have run since the dump before, but time-outs would explain that.".to_owned(),
        Note::Cleared(pool) => format!("{} looked stuck in an earlier sample, but its threads have run since.", name(pool)),
        Note::CallerRuns(count) => format!("Some pool was full: `CallerRunsPolicy` is on the stack of {}.", counted(*count as u64, "thread")),
        Note::Unstarted(count) => format!("{} never had a carrier.", counted(*count as u64, "virtual thread")),
        Note::Full { pool, workers, place, wait } => {
            let place = place.as_ref().map(|frame| format!(" in {}", short(frame))).unwrap_or_default();
            let doing = wait.map_or("at work".to_owned(), |wait| format!("waiting for {}", awaited(wait)));
            match workers {
                1 => format!("The only worker of {} is {doing}{place}.", name(pool)),
                _ => format!("None of the {workers} workers of {} is idle; most are {doing}{place}.", name(pool)),
            }
        }
        Note::Busy(pool) => format!("{} is at work on tasks from the same code, so the suspects may only be waiting for it.", name(pool)),
        Note::NotInspected(why) => format!("Only a thread dump could be taken, as the JVM would not be inspected: {why}."),
    }));
    notes
}

fn next(diagnosis: &Diagnosis, causes: &[&Finding], draft: Option<&Path>) -> Vec<String> {
    let is_live = diagnosis.pools.is_some();
    let is_jvm = diagnosis.language == Some(Language::Java);
    let can_attach = is_jvm
        && !is_live
        && !diagnosis.notes.iter().any(|note| matches!(note, Note::NotInspected(_)));
    let is_unseen = causes.iter().any(|it| it.wait == Wait::Unseen);
    let settle = match diagnosis.verdict {
        _ if causes.is_empty()
            && !diagnosis.findings.is_empty()
            && diagnosis.notes.contains(&Note::Excerpt) =>
        {
            "To find the cause, diagnose a dump of all the threads."
        }
        Verdict::Suspected if can_attach => {
            "To settle it, run `poolproof diagnose --pid PID` while the service hangs. Failing that, add a later dump: threads that have run are cleared."
        }
        Verdict::Suspected if is_live => {
            "To settle it, read the code at that line, or sample for longer with `--patience SECONDS`."
        }
        Verdict::Suspected => {
            "To settle it, read the code at that line, and add a later dump: a thread that has moved on is not stuck."
        }
        Verdict::None if can_attach => {
            "If the service hangs, run `poolproof diagnose --pid PID`, which sees queues and futures too."
        }
        Verdict::None | Verdict::Deadlock => "",
    };
    let remedy = causes.first().map_or("", |first| match first.why {
        _ if first.kind == GroupKind::Carriers => "Do not wait inside `synchronized` on a virtual thread: use a `ReentrantLock`, or JDK 24 or later.",
        Why::Holder => "Take the locks in one order everywhere, or hold only one at a time.",
        Why::Runner | Why::Subtasks => "Release what the tasks need before waiting for them.",
        Why::Pool if first.wait == Wait::Response => "Call the other handler directly, or answer the inner requests from a pool of their own.",
        Why::Pool | Why::Queued(_) if first.kind == GroupKind::EventLoops => "Never block an event loop: await the result, or continue in a callback.",
        Why::Permits if first.wait == Wait::Lock => "Do not hold a lock while running other tasks or taking other locks.",
        Why::Permits => "Do not ask for one while holding another, or admit fewer requests at once than there are of them.",
        _ => "Do not block a worker on its own pool: give the subtasks a pool of their own, or continue in a callback.",
    });
    let file = draft.map(|path| shell_word(&path.display().to_string()));
    let scenario = match (file, causes.is_empty()) {
        (Some(_), true) => {
            "No scenario was written, as no cause was found. `poolproof init` starts one."
                .to_owned()
        }
        (Some(file), false) => format!(
            "Check the guesses in the draft, then run `poolproof limit {file}` and `poolproof advise {file}`."
        ),
        (None, true) => String::new(),
        (None, false) => {
            "`--scenario FILE` writes a draft, for the failing load and all fixes.".to_owned()
        }
    };
    let unseen = if is_unseen {
        "`jcmd PID Thread.dump_to_file FILE` shows where the virtual threads wait."
    } else {
        ""
    };
    [settle, unseen, remedy, &scenario]
        .into_iter()
        .filter(|it| !it.is_empty())
        .map(str::to_owned)
        .collect()
}

/// A user's text, set off as code.
pub fn name(text: &str) -> String {
    let mut shown: String =
        text.chars().take(NAME_CHARS).map(|c| if c == '`' { '\'' } else { c }).collect();
    shown.extend(text.chars().nth(NAME_CHARS).map(|_| '…'));
    if shown.is_empty() { "(unnamed)".to_owned() } else { format!("`{shown}`") }
}

/// A frame without its package.
pub fn short(frame: &Frame) -> String {
    name(&frame.to_string()[frame.class().len() - simple(frame.class()).len()..])
}

fn simple(class: &str) -> &str {
    class.rsplit(['.', ':', '/']).next().unwrap_or(class)
}

fn task(class: &str) -> String {
    match class.split_once("$$Lambda") {
        Some((host, _)) => format!("a lambda of {}", name(simple(host))),
        None => format!("a {}", name(simple(class))),
    }
}
