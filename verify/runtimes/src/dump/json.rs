//! Parses dumps in JSON: `Thread.dump_to_file`, Spring's actuator, and the REST APIs of Spark and
//! Flink.

use std::fmt;
use std::rc::Rc;

use poolproof_diagnose::Lock;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::builder::Builder;
use super::java::lock;
use super::types::{Dump, DumpFormat, ReadError, State, Thread, leading_number, limits};
use crate::libraries::Libraries;

/// Checks whether this line has the first key of a JSON dump. If so, returns the log prefix, the
/// opening brackets that belong before the key, and the rest of the line from the key on.
pub(super) fn start(line: &str) -> Option<(&str, &'static str, &str)> {
    let (before, rest) = line.split_at(line.contains("\"thread").then(|| line.find("\"thread"))??);
    let (key, value) = rest[1..].split_once('"')?;
    let value = value.trim_ascii_start().strip_prefix(':')?.trim_ascii_start();
    let prefix = before.trim_end_matches([' ', '\t', '{', '[']);
    let brackets = &before[prefix.len()..];
    let is_first = !prefix.contains(['"', '{']);
    match key {
        "threadDump" | "threads" | "threadInfos" if value.starts_with(['{', '[']) => {
            Some((if is_first { prefix } else { "" }, "{", rest))
        }
        // A JSON log record can have these keys too, but a log record is not inside a list.
        "threadName" | "threadId"
            if is_first && (brackets.contains('[') || !brackets.contains('{')) =>
        {
            Some((prefix, "[{", rest))
        }
        _ => None,
    }
}

/// Returns whether a line can be part of a JSON document, rather than a log message or a thread's
/// header.
pub(super) fn may_continue(text: &str) -> bool {
    let text = text.trim_ascii();
    match text.as_bytes() {
        [b'"', .., b'"' | b','] | [] => true,
        [b'"', ..] => text.contains("\":") || text.contains("\" :"),
        [b'[', second, ..] => !second.is_ascii_alphanumeric(),
        [first, ..] => b"{}[],".contains(first) || text.starts_with("null") || text.len() > 4096,
    }
}

/// The text of a JSON document, which is collected line by line until its brackets are balanced.
pub(super) struct Document {
    text: String,
    depth: usize,
    is_in_string: bool,
}

impl Document {
    pub fn new(opening: &str) -> Self {
        Self { text: opening.to_owned(), depth: opening.len(), is_in_string: false }
    }

    /// Adds a line. If the document ends in this line, returns the text that follows the document.
    pub fn add<'a>(&mut self, line: &'a str) -> Result<Option<&'a str>, ReadError> {
        let line = line.trim_ascii_start();
        let (bytes, mut at) = (line.as_bytes(), 0);
        while at < bytes.len() && self.depth > 0 {
            if self.is_in_string {
                at += memchr::memchr2(b'"', b'\\', &bytes[at..]).unwrap_or(bytes.len() - at);
            }
            match bytes.get(at) {
                Some(b'\\') => at += 1,
                Some(b'"') => self.is_in_string = !self.is_in_string,
                Some(b'{' | b'[') => self.depth += 1,
                Some(b'}' | b']') => self.depth -= 1,
                _ => {}
            }
            at += 1;
        }
        let (own, rest) = line.split_at(if self.depth == 0 { at } else { line.len() });
        self.text += own;
        match self.text.len() > limits::DUMP_BYTES {
            true => Err(ReadError::TooLarge),
            false => Ok((self.depth == 0).then_some(rest)),
        }
    }

    /// Parses the document, and passes its dump to `found`. If the document is malformed, the
    /// threads before the error are kept and the dump is marked as cut short.
    pub fn read(self, libraries: &Libraries, found: &mut dyn FnMut(Dump)) -> Result<(), ReadError> {
        let (process, container, printed) = Default::default();
        let mut sink = ThreadSink {
            builder: Builder::new(libraries),
            process,
            container,
            printed,
            too_large: false,
        };
        sink.builder.dump.form = DumpFormat::Json;
        let outcome = EnclosingValue { sink: &mut sink, lists_threads: true }
            .deserialize(&mut serde_json::Deserializer::from_str(&self.text));
        if sink.too_large {
            return Err(ReadError::TooLarge);
        } else if !sink.printed.is_empty() {
            return super::read(sink.printed.as_bytes(), libraries, &mut |mut dump| {
                dump.cut_short |= outcome.is_err();
                found(dump);
            });
        }
        sink.builder.dump.cut_short = outcome.is_err();
        sink.builder.finish().filter(|dump| !dump.frames.is_empty()).into_iter().for_each(found);
        Ok(())
    }
}

/// Receives each thread as soon as it is parsed, so that a later syntax error does not lose it.
struct ThreadSink<'a> {
    builder: Builder<'a>,
    process: Option<u64>,
    container: Option<Rc<str>>,
    /// Flink stores each thread as the text that `ThreadInfo` prints. That text is collected here
    /// and parsed afterwards.
    printed: String,
    too_large: bool,
}

/// A serde visitor for the objects and lists that enclose the threads.
struct EnclosingValue<'a, 'b> {
    sink: &'a mut ThreadSink<'b>,
    /// Whether the elements of this list are threads, rather than containers of threads.
    lists_threads: bool,
}

impl<'de> DeserializeSeed<'de> for EnclosingValue<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for EnclosingValue<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("threads")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "threadDump" | "threadContainers" | "threads" | "threadInfos" => {
                    map.next_value_seed(EnclosingValue {
                        sink: self.sink,
                        lists_threads: matches!(&*key, "threads" | "threadInfos"),
                    })?;
                }
                "container" => self.sink.container = Some(map.next_value::<String>()?.into()),
                "processId" => self.sink.process = number(&map.next_value()?),
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if self.lists_threads {
            while let Some(entry) = list.next_element::<JsonThread>()? {
                self.sink.too_large = entry.add_to(self.sink).is_err();
                if self.sink.too_large {
                    return Err(A::Error::custom(ReadError::TooLarge));
                }
            }
        } else {
            while list
                .next_element_seed(EnclosingValue { sink: self.sink, lists_threads: false })?
                .is_some()
            {}
        }
        Ok(())
    }
}

/// One thread. The fields cover the keys of all the supported formats.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonThread {
    #[serde(alias = "threadName")]
    name: String,
    #[serde(alias = "threadId", default)]
    tid: Value,
    #[serde(alias = "threadState")]
    state: Option<String>,
    #[serde(default)]
    r#virtual: bool,
    #[serde(default)]
    stack: Vec<String>,
    #[serde(default)]
    stack_trace: Value,
    stringified_thread_info: Option<String>,
    #[serde(alias = "blockedOn", alias = "waitingOn")]
    lock_name: Option<String>,
    park_blocker: Option<Blocker>,
    blocked_by_lock: Option<String>,
    #[serde(default)]
    holding_locks: Vec<String>,
    #[serde(default, alias = "blockedByThreadId")]
    lock_owner_id: Value,
    waited_count: Option<u64>,
    #[serde(default)]
    monitors_owned: Vec<Monitors>,
    #[serde(default)]
    locked_monitors: Vec<LockInfo>,
    #[serde(default)]
    locked_synchronizers: Vec<LockInfo>,
}

#[derive(Deserialize)]
struct Blocker {
    object: String,
    #[serde(default)]
    owner: Value,
}

#[derive(Deserialize)]
struct Monitors {
    locks: Vec<Option<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LockInfo {
    class_name: String,
    identity_hash_code: i64,
}

impl JsonThread {
    fn add_to(self, sink: &mut ThreadSink) -> Result<(), ReadError> {
        if let Some(printed) = &self.stringified_thread_info {
            sink.printed.extend([printed, "\n"]);
            return Ok(());
        }
        let blocker = self.park_blocker.as_ref();
        let mut thread = Thread {
            name: self.name,
            id: number(&self.tid),
            origin: sink.process,
            state: self.state.as_deref().and_then(State::parse),
            waits_on: self
                .lock_name
                .as_ref()
                .filter(|_| self.blocked_by_lock.is_none())
                .or(blocker.map(|it| &it.object))
                .and_then(|it| lock(it))
                .or_else(|| sparks_lock(self.blocked_by_lock.as_ref()?)),
            owner: number(blocker.map_or(&self.lock_owner_id, |it| &it.owner)),
            waits: self.waited_count,
            container: sink.container.clone(),
            is_virtual: self.r#virtual,
            ..Thread::default()
        };
        for frame in &self.stack {
            sink.builder.frame(&mut thread, frame.as_bytes());
        }
        // Depending on Spark's version, the stack is one string, a list of strings, or an object
        // that holds such a list.
        let trace = self.stack_trace.get("elems").unwrap_or(&self.stack_trace);
        for element in trace.as_array().map_or(std::slice::from_ref(trace), Vec::as_slice) {
            let text = |key| element[key].as_str().unwrap_or_default();
            if element.is_object() {
                let (class, method, file) =
                    (text("className"), text("methodName"), text("fileName"));
                let frame = format!("{class}.{method}({file}:{})", element["lineNumber"]);
                sink.builder.frame(&mut thread, frame.as_bytes());
            }
            for line in element.as_str().unwrap_or_default().lines() {
                sink.builder.frame(&mut thread, line.trim().as_bytes());
            }
        }
        let monitors = self.monitors_owned.iter().flat_map(|it| it.locks.iter().flatten());
        monitors.for_each(|it| thread.hold(lock(it)));
        self.holding_locks.iter().for_each(|it| thread.hold(sparks_lock(it)));
        for info in self.locked_monitors.into_iter().chain(self.locked_synchronizers) {
            thread.hold(Some(Lock {
                class: info.class_name,
                id: (info.identity_hash_code as u32).into(),
            }));
        }
        sink.builder.add(thread)
    }
}

/// Reads a number, which the JDK writes as a string.
fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// Parses Spark's `Monitor(Class@123)`, in which the hash is decimal.
fn sparks_lock(text: &str) -> Option<Lock> {
    let (class, id) = text.split_once('(')?.1.split_once('@')?;
    Some(Lock { class: class.to_owned(), id: leading_number(id)? })
}
