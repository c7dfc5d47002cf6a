//! Implements HotSpot's attach protocol. Creating a file and sending SIGQUIT starts a listener in
//! the JVM, and the listener takes one command for each connection.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::{Process, Refusal, signal};

const LISTEN_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// Starts the listener, unless it is already running.
pub(super) fn start_listener(process: &Process) -> Result<(), Refusal> {
    if connect(process).is_ok() {
        return Ok(());
    }
    signal::check(process)?;
    // Without this file the JVM takes the signal as a request to print its threads.
    let name = format!(".attach_pid{}", process.inner_pid);
    let create = || tempfile::Builder::new().prefix(&name).rand_bytes(0).tempfile_in(process.tmp());
    let _request = match process.user.run_as(create) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
        ours_or_anothers => ours_or_anothers,
    };
    send_sigquit(process)?;
    let began = Instant::now();
    while connect(process).is_err() {
        if began.elapsed() > LISTEN_TIMEOUT || !process.is_alive() {
            return Err(Refusal::Silent);
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

/// Sends a command, and returns what follows the line with its status.
pub(super) fn send_command(
    process: &Process,
    name: &str,
    [first, second, third]: [&str; 3],
) -> Result<Vec<u8>, Refusal> {
    let mut stream = connect(process)?;
    stream.write_all(format!("1\0{name}\0{first}\0{second}\0{third}\0").as_bytes())?;
    let mut answer = Vec::new();
    match stream.read_to_end(&mut answer) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(Refusal::Silent),
        read => read?,
    };
    match answer.strip_prefix(b"0\n") {
        Some(output) => Ok(output.to_vec()),
        None if answer.is_empty() => Err(Refusal::Silent),
        None => Err(Refusal::Said(String::from_utf8_lossy(&answer).trim().replace('\n', ": "))),
    }
}

#[cfg(unix)]
fn connect(process: &Process) -> io::Result<impl Read + Write> {
    use std::os::unix::{fs::MetadataExt, net::UnixStream};
    let path = process.tmp().join(format!(".java_pid{}", process.inner_pid));
    // Any user can create a file in `/tmp`, so the socket must belong to the JVM's user.
    if fs::symlink_metadata(&path)?.uid() != process.user.uid {
        return Err(ErrorKind::PermissionDenied.into());
    }
    let stream = process.user.run_as(|| UnixStream::connect(path))?;
    stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
    Ok(stream)
}

#[cfg(unix)]
fn send_sigquit(process: &Process) -> io::Result<()> {
    use rustix::process::{Pid, Signal, kill_process};
    let pid =
        i32::try_from(process.pid).ok().and_then(Pid::from_raw).ok_or(ErrorKind::InvalidInput)?;
    Ok(kill_process(pid, Signal::QUIT)?)
}

#[cfg(not(unix))]
fn connect(_: &Process) -> io::Result<fs::File> {
    Err(ErrorKind::Unsupported.into())
}

#[cfg(not(unix))]
fn send_sigquit(_: &Process) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}
