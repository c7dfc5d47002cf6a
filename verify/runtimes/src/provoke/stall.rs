//! Distinguishes a stalled program from a slow program, by comparing it with its own healthy run.
//!
//! Shrinking a pool makes tasks run one after another, but it adds no work. The total time that
//! threads spend at each source line should therefore stay about the same. A thread is *overdue*
//! when the total for its current line clearly exceeds the total in the healthy run. The program
//! has stalled when every busy thread is overdue and at least one blocked thread stays at the same
//! line.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::rc::Rc;
use std::time::{Duration, Instant};

use poolproof_diagnose::{Activity, Frame, Layer, Snapshot, Thread};

use super::SizeTable;

/// How long all threads must be overdue before the program counts as stalled.
const STALLED_AFTER: Duration = Duration::from_millis(700);
/// Extra time for a thread that is using the CPU, which may simply be slow because the machine is
/// busy.
const COMPUTING_GRACE: Duration = Duration::from_secs(5);
/// The packages of the test frameworks that call test methods.
const TEST_RUNNERS: [&str; 4] =
    ["org.junit.", "junit.framework.", "org.testng.", "org.spockframework."];

/// The function and the line of a thread's innermost application frame, or `None` if it has no such
/// frame.
type Line = Option<(String, Option<u32>)>;

/// A set of threads, each given by its operating system id and its current line.
type Places = BTreeSet<(Option<u64>, Line)>;

/// The total time that the threads of one run have spent at each source line.
#[derive(Debug)]
pub struct TimeProfile<'a> {
    size_table: &'a SizeTable,
    spent: HashMap<Line, Duration>,
    /// The outermost application methods of the threads that were still running when the program
    /// exited. Nothing waits for such threads, so they are ignored.
    endless: HashSet<String>,
    /// When each JVM was last sampled.
    sampled: HashMap<u32, Instant>,
    /// Each thread's CPU time at the last sample, in clock ticks.
    ticks: HashMap<u64, u64>,
}

/// A thread that is not idle.
struct BusyThread<'a> {
    thread: &'a Thread,
    line: Line,
    is_computing: bool,
}

impl<'a> TimeProfile<'a> {
    /// Creates an empty profile.
    pub fn new(size_table: &'a SizeTable) -> Self {
        Self {
            size_table,
            spent: HashMap::new(),
            endless: HashSet::new(),
            sampled: HashMap::new(),
            ticks: HashMap::new(),
        }
    }

    /// A thread's frames in the program under test, innermost first.
    fn own_frames<'t>(&self, thread: &'t Thread) -> impl DoubleEndedIterator<Item = &'t Rc<Frame>> {
        thread.stack.app_frames.iter().filter(|frame| self.size_table.is_own(frame))
    }

    /// Adds a sample of a JVM.
    pub fn add(&mut self, pid: u32, snapshot: &Snapshot, now: Instant) {
        self.busy_threads(pid, snapshot, now);
    }

    /// Adds the sample that was taken as a JVM exited, which shows the threads that never end.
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

    /// Returns the busy threads of a sample, and adds the time since the previous sample to the
    /// line of each.
    fn busy_threads<'s>(
        &mut self,
        pid: u32,
        snapshot: &'s Snapshot,
        now: Instant,
    ) -> Vec<BusyThread<'s>> {
        let interval = self.sampled.insert(pid, now).map_or(STALLED_AFTER / 4, |last| now - last);
        let mut busy = Vec::new();
        for thread in snapshot.threads.iter().filter(|it| !it.stack.frames.is_empty()) {
            let is_computing = thread.os_id.is_some_and(|id| self.is_computing(pid, id));
            let line = self.own_frames(thread).next().map(|it| (it.name.clone(), it.line));
            if is_computing || line.is_some() && thread.activity != Activity::Idle {
                *self.spent.entry(line.clone()).or_default() += interval;
                busy.push(BusyThread { thread, line, is_computing });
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

/// Detects a stall in the JVMs of a shrunk run.
#[derive(Debug)]
pub struct StallDetector<'a> {
    healthy: &'a TimeProfile<'a>,
    profile: TimeProfile<'a>,
    /// For each JVM in which every busy thread is overdue: when that began, and the blocked threads
    /// that have not moved since then.
    overdue: HashMap<u32, (Instant, Places)>,
}

impl<'a> StallDetector<'a> {
    /// Creates a detector that compares a run with the profile of the healthy run.
    pub fn new(healthy: &'a TimeProfile<'a>) -> Self {
        Self { healthy, profile: TimeProfile::new(healthy.size_table), overdue: HashMap::new() }
    }

    /// Adds a sample of a JVM, and returns whether that JVM has stalled.
    pub fn has_stalled(&mut self, pid: u32, snapshot: &Snapshot, now: Instant) -> bool {
        let mut busy = self.profile.busy_threads(pid, snapshot, now);
        let is_endless = |it: &Rc<Frame>| self.healthy.endless.contains(&it.name);
        busy.retain(|it| !self.profile.own_frames(it.thread).next_back().is_some_and(is_endless));
        let is_overdue = |it: &BusyThread| {
            let usual = self.healthy.spent.get(&it.line).copied().unwrap_or_default();
            let allowed = if it.is_computing { 4 * usual + COMPUTING_GRACE } else { usual * 3 / 2 };
            // A thread in `Thread.join` is always treated as overdue, because the joined thread is
            // judged separately.
            self.profile.spent[&it.line] > allowed
                || it.thread.stack.frames.iter().any(|it| it.name == "java.lang.Thread.join")
        };
        let blocked = busy.iter().filter(|it| !it.is_computing);
        let places: BTreeSet<_> = blocked.map(|it| (it.thread.os_id, it.line.clone())).collect();
        if places.is_empty() || !busy.iter().all(is_overdue) {
            self.overdue.remove(&pid);
            return false;
        }
        let (since, still) = self.overdue.entry(pid).or_insert((now, places.clone()));
        // Polling threads move between lines even in a stall. The timer therefore restarts only
        // when every blocked thread has moved.
        still.retain(|place| places.contains(place));
        if still.is_empty() {
            (*since, *still) = (now, places);
        }
        now - *since >= STALLED_AFTER
    }
}

/// Returns the test methods that are running in a snapshot.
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
