//! Runs a program as async tasks on the workers of a tokio runtime.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, unconstrained, yield_now};

use super::program::{Program, Step};
use super::rust::{Failed, watch};

struct Run {
    program: Program,
    workers: Handle,
    permits: Semaphore,
    unfinished: AtomicUsize,
    steps: AtomicUsize,
}

/// Runs a program once, and returns whether all its work ends. The threads of a hang are leaked.
pub fn ends(program: &Program) -> bool {
    let runtime =
        Builder::new_multi_thread().worker_threads(program.pools[0].core).build().unwrap();
    let run = Arc::new(Run {
        program: program.clone(),
        workers: runtime.handle().clone(),
        permits: Semaphore::new(program.permits),
        unfinished: AtomicUsize::new(program.clients),
        steps: AtomicUsize::new(0),
    });
    for _ in 0..program.clients {
        let run = run.clone();
        thread::spawn(move || {
            for _ in 0..fastrand::u8(1..=3) {
                _ = block(task(run.clone(), run.program.tasks.len(), Semaphore::new(0).into()));
            }
            run.unfinished.fetch_sub(1, SeqCst);
        });
    }
    let has_ended = watch(&run.unfinished, &run.steps);
    runtime.shutdown_background();
    has_ended
}

/// Returns the future of a task, or of a request if `body` is past the last task. The latch is a
/// semaphore with no permits, and closing the semaphore opens the latch.
fn task(
    run: Arc<Run>,
    body: usize,
    latch: Arc<Semaphore>,
) -> Pin<Box<dyn Future<Output = Result<(), Failed>> + Send>> {
    run.unfinished.fetch_add(1, SeqCst);
    Box::pin(async move {
        let result = perform(&run, body, &latch).await;
        run.unfinished.fetch_sub(1, SeqCst);
        result
    })
}

async fn perform(run: &Arc<Run>, body: usize, latch: &Arc<Semaphore>) -> Result<(), Failed> {
    let steps = run.program.tasks.get(body).map_or(&run.program.request, |it| &it.steps);
    let (mut children, mut held) = (Vec::new(), Vec::new());
    for &step in steps {
        run.steps.fetch_add(1, SeqCst);
        if fastrand::u8(..4) == 0 {
            thread::sleep(Duration::from_micros(fastrand::u64(..1000)));
        }
        match step {
            Step::Submit(child) => {
                children.push(run.workers.spawn(task(run.clone(), child, latch.clone())));
            }
            Step::TimedGet if fastrand::bool() => children.clear(),
            Step::Get | Step::TimedGet => block(join(&mut children))?,
            Step::Unmount => join(&mut children).await?,
            Step::Acquire => held.push(block(run.permits.acquire()).unwrap()),
            Step::AsyncAcquire => {
                held.push(run.permits.acquire().await.unwrap());
                // Yield, as a query on the connection would.
                yield_now().await;
            }
            Step::Release => drop(held.pop()),
            Step::MayFail if fastrand::u8(..3) == 0 => return Err(Failed),
            Step::MayFail => {}
            Step::CountDown => latch.close(),
            Step::Await => drop(block(latch.acquire())),
            Step::AsyncAwait => drop(latch.acquire().await),
            Step::Steal | Step::GetWithSpare | Step::PlainGet => {
                unreachable!("{step:?} is another runtime's")
            }
        }
    }
    Ok(())
}

async fn join(children: &mut Vec<JoinHandle<Result<(), Failed>>>) -> Result<(), Failed> {
    for child in std::mem::take(children) {
        if child.await.unwrap_or(Err(Failed)).is_err() {
            return if fastrand::bool() { Err(Failed) } else { Ok(()) };
        }
    }
    Ok(())
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks this thread on a future, as synchronous code inside a task does.
fn block<T>(future: impl Future<Output = T>) -> T {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(unconstrained(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
