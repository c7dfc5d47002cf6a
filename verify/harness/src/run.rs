//! One search of one workload.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use poolproof::sync::checked::hook::{self, Role};

use crate::checker::Harness;
use crate::engine::Engine;
use crate::execution::{self, Failure, with};
use crate::faults::{Fault, Injector};
use crate::state::{Execution, Needs, Seen, Setting, State};
use crate::{atomics, threads};

/// What a search's last execution left, and the failure if there was one.
pub type Found = (Execution, Option<Failure>);

pub const OUT_OF_TIME: &str = "the time limit was reached";

/// Its clones share the counters.
#[derive(Clone)]
pub struct Run {
    pub workload: Arc<dyn Fn() + Send + Sync>,
    pub faults: Vec<Fault>,
    pub needs: Needs,
    pub shortcut: bool,
    pub deadline: Option<Instant>,
    pub executions: Arc<AtomicU64>,
    /// See [`Setting::pulse`].
    pub pulse: Arc<AtomicU64>,
    /// Nobody waits for the result any more.
    pub is_abandoned: Arc<AtomicBool>,
}

impl Run {
    pub fn setting(&self, engine: Engine, injector: Injector) -> Setting {
        let (needs, shortcut, pulse) = (self.needs, self.shortcut, Arc::clone(&self.pulse));
        Setting {
            engine,
            injector,
            needs,
            shortcut,
            pulse,
            seen: Seen::default(),
            loads: [].into(),
        }
    }

    /// Runs a whole search on this real thread.
    pub fn host(setting: Setting, search: impl FnOnce()) -> Found {
        hook::under(&Harness, || execution::host(setting, search))
    }

    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Whether another execution may start. If not, the search is marked as cut short.
    pub fn may_go_on(&self) -> bool {
        let must_stop = self.is_late() || self.is_abandoned.load(Relaxed);
        if must_stop {
            execution::fail(Failure::Limit(OUT_OF_TIME.to_owned()));
        }
        !must_stop
    }

    /// The body of one execution, on its first thread.
    pub fn execute(&self) {
        self.executions.fetch_add(1, Relaxed);
        let needs = with(|execution| execution.setting.needs);
        let (first_serial, spare_atomics) = (hook::next_serial(), atomics::prepare(needs));
        let mut state = State { first_serial, spare_atomics, ..State::default() };
        state.replay.polls = needs.polls;
        let first = state.add_thread(Role::Client("submitter".to_owned()));
        with(|execution| execution.state = state);
        threads::live(first, &*self.workload);
    }
}
