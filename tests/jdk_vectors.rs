//! Replays scripts recorded from the JDK's `ThreadPoolExecutor`; `data/jdk/README.md` has the format.
#![cfg(not(loom))]

mod seeds;

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, panic, thread};

use poolproof::sync::Std;
use poolproof::{Handle, Limits, Policy, Pool, RejectReason, RunState, TaskError, TaskId};
use serde_json::{Value, json};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/jdk");

struct Task {
    id: Option<TaskId>,
    handle: Option<Handle<(), Std>>,
    /// Tells the task whether to panic. Dropping the sender lets the task return.
    gate: mpsc::Sender<bool>,
}

struct Driver {
    // Declared before the pool, so that every gate opens before the pool's drop waits.
    tasks: Vec<Task>,
    running: Arc<Mutex<BTreeSet<usize>>>,
    pool: Pool<Std>,
}

impl Driver {
    fn new(config: &Value) -> Self {
        let size = |key: &str| config[key].as_u64().map_or(Limits::UNBOUNDED, |n| n as usize);
        let policy = match config["policy"].as_str().unwrap() {
            "abort" => Policy::Abort,
            "caller-runs" => Policy::CallerRuns,
            "discard" => Policy::Discard,
            "discard-oldest" => Policy::DiscardOldest,
            other => panic!("unknown policy {other}"),
        };
        let builder = Pool::builder().core(size("core")).max(size("max")).queue(size("queue"));
        let pool = builder.policy(policy).keep_alive(Duration::MAX).build_on().unwrap();
        Self { tasks: Vec::new(), running: Arc::default(), pool }
    }

    /// Polls until every busy worker is on a gate and no idle worker has anything to do.
    fn settle(&self) {
        let began = Instant::now();
        loop {
            // This set is read first, because it only grows until the driver acts again.
            let gated = self.running.lock().unwrap().len();
            let stats = self.pool.stats();
            let restless = stats.queued > 0 || stats.state != RunState::Running;
            if stats.workers - stats.idle == gated && !(stats.idle > 0 && restless) {
                return;
            }
            assert!(began.elapsed().as_secs() < 60, "never came to rest: {stats:?}");
            thread::yield_now();
        }
    }

    fn numbers(&self, ids: Vec<TaskId>) -> Vec<usize> {
        let number = |id| self.tasks.iter().position(|task| task.id == Some(id)).unwrap();
        ids.into_iter().map(number).collect()
    }

    fn queued(&self) -> Vec<usize> {
        self.numbers(self.pool.queued())
    }

    fn handle(&self, number: usize) -> &Handle<(), Std> {
        self.tasks[number].handle.as_ref().unwrap()
    }

    fn outcome(&mut self, number: usize) -> Result<(), TaskError> {
        self.tasks[number].handle.take().unwrap().wait()
    }

    fn submit(&mut self) -> Value {
        let (number, before) = (self.tasks.len(), self.pool.stats());
        let front = self.queued().first().copied();
        let (gate, opened) = mpsc::channel();
        let (driver, running) = (thread::current().id(), Arc::clone(&self.running));
        let submitted = self.pool.submit(move || {
            if thread::current().id() != driver {
                running.lock().unwrap().insert(number);
                if opened.recv() == Ok(true) {
                    panic::resume_unwind(Box::new("thrown"));
                }
            }
        });
        let rejection = submitted.as_ref().err().map(|rejected| rejected.reason);
        let handle = submitted.ok();
        self.tasks.push(Task { id: handle.as_ref().and_then(Handle::id), handle, gate });
        self.settle();

        let outcome = if let Some(reason) = rejection {
            assert_eq!(reason == RejectReason::ShutDown, before.state != RunState::Running);
            "rejected"
        } else if self.running.lock().unwrap().contains(&number) {
            "started"
        } else if self.queued().contains(&number) {
            "queued"
        } else {
            match self.outcome(number) {
                Ok(()) => "ran-in-caller",
                Err(TaskError::Discarded) => "dropped",
                Err(other) => panic!("{other}"),
            }
        };
        let evicted = front.filter(|front| !self.queued().contains(front));
        if let Some(evicted) = evicted {
            let error = self.outcome(evicted).unwrap_err();
            assert!(matches!(error, TaskError::Evicted | TaskError::Cancelled), "{error}");
        }
        json!({"task": number, "outcome": outcome, "evicted": evicted})
    }

    /// Performs a step, and returns the record that the generator would have written.
    fn step(&mut self, op: &str, task: Option<usize>) -> Value {
        let mut record = match (op, task) {
            ("submit", _) => self.submit(),
            ("release" | "release-throw", Some(task)) => {
                self.running.lock().unwrap().remove(&task);
                self.tasks[task].gate.send(op == "release-throw").unwrap();
                let result = if self.outcome(task).is_ok() { "ok" } else { "failed" };
                json!({"task": task, "result": result})
            }
            ("cancel", Some(task)) => json!({"task": task, "result": self.handle(task).cancel()}),
            ("remove", Some(task)) => json!({"task": task, "result": self.handle(task).remove()}),
            ("purge", _) => json!({"purged": self.numbers(self.pool.purge())}),
            ("prestart", _) => json!({"result": self.pool.prestart().unwrap()}),
            ("shutdown-now", _) => json!({"drained": self.numbers(self.pool.shutdown_now())}),
            ("shutdown", _) => {
                self.pool.shutdown();
                json!({})
            }
            _ => panic!("unknown step {op}"),
        };
        self.settle();
        let stats = self.pool.stats();
        record["op"] = json!(op);
        record["after"] = json!({
            "pool_size": stats.workers,
            "running": *self.running.lock().unwrap(),
            "queued": self.queued(),
            "completed": stats.completed,
            "largest": stats.largest,
            "state": match stats.state {
                RunState::Running => "running",
                RunState::ShuttingDown => "shutting-down",
                RunState::Terminated => "terminated",
            },
        });
        record
    }
}

/// Replays every script, and returns how many there were.
fn replay(scripts: &str) -> usize {
    let mut count = 0;
    for line in scripts.lines().filter(|line| !line.trim().is_empty()) {
        let script: Value = serde_json::from_str(line).unwrap();
        let mut driver = Driver::new(&script["config"]);
        let mut shut_down = false;
        for (index, step) in script["steps"].as_array().unwrap().iter().enumerate() {
            let mut expected = step.clone();
            // This is the only deliberate difference: after shutdown, poolproof rejects the tasks
            // that the JDK drops.
            if shut_down && expected["outcome"] == "dropped" {
                expected["outcome"] = json!("rejected");
            }
            let task = step["task"].as_u64().map(|task| task as usize);
            let actual = driver.step(step["op"].as_str().unwrap(), task);
            assert_eq!(actual, expected, "script {}, step {index}", script["id"]);
            shut_down = step["after"]["state"] != "running";
        }
        count += 1;
    }
    count
}

#[test]
fn every_recorded_script_replays_without_a_mismatch() {
    let named = env::var("POOLPROOF_JDK_VECTORS").ok();
    let path = named.clone().unwrap_or(format!("{DATA}/vectors.jsonl"));
    let scripts = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let count = replay(&scripts);
    println!("replayed {count} scripts from {path}");
    assert!(if named.is_some() { count > 0 } else { count == 300 });
}

#[test]
#[ignore = "nightly; needs Java 17"]
fn nightly_fresh_scripts_replay_without_a_mismatch() {
    let seeds = seeds::seeds(3000);
    let [seed, cases] =
        [seeds.start % 10_u64.pow(18), seeds.end - seeds.start].map(|it| it.to_string());
    let output =
        Command::new("java").args([&format!("{DATA}/Vectors.java"), &seed, &cases]).output();
    let output = output.expect("this test needs Java 17 or later on the PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(replay(&String::from_utf8(output.stdout).unwrap()).to_string(), cases);
}
