//! Dumps in JSON: those of `Thread.dump_to_file`, and lists of `ThreadInfo` as Spring's actuator serves them.

use std::fmt;
use std::io::{BufReader, Read};
use std::rc::Rc;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::builder::{Builder, hold};
use super::types::{Dump, Lock, ReadError, State, Thread, limits};

/// Whether a dump begins here.
pub(super) fn begins(bytes: &[u8]) -> bool {
    let begins_with = |start: &[u8]| {
        bytes.iter().filter(|byte| !byte.is_ascii_whitespace()).take(start.len()).eq(start)
    };
    matches!(bytes.first(), Some(b'{' | b'['))
        && [&br#"{"threadDump":{"#[..], br#"{"threads":[{"#, br#"[{"threadName":"#]
            .into_iter()
            .any(begins_with)
}

/// The text of a line in one of Docker's own log files.
pub(super) fn docker_line(line: &[u8]) -> Option<String> {
    let mut rest = serde_json::Deserializer::from_slice(line.strip_prefix(br#"{"log":"#)?);
    String::deserialize(&mut rest).ok()
}

/// Reads one document, as far as it is well formed.
pub(super) fn read(source: impl Read) -> Result<Option<Dump>, ReadError> {
    let mut source = source.take(limits::DUMP_BYTES as u64);
    let mut sink = Sink::default();
    let outcome = Part { sink: &mut sink, lists_threads: true }
        .deserialize(&mut serde_json::Deserializer::from_reader(BufReader::new(&mut source)));
    match outcome {
        _ if sink.too_large || source.limit() == 0 => return Err(ReadError::TooLarge),
        Err(error) if error.is_io() => return Err(ReadError::Io(error.into())),
        outcome => sink.builder.dump.cut_short = outcome.is_err(),
    }
    Ok(sink.builder.finish())
}

/// Threads are handed over as they are parsed, so that they outlast an error.
#[derive(Default)]
struct Sink {
    builder: Builder,
    process: Option<u64>,
    container: Option<Rc<str>>,
    too_large: bool,
}

/// An object or a list on the way to the threads.
struct Part<'a> {
    sink: &'a mut Sink,
    lists_threads: bool,
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("threads")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "threadDump" | "threadContainers" | "threads" => {
                    map.next_value_seed(Part { sink: self.sink, lists_threads: key == "threads" })?;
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
            while let Some(entry) = list.next_element::<Entry>()? {
                self.sink.too_large = entry.add_to(self.sink).is_err();
                if self.sink.too_large {
                    return Err(A::Error::custom(ReadError::TooLarge));
                }
            }
        } else {
            while list.next_element_seed(Part { sink: self.sink, lists_threads: false })?.is_some()
            {
            }
        }
        Ok(())
    }
}

/// A thread, under the keys of either form.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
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
    stack_trace: Vec<Element>,
    #[serde(alias = "blockedOn", alias = "waitingOn")]
    lock_name: Option<String>,
    park_blocker: Option<Blocker>,
    #[serde(default)]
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
#[serde(rename_all = "camelCase")]
struct Element {
    class_name: String,
    method_name: String,
    file_name: Option<String>,
    line_number: Option<i64>,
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

impl Entry {
    fn add_to(self, sink: &mut Sink) -> Result<(), ReadError> {
        let blocker = self.park_blocker.as_ref();
        let mut thread = Thread {
            name: self.name,
            id: number(&self.tid),
            origin: sink.process,
            state: self.state.as_deref().and_then(State::parse),
            waits_on: self
                .lock_name
                .as_ref()
                .or(blocker.map(|it| &it.object))
                .and_then(|lock| Lock::parse(lock)),
            owner: number(blocker.map_or(&self.lock_owner_id, |it| &it.owner)),
            waits: self.waited_count,
            container: sink.container.clone(),
            is_virtual: self.r#virtual,
            ..Thread::default()
        };
        for frame in &self.stack {
            sink.builder.frame(&mut thread, frame.as_bytes());
        }
        for Element { class_name, method_name, file_name, line_number } in self.stack_trace {
            let (file, line) = (file_name.unwrap_or_default(), line_number.unwrap_or(-1));
            sink.builder.frame(
                &mut thread,
                format!("{class_name}.{method_name}({file}:{line})").as_bytes(),
            );
        }
        for lock in self.monitors_owned.iter().flat_map(|monitors| monitors.locks.iter().flatten())
        {
            hold(&mut thread, Lock::parse(lock));
        }
        for lock in self.locked_monitors.into_iter().chain(self.locked_synchronizers) {
            hold(
                &mut thread,
                Some(Lock { class: lock.class_name, id: (lock.identity_hash_code as u32).into() }),
            );
        }
        sink.builder.add(thread)
    }
}

/// The JDK writes numbers as strings.
fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
