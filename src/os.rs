//! The two Linux system calls that make `join` and `map` faster. `join` and `map` also work without
//! them.

use std::mem::MaybeUninit;
use std::sync::LazyLock;

#[cfg(all(target_os = "linux", not(miri)))]
#[allow(unsafe_code)]
mod calls {
    fn membarrier(command: libc::c_int) -> bool {
        // SAFETY: the call takes three integers and touches no memory of the process.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
    }

    pub fn register_fence() -> bool {
        membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && fence()
    }

    pub fn fence() -> bool {
        membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
    }

    pub fn advise_huge_pages(start: *mut u8, bytes: usize) {
        // SAFETY: this advice changes neither the content nor the protection of any memory.
        unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod calls {
    pub fn register_fence() -> bool {
        false
    }

    pub fn fence() -> bool {
        false
    }

    pub fn advise_huge_pages(_start: *mut u8, _bytes: usize) {}
}

/// Whether [`fence_every_thread`] works here. The first call registers the process with the kernel,
/// which takes some milliseconds if the process already has several threads.
pub fn has_membarrier() -> bool {
    static IS_REGISTERED: LazyLock<bool> = LazyLock::new(calls::register_fence);
    *IS_REGISTERED
}

/// Runs a full memory fence on every thread of the process, so that the frequent side of a protocol
/// needs only a compiler fence. Returns `false` if a sandbox has begun to refuse the call.
#[must_use]
pub fn fence_every_thread() -> bool {
    calls::fence()
}

/// Asks for huge pages under a buffer that is about to be written in full. With small pages, the page
/// faults of a large new buffer take longer than a cheap `map` does.
#[inline]
pub fn expect_to_fill<T>(buffer: &mut [MaybeUninit<T>]) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, bytes) = (buffer.as_mut_ptr().cast::<u8>(), size_of_val(buffer));
    if bytes >= 2 * HUGE_PAGE {
        let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        calls::advise_huge_pages(
            start.wrapping_add(skipped),
            (bytes - skipped) / HUGE_PAGE * HUGE_PAGE,
        );
    }
}
