//! The line that begins a thread, in each form of text.

use super::types::{Form, Lock, State, Thread, hex};

pub(super) struct Header<'a> {
    pub form: Form,
    /// What a log has put before it.
    pub prefix: &'a str,
    pub thread: Thread,
    /// HotSpot also lists threads of its own, which have neither a number nor a stack.
    pub is_java: bool,
}

impl<'a> Header<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        // Each form numbers its threads after one of these, which spares most lines of a log the rest.
        memchr::memchr3(b'=', b'@', b'#', line.as_bytes())?;
        let (prefix, quoted) = line.split_once('"')?;
        // A name may hold quotes. Only a bean's header has more after it, around the name of a lock's owner.
        let last = memchr::memrchr(b'"', quoted.as_bytes())?;
        let (name, rest) = (&quoted[..last], &quoted[last + 1..]);
        let first_fit = || {
            let mut ends = quoted.match_indices('"').take(8);
            ends.find_map(|(end, _)| bean(prefix, &quoted[..end], &quoted[end + 1..]))
        };
        hotspot(prefix, name, rest).or_else(|| to_file(prefix, name, rest)).or_else(first_fit)
    }

    fn new(form: Form, prefix: &'a str, name: &str, thread: Thread) -> Self {
        Self { form, prefix, thread: Thread { name: name.to_owned(), ..thread }, is_java: true }
    }
}

fn hotspot<'a>(prefix: &'a str, name: &str, rest: &str) -> Option<Header<'a>> {
    if !rest.starts_with(' ') || !rest.contains(" tid=") || !rest.contains("prio=") {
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
            break;
        }
    }
    // JDK 5 has no line for the state.
    thread.state = rest.contains(" waiting for monitor entry").then_some(State::Blocked);
    // With the state RUNNABLE, this is the only sign of that wait before JDK 17.
    thread.initializing = rest.contains(" in Object.wait()").then(String::new);
    let is_java = thread.id.is_some() || rest.contains("[0");
    Some(Header { is_java, ..Header::new(Form::HotSpot, prefix, name, thread) })
}

fn to_file<'a>(before: &'a str, name: &str, rest: &str) -> Option<Header<'a>> {
    let (prefix, id) = before.strip_suffix(' ')?.rsplit_once('#')?;
    let (is_virtual, rest) =
        rest.strip_prefix(" virtual").map_or((false, rest), |rest| (true, rest));
    let state = match rest.split_whitespace().next() {
        Some(word) => Some(State::parse(word)?),
        None => None,
    };
    let thread = Thread { id: Some(id.parse().ok()?), state, is_virtual, ..Thread::default() };
    Some(Header::new(Form::ToFile, prefix, name, thread))
}

fn bean<'a>(prefix: &'a str, name: &str, rest: &str) -> Option<Header<'a>> {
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
            thread.waits_on =
                words.next().and_then(|lock| Lock::parse(lock.trim_start_matches("lock=")));
        }
        thread.owner = owner(rest);
    }
    Some(Header::new(Form::Bean, prefix, name, thread))
}

/// The number in `owned by "name" Id=7` or `owned by "name" t@7`.
pub(super) fn owner(text: &str) -> Option<u64> {
    text.contains("owned by ")
        .then(|| text.rsplit(['=', '@']).next()?.split(' ').next()?.parse().ok())?
}
