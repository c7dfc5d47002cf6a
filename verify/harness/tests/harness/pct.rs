//! Compares the harness's PCT scheduler with shuttle's.

use shuttle::scheduler::{PctScheduler, Schedule, Scheduler, Task, TaskId};
use shuttle::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[path = "../../src/engine/pct.rs"]
mod ours;

struct Both(PctScheduler, ours::Pct, bool);

impl Scheduler for Both {
    fn new_execution(&mut self) -> Option<Schedule> {
        assert!(std::mem::take(&mut self.2) || self.1.advance());
        self.0.new_execution()
    }

    fn next_task(
        &mut self,
        tasks: &[&Task],
        current: Option<TaskId>,
        yields: bool,
    ) -> Option<TaskId> {
        let enabled: Vec<usize> = tasks.iter().map(|task| task.id().into()).collect();
        if let [only] = tasks {
            return Some(only.id());
        }
        let chosen = self.0.next_task(tasks, current, yields);
        assert_eq!(chosen, Some(self.1.choose(&enabled, current?.into(), yields).into()));
        chosen
    }

    fn next_u64(&mut self) -> u64 {
        unreachable!()
    }
}

#[test]
fn a_seed_gives_the_schedules_that_it_gives_in_shuttle() {
    for (seed, threads) in [(1, 1), (2, 3), (3, 15), (4, 40)] {
        let both =
            Both(PctScheduler::new_from_seed(seed, ours::DEPTH, 50), ours::Pct::new(seed), true);
        let mut config = shuttle::Config::new();
        config.silence_warnings = true;
        let schedules = shuttle::Runner::new(both, config).run(move || {
            let count = std::sync::Arc::new(AtomicUsize::new(0));
            for _ in 0..threads {
                let count = count.clone();
                shuttle::thread::spawn(move || {
                    if count.fetch_add(1, SeqCst).is_multiple_of(3) {
                        shuttle::thread::yield_now();
                    }
                });
            }
            count.load(SeqCst);
        });
        assert_eq!(schedules, 50);
    }
}
