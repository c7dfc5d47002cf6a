//! Runs a program on tokio's blocking pool or on rayon.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use super::program::{Program, Step};

const STILL_MILLISECONDS: u32 = 3000;

enum Pool {
    Tokio(tokio::runtime::Handle),
    Rayon(rayon_core::ThreadPool),
}

struct Run {
    program: Program,
    pools: Vec<Pool>,
    free_permits: Mutex<usize>,
    released: Condvar,
    /// A bit set of the steps before which threads always pause, so that they pile up there.
    lingers: u64,
    unfinished: AtomicUsize,
    steps: AtomicUsize,
}

/// Runs a program once, and returns whether all its work ends. The threads of a hang are leaked.
pub fn ends(program: &Program, seed: u64) -> bool {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let mut runtimes = Vec::new();
    let pools = program.pools.iter().map(|pool| {
        if program.kind == "rayon" {
            let builder = rayon_core::ThreadPoolBuilder::new().num_threads(pool.core);
            return Pool::Rayon(builder.build().unwrap());
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(pool.max)
            .thread_keep_alive(Duration::from_micros(if rng.bool() { 300 } else { 10_000_000 }))
            .build()
            .unwrap();
        let handle = runtime.handle().clone();
        runtimes.push(runtime);
        Pool::Tokio(handle)
    });
    let run = Arc::new(Run {
        program: program.clone(),
        pools: pools.collect(),
        free_permits: Mutex::new(program.permits),
        released: Condvar::new(),
        lingers: rng.u64(..) & rng.u64(..),
        unfinished: AtomicUsize::new(program.clients),
        steps: AtomicUsize::new(0),
    });
    for _ in 0..program.clients {
        let run = run.clone();
        thread::spawn(move || {
            for _ in 0..fastrand::u8(1..=3) {
                _ = Task::new(&run, run.program.tasks.len(), Arc::default()).run();
            }
            run.unfinished.fetch_sub(1, SeqCst);
        });
    }
    let has_ended = watch(&run.unfinished, &run.steps);
    runtimes.into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    has_ended
}

/// Waits until `unfinished` reaches zero. Returns `false` if `steps` stops changing for several
/// seconds before that.
pub fn watch(unfinished: &AtomicUsize, steps: &AtomicUsize) -> bool {
    let (mut seen, mut still) = (0, 0);
    while unfinished.load(SeqCst) > 0 && still < STILL_MILLISECONDS {
        thread::sleep(Duration::from_millis(1));
        let steps = steps.load(SeqCst);
        (seen, still) = (steps, if steps == seen { still + 1 } else { 0 });
    }
    still < STILL_MILLISECONDS
}

pub struct Failed;

struct Task {
    run: Arc<Run>,
    /// An index into the program's tasks, or one past them for a request.
    body: usize,
    latch: Arc<OnceLock<()>>,
    children: Vec<mpsc::Receiver<Result<(), Failed>>>,
    held: usize,
}

impl Task {
    fn new(run: &Arc<Run>, body: usize, latch: Arc<OnceLock<()>>) -> Self {
        run.unfinished.fetch_add(1, SeqCst);
        Self { run: run.clone(), body, latch, children: Vec::new(), held: 0 }
    }

    fn run(mut self) -> Result<(), Failed> {
        let run = self.run.clone();
        let steps = run.program.tasks.get(self.body).map_or(&run.program.request, |it| &it.steps);
        let steps: Vec<_> = (1..).zip(steps.iter().copied()).collect();
        let is_wait =
            |step| matches!(step, Step::Get | Step::PlainGet | Step::TimedGet | Step::Steal);
        let result =
            steps.split_inclusive(|&(_, step)| is_wait(step)).try_for_each(|stretch| {
                match (stretch, &run.pools[0]) {
                    ([inside @ .., (_, Step::Steal)], Pool::Rayon(pool)) => {
                        pool.in_place_scope(|scope| self.perform(inside, Some(scope)))?;
                        self.join(false)
                    }
                    _ => self.perform(stretch, None),
                }
            });
        self.linger(0);
        self.release(self.held);
        run.unfinished.fetch_sub(1, SeqCst);
        result
    }

    fn perform(
        &mut self,
        steps: &[(usize, Step)],
        scope: Option<&rayon_core::Scope<'_>>,
    ) -> Result<(), Failed> {
        for &(at, step) in steps {
            self.linger(at);
            match step {
                Step::Submit(body) => self.submit(body, scope),
                Step::Get | Step::PlainGet => self.join(false)?,
                Step::TimedGet => self.join(fastrand::bool())?,
                Step::Acquire => {
                    let free = self.run.free_permits.lock().unwrap();
                    *self.run.released.wait_while(free, |free| *free == 0).unwrap() -= 1;
                    self.held += 1;
                }
                Step::Release => self.release(1),
                Step::MayFail if fastrand::u8(..3) == 0 => {
                    // Guards are dropped before a scope waits for its jobs.
                    self.release(self.held);
                    return Err(Failed);
                }
                Step::MayFail => {}
                Step::CountDown => _ = self.latch.set(()),
                Step::Await => _ = self.latch.wait(),
                Step::Steal
                | Step::GetWithSpare
                | Step::Unmount
                | Step::AsyncAcquire
                | Step::AsyncAwait => unreachable!("{step:?} is another runtime's"),
            }
        }
        Ok(())
    }

    fn submit(&mut self, body: usize, scope: Option<&rayon_core::Scope<'_>>) {
        let child = Self::new(&self.run, body, self.latch.clone());
        let (sender, receiver) = mpsc::channel();
        let job = move || _ = sender.send(child.run());
        match (scope, &self.run.pools[self.run.program.tasks[body].pool]) {
            (Some(scope), _) => scope.spawn(|_| job()),
            (None, Pool::Rayon(pool)) => pool.spawn(job),
            (None, Pool::Tokio(pool)) => drop(pool.spawn_blocking(job)),
        }
        self.children.push(receiver);
    }

    fn join(&mut self, times_out: bool) -> Result<(), Failed> {
        let result = self.children.drain(..).try_for_each(|child| {
            if times_out { child.try_recv().unwrap_or(Err(Failed)) } else { child.recv().unwrap() }
        });
        if fastrand::bool() { result } else { Ok(()) }
    }

    fn release(&mut self, count: usize) {
        self.held -= count;
        *self.run.free_permits.lock().unwrap() += count;
        self.run.released.notify_all();
    }

    fn linger(&self, at: usize) {
        self.run.steps.fetch_add(1, SeqCst);
        if self.run.lingers >> ((11 * self.body + at) % 64) & 1 == 1 || fastrand::u8(..8) == 0 {
            thread::sleep(Duration::from_micros(fastrand::u64(..1000)));
        }
    }
}
