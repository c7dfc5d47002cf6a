//! Parses the header line of a thread, in the formats that JVMs and their tools write.

use super::super::text::PartialThread;
use super::super::types::{DumpFormat, Header, State, Thread, hex};
use super::{javacore, lock};

/// Parses a header after any log prefix. If the thread's name contains line breaks, the header
/// starts in `preceding_lines`.
pub fn header(line: &str, preceding_lines: &[String]) -> Option<Header> {
    // Every format puts one of these markers before the thread's id. Checking for them rejects most
    // log lines quickly.
    memchr::memchr3(b'=', b'@', b'#', line.as_bytes()).or_else(|| line.find("J9VMThread"))?;
    in_one_line(line).or_else(|| {
        let first =
            preceding_lines.iter().rposition(|it| it.starts_with('"') && !it.ends_with('"'))?;
        let joined = format!("{}\n{line}", preceding_lines[first..].join("\n"));
        line.contains('"').then(|| Some(Header { start: 0, ..in_one_line(&joined)? }))?
    })
}

fn in_one_line(line: &str) -> Option<Header> {
    let (prefix, quoted) = line.split_once('"')?;
    // A thread's name may contain quotes, so the name normally ends at the last quote. The
    // exception is a `ThreadInfo` header, which may go on to quote the name of a lock's owner.
    let last = memchr::memrchr(b'"', quoted.as_bytes())?;
    let (name, rest) = (&quoted[..last], &quoted[last + 1..]);
    let first_fit = || {
        let mut ends = quoted.match_indices('"').take(8);
        ends.find_map(|(end, _)| thread_info(prefix, &quoted[..end], &quoted[end + 1..]))
    };
    (javacore::header(prefix, name, rest).or_else(|| hotspot(prefix, name, rest)))
        .or_else(|| to_file(prefix, name, rest))
        .or_else(first_fit)
}

/// Returns whether this is one of HotSpot's internal threads, which have no number, no state and no
/// stack.
pub fn is_vm_thread(PartialThread { form, thread, .. }: &PartialThread) -> bool {
    *form == DumpFormat::HotSpot
        && thread.id.is_none()
        && thread.state.is_none()
        && thread.stack.is_empty()
}

fn new(form: DumpFormat, prefix: &str, name: &str, thread: Thread) -> Header {
    Header { form, start: prefix.len(), thread: Thread { name: name.to_owned(), ..thread } }
}

/// Parses the part after the name in `"name" #1 prio=5 cpu=1ms tid=0x1 nid=0x2 runnable`.
fn hotspot(prefix: &str, name: &str, rest: &str) -> Option<Header> {
    if !rest.starts_with(' ') || !rest.contains("prio=") || rest.contains(" Id=") {
        return None;
    }
    // Some locales write a decimal comma.
    let decimal = |text: &str| text.parse().or_else(|_| text.replace(',', ".").parse()).ok();
    let mut thread = Thread::default();
    for word in rest.split_ascii_whitespace() {
        if let Some(id) = word.strip_prefix('#') {
            thread.id = id.parse().ok();
        } else if let Some(time) = word.strip_prefix("cpu=") {
            thread.cpu = time.strip_suffix("ms").and_then(decimal);
        } else if let Some(time) = word.strip_prefix("elapsed=") {
            thread.age = time.strip_suffix('s').and_then(decimal);
        } else if let Some(address) = word.strip_prefix("tid=") {
            thread.origin = hex(address);
        } else if let Some(id) = word.strip_prefix("nid=") {
            thread.os_id = if id.starts_with("0x") { hex(id) } else { id.parse().ok() };
            break;
        }
    }
    let status = rest.rfind('=').map_or(rest, |last| &rest[last..]);
    // JDK 5 prints neither a thread number nor a state line. Only the address range of the stack
    // shows that a thread runs Java code.
    let runs_java = thread.id.is_none() && status.contains("[0");
    let is_blocked = status.contains(" waiting for monitor entry");
    thread.state = is_blocked.then_some(State::Blocked);
    thread.id = thread.id.or(thread.origin.filter(|_| runs_java));
    // Before JDK 17, a thread that waits for a class initializer shows only as RUNNABLE and "in
    // Object.wait()".
    thread.initializing = status.contains(" in Object.wait()").then(String::new);
    // IntelliJ's debugger appends its own number for the thread to the name.
    let debugged = name.rsplit_once('@').filter(|_| status.starts_with("=NA"));
    Some(new(DumpFormat::HotSpot, prefix, debugged.map_or(name, |it| it.0), thread))
}

/// Parses a header from `Thread.dump_to_file`, such as `#1 "name" virtual WAITING`.
fn to_file(before: &str, name: &str, rest: &str) -> Option<Header> {
    let (prefix, id) = before.strip_suffix(' ')?.rsplit_once('#')?;
    let (is_virtual, rest) =
        rest.strip_prefix(" virtual").map_or((false, rest), |rest| (true, rest));
    let state = match rest.split_whitespace().next() {
        Some(word) => Some(State::parse(word)?),
        None => None,
    };
    let thread = Thread { id: Some(id.parse().ok()?), state, is_virtual, ..Thread::default() };
    Some(new(DumpFormat::ToFile, prefix, name, thread))
}

/// Parses a header that was printed from a `ThreadInfo`, such as `"name" Id=1 WAITING` or
/// `"name" - Thread t@1`.
fn thread_info(prefix: &str, name: &str, rest: &str) -> Option<Header> {
    let mut thread = Thread::default();
    if let Some(id) = rest.strip_prefix(" - Thread t@") {
        thread.id = Some(id.parse().ok()?);
    } else {
        let words = rest.strip_prefix(' ')?.split(' ');
        let mut words =
            words.filter(|word| !matches!(*word, "daemon" | "in") && !word.starts_with("prio="));
        thread.id = Some(words.next()?.strip_prefix(['I', 'i'])?.strip_prefix("d=")?.parse().ok()?);
        thread.state = Some(State::parse(words.next()?.trim_start_matches("state="))?);
        if words.next() == Some("on") {
            thread.waits_on = words.next().and_then(|it| lock(it.trim_start_matches("lock=")));
        }
        thread.owner = owner(rest);
    }
    Some(new(DumpFormat::ThreadInfo, prefix, name, thread))
}

/// Returns the thread id in `owned by "name" Id=7` or `owned by "name" t@7`.
pub(super) fn owner(text: &str) -> Option<u64> {
    text.contains("owned by ")
        .then(|| text.rsplit(['=', '@']).next()?.split(' ').next()?.parse().ok())?
}
