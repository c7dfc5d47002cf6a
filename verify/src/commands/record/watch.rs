//! Lets the program run until it ends, its time is up, or the user has seen enough.

use std::ffi::OsString;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use poolproof_runtimes::attach::{AgentJar, Jvm};
use poolproof_runtimes::record::{Recorder, Recording, Session};

use crate::commands::output::Failure;
use crate::commands::supervise::{Interrupt, Program, cannot_take_agent};

/// How long a command has to end by itself once it is asked to.
const GRACE: Duration = Duration::from_secs(5);

/// Records a command. Also returns the command's exit status, if the command ended by itself.
pub fn command(
    words: &[OsString],
    duration: Option<Duration>,
    recorder: Recorder,
) -> Result<(Recording, Option<ExitStatus>), Failure> {
    let cannot = |error| Failure::new(format!("cannot run {}: {error}", words[0].display()));
    let mut command = Command::new(&words[0]);
    let interrupt = Interrupt::catch()?;
    let session = Session::of_command_with(command.args(&words[1..]), AgentJar::Cached, recorder);
    let session = session.map_err(cannot)?;
    let mut program = Program::start(&mut command, duration.is_none()).map_err(cannot)?;
    interrupt.wait(duration, || program.status().is_some());
    let status = program.status().filter(|_| !interrupt.is_requested());
    // The recording is read before the program is stopped, because what a program does as it shuts
    // down is not its normal behaviour.
    let recording = read(&session);
    if status.is_none() {
        program.stop(GRACE);
    }
    let recording = recording?;
    match cannot_take_agent(&command) {
        Some(failure) if recording.processes() == 0 => Err(failure),
        _ => Ok((recording, status)),
    }
}

/// Records a running JVM, and leaves it running.
pub fn jvm(pid: u32, duration: Option<Duration>, recorder: Recorder) -> Result<Recording, Failure> {
    let interrupt = Interrupt::catch()?;
    let jvm = Jvm::attach(pid).map_err(Failure::new)?;
    let session = Session::of_jvm(&jvm, recorder).map_err(Failure::new)?;
    let until = duration.map_or("until Ctrl-C".to_owned(), |it| format!("for {it:?}"));
    anstream::eprintln!("Recording process {pid} {until}.");
    interrupt.wait(duration, || !jvm.is_alive());
    read(&session)
}

fn read(session: &Session) -> Result<Recording, Failure> {
    session.read().map_err(|error| Failure::new(format!("cannot read the recording: {error}")))
}
