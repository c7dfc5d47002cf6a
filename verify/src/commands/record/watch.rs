//! Lets the program run until it ends, its time is up, or the user has seen enough.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use poolproof_runtimes::attach::Jvm;
use poolproof_runtimes::record::{Recording, Session};
use signal_hook::consts::TERM_SIGNALS;

use crate::commands::output::Failure;

const POLL: Duration = Duration::from_millis(10);
/// How long a command has to end by itself once it is asked to.
const GRACE: Duration = Duration::from_secs(5);

/// Records a command, and says how it ended if it did so by itself.
pub fn command(
    words: &[OsString],
    duration: Option<Duration>,
) -> Result<(Recording, Option<ExitStatus>), Failure> {
    let cannot = |error| Failure::new(format!("cannot run {}: {error}", words[0].display()));
    let mut command = Command::new(&words[0]);
    let session = Session::of_command(command.args(&words[1..])).map_err(cannot)?;
    // A group of its own lets us end all that it starts, but only our group can read the terminal.
    let has_group = duration.is_some() || !io::stdin().is_terminal();
    if has_group && io::stdin().is_terminal() {
        command.stdin(Stdio::null());
    }
    #[cfg(unix)]
    if has_group {
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
    }
    let interrupt = Interrupt::catch()?;
    let mut child = command.spawn().map_err(cannot)?;
    interrupt.wait(duration, || has_ended(&mut child));
    let status = child.try_wait().ok().flatten().filter(|_| !interrupt.has_come());
    // First, because a program that is being stopped does what a running one does not.
    let recording = read(&session);
    if status.is_none() {
        stop(&mut child, has_group);
    }
    Ok((recording?, status))
}

/// Records a running JVM, and leaves it running.
pub fn jvm(pid: u32, duration: Option<Duration>) -> Result<Recording, Failure> {
    let jvm = Jvm::attach(pid).map_err(Failure::new)?;
    let interrupt = Interrupt::catch()?;
    let session = Session::of_jvm(&jvm).map_err(Failure::new)?;
    let until = duration.map_or("until Ctrl-C".to_owned(), |it| format!("for {it:?}"));
    anstream::eprintln!("Recording process {pid} {until}.");
    interrupt.wait(duration, || !jvm.is_alive());
    read(&session)
}

fn read(session: &Session) -> Result<Recording, Failure> {
    session.read().map_err(|error| Failure::new(format!("cannot read the recording: {error}")))
}

fn has_ended(child: &mut Child) -> bool {
    !matches!(child.try_wait(), Ok(None))
}

#[cfg(unix)]
fn stop(child: &mut Child, has_group: bool) {
    use rustix::process::{self, Pid, Signal};
    let (pid, start) = (Pid::from_child(child), Instant::now());
    for signal in [Signal::TERM, Signal::KILL] {
        let mut is_gone =
            || has_ended(child) && (!has_group || process::test_kill_process_group(pid).is_err());
        if !is_gone() {
            _ = if has_group {
                process::kill_process_group(pid, signal)
            } else {
                process::kill_process(pid, signal)
            };
        }
        while !is_gone() && start.elapsed() < GRACE {
            sleep(POLL);
        }
    }
    _ = child.wait();
}

#[cfg(not(unix))]
fn stop(child: &mut Child, _: bool) {
    _ = child.kill().and_then(|()| child.wait());
}

/// Ctrl-C or the like ends the recording. Once this is dropped, it ends poolproof as usual.
struct Interrupt {
    has_come: Arc<AtomicBool>,
    is_fatal: Arc<AtomicBool>,
}

impl Interrupt {
    fn catch() -> Result<Self, Failure> {
        let this = Self { has_come: Arc::default(), is_fatal: Arc::default() };
        for &signal in TERM_SIGNALS {
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&this.is_fatal))
                .and_then(|_| signal_hook::flag::register(signal, Arc::clone(&this.has_come)))
                .map_err(|error| Failure::new(format!("cannot catch Ctrl-C: {error}")))?;
        }
        Ok(this)
    }

    fn has_come(&self) -> bool {
        self.has_come.load(Ordering::Relaxed)
    }

    fn wait(&self, duration: Option<Duration>, mut is_over: impl FnMut() -> bool) {
        let start = Instant::now();
        while !self.has_come() && !is_over() && duration.is_none_or(|it| start.elapsed() < it) {
            sleep(POLL);
        }
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        self.is_fatal.store(true, Ordering::Relaxed);
    }
}
