//! The loom proofs: `RUSTFLAGS="--cfg loom" cargo test --release`.
//!
//! Each run must give the claimed outcome, in exactly as many executions as
//! `docs/invariants-appendix.md` says. After a change to the executor or a model,
//! `POOLPROOF_UPDATE_DOCS=1` rewrites the pages.
//!
//! Each proof has a process of its own: loom maps a stack for each thread of each execution, and
//! searches that share a memory map run several times slower.

#[cfg(loom)]
mod default_backend;
#[cfg(loom)]
mod headline;
mod page;

use std::env;
use std::path::Path;

use poolproof_proofs::{Case, Invariant, catalogue, find};
use rusty_fork::rusty_fork_test;

fn check(case: &Case) {
    let finding = case.run();
    if let (false, Some(directory)) = (finding.is_expected(), env::var_os("POOLPROOF_FAILURES")) {
        finding.save(Path::new(&directory)).unwrap();
    }
    assert!(finding.is_expected(), "{finding}");
    print!("{finding}");
    page::check_executions(case, finding.report.coverage.executions);
}

fn prove(id: &str) {
    let cases: Vec<_> = find(id).unwrap().loom_cases().collect();
    assert!(!cases.is_empty(), "{id} has no loom model");
    cases.iter().for_each(check);
}

#[test]
#[ignore = "runs for minutes"]
fn nightly_longer_proofs_hold() {
    catalogue().flat_map(Invariant::nightly_cases).for_each(|case| check(&case));
}

macro_rules! proofs {
    ($($name:ident)*) => {
        $(rusty_fork_test! {
            #[test]
            #[cfg_attr(not(loom), ignore = "runs under --cfg loom")]
            fn $name() {
                prove(&stringify!($name).replace('_', "-"));
            }
        })*

        #[test]
        fn every_invariant_has_a_test() {
            let tests = [$(stringify!($name).replace('_', "-")),*];
            assert_eq!(catalogue().map(|invariant| invariant.id).collect::<Vec<_>>(), tests);
        }
    };
}

proofs! {
    blocking_get_deadlocks submitter_gets_stuck callbacks_cannot_deadlock
    callbacks_keep_back_pressure fewer_documents_than_workers fewer_slots_than_workers wait_helps
    then_helps all_helps flatten_helps flatten_wakes_waiter invoke_all_helps invoke_any_helps
    scope_helps map_helps completion_service_helps wait_runs_later_children scope_runs_late_tasks
    wait_runs_nothing_unrelated wait_across_pools_runs_children wait_follows_nested_needs
    join_does_both_once spinning_thieves_do_both_once map_does_each_item_once map_returns_to_sharing
    idle_worker_gets_the_half freed_worker_gets_the_half thief_takes_the_oldest_half
    every_worker_gets_a_half caller_shares_its_half join_waiter_helps
    join_waiter_runs_nothing_unrelated join_survives_failed_spawn remedy_retry
    remedy_unbounded_queue remedy_larger_max remedy_completion_service remedy_callbacks
    remedy_helping remedy_pool_per_level remedy_one_document remedy_callbacks_blocking_submit
    tasks_run_once counts_keep_their_bounds unbounded_queue_keeps_core caller_runs_bounds_in_flight
    abort_hands_back discard_resolves eviction_resolves diverted_tasks_end blocked_submitters_resume
    dozing_submitter_resumes help_wakes_submitter remove_wakes_submitter purge_wakes_submitter
    resize_wakes_submitter cancel_races_start default_never_hangs default_slows_a_flood
    default_limit_doubles_and_returns default_slows_a_flooding_task default_slows_no_other_task awaited_spawn_never_waits
    awaited_tasks_block_no_thread scope_tree_keeps_a_short_queue
    dropped_future_cancels async_submitters_resume async_submit_is_cancel_safe
    batch_runs_or_comes_back callbacks_fire_once countdown_has_one_last when_all_fires_once
    waiters_wake timed_wait_races_completion waker_races_completion completion_service_yields_once
    panics_are_contained idle_workers_wake each_task_wakes_a_worker spinning_loses_no_wake_up
    spinner_wakes_the_next several_workers_wake_at_once several_workers_spin_at_once
    elastic_pool_starts_what_it_needs time_out_races_submit resize_races_exit prestart_races_submit
    failed_spawn_rolls_back failed_spawn_passes_its_place_on
    shutdown_races_submit shutdown_frees_blocked_submitter shutdown_rejects
    shutdown_now_resolves shutdown_stops_workers termination_follows_work idle_follows_work
    drop_joins_workers drop_races_pipeline drop_inside_task_returns drop_in_another_pool_returns
    drop_waits_across_pools scope_outlives_tasks starved_pool_is_reported derived_waits_are_reported
    blocked_submits_are_reported woken_submitter_is_not_stuck timed_wait_is_not_stuck
    hang_through_join_is_reported
    cycle_of_pools_is_reported drop_gives_way
    growing_starts_workers only_surplus_workers_exit idle_moment_is_not_missed
    termination_is_announced drop_rejects_waiting_submitters remove_finds_its_task
    stats_count_each_event hooks_run_once_each wakers_may_use_the_pool diverting_may_use_the_pool
    thread_locals_may_use_the_pool unreceived_panics_are_reported deep_callbacks_are_deferred
    waits_run_deferred_callbacks helping_runs_deferred_callbacks
    room_wakes_timed_submitter shutdown_wakes_timed_submitter default_limit_doubles_once_at_a_time
    default_slows_a_flooding_task_again
    mutex_admits_every_thread unlock_wakes_sleepers condvar_loses_no_notification
}
