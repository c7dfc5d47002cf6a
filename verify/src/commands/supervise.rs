//! Runs the user's command, notices Ctrl-C, and ends all the processes that the command started.

use std::fs;
use std::io::{self, IsTerminal};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use poolproof_runtimes::attach::runtime_without_agents;
use signal_hook::consts::TERM_SIGNALS;

use super::output::Failure;

const POLL: Duration = Duration::from_millis(10);

/// Returns a failure if the command's Java runtime cannot load agents.
pub fn cannot_take_agent(command: &Command) -> Option<Failure> {
    why_no_agent(command).map(Failure::new)
}

/// Returns the reason why the command's Java runtime cannot load agents, if it cannot.
pub fn why_no_agent(command: &Command) -> Option<String> {
    runtime_without_agents(command).map(|home| {
        format!(
            "the Java runtime in {} has no module java.instrument, so no agent can watch it; \
             use a full JDK, or link the runtime with `jlink --add-modules java.instrument,java.management`",
            home.display()
        )
    })
}

/// The user's command, while it runs as a child process.
pub struct Program {
    child: Child,
    status: Option<ExitStatus>,
    /// Whether the command leads its own process group.
    has_group: bool,
    /// The children that poolproof already had before the command started, as happens after a
    /// shell's `exec`. They do not belong to the command and are never signalled.
    inherited_children: Vec<u32>,
}

impl Program {
    /// Starts a command. If `may_read_terminal` is true and standard input is a terminal, the
    /// command stays in poolproof's process group, because only the foreground group can read the
    /// terminal.
    pub fn start(command: &mut Command, may_read_terminal: bool) -> io::Result<Self> {
        let has_group = !may_read_terminal || !io::stdin().is_terminal();
        if has_group && io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        #[cfg(unix)]
        if has_group {
            std::os::unix::process::CommandExt::process_group(command, 0);
        }
        // As a subreaper, poolproof adopts the command's orphaned processes and can still find
        // them.
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let inherited_children = descendants(&[]);
        Ok(Self { child: command.spawn()?, status: None, has_group, inherited_children })
    }

    /// Returns the command's exit status, or `None` if the command is still running.
    #[cfg(unix)]
    pub fn status(&mut self) -> Option<ExitStatus> {
        use rustix::process::{Pid, WaitOptions, wait};
        // Waiting for any child also reaps adopted orphans, which would otherwise remain as
        // zombies.
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid == Pid::from_child(&self.child) && self.status.is_none() {
                self.status =
                    Some(std::os::unix::process::ExitStatusExt::from_raw(status.as_raw()));
            }
        }
        self.status
    }

    /// Lists the command's process and its living descendants. The list is empty except on Linux.
    pub fn processes(&self) -> Vec<u32> {
        descendants(&self.inherited_children)
    }

    /// Sends SIGTERM to all the command's processes, and SIGKILL to any that remain after `grace`.
    #[cfg(unix)]
    pub fn stop(&mut self, grace: Duration) {
        use rustix::process::{Pid, Signal, kill_process, kill_process_group};
        let (leader, start) = (Pid::from_child(&self.child), Instant::now());
        let mut has_sent_term = false;
        loop {
            let (is_running, processes) = (self.status().is_none(), self.processes());
            // Give up eventually, because a process that is stuck in the kernel survives SIGKILL.
            if !is_running && processes.is_empty() || start.elapsed() > grace + 500 * POLL {
                return;
            }
            let signal = if start.elapsed() < grace { Signal::TERM } else { Signal::KILL };
            if !has_sent_term || signal == Signal::KILL {
                has_sent_term = true;
                for pid in processes.iter().filter_map(|&pid| Pid::from_raw(pid.try_into().ok()?)) {
                    _ = kill_process(pid, signal);
                }
                if processes.is_empty() {
                    let kill = if self.has_group { kill_process_group } else { kill_process };
                    _ = kill(leader, signal);
                }
            }
            sleep(POLL);
        }
    }

    #[cfg(not(unix))]
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    #[cfg(not(unix))]
    pub fn stop(&mut self, _: Duration) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Lists the living descendants of this process, omitting the `excluded` processes and their
/// descendants.
fn descendants(excluded: &[u32]) -> Vec<u32> {
    let with_parent = |entry: io::Result<fs::DirEntry>| {
        let pid: u32 = entry.ok()?.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The state and the parent's id follow the process name, which may contain any bytes.
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        let (state, parent) = (fields.next()?, fields.next()?.parse::<u32>().ok()?);
        (state != "Z" && !excluded.contains(&pid)).then_some((pid, parent))
    };
    let mut others: Vec<_> =
        fs::read_dir("/proc").into_iter().flatten().filter_map(with_parent).collect();
    let (mut found, mut parents) = (Vec::new(), vec![std::process::id()]);
    while let Some(parent) = parents.pop() {
        for (child, _) in others.extract_if(.., |&mut (_, own)| own == parent) {
            found.push(child);
            parents.push(child);
        }
    }
    found
}

/// Catches Ctrl-C, SIGTERM and SIGHUP, so that poolproof can clean up before it exits. After this
/// value is dropped, Ctrl-C and SIGTERM end poolproof immediately again.
pub struct Interrupt {
    is_requested: Arc<AtomicBool>,
    is_fatal: Arc<AtomicBool>,
}

impl Interrupt {
    pub fn catch() -> Result<Self, Failure> {
        use signal_hook::flag::{register, register_conditional_default};
        let this = Self { is_requested: Arc::default(), is_fatal: Arc::default() };
        let cannot = |error| Failure::new(format!("cannot catch Ctrl-C: {error}"));
        for &signal in TERM_SIGNALS {
            register_conditional_default(signal, Arc::clone(&this.is_fatal)).map_err(cannot)?;
            register(signal, Arc::clone(&this.is_requested)).map_err(cannot)?;
        }
        // A closing terminal sends SIGHUP twice. SIGHUP therefore never becomes fatal, or the
        // second signal could end poolproof before it has saved its results.
        #[cfg(unix)]
        if !ignores_sighup() {
            register(signal_hook::consts::SIGHUP, Arc::clone(&this.is_requested))
                .map_err(cannot)?;
        }
        Ok(this)
    }

    pub fn is_requested(&self) -> bool {
        self.is_requested.load(Ordering::Relaxed)
    }

    /// Blocks until a signal arrives, `duration` passes, or `is_over` returns true.
    pub fn wait(&self, duration: Option<Duration>, mut is_over: impl FnMut() -> bool) {
        let start = Instant::now();
        while !self.is_requested() && !is_over() && duration.is_none_or(|it| start.elapsed() < it) {
            sleep(POLL);
        }
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        self.is_fatal.store(true, Ordering::Relaxed);
    }
}

/// Returns whether SIGHUP is ignored, as under `nohup`. poolproof must then install no handler, so
/// that both it and the command, which inherits the setting, keep ignoring the signal.
#[cfg(unix)]
fn ignores_sighup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask & 1 != 0)
}
