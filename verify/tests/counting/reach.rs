//! How often `limit` is exact at production size.

use poolproof_check::decide::{Limit, SafeUpTo, limit, limit_within};
use poolproof_check::scenario::Scenario;

use crate::{ample, large_cases, large_rich_cases, parse, random, requests, seeds};

/// If the limit is exact, returns the first load that deadlocks, which is `None` if no load does.
/// Returns `None` if some loads are in doubt.
fn exactly(limit: &Limit) -> Option<Option<u64>> {
    let (safe, stuck) =
        (limit.safe.as_ref().map(|it| it.0), limit.deadlock.as_ref().map(|it| it.0));
    assert!(stuck.is_none_or(|stuck| safe < Some(SafeUpTo::Load(stuck))), "{safe:?}, {stuck:?}");
    let just_below = stuck.map_or(Some(SafeUpTo::Any), |it| it.checked_sub(1).map(SafeUpTo::Load));
    (safe == just_below).then_some(stuck)
}

#[test]
fn the_limit_of_every_large_case_is_exact_with_races_and_without() {
    let plain = large_cases().into_iter().map(|(name, scenario, load)| (name, scenario, [load; 2]));
    for (name, scenario, [load, without_races]) in plain.chain(large_rich_cases()) {
        let found = limit(&scenario, requests(&scenario), &ample());
        assert_eq!(exactly(&found), Some(load), "{name}");
        let differs = without_races != load;
        let race_free = found.without_races.as_deref();
        assert_eq!(race_free.map(exactly), differs.then_some(Some(without_races)), "{name}");
        let has_race = |limit: &Limit| limit.deadlock.as_ref().is_some_and(|it| it.2.has_race());
        assert_eq!((has_race(&found), race_free.is_some_and(has_race)), (differs, false), "{name}");
    }
}

/// Each request that is rejected halfway leaves a report behind, so one client can fill the pool.
#[test]
fn orphans_are_gathered_one_rejection_at_a_time() {
    let scenario = parse(
        "pools.front = { core = 128, queue = 0 }
         pools.back = { core = 40, queue = 'unbounded', order = 'any' }
         tasks.page.pool = 'back'
         tasks.report = { pool = 'back', steps = [{ submit = 'page' }, { wait = 'get' }] }
         tasks.part = { pool = 'front', steps = [{ submit = 'report' }, { wait = 'get' }] }
         clients.request.steps = [{ submit = 'part', count = 4 }, { wait = 'get' }]",
    );
    let found = limit_within(&scenario, requests(&scenario), 3_000_000, &ample());
    assert_eq!(exactly(&found), Some(Some(1)));
}

/// Gives each scenario a few seconds' work, so the result does not depend on the machine.
fn assert_exact_on_nine_in_ten(generate: fn(u64) -> Scenario) {
    let (mut exact, mut all) = (0, 0);
    for seed in seeds(500) {
        let scenario = generate(seed);
        let found = limit_within(&scenario, requests(&scenario), 3_000_000, &ample());
        all += 1;
        if exactly(&found).is_some() {
            exact += 1;
        } else {
            let (safe, stuck) = (found.safe.map(|it| it.0), found.deadlock.map(|it| it.0));
            println!("seed {seed}: safe up to {safe:?}, deadlocks at {stuck:?}");
        }
    }
    println!("exact on {exact} of {all}");
    assert!(exact * 10 >= all * 9);
}

#[test]
#[ignore = "takes minutes"]
fn nightly_limit_is_exact_on_nine_in_ten_scenarios_over_the_plain_steps() {
    assert_exact_on_nine_in_ten(random::production);
}

#[test]
#[ignore = "takes minutes"]
fn nightly_limit_is_exact_on_nine_in_ten_scenarios_over_every_step() {
    assert_exact_on_nine_in_ten(random::production_rich);
}
