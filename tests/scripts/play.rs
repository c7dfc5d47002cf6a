//! Runs a script in a check, and checks the pool's rules whenever no thread can move.

use std::time::Duration;

use poolproof::{Decision, Diverted, Pool, RunState, Spawner, TaskError};
use poolproof_harness::{
    Latch, finally, on_admission, panic_on_purpose, spawn, this_thread, wait_until_idle, wind_down,
};
use poolproof_proofs::block_on;

use crate::ledger::Ledger;
use crate::script::{Body, Call, Script, Settings, Then, WhenFull};

pub fn play(script: &Script) {
    let (ledger, settings) = (Ledger::default(), script.settings);
    let pool = build(settings, &ledger);
    let caller = Caller { pool: pool.spawner(), ledger: ledger.clone() };
    on_admission(move |_, stats| {
        assert!(stats.queued <= settings.queue.unwrap_or(usize::MAX), "{stats:?}");
        assert!(stats.idle <= stats.workers && stats.workers <= 2, "{stats:?}");
    });

    for &call in &script.prologue {
        caller.make(call);
        rest(&pool, settings, 0);
    }
    let gate = Latch::new(1);
    if script.holds_a_worker {
        let gate = gate.clone();
        caller.execute(false, move || {
            if this_thread() != 0 {
                gate.wait();
            }
        });
        wait_until_idle();
    }
    let start = |calls: &Vec<Call>| {
        let (caller, calls) = (caller.clone(), calls.clone());
        spawn("caller", move || calls.into_iter().for_each(|call| caller.make(call)))
    };
    let threads: Vec<_> = script.threads.iter().map(start).collect();

    if script.holds_a_worker && !script.drops_early {
        rest(&pool, settings, 1);
    }
    if script.holds_a_worker {
        gate.count_down();
    }
    if !script.drops_early {
        rest(&pool, settings, 0);
        let closes = script.calls(Call::Shutdown) || script.calls(Call::ShutdownNow);
        let state = if closes { RunState::Terminated } else { RunState::Running };
        assert_eq!(pool.stats().state, state);
        wind_down();
    }
    drop(pool);
    wind_down();
    threads.into_iter().for_each(|thread| thread.join());
    let (script, stats) = (script.clone(), caller.pool.stats());
    finally(move || ledger.open().audit(&script, stats));
}

/// Waits until no thread can move. Every timed wait has then timed out.
fn rest(pool: &Spawner, settings: Settings, most_busy: usize) {
    wait_until_idle();
    let stats = pool.stats();
    assert!(stats.workers - stats.idle <= most_busy, "a worker is stuck: {stats:?}");
    if stats.idle > 0 || stats.workers == 0 {
        assert_eq!((stats.queued, stats.blocked), (0, 0), "work is left waiting: {stats:?}");
    }
    if stats.idle > 0 {
        let may_stay = stats.workers <= stats.core && !settings.core_times_out;
        assert!(may_stay && stats.state == RunState::Running, "a worker stays on: {stats:?}");
    }
}

fn build(settings: Settings, ledger: &Ledger) -> Pool {
    let Settings { core, max, queue, when_full, core_times_out, hooks, spins } = settings;
    let unobserved = ledger.clone();
    let mut builder = Pool::builder().core(core).max(max).core_times_out(core_times_out);
    builder =
        builder.spin(spins).on_unobserved(move |error| unobserved.open().unobserved.push(error));
    builder = queue.into_iter().fold(builder, |builder, queue| builder.queue(queue));
    builder = match when_full {
        None if queue.is_none() => builder.backlog(1),
        None => builder,
        Some(WhenFull::Apply(policy)) => builder.policy(policy),
        Some(WhenFull::DivertAndRun) => builder.custom_policy(|_| Decision::divert(Diverted::run)),
        Some(WhenFull::DivertAndDrop) => builder.custom_policy(|_| Decision::divert(drop)),
    };
    if hooks {
        let count = |hook: usize| {
            let ledger = ledger.clone();
            move || ledger.open().hooks[hook] += 1
        };
        builder = builder.on_thread_start(count(0)).on_thread_stop(count(1));
        builder = builder.before_task(count(2)).after_task(count(3));
    }
    builder.build().unwrap()
}

#[derive(Clone)]
struct Caller {
    pool: Spawner,
    ledger: Ledger,
}

impl Caller {
    fn make(&self, call: Call) {
        match call {
            Call::Execute(body) => self.execute(body == Body::Panics, self.work(body)),
            Call::Spawn(body, then) => self.spawn(body, then),
            Call::Scope => {
                let (number, task) = self.task(false, || ());
                let outcome = self.pool.scope(|scope| drop(scope.spawn(task)));
                self.ledger.resolve(number, outcome);
            }
            Call::Batch => {
                let (numbers, tasks): (Vec<_>, Vec<_>) =
                    (0..2).map(|_| self.task(false, || ())).unzip();
                let rejected =
                    self.pool.execute_all(tasks).err().map(|it| (it.reason, it.task.count()));
                let accepted = 2 - rejected.map_or(0, |(_, count)| count);
                for (place, number) in numbers.into_iter().enumerate() {
                    match rejected.filter(|_| place >= accepted) {
                        Some((why, _)) => {
                            self.ledger.resolve(number, Err(TaskError::Rejected(why)))
                        }
                        None => self.ledger.note(number, |entry| entry.is_unobserved = true),
                    }
                }
            }
            Call::SubmitAsync => {
                let (number, task) = self.task(false, || ());
                let outcome = block_on(async { self.pool.submit_async(task).await?.await });
                self.ledger.resolve(number, outcome);
            }
            Call::WaitIdle => self.pool.wait_idle(),
            Call::Resize { core, max } => self.pool.resize(core, max).unwrap(),
            Call::Prestart => drop(self.pool.prestart().unwrap()),
            Call::Purge => drop(self.pool.purge()),
            Call::Shutdown => self.pool.shutdown(),
            Call::ShutdownNow => drop(self.pool.shutdown_now()),
        }
    }

    fn work(&self, body: Body) -> impl FnOnce() + Send + use<> {
        let this = self.clone();
        move || match body {
            Body::Returns => {}
            Body::Panics => panic_on_purpose(),
            Body::WaitsForChild => this.spawn(Body::Returns, Then::Wait),
        }
    }

    fn task<W: FnOnce() + Send>(
        &self,
        panics: bool,
        work: W,
    ) -> (usize, impl FnOnce() + Send + use<W>) {
        let ticket = self.ledger.ticket();
        let number = ticket.number;
        let task = move || {
            ticket.run(panics);
            work();
        };
        (number, task)
    }

    fn execute(&self, panics: bool, work: impl FnOnce() + Send + 'static) {
        let (number, task) = self.task(panics, work);
        match self.pool.execute(task) {
            Ok(()) => self.ledger.note(number, |entry| entry.is_unobserved = true),
            Err(rejected) => self.ledger.resolve(number, Err(TaskError::Rejected(rejected.reason))),
        }
    }

    fn spawn(&self, body: Body, then: Then) {
        let work: Box<dyn FnOnce() + Send> = Box::new(self.work(body));
        let (number, task) = self.task(body == Body::Panics, work);
        let (handle, ledger) = (self.pool.spawn(task), self.ledger.clone());
        let withdrawn = match then {
            Then::Cancel => handle.cancel().then_some(TaskError::Cancelled),
            Then::Remove => handle.remove().then_some(TaskError::Removed),
            _ => None,
        };
        ledger.open().cancels += u64::from(withdrawn == Some(TaskError::Cancelled));
        ledger.note(number, |entry| entry.withdrawn = withdrawn);
        let outcome = match then {
            Then::Drop => return ledger.note(number, |entry| entry.is_unobserved = true),
            Then::Callback | Then::Cancel | Then::Remove => {
                return handle.on_complete(move |outcome| ledger.resolve(number, outcome));
            }
            Then::Wait => handle.wait(),
            Then::BlockingGet => handle.blocking_get(),
            Then::WaitTimeout => {
                handle.wait_timeout(Duration::from_secs(1)).unwrap_or_else(|it| it.wait())
            }
            Then::Chain => handle.then(|()| ()).wait(),
        };
        ledger.resolve(number, outcome);
    }
}
