//! Gives each execution its own copy of every static that holds a checked type.
//!
//! An execution must start from the same state as the last one, and checks that run in parallel must
//! not share state. So inside a check, each method of a checked type first redirects `self` with
//! [`instance`]. A copy starts from the bytes that the static had when the process started. The
//! compiler evaluated those bytes, so they own no heap memory and can be duplicated like a `const`.
//!
//! Copies are never freed or dropped, since `&'static` references to them may outlive the execution.
//!
//! Statics are recognised only on Linux with glibc. Elsewhere the harness refuses a static as soon as
//! a second execution uses it.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, PoisonError};

use crate::hook::{self, Copied};

/// `value` itself, or this execution's copy if `value` is in a static.
#[inline]
pub fn instance<T: ?Sized>(value: &T) -> &T {
    let start = ptr::from_ref(value).cast::<u8>();
    if !image::contains(start) || size_of_val(value) == 0 {
        return value;
    }
    let Some(copy) = copy_of(start, Layout::for_value(value)) else { return value };
    let mut pointer = ptr::from_ref(value);
    // SAFETY: the first word of a pointer is its address, so this keeps any metadata. The copy holds
    // a valid `T` with the same layout, and is never freed.
    unsafe {
        (&raw mut pointer).cast::<*const u8>().write(copy.as_ptr());
        &*pointer
    }
}

#[cold]
fn copy_of(start: *const u8, layout: Layout) -> Copied {
    let Some(checker) = hook::installed() else {
        // The verdict has to be recorded before this use changes the static.
        was_made_by_the_compiler(start, layout.size());
        return None;
    };
    checker.static_copy(start.addr(), layout.size(), &|| {
        was_made_by_the_compiler(start, layout.size()).then(|| {
            // SAFETY: the size is not zero.
            let copy = NonNull::new(unsafe { alloc::alloc(layout) });
            let copy = copy.unwrap_or_else(|| alloc::handle_alloc_error(layout));
            // SAFETY: the static is in the image, and the copy has room for it.
            unsafe { image::copy_initial(start, layout.size(), copy.as_ptr()) };
            copy
        })
    })
}

/// Whether the value still had its initial bytes when it was first used. A value that was written
/// into a static at run time, as std's own `LazyLock` writes one, does not.
fn was_made_by_the_compiler(start: *const u8, size: usize) -> bool {
    static VERDICTS: Mutex<BTreeMap<(usize, usize), bool>> = Mutex::new(BTreeMap::new());
    let mut verdicts = VERDICTS.lock().unwrap_or_else(PoisonError::into_inner);
    *verdicts.entry((start.addr(), size)).or_insert_with(|| {
        let mut initial = Box::<[u8]>::new_uninit_slice(size);
        // SAFETY: both ranges have `size` bytes. No thread changes the static meanwhile, since each
        // takes this lock before its first use.
        unsafe {
            image::copy_initial(start, size, initial.as_mut_ptr().cast());
            memcmp(start, initial.as_ptr().cast(), size) == 0
        }
    })
}

unsafe extern "C" {
    /// Unlike a comparison of slices, this may read padding.
    fn memcmp(left: *const u8, right: *const u8, size: usize) -> std::ffi::c_int;
}

/// The writable data of the executable, as the linker laid it out.
#[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
mod image {
    use std::mem::MaybeUninit;
    use std::ptr;
    use std::sync::OnceLock;

    unsafe extern "C" {
        static __data_start: u8;
        /// The end of the initialised data. From here to `_end`, memory starts as zero.
        static _edata: u8;
        static _end: u8;
    }

    static INITIAL_DATA: OnceLock<Box<[MaybeUninit<u8>]>> = OnceLock::new();

    #[used]
    #[unsafe(link_section = ".init_array")]
    static BEFORE_MAIN: extern "C" fn() = save_initial_data;

    extern "C" fn save_initial_data() {
        let start = &raw const __data_start;
        let mut data = Box::new_uninit_slice((&raw const _edata).addr() - start.addr());
        // SAFETY: the range is mapped, and no other thread exists before `main`.
        unsafe { ptr::copy_nonoverlapping(start.cast(), data.as_mut_ptr(), data.len()) };
        _ = INITIAL_DATA.set(data);
    }

    #[inline]
    pub fn contains(address: *const u8) -> bool {
        (&raw const __data_start..&raw const _end).contains(&address)
    }

    /// # Safety
    ///
    /// `start` must be a static of `size` bytes, and `target` must have room for it.
    pub unsafe fn copy_initial(start: *const u8, size: usize, target: *mut u8) {
        let data = INITIAL_DATA.get().expect("the data was saved before `main`");
        let offset = start.addr() - (&raw const __data_start).addr();
        // SAFETY: the caller promises room for `size` bytes.
        unsafe {
            match data.get(offset..offset + size) {
                Some(initial) => ptr::copy_nonoverlapping(initial.as_ptr().cast(), target, size),
                None => target.write_bytes(0, size),
            }
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(miri))))]
mod image {
    pub fn contains(_: *const u8) -> bool {
        false
    }

    pub unsafe fn copy_initial(_: *const u8, _: usize, _: *mut u8) {
        unreachable!("no address is in the image")
    }
}
