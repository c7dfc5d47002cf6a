//! Data races on the contents of an `UnsafeCell`.
//!
//! A cell reports only that a thread took a pointer to its contents. If the contents have changed
//! when the next pointer is taken, the earlier thread wrote. That write races with the new use unless
//! the two threads synchronised in between. So a write of an equal value is not seen, and a read
//! that races with a later write is found only in a schedule that runs the write first.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use poolproof_std::hook::{Kind, Site};

use super::State;
use crate::execution::{Execution, Failure, give_up, with};

/// The cells of an execution, by address and size. A cell has no room for a serial number.
pub type Cells = BTreeMap<(usize, usize), CellState>;

pub struct CellState {
    /// The contents at the last use.
    contents: Vec<MaybeUninit<u8>>,
    last_use: CellUse,
    /// The last use that is known to have written.
    last_write: Option<CellUse>,
}

#[derive(Clone, Copy)]
struct CellUse {
    thread: usize,
    tick: i16,
    at: Site,
    /// Where some thread has taken an early pointer since the last write, if one has.
    early: Option<Site>,
}

unsafe extern "C" {
    /// Unlike a comparison of slices, this may read padding.
    fn memcmp(left: *const u8, right: *const u8, size: usize) -> std::ffi::c_int;
}

/// # Safety
///
/// `start` must be valid for reads of `size` bytes.
pub unsafe fn use_cell(start: *const u8, size: usize, at: Site) {
    let race = with(|Execution { run, state, seen, failure, .. }| {
        if size == 0 || state.threads.len() == 1 || !state.tracks_memory || failure.is_some() {
            return None;
        }
        // SAFETY: the caller promises these bytes, and no other thread runs meanwhile.
        let contents = unsafe { slice::from_raw_parts(start.cast::<MaybeUninit<u8>>(), size) };
        let (thread, known) = (state.current, state.thread().clock.ticks);
        let this = CellUse { thread, tick: known.0[thread], at, early: None };
        state.thread().last_cell = Some((start.addr(), size));
        let cell = state.cells.entry((start.addr(), size)).or_insert_with(|| {
            seen.kinds.insert(Kind::Cell);
            CellState { contents: contents.to_vec(), last_use: this, last_write: None }
        });
        // SAFETY: both ranges have `size` bytes.
        if unsafe { memcmp(start, cell.contents.as_ptr().cast(), size) } != 0 {
            cell.contents.copy_from_slice(contents);
            cell.last_write = Some(cell.last_use);
            cell.last_use.early = None;
        }
        cell.last_use = CellUse { early: cell.last_use.early, ..this };
        let write = cell.last_write.filter(|write| write.tick > known.0[write.thread])?;
        let is_excused = run.refinements.reused_cells.contains(&at)
            || state.has_shared_parts(start.addr()..start.addr() + size);
        if !is_excused {
            seen.early_pointers.extend(write.early);
        }
        (!is_excused && write.early.is_none()).then_some(write.at)
    });
    if let Some(written) = race {
        let message = format!(
            "data race: one thread writes an `UnsafeCell` at {written}, another uses it at {at}, and \
             nothing orders the two"
        );
        give_up(Failure::CellRace(message, at));
    }
}

/// Called before an acquire load.
///
/// Code that initialises a cell once often takes the pointer first (an *early pointer*), then
/// checks with an acquire load whether it may write, and writes much later. The last use of such a
/// cell need not be the writer.
pub fn before_acquire_load(state: &mut State) {
    if let Some(cell) = state.thread().last_cell.and_then(|key| state.cells.get_mut(&key)) {
        cell.last_use.early = Some(cell.last_use.at);
    }
}

impl State {
    /// Whether these bytes hold an atomic, a lock or a smaller cell, which threads may change freely.
    fn has_shared_parts(&self, bytes: Range<usize>) -> bool {
        let mut cells = self.cells.range((bytes.start, 0)..(bytes.end, 0));
        cells.any(|(&(_, size), _)| size < bytes.len())
            || self.objects.iter().any(|object| bytes.contains(&object.address))
    }
}
