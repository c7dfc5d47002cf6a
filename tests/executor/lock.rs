//! The lock of real threads, on the real parts that its proofs replace.

use std::thread;

use poolproof::sync::{Backend, Std};

const THREADS: usize = 16;
const TURNS: usize = 200;

/// A holder that yields makes the other threads give up spinning and sleep.
#[test]
fn no_update_is_lost_while_holders_are_descheduled() {
    let count = Std::mutex(0);
    let add = || {
        let mut held = Std::lock(&count);
        let read = *held;
        (0..20).for_each(|_| thread::yield_now());
        *held = read + 1;
    };
    thread::scope(|scope| {
        (0..THREADS).for_each(|_| _ = scope.spawn(|| (0..TURNS).for_each(|_| add())));
    });
    assert_eq!(*Std::lock(&count), THREADS * TURNS);
}

/// No wait has a time-out, so one lost notification would hang the ring.
#[test]
fn threads_pass_a_turn_around_a_ring() {
    let (turn, changed) = (Std::mutex(0), Vec::from_iter((0..THREADS).map(|_| Std::condvar())));
    let take_turn = |own: usize| {
        let mut held = Std::lock(&turn);
        while *held % THREADS != own {
            held = Std::wait(&changed[own], &turn, held, None).0;
        }
        *held += 1;
        Std::notify_one(&changed[(own + 1) % THREADS]);
    };
    thread::scope(|scope| {
        for own in 0..THREADS {
            scope.spawn(move || (0..TURNS).for_each(|_| take_turn(own)));
        }
    });
    assert_eq!(*Std::lock(&turn), THREADS * TURNS);
}
