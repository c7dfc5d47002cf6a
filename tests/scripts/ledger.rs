//! What became of each task, and the rules that those records must satisfy at the end.

use std::sync::{Arc, Mutex, MutexGuard};

use poolproof::{Outcome, Policy, RejectReason, RunState, Stats, TaskError};

use crate::script::{Call, Script, WhenFull};

/// The `std` lock only guards the records, and is never held across a call to the pool.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Books>>);

#[derive(Debug, Default)]
pub struct Books {
    pub tasks: Vec<Entry>,
    pub unobserved: Vec<TaskError>,
    /// Calls of the hooks for a worker's start and stop, and before and after a task.
    pub hooks: [usize; 4],
    /// Successful calls of `cancel`.
    pub cancels: u64,
}

#[derive(Debug, Default)]
pub struct Entry {
    pub runs: usize,
    pub drops: usize,
    pub panics: bool,
    /// Nobody takes the task's outcome, so an error must go to `on_unobserved`.
    pub is_unobserved: bool,
    pub outcomes: Vec<Outcome<()>>,
    /// What a successful `cancel` or `remove` promised.
    pub withdrawn: Option<TaskError>,
}

/// Moved into a task, to count its runs and drops.
pub struct Ticket {
    ledger: Ledger,
    pub number: usize,
}

impl Ledger {
    pub fn open(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    pub fn ticket(&self) -> Ticket {
        let mut books = self.open();
        books.tasks.push(Entry::default());
        Ticket { ledger: self.clone(), number: books.tasks.len() - 1 }
    }

    pub fn note(&self, number: usize, change: impl FnOnce(&mut Entry)) {
        change(&mut self.open().tasks[number]);
    }

    pub fn resolve(&self, number: usize, outcome: Outcome<()>) {
        self.note(number, |entry| entry.outcomes.push(outcome));
    }
}

impl Ticket {
    pub fn run(&self, panics: bool) {
        self.ledger
            .note(self.number, |entry| (entry.runs, entry.panics) = (entry.runs + 1, panics));
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.ledger.note(self.number, |entry| entry.drops += 1);
    }
}

/// Whether anything in the script can end a task this way.
fn has_cause(error: &TaskError, script: &Script) -> bool {
    let is = |policy| script.settings.when_full == Some(WhenFull::Apply(policy));
    let closes =
        script.drops_early || script.calls(Call::Shutdown) || script.calls(Call::ShutdownNow);
    match error {
        TaskError::Rejected(RejectReason::Saturated) => is(Policy::Abort),
        TaskError::Rejected(RejectReason::ShutDown) => closes,
        TaskError::Discarded => {
            is(Policy::Discard) || script.settings.when_full == Some(WhenFull::DivertAndDrop)
        }
        TaskError::Evicted => is(Policy::DiscardOldest),
        TaskError::Drained => script.calls(Call::ShutdownNow),
        _ => false,
    }
}

impl Books {
    pub fn audit(&self, script: &Script, stats: Stats) {
        let mut unseen_failures = 0;
        for task in &self.tasks {
            assert!(task.runs <= 1 && task.drops == 1, "a task ran twice or leaked: {task:?}");
            let is_right = match (&task.outcomes[..], &task.withdrawn) {
                ([], None) => {
                    unseen_failures += usize::from(task.runs == 0 || task.panics);
                    task.is_unobserved
                }
                ([Ok(())], None) => task.runs == 1 && !task.panics,
                ([Err(TaskError::Panicked(_))], None) => task.panics,
                ([Err(error)], None) => task.runs == 0 && has_cause(error, script),
                ([Err(error)], Some(promised)) => task.runs == 0 && error == promised,
                _ => false,
            };
            assert!(is_right, "a task has not exactly one true outcome: {task:?}");
        }
        assert_eq!(self.unobserved.len(), unseen_failures, "a task was lost in silence: {self:?}");
        for error in &self.unobserved {
            assert!(matches!(error, TaskError::Panicked(_)) || has_cause(error, script), "{error}");
        }

        let runs = self.tasks.iter().map(|task| task.runs).sum::<usize>();
        let [starts, stops, befores, afters] = self.hooks;
        let hooked = if script.settings.hooks { runs } else { 0 };
        assert_eq!((starts, befores, afters), (stops, hooked, hooked), "hooks are missing");

        assert_eq!((stats.state, stats.workers, stats.queued), (RunState::Terminated, 0, 0));
        let is_run = script.settings.when_full == Some(WhenFull::DivertAndRun);
        let diverted = if is_run { stats.diverted } else { 0 };
        let counted = stats.completed + stats.helped + stats.ran_in_caller + diverted;
        // A cancelled task counts as completed if a worker reaches its slot.
        let expected = runs as u64..=runs as u64 + self.cancels;
        assert!(expected.contains(&counted), "{runs} tasks ran, but {stats:?}");
    }
}
