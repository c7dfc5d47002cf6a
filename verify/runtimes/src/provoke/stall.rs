//! Tells a stalled program from a slow one, by comparing it with its own healthy run.
//!
//! Shrinking a pool makes tasks run one after another, but adds no work. So in a shrunk run that still makes progress,
//! some thread is at a line of the application where the threads have not yet spent much more time than they did in the
//! healthy run. When every thread is overdue at its line, and none of them moves, the program has stalled.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::rc::Rc;
use std::time::{Duration, Instant};

use poolproof_diagnose::{Activity, Frame, Layer, Snapshot, Thread};

use super::Rows;

/// How long every thread must be overdue and still.
const STILL: Duration = Duration::from_millis(700);
/// A thread that computes may just have a busy machine, so it is given this much more time than one that waits.
const COMPUTING_GRACE: Duration = Duration::from_secs(5);
/// The methods by which test frameworks call a test.
const TEST_RUNNERS: [&str; 4] =
    ["org.junit.", "junit.framework.", "org.testng.", "org.spockframework."];

/// The innermost of the application's frames, or `None` for a thread that has none.
type Line = Option<(String, Option<u32>)>;

/// Threads, by the system's id, each with its line.
type Places = BTreeSet<(Option<u64>, Line)>;

/// Where the threads of one run have spent their time.
#[derive(Debug)]
pub struct Pace<'a> {
    rows: &'a Rows,
    spent: HashMap<Line, Duration>,
    /// The outermost application methods of the threads that outlived the program. Nothing waits for those to end.
    endless: HashSet<String>,
    /// When each JVM was last sampled.
    sampled: HashMap<u32, Instant>,
    /// Each thread's processor time at that sample, in clock ticks.
    ticks: HashMap<u64, u64>,
}

/// A thread that is not idle.
struct Busy<'a> {
    thread: &'a Thread,
    line: Line,
    is_computing: bool,
}

impl<'a> Pace<'a> {
    /// The pace of a run that has not begun.
    pub fn new(rows: &'a Rows) -> Self {
        Self {
            rows,
            spent: HashMap::new(),
            endless: HashSet::new(),
            sampled: HashMap::new(),
            ticks: HashMap::new(),
        }
    }

    /// A thread's frames in the program under test, innermost first.
    fn own_frames<'t>(&self, thread: &'t Thread) -> impl DoubleEndedIterator<Item = &'t Rc<Frame>> {
        thread.stack.own.iter().filter(|frame| self.rows.is_own(frame))
    }

    /// Adds a sample of a JVM.
    pub fn add(&mut self, pid: u32, snapshot: &Snapshot, now: Instant) {
        self.busy_threads(pid, snapshot, now);
    }

    /// Adds the sample that was taken as a JVM exited.
    pub fn add_last(&mut self, snapshot: &Snapshot) {
        let is_exiting = |it: &Thread| {
            it.stack.frames.iter().any(|it| it.name.starts_with("java.lang.Shutdown."))
        };
        let methods = |exiting| {
            let threads = snapshot.threads.iter().filter(move |it| is_exiting(it) == exiting);
            threads
                .filter_map(|it| Some(self.own_frames(it).next_back()?.name.clone()))
                .collect::<Vec<_>>()
        };
        let (exiting, others) = (methods(true), methods(false));
        self.endless.extend(others.into_iter().filter(|method| !exiting.contains(method)));
    }

    fn busy_threads<'s>(
        &mut self,
        pid: u32,
        snapshot: &'s Snapshot,
        now: Instant,
    ) -> Vec<Busy<'s>> {
        let interval = self.sampled.insert(pid, now).map_or(STILL / 4, |last| now - last);
        let mut busy = Vec::new();
        for thread in snapshot.threads.iter().filter(|it| !it.stack.frames.is_empty()) {
            let is_computing = thread.os_id.is_some_and(|id| self.is_computing(pid, id));
            let line = self.own_frames(thread).next().map(|it| (it.name.clone(), it.line));
            if is_computing || line.is_some() && thread.activity != Activity::Idle {
                *self.spent.entry(line.clone()).or_default() += interval;
                busy.push(Busy { thread, line, is_computing });
            }
        }
        busy
    }

    /// Whether Linux shows a thread as runnable, or as having run for a noticeable time since the last sample.
    fn is_computing(&mut self, pid: u32, thread: u64) -> bool {
        let stat = fs::read(format!("/proc/{pid}/task/{thread}/stat")).unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        // After the name come the state and, 11 and 12 fields later, the user time and the system time.
        let fields: Vec<_> = stat.rsplit_once(") ").unwrap_or_default().1.split(' ').collect();
        let ticks = fields.iter().skip(11).take(2).filter_map(|it| it.parse::<u64>().ok()).sum();
        let before = self.ticks.insert(thread, ticks).unwrap_or(ticks);
        matches!(fields[0], "R" | "D") || ticks > before + 1
    }
}

/// Watches the JVMs of a shrunk run.
#[derive(Debug)]
pub struct Stall<'a> {
    healthy: &'a Pace<'a>,
    pace: Pace<'a>,
    /// For each JVM in which every thread is overdue: since when, and where the threads that do not compute are.
    overdue: HashMap<u32, (Instant, Places)>,
}

impl<'a> Stall<'a> {
    /// A detector for a run that is compared with this healthy one.
    pub fn new(healthy: &'a Pace<'a>) -> Self {
        Self { healthy, pace: Pace::new(healthy.rows), overdue: HashMap::new() }
    }

    /// Adds a sample of a JVM, and says whether that JVM has stalled.
    pub fn is_seen_in(&mut self, pid: u32, snapshot: &Snapshot, now: Instant) -> bool {
        let mut busy = self.pace.busy_threads(pid, snapshot, now);
        let is_endless = |it: &Rc<Frame>| self.healthy.endless.contains(&it.name);
        busy.retain(|it| !self.pace.own_frames(it.thread).next_back().is_some_and(is_endless));
        let is_overdue = |it: &Busy| {
            let usual = self.healthy.spent.get(&it.line).copied().unwrap_or_default();
            let allowed = if it.is_computing { 4 * usual + COMPUTING_GRACE } else { usual * 3 / 2 };
            // A thread that waits for another to end needs no allowance, since that other thread has its own.
            self.pace.spent[&it.line] > allowed
                || it.thread.stack.frames.iter().any(|it| it.name == "java.lang.Thread.join")
        };
        let blocked = busy.iter().filter(|it| !it.is_computing);
        let places: BTreeSet<_> = blocked.map(|it| (it.thread.os_id, it.line.clone())).collect();
        if places.is_empty() || !busy.iter().all(is_overdue) {
            self.overdue.remove(&pid);
            return false;
        }
        let (since, still) = self.overdue.entry(pid).or_insert((now, places.clone()));
        // Some threads may poll, and so move. The time counts for as long as one of the threads has not.
        still.retain(|place| places.contains(place));
        if still.is_empty() {
            (*since, *still) = (now, places);
        }
        now - *since >= STILL
    }
}

/// The test methods that the threads are in.
pub fn running_tests(snapshot: &Snapshot) -> Vec<Rc<Frame>> {
    let test_of = |thread: &Thread| {
        let frames = &thread.stack.frames;
        let is_runner = |it: &Frame| TEST_RUNNERS.iter().any(|runner| it.name.starts_with(runner));
        let call = frames.windows(2).rposition(|pair| {
            pair[0].name == "java.lang.reflect.Method.invoke" && is_runner(&pair[1])
        })?;
        frames[..call]
            .iter()
            .rfind(|it| !matches!(it.layer, Layer::Runtime | Layer::Generated))
            .cloned()
    };
    snapshot.threads.iter().filter_map(test_of).collect()
}
