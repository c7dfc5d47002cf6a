//! Decides from its stack what a thread is doing.
//!
//! A worker is idle only if it is in a known idle frame. A thread that is blocked anywhere else is
//! waiting, even if the table of libraries does not know the kind of wait.

use std::rc::Rc;

use poolproof_diagnose::{Activity, Layer, Stack, Wait, Waiting};

use crate::dump::{AnnotatedFrame, Dump, State, Thread};
use crate::libraries::Language;

/// A truncated stack with at most this many frames may show nothing but the call that blocks.
pub(super) const SHALLOW: usize = 3;

/// The result of analysing a stack. Threads with the same frames and the same state share one
/// result.
pub(super) struct StackAnalysis {
    pub stack: Rc<Stack>,
    pub activity: Activity,
    /// The index of the rules of the pool whose worker loop is innermost on the stack.
    pub pool: Option<usize>,
    /// Whether the compiler has inlined that loop, so that only a frame that runs a task shows the pool.
    pub hides_loop: bool,
    /// Whether the thread is handling a server's request.
    pub serves: bool,
    pub is_main: bool,
    /// Whether the thread is waiting for the response to a request that it sent over the network.
    pub calls_out: bool,
    /// Whether outer frames are missing, even if the dump does not say so.
    pub truncated: bool,
}

/// What the library calls that the application has made show about its wait.
#[derive(Default)]
struct WaitCalls {
    wait: Option<Wait>,
    /// Whether the wait is for a timer, the network or another process.
    is_outside: bool,
    timed: Option<bool>,
    starts_spare: Option<bool>,
    /// How many of the innermost frames implement the wait. The report points to a frame outside
    /// them.
    depth: usize,
}

impl StackAnalysis {
    pub fn of(dump: &Dump, thread: &Thread) -> Self {
        let language = dump.form.language();
        let frames: Vec<_> = thread.stack.iter().map(|&it| &dump.frames[it as usize]).collect();
        // The frames inside the innermost worker loop belong to the current task.
        let loop_at = frames.iter().position(|it| it.meaning.worker.is_some());
        let (task, pool_loop) =
            (&frames[..loop_at.unwrap_or(frames.len())], loop_at.map(|it| frames[it]));
        let may_hide_loop = language == Language::Rust && pool_loop.is_none();
        let hidden_pool =
            frames.iter().find_map(|it| it.meaning.runs_task).filter(|_| may_hide_loop);
        let pool = pool_loop.and_then(|it| it.meaning.worker).or(hidden_pool);
        let is_bottom = |it: &&AnnotatedFrame| {
            ["run", "main", "enter"].iter().any(|name| it.frame.method().starts_with(name))
        };
        let truncated = thread.truncated
            || (language == Language::Java && frames.last().is_some_and(|it| !is_bottom(it)));

        let mut calls = WaitCalls::of(task, thread.stated_wait);
        let top = || {
            task.iter().take_while(|it| {
                it.frame.layer == Layer::Runtime || it.meaning.blocks || it.meaning.sleeps
            })
        };
        let sleeps = top().any(|it| it.meaning.sleeps);
        let is_parked = top().any(|it| it.meaning.blocks)
            || task.first().is_some_and(|it| it.meaning.waits.is_some());
        let is_blocked = match thread.state {
            Some(State::Waiting | State::TimedWaiting) => true,
            // A thread that polls for a connection with `sleep` is often reported as runnable just
            // as it wakes up.
            Some(State::Runnable) => sleeps && calls.wait == Some(Wait::Connection),
            Some(_) => false,
            None => is_parked || sleeps,
        };
        if is_blocked {
            calls.guess(task);
        }
        let calls_out = calls.wait == Some(Wait::Response);
        let is_asleep = sleeps && calls.wait.is_none();
        let mut stack = stack(&frames, &calls, sleeps);
        // The compiler may inline all of a task into the pool's own frames.
        stack.is_direct |=
            language == Language::Rust && pool.is_some() && stack.app_frames.is_empty();
        let is_main = pool_loop.is_none() && frames.iter().any(|it| it.meaning.main);

        let has = |sign: fn(&AnnotatedFrame) -> bool| task.iter().any(|it| sign(it));
        let runs_something = |it: &AnnotatedFrame| match it.frame.layer {
            Layer::Application | Layer::Generated => true,
            layer => {
                it.meaning.runs_task.is_some()
                    || (layer == Layer::Library && it.meaning.waits.is_some())
            }
        };
        let activity = if frames.is_empty() {
            let is_hidden = truncated
                || thread.is_virtual
                || thread.state.is_some_and(|it| it != State::Runnable);
            if is_hidden { Activity::Unavailable } else { Activity::Working }
        } else if has(|it| it.meaning.idle)
            || (pool_loop.is_some_and(|it| it.meaning.idle_in) && !has(runs_something))
        {
            Activity::Idle
        } else if has(|it| it.meaning.reserved) {
            Activity::Unavailable
        } else if frames[0].frame.name == "jdk.internal.vm.Continuation.run" {
            Activity::waiting_for(Wait::Unseen)
        } else if thread.state == Some(State::Blocked) {
            Activity::waiting_for(Wait::Monitor)
        } else if thread.initializing.is_some() && !is_parked {
            Activity::waiting_for(Wait::Initializer)
        } else if !is_blocked || is_asleep || calls_out || calls.is_outside {
            Activity::Working
        } else {
            let wait = match calls.wait.unwrap_or(Wait::Condition) {
                // An asynchronous program's main thread waits for its main future until the program
                // ends.
                Wait::Future if is_main && language == Language::Rust => Wait::End,
                // A goroutine that receives directly in its entry function is a consumer.
                Wait::Message if language == Language::Go && stack.app_frames.len() < 2 => {
                    Wait::Take
                }
                wait => wait,
            };
            let timed = calls.timed.unwrap_or(sleeps || thread.state == Some(State::TimedWaiting));
            let forks = pool_loop.is_some_and(|it| it.frame.class().contains("ForkJoin"));
            // A library's background thread, which is outside any known pool and waits for no
            // particular task, is idle in the library's own loop. That does not apply if the
            // runtime has reported a deadlock.
            let is_background_wait = !dump.is_stalled
                && (matches!(wait, Wait::Take | Wait::Message | Wait::Condition)
                    || language == Language::Rust);
            match pool.is_none() && stack.app_frames.is_empty() && !truncated && is_background_wait
            {
                true => Activity::Idle,
                // With so few frames, a waiting worker cannot be told from an idle worker.
                false
                    if truncated
                        && frames.len() <= SHALLOW
                        && stack.app_frames.is_empty()
                        && wait == Wait::Condition =>
                {
                    Activity::Unavailable
                }
                false => Activity::Waiting(Waiting {
                    wait,
                    timed,
                    compensated: forks && calls.starts_spare == Some(true),
                }),
            }
        };
        Self {
            stack: stack.into(),
            activity,
            pool,
            hides_loop: hidden_pool.is_some(),
            serves: frames.iter().any(|it| it.meaning.serves),
            is_main,
            calls_out,
            truncated,
        }
    }
}

impl WaitCalls {
    /// Reads the frames inside the innermost application frame. The outermost known wait decides,
    /// because it is the most specific: a connection pool waits on a queue, which in turn waits on
    /// a condition.
    fn of(frames: &[&AnnotatedFrame], stated: Option<Wait>) -> Self {
        let mut calls = Self { wait: stated, ..Self::default() };
        let known = frames.iter().take_while(|it| it.frame.layer != Layer::Application);
        for (index, AnnotatedFrame { meaning, .. }) in known.copied().enumerate() {
            if meaning.outside {
                (calls.wait, calls.is_outside) = (None, true);
            } else if meaning.waits.is_some_and(|wait| !calls.is_outside || wait == Wait::Response)
            {
                (calls.wait, calls.depth) = (meaning.waits, index + 1);
            }
            calls.timed = meaning.timed.or(calls.timed);
            calls.starts_spare = calls.starts_spare.or(meaning.starts_spare);
        }
        calls
    }

    /// Refines the kind of wait from the names of the calling functions, using the `may_wait`
    /// patterns. This handles libraries that are not in the table, whose frames look like the
    /// application's.
    fn guess(&mut self, frames: &[&AnnotatedFrame]) {
        let unknown =
            frames.iter().enumerate().skip_while(|(_, it)| it.frame.layer != Layer::Application);
        let is_outside = self.is_outside;
        for (index, known) in unknown.take_while(|_| !is_outside) {
            let Some(guess) = known.meaning.may_wait else { return };
            match self.wait {
                None | Some(Wait::Condition | Wait::Message) => {}
                Some(Wait::Latch | Wait::Take | Wait::Permit)
                    if matches!(guess, Wait::Future | Wait::Connection) => {}
                Some(wait) if wait == guess => {}
                Some(_) => return,
            }
            self.wait = Some(guess);
            if guess != Wait::Take {
                self.depth = index + 1;
            }
        }
    }
}

fn stack(frames: &[&AnnotatedFrame], calls: &WaitCalls, is_asleep: bool) -> Stack {
    let in_layer = |from: usize, layer: Layer| {
        let matching = frames[from..].iter().filter(move |it| it.frame.layer == layer);
        matching.map(|it| Rc::clone(&it.frame))
    };
    let mut app_frames: Vec<_> = in_layer(calls.depth, Layer::Application).collect();
    if app_frames.is_empty() {
        app_frames.extend(in_layer(0, Layer::Application));
    }
    let is_written = |layer: &Layer| matches!(layer, Layer::Application | Layer::Library);
    let caller = frames[calls.depth..].iter().map(|it| it.frame.layer).find(is_written);
    let mut holds: Vec<_> = frames.iter().filter_map(|it| it.meaning.holds).collect();
    holds.dedup();
    Stack {
        frames: frames.iter().map(|it| Rc::clone(&it.frame)).collect(),
        site: app_frames.first().cloned().or_else(|| in_layer(0, Layer::Library).next()),
        app_frames,
        is_direct: caller == Some(Layer::Application),
        holds,
        is_asleep,
        runs_task: frames.iter().any(|it| it.meaning.runs_task.is_some()),
        caller_runs: frames.iter().any(|it| it.meaning.caller_runs),
        is_housekeeping: frames.iter().any(|it| it.meaning.periodic),
    }
}
