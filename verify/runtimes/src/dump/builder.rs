//! Collects the threads and frames of one dump, and enforces the limits on its size.

use std::rc::Rc;

use poolproof_diagnose::{Frame, HeldLock, Layer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::types::{AnnotatedFrame, Dump, ReadError, Thread, limits};
use super::{go, java, native, python};
use crate::libraries::{Language, Libraries};

/// Parses the text of a frame, and looks it up in the table of libraries.
pub(crate) fn annotated_frame(
    libraries: &Libraries,
    language: Language,
    text: &str,
) -> Option<AnnotatedFrame> {
    let mut frame = match language {
        Language::Java => java::frame(libraries, text),
        Language::Go => go::frame(libraries, text),
        Language::Python => python::frame(libraries, text),
        Language::Rust => native::frame(libraries, text),
    }?;
    let meaning = libraries.meaning(language, &frame.name);
    // Some debuggers omit packages. A frame that the table knows is then assumed to be the JDK's.
    let is_known = meaning.blocks
        || meaning.sleeps
        || meaning.idle
        || meaning.waits.is_some()
        || meaning.worker.is_some();
    if language == Language::Java && is_known && !frame.class().contains('.') {
        frame.layer = Layer::Runtime;
    }
    Some(AnnotatedFrame { frame: frame.into(), meaning })
}

pub(super) struct Builder<'a> {
    libraries: &'a Libraries,
    pub dump: Dump,
    /// The index of each frame, by its text. Most frames occur many times, and each is parsed only
    /// once.
    indices: FxHashMap<Rc<[u8]>, u32>,
    /// For each frame, its text and the frame that most recently followed it. The same frame
    /// usually follows again, which saves a hash look-up.
    texts: Vec<(Rc<[u8]>, u32)>,
    /// The index of the latest frame.
    latest: u32,
    /// An estimate of the memory that the dump uses.
    bytes: usize,
}

impl<'a> Builder<'a> {
    pub fn new(libraries: &'a Libraries) -> Self {
        let (dump, indices, texts) = Default::default();
        Self { libraries, dump, indices, texts, latest: 0, bytes: 0 }
    }

    pub fn libraries(&self) -> &'a Libraries {
        self.libraries
    }

    pub fn known(&self, index: u32) -> &AnnotatedFrame {
        &self.dump.frames[index as usize]
    }

    /// Returns the index of the frame with this text, and adds the frame if it is new. Returns
    /// `None` if the text is not a frame.
    pub fn look_up(&mut self, text: &[u8]) -> Option<u32> {
        let guess = self.texts.get(self.latest as usize).map(|it| it.1);
        let index = match guess.filter(|&it| *self.texts[it as usize].0 == *text) {
            Some(index) => index,
            None => {
                let index = self.indices.get(text).copied().or_else(|| self.parse(text))?;
                self.texts[self.latest as usize].1 = index;
                index
            }
        };
        self.latest = index;
        Some(index)
    }

    fn parse(&mut self, text: &[u8]) -> Option<u32> {
        let language = self.dump.form.language();
        let known = annotated_frame(self.libraries, language, &String::from_utf8_lossy(text))?;
        let (index, text) = (self.texts.len() as u32, Rc::<[u8]>::from(text));
        self.bytes += 2 * (text.len() + size_of::<Frame>() + size_of::<AnnotatedFrame>());
        self.dump.frames.push(known);
        self.texts.push((Rc::clone(&text), index));
        self.indices.insert(text, index);
        Some(index)
    }

    /// Appends a frame to a thread's stack. Returns `false` if the text is not a frame.
    pub fn frame(&mut self, thread: &mut Thread, text: &[u8]) -> bool {
        if thread.stack.len() == limits::FRAMES {
            return true;
        }
        let Some(index) = self.look_up(text) else { return false };
        // Reserve enough that most stacks need only one allocation.
        thread.stack.reserve(if thread.stack.is_empty() { 32 } else { 1 });
        thread.stack.push(index);
        thread.truncated |= thread.stack.len() == limits::FRAMES;
        true
    }

    pub fn add(&mut self, mut thread: Thread) -> Result<(), ReadError> {
        // `Object.wait` releases its monitor, but most formats still list the monitor as held. Some
        // formats do not name it anywhere else.
        let top = thread.stack.first().map(|&top| &self.known(top).frame);
        if thread.waits_on.is_none()
            && top.is_some_and(|it| it.name.starts_with("java.lang.Object.wait"))
        {
            thread.waits_on = thread.holds.first().map(|held| held.lock.clone());
        }
        thread.holds.retain(|held| Some(&held.lock) != thread.waits_on.as_ref());

        let locks = thread.holds.iter().map(|held| &held.lock).chain(&thread.waits_on);
        self.bytes += size_of::<Thread>()
            + thread.name.len()
            + size_of::<u32>() * thread.stack.capacity()
            + locks.map(|lock| size_of::<HeldLock>() + lock.class.len()).sum::<usize>();
        self.dump.threads.push(thread);
        if self.bytes > limits::DUMP_BYTES { Err(ReadError::TooLarge) } else { Ok(()) }
    }

    /// Returns the dump, or `None` if it has no threads.
    pub fn finish(mut self) -> Option<Dump> {
        remove_logged_exceptions(&mut self.dump);
        (!self.dump.threads.is_empty()).then_some(self.dump)
    }
}

/// If an exception was logged in the middle of a stack, removes the exception's frames from that
/// stack. A stack is left marked as mixed if it is unclear where those frames end.
fn remove_logged_exceptions(Dump { threads, frames, .. }: &mut Dump) {
    let (mixed, clean): (Vec<_>, Vec<_>) =
        threads.iter_mut().partition(|it| it.mixed_after.is_some());
    if mixed.is_empty() {
        return;
    }
    let clean_stacks: FxHashSet<_> = clean.iter().map(|thread| &thread.stack[..]).collect();
    for thread in mixed {
        let (before, after) = thread.stack.split_at(thread.mixed_after.unwrap_or_default());
        let known = |index: &u32| &frames[*index as usize];
        let without = |count: usize| [before, &after[count..]].concat();
        // Find how many frames belong to the exception. The best evidence is that removing them
        // gives the stack of another thread. Failing that, the exception ends at a thread's entry
        // function, or the real stack begins at a blocking call.
        let count = (0..after.len())
            .find(|&count| clean_stacks.contains(&without(count)[..]))
            .or_else(|| {
                let bottom = after.iter().position(|it| java::is_bottom(&known(it).frame))?;
                (bottom + 1 < after.len()).then_some(bottom + 1)
            })
            .or_else(|| after.iter().position(|it| before.is_empty() && known(it).meaning.blocks));
        if let Some(count) = count {
            (thread.stack, thread.mixed_after) = (without(count), None);
        }
    }
}
