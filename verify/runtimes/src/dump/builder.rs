//! A dump under construction, within its limits.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::frame::Frame;
use super::types::{Dump, Lock, ReadError, Thread, limits};

#[derive(Default)]
pub(super) struct Builder {
    pub dump: Dump,
    /// Most frames recur, so each is parsed and stored once.
    frames: Vec<Known>,
    places: FxHashMap<Rc<[u8]>, usize>,
    /// The place of the latest frame.
    latest: usize,
    bytes: usize,
}

struct Known {
    text: Rc<[u8]>,
    frame: Rc<Frame>,
    /// The place of the frame that last came after it, and probably will again.
    next: usize,
}

impl Builder {
    /// Adds an outer frame to a thread.
    pub fn frame(&mut self, thread: &mut Thread, text: &[u8]) {
        if thread.stack.len() < limits::FRAMES {
            let guess = self.frames.get(self.latest).map(|it| it.next);
            self.latest = guess
                .filter(|&it| *self.frames[it].text == *text)
                .unwrap_or_else(|| self.look_up(text));
            // Most stacks then need no second allocation.
            thread.stack.reserve(if thread.stack.is_empty() { 32 } else { 1 });
            thread.stack.push(Rc::clone(&self.frames[self.latest].frame));
        }
        thread.truncated |= thread.stack.len() == limits::FRAMES;
    }

    fn look_up(&mut self, text: &[u8]) -> usize {
        let place = self.places.get(text).copied().unwrap_or_else(|| {
            let (place, frame) = (self.frames.len(), Frame::parse(&String::from_utf8_lossy(text)));
            self.bytes += 2 * (text.len() + size_of::<Frame>() + size_of::<Known>());
            self.frames.push(Known { text: text.into(), frame: frame.into(), next: place });
            self.places.insert(Rc::clone(&self.frames[place].text), place);
            place
        });
        self.frames[self.latest].next = place;
        place
    }

    pub fn add(&mut self, mut thread: Thread) -> Result<(), ReadError> {
        // `Object.wait` gives its monitor up, yet most forms list that as held, and some only so.
        let in_wait =
            thread.stack.first().is_some_and(|top| top.name.starts_with("java.lang.Object.wait"));
        if in_wait && thread.waits_on.is_none() {
            thread.waits_on = thread.holds.first().cloned();
        }
        thread.holds.retain(|lock| Some(lock) != thread.waits_on.as_ref());

        thread.stack.shrink_to_fit();
        let locks = thread
            .holds
            .iter()
            .chain(&thread.waits_on)
            .map(|lock| size_of::<Lock>() + lock.class.len());
        self.bytes += size_of::<Thread>()
            + thread.name.len()
            + size_of_val(&*thread.stack)
            + locks.sum::<usize>();
        self.dump.threads.push(thread);
        if self.bytes > limits::DUMP_BYTES { Err(ReadError::TooLarge) } else { Ok(()) }
    }

    /// The dump, unless it has no threads.
    pub fn finish(self) -> Option<Dump> {
        (!self.dump.threads.is_empty()).then_some(self.dump)
    }
}

/// Notes a lock that a thread holds.
pub(super) fn hold(thread: &mut Thread, lock: Option<Lock>) {
    if thread.holds.len() < limits::FRAMES {
        thread.holds.extend(lock);
    }
}
