//! Notices a checked object that is used on a thread that the checker did not start.
//!
//! The checker cannot order such a use, so the check must not pass. The use is traced to its check
//! in two ways. An object that a check has used carries the check's id in its serial number. And on
//! Linux, a real thread that a workload starts inherits the id in its signal mask.

use std::sync::atomic::Ordering::Relaxed;

use poolproof_std::hook::{self, Object};

use crate::quiet::is_checkers_thread;
use crate::report::notes::noun;
use crate::run::Progress;

/// The id of a check is in the bits of a serial number from this one up.
pub const ID_SHIFT: u32 = 48;

/// The environment variable in which `poolproof test` lists the crates that it was told to skip.
#[doc(hidden)]
pub const UNCHECKED_CRATES: &str = "POOLPROOF_TEST_UNCHECKED";

/// Runs `body` outside the check, so that the checked types behave as std's do.
///
/// Use this function to collect results in a lock or atomic that was made outside the workload.
/// `body` must not use anything that the rest of the workload uses.
pub fn unchecked<R>(body: impl FnOnce() -> R) -> R {
    struct Restore(Option<&'static dyn hook::Checker>);

    impl Drop for Restore {
        fn drop(&mut self) {
            hook::install(self.0);
        }
    }

    let _restore = Restore(hook::install(None));
    body()
}

/// Ties every thread that descends from the calling thread to the check with this id.
pub fn mark_descendants(id: u16) {
    hook::ON_UNCHECKED_USE.get_or_init(|| on_unchecked_use);
    ancestry::set(id);
}

fn on_unchecked_use(object: &Object) {
    thread_local!(static ANCESTOR: u16 = ancestry::get());
    if is_checkers_thread() {
        return;
    }
    let ids = [(object.serial.load(Relaxed) >> ID_SHIFT) as u16, ANCESTOR.with(|id| *id)];
    for check in ids.into_iter().filter(|&id| id != 0).filter_map(Progress::of_running_check) {
        check.unseen_use.get_or_init(|| {
            format!(
                "the {} made at {} is used on a thread that the checker did not start; use \
                 `poolproof test`, and do not skip the crate that starts the thread",
                noun(object.kind),
                object.made
            )
        });
    }
}

/// Keeps an id in the mask of the last 16 real-time signals. Blocking a signal on some threads is
/// harmless, since the process's other threads still receive it.
#[cfg(all(target_os = "linux", not(miri)))]
#[allow(unsafe_code)]
mod ancestry {
    use std::{mem, ptr};

    fn bits() -> impl Iterator<Item = (u16, libc::c_int)> {
        (0..16).map(|bit| (1 << bit, libc::SIGRTMAX() - bit))
    }

    fn mask() -> libc::sigset_t {
        // SAFETY: a set of signals is plain data, and with no new set the call only fills it.
        unsafe {
            let mut mask = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_SETMASK, ptr::null(), &raw mut mask);
            mask
        }
    }

    pub fn set(id: u16) {
        let mut mask = mask();
        // SAFETY: the set is initialised, and the signals exist.
        unsafe {
            for (bit, signal) in bits() {
                let change = if id & bit == 0 { libc::sigdelset } else { libc::sigaddset };
                change(&raw mut mask, signal);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const mask, ptr::null_mut());
        }
    }

    pub fn get() -> u16 {
        let mask = mask();
        // SAFETY: the set is initialised.
        let is_blocked = |signal| unsafe { libc::sigismember(&raw const mask, signal) == 1 };
        bits().filter(|&(_, signal)| is_blocked(signal)).map(|(bit, _)| bit).sum()
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod ancestry {
    pub fn set(_: u16) {}

    pub fn get() -> u16 {
        0
    }
}
