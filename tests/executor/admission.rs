//! The admission state machine against its invariants, over random operations.

use poolproof::state::{Admission, State};
use poolproof::{Limits, Policy};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{POLICIES, seeded};

#[derive(Clone, Debug)]
enum Operation {
    Submit(Policy),
    Take,
    Rest,
    Exit { core_times_out: bool },
    Prestart,
    Remove(usize),
    Resize { core: usize, extra: usize },
    Close,
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        40 => select(&POLICIES[..]).prop_map(Operation::Submit),
        15 => Just(Operation::Take),
        15 => Just(Operation::Rest),
        10 => any::<bool>().prop_map(|core_times_out| Operation::Exit { core_times_out }),
        3 => Just(Operation::Prestart),
        4 => (0..4_usize).prop_map(Operation::Remove),
        2 => (0..4_usize, 0..3_usize).prop_map(|(core, extra)| Operation::Resize { core, extra }),
        1 => Just(Operation::Close),
    ]
}

/// Submits `task`, and checks that the first applicable rule was followed. Returns any task that
/// did not stay in the queue.
fn submit(state: &mut State<usize>, task: usize, policy: Policy) -> Option<usize> {
    let before = state.clone();
    let Limits { core, max, queue } = before.limits();
    let room = before.queue().len() < queue;
    let hand_off = queue == 0 && before.idle() > 0;
    let below_core = before.alive() < core;
    let saturated = !(below_core || room || hand_off || before.alive() < max);

    let admission = state.submit(task, policy);
    assert_eq!(matches!(admission, Admission::Closed(_)), before.is_closed());
    let busy = |state: &State<usize>| state.alive() - state.idle();
    let refused_by = match admission {
        Admission::Closed(_) => policy,
        Admission::Started(task) => {
            assert!(below_core || (!room && !hand_off && before.alive() < max));
            assert_eq!((state.alive(), busy(state)), (before.alive() + 1, busy(&before) + 1));
            return Some(task);
        }
        Admission::Queued { new_worker } => {
            assert!(!below_core && room);
            assert_eq!((new_worker, busy(state)), (before.alive() == 0, busy(&before)));
            assert_eq!(state.queue().back(), Some(&task));
            return None;
        }
        Admission::HandedOff(task) => {
            assert!(!below_core && hand_off);
            assert_eq!((state.alive(), busy(state)), (before.alive(), busy(&before) + 1));
            return Some(task);
        }
        Admission::Evicted(oldest) => {
            assert!(saturated && policy == Policy::DiscardOldest);
            assert_eq!(before.queue().front(), Some(&oldest));
            return Some(oldest);
        }
        Admission::Rejected(_) => Policy::Abort,
        Admission::RunInCaller(_) => Policy::CallerRuns,
        Admission::MustWait(_) => Policy::Block,
        Admission::Discarded(_) if queue == 0 && policy == Policy::DiscardOldest => policy,
        Admission::Discarded(_) => Policy::Discard,
    };
    assert!(refused_by == policy && (saturated || before.is_closed()));
    assert_eq!(*state, before);
    Some(task)
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn bounds_and_order_hold_and_no_task_is_lost(
        (core, extra) in (0..4_usize, 0..3_usize),
        queue in select(&[0, 1, 2, 3, Limits::UNBOUNDED][..]),
        operations in prop::collection::vec(operation(), 0..80),
    ) {
        let mut state = State::new(Limits { core, max: (core + extra).max(1), queue });
        let (mut submitted, mut left) = (0, Vec::new());
        for operation in operations {
            let before = state.clone();
            match operation {
                Operation::Submit(policy) => {
                    left.extend(submit(&mut state, submitted, policy));
                    submitted += 1;
                }
                Operation::Take => {
                    let taken = state.take();
                    let front = before.queue().front().copied();
                    prop_assert_eq!(taken, front.filter(|_| before.idle() > 0));
                    prop_assert_eq!(state.idle() + usize::from(taken.is_some()), before.idle());
                    left.extend(taken);
                }
                Operation::Rest if state.idle() < state.alive() => state.rest(),
                Operation::Rest => {}
                Operation::Exit { core_times_out } => {
                    if state.must_exit() {
                        state.exit();
                        prop_assert!(state.is_closed() || state.alive() >= state.limits().max);
                    } else if state.may_time_out(core_times_out) {
                        state.exit();
                        prop_assert!(core_times_out || state.alive() >= state.limits().core);
                    }
                }
                Operation::Prestart => {
                    let wanted = !before.is_closed() && before.alive() < before.limits().core;
                    prop_assert_eq!(state.prestart(), wanted);
                    prop_assert_eq!(state.idle(), before.idle() + usize::from(wanted));
                }
                Operation::Remove(position) => left.extend(state.remove_at(position)),
                Operation::Resize { core, extra } => state.resize(core, (core + extra).max(1)),
                Operation::Close => state.close(),
            }

            let Limits { core, max, .. } = state.limits();
            let ceiling = if queue == Limits::UNBOUNDED { core.max(1) } else { max };
            prop_assert!(state.alive() <= ceiling.max(before.alive()));
            prop_assert!(state.idle() <= state.alive());
            prop_assert!(state.queue().len() <= queue);
            prop_assert!(state.queue().is_empty() || state.alive() > 0);
            prop_assert!(state.queue().iter().is_sorted());
            prop_assert!(state.is_closed() || !before.is_closed());
        }
        left.extend(state.queue());
        left.sort_unstable();
        prop_assert_eq!(left, Vec::from_iter(0..submitted));
    }
}
