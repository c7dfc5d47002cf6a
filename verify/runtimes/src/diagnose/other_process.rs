//! Tells the user how to take a dump of a process that is not a JVM.

use std::fs::{self, File};
use std::io::Read;

use aho_corasick::AhoCorasick;

/// How many bytes of an executable are searched for signs of its language.
const MAX_BYTES: u64 = 1 << 30;

/// If the process is a Python, Go or Rust program, returns a message that names the language and
/// the command that takes a dump.
pub fn dump_command(pid: u32) -> Option<String> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
    let executable = format!("/proc/{pid}/exe");
    let is_python = |name: &std::ffi::OsStr| name.to_string_lossy().starts_with("python");
    if maps.contains("/libpython")
        || fs::read_link(&executable).ok()?.file_name().is_some_and(is_python)
    {
        return Some(format!(
            "it is a Python program; run `py-spy dump --pid {pid} | poolproof diagnose`"
        ));
    }
    // Go's marker is assembled at run time. Otherwise poolproof's own executable would contain it
    // and look like a Go program.
    let signs = [["Go ", "buildinf:"].concat(), "net/http/pprof".to_owned(), "/rustc/".to_owned()];
    let searcher = AhoCorasick::new(signs).expect("the patterns are few");
    let mut found = [false; 3];
    for hit in searcher.stream_find_iter(File::open(executable).ok()?.take(MAX_BYTES)) {
        found[hit.ok()?.pattern().as_usize()] = true;
    }
    Some(match found {
        [true, true, _] => {
            let port = only_listening_port(pid).map_or("PORT".to_owned(), |port| port.to_string());
            format!(
                "it is a Go program; run `curl 'localhost:{port}/debug/pprof/goroutine?debug=2' | poolproof diagnose`"
            )
        }
        [true, false, _] => format!(
            "it is a Go program without net/http/pprof; `kill -QUIT {pid}` prints its goroutines to its standard error for `poolproof diagnose` to read, but also ENDS the program"
        ),
        [false, _, true] => {
            format!(
                "it is a Rust program; run `gdb -p {pid} -batch -ex 'thread apply all bt' | poolproof diagnose`"
            )
        }
        [false, _, false] => return None,
    })
}

/// The TCP port on which a process listens, if it has exactly one.
fn only_listening_port(pid: u32) -> Option<u16> {
    const LISTENING: &str = "0A";
    let files = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    let sockets: Vec<_> = files.filter_map(|it| fs::read_link(it.path()).ok()).collect();
    let tables = ["tcp", "tcp6"]
        .map(|it| fs::read_to_string(format!("/proc/{pid}/net/{it}")).unwrap_or_default());
    let mut ports = tables.iter().flat_map(|table| table.lines()).filter_map(|row| {
        let columns: Vec<_> = row.split_whitespace().collect();
        let socket = format!("socket:[{}]", columns.get(9)?);
        let is_own = columns[3] == LISTENING && sockets.iter().any(|it| it.as_os_str() == &*socket);
        is_own.then(|| u16::from_str_radix(columns[1].rsplit(':').next()?, 16).ok())?
    });
    ports.next().filter(|_| ports.next().is_none())
}
