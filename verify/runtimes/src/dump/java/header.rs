//! The line that begins a thread, in the forms that JVMs and their tools write.

use super::super::text::Open;
use super::super::types::{Form, Header, State, Thread, hex};
use super::{javacore, lock};

/// Reads a header behind any prefix. A name with line breaks begins in `titles`, the lines before.
pub fn header(line: &str, titles: &[String]) -> Option<Header> {
    // Each form numbers its threads after one of these, which spares most lines of a log the rest.
    memchr::memchr3(b'=', b'@', b'#', line.as_bytes()).or_else(|| line.find("J9VMThread"))?;
    in_one_line(line).or_else(|| {
        let first = titles.iter().rposition(|it| it.starts_with('"') && !it.ends_with('"'))?;
        let joined = format!("{}\n{line}", titles[first..].join("\n"));
        line.contains('"').then(|| Some(Header { start: 0, ..in_one_line(&joined)? }))?
    })
}

fn in_one_line(line: &str) -> Option<Header> {
    let (prefix, quoted) = line.split_once('"')?;
    // A name may hold quotes. Only a bean's header has more after it, around the name of a lock's owner.
    let last = memchr::memrchr(b'"', quoted.as_bytes())?;
    let (name, rest) = (&quoted[..last], &quoted[last + 1..]);
    let first_fit = || {
        let mut ends = quoted.match_indices('"').take(8);
        ends.find_map(|(end, _)| bean(prefix, &quoted[..end], &quoted[end + 1..]))
    };
    (javacore::header(prefix, name, rest).or_else(|| hotspot(prefix, name, rest)))
        .or_else(|| to_file(prefix, name, rest))
        .or_else(first_fit)
}

/// HotSpot also lists threads of its own, which have no number, no state and no stack.
pub fn is_vm_thread(Open { form, thread, .. }: &Open) -> bool {
    *form == Form::HotSpot
        && thread.id.is_none()
        && thread.state.is_none()
        && thread.stack.is_empty()
}

fn new(form: Form, prefix: &str, name: &str, thread: Thread) -> Header {
    Header { form, start: prefix.len(), thread: Thread { name: name.to_owned(), ..thread } }
}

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
    // JDK 5 has no line for the state, and only the range of its stack shows that a thread runs Java code.
    let runs_java = thread.id.is_none() && status.contains("[0");
    let is_blocked = status.contains(" waiting for monitor entry");
    thread.state = is_blocked.then_some(State::Blocked);
    thread.id = thread.id.or(thread.origin.filter(|_| runs_java));
    // With the state RUNNABLE, this is the only sign of that wait before JDK 17.
    thread.initializing = status.contains(" in Object.wait()").then(String::new);
    // IntelliJ's debugger appends its own number for the thread to the name.
    let debugged = name.rsplit_once('@').filter(|_| status.starts_with("=NA"));
    Some(new(Form::HotSpot, prefix, debugged.map_or(name, |it| it.0), thread))
}

fn to_file(before: &str, name: &str, rest: &str) -> Option<Header> {
    let (prefix, id) = before.strip_suffix(' ')?.rsplit_once('#')?;
    let (is_virtual, rest) =
        rest.strip_prefix(" virtual").map_or((false, rest), |rest| (true, rest));
    let state = match rest.split_whitespace().next() {
        Some(word) => Some(State::parse(word)?),
        None => None,
    };
    let thread = Thread { id: Some(id.parse().ok()?), state, is_virtual, ..Thread::default() };
    Some(new(Form::ToFile, prefix, name, thread))
}

fn bean(prefix: &str, name: &str, rest: &str) -> Option<Header> {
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
    Some(new(Form::Bean, prefix, name, thread))
}

/// The number in `owned by "name" Id=7` or `owned by "name" t@7`.
pub(super) fn owner(text: &str) -> Option<u64> {
    text.contains("owned by ")
        .then(|| text.rsplit(['=', '@']).next()?.split(' ').next()?.parse().ok())?
}
