//! Settings, and how many workers there are.

use std::thread;
use std::time::Duration;

use poolproof::{Builder, ConfigError, Policy};

use crate::support::*;

#[test]
fn the_builder_refuses_invalid_settings() {
    let cases = [
        (builder(0, 1), ConfigError::NoWorkers),
        (Builder::default().core(0), ConfigError::NoWorkers),
        (builder(3, 1).max(2), ConfigError::MaxBelowCore { core: 3, max: 2 }),
        (builder(1, 0).policy(Policy::DiscardOldest), ConfigError::NothingToEvict),
        (builder(1, 1).core_times_out(true).keep_alive(Duration::ZERO), ConfigError::ZeroKeepAlive),
        (builder(1, 1).thread_name("a\0b"), ConfigError::NulInThreadName),
        (Builder::default().backlog(0), ConfigError::ZeroBacklog),
        (builder(1, 1).backlog(1), ConfigError::BacklogIsUnused),
        (builder(1, 1).stack_size(0), ConfigError::ZeroStack),
    ];
    for (builder, error) in cases {
        assert_eq!(builder.build().unwrap_err(), error);
    }
    assert_eq!(pool(1, 1, Policy::Abort).resize(0, 0), Err(ConfigError::NoWorkers));
}

#[test]
fn either_size_alone_is_enough() {
    let sizes =
        |builder: Builder| builder.build().map(|pool| (pool.stats().core, pool.stats().max));
    assert_eq!(sizes(Builder::default().core(999)), Ok((999, 999)));
    assert_eq!(sizes(Builder::default().max(1)), Ok((1, 1)));
}

#[test]
fn workers_are_named_in_order() {
    let pool: Pool = builder(2, 0).thread_name("render").build_on().unwrap();
    let names = pool.invoke_all([|| thread::current().name().unwrap().to_owned(); 2]);
    assert_eq!(names, [Ok("render-1".to_owned()), Ok("render-2".to_owned())]);
}

#[test]
fn workers_above_core_exit_after_the_keep_alive() {
    let pool: Pool = builder(3, 0).core(1).keep_alive(BRIEFLY).build_on().unwrap();
    drop([occupy(&pool), occupy(&pool), occupy(&pool)]);
    until(|| (pool.stats().workers, pool.stats().idle) == (1, 1));
    assert_eq!(pool.spawn(|| 1).wait(), Ok(1));
    assert_eq!((pool.stats().workers, pool.stats().largest), (1, 3));
}

#[test]
fn core_workers_that_time_out_are_replaced_on_demand() {
    let pool: Pool = builder(2, 4).core_times_out(true).keep_alive(BRIEFLY).build_on().unwrap();
    for _ in 0..3 {
        assert_eq!(pool.invoke_all([|| 1; 4]), [Ok(1), Ok(1), Ok(1), Ok(1)]);
        until(|| pool.stats().workers == 0);
    }
}

#[test]
fn prestart_stops_at_core() {
    let pool: Pool = builder(5, 0).core(3).build_on().unwrap();
    assert!(pool.prestart().unwrap());
    assert_eq!(pool.prestart_all().unwrap(), 2);
    assert!(!pool.prestart().unwrap());
    let _gate = occupy(&pool);
    assert_eq!((pool.stats().workers, pool.stats().idle), (3, 2));
}

#[test]
fn growing_starts_workers_for_what_is_queued() {
    let pool = pool(1, 4, Policy::Abort);
    let _gate = occupy(&pool);
    let queued = pool.all([pool.spawn(|| 1), pool.spawn(|| 2)]);
    pool.resize(8, 9).unwrap();
    assert_eq!(queued.wait(), Ok(vec![1, 2]));
    let stats = pool.stats();
    assert_eq!((stats.workers, stats.core, stats.max), (3, 8, 9));
}

#[test]
fn shrinking_lets_idle_workers_go_at_once_and_busy_ones_after_their_task() {
    let pool = pool(4, 4, Policy::Abort);
    let gates = [occupy(&pool), occupy(&pool)];
    assert_eq!(pool.prestart_all().unwrap(), 2);
    pool.resize(1, 1).unwrap();
    until(|| pool.stats().workers == 2);
    let queued = pool.spawn(|| 1);
    drop(gates);
    assert_eq!(queued.wait(), Ok(1));
    until(|| pool.stats().workers == 1);
}
